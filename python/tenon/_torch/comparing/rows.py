"""Finding the rows of one tensor among those of another, whatever their shapes.

A row runs along the last dim. It is compared by its sketch: a few random projections, which keep
distances about as they are (Johnson and Lindenstrauss).
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import torch

SAME = 5e-7
"""Float64 replays of the same formula agree to this, even with constants that are float32."""

_PROJECTIONS, _PROBES, _MOST_DISTANCES = 8, 8, 1 << 22
MASKED = -6e4  # Masks hide scores with anything from float16's lowest value down to -inf.


def rows_of(tensor: Any) -> Any:
    tensor = tensor.cpu()
    if tensor.is_complex():
        tensor = torch.view_as_real(torch.atleast_1d(tensor.resolve_conj())).flatten(-2)
    elif tensor.is_floating_point() and tensor.itemsize == 1:  # few of PyTorch's ops take float8
        tensor = tensor.float()
    return torch.atleast_2d(tensor).flatten(0, -2)


@cache
def _projection(width: int) -> Any:
    generator = torch.Generator().manual_seed(width)
    return torch.randn(width, _PROJECTIONS, dtype=torch.float64, generator=generator, device="cpu")


@dataclass(eq=False)
class Sketch:
    rows: Any
    width: int

    @staticmethod
    def of(tensor: Any) -> "Sketch":
        rows = rows_of(tensor).double()
        width = rows.shape[1]
        if rows.numel() and not all(abs(end) < -MASKED for end in rows.aminmax()):
            rows = rows.where(rows.isfinite() & (rows > MASKED), 0)
        return Sketch(rows @ _projection(width) if width > _PROJECTIONS else rows.clone(), width)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def scales(self) -> Any:
        """A row that has cancelled is measured against the usual size of the others."""
        norms = self.rows.norm(dim=1)
        return norms.clamp(min=max(float(norms.median()) / 8, torch.finfo(torch.float64).tiny))

    @cached_property
    def probes(self) -> Any:
        """The indices of a few rows that are not zeros, spread over the tensor."""
        return _spread(self.rows.any(1).nonzero()[:, 0], _PROBES)

    def distances(self, other: "Sketch", indices: Any = slice(None)) -> Any:
        """From each row to the one of `other` at its index, relative to its size."""
        return (self.rows - other.rows[indices]).norm(dim=1) / self.scales


def _spread(indices: Any, count: int) -> Any:
    if len(indices) <= count:
        return indices
    return indices[torch.arange(count, device="cpu") * (len(indices) - 1) // (count - 1)]


def nearest(rows: Any, scales: Any, others: Any) -> tuple[Any, Any]:
    """For each row, its distance to the nearest of the others, and the first such one's index."""
    step = max(_MOST_DISTANCES // len(others), 1)
    parts = [
        (torch.cdist(part, others) / scale[:, None]).clamp_(min=SAME / 4).min(1)
        for part, scale in zip(rows.split(step), scales.split(step), strict=True)
    ]
    return torch.cat([part.values for part in parts]), torch.cat([part.indices for part in parts])


class RowMap(NamedTuple):
    indices: Any
    """For each row, one of the other tensor's."""
    near: Any
    """Whether that one has its values. If not, it is only a guess."""


def map_rows(few: Sketch, many: Sketch, tolerance: float, guess: Any = None) -> RowMap:
    """Equal rows abound, so the guess comes first, then one shift for all, and then a search."""
    in_order = torch.arange(len(few), device="cpu")
    indices = in_order if guess is None else guess
    distances = few.distances(many, indices)

    def prefer(others: Any) -> None:
        nonlocal indices, distances
        theirs = few.distances(many, others)
        is_better = (theirs <= tolerance) & (distances > SAME) & (theirs < distances)
        indices, distances = others.where(is_better, indices), theirs.where(is_better, distances)

    sample = _spread((distances > SAME).nonzero()[:, 0], 4 * _PROBES)
    if len(sample):
        found, partners = nearest(few.rows[sample], few.scales[sample], many.rows)
        is_found = (found <= tolerance) & (found < distances[sample] / 2)
        if is_found.any():
            prefer((in_order + (partners - sample)[is_found].mode().values).clamp(0, len(many) - 1))
            if len(left := (distances > SAME).nonzero()[:, 0]):
                partners = nearest(few.rows[left], few.scales[left], many.rows)[1]
                prefer(indices.index_put((left,), partners))
    return RowMap(indices, distances <= tolerance)


class Pool:
    """Sketches of one width, among which those are found that share rows with another."""

    def __init__(self, sketches: list[Sketch]) -> None:
        places = torch.arange(len(sketches), device="cpu")
        self._count = len(sketches)
        self._rows = torch.cat([x.rows for x in sketches])
        self._scales = torch.cat([x.scales for x in sketches])
        self._owners = places.repeat_interleave(
            torch.tensor([len(x) for x in sketches], device="cpu")
        )
        self._probes = torch.cat([x.rows[x.probes] for x in sketches])
        self._probe_scales = torch.cat([x.scales[x.probes] for x in sketches])
        self._probe_owners = places.repeat_interleave(
            torch.tensor([len(x.probes) for x in sketches], device="cpu")
        )

    def search(self, sketch: Sketch, tolerance: float) -> dict[int, float]:
        """By their places. Either of two tensors may be the smaller, so each one probes."""
        best = torch.full((self._count,), torch.inf, dtype=torch.float64, device="cpu")
        if len(sketch.probes):
            found = nearest(self._rows, self._scales, sketch.rows[sketch.probes])[0]
            best.scatter_reduce_(0, self._owners, found, "amin")
        if len(self._probes):
            found = nearest(self._probes, self._probe_scales, sketch.rows)[0]
            best.scatter_reduce_(0, self._probe_owners, found, "amin")
        places = (best <= tolerance).nonzero()[:, 0]
        return dict(zip(places.tolist(), best[places].tolist(), strict=True))


def lined_up(a: Any, b: Any) -> tuple[Any, Any] | None:
    """The rows of the smaller tensor, and the nearest of the larger. None for other widths."""
    if a.shape == b.shape:
        return a, b
    if a.numel() == b.numel():
        return (a, b.reshape(a.shape)) if a.squeeze().shape == b.squeeze().shape else None
    if a.numel() > b.numel():
        turned = lined_up(b, a)
        return turned and turned[::-1]
    few, many = rows_of(a), rows_of(b)
    if few.shape[1] != many.shape[1] or not few.numel():
        return None
    return few, many[map_rows(Sketch.of(few), Sketch.of(many), torch.inf).indices]


def roundoff(*tensors: Any) -> float:
    """Of the narrowest of their dtypes."""
    dtypes = [x.dtype for x in tensors if x.is_floating_point() or x.is_complex()]
    return max((torch.finfo(dtype).eps / 2 for dtype in dtypes), default=0.0)
