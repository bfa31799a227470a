"""Generates with SmolLM2-135M's architecture, and compares each step's logits with an H100's.

The weights are seeded, and in bfloat16. `--record` takes the digests on a GPU.
"""

import argparse
import hashlib
import json
import sys
import time
from pathlib import Path

import torch
import transformers
from transformers.initialization import no_init_weights

RECORDED = Path(__file__).parents[1] / "recorded" / "generation.json"
SMOLLM2 = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100000,
    "tie_word_embeddings": True,
    "eos_token_id": None,
}
# The lengths of the prompts, the number of new tokens, and what differs from SmolLM2.
RUNS = {
    "batch-1": ([21], 64, {}),
    "batch-8": ([21] * 8, 64, {}),
    "padded": ([21, 5, 13, 17], 64, {}),
    "small": ([9, 4], 4, {"num_hidden_layers": 2, "vocab_size": 1024}),
}


def seeded_model(changes):
    with no_init_weights():
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMOLLM2 | changes))
    model.tie_weights()
    for weight in model.parameters():
        noise = torch.randint(-1000, 1001, weight.shape)
        weight.data = 1 + noise / 4096 if weight.dim() == 1 else noise / 16384
    return model.bfloat16().eval()


def prepare(name, device):
    """A function that generates, and gives a digest of each step's logits."""
    lengths, count, changes = RUNS[name]
    torch.manual_seed(0)
    model = seeded_model(changes).to(device)
    ids = torch.randint(model.config.vocab_size, (len(lengths), max(lengths))).to(device)
    mask = (torch.arange(max(lengths), 0, -1) <= torch.tensor(lengths)[:, None]).to(device)

    def generate():
        steps = model.generate(
            ids,
            attention_mask=mask.long(),
            max_new_tokens=count,
            return_dict_in_generate=True,
            output_logits=True,
        ).logits
        return [hashlib.sha256(logits.cpu().numpy()).hexdigest()[:8] for logits in steps]

    return generate


def matches(name):
    import tenon

    generate, start = prepare(name, "cpu"), time.perf_counter()
    with tenon.simulate("h100") as block:
        digests = generate()
    recorded = json.loads(RECORDED.read_text())[name].split()
    same = sum(ours == theirs for ours, theirs in zip(digests, recorded, strict=True))
    seconds, labels = time.perf_counter() - start, dict(block.fidelity)
    print(
        f"{name}: {same} of {len(recorded)} steps have the H100's bits; {seconds:.0f} s; {labels}"
    )
    return digests == recorded


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--only", nargs="+", choices=RUNS, default=RUNS)
    options = parser.parse_args()
    if options.record:
        digests = {name: " ".join(prepare(name, "cuda")()) for name in RUNS}
        RECORDED.write_text(json.dumps(digests, indent=0) + "\n")
        return 0
    return not all([matches(name) for name in options.only])  # noqa: C419, as each one prints


if __name__ == "__main__":
    sys.exit(main())
