"""cuBLAS's part of a machine file: tables over models' widths, and predictors for the rest."""

import multiprocessing
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tenon._machines import NEAREST_ROW, Choice, MachineFile, MachineWriter, Stretch, Tree

from machines.gemm_choices import choices_of, stretches_of
from machines.gemm_jobs import Row, Sample, jobs
from machines.gemm_kinds import Ints, Kind
from machines.gemm_measuring import Result, measure, results_in
from machines.gemm_predictor import features_of, fit_tree

HELD_OUT = 1000  # random calls of each kind, on which its accuracy is reported


class Part(NamedTuple):
    """The table and the predictor of one kind."""

    kind: Kind
    rows: dict[tuple[int, ...], list[Stretch]]
    tree: Tree = NEAREST_ROW

    def add_to(self, writer: MachineWriter) -> None:
        for leading, stretches in self.rows.items():
            writer.add_row(str(self.kind), leading, stretches)
        for name in (str(self.kind), *_relatives(self.kind)):
            writer.set_predictor(
                name, features_of(self.kind), [self.tree], len(self.kind.dim_names)
            )

    def agrees(self, dims: Ints, choices: list[Choice]) -> list[bool]:
        """For each call, whether the library would look up its plan."""
        writer = MachineWriter()
        self.add_to(writer)
        with tempfile.TemporaryDirectory() as folder:
            writer.save(Path(folder, "part.tenon"))
            file = MachineFile(Path(folder, "part.tenon"))
        found = (file.look_up(str(self.kind), call).choice for call in dims.tolist())
        return [_order(ours) == _order(true) for ours, true in zip(found, choices, strict=True)]


def survey(folder: Path) -> None:
    """Resumes where the folder's results end."""
    done = {result.job for result in results_in(folder)}
    measure([job for job in jobs() if job not in done], folder)


def fit(folder: Path, writer: MachineWriter, cores: int | None = None) -> None:
    by_kind = defaultdict(list)
    for result in results_in(folder):
        by_kind[result.job.kind].append(result)
    with multiprocessing.Pool(cores) as pool:
        for part, accuracy in pool.imap(_fit_kind, [by_kind[kind] for kind in sorted(by_kind)]):
            print(f"{part.kind}: {len(part.rows)} rows; {accuracy:.1%} of random calls are right")
            part.add_to(writer)


def _relatives(kind: Kind) -> Iterator[str]:
    """The kinds that are not surveyed, and for which cuBLAS mostly chooses as for this one."""
    other_addend = f"{kind._replace(form='')} row" if kind.form == "bias" else f"{kind} addend"
    yield other_addend
    if kind.element_bytes == 2:
        yield from (f"{name} wide_reduction" for name in (kind, other_addend))


def _fit_kind(results: list[Result]) -> tuple[Part, float]:
    swept, samples = (
        sorted((each for each in results if isinstance(each.job, form)), key=lambda each: each.job)
        for form in (Row, Sample)
    )
    fullest = {each.job.leading: each for each in swept}
    rows = {
        leading: list(stretches_of(row, dims[:, -1].tolist(), observed))
        for leading, (row, dims, observed) in fullest.items()
    }
    part = Part(results[0].job.kind, rows)
    dims, choices = _examples(samples)
    known = dims[HELD_OUT:], choices[HELD_OUT:]
    part = part._replace(tree=fit_tree(part.kind, *known, part.agrees(*known)))
    return part, float(np.mean(part.agrees(dims[:HELD_OUT], choices[:HELD_OUT])))


def _examples(samples: list[Result]) -> tuple[Ints, list[Choice]]:
    """A predictor need not tell kernels with the same bits apart, so it names the commonest."""
    observed = [seen for sample in samples for seen in sample.observed]
    dims = np.concatenate([sample.dims for sample in samples])
    dims = dims[[bool(seen.launches) for seen in observed]]
    launched = [seen for seen in observed if seen.launches]
    choices = choices_of(samples[0].job.kind, dims, launched, for_any_k=False)
    commonest = {_order(choice): choice for choice, _ in reversed(Counter(choices).most_common())}
    return dims, [commonest[_order(choice)] for choice in choices]


def _order(choice: Choice | None) -> tuple[str, str] | None:
    return choice and (choice.plan, choice.fit)
