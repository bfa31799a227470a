"""ATen's random calls, with the numbers that a simulated GPU's own generator gives.

The tensors lie on the CPU, laid out as the GPU's would be. PyTorch's CPU kernels check the
arguments, with a generator that nothing else uses.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import torch

from tenon._core import Error
from tenon._torch.execution import gpu_sampling
from tenon._torch.execution.computer import Computer, weakest
from tenon._torch.execution.philox import Distribution, Philox, Source, blank
from tenon._torch.execution.runner import Outcome, Runner
from tenon._torch.interception.aten import AtenCall

__all__ = ["Philox", "draw_as_gpu", "lose_track"]

_SCRATCH = torch.Generator("cpu")
_INT64 = torch.iinfo(torch.int64)


def draw_as_gpu(call: AtenCall, generator: Philox, runner: Runner) -> Outcome:
    """Runs any draw, whatever device and generator it names, and advances `generator`.

    The label is None if the draw is not modelled, or follows one that was not.
    """
    if call.name in _DRAWS:
        source = Source(generator, Computer(call, runner.contexts))
        try:
            results = _DRAWS[call.name](source, call)
        except Error as error:
            if error.status != "unsupported":
                raise
        else:
            label = weakest([*source.compute.labels, "verified"])
            return Outcome(results, None if generator.is_lost else label)
    stand_in = torch.Generator("cpu").manual_seed(hash((generator.seed, generator.offset)))
    results = call.having(generator=stand_in).run()
    lose_track(generator)
    return Outcome(results, None)


def lose_track(generator: Philox) -> None:
    """After a random call that is not modelled. Later numbers are fresh, but not the GPU's."""
    generator.skip(1)
    generator.is_lost = True


def _target(call: AtenCall, dtype: Any = None) -> Any:
    """The tensor that a call fills. `dtype` is a factory's default."""
    given = call.named
    if call.is_in_place:
        return given["self"]
    if call.outs:
        return _resized(given["out"], given["size"] if "size" in given else given["self"].shape)
    if "size" in given:
        return blank(given["size"], given.get("dtype", dtype))
    options = {name: given[name] for name in ("dtype", "memory_format") if name in given}
    return torch.empty_like(given["self"], **options)


def _resized(out: Any, shape: Any) -> Any:
    return out if out.shape == tuple(shape) else out.resize_(shape)


def _check(target: Any, method: str, *parameters: Any) -> None:
    getattr(blank(min(target.numel(), 1), target.dtype), method)(*parameters, generator=_SCRATCH)


def _reals(
    distribution: Distribution, defaults: dict[str, float], source: Source, call: AtenCall
) -> Any:
    target = _target(call)
    parameters = [call.named.get(name, default) for name, default in defaults.items()]
    _check(target, f"{distribution.name.lower()}_", *parameters)
    if target.is_complex() and distribution == Distribution.NORMAL:
        parameters[1] /= 2**0.5  # each part has half of the variance
    source.fill(
        torch.view_as_real(target) if target.is_complex() else target, distribution, *parameters
    )
    return target


def _normal(source: Source, call: AtenCall) -> Any:
    """normal_out_impl, in ATen's native/DistributionTemplates.h, where a parameter is a tensor."""
    mean, std = call.named.get("mean", 0.0), call.named.get("std", 1.0)
    if not torch.is_tensor(mean) and not torch.is_tensor(std):
        return _reals(Distribution.NORMAL, {"mean": 0, "std": 1}, source, call)
    target = torch.normal(mean, std, generator=_SCRATCH)
    target = _resized(call.named["out"], target.shape) if call.outs else target
    spread = 1.0 if torch.is_tensor(std) else std
    _normal(source, AtenCall(torch.ops.aten.normal_.default, (target, 0.0, spread), {}))
    if not torch.is_tensor(mean):
        mean = target.new_full((), mean)
    if target.is_complex():
        source.compute.labels.append("assumed")  # Tenon has no complex arithmetic
        return (target.mul_(std) if torch.is_tensor(std) else target).add_(mean)
    if torch.is_tensor(std):
        target.copy_(source("mul", input=target, other=std))
    return target.copy_(source("add", input=target, other=mean))


def _integers(source: Source, call: AtenCall) -> Any:
    """random_from_to_impl, in ATen's native/DistributionTemplates.h."""
    given, target = call.named, _target(call, torch.int64)
    low, end = given.get("low", given.get("from")), given.get("high", given.get("to"))
    if low is None and end is None:
        _check(target, "random_")
        return source.fill(target, Distribution.RANDOM)
    low, end, dtype = low or 0, None if end is None else int(end), target.dtype
    _check(target, "random_", low, end)
    if end is None and low == _INT64.min:
        high = _INT64.max
    elif dtype.is_floating_point:
        low = _moved_inwards(low, 1, dtype)
        high = _moved_inwards(end, -1, dtype) - 1 if end is not None else 2 ** _digits(dtype)
    else:
        high = end - 1 if end is not None else 1 if dtype == torch.bool else torch.iinfo(dtype).max
    return source.fill(target, Distribution.RANDOM_FROM_TO, bounds=(low, min(high, _INT64.max)))


def _digits(dtype: Any) -> int:
    return int(1 / torch.finfo(dtype).eps).bit_length()


def _moved_inwards(bound: int, step: int, dtype: Any) -> int:
    """update_from and update_to: so that no integer in the range rounds to one outside it."""
    rounded = int(torch.tensor(bound + step, device="cpu").to(dtype).item())
    if rounded < bound if step > 0 else rounded >= bound:
        return rounded + (step << abs(bound + step).bit_length() - _digits(dtype))
    return bound


def _bernoulli(source: Source, call: AtenCall) -> Any:
    given = call.named
    chances = given.get(
        "p", 0.5 if call.is_in_place or "p" in call.overload.keys else given["self"]
    )
    is_new = not call.is_in_place and not call.outs
    target = blank(given["self"].shape, given["self"].dtype) if is_new else _target(call)
    if not torch.is_tensor(chances):
        _check(target, "bernoulli_", chances)
        return source.fill(target, Distribution.BERNOULLI, chances)
    if target.numel() == 0:
        return target
    # bernoulli_tensor_cuda_kernel gives each thread four consecutive elements.
    for extreme in chances.aminmax():
        _check(target, "bernoulli_", extreme)
    chances = chances.to(_opmath(target.dtype)).expand_as(target)
    order, count = _apply_order(target, chances), target.numel()
    units = source.units(-(-count // 4), 4).flatten()[:count].view_as(target.permute(order))
    source.generator.skip(10)
    target.permute(order).copy_(units <= chances.permute(order))
    return target


def _opmath(dtype: Any) -> Any:
    return dtype if dtype == torch.float64 else torch.float32


def _apply_order(*tensors: Any) -> list[int]:
    """rearrangeDims, in ATen's cuda/CUDAApplyUtils.cuh, swaps dims where no tensor objects."""
    order, shape = list(range(tensors[0].dim())), tensors[0].shape
    for i, j in combinations([dim for dim in order if shape[dim] > 1], 2):
        rises = [x.stride(order[j]) - x.stride(order[i]) for x in tensors]
        if max(rises) > 0 and min(rises) >= 0:
            order[i], order[j] = order[j], order[i]
    return order


def _dropout(source: Source, call: AtenCall) -> Any:
    """native_dropout_cuda, in ATen's native/cuda/Dropout.cu."""
    values, p, is_training = call.args
    mask = torch.empty_like(values, dtype=torch.bool)
    if is_training is False or values.numel() == 0:
        return values.clone(), mask.fill_(True)
    if p == 1:
        return torch.zeros_like(values), mask.fill_(False)
    if not values.is_floating_point():
        raise NotImplementedError(f'"fused_dropout" not implemented for {values.dtype}')
    kept = torch.tensor(1 - p, dtype=_opmath(values.dtype), device="cpu").item()
    width = 16 // values.itemsize if mask.stride() == values.stride() else 1
    while values.numel() % width or values.storage_offset() % width:
        width //= 2
    # Vectors follow the memory of a tensor without gaps, and single elements follow its indices.
    drawn = mask if width > 1 else blank(mask.shape, torch.bool)
    mask.copy_(source.fill(drawn, Distribution.DROPOUT_MASK, kept, vector_width=width))
    scaled = source("mul", input=source("mul", input=values, other=mask), other=1 / kept)
    return torch.empty_like(values).copy_(scaled), mask


def _randperm(source: Source, call: AtenCall) -> Any:
    n, out = call.args[0], call.named.get("out")
    options = {"out": out} if call.outs else {"dtype": call.named.get("dtype")}
    target = torch.randperm(n, generator=_SCRATCH, device="cpu", **options)
    return target.copy_(gpu_sampling.permutation(source, n)) if n else target


def _multinomial(source: Source, call: AtenCall) -> Any:
    target = call.having(generator=_SCRATCH).run()
    if target.numel() == 0:
        return target
    weights, count = call.args[:2]
    drawn = gpu_sampling.categories(source, weights, count, call.named.get("replacement", False))
    return target.copy_(drawn.view_as(target))


_uniform = partial(_reals, Distribution.UNIFORM, {"from": 0, "to": 1})
_DRAWS: dict[str, Callable[[Source, AtenCall], Any]] = {
    **dict.fromkeys(("rand", "rand_like", "uniform"), _uniform),
    **dict.fromkeys(("randn", "randn_like", "normal"), _normal),
    **dict.fromkeys(("randint", "randint_like", "random"), _integers),
    "log_normal": partial(_reals, Distribution.LOG_NORMAL, {"mean": 1, "std": 2}),
    "exponential": partial(_reals, Distribution.EXPONENTIAL, {"lambd": 1}),
    "bernoulli": _bernoulli,
    "native_dropout": _dropout,
    "randperm": _randperm,
    "multinomial": _multinomial,
}
