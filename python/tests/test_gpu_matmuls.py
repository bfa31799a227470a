"""The GPU's own matmul kernels, each asked for by name, around the edges of its tiles."""

import pytest
import tenon
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

HALVES = [torch.bfloat16, torch.float16]


def needs_hopper():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs compute capability 9.0")


def operands(m, k, n, dtype, by_rows=False):
    """An addend, a and b. A NaN in each of a and b must reach only its own row or column."""
    a, b = torch.randn(m, k), torch.randn(k, n) if by_rows else torch.randn(n, k).t()
    b[k - 1, n - 1] = torch.nan
    if m > 1:
        a[1, 0] = torch.nan
    return torch.randn(m, n).to(dtype), a.to(dtype), b.to(dtype)


def check_bits(kernel, reference, tensors, **settings):
    ran = []
    gpu = tenon.Context("cuda", kernel=kernel, tracer=ran.append, **settings)
    host = tenon.Context(reference, **settings)
    addend = tensors[0]
    for compute in (
        lambda _, a, b, context: tenon.matmul(a, b, context=context),
        lambda c, a, b, context: tenon.addmm(c[0], a, b, context=context),
        lambda c, a, b, context: tenon.addmm(c, a, b, beta=0.3, alpha=-1.7, context=context),
    ):
        found = compute(*(x.cuda() for x in tensors), gpu).cpu()
        expected = compute(*tensors, host)
        assert found.shape == addend.shape
        assert torch.equal(found.view(torch.uint8), expected.view(torch.uint8))
    assert {each.kernel for each in ran} == {kernel}


# Every width of tile, several laps of the ring, a K that ends within a panel, and several waves.
FEW_ROWS = [
    (1, 8, 8),
    (1, 4160, 264),
    (3, 200, 9000),
    (20, 64, 17000),
    (16, 2624, 1096),
    (17, 72, 40),
    (50, 1984, 200),
    (128, 1344, 328),
    (100, 128, 14344),
    (129, 1000, 136),
    (256, 192, 4104),
]


@pytest.mark.parametrize("sizes", FEW_ROWS, ids=str)
@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_few_rows_have_the_simulators_bits(sizes, by_rows, dtype):
    needs_hopper()
    tensors = operands(*sizes, dtype, by_rows)
    check_bits("gemm_wgmma_few_rows", "sim:h100", tensors, profile="invariant")


@pytest.mark.parametrize("sizes", [(1, 2080, 77), (20, 100, 1001), (130, 992, 70)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_tf32_and_odd_widths_have_the_simulators_bits(sizes, dtype):
    needs_hopper()
    m, k, n = sizes
    tensors = operands(m, k * 4 // dtype.itemsize, n, dtype)
    check_bits("gemm_wgmma_few_rows", "sim:h100", tensors, profile="invariant", matmul_tf32=True)


@pytest.mark.parametrize("kernel", ["gemm_wmma", "gemm_wmma_two_stages"])
@pytest.mark.parametrize("sizes", [(1, 7, 3), (5, 1001, 77), (136, 296, 264)], ids=str)
@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_wmma_sums_in_one_chain(kernel, sizes, by_rows, dtype):
    needs_hopper()
    check_bits(kernel, "sim:h100", operands(*sizes, dtype, by_rows), profile="invariant")


@pytest.mark.parametrize(
    ("kernel", "sizes"),
    [
        *(("gemm_chains_few_rows", s) for s in [(1, 1, 1), (2, 520, 136), (7, 777, 67)]),
        ("gemm_chains_few_rows", (32, 1024, 128)),
        *(("gemm_chains_split", s) for s in [(40, 100, 36), (130, 512, 132), (33, 777, 67)]),
        *(("gemm_chains", s) for s in [(132, 300, 260), (131, 301, 9)]),
    ],
    ids=str,
)
@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize("dtype", [*HALVES, torch.float32], ids=str)
def test_portable_kernels_have_the_cpus_bits(kernel, sizes, by_rows, dtype):
    check_bits(kernel, "cpu", operands(*sizes, dtype, by_rows), profile="portable")


@pytest.mark.parametrize(
    "sizes", [(1, 16, 2), (8, 2320, 50), (9, 4096, 33), (61, 272, 70)], ids=str
)
@pytest.mark.parametrize(
    ("kernel", "dtype", "stored"),
    [
        *(("mixed_gemm_mma", dtype, torch.int8) for dtype in HALVES),
        *(("mixed_gemm_chains", dtype, torch.int8) for dtype in [*HALVES, torch.float32]),
        *(("mixed_gemm_chains", torch.float32, stored) for stored in HALVES),
    ],
    ids=str,
)
def test_a_narrow_weight_takes_one_kernel(sizes, kernel, dtype, stored):
    """The sums are integers below 2^24 and the scales powers of two, so only the result rounds."""
    if kernel == "mixed_gemm_mma" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs compute capability 8.0")
    m, k, n = sizes
    x, weight = torch.randint(-4, 5, (m, k)), torch.randint(-128, 128, (n, k))
    scales, bias = 2.0 ** torch.randint(-6, -2, (2 * n,)), torch.randint(-9, 9, (n,))
    ran = []
    found = tenon.mixed_linear(
        x.to("cuda", dtype),
        weight.to("cuda", stored),
        scales.cuda()[::2],
        bias.to("cuda", dtype),
        context=tenon.Context("cuda", kernel=kernel, tracer=ran.append),
    )
    assert torch.equal(found.cpu(), ((x @ weight.t()) * scales[::2] + bias).to(dtype))
    assert [each.kernel for each in ran] == [kernel]
