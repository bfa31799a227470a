"""The convolutions that the survey of cuDNN covers: popular models', a grid, and random ones."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from tenon._torch.calibration.convolutions import Layer


def square(
    channels: int, filters: int, side: int, window: int, stride: int = 1, groups: int = 1
) -> Layer:
    """With the padding that keeps the size, unless the windows are patches."""
    padding = 0 if window == stride else window // 2
    pairs = [(n, n) for n in (window, stride, padding, 1)]
    return Layer(pairs[0], pairs[1], pairs[2], pairs[3], groups, channels, filters, (side, side))


def line(
    channels: int,
    filters: int,
    length: int,
    window: int,
    stride: int,
    padding: int,
    groups: int = 1,
) -> Layer:
    """PyTorch hands a 1-D convolution to cuDNN as one row."""
    geometry = (1, window), (1, stride), (0, padding), (1, 1)
    return Layer(*geometry, groups, channels, filters, (1, length))


# Each model's name, with the sides of its usual inputs.
TORCHVISION = {
    "resnet18 resnet50": (224, 32, 64, 128, 256),
    "vgg16 mobilenet_v2": (224, 32),
    "alexnet resnext50_32x4d wide_resnet50_2 densenet121 squeezenet1_1 googlenet": (224,),
    "mobilenet_v3_small mobilenet_v3_large shufflenet_v2_x1_0 mnasnet1_0 efficientnet_b0": (224,),
    "convnext_tiny convnext_base regnet_y_400mf regnet_x_400mf regnet_y_800mf": (224,),
    "inception_v3": (299,),
    "efficientnet_v2_s": (384,),
    "deeplabv3_resnet50 fcn_resnet50 lraspp_mobilenet_v3_large": (520,),
}
TIMM = {
    "resnet50d seresnet50 convnext_atto convnext_nano convnext_large efficientnet_lite0": (224,),
    "mobilenetv4_conv_small repvgg_a0 poolformer_s12 pvt_v2_b0": (224,),
    "mobilevit_s cspdarknet53": (256,),
    "efficientnet_b3": (300,),
}


def traced(make: Callable[[], Any], shapes: list[tuple[int, ...]]) -> set[Layer]:
    """Runs a model on the meta device, and notes its convolutions."""
    layers = set()

    def note(conv: Any, inputs: Any) -> None:
        if not isinstance(conv.padding, str):
            geometry = conv.kernel_size, conv.stride, conv.padding, conv.dilation
            sizes = tuple(inputs[0].shape[2:])
            layers.add(Layer(*geometry, conv.groups, conv.in_channels, conv.out_channels, sizes))

    with torch.device("meta"), torch.no_grad():
        model = make().eval()
        for module in model.modules():
            if isinstance(module, torch.nn.Conv2d | torch.nn.Conv3d):
                module.register_forward_pre_hook(note)
        for shape in shapes:
            model(torch.empty(shape))
    return layers


def torchvision_model(name: str) -> Any:
    import torchvision

    options: dict[str, Any] = {}
    if name in torchvision.models.list_models(torchvision.models.segmentation):
        options = {"weights_backbone": None}
    if name in ("googlenet", "inception_v3"):
        options = {"init_weights": False}
    if not name.startswith("regnet"):
        return torchvision.models.get_model(name, **options)
    with torch.device("cpu"):  # it computes its widths with tensors
        return torchvision.models.get_model(name).to("meta")


def library_layers() -> Iterator[Layer]:
    import timm

    for make, models in ((torchvision_model, TORCHVISION), (timm.create_model, TIMM)):
        for names, sides in models.items():
            for name in names.split():
                yield from traced(partial(make, name), [(1, 3, side, side) for side in sides])
    yield from traced(partial(torchvision_model, "r3d_18"), [(1, 3, 16, 112, 112)])


def patch_embeddings() -> Iterator[Layer]:
    """ViT, DeiT, CLIP, SigLIP, DINOv2, Swin and SAM, and the latent patches of DiT."""
    sides = {4: (224, 256, 384), 8: (224,), 14: (224, 336, 384, 448, 518), 32: (224, 384)}
    sides[16] = (224, 256, 384, 512, 1024)
    for patch, widths in {4: (96, 128, 192), 8: (384, 768), 32: (384, 768, 1024)}.items():
        for side, width in itertools.product(sides[patch], widths):
            yield square(3, width, side, patch, patch)
    for patch, width in itertools.product((14, 16), (192, 384, 512, 768, 1024, 1152, 1280, 1408)):
        yield from (square(3, width, side, patch, patch) for side in sides[patch])
    for channels, width, side in itertools.product((4, 16), (1152, 1536), (32, 64, 128)):
        yield square(channels, width, side, 2, 2)


def speech_layers() -> Iterator[Layer]:
    """Whisper's stem, and wav2vec 2.0's for 1, 5 and 10 seconds."""
    for width in (384, 512, 768, 1024, 1280):
        yield from (line(mels, width, 3000, 3, 1, 1) for mels in (80, 128))
        yield line(width, width, 3000, 3, 2, 1)
    for length in (16000, 80000, 160000):
        for i, (window, stride) in enumerate([(10, 5), *[(3, 2)] * 4, *[(2, 2)] * 2]):
            yield line(512 if i else 1, 512, length, window, stride, 0)
            length = (length - window) // stride + 1
        yield from (line(width, width, length, 128, 1, 64, 16) for width in (768, 1024))


def u_net(ends: tuple[int, ...], widths: tuple[int, ...], side: int) -> Iterator[Layer]:
    """The residual blocks, skips and resampling of a diffusion U-Net or autoencoder."""
    for channels in ends:
        yield from (square(channels, widths[0], side, 3), square(widths[0], channels, side, 3))
    for level, width in enumerate(widths):
        near, here = widths[max(level - 1, 0) : level + 2], side >> level
        for channels in {*near, *(width + other for other in near)}:
            yield from (square(channels, width, here, window) for window in (1, 3))
        yield from (square(near[-1], near[-1], here, 3), square(width, width, here, 3, 2))


def diffusion_layers() -> Iterator[Layer]:
    """Stable Diffusion and its autoencoder, DDPM, and the original U-Net."""
    for side in (32, 64, 96, 128):
        yield from u_net((4,), (320, 640, 1280, 1280), side)
        for latent in (4, 8, 16):
            yield from (square(latent, 512, side, 3), square(512, latent, side, 3))
            yield square(latent, latent, side, 1)
    for side in (256, 512):
        yield from u_net((3,), (128, 256, 512, 512), side)
        yield from u_net((1, 3), (64, 128, 256, 512, 1024), side)
    for side in (32, 64):
        yield from u_net((3, 4), (128, 256, 256, 256), side)


def detection_layers() -> Iterator[Layer]:
    """The stages of YOLO at 640 pixels, and a feature pyramid at 800."""
    for first in (16, 32):
        yield square(3, first, 640, 3, 2)
        for level in range(1, 5):
            width, side = first << level, 320 >> level
            yield square(width // 2, width, 2 * side, 3, 2)
            yield from (square(n, n, side, 3) for n in (width // 2, width))
            yield from (square(n * width // 2, width, side, 1) for n in (2, 3, 4))
    for level in range(4):
        yield from (square(256 << level, 256, 200 >> level, 1), square(256, 256, 200 >> level, 3))


def tutorial_layers() -> Iterator[Layer]:
    """LeNet and its kin, on MNIST and CIFAR."""
    for channels, filters, side, window in [
        *[(1, 6, 32, 5), (1, 6, 28, 5), (3, 6, 32, 5), (6, 16, 14, 5), (6, 16, 12, 5)],
        *[(1, 32, 28, 3), (32, 64, 26, 3), (32, 64, 13, 3), (1, 10, 28, 5), (10, 20, 12, 5)],
    ]:
        yield square(channels, filters, side, window)._replace(padding=(0, 0))
    for filters, window in itertools.product((8, 16, 32, 64), (3, 5)):
        yield from (square(1, filters, 28, window), square(filters, 2 * filters, 14, window))


def model_layers() -> list[Layer]:
    sources = library_layers, patch_embeddings, speech_layers, diffusion_layers, detection_layers
    return sorted({layer for source in (*sources, tutorial_layers) for layer in source()})


def grid_layers() -> list[Layer]:
    """The usual widths, at the sizes that halving 224 or a power of two gives."""
    widths = (16, 32, 64, 96, 128, 192, 256, 384, 512, 1024)
    sides = (7, 8, 14, 16, 28, 32, 56, 64)
    layers = {square(*x) for x in itertools.product(widths, widths, sides, (1, 3), (1, 2))}
    for width, side, window, stride in itertools.product(widths, sides, (3, 5, 7), (1, 2)):
        layers.add(square(width, width, side, window, stride, width))
    for width, side in itertools.product(widths[:-1], (32, 64, 112, 128, 224, 256)):
        stems = (3, 1), (3, 2), (5, 1), (7, 2), (4, 4), (16, 16)
        layers |= {square(3, width, side, window, stride) for window, stride in stems}
    return sorted(layers)


def spread(rng: random.Random, least: float, most: float) -> int:
    return round(math.exp(rng.uniform(math.log(least), math.log(most))))


def random_width(rng: random.Random) -> int:
    multiple = rng.choice([1, 4, 8, 8, 16, 16, 32, 32, 64, 64])
    return multiple * spread(rng, max(1, 6 / multiple), 1536 / multiple)


def random_layer(rng: random.Random) -> Layer:
    channels, filters, groups, side = random_width(rng), random_width(rng), 1, spread(rng, 4, 128)
    window, stride = rng.choice([1, 1, 1, 1, 3, 3, 3, 3, 3, 5, 7]), rng.choice([1, 1, 1, 2])
    style = rng.random()
    if style < 0.12:
        channels, side = rng.choice([1, 3, 3, 3, 4]), spread(rng, 28, 512)
        patch = rng.choice([2, 4, 8, 14, 16, 32])
        window, stride = rng.choice([(3, 1), (3, 2), (5, 1), (7, 2), (patch, patch)])
    elif style < 0.2:
        groups, filters, window = channels, channels, rng.choice([3, 3, 5, 7])
    elif style < 0.26:
        groups, window = rng.choice([2, 4, 8, 16, 32]), rng.choice([1, 3, 3, 3])
        channels = filters = groups * rng.choice([4, 8, 16, 24, 32, 64])
    elif style < 0.32:
        side = 1 if window == 1 else side
    elif style < 0.5:
        filters = channels
    if rng.random() < 0.08:
        padding = rng.choice([0, window // 2])
        return line(channels, filters, spread(rng, 32, 8000), window, stride, padding, groups)
    side = max(side, window)
    layer = square(channels, filters, side, window, stride, groups)
    if rng.random() < 0.15:
        layer = layer._replace(sizes=(side, max(window, spread(rng, side / 2, side * 2))))
    if rng.random() < 0.06:
        return layer._replace(padding=(0, 0))
    if window == 3 and rng.random() < 0.08:
        dilation = (rng.choice([2, 2, 4, 6, 12]),) * 2
        return layer._replace(padding=dilation, dilation=dilation)
    return layer
