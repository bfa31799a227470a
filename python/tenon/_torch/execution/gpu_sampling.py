"""How a GPU draws indices: `randperm` and `multinomial`."""

import math
from itertools import groupby
from typing import Any

import torch
from torch.nn.functional import pad

from tenon._torch.execution.philox import Distribution, Source, blank

_WARP = 32


def permutation(source: Source, n: int) -> Any:
    """randperm_out_cuda, in ATen's native/cuda/Randperm.cu, sorts by random keys.

    It sorts by enough of their bits that nine calls in ten have no equal keys.
    """
    bits = min(64, math.ceil(math.log2(n - (6.0 * n * n + 1) / (12 * math.log(0.9)))))
    keys = blank(n, torch.int32 if bits <= 32 else torch.int64)
    limits = torch.iinfo(keys.dtype)
    source.fill(keys, Distribution.RANDOM_FROM_TO, bounds=(limits.min, limits.max - 1))
    keys, order = (keys & (2**bits - 1) if bits < limits.bits else keys).sort(stable=True)
    # The thread at the start of each run of equal keys shuffles it, as Fisher and Yates do.
    tied = (keys[1:] == keys[:-1]).nonzero().flatten().tolist()
    for _, run in groupby(enumerate(tied), lambda pair: pair[1] - pair[0]):
        start, *others = (position for _, position in run)
        words = source.words(start + 1, len(others) + 1)[start].tolist()
        for last, word in zip(range(len(words), 0, -1), words, strict=True):
            pair = [start + last, start + word % (last + 1)]
            order[pair] = order[pair[::-1]]
    source.generator.skip(n)
    return order


def categories(source: Source, weights: Any, count: int, with_replacement: bool) -> Any:
    """multinomial_out, in ATen's native/Distributions.cpp."""
    if with_replacement and count > 1:
        return _search_shares(source, torch.atleast_2d(weights), count)
    waits = source.fill(torch.empty_like(weights), Distribution.EXPONENTIAL, 1)
    speeds = source("div", input=weights, other=waits)
    if count == 1:
        return source("argmax", input=speeds, dim=-1, keepdim=True)
    return source("topk", input=speeds, k=count)


def _search_shares(source: Source, weights: Any, count: int) -> Any:
    """sampleMultinomialWithReplacement, in ATen's native/cuda/MultinomialKernel.cu."""
    rows, length = weights.shape
    shares = source("div", input=weights, other=_block_sums(weights)).contiguous()
    bounds = source("cumsum", input=shares, dim=1)
    # The grid has a row of blocks of 128 threads for each distribution, up to CUDA's limit.
    height, width = min(rows, 65535), -(-count // 128) * 128
    rounds = -(-rows // height)
    units = source.units(height * width, 4 * rounds)[:, ::4]
    source.generator.skip(4 * rounds)
    points = units.T.reshape(-1, width)[:rows, :count].to(weights.dtype).contiguous()
    found = torch.searchsorted(bounds, points).clamp_(max=length - 1)
    last_with_share = (torch.arange(length, device="cpu") * (shares != 0)).cummax(1).values
    return last_with_share.gather(1, found)


def _block_sums(weights: Any) -> Any:
    """renormRowsL1 adds in the weights' own dtype: in each thread, each warp, and then a block."""
    threads = _WARP * _WARP
    first, *others = pad(weights, (0, -weights.shape[1] % threads)).split(threads, 1)
    sums = sum(others, first).view(-1, _WARP, _WARP)
    for dim in 2, 1:
        while sums.shape[dim] > 1:
            sums = torch.add(*sums.chunk(2, dim))
    return sums.view(-1, 1)
