"""Recurrent layers and the fused transformer layers take the GPU's route in a simulation."""

import pytest
import tenon
import torch
from torch import nn
from torch.nn import functional

KINDS = [nn.RNN, nn.GRU, nn.LSTM]


def error_of(found, truth):
    return ((found - truth).norm() / truth.norm()).item()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("packs", [False, True])
def test_a_recurrent_layer_heeds_cudnns_tf32_flag_forward_and_backward(kind, packs):
    layer, x = kind(32, 32, 2, bidirectional=True), torch.randn(3, 16, 32)
    given = nn.utils.rnn.pack_padded_sequence(x, [3] * 8 + [2] * 8) if packs else x

    def run():
        output = layer(given)[0]
        output = output.data if packs else output
        return output, *torch.autograd.grad(output.square().sum(), layer.weight_hh_l0)

    truths = run()
    with tenon.simulate() as simulation:
        errors = list(map(error_of, run(), truths))
    assert min(errors) > 2e-5 and max(errors) < 2e-3
    assert not simulation.uncovered and simulation.fidelity["approximate"]
    with tenon.simulate("h100", conv_tf32=False):
        assert packs or 2e-6 < error_of(run()[0], truths[0]) < 2e-5  # as on an H100, by its tanh
    with tenon.simulate("h100", cudnn=False):
        assert max(map(error_of, run(), truths)) < 2e-6


def test_explain_traces_an_lstms_gap_to_tf32():
    report = tenon.explain(nn.LSTM(32, 32), torch.randn(3, 8, 32))
    assert [step.op for step in report.ops] == ["lstm"]
    assert "torch.backends.cudnn.allow_tf32 = False" in str(report)
    explanation = report.ops[0].explain()
    assert explanation.verdict != "fault" and explanation.causes[0] == "tf32"


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("masks", ["none", "padding", "both"])
def test_the_fused_encoder_layer_has_the_gpus_gelu(norm_first, masks):
    def build(activation):
        torch.manual_seed(0)
        options = {"batch_first": True, "norm_first": norm_first}
        return nn.TransformerEncoderLayer(32, 4, 64, 0, activation, **options).eval()

    padding = torch.arange(6) >= torch.tensor([[6], [4]]) if masks != "none" else None
    causal = torch.ones(6, 6).triu(1).bool() if masks == "both" else None
    given = torch.randn(2, 6, 32), causal, padding
    exact, by_tanh = build("gelu"), build(lambda x: functional.gelu(x, approximate="tanh"))
    with torch.no_grad():
        with tenon.simulate() as simulation:
            simulated = exact(*given)
        assert (
            error_of(simulated, by_tanh(*given)) < 1e-6 < 1e-5 < error_of(simulated, exact(*given))
        )
    assert not simulation.uncovered


def test_explain_shows_where_the_fused_encoder_layer_parts():
    layer = nn.TransformerEncoderLayer(32, 4, 64, 0, "gelu", batch_first=True).eval()
    with torch.no_grad():
        report = tenon.explain(layer, torch.randn(2, 6, 32))
    assert max(report.ops, key=lambda step: step.added.relative).op == "_addmm_activation"
    assert report.verdict != "fault"


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("needs_weights", [False, True])
def test_fused_attention_and_a_padded_encoder_mean_what_they_do_in_pytorch(needs_weights):
    attention = nn.MultiheadAttention(24, 4, batch_first=True).eval()
    layer = nn.TransformerEncoderLayer(24, 2, 16, batch_first=True)
    encoder, x = nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 5, 24)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])

    def run():
        attended = attention(x, x, x, padding, needs_weights)
        return attended, encoder(x, src_key_padding_mask=padding)[~padding]

    with torch.no_grad():
        with tenon.simulate() as simulation:
            simulated = run()
        torch.testing.assert_close(simulated, run())
    assert not simulation.uncovered
