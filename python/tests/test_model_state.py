"""Explaining and recording change nothing of the caller's."""

import copy
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import tenon
import torch
from tenon._torch.subjects.subject import Subject
from torch import nn

matmul = torch.backends.cuda.matmul
steps_taken = 0


@pytest.fixture(params=["explain", "record"])
def run(request, tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def record(*args, **kwargs):
        return tenon.record(*args, folder=next(folders), b="sim:h100", **kwargs)

    return tenon.explain if request.param == "explain" else record


@dataclass(slots=True)
class Cache:
    keys: torch.Tensor
    lengths: list[int]


class Decoder(nn.Linear):
    def forward(self, x, cache):
        cache.keys = torch.cat([cache.keys, super().forward(x)])
        cache.lengths.append(len(cache.keys))
        return cache.keys.sum(0)


@pytest.mark.parametrize("is_given", [True, False])
def test_a_cache_does_not_grow(run, is_given):
    model, x, keys = Decoder(300, 8), torch.randn(1, 300), torch.randn(5, 8)
    cache = Cache(keys, [5])
    report = run(model, x, cache=cache) if is_given else run(lambda x: model(x, cache), x)
    assert report.ops[1].case().arguments["input"].shape == (6, 8)
    assert cache.keys is keys and cache.lengths == [5]


def test_a_cache_goes_to_the_other_device_as_a_copy():
    cache = Cache(torch.randn(5, 8), [5])
    subject = Subject.of(Decoder(300, 8), (torch.randn(1, 300), cache), {})
    moved = subject.on(torch.device("meta"))
    assert moved.function(*moved.args).is_meta
    assert cache.keys.is_cpu and cache.lengths == [5]
    assert subject.on(torch.device("cpu")).args[1] is cache


def test_rebound_weights_an_optimiser_and_counters_are_put_back(run):
    model, rng = nn.Linear(32, 8), np.random.default_rng(0)
    optimiser = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.5)
    before = copy.deepcopy((model.state_dict(), optimiser.state_dict(), rng.bit_generator.state))

    def step(x):
        global steps_taken
        model(x * rng.random()).square().mean().backward()
        optimiser.step()
        scheduler.step()
        model.weight.data = model.weight.data[:4] * 2
        model.bias.requires_grad_(False)
        model.eval()
        steps_taken += 1

    run(step, torch.randn(4, 32))
    torch.testing.assert_close(model.state_dict(), before[0], rtol=0, atol=0)
    assert (optimiser.state_dict(), rng.bit_generator.state, steps_taken) == (*before[1:], 0)
    assert model.training and model.bias.requires_grad and model.weight.grad is None


def test_an_argument_keeps_its_shape_and_stays_a_leaf(run):
    weight, x = torch.ones(3, requires_grad=True), torch.randn(2, 3)
    before = x.clone()
    run(lambda x: x.add_(1).t_().resize_(4, 3).fill_(2).mul_(weight).sum(1), x)
    assert torch.equal(x, before) and x.stride() == (3, 1) and not x.requires_grad


def test_the_callers_graph_can_still_go_backward(run):
    source, model = torch.randn(4, 8, requires_grad=True), nn.Linear(8, 8)
    hidden = source.exp()
    pending = model(hidden).sum()

    def step(x):
        model(x.relu_()).sum().backward()
        with torch.no_grad():
            model.weight.mul_(2)

    run(step, hidden)
    assert source.grad is None
    pending.backward()
    torch.testing.assert_close(source.grad, hidden * model.weight.sum(0))


def test_hooks_that_the_function_registers_do_not_pile_up(run):
    weight = torch.ones(3, requires_grad=True)

    def step(x):
        weight.register_hook(lambda gradient: gradient * 2)
        (x * weight).sum().backward()

    run(step, torch.ones(3))
    weight.sum().backward()
    assert weight.grad.tolist() == [1, 1, 1]


def test_a_lazy_module_stays_lazy(run):
    model = nn.LazyLinear(4)
    run(model, torch.randn(2, 300))
    assert model.has_uninitialized_params()
    assert model(torch.randn(2, 7)).shape == (2, 4)


def test_lent_weights_are_not_taken_for_a_modules_own(run):
    class Holder:
        model = nn.Linear(300, 4, bias=False)

    weight = Holder.model.weight
    run(
        lambda w, x: torch.func.functional_call(Holder.model, {"weight": w}, x) * 2,
        weight + 1,
        weight + 2,
    )
    assert Holder.model.weight is weight


def test_flags_that_the_function_sets_count_and_are_put_back(run):
    def function(x):
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.enable_flash_sdp(False)
        torch.set_grad_enabled(False)
        torch.set_default_dtype(torch.float64)
        return x @ x

    assert "tf32" in str(run(function, torch.randn(64, 64)))
    assert torch.get_float32_matmul_precision() == "highest"
    assert torch.backends.cudnn.allow_tf32 and torch.backends.cuda.flash_sdp_enabled()
    assert torch.is_grad_enabled() and torch.get_default_dtype() == torch.float32


def test_flags_keep_the_state_that_their_getters_hide(run):
    matmul.allow_bf16_reduced_precision_reduction = (False, False)
    torch.backends.fp32_precision = "tf32"
    run(nn.Linear(64, 8).half(), torch.randn(4, 64).half())
    run(nn.Linear(64, 64), torch.randn(4, 64))
    torch.backends.fp32_precision = "ieee"
    assert matmul.fp32_precision == "ieee"
    assert not matmul.allow_bf16_reduced_precision_reduction_split_k


def test_a_call_is_fetched_under_the_flags_of_its_report():
    report = tenon.explain(nn.Conv2d(64, 8, 3), torch.randn(1, 64, 8, 8))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert report.ops[0].explain().causes[0] == "tf32"


# torch.compiler.reset() imports code of PyTorch's own that warns of this.
@pytest.mark.filterwarnings("ignore:`torch.jit.script_method`:DeprecationWarning")
def test_a_compiled_function_is_still_compiled_afterwards(run):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    compiled, x = torch.compile(lambda x: (x * x).sum(1), backend=backend), torch.randn(4, 900)
    run(compiled, x)
    compiled(x)
    assert len(graphs) == 1
