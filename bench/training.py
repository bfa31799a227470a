"""The ops that models and training steps call beside matmuls and norms."""

from collections.abc import Iterator

from workloads import Data, Shape, Workload


def call(op: str, title: str = "", /, **arguments: object) -> Workload:
    return Workload(title or op, op, arguments)


def indices(shape: Shape, bound: int) -> Data:
    return Data(shape, "int64", between=(0, bound - 0.5))


def elementwise(shape: Shape, dtype: str) -> Iterator[Workload]:
    x, unit = Data(shape, dtype), Data(shape, dtype, between=(0.1, 0.9))
    for op in ("sin", "atan", "expm1", "floor", "isnan", "elu", "hardswish", "softplus", "mish"):
        yield call(op, input=x)
    for op in ("log1p", "erfinv", "reciprocal"):
        yield call(op, input=unit)
    yield call("lerp", input=x, end=x, weight=0.1)
    yield call("addcdiv", input=x, tensor1=x, tensor2=unit)
    yield call("gelu_backward", grad_output=x, input=x)
    yield call("silu_backward", grad_output=x, input=x)
    yield call("tanh_backward", grad_output=x, output=unit)
    yield call("threshold_backward", grad_output=x, input=x, threshold=0)
    yield call("mse_loss", input=x, target=x)


def selection(shape: Shape) -> Iterator[Workload]:
    x, (rows, columns) = Data(shape), shape
    yield call("sort", input=x, dim=1)
    yield call("topk", input=x, k=50)
    yield call("topk", "topk of experts", input=Data((8 * rows, 64)), k=8)
    yield call("max", input=x, dim=1)
    yield call("cumprod", input=Data(shape, mean=1, std=0.01), dim=1)
    yield call("triu", input=x)
    yield call("gather", input=x, dim=1, index=indices(shape, columns))
    yield call("scatter_add", input=x, dim=1, index=indices(shape, columns), src=x)
    yield call("index_add", input=x, dim=0, index=indices((rows,), rows), source=x)
    table = {"num_weights": rows, "padding_idx": -1, "scale_grad_by_freq": False}
    yield call("embedding_dense_backward", grad_output=x, indices=indices((rows,), rows), **table)
    yield call("cross_entropy", input=x, target=indices((rows,), columns))


def images(batch: int) -> Iterator[Workload]:
    x, halved = Data((batch, 64, 56, 56)), Data((batch, 64, 28, 28))
    yield call("pad", "pad reflect", input=x, pad=(1, 1, 1, 1), mode="reflect")
    yield call("max_pool2d_with_indices", input=x, kernel_size=(2, 2))
    window = {"kernel_size": (2, 2), "stride": (2, 2), "padding": (0, 0), "ceil_mode": False}
    counting = {"count_include_pad": True, "divisor_override": None}
    yield call("avg_pool2d_backward", grad_output=halved, input=x, **window, **counting)
    for mode in ("nearest", "bilinear", "bicubic"):
        sizes = {"size": (56, 56), "scale_factor": None}
        yield call("interpolate", f"interpolate {mode}", input=halved, **sizes, mode=mode)


def all_workloads(on_gpu: bool) -> Iterator[Workload]:
    shape = (8192, 4096) if on_gpu else (2048, 2048)
    yield from elementwise(shape, "float32")
    yield from elementwise(shape, "bfloat16")
    yield from selection(shape)
    yield from images(64 if on_gpu else 8)
