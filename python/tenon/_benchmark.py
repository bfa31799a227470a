"""A benchmark's result, and the way to the harness that times, counts and shows for all."""

import json
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tenon import _core
from tenon._exchange import borrow
from tenon._explanation import Page
from tenon._files import PathLike
from tenon._output import write_whole

Row = dict[str, Any]

LONGEST_SECONDS = 3600
LONGEST_TEXT = 383  # bytes, in a saved run


class Benchmark(Page):
    """Timed rows. It prints as the table of `tenon bench`, and saves as that command's runs do."""

    def __init__(self, run: str, baseline: str | None = None) -> None:
        self._run, self._baseline = run, baseline

    @staticmethod
    def load(path: PathLike) -> "Benchmark":
        return Benchmark(_core.bench_load(os.fsencode(path)))

    def save(self, path: PathLike) -> None:
        write_whole(Path(path), self._as("json"))

    def against(self, baseline: "Benchmark | PathLike") -> "Benchmark":
        """The same rows, each compared with its match in an earlier run."""
        earlier = baseline if isinstance(baseline, Benchmark) else Benchmark.load(baseline)
        return Benchmark(self._run, earlier._run)

    @property
    def rows(self) -> list[Row]:
        return list(self.as_dict()["rows"])

    def as_dict(self) -> dict[str, Any]:
        return dict(json.loads(self._as("json")))

    def csv(self) -> str:
        return self._as("csv")

    def html(self) -> str:
        return self._as("html")

    def __str__(self) -> str:
        return self._as("text").rstrip()

    def _as(self, form: str) -> str:
        return _core.bench_render(form, self._run, self._baseline)


class Cost(NamedTuple):
    """tn_cost"""

    bytes: float
    flops: float
    elements: float


@dataclass(frozen=True)
class Truth:
    """What a call should give."""

    tensors: Sequence[Any] = ()
    reference: str = "none"

    def judge(self, outputs: Sequence[Any], dtype: str | None = None) -> Row:
        """The fields of a row. `dtype` is the coarsest format that the call computed in."""
        pairs = zip(outputs, self.tensors, strict=False)
        found = [(borrow(x), borrow(y)) for x, y in pairs if x is not None and y is not None]
        if not found:
            return {"reference": "none"}
        error, wrong = _core.bench_error(found, dtype)
        return {"reference": self.reference, "error": error, "wrong": wrong}


class Contender(NamedTuple):
    work: Callable[[], object]
    device: str = "cpu"
    threads: int = 0
    takes_own_turns: bool = False
    """If so, `work` takes a whole turn, and returns its samples."""


class Meter:
    """Races contenders, and makes a Benchmark of their rows."""

    def __init__(self, seconds: float, cache: str, rounds: int = 0) -> None:
        if not 0 <= seconds <= LONGEST_SECONDS:
            raise ValueError(f"seconds must be from 0 to {LONGEST_SECONDS}, not {seconds}")
        if cache not in ("cold", "warm"):
            raise ValueError(f"cache must be 'cold' or 'warm', not {cache!r}")
        self.harness = _core.Harness(seconds, cache == "cold", rounds)
        self._header: dict[str, Any] = {}
        self._heats = 0

    def race(self, contenders: Sequence[Contender]) -> list[Row]:
        """A row with the times of each, for the caller to say what was timed."""
        self._header = json.loads(self.harness.race(tuple(contenders)))
        self._heats += 1
        common = {"heat": self._heats, "layout": "contiguous", "math": "ieee"}
        return [row | common for row in self._header.pop("rows")]

    def rates(self, cost: Cost, device: str, threads: int, dtype: str) -> Row:
        """The fields of a row that give its work and its ceilings."""
        return {
            "bytes": cost.bytes,
            "flops": cost.flops or (cost.elements if cost.bytes else 0),
            "copy_rate": self.harness.ceiling(device, threads),
            "peak_rate": self.harness.ceiling(device, threads, dtype) if cost.flops else None,
        }

    def result(self, rows: Sequence[Row], notes: Sequence[str] = ()) -> Benchmark:
        kept = [{key: _storable(value) for key, value in row.items()} for row in rows]
        run = self._header | {"rows": kept, "notes": list(map(_storable, notes))}
        return Benchmark(json.dumps(run))


def _storable(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.replace("\0", "?").encode(errors="replace")
    return text[:LONGEST_TEXT].decode(errors="ignore")


def shape_text(array: Any) -> str:
    return "x".join(map(str, array.shape)) or "1"


def cost_of_moving(arrays: Sequence[Any]) -> Cost:
    """Of reading or writing each once."""
    counts = [math.prod(array.shape) for array in arrays]
    size = sum(count * array.itemsize for count, array in zip(counts, arrays, strict=True))
    return Cost(size, 0, max(counts, default=0))
