"""From the kernels that cuDNN launches for a convolution's gradient to the plan with their bits.

The orders were inferred from the kernels' results. An input gradient sums over filters and taps as
the forward pass does over channels and taps. A weight gradient sums over positions.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tenon._machines import Choice
from tenon._torch.calibration import cublas
from tenon._torch.calibration.convolutions import Convolution
from tenon._torch.calibration.cublas import Fields
from tenon._torch.calibration.cudnn import UNKNOWN, kernels_of, logged_algorithm

if TYPE_CHECKING:
    from tenon._torch.calibration.launches import Launch

Kernels = Sequence["Launch"]
Knobs = dict[
    int, int
]  # an engine's settings by cudnnBackendKnobType_t; empty if they are not known

HELPERS = re.compile("scale(Packed)?Tensor|kernel_helper_stage|ToFolded|foldedNhwcTo")
# The rows, columns and K of a tile, in the names of xmma's kernels and in two of CUTLASS's forms.
TILE = re.compile(
    r"tilesize(\d+)x(\d+)x(\d+)|grad_(?:optimized|analytic)\w*_(\d+)x(\d+)_(\d+)x\d"
    r"|ImplicitGemmConvolution.*?GemmShape(?:ILi|<)(\d+)\D+(\d+)\D+(\d+)"
)
SPLIT_K_BUFFERS, CLUSTER_ROWS, CLUSTER_COLUMNS = 12, 27, 28
WIDEST_CLUSTER = 16
RACING = Choice("", "a kernel that adds with atomics", "racing")


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def tile_of(name: str) -> list[int]:
    found = TILE.search(name)
    return [int(size) for size in found.groups() if size] if found else []


def positions_of(call: Convolution) -> int:
    return call.batch * math.prod(call.layer.output_sizes)


def choice_of(fields: Fields, fit: str = "exact", words: str = "") -> Choice:
    unit = "a TF32 kernel" if "tf32" in fields else "a tensor-core kernel"
    words = words or (unit if "tensor_core" in fields else "a chain of FMAs")
    words += f" with K split {fields['slices']} ways" if "slices" in fields else ""
    return Choice(" ".join(f"{name}={value}" for name, value in fields.items()), words, fit)


def tensor_cores_of(call: Convolution, name: str) -> Fields:
    """Hopper's kernels narrow to TF32 as they load. For older ones, a kernel before them does."""
    if "ffma" in name:
        return {}
    if not re.search("tf32|tfloat32", name):
        return {"tensor_core": 16}
    on_hopper = "truncated" if call.result == "weight_gradient" else "nearest"
    rounding = on_hopper if name.startswith("sm90") else "ties_away"
    return {"tensor_core": 8} | ({"tf32": rounding} if call.dtype == "float32" else {})


def fit_of(call: Convolution, name: str) -> str:
    """A TF32 kernel normalises float16's subnormals, and one with no shared memory may lose an
    overflow's infinity. Packing groups together can move terms."""
    strays = call.format == "float16" and re.search("tf32|tfloat32|wo_smem", name)
    packs_groups = re.search(r"_g(?!1_)\d", name) and call.result == "input_gradient"
    return "unconfirmed" if strays or packs_groups else "exact"


def stream_k(call: Convolution, fields: Fields, kernels: Kernels, knobs: Knobs) -> Choice:
    """The blocks share out the K tiles of all output tiles. Unless each output tile gets the same
    whole number of blocks, the order differs from tile to tile, which no plan expresses. The tiles
    are padded to whole clusters, whose shape only the knobs show."""
    layer, (height, width, k) = call.layer, tile_of(kernels[0].name)
    grid, blocks = kernels[0].grid, math.prod(kernels[0].grid)
    rows, columns = call.batch * math.prod(layer.sizes), ceil_div(layer.channels, width)
    if call.result == "weight_gradient":
        rows, columns = layer.filters, layer.taps * columns
    if CLUSTER_ROWS in knobs:
        clusters = [(knobs[CLUSTER_ROWS], knobs[CLUSTER_COLUMNS])]
    else:  # the grid is one cluster high, but either side of the result may lie along it
        clusters = [(grid[1], n) for n in range(1, WIDEST_CLUSTER // grid[1] + 1)]
        if call.result == "input_gradient":
            clusters = [(n, m) for m, n in clusters] + clusters
    padded = (m * ceil_div(rows, height * m) * n * ceil_div(columns, n) for m, n in clusters)
    counts = [blocks // tiles for tiles in padded if blocks % tiles == 0 and blocks > tiles]
    if not counts or layer.groups > 1:
        return choice_of(fields, "none", "a stream-K kernel that cuts each tile in other places")
    merge = "reversed" if len(kernels) > 1 else "last_pairs"
    split: Fields = {"slices": counts[0], "slice_multiple": k, "slice_lengths": "balanced"}
    fit = "exact" if len(set(counts)) == 1 else "unconfirmed"
    return choice_of(fields | split | {"slice_merge": merge}, fit, "a stream-K kernel")


def through_cublas(call: Convolution, kernels: Kernels, algorithm: cublas.Algorithm) -> Choice:
    """cuDNN passes many 1x1 convolutions on as matmuls. With channels first, a weight gradient is
    one for each sample, and a last kernel adds those up."""
    layer, plane = call.layer, math.prod(call.layer.output_sizes)
    is_summed = "reduce_wgrad_nchw" in kernels[-1].name
    batch = call.batch if is_summed or (call.layout == "nchw" and plane > 1) else 1
    positions = call.batch * plane // batch
    if call.result == "weight_gradient":
        sizes = layer.filters, layer.channels, positions
    elif call.layout == "nchw" and plane > 1:
        sizes = layer.channels, positions, layer.filters
    else:
        sizes = positions, layer.channels, layer.filters
    # A float32 result does not change nvjet's order.
    kernels = [
        kernel._replace(name=re.sub("_[ht]ss_", "_hsh_", kernel.name))
        for kernel in kernels[: len(kernels) - is_summed]
    ]
    matmul = cublas.Matmul(call.dtype, batch, *sizes, lies_along_k=is_summed)
    if not (found := cublas.decode(matmul, kernels, algorithm)):
        return UNKNOWN
    fields = fields_of(cublas.simplified(found.plan, matmul.k, is_scaled=False))
    if is_summed and batch > 1:
        if "slices" in fields or "lanes" in fields:
            return UNKNOWN
        fields["slices"] = batch
    return choice_of(fields, found.fit)


def fields_of(plan: str) -> Fields:
    return {name: value for name, _, value in (word.partition("=") for word in plan.split())}


def tiled_input_gradient(call: Convolution, kernels: Kernels, knobs: Knobs) -> Choice:
    layer, name = call.layer, kernels[0].name
    fields, tile = tensor_cores_of(call, name), tile_of(name)[2]
    is_reversed = name.startswith("sm90") or "_strided" in name
    if layer.taps > 1:
        fields |= {"terms": "by_channel"} | ({"channel_tile": tile} if fields else {})
        fields |= {"taps": "reversed"} if is_reversed else {}
    if "segment_k_on" in name:
        return stream_k(call, fields, kernels, knobs)
    is_split = name.startswith("sm80") and kernels[0].grid[2] > 1 and "_strided" not in name
    return choice_of(fields, "none" if is_split else fit_of(call, name))


def input_gradient(call: Convolution, kernels: Kernels, knobs: Knobs) -> Choice | None:
    layer, name = call.layer, kernels[0].name
    by_filter: Fields = {"terms": "by_channel"} if layer.taps > 1 else {}
    if re.search("(xmma_|s168+(16)?)dgrad", name) and tile_of(name):
        return tiled_input_gradient(call, kernels, knobs)
    if "dgrad_engine" in name:  # it adds each tap's sum to the result
        axes = zip(layer.window, layer.dilation, layer.stride, strict=True)
        overlaps = any(dilation * (size - 1) >= stride for size, dilation, stride in axes)
        return RACING if overlaps else choice_of(by_filter)
    if "dgrad2d_alg1_1" in name:
        return choice_of({"terms": "by_tap", "slices": layer.taps}, "unconfirmed")
    if re.search("dgrad2d_grouped_direct|dgrad_alg1_engine", name):
        return choice_of(by_filter)
    if "dgrad2d_c1_k1_nhwc_specialized" in name:
        return choice_of({"taps": "reversed", "padding": "skipped"})
    if "dgrad2d_c1_k1_nchw" in name:
        return choice_of({"taps": "reversed", "padding": "skipped"}, "unconfirmed")
    return None


def tiled_weight_gradient(call: Convolution, kernels: Kernels, knobs: Knobs) -> Choice:
    """Outside stream-K, the slices take turns at K tiles, and so may the warps within a tile."""
    name, slices = kernels[0].name, kernels[0].grid[2]
    fields, tile = tensor_cores_of(call, name), tile_of(name)[2]
    if "segment_k_on" in name:
        return stream_k(call, fields, kernels, knobs)
    if slices > 1:
        fields |= {"slices": slices, "dealt": tile}
        if "xmma" in name:
            is_serial = slices == 2 or knobs.get(SPLIT_K_BUFFERS) == -1
            fields |= {} if is_serial else {"slice_merge": "last_first"}
        elif len(kernels) == 1 and call.dtype != "float32":
            fields["partial_sums"] = "running"
    if (warps := re.search(r"warpsize\dx\dx([2-9])", name)) and "tensor_core" in fields:
        fields |= {"lanes": warps[1], "lane_run": tile // int(warps[1])}
    has_idle_slices = slices > ceil_div(positions_of(call), tile)
    is_open = has_idle_slices or ("slice_merge" in fields and len(kernels) == 1 and not knobs)
    return choice_of(fields, "unconfirmed" if is_open else fit_of(call, name))


def winograd(call: Convolution, kernels: Kernels, algorithm: cublas.Algorithm) -> Choice | None:
    layer, points = call.layer, 36
    tiles = call.batch * math.prod(ceil_div(size, 4) for size in layer.output_sizes)
    matmul = cublas.Matmul("float32", points, layer.channels, layer.filters, tiles, False, False)
    if layer.groups > 1 or not (found := cublas.decode(matmul, kernels[2:-1], algorithm)):
        return None
    fields = fields_of(cublas.simplified(found.plan, tiles, is_scaled=False))
    return choice_of({"terms": "winograd", **fields}, found.fit, "a Winograd convolution")


def weight_gradient(call: Convolution, kernels: Kernels, knobs: Knobs) -> Choice | None:
    name, slices = kernels[0].name, kernels[0].grid[2]
    if re.search("(xmma_|s168+(16)?)wgrad|ImplicitGemmConvolution", name) and tile_of(name):
        return tiled_weight_gradient(call, kernels, knobs)
    if "wgrad2d_grouped_direct" in name:
        return choice_of({"lanes": 32, "lane_run": 1, "lane_merge": "halves"})
    if "wgrad_alg1_engine" in name and slices == 1:
        return choice_of({})
    if "wgrad_alg0_engine" in name:  # it adds each sample's sum to the result
        is_repeatable = slices == call.batch <= 2 and call.dtype == "float32"
        return choice_of({"slices": 2} if slices > 1 else {}) if is_repeatable else RACING
    return None


def own_kernels(launches: Kernels) -> Kernels:
    return [launch for launch in kernels_of(launches) if not HELPERS.search(launch.name)]


def decode_with(
    call: Convolution, kernels: Kernels, algorithm: cublas.Algorithm, knobs: Knobs
) -> Choice:
    if not kernels:
        return UNKNOWN
    if "winogradWgradData4x4" in kernels[0].name and (found := winograd(call, kernels, algorithm)):
        return found
    for word, transform in {"fft": "an FFT", "winograd": "a Winograd"}.items():
        if any(word in kernel.name for kernel in kernels):
            return Choice("", f"{transform} convolution", "none")
    own_rule = input_gradient if call.result == "input_gradient" else weight_gradient
    if found := own_rule(call, kernels, knobs):
        return found
    is_matmul = call.layer.taps == 1 and call.layer.groups == 1
    return through_cublas(call, kernels, algorithm) if is_matmul else UNKNOWN


def decode(call: Convolution, launches: Kernels, algorithm: str = "") -> Choice:
    """`algorithm` has the engine's knobs, or what cuBLASLt logged if cuDNN called on that."""
    knobs = {int(kind): int(value) for kind, value in re.findall(r"knob(\d+)=(-?\d+)", algorithm)}
    return decode_with(call, own_kernels(launches), logged_algorithm(algorithm), knobs)


def candidates(call: Convolution, launches: Kernels) -> Iterator[Choice]:
    """Where only the launches are known: each plan that they allow, the likeliest first."""
    kernels, plain = own_kernels(launches), cublas.Algorithm()
    settings: list[tuple[cublas.Algorithm, Knobs]] = [
        (plain, {SPLIT_K_BUFFERS: n}) for n in (1, -1)
    ]
    for rows, columns in itertools.product(range(1, WIDEST_CLUSTER // 2 + 1), repeat=2):
        settings.append((plain, {CLUSTER_ROWS: rows, CLUSTER_COLUMNS: columns}))
    for splits in range(1, cublas.MOST_SPLITS + 1):
        settings += [(cublas.Algorithm(splits, option), {}) for option in (1, 2)]
    choices = (decode_with(call, kernels, *each) for each in settings)
    yield from dict.fromkeys(choice for choice in choices if choice != UNKNOWN)
