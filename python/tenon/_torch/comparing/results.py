"""Comparing what two runs return."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from tenon._gap import Gap
from tenon._torch.comparing.culprits import NARROW
from tenon._torch.comparing.rows import Sketch, lined_up, roundoff
from tenon._torch.explaining.measures import gap_in_results
from tenon._torch.judging.reference import Reference
from tenon._torch.subjects.subject import Subject


def paired(a: Sequence[Any], b: Sequence[Any]) -> list[tuple[Any, Any]]:
    """In order, and by their rows where one is a part of the other."""
    pairs = (lined_up(x.cpu(), y.cpu()) for x, y in zip(a, b, strict=False))
    return [pair for pair in pairs if pair]


def matching_order(a: Sequence[Any], b: Sequence[Any], returned: int) -> list[int]:
    """The order in which b's results go with a's. Gradients and weights come as a run first uses
    them, which autocast or a fused layer changes, so each is paired with the nearest of its shape.
    """
    order = list(range(len(b)))
    others = range(returned, len(b))
    for shape in {b[i].shape for i in others if b[i].numel()} if len(a) == len(b) else ():
        places, own = ([i for i in others if run[i].shape == shape] for run in (a, b))
        if len(places) != len(own):
            return list(range(len(b)))
        x, y = (
            torch.stack([Sketch.of(run[i]).rows.flatten() for i in indices])
            for run, indices in ((a, places), (b, own))
        )
        distances = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")
        for _ in places:
            row, column = divmod(int(distances.argmin()), len(own))
            order[places[row]] = own[column]
            distances[row] = distances[:, column] = torch.inf
    return order


def gap_in(a: Sequence[Any], b: Sequence[Any]) -> Gap | None:
    pairs = paired(a, b)
    return gap_in_results([x for x, _ in pairs], [y for _, y in pairs])


def error_of(results: Sequence[Any], truths: Sequence[Any]) -> Gap:
    floats = [(x, y) for x, y in zip(truths, results, strict=False) if roundoff(x)]
    return gap_in([x for x, _ in floats], [y for _, y in floats]) or Gap()


def mismatches(a: Sequence[Any], b: Sequence[Any]) -> Iterator[str]:
    """A sentence for each result that is left out of the gap, in whole or in part."""
    if len(a) != len(b):
        yield f"Run a has {len(a)} results and run b {len(b)}, so the last ones are not compared."
    for index, (x, y) in enumerate(zip(a, b, strict=False)):
        if x.squeeze().shape != y.squeeze().shape:
            shapes = f"Result {index} has the shape {list(x.shape)} in a and {list(y.shape)} in b"
            if lined_up(x.cpu(), y.cpu()):
                yield f"{shapes}, so each row of the smaller is compared with the nearest one."
            else:
                yield f"{shapes}, so it is not compared."


def agree(a: Sequence[Any], b: Sequence[Any], tolerance: float) -> bool:
    """Whether the floats do. One that is all noise, as a gradient can be, is held to the others."""
    pairs = [[_finite(x) for x in pair] for pair in paired(a, b) if roundoff(*pair)]
    floor = 1e-6 * max((float(x.norm()) for x, _ in pairs), default=0)
    return all((x - y).norm() <= tolerance * max(float(x.norm()), floor) for x, y in pairs)


def _finite(tensor: Any) -> Any:
    values = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    return values.double().nan_to_num(0, 0, 0)


def fits_16_bits(results: Sequence[Any]) -> bool:
    floats = [x for x in results if x.is_floating_point()]
    return any(all(torch.equal(x.to(d).double(), x.double()) for x in floats) for d in NARROW)


def is_as_accurate(results: Sequence[Any], own: Sequence[Any], truths: Sequence[Any]) -> bool:
    """Whether results from elsewhere err about as little as a run's own."""
    theirs, ours, least = error_of(results, truths), error_of(own, truths), roundoff(*results)
    same_integers = all(torch.equal(x, y) for x, y in paired(results, own) if not roundoff(x, y))
    is_small = theirs.relative <= 2 * max(ours.relative, least)
    return same_integers and is_small and theirs.largest <= 3 * max(ours.largest, least)


def fault_in(results: Sequence[Any], subject: Subject) -> str | None:
    """As `tenon.testing.assert_close` judges them."""
    reference = Reference(subject.function, subject.args, subject.kwargs)
    return reference.find_fault([(str(index), x) for index, x in enumerate(results)])
