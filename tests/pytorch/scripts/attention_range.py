"""Written-out attention overflows in float16, where each of PyTorch's backends does not.

After https://github.com/pytorch/pytorch/issues/119131
"""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

generator = torch.Generator(device="cuda").manual_seed(119131)
query, key, value = torch.rand(3, 1, 4, 128, 64, generator=generator, device="cuda").half() - 0.5
for scale in 4, 500:
    inputs = scale * query, scale * key, value
    written_out = (inputs[0] @ inputs[1].mT / 8).softmax(-1) @ value
    print(scale, "written out", written_out.isnan().sum().item())
    for backend in SDPBackend.MATH, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.FLASH_ATTENTION:
        with sdpa_kernel(backend):
            print(scale, backend.name, scaled_dot_product_attention(*inputs).double().sum().item())
