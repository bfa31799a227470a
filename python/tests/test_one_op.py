"""tenon.explain and tenon.testing on single ops, cases, and the command."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tenon
import torch
from tenon.testing import assert_close
from torch.nn import functional


def command(*words):
    words = [sys.executable, "-m", "tenon", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def test_a_sum_differs_by_its_order():
    answer = tenon.explain(torch.sum, torch.randn(64, 1000), dim=1)
    assert (answer.verdict, answer.causes, answer.proved) == ("rounding", ["order"], True)
    assert str(answer).startswith("Verdict: rounding.")
    assert "Verdict: rounding" in answer._repr_html_()


def test_pytorchs_flags_count_unless_settings_overrule_them(request):
    x, weight = torch.randn(2, 8, 64), torch.randn(16, 64)
    assert "tf32" not in tenon.explain(functional.linear, x, weight).causes
    assert (
        tenon.explain(functional.linear, x, weight, b="sim:a100,matmul_tf32=true").causes[0]
        == "tf32"
    )
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    torch.backends.cuda.matmul.allow_tf32 = True
    assert tenon.explain(functional.linear, x, weight).causes[0] == "tf32"
    off = {"matmul_tf32": False}
    assert "tf32" not in tenon.explain(functional.linear, x, weight, settings=off).causes


def test_an_unknown_order_is_not_blamed_on_the_accumulator():
    x, y = torch.randn(8, 3000), torch.randn(3000, 16)
    shuffle = torch.randperm(3000)
    answer = tenon.explain(torch.mm, x, y, a=x[:, shuffle] @ y[shuffle])
    assert (answer.causes, answer.reproduced) == (["order"], False)


def test_inputs_and_results_can_be_files(tmp_path):
    x = torch.randn(8, 500)
    with tenon.simulate("h100"):
        torch.save({"y": x.sum(1)}, tmp_path / "y.pt")
    np.savez(tmp_path / "x.npz", x=x.numpy())
    answer = tenon.explain(torch.sum, tmp_path / "x.npz", dim=1, b=f"{tmp_path}/y.pt:y")
    assert answer.reproduced
    assert answer.as_dict()["b"]["origin"].startswith("sim:h100")
    done = command(
        "explain", "sum", f"input={tmp_path}/x.npz", "dim=1", "--b", tmp_path / "y.pt", "--json"
    )
    assert json.loads(done.stdout)["b"]["origin"].startswith("sim:h100")


def test_the_command_passes_its_status_on(tmp_path):
    assert command("run", "sum", "input=[1,2]").stdout.endswith("3\n")
    assert command("run", "summ").returncode == 2
    (tmp_path / "x.npz").write_text("no archive")
    done = command("run", "sum", f"input={tmp_path}/x.npz")
    assert (done.returncode, "cannot read" in done.stderr) == (2, True)


def test_a_saved_case_keeps_layout_arguments_and_flags(tmp_path):
    x = torch.randn(7, 300)[:, 1:]
    case = tenon.Case(
        "vector_norm", {"input": x, "ord": float("inf"), "dim": (1,)}, {"cudnn": False}
    )
    case.save(tmp_path / "case.safetensors")
    again = tenon.Case.load(tmp_path / "case.safetensors")
    stored = again.arguments["input"]
    assert (stored.strides, stored.address % 64) == (x.stride(), 4)
    assert again.settings == {"cudnn": False}
    assert again.run()["0"].tolist() == x.abs().amax(1).tolist()
    assert tenon.explain(tmp_path / "case.safetensors").verdict == "identical"

    parts = [torch.full((1,), float(i)) for i in range(12)]
    tenon.Case("cat", {"tensors": parts}).save(tmp_path / "cat.safetensors")
    assert tenon.Case.load(tmp_path / "cat.safetensors").run()["0"].tolist() == list(range(12))


def test_explaining_leaves_running_statistics_alone():
    mean, var = torch.zeros(4), torch.ones(4)
    for op in (functional.batch_norm, tenon.batch_norm):
        answer = tenon.explain(op, torch.randn(16, 4, 9), mean, var, training=True)
        assert answer.verdict == "rounding"
        assert (mean.tolist(), var.tolist()) == ([0] * 4, [1] * 4)


def test_assert_close_passes_rounding_and_explains_faults():
    x = torch.randn(16, 200)
    mine = x.exp() / x.exp().sum(1, keepdim=True)
    assert not torch.equal(mine, x.softmax(1))
    assert_close(mine, torch.softmax, x, dim=1)
    assert_close(mine.numpy(), "softmax", x.numpy(), dim=1)
    mine[3] *= 1.001
    with pytest.raises(AssertionError, match=r"Verdict: fault"):
        assert_close(mine, torch.softmax, x, dim=1)
    with pytest.raises(AssertionError, match="shape"):
        assert_close(mine[1:], torch.softmax, x, dim=1)
    with pytest.raises(AssertionError, match="Verdict"):
        assert_close((100 * x).exp() / (100 * x).exp().sum(1, True), torch.softmax, 100 * x, dim=1)


def test_assert_close_sees_through_views_and_judges_longer_functions():
    x, weight = torch.randn(2, 5, 64), torch.randn(5, 64)
    right = (x.double() @ weight.double().t()).float()
    assert_close(right, functional.linear, x, weight)
    assert_close(right.mT, lambda x, w: functional.linear(x, w).mT, x, weight)

    def layer(x, weight):
        return functional.gelu(x @ weight.t())

    assert_close(functional.gelu(right), layer, x, weight)
    with pytest.raises(AssertionError, match="Verdict: fault"):
        assert_close(functional.gelu(right, approximate="tanh"), layer, x, weight)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"b": "sim:h200"}, "unknown device"),
        ({"b": "sim:h100,tf32"}, "NAME=VALUE"),
        ({"a": "cpu,accumulator=float32"}, "add a profile"),
        ({"settings": {"cudn": False}}, "did you mean 'cudnn'"),
        ({"b": "absent.npy"}, "absent.npy"),
    ],
)
def test_a_bad_side_is_named(keywords, words):
    with pytest.raises(tenon.Error, match=words):
        tenon.explain(torch.sum, torch.ones(3), **keywords)


@pytest.mark.parametrize("k", [256, 2048])
def test_float16_sums_in_an_unknown_order_are_put_down_to_the_accumulator(k):
    x, y = torch.randn(16, k).half(), torch.randn(k, 32).half()
    sums = torch.zeros(16, 32).half()
    for left, right in zip(x.split(16, 1), y.split(16), strict=True):
        sums = (sums.double() + left.double() @ right.double()).half()
    answer = tenon.explain("matmul", x, y, b=sums, settings={"fp16_accumulation": True})
    assert (answer.verdict, answer.causes[0]) == ("rounding", "accumulator")
    assert answer.advice.startswith("torch.backends.cuda.matmul.allow_fp16_accumulation = False")


def test_a_fused_attention_backward_is_no_fault_where_its_terms_cancel():
    """The first query sees one key, so its true gradient is 0. Fused kernels leave noise there."""
    query, key, value, gradient = torch.randn(4, 2, 3, 32, 64).bfloat16()
    q, k, v, dy = (x.float() for x in (query, key, value, gradient))
    weights = (q @ k.mT / 8 + torch.full((32, 32), -torch.inf).triu(1)).softmax(-1)
    output = (weights @ v).bfloat16().float()
    slopes = weights * (dy @ v.mT - (dy * output).sum(-1, keepdim=True))
    slopes, weights = slopes.bfloat16().float(), weights.bfloat16().float()
    fused = [x.bfloat16() for x in (slopes @ k / 8, slopes.mT @ q / 8, weights.mT @ dy)]

    def verdict(results):
        op = "scaled_dot_product_attention_backward"
        return tenon.explain(op, gradient, query, key, value, is_causal=True, b=results).verdict

    assert verdict([*fused, None]) != "fault"
    assert verdict([fused[0] * 1.25, *fused[1:], None]) == "fault"
