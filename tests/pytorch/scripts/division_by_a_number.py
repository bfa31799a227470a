"""A GPU divides by a number as it multiplies by the reciprocal, so 169 / 13 is not 13.

After https://github.com/pytorch/pytorch/issues/191495
"""

import torch

torch.set_printoptions(precision=8)
roots = torch.arange(1.0, 200)
squares = roots.square()
divisors = {"number": 13.0, "on the CPU": torch.tensor(13.0), "on the GPU": roots.cuda()[12]}
for name, divisor in divisors.items():
    quotients = squares.cuda() / divisor
    print(name, quotients[12], (quotients.cpu() != squares / 13).sum())
