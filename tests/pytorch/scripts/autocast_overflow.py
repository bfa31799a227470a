"""Attention's scores overflow under float16 autocast, unless they are computed outside it.

After https://github.com/Stability-AI/stablediffusion/pull/89
"""

import torch

torch.manual_seed(89)
query, key, value = (80 * torch.rand(3, 4, 64, 64)).to("cuda")


def attend(dtype, is_guarded):
    with torch.autocast("cuda", dtype):
        with torch.autocast("cuda", dtype, enabled=not is_guarded):
            scores = torch.einsum("bid,bjd->bij", query, key) / 8
        return scores, torch.einsum("bij,bjd->bid", scores.softmax(-1), value)


for dtype, is_guarded in (torch.float16, False), (torch.float16, True), (torch.bfloat16, False):
    scores, mixed = attend(dtype, is_guarded)
    print(scores.dtype, mixed.dtype, scores.isinf().sum().item(), mixed.double().sum().item())
