"""Random calls of the losses and the optimizers' steps."""

import random
from typing import Any

from drawing import FLOATS, POSITIVE, Drawn, Spec, scattered, shape, size, tensor

REDUCTIONS = ["none", "mean", "sum"]
CENTRED = {"normal": [0, 1]}
PROBABILITIES = {"uniform": [0, 1]}


def fraction(low: float, high: float) -> float:
    return round(random.uniform(low, high), 3)


def integers(sizes: list[int], dtype: str, bound: int) -> Spec:
    return tensor(sizes, "float64", {"uniform": [0, bound]}) | {"as": dtype}


def unaligned(spec: Spec) -> Spec:
    """Without odd values, which PyTorch would refuse or turn into an assertion on the GPU."""
    return scattered(dict(spec)) | {"fill": spec["fill"]}


def class_loss() -> Drawn:
    op = random.choice(["nll_loss", "nll_loss_backward", "cross_entropy"])
    dtype, classes = random.choice(FLOATS), size(2, 40)
    places = random.choice(
        [[size(1, 30000)]] * 5 + [[size(1, 3), size(1, 60), size(1, 60)]] * 2 + [[]]
    )
    sizes = [*places[:1], classes, *places[1:]]
    inputs = {
        "input": unaligned(tensor(sizes, dtype, {"uniform": [-4, 0]})),
        "target": integers(places, "int64", classes),
    }
    args: dict[str, Any] = {"reduction": random.choice([*REDUCTIONS, "mean"])}
    if random.random() < 0.5:
        inputs["weight"] = tensor([classes], dtype, POSITIVE)
    if op == "cross_entropy" and random.random() < 0.3:
        inputs["target"] = tensor(sizes, dtype, PROBABILITIES)
    else:
        args["ignore_index"] = random.choice([-100, 1])
    if op == "cross_entropy" and random.random() < 0.5:
        args["label_smoothing"] = fraction(0.01, 0.3)
    if op == "nll_loss_backward":
        inputs["grad_output"] = tensor(places if args["reduction"] == "none" else [], dtype)
        inputs["total_weight"] = tensor([], dtype, POSITIVE)
    return op, inputs, args, {}


def elementwise_loss() -> Drawn:
    op = random.choice(["mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy"])
    others = ["l1_loss", "kl_div", "binary_cross_entropy_with_logits", "xlogy"]
    op = random.choice([op, f"{op}_backward", random.choice(others)])
    dtype, sizes = random.choice(FLOATS), shape(random.randint(1, 3), 1 << 16)
    if op == "xlogy":
        operands = scattered(tensor(sizes, dtype)), scattered(tensor(sizes, dtype, POSITIVE))
        return op, dict(zip(("input", "other"), operands, strict=True)), {}, {}
    is_binary = op.startswith("binary")
    inputs = {
        "input": unaligned(tensor(sizes, dtype, PROBABILITIES))
        if is_binary and "logits" not in op
        else scattered(tensor(sizes, dtype, CENTRED)),
        "target": tensor(sizes, dtype, PROBABILITIES if is_binary or op == "kl_div" else CENTRED),
    }
    args: dict[str, Any] = {"reduction": random.choice(REDUCTIONS)}
    if op.endswith("backward"):
        inputs["grad_output"] = tensor(sizes if args["reduction"] == "none" else [], dtype)
    for name in ["weight"] * is_binary + ["pos_weight"] * ("logits" in op):
        if random.random() < 0.5:
            inputs[name] = tensor(random.choice([sizes, sizes[-1:]]), dtype, POSITIVE)
    if op.startswith(("smooth", "huber")):
        args["beta" if "smooth" in op else "delta"] = random.choice([1, fraction(0.1, 2)])
    if op == "kl_div":
        args = {"reduction": random.choice([*REDUCTIONS, "batchmean"])}
        args["log_target"] = random.random() < 0.3
    return op, inputs, args, {}


def optimizer_step() -> Drawn:
    op = random.choice(["fused_sgd", "fused_adam", "fused_adamw"])
    dtype, sizes = random.choice(FLOATS), shape(random.randint(1, 2), 1 << 17)
    inputs = {name: tensor(sizes, dtype, CENTRED) for name in ("param", "grad")}
    args: dict[str, Any] = {"lr": fraction(0.001, 0.3), "maximize": random.random() < 0.2}
    args["weight_decay"] = random.choice([0, fraction(0.001, 0.3)])
    if random.random() < 0.3:
        inputs["grad_scale"] = tensor([], "float32", POSITIVE)
    if op == "fused_sgd":
        flags = {name: random.random() < 0.3 for name in ("nesterov", "is_first_step")}
        args |= flags | {"momentum": 0, "dampening": random.choice([0, fraction(0, 0.9)])}
        if random.random() < 0.8:
            inputs["momentum_buffer"] = tensor(sizes, dtype, CENTRED)
            args["momentum"] = fraction(0.1, 0.99)
        return op, inputs, args, {}
    inputs["exp_avg"] = tensor(sizes, dtype, CENTRED)
    for name in ["exp_avg_sq"] + ["max_exp_avg_sq"] * (random.random() < 0.3):
        inputs[name] = tensor(sizes, dtype, PROBABILITIES)
    inputs["step"] = tensor([], "float32", {"uniform": [1, random.choice([5, 5000])]})
    args |= {"beta1": fraction(0.2, 0.99), "beta2": random.choice([0.95, 0.999]), "eps": 1e-8}
    return op, inputs, args, {}


def gradient_scaling() -> Drawn:
    op = random.choice(["foreach_norm"] * 3 + ["amp_non_finite_check_and_unscale", "update"])
    dtype, clear = random.choice(FLOATS), tensor([], "float32", {"uniform": [0, 0]})
    if op == "update":
        inputs = {
            "scale": tensor([], "float32", POSITIVE),
            "growth_tracker": integers([], "int32", 2),
            "found_inf": random.choice([clear, tensor([], "float32", POSITIVE)]),
        }
        factors = {"growth_factor": fraction(1, 3), "backoff_factor": fraction(0.1, 0.9)}
        return "amp_update_scale", inputs, factors | {"growth_interval": 2}, {}
    source = scattered(tensor(shape(random.randint(1, 2), 1 << 20), dtype))
    if op != "foreach_norm":
        inputs = {"found_inf": clear, "inv_scale": tensor([], "float32", PROBABILITIES)}
        return op, inputs | {"input": source}, {}, {}
    args: dict[str, Any] = {"ord": random.choice([1, 2, 2])}
    if dtype != "float64" and random.random() < 0.4:
        args["dtype"] = random.choice(["float32", "float64"])
    return op, {"input": source}, args, {}


SHARES = {class_loss: 4, elementwise_loss: 5, optimizer_step: 2, gradient_scaling: 2}
