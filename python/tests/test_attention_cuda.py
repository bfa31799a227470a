"""Attention on a GPU, at sizes that the C suite tiled_attention does not reach."""

import pytest
import tenon
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

attend = tenon.scaled_dot_product_attention
torch_attend = torch.nn.functional.scaled_dot_product_attention


def draw(*shape, dtype=torch.float32):
    torch.manual_seed(0)
    return torch.randn(3, *shape, device="cuda").to(dtype)


def error_of(found, *inputs, **options):
    truth = torch_attend(*(x.double() for x in inputs), **options)
    return float((found - truth).norm() / truth.norm())


@pytest.mark.parametrize("mean", [0, 3])
def test_float32_is_as_accurate_as_float32_matmuls(mean):
    """Values of one sign would show the tensor cores' truncation."""
    query, key, value = draw(1, 4, 4096, 128)
    inputs = query, key, value + mean
    unfused = (query @ key.mT / 128**0.5).softmax(-1) @ inputs[2]
    found = attend(*inputs, context=tenon.Context("cuda", matmul_tf32=True))
    assert error_of(found, *inputs) <= error_of(unfused, *inputs)


@pytest.mark.parametrize(
    ("queries", "keys", "is_causal", "by_cudnn"),
    [
        (1024, 1024, True, True),
        (768, 1280, True, True),
        (1001, 900, False, True),
        (1001, 1001, True, False),
        (1, 4096, False, False),
    ],
)
def test_cudnn_takes_only_large_shapes_that_recur(queries, keys, is_causal, by_cudnn):
    """The graph comes first, so cuDNN plans while it is being recorded."""
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs compute capability 8.0")
    query = draw(2, queries, 8, 64, dtype=torch.float16)[0].transpose(1, 2)
    _, key, value = draw(2, 2, keys, 64, dtype=torch.float16)
    options = {"is_causal": is_causal, "enable_gqa": True}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = attend(query, key, value, **options)
    kernels = []
    context = tenon.Context("cuda", tracer=kernels.append)
    found = attend(query, key, value, **options, context=context)
    assert ([k.kernel for k in kernels] == ["attention_cudnn"]) == by_cudnn
    assert error_of(found, query, key, value, **options) < torch.finfo(torch.float16).eps / 2
    graph.replay()
    assert torch.equal(replayed, found)


def test_portable_rounds_have_the_bits_of_separate_calls():
    """The whole call takes two rounds for each head of keys, and each of its parts takes one."""
    query, key, value = draw(8, 4200, 8)
    window = torch.ones(4200, 4200, dtype=torch.bool, device="cuda").tril().triu(-1000)
    options = {"enable_gqa": True, "context": tenon.Context("cuda", profile="portable")}
    whole = attend(query, key[:2], value[:2], window, **options)
    for rows in torch.arange(4200).split(1400):
        part = attend(query[:, rows], key[:2], value[:2], window[rows], **options)
        assert torch.equal(whole[:, rows], part)


@pytest.mark.parametrize(("profile", "most_mib"), [("native", 30), ("portable", 400)])
def test_memory_is_far_below_that_of_the_scores(profile, most_mib):
    """The scores would take 8 GiB. The op takes its scratch memory from PyTorch's allocator."""
    inputs = draw(8, 16384, 16)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    attend(*inputs, is_causal=True, context=tenon.Context("cuda", profile=profile))
    assert 8 << 20 <= torch.cuda.max_memory_allocated() - before < most_mib << 20
