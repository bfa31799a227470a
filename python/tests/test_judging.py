"""Verdicts, tolerances and advice for one op, and what assert_close checks beyond the sweep."""

import copy
import math

import pytest
import tenon
import torch
from tenon.testing import assert_close
from torch.nn import functional

attention = functional.scaled_dot_product_attention


def in_float64(function, *inputs):
    return function(*(x.double() for x in inputs)).to(inputs[0].dtype)


def test_agreement_with_a_model_of_closed_code_is_unknown():
    answer = tenon.explain(torch.mm, torch.eye(3), torch.eye(3))
    assert (answer.verdict, answer.proved) == ("unknown", False)
    assert 'b="cuda"' in answer.advice
    assert tenon.explain("exp", torch.zeros(3)).verdict == "unknown"


def test_a_side_that_really_ran_is_no_model():
    assert tenon.explain(torch.exp, torch.zeros(3)).verdict == "identical"


def test_nans_and_infinities_are_mentioned_where_both_sides_have_them():
    x = torch.tensor([math.nan, math.inf, -math.inf, 1])
    answer = tenon.explain(torch.mul, x, 3)
    assert answer.verdict == "identical"
    assert "Each side has 1 NaN and 2 infinities." in " ".join(str(answer).split())
    torch.testing.assert_close(x * 3, x * 3, **answer.tolerance)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_fused_attention_is_rounding_and_its_tolerance_holds(dtype):
    q, k, v = torch.randn(3, 2, 2, 24, 32).to(dtype)
    answer = tenon.explain(attention, q, k, v, is_causal=True)
    assert answer.verdict == "rounding"
    with tenon.simulate("h100"):
        simulated = attention(q, k, v, is_causal=True)
    torch.testing.assert_close(attention(q, k, v, is_causal=True), simulated, **answer.tolerance)


def test_no_tolerance_is_suggested_for_a_fault():
    x = torch.randn(50)
    answer = tenon.explain(torch.exp, x, b=x.exp() * 1.01)
    assert (answer.verdict, answer.as_dict()["tolerance_holds"]) == ("fault", False)
    assert "assert_close" not in str(answer)


def test_a_large_row_hides_no_fault_beside_it():
    x, weight = torch.randn(6, 48), torch.randn(48, 20)
    x[2] *= 1e8
    y = x @ weight
    y[4] *= 1.001
    answer = tenon.explain(torch.mm, x, weight, b=y)
    assert answer.verdict == "fault"
    assert "in one row, number 4" in answer.as_dict()["reason"]


def test_a_slope_that_cancels_is_no_fault():
    x, gradient = torch.linspace(-8, 8, 999), torch.full([999], 3.0)
    slope = (1 + torch.erf(x / math.sqrt(2))) / 2 + x * torch.exp(-x * x / 2) / math.sqrt(math.tau)
    assert_close(gradient * slope, "gelu_backward", gradient, x)
    with pytest.raises(AssertionError):
        assert_close(gradient * (slope + 1e-4), "gelu_backward", gradient, x)


@pytest.mark.parametrize("name", ["sum", "mean", "var"])
def test_long_serial_sums_are_sound(name):
    x = torch.rand(60000, 3)
    x[:, 0] = 0.1 + x[:, 0] / 1e4  # nearly equal terms round the same way every time
    serial = getattr(x.numpy(), name)(0, **({"ddof": 1} if name == "var" else {}))
    assert_close(serial, name, x, dim=0)
    assert_close(serial * 2, lambda x: getattr(x, name)(0) * 2, x)


@pytest.mark.parametrize("reference", ["mul", torch.mul])
def test_subnormals_may_be_flushed_on_the_way_in_or_out(reference):
    x, y = torch.tensor([1e-40, 1e-30, 1e-30]), torch.tensor([1e30, 1e-10, 1e-5])
    assert_close(torch.tensor([0, 0, 1e-35]), reference, x, y)
    with pytest.raises(AssertionError):
        assert_close(torch.zeros(3), reference, x, y)


def test_a_split_k_may_round_its_running_sum_after_every_slice():
    x, y = torch.randn(192, 1024).half(), torch.randn(1024, 192).half()
    parts = [
        (a.float() @ b.float()).half() for a, b in zip(x.chunk(16, 1), y.chunk(16), strict=True)
    ]
    assert_close(sum(parts), torch.mm, x, y)
    with pytest.raises(AssertionError):
        assert_close(sum(parts) * 1.003, torch.mm, x, y)


def test_an_unfused_silu_may_underflow_in_its_sigmoid():
    x = torch.linspace(-24, -8, 200).half()
    assert_close(x * x.sigmoid() * 999, lambda x: functional.silu(x) * 999, x)


@pytest.mark.parametrize("reference", ["matmul", torch.mm])
def test_tf32_passes_only_where_it_is_allowed(reference):
    x, y = torch.randn(16, 128), torch.randn(128, 16)
    with tenon.simulate("h100", matmul_tf32=True):
        result = x @ y
    assert_close(result, reference, x, y, settings={"matmul_tf32": True})
    with pytest.raises(AssertionError):
        assert_close(result, reference, x, y)


@pytest.mark.parametrize("reference", ["mul", lambda x, y: x * y + 0])
def test_an_overflow_excuses_only_its_own_element(reference):
    x = torch.tensor([400, 2, 3], dtype=torch.float16)
    assert_close(x * x, reference, x, x)
    for wrong in ([math.inf, math.nan, 9], [math.inf, 0, 9], [math.nan, 4, 9], [1, 4, 9]):
        with pytest.raises(AssertionError):
            assert_close(torch.tensor(wrong).half(), reference, x, x)


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y["sum"],
        lambda y: {**y, "more": y["sum"]},
        lambda y: {**y, "parts": y["parts"][:1]},
        lambda y: {**y, "parts": (None, None)},
        lambda y: {**y, "parts": (y["parts"][0], y["sum"])},
        lambda y: {**y, "sum": y["sum"].double()},
        lambda y: {**y, "sum": y["sum"][None]},
    ],
)
def test_structure_is_checked_first(change):
    def function(x):
        return {"sum": x.sum(0), "parts": (x.exp(), None)}

    x = torch.randn(4, 5)
    assert_close(dict(reversed(function(x).items())), function, x)
    with pytest.raises(AssertionError, match="In structure"):
        assert_close(change(function(x)), function, x)


def test_an_ops_results_are_all_needed_in_their_dtype():
    x = torch.randn(4, 5)
    for result, op, args in [(x.exp().double(), "exp", ()), (x, "native_layer_norm", ([5],))]:
        with pytest.raises(AssertionError, match="In structure"):
            assert_close(result, op, x, *args)


def writes_in_place(x):
    y, z = x.clone(), x.new_empty(0)
    y[:, ::2].mul_(3).exp_()
    y[y > 4] = 0
    return torch.add(y, 1, out=z).cumsum(1)


@pytest.mark.parametrize(
    "function",
    [
        writes_in_place,
        lambda x: torch.fft.rfft(x).abs(),
        lambda x: x[x > 0].sum(),
        lambda x: (x @ x.T / 8).topk(3).values.softmax(-1),
        lambda x: torch.linalg.solve(x[:, :16] + 9 * torch.eye(16, dtype=x.dtype), x),
    ],
)
def test_any_function_of_aten_calls_is_judged(function):
    x = torch.randn(16, 64)
    right = in_float64(function, x)
    assert_close(right.nextafter(2 * right), function, x)
    with pytest.raises(AssertionError, match="Verdict: fault"):
        assert_close(right * 1.0002, function, x)


def test_a_reference_may_close_over_its_weights():
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True).bfloat16()
    x = torch.randn(1, 24, 32).bfloat16()
    right = copy.deepcopy(layer).double()(x.double())
    assert_close(right.bfloat16(), lambda x: layer(x) * 1, x)
    with pytest.raises(AssertionError, match="systematic error"):
        assert_close((right * 1.02).bfloat16(), lambda x: layer(x) * 1, x)


def test_attention_that_pytorch_does_not_fuse_allows_for_fused_kernels():
    q, k, v = torch.randn(3, 2, 40, 64).bfloat16()
    assert_close((q @ k.mT / 8).softmax(-1) @ v, attention, q, k, v)
    assert not torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()


def test_gradients_that_a_reference_sets_can_be_given_after_its_results():
    def step(x, weight):
        loss = (x @ weight).tanh().sum()
        loss.backward()
        return loss

    x, weight = torch.randn(8, 16), torch.randn(16, 4, requires_grad=True)
    wide = weight.detach().double().requires_grad_()
    loss = step(x.double(), wide).float()
    assert_close((loss, wide.grad.float()), step, x, weight)
    with pytest.raises(AssertionError, match="result 1"):
        assert_close((loss, wide.grad.float() * 1.001), step, x, weight)
    assert weight.grad is None


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(torch.mm, [(16, 64), (64, 16)]), (functional.conv2d, [(1, 64, 6, 6), (8, 64, 3, 3)])],
)
def test_tf32_advice_works_under_the_fp32_precision_api(function, shapes):
    torch.backends.fp32_precision = torch.backends.cuda.matmul.fp32_precision = "tf32"
    inputs = [torch.randn(shape) for shape in shapes]
    before = tenon.explain(function, *inputs)
    assert before.causes[0] == "tf32"
    exec(before.advice.splitlines()[0], {"torch": torch})
    assert "tf32" not in tenon.explain(function, *inputs).causes


def test_advice_converts_just_the_inputs_that_need_it():
    x, weight = torch.randn(64, 512).half(), torch.randn(512).half()
    assert tenon.explain(torch.sum, x.float(), dim=1).advice.startswith("x = x.double()")
    answer = tenon.explain("layer_norm", x, [512], weight)
    assert answer.advice.startswith("x, weight = x.double(), weight.double()")


def test_portable_is_advised_once_nothing_else_is_left_and_it_was_run():
    x = torch.randn(8, 1000, dtype=torch.float64)
    assert tenon.explain(torch.sum, x, dim=1).advice.startswith("with tenon.portable():")
    assert "portable" not in tenon.explain(torch.sum, x, dim=1, a="exact").advice
