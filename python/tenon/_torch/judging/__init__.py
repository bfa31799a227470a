"""`tenon.testing.assert_close` for PyTorch's functions."""
