"""Tries the explainer's remedies (tools/explain/remedies.c) on a model, by running each line."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from tenon import _core
from tenon._context import Context
from tenon._findings import AdviceTrial, closes
from tenon._gap import Gap
from tenon._progress import stage
from tenon._side import Side
from tenon._torch.execution.flags import current_flags, is_true
from tenon._torch.subjects.spelling import Spelling
from tenon._torch.subjects.subject import Subject

Measure = Callable[[Subject, Side, Side], Gap | None]
Candidate = tuple[str, Subject, tuple[Side, Side]]
"""A line of advice, with what runs in order to try it."""
Calls = set[tuple[str, str]]
"""The ops that a model calls, each with its inputs as a Step describes them."""

_ATEN_NAME_PATTERNS = {
    _core.SCOPE_MATMUL: "mm",
    _core.SCOPE_ATTENTION: "attention",
    _core.SCOPE_CONVOLUTION: "conv",
    _core.SCOPE_RNN: "rnn|lstm|gru",
    _core.SCOPE_BATCH_NORM: "batch_norm",
    _core.SCOPE_ATOMICS: r"scatter|index_add|index_put|embedding_dense_backward|\dd(_aa)?_backward",
}
_WIDENABLE = (torch.float16, torch.bfloat16, torch.float32)


@dataclass(frozen=True)
class Remedy:
    """A row of the explainer's table. One with a setting is a switch: it turns a flag off."""

    kind: int
    code: str
    dtype: torch.dtype | None
    setting: str
    scope: int

    def is_on(self, side: Side) -> bool:
        flags = current_flags(self.dtype, is_recurrent=self.scope == _core.SCOPE_RNN)
        value = {**Context().settings, **flags, **side.settings}[self.setting]
        return side.device not in ("cpu", "exact") and is_true(self.setting, value)

    def meets(self, calls: Calls, dtype: torch.dtype | None = None) -> bool:
        """Whether one of the calls heeds it, were they all in `dtype`."""
        wanted = "" if self.dtype in (None, dtype) else str(self.dtype).removeprefix("torch.")
        ops = [op for op, inputs in calls if inputs.startswith(wanted)]
        parts = [part for scope, part in _ATEN_NAME_PATTERNS.items() if scope & self.scope]
        return any(re.search(part, op) for op in ops for part in parts)

    def converts(self, tensor: Any) -> bool:
        if self.dtype is None:
            return tensor.is_floating_point() and not is_lazy(tensor) and not tensor.is_contiguous()
        return tensor.dtype in _WIDENABLE and tensor.dtype.itemsize < self.dtype.itemsize


@dataclass(frozen=True)
class Cure:
    """Remedies that are tried together."""

    conversions: tuple[str, ...] = ()
    switches: tuple[Remedy, ...] = ()

    @property
    def line(self) -> str:
        statements = [*self.conversions, *dict.fromkeys(switch.code for switch in self.switches)]
        return "; ".join(statements) + "  # on both sides" * bool(self.conversions)

    def freed(self, side: Side) -> Side:
        """Without its own settings for these flags, which would overrule the line."""
        names = {switch.setting for switch in self.switches}
        return Side(side.device, {k: v for k, v in side.settings.items() if k not in names})


def try_switches(
    subject: Subject, a: Side, b: Side, calls: Calls, gap: Gap | None, measure: Measure
) -> Iterator[AdviceTrial]:
    """From the cheapest to the user on, until one closes most of the gap."""
    if not gap or not gap.differing:
        return
    for line, changed, sides in _candidates(subject, a, b, calls):
        try:
            with stage(f"trying {line}"):
                left = measure(changed, *sides)
        except Exception:  # the model does not run that way, so the line is no advice
            continue
        if left:
            yield AdviceTrial(line, left)
            if closes(left, gap):
                return


def _candidates(subject: Subject, a: Side, b: Side, calls: Calls) -> Iterator[Candidate]:
    spelling, remedies = subject.spelling, _remedies()
    switches = [r for r in remedies if r.setting and (r.is_on(a) or r.is_on(b))]
    conversions = [r for r in remedies if r.kind in (_core.REMEDY_CONTIGUOUS, _core.REMEDY_WIDEN)]
    cures = [x for x in dict.fromkeys(_cures(spelling, switches, conversions, calls)) if x.line]

    def cured(cure: Cure) -> Candidate:
        return cure.line, replace(subject, line=cure.line), (cure.freed(a), cure.freed(b))

    def in_block(kind: int, profile: str) -> Candidate:
        block = next(r.code for r in remedies if r.kind == kind)
        line = f"with {block}: y = {spelling.call}  # on both sides"
        return line, subject, (a.having(profile=profile), b.having(profile=profile))

    yield from (cured(cure) for cure in cures if not cure.conversions)
    if a.device == b.device and (a.on_gpu or a.is_simulated):
        yield in_block(_core.REMEDY_INVARIANT, "invariant")
    yield from (cured(cure) for cure in cures if cure.conversions)
    yield in_block(_core.REMEDY_PORTABLE, "portable")


def _cures(
    spelling: Spelling, switches: list[Remedy], conversions: list[Remedy], calls: Calls
) -> Iterator[Cure]:
    """Unlike one op, a model can have several causes, so remedies are also combined."""
    useful = tuple(switch for switch in switches if switch.meets(calls))
    flags = tuple(switch for switch in useful if switch.kind == _core.REMEDY_FLAG)
    yield from (Cure(switches=(flag,)) for flag in flags)
    yield Cure(switches=flags)
    yield Cure(switches=tuple(switch for switch in useful if switch.kind == _core.REMEDY_LIBRARY))
    yield Cure(switches=useful)
    for conversion in conversions:
        if statements := _converting(spelling, conversion):
            dtype = conversion.dtype
            of_dtype = tuple(s for s in switches if s.dtype == dtype and s.meets(calls, dtype))
            yield Cure(statements)
            yield Cure(statements, of_dtype if dtype else flags)


def _converting(spelling: Spelling, conversion: Remedy) -> tuple[str, ...]:
    """A statement for each variable that holds a tensor which needs it."""
    needs_it, how = conversion.converts, conversion.code

    def is_wanting(value: Any) -> bool:
        return torch.is_tensor(value) and needs_it(value)

    def statements(name: str, value: Any) -> Iterable[str]:
        if isinstance(value, torch.nn.Module):
            tensors = [t for t in (*value.parameters(), *value.buffers()) if needs_it(t)]
            if conversion.kind == _core.REMEDY_WIDEN:
                return [f"{name}.{how}"] * bool(tensors)
            has_images = any(tensor.dim() in (4, 5) for tensor in tensors)
            return [f"{name}.to(memory_format=torch.contiguous_format)"] * has_images
        if isinstance(value, dict):
            items = (f"{name}[{key!r}]" for key in value if is_wanting(value[key]))
            return (f"{item} = {item}.{how}" for item in items)
        if type(value) in (list, tuple) and value and all(map(is_wanting, value)):
            return [f"{name} = {type(value).__name__}(t.{how} for t in {name})"]
        return [f"{name} = {name}.{how}"] * is_wanting(value)

    variables = spelling.variables.items()
    modules_first = sorted(variables, key=lambda pair: not isinstance(pair[1], torch.nn.Module))
    return tuple(statement for pair in modules_first for statement in statements(*pair))


def _remedies() -> list[Remedy]:
    return [
        Remedy(kind, code, getattr(torch, dtype) if dtype else None, setting or "", scope)
        for kind, code, dtype, setting, scope in _core.remedies(_tf32_api())
    ]


def _tf32_api() -> int:
    """The one that the program uses. PyTorch raises if the old flags are read after the new."""
    backends = torch.backends
    try:
        torch.get_float32_matmul_precision(), backends.cudnn.allow_tf32
    except RuntimeError:
        return _core.TF32_BY_FP32_PRECISION
    if backends.cudnn.fp32_precision != "none":
        return _core.TF32_BY_FP32_PRECISION
    if backends.mkldnn.matmul.fp32_precision in ("tf32", "bf16"):
        return _core.TF32_BY_MATMUL_PRECISION
    return _core.TF32_BY_ALLOW_TF32
