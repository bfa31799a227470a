"""Reading, writing and merging machine files, which docs/machines.md describes."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from itertools import chain, count
from typing import NamedTuple, TypeAlias, TypeVar

from tenon import _core
from tenon._core import Error
from tenon._files import PathLike
from tenon._formulas import compile_features

# In the order of tn_plan_fit and of tn_measured.
FITS = ("none", "racing", "unconfirmed", "exact")
MEASURED = ("none", "ends", "all")

T = TypeVar("T")


class Choice(NamedTuple):
    """A kernel that a library can take: its plan as text, and a few words for people."""

    plan: str
    kernel: str
    fit: str = "exact"


class Stretch(NamedTuple):
    """Values of a call's last dim, from `first` to `last` inclusive, that share a choice."""

    first: int
    last: int
    choice: Choice
    measured: str = "all"


class Table(NamedTuple):
    kind: str
    dim_count: int
    rows: int
    stretches: int
    tree_nodes: int


class Found(NamedTuple):
    choice: Choice | None
    source: str


class Vote(Enum):
    NEAREST_ROW = -1


NEAREST_ROW = Vote.NEAREST_ROW
# A leaf, or a feature's index, a threshold, the tree for values up to it, and that for the rest.
Tree: TypeAlias = "Choice | Vote | tuple[int, int, Tree, Tree]"


class MachineFile:
    """The contents of a file, or with no path those of the H100's, which ships with Tenon."""

    def __init__(self, path: PathLike | None = None) -> None:
        self._handle, text = _core.machine_load(None if path is None else os.fsencode(path))
        self.gpu = dict(line.partition("=")[::2] for line in text.splitlines() if line)
        """The description of the GPU and of the library versions."""

    def choices(self) -> list[Choice]:
        return [_choice(*fields) for fields in self._each(_core.machine_choice_at)]

    def tables(self) -> list[Table]:
        return [Table(*fields) for fields in self._each(_core.machine_table_at)]

    def look_up(self, kind: str, dims: Iterable[int]) -> Found:
        fields, source = _core.machine_look_up(self._handle, kind, _packed(dims))
        return Found(_choice(*fields) if fields else None, source)

    def _each(self, item_at: Callable[[object, int], T | None]) -> Iterator[T]:
        for index in count():
            if (item := item_at(self._handle, index)) is None:
                return
            yield item


class MachineWriter:
    """Collects a new file, for the GPU that `gpu` describes or else for the shipped H100."""

    def __init__(self, gpu: Mapping[str, object] | None = None) -> None:
        lines = (f"{name}={value}\n" for name, value in (gpu or MachineFile().gpu).items())
        self._handle = _core.writer_create("".join(lines))
        self._numbers: dict[Choice, int] = {}
        self._dim_counts: dict[str, int] = {}

    def add_row(self, kind: str, leading: Sequence[int], stretches: Iterable[Stretch]) -> None:
        """Adds stretches, in ascending order, for the calls whose other dims are `leading`."""
        fields = array("i")
        for first, last, choice, measured in stretches:
            fields.extend((first, last, self._number(choice), MEASURED.index(measured)))
        _core.writer_add_row(self._handle, kind, _packed(leading), fields.tobytes())
        self._dim_counts[kind] = len(leading) + 1

    def add_call(self, kind: str, dims: Sequence[int], choice: Choice) -> None:
        self.add_row(kind, dims[:-1], [Stretch(dims[-1], dims[-1], choice)])

    def set_predictor(
        self,
        kind: str,
        features: Sequence[str],
        trees: Sequence[Tree],
        dim_count: int | None = None,
    ) -> None:
        """`dim_count` is needed only for a kind that has no rows."""
        if not (dim_count := dim_count or self._dim_counts.get(kind)):
            raise Error(f"the kind '{kind}' has no rows, so its predictor needs a dim_count")
        operations, numbers = compile_features(features, dim_count)
        nodes: list[int] = []
        waiting = list(reversed(trees))
        while waiting:
            tree = waiting.pop()
            if isinstance(tree, Choice | Vote):
                nodes += -1, self._number(tree) if isinstance(tree, Choice) else tree.value
            else:
                nodes += numbers[tree[0]], tree[1]
                waiting += tree[3], tree[2]
        flat = _packed(chain.from_iterable(operations))
        _core.writer_set_predictor(self._handle, kind, dim_count, flat, _packed(nodes))

    def add_file(self, path: PathLike) -> None:
        file = MachineFile(path)
        try:
            _core.writer_add_machine(self._handle, file._handle)
        except Error as error:
            error.args = (f"{os.fspath(path)}: {error}",)
            raise
        self._dim_counts |= {table.kind: table.dim_count for table in file.tables()}

    def save(self, path: PathLike) -> None:
        _core.writer_save(self._handle, os.fsencode(path))

    def _number(self, choice: Choice) -> int:
        if choice not in self._numbers:
            fields = choice.plan, choice.kernel, FITS.index(choice.fit)
            self._numbers[choice] = _core.writer_add_choice(self._handle, *fields)
        return self._numbers[choice]


def merge_machines(files: Iterable[PathLike], out: PathLike) -> None:
    """Writes one machine file with the calls of all `files`, which may include `out` itself.

    They must be of the same GPU and library versions. Where they disagree, a measured choice wins,
    then one that a plan fits, and then the later file's.
    """
    paths = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not paths:
        raise Error("there are no machine files to merge")
    writer = MachineWriter(MachineFile(paths[0]).gpu)
    for path in paths:
        writer.add_file(path)
    writer.save(out)


def _choice(plan: str, kernel: str, fit: int) -> Choice:
    return Choice(plan, kernel, FITS[fit])


def _packed(numbers: Iterable[int]) -> bytes:
    return array("q", numbers).tobytes()
