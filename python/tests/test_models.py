"""Reports on whole models, and recordings."""

import copy
import json
import random
import shutil
import weakref
from pathlib import Path

import pytest
import tenon
import torch
from tenon import _progress
from torch import nn

STORED = Path(__file__).parent / "recording-1"


def distance(a, b):
    return ((a.double() - b.double()).norm() / a.double().norm()).item()


def test_the_report_names_tf32_and_its_figures_are_those_of_real_runs(convnet, images):
    report = tenon.explain(convnet.eval(), images)
    with tenon.simulate("h100"):
        on_gpu = convnet(images)
    with tenon.simulate("h100", conv_tf32=False):
        without_tf32 = convnet(images)
    assert (report.verdict, report.cause, report.coverage) == ("rounding", "tf32", 1)
    assert report.ranked[0].module == "3"
    assert report.gap.relative == pytest.approx(distance(convnet(images), on_gpu))
    assert report.advice.line == "torch.backends.cudnn.allow_tf32 = False"
    assert report.advice.gap.relative == pytest.approx(distance(convnet(images), without_tf32))
    assert report.advice.line in str(report)
    assert "<polyline" in report.html()


def test_added_error_is_told_from_inherited():
    def function(x):
        return x.sum(1)[::2].mul_(3)

    total, product = tenon.explain(function, torch.randn(64, 2000)).ops
    assert (total.added.differing > 0, total.inherited.differing) == (True, 0)
    assert (product.added.differing, product.inherited.differing > 0) == (0, True)
    assert product.total == product.inherited


def test_a_training_step_is_followed_backward_and_leaves_no_trace(convnet, images):
    optimiser = torch.optim.SGD(convnet.parameters(), lr=0.1)
    convnet[0].weight.grad = torch.ones_like(convnet[0].weight)
    convnet.register_forward_hook(lambda module, *_: setattr(module, "seen", random.random()))

    def step(x):
        convnet(x.mul_(2)).square().mean().backward()
        optimiser.step()

    before = copy.deepcopy((convnet.state_dict(), images, torch.get_rng_state()))
    python_state = random.getstate()
    report = tenon.explain(step, images)
    torch.testing.assert_close(
        (convnet.state_dict(), images, torch.get_rng_state()), before, rtol=0, atol=0
    )
    assert (random.getstate(), hasattr(convnet, "seen")) == (python_state, False)
    assert torch.equal(convnet[0].weight.grad, torch.ones_like(convnet[0].weight))
    assert convnet[3].weight.grad is None

    backward = {(step.module, step.op) for step in report.ops if step.backward}
    assert {
        ("3", "convolution_backward"),
        ("1", "native_batch_norm_backward"),
        ("6", "mm"),
    } <= backward
    assert 0 < report.gap.relative < 0.01  # so both sides had one dropout mask


def test_a_model_that_fails_is_left_as_it_was(convnet, images):
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        tenon.explain(convnet, torch.randn(2, 3, 9, 9))
    assert convnet[1].num_batches_tracked == 0
    assert not convnet[1].running_mean.any()


def test_ops_that_tenon_lacks_are_listed():
    report = tenon.explain(lambda x: x.sum(1).lgamma().relu() * 2, torch.randn(64, 500))
    assert (report.uncovered, report.unrounded) == ({"lgamma": 1}, {"relu": 1})
    assert report.coverage == pytest.approx(32064 / 32128)
    assert "left to PyTorch: lgamma (1)" in str(report)
    assert report.gap.differing
    with pytest.raises(tenon.Error, match="lacks lgamma"):
        report.ops[1].case()


def test_under_autocast_each_side_has_its_own_casts():
    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            return (x @ x.t()).div(8).softmax(1).float()

    x = torch.randn(16, 8)
    with tenon.simulate():
        on_gpu = function(x)
    report = tenon.explain(function, x)
    assert report.gap.relative == pytest.approx(distance(function(x), on_gpu))
    assert report.notes


def test_sixteen_bit_transformers_are_followed_through_attention_and_back():
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True).bfloat16()
    report = tenon.explain(
        lambda m, x: m(x).square().sum().backward(), layer, torch.randn(2, 9, 32).bfloat16()
    )
    assert {"attention", "native_layer_norm_backward"} <= {s.op for s in report.ops if s.added}
    assert report.advice.line.startswith("model.float()")


def test_no_more_tensors_are_alive_in_a_deeper_model(monkeypatch):
    from tenon._torch.explaining.shadows import Shadows

    made, peaks = weakref.WeakSet(), []
    original = Shadows.for_writing

    def counted(self, tensor):
        shadow = original(self, tensor)
        made.update([shadow.untyped_storage(), tensor.untyped_storage()])
        peaks[-1] = max(peaks[-1], len(made))
        return shadow

    monkeypatch.setattr(Shadows, "for_writing", counted)
    for depth in (3, 30):
        peaks.append(0)
        tenon.explain(nn.Sequential(*(nn.LayerNorm(64) for _ in range(depth))), torch.randn(4, 64))
    assert 0 < peaks[1] == peaks[0]


def test_any_call_can_be_saved_as_a_case(convnet, images, tmp_path):
    step = tenon.explain(convnet, images).ranked[0]
    step.save(tmp_path / "case.safetensors")
    case = tenon.Case.load(tmp_path / "case.safetensors")
    ours = torch.from_dlpack(case.run("sim:h100")["0"])
    theirs = convnet[3](torch.from_dlpack(case.arguments["input"]))
    assert distance(theirs, ours) == pytest.approx(step.added.relative)
    assert tenon.explain(tmp_path / "case.safetensors").causes[0] == "tf32"


def test_progress_shows_on_long_runs_only(convnet, images, capsys, monkeypatch):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 1e9)
    tenon.explain(convnet, images)
    assert not capsys.readouterr().err
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    tenon.explain(convnet, images)
    assert "tenon: comparing the sides" in capsys.readouterr().err


def test_a_recording_gives_the_same_report_without_the_model(convnet, images, tmp_path):
    live = tenon.record(convnet, images, tmp_path / "new" / "run", b="sim:h100")
    (tmp_path / "new" / "run").rename(tmp_path / "moved")
    stored = tenon.explain(tmp_path / "moved")
    assert (stored.ops, stored.gap, stored.advice) == (live.ops, live.gap, live.advice)
    assert stored.cause == "tf32"
    assert torch.__version__ in stored.notes[0]
    assert not tenon.explain(tmp_path / "moved", a="sim:h100").ranked


def test_pytorchs_own_results_can_be_recorded(convnet, images, tmp_path):
    tenon.record(convnet, images, folder=tmp_path, b="cpu")
    report = tenon.explain(tmp_path, a="sim:h100")
    assert {step.fidelity for step in report.ops} == {"observed"}
    assert (report.coverage, report.cause) == (1, "tf32")


def test_recording_overwrites_nothing_and_leaves_no_half(convnet, images, tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    with pytest.raises(tenon.Error, match="new or empty"):
        tenon.record(convnet, images, tmp_path, b="cpu")
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        tenon.record(convnet, torch.randn(2, 3, 9, 9), tmp_path / "run", b="cpu")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_stored_recording_of_format_1_opens_whole():
    report = tenon.explain(STORED)
    assert [(step.module, step.op) for step in report.ops] == [
        ("0", "addmm"),
        ("1", "native_layer_norm"),
    ]
    assert (report.cause, report.advice.line[:26]) == ("tf32", "torch.backends.cuda.matmul")
    assert not tenon.explain(STORED, a="sim:h100").ranked


def edited(folder, change):
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    manifest = json.loads((folder / "recording.json").read_text())
    change(manifest)
    (folder / "recording.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda manifest: manifest.update(tenon_recording=2), "of format 2"),
        (lambda manifest: manifest.pop("ops"), "damaged"),
        (lambda manifest: manifest["ops"][0].update(added=[1]), "damaged"),
    ],
)
def test_a_damaged_recording_is_refused(tmp_path, change, words):
    with pytest.raises(tenon.Error, match=words):
        tenon.explain(edited(tmp_path, change))


def test_text_from_a_recording_stays_text(tmp_path):
    name = "<script>\x1b[2J"
    report = tenon.explain(
        edited(tmp_path, lambda manifest: manifest["ops"][0].update(module=name))
    )
    assert "<script>?[2J" in str(report)
    assert "<script>" not in report.html()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_can_be_side_b(convnet, images, tmp_path):
    report = tenon.record(convnet.eval(), images, tmp_path)
    real = copy.deepcopy(convnet).cuda()(images.cuda()).cpu()
    assert report.gap.relative == pytest.approx(distance(convnet(images), real))
    assert report.coverage == 1
    assert tenon.explain(tmp_path).ops == report.ops
    assert tenon.sum(images.cuda()).is_cuda
