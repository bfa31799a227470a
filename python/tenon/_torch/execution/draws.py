"""Random numbers that a seed fixes on every device.

They all come from PyTorch's CPU generator, whose integers and uniform numbers in [0, 1) are the
same everywhere. Tenon does the arithmetic that shapes them.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from tenon._core import Error
from tenon._torch.execution.translation import DTYPES, Compute
from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.exactness import is_captured

_generator_lock = threading.Lock()


def draw_portably(call: AtenCall, compute: Compute) -> Any | None:
    """None if the distribution is not known here, or the generator is a GPU's."""
    generator = call.named.get("generator") or torch.default_generator
    dtypes = {tensor.dtype for tensor in call.tensors} | {call.named.get("dtype") or torch.float32}
    if call.name not in _DISTRIBUTIONS or generator.device.type != "cpu" or dtypes - DTYPES:
        return None
    if is_captured(call):
        raise Error(f"a CUDA graph would replay the same {call.name}; draw outside the graph")
    with _generator_lock:
        # PyTorch checks the arguments, and makes or finds the tensor to fill.
        state = generator.get_state()
        result = call.run()
        generator.set_state(state)
        source = _Source(call.named, result, generator, compute)
        return result.copy_(_DISTRIBUTIONS[call.name](source))


@dataclass(frozen=True)
class _Source:
    given: dict[str, Any]
    result: Any
    generator: Any
    compute: Compute

    def __call__(self, op: str, **arguments: Any) -> Any:
        return self.compute(op, arguments)[0]

    @property
    def wide(self) -> Any:
        return torch.float64 if self.result.dtype == torch.float64 else torch.float32

    def blank(self, dtype: Any, shape: Any = None) -> Any:
        return torch.empty(self.result.shape if shape is None else shape, dtype=dtype, device="cpu")

    def unit(self, dtype: Any, shape: Any = None) -> Any:
        return self.blank(dtype, shape).uniform_(generator=self.generator).to(self.result.device)

    def parameter(self, name: str, default: float) -> Any:
        value = self.given.get(name, default)
        return value.to(self.result.device, self.wide) if torch.is_tensor(value) else value

    def affine(self, values: Any, scale: Any, shift: Any) -> Any:
        return self("add", input=self("mul", input=values, other=scale), other=shift)

    def rounded(self, values: Any) -> Any:
        return self("to", input=values, dtype=self.result.dtype)

    def waiting_times(self, shape: Any = None) -> Any:
        survival = self("sub", input=1.0, other=self.unit(torch.float64, shape))
        return self("abs", input=self("log", input=survival))


def _integers(source: _Source) -> Any:
    low, high = (source.given.get(a, source.given.get(b)) for a, b in _BOUNDS)
    bounds = () if low is None and high is None else (low or 0, None if high is None else int(high))
    return source.blank(source.result.dtype).random_(*bounds, generator=source.generator)


def _permutation(source: _Source) -> Any:
    return torch.randperm(len(source.result), generator=source.generator, device="cpu")


def _uniform(source: _Source) -> Any:
    low, high = source.given.get("from", 0.0), source.given.get("to", 1.0)
    values = source.rounded(source.affine(source.unit(source.wide), high - low, low))
    return values.masked_fill(values == high, low)  # rounding may reach the open end


def _bernoulli(source: _Source) -> Any:
    is_in_place = source.result is source.given["self"]
    chance = source.given.get("p", 0.5 if is_in_place else source.given["self"])
    chance = chance.to(source.result.device) if torch.is_tensor(chance) else chance
    return source.unit(torch.float64) < chance


def _normal(source: _Source) -> Any:
    seed = int(source.blank(torch.int64, ()).random_(generator=source.generator))
    values = source("normal", size=list(source.result.shape), seed=seed, dtype=source.wide)
    scale, shift = source.parameter("std", 1.0), source.parameter("mean", 0.0)
    return source.rounded(source.affine(values, scale, shift))


def _exponential(source: _Source) -> Any:
    rate = source.given.get("lambd", 1.0)
    return source.rounded(source("div", input=source.waiting_times(), other=rate))


def _multinomial(source: _Source) -> Any:
    weights, count = source.given["self"].double(), source.given["num_samples"]
    if source.given.get("replacement"):
        bounds = source("cumsum", input=weights, dim=-1).cummax(-1).values  # a tree's sums can dip
        points = source("mul", input=source.unit(torch.float64), other=bounds[..., -1:])
        return torch.searchsorted(bounds, points, right=True)
    # Each category waits for an exponential time, at its own rate, and the first to arrive win.
    arrivals = source("div", input=source.waiting_times(weights.shape), other=weights.abs())
    return arrivals.sort(dim=-1, stable=True).indices[..., :count]


_BOUNDS = ("low", "from"), ("high", "to")
_DISTRIBUTIONS: dict[str, Callable[[_Source], Any]] = {
    **dict.fromkeys(("randint", "randint_like", "random"), _integers),
    **dict.fromkeys(("rand", "rand_like", "uniform"), _uniform),
    **dict.fromkeys(("randn", "randn_like", "normal"), _normal),
    "randperm": _permutation,
    "bernoulli": _bernoulli,
    "exponential": _exponential,
    "multinomial": _multinomial,
}
