"""What is timed, described apart from any library."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

DTYPE_BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2, "int64": 8}
FLOAT_SUMS = {"accumulator": "float32"}

Shape = tuple[int, ...]
CHANNELS_LAST: Shape = (0, 2, 3, 1)
TRANSPOSED: Shape = (1, 0)
HEADS_INSIDE: Shape = (0, 2, 1, 3)  # as a projection leaves the heads of attention
LAYOUT_NAMES = {None: "", CHANNELS_LAST: " nhwc", TRANSPOSED: " transposed", HEADS_INSIDE: " blhd"}


@dataclass(frozen=True)
class Data:
    """A tensor of normally distributed numbers. `order` lists its dims as they lie in memory."""

    shape: Shape
    dtype: str = "float32"
    order: Shape | None = None
    mean: float = 0
    std: float = 1
    between: tuple[float, float] | None = None  # for uniform numbers instead

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * DTYPE_BYTES[self.dtype]

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape))}{LAYOUT_NAMES[self.order]} {self.dtype}"


@dataclass(frozen=True)
class Result:
    """A tensor that random numbers cannot stand for, such as a pooling op's indices."""

    of: "Workload"
    index: int = 0

    def __str__(self) -> str:
        return f"of {self.of.label}"


@dataclass(frozen=True)
class Workload:
    """An op, with its arguments under their names and in PyTorch's order; or one of PROGRAMS."""

    title: str
    op: str
    arguments: Mapping[str, object]
    bytes: float = 0  # the traffic that it cannot avoid
    flops: float = 0
    settings: Mapping[str, str] = field(default_factory=dict)
    peers: tuple[str, ...] = ("eager",)
    eager_drifts: bool = False  # PyTorch's running sum is rounded to 16 bits at every step
    # If set, the lists hold a model's tensors. PyTorch gives them all to this function, and Tenon
    # makes a call for each.
    foreach: str = ""
    updates: tuple[str, ...] = ()  # the arguments that the results overwrite

    @property
    def tensors(self) -> dict[str, Data | Result]:
        """A list's entries have names such as `params.0`."""
        found: dict[str, Data | Result] = {}
        for name, x in self.arguments.items():
            if isinstance(x, list):
                found |= {f"{name}.{i}": entry for i, entry in enumerate(x)}
            elif isinstance(x, Data | Result):
                found[name] = x
        return found

    def bound_to(self, tensors: Mapping[str, object]) -> dict[str, object]:
        """The arguments, with a library's own tensors in the place of their descriptions."""
        return {
            name: [tensors[f"{name}.{i}"] for i in range(len(x))]
            if isinstance(x, list)
            else tensors.get(name, x)
            for name, x in self.arguments.items()
        }

    @property
    def label(self) -> str:
        subject = "" if self.op in PROGRAMS else str(next(iter(self.tensors.values()), ""))
        return " ".join(filter(None, (self.title, subject, *map("=".join, self.settings.items()))))

    def also_compiled(self, wanted: bool = True) -> "Workload":
        return replace(self, peers=(*self.peers, "compile")) if wanted else self


# Tenon runs these from C, as the examples of the same names. For the last, see from_python.py.
PROGRAMS = ("overhead", "resnet18", "gpt2", "llama", "python")


def random_size(draw: random.Random, low: int, high: int) -> int:
    return round(math.exp(draw.uniform(math.log(low), math.log(high))))


def streaming(op: str, x: Data, passes: float, title: str = "", **rest: object) -> Workload:
    title = title or " ".join([op, *(f"{name}={value}" for name, value in rest.items())])
    return Workload(title, op, {"input": x, **rest}, bytes=passes * x.bytes)


def add(x: Data) -> Workload:
    return streaming("add", x, 3, "add", other=x)


def add_row(x: Data) -> Workload:
    return streaming("add", x, 2, "add a row", other=Data(x.shape[-1:], x.dtype))


def transpose(x: Data) -> Workload:
    """A single row would be contiguous either way, and leave nothing to time."""
    rows, columns = x.shape
    return streaming("contiguous", Data((columns, max(rows, 2)), x.dtype, TRANSPOSED), 2)


def layer_norm(x: Data) -> Workload:
    row = Data(x.shape[-1:], x.dtype)
    return streaming(
        "layer_norm", x, 2, "layer_norm", normalized_shape=row.shape, weight=row, bias=row
    )


def batch_norm(x: Data, training: bool) -> Workload:
    channels = Data(x.shape[1:2], mean=1, std=0.1)
    vectors = dict.fromkeys(("running_mean", "running_var", "weight", "bias"), channels)
    title = "batch_norm " + ("training" if training else "eval")
    return streaming("batch_norm", x, 3 if training else 2, title, **vectors, training=training)


def product(op: str, size: int, dtype: str, **settings: str) -> Workload:
    matrix, bias = Data((size, size), dtype), Data((size,), dtype)
    arguments = {
        "matmul": {"input": matrix, "other": matrix},
        "addmm": {"input": bias, "mat1": matrix, "mat2": matrix},
        "linear": {"input": matrix, "weight": matrix, "bias": bias},
    }[op]
    return Workload(op, op, arguments, flops=2 * size**3, settings=settings)


def skinny(op: str, x: Data, columns: int) -> Workload:
    """A few rows times a large weight, whose reading is most of the work."""
    inner = x.shape[1]
    name, shape = ("weight", (columns, inner)) if op == "linear" else ("other", (inner, columns))
    weight = Data(shape, x.dtype)
    return Workload(f"{op} to {columns},", op, {"input": x, name: weight}, bytes=weight.bytes)


def convolution(
    x: Data, filters: int, window: int = 3, stride: int = 1, groups: int = 1
) -> Workload:
    """The padding keeps the image's size, if the stride does."""
    batch, channels, height, width = x.shape
    weight = replace(x, shape=(filters, channels // groups, window, window))
    steps = {"stride": stride, "padding": window // 2, "dilation": 1, "groups": groups}
    positions = batch * math.ceil(height / stride) * math.ceil(width / stride)
    kind = "" if groups == 1 else " depthwise" if groups == channels else f" in {groups} groups"
    return Workload(
        f"conv2d {window}x{window}/{stride}{kind} to {filters},",
        "conv2d",
        {"input": x, "weight": weight, "bias": None, **steps},
        flops=2 * positions * math.prod(weight.shape),
    )


def in_float(workload: Workload) -> Workload:
    """Accumulates as PyTorch's matmuls and convolutions do."""
    return replace(workload, settings=FLOAT_SUMS)


def copy(on_gpu: bool) -> Workload:
    """The ceiling of the memory-bound workloads."""
    return streaming("clone", Data((1 << (28 if on_gpu else 24),)), 2, "copy")


def cpu_memory(scale: int = 1) -> Iterator[Workload]:
    x, images = Data((4096 * scale, 4096)), Data((64 * scale, 64, 64, 64))
    yield from (add(x), transpose(x), streaming("gelu", x, 2), streaming("sum", x, 1))
    yield from (streaming("sum", x, 1, dim=dim) for dim in (1, 0))
    yield streaming("sum", replace(x, dtype="bfloat16"), 1, dim=1)
    yield from (streaming(op, x, 1, dim=1) for op in ("var", "argmax"))
    yield from (streaming(op, x, 2, dim=1) for op in ("cumsum", "softmax"))
    yield layer_norm(x)
    yield batch_norm(images, training=True)
    yield batch_norm(replace(images, order=CHANNELS_LAST), training=True)
    yield batch_norm(images, training=False)


def gpu_memory(scale: int = 1) -> Iterator[Workload]:
    for dtype in ("float32", "float16"):
        for batch, *image in ((128, 64, 112, 112), (256, 256, 28, 28), (256, 2048, 7, 7)):
            for order in (None, CHANNELS_LAST):
                images = Data((batch * scale, *image), dtype, order)
                is_middling = images.shape[1] == 256
                yield batch_norm(images, training=True).also_compiled(is_middling and scale == 1)
                if is_middling:
                    yield batch_norm(images, training=False)
    for dtype in ("float32", "bfloat16"):
        x = Data((16384 * scale, 8192), dtype)
        rows = {n: Data((math.prod(x.shape) // n, n), dtype) for n in (64, 1024, 8192, 131072)}
        yield from (add(x), add_row(x), streaming("gelu", x, 2), streaming("sum", x, 1))
        yield from (streaming(op, x, 1, dim=1) for op in ("sum", "argmax"))
        yield replace(streaming("cumsum", x, 2, dim=0), eager_drifts=dtype == "bfloat16")
        for workload in (
            transpose(x),
            streaming("sum", x, 1, dim=0),
            streaming("sum", rows[64], 1, dim=1),
            streaming("var", x, 1, dim=1),
            streaming("cumsum", x, 2, dim=1),
            *(streaming("softmax", rows[n], 2, dim=1) for n in (1024, 8192, 131072)),
            *(layer_norm(rows[n]) for n in (1024, 8192)),
        ):
            yield workload.also_compiled(dtype == "bfloat16" and scale == 1)


def gpu_huge() -> Iterator[Workload]:
    """Most have over 2^31 elements. In float32 two contenders would not fit the GPU."""
    return (each for each in gpu_memory(scale=21) if "float16" in each.label)


def middling_batch_norms() -> Iterator[Workload]:
    """A ResNet's layers at small batches, where a launch is a large part of the time."""
    for batch in (4, 16, 64):
        for image in ((64, 56, 56), (128, 28, 28), (256, 14, 14), (512, 7, 7)):
            yield batch_norm(Data((batch, *image), "float16"), training=True)


def cpu_products() -> Iterator[Workload]:
    yield replace(product("matmul", 2048, "float32"), peers=("dgemm",))
    yield replace(product("matmul", 2048, "float32", **FLOAT_SUMS), peers=("eager", "sgemm"))
    for order in (None, CHANNELS_LAST):
        yield in_float(convolution(Data((8, 128, 28, 28), order=order), 128))
        yield in_float(convolution(Data((8, 144, 56, 56), order=order), 144, groups=144))
    for inner, columns in ((768, 3072), (4096, 4096)):
        yield from (skinny("linear", Data((rows, inner)), columns) for rows in (1, 2, 4, 8))


def gpu_products() -> Iterator[Workload]:
    for op in ("matmul", "addmm", "linear"):
        yield from (product(op, 4096, dtype) for dtype in DTYPE_BYTES)
        yield product(op, 4096, "float32", matmul_tf32="true")
    for dtype in ("float32", "float16", "bfloat16"):
        for order in (None, CHANNELS_LAST):
            yield convolution(Data((128, 256, 28, 28), dtype, order), 256)


def wmma() -> Iterator[Workload]:
    """PyTorch's side of these is cuBLAS."""
    return (product("matmul", 4096, dtype, gemm="wmma") for dtype in ("float16", "bfloat16"))


def portable(on_gpu: bool) -> Iterator[Workload]:
    """What the profile costs, on the memory-bound workloads."""
    return map(in_portable, gpu_memory() if on_gpu else cpu_memory())


def portable_steps() -> Iterator[Workload]:
    """What the profile costs in the small ops of a transformer's layer, and in one long scan."""
    x, hidden = Data((4096, 2048)), Data((4096, 8192), "bfloat16")
    for workload in (
        streaming("to", x, 1.5, dtype="bfloat16"),
        streaming("to", replace(x, dtype="bfloat16"), 3, dtype="float32"),
        streaming("mean", x, 1, dim=1),
        streaming("rsqrt", replace(x, between=(1, 2)), 2),
        streaming("sin", x, 2),
        streaming("silu", hidden, 2),
        streaming("cumsum", Data((1, 1 << 24)), 2, dim=1),
    ):
        yield in_portable(workload)


def portable_products(on_gpu: bool) -> Iterator[Workload]:
    for dtype in ("float32", "bfloat16"):
        yield in_portable(product("matmul", 4096 if on_gpu else 2048, dtype, **FLOAT_SUMS))


def in_portable(workload: Workload) -> Workload:
    settings = {**workload.settings, "profile": "portable"}
    return replace(workload, settings=settings, peers=("native",))
