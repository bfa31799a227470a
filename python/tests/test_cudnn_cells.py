"""Simulated recurrent layers have the bits that cuDNN gave on an H100."""

import math
import zlib

import numpy as np
import pytest
import tenon
import torch

POOL_SIZE = 1000003
HALVES = np.random.PCG64(7).random_raw(POOL_SIZE).view(np.int32).astype(np.float32)
POOL = (HALVES[0::2] + HALVES[1::2]) * np.float32(1.2247 / 2**31)


def noise(seed, *shape):
    return torch.from_numpy(POOL[seed * 104729 :][: math.prod(shape)].reshape(shape))


@pytest.mark.parametrize(
    ("op", "width", "crc"),
    [
        ("lstm", 128, 0xAA99A695),
        ("lstm", 256, 0x7FB13CCF),
        ("gru", 128, 0x4A88EC13),
        ("gru", 256, 0x0EE91E7C),
    ],
)
def test_the_persistent_kernel_and_the_stepwise_one(op, width, crc):
    """The weights leave one term in each matmul, so only the cells round."""
    gates = 4 if op == "lstm" else 3
    diagonal = torch.eye(width).repeat(gates, 1) * noise(5, gates * width, 1)
    params = noise(4, gates * width, 1), diagonal, noise(6, gates * width), noise(7, gates * width)
    x, hidden, cell = noise(1, 2, 32, 1), noise(2, 1, 32, width), noise(3, 1, 32, width)
    state = (hidden, cell) if op == "lstm" else hidden
    with tenon.simulate("h100", conv_tf32=False):
        output = getattr(torch, op)(x, state, params, True, 1, 0.0, False, False, False)[0]
    assert zlib.crc32(output[:, :8].numpy().tobytes()) == crc
