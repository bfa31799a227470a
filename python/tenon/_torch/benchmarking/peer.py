"""PyTorch as the peer of `tenon bench`. tools/bench/peer.h has the other side."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from tenon._case import Case
from tenon._context import Context
from tenon._core import Tensor
from tenon._exchange import borrow
from tenon._op import OPS, Kind, Op
from tenon._side import FLAGS
from tenon._torch.benchmarking.gpu import allows_tf32
from tenon._torch.benchmarking.spellings import Arguments, Spelling, spellings_of, value_of
from tenon._torch.execution.flags import pytorch_set_to

NOTE = f"The torch rows time PyTorch {torch.__version__} itself, called from Python."
DEFAULTS = Context().settings

Prepared = tuple[Callable[[], object], list[Tensor | None], str, str, bool]

# A heat's flags hold until the next heat's are set, since its calls are timed after they are made.
_flags_in_force = ExitStack()


def prepare(
    name: str,
    subject: str,
    op_name: str,
    arguments: dict[str, Tensor | str],
    settings: dict[str, str],
    words: str,
    threads: int,
) -> Prepared | str:
    """The work, its first results, its function, the settings that it heeds and whether it may use
    TF32. Or else, why PyTorch cannot make the call."""
    kind, _, device = name.partition(":")
    on_gpu, op = device != "cpu", OPS[op_name]
    if on_gpu and not torch.cuda.is_available():
        return f"{name}: this PyTorch has no GPU"
    if subject in OPS and "max_pool" in op_name and "indices" in op.kinds:
        return f"{name}: {op_name}: PyTorch does not check random indices; give a case file"
    if on_gpu:
        torch.cuda.set_device(torch.device(device).index or 0)
    flags = {flag: settings[flag] for flag in FLAGS if settings[flag] != DEFAULTS[flag]}
    _flags_in_force.close()
    _flags_in_force.enter_context(pytorch_set_to(flags | {"threads": threads}))
    given = _from_case(subject) if subject not in OPS else {}
    given |= _as_pytorch_takes(op, arguments)
    if "device" in op.kinds:
        given["device"] = device
    try:
        found = _first_that_runs(op, given, compiles=kind == "torch.compile")
    except RuntimeError as error:  # a dtype that it lacks, or no compiler for torch.compile
        return f"{name}: {op_name}: {str(error).strip().partition(chr(10))[0]}"
    if not found:
        return f"{name}: Tenon knows no function of PyTorch for this call of {op_name}"
    spelling, work, results = found
    heeded = [word for word in words.split() if word.partition("=")[0] in (*FLAGS, "threads")]
    is_float32 = any(getattr(x, "dtype", None) == torch.float32 for x in given.values())
    outputs = [borrow(x) if torch.is_tensor(x) else None for x in tree_leaves(results)]
    may_use_tf32 = on_gpu and is_float32 and allows_tf32(op_name)
    return work, outputs, spelling.name, " ".join(heeded), may_use_tf32


def _from_case(path: str) -> Arguments:
    """Its arguments other than tensors."""
    case = Case.load(path)
    op = OPS[case.op]
    plain = {k: v for k, v in case.arguments.items() if Kind.BOOL <= op.kinds[k] <= Kind.CHOICE}
    return {name: value_of(op, name, str(value)) for name, value in plain.items()}


def _as_pytorch_takes(op: Op, arguments: dict[str, Tensor | str]) -> Arguments:
    """The tensors share their memory with the call's, so the command sees any updates."""
    given: Arguments = {}
    for key, value in arguments.items():
        name, is_entry, _ = key.partition(".")
        if isinstance(value, str):
            given[name] = value_of(op, name, value)
        elif is_entry:
            given.setdefault(name, []).append(torch.from_dlpack(value))
        elif op.kinds[name] == Kind.OPERAND and not value.shape:
            given[name] = value.tolist()
        else:
            given[name] = torch.from_dlpack(value)
    return given


def _first_that_runs(
    op: Op, given: Arguments, compiles: bool
) -> tuple[Spelling, Callable[[], Any], Any] | None:
    """A call is tried eagerly before it is compiled, and what that updated is put back."""
    updated = [name for name in given if op.kinds[name] == Kind.UPDATED_TENSOR]
    before = {name: given[name].clone() for name in updated if given[name] is not None}
    for spelling in spellings_of(op, given):
        work = partial(spelling.function, *spelling.args, **spelling.kwargs)
        try:
            results = work()
        except TypeError:
            continue
        if not compiles:
            return spelling, work, results
        for name, values in before.items():
            given[name].copy_(values)
        torch.compiler.reset()
        work = partial(_compiled(spelling.function), *spelling.args, **spelling.kwargs)
        return spelling, work, work()
    return None


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo skips a frame of PyTorch's own, so the function is called from one of ours."""
    compiled: Callable[..., Any] = torch.compile(
        lambda *args, **kwargs: function(*args, **kwargs), dynamic=False, fullgraph=True
    )
    return compiled
