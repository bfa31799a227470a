"""Which of a call's arguments differs from its twin's in the other run."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import torch

from tenon._torch.comparing.rows import rows_of
from tenon._torch.comparing.trace import Call, Operand, upstream
from tenon._torch.interception.counterparts import COUNTERPARTS

NARROW = torch.float16, torch.bfloat16
_MASKS = "attn_mask", "attn_bias", "mask", "is_causal"


class Kind(IntEnum):
    """The most telling first. Rounding elsewhere leads to none of those before INDICES."""

    WEIGHTS = 0
    VALUES = 1
    SETTING = 2
    INDICES = 3
    DRAWS = 4
    MASK = 5
    NUMBER = 6
    BATCH = 7


class Culprit(NamedTuple):
    kind: Kind
    words: str
    """They follow "is given"."""

    @property
    def is_certain(self) -> bool:
        return self.kind < Kind.INDICES


def twin_arguments(a: Call, b: Call) -> Iterator[tuple[str, Any, Any]]:
    """Each argument that both have, with its name. Lists of tensors are taken item by item."""
    ours, theirs = _by_tenons_names(a), _by_tenons_names(b)
    for name in filter(theirs.__contains__, ours):
        x, y = ours[name], theirs[name]
        if not any(isinstance(z, list) and z and isinstance(z[0], Operand) for z in (x, y)):
            yield name, x, y
        elif isinstance(x, list) and isinstance(y, list) and len(x) == len(y):
            yield from ((f"{name}[{i}]", *pair) for i, pair in enumerate(zip(x, y, strict=True)))


def _by_tenons_names(call: Call) -> dict[str, Any]:
    """Which are the names that a recording has."""
    if call.overload is None:
        return call.arguments
    counterpart = COUNTERPARTS.get(call.overload.overloadpacket.__name__.removesuffix("_"))
    renames = {"self": "input", **(counterpart.renames if counterpart else {})}
    schema = call.overload._schema.arguments
    return {
        renames.get(x.name) or x.name: call.arguments.get(x.name, x.default_value) for x in schema
    }


def differing_elements(x: Any, y: Any) -> int:
    """Of tensors of one shape. A value does not differ from itself rounded to a narrower dtype."""
    if x.is_set_to(y) if (x.device, x.dtype) == (y.device, y.dtype) else False:
        return 0
    narrow, wide = sorted((x.cpu(), y.cpu()), key=lambda tensor: tensor.itemsize)
    if narrow.itemsize == wide.itemsize and narrow.dtype != wide.dtype:  # float16 and bfloat16
        return int((~torch.isclose(narrow.double(), wide.double(), 2**-7, 2**-24, True)).sum())
    narrow, wide = rows_of(narrow), rows_of(wide.to(narrow.dtype))
    return int(((narrow != wide) & ~(narrow.isnan() & wide.isnan())).sum())


def is_rounded_copy(x: Any, y: Any) -> bool:
    """Whether one is the other after a trip through a 16-bit dtype."""
    x, y = x.cpu(), y.cpu()
    trips = ((a.to(narrow).to(b.dtype), b) for a, b in ((x, y), (y, x)) for narrow in NARROW)
    return any(torch.equal(*pair) for pair in trips)


def culprit_in(call: Call, twin: Call | None) -> Culprit | None:
    return min(_suspects(call, twin), default=None)


def _suspects(call: Call, twin: Call | None) -> Iterator[Culprit]:
    for each in filter(None, (call, twin)):
        sources = upstream(each.sources, lambda x: not x.call.step.work or _is_scaling(x.call))
        if each.is_random or any(source.call.is_random for source in sources):
            yield Culprit(Kind.DRAWS, "other random numbers, as dropout draws in training mode")
    for name, x, y in twin_arguments(call, twin) if twin else ():
        if isinstance(x, Operand) and isinstance(y, Operand):
            yield from _in_tensors(name, x, y, call)
        elif name in _MASKS and x != y:
            yield Culprit(Kind.MASK, f"another mask (`{name}`)")
        elif isinstance(x, Operand) or isinstance(y, Operand):
            if None in (x, y):
                yield Culprit(Kind.SETTING, f"`{name}` in one run only")
        elif x != y and isinstance(x, float | str | bool) and isinstance(y, float | str | int):
            is_close = isinstance(x, float) and isinstance(y, float) and abs(x - y) < abs(x) / 32
            kind = Kind.NUMBER if is_close else Kind.SETTING  # item() hands rounded numbers on
            yield Culprit(kind, f"{name}={x!r} in one run and {name}={y!r} in the other")


def _is_scaling(call: Call) -> bool:
    return len(call.operands) == 1 and call.step.op in ("div", "mul")


def _in_tensors(name: str, x: Operand, y: Operand, call: Call) -> Iterator[Culprit]:
    is_mask = name in _MASKS or _is_mask(x.tensor) or _is_mask(y.tensor)
    if x.tensor.shape != y.tensor.shape:
        if is_mask:
            yield Culprit(Kind.MASK, f"another mask (`{name}`)")
        elif "batch_norm" in call.step.op and call.arguments.get("training"):
            yield Culprit(Kind.BATCH, "another batch, whose statistics it takes in training mode")
        return
    is_exact = not (x.is_float or y.is_float) or (x.is_given and y.is_given)
    if (is_exact or is_mask) and (count := differing_elements(x.tensor, y.tensor)):
        extent = f"`{name}` differs in {count} of its {x.tensor.numel()} elements"
        if is_mask:
            yield Culprit(Kind.MASK, f"another mask: {extent}")
        elif not x.is_float:
            yield Culprit(Kind.INDICES, f"other indices: {extent}")
        elif x.is_weight or y.is_weight:
            yield Culprit(Kind.WEIGHTS, f"other weights: {extent}")
        else:
            yield Culprit(Kind.VALUES, f"other values: {extent}")


def _is_mask(tensor: Any) -> bool:
    """Of booleans, or of zeros and values that hide a score."""
    if not tensor.is_floating_point() or tensor.itemsize == 1 or tensor.dim() < 2:
        return bool(tensor.dtype == torch.bool)
    hidden = tensor <= -1e4
    return bool(hidden.any() and (hidden | (tensor == 0)).all())
