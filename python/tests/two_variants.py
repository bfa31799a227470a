"""Public reports that set two variants of one computation against each other, at a small size.

Each function returns the two runs. Inputs are made from integers, so that they have the same bits
on every machine, and on the H100 that gave the digests in test_compare_reports.py.
"""

from functools import partial
from itertools import accumulate, repeat
from operator import mul

import torch
from torch.nn import functional

HALF, BFLOAT = torch.float16, torch.bfloat16


def integers(low, high, *shape):
    return torch.randint(low, high, shape)


def uniform(*shape):
    return integers(0, 2**24, *shape).float() / 2**24


def bell(*shape, std=1.0):
    return (integers(-(2**26), 2**26, 3, *shape).sum(0).double() * (std / 2**26)).float()


def powers(ratio, count):
    return torch.tensor(list(accumulate(repeat(ratio, count - 1), mul, initial=1.0)))


def rms_norm(x, gain):
    scale = (x.float().square().mean(-1, keepdim=True) + 1e-5).rsqrt()
    return gain * (x.float() * scale).to(x.dtype)


def split_heads(packed, heads):
    return packed.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)


def attention_by_hand(q, k, v, is_causal=False):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if is_causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:]).triu(1).bool(), -torch.inf)
    return scores.softmax(-1, dtype=torch.float32).to(v.dtype) @ v


def fused_attention():
    """Dao-AILab/flash-attention#410"""
    torch.manual_seed(410)
    qkv = [bell(1, 2, 192, 128).half() for _ in range(3)]
    return partial(functional.scaled_dot_product_attention, *qkv), partial(attention_by_hand, *qkv)


def kv_cache():
    """huggingface/transformers#25420"""
    torch.manual_seed(25420)
    x, gain = bell(1, 40, 512).to(BFLOAT), (uniform(512) + 0.5).to(BFLOAT)
    shapes = (1536, 512), (512, 512), (2048, 512), (512, 1024), (512, 512)
    qkv, out, up, down, head = (bell(*shape, std=1 / 32).to(BFLOAT) for shape in shapes)

    def decode(hidden, cache):
        q, *new = split_heads(functional.linear(rms_norm(hidden, gain), qkv), 8)
        is_prompt = not cache
        cache[:] = new if is_prompt else [torch.cat(x, 2) for x in zip(cache, new, strict=True)]
        attended = attention_by_hand(q, *cache, is_causal=is_prompt)
        hidden = hidden + functional.linear(attended.transpose(1, 2).flatten(2), out)
        gate, value = functional.linear(rms_norm(hidden, gain), up).chunk(2, -1)
        hidden = hidden + functional.linear(functional.silu(gate) * value, down)
        return functional.linear(rms_norm(hidden, gain), head)[:, -1]

    def cached():
        decode(x[:, :-1], cache := [])
        return decode(x[:, -1:], cache)

    return lambda: decode(x, []), cached


def rotary_angles_with_tf32():
    """huggingface/transformers#48428"""
    rates = powers(0.8058421877614819, 64).view(1, 64, 1)
    positions = torch.arange(2560).repeat(2, 1, 1)

    def by_matmul():
        torch.set_float32_matmul_precision("high")
        try:
            return (rates.expand(2, 64, 1) @ positions.float()).cos()
        finally:
            torch.set_float32_matmul_precision("highest")

    return by_matmul, lambda: (rates * positions.float()).cos()


def rotary_table_in_half():
    """EleutherAI/gpt-neox#1003"""
    rates, positions = powers(0.5623413251903491, 16), torch.arange(2048)

    def table(dtype):
        return positions.to(dtype).outer(rates.to(dtype)).cos().float()

    return partial(table, HALF), partial(table, torch.float32)


def topk_among_ties():
    """pytorch/pytorch#27542"""
    torch.manual_seed(27542)
    scores = integers(0, 4, 16, 8).float()
    return lambda: scores.topk(2).indices, lambda: scores.topk(5).indices[:, :2]


def library_lstm():
    """IBM/aihwkit#766"""
    torch.manual_seed(766)
    x = bell(10, 32, 64)
    weights = [bell(*shape, std=0.05) for shape in ((512, 64), (512, 128), (512,), (512,))]

    def library():
        zeros = torch.zeros(1, 32, 128)
        return torch.lstm(x, (zeros, zeros), weights, True, 1, 0.0, False, False, False)[0]

    def by_hand():
        hidden, cell = [torch.zeros(32, 128)], torch.zeros(32, 128)
        for step in x:
            gates = functional.linear(step, *weights[::2]) + functional.linear(
                hidden[-1], *weights[1::2]
            )
            i, f, g, o = gates.chunk(4, 1)
            cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
            hidden.append(o.sigmoid() * cell.tanh())
        return torch.stack(hidden[1:])

    return library, by_hand


def unet_in_a_batch():
    """huggingface/diffusers#2659"""
    torch.manual_seed(2659)
    latents = bell(4, 4, 16, 16).half()
    first, middle = bell(128, 4, 3, 3, std=0.17).half(), bell(128, 128, 3, 3, std=0.03).half()
    qkv, last = bell(384, 128, std=0.09).half(), bell(4, 128, 3, 3, std=0.03).half()

    def convolve(x, weight):
        return functional.conv2d(functional.silu(functional.group_norm(x, 32)), weight, padding=1)

    def unet(x):
        x = functional.conv2d(x, first, padding=1)
        x = x + convolve(x, middle)
        heads = split_heads(functional.linear(functional.group_norm(x, 32).flatten(2).mT, qkv), 2)
        return convolve(
            x + functional.scaled_dot_product_attention(*heads).mT.reshape(x.shape), last
        )

    return lambda: unet(latents)[:1], lambda: unet(latents[:1])


def fp8_output_scale():
    """pytorch/pytorch#190449"""
    torch.manual_seed(190449)
    a, b = (integers(-2, 3, 32, 32).to(torch.float8_e4m3fn) for _ in range(2))
    one, half = torch.tensor(1.0), torch.tensor(0.5)

    def matmul(scale):
        return torch._scaled_mm(a, b.T, one, one, scale_result=scale, out_dtype=a.dtype).float()

    return partial(matmul, one), partial(matmul, half)


def fused_rms_norm():
    """pytorch/pytorch#158699, with the compiler's kernel written out."""
    torch.manual_seed(158699)
    x, gain = uniform(32, 1024).to(BFLOAT), uniform(1024).to(BFLOAT)
    return lambda: rms_norm(x, gain), lambda: rms_norm(x.float(), gain.float()).to(BFLOAT)


def fused_adam():
    """pytorch/pytorch#90752"""
    torch.manual_seed(90752)
    start, gradients = bell(64, 64, std=0.05), bell(8, 64, 64, std=0.01)

    def train(**options):
        weight = torch.nn.Parameter(start.clone())
        adam = torch.optim.Adam([weight], lr=0.01, **options)
        for gradient in gradients:
            weight.grad = gradient.clone()
            adam.step()
        return weight.detach()

    return partial(train, fused=True), train
