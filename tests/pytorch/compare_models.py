"""Runs the ResNet-18 and GPT-2 examples, and the same networks written in PyTorch.

Needs torch and safetensors. Without a path, GPT-2 gets random weights.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
import torch
from binding import BUILD
from safetensors.torch import load_file, save_file
from torch.nn import functional

PROMPT = [464, 2003, 286, 29052, 14492, 318]
NEW_TOKENS = 32
HEAD_WIDTH = 64


def resnet18(weights, x):
    def conv_norm(x, conv, norm, stride):
        filters = weights[f"{conv}.weight"]
        x = functional.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    x = functional.max_pool2d(conv_norm(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = conv_norm(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        if stride == 2:
            x = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (conv_norm(y, f"{block}.conv2", f"{block}.bn2", 1) + x).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def gpt2(weights, tokens):
    """Recomputes every position, so that it checks the example's cache too."""

    def norm(x, name):
        return functional.layer_norm(
            x, x.shape[1:], weights[f"{name}.weight"], weights[f"{name}.bias"]
        )

    def project(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    for layer in range(sum(name.endswith("ln_1.weight") for name in weights)):
        parts = project(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        parts = parts.view(len(tokens), 3, -1, HEAD_WIDTH).permute(1, 2, 0, 3)
        heads = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + project(heads.transpose(0, 1).flatten(1), f"h.{layer}.attn.c_proj")
        hidden = project(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
        x = x + project(functional.gelu(hidden, approximate="tanh"), f"h.{layer}.mlp.c_proj")
    return weights["wte.weight"] @ norm(x, "ln_f")[-1]


def random_gpt2(path, width=256, layers=3):
    weights = {"wte.weight": torch.randn(50257, width) / 16, "wpe.weight": torch.randn(64, width)}
    shapes = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    for name in ("ln_f", *(f"h.{layer}.ln_{i}" for layer in range(layers) for i in (1, 2))):
        weights[f"{name}.weight"], weights[f"{name}.bias"] = (
            torch.rand(width),
            torch.randn(width) / 9,
        )
    for layer in range(layers):
        for name, (inputs, outputs) in shapes.items():
            weights[f"h.{layer}.{name}.weight"] = torch.randn(inputs * width, outputs * width) / 16
            weights[f"h.{layer}.{name}.bias"] = torch.randn(outputs * width) / 9
    save_file(weights, path)
    return path


def run_example(name, arguments, device, scratch):
    logits = scratch / "logits.npy"
    command = [
        BUILD / "examples" / name,
        *map(str, arguments),
        "--device",
        device,
        "--logits",
        logits,
    ]
    return subprocess.check_output(command, text=True), torch.from_numpy(numpy.load(logits))


def check_resnet18(path, device, scratch):
    blobs = functional.interpolate(torch.rand(1, 3, 12, 16), (300, 400), mode="bilinear")
    pixels = (blobs * 255).byte()
    image = scratch / "image.ppm"
    image.write_bytes(b"P6\n400 300\n255\n" + pixels[0].permute(1, 2, 0).numpy().tobytes())
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    x = (functional.adaptive_avg_pool2d(pixels[..., 50:350] / 255, 224) - mean) / std
    weights = load_file(path, device)
    truth = resnet18({name: w.cpu().double() for name, w in weights.items()}, x.double())

    passed = True
    modes = [("conv_tf32=false", None), ("conv_tf32=true", None)][: 1 if device == "cpu" else 2]
    for setting, low in (
        *modes,
        ("autocast=bfloat16", torch.bfloat16),
        ("autocast=float16", torch.float16),
    ):
        torch.backends.cudnn.allow_tf32 = setting != "conv_tf32=false"
        with torch.autocast(device, low, enabled=low is not None):
            theirs = resnet18(weights, x.to(device)).float().cpu()
        _, ours = run_example("resnet18", [path, image, "--set", setting], device, scratch)
        apart, our_error, their_error = (
            (a - b).abs().max() for a, b in ((ours, theirs), (ours, truth), (theirs, truth))
        )
        print(
            f"resnet18 {setting}: {apart:.1e} from PyTorch; "
            f"from float64, Tenon {our_error:.1e} and PyTorch {their_error:.1e}"
        )
        passed &= bool(
            apart <= 1e-4 if setting == "conv_tf32=false" else our_error <= 4 * their_error
        )
    return passed


def check_gpt2(path, device, scratch):
    stored = load_file(path, device)
    weights = {name.removeprefix("transformer."): tensor for name, tensor in stored.items()}
    tokens = list(PROMPT)
    for _ in range(NEW_TOKENS):
        tokens.append(int(gpt2(weights, tokens).argmax()))
    printed, logits = run_example("gpt2", [path, *PROMPT], device, scratch)
    same = sum(int(a) == b for a, b in zip(printed.split(), tokens[len(PROMPT) :], strict=True))
    apart = (logits - gpt2(weights, PROMPT).cpu()).abs().max()
    print(f"gpt2: {same} of {NEW_TOKENS} tokens the same; first logits {apart:.1e} from PyTorch")
    return same == NEW_TOKENS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resnet18", required=True, help="its model.safetensors")
    parser.add_argument("--gpt2", help="its model.safetensors")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    options = parser.parse_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        gpt2_path = options.gpt2 or random_gpt2(scratch / "gpt2.safetensors")
        resnet_passed = check_resnet18(options.resnet18, options.device, scratch)
        return not (check_gpt2(gpt2_path, options.device, scratch) and resnet_passed)


if __name__ == "__main__":
    sys.exit(main())
