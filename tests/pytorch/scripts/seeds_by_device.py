"""One seed gives a CPU and a GPU different numbers, and a large tensor's depend on the GPU.

After https://github.com/pytorch/pytorch/issues/47347 and /issues/196613
"""

import torch

for device in "cpu", "cuda":
    torch.manual_seed(0)
    bounds = torch.tensor([0.0, 1.0], device=device)
    print(torch.distributions.Uniform(*bounds).rsample((5,)))
for size in 1000, 400_000:
    torch.cuda.manual_seed(196613)
    values = torch.rand(size, device="cuda")
    print(size, values[999].item(), values[-1].item(), torch.cuda.get_rng_state().tolist())
print(torch.randint(100, (6,), device="cuda"), torch.randn(3, device="cuda"))
print(torch.nn.functional.dropout(torch.ones(8, device="cuda"), 0.25))
