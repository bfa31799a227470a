"""`tenon.invariant()`, mostly in the simulator. check_invariance.py runs far more mixes."""

import importlib.util
import random
from pathlib import Path

import pytest
import tenon
import torch
import torch.nn.functional as f

_spec = importlib.util.spec_from_file_location(
    "check_invariance", Path(__file__).parents[2] / "tests/pytorch/check_invariance.py"
)
tool = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(tool)
HAS_HOPPER = torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)


def on_h100():
    return tenon.invariant("h100")


@pytest.fixture(scope="module")
def llama():
    return tool.build("llama", 64, torch.bfloat16)


def digests_of(model, tokens, count, block=on_h100):
    draws = random.Random(1)
    mixes = [tool.Mix.draw(draws, tokens, 3) for _ in range(count)]
    return tool.count_digests(model, tool.draw_prompt(tokens), mixes, block)


def test_a_prompt_has_one_digest_in_every_mix(llama):
    assert list(digests_of(llama, 140, 12).values()) == [12]


@pytest.mark.skipif(not HAS_HOPPER, reason="needs an H100")
@pytest.mark.parametrize("name", ["llama", "mistral", "mixtral"])
def test_a_gpu_gives_the_simulators_digest(name):
    model = tool.build(name, 128, torch.bfloat16)
    [simulated] = digests_of(model, 300, 0)
    assert digests_of(model.cuda(), 300, 20, tenon.invariant) == {simulated: 20}


def test_pytorchs_own_kernels_give_several(llama):
    assert len(digests_of(llama, 140, 3, tenon.simulate)) > 1


@pytest.mark.parametrize(
    ("name", "dtype"), [("gemma3_text", torch.float16), ("qwen3_moe", torch.bfloat16)]
)
def test_sliding_windows_and_experts_have_one_digest(name, dtype):
    assert list(digests_of(tool.build(name, 64, dtype), 60, 6).values()) == [6]


def test_generating_in_a_batch_gives_the_logits_of_one_pass(llama):
    ids = torch.randint(3, 1000, (2, 9))
    mask = (torch.arange(9) >= torch.tensor([[4], [0]])).long()
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    with torch.no_grad(), on_h100():
        made = llama.generate(ids, attention_mask=mask, **options)
        alone = llama(made.sequences[:1, 4:-1]).logits[0, -4:]
    assert torch.equal(torch.stack(made.logits)[:, 0], alone.float())


def test_tf32_follows_pytorchs_flag_and_spares_rotary_angles(llama):
    x, positions = torch.randn(3, 40), torch.tensor([[4096, 4097]])

    def run(block):
        with block:
            return x @ x.T, llama.model.rotary_emb(x, positions)[0]

    assert all(map(torch.equal, run(on_h100()), exact := run(tenon.portable())))
    torch.backends.cuda.matmul.allow_tf32 = True
    assert list(map(torch.equal, run(on_h100()), exact)) == [False, True]
    assert all(map(torch.equal, run(tenon.invariant("h100", matmul_tf32=False)), exact))


def test_autocast_is_the_gpus():
    x = torch.randn(4, 4)
    with on_h100(), torch.autocast("cuda", torch.bfloat16):
        narrowed = x @ x, torch.mv(x, x[0]), torch.einsum("ij,ij->ij", x, x)
        assert {y.dtype for y in narrowed} == {torch.bfloat16}
        assert narrowed[0].softmax(1).dtype == torch.float32
        assert torch.tensordot(x, x, 1).dtype == torch.float32


def test_generations_of_gpu_have_bits_of_their_own():
    x, results = torch.randn(64, 2000).half(), []
    for block in on_h100(), tenon.invariant("a100"), tenon.portable():
        with block:
            results.append(f.linear(x, x))
    assert len({tool.digest(y) for y in results}) == 3


def test_a_cpu_runs_what_needs_no_tensor_core():
    x = torch.randn(4, 300).bfloat16()
    with tenon.portable():
        expected = x.softmax(1)
    with tenon.invariant():
        assert torch.equal(x.softmax(1), expected)
        with pytest.raises(tenon.Error, match="sim:h100"):
            x @ x.T


def test_it_is_strict():
    x = torch.rand(3)
    with pytest.raises(tenon.Error, match="make digamma invariant"), on_h100():
        x.digamma()
    with pytest.warns(UserWarning, match="digamma"), tenon.invariant("h100", strict=False) as run:
        x.digamma()
    assert run.uncovered == {"digamma": 1}


def test_a_library_may_ask_for_its_version_while_a_model_loads():
    library = torch.library.Library("tenon_test", "FRAGMENT")
    library.define("cuda_version() -> int?")
    library.impl("cuda_version", lambda: 13000, "CompositeExplicitAutograd")
    with on_h100():
        assert torch.ops.tenon_test.cuda_version() == 13000


def test_compare_advises_it_for_a_cache():
    model, ids = tool.build("llama", 64, torch.float32), tool.draw_prompt(12)[None]

    def with_cache():
        cache = model(ids[:, :-1]).past_key_values
        return model(ids[:, -1:], past_key_values=cache).logits[:, -1]

    report = tenon.compare(with_cache, lambda: model(ids).logits[:, -1], on="sim:h100")
    assert report.advice.line.startswith("with tenon.invariant():")
    assert report.gap.differing and not report.advice.gap.differing


def test_explain_advises_it_only_between_runs_of_one_gpu():
    q = torch.randn(1, 2, 200, 64).bfloat16()
    flash, cudnn = "sim:h100,attention=flash", "sim:h100,attention=cudnn"
    answer = tenon.explain(f.scaled_dot_product_attention, q, q, q, a=flash, b=cudnn)
    assert "tenon.invariant()" in answer.advice
    answer = tenon.explain(f.scaled_dot_product_attention, q, q, q, a="cpu", b=cudnn)
    assert "tenon.invariant()" not in answer.advice
