"""From the kernels that cuBLAS launched for a matmul to the plan that gives their bits.

The rules were inferred from the results of cuBLAS 13.1 on an H100. A plan here names only the
fields in which it differs from one chain of FMAs.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from tenon._machines import Choice

if TYPE_CHECKING:
    from tenon._torch.calibration.launches import Launch

Fields = dict[str, int | str]

MOST_SPLITS = 528  # cuBLAS was never seen to ask for more: four blocks for each multiprocessor
WIDEST_CLUSTER = 16  # in thread blocks
ELEMENT_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}


class Matmul(NamedTuple):
    """out[m, n] = alpha * a[m, k] @ b[k, n] + beta * addend, for each of a batch."""

    dtype: str
    batch: int
    m: int
    n: int
    k: int
    has_bias: bool = False  # that cuBLASLt's epilogue adds, rather than beta * addend
    lies_along_k: bool = True  # both operands have a stride of 1 along K
    has_addend: bool = False  # any other than such a bias


class Algorithm(NamedTuple):
    """The attributes of a cublasLtMatmulAlgo_t that its launches do not show."""

    splits: int = 1  # SPLITK_NUM
    option: int = 0  # CUSTOM_OPTION


class _Kernel(NamedTuple):
    """The launch that multiplies, in its setting."""

    name: re.Match[str]
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    matmul: Matmul
    splits: int
    option: int
    is_reduced: bool  # a second kernel adds up the slices

    def number(self, group: str) -> int:
        return int(self.name[group])

    def has_slices(self, count: int) -> bool:
        return self.grid[2] == count * self.matmul.batch


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _round_up(a: int, multiple: int) -> int:
    return _ceil_div(a, multiple) * multiple


def _slice_length(k: int, slices: int, multiple: int = 1) -> int:
    return _round_up(_ceil_div(k, slices), multiple)


def _slice_count(k: int, slices: int, multiple: int = 1) -> int:
    return _ceil_div(k, _slice_length(k, slices, multiple))


def _split(slices: int, **details: int | str) -> Fields:
    return {"slices": slices, **details} if slices > 1 else {}


def _tensor_cores(matmul: Matmul, block: int) -> Fields:
    """Float64 tensor cores work as chains of FMAs do."""
    if matmul.dtype == "float32":
        return {"tf32": "nearest", "tensor_core": block}
    return {} if matmul.dtype == "float64" else {"tensor_core": block}


def _bias_epilogue(kernel: _Kernel) -> Fields:
    return {"alpha": "apart"} if kernel.matmul.has_bias else {}


def _nvjet(kernel: _Kernel) -> Fields | None:
    """The grid has a block for each tile and slice, unless they are more than the GPU can hold.
    A survey may record it as 0."""
    fewest_resident_blocks = 100
    call, blocks = kernel.matmul, kernel.grid[0] * kernel.grid[1] * kernel.grid[2]
    rows, columns = (call.m, 1) if call.n == 1 else (call.n, call.m)
    tiles = _round_up(_ceil_div(rows, kernel.number("m")), kernel.number("cluster_m"))
    tiles *= _round_up(_ceil_div(columns, kernel.number("n")), kernel.number("cluster_n"))
    wanted = call.batch * tiles * kernel.splits
    fits_grid = blocks in (wanted, 0) or fewest_resident_blocks <= blocks < wanted
    if kernel.is_reduced != (kernel.splits > 1) or (kernel.is_reduced and not fits_grid):
        return None
    fields = _tensor_cores(call, 16) | _split(kernel.splits, slice_multiple=kernel.number("k"))
    if kernel.name["beta"] == "add":
        fields["bias"] = "after_rounding"
    return fields | _bias_epilogue(kernel)


def _xmma(kernel: _Kernel) -> Fields | None:
    """The slices take turns at K tiles. Without a second kernel, the option says whether they
    share one buffer of partial sums, or every two slices have one."""
    block = 8 if kernel.matmul.dtype == "float32" else 16
    fields = {} if "_ffma_" in kernel.name.string else _tensor_cores(kernel.matmul, block)
    if "segment_k_on" in kernel.name.string:
        return _stream_k(kernel, fields)
    if "segment_k_off" in kernel.name.string:
        return fields if kernel.splits == 1 else None
    is_serial = kernel.splits > 1 and not kernel.is_reduced
    if not kernel.has_slices(kernel.splits) or (is_serial and kernel.option not in (1, 2)):
        return None
    fields |= _split(kernel.splits, dealt=kernel.number("k"))
    return fields | (
        {"slice_merge": "folded"} if is_serial and kernel.option == 1 and kernel.splits > 2 else {}
    )


def _stream_k_splits(kernel: _Kernel) -> list[int]:
    """The numbers of blocks that each output tile may have, the likeliest first. The tiles are
    padded to whole clusters, whose width the launch does not show."""
    call, (across, down, _) = kernel.matmul, kernel.grid
    rows, columns = (call.n, call.m) if kernel.name["layout"] == "nn" else (call.m, call.n)
    tiles_down = _round_up(_ceil_div(rows, kernel.number("m")), down)
    widths = (width for width in range(1, WIDEST_CLUSTER // down + 1) if across % width == 0)
    paddings = sorted(
        {tiles_down * _round_up(_ceil_div(columns, kernel.number("n")), width) for width in widths}
    )
    return [
        across * down // tiles
        for tiles in paddings
        if across * down % tiles == 0 and across * down > tiles
    ]


def _stream_k(kernel: _Kernel, unit: Fields) -> Fields | None:
    """The blocks share out the K tiles of all output tiles. Unless each output tile gets the same
    whole number of blocks, the order differs from tile to tile, which no plan expresses."""
    if kernel.matmul.batch > 1 or not (possible := _stream_k_splits(kernel)):
        return None
    slices = kernel.splits if kernel.splits in possible else possible[0]
    merge = "reversed" if kernel.is_reduced else "last_pairs"
    return unit | _split(
        slices, slice_multiple=kernel.number("k"), slice_lengths="balanced", slice_merge=merge
    )


def _cutlass(kernel: _Kernel) -> Fields | None:
    """Slices as in UniversalParamsBase (gemm/kernel/params_universal_base.h): whole cache lines if
    an operand's lines allow it, and otherwise whole 16 bytes."""
    call, size = kernel.matmul, ELEMENT_BYTES[kernel.matmul.dtype]
    has_whole_lines = kernel.name["layout"] != "nt" and call.k * size % 128 == 0
    multiple = (128 if has_whole_lines else 16) // size
    if not kernel.has_slices(_slice_count(call.k, kernel.splits, multiple)):
        return None
    blocks = {"s1688": 8, "s16816": 16, "s161616": 16}
    block = blocks.get(kernel.name["instruction"])
    fields = (
        _tensor_cores(call, block) | {"short_tile": int(kernel.name["k"] or 32)} if block else {}
    )
    fields |= _split(kernel.splits, slice_multiple=multiple)
    if kernel.splits > 1 and not kernel.is_reduced:
        fields["partial_sums"] = "running"
    adds = call.has_bias or call.has_addend or "partial_sums" in fields
    fuses_alpha = adds and (kernel.name["alignment"] != "1" or call.dtype == "bfloat16")
    return fields | ({} if fuses_alpha else {"alpha": "apart"})


def _largek(kernel: _Kernel) -> Fields | None:
    """A first kernel leaves beta * addend in the result, and each slice adds its share to that."""
    k, count = kernel.matmul.k, kernel.grid[2]
    length = _round_up(max(k // kernel.splits, 1), 8)
    if not kernel.has_slices(_ceil_div(k, length)):
        return None
    multiple = 8 if length == _slice_length(k, count, 8) else length
    return _split(count, slice_multiple=multiple) | {"partial_sums": "running", "fma": "sums"}


def _gemvx(kernel: _Kernel) -> Fields | None:
    """Under an odd option, lanes take turns at single terms. Otherwise each takes its whole share
    at once, up to a limit."""
    call = kernel.matmul
    if not kernel.has_slices(_slice_count(call.k, kernel.splits)):
        return None
    lanes = kernel.block[0 if kernel.name["transposed"] == "true" else 1]
    share = _ceil_div(_slice_length(call.k, kernel.splits), lanes)
    run = 1 if kernel.option % 2 else min(share, 32 if call.dtype == "float64" else 64)
    fields: Fields = {"lanes": lanes, "lane_run": run, "lane_merge": "halves"}
    if kernel.splits == 1 and run == share > 1:
        del fields["lane_run"]
    return _split(kernel.splits) | fields | _bias_epilogue(kernel)


def _gemv_nsp(kernel: _Kernel) -> Fields | None:
    fields: Fields = {"lanes": kernel.block[1], "lane_run": 4, "lane_merge": "halves"}
    return fields | _bias_epilogue(kernel) if kernel.splits == 1 else None


def _staged(kernel: _Kernel) -> Fields | None:
    """gemv2 and gemmSN stage the thin operand in shared memory, times alpha, a tile at a time. A
    lane sums its share of each tile from zero."""
    call, lanes = kernel.matmul, kernel.number("lanes")
    if not kernel.has_slices(_slice_count(call.k, kernel.splits)) or kernel.is_reduced != (
        kernel.splits > 1
    ):
        return None
    fields = _split(kernel.splits) | ({"lanes": lanes} if lanes > 1 else {})
    if kernel.name["transposed"]:
        fields["lane_run"] = 1
    fields["chain"] = kernel.number("threads") * kernel.number("loads") // lanes
    if kernel.is_reduced:
        return fields
    is_b_thin = "gemv" in kernel.name[0] and call.n == 1 and call.m > 1
    return fields | {"alpha": "right" if is_b_thin else "left"}


def _dot(kernel: _Kernel) -> Fields | None:
    """From contiguous operands, a thread loads pairs of elements, and keeps a sum for each."""
    call, lanes = kernel.matmul, kernel.block[0]
    width = 2 if call.lies_along_k and call.dtype != "float64" else 1
    fields = _split(kernel.grid[0], dealt=lanes * width, slice_merge="fours")
    fields |= {"lanes": lanes, "lane_run": width, "lane_merge": "halves"}
    return fields | ({"chain": 1, "chains": width} if width > 1 else {}) | _bias_epilogue(kernel)


def _one_chain(kernel: _Kernel) -> Fields | None:
    return {} if kernel.splits == 1 else None


def _outer_product(kernel: _Kernel) -> Fields | None:
    return {"alpha": "right", "bias": "first"} if kernel.splits == 1 else None


_TILE = r"(?P<m>\d+)x(?P<n>\d+)"
_STAGING = r"(?P<threads>\d+), (?P<lanes>\d+), (?P<loads>\d+),"
_TYPES = r"(?:[a-z_]\w*, )+"
_CUTLASS = (
    r"cutlass_\d+_(?:simt_sgemm|(?:wmma_)?tensorop_(?:b?f16_)?"
    r"(?P<instruction>s1688|s16816|s161616|d884)gemm(?:_b?f16)?)"
    r"_\d+x\d+(?:_(?P<k>\d+)x\d+)?_(?P<layout>[nt]{2})_align(?P<alignment>\d+)"
)

_Rule = Callable[[_Kernel], Fields | None]

# Each family's words for people, the pattern of its kernels' names, and its rule.
_FAMILIES: list[tuple[str, str, _Rule]] = [
    (
        "nvjet",
        rf"nvjet_sm90_(?:hsh|tst)_{_TILE}_(?P<k>\d+)x\d+_(?P<cluster_m>\d+)x(?P<cluster_n>\d+)"
        r"_[hv]_(?:ssched_)?b(?P<beta>z|x|add)_",
        _nvjet,
    ),
    (
        "xmma",
        rf"xmma_gemm_\w+_f(?:32|64)_(?P<layout>[nt]{{2}})_n_tilesize{_TILE}x(?P<k>\d+)_\w*size\d+x\d+x1_",
        _xmma,
    ),
    ("CUTLASS", _CUTLASS, _cutlass),
    ("largek", r"sgemm_largek_lds64<", _largek),
    (
        "gemvx",
        r"gemvx::kernel<(?:\w+, ){5}(?:float|double), \w+, \w+, (?P<transposed>\w+),",
        _gemvx,
    ),
    ("gemvNSP", rf"gemvNSP_kernel<{_TYPES}\d+, \d+, 4,", _gemv_nsp),
    ("gemv2", rf"gemv2(?:N_kernel|(?P<transposed>T)_kernel_val)<{_TYPES}{_STAGING}", _staged),
    ("gemmSN", rf"gemmSN_(?:NN|(?P<transposed>TN))_kernel<{_TYPES}{_STAGING}", _staged),
    ("dot", r"dot_kernel<(?:float|double), 128, 0,", _dot),
    ("MAGMA", r"magma_sgemmEx_kernel<float,", _one_chain),
    ("gemmk1", r"gemmk1_kernel<", _outer_product),
]

_REDUCTION = re.compile(
    r"splitKreduce_kernel<32, 16, \w+, (?P<partial>\w+), \w+, (?P<sum>float|double), \w+, false, "
    r"(?P<before_bias>\w+), \w+, \w+, true, (?P<has_bias>\w+), false, false>"
)


@cache
def _family_of(name: str) -> tuple[str, re.Match[str], _Rule] | None:
    for words, pattern, rule in _FAMILIES:
        if match := re.search(pattern, name):
            return words, match, rule
    return None


@cache
def _finishing(name: str) -> Fields | None:
    """What a kernel that follows the multiplication adds to the plan."""
    if "_split_k_kernel" in name or "reduce_1Block_kernel<" in name:
        return {}
    if "epilogue::impl::globalKernel<" in name:
        return {"bias": "after_rounding"}
    if not (types := _REDUCTION.search(name)):
        return None
    fields: Fields = {"alpha": "apart"}
    if types["partial"] != types["sum"]:
        fields["partial_sums"] = "rounded"
    if types["has_bias"] == "true" and types["before_bias"] != types["sum"]:
        fields["bias"] = "after_rounding"
    return fields


def decode(matmul: Matmul, launches: Sequence["Launch"], algorithm: Algorithm) -> Choice | None:
    """None if a kernel is unknown, if no plan has its order, or if the algorithm contradicts it."""
    own = [
        each for each in launches if not re.search("at::native|scal_(64addr_)?kernel<", each.name)
    ]
    if not own or matmul.dtype not in ELEMENT_BYTES or not (family := _family_of(own[0].name)):
        return None
    (first, *later), (words, name, rule) = own, family
    is_reduced = bool(later) and "epilogue::" not in later[0].name
    splits = max(algorithm.splits, 1)
    kernel = _Kernel(name, first.grid, first.block, matmul, splits, algorithm.option, is_reduced)
    fields = rule(kernel)
    for launch in later:
        finishing = _finishing(launch.name)
        fields = None if fields is None or finishing is None else fields | finishing
    if fields is None:
        return None
    if "slices" in fields:
        words += f" with K split {fields['slices']} ways"
    is_a_guess = "slice_lengths" in fields and len(_stream_k_splits(kernel)) > 1
    return Choice(_text(fields), words, "unconfirmed" if is_a_guess else "exact")


def candidates(matmul: Matmul, launches: Sequence["Launch"]) -> Iterator[Choice]:
    """Where the algorithm is not known: each plan that the launches allow, the likeliest first."""
    seen = set()
    for splits in range(1, MOST_SPLITS + 1):
        for option in 1, 2:
            choice = decode(matmul, launches, Algorithm(splits, option))
            if choice and choice not in seen:
                seen.add(choice)
                yield choice


def simplified(plan: str, k: int | None = None, is_scaled: bool = True) -> str:
    """Drops the fields that have no effect on calls with this K, or with an alpha and beta of 1."""
    fields = dict(word.split("=") for word in plan.split())
    if k and "short_tile" in fields:
        length = _slice_length(
            k, int(fields.get("slices", 1)), int(fields.get("slice_multiple", 1))
        )
        if k % int(fields["tensor_core"]) == length % int(fields["tensor_core"]) == 0:
            del fields["short_tile"]
    return _text(
        {name: fields[name] for name in fields if is_scaled or name not in ("alpha", "fma")}
    )


def _text(fields: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in fields.items())
