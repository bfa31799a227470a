"""Two runs on one side: sound variants, planted bugs, and the forms that a run can take."""

import copy
import json
import sys

import numpy as np
import pytest
import tenon
import torch
from tenon.__main__ import main
from torch import nn
from torch.nn import functional

H100 = "sim:h100"


@pytest.fixture
def mlp():
    return nn.Sequential(nn.Linear(256, 64), nn.LayerNorm(64), nn.GELU(), nn.Linear(64, 64)).eval()


@pytest.fixture
def x():
    return torch.randn(16, 256)


def answer(report):
    return report.verdict, report.cause, report.first and (report.first.module, report.first.op)


def edited(model, edit):
    other = copy.deepcopy(model)
    with torch.no_grad():
        edit(other)
    return other


def test_a_row_of_a_batch_is_lined_up_and_the_cause_proved(mlp, x):
    runs = lambda: mlp(x)[5:6], lambda: mlp(x[5:6])
    report = tenon.compare(*runs, on=H100)
    assert answer(report) == ("rounding", "order", ("0", "addmm"))
    assert report.divergence.proved and report.first.explain().proved
    with tenon.simulate("h100"):
        a, b = (run().detach() for run in runs)
    assert report.gap.differing == (a != b).sum() > 0
    assert all(step.total.differing for step in report.ops)
    assert report.advice.gap.relative < report.gap.relative / 4


def test_the_portable_profile_leaves_no_gap(mlp, x):
    report = tenon.compare(lambda: mlp(x)[:1], lambda: mlp(x[:1]), on="cpu,profile=portable")
    assert answer(report) == ("identical", None, None)


def test_a_gap_that_a_later_rounding_hides_is_mentioned(mlp, x):
    report = tenon.compare(lambda: mlp(x)[:1].bfloat16(), lambda: mlp(x[:1]).bfloat16(), on=H100)
    assert not report.gap.differing and report.first is None
    assert "Calls that differ without changing these results: 4." in str(report)


def test_another_dtype_is_the_cause_and_the_wider_run_is_closer(mlp, x):
    narrow = edited(mlp, nn.Module.bfloat16)
    report = tenon.compare(lambda: narrow(x.bfloat16()), lambda: mlp(x))
    assert answer(report) == ("rounding", "dtype", ("0", "addmm"))
    assert report.closer == "b"


def test_one_wrong_weight_is_found_under_the_noise_of_bfloat16(mlp, x):
    other = edited(mlp, lambda model: model[3].weight[1, 2].add_(0.01)).bfloat16()
    report = tenon.compare(lambda: mlp(x), lambda: other(x.bfloat16()))
    assert answer(report) == ("fault", "inputs", ("3", "addmm"))
    assert "differs in 1 of its 4096 elements" in " ".join(str(report).split())


def test_another_setting_is_named(mlp, x):
    other = edited(mlp, lambda model: setattr(model[1], "eps", 1e-3))
    report = tenon.compare(lambda: mlp(x), lambda: other(x))
    assert answer(report) == ("fault", "inputs", ("1", "native_layer_norm"))
    assert "eps=0.001" in str(report)


def test_a_batch_in_training_mode_is_a_fault_that_eval_cures(convnet, images):
    convnet[4].eval()
    report = tenon.compare(lambda: convnet(images)[:1], lambda: convnet(images[:1]))
    assert answer(report) == ("fault", "inputs", ("1", "native_batch_norm"))
    assert report.advice.line == "convnet.eval()"
    assert convnet.training and convnet[1].num_batches_tracked == 0


def test_a_fused_layer_is_lined_up_with_its_parts():
    layer, x = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True).eval(), torch.randn(3, 7, 32)
    report = tenon.compare(lambda: layer(x), torch.no_grad()(lambda: layer(x)))
    assert answer(report) == ("rounding", "formula", ("", "_transformer_encoder_layer_fwd"))


def test_an_overflow_in_one_run_is_a_matter_of_range(x):
    big = x * 50
    report = tenon.compare(lambda: big.softmax(1), lambda: big.exp() / big.exp().sum(1, True))
    assert (report.verdict, report.cause) == ("range", "overflow")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (lambda x: x.argmax(1), lambda x: x.argmin(1)),
        (lambda x: x.argmax(1), lambda x: x.argmax(1) + 1),
        (lambda x: x > 0, lambda x: x > 0.5),
        (lambda x: x.round().topk(2).indices, lambda x: x.round().topk(2, largest=False).indices),
        (lambda x: x.var(1), lambda x: (x - x.mean(1, True)).square().mean(1)),
        (lambda x: x.exp()[1], lambda x: x[2].exp()),
        (lambda x: x.exp(), lambda x: np.exp2(x.numpy())),
    ],
)
def test_runs_that_compute_other_things_are_a_fault(x, a, b):
    assert tenon.compare(lambda: a(x), lambda: b(x)).verdict == "fault"


def test_labels_that_rounding_tips_are_no_fault(mlp):
    x = torch.randn(2000, 256)
    report = tenon.compare(
        lambda: mlp(x).argmax(1), torch.autocast("cpu")(lambda: mlp(x).argmax(1))
    )
    assert (report.verdict, report.cause) == ("rounding", "dtype")
    assert report.gap.differing


def test_what_follows_a_tipped_choice_is_unknown():
    scores, table = torch.randn(500, 64), torch.randn(64, 8)
    report = tenon.compare(
        lambda: table[scores.argmax(1)].sin(), lambda: table[scores.bfloat16().argmax(1)].sin()
    )
    assert report.verdict == "unknown"
    assert "tips a choice in argmax" in str(report)


def test_a_run_that_cannot_be_lined_up_is_judged_by_its_results(x):
    centred = x.flatten() - x.mean()  # so that the sum is all rounding errors
    report = tenon.compare(centred.sum, lambda: centred.numpy().cumsum()[-1])
    assert answer(report) == ("rounding", None, None)
    assert "cannot be lined up" in str(report)


@pytest.fixture
def train(mlp, x):
    def train(steps=4, parts=1, clears=4, autocast=False, **options):
        optimizer = torch.optim.AdamW(mlp.parameters(), **options)
        for step in range(steps):
            if step < clears:
                optimizer.zero_grad()
            for part in x.chunk(parts):
                with torch.autocast("cpu", enabled=autocast):
                    loss = functional.mse_loss(mlp(part), part[:, :64])
                (loss / parts).backward()
            optimizer.step()

    return train


@pytest.mark.parametrize("variant", [{"fused": True}, {"parts": 4}, {"autocast": True}])
def test_sound_training_drifts_by_rounding(mlp, train, variant):
    before = mlp[0].weight.clone()
    report = tenon.compare(lambda: train(2), lambda: train(2, **variant))
    assert report.verdict == "rounding"
    assert len(report.drift.gaps) == 2 and 0 < report.drift.gaps[-1] < 0.01
    assert torch.equal(mlp[0].weight, before)


def test_the_step_at_which_training_goes_wrong_is_found(train):
    report = tenon.compare(train, lambda: train(clears=2))
    assert (report.verdict, report.drift.step) == ("fault", 2)


def test_the_last_update_counts_though_no_gradient_shows_it(train):
    assert tenon.compare(lambda: train(1), lambda: train(1, weight_decay=1)).verdict == "fault"


def gated(x):
    return functional.silu(x * 3 + 1) * x


def compiled_as(kernel):
    """Compiled code that runs `kernel`, which spares the tests a C++ compiler."""
    torch.compiler.reset()
    return torch.compile(gated, backend=lambda *_: lambda x: (kernel(x),))


def test_compiled_code_that_drops_roundings_is_proved_to(x):
    x, compiled = x.bfloat16(), compiled_as(lambda x: gated(x.float()).bfloat16())
    report = tenon.compare(lambda: gated(x), lambda: compiled(x))
    assert answer(report) == ("rounding", "dtype", ("", "mul"))
    assert report.divergence.proved and report.closer == "b"
    assert tenon.compare(lambda: gated(x), lambda: compiled(x), on=H100).verdict == "unknown"


def test_miscompiled_code_is_a_fault(x):
    compiled = compiled_as(lambda x: gated(x) * 1.01)
    assert tenon.compare(lambda: gated(x), lambda: compiled(x)).verdict == "fault"


def test_saved_results_are_held_to_the_function(mlp, x, tmp_path):
    with tenon.simulate("h100"):
        theirs = mlp(x).detach()
    np.save(tmp_path / "y.npy", theirs)

    def verdict(saved):
        return tenon.compare(lambda: mlp(x), saved).verdict

    assert verdict(tmp_path / "y.npy") == "rounding"
    assert verdict(theirs * 1.01) == "fault"
    assert verdict(theirs.bfloat16().float()) == "unknown"
    assert tenon.compare(theirs, theirs * 1.01).verdict == "unknown"


@pytest.fixture
def record(tmp_path):
    def record(function, x, on="cpu"):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        tenon.record(function, x, folder, b=on)
        return folder

    return record


def test_recordings_are_compared_call_by_call(mlp, x, record):
    batch, other = record(mlp, x, H100), edited(mlp, lambda model: model[3].bias.add_(0.01))
    alone = tenon.compare(batch, record(mlp, x[:1], H100))
    assert answer(alone) == ("rounding", "order", ("0", "addmm"))
    assert answer(tenon.compare(batch, lambda: other(x))) == ("fault", "inputs", ("3", "addmm"))
    assert tenon.compare(batch, lambda: mlp(x), on=H100).gap is None
    assert tenon.compare(record(mlp, x), lambda: mlp(x) / 0.7).verdict == "unknown"


def test_the_command_compares_recordings(mlp, x, record, tmp_path, monkeypatch, capsys):
    def command(*words):
        monkeypatch.setattr(sys, "argv", ["tenon", "compare", *map(str, words)])
        return main(), capsys.readouterr()

    sound, wrong = record(mlp, x), record(mlp, x + 1)
    assert command(sound, sound)[0] == 0
    status, printed = command(sound, wrong, "--json", "--html", tmp_path / "page.html")
    assert (status, json.loads(printed.out)["first"]["module"]) == (1, "0")
    assert "Where the runs part" in (tmp_path / "page.html").read_text()
    status, printed = command(sound, tmp_path / "missing")
    assert status == 2 and "missing" in printed.err


def test_a_modules_name_stays_text(x):
    model = nn.Sequential()
    model.add_module("<script>\x1b", nn.Linear(256, 4))
    other = edited(model, lambda model: model[0].bias.add_(1))
    report = tenon.compare(lambda: model(x), lambda: other(x))
    assert "&lt;script&gt;" in report.html() and "<script>" not in report.html()
    assert "\x1b" not in str(report)


def test_results_that_are_left_out_rule_out_identical(x):
    assert tenon.compare(lambda: (x.exp(), x.sin()), x.exp).verdict == "unknown"
    assert tenon.compare((x, x), (x, x[:, :3])).verdict == "unknown"


def test_bad_input_is_refused(x):
    with pytest.raises(TypeError, match="a run is a function"):
        tenon.compare(3, x.sum)
    with pytest.raises(tenon.Error, match="nothing to compare"):
        tenon.compare(lambda: None, x.sum)
    with pytest.raises(tenon.Error, match=r"run a returns \[16, 256\] and run b \[16, 3\]"):
        tenon.compare(x.exp, x[:, :3].exp)
