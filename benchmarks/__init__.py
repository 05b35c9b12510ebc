"""Speed and accuracy beside PyTorch. Run `python -m benchmarks --help` in the checkout."""
