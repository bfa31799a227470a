"""What `portable` and `simulate` share: ordinary programs, and threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest
import tenon
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as f
from torch.nn.attention.flex_attention import flex_attention
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils.checkpoint import checkpoint

blocks = pytest.mark.parametrize("block", [tenon.portable, tenon.simulate])
pytestmark = pytest.mark.filterwarnings("ignore:Tenon lacks these", "ignore:.*torch.jit.script")


def layer(x):
    x = f.linear(f.rms_norm(x, [6], x[0, 0]).transpose(0, 1), x[0, :6], x[1, 0])
    x = f.scaled_dot_product_attention(x, x, x, is_causal=True)
    return f.softmax(x, -1, dtype=torch.float64).exp()


def gradient(function, x):
    x = x.clone().requires_grad_()
    function(x).square().sum().backward()
    return x.grad


def tangent(x):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x.flip(0))
        return forward_ad.unpack_dual(layer(dual * x + x) @ x[0, 0].double()).tangent


PROGRAMS = {
    "checkpoint": lambda x: gradient(lambda x: checkpoint(layer, x, use_reentrant=False), x),
    "reentrant": lambda x: gradient(lambda x: checkpoint(layer, x, use_reentrant=True), x),
    "grad": torch.func.grad(lambda x: layer(x).square().sum()),
    "vjp": lambda x: torch.func.vjp(layer, x)[1](x.double().transpose(0, 1)),
    "vmap": lambda x: torch.vmap(layer)(torch.stack([x, -x])),
    "vmap of grad": lambda x: torch.vmap(PROGRAMS["grad"])(torch.stack([x, -x])),
    "jvp": lambda x: torch.func.jvp(layer, (x,), (x.flip(0),)),
    "hessian": lambda x: torch.func.hessian(lambda v: f.rms_norm(v, [6])[0])(x[0, 0]),
    "forward AD": tangent,
    "resize_": lambda x: x.exp().resize_(1000)[: x.numel()],
    "script": lambda x: torch.jit.script(layer)(x),
    "cond": lambda x: torch.cond(x.sum() > 0, lambda y: y.exp(), lambda y: y * 3, (x,)),
}


@blocks
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_ordinary_program_works(block, name):
    x = torch.randn(3, 7, 6)
    with block():
        result = PROGRAMS[name](x)
    torch.testing.assert_close(result, PROGRAMS[name](x), rtol=1e-3, atol=1e-4)


@blocks
@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_recomputes_the_same_bits(block, is_reentrant):
    x = torch.randn(3, 7, 6).bfloat16()
    with block():
        recomputed = gradient(lambda x: checkpoint(layer, x, use_reentrant=is_reentrant), x)
        assert torch.equal(recomputed, gradient(layer, x))


@blocks
def test_scripted_and_compiled_code_has_the_bits_of_plain_code(block):
    graphs = []
    model = nn.Sequential(nn.Linear(300, 40), nn.RMSNorm(40)).half()
    x = torch.randn(5, 3, 300).half().transpose(0, 1)
    scripted = torch.jit.script(model)
    compiled = torch.compile(lambda x: model(x), backend=lambda g, _: graphs.append(g) or g)
    with block():
        for function in (scripted, scripted, scripted, compiled):
            assert torch.equal(function(x), model(x))
    assert not graphs
    compiled(x)
    assert graphs


@blocks
@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_gets_a_clear_message(block):
    x = torch.randn(1, 1, 16, 16)
    with pytest.raises(tenon.Error, match="inside flex_attention"), block():
        flex_attention(x, x, x)


def test_overlapping_blocks_leave_the_process_as_it_was():
    entered, may_leave, start = threading.Event(), threading.Event(), threading.Thread.start

    def other():
        with tenon.portable():
            entered.set()
            may_leave.wait(60)

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(other)
        entered.wait(60)
        assert torch.backends.cuda.flash_sdp_enabled()
        torch.ones(1).digamma()  # this thread is in no block
        with tenon.portable():
            may_leave.set()
            waiting.result()
    assert torch.backends.cuda.flash_sdp_enabled()
    assert not is_in_torch_dispatch_mode()
    assert threading.Thread.start is start


@blocks
def test_work_that_is_started_in_a_block_runs_in_it(block):
    x, results = torch.randn(16, 3000), []
    outside = x.sum(1)
    with ThreadPoolExecutor(1) as old:
        old.submit(int).result()
        with block() as run:
            inside = x.sum(1)
            new, pool = ThreadPoolExecutor(1), ThreadPool(1)
            thread = threading.Thread(target=lambda: results.append(x.sum(1)))
            thread.start()
            thread.join()
            results += [executor.submit(x.sum, 1).result() for executor in (old, new)]
            results += pool.map(x.sum, [1])
        with new, pool:
            later = [new.submit(x.sum, 1).result(), pool.apply(x.sum, [1])]
    assert not torch.equal(inside, outside)
    assert run.fidelity.total() == 5
    assert all(torch.equal(result, inside) for result in results)
    assert all(torch.equal(result, outside) for result in later)
