"""A model's advice runs as it is printed, and does what the report says."""

import pytest
import tenon
import torch
from torch import nn


def follow(report, **variables):
    """Runs the advice, and returns the variables as it leaves them."""
    scope = {"torch": torch, "tenon": tenon, **variables}
    exec(report.advice.line, scope)
    return scope


def embedder():
    layers = nn.Embedding(50, 256), nn.Linear(256, 512), nn.GroupNorm(2, 8), nn.Linear(512, 256)
    return nn.Sequential(*layers).bfloat16(), torch.randint(50, (4, 8))


def test_token_ids_are_not_widened():
    model, ids = embedder()
    report = tenon.explain(model, ids)
    assert report.advice.line == "model.float()  # on both sides"
    assert model[1].weight.dtype == torch.bfloat16
    follow(report, model=model)
    assert tenon.explain(model, ids).gap == report.advice.gap


def test_a_module_that_a_function_closes_over_is_widened_by_its_own_name():
    network, ids = embedder()
    report = tenon.explain(lambda i: network(i), ids)
    assert report.advice.line == "network.float()  # on both sides"
    follow(report, network=network)
    assert tenon.explain(lambda i: network(i), ids).gap == report.advice.gap


def test_a_module_with_no_name_is_not_said_to_have_been_widened():
    model, ids = embedder()
    models = [model]
    report = tenon.explain(lambda i: models[0](i), ids)
    assert [line for line, _ in report.trials if "float" in line or "double" in line] == []


def test_several_arguments_go_by_their_names():
    def function(left, right, *, mask, scale):
        return (left @ right * scale).masked_fill(mask, 0)

    left, right, mask = torch.randn(8, 900), torch.randn(900, 8), torch.eye(8, dtype=torch.bool)
    report = tenon.explain(function, left, right, mask=mask, scale=3)
    assert report.advice.line == "left = left.double(); right = right.double()  # on both sides"


@pytest.mark.parametrize(
    "setup",
    [
        "torch.backends.fp32_precision = 'tf32'",
        "torch.backends.cudnn.fp32_precision = 'tf32'",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.set_float32_matmul_precision('high')",
    ],
)
def test_tf32_is_turned_off_in_the_api_that_turned_it_on(setup):
    model = nn.Sequential(nn.Conv2d(64, 16, 3), nn.Flatten(), nn.Linear(16 * 4, 8))
    x = torch.randn(4, 64, 4, 4)
    exec(setup)
    report = tenon.explain(model, x)
    assert ("fp32_precision" in report.advice.line) == ("fp32_precision" in setup)
    follow(report)
    assert tenon.explain(model, x).gap == report.advice.gap
    assert report.advice.gap.relative < report.gap.relative / 100
    if "fp32_precision" not in setup:  # PyTorch raises here after a mixture of its two APIs
        assert torch.get_float32_matmul_precision() == "highest"


def test_a_flag_that_the_function_sets_again_is_no_advice():
    def function(x):
        torch.backends.cuda.matmul.allow_tf32 = True
        return (x @ x).tanh()

    torch.backends.cuda.matmul.allow_tf32 = True
    report = tenon.explain(function, torch.randn(64, 64) / 8)
    assert report.trials[0] == ("torch.backends.cuda.matmul.allow_tf32 = False", report.gap)


def test_float32_without_tf32_comes_before_float64():
    model = nn.Sequential(nn.Conv2d(64, 64, 3), nn.GroupNorm(4, 64), nn.Conv2d(64, 8, 3)).half()
    report = tenon.explain(model, torch.randn(2, 64, 8, 8).half())
    line = "model.float(); x = x.float(); torch.backends.cudnn.allow_tf32 = False  # on both sides"
    assert report.advice.line == line


def test_contiguous_is_advised_only_for_what_is_not():
    model, x = nn.BatchNorm2d(3), torch.randn(8, 3, 96, 96) + 3
    assert not any("contiguous" in line for line, _ in tenon.explain(model, x).trials)
    report = tenon.explain(model, x.contiguous(memory_format=torch.channels_last))
    assert report.advice.line == "x = x.contiguous()  # on both sides"


def test_portable_is_advised_only_if_it_covers_every_call():
    def covered(x):
        return x.sum(1).abs()

    x = torch.randn(8, 3000, dtype=torch.float64)
    report = tenon.explain(covered, x)
    with tenon.portable():
        expected = covered(x)
    assert torch.equal(follow(report, model=covered, x=x)["y"], expected)
    assert tenon.explain(lambda x: covered(x).digamma(), x).trials == []


def test_fp16_accumulation_is_turned_off_before_anything_is_widened():
    torch.backends.cuda.matmul.allow_fp16_accumulation = True
    report = tenon.explain(nn.Linear(2048, 64, bias=False).half(), torch.randn(64, 2048).half())
    assert report.advice.line == "torch.backends.cuda.matmul.allow_fp16_accumulation = False"


def test_advice_for_one_op_is_about_the_functions_own_arguments():
    def normalise(x):
        return nn.functional.batch_norm(x.permute(0, 3, 1, 2), None, None, training=True)

    answer = tenon.explain(normalise, torch.randn(8, 96, 96, 3) + 3)
    assert answer.advice.startswith("x = x.double()")
    for shown in (str(answer), answer.html()):
        assert "x.contiguous" not in shown and "x = x.double()" in shown
        assert shown.count("times smaller") == 1 and "assert_close" in shown
    answer = tenon.explain(lambda rows, w: rows @ w.t(), *torch.randn(2, 8, 900))
    assert answer.advice.startswith("rows = rows.double(); w = w.double()")


def test_long_advice_for_one_op_is_shown_whole():
    names = [letter * 120 for letter in "ab"]
    scope = {}
    exec("def function({0}, {1}): return {0} @ {1}.t()".format(*names), scope)
    answer = tenon.explain(scope["function"], *torch.randn(2, 8, 900))
    line = "; ".join(f"{name} = {name}.double()" for name in names)
    assert all(line in shown for shown in (answer.advice, str(answer), answer.html()))
