"""All that needs PyTorch."""
