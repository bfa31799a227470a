"""The distinct calls of a model that may reach cuBLAS or cuDNN, without their data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from tenon._core import Error
from tenon._torch.blocks import transformer
from tenon._torch.calibration.roles import MATMULS, Roles, roles_of
from tenon._torch.execution.flags import switched_flags
from tenon._torch.execution.process import Restore, remember_flags
from tenon._torch.execution.runner import Runner
from tenon._torch.interception.aten import AtenCall, Interception, is_plain
from tenon._torch.subjects.subject import Subject

LIBRARY_ALIGNMENT = 256  # the most bytes of a pointer's alignment that a library looks at


class Layout(NamedTuple):
    """All of a tensor that a library's choice can depend on."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any
    offset: int

    @staticmethod
    def of(tensor: Any) -> "Layout":
        offset = tensor.storage_offset() % (LIBRARY_ALIGNMENT // tensor.itemsize)
        return Layout(tuple(tensor.shape), tensor.stride(), tensor.dtype, offset)

    def allocate(self, device: Any) -> Any:
        """Its memory is not filled."""
        steps = zip(self.shape, self.strides, strict=True)
        span = self.offset + 1 + sum((size - 1) * stride for size, stride in steps)
        storage = torch.empty(span, dtype=self.dtype, device=device)
        return storage.as_strided(self.shape, self.strides, self.offset)

    def __str__(self) -> str:
        return f"{str(self.dtype).removeprefix('torch.')}{list(self.shape)}"


@dataclass(frozen=True, eq=False)
class Signature:
    """An ATen call with a Layout in place of each tensor, and the flags that it ran under."""

    outline: AtenCall
    roles: Roles
    restore_flags: Restore

    @property
    def layouts(self) -> dict[str, Layout]:
        return {name: x for name, x in self.outline.named.items() if isinstance(x, Layout)}

    def blank(self, device: Any) -> AtenCall:
        return self.outline.having(**{name: x.allocate(device) for name, x in self.layouts.items()})

    def __str__(self) -> str:
        return f"{self.outline.name}({', '.join(map(str, self.layouts.values()))})"


def distinct_calls(subject: Subject, gpu: Runner) -> list[Signature]:
    """Runs the subject once, and leaves it as it was."""
    signatures: dict[str, Signature] = {}
    used_gpu = False

    def note(call: AtenCall) -> None:
        if (
            not (roles := roles_of(call))
            or call.is_random
            or not all(map(_is_probeable, call.tensors))
        ):
            return
        outline = call.having(
            **{k: Layout.of(x) for k, x in call.named.items() if torch.is_tensor(x)}
        )
        key = repr((outline, switched_flags(call.tensors[0].dtype, False)))
        if key not in signatures:
            signatures[key] = Signature(outline, roles, remember_flags())

    def handle(call: AtenCall) -> Any:
        nonlocal used_gpu
        if call.device.type != gpu.device.type:
            return call.run()
        used_gpu = True
        if compose := transformer.ROUTES.get(call.function):  # it calls the libraries unseen
            with Interception(handle):
                compose(call)
        for part in _one_kernel_at_a_time(call):
            note(part)
        return gpu.run(call).results

    with subject.running(gpu, handle):
        pass
    if not used_gpu:
        raise Error(
            "the function made no call on the GPU; pass its model as an argument, or move what it "
            "closes over to the GPU"
        )
    return list(signatures.values())


def _one_kernel_at_a_time(call: AtenCall) -> Iterator[AtenCall]:
    """The library calls that it makes, each as an op that returns a new tensor."""
    options = {name: x for name, x in call.kwargs.items() if name in ("beta", "alpha")}
    if call.name == "convolution_backward":
        for wanted in (0, 1):  # the bias's gradient is a sum of PyTorch's own
            if call.named["output_mask"][wanted]:
                yield call.having(output_mask=[i == wanted for i in range(3)])
    elif call.name == "_addmm_activation":  # the simulator runs it as addmm and an activation
        yield AtenCall(torch.ops.aten.addmm.default, call.args, options)
    elif call.name in MATMULS and "out_dtype" not in call.named:
        yield AtenCall(getattr(torch.ops.aten, call.name).default, call.args, options)
    elif not call.written:
        yield call


def _is_probeable(tensor: Any) -> bool:
    return bool(is_plain(tensor) and tensor.is_floating_point() and tensor.numel())
