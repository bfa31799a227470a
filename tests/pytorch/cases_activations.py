"""Random calls of the activations, their backward ops, and arithmetic that rounds or divides."""

import random
from collections.abc import Callable
from typing import Any

from drawing import FLOATS, Drawn, Spec, scattered, shape, tensor

WIDE = {"normal": [0, 3]}


def number(low: float, high: float) -> float:
    return round(random.uniform(low, high), 2)


def alike(*names: str) -> dict[str, Spec]:
    sizes, dtype = shape(random.randint(1, 3), 1 << 13), random.choice(FLOATS)
    return {name: scattered(tensor(sizes, dtype, WIDE), 0.15) for name in names}


def nothing() -> dict[str, Any]:
    return {}


def bounds() -> dict[str, Any]:
    return {"min_val": number(-2, 0), "max_val": number(0, 6)}


def softplus() -> dict[str, Any]:
    return {"beta": random.choice([1, number(0.5, 3)]), "threshold": random.choice([20, 4.1])}


FORWARD: dict[str, Callable[[], dict[str, Any]]] = {
    **dict.fromkeys(("hardsigmoid", "hardswish", "selu", "mish", "log_sigmoid"), nothing),
    **dict.fromkeys(("elu", "celu"), lambda: {"alpha": number(0.2, 2)}),
    "leaky_relu": lambda: {"negative_slope": number(0, 0.3)},
    "threshold": lambda: {"threshold": number(-1, 1), "value": number(-1, 1)},
    "hardtanh": bounds,
    "softplus": softplus,
}

BACKWARD: dict[str, Callable[[], dict[str, Any]]] = {
    **dict.fromkeys(("sigmoid", "tanh", "silu", "mish", "log_sigmoid"), nothing),
    **dict.fromkeys(("hardsigmoid", "hardswish"), nothing),
    "gelu": lambda: {"approximate": random.choice(["none", "tanh"])},
    "threshold": lambda: {"threshold": random.choice([0, number(-1, 1)])},
    "leaky_relu": lambda: {"negative_slope": number(0, 0.3), "self_is_result": False},
    "elu": lambda: {
        **{name: number(0.2, 2) for name in ("alpha", "scale", "input_scale")},
        "is_result": random.random() < 0.5,
    },
    "hardtanh": bounds,
    "softplus": softplus,
}


def activation() -> Drawn:
    op = random.choice(list(FORWARD))
    return op, alike("input"), FORWARD[op](), {}


def activation_backward() -> Drawn:
    op = random.choice(list(BACKWARD))
    saved = "output" if op in ("sigmoid", "tanh") else "input"
    return f"{op}_backward", alike("grad_output", saved), BACKWARD[op](), {}


def gated() -> Drawn:
    op = random.choice(["glu", "glu_backward", "_prelu_kernel", "_prelu_kernel_backward"])
    inputs = alike("input", "grad_output") if "backward" in op else alike("input")
    sizes, dtype = list(inputs["input"]["shape"]), inputs["input"]["dtype"]
    if "prelu" in op:
        return op, inputs | {"weight": tensor(sizes[-1:], dtype)}, {}, {}
    dim = random.randrange(len(sizes))
    sizes[dim] *= 2
    inputs["input"]["shape"] = sizes
    return op, inputs, {"dim": dim}, {}


def interpolating() -> Drawn:
    if random.random() < 0.5:
        value = random.choice([1, number(-2, 2)])
        return "addcdiv", alike("input", "tensor1", "tensor2"), {"value": value}, {}
    if random.random() < 0.5:
        return "lerp", alike("input", "end", "weight"), {}, {}
    return "lerp", alike("input", "end"), {"weight": number(0, 1)}, {}


def dividing() -> Drawn:
    op = random.choice(["reciprocal", "round", "fmod", "remainder", "floor_divide", "div"])
    if op == "reciprocal":
        return op, alike("input"), {}, {}
    if op == "round":
        return op, alike("input"), {"decimals": random.randint(-1, 4)}, {}
    args = {"rounding_mode": random.choice(["trunc", "trunc", "floor"])} if op == "div" else {}
    if random.random() < 0.4:
        return op, alike("input"), args | {"other": number(0.01, 3)}, {}
    return op, alike("input", "other"), args, {}


SHARES = {activation: 4, activation_backward: 6, gated: 1, interpolating: 2, dividing: 3}
