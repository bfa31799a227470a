"""Explaining, recording and judging PyTorch functions."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tenon import _core
from tenon._case import explain_case
from tenon._core import Error
from tenon._explanation import Explanation
from tenon._output import draft_of
from tenon._recording import read_call, write_call, write_manifest
from tenon._report import Report
from tenon._side import FLAGS, Observed, Side
from tenon._step import Evidence, Step
from tenon._torch.execution.flags import current_flags, describe_machine, flags_among
from tenon._torch.execution.memory import faithful_copy
from tenon._torch.execution.process import Restore, flags_as, remember_flags
from tenon._torch.execution.runner import Runner, as_list
from tenon._torch.explaining.evidence import case_under, gather_evidence, has_op, observe
from tenon._torch.explaining.model import report_on, report_on_calls
from tenon._torch.explaining.one_op_advice import adviser_for
from tenon._torch.interception.aten import AtenCall, is_plain, tensors_in
from tenon._torch.interception.unseen import is_inside_compiled_code
from tenon._torch.subjects.subject import Stop, Subject

CPU, H100 = Side("cpu"), Side("sim:h100")


def _with_settings(side: Side, settings: dict[str, Any]) -> Side:
    """PyTorch itself takes only those that it has."""
    takes = [k for k in settings if not side.is_pytorch or k in (*FLAGS, "threads")]
    if side.device == "cpu" and side.is_pytorch:  # which lacks a GPU's backends
        takes = [k for k in takes if k != "attention"]
    return Side(side.device, {**{k: settings[k] for k in takes}, **side.settings})


def explain_function(
    subject: Subject, a: Side | Observed, b: Side | Observed, settings: dict[str, Any]
) -> Explanation | Report:
    Side("exact", settings).check()
    a, b = (_with_settings(x, settings) if isinstance(x, Side) else x for x in (a, b))
    if isinstance(a, Side) and isinstance(b, Side) and subject.is_module:
        return report_on(subject, a, b)
    if only := _only_call(subject, b if isinstance(b, Side) and b.on_gpu else H100):
        a, b = _reshaped(a, only.shapes), _reshaped(b, only.shapes)
        with flags_as(only.restore_flags):
            evidence = gather_evidence(only.call, a, b)
        if isinstance(a, Side) and isinstance(b, Side):
            return explain_case(*evidence, adviser_for(subject, only.call, a, b))
        return explain_case(*evidence)
    if isinstance(a, Side) and isinstance(b, Side):
        return report_on(subject, a, b)
    raise Error(
        "observed results can be explained for one op that Tenon has, and this function is not "
        "that; tenon.testing.assert_close can still judge them"
    )


class _OnlyCall(NamedTuple):
    call: AtenCall
    restore_flags: Restore
    """To what they were at the call: the function may set its own."""
    shapes: tuple[Any, Any]
    """Of the function's result, and of the call's."""


def _only_call(subject: Subject, route: Side) -> _OnlyCall | None:
    """If the function's result is that of one op, which Tenon has."""
    calls: list[tuple[AtenCall, Restore, Any]] = []

    def handle(call: AtenCall) -> Any:
        only_copies = call.name in ("clone", "_to_copy") or not call.has_floats
        if call.is_bookkeeping or (only_copies and not call.rounds and not call.is_random):
            return call.run()
        if calls or call.is_random or is_inside_compiled_code() or not has_op(call):
            raise Stop
        calls.append((call.map(faithful_copy), remember_flags(), call.run()))
        return calls[0][2]

    outputs = subject.results_unless_stopped(Runner(route), handle)
    if not calls or not outputs or not is_plain(outputs[0]):
        return None
    call, restore_flags, results = calls[0]
    output, result = outputs[0], next(tensors_in(results))
    same_order = output.is_contiguous() and result.is_contiguous()
    same_view = (output.shape, output.stride()) == (result.shape, result.stride())
    same_memory = output.data_ptr() == result.data_ptr() and output.numel() == result.numel()
    is_result = same_memory and (same_order or same_view)
    return _OnlyCall(call, restore_flags, (output.shape, result.shape)) if is_result else None


def _reshaped(side: Side | Observed, shapes: tuple[Any, Any]) -> Side | Observed:
    """`linear` gives a view of its matmul, and the user has seen the view."""
    if isinstance(side, Side):
        return side
    seen, own = shapes
    results = {k: x.reshape(*own) if x.shape == seen else x for k, x in side.results.items()}
    return Observed(side.name, results)


def record_function(subject: Subject, folder: Path, b: Side, settings: dict[str, Any]) -> Report:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Error(f"{folder} is there already; a recording needs a new or empty folder")
    Side("exact", settings).check()
    b = _with_settings(b, settings)
    runner = Runner(b)
    flags = current_flags() | flags_among(b.settings)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(folder) as draft:

        def keep(index: int, call: AtenCall) -> Callable[[Any], None]:
            case = case_under(call, b)

            def write(results: Any) -> None:
                assert case
                write_call(draft, index, case, observe("", as_list(results), case))

            return write

        def fetch(step: Step) -> Evidence:
            home = draft if draft.exists() else folder
            case, observed = read_call(home, step.index, runner.describe(), {})
            return Evidence(case, None, observed)

        draft.mkdir()
        report = report_on_calls(subject, _with_settings(CPU, settings), b, keep, fetch)
        machine = {"tenon": _core.version, **describe_machine(runner.device), **flags}
        write_manifest(draft, report, machine)
    return report
