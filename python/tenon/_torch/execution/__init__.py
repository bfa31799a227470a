"""Running one ATen call on a side, under PyTorch's flags."""
