"""A residual block lies much further from float64 on a GPU, until cuDNN's TF32 is turned off.

After https://github.com/pytorch/pytorch/issues/143905
"""

import copy

import torch
from torch import nn

torch.manual_seed(143905)
convolutions = [nn.Conv2d(64, 64, 3, padding=1, bias=False) for _ in range(2)]
block = nn.Sequential(convolutions[0], nn.BatchNorm2d(64), nn.ReLU(), convolutions[1]).eval()
x = torch.rand(1, 64, 28, 28)
with torch.no_grad():
    truth = (copy.deepcopy(block).double()(x.double()) + x).float()
    block, x = block.to("cuda"), x.to("cuda")
    for allow_tf32 in True, False:
        torch.backends.cudnn.allow_tf32 = allow_tf32
        y = block(x) + x
        print(allow_tf32, y[0, 0, 0, :3].tolist(), f"{(y.cpu() - truth).abs().max():.1e}")
