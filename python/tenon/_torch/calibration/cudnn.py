"""From the kernels that cuDNN launches for a forward convolution to the plan that gives its bits.

The orders were inferred from the kernels' results. docs/plans.md describes the fields.
"""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tenon._machines import Choice
from tenon._torch.calibration import cublas
from tenon._torch.calibration.convolutions import Convolution

if TYPE_CHECKING:
    from tenon._torch.calibration.launches import Launch

# These only move, pad or convert the operands, or are PyTorch's own.
HELPERS = re.compile(
    "nchwToNhwc|nhwcToNchw|nhwcAddPadding|nhwcSliceC|convertTensor|tensorTransform|genericTranspose"
    "|init_device_workspace|precompute_indices|_helper_kernel|at::native"
)
CHAINS_BY_CHANNEL = re.compile(
    r"(implicit|precomputed)_convolve_sgemm|conv\d[dD]_(c1_k1|NCHW_general)|depthwise_convolution_fprop"
)
TILED = re.compile(
    r"xmma_fprop\w*_tilesize\d+x\d+x(\d+)|fprop_(?:optimized|analytic)\w*x\d+_(\d+)x"
)
TRANSFORMS = {"fft": "an FFT convolution", "winograd": "a Winograd convolution"}
MOST_STREAM_K_SLICES = 17
# An engine's knobs, by their numbers in cudnn_graph.h.
SPLIT_K_BUFFERS, CLUSTER_HEIGHT, CLUSTER_WIDTH = "knob12", "knob27", "knob28"
UNKNOWN = Choice("", "a kernel whose order is not known", "none")


class Order(NamedTuple):
    """One of cuDNN's own orders. With the defaults, it is a chain of FMAs over the channels."""

    terms: str = "by_channel"
    channel_tile: int = 1
    taps: str = "rows"
    tensor_core: int = 0
    tf32: str = "off"
    k_vector: int = 0
    slices: int = 1
    dealt: int = 0
    slice_merge: str = "in_turn"
    padding: str = "multiplied"
    epilogue: str = "plain"

    def simplified(self, call: Convolution) -> "Order":
        """One form for all the orders that give this call the same bits."""
        channels, taps, block = call.layer.group_channels, call.layer.taps, self.tensor_core
        order = self if call.dtype == "float32" else self._replace(tf32="off")
        if not any(call.layer.padding):
            order = order._replace(padding="multiplied")
        if call.dtype == "float16" and self.epilogue in ("adds_zero", "flushes"):
            order = order._replace(epilogue="plain")  # its products cannot underflow a float
        if self.dealt:
            busy = min(self.slices, -(-channels // self.channel_tile))
            merge = self.slice_merge if busy == self.slices > 2 else "in_turn"
            order = order._replace(slices=busy, slice_merge=merge)
            if busy > 1:
                return order
            order = order._replace(dealt=0)
        if order.slices > 1 or order.taps != "rows":
            return order
        if taps == 1 or (channels == 1 and not block):
            return order._replace(terms="by_channel", channel_tile=1)
        if block and order.terms == "by_channel" and channels <= order.channel_tile:
            return order._replace(terms="by_tap", channel_tile=block)
        if block and order.terms == "by_tap" and channels % block == 0 and not order.k_vector:
            return order._replace(channel_tile=block)
        return order

    def words(self) -> str:
        if self.slices > 1:
            return f"a tensor-core kernel with K split {self.slices} ways"
        unit = "a TF32 kernel" if self.tf32 != "off" else "a tensor-core kernel"
        unit = unit if self.tensor_core else "a chain of FMAs"
        if self.terms == "by_tap":
            return f"{unit} that goes tap by tap"
        if self.channel_tile > 1:
            return f"{unit} that takes {self.channel_tile} channels at a time"
        return f"{unit} that goes channel by channel"

    def choice(self, fit: str = "exact") -> Choice:
        changed = {
            name for name, value in Order()._asdict().items() if getattr(self, name) != value
        }
        fields = (f"{k}={v}" for k, v in self._asdict().items() if k in changed or k == "terms")
        return Choice(" ".join(fields), self.words(), fit)


def numbers_in(log: str) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(\w+)=(-?\d+)\b", log)}


def tensor_cores_of(name: str) -> Order:
    """Hopper's kernels round to TF32 as they load. For older ones, a kernel before them does."""
    if "tf32" not in name:
        return Order(tensor_core=16)
    return Order(tensor_core=8, tf32="nearest" if name.startswith("sm90") else "ties_away")


@functools.cache
def order_of_kernel(name: str) -> Order | None:
    if CHAINS_BY_CHANNEL.search(name):
        return Order()
    if "conv2d_grouped_direct" in name:
        return Order(padding="skipped")
    if re.search("xmma_fprop.*nchwkcrs.*ffma", name):
        return Order(epilogue="adds_zero")
    if "convolve_common_engine_float_NHWC" in name:
        return Order("by_tap")
    if re.search("fprop_image_first_layer.*c4r7s7.*tensor1688", name):
        return Order("by_tap", 4, "pairs", 8)
    if "xmma_fprop" in name and "indexed_wo_smem" in name:
        # A thread loads as many consecutive terms as the alignment allows, up to 16 bytes.
        aligned = re.search(r"_aligna(\d+)", name)
        order = tensor_cores_of(name)._replace(terms="by_tap")
        if order.tf32 == "off":
            order = order._replace(epilogue="zeroes_minus_infinity")
        vector = (int(aligned[1]) if aligned else 16) * order.tensor_core // 32
        return order._replace(k_vector=vector if 4 * vector > order.tensor_core else 0)
    if "ffma" not in name and (tile := TILED.search(name)):
        epilogue = "flushes" if "cutlass" in name else "plain"
        return tensor_cores_of(name)._replace(
            channel_tile=int(tile[1] or tile[2]), epilogue=epilogue
        )
    return None


def strays_with_odd_values(call: Convolution, name: str, order: Order) -> bool:
    """A kernel whose blocks reach into the next group or tap multiplies those inputs by zeros, so
    infinities spread. A TF32 kernel normalises float16's subnormals."""
    if re.search("first_layer|depthwise_convolution", name) or (
        order.tf32 != "off" and call.format == "float16"
    ):
        return True
    if "_c1_k1_" in name and call.layout == "nchw":  # not all of these were tried with such values
        return True
    packed = re.search(r"xmma_fprop.*_g(\d+)_", name)
    if not packed or not order.tensor_core or call.layer.groups == 1:
        return False
    share = order.channel_tile // int(packed[1])
    return share < order.tensor_core or call.layer.group_channels % share != 0


def split_k(call: Convolution, order: Order, slices: int, buffers: int | None) -> tuple[Order, str]:
    """The slices take turns at channel tiles. All but the last add their sums to the buffers, in
    rotation, and the last adds those to its own."""
    order = order._replace(slices=slices, dealt=order.channel_tile * call.layer.taps)
    busy = order.simplified(call).slices
    if busy <= 2:
        return order, "exact"
    if buffers is None:
        return order, "unconfirmed"
    if buffers <= 1 or busy <= buffers:
        return order, "exact"
    merges = {(slices + 1) // 2: "folded", slices - 1: "last_first"}
    if busy == slices and buffers in merges:
        return order._replace(slice_merge=merges[buffers]), "exact"
    return order._replace(slice_merge="last_first"), "none"


def stream_k_slices(call: Convolution, kernel: "Launch", knobs: dict[str, int]) -> int | None:
    """The blocks share out the K tiles of all output tiles, which are padded to whole clusters.
    Unless each output tile gets the same number of blocks, the order differs from tile to tile."""
    tile = re.search(r"tilesize(\d+)x(\d+)", kernel.name)
    if not tile or CLUSTER_HEIGHT not in knobs or call.layer.groups > 1:
        return None
    height, width = knobs[CLUSTER_HEIGHT], knobs[CLUSTER_WIDTH]
    down = -(-call.batch * math.prod(call.layer.output_sizes) // (int(tile[1]) * height))
    across = -(-call.layer.filters // (int(tile[2]) * width))
    slices, rest = divmod(math.prod(kernel.grid), down * height * across * width)
    return None if rest else slices


def stream_k(call: Convolution, kernels: Sequence["Launch"], order: Order, slices: int) -> Choice:
    merge = "reversed" if len(kernels) > 1 else "last_pairs"
    plan = f"{order.choice().plan} slices={slices} slice_multiple={order.channel_tile}"
    plan += f" slice_lengths=balanced slice_merge={merge}"
    return Choice(plan, f"a stream-K kernel with K split {slices} ways", "unconfirmed")


def own_choice(call: Convolution, kernels: Sequence["Launch"], order: Order, log: str) -> Choice:
    name, slices, fit = kernels[0].name, kernels[0].grid[2], "exact"
    if "segment_k_on" in name:
        if count := stream_k_slices(call, kernels[0], numbers_in(log)):
            return stream_k(call, kernels, order, count)
        return order.simplified(call).choice("none")._replace(kernel="a stream-K kernel")
    if "sm80_xmma_fprop" in name and order.tensor_core and slices > 1:
        order, fit = split_k(call, order, slices, numbers_in(log).get(SPLIT_K_BUFFERS))
    if fit == "exact" and strays_with_odd_values(call, name, order):
        fit = "unconfirmed"
    return order.simplified(call).choice(fit)


def as_matmul(call: Convolution) -> cublas.Matmul:
    """How cuDNN passes a 1x1 convolution on to cuBLAS."""
    layer, positions = call.layer, math.prod(call.layer.output_sizes)
    if call.layout == "nhwc" or positions == 1:
        return cublas.Matmul(call.dtype, 1, call.batch * positions, layer.filters, layer.channels)
    sizes = layer.filters, positions, layer.channels
    return cublas.Matmul(call.dtype, call.batch, *sizes, lies_along_k=False)


def logged_algorithm(log: str) -> cublas.Algorithm:
    numbers = numbers_in(log)
    return cublas.Algorithm(numbers.get("numSplitsK", 1), numbers.get("customOption", 0))


def from_cublas(call: Convolution, kernel: "Launch", choice: Choice) -> Choice:
    """The sign of a zero that underflowed is known only where one kernel stores the result once."""
    plan = cublas.simplified(choice.plan, call.layer.channels, is_scaled=False)
    fields = dict(word.split("=") for word in plan.split())
    adds_zero = call.dtype != "float16" and re.search("gemmSN_NN|magma|_ffma_", kernel.name)
    epilogue = "adds_zero" if adds_zero else "plain"
    if fields.keys() <= {"tensor_core", "tf32"}:
        block, tf32 = int(fields.get("tensor_core", 0)), fields.get("tf32", "off")
        return Order(tensor_core=block, tf32=tf32, epilogue=epilogue).choice(choice.fit)
    fit = "unconfirmed" if "partial_sums=running" in plan else choice.fit
    plan += f" epilogue={epilogue}" if adds_zero else ""
    return Choice(plan, f"cuBLAS's {choice.kernel}", fit)


def kernels_of(launches: Sequence["Launch"]) -> list["Launch"]:
    return [launch for launch in launches if not HELPERS.search(launch.name)]


def is_matmul(call: Convolution) -> bool:
    return call.layer.taps == 1 and call.layer.groups == 1


def decode(call: Convolution, launches: Sequence["Launch"], algorithm: str = "") -> Choice:
    """`algorithm` is what cuBLASLt logged, if cuDNN passed the call on, or else cuDNN's knobs."""
    kernels = kernels_of(launches)
    for word, transform in TRANSFORMS.items():
        if any(word in kernel.name for kernel in kernels):
            return Choice("", transform, "none")
    if kernels and (order := order_of_kernel(kernels[0].name)):
        return own_choice(call, kernels, order, algorithm)
    if is_matmul(call):
        choice = cublas.decode(as_matmul(call), kernels, logged_algorithm(algorithm))
        return from_cublas(call, kernels[0], choice) if choice else UNKNOWN
    return UNKNOWN


def candidates(call: Convolution, launches: Sequence["Launch"]) -> Iterator[Choice]:
    """Where only the launches are known: each plan that they allow, the likeliest first."""
    kernels = kernels_of(launches)
    if kernels and (order := order_of_kernel(kernels[0].name)):
        logs = (f"{SPLIT_K_BUFFERS}={n}" for n in range(1, max(kernels[0].grid[2], 2)))
        yield from dict.fromkeys(own_choice(call, kernels, order, log) for log in logs)
        if "segment_k_on" in kernels[0].name:
            yield from (stream_k(call, kernels, order, n) for n in range(2, MOST_STREAM_K_SLICES))
    elif is_matmul(call):
        for choice in cublas.candidates(as_matmul(call), kernels):
            yield from_cublas(call, kernels[0], choice)
