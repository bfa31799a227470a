"""A GPU's running product of float16 values rounds at each step, and a CPU's only at the end.

After https://github.com/pytorch/pytorch/issues/156018
"""

import numpy as np
import torch

x = torch.from_numpy(np.full((5, 2), [6.5, 1.7], dtype=np.float16))
on_gpu = x.cuda().cumprod(0)
print(x.cumprod(0), on_gpu, sep="\n")
print(on_gpu.cpu().numpy() - x.cumprod(0).numpy())
try:
    on_gpu.numpy()
except TypeError as error:
    print(error)
