"""Machine files from Python. For calibration, the simulator of a file stands in for a GPU."""

import pytest
import tenon
import torch
from tenon._machines import NEAREST_ROW, Choice, MachineFile, MachineWriter, Stretch
from tenon._torch.execution.process import remember_flags
from torch import nn
from torch.nn import functional

H100 = MachineFile().gpu
OTHER_GPU = H100 | {
    "model": "Another GPU",
    "compute_capability": "86",
    "processors": "84",
    "tensor_core.float16": "8,24,-132",
    "tensor_core.bfloat16": "8,24,-132",
    "tensor_core.tf32": "4,24,-132",
}
SPLIT = Choice("slices=4 slice_multiple=64", "a split-K kernel")


def library_call(function, *args, device="sim:h100"):
    kernels = []
    function(*args, context=tenon.Context(device, tracer=kernels.append, skip_library_calls=True))
    (call,) = (kernel.library_call for kernel in kernels if kernel.library_call)
    return call


def write(path, gpu, *rows):
    """Each row is a library call, and the stretches of its last dim."""
    writer = MachineWriter(gpu)
    for call, *stretches in rows:
        writer.add_row(call.kind, call.dims[:-1], stretches)
    writer.save(path)
    return path


def simulated(gpu, function, *args):
    with tenon.simulate(gpu) as block, torch.no_grad():
        return function(*args), set(block.fidelity)


@pytest.fixture
def layer():
    return torch.randn(64, 512), torch.randn(24, 512)


@pytest.fixture
def splitting(tmp_path, layer):
    """A GPU that splits the layer's K up to 16 rows."""
    stretches = Stretch(1, 16, SPLIT), Stretch(64, 99, Choice("", "a plain kernel"), "ends")
    call = library_call(tenon.linear, *layer)
    return write(tmp_path / "Split.tenon", OTHER_GPU, (call, *stretches))


def test_a_files_choices_decide_the_bits_and_the_label(splitting, layer):
    x, weight = layer
    few, label = simulated(splitting, functional.linear, x[:2], weight)
    many, _ = simulated(str(splitting), functional.linear, x, weight)
    context = tenon.Context("sim:a100", plan={"slices": 4, "slice_multiple": 64})
    assert torch.equal(few, torch.from_dlpack(tenon.linear(x[:2], weight, context=context)))
    assert not torch.equal(few, many[:2])
    assert label == {"verified"}
    assert simulated(splitting, functional.linear, x.repeat(2, 1)[:70], weight)[1] == {"assumed"}
    assert simulated(splitting, torch.sum, x)[1] == {"assumed"}


def test_explain_names_the_kernel(splitting, layer):
    x, weight = layer
    answer = tenon.explain(functional.linear, x[:1], weight, b=splitting)
    sentence = "cuBLAS splits K four ways at 1 row, and not at 64"
    assert sentence in str(answer)
    assert sentence in answer.html()
    assert answer.as_dict()["a"]["library_kernels"] == []
    assert answer.as_dict()["b"]["library_kernels"] == [
        {"library": "cuBLAS", "kernel": SPLIT.kernel, "source": "measured", "summary": sentence}
    ]
    report = tenon.explain(lambda x: functional.linear(x, weight).relu(), x[:1], b=splitting)
    assert sentence in " ".join(str(report).split())
    summary = library_call(tenon.linear, x, weight, device=f"sim:{splitting}").summary
    assert summary == "cuBLAS does not split K at 64 rows, and splits it four ways at 16"


def test_a_predictor_computes_its_features(tmp_path):
    below, above = Choice("", "below"), Choice("slices=2", "above")
    writer = MachineWriter()
    writer.add_row("kind", [100], [Stretch(1, 4, below), Stretch(50, 60, above)])
    tree = 0, 7, (1, 2, below, above), NEAREST_ROW
    writer.set_predictor("kind", ["ceil_div(d0, 16) * d1 % 10", "alignment(d0)"], [tree])
    writer.save(tmp_path / "trees.tenon")
    calls = {(18, 1): below, (20, 1): above, (18, 4): below, (18, 49): above}
    for dims, choice in calls.items():
        assert MachineFile(tmp_path / "trees.tenon").look_up("kind", dims) == (choice, "predicted")
    with pytest.raises(tenon.Error, match="cannot hold 'd2'"):
        writer.set_predictor("kind", ["d2"], [below])


def test_files_of_other_gpus_are_not_merged(tmp_path, splitting):
    with pytest.raises(tenon.Error, match=r"h100\.tenon: .* model is"):
        tenon.merge_machines([splitting, write(tmp_path / "h100.tenon", H100)], splitting)
    assert MachineFile(splitting).gpu["model"] == "Another GPU"


def test_calibration_recovers_a_gpus_plans(tmp_path):
    model = nn.Sequential(nn.Linear(512, 300), nn.Dropout(), nn.Linear(300, 8)).bfloat16()
    x = torch.randn(3, 512).bfloat16()
    first = library_call(tenon.linear, x, model[0].weight.detach(), model[0].bias.detach())
    hidden = Choice("tensor_core=8 slices=4 slice_multiple=64", "hidden")
    gpu = write(tmp_path / "gpu.tenon", OTHER_GPU, (first, Stretch(3, 3, hidden)))

    def step(model, x, *, scale):
        (model(x).square().sum() * scale).backward()

    state = torch.get_rng_state()
    result = tenon.calibrate(step, model, x, tmp_path / "found.tenon", on=gpu, scale=2)
    assert torch.equal(state, torch.get_rng_state())
    assert model[0].weight.grad is None
    assert [call.fit for call in result.calls] == ["exact"] * 5
    assert "slices=4" in result.calls[0].plan
    assert result.gpu["tensor_core.bfloat16"] == "8,24,-132"
    assert result.gpu["tensor_core.tf32"] == "4,24,-132"
    found, labels = simulated(result.path, model[0], x)
    assert torch.equal(found, simulated(gpu, model[0], x)[0])
    assert labels == {"verified"}


def test_a_call_that_no_plan_fits_is_listed_and_labelled(tmp_path):
    x, weight = torch.randn(2, 200), torch.randn(4, 200)
    strange = Choice("slices=3 dealt=37 lanes=5 lane_run=3", "no search finds this")
    row = library_call(tenon.linear, x, weight), Stretch(2, 2, strange)
    gpu = write(tmp_path / "gpu.tenon", OTHER_GPU, row)
    result = tenon.calibrate(functional.linear, x, weight, path=tmp_path / "found.tenon", on=gpu)
    assert [call.call for call in result.unfit] == ["mm(float32[2, 200], float32[200, 4])"]
    assert "no plan fits" in str(result)
    assert simulated(result.path, functional.linear, x, weight)[1] == {"approximate"}


def test_calibration_says_what_it_needs(tmp_path):
    with pytest.raises(TypeError, match="path of a machine file"):
        tenon.calibrate(torch.sum, torch.ones(2))
    with pytest.raises(tenon.Error, match="not on 'cpu'"):
        tenon.calibrate(torch.sum, torch.ones(2), tmp_path / "x.tenon", on="cpu")


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_calibration_covers_convolutions_and_their_gradients(tmp_path, layout):
    model = nn.Sequential(nn.Conv2d(16, 12, 3), nn.ConvTranspose2d(12, 8, 2, groups=2)).half()
    model, x = model.to(memory_format=layout), torch.randn(3, 16, 6, 6).half()
    gpu = write(tmp_path / "gpu.tenon", H100)
    step = lambda model, x: model(x).sum().backward()  # noqa: E731
    result = tenon.calibrate(step, model, x, tmp_path / "found.tenon", on=gpu)
    assert len(result.calls) == 5
    assert not result.unfit


def test_calibration_finds_attentions_blocks(tmp_path):
    qkv = torch.randn(3, 1, 2, 150, 16).half().unbind()
    attend = functional.scaled_dot_product_attention
    call = library_call(tenon.scaled_dot_product_attention, *qkv)
    row = call, Stretch(150, 150, Choice("key_block=32", "short blocks"))
    gpu = write(tmp_path / "gpu.tenon", H100 | {"processors": "114"}, row)
    result = tenon.calibrate(attend, *qkv, tmp_path / "found.tenon", on=gpu)
    found, labels = simulated(result.path, attend, *qkv)
    assert torch.equal(found, simulated(gpu, attend, *qkv)[0])
    assert not torch.equal(found, simulated("h100", attend, *qkv)[0])
    assert labels == {"verified"}


def test_a_run_leaves_pytorchs_late_preference_for_cudnn(monkeypatch):
    first, promoted = torch._C._get_sdp_priority_order(), [3, 1, 2, 0]
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    restore = remember_flags()
    try:
        torch._C._set_sdp_priority_order(promoted)  # as the first call on an H100 does
        restore()
        assert torch._C._get_sdp_priority_order()[:4] == promoted
    finally:
        torch._C._set_sdp_priority_order(first)


@pytest.mark.parametrize(
    ("gpu", "source"),
    [
        (H100, "measured"),
        (H100 | {"model": "NVIDIA H200"}, "predicted"),
        (H100 | {"cublas": "130200"}, "predicted"),
        (OTHER_GPU, "unknown"),
    ],
)
def test_other_calls_come_from_the_shipped_file_as_far_as_it_applies(tmp_path, gpu, source):
    x, weight = torch.empty(1, 4096).bfloat16(), torch.empty(4096, 4096, dtype=torch.bfloat16)
    device = f"sim:{write(tmp_path / 'empty.tenon', gpu)}"
    assert library_call(tenon.linear, x, weight, device=device).source == source
