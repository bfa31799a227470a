"""A call of cuDNN's convolution, and its key in a machine file as ops/conv/routes.c writes it."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Layer(NamedTuple):
    """A convolution without its batch. Each tuple has an entry for each of 2 or 3 spatial dims."""

    window: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int
    channels: int
    filters: int
    sizes: tuple[int, ...]

    @property
    def taps(self) -> int:
        return math.prod(self.window)

    @property
    def group_channels(self) -> int:
        return self.channels // self.groups

    @property
    def output_sizes(self) -> list[int]:
        axes = zip(self.sizes, self.window, self.stride, self.padding, self.dilation, strict=True)
        return [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]


class Convolution(NamedTuple):
    result: str  # "output", "input_gradient" or "weight_gradient"
    format: str  # the dtype, or "tf32" for float32 where TF32 is permitted
    layout: str  # "nchw" or "nhwc"
    layer: Layer
    batch: int
    flags: tuple[str, ...] = ()  # such as "deterministic" and "align=4"

    @staticmethod
    def of_library_call(kind: str, dims: Sequence[int]) -> "Convolution":
        _, result, format_, layout, *flags = kind.split()
        geometry = [tuple(dims[i : i + 2]) for i in (0, 2, 4, 6)]
        groups, channels, filters = dims[8:11]
        if flags and flags[-1].startswith("depth="):
            depths = map(int, flags.pop().removeprefix("depth=").split("/"))
            geometry = [(depth, *plane) for depth, plane in zip(depths, geometry, strict=True)]
        window, stride, padding, dilation = geometry
        widths, sizes = (groups * channels, groups * filters), tuple(dims[14 - len(window) : 14])
        layer = Layer(window, stride, padding, dilation, groups, *widths, sizes)
        return Convolution(result, format_, layout, layer, dims[14], tuple(flags))

    @property
    def kind(self) -> str:
        words = ["conv", self.result, self.format, self.layout, *self.flags]
        if len(self.layer.window) == 3:
            words.append("depth=" + "/".join(str(axes[0]) for axes in self.layer[:4]))
        return " ".join(words)

    @property
    def dims(self) -> tuple[int, ...]:
        layer = self.layer
        geometry = [n for axes in layer[:4] for n in axes[-2:]]
        widths = layer.groups, layer.group_channels, layer.filters // layer.groups
        return (*geometry, *widths, *(1, *layer.sizes)[-3:], self.batch)

    @property
    def dtype(self) -> str:
        return "float32" if self.format == "tf32" else self.format

    @property
    def shapes(self) -> tuple[list[int], list[int], list[int]]:
        """Of the input, the weight and the output."""
        layer = self.layer
        return (
            [self.batch, layer.channels, *layer.sizes],
            [layer.filters, layer.group_channels, *layer.window],
            [self.batch, layer.filters, *layer.output_sizes],
        )

    def strides(self, shape: Sequence[int]) -> list[int]:
        inward = [0, *range(2, len(shape)), 1] if self.layout == "nhwc" else [*range(len(shape))]
        return [
            math.prod(shape[inner] for inner in inward[inward.index(dim) + 1 :])
            for dim in range(len(shape))
        ]
