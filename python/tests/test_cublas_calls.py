"""A matmul is looked up as the call of cuBLAS that PyTorch makes for it."""

import pytest
import tenon
import torch


def empty(*shape, dtype=torch.bfloat16):
    return torch.zeros(*shape, dtype=dtype)


def kernel_of(op, *args, settings=None, **named):
    kernels = []
    op(*args, **named, context=tenon.Context("sim:h100", tracer=kernels.append, **settings or {}))
    return kernels[-1]


X, WEIGHT, BIAS = empty(5, 64), empty(128, 64), empty(128)
QUERIES, KEYS = empty(4, 7, 32), empty(4, 9, 32)


@pytest.mark.parametrize(
    ("op", "args", "kind", "dims"),
    [
        (tenon.linear, (X, WEIGHT), "tn", (0, 64, 128, 5)),
        (tenon.linear, (empty(2, 5, 64), WEIGHT, BIAS), "tn bias", (0, 64, 128, 10)),
        (tenon.addmm, (BIAS[None], X, WEIGHT.T), "tn row", (0, 64, 128, 5)),
        (tenon.addmm, (empty(5, 128), X, WEIGHT.T), "tn addend", (0, 64, 128, 5)),
        (tenon.linear, (X, WEIGHT[:1], BIAS[:1]), "nn addend", (0, 64, 1, 5)),
        (tenon.matmul, (empty(5, 128), WEIGHT), "nn", (0, 128, 64, 5)),
        (tenon.matmul, (empty(5, 128).T, X), "nt", (0, 128, 64, 5)),
        (tenon.linear, (empty(5, 72)[:, 8:], WEIGHT), "tn", (0, 64, 128, 5)),
        (tenon.linear, (empty(5, 72)[:, 2:66], WEIGHT), "tn", (4, 64, 128, 5)),
        (tenon.linear, (empty(5, 65)[:, :64], WEIGHT), "tn", (2, 64, 128, 5)),
        (tenon.linear, (X, WEIGHT, empty(132)[4:]), "tn bias", (8, 64, 128, 5)),
        (tenon.bmm, (QUERIES, KEYS.mT), "tn batched", (0, 4, 7, 32, 9)),
        (tenon.bmm, (KEYS, KEYS.mT), "tn batched", (0, 4, 0, 32, 9)),
        (tenon.bmm, (empty(4, 7, 9), KEYS), "nn batched", (0, 4, 7, 32, 9)),
        (tenon.bmm, (QUERIES[:1], KEYS[:1].mT), "tn", (0, 32, 9, 7)),
    ],
)
def test_the_call_has_all_that_cublas_chooses_by(op, args, kind, dims):
    call = kernel_of(op, *args).library_call
    assert (call.kind, call.dims) == (f"gemm bfloat16 {kind}", dims)


@pytest.mark.parametrize(
    ("dtype", "settings", "kind"),
    [
        (torch.float32, {"reduced_precision_reduction": False}, "float32 tn"),
        (torch.float32, {"matmul_tf32": True}, "tf32 tn"),
        (torch.float32, {"prefer_cublaslt": True}, "float32 tn cublaslt"),
        (torch.bfloat16, {"matmul_tf32": True, "fp16_accumulation": True}, "bfloat16 tn"),
        (torch.float16, {"fp16_accumulation": True}, "float16 tn fp16_accumulation"),
        (torch.float16, {"reduced_precision_reduction": False}, "float16 tn wide_reduction"),
    ],
)
def test_a_flag_is_in_the_kind_only_where_it_has_an_effect(dtype, settings, kind):
    kernel = kernel_of(tenon.linear, X.to(dtype), WEIGHT.to(dtype), settings=settings)
    assert kernel.library_call.kind == f"gemm {kind}"


def test_a_common_layer_is_verified_and_an_odd_one_assumed():
    common, odd = (kernel_of(tenon.linear, X, empty(width, 64)) for width in (128, 136))
    assert (common.library_call.source, common.fidelity) == ("measured", "verified")
    assert (odd.library_call.source, odd.fidelity) == ("predicted", "assumed")


def test_a_measured_call_is_assumed_where_pytorch_would_make_another():
    shared = kernel_of(tenon.matmul, empty(2, 5, 64), WEIGHT.T[None])
    scaled = kernel_of(tenon.addmm, BIAS, X, WEIGHT.T, alpha=2)
    for kernel in (shared, scaled):
        assert (kernel.library_call.source, kernel.fidelity) == ("measured", "assumed")


@pytest.mark.parametrize(
    ("out", "label"), [(empty(5, 128), "verified"), (empty(128, 5).T, "assumed")]
)
def test_the_layout_of_out_bears_on_the_label(out, label):
    with tenon.simulate("h100") as simulation:
        torch.mm(X, WEIGHT.T, out=out)
    assert set(simulation.fidelity) == {label}


def test_a_rows_bits_depend_on_the_batch_size():
    generator = torch.Generator().manual_seed(0)
    x, weight = (torch.randn(rows, 512, generator=generator) for rows in (64, 128))
    with tenon.simulate("h100"):
        alone, among_others = x[:1] @ weight.T, (x @ weight.T)[:1]
    assert not torch.equal(alone, among_others)
    torch.testing.assert_close(alone, among_others, rtol=0, atol=1e-4)
