"""Catching PyTorch's ATen calls, and telling what kind each is."""
