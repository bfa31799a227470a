"""Running calls in the simulator of a machine file, under plans of calibration's choosing."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from tenon._context import Kernel
from tenon._core import Error
from tenon._machines import Choice, MachineWriter
from tenon._op import OPS
from tenon._side import Side
from tenon._torch.calibration.calls import Signature
from tenon._torch.calibration.probes import Sample, same_bits
from tenon._torch.calibration.roles import Roles
from tenon._torch.execution.attention import backend_of
from tenon._torch.execution.computer import REFUSALS, bearing_on, flags_for
from tenon._torch.execution.flags import installed_flags
from tenon._torch.execution.runner import as_list
from tenon._torch.execution.translation import translate
from tenon._torch.interception.aten import AtenCall

Plan = Mapping[str, Any]
Key = tuple[str, tuple[int, ...]]
"""A library call's kind and dims."""

_serials = count()


def fields_of(plan: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in plan.split())


def save_machine(path: Any, gpu: Mapping[str, object], choices: Mapping[Key, Choice]) -> None:
    writer = MachineWriter(gpu)
    for (kind, dims), choice in choices.items():
        writer.add_call(kind, dims, choice)
    writer.save(path)


class Simulator:
    """Of a draft machine file, which it writes into the folder."""

    def __init__(
        self, folder: Path, gpu: Mapping[str, object], choices: Mapping[Key, Choice]
    ) -> None:
        path = folder / f"{next(_serials)}.tenon"
        save_machine(path, gpu, choices)
        self.side = Side(f"sim:{path}")
        self._installed = installed_flags()

    def library_kernel(self, signature: Signature) -> Kernel | None:
        """The call's library call and plan, if it makes just one. Nothing is multiplied."""
        kernels: list[Kernel] = []
        self._run(signature.blank("cpu"), {"skip_library_calls": True}, kernels.append)
        found = [kernel for kernel in kernels if kernel.library_call]
        return found[0] if len(found) == 1 else None

    def reproduces(self, sample: Sample, roles: Roles, plan: Plan) -> bool:
        results = self._run(sample.call, {f"plan.{name}": value for name, value in plan.items()})
        return results is not None and same_bits(results[roles.result], sample.expected)

    def _run(self, call: AtenCall, settings: dict[str, Any], tracer: Any = None) -> Any:
        """None if the simulator refuses the call, or the plan."""
        if not (translation := translate(call)):
            return None
        if backend := backend_of(call):
            settings = {**settings, "attention": backend}
        flags = flags_for(*bearing_on(call), settings, self._installed)
        try:
            context = self.side.context(flags, tracer)
            return as_list(OPS[translation.op](**translation.arguments, context=context))
        except Error as error:
            if error.status in (*REFUSALS, "unsupported"):
                return None
            raise
