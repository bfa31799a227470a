"""A GPU's cumsum has the CPU's bits along every dim but the last.

After https://github.com/pytorch/pytorch/issues/59860
"""

import torch

torch.manual_seed(59860)
x = torch.rand(40, 20, 10, 20, dtype=torch.float64) / 3
for dim in range(x.dim()):
    gap = (x.cuda().cumsum(dim).cpu() - x.cumsum(dim)).abs()
    print(dim, gap.count_nonzero().item(), gap.max().item())
