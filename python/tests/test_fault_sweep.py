"""A seeded sweep of assert_close: every sound kernel must pass, and every planted bug must fail.

`python test_fault_sweep.py [SEED [GROWTH]]` prints the counts, for other inputs or sizes if asked.
"""

import math
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pytest
import tenon
import torch
from tenon.testing import assert_close
from torch.nn import functional

SYSTEMATIC = {torch.bfloat16: 2e-2, torch.float16: 3e-3, torch.float32: 1e-4}
OUTLIER = 30


def in_float32(function):
    """As a fused kernel: wide inside, and rounded once."""
    return lambda *xs: function(*(x.float() for x in xs)).to(xs[0].dtype)


def split_k(x, w, slices=4):
    """Each slice's partial sum is rounded to the inputs' dtype, as cuBLAS may do."""
    parts = [a @ b for a, b in zip(x.chunk(slices, -1), w.chunk(slices, 0), strict=True)]
    return sum(parts[1:], parts[0])


def serial_sum(x):
    return torch.from_numpy(np.cumsum(x.float().numpy(), -1)[..., -1].copy())


def unfused_softmax(x):
    terms = (x - x.amax(-1, keepdim=True)).exp()
    return terms / terms.sum(-1, keepdim=True)


def unfused_log_softmax(x):
    shifted = x - x.amax(-1, keepdim=True)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def unfused_layer_norm(x, w, b):
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * w + b


def unfused_rms_norm(x, w):
    return x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * w


def llama_norm(x, w):
    wide = x.float()
    return w * (wide * (wide.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype)


def unfused_attention(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def flash_attention(q, k, v, block=16):
    """An online softmax over blocks of keys, whose probabilities are rounded to the dtype."""
    peak = torch.full((*q.shape[:-1], 1), -math.inf)
    total, mixed = torch.zeros_like(peak), torch.zeros(q.shape)
    for keys, values in zip(k.split(block, -2), v.split(block, -2), strict=True):
        scores = q.float() @ keys.float().mT * (q.shape[-1] ** -0.5 / math.log(2))
        higher = torch.maximum(peak, scores.amax(-1, keepdim=True))
        decay, terms = (peak - higher).exp2(), (scores - higher).exp2()
        total = total * decay + terms.sum(-1, keepdim=True)
        mixed = mixed * decay + terms.to(q.dtype).float() @ values.float()
        peak = higher
    return (mixed / total).to(q.dtype)


def mlp(x, up, down):
    return functional.gelu(x @ up) @ down


def swiglu(x, gate, up):
    return functional.silu(x @ gate) * (x @ up)


def linear_relu(x, w, b):
    return (x @ w + b).relu()


def conv_by_matmul(x, w):
    patches = functional.unfold(x, 3, padding=1)
    return split_k(w.flatten(1), patches[0]).view(1, -1, *x.shape[2:])


def without_tail(x, dim=-1):
    """What a kernel reads if it skips its last, partial tile."""
    x = x.clone()
    x.narrow(dim, x.shape[dim] - 3, 3).zero_()
    return x


@dataclass
class Subject:
    reference: Callable
    shapes: str
    """Of the inputs, in the letters of `make_inputs`. A weight, marked /, is scaled down."""
    sound: dict[str, Callable] = field(default_factory=dict)
    bugs: dict[str, Callable] = field(default_factory=dict)
    op: Callable | None = None
    """The same call as one of Tenon's ops, which the explainer in C then judges too."""


def by_name(name, **keywords):
    return lambda *xs: (name, xs, keywords)


OPS = {
    "matmul": Subject(
        torch.matmul,
        "mk kn/",
        {"split-K": split_k, "reversed": lambda x, w: x.flip(1) @ w.flip(0)},
        {"dropped tail of K": lambda x, w: without_tail(x) @ w},
        by_name("matmul"),
    ),
    "linear": Subject(
        functional.linear,
        "mk nk/ n",
        {"unfused": lambda x, w, b: x @ w.T + b, "split-K": lambda x, w, b: split_k(x, w.T) + b},
        {"no bias": lambda x, w, b: x @ w.T},
        by_name("linear"),
    ),
    "conv2d": Subject(
        lambda x, w: functional.conv2d(x, w, padding=1),
        "1chh cc33/",
        {"as a split-K matmul": conv_by_matmul},
        {"flipped filter": lambda x, w: functional.conv2d(x, w.flip(3), padding=1)},
        by_name("conv2d", padding=1),
    ),
    "sum": Subject(
        lambda x: x.sum(-1),
        "mk",
        {"serial": in_float32(serial_sum), "reversed": in_float32(lambda x: serial_sum(x.flip(1)))},
        {"dropped tail": lambda x: without_tail(x).sum(-1)},
        by_name("sum", dim=-1),
    ),
    "var": Subject(
        lambda x: x.var(-1),
        "mk",
        {"unfused": lambda x: (x - x.mean(-1, keepdim=True)).square().div(x.shape[1] - 1).sum(-1)},
        {"half of each row": lambda x: x[:, ::2].var(-1)},
        by_name("var", dim=-1),
    ),
    "softmax": Subject(
        lambda x: x.softmax(-1),
        "mk",
        {"unfused": unfused_softmax},
        {"small ones zeroed": lambda x: functional.threshold(x.softmax(-1), 1e-3, 0)},
        by_name("softmax", dim=-1),
    ),
    "log_softmax": Subject(
        lambda x: x.log_softmax(-1),
        "mk",
        {"unfused": unfused_log_softmax},
        {"sum of half the row": lambda x: x - x[:, ::2].logsumexp(-1, keepdim=True)},
        by_name("log_softmax", dim=-1),
    ),
    "layer_norm": Subject(
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        "mk k k",
        {"unfused": unfused_layer_norm},
        {"mean not subtracted": lambda x, w, b: unfused_rms_norm(x, w) + b},
        lambda x, w, b: ("layer_norm", (x, w.shape, w, b), {}),
    ),
    "rms_norm": Subject(
        lambda x, w: functional.rms_norm(x, w.shape, w, 1e-5),
        "mk k",
        {"unfused": unfused_rms_norm, "as in Llama": llama_norm},
        {"mean subtracted": lambda x, w: unfused_layer_norm(x, w, 0)},
        lambda x, w: ("rms_norm", (x, w.shape, w, 1e-5), {}),
    ),
    "gelu": Subject(
        functional.gelu,
        "mk",
        {"unfused": lambda x: 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())},
        {"sigmoid approximation": lambda x: x * (1.702 * x).sigmoid()},
        by_name("gelu"),
    ),
    "attention": Subject(
        functional.scaled_dot_product_attention,
        "12sd 12sd 12sd",
        {"unfused": unfused_attention, "flash": flash_attention},
        {"dropped keys": lambda q, k, v: flash_attention(q, k[:, :, :-3], v[:, :, :-3])},
        by_name("scaled_dot_product_attention"),
    ),
}

FUNCTIONS = {
    "unfused attention": Subject(
        unfused_attention,
        "12sd 12sd 12sd",
        {"PyTorch's fused": functional.scaled_dot_product_attention, "flash": flash_attention},
        {"scaled for 7/8 of the width": lambda q, k, v: flash_attention(q * 1.069, k, v)},
    ),
    "Llama's norm": Subject(
        llama_norm,
        "mk k",
        {"unfused": unfused_rms_norm},
        {"divided by a padded width": lambda x, w: llama_norm(x, w * math.sqrt(10 / 9))},
    ),
    "mlp": Subject(
        mlp,
        "mk kn/ nn/",
        {"split-K": lambda x, up, down: split_k(functional.gelu(split_k(x, up)), down)},
        {"relu for gelu": lambda x, up, down: (x @ up).relu() @ down},
    ),
    "swiglu": Subject(
        swiglu,
        "mk kn/ kn/",
        {"other order": lambda x, gate, up: (x @ up * (x @ gate)) * (x @ gate).sigmoid()},
        {"dropped tail of K": lambda x, gate, up: swiglu(without_tail(x), gate, up)},
    ),
    "linear and relu": Subject(
        linear_relu,
        "mk kn/ n",
        {"split-K": lambda x, w, b: (split_k(x, w) + b).relu()},
        {"bias after relu": lambda x, w, b: (x @ w).relu() + b},
    ),
}


def make_inputs(subject, dtype, has_outliers, seed, growth):
    """With outliers, the first input has one large row and one large channel."""
    sizes = {"m": 24, "k": 200, "n": 40, "s": 48, "d": 32, "c": 8, "h": 9}
    sizes = {letter: round(size * growth) for letter, size in sizes.items()}
    generator = torch.Generator().manual_seed(seed)
    inputs = []
    for letters in subject.shapes.split():
        shape = [sizes.get(letter) or int(letter) for letter in letters.rstrip("/")]
        x = torch.randn(shape, generator=generator)
        inputs.append(x / math.sqrt(max(shape)) if letters.endswith("/") else x)
    if has_outliers:
        inputs[0][..., 0, :] *= OUTLIER
        inputs[0][..., 1:, 5] *= OUTLIER / 3
    return [x.to(dtype) for x in inputs]


def sound_results(subject, inputs, truth):
    yield "PyTorch's own", subject.reference(*inputs)
    with tenon.simulate("h100"):
        on_h100 = subject.reference(*inputs)
    yield "a simulated H100", on_h100
    yield "float64, rounded", truth.to(inputs[0].dtype)
    yield "fused", in_float32(subject.reference)(*inputs)
    yield from ((name, kernel(*inputs)) for name, kernel in subject.sound.items())


def planted_bugs(subject, inputs, truth):
    dtype = inputs[0].dtype
    yield "too large", (truth * (1 + SYSTEMATIC[dtype])).to(dtype)
    yield "too small", (truth * (1 - SYSTEMATIC[dtype])).to(dtype)
    rows = truth.to(dtype).reshape(-1, truth.shape[-1] if truth.dim() > 1 else 1)
    for name, place, value in [
        ("all rows but the first zeroed", slice(1, None), 0),
        ("last row not written", -1, 0),
        ("one NaN", (-1, -1), math.nan),
    ]:
        wrong = rows.clone()
        wrong[place] = value
        yield name, wrong.view(truth.shape)
    yield from ((name, kernel(*inputs)) for name, kernel in subject.bugs.items())


def passes(result, reference, args, keywords):
    try:
        # cuDNN may use TF32 by default, whose errors are larger than float32's planted ones.
        assert_close(result, reference, *args, settings={"conv_tf32": False}, **keywords)
    except AssertionError:
        return False
    return True


def sweep(name, dtype, has_outliers, seed=0, growth=1.0):
    """Yields each trial's name, whether it is sound, and whether it passed."""
    subject = (OPS | FUNCTIONS)[name]
    inputs = make_inputs(subject, dtype, has_outliers, seed, growth)
    truth = subject.reference(*(x.double() for x in inputs))
    judges = {"function": (subject.reference, inputs, {})}
    if subject.op:
        judges["op"] = subject.op(*inputs)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        sound = list(sound_results(subject, inputs, truth))
    for is_sound, results in [(True, sound), (False, list(planted_bugs(subject, inputs, truth)))]:
        for (variant, result), (kind, judge) in product(results, judges.items()):
            yield f"{variant}, judged as {kind}", is_sound, passes(result, *judge)


@pytest.mark.parametrize("has_outliers", [False, True], ids=["plain", "outliers"])
@pytest.mark.parametrize("dtype", SYSTEMATIC, ids=str)
@pytest.mark.parametrize("name", OPS | FUNCTIONS)
def test_sound_kernels_pass_and_planted_bugs_fail(name, dtype, has_outliers):
    trials = sweep(name, dtype, has_outliers)
    assert [trial for trial, is_sound, passed in trials if passed != is_sound] == []


def main(seed="0", growth="1"):
    counts = Counter()
    for setting in product(OPS | FUNCTIONS, SYSTEMATIC, [False, True]):
        for trial, is_sound, passed in sweep(*setting, int(seed), float(growth)):
            counts[is_sound, passed] += 1
            if passed != is_sound:
                print("MISJUDGED", *setting, trial, flush=True)
    print(f"{len(OPS)} ops and {len(FUNCTIONS)} functions of several ops")
    print(f"sound: {counts[True, True]} pass and {counts[True, False]} fail")
    print(f"bugs: {counts[False, False]} fail and {counts[False, True]} pass")


if __name__ == "__main__":
    main(*sys.argv[1:])
