import runpy
from pathlib import Path

import pytest
import tenon
import torch
from torch import nn
from torch.nn import functional as f

H100 = tenon.Context("sim:h100")


def test_calls_get_the_simulators_bits_in_every_mode():
    x = torch.randn(16, 3000)
    expected = tenon.sum(x, 1, context=H100)
    assert not torch.equal(expected, x.sum(1))
    for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        with mode(), tenon.simulate("h100") as simulation:
            assert torch.equal(x.sum(1), expected)
        assert simulation.fidelity == {"verified": 1}


def test_batch_norm_takes_the_gpus_route():
    x, norm = torch.randn(8, 4, 30, 30), nn.BatchNorm2d(4)
    results = []
    for cudnn in (True, False):
        mean, var = torch.zeros(4), torch.ones(4)
        context = tenon.Context("sim:h100", cudnn=cudnn)
        expected = tenon.batch_norm(x, mean, var, norm.weight, norm.bias, True, context=context)
        norm.reset_running_stats()
        with torch.backends.cudnn.flags(enabled=cudnn), tenon.simulate():
            results.append(norm(x))
        assert torch.equal(results[-1], expected)
        assert torch.equal(norm.running_var, var)
    assert not torch.equal(*results)


def test_autocast_leaves_3d_pooling_and_padding_in_16_bits():
    x = torch.randn(1, 2, 4, 4, 4).bfloat16()
    with tenon.simulate(autocast="bfloat16"):
        results = nn.AvgPool3d(2)(x), nn.MaxPool3d(2)(x), nn.ReplicationPad3d(1)(x)
    assert {result.dtype for result in results} == {torch.bfloat16}


def test_autocast_has_the_gpus_lists():
    x = torch.randn(4, 64)

    def dtypes():
        y = x @ x.t()
        results = y, y.softmax(1), f.layer_norm(y, [4]), y.sum(), y**2, y.exp(), f.gelu(y)
        return [result.dtype == torch.float32 for result in results]

    with torch.autocast("cpu", torch.bfloat16):
        assert not any(dtypes())
        with tenon.simulate():
            assert dtypes() == [False, True, True, True, True, True, False]
    with tenon.simulate(autocast="float16"):
        assert dtypes() == [False, True, True, True, True, True, False]


def test_autocast_may_name_cuda():
    x = torch.randn(4, 64)
    with tenon.simulate():
        with torch.autocast("cpu", torch.float16):
            expected = x @ x.t()
        with torch.autocast("cuda"):
            assert torch.equal(x @ x.t(), expected)
            with torch.autocast("cuda", enabled=False):
                assert (x @ x.t()).dtype == torch.float32
            with torch.autocast("cuda", torch.bfloat16):
                assert (x @ x.t()).dtype == torch.bfloat16
        assert not torch.is_autocast_enabled("cpu") and not torch.is_autocast_enabled("cuda")


def test_autocast_treats_contractions_and_joins_as_a_gpu_does():
    x = torch.rand(4, 4)
    with tenon.simulate(), torch.autocast("cuda"):
        assert torch.mv(x, x[0]).dtype == torch.einsum("ij,ij->ij", x, x).dtype == torch.float16
        assert torch.tensordot(x, x.half(), 1).dtype == torch.float32
        assert torch.cat([x.bfloat16()] * 2).dtype == torch.bfloat16
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            f.binary_cross_entropy(x, x)


FUNCTIONS = [
    lambda x: 1 - x / 3,
    lambda x: 2 / x.abs().add(1).rsqrt(),
    lambda x: x.clone().mul_(3).add_(x, alpha=2).sigmoid_(),
    lambda x: x.var(1, correction=0) + x.std((0, 1)) + x.norm(dim=1),
    lambda x: x.log_softmax(1) + x.cumsum(2) + x.logsumexp(1, keepdim=True),
    lambda x: x.half().softmax(2, dtype=torch.float32),
    lambda x: x[0] @ x[0, 0] + x[0, 0] @ x[0, 1] + (x @ x.mT).sum((0, 1)),
    lambda x: f.conv1d(x, x[:, :, :3], x[0, 0, :4], stride=2, padding=1),
    lambda x: f.avg_pool2d(x, 2) + f.adaptive_avg_pool2d(x, (3, 4)),
    lambda x: f.group_norm(x, 2) + f.layer_norm(x, [8], x[0, 0]) + f.rms_norm(x, [8], x[0, 1]),
    lambda x: f.interpolate(x, 11, mode="linear") + f.interpolate(x, 11, mode="nearest-exact"),
    lambda x: f.interpolate(x[None], scale_factor=(0.6, 1.7), mode="bicubic", antialias=True),
    lambda x: torch._weight_norm(x, x[:, :1, :1].contiguous(), 0),
    lambda x: torch.cdist(x, x[0] + 1, 1) + torch.cdist(x, -x, 2, "use_mm_for_euclid_dist"),
    lambda x: f.batch_norm(x, None, None, x[0, :, 0], x[1, :, 0], training=True),
    lambda x: f.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=True),
    lambda x: f.scaled_dot_product_attention(x, x, x, torch.eye(6) > torch.arange(6)[:, None] % 2),
]


@pytest.mark.filterwarnings("ignore:Tenon lacks these")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_translated_calls_mean_the_same_forward_and_backward(function):
    def run():
        torch.manual_seed(0)
        x = torch.randn(4, 6, 8, requires_grad=True)
        y = function(x)
        return y, torch.autograd.grad(y, x, torch.randn(y.shape))

    with tenon.simulate() as simulation:
        with torch.no_grad():
            function(torch.randn(4, 6, 8))
        assert not simulation.uncovered
        assert simulation.fidelity
        simulated = run()
    torch.testing.assert_close(simulated, run(), rtol=1e-3, atol=1e-4)


def test_an_op_that_tenon_lacks_runs_in_pytorch_and_is_named():
    x = torch.randn(5)
    with pytest.warns(UserWarning, match="lgamma, digamma"), tenon.simulate() as simulation:
        y, z = x.lgamma(), x.digamma()
    assert torch.equal(y, x.lgamma())
    assert torch.equal(z, x.digamma())
    assert simulation.uncovered == {"lgamma": 1, "digamma": 1}


def test_pytorchs_errors_stay_its_own():
    with tenon.simulate():
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            torch.ones(2, 3) @ torch.ones(2, 3)
        with pytest.raises(RuntimeError, match="can't be cast"):
            torch.ones(2, dtype=torch.int64).add_(torch.ones(2))
    with pytest.raises(tenon.Error, match="sim:h100"):
        tenon.simulate("h1000")


def test_a_weight_that_lies_misaligned_counts_as_moved_to_the_gpu():
    x = torch.randn(4, 1024)
    mapped = torch.frombuffer(bytearray(4 + 4 * x.numel()), dtype=torch.float32, offset=4)
    with tenon.simulate():
        assert torch.equal(mapped.view_as(x).copy_(x).sum(1), x.sum(1))


def test_a_matmul_tells_a_misaligned_storage_from_a_misaligned_view():
    x, weight = torch.randn(3, 576).bfloat16(), torch.randn(192, 576).bfloat16()
    mapped = torch.frombuffer(bytearray(8 + weight.nbytes), dtype=weight.dtype, offset=8)
    shifted = torch.empty(4 + weight.numel(), dtype=weight.dtype)[4:]
    results, labels = [], []
    for memory in (weight, mapped, shifted):
        memory = memory.view_as(weight).copy_(weight)
        with tenon.simulate() as simulation:
            results.append(f.linear(x, memory))
        labels += simulation.fidelity
    assert torch.equal(results[0], results[1])
    assert labels == ["verified", "verified", "assumed"]


def test_a_language_model_generates_with_the_h100s_logits():
    script = Path(__file__).parents[2] / "tests" / "pytorch" / "check_generation.py"
    assert runpy.run_path(str(script))["matches"]("small")


def test_integer_inputs_and_ties_can_differ():
    counts = torch.tensor([169, 13, 169])
    with tenon.simulate() as simulation:
        quotients = counts / 13
        counts[:2].topk(1), counts.sort(stable=True), counts * 2, torch.linspace(0, 1, 7)
        first = counts.topk(2).indices
    assert set(simulation.fidelity) == {"verified"} and not simulation.uncovered
    assert torch.equal(first, tenon.topk(counts, 2, context=H100)[1])
    assert not torch.equal(first, counts.topk(2).indices)
    assert torch.equal(quotients, tenon.div(counts, 13, context=H100))
    assert not torch.equal(quotients, counts / 13)


def test_a_recurrent_layer_is_not_verified_since_a_gpu_calls_cudnn():
    layer = nn.GRU(4, 4)
    with tenon.simulate() as simulation:
        layer(torch.randn(3, 2, 4))
    assert set(simulation.fidelity) == {"assumed"}


def test_gradients_take_the_gpus_own_backward_ops():
    x, weight = torch.randn(2, 4, 6, 8, requires_grad=True), torch.rand(8, requires_grad=True)
    dy = torch.randn(x.shape)
    expected = torch.autograd.grad(f.rms_norm(x, [8], weight, 0.5), (x, weight), dy)
    with tenon.simulate() as simulation:
        y = f.rms_norm(x, [8], weight, 0.5)
        found = torch.autograd.grad(y, (x, weight), dy, retain_graph=True)
        images = f.interpolate(f.group_norm(x, 2), scale_factor=2, mode="bilinear")
        f.scaled_dot_product_attention(images, images, images).sum().backward()
    assert not simulation.uncovered
    on_h100 = [tenon.tensor(each.detach(), device="sim:h100") for each in (dy, x, weight)]
    rstd = tenon.ops._fused_rms_norm(on_h100[1], [8], on_h100[2], 0.5)[1]
    fused = tenon.ops._fused_rms_norm_backward(*on_h100[:2], [8], rstd, on_h100[2])
    assert [each.tolist() for each in found] == [each.tolist() for each in fused]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(y, (x, weight), dy), expected)  # after the block


def test_deterministic_mode_interpolates_as_a_gpu_does_and_changes_no_portable_bit():
    x, by_indexing = torch.randn(1, 2, 9, 7), torch._decomp.decompositions
    with tenon.portable():
        portable = f.interpolate(x, (13, 11), mode="bilinear")
    with tenon.simulate():
        usual = f.interpolate(x, (13, 11), mode="bilinear")
        indexed = by_indexing._upsample_linear_vec(x, (13, 11), False, None)
    torch.use_deterministic_algorithms(True)
    try:
        with tenon.simulate():
            assert torch.equal(f.interpolate(x, (13, 11), mode="bilinear"), indexed)
        with tenon.portable():  # what interpolate calls for a GPU's tensor
            assert torch.equal(by_indexing._upsample_linear_vec(x, (13, 11), False, None), portable)
    finally:
        torch.use_deterministic_algorithms(False)
    assert not torch.equal(usual, indexed)
