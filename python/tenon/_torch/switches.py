"""The lines of PyTorch that could close a model's gap. Each is tried by running that very line."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from tenon._findings import Trial, closes
from tenon._gap import Gap
from tenon._progress import stage
from tenon._side import Side
from tenon._torch.flags import current_flags, is_true
from tenon._torch.spelling import Spelling
from tenon._torch.subject import Subject

Measure = Callable[[Subject, Side, Side], Gap | None]
Calls = set[tuple[str, str]]
"""The ops that a model calls, each with its inputs as a Step describes them."""

_MATMUL, _CUDNN = "torch.backends.cuda.matmul", "torch.backends.cudnn"
_PRODUCTS, _CONVOLUTIONS = ("mm", "attention"), ("conv", "rnn")
_NARROW = (torch.float16, torch.bfloat16)


@dataclass(frozen=True)
class Switch:
    """A statement that turns one of PyTorch's flags off."""

    statement: str
    setting: str
    """Tenon's name for the flag."""
    ops: tuple[str, ...]
    """Parts of the names of those that it can change."""
    dtype: torch.dtype | None = None

    def is_on(self, side: Side) -> bool:
        value = {**current_flags(self.dtype), **side.settings}.get(self.setting, False)
        return side.device not in ("cpu", "exact") and is_true(self.setting, value)

    def meets(self, calls: Calls, dtype: torch.dtype | None = None) -> bool:
        """Whether one of the calls heeds it, were they all in `dtype`."""
        wanted = "" if self.dtype in (None, dtype) else str(self.dtype).removeprefix("torch.")
        return any(
            inputs.startswith(wanted) and part in op for op, inputs in calls for part in self.ops
        )


@dataclass(frozen=True)
class Cure:
    conversions: tuple[str, ...] = ()
    switches: tuple[Switch, ...] = ()

    @property
    def line(self) -> str:
        statements = [*self.conversions, *(switch.statement for switch in self.switches)]
        return "; ".join(statements) + "  # on both sides" * bool(self.conversions)

    def freed(self, side: Side) -> Side:
        """Without its own settings for these flags, which would overrule the line."""
        names = {switch.setting for switch in self.switches}
        return Side(side.device, {k: v for k, v in side.settings.items() if k not in names})


def try_switches(
    subject: Subject, a: Side, b: Side, calls: Calls, gap: Gap | None, measure: Measure
) -> Iterator[Trial]:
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
            yield Trial(line, left)
            if closes(left, gap):
                return


def _candidates(
    subject: Subject, a: Side, b: Side, calls: Calls
) -> Iterator[tuple[str, Subject, tuple[Side, Side]]]:
    spelling = subject.spelling
    switches = [switch for switch in _switches() if switch.is_on(a) or switch.is_on(b)]
    for cure in dict.fromkeys(_cures(spelling, switches, calls)):
        if cure.line:
            yield cure.line, replace(subject, line=cure.line), (cure.freed(a), cure.freed(b))
    line = f"with tenon.portable(): y = {spelling.call}  # on both sides"
    yield line, subject, (a.having(profile="portable"), b.having(profile="portable"))


def _cures(spelling: Spelling, switches: list[Switch], calls: Calls) -> Iterator[Cure]:
    useful = tuple(switch for switch in switches if switch.meets(calls))
    precise = tuple(switch for switch in useful if switch.setting != "cudnn")
    yield from (Cure(switches=(switch,)) for switch in precise)
    yield Cure(switches=precise)
    yield Cure(switches=useful[len(precise) :])
    yield Cure(switches=useful)

    def is_strided(tensor: Any) -> bool:
        return tensor.is_floating_point() and not is_lazy(tensor) and not tensor.is_contiguous()

    if contiguous := _converting(spelling, is_strided, "contiguous()"):
        yield Cure(contiguous)
        yield Cure(contiguous, precise)
    if single := _converting(spelling, lambda tensor: tensor.dtype in _NARROW, "float()"):
        tf32 = (s for s in switches if s.dtype == torch.float32 and s.meets(calls, torch.float32))
        yield Cure(single)
        yield Cure(single, tuple(tf32))
    yield Cure(_converting(spelling, lambda t: t.dtype in (*_NARROW, torch.float32), "double()"))


def _converting(spelling: Spelling, needs_it: Callable[[Any], bool], how: str) -> tuple[str, ...]:
    """A statement for each variable that holds a tensor which needs it."""

    def is_wanting(value: Any) -> bool:
        return torch.is_tensor(value) and needs_it(value)

    def statements(name: str, value: Any) -> Iterable[str]:
        if isinstance(value, torch.nn.Module):
            tensors = [t for t in (*value.parameters(), *value.buffers()) if needs_it(t)]
            if how != "contiguous()":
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


def _switches() -> Iterator[Switch]:
    convolutions, products = _tf32_statements()
    yield Switch(convolutions, "conv_tf32", _CONVOLUTIONS, torch.float32)
    yield Switch(products, "matmul_tf32", _PRODUCTS, torch.float32)
    statement = f"{_MATMUL}.allow_fp16_accumulation = False"
    yield Switch(statement, "fp16_accumulation", ("mm",), torch.float16)
    for name, dtype in (("fp16", torch.float16), ("bf16", torch.bfloat16)):
        statement = f"{_MATMUL}.allow_{name}_reduced_precision_reduction = False"
        yield Switch(statement, "reduced_precision_reduction", ("mm",), dtype)
    yield Switch(f"{_CUDNN}.enabled = False", "cudnn", (*_CONVOLUTIONS, "batch_norm"))


def _tf32_statements() -> tuple[str, str]:
    """In the API that the program uses. `fp32_precision` overrules `allow_tf32`, and PyTorch
    refuses to read flags that were set by a mixture of the two."""
    backends = torch.backends
    try:
        precision, _ = torch.get_float32_matmul_precision(), backends.cudnn.allow_tf32
    except RuntimeError:
        precision = None
    if precision is None or backends.cudnn.fp32_precision != "none":
        return f'{_CUDNN}.conv.fp32_precision = "ieee"', f'{_MATMUL}.fp32_precision = "ieee"'
    if backends.mkldnn.matmul.fp32_precision in ("tf32", "bf16"):  # the CPU's was lowered too
        return f"{_CUDNN}.allow_tf32 = False", 'torch.set_float32_matmul_precision("highest")'
    return f"{_CUDNN}.allow_tf32 = False", f"{_MATMUL}.allow_tf32 = False"
