import pytest
import tenon
import torch
from torch import nn
from torch.nn import functional as f

PORTABLE = tenon.Context(profile="portable")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def bits(x):
    return x.detach().cpu().contiguous().view(torch.uint8).tolist()


@pytest.mark.parametrize("device", DEVICES)
def test_calls_get_the_profiles_bits(device):
    x = torch.randn(16, 3000)
    expected = tenon.sum(x, 1, context=PORTABLE)
    assert not torch.equal(expected, x.sum(1))
    with tenon.portable():
        assert bits(x.to(device).sum(1)) == bits(expected)
        assert bits(torch.tensor([-0.0, float("nan")]).to(device).neg()) == bits(
            torch.tensor([0.0, float("nan")])
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sample_does_not_depend_on_its_batch_or_device(convnet, device, dtype):
    block = nn.TransformerEncoderLayer(48, 4, 300, activation="gelu", batch_first=True)
    for model, x in (convnet, torch.randn(16, 3, 8, 8)), (block, torch.randn(16, 7, 48)):
        model, x = model.eval().to(dtype), x.to(dtype)
        with torch.no_grad(), tenon.portable() as run:
            alone = model(x[5:6])
            together = model.to(device)(x.to(device))
        assert bits(together[5:6]) == bits(alone)
        assert not run.uncovered


def test_a_layout_changes_nothing():
    x = torch.randn(9, 5, 300).half()
    weight, bias = torch.randn(20, 300).half(), torch.randn(20).half()
    with tenon.portable():
        moved = x.transpose(0, 1).contiguous().transpose(0, 1)
        assert bits(f.linear(moved, weight, bias)) == bits(f.linear(x, weight, bias))


def test_attention_and_its_gradient_are_covered():
    query = torch.randn(2, 3, 5, 8, requires_grad=True)
    f.scaled_dot_product_attention(query, query, query, is_causal=True).square().sum().backward()
    expected, query.grad = query.grad, None
    with tenon.portable() as run:
        y = f.scaled_dot_product_attention(query, query, query, is_causal=True)
        y.square().sum().backward()
    assert not run.uncovered
    torch.testing.assert_close(query.grad, expected)


def test_an_op_that_tenon_lacks_is_named():
    with pytest.warns(UserWarning, match="lacks.*digamma"), tenon.portable() as run:
        torch.rand(3).digamma()
    assert run.uncovered == {"digamma": 1}


def test_explain_offers_it_where_no_switch_helps():
    x = torch.randn(8, 3000, dtype=torch.float64)
    assert "tenon.portable()" in str(tenon.explain(torch.sum, x, dim=1))
    report = tenon.explain(nn.Sequential(nn.LayerNorm(3000), nn.Softmax(1)).double(), x)
    assert "tenon.portable()" in report.advice.line
    assert report.gap.differing and not report.advice.gap.differing
