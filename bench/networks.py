"""The examples' networks as workloads, with random weights under the checkpoints' names."""

import math
import random

from workloads import FLOAT_SUMS, Data, Workload

IMAGE_SIDE = 224
PIXELS = random.Random(0).randbytes(IMAGE_SIDE * IMAGE_SIDE * 3)
PROMPT = (464, 2003, 286, 29052, 14492, 318)
GPT2_LAYERS = 12
HEAD_WIDTH = 64


def overhead() -> Workload:
    return Workload("add of 16 elements, result allocated", "overhead", {})


def resnet18(on_gpu: bool) -> Workload:
    dtype = "float16" if on_gpu else "float32"
    weights = {"fc.weight": Data((1000, 512), dtype, std=0.04), "fc.bias": Data((1000,), dtype)}

    def conv_norm(conv: str, norm: str, outputs: int, inputs: int, side: int) -> None:
        std = 1 / (side * math.sqrt(inputs))
        weights[f"{conv}.weight"] = Data((outputs, inputs, side, side), dtype, std=std)
        for name, mean in (("running_mean", 0), ("running_var", 1), ("weight", 1), ("bias", 0)):
            weights[f"{norm}.{name}"] = Data((outputs,), dtype, mean=mean, std=0.1)

    conv_norm("conv1", "bn1", 64, 3, 7)
    inputs = 64
    for stage, width in enumerate((64, 128, 256, 512), start=1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            conv_norm(f"{block}.conv1", f"{block}.bn1", width, inputs, 3)
            conv_norm(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            if inputs != width:
                conv_norm(f"{block}.downsample.0", f"{block}.downsample.1", width, inputs, 1)
            inputs = width
    title = f"ResNet-18, batch 1, {dtype}" + (", as a graph" if on_gpu else "")
    return Workload(title, "resnet18", weights, settings={} if on_gpu else FLOAT_SUMS)


def gpt2(width: int = 768) -> Workload:
    weights = {"wte.weight": Data((50257, width), std=0.02), "wpe.weight": Data((1024, width))}
    blocks = [f"h.{layer}" for layer in range(GPT2_LAYERS)]
    for norm in ("ln_f", *(f"{block}.ln_{i}" for block in blocks for i in (1, 2))):
        weights[f"{norm}.weight"] = Data((width,), mean=1, std=0.1)
        weights[f"{norm}.bias"] = Data((width,), std=0.1)
    widenings = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4)}
    for name, (inputs, outputs) in {**widenings, "mlp.c_proj": (4, 1)}.items():
        for block in blocks:
            weights[f"{block}.{name}.weight"] = Data((inputs * width, outputs * width), std=0.02)
            weights[f"{block}.{name}.bias"] = Data((outputs * width,), std=0.02)
    return Workload("GPT-2 (124M), a token", "gpt2", weights, settings=FLOAT_SUMS)
