"""Timing PyTorch: beside Tenon in `tenon bench`, and call by call in a model."""
