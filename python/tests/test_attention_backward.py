"""Attention's gradients on a simulated GPU, and PyTorch's flash kernel on the CPU.

tests/recorded holds the bits of the GPU's kernels.
"""

import pytest
import tenon
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend

BACKENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}


def operands(dtype, queries=20, keys=24):
    """The output's gradient, a query with its heads inside its rows, a key and a value."""
    torch.manual_seed(0)
    sizes = (queries, queries, keys, keys)
    slope, query, key, value = (torch.randn(2, 3, rows, 16).to(dtype) for rows in sizes)
    return slope, query.transpose(1, 2).contiguous().transpose(1, 2), key, value


def differentiate(backend, *tensors, plan=None, **settings):
    kernels = []
    context = tenon.Context(
        "sim:h100", attention=backend, plan=plan, tracer=kernels.append, **settings
    )
    gradients = tenon.scaled_dot_product_attention_backward(*tensors, context=context)
    return gradients[:3], min(kernel.fidelity for kernel in kernels)  # the weakest sorts first


@pytest.mark.parametrize("backend", BACKENDS)
def test_autograd_reaches_the_backends_kernel_and_keeps_its_strides(backend):
    slope, *inputs = operands(torch.float16)
    expected, _ = differentiate(backend, slope, *inputs)
    leaves = [x.detach().requires_grad_() for x in inputs]
    with tenon.simulate("h100") as block:
        with sdpa_kernel(BACKENDS[backend]):
            output = attend(*leaves)
        found = torch.autograd.grad(output, leaves, slope)
    assert set(block.fidelity) == {"verified"}
    for gradient, own, given in zip(found, expected, inputs, strict=True):
        assert torch.equal(gradient, own)
        if backend == "efficient":
            assert gradient.transpose(1, 2).is_contiguous()
        else:
            assert gradient.stride() == given.stride()


def test_a_mask_that_needs_a_gradient_takes_the_memory_efficient_kernel():
    slope, *inputs = operands(torch.float16)
    mask = torch.randn(1, 3, 20, 24).half().requires_grad_()
    wanted = {"output_mask": [False, False, False, True]}
    direct = tenon.scaled_dot_product_attention_backward(
        slope, *inputs, mask.detach(), **wanted, context=tenon.Context("sim:h100")
    )
    with tenon.simulate("h100"):
        (found,) = torch.autograd.grad(
            attend(inputs[0].requires_grad_(), *inputs[1:], mask), mask, slope
        )
    assert torch.equal(found, direct[3])
    (truth,) = torch.autograd.grad(
        attend(*(x.double() for x in (*inputs, mask))), mask, slope.double()
    )
    torch.testing.assert_close(found, truth, atol=4e-3, rtol=0)


@pytest.mark.parametrize(
    "backend, keys, atomics, label",
    [
        ("cudnn", 256, True, "verified"),
        ("cudnn", 257, True, "approximate"),
        ("flash", 257, True, "approximate"),
        ("flash", 257, False, "verified"),
        ("efficient", 64, True, "verified"),
        ("efficient", 65, True, "approximate"),
        ("efficient", 65, False, "verified"),
    ],
)
def test_blocks_of_keys_that_race_lower_the_label(backend, keys, atomics, label):
    tensors = operands(torch.bfloat16, queries=2, keys=keys)
    assert differentiate(backend, *tensors, atomics=atomics)[1] == label


@pytest.mark.parametrize("formula", BACKENDS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_any_plan_gives_the_gradients(formula, dtype):
    tensors = (*operands(dtype), torch.randn(20, 24).to(dtype))
    plan = {"formula": formula, "key_block": 7, "slices": 3, "weights": "wide"}
    found, _ = differentiate("efficient", *tensors, plan=plan)
    truth = tenon.scaled_dot_product_attention_backward(*tensors, context=tenon.Context("exact"))
    torch.testing.assert_close(found, truth[:3], atol=30 * torch.finfo(dtype).eps, rtol=0)


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="needs AVX2")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("masking", ["none", "causal", "bias"])
def test_the_cpu_follows_pytorchs_flash_kernel(dtype, masking):
    """With one power of two in each query and each column of values, MKL's order is no matter."""
    _, query, key, _ = operands(dtype, keys=45)
    query *= 0
    query[..., 3] = 2.0 ** torch.randint(-2, 2, query.shape[:3])
    value = torch.eye(45, dtype=dtype)[:, 2::2][:, -16:].expand_as(key).contiguous()
    mask = torch.randn(20, 45).to(dtype) if masking == "bias" else None
    options = {"attn_mask": mask, "is_causal": masking == "causal", "scale": 0.7}
    isa = torch.backends.cpu.get_cpu_capability().lower()
    context = tenon.Context("cpu", profile="torch", isa=isa)
    found = tenon.scaled_dot_product_attention(query, key, value, **options, context=context)
    assert torch.equal(found, attend(query, key, value, **options))
