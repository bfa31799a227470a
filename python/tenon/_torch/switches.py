"""The lines of PyTorch that could close a model's gap, each tried by running with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from tenon._gap import Gap
from tenon._progress import stage
from tenon._report import Trial, closes
from tenon._side import Side
from tenon._step import Step
from tenon._torch.flags import current_flags, is_true
from tenon._torch.subject import Subject

Measure = Callable[[Subject, Side, Side], Gap]


@dataclass(frozen=True)
class Switch:
    line: str
    setting: str
    ops: tuple[str, ...]
    """Parts of the names of those that it can change."""
    dtypes: tuple[str, ...]


_MATMUL = "torch.backends.cuda.matmul"
SWITCHES = (
    Switch("torch.backends.cudnn.allow_tf32 = False", "conv_tf32", ("conv",), ("float32",)),
    Switch(f"{_MATMUL}.allow_tf32 = False", "matmul_tf32", ("mm", "attention"), ("float32",)),
    Switch(
        f"{_MATMUL}.allow_fp16_reduced_precision_reduction = False",
        "reduced_precision_reduction",
        ("mm",),
        ("float16",),
    ),
    Switch(
        f"{_MATMUL}.allow_bf16_reduced_precision_reduction = False",
        "reduced_precision_reduction",
        ("mm",),
        ("bfloat16",),
    ),
    Switch("torch.backends.cudnn.enabled = False", "cudnn", ("conv", "batch_norm"), ("",)),
)


def try_switches(
    subject: Subject, a: Side, b: Side, steps: list[Step], gap: Gap, measure: Measure
) -> Iterator[Trial]:
    """From the cheapest to the user on, until one closes most of the gap."""
    if not gap.differing:
        return
    for line, changed, sides in _candidates(subject, a, b, steps):
        try:
            with stage(f"trying {line}"):
                trial = Trial(line, measure(changed(), *sides))
        except RuntimeError:  # it does not run that way, as when it closes over other tensors
            continue
        yield trial
        if closes(trial.gap, gap):
            return


def _candidates(
    subject: Subject, a: Side, b: Side, steps: list[Step]
) -> Iterator[tuple[str, Callable[[], Subject], tuple[Side, Side]]]:
    useful = [switch for switch in SWITCHES if any(_applies(switch, s, steps) for s in (a, b))]
    for switch in useful:
        off = {switch.setting: False}
        yield switch.line, lambda: subject, (a.having(**off), b.having(**off))
    if useful[:2] == list(SWITCHES[:2]):
        off = {"conv_tf32": False, "matmul_tf32": False}
        line = f"torch.backends.cudnn.allow_tf32 = {SWITCHES[1].line}"
        yield line, lambda: subject, (a.having(**off), b.having(**off))

    dtypes = {step.inputs.partition("[")[0] for step in steps}
    if dtypes & {"float16", "bfloat16"}:
        yield _widening("float"), lambda: subject.widened(torch.float32), (a, b)
    if dtypes - {"float64"}:
        yield _widening("double"), lambda: subject.widened(torch.float64), (a, b)
    cured = a.having(profile="portable"), b.having(profile="portable")
    yield "with tenon.portable():  # on both sides", lambda: subject, cured


def _widening(method: str) -> str:
    return f"model.{method}(); x = x.{method}()  # on both sides"


def _applies(switch: Switch, side: Side, steps: list[Step]) -> bool:
    value: Any = side.settings.get(switch.setting, current_flags()[switch.setting])
    is_on = side.device not in ("cpu", "exact") and is_true(switch.setting, value)
    return is_on and any(
        step.inputs.startswith(switch.dtypes) and any(part in step.op for part in switch.ops)
        for step in steps
    )
