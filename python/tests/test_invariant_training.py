"""Training inside `tenon.invariant()`."""

import copy

import pytest
import tenon
import torch
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.utils.checkpoint import checkpoint

SIMULATOR = tenon.Context("sim:h100", profile="invariant")


def operands():
    """The output's gradient, a query, a key and a value with fewer heads, and a bias."""
    torch.manual_seed(0)
    shapes = (2, 4, 20, 16), (2, 4, 20, 16), (2, 2, 24, 16), (2, 2, 24, 16), (4, 20, 24)
    return [torch.randn(shape).bfloat16() for shape in shapes]


def grouped(*inputs):
    return attend(*inputs, scale=0.3, enable_gqa=True)


@pytest.mark.parametrize("needs", ["qkv", "k", "qkvm", "m"])
@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_autograd_reaches_the_backward_op(needs, is_checkpointed):
    slope, *inputs = operands()
    expected = tenon.scaled_dot_product_attention_backward(
        slope, *inputs, scale=0.3, enable_gqa=True, output_mask=[True] * 4, context=SIMULATOR
    )
    leaves = [x.requires_grad_(name in needs) for name, x in zip("qkvm", inputs, strict=True)]
    with tenon.invariant("h100"):
        y = (
            checkpoint(grouped, *leaves, use_reentrant=False)
            if is_checkpointed
            else grouped(*leaves)
        )
        y.backward(slope)
    for leaf, gradient in zip(leaves, expected, strict=True):
        assert torch.equal(leaf.grad, gradient) if leaf.requires_grad else leaf.grad is None


def test_a_backward_pass_after_the_block_is_pytorchs():
    slope, query, *others = operands()
    with tenon.invariant("h100"):
        y = grouped(query.requires_grad_(), *others)
    (expected,) = torch.autograd.grad(grouped(query, *others), query, slope)
    torch.testing.assert_close(torch.autograd.grad(y, query, slope)[0], expected, atol=0.02, rtol=0)


def test_the_simulator_initialises_a_layer_with_the_portable_numbers():
    def initialised(block):
        torch.manual_seed(0)
        with block:
            return torch.nn.Embedding(5, 4).weight

    assert torch.equal(initialised(tenon.invariant("h100")), initialised(tenon.portable()))


@pytest.fixture(scope="module")
def llama():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 200}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**sizes, **heads, num_hidden_layers=2)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def test_a_prompts_gradient_does_not_depend_on_its_batch_or_padding(llama):
    """transformers groups the heads of a batch with no padding, and otherwise repeats them."""
    batch, slope = torch.randn(2, 2, 110, 64).bfloat16()
    mask = torch.ones(2, 110, dtype=torch.int64)
    mask[1, :13] = mask[1, 103:] = 0

    def gradient(embeddings, slope, **options):
        with tenon.invariant("h100"):
            x = embeddings.clone().requires_grad_()
            y = llama.model(inputs_embeds=x, **options).last_hidden_state
            return torch.autograd.grad(y, x, slope)[0]

    positions = (mask.cumsum(1) - 1).clamp(min=0)
    padded = gradient(batch, slope * mask[..., None], attention_mask=mask, position_ids=positions)
    assert torch.equal(padded[1:, 13:103], gradient(batch[1:, 13:103], slope[1:, 13:103]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("fused", [None, True])
def test_training_on_an_h100_has_the_simulators_bits(llama, fused):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs an H100 or an H200")
    tokens = torch.randint(200, (3, 70))

    def trained(device, block):
        model, ids = copy.deepcopy(llama).to(device), tokens.to(device)
        optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
        with block:
            for _ in range(2):
                optimizer.zero_grad()
                model(ids, labels=ids).loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                optimizer.step()
        return torch.nn.utils.parameters_to_vector(model.parameters()).cpu()

    assert torch.equal(trained("cuda", tenon.invariant()), trained("cpu", tenon.invariant("h100")))
