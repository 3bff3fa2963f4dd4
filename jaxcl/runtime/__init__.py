"""Devices, precision, settings, the run folder and checkpoints."""
