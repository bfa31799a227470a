"""Running a function once, and keeping what each of its calls read and wrote."""

import tempfile
from collections.abc import MutableMapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch
from torch.utils.weak import WeakIdKeyDictionary

from tenon._core import Error
from tenon._doubt import Doubt, doubt_from
from tenon._exchange import borrow, is_array
from tenon._progress import advance
from tenon._step import NonFinite, Step
from tenon._torch.comparing.trace import Call, Memory, Operand, Output, Trace
from tenon._torch.execution.attention import backends_for
from tenon._torch.execution.computer import bearing_on, flags_for
from tenon._torch.execution.flags import flags_among
from tenon._torch.execution.memory import faithful_copy, is_strided, view_in
from tenon._torch.execution.runner import Runner
from tenon._torch.execution.translation import translate
from tenon._torch.explaining.comparison import describe_inputs
from tenon._torch.explaining.paths import ModulePaths
from tenon._torch.explaining.work import work_of
from tenon._torch.interception.aten import AtenCall, tensors_in
from tenon._torch.interception.unseen import enclosing_recurrent, is_inside_compiled_code
from tenon._torch.judging.tape import TapedTensor

MEMORY_BUDGET = 1 << 30  # bytes of a run's results, beyond which they go to temporary files
SMALLEST_FILE = 1 << 18  # bytes


@dataclass
class _Storage:
    """What is known of a storage while the run lasts."""

    index: int
    writers: tuple[Output, ...] = ()
    borrowers: list[Operand] = field(default_factory=list)
    """The operands that still view it, and need copies before it changes."""
    copy: Any = None
    """Its present contents in a file or on the host, for operands to view in its place."""


class Tracer:
    """Tensors are kept by reference, so weights are not copied. Memory is copied on write."""

    def __init__(self, runner: Runner, paths: ModulePaths, doubts_compiled: bool) -> None:
        self.trace = Trace(runner.describe(), runner.side)
        self.overwritten: list[tuple[Any, Any]] = []
        """Each storage that was there before the run wrote to it, with what it held."""
        self.leaves: dict[int, Any] = {}
        """The tensors that can get gradients."""
        self._runner, self._paths, self._doubts_compiled = runner, paths, doubts_compiled
        self._settings = flags_among(runner.side.settings)
        self._storages: MutableMapping[Any, _Storage] = WeakIdKeyDictionary()
        self._bytes_kept = 0

    def __call__(self, aten: AtenCall) -> Any:
        self.leaves |= {id(x): x for x in aten.tensors if _is_trainable(x)}
        if aten.is_bookkeeping:
            return self._runner.run(aten).results
        module, backward = self._paths.current()
        advance(f"{aten.name} in {module or 'the function'}")
        operands = {id(x): self.read(x) for x in aten.tensors if is_strided(x)}
        inputs, rounds = describe_inputs(aten), aten.rounds
        covered = not rounds or not self._runner.side.is_pytorch or translate(aten) is not None
        written = list(filter(is_strided, aten.written))
        for tensor in written:
            self._prepare_write(tensor)
        results, fidelity = self._runner.run(aten)
        made = outputs_of(aten, results)
        is_plain = all(map(is_strided, [*aten.tensors, *made]))
        is_compiled = is_inside_compiled_code()
        step = Step(
            index=len(self.trace.calls),
            module=module.replace("_orig_mod.", "").removesuffix("_orig_mod").rstrip("."),
            op=aten.label,
            inputs=inputs,
            backward=backward,
            work=work_of(aten, made) if rounds and is_plain else 0,
            covered=covered and (fidelity is not None or not rounds),
            fidelity=fidelity or "none",
            added=None,
            inherited=None,
            total=None,
            non_finite=NonFinite(),
            doubt=self._doubt(aten, fidelity, is_compiled) if rounds else None,
            _fetch=is_not_kept,
        )
        call = Call(
            step,
            {name: _with_operands(value, operands) for name, value in aten.named.items()},
            list(operands.values()),
            rounds,
            overload=aten.function if is_plain and aten.overload.is_aten else None,
            positional=len(aten.args),
            flags=self._flags(aten) if rounds else {},
            is_random=aten.is_random,
            is_compiled=is_compiled,
        )
        call.carries_data = _carries_data(call)
        call.outputs = [self._write(x, call) for x in made if is_strided(x)]
        self.trace.calls.append(call)
        return results

    def read(self, tensor: Any) -> Operand:
        storage = self._storage_of(tensor)
        base = tensor if tensor._base is None else tensor._base
        operand = Operand(None, None, storage.writers, isinstance(base, torch.nn.Parameter))
        self._hold(operand, tensor, storage)
        return operand

    def read_result(self, value: Any) -> Operand:
        """A number or an array stands for the last tensor that had its values."""
        if torch.is_tensor(value):
            return self.read(value if is_strided(value) else value.to_dense())
        tensor = as_tensor(value)
        for call in reversed(self.trace.calls):
            for seen in (*call.outputs, *call.operands):
                if seen.tensor.numel() == tensor.numel() and _same_numbers(seen.tensor, tensor):
                    sources = (seen,) if isinstance(seen, Output) else seen.sources
                    return Operand(seen.tensor.clone(), seen.place, sources)
        return Operand(tensor)

    def finish(self) -> None:
        """The run's writes are about to be undone."""
        for storage, _ in self.overwritten:
            self._release(self._storages[storage])
        self.trace.prune()

    def _doubt(self, aten: AtenCall, fidelity: str | None, is_compiled: bool) -> Doubt | None:
        if enclosing_recurrent.get() and not self._runner.side.is_reproducible:
            return Doubt.RECURRENT
        if is_compiled and self._doubts_compiled:
            return Doubt.COMPILED
        # An outer product, as of rotary angles, has no sum whose plan could be guessed wrongly.
        is_outer = aten.name in ("mm", "bmm") and aten.args[0].shape[-1] == 1
        return doubt_from(fidelity, is_checked=is_outer and not self._flags(aten)["matmul_tf32"])

    def _flags(self, aten: AtenCall) -> dict[str, Any]:
        backends = backends_for(aten)
        chosen = {} if backends == "auto" else {"attention": backends}
        return flags_for(*bearing_on(aten), chosen | self._settings, {})

    def _storage_of(self, tensor: Any) -> _Storage:
        raw, dtype, memories = tensor.untyped_storage(), tensor.dtype.to_real(), self.trace.memories
        if (storage := self._storages.get(raw)) is None:
            storage = self._storages[raw] = _Storage(len(memories))
            memories.append(Memory(dtype, 0))
        memory = memories[storage.index]
        memory.size = max(memory.size, raw.nbytes() // memory.dtype.itemsize)
        return storage

    def _hold(self, operand: Operand, tensor: Any, storage: _Storage) -> None:
        layout = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        operand.place = TapedTensor(storage.index, tensor.dtype, *layout, tensor.is_conj())
        if storage.copy is None or tensor.is_conj():
            operand.tensor = tensor.detach()
            storage.borrowers.append(operand)
        else:
            operand.tensor = view_in(storage.copy, tensor)

    def _prepare_write(self, tensor: Any) -> None:
        storage, raw = self._storage_of(tensor), tensor.untyped_storage()
        memory = self.trace.memories[storage.index]
        if not storage.writers and memory.initial is None:
            before = raw.clone()
            self.overwritten.append((raw, before))
            memory.initial = torch.empty(0, dtype=memory.dtype, device=raw.device).set_(before)
        self._release(storage)

    def _release(self, storage: _Storage) -> None:
        copies: dict[TapedTensor | None, Any] = {}
        for operand in storage.borrowers:
            if operand.place not in copies:
                copy = faithful_copy(operand.tensor.resolve_conj())
                moved = self._moved_out(copy.untyped_storage())
                copies[operand.place] = copy if moved is None else view_in(moved, copy)
            operand.tensor = copies[operand.place]
        storage.borrowers, storage.copy = [], None

    def _write(self, tensor: Any, call: Call) -> Output:
        output, storage = Output(None, call=call), self._storage_of(tensor)
        raw = tensor.untyped_storage()
        if not storage.borrowers and tensor.nbytes == raw.nbytes():
            storage.copy = self._moved_out(raw)
        self._hold(output, tensor, storage)
        storage.writers = (*storage.writers, output) if tensor.nbytes < raw.nbytes() else (output,)
        return output

    def _moved_out(self, raw: Any) -> Any:
        """A copy of a storage that is not to stay where it is, or else None."""
        self._bytes_kept += raw.nbytes()
        if self._bytes_kept < MEMORY_BUDGET or raw.nbytes() < SMALLEST_FILE:
            return None if raw.device.type == "cpu" else raw.cpu()
        with tempfile.NamedTemporaryFile(prefix="tenon-") as file:
            file.write(torch.empty(0, dtype=torch.uint8, device="cpu").set_(raw.cpu()).numpy().data)
            file.flush()
            return torch.UntypedStorage.from_file(file.name, False, raw.nbytes())


def outputs_of(aten: AtenCall, results: Any) -> list[Any]:
    """What a call returned, and then what else it wrote to."""
    return list({id(x): x for x in (*tensors_in(results), *aten.written)}.values())


def as_tensor(value: Any) -> Any:
    if torch.is_tensor(value):
        return value.detach()
    if is_array(value):
        return torch.from_dlpack(borrow(value), copy=True)
    return torch.tensor(
        value, dtype=torch.float64 if isinstance(value, float) else None, device="cpu"
    )


def _carries_data(call: Call) -> bool:
    floats = [operand for operand in call.operands if operand.is_float]
    is_source = call.is_random or call.overload is None or call.step.op in ("arange", "linspace")
    has_given = any(operand.is_given and operand.tensor.dim() for operand in floats)
    return is_source or has_given or any(y.call.carries_data for x in floats for y in x.sources)


def _same_numbers(a: Any, b: Any) -> bool:
    return bool((a.cpu().flatten().double() == b.flatten().double()).all())


def _is_trainable(tensor: Any) -> bool:
    return bool(tensor.requires_grad and not tensor._is_view() and tensor.is_leaf)


def _with_operands(value: Any, operands: dict[int, Operand]) -> Any:
    if isinstance(value, list | tuple):
        return [_with_operands(item, operands) for item in value]
    return operands.get(id(value)) if torch.is_tensor(value) else value


def is_not_kept(step: Step) -> NoReturn:
    raise Error(
        f"compare keeps no case of {step.op} in {step.place}; tenon.explain finds any call's"
    )
