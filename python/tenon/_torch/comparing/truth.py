"""Replaying a trace in float64, which shows what a run would give if nothing were rounded.

Integers keep the values that the run had, since its shapes and branches rest on them.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch

from tenon._progress import advance
from tenon._side import Side
from tenon._torch.comparing.trace import Call, Operand, Output, Trace
from tenon._torch.comparing.tracing import outputs_of
from tenon._torch.execution.runner import Runner
from tenon._torch.interception.aten import AtenCall
from tenon._torch.judging.tape import WIDE

Dtypes = Mapping[Any, Any]
"""The dtype that takes the place of each of a call's own."""

_WIDEST = WIDE | dict.fromkeys((torch.float8_e4m3fn, torch.float8_e5m2), torch.float64)
_NATIVE = Runner(Side("cpu", {"profile": "native"}))


class Replay:
    def __init__(
        self,
        trace: Trace,
        replaced: Mapping[Operand, Any] | None = None,
        dtypes_of: Callable[[Call], Dtypes] = lambda _: _WIDEST,
    ) -> None:
        """`replaced` has other values for some of the run's integers and given tensors."""
        self.trace, self.replaced, self._dtypes_of = trace, replaced or {}, dtypes_of
        self.results: list[Any] = []
        self.opaque: set[Call] = set()
        """The calls that could not be replayed, whose outputs are those of the run."""
        self.tipped: set[Call] = set()
        """The calls that choose by value, and that rounding made choose otherwise."""
        self._memory: dict[int, Any] = {}

    def __iter__(self) -> Iterator[tuple[Output, Any]]:
        """A change to an output's values takes effect on the calls after it."""
        users = ((x, call) for call in self.trace.calls for x in (*call.operands, *call.outputs))
        last_users: dict[int, Call | None] = {x.place.storage: call for x, call in users if x.place}
        last_users |= {x.place.storage: None for x in self.trace.results if x.place}
        for call in self.trace.calls:
            advance(f"{call.step.op} in {call.step.place}")
            for output, values in zip(call.outputs, self._evaluate(call), strict=True):
                if self._is_followed(output):
                    view = self._view(output)
                    view.copy_(values)
                    if output.is_read:
                        yield output, view
                elif (
                    output.is_read
                    and not output.is_float
                    and not torch.equal(values, output.tensor.cpu())
                ):
                    self.tipped.add(call)
            for tensor in (*call.operands, *call.outputs):
                if tensor.place and last_users[tensor.place.storage] is call:
                    self._memory.pop(tensor.place.storage, None)
        self.results = [self._value(result, _WIDEST).clone() for result in self.trace.results]
        self._memory.clear()

    def run(self) -> list[Any]:
        for _ in self:
            pass
        return self.results

    def _evaluate(self, call: Call) -> list[Any]:
        recorded = [output.tensor.cpu() for output in call.outputs]
        has_floats = any(x.is_float for x in (*call.operands, *call.outputs))
        # A kernel that Tenon cannot see, such as NumPy's, may have filled the zeros since.
        if not has_floats or not recorded or "zeros" in call.step.op:
            return recorded
        if call.overload is None or call.is_random:
            self.opaque.add(call)
            return recorded
        dtypes = self._dtypes_of(call)
        values = {operand: self._value(operand, dtypes) for operand in call.operands}
        aten = call.again(lambda x: values[x] if isinstance(x, Operand) else _placed(x, dtypes))
        if not call.operands and "dtype" in aten.overload.keys:
            aten = aten.having(dtype=dtypes.get(recorded[0].dtype, recorded[0].dtype))
        borrowed = {id(values[x]) for x in call.operands if not self._is_live(x)}
        written = borrowed.intersection(map(id, aten.written))
        aten = aten.map(lambda x: x.clone() if id(x) in written else x) if written else aten
        try:
            made = outputs_of(aten, _run(aten))
        except RuntimeError:  # there is no kernel for these dtypes
            self.opaque.add(call)
            return recorded
        # Workspaces and saved statistics differ between kernels, or are missing.
        fitting = [x if x.shape == y.shape else y for x, y in zip(made, recorded, strict=False)]
        return fitting + recorded[len(fitting) :]

    def _is_followed(self, operand: Operand) -> bool:
        """Whether it is floats, and not the raw bits of another dtype's memory."""
        place = operand.place
        if place is None or not operand.is_float:
            return False
        return bool(self.trace.memories[place.storage].dtype == place.dtype.to_real())

    def _is_live(self, operand: Operand) -> bool:
        return not operand.is_given and self._is_followed(operand)

    def _value(self, operand: Operand, dtypes: Dtypes) -> Any:
        own = self.replaced.get(operand, operand.tensor)
        values, dtype = self._view(operand) if self._is_live(operand) else own, operand.tensor.dtype
        return values.to("cpu", dtypes.get(dtype, dtype))

    def _view(self, operand: Operand) -> Any:
        assert operand.place
        index = operand.place.storage
        if index not in self._memory:
            memory = self.trace.memories[index]
            self._memory[index] = torch.zeros(memory.size, dtype=torch.float64, device="cpu")
            if memory.initial is not None:
                self._memory[index][: len(memory.initial)] = memory.initial
        return operand.place.view(self._memory[index])


def _placed(argument: Any, dtypes: Dtypes) -> Any:
    if isinstance(argument, torch.device):
        return torch.device("cpu")
    return dtypes.get(argument, argument) if isinstance(argument, torch.dtype) else argument


def _run(call: AtenCall) -> Any:
    """Stands in for the kernels that a CPU lacks, or has only for narrower dtypes."""
    given = call.named
    if given.get("half_to_float"):
        return call.having(half_to_float=False).run()
    if call.name == "mkldnn_rnn_layer" and call.args[0].dtype == torch.float64:
        order = (0,) * given["reverse"]
        weights = [given[f"weight{i}"] for i in range(4 if given["has_biases"] else 2)]
        state = [given[name].reshape(1, *given[name].shape[-2:]) for name in ("hx_", "cx_")]
        options = given["has_biases"], 1, 0.0, False, False, False
        output, *last = torch.lstm(given["input"].flip(order), state, weights, *options)
        return output.flip(order), *(x.view_as(given["hx_"]) for x in last)
    is_gpus = "cudnn" in call.name or ("attention" in call.name and "cpu" not in call.name)
    if not is_gpus:
        with suppress(RuntimeError):
            return call.run()
    outcome = _NATIVE.run_in_tenon(call)
    return outcome.results if outcome else call.run()


def wider_originals(trace: Trace, other: Trace) -> dict[Operand, Any]:
    """For each given tensor that is one of the other run's rounded to a narrower dtype, that one.

    Both runs are then replayed on the same weights.
    """

    def glimpse(tensor: Any, dtype: Any) -> tuple[Any, ...]:
        row = tensor[(-1,) * (tensor.dim() - 1)] if tensor.dim() else tensor[None]
        return tensor.shape, dtype, *row[-4:].to(dtype).tolist()

    def distinct(run: Trace) -> dict[Any, Any]:
        return {x.place: x.tensor for x in run.given if x.tensor.numel()}

    ours, candidates = distinct(trace), dict[tuple[Any, ...], list[Any]]()
    dtypes = {tensor.dtype for tensor in ours.values() if not tensor.is_complex()}
    for wide in distinct(other).values():
        for dtype in dtypes:
            if dtype.itemsize < wide.itemsize and not wide.is_complex():
                candidates.setdefault(glimpse(wide, dtype), []).append(wide)
    originals = {
        place: wide
        for place, narrow in (ours.items() if candidates else ())
        for wide in candidates.get(glimpse(narrow, narrow.dtype), ())
        if torch.equal(wide.to(narrow), narrow)
    }
    return {x: originals[x.place] for x in trace.given if x.place in originals}
