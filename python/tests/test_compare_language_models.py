"""Stock language models against themselves: caches, padding, backends and generation."""

import copy
import json

import pytest
import tenon
import torch
import transformers

TOKENS = {"vocab_size": 200, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
CONFIGS = {
    "llama": transformers.LlamaConfig(
        hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=4, **TOKENS
    ),
    "gpt2": transformers.GPT2Config(n_embd=64, n_layer=1, n_head=4, **TOKENS),
}
POSITIONS = {"llama": "model.rotary_emb", "gpt2": "transformer.wpe"}


def build(name, dtype=torch.float32):
    CONFIGS[name].initializer_range = 0.3
    model = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(CONFIGS[name]))
    return model.to(dtype).eval()


@pytest.fixture
def ids():
    return torch.randint(2, 200, (1, 12))


def last_logits(model, ids, **options):
    return model(ids, **options).logits[:, -1]


def cached(model, ids, position):
    past = model(ids[:, :-1]).past_key_values
    return last_logits(
        model, ids[:, -1:], past_key_values=past, position_ids=torch.tensor([[position]])
    )


def first_to_differ(model, runs):
    """The first innermost module whose output for the last token does, as hooks see it."""
    seen = {}
    for name, module in model.named_modules():
        if not any(module.children()) and name not in POSITIONS.values():
            module.register_forward_hook(lambda _, x, y, name=name: seen.update({name: y[0, -1]}))
    with tenon.simulate("h100"):
        a, b = ((run(), dict(seen))[1] for run in runs)
    return next(name for name in a if not torch.equal(a[name], b[name]))


@pytest.mark.parametrize("name", CONFIGS)
def test_a_cache_only_rounds(name, ids):
    model = build(name)
    runs = lambda: last_logits(model, ids), lambda: cached(model, ids, 11)
    report = tenon.compare(*runs, on="sim:h100")
    assert (report.verdict, report.cause) == ("rounding", "order")
    assert report.first.module == first_to_differ(model, runs)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_position_that_is_off_by_one_is_a_fault(name, ids):
    model = build(name, torch.bfloat16)
    ids[0, -1] = ids[0, 2]  # so that their rows are equal until positions come in
    report = tenon.compare(lambda: last_logits(model, ids), lambda: cached(model, ids, 12))
    assert (report.verdict, report.cause) == ("fault", "inputs")
    assert report.first.module == POSITIONS[name]
    assert "run b has 0 to 10, 12" in report.divergence.reason
    assert all(step.total.relative > 0.01 for step in report.ops if step.module.endswith("c_proj"))


def test_a_cache_that_was_filled_before_is_no_fault_and_is_left_as_it_was(ids):
    model = build("llama")
    with torch.no_grad():
        past = model(ids[:, :-1]).past_key_values
    report = tenon.compare(
        lambda: last_logits(model, ids),
        lambda: last_logits(model, ids[:, -1:], past_key_values=past),
        on="sim:h100",
    )
    assert report.verdict == "rounding" and past.get_seq_length() == 11


def test_padding_is_a_fault_only_without_its_mask(ids):
    model, padded = build("llama"), torch.nn.functional.pad(ids, (3, 0))

    def with_mask(mask):
        return tenon.compare(
            lambda: last_logits(model, ids), lambda: last_logits(model, padded, attention_mask=mask)
        )

    assert with_mask(padded != 0).verdict in ("rounding", "identical")
    report = with_mask(None)
    assert (report.verdict, report.cause) == ("fault", "inputs")


def test_another_attention_backend_is_another_formula(ids):
    fused = build("llama", torch.bfloat16)
    eager = copy.deepcopy(fused)
    eager.set_attn_implementation("eager")
    report = tenon.compare(lambda: fused(ids).logits, lambda: eager(ids).logits)
    assert (report.verdict, report.cause, report.first.op) == ("rounding", "formula", "attention")


def test_the_token_that_rounding_flips_is_found(ids):
    model = build("llama")
    head = model.lm_head.weight.data
    head[1::2] = head[::2] * (1 + 1e-3 * torch.randn_like(head[::2]))  # near ties
    narrow = copy.deepcopy(model).bfloat16()
    runs = [lambda x=x: x.generate(ids, max_new_tokens=8) for x in (model, narrow)]
    a, b = (run()[0] for run in runs)
    position = int((a != b).nonzero()[0])
    report = tenon.compare(*runs)
    flip = report.flip
    assert (flip.position, flip.token_a, flip.token_b) == (position, a[position], b[position])
    assert (report.verdict, report.cause, flip.within_rounding) == ("rounding", "dtype", True)
    assert json.loads(json.dumps(report.as_dict()))["flip"]["position"] == position


@pytest.mark.parametrize("options", [{"do_sample": True}, {"num_beams": 2}])
def test_generating_without_a_cache_only_rounds(ids, options):
    model = build("gpt2")
    report = tenon.compare(
        lambda: model.generate(ids, max_new_tokens=3, **options),
        lambda: model.generate(ids, max_new_tokens=3, use_cache=False, **options),
        on="sim:h100",
    )
    assert (report.verdict, report.flip) == ("rounding", None)
    assert report.first.module.startswith("transformer.h.0.")
    assert len(report.generation.gaps) == 3


def test_a_late_fault_that_flips_no_token_is_found(ids):
    model = build("llama")

    def generate(nudge):
        def adjust(tokens, scores):
            return scores * (nudge if tokens.shape[1] == 14 else 1)

        return model.generate(ids, max_new_tokens=4, logits_processor=[adjust])

    report = tenon.compare(lambda: generate(1.0), lambda: generate(1.1))
    assert (report.verdict, report.flip, report.generation.step) == ("fault", None, 2)


def test_a_flip_with_equal_logits_is_not_blamed_on_rounding(ids):
    model = build("llama")
    best = int(last_logits(model, ids).argmax())
    report = tenon.compare(
        lambda: model.generate(ids, max_new_tokens=2),
        lambda: model.generate(ids, max_new_tokens=2, suppress_tokens=[best]),
    )
    assert (report.verdict, report.flip.token_a) == ("fault", best)
    assert report.flip.within_rounding is False
