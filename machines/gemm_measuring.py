"""Carries out the jobs of cuBLAS's survey on a GPU, and stores what was launched."""

import lzma
import multiprocessing
import pickle
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from machines.cublas_capture import Capturer, Observed, compile_library
from machines.gemm_jobs import Job, Row
from machines.gemm_kinds import Ints

SECONDS_A_FILE = 20


class Result(NamedTuple):
    """What each call launched. Of a row, only the last call of each stretch is kept."""

    job: Job
    dims: Ints
    observed: list[Observed]


def measure(
    jobs: list[Job], folder: Path, seconds: float = float("inf"), cores: int | None = None
) -> None:
    """Adds files to the folder as it goes, until the jobs or the seconds run out."""
    deadline, started = time.time() + seconds, time.time()
    results: list[Result] = []
    known: dict[Observed, Observed] = {}  # pickle stores an object once, but not its equals
    with tempfile.TemporaryDirectory() as scratch:
        library = compile_library(Path(scratch))
        # A forked process could not use CUDA if this one has.
        with multiprocessing.get_context("spawn").Pool(cores) as pool:
            for result in pool.imap_unordered(_Worker(library), jobs, chunksize=4):
                observed = [known.setdefault(each, each) for each in result.observed]
                results.append(Result(result.job, result.dims.astype("i4", "F"), observed))
                if time.time() > deadline:
                    break
                if time.time() > started + SECONDS_A_FILE:
                    _save(results, folder)
                    results, started = [], time.time()
    _save(results, folder)


def results_in(folder: Path) -> Iterator[Result]:
    for path in sorted(folder.glob("cublas-*.pickle.xz")):
        with lzma.open(path) as file:
            yield from (each._replace(dims=each.dims.astype(int)) for each in pickle.load(file))


def _save(results: list[Result], folder: Path) -> None:
    with lzma.open(folder / f"cublas-{time.time_ns()}.pickle.xz", "wb", preset=1) as file:
        pickle.dump(results, file)


class _Worker(NamedTuple):
    library: Path

    def __call__(self, job: Job) -> Result:
        capturer = _capturer(self.library)
        if isinstance(job, Row):
            return _measure_row(capturer, job)
        dims = job.dims()
        return Result(job, dims, capturer.observe(job.kind, dims))


_capturer = cache(Capturer)


def _measure_row(capturer: Capturer, row: Row) -> Result:
    """Bisects wherever two neighbouring values differ."""
    values = row.values().tolist()
    seen = dict(zip(values, capturer.observe(row.kind, row.dims(values)), strict=True))
    changes = [(a, b) for a, b in pairwise(values) if seen[a] != seen[b]]
    while middles := {(a, b): _next_to_try(a, b) for a, b in changes if b - a > 1}:
        values = list(middles.values())
        seen.update(zip(values, capturer.observe(row.kind, row.dims(values)), strict=True))
        halves = (pairwise((a, middles.get((a, b), a), b)) for a, b in changes)
        changes = [(a, b) for pairs in halves for a, b in pairs if seen[a] != seen[b]]
    lasts = [*(a for a, _ in changes), max(seen)]
    return Result(row, row.dims(lasts), [seen[last] for last in lasts])


def _next_to_try(low: int, high: int) -> int:
    """nvjet often treats a multiple of 8 alone in another way."""
    return high - 1 if high - low == 7 and high % 8 == 0 else (low + high) // 2
