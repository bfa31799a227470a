"""Multiplying by the identity changes a matrix where TF32 is allowed.

After https://github.com/pytorch/pytorch/issues/53635
"""

import torch

device = "cuda:0"
x = 1024 + torch.arange(64 * 64, device=device).view(64, 64) / 8
identity = torch.eye(64, device=device)
for precision in ("highest", "high"):
    torch.set_float32_matmul_precision(precision)
    product = x @ identity
    print(precision, product[0, :6], (product != x).sum().item())
