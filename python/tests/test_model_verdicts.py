"""A model's verdict claims only what was modelled and compared."""

import json
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tenon
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.checkpoint import checkpoint

STORED = Path(__file__).parent / "recording-1"
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


def whole_numbers(*shape):
    """Their sums and products are exact, so every order of addition gives the same bits."""
    return torch.randint(-3, 4, shape).float()


@pytest.mark.parametrize(
    ("function", "x", "op", "doubt"),
    [
        (lambda x: torch.cdist(x, x, p=3) * 2, torch.randn(5, 9), "_cdist_forward", "approximate"),
        (torch.digamma, torch.rand(50), "digamma", "lacking"),
        (torch.fft.rfft, torch.randn(64), "_fft_r2c", "lacking"),
        (lambda x: x * torch.logspace(0, 1, 9), torch.ones(9), "logspace", "lacking"),
        (lambda x: (x * 2).cumsum(0), whole_numbers(50), "cumsum", "approximate"),
        (nn.RNN(4, 4), torch.randn(3, 2, 4), "rnn_tanh", "approximate"),
        (nn.GRUCell(4, 4), torch.randn(2, 4), "addmm", "recurrent"),
        (lambda x: (x @ x) * 2, whole_numbers(8, 8), "mm", "assumed"),
        (lambda x: x + torch.rand(8), torch.ones(8), "rand", "random"),
        (torch.compile(lambda x: x * 3, backend="eager"), torch.ones(8), "mul", "compiled"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_modelled_is_unknown(function, x, op, doubt):
    report = tenon.explain(function, x)
    assert report.verdict == "unknown"
    assert op in json.loads(json.dumps(report.as_dict()))["doubts"][doubt]
    assert op in report.unknown
    for shown in (str(report), report.html()):
        assert "Verdict: unknown" in shown and f"{op} (" in shown
        assert ("tenon.record" in shown) == (doubt not in ("random", "compiled"))


def test_what_is_modelled_is_still_reported():
    report = tenon.explain(lambda x: x.sum(1).abs().digamma(), torch.randn(64, 900))
    assert (report.verdict, report.unknown, report.cause) == ("unknown", {"digamma": 1}, "order")


def test_either_side_can_lack_an_op_and_pytorch_lacks_none():
    def function(x):
        return x.digamma() * 2

    assert tenon.explain(function, torch.rand(9), a="sim:h100", b="cpu").verdict == "unknown"
    assert tenon.explain(function, torch.rand(9), b="cpu").verdict == "identical"


def test_verified_calls_with_the_same_bits_are_identical():
    report = tenon.explain(lambda x: (x * 3 + x).relu().topk(3), torch.rand(20))
    assert (report.verdict, report.unknown) == ("identical", {})


def test_integers_can_give_floats_that_differ():
    assert tenon.explain(lambda i: i / 13, torch.tensor([169])).verdict == "rounding"


def test_fused_attention_in_a_model_is_no_fault():
    def block(q, k, v):
        return functional.scaled_dot_product_attention(q * 2, k, v, is_causal=True)

    report = tenon.explain(block, *torch.randn(3, 1, 2, 16, 64).bfloat16())
    assert (report.verdict, report.unknown) == ("rounding", {})


def test_nans_and_infinities_that_both_sides_have_are_mentioned():
    report = tenon.explain(lambda x: (x + x) / (x - x), torch.tensor([0.0, 0, 1]))
    both = {"nans": 2, "infinities": 1}
    assert report.as_dict()["non_finite"] == {"a": both, "b": both}
    for shown in (str(report), report.html()):
        assert "On both sides, the results hold 2 NaNs and 1 infinity" in shown
        assert "#2, div" in shown


def test_a_result_that_is_no_tensor_leaves_the_calls_to_compare():
    report = tenon.explain(lambda x: x.sum(1).square().sum().item(), torch.randn(64, 900))
    assert (report.verdict, report.gap, report.cause) == ("rounding", None, "order")


def swap(first, second):
    saved = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(saved)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "renamed": lambda path: tenon.save(path, {"y": torch.zeros(4, 8)}),
    "swapped": lambda path: swap(path, path.with_name(path.name.replace("00000", "00001"))),
}


@pytest.mark.parametrize("a", [None, "sim:h100"])
@pytest.mark.parametrize("file", ["00000.case.safetensors", "00000.observed.safetensors"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_recording_is_unknown(tmp_path, damage, file, a):
    tenon.record(lambda x: x * 3 * 5 * 7, torch.randn(4, 8), tmp_path, b="sim:h100")
    assert tenon.explain(tmp_path, a=a).verdict == "identical"
    DAMAGE[damage](tmp_path / file)
    report = tenon.explain(tmp_path, a=a)
    assert report.verdict == "unknown"
    assert report.doubts == {"damaged": {"mul": 2 if damage == "swapped" else 1}}
    assert report.ops[2].added.elements == 32


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_shows_in_a_recording_that_has_no_digests(tmp_path, damage):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    DAMAGE[damage](tmp_path / "00000.observed.safetensors")
    assert "addmm" in tenon.explain(tmp_path, a="sim:h100").doubts["damaged"]


def test_a_recorded_op_that_tenon_lacks_cannot_be_run_afresh(tmp_path):
    tenon.record(lambda x: x.digamma() * 2, torch.rand(9), tmp_path, b="cpu")
    assert tenon.explain(tmp_path).verdict == "identical"
    assert tenon.explain(tmp_path, a="sim:h100").unknown == {"digamma": 1}


def test_a_recorded_simulation_keeps_its_doubts(tmp_path):
    tenon.record(lambda x: (x * 2).cumsum(0), whole_numbers(50), tmp_path, b="sim:h100")
    assert tenon.explain(tmp_path, a="cpu").doubts == {"approximate": {"cumsum": 1}}


def test_a_router_takes_other_experts_on_a_gpu_because_of_ties():
    logits = torch.randint(6, (16, 64)).bfloat16()
    report = tenon.explain(lambda x: x.softmax(1).topk(8).indices, logits)
    assert (report.verdict, report.cause, report.unknown) == ("rounding", "ties", {})
    assert "tenon.portable()" in report.advice.line and not report.advice.gap.differing
    answer = tenon.explain(torch.topk, logits, 8)
    assert (answer.causes, answer.proved, answer.reproduced) == (["ties"], True, True)


def test_any_order_of_ties_is_legitimate_but_a_wrong_index_is_not():
    x = torch.tensor([[2.0, 1, 1, 2, 1, 3]])

    def explain(*indices):
        index = torch.tensor([indices])
        return tenon.explain(torch.sort, x, b=(x.gather(1, index), index))

    answer = explain(2, 1, 4, 0, 3, 5)
    assert (answer.verdict, answer.causes, answer.proved) == ("rounding", ["ties"], False)
    assert explain(1, 1, 4, 0, 3, 5).verdict == explain(1, 2, 0, 4, 3, 5).verdict == "fault"


def head(x):
    return functional.rms_norm(x, (900,)).sum(1)


def checkpointed(x, reentrant):
    x = x.clone().requires_grad_()
    y = checkpoint(head, x, use_reentrant=reentrant)
    y.sum().backward()
    return y


def dual(x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(head(forward_ad.make_dual(x, x + 1) * x + x)))


def resized(x):
    return x.sum(1).resize_(100)[:64] * 2


def conditional(x):
    return torch.cond(x[0, 0] > 0, lambda x: x.sum(1) * 2, lambda x: x.sum(1) * 3, (x,))


def pooled(x):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(head, (x, x[:9] * 2)))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.norm = nn.LayerNorm(900)

    def forward(self, x):
        self.calls = self.calls + 1
        return self.norm(x).sum(1) * self.calls


@pytest.mark.parametrize(
    "function",
    [
        lambda x: checkpointed(x, reentrant=False),
        lambda x: checkpointed(x, reentrant=True),
        torch.func.grad(lambda x: head(x).square().sum()),
        torch.vmap(lambda x: functional.softmax(x, 0, dtype=torch.float32)),
        lambda x: torch.func.jvp(head, (x,), (x + 1,)),
        dual,
        resized,
        conditional,
        pooled,
    ],
)
def test_ordinary_programs_are_explained(function):
    report = tenon.explain(function, torch.randn(64, 900))
    assert report.verdict in ("rounding", "unknown")
    assert 0 < report.gap.relative < 1e-4


def test_a_scripted_module_is_explained_and_left_alone():
    model = torch.jit.script(Counting())
    report = tenon.explain(model, torch.randn(64, 900))
    assert (report.verdict, model.calls) == ("rounding", 0)


def test_flex_attention_gets_a_clear_message():
    with pytest.raises(tenon.Error, match="flex_attention"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tenon.explain(flex_attention, *torch.randn(3, 1, 1, 8, 16))
