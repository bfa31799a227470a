"""Random inputs for a call, the GPU's results for them, and samples of both that a CPU can check.

A 16-bit result hides nearly every difference between two orders of addition. So in some probes the
terms cancel in pairs: the true sum is zero, and all that is left is the order's rounding error.
"""

import math
from typing import Any, NamedTuple

import torch

from tenon._torch.calibration.calls import Layout, Signature
from tenon._torch.calibration.roles import Roles
from tenon._torch.execution.memory import faithful_copy
from tenon._torch.execution.runner import Runner, as_list
from tenon._torch.interception.aten import AtenCall

# Near pairs show the order within a slice of K even if the slices' sums are rounded to 16 bits.
ANYWHERE, NEARBY = 1 << 62, 32
MOST_INDICES = 256  # along one axis of a sample
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class Sample(NamedTuple):
    """A call on CPU tensors, and what the GPU gave for it."""

    call: AtenCall
    expected: Any
    is_whole: bool
    """If not, it is a smaller call that gives some of the probe's elements under the same plan."""


class Probe(NamedTuple):
    call: AtenCall
    roles: Roles
    result: Any

    def sample(self, work: int) -> Sample:
        """Of about that many multiplications, from indices that are spread over each axis."""
        axes, shape = self.roles.axes, self.result.shape
        counts = [min(shape[axis.result], MOST_INDICES) for axis in axes]
        others = self.result.numel() // math.prod(shape[axis.result] for axis in axes)
        # An axis keeps two indices, since ops treat a dim of size 1 apart.
        while max(counts, default=0) > 2 and math.prod(counts) * others * self.roles.terms > work:
            counts[counts.index(max(counts))] = (max(counts) + 1) // 2
        arguments, result = dict(self.call.named), self.result
        for axis, count in zip(axes, counts, strict=True):
            size = shape[axis.result]
            if count == size:
                continue
            indices = torch.arange(count, device=result.device) * (size - 1) // (count - 1)
            result = result.index_select(axis.result, indices)
            for name, dim in axis.arguments.items():
                tensor = arguments.get(name)
                if tensor is not None and -dim <= tensor.dim() and tensor.shape[dim] == size:
                    arguments[name] = _selected(tensor, dim, indices)
        call = self.call.having(**arguments).map(lambda x: faithful_copy(x, "cpu"))
        return Sample(call, result.cpu(), result is self.result)


class Prober:
    def __init__(self, gpu: Runner) -> None:
        self._gpu = gpu
        self._generator = torch.Generator(gpu.device).manual_seed(0)

    def probes(self, signature: Signature) -> list[Probe]:
        """Fresh ones, of which the first is the most sensitive to the order."""
        reaches = [ANYWHERE, NEARBY] if can_cancel(signature) else []
        return [self._probe(signature, reach) for reach in (*reaches, None)]

    def extreme_probes(self, signature: Signature) -> list[Probe]:
        """One with a few infinities, which a kernel may spread, and one with subnormals."""
        roles, first = signature.roles, next(iter(signature.roles.summed.dims))
        overflowing, tiny = self._filled(signature), self._filled(signature)
        values = _memory_of(overflowing.named[first])
        count = max(len(values) // (8 * roles.terms), 1)
        places = torch.randint(
            len(values), [count], generator=self._generator, device=values.device
        )
        values[places] = math.inf
        _memory_of(tiny.named[first]).mul_(torch.finfo(values.dtype).smallest_normal)
        if (addend := tiny.named.get(roles.addend or "")) is not None:
            _memory_of(addend).zero_()
        return [Probe(call, roles, self._result(call, roles)) for call in (overflowing, tiny)]

    def is_repeatable(self, probe: Probe) -> bool:
        repeats = (self._result(probe.call, probe.roles) for _ in range(3))
        return all(same_bits(probe.result, result) for result in repeats)

    def _result(self, call: AtenCall, roles: Roles) -> Any:
        return as_list(self._gpu.run(call).results)[roles.result]

    def _filled(self, signature: Signature) -> AtenCall:
        call = signature.blank(self._gpu.device)
        for tensor in call.tensors:
            _memory_of(tensor).normal_(generator=self._generator)
        return call

    def _probe(self, signature: Signature, reach: int | None) -> Probe:
        call, roles = self._filled(signature), signature.roles
        if reach:
            self._cancel(call.named, roles, reach)
        return Probe(call, roles, self._result(call, roles))

    def _cancel(self, given: dict[str, Any], roles: Roles, reach: int) -> None:
        """The second term of each pair repeats the first with its sign changed. Pairs differ in
        size, so that their sums round, and are large, so that float16 can hold what is left."""
        (first, first_dim), (second, second_dim) = roles.summed.dims.items()
        count = given[first].shape[first_dim] // roles.summed.groups
        keys = torch.rand(count, generator=self._generator, device=self._gpu.device).double()
        order = (keys + torch.arange(count, device=keys.device) // reach).argsort()
        leaders, followers = order[0 : count - 1 : 2], order[1::2]
        sources = torch.arange(count, device=keys.device).index_copy(0, followers, leaders)
        scales = torch.zeros_like(keys)  # an odd term out is zero
        scales[leaders] = 2 ** (
            10 - math.log2(roles.terms) // 2 - (keys[leaders] * 4096 % 12).floor()
        )
        scales[followers] = -scales[leaders]
        a, b = _along(given[first], first_dim, count), _along(given[second], second_dim, count)
        a.copy_(a[..., sources])
        b.copy_(b[..., sources] * scales.to(b.dtype))
        if (addend := given.get(roles.addend or "")) is not None:
            _memory_of(addend).mul_(2**-12)


def can_cancel(signature: Signature) -> bool:
    dims, groups = signature.roles.summed
    layouts = [(signature.layouts[name], dim) for name, dim in dims.items()]
    (first, dim), _ = layouts
    return first.shape[dim] // groups > 1 and not any(_overlaps(x, d) for x, d in layouts)


def _overlaps(layout: Layout, summed_dim: int) -> bool:
    """Whether elements share memory, other than by broadcasting along a dim that is not summed."""
    reach = 0
    for stride, size in sorted(zip(layout.strides, layout.shape, strict=True)):
        if size > 1 and 0 < stride <= reach:
            return True
        reach += (size - 1) * stride
    return layout.strides[summed_dim] == 0


def same_bits(a: Any, b: Any) -> bool:
    """All NaNs count as the same."""
    integers = _INTEGERS[a.itemsize]
    return bool(((a.view(integers) == b.view(integers)) | (a.isnan() & b.isnan())).all())


def _memory_of(tensor: Any) -> Any:
    return tensor.new_empty(0).set_(tensor.untyped_storage())


def _along(tensor: Any, dim: int, count: int) -> Any:
    """A view that can be written, whose last dim runs over the terms of one group."""
    unexpanded = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
    return unexpanded.movedim(dim, -1).unflatten(-1, (-1, count))


def _selected(tensor: Any, dim: int, indices: Any) -> Any:
    """In the tensor's own order of dims, which decides a convolution's memory format."""
    selected = tensor.index_select(dim, indices)
    blank = torch.empty_permuted(
        selected.shape, tensor.dim_order(), dtype=tensor.dtype, device=tensor.device
    )
    return blank.copy_(selected)
