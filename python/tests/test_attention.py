"""Attention takes the simulated GPU's backend. tests/recorded holds the kernels' bits."""

import pytest
import tenon
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.nn.functional import scaled_dot_product_attention as attend


def heads(dtype, queries=5, keys=150, size=16, count=2, key_count=2):
    torch.manual_seed(0)
    query = torch.randn(2, queries, count, size).to(dtype).transpose(1, 2)
    return query, *(torch.randn(2, key_count, keys, size).to(dtype) for _ in range(2))


def by(backend, *inputs, device="sim:h100", **options):
    context = tenon.Context(device, attention=backend)
    return tenon.scaled_dot_product_attention(*inputs, **options, context=context)


@pytest.mark.parametrize(
    "gpu, dtype, shape, backend",
    [
        ("h100", torch.bfloat16, {}, "cudnn"),
        ("h100", torch.float16, {"queries": 1, "count": 6}, "cudnn"),
        ("h100", torch.float16, {"size": 20}, "flash"),
        ("h100", torch.float16, {"keys": 1}, "flash"),
        ("h100", torch.float32, {}, "efficient"),
        ("h100", torch.float32, {"count": 4}, "math"),
        ("h100", torch.float64, {}, "math"),
        ("a100", torch.float16, {}, "flash"),
        ("v100", torch.float16, {}, "efficient"),
    ],
)
def test_a_block_takes_the_gpus_backend(gpu, dtype, shape, backend):
    inputs = heads(dtype, **shape)
    with tenon.simulate(gpu) as block:
        result = attend(*inputs, enable_gqa=True)
    assert not block.uncovered
    assert torch.equal(result, by(backend, *inputs, device=f"sim:{gpu}", enable_gqa=True))
    assert result.is_contiguous() == (backend == "math" or result.shape[2] == 1) or "size" in shape


def test_pytorchs_flags_choose_the_backend():
    inputs = heads(torch.float16)
    results = {name: by(name, *inputs) for name in ("cudnn", "flash", "efficient", "math")}
    assert len({result.numpy().tobytes() for result in results.values()}) == 4
    with tenon.simulate("h100"):
        with sdpa_kernel([SDPBackend.MATH, SDPBackend.EFFICIENT_ATTENTION]):
            efficient = attend(*inputs)
        with sdpa_kernel([SDPBackend.MATH, SDPBackend.CUDNN_ATTENTION], set_priority=True):
            math = attend(*inputs)
        with (
            sdpa_kernel(SDPBackend.FLASH_ATTENTION),
            pytest.raises(RuntimeError, match="no kernel"),
        ):
            attend(*heads(torch.float32))
    with tenon.simulate("h100", attention="flash"):
        flash = attend(*inputs)
    for name, result in {"efficient": efficient, "math": math, "flash": flash}.items():
        assert torch.equal(result, results[name]), name


def test_only_cudnn_attends_through_a_row_that_a_boolean_mask_hides():
    inputs, mask = heads(torch.bfloat16), torch.ones(5, 150, dtype=torch.bool).tril(-1)
    with tenon.simulate("h100"):
        result = attend(*inputs, mask)
    assert torch.equal(result, by("cudnn", *inputs, mask))
    assert result[:, :, 0].all()
    assert not by("efficient", *inputs, mask)[:, :, 0].any()


def test_a_mask_of_the_wrong_shape_gets_pytorchs_error():
    with tenon.simulate("h100"), pytest.raises(RuntimeError, match="size of"):
        attend(*heads(torch.float16), torch.ones(3, 3, dtype=torch.bool))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("is_inside", [True, False])
def test_gradients_flow_inside_the_block_and_after_it(dtype, is_inside):
    inputs = [x.requires_grad_() for x in heads(dtype, keys=9)]
    expected = torch.autograd.grad(attend(*inputs).sum(), inputs)
    with tenon.simulate("h100"):
        loss = attend(*inputs).sum()
        found = is_inside and torch.autograd.grad(loss, inputs)
    found = found or torch.autograd.grad(loss, inputs)
    torch.testing.assert_close(found, expected, atol=20 * torch.finfo(dtype).eps, rtol=0)


def test_explain_compares_a_models_attention_under_a_backend_that_the_cpu_lacks():
    def model(*inputs):
        return attend(*inputs).neg().exp()

    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        report = tenon.explain(model, *heads(torch.float16))
    step = report.ops[0]
    assert (step.op, step.covered) == ("attention", True)
    assert step.added.differing


def test_explain_names_each_sides_kernel_and_the_cause():
    inputs = heads(torch.float16)
    found = tenon.explain(attend, *inputs, a="sim:h100,attention=math", b="sim:h100")
    text = " ".join(str(found).split())
    assert "PyTorch runs its math backend" in text
    assert "cuDNN runs its attention kernel for prompts, in blocks of 128 keys" in text
    assert "weights wide -> rounded" in text


def test_explain_finds_the_backend_behind_an_observed_result():
    inputs = heads(torch.float16)
    found = tenon.explain(attend, *inputs, a="sim:h100", b=by("efficient", *inputs))
    assert found.verdict == "rounding"
    assert "sim:h100,attention=efficient: all" in str(found)


@pytest.mark.parametrize(
    "make, label", [(causal_lower_right, "approximate"), (causal_upper_left, "verified")]
)
def test_a_causal_bias_that_becomes_a_mask_is_not_verified(make, label):
    inputs, bias = heads(torch.float32), make(5, 150)
    with tenon.simulate() as simulation:
        attend(*inputs, attn_mask=bias)
    assert set(simulation.fidelity) == {label}
