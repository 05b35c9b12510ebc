"""`python -m cutlass_ext profile`."""
