"""Checks of the `cuda` device, which test_scripts.py runs in one process under `tenon simulate`.

It prints a JSON object with each check's traceback, or null where it passed.
"""

import copy
import io
import json
import pickle
import runpy
import sys
import threading
import traceback
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import pytest
import tenon
import torch
from tenon._torch.execution.process import remember_flags
from torch import nn
from torch.nn import functional as f
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

CUDA, CPU = torch.device("cuda:0"), torch.device("cpu")
H100 = tenon.Context("sim:h100")
MIXED = "Expected all tensors to be on the same device"


def rows():
    """A CPU and an H100 give them different sums."""
    return torch.randn(16, 3000, generator=torch.Generator().manual_seed(0))


def has_gpus_sums(sums):
    return sums.is_cuda and torch.equal(sums.cpu(), tenon.sum(rows(), 1, context=H100))


def check_every_spelling_of_the_device():
    x, on_gpu = rows(), torch.ones(1, device="cuda")
    moved = [
        *(x.to(device) for device in ("cuda", "cuda:0", 0, CUDA, on_gpu)),
        *(x.cuda(), x.cuda(0), x.cuda(non_blocking=True), x.pin_memory().cuda()),
        x.double().to(device="cuda", dtype=torch.float32),
        x.double().type_as(on_gpu),
        x.type(torch.cuda.FloatTensor),
        torch.tensor(x.numpy(), device="cuda"),
        torch.as_tensor(x, device="cuda"),
        torch.as_tensor(x.numpy(), device=0),
        on_gpu.new_tensor(x.tolist()),
        torch.cuda.FloatTensor(x.tolist()),
        torch.empty_like(x, device="cuda").copy_(x),
    ]
    for y in moved:
        assert (y.device, y.is_cpu, y.get_device(), type(y)) == (CUDA, False, 0, torch.Tensor)
        assert has_gpus_sums(y.sum(1))
    assert x.device == CPU and not has_gpus_sums(x.sum(1).cuda())
    assert on_gpu.cuda() is on_gpu and on_gpu.to("cuda") is on_gpu
    assert on_gpu.type() == "torch.cuda.FloatTensor"
    assert torch.zeros_like(on_gpu, device="cpu").is_cpu and on_gpu.to("meta").is_meta
    assert torch.tensor([on_gpu[0], on_gpu[0]]).is_cpu
    assert torch.tensor([1.0], device="cuda", requires_grad=True).is_leaf


def check_a_transfer_copies():
    x = torch.zeros(3)
    y = x.cuda()
    y.cpu().add_(1)
    x.add_(2)
    assert y.tolist() == [0, 0, 0]


def check_the_default_device():
    with torch.device("cuda"):
        assert nn.Linear(2, 2).weight.is_cuda and torch.ones(1, device="cpu").is_cpu
    torch.set_default_device("cuda")
    try:
        assert torch.get_default_device() == CUDA
        assert torch.arange(3).is_cuda and torch.tensor([1]).is_cuda
        with torch.device("cpu"):
            assert torch.ones(1).is_cpu
    finally:
        torch.set_default_device(None)
    assert torch.ones(1).is_cpu and torch.ones(1, device="cuda").is_cuda


def check_printing():
    x = torch.tensor([1.5, 2], device="cuda", requires_grad=True)
    assert f"{x}" == "tensor([1.5000, 2.0000], device='cuda:0', requires_grad=True)"
    assert str(x.half()) == (
        "tensor([1.5000, 2.0000], device='cuda:0', dtype=torch.float16,\n"
        "       grad_fn=<ToCopyBackward0>)"
    )
    assert repr(x.cpu()) == "tensor([1.5000, 2.0000], grad_fn=<ToCopyBackward0>)"
    assert f"{x.sum():.2f}" == "3.50"
    assert "device='cuda:0'" in repr(nn.Parameter(x.detach()))


def check_mistakes_fail_as_on_a_gpu():
    x, y = torch.ones(2, 2), torch.ones(2, 2, device="cuda")
    for mix in (torch.add, torch.matmul, torch.equal, lambda *both: torch.cat(both)):
        with pytest.raises(RuntimeError, match=MIXED):
            mix(x, y)
    with pytest.raises(RuntimeError, match=MIXED):
        nn.Embedding(2, 2).cuda()(x.long())
    with pytest.raises(RuntimeError, match=MIXED):
        x[y.long()]
    with pytest.raises(TypeError, match=r"Use Tensor\.cpu"):
        y.numpy()
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        x.to("cuda:1")
    with pytest.raises(RuntimeError, match="Expected a 'cuda' device type for generator"):
        torch.rand(1, device="cuda", generator=torch.Generator())
    assert y[x.long()].is_cuda and (y * x.sum()).is_cuda and y.numpy(force=True).sum() == 4


def check_a_cpus_single_value_is_a_number():
    x = rows().cuda()
    assert torch.equal(x / torch.tensor(255.0), x / 255)
    assert torch.equal((x / torch.tensor(255.0).cuda()).cpu(), rows() / 255)
    assert not torch.equal((x / 255).cpu(), rows() / 255)


def check_each_autocast_reaches_its_own_device():
    x = torch.randn(4, 8)

    def dtypes():
        return [(y @ y.t()).dtype for y in (x, x.cuda())]

    with torch.autocast("cuda"):
        assert dtypes() == [torch.float32, torch.float16]
        assert x.half().cuda().softmax(1).dtype == torch.float32
        assert not torch.is_autocast_enabled("cpu")
    with torch.autocast("cpu"):
        assert dtypes() == [torch.bfloat16, torch.float32]
    with torch.cuda.amp.autocast(dtype=torch.bfloat16):
        assert dtypes() == [torch.float32, torch.bfloat16]


def check_gradients_go_back_to_their_devices():
    x, number = rows().requires_grad_(), torch.tensor(2.0, requires_grad=True)
    y, bias = rows().cuda().requires_grad_(), torch.zeros(16, 1, device="cuda", requires_grad=True)
    on_cpu = torch.zeros(16, 1, requires_grad=True)
    loss = ((x.cuda() * number)[:, 1] + y[:, 2] + (bias * y).sum(1)).sum().cpu()
    (loss + (on_cpu * x)[:, :].sum()).backward()
    assert [z.grad.device for z in (x, number, y)] == [CPU, CPU, CUDA]
    assert has_gpus_sums(bias.grad[:, 0])
    assert torch.equal(on_cpu.grad[:, 0], rows().sum(1))


def check_code_in_a_backward_pass_sees_the_device():
    seen = []

    class Pair(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2, x * 3

        @staticmethod
        def backward(context, used, unused):
            seen.extend((used.device, unused.device))
            return used + torch.ones(2, device=used.device)

    x = torch.ones(2, device="cuda", requires_grad=True)
    x.register_hook(lambda gradient: seen.append(gradient.device))
    Pair.apply(x)[0].cpu().sum().backward()
    assert seen == [CUDA] * 3 and x.grad.tolist() == [2, 2]


def check_checkpointing_repeats_the_dropout():
    model = nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8), nn.Dropout(), nn.Linear(8, 8)).cuda()
    gradients = []
    for is_reentrant in (None, False, True):
        torch.manual_seed(0)
        x = torch.randn(4, 8, device="cuda", requires_grad=True)
        with torch.autocast("cuda"):
            y = (
                model(x)
                if is_reentrant is None
                else checkpoint(model, x, use_reentrant=is_reentrant)
            )
        y.sum().backward()
        gradients.append(x.grad)
    assert all(torch.equal(gradients[0], other) for other in gradients[1:])


def check_optimizers_keep_each_parameter_on_its_device():
    for options in ({}, {"foreach": True}, {"fused": True}):
        weights = [torch.ones(3, device=device, requires_grad=True) for device in ("cuda", "cpu")]
        optimizer = torch.optim.AdamW(weights, 0.5, weight_decay=0, **options)
        sum(weight.sum().cpu() for weight in weights).backward()
        assert nn.utils.clip_grad_norm_(weights, 1.0).is_cuda
        optimizer.step()
        for weight in weights:
            assert optimizer.state[weight]["exp_avg"].device == weight.device
            assert weight.tolist() == pytest.approx([0.5] * 3)


def check_a_scaler_skips_a_step_that_overflows():
    weight = torch.ones(2, device="cuda", requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], 1.0), torch.amp.GradScaler()
    for expected in (1, 0):
        optimizer.zero_grad()
        scaler.scale(weight.half().float().sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert weight.tolist() == [expected] * 2 and scaler.get_scale() == 32768


def check_modules_keep_tied_weights_and_copy():
    model = nn.Sequential(nn.Embedding(4, 2), nn.BatchNorm1d(2), nn.Linear(2, 4))
    model[2].weight = model[0].weight
    model.to(0, torch.float16)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other[2].weight is other[0].weight
        assert {x.device for x in other.state_dict().values()} == {CUDA}
        assert {x.device for x in other.cpu().state_dict().values()} == {CPU}
    assert model[0].weight.is_cuda
    assert nn.LazyLinear(2).cuda()(torch.ones(1, 3, device="cuda")).is_cuda


def check_saving_and_loading():
    file = io.BytesIO()
    torch.save([torch.ones(1), torch.ones(1, device="cuda")], file)
    for place, expected in (
        (None, [CPU, CUDA]),
        ("cpu", [CPU, CPU]),
        ("cuda", [CUDA, CUDA]),
        (lambda storage, _: storage.cuda(), [CUDA, CUDA]),
    ):
        file.seek(0)
        assert [x.device for x in torch.load(file, map_location=place)] == expected


def check_generators():
    def draw(**options):
        return torch.rand(3, device="cuda", **options).tolist()

    torch.manual_seed(5)
    on_cpu, state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = draw(), draw()
    assert first != second and torch.equal(torch.get_rng_state(), on_cpu)
    torch.cuda.set_rng_state(state)
    with torch.random.fork_rng():
        assert draw() == first
    own = torch.Generator(device="cuda").manual_seed(5)
    assert isinstance(own, torch.Generator) and own.device.type == "cuda"
    assert [draw(generator=own), draw(generator=copy.deepcopy(own))] == [first, second]
    assert draw() == first and torch.cuda.initial_seed() == 5
    torch.cuda.manual_seed(5)
    assert draw() == first


def check_the_rest_of_torch_cuda():
    assert torch.cuda.is_available() and torch.accelerator.is_available()
    assert torch.cuda.device_count() == 1 and torch.cuda.is_bf16_supported()
    assert "H100" in torch.cuda.get_device_name() and torch.cuda.get_device_capability() == (9, 0)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    stream, before = torch.cuda.Stream(), torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    start.record()
    with torch.cuda.device(0), torch.cuda.stream(stream):
        assert torch.cuda.current_stream() == stream != torch.cuda.default_stream()
        torch.empty(1000, device="cuda").record_stream(stream)
    end.record()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    assert start.elapsed_time(end) > 0 and "Allocated memory" in torch.cuda.memory_summary()
    assert torch.cuda.memory_allocated() <= before == torch.cuda.max_memory_allocated() - 4096


def check_attention_obeys_sdpa_kernel():
    x = rows()[:, :2048].reshape(1, 4, 128, 64).bfloat16()
    for name, backend in (("flash", SDPBackend.FLASH_ATTENTION), ("math", SDPBackend.MATH)):
        context = tenon.Context("sim:h100", attention=name)
        with sdpa_kernel(backend):
            found = f.scaled_dot_product_attention(*[x.cuda()] * 3)
        assert torch.equal(
            found.cpu(), tenon.scaled_dot_product_attention(x, x, x, context=context)
        )


def check_packed_sequences():
    x, lstm = torch.randn(5, 2, 3, device="cuda"), nn.LSTM(3, 4).cuda()
    packed = nn.utils.rnn.pack_padded_sequence(x, torch.tensor([3, 5]), enforce_sorted=False)
    y, lengths = nn.utils.rnn.pad_packed_sequence(lstm(packed)[0])
    y.sum().backward()
    assert (y.device, lstm.weight_ih_l0.grad.device, lengths.device) == (CUDA, CUDA, CPU)


def check_threads_loaders_and_transforms():
    found = []
    thread = threading.Thread(target=lambda: found.append(rows().cuda().sum(1)))
    thread.start()
    thread.join()
    (batch,) = torch.utils.data.DataLoader(rows(), 16, pin_memory=True)
    assert batch.is_pinned() and not rows().is_pinned()
    found.append(torch.vmap(torch.sum)(batch.cuda()))
    with torch.inference_mode():
        found.append(batch.cuda().sum(1))
    found.append(torch.jit.trace(lambda x: x.sum(1), batch)(batch.cuda()))
    assert all(map(has_gpus_sums, found))
    assert torch.func.grad(torch.sum)(batch.cuda()).is_cuda


def check_what_cannot_be_simulated_says_so():
    compiled = torch.compile(lambda x: x.sum(1), backend="eager")
    assert torch.equal(compiled(rows()), rows().sum(1))
    with pytest.raises(tenon.Error, match=r"cannot simulate torch\.compile"):
        compiled(rows().cuda())
    with pytest.raises(tenon.Error, match="cannot simulate a CUDA graph"):
        torch.cuda.CUDAGraph()
    with pytest.raises(tenon.Error, match="cannot simulate another library's use"):
        torch.from_dlpack(rows().cuda())
    library = torch.library.Library("extension", "DEF")
    library.define("kernel(Tensor x) -> Tensor")
    library.impl("kernel", torch.clone, "CUDA")
    with pytest.raises(tenon.Error, match=r"cannot simulate extension\.kernel"):
        torch.ops.extension.kernel(rows().cuda())


def check_a_draw_that_is_not_modelled_spoils_those_after_it():
    """test_scripts.py looks for these in the summary."""
    x = torch.ones(1, 1, 4, 8, device="cuda")
    f.scaled_dot_product_attention(x, x, x, dropout_p=0.5)
    torch.cuda.set_rng_state(torch.cuda.get_rng_state())
    assert torch.randperm(4, device="cuda").sort().values.tolist() == [0, 1, 2, 3]
    torch.manual_seed(0)


def check_the_reproducers():
    """Each prints what an H100 printed."""
    scripts = sorted(Path(__file__).parents[2].glob("tests/pytorch/scripts/*.py"))
    assert len(scripts) >= 10
    for script in scripts:
        with ExitStack() as stack:
            stack.callback(remember_flags())
            stack.callback(torch.set_default_device, None)
            stack.callback(torch.set_printoptions, profile="default")
            printed = stack.enter_context(redirect_stdout(io.StringIO()))
            runpy.run_path(str(script), run_name="__main__")
        assert printed.getvalue() == script.with_suffix(".h100.txt").read_text(), script


def outcome(check):
    try:
        return check()
    except (Exception, pytest.fail.Exception):
        return traceback.format_exc()


if __name__ == "__main__":
    checks = {name: value for name, value in globals().items() if name.startswith("check_")}
    json.dump({name: outcome(check) for name, check in checks.items()}, sys.stdout)
