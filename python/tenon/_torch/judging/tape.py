"""A run's ATen calls, kept so that they can be replayed in float64, with or without rounding noise.

The function itself runs only in its own dtypes, so its casts, its `finfo` constants and the tensors
that it closes over mean what they do for its caller. The tape holds storages rather than tensors,
which takes care of views and of writes in place.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from tenon._torch.execution.memory import is_strided
from tenon._torch.interception.aten import AtenCall, tensors_in
from tenon._torch.judging.noise import CallNoise, Disturbance, noise_of

WIDE = {
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float32: torch.float64,
    torch.complex64: torch.complex128,
}

# A mask decides how many elements these give or take, so it must stay as it was recorded.
TAKE_MASKS = frozenset({"index", "index_put", "_index_put_impl", "masked_select", "masked_scatter"})


@dataclass(frozen=True)
class TapedTensor:
    storage: int
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    is_conjugate: bool

    def view(self, flat: Any) -> Any:
        if self.dtype.is_complex:
            flat = torch.view_as_complex(flat[: len(flat) // 2 * 2].view(-1, 2))
        tensor = flat.as_strided(self.shape, self.strides, self.offset)
        return tensor.conj() if self.is_conjugate else tensor


@dataclass
class TapedStorage:
    dtype: Any
    size: int
    initial: Any
    """Its values, if no taped call made it."""
    last_use: int = 0

    def allocate(self) -> Any:
        flat = torch.zeros(self.size, dtype=WIDE.get(self.dtype, self.dtype), device="cpu")
        if self.initial is not None:
            flat[: len(self.initial)] = self.initial
        return flat


@dataclass(frozen=True)
class TapedCall:
    function: Any
    arguments: dict[str, Any]
    results: list[TapedTensor]
    written: list[TapedTensor]
    noise: CallNoise | None


class Tape:
    def __init__(self) -> None:
        self.calls: list[TapedCall] = []
        self._storages: list[TapedStorage] = []
        self._indices = WeakIdKeyDictionary()

    def record(self, call: AtenCall) -> Any:
        """Runs the call. What cannot be replayed becomes a constant for the calls after it."""
        if call.is_bookkeeping:
            return call.run()
        if not _can_replay(call):
            for tensor in filter(_can_be_taped, call.written):
                self._indices.pop(tensor.untyped_storage(), None)
            return call.run()
        for tensor in call.tensors:
            self.place(tensor)  # before the call writes to it
        noise = noise_of(call)
        results = call.run()
        if not all(map(_can_be_taped, tensors_in(results))):
            return results

        def taped(value: Any) -> Any:
            if not torch.is_tensor(value):
                return value
            is_mask = call.name in TAKE_MASKS and value.dtype == torch.bool
            is_written = any(value is tensor for tensor in call.written)
            return value.clone() if is_mask and not is_written else self.place(value)

        arguments = tree_map(taped, call.named)
        outputs = [self.place(tensor, is_result=True) for tensor in tensors_in(results)]
        written = [self.place(tensor) for tensor in call.written]
        self.calls.append(TapedCall(call.function, arguments, outputs, written, noise))
        return results

    def place(self, tensor: Any, is_result: bool = False) -> TapedTensor:
        storage, dtype = tensor.untyped_storage(), tensor.dtype
        element = dtype.to_real() if dtype.is_complex else dtype
        index = self._indices.get(storage)
        if index is None or self._storages[index].dtype != element:  # new, or seen as raw bits
            index = self._indices[storage] = len(self._storages)
            initial = (
                None
                if is_result
                else torch.empty(0, dtype=element, device="cpu").set_(storage).clone()
            )
            self._storages.append(TapedStorage(element, 0, initial))
        taped = self._storages[index]
        taped.size = max(taped.size, storage.nbytes() // element.itemsize)
        taped.last_use = len(self.calls)
        layout = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        return TapedTensor(index, dtype, *layout, tensor.is_conj())

    def replay(self, wanted: Sequence[TapedTensor], source: Disturbance | None = None) -> list[Any]:
        """`wanted` must have been placed after the last call."""
        live: dict[int, Any] = {}

        def view(tensor: TapedTensor) -> Any:
            if tensor.storage not in live:
                live[tensor.storage] = self._storages[tensor.storage].allocate()
            return tensor.view(live[tensor.storage])

        for position, call in enumerate(self.calls):
            taped = [x for x in tree_leaves(call.arguments) if isinstance(x, TapedTensor)]
            _replay_call(call, {x: view(x) for x in (*taped, *call.results)}, source)
            for index in [i for i in live if self._storages[i].last_use <= position]:
                del live[index]
        return [view(tensor) for tensor in wanted]


def _can_be_taped(tensor: Any) -> bool:
    return tensor.is_cpu and is_strided(tensor)


def _can_replay(call: AtenCall) -> bool:
    tags = getattr(call.function, "tags", ())
    follows_values = torch.Tag.dynamic_output_shape in tags and call.name not in TAKE_MASKS
    return not call.is_random and not follows_values and all(map(_can_be_taped, call.tensors))


def _replay_call(
    call: TapedCall, views: dict[TapedTensor, Any], source: Disturbance | None
) -> None:
    operands: dict[TapedTensor, Any] = {}

    def widened(name: str, value: Any) -> Any:
        if not isinstance(value, TapedTensor):
            return WIDE.get(value, value) if isinstance(value, torch.dtype) else value
        if source and call.noise and value not in call.written:
            operands[value] = source.operand(call.noise, views[value], value.dtype, name)
        return operands.get(value, views[value])

    arguments = {k: tree_map(lambda x, k=k: widened(k, x), v) for k, v in call.arguments.items()}
    results = None
    with suppress(RuntimeError):  # there is no float64 kernel; a real error recurs below
        results = list(tensors_in(_run(call.function, arguments)))
    if results is None:
        own = {x: operands.get(x, view).to(x.dtype) for x, view in views.items()}
        arguments = tree_map(lambda x: own[x] if isinstance(x, TapedTensor) else x, call.arguments)
        results = list(tensors_in(_run(call.function, arguments)))
        for tensor in call.written:
            views[tensor].copy_(own[tensor])

    first = next(iter(views.values()), None)
    for tensor, values in zip(call.results, results, strict=False):
        if source and call.noise:
            values = source.result(call.noise, values, tensor.dtype, first)
        if values.shape == tensor.shape:  # a kernel's workspace may depend on the dtype
            views[tensor].copy_(values)


def _run(function: Any, arguments: dict[str, Any]) -> Any:
    """An operator takes every argument by name, but Python keeps `self` for its own."""
    keywords = dict(arguments)
    names = [argument.name for argument in function._schema.arguments]
    leading = names[: names.index("self") + 1] if "self" in keywords else []
    return function(*[keywords.pop(name) for name in leading], **keywords)
