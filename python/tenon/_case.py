import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tenon import _core
from tenon._context import Context, Kernel
from tenon._core import Error, Tensor
from tenon._explanation import Explanation
from tenon._files import PathLike, named_tensors, names_a_file, read
from tenon._op import OPS, Kind, find_op
from tenon._progress import advance, stage
from tenon._side import FLAGS, Observed, Side, names_a_machine

FORMAT = "1"
ALIGNMENT = 64  # of fresh storage, in bytes

Adviser = Callable[[str], tuple[str, str] | None]
"""Given the inputs that an op's advice converts, returns a better line and its effect, or None."""


@dataclass(frozen=True)
class Case:
    """One call of one op: what a case file holds."""

    op: str
    arguments: Mapping[str, Any]
    settings: Mapping[str, Any] = field(default_factory=dict)
    trusted: bool = field(default=True, repr=False)
    """A case from a file is not, and may allocate only in proportion to its size."""

    def __post_init__(self) -> None:
        given = {name: value for name, value in self.arguments.items() if value is not None}
        object.__setattr__(self, "arguments", find_op(self.op).borrow_tensors(given))

    @staticmethod
    def load(path: PathLike, **settings: Any) -> "Case":
        op, tensors, args, flags = _core.load_case(os.fsencode(path), settings)
        arguments = json.loads(args or "{}")
        for name in sorted(tensors, key=lambda name: (len(name), name)):
            if "." in name:
                holder, _, position = name.partition(".")
                entries = arguments.setdefault(holder, [])
                entries += [*[None] * (int(position) - len(entries)), tensors[name]]
            else:
                arguments[name] = tensors[name]
        for name, value in arguments.items():
            if isinstance(value, str) and OPS[op].kinds[name] == Kind.OPERAND:
                arguments[name] = float(value)
        return Case(op, arguments, {**json.loads(flags or "{}"), **settings}, trusted=False)

    def save(self, path: PathLike) -> None:
        """Writes a case file. Of the settings, that holds PyTorch's own flags."""
        tensors = dict(named_tensors(self.arguments))
        holders = {name.partition(".")[0] for name in tensors}
        args = {name: value for name, value in self.arguments.items() if name not in holders}
        flags = {name: self.settings[name] for name in FLAGS if name in self.settings}
        Context(**flags)  # refuses a value that would make the file unreadable
        layouts = {name: layout for name, x in tensors.items() if (layout := _layout_of(x))}
        sections = {"args": args, "flags": flags, "layout": layouts}
        metadata = {name: json.dumps(section, default=str) for name, section in sections.items()}
        _core.save(os.fsencode(path), tensors, {"tenon_case": FORMAT, "op": self.op, **metadata})

    def run(
        self, side: str | Side = "cpu,profile=native", tracer: Callable[[Kernel], Any] | None = None
    ) -> dict[str, Tensor]:
        """The results, named "0", "1" and so on. The arguments stay as they are."""
        context = _as_tenon(side).context(self.settings, tracer)
        results = OPS[self.op](**self._arguments_on(context.device or "cpu"), context=context)
        return dict(named_tensors(results))

    def explain(self, a: Any = None, b: Any = None) -> Explanation:
        """A side is a device with its settings, observed results, or a file of those."""
        return explain_case(self, a, b)

    def having(self, **settings: Any) -> "Case":
        return replace(self, settings={**self.settings, **settings})

    def _arguments_on(self, device: str) -> dict[str, Any]:
        def place(name: str, value: Any) -> Any:
            if OPS[self.op].kinds.get(name) == Kind.TENSORS:
                return [None if tensor is None else tensor.on(device) for tensor in value]
            if OPS[self.op].kinds.get(name) == Kind.UPDATED_TENSOR:
                value = OPS["to"](value, value.dtype)
            return value.on(device) if isinstance(value, Tensor) else value

        return {name: place(name, value) for name, value in self.arguments.items()}


def explain_case(case: Case, a: Any, b: Any, advise: Adviser | None = None) -> Explanation:
    def source(device: str) -> tuple[str, dict[str, Any], dict[str, Any], bool]:
        advance(f"running on {device}")
        return case.op, case._arguments_on(device), dict(case.settings), case.trusted

    with stage(f"explaining {case.op}"):
        return Explanation(*_core.explain(source, _as_question(a), _as_question(b), advise))


def _layout_of(tensor: Tensor) -> dict[str, Any] | None:
    """None for what is row-major and aligned."""
    row_major = tuple(math.prod(tensor.shape[d + 1 :]) for d in range(len(tensor.shape)))
    offset = tensor.address % ALIGNMENT // tensor.itemsize
    is_plain = 0 in tensor.shape or (tensor.strides == row_major and offset == 0)
    return None if is_plain else {"strides": tensor.strides, "offset": offset}


def _as_tenon(side: str | Side) -> Side:
    """With only a case at hand, PyTorch's results are those of the `torch` profile."""
    side = Side.parse(side) if isinstance(side, str) else side
    return side.having(profile="torch") if side.is_pytorch else side


def _results_in(path: PathLike) -> dict[str, Tensor]:
    """A tensor that Tenon cannot hold is an error if it is named as a result."""
    contents = read(path)
    updated = {k for op in OPS.values() for k in op.kinds if op.kinds[k] == Kind.UPDATED_TENSOR}
    for name, reason in contents.unreadable.items():
        if name.isdigit() or name in updated:
            raise Error(reason)
    return contents


def as_side(value: Any) -> Side | Observed:
    if isinstance(value, Side | Observed):
        return value
    if names_a_machine(value):
        return Side.parse(value)
    if names_a_file(value):
        return Observed(os.fspath(value), _results_in(value))
    if isinstance(value, str):
        return Side.parse(value)
    if results := dict(named_tensors(value)):
        return Observed("the result given", results)
    raise TypeError(f"a side is a device, tensors or a file, not {type(value).__name__}")


def _as_question(value: Any) -> tuple[str | None, dict[str, Tensor]]:
    if value is None:
        return None, {}
    side = as_side(value)
    return (side.name, side.results) if isinstance(side, Observed) else (str(_as_tenon(side)), {})
