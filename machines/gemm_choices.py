"""Decodes the launches that cuBLAS's survey stored into the choices of a machine file."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from tenon._machines import Choice, Stretch
from tenon._torch.calibration import cublas
from tenon._torch.calibration.launches import Launch

from machines.cublas_capture import Observed
from machines.gemm_jobs import Row
from machines.gemm_kinds import Ints, Kind

STREAM_K = "segment_k_on"
SMALLEST_STREAM_K_TILE = 64
# The same launches of these kernels have the same plan for any K.
SAME_FOR_ANY_K = re.compile("nvjet|xmma|cutlass.*_nt_align")
UNSPLIT_PLANS = {"float32": "", "tf32": "tf32=nearest tensor_core=8"}


def choices_of(kind: Kind, dims: Ints, observed: list[Observed], for_any_k: bool) -> list[Choice]:
    """Unless a plan has to serve any K, it keeps only the fields that matter at its call's."""
    sizes = (column.tolist() for column in kind.sizes(dims)[1:])
    return [
        _decode(kind, seen, (batch, *_coarse_output(seen, m, n), k), for_any_k)
        for seen, batch, m, n, k in zip(observed, *sizes, strict=True)
    ]


def stretches_of(row: Row, lasts: list[int], observed: list[Observed]) -> Iterator[Stretch]:
    """From the last value of each stretch of equal launches."""
    steps_along_k = row.kind.dim_names[-1] == "k"
    pieces: dict[int, Observed] = {}  # each has one plan, and is keyed by its last value
    for before, last, seen in zip([0, *lasts[:-1]], lasts, observed, strict=True):
        name = _name(seen)
        if STREAM_K in name or (steps_along_k and not SAME_FOR_ANY_K.search(name)):
            pieces |= dict.fromkeys(range(before + 1, last), seen)
        elif before < row.dense < last:
            pieces[row.dense] = seen
        pieces[last] = seen

    choices = choices_of(row.kind, row.dims(list(pieces)), list(pieces.values()), steps_along_k)
    ends = zip(choices, pieces, strict=True)
    first = 1
    for (choice, is_dense), group in groupby(ends, lambda end: (end[0], end[1] <= row.dense)):
        *_, (_, last) = group
        yield Stretch(first, last, choice, "all" if is_dense else "ends")
        first = last + 1


def _name(seen: Observed) -> str:
    return seen.launches[0][0] if seen.launches else ""


def _coarse_output(seen: Observed, m: int, n: int) -> tuple[int, int]:
    """Rounds the output's sizes as far as no plan notices, so that fewer calls are decoded."""
    if STREAM_K in _name(seen):
        return m + -m % SMALLEST_STREAM_K_TILE, n + -n % SMALLEST_STREAM_K_TILE
    return min(m, 2), min(n, 2)


@cache
def _decode(kind: Kind, seen: Observed, sizes: tuple[int, int, int, int], any_k: bool) -> Choice:
    *_, n, k = sizes
    lies_along_k = kind.layout[1] == "n" and (kind.layout[0] == "t" or n == 1)
    matmul = cublas.Matmul(kind.dtype, *sizes, kind.form == "bias", lies_along_k)
    launches = [Launch(*launch) for launch in seen.launches]
    choice = cublas.decode(matmul, launches, cublas.Algorithm(seen.splits, seen.option))
    if choice is None:
        words = "xmma with stream-K" if STREAM_K in _name(seen) else "an unknown kernel"
        return Choice(UNSPLIT_PLANS.get(kind.format, "tensor_core=16"), words, "none")
    plan = cublas.simplified(choice.plan, None if any_k else k, is_scaled=False)
    return choice._replace(plan=plan)
