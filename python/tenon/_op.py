"""The op table, as functions."""

import enum
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tenon import _core
from tenon._exchange import (
    attach_torch,
    borrow,
    borrow_to_write,
    converter_like,
    finish_work,
    is_array,
    is_torch,
    note_overwritten,
)


class Kind(enum.IntEnum):
    """tn_param_type"""

    TENSOR = 0
    UPDATED_TENSOR = 1
    OPERAND = 2
    BOOL = 3
    INT = 4
    FLOAT = 5
    INTS = 6
    DTYPE = 7
    DEVICE = 8
    CHOICE = 9
    TENSORS = 10


_TENSOR_KINDS = frozenset({Kind.TENSOR, Kind.UPDATED_TENSOR, Kind.OPERAND, Kind.TENSORS})

Borrower = Callable[[Any], _core.Tensor]


class Op(_core.Op):
    def __init__(self, name: str) -> None:
        self.__name__ = name
        self.__doc__, self.result_count, params = self._describe()
        self.kinds = {param: kind for param, kind, _ in params}
        self.defaults = {param: default for param, _, default in params}

    def __repr__(self) -> str:
        words = (k if v is None else f"{k}={v}" for k, v in self.defaults.items())
        return f"tenon.{self.__name__}({', '.join(words)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Op, (self.__name__,)

    def bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """All arguments by name."""
        if len(args) > len(self.kinds):
            raise TypeError(f"{self.__name__} takes {len(self.kinds)} arguments, not {len(args)}")
        return dict(**dict(zip(self.kinds, args, strict=False)), **keywords)

    def borrow_tensors(
        self, arguments: dict[str, Any], borrow_written: Borrower = borrow
    ) -> dict[str, Any]:
        return {
            name: self._borrow(name, value, borrow_written) for name, value in arguments.items()
        }

    def _borrow(self, name: str, value: Any, borrow_written: Borrower) -> Any:
        kind = Kind.UPDATED_TENSOR if name == "out" else self.kinds.get(name)
        is_number = kind == Kind.OPERAND and isinstance(value, int | float)
        if value is None or is_number or kind not in _TENSOR_KINDS:
            return value
        try:
            if kind == Kind.TENSORS:
                return [None if entry is None else borrow(entry) for entry in value]
            return borrow_written(value) if kind == Kind.UPDATED_TENSOR else borrow(value)
        except (TypeError, BufferError) as error:
            raise TypeError(f"{self.__name__}: '{name}': {error}") from None

    def _call_foreign(self, args: tuple[Any, ...], keywords: dict[str, Any] | None) -> Any:
        """The results are of the first foreign tensor's library."""
        arguments = self.bind(args, keywords or {})
        given = [x for v in arguments.values() for x in (v if isinstance(v, list | tuple) else [v])]
        if any(map(is_torch, given)) and attach_torch():
            return self(**arguments)
        with ExitStack() as writes:
            results = self(
                **self.borrow_tensors(arguments, lambda x: writes.enter_context(borrow_to_write(x)))
            )
            tensors = results if self.result_count > 1 else (results,)
            for device in {tensor.device for tensor in tensors if tensor}:
                finish_work(device)
        if arguments.get("out") is not None:
            # As in PyTorch, running statistics keep their version: a layer may run twice before
            # its backward pass.
            note_overwritten(arguments["out"])
            return arguments["out"]
        foreign = (x for x in given if is_array(x) and not isinstance(x, _core.Tensor))
        convert = converter_like(next(foreign, None))
        converted = tuple(tensor and convert(tensor) for tensor in tensors)
        return converted if self.result_count > 1 else converted[0]


OPS = {name: Op(name) for name in _core.op_names()}


def find_op(name: str) -> Op:
    return OPS.get(name) or Op(name)  # which fails, with a suggestion
