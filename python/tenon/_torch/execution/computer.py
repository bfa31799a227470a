"""Running Tenon's ops on PyTorch's tensors."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from tenon._context import Context
from tenon._op import OPS, Kind
from tenon._side import Side
from tenon._torch.execution.attention import backends_for
from tenon._torch.execution.flags import installed_flags, is_true, matmuls_use_tf32, switched_flags
from tenon._torch.execution.memory import aligned
from tenon._torch.execution.translation import Arguments
from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.unseen import Recurrent, enclosing_recurrent, is_cpus_detour

FIDELITIES = ("none", "approximate", "assumed", "verified")  # tn_fidelity
# The statuses that say that Tenon does not take a call's arguments. Any other is a failure.
REFUSALS = ("argument", "shape", "dtype")


def weakest(labels: list[str]) -> str:
    return min(labels, key=FIDELITIES.index, default="none")


def bearing_on(call: AtenCall) -> tuple[Any, bool]:
    """What decides which of PyTorch's flags a call obeys: its dtype, and if it is recurrent."""
    return call.tensors[0].dtype if call.tensors else None, call.is_recurrent


def flags_for(
    dtype: Any, is_recurrent: bool, settings: Mapping[str, Any], installed: Mapping[str, bool]
) -> dict[str, Any]:
    """PyTorch's flags as they bear on a call, unless a side's own settings overrule them."""
    is_part = enclosing_recurrent.get() is Recurrent.CUDNN_LAYER
    flags = {**switched_flags(dtype, is_part or is_recurrent), **installed, **settings}
    if is_part and is_true("cudnn", flags["cudnn"]) and flags.get("profile") != "invariant":
        flags["matmul_tf32"] = flags["conv_tf32"]
    return flags


class Contexts:
    """A side's context for each state of PyTorch's flags that it has met."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self._installed = installed_flags()
        self._made: dict[tuple[Any, ...], Context] = {}
        self._by_tf32: dict[bool | None, Context] = {}

    def of(self, dtype: Any, is_recurrent: bool = False, **settings: Any) -> Context:
        flags = flags_for(dtype, is_recurrent, self.side.settings, self._installed) | settings
        key = tuple(flags.items())
        return self._made.get(key) or self._made.setdefault(key, self.side.context(flags))

    def reproducible(self, obeys_tf32: bool) -> Context:
        """A quicker `of`, for the profiles that obey no flag of PyTorch's but matmuls' TF32."""
        key = matmuls_use_tf32() if obeys_tf32 else None
        return self._by_tf32.get(key) or self._by_tf32.setdefault(key, self.of(None))


class Computer:
    """Runs the ops that one ATen call takes."""

    def __init__(self, call: AtenCall, contexts: Contexts, backend: str | None = None) -> None:
        """`backend` is attention's, if that has been chosen already."""
        attention = backend or contexts.side.settings.get("attention") or backends_for(call)
        self.context = contexts.of(*bearing_on(call), attention=attention)
        self.labels = ["approximate"] if is_cpus_detour.get() else []
        """Of each op that ran a kernel."""

    def __call__(self, name: str, arguments: Arguments, outs: Iterable[Any] = ()) -> list[Any]:
        """A result that is written into one of `outs` is returned as None."""
        op, lent = OPS[name], dict(arguments)
        for key, value in arguments.items():
            if isinstance(value, torch.Tensor):
                lent[key] = lend(value if op.kinds[key] == _UPDATED else aligned(value))
            elif op.kinds[key] == _LIST:
                lent[key] = [None if entry is None else lend(entry) for entry in value]
        results, fidelity = op._run_labelled(self.context, lent, list(outs))
        if fidelity:
            self.labels.append(fidelity)
        return list(results)


_UPDATED, _LIST = Kind.UPDATED_TENSOR, Kind.TENSORS


def lend(tensor: Any) -> Any:
    """An intercepted tensor is known to be plain, though it may be negated lazily."""
    return tensor.resolve_neg() if tensor.is_neg() else tensor
