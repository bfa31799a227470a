"""What a block decides for one call must hold for every later call of the same signature."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import tenon
import torch
from tenon._torch.blocks.takeover import Takeover
from tenon._torch.execution import recipes
from torch import nn
from torch.nn import functional as f
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")

ON_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
BLOCKS = [
    pytest.param(tenon.portable, "cpu", id="portable"),
    pytest.param(lambda: tenon.invariant("h100"), "cpu", id="simulated"),
    pytest.param(tenon.invariant, "cuda", id="invariant", marks=ON_GPU),
]

# Each takes two tensors of one shape, and a number from 1 on.
CALLS = {
    "the same tensor twice, and then two": lambda x, y, n: x * (x if n == 1 else y),
    "numbers": lambda x, y, n: (torch.add(x, y, alpha=n), x / n, x + n / 3, x.pow(n + 0.5)),
    "words": lambda x, y, n: f.gelu(x, approximate="tanh" if n % 2 else "none"),
    "dims": lambda x, y, n: (x.mean(n % 2), x.sum([n % 2], keepdim=n > 1), x.softmax(n % 2)),
    "in place": lambda x, y, n: x.clone().add_(y, alpha=n).mul_(y.float()).lerp_(y, 0.3),
    "overlapping": lambda x, y, n: x.clone()[1:].add_(x[:-1]),
    "conversions": lambda x, y, n: (x.to(torch.float16 if n % 2 else torch.float64), x.int()),
    "a layout": lambda x, y, n: x.t().to(torch.float16, memory_format=torch.contiguous_format),
    "copies": lambda x, y, n: x.half().copy_(y if n == 1 else y[:1]),
    "negated lazily": lambda x, y, n: x.half().copy_(y if n == 1 else torch._neg_view(y)),
    "integers": lambda x, y, n: (x.long() * n, x.long() / n, x.long() * (n + 0.5), x > y),
    "ties": lambda x, y, n: (x.round().argmax(1), x.round().max(1), x.round().topk(n), x.max()),
    "writes": lambda x, y, n: x.clone().index_copy_(0, x.new_tensor([0, n - 1]).long(), y[:2]),
    "NaNs": lambda x, y, n: (x * -math.nan).relu(),
    "layers": lambda x, y, n: (
        f.linear(x.t()[None], y.t(), y[0]),
        f.linear(x, y[0]),
        f.linear(x[0], y, y[:, 0]),
        f.layer_norm(x, x.shape[1:], y[0], y[1], 0.1 * n),
        f.rms_norm(x, x.shape[1:], y[0]),
        x.log_softmax(1, dtype=torch.float32),
    ),
    "attention": lambda x, y, n: f.scaled_dot_product_attention(
        x[None, None], y[None, None], y[None, None], (x @ y.t() > 0), scale=0.1 * n
    ),
}


@contextmanager
def without_quick_route():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipes, "_ways", {})
        patch.setattr(recipes, "_decide", lambda call: recipes.Way())
        yield


def bits(results):
    return [
        (x.dtype, x.shape, x.stride(), x.contiguous().view(-1).view(torch.uint8).tolist())
        for x in tree_leaves(results)
    ]


@pytest.mark.parametrize(("block", "device"), BLOCKS)
@pytest.mark.parametrize("name", CALLS)
def test_it_has_the_bits_and_strides_of_the_general_way(name, block, device):
    inputs = [
        (*torch.randn(2, 4 + n, 8 * n).to(device, dtype), n)
        for dtype in (torch.float32, torch.bfloat16)
        for n in (1, 2, 3)
    ]
    with without_quick_route(), block():
        expected = [CALLS[name](*arguments) for arguments in inputs]
    with block():
        results = [CALLS[name](*arguments) for arguments in inputs]
    assert bits(results) == bits(expected)


@pytest.fixture
def handled(monkeypatch):
    """The names of the calls that take the general way."""
    names, handle = [], Takeover.handle
    monkeypatch.setattr(
        Takeover, "handle", lambda self, call: names.append(call.name) or handle(self, call)
    )
    return names


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_transformer_layer_takes_it_throughout(handled, mode):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).bfloat16().eval()
    x = torch.randn(2, 5, 16).bfloat16()
    with mode(), tenon.invariant("h100") as run:
        layer(x)
    assert not handled and run.fidelity.total() == 9  # 4 linears, 2 adds, 2 norms, attention


def test_results_are_pytorchs_own_tensors():
    x = torch.ones(4)
    with tenon.portable():
        result = x + x
        version = result._version
        assert result.mul_(2) is result and result._version == version + 1
    assert result.resize_(100)[:4].tolist() == [4] * 4


def test_a_mistake_gets_pytorchs_error_after_a_call_of_its_signature_has_worked():
    x = torch.ones(2, 2)
    with tenon.portable():
        f.linear(x, x)
        x.clone().add_(x)
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            f.linear(x, torch.ones(2, 3))
        with pytest.raises(RuntimeError, match="doesn't match the broadcast shape"):
            x[:1].clone().add_(x)


def test_gradients_and_autocast_still_get_the_route():
    x, weight = torch.randn(3, 8), torch.randn(4, 8)
    with tenon.portable():
        assert f.linear(x, weight).grad_fn is None
        assert f.linear(x, weight.clone().requires_grad_()).grad_fn is not None
        with torch.autocast("cpu", torch.bfloat16):
            assert f.linear(x, weight).dtype == torch.bfloat16
        with torch.autograd.forward_ad.dual_level():
            dual = f.linear(torch.autograd.forward_ad.make_dual(x, x), weight)
            assert torch.equal(*torch.autograd.forward_ad.unpack_dual(dual))


def test_a_mode_inside_the_block_sees_the_calls():
    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    seen, x = [], torch.randn(3, 300)
    with tenon.portable():
        expected = f.linear(x, x)
        with Spy():
            assert torch.equal(f.linear(x, x), expected)
    assert torch.ops.aten.mm.default in seen


def test_tf32_can_be_switched_inside_the_block():
    x = torch.randn(8, 64)
    with tenon.invariant("h100"):
        plain = f.linear(x, x)
        torch.backends.cuda.matmul.allow_tf32 = True
        rounded = f.linear(x, x)
        torch.backends.cuda.matmul.allow_tf32 = False
        assert torch.equal(f.linear(x, x), plain) and not torch.equal(rounded, plain)


def test_threads_share_its_decisions():
    def work(n):
        return all((torch.full((n, 999), 1.0 * n) * n).mean() == n * n for _ in range(50))

    with tenon.portable(), ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 9)))


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="needs TorchScript")
def test_layers_can_be_scripted_inside_the_block():
    layer, x = nn.MultiheadAttention(8, 2).eval(), torch.randn(3, 1, 8)
    with tenon.portable(), torch.no_grad():
        expected = layer.forward(x, x, x)[0]
        assert torch.equal(torch.jit.script(layer)(x, x, x)[0], expected)
