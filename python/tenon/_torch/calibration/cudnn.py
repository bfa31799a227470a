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
SLICE_MERGES = ("in_turn", "last_first", "folded")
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
    if "first_layer" in name or (order.tf32 != "off" and call.format == "float16"):
        return True
    packed = re.search(r"xmma_fprop.*_g(\d+)_", name)
    if not packed or not order.tensor_core or call.layer.groups == 1:
        return False
    share = order.channel_tile // int(packed[1])
    return share < order.tensor_core or call.layer.group_channels % share != 0


def own_choice(call: Convolution, kernels: Sequence["Launch"], order: Order) -> Choice:
    name, grid = kernels[0].name, kernels[0].grid
    if "segment_k_on" in name:  # it cuts each tile of the output in other places
        return order.simplified(call).choice("none")._replace(kernel="a stream-K kernel")
    is_loose = strays_with_odd_values(call, name, order)
    if "sm80_xmma_fprop" in name and order.tensor_core and grid[2] > 1:
        # The slices take turns at channel tiles. How their sums meet is not in the launch.
        merge = "in_turn" if order.tf32 != "off" else "last_first"
        dealt = order.channel_tile * call.layer.taps
        order = order._replace(slices=grid[2], dealt=dealt, slice_merge=merge)
        is_loose |= order.simplified(call).slices > 2
    return order.simplified(call).choice("unconfirmed" if is_loose else "exact")


def as_matmul(call: Convolution) -> cublas.Matmul:
    """How cuDNN passes a 1x1 convolution on to cuBLAS."""
    layer, positions = call.layer, math.prod(call.layer.output_sizes)
    if call.layout == "nhwc" or positions == 1:
        return cublas.Matmul(call.dtype, 1, call.batch * positions, layer.filters, layer.channels)
    sizes = layer.filters, positions, layer.channels
    return cublas.Matmul(call.dtype, call.batch, *sizes, lies_along_k=False)


def logged_algorithm(log: str) -> cublas.Algorithm:
    numbers = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)\b", log)}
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
    """`algorithm` is what cuBLASLt logged, if cuDNN passed the call on to it."""
    kernels = kernels_of(launches)
    for word, transform in TRANSFORMS.items():
        if any(word in kernel.name for kernel in kernels):
            return Choice("", transform, "none")
    if kernels and (order := order_of_kernel(kernels[0].name)):
        return own_choice(call, kernels, order)
    if is_matmul(call):
        choice = cublas.decode(as_matmul(call), kernels, logged_algorithm(algorithm))
        return from_cublas(call, kernels[0], choice) if choice else UNKNOWN
    return UNKNOWN


def candidates(call: Convolution, launches: Sequence["Launch"]) -> Iterator[Choice]:
    """Where only the launches are known: each plan that they allow, the likeliest first."""
    kernels = kernels_of(launches)
    if kernels and (order := order_of_kernel(kernels[0].name)):
        choice = own_choice(call, kernels, order)
        yield choice
        for merge in SLICE_MERGES if "slices=" in choice.plan else ():
            plan = re.sub(r" slice_merge=\w+", "", choice.plan)
            yield choice._replace(plan=f"{plan} slice_merge={merge}")
    elif is_matmul(call):
        for choice in cublas.candidates(as_matmul(call), kernels):
            yield from_cublas(call, kernels[0], choice)
