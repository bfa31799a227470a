"""Checks that, within `tenon.invariant()`, one prompt's logits have one digest.

A stock language model runs the prompt in random mixes of batch size, padding, chunking and cache.
On a GPU, the simulator must give that digest too. Weights are drawn under the portable profile, so
the digest is the same on every machine.
"""

import argparse
import hashlib
import itertools
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass

import tenon
import torch
import transformers

VOCABULARY, HEAD_SIZE = 1000, 64
EXPERTS = {"num_experts_per_tok": 2}
MODELS = {
    "llama": {},
    "mistral": {"sliding_window": 150},
    "mixtral": EXPERTS | {"num_local_experts": 4},
    "qwen3": {},
    "qwen3_moe": EXPERTS | {"num_experts": 8, "moe_intermediate_size": 96},
    "gemma3_text": {"sliding_window": 40, "layer_types": ["sliding_attention", "full_attention"]},
    "phi3": {},
    "gpt2": {},
    "gpt_neox": {},
    "opt": {},
}
WITH_EXPERTS = "mixtral", "qwen3_moe"
SIMULATORS = {70: "v100", 80: "a100", 86: "ada", 89: "ada", 90: "h100", 100: "b200"}


def build(name, width, dtype, **options):
    heads = max(width // HEAD_SIZE, 2)
    config = transformers.AutoConfig.for_model(
        name,
        vocab_size=VOCABULARY,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=2,
        num_attention_heads=heads,
        num_key_value_heads=heads if name in ("gpt2", "gpt_neox", "opt") else max(heads // 4, 1),
        head_dim=width // heads,
        initializer_range=width**-0.5,  # so that attention is far from uniform
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
        **MODELS[name],
    )
    torch.manual_seed(0)
    with tenon.portable():
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype, **options).eval()


@dataclass(frozen=True)
class Mix:
    """A way of running the prompt."""

    spans: tuple[range, ...]
    """Where each row's tokens lie, between its padding."""
    row: int
    """The prompt's."""
    cuts: tuple[int, ...]
    """The columns at which the calls start, and then the number of columns."""
    cache: str | None = None
    trims_logits: bool = False
    experts: str = "grouped_mm"
    """How a mixture of experts decodes. `generate` takes batched_mm on a GPU, but not on a CPU."""

    @staticmethod
    def alone(tokens):
        return Mix((range(tokens),), 0, (0, tokens))

    @staticmethod
    def draw(draws, tokens, largest_batch):
        def sometimes(limit):
            return draws.choice([0, draws.randint(1, limit)])

        def any_span():
            start = sometimes(columns - 1)
            return range(start, draws.choice([columns, draws.randint(start + 1, columns)]))

        left = sometimes(tokens)
        columns = left + tokens + sometimes(tokens // 2)
        batch = round(largest_batch ** draws.random())
        is_ragged, row = draws.random() < 0.7, draws.randrange(batch)
        spans = [any_span() if is_ragged else range(columns) for _ in range(batch)]
        spans[row] = range(left, left + tokens)

        cache, cuts = draws.choice([None, "dynamic", "dynamic", "static"]), {0, columns}
        if cache:
            decoded = draws.choice([draws.choice(spans[row]), left + tokens - 2])
            cuts |= {draws.randrange(columns) for _ in range(draws.randrange(3))}
            cuts |= set(range(decoded, min(decoded + sometimes(4), columns)))
        experts = draws.choice(["grouped_mm", "batched_mm"])
        return Mix(tuple(spans), row, tuple(sorted(cuts)), cache, draws.random() < 0.5, experts)


def new_cache(model, mix):
    if mix.cache == "static":
        return transformers.StaticCache(model.config, max_cache_len=mix.cuts[-1] + 37)
    return transformers.DynamicCache(config=model.config) if mix.cache else None


@torch.no_grad()
def logits_of(model, prompt, mix):
    own, columns = mix.spans[mix.row], range(mix.cuts[-1])
    mask = torch.zeros(len(mix.spans), len(columns), dtype=torch.long)
    for row, span in zip(mask, mix.spans, strict=True):
        row[span.start : span.stop] = 1
    ids = torch.randint(3, VOCABULARY, mask.shape) * mask
    ids[mix.row, own.start : own.stop] = prompt
    positions = (mask.cumsum(1) - 1).clamp(min=0)  # as `generate` numbers them
    is_padded = any(span != columns for span in mix.spans)
    ids, mask, positions = (x.to(model.device) for x in (ids, mask, positions))

    cache, parts = new_cache(model, mix), []
    for start, stop in itertools.pairwise(mix.cuts):
        first = min(max(start, own.start), stop - 1) if mix.trims_logits else start
        if model.config.model_type in WITH_EXPERTS:  # batched_mm copies weights for each token
            model.set_experts_implementation(mix.experts if stop - start == 1 else "grouped_mm")
        logits = model(
            ids[:, start:stop],
            attention_mask=mask[:, :stop] if is_padded else None,
            position_ids=positions[:, start:stop],
            past_key_values=cache,
            use_cache=cache is not None,
            logits_to_keep=stop - first,
        ).logits
        parts.append(logits[mix.row, max(own.start - first, 0) : max(own.stop - first, 0)])
    return torch.cat(parts).cpu()


def digest(logits):
    assert logits.isfinite().all()
    return hashlib.sha256(logits.contiguous().view(torch.uint8).numpy()).hexdigest()[:12]


def draw_prompt(tokens):
    return torch.tensor(random.Random(0).choices(range(3, VOCABULARY), k=tokens))


def count_digests(model, prompt, mixes, block):
    """Prints the first mixes that differ from the prompt alone."""
    with block():
        alone = logits_of(model, prompt, Mix.alone(len(prompt)))
    counts = Counter({digest(alone): 0})
    for mix in mixes:
        with block():
            logits = logits_of(model, prompt, mix)
        counts[digest(logits)] += 1
        if len(counts) <= 4 and not torch.equal(logits, alone):
            tokens = (logits != alone).any(1).nonzero().flatten().tolist()
            print(f"  {len(tokens)} tokens differ, from {tokens[0]} on, in {mix}", flush=True)
    return counts


def check(name, options):
    started, prompt = time.perf_counter(), draw_prompt(options.tokens)
    dtype, draws = getattr(torch, options.dtype), random.Random(options.seed)
    model = build(name, options.width, dtype, attn_implementation=options.attention)
    mixes = [Mix.draw(draws, options.tokens, options.largest_batch) for _ in range(options.mixes)]
    if options.device == "cuda":
        major, minor = torch.cuda.get_device_capability()
        gpu = SIMULATORS[10 * major + minor]
        counts = count_digests(model.cuda(), prompt, mixes, tenon.invariant)
        simulated = count_digests(model.cpu(), prompt, [], lambda: tenon.invariant(gpu))
    else:
        gpu = options.device.removeprefix("sim:")
        counts = simulated = count_digests(model, prompt, mixes, lambda: tenon.invariant(gpu))
    found = ", ".join(f"{key} in {count}" for key, count in counts.most_common(3))
    print(
        f"{name:12} {len(counts)} digests in {len(mixes)} mixes: {found}; "
        f"sim:{gpu} gives {next(iter(simulated))} ({time.perf_counter() - started:.0f} s)",
        flush=True,
    )
    return len(counts) == 1 and counts.keys() == simulated.keys()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["llama"], help=" ".join(MODELS))
    parser.add_argument("--device", default="cuda", help="or a simulated GPU, such as sim:h100")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--tf32", action="store_true")
    parser.add_argument("--attention", default="sdpa")
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--tokens", type=int, default=300)
    parser.add_argument("--largest-batch", type=int, default=32)
    parser.add_argument("--mixes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = options.tf32
    return sum(not check(name, options) for name in options.models) > 0


if __name__ == "__main__":
    sys.exit(main())
