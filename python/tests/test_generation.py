"""The token that flips. Each is checked against the tokens that real runs return."""

import json

import pytest
import tenon
import torch
import transformers
from torch import nn

TF32 = "sim:h100,matmul_tf32=true"
VOCABULARY = 200


def with_twins(model, head, distance=3e-5):
    """Pairs of tokens then have logits that TF32 cannot tell apart."""
    weight = head.weight.data
    weight[1::2] = weight[::2] * (1 + distance * torch.randn_like(weight[::2]))
    return model.eval()


@pytest.fixture
def llama():
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    tokens = {"vocab_size": VOCABULARY, "pad_token_id": 0, "eos_token_id": None}
    config = transformers.LlamaConfig(**sizes, **heads, **tokens, initializer_range=0.3)
    model = transformers.LlamaForCausalLM(config)
    return with_twins(model, model.lm_head)


@pytest.fixture
def prompts():
    ids = torch.randint(3, VOCABULARY, (3, 16))
    ids[1, :2] = 0
    return {"input_ids": ids, "attention_mask": (ids != 0).long(), "max_new_tokens": 6}


class Tiny(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix = nn.Embedding(VOCABULARY, 64), nn.Linear(64, 64)
        self.head = nn.Linear(64, VOCABULARY, bias=False)

    def forward(self, ids):
        return self.head(self.mix(self.embed(ids).cumsum(1)).sin())


@pytest.fixture
def tiny():
    model = Tiny().requires_grad_(False)
    return with_twins(model, model.head)


def loop(model, ids, choose=lambda logits: logits.argmax(-1, keepdim=True), steps=8):
    for _ in range(steps):
        ids = torch.cat([ids, choose(model(ids)[:, -1])], 1)
    return ids


def seeded(function):
    torch.manual_seed(1)
    output = function()
    return getattr(output, "sequences", output)


def first_difference(x, y):
    length = min(x.shape[1], y.shape[1])
    position, row = (x[:, :length] != y[:, :length]).T.nonzero()[0].tolist()
    return position, row, x[row, position].item(), y[row, position].item()


def place_of(flip):
    return flip.position, flip.row, flip.token_a, flip.token_b


def explained(function):
    """The report, once its flip has been found to be that of two real runs."""
    with tenon.simulate("h100", matmul_tf32=True):
        on_gpu = seeded(function)
    expected = first_difference(seeded(function), on_gpu)
    report = seeded(lambda: tenon.explain(function, b=TF32))
    assert place_of(report.flip) == expected
    assert (report.verdict, report.cause, report.flip.within_rounding) == ("rounding", "tf32", True)
    return report


def test_a_flip_has_the_logits_of_real_runs(llama, prompts):
    options = {**prompts, "return_dict_in_generate": True, "output_logits": True}
    report = tenon.explain(llama.generate, **options, b=TF32)
    on_cpu = llama.generate(**options)
    with tenon.simulate("h100", matmul_tf32=True):
        on_gpu = llama.generate(**options)
    flip = report.flip
    assert place_of(flip) == first_difference(on_cpu.sequences, on_gpu.sequences)
    a, b = (run.logits[flip.step][flip.row] for run in (on_cpu, on_gpu))
    tokens = [flip.token_a, flip.token_b]
    assert (list(flip.logits_a), list(flip.logits_b)) == (a[tokens].tolist(), b[tokens].tolist())
    assert 0 < flip.margin < 2 * report.generation.gaps[flip.step]
    assert report.gap.relative == pytest.approx(((a - b).norm() / a.norm()).item(), rel=1e-4)
    assert report.advice.line == "torch.backends.cuda.matmul.allow_tf32 = False"
    assert json.loads(json.dumps(report.as_dict()))["flip"]["position"] == flip.position
    assert f"at position {flip.position}" in str(report)


@pytest.mark.filterwarnings("ignore:Tenon lacks these")
@pytest.mark.parametrize(
    "options",
    [{"do_sample": True, "top_k": 5, "top_p": 0.9}, {"num_beams": 2, "num_return_sequences": 2}],
    ids=["sampling", "beams"],
)
def test_other_searches(llama, prompts, options, request):
    report = explained(lambda: llama.generate(**prompts, **options))
    assert (report.generation.method, report.flip.margin) == (request.node.callspec.id, None)


def test_an_encoder_decoder(prompts):
    sizes = {"d_model": 64, "d_ff": 64, "d_kv": 16, "num_layers": 1, "num_heads": 4}
    config = transformers.T5Config(vocab_size=VOCABULARY, **sizes, decoder_start_token_id=2)
    model = transformers.T5ForConditionalGeneration(config)
    with_twins(model, model.lm_head)
    explained(lambda: model.generate(**prompts))


def among_the_best(logits):
    best = logits.topk(5)
    return best.indices.gather(1, best.values.softmax(1).multinomial(1))


@pytest.mark.filterwarnings("ignore:Tenon lacks these")
@pytest.mark.parametrize("choose", [lambda x: x.max(1, keepdim=True).indices, among_the_best])
def test_a_loop_that_is_written_by_hand(tiny, choose):
    ids = torch.randint(VOCABULARY, (2, 16))
    explained(lambda: loop(tiny, ids, choose)[:, 16:])


def late(model, ids):
    """Only the twins are close, and they are ruled out for three steps."""
    for step in range(12):
        logits = model(ids)[:, -1]
        logits[:, 1::2] -= 9 * (step < 3)
        ids = torch.cat([ids, logits.argmax(-1, keepdim=True)], 1)
    return ids


def test_one_step_is_explained_and_its_calls_can_be_fetched(tiny):
    ids = torch.randint(VOCABULARY, (1, 32))
    report = explained(lambda: late(tiny, ids))
    assert report.flip.step == report.generation.step == len(report.generation.gaps) - 1 >= 3
    assert [step.module for step in report.ops if "mm" in step.op] == ["mix", "head"]
    assert [step.index for step in report.ops] == list(range(len(report.ops)))
    assert report.ranked[0].case().arguments
    assert f"[{report.flip.position}, 64]" in report.ranked[0].inputs


def test_a_gap_that_an_encoder_leaves_is_traced_to_it(tiny):
    encoder, sound = nn.Conv2d(48, 8, 3).requires_grad_(False), torch.randn(2, 48, 6, 6)

    with_twins(tiny, tiny.head, distance=1e-7)

    def transcribe():
        memory, ids = encoder(sound).flatten()[:64] * 5, torch.zeros(1, 1, dtype=torch.long)
        for step in range(40):
            logits = tiny.head((tiny.embed(ids[:, -1]) + memory + step).sin())
            logits[:, 1::2] -= 9 * (step < 2)
            ids = torch.cat([ids, logits.argmax(-1, keepdim=True)], 1)
        return ids

    report = tenon.explain(transcribe)
    assert report.flip.step >= 2
    assert (report.ranked[0].op, report.cause) == ("convolution", "tf32")


def test_where_nothing_flips_the_closest_call_is_given():
    model, ids = Tiny().requires_grad_(False), torch.randint(VOCABULARY, (1, 4))
    report = tenon.explain(loop, model, ids)
    best = model(loop(model, ids))[0, 3:-1].topk(2).values
    assert (report.flip, report.verdict, len(report.generation.gaps)) == (None, "rounding", 8)
    assert report.generation.margins == pytest.approx((best[:, 0] - best[:, 1]).tolist(), abs=1e-5)
    assert "No token flips" in str(report)


def test_an_op_that_tenon_lacks_in_a_step_that_is_not_explained_is_still_unknown():
    model, ids = Tiny().requires_grad_(False), torch.randint(VOCABULARY, (1, 4))

    def forward(ids):
        return model(ids).abs().lgamma() if ids.shape[1] == 6 else model(ids)

    report = tenon.explain(lambda: loop(forward, ids, steps=4), a="cpu,profile=native")
    assert (report.verdict, report.unknown) == ("unknown", {"lgamma": 1})


def test_what_a_finished_row_chooses_is_no_flip(tiny):
    ids = torch.randint(VOCABULARY, (2, 16))

    def choose(logits):
        logits[0, 1::2] -= 9
        return logits.argmax(-1, keepdim=True) * torch.tensor([[1], [0]])

    assert tenon.explain(lambda: loop(tiny, ids, choose, steps=12), b=TF32).flip is None


def test_tokens_that_come_back_as_text_stay_text(tiny):
    class Tokenizer:
        convert_ids_to_tokens = None

        def decode(self, tokens):
            return "".join(f"<script>\x1b{token}" for token in tokens)

    ids, tokenizer = torch.randint(VOCABULARY, (1, 32)), Tokenizer()
    report = tenon.explain(lambda: tokenizer.decode(loop(tiny, ids, steps=20)[0].tolist()), b=TF32)
    assert report.flip.text_a == f"<script>\x1b{report.flip.token_a}"
    assert "\x1b" not in str(report)
    assert "&lt;script&gt;" in report.html()
    assert "<script>" not in report.html()


def test_a_function_that_goes_on_from_its_tokens_is_reported_whole():
    model, ids = Tiny().requires_grad_(False), torch.randint(VOCABULARY, (1, 4))
    report = tenon.explain(lambda: model(loop(model, ids, steps=2)))
    assert (report.generation.step, report.gap.elements) == (None, 6 * VOCABULARY)


def test_other_choices_are_not_taken_for_a_generation(tiny, llama, prompts):
    ids, x = prompts["input_ids"], torch.randn(5, 64)
    assert tenon.explain(lambda: tiny(ids).argmax(-1)).generation is None
    assert tenon.explain(lambda: tiny.embed(tiny.head(x).argmax(-1)) * 3).generation is None
    drafted = tenon.explain(
        llama.generate, ids[:1].repeat(1, 2), max_new_tokens=3, prompt_lookup_num_tokens=2
    )
    assert drafted.generation is None


def test_a_side_can_compute_for_tensors_that_another_holds(tiny):
    from tenon._side import Side
    from tenon._torch.courses.player import Player
    from tenon._torch.execution.runner import Runner
    from tenon._torch.subjects.subject import Subject

    ids = torch.randint(VOCABULARY, (2, 16))
    guest = Player(Subject.of(tiny, (ids,), {}), Runner(Side.parse(TF32)), Runner(Side("cpu")))
    with tenon.simulate("h100", matmul_tf32=True):
        expected = tiny(ids)
    with guest.running(guest) as run:
        assert torch.equal(run.output, expected)
