"""The Llama example's workloads, with random weights in the shape of SmolLM2-135M."""

import json
from pathlib import Path

from workloads import Data, Workload

LAYERS, HEADS, KV_HEADS, HEAD_WIDTH = 30, 9, 3, 64
WIDTH, MLP_WIDTH, VOCABULARY = HEADS * HEAD_WIDTH, 1536, 49152
ROPE_THETA, EPS = 100_000, 1e-5
PASSES = 3


def weights() -> dict[str, Data]:
    def matrix(outputs: int, inputs: int) -> Data:
        return Data((outputs, inputs), "bfloat16", std=0.02)

    norm = Data((WIDTH,), "bfloat16", mean=1, std=0.1)
    layer = {
        "input_layernorm": norm,
        "self_attn.q_proj": matrix(WIDTH, WIDTH),
        "self_attn.k_proj": matrix(KV_HEADS * HEAD_WIDTH, WIDTH),
        "self_attn.v_proj": matrix(KV_HEADS * HEAD_WIDTH, WIDTH),
        "self_attn.o_proj": matrix(WIDTH, WIDTH),
        "post_attention_layernorm": norm,
        "mlp.gate_proj": matrix(MLP_WIDTH, WIDTH),
        "mlp.up_proj": matrix(MLP_WIDTH, WIDTH),
        "mlp.down_proj": matrix(WIDTH, MLP_WIDTH),
    }
    found = {"embed_tokens": Data((VOCABULARY, WIDTH), "bfloat16"), "norm": norm}
    found |= {f"layers.{i}.{name}": data for i in range(LAYERS) for name, data in layer.items()}
    return {f"model.{name}.weight": data for name, data in found.items()}


def all_workloads() -> list[Workload]:
    """A workload with `steps` times so many decoding steps, and one without times its prompt."""

    def run(title: str, dtype: str, prompt: int, steps: int, *formats: str) -> Workload:
        arguments = {**weights(), "dtype": dtype, "prompt": prompt, "steps": steps}
        peers = tuple(f"llama.cpp-{name}" for name in formats)
        return Workload(f"SmolLM2-135M, {title}, {dtype}", "llama", arguments, peers=peers)

    return [
        run("a token", "bfloat16", 32, 32, "bf16", "f16"),
        run("a token", "int8", 32, 32, "q8_0"),
        run("a prompt of 256", "bfloat16", 256, 0, "bf16", "f16", "q8_0"),
        run("a prompt of 256", "int8", 256, 0, "q8_0"),
    ]


def prompt_of(workload: Workload) -> list[int]:
    return [7919 * i % VOCABULARY for i in range(int(str(workload.arguments["prompt"])))]


def steps_of(workload: Workload) -> int:
    return int(str(workload.arguments["steps"]))


def example_arguments(workload: Workload, folder: Path) -> list[str]:
    """Writes config.json beside the weights, and returns the example's command line."""
    config = {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "rope_theta": ROPE_THETA,
        "rms_norm_eps": EPS,
        "tie_word_embeddings": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    options = "--dtype", workload.arguments["dtype"], "--tokens", 1 + steps_of(workload)
    return list(map(str, (folder, *prompt_of(workload), *options, "--time", PASSES)))
