"""cuBLAS's part of a machine file: tables over the widths of models, and predictors for the rest."""

import multiprocessing
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from machines.cublas_capture import Observed
from machines.gemm_jobs import Row, jobs
from machines.gemm_kinds import Ints, Kind
from machines.gemm_measuring import Result, measure, results_in
from machines.gemm_predictor import features_of, fit_tree
from tenon._machines import NEAREST_ROW, Choice, MachineFile, MachineWriter, Stretch, Tree
from tenon._torch.calibration import cublas
from tenon._torch.calibration.launches import Launch

LEAF_COST = 1.5  # sets the size of the predictors
HELD_OUT = 1000  # calls of each kind
# The plans of these kernels hold for a whole stretch. Others' can change with the sizes alone.
UNIFORM = re.compile("nvjet|xmma(?!.*segment_k_on)|cutlass.*_nt_align")
UNSPLIT_PLANS = {"float32": "", "tf32": "tf32=nearest tensor_core=8"}

Rows = dict[tuple[int, ...], list[Stretch]]


class Part(NamedTuple):
    kind: Kind
    rows: Rows
    tree: Tree
    accuracy: float


def survey(folder: Path) -> None:
    """Resumes where the folder's results end."""
    done = {result.job for result in results_in(folder)}
    measure([job for job in jobs() if job not in done], folder)


def fit(folder: Path, writer: MachineWriter, cores: int | None = None) -> None:
    by_kind = defaultdict(list)
    for result in results_in(folder):
        by_kind[result.job.kind].append(result)
    with multiprocessing.Pool(cores) as pool:
        for kind, rows, tree, accuracy in pool.imap(_fit_kind, sorted(by_kind.items())):
            print(f"{kind}: {len(rows)} rows; {accuracy:.1%} of random calls predicted")
            _add(writer, kind, rows, features_of(kind), tree)
            for relative in _relatives(kind):
                writer.set_predictor(relative, features_of(kind), [tree], len(kind.dim_names))


def _relatives(kind: Kind) -> Iterator[str]:
    """The kinds that are not surveyed, and for which cuBLAS mostly chooses as for this one."""
    plain = str(kind._replace(form=""))
    names = [str(kind), f"{plain} row" if kind.form == "bias" else f"{kind} addend"]
    yield names[1]
    if kind.element_bytes == 2:
        yield from (f"{name} wide_reduction" for name in names)


def _add(writer: MachineWriter, kind: Kind, rows: Rows, features: list[str], tree: Tree) -> None:
    for leading, stretches in rows.items():
        writer.add_row(str(kind), leading, stretches)
    writer.set_predictor(str(kind), features, [tree], len(kind.dim_names))


def _file_of(kind: Kind, rows: Rows, features: list[str], tree: Tree) -> MachineFile:
    writer = MachineWriter()
    _add(writer, kind, rows, features, tree)
    with tempfile.TemporaryDirectory() as folder:
        writer.save(Path(folder, "part.tenon"))
        return MachineFile(Path(folder, "part.tenon"))


def _fit_kind(item: tuple[Kind, list[Result]]) -> Part:
    kind, results = item
    swept = sorted((each for each in results if isinstance(each.job, Row)), key=lambda x: x.job)
    fullest = {each.job.leading: each for each in swept}
    rows = {leading: list(_stretches(each)) for leading, each in fullest.items()}

    samples = [each for each in results if not isinstance(each.job, Row)]
    observed = [seen for each in samples for seen in each.observed]
    launched = np.array([bool(seen.launches) for seen in observed])
    dims = np.concatenate([each.dims for each in samples])[launched]
    choices = _by_plan(_choices(kind, dims, [seen for seen in observed if seen.launches]))

    def is_right(features: list[str], tree: Tree, calls: slice) -> list[bool]:
        file = _file_of(kind, rows, features, tree)
        found = (file.look_up(str(kind), call).choice for call in dims[calls].tolist())
        pairs = zip(found, choices[calls], strict=True)
        return [bool(ours) and (ours.plan, ours.fit) == (true.plan, true.fit) for ours, true in pairs]

    held_out, fitted = slice(HELD_OUT), slice(HELD_OUT, None)
    by_nearest = is_right([], NEAREST_ROW, fitted)
    tree = fit_tree(kind, dims[fitted], choices[fitted], by_nearest, LEAF_COST)
    return Part(kind, rows, tree, float(np.mean(is_right(features_of(kind), tree, held_out))))


def _by_plan(choices: list[Choice]) -> list[Choice]:
    """A predictor need not tell kernels with the same bits apart, so it names the commonest."""
    commonest = {(each.plan, each.fit): each for each, _ in reversed(Counter(choices).most_common())}
    return [commonest[each.plan, each.fit] for each in choices]


def _stretches(result: Result) -> Iterator[Stretch]:
    row, steps_along_k = result.job, result.job.kind.dim_names[-1] == "k"
    lasts, observed = [], []
    for last, seen in zip(result.dims[:, -1].tolist(), result.observed, strict=True):
        name, first = seen.launches[0][0] if seen.launches else "", lasts[-1] + 1 if lasts else 1
        varies = "segment_k_on" in name or (steps_along_k and not UNIFORM.search(name))
        ends = range(first, last + 1) if varies else [row.dense] * (first <= row.dense < last) + [last]
        lasts += ends
        observed += [seen] * len(ends)
    first, choices = 1, _choices(row.kind, row.dims(lasts), observed, knows_k=not steps_along_k)
    for (choice, is_dense), group in groupby(
        zip(choices, lasts, strict=True), lambda pair: (pair[0], pair[1] <= row.dense)
    ):
        *_, (_, last) = group
        yield Stretch(first, last, choice, "all" if is_dense else "ends")
        first = last + 1


def _choices(kind: Kind, dims: Ints, observed: list[Observed], knows_k: bool = True) -> list[Choice]:
    sizes = (column.tolist() for column in kind.sizes(dims)[1:])
    return [
        _choice(kind, seen, batch, *_that_matter(seen, m, n), k, knows_k)
        for seen, batch, m, n, k in zip(observed, *sizes, strict=True)
    ]


def _that_matter(seen: Observed, m: int, n: int) -> tuple[int, int]:
    """Rounds the sizes of the output as far as no plan notices, so that fewer calls are decoded."""
    if seen.launches and "segment_k_on" in seen.launches[0][0]:
        return m + -m % 64, n + -n % 64
    return min(m, 2), min(n, 2)


@cache
def _choice(kind: Kind, seen: Observed, batch: int, m: int, n: int, k: int, knows_k: bool) -> Choice:
    lies_along_k = kind.layout[1] == "n" and (kind.layout[0] == "t" or n == 1)
    matmul = cublas.Matmul(kind.dtype, batch, m, n, k, kind.form == "bias", lies_along_k)
    launches = [Launch(*launch) for launch in seen.launches]
    choice = cublas.decode(matmul, launches, cublas.Algorithm(seen.splits, seen.option))
    if choice is None:
        return Choice(UNSPLIT_PLANS.get(kind.format, "tensor_core=16"), "another kernel", "none")
    return choice._replace(plan=cublas.simplified(choice.plan, k if knows_k else None, False))
