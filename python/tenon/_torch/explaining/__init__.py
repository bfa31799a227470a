"""`tenon.explain` and `tenon.record` for PyTorch's modules and functions."""
