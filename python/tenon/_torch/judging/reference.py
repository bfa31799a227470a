"""Whether rounding explains the results given for a PyTorch function, of any number of ops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from tenon import _core
from tenon._exchange import borrow
from tenon._side import FLAGS, Side
from tenon._structure import leaves_of
from tenon._torch.execution.runner import Runner
from tenon._torch.interception.aten import tensors_in
from tenon._torch.judging.noise import FlushToZero, NoiseSource, as_doubles, format_of
from tenon._torch.judging.tape import Tape
from tenon._torch.subjects.subject import Subject

# Matmuls run as plain chains here, which is far quicker. The noise model covers tensor cores.
H100 = Side("sim:h100", {"plan.tensor_core": 0})
SERIAL = H100.having(**{"plan.order": "serial", "plan.formula": "cpu_two_pass", "plan.fma": "none"})

# From about this many terms on, a serial sum's errors lean one way, which random noise does not.
LONG_SUM = 1024


class Reference:
    """One run of a function, by which other results are judged."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self._settings = dict(settings or {})
        Side("exact", self._settings).check()
        self._flags = {k: v for k, v in self._settings.items() if k in (*FLAGS, "threads")}
        self._subject, self._tape = Subject.of(function, args, kwargs), Tape()
        with _attention_in_own_dtype():
            taped = Subject.of(function, args, kwargs)  # which remembers the flags
        on_cpu = {k: v for k, v in self._flags.items() if k != "attention"}
        with taped.running(Runner(Side("cpu", on_cpu)), self._tape.record) as run:
            self._taped = [self._tape.place(result) for result in run.results]
            self.results: list[Any] = [result.clone() for result in run.results]
            """The tensors that it returned, and then the gradients that it set."""
            self.leaves: dict[str, Any] = leaves_of(run.output)

    def find_fault(self, actual: Sequence[tuple[str, Any]]) -> str | None:
        """`actual` has a name and a tensor for each of the first results, of the same shape."""
        given = [(name, _as_torch(tensor)) for name, tensor in actual]
        suspects = [i for i, (_, x) in enumerate(given) if not torch.equal(x, self.results[i])]
        if not suspects:
            return None
        for index, envelope in zip(suspects, self._envelopes(suspects), strict=True):
            name, tensor = given[index]
            if fault := envelope.fault_of(as_doubles(tensor), name):
                return fault
            if _differs_beyond_doubles(tensor, self.results[index]):
                return f"result {name} is wrong in the low bits of large integers"
        return None

    def _envelopes(self, indices: list[int]) -> list[_core.Envelope]:
        taped = [self._taped[i] for i in indices]
        envelopes = [
            _core.Envelope(as_doubles(truth), format_of(self.results[i]))
            for i, truth in zip(indices, self._tape.replay(taped), strict=True)
        ]
        source = NoiseSource()
        for _ in range(_core.NOISE_SAMPLES):
            for envelope, sample in zip(envelopes, self._tape.replay(taped, source), strict=True):
                envelope.add_sample(as_doubles(sample), source.roundoff)
        for sound in self._sound_runs():
            for i, envelope in zip(indices, envelopes, strict=True):
                if i < len(sound) and sound[i].shape == self.results[i].shape:
                    envelope.add_sound(as_doubles(sound[i]))
        return envelopes

    def _sound_runs(self) -> Iterator[list[Any]]:
        """Real kernels also overflow, flush and accumulate in ways that noise does not show."""
        yield self.results
        yield self._tape.replay(self._taped, FlushToZero())
        noises = [call.noise for call in self._tape.calls if call.noise]
        if any(noise.terms > 1 for noise in noises):
            yield self._subject.results_on(Runner(H100.having(**self._settings)))
        if any(noise.terms >= LONG_SUM and not noise.is_gemm for noise in noises):
            yield self._subject.results_on(Runner(SERIAL.having(**self._settings)))
        arguments = tensors_in((self._subject.args, self._subject.kwargs))
        if gpu := next((tensor.device for tensor in arguments if tensor.is_cuda), None):
            yield self._subject.results_on(Runner(Side(str(gpu), self._flags)))


@contextmanager
def _attention_in_own_dtype() -> Iterator[None]:
    """PyTorch's fallback attention widens 16-bit inputs, which no fused kernel is bound to do."""
    before = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(before)


def _as_torch(array: Any) -> Any:
    tensor = array if torch.is_tensor(array) else torch.from_dlpack(borrow(array), copy=True)
    return tensor.detach().cpu()


def _differs_beyond_doubles(actual: Any, expected: Any) -> bool:
    if actual.dtype != torch.int64:
        return False
    return bool(((actual != expected) & (actual.double() == expected.double())).any())
