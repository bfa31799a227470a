"""`tenon.simulate()` and `tenon.portable()`, within which Tenon does PyTorch's arithmetic."""
