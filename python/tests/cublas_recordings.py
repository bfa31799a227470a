"""Matmuls that were recorded with their launches, by tests/pytorch/check_cublas.py.

The rows of a and the columns of b repeat, so a corner of the result stands for all of it.
"""

import zlib

import tenon
import torch
from tenon._torch.calibration import cublas
from tenon._torch.calibration.launches import Launch

ONE_CHAIN = (
    "tf32=off tensor_core=0 slices=1 slice_multiple=1 slice_lengths=equal dealt=0 short_tile=0 "
    "slice_merge=in_turn partial_sums=wide lanes=1 lane_run=0 lane_merge=in_turn chain=0 chains=0 "
    "alpha=fused bias=before_rounding fma=all"
)


def corner_of(call):
    """Rows of a, columns of b, and an addend. Rounding to 16 bits would hide the order of a sum,
    so most of the sums cancel and leave only their errors."""
    matmul = cublas.Matmul(*call["matmul"])
    rows, columns = min(matmul.m, 3 if matmul.n > 1 else 13), min(matmul.n, 7)

    def uniform(seed, *size):
        drawn = tenon.uniform(size, -3, 3, seed=call["seed"] * 4 + seed, dtype="float64")
        return torch.from_dlpack(drawn)

    a, b = (x * x * x for x in (uniform(0, rows, matmul.k), uniform(1, columns, matmul.k)))
    shuffled = uniform(2, matmul.k).argsort(stable=True)
    firsts, seconds = shuffled[: matmul.k // 2 * 2].view(2, -1)
    few, many = (a, b) if rows < columns else (b, a)
    few[:, seconds] = few[:, firsts]
    many[1:, seconds] = -many[1:, firsts]
    addend = uniform(3, 1 if matmul.has_bias else rows, columns) / 8
    return [x.to(getattr(torch, matmul.dtype)) for x in (a, b, addend)]


def checksum(corner):
    return zlib.crc32(str(corner.tolist()).encode())


def choice_of(call):
    launches = [Launch(*launch) for launch in call["launches"]]
    return cublas.decode(
        cublas.Matmul(*call["matmul"]), launches, cublas.Algorithm(*call["algorithm"])
    )


def simulated(call, plan):
    a, b, addend = corner_of(call)
    context = tenon.Context(
        "sim:h100", plan=dict(word.split("=") for word in f"{ONE_CHAIN} {plan}".split())
    )
    return tenon.addmm(addend, a, b.T, call["beta"], call["alpha"], context=context)
