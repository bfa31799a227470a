"""A short way for most of a model's calls, which would spend longer in Python than in Tenon.

It takes an op that has one new result, whose arguments need only renaming, and that rounds whenever
its tensors are floats. The general way in `Runner` gives the same for those, and serves all others.
"""

from functools import cache
from typing import Any

import torch

from tenon._core import Error
from tenon._op import OPS, Op
from tenon._torch.execution.computer import REFUSALS, Contexts, lend
from tenon._torch.execution.lists import is_list_op
from tenon._torch.execution.memory import aligned
from tenon._torch.execution.translation import fits, plain_translation
from tenon._torch.interception.aten import AtenCall, Overload, is_plain
from tenon._torch.interception.exactness import always_rounds_floats
from tenon._torch.interception.unseen import is_cpus_detour

_FLOATS = frozenset({torch.float64, torch.float32, torch.float16, torch.bfloat16})
# Copying a weight that maps a file would take longer than multiplying a row by it. So these ops
# read it where it lies, and are told that on a GPU it would be aligned.
_MATMULS = OPS["matmul"], OPS["addmm"]
_CUBLAS_ALIGNMENT = 16  # bytes


@cache
def _shortcut_for(overload: Overload) -> tuple[Op, list[tuple[str, int]]] | None:
    """The op, and its name and kind for each of the overload's arguments."""
    is_simple = overload.result_count == 1 and not overload.written_keys and not overload.is_seeded
    found = is_simple and not is_list_op(overload) and plain_translation(overload)
    if not found or not always_rounds_floats(overload.name):
        return None
    op, names = OPS[found[0]], found[1]
    is_complete = op.result_count == 1 and all(name in op.kinds for name in names)
    return (op, [(name, op.kinds[name]) for name in names]) if is_complete else None


def take_shortcut(call: AtenCall, contexts: Contexts) -> tuple[Any, str] | None:
    """The result and its label. None if the call has no shortcut, and then nothing has changed."""
    shortcut = _shortcut_for(call.overload)
    if not shortcut or call.kwargs or not isinstance(call.args[0], torch.Tensor):
        return None
    if is_cpus_detour.get():
        return None
    op, params = shortcut
    is_matmul = op in _MATMULS
    arguments: dict[str, Any] = {}
    for (name, kind), value in zip(params, call.args, strict=False):
        if isinstance(value, torch.Tensor):
            if not (value.is_cpu and value.dtype in _FLOATS and is_plain(value)):
                return None
            if is_matmul and value.storage_offset() * value.itemsize % _CUBLAS_ALIGNMENT:
                return None
            arguments[name] = lend(value if is_matmul else aligned(value))
        elif value is not None:
            if not fits(kind, value):
                return None
            arguments[name] = value
    context = contexts.of(call.args[0].dtype, aligned_matrices=is_matmul)
    try:
        (result,), fidelity = op._run_labelled(context, arguments)
    except Error as error:
        if error.status in (*REFUSALS, "unsupported"):
            return None
        raise
    return result, fidelity or "none"
