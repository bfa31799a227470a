"""The invariant profile's attention: in the simulator, and on a GPU against that simulator."""

import itertools
import math

import pytest
import tenon
import torch

DTYPES = torch.bfloat16, torch.float16
TOKENS = 290  # three blocks of keys


def attend(*inputs, device="sim:h100", kernel=None, **options):
    settings = {"kernel": kernel} if kernel else {}
    context = tenon.Context(device, profile="invariant", **settings)
    return tenon.scaled_dot_product_attention_with_lse(
        *inputs, enable_gqa=True, **options, context=context
    )


def draw(dtype, queries=TOKENS, keys=TOKENS, size=16, value_size=None, heads=(2, 1), batch=1):
    shapes = (heads[0], queries, size), (heads[1], keys, size), (heads[1], keys, value_size or size)
    return [torch.randn(batch, *shape).to(dtype) for shape in shapes]


def bits(tensor):
    return tensor.cpu().view(torch.int16 if tensor.element_size() == 2 else torch.int32)


def same(found, expected):
    return all(torch.equal(bits(a), bits(b)) for a, b in zip(found, expected, strict=True))


def rows(results, first, end):
    return [result[:, :, first:end] for result in results]


def causal(queries, keys, window=math.inf):
    """The queries are those of the last keys."""
    behind = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    return (behind >= 0) & (behind < window)


def additive(mask, dtype, hidden):
    return torch.zeros(mask.shape, dtype=dtype).masked_fill(~mask, hidden)


def padded(tensor, before, after, filling=math.nan):
    return torch.nn.functional.pad(tensor, (0, 0, before, after), value=filling)


@pytest.fixture(scope="module", params=DTYPES)
def prompt(request):
    torch.manual_seed(0)
    inputs = draw(request.param)
    return *inputs, attend(*inputs, is_causal=True)


def test_a_step_of_decoding_and_a_chunk_have_the_prompts_bits(prompt):
    query, key, value, whole = prompt
    for first, end in (0, 1), (127, 128), (128, 129), (289, 290), (100, 140), (250, 290):
        mask = causal(end - first, end) if end - first > 1 else None
        part = attend(query[:, :, first:end], key[:, :, :end], value[:, :, :end], mask)
        assert same(part, rows(whole, first, end))


def test_padding_and_an_unfilled_cache_change_nothing(prompt):
    query, key, value, whole = prompt
    for before, after in (1, 0), (77, 300), (0, 5):
        mask = torch.nn.functional.pad(causal(TOKENS, TOKENS), (before, after))
        found = attend(query, padded(key, before, after), padded(value, before, after), mask)
        assert same(found, whole)


def test_every_form_of_a_mask_gives_the_same_bits(prompt):
    query, key, value, _ = prompt
    mask = causal(20, TOKENS, 200) & (torch.rand(20, TOKENS) < 0.9)
    expected = attend(query[:, :, :20], key, value, mask)
    for dtype in query.dtype, torch.float32:
        for hidden in -math.inf, torch.finfo(dtype).min, -10000:
            found = attend(query[:, :, :20], key, value, additive(mask, dtype, hidden))
            assert same(found, expected)


def test_a_window_does_not_depend_on_the_keys_that_a_cache_dropped(prompt):
    query, key, value, _ = prompt
    whole = attend(query[:, :, -30:], key, value, causal(30, TOKENS, 150))
    for back in 0, 7, 29:
        end = TOKENS - back
        kept = key[:, :, end - 150 : end], value[:, :, end - 150 : end]
        assert same(attend(query[:, :, end - 1 : end], *kept), rows(whole, 29 - back, 30 - back))


def test_the_batch_the_layout_and_repeated_heads_change_nothing(prompt):
    *inputs, whole = prompt
    batched = [torch.cat([torch.randn_like(x), x]).expand(2, 2, -1, -1) for x in inputs]
    moved = [x.permute(3, 0, 2, 1).contiguous().permute(1, 3, 2, 0) for x in batched]
    assert same([result[1:] for result in attend(*moved, is_causal=True)], whole)


def test_an_infinite_value_reaches_only_the_queries_that_see_it(prompt):
    query, key, value, whole = prompt
    value = value.clone()
    value[:, :, 200] = math.inf
    found = attend(query, key, value, is_causal=True)
    assert same(rows(found, 0, 200), rows(whole, 0, 200))
    assert not found[0][:, :, 200:].isfinite().any()


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_error_is_that_of_rounding_the_weights_and_the_result(dtype):
    query, key, value = draw(dtype, 9, 700, 40, 24)
    bias = torch.randn(9, 700).masked_fill(~causal(9, 700, 500), -math.inf)
    output, logsumexp = attend(query, key, value, bias, scale=0.5)
    scores = query.double() @ key.double().mT * 0.5 + bias
    weights, half_unit = scores.softmax(-1), torch.finfo(dtype).eps / 2
    bound = 2 * half_unit * (weights @ value.double().abs())
    assert ((output - weights @ value.double()).abs() <= bound).all()
    torch.testing.assert_close(logsumexp, scores.logsumexp(-1).float(), rtol=1e-6, atol=0)


def test_a_row_that_is_all_masked_gives_what_pytorch_gives():
    inputs = draw(torch.bfloat16, 2, 4)
    output, logsumexp = attend(*inputs, torch.zeros(2, 4, dtype=torch.bool))
    assert not bits(output).any()
    assert logsumexp.isneginf().all()
    output, _ = attend(*inputs, torch.full((2, 4), torch.finfo(torch.float32).min))
    assert torch.equal(output[0, 0, 0], inputs[2][0, 0].float().mean(0).bfloat16())


def test_the_simulator_refuses_an_order_that_it_would_not_follow():
    context = tenon.Context("sim:h100", profile="invariant", plan={"key_order": "falling"})
    with pytest.raises(tenon.Error, match="key_order=rising"):
        tenon.scaled_dot_product_attention(*draw(torch.float16, 2, 4), context=context)


def draw_mask(kind, batch, heads, queries, keys, dtype):
    positions = torch.arange(keys)
    left_padded = causal(queries, keys) & (positions >= torch.randint(keys, (batch, 1, 1, 1)))
    sequences = torch.rand(keys).lt(0.02).cumsum(0)
    own = sequences[torch.arange(keys - queries, keys).clamp(min=0)]
    return {
        "padding": lambda: left_padded,
        "lowest": lambda: additive(left_padded, dtype, torch.finfo(dtype).min),
        "window": lambda: causal(queries, keys, 140),
        "packed": lambda: causal(queries, keys) & (own[:, None] == sequences),
        "holes": lambda: (torch.rand(batch, heads, keys, queries) < 0.7).mT,
        "gaps": lambda: torch.rand(queries, keys) < 0.7,
        "bias": lambda: torch.randn(heads, queries, keys).to(dtype),
        "ends": lambda: torch.randn(batch, 1, 1, keys).masked_fill(positions < 9, -10000),
    }.get(kind, lambda: None)()


# The batch, the heads of queries and of keys, the queries, the keys, and the two sizes.
SHAPES = {
    "prompt": (2, 4, 2, 200, 300, 128, 128),
    "many_tiles": (3, 48, 16, 70, 140, 24, 40),
    "decoding": (2, 8, 2, 1, 900, 64, 64),
    "long_cache": (1, 2, 1, 3, 9000, 128, 128),
    "odd": (1, 3, 3, 21, 261, 17, 5),
    "large_heads": (1, 2, 2, 140, 400, 256, 200),
    "large_keys": (1, 2, 1, 40, 200, 192, 128),
    "huge_heads": (1, 1, 1, 5, 150, 576, 512),
}
MASKS = "none", "causal", "padding", "lowest", "window", "packed", "holes", "gaps", "bias", "ends"
CASES = [*itertools.product(SHAPES, MASKS), ("long_prompts", "causal"), ("long_prompts", "packed")]
SHAPES["long_prompts"] = 1, 272, 17, 256, 260, 8, 8  # too large to simulate with every mask


@pytest.mark.skipif(
    not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0),
    reason="needs a Hopper GPU",
)
@pytest.mark.parametrize(("shape", "kind"), CASES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_each_gpu_kernel_has_the_simulators_bits(dtype, shape, kind):
    batch, heads, key_heads, queries, keys, size, value_size = SHAPES[shape]
    inputs = draw(dtype, queries, keys, size, value_size, (heads, key_heads), batch)
    # The last head has values from the whole range, and a few that are not finite.
    inputs[2][-1, -1] *= 2.0 ** torch.randint(-20, 14, (keys, 1))
    for tensor, odd in zip(inputs, (math.nan, math.inf, -math.inf), strict=True):
        tensor[-1, -1, tensor.shape[2] * 9 // 10, 3] = odd
    inputs[2][0, 0, keys // 2, 1] = math.nan
    inputs.append(draw_mask(kind, batch, heads, queries, keys, dtype))
    expected = attend(*inputs, is_causal=kind == "causal")
    on_gpu = [None if tensor is None else tensor.cuda() for tensor in inputs]
    suits_wgmma = size % 8 == 0 and size <= 256 and (kind != "holes" or queries == 1)
    for kernel in ["attention_mma"] + suits_wgmma * ["attention_wgmma"]:
        found = attend(*on_gpu, is_causal=kind == "causal", device="cuda", kernel=kernel)
        assert same(found, expected), kernel
