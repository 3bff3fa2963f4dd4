"""Speed and memory, beside lightly, PyTorch and scikit-learn. Run `python -m benchmarks --help`."""
