"""The ops that models and training steps call beside matmuls and norms."""

from collections.abc import Iterator, Sequence

from workloads import TRANSPOSED, Data, Result, Shape, Workload

VOCABULARY = 32000
ONE = Data((), mean=1, std=0)
# The parameters of one layer of Llama 3.2 1B, and of GPT-2.
LLAMA_LAYER = [(2048, 2048), (512, 2048)] * 2 + [(8192, 2048)] * 3 + [(2048,)] * 2
GPT2_LAYER = [(768, 2304), (768, 768), (768, 3072), (3072, 768), (2304,), (3072,)] + [(768,)] * 6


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
    some_rows = [indices((rows,), rows)]
    yield call("index", input=x, indices=some_rows)
    yield call("index_put", input=x, indices=some_rows, values=x, accumulate=True)
    yield call("any", input=Result(call("isnan", input=x)))
    yield call("all", input=Result(call("isfinite", input=x)), dim=1)


def losses(shape: Shape, tokens: int) -> Iterator[Workload]:
    x, unit, (rows, columns) = Data(shape), Data(shape, between=(0.1, 0.9)), shape
    yield call("cross_entropy", input=x, target=indices((rows,), columns))
    yield call("binary_cross_entropy", input=unit, target=unit)
    yield call("binary_cross_entropy_with_logits", input=x, target=unit)
    words = {"input": Data((tokens, VOCABULARY)), "target": indices((tokens,), VOCABULARY)}
    yield call("cross_entropy", **words)
    yield call("nll_loss", **words)
    yield call("nll_loss_backward", **words, grad_output=ONE, total_weight=ONE)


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


def image_gradients(batch: int) -> Iterator[Workload]:
    """Of ResNet's stem, an Inception block and Stable Diffusion's first stage."""
    x, halved = Data((batch, 64, 112, 112)), Data((batch, 64, 56, 56))
    window = {"kernel_size": (3, 3), "stride": (2, 2), "padding": (1, 1), "dilation": (1, 1)}
    maxima = Result(call("max_pool2d_with_indices", input=x, **window), 1)
    gradient = {"grad_output": halved, "input": x, **window, "ceil_mode": False}
    yield call("max_pool2d_with_indices_backward", **gradient, indices=maxima)
    x = Data((batch, 256, 35, 35))
    window = {"kernel_size": (3, 3), "stride": (1, 1), "padding": (1, 1)}
    counting = {"ceil_mode": False, "count_include_pad": True, "divisor_override": None}
    yield call("avg_pool2d_backward", grad_output=x, input=x, **window, **counting)
    x, ones = Data((batch // 4, 320, 64, 64)), Data((batch // 4, 32), mean=1, std=0.1)
    norm = {"mean": Data(ones.shape), "rstd": ones, "weight": Data((320,)), "num_groups": 32}
    yield call("native_group_norm_backward", grad_out=x, input=x, **norm)


def convolutions(batch: int) -> Iterator[Workload]:
    """Of R3D, DCGAN and U-Net."""
    clips, filters = Data((batch // 8, 128, 8, 28, 28)), Data((128, 128, 3, 3, 3), std=0.02)
    yield call("conv3d", input=clips, weight=filters, bias=None, stride=1, padding=1)
    for channels, side, window in ((256, 16, 4), (128, 56, 2)):
        x = Data((batch, channels, side, side))
        filters, bias = Data((channels, channels // 2, window, window)), Data((channels // 2,))
        steps = {"stride": 2, "padding": window // 2 - 1}
        yield call("conv_transpose2d", input=x, weight=filters, bias=bias, **steps)


def recurrent(steps: int, batch: int, width: int) -> Iterator[Workload]:
    x, state = Data((steps, batch, width)), Data((1, batch, width))
    for op, gates, rest in (("lstm", 4, {"cx": state}), ("gru", 3, {})):
        weight, bias = Data((gates * width, width), std=0.02), Data((gates * width,), std=0.02)
        yield call(op, input=x, hx=state, params=[weight, weight, bias, bias], **rest)


def transformers(tokens: int, width: int, experts: int, dtype: str) -> Iterator[Workload]:
    x, ones = Data((tokens, width), dtype), Data((tokens, 1), mean=1, std=0.01)
    norm = {"normalized_shape": (width,), "rstd": ones, "weight": Data((width,), dtype)}
    yield call("_fused_rms_norm_backward", grad_out=x, input=x, **norm)
    table = {"num_weights": VOCABULARY, "padding_idx": -1, "scale_grad_by_freq": False}
    words = indices((tokens,), VOCABULARY)
    yield call("embedding_dense_backward", grad_output=x, indices=words, **table)
    # PyTorch's CPU takes seconds over more than a few rows of float8.
    a = Data((tokens if dtype == "bfloat16" else 4, width), "float8_e4m3fn")
    b = Data((width, width), a.dtype, TRANSPOSED)
    yield call("_scaled_mm", input=a, mat2=b, scale_a=ONE, scale_b=ONE, out_dtype=dtype)
    share = tokens // experts
    ends = Result(call("arange", start=share, end=tokens + 1, step=share, dtype="int32"))
    weights = Data((experts, width, width // 2), dtype, order=(0, 2, 1))
    yield call("_grouped_mm", input=x, mat2=weights, offs=ends)


def distances(points: int) -> Iterator[Workload]:
    """Between embeddings, and between boxes as DETR matches them."""
    embeddings = Data((points, 128))
    yield call("cdist", x1=embeddings, x2=embeddings)
    yield call("cdist", "cdist p=1", x1=Data((points, 4)), x2=Data((256, 4)), p=1)


def optimizers(layer: Sequence[Shape]) -> Iterator[Workload]:
    """Fused steps, two of the `_foreach_` ops that make Adam's, and those of gradient clipping."""
    x = [Data(shape) for shape in layer]
    positive = [Data(shape, between=(0.1, 0.9)) for shape in layer]

    def for_each(op: str, foreach: str, *updates: str, **arguments: object) -> Workload:
        return Workload(f"{foreach} of a layer,", op, arguments, foreach=foreach, updates=updates)

    state = {"param": x, "grad": x, "exp_avg": x, "exp_avg_sq": positive, "step": [ONE] * len(x)}
    yield for_each("fused_adamw", "fused_adamw", "param", "exp_avg", "exp_avg_sq", **state)
    state = {"param": x, "grad": x, "momentum_buffer": x}
    yield for_each("fused_sgd", "fused_sgd", "param", "momentum_buffer", **state, momentum=0.9)
    yield for_each("lerp", "_foreach_lerp_", "input", input=x, end=x, weight=0.1)
    quotients = {"tensor1": x, "tensor2": positive, "value": -1e-3}
    yield for_each("addcdiv", "_foreach_addcdiv_", "input", input=x, **quotients)
    yield for_each("foreach_norm", "_foreach_norm", input=x)
    yield for_each("mul", "_foreach_mul_", "input", input=x, other=ONE)


def all_workloads(on_gpu: bool) -> Iterator[Workload]:
    shape, batch = ((8192, 4096), 64) if on_gpu else ((2048, 2048), 8)
    yield from elementwise(shape, "float32")
    yield from elementwise(shape, "bfloat16")
    yield from selection(shape)
    yield from losses(shape, 4096 if on_gpu else 256)
    yield from images(batch)
    yield from image_gradients(batch)
    yield from convolutions(batch)
    yield from recurrent(64, 64, 1024) if on_gpu else recurrent(32, 16, 512)
    yield from transformers(
        *((16384, 2048, 32, "bfloat16") if on_gpu else (1024, 768, 8, "float32"))
    )
    yield from distances(4096 if on_gpu else 1024)
    yield from optimizers(LLAMA_LAYER if on_gpu else GPT2_LAYER)
