import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tenon
import torch
from torch import nn
from torch.nn import functional as f
from torch.optim.optimizer import _default_to_fused_or_foreach

H100 = tenon.Context("sim:h100")


def stepped(make_optimizer, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    start, *gradients = torch.randn(3, 500, generator=generator).to(dtype)

    def run():
        parameter = nn.Parameter(start.clone())
        optimizer = make_optimizer([parameter])
        for gradient in gradients:
            parameter.grad = gradient.clone()
            nn.utils.clip_grad_norm_(parameter, 5.0)
            optimizer.step()
        return parameter.detach()

    return run


def test_a_simulated_optimizer_takes_the_gpus_route():
    runs = {
        choice: stepped(lambda p, choice=choice: torch.optim.Adam(p, lr=1, foreach=choice))
        for choice in (None, True, False)
    }
    with tenon.simulate() as simulation:
        results = {choice: run() for choice, run in runs.items()}
    assert not simulation.uncovered
    assert torch.equal(results[None], results[True])
    assert not torch.equal(results[None], results[False])


def test_a_thread_outside_the_block_keeps_the_cpus_route():
    with ThreadPoolExecutor(1) as pool:
        entered = threading.Event()
        choice = pool.submit(
            lambda: entered.wait() and _default_to_fused_or_foreach([torch.ones(1)], False)
        )
        with tenon.simulate():
            entered.set()
            assert choice.result() == (False, False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_portable_steps_do_not_depend_on_the_list_route(name, dtype):
    kind, options = getattr(torch.optim, name), {"lr": 0.1, "weight_decay": 0.1}
    single, listed, fused = (
        stepped(lambda p, route=route: kind(p, **options, **route), dtype)
        for route in ({}, {"foreach": True}, {"fused": True})
    )
    with tenon.portable():
        results = single(), listed(), fused()
    assert torch.equal(results[0], results[1])
    if dtype == torch.float32:
        torch.testing.assert_close(results[0], single())
        torch.testing.assert_close(results[2], fused())


def test_a_gpu_divides_by_a_list_of_numbers_but_multiplies_by_one_numbers_reciprocal():
    x = torch.randn(1000)
    with tenon.simulate():
        by_list, by_number = torch._foreach_div([x], [3.0]), torch._foreach_div([x], 3.0)
        with_gaps = torch._foreach_div([x[::2]], [3.0])
    assert torch.equal(by_list[0], x / 3)
    assert torch.equal(by_number[0], x * (1 / 3))
    assert torch.equal(with_gaps[0], by_number[0][::2])


def test_a_list_that_is_refused_is_left_as_it_was():
    first, second = torch.ones(3), torch.ones(2)
    with tenon.portable(), pytest.raises(RuntimeError, match="size"):
        torch._foreach_mul_([first, second], [first * 3, first])
    assert first.tolist() == [1, 1, 1]


@pytest.mark.parametrize("is_fused", [False, True])
def test_the_gradient_scaler_skips_a_step_that_overflowed(is_fused):
    weight = nn.Parameter(torch.ones(2))
    optimizer = torch.optim.SGD([weight], lr=0.5, fused=is_fused)
    scaler = torch.amp.GradScaler("cpu", init_scale=8)
    with tenon.portable():
        for slope in (torch.inf, 3.0):
            optimizer.zero_grad()
            scaler.scale((weight * slope).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    assert (weight.tolist(), scaler.get_scale()) == ([-0.5, -0.5], 4)


def test_cross_entropy_under_autocast_takes_log_softmax_in_16_bits():
    logits, target = torch.randn(8, 300).bfloat16(), torch.randint(300, (8,))
    logs = tenon.log_softmax(logits, 1, context=H100).float()
    with tenon.simulate(autocast="bfloat16"):
        loss = f.cross_entropy(logits, target)
    assert torch.equal(loss, tenon.nll_loss(logs, target, context=H100))


@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_every_loss_and_its_gradient_are_portable(reduction):
    x, target = torch.rand(6, 4, 3, requires_grad=True), torch.rand(6, 4, 3)
    classes = torch.randint(4, (6, 3))
    losses = f.mse_loss, f.l1_loss, f.smooth_l1_loss, f.huber_loss, f.kl_div, f.cross_entropy
    losses += f.binary_cross_entropy, f.binary_cross_entropy_with_logits

    def run():
        values = [loss(x, target, reduction=reduction) for loss in losses]
        options = {"ignore_index": 1, "reduction": reduction, "label_smoothing": 0.1}
        values.append(f.cross_entropy(x, classes, target[0, :, 0], **options))
        return values, [torch.autograd.grad(value.sum(), x) for value in values]

    with tenon.portable():
        ours = run()
    torch.testing.assert_close(ours, run())


@pytest.mark.parametrize("fused", [False, True])
def test_a_step_on_lists_works_in_place(fused):
    """Copying each result over its tensor would double a step's traffic."""
    parameters = [nn.Parameter(torch.randn(size)) for size in ((3, 4), (5,))]
    optimizer = torch.optim.AdamW(parameters, fused=fused, foreach=not fused)
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    before = [parameter.detach().clone() for parameter in parameters]
    with torch.profiler.profile(acc_events=True) as profile, tenon.portable():
        optimizer.step()
    copies = [event for event in profile.events() if event.name == "aten::copy_"]
    assert not copies
    assert all((new < old).all() for new, old in zip(parameters, before, strict=True))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_first_power_of_a_squares_gradient_has_the_bits_of_any_power(dtype):
    x = torch.randint(256, (1 << 18,), dtype=torch.uint8).view(dtype)
    x[:3] = torch.tensor([-0.0, -torch.inf, -torch.nan])
    with tenon.portable():
        by_number, by_tensor = x.pow(1), x.pow(torch.ones_like(x))
    assert torch.equal(by_number.view(torch.uint8), by_tensor.view(torch.uint8))
