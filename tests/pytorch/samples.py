"""Calls to compare, as (Tenon's op, PyTorch's function, its arguments, its keywords).

They are PyTorch's own OpInfo samples. Backward ops that have none get them from their forward op's.
"""

import copy
import re

import samples_resample
import samples_training
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
FUNCTIONAL = "nn.functional."

# Tenon's name for an OpInfo's op, where it is not the OpInfo's own without its module.
RENAMED = {
    "nn.functional.logsigmoid": "log_sigmoid",
    "nn.functional.unfold": "im2col",
    "sgn": "sign",
    "linalg.vector_norm": "vector_norm",
}
# Dtype conversions are methods there.
CONVERSIONS = {
    "double": torch.float64,
    "float": torch.float32,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "long": torch.int64,
    "int": torch.int32,
    "short": torch.int16,
    "char": torch.int8,
    "byte": torch.uint8,
    "bool": torch.bool,
}


def to(input, dtype):
    return input.to(dtype)


def direct(info, name, sample):
    yield name, info.op, (sample.input, *sample.args), sample.kwargs


def by_overload(info, name, sample):
    """Tenon has an op for each overload of max, min and median."""
    if info.variant_test_name != "binary":
        has_dim = sample.args or "dim" in sample.kwargs
        whole, along = ("median", "median_dim") if name == "median" else (f"a{name}", name)
        yield from direct(info, along if has_dim else whole, sample)


def conversion(info, name, sample):
    yield "to", to, (sample.input, CONVERSIONS[info.name]), {}


def log_softmax_backward(info, name, sample):
    gradient, (output, *rest) = sample.input, sample.args
    arguments = (gradient, output.log_softmax(rest[0]), *rest)
    yield "_log_softmax_backward_data", aten._log_softmax_backward_data, arguments, {}


def layer_norm_backward(info, name, sample):
    x, (shape, weight, bias, eps) = sample.input, sample.args
    y, mean, rstd = torch.native_layer_norm(x, shape, weight, bias, eps)
    mask = [True, weight is not None, bias is not None]
    arguments = (torch.randn_like(y), x, shape, mean, rstd, weight, bias, mask)
    yield "native_layer_norm_backward", aten.native_layer_norm_backward, arguments, {}


def batch_norm_with_statistics(x, mean, var, weight, bias, *rest):
    return torch.native_batch_norm(x, weight, bias, mean, var, *rest)


def batch_norm_backward(info, name, sample):
    # Samples share their running statistics, which must go on agreeing with the saved ones.
    x, args = sample.input, copy.deepcopy(sample.args)
    weight, _, mean, var, training, _, eps = args
    if x.numel() > 0:
        y, *saved = torch.native_batch_norm(x, *args)
        mask = [True, weight is not None, weight is not None]
        arguments = (torch.randn_like(y), x, weight, mean, var, *saved, training, eps, mask)
        for op in ("native_batch_norm_backward", "batch_norm_backward"):
            yield op, aten.native_batch_norm_backward, arguments, {}
        reordered = (x, *copy.deepcopy((mean, var)), *args[:2], *args[4:])
        yield "batch_norm_with_statistics", batch_norm_with_statistics, reordered, {}


def convolution_backward(info, name, sample):
    x, weight, given = sample.input, sample.args[0], sample.kwargs
    if (
        x.dim() != weight.dim()
        or not x.is_floating_point()
        or isinstance(given.get("padding"), str)
    ):
        return
    y = info.op(x, *sample.args, **given)
    stride, padding, dilation, output_padding = (
        list(torch.nn.modules.utils._ntuple(x.dim() - 2)(given.get(key, default)))
        for key, default in (("stride", 1), ("padding", 0), ("dilation", 1), ("output_padding", 0))
    )
    window = (
        stride,
        padding,
        dilation,
        "transpose" in name,
        output_padding,
        given.get("groups", 1),
    )
    yield "convolution", aten.convolution, (x, weight, [*sample.args, None][1], *window), {}
    arguments = (torch.randn_like(y), x, weight, [y.shape[1]], *window, [True] * 3)
    yield "convolution_backward", aten.convolution_backward, arguments, {}


def max_pool(info, name, sample):
    given = dict(sample.kwargs)
    suffix = "_with_indices" * given.pop("return_indices", False)
    yield name + suffix, getattr(torch.nn.functional, name + suffix), (sample.input,), given


class Recorder(TorchDispatchMode):
    """Keeps the calls of the ATen ops whose names match a pattern."""

    def __init__(self, pattern):
        super().__init__()
        self.pattern, self.calls = pattern, []

    def __torch_dispatch__(self, function, types, args, kwargs=None):
        if re.search(self.pattern, (op := function.overloadpacket).__name__):
            self.calls.append((op.__name__, op, args, kwargs or {}))
        return function(*args, **kwargs or {})


def backward_calls(info, sample, pattern):
    """Those that autograd makes."""
    if not sample.input.is_floating_point() or sample.input.numel() == 0:
        return []
    y = info.op(sample.input.detach().requires_grad_(), *sample.args, **sample.kwargs)
    y = y[0] if isinstance(y, tuple) else y
    with Recorder(pattern) as recorder:
        y.backward(torch.randn_like(y))
    return tree_map_only(torch.Tensor, torch.Tensor.detach, recorder.calls)


def pool_backward(info, name, sample):
    is_repeat = not sample.kwargs.get("return_indices", True)
    yield from [] if is_repeat else backward_calls(info, sample, "pool|col2im")


def pad_backward(info, name, sample):
    for op, *call in backward_calls(info, sample, "d_backward"):
        yield re.sub(r"\dd_", "_", op), *call


def embedding_backward(info, name, sample):
    if "max_norm" not in sample.kwargs:  # which would change the weight in place
        yield from backward_calls(info, sample, "embedding_dense_backward")


def advanced_index(info, name, sample):
    with Recorder("index") as recorder:
        info.op(sample.input, *sample.args)
    yield from (call for call in recorder.calls if call[0] == "index")


POOLS = ("avg", "adaptive_avg", "adaptive_max", "max")


def activation_backward(info, name, sample):
    """The calls that autograd makes for the sample, and the one that prelu is made of."""
    with Recorder("_prelu_kernel") as recorder:
        info.op(sample.input, *sample.args, **sample.kwargs)
    yield from recorder.calls
    for op, function, args, kwargs in backward_calls(info, sample, "_backward$"):
        yield op, *in_tenons_order(op, function, args), kwargs


def in_tenons_order(op, function, args):
    if op == "elu_backward":
        return lambda dy, x, *rest: function(dy, *rest, x), (args[0], args[-1], *args[1:-1])
    if op == "log_sigmoid_backward":
        return lambda dy, x: function(dy, x, aten.log_sigmoid_forward(x)[1]), args[:2]
    return function, args


ACTIVATIONS = """relu threshold hardtanh leaky_relu prelu elu selu celu hardsigmoid hardswish
    sigmoid tanh silu gelu glu softplus mish log_sigmoid"""

DERIVED = {
    "im2col": pool_backward,
    **dict.fromkeys(ACTIVATIONS.split(), activation_backward),
    **samples_training.DERIVED,
    "_softmax_backward_data": log_softmax_backward,
    "pad": pad_backward,
    "embedding": embedding_backward,
    "native_layer_norm": layer_norm_backward,
    **samples_resample.DERIVED,
    "native_batch_norm": batch_norm_backward,
    **{f"conv{kind}{n}d": convolution_backward for kind in ("", "_transpose") for n in (1, 2, 3)},
    **{f"{kind}_pool{n}d": pool_backward for kind in POOLS for n in (2, 3)},
}


def from_opinfo(ops, device, dtype):
    for info in op_db:
        name = RENAMED.get(info.name, info.name.removeprefix(FUNCTIONAL))
        if name == "max_pool2d_with_indices_backward":
            continue  # its samples are those of max_pool2d, from which pool_backward makes calls
        if info.name in CONVERSIONS:
            makers = [conversion]
        elif name == "__getitem__":
            makers = [advanced_index]
        elif name in ("max", "min", "median"):
            makers = [by_overload]
        elif name == "interpolate":
            makers = [samples_resample.from_interpolate]
        elif name in ops and name not in ("to", "normal", "uniform"):
            own = max_pool if name in ("max_pool1d", "max_pool2d", "max_pool3d") else direct
            makers = [own, *filter(None, [DERIVED.get(name)])]
        else:
            continue
        if info.supports_dtype(dtype, device):
            for sample in info.sample_inputs(device, dtype):
                for make in makers:
                    yield from make(info, name, sample)


def recurrent(device, dtype):
    """With PyTorch's functions given Tenon's arguments."""

    def as_in_pytorch(op):
        def function(input, hx, params, has_biases, num_layers, bidirectional, cx=None):
            states = hx if cx is None else (hx, cx)
            options = has_biases, num_layers, 0.0, False, bidirectional, False
            return getattr(torch, op)(input, states, params, *options)

        return function

    for op, kind in (("lstm", "LSTM"), ("gru", "GRU"), ("rnn_tanh", "RNN"), ("rnn_relu", "RNN")):
        layer = getattr(torch.nn, kind)(7, 5, 2, bidirectional=True, device=device, dtype=dtype)
        x, hx, cx = (torch.randn(4, 3, size, device=device, dtype=dtype) for size in (7, 5, 5))
        args = x, hx, [weight.detach() for weight in layer.parameters()], True, 2, True
        yield op, as_in_pytorch(op), args, {"cx": cx} if op == "lstm" else {}


def without_opinfo(device, dtype):
    yield from samples_training.steps(device, dtype)
    if dtype.is_floating_point:
        yield from recurrent(device, dtype)
    if dtype == torch.int8:
        for m, k, n in ((17, 8, 8), (32, 264, 40), (100, 64, 136)):
            a, b = (torch.randint(-128, 128, s, device=device).char() for s in ((m, k), (n, k)))
            yield "_int_mm", torch._int_mm, (a, b.t()), {}
    if dtype in (torch.bfloat16, torch.float16, torch.float32):
        a, b = (torch.randn(s, device=device, dtype=dtype) for s in ((40, 64), (3, 32, 64)))
        ends = torch.tensor([8, 8, 40], device=device, dtype=torch.int32)
        yield "_grouped_mm", torch._grouped_mm, (a, b.mT), {"offs": ends}
        yield "_grouped_mm", torch._grouped_mm, (a.t(), a), {"offs": ends}
        yield "_grouped_mm", torch._grouped_mm, (b, b.mT), {}
        quantised = (30 * b[0]).clamp(-128, 127).char(), b[1, :, 0] / 30
        yield "_weight_int8pack_mm", torch._weight_int8pack_mm, (a, *quantised), {}
        a, b = ((2 * x).round().to(torch.float8_e4m3fn) for x in (a, b[0]))
        scales = torch.tensor(0.5, device=device), torch.tensor(4.0, device=device)
        yield "_scaled_mm", torch._scaled_mm, (a, b.t(), *scales), {"out_dtype": dtype}
