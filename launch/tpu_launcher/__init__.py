"""The parts of launch/tpu.py."""
