"""The Llama example's workloads, with random weights in the shapes of real models."""

import json
from dataclasses import dataclass
from pathlib import Path

from workloads import Data, Workload

ROPE_THETA, EPS = 100_000, 1e-5
PASSES = 3


@dataclass(frozen=True)
class Architecture:
    name: str
    layers: int
    heads: int
    kv_heads: int
    head_width: int
    mlp_width: int
    vocabulary: int

    @property
    def width(self) -> int:
        return self.heads * self.head_width

    def config(self) -> dict[str, object]:
        """As in config.json."""
        return {
            "hidden_size": self.width,
            "intermediate_size": self.mlp_width,
            "vocab_size": self.vocabulary,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "rope_theta": ROPE_THETA,
            "rms_norm_eps": EPS,
            "tie_word_embeddings": True,
        }

    def weights(self) -> dict[str, Data]:
        def matrix(outputs: int, inputs: int = self.width) -> Data:
            return Data((outputs, inputs), "bfloat16", std=0.02)

        norm = Data((self.width,), "bfloat16", mean=1, std=0.1)
        layer = {
            "input_layernorm": norm,
            "self_attn.q_proj": matrix(self.width),
            "self_attn.k_proj": matrix(self.kv_heads * self.head_width),
            "self_attn.v_proj": matrix(self.kv_heads * self.head_width),
            "self_attn.o_proj": matrix(self.width),
            "post_attention_layernorm": norm,
            "mlp.gate_proj": matrix(self.mlp_width),
            "mlp.up_proj": matrix(self.mlp_width),
            "mlp.down_proj": matrix(self.width, self.mlp_width),
        }
        found = {"embed_tokens": Data((self.vocabulary, self.width), "bfloat16"), "norm": norm}
        found |= {f"layers.{i}.{name}": x for i in range(self.layers) for name, x in layer.items()}
        return {f"model.{name}.weight": data for name, data in found.items()}


SMOLLM2 = Architecture("SmolLM2-135M", 30, 9, 3, 64, 1536, 49152)
LLAMA_1B = Architecture("Llama-3.2-1B", 16, 32, 8, 64, 8192, 128256)


@dataclass(frozen=True)
class Run:
    """One with `steps` times so many decoding steps, and one without times its prompts."""

    shape: Architecture
    dtype: str
    prompt: int
    steps: int = 0
    batch: int = 1

    @property
    def tokens(self) -> list[int]:
        """The prompts, one after another."""
        return [7919 * i % self.shape.vocabulary for i in range(self.batch * self.prompt)]

    def workload(self, *peers: str, bytes: int = 0) -> Workload:
        size = f"{self.batch}x{self.prompt}" if self.batch > 1 else self.prompt
        work = f"a token after {size}" if self.steps else f"a prompt of {size}"
        title = f"{self.shape.name}, {work}, {self.dtype}"
        return Workload(title, "llama", {**self.shape.weights(), "run": self}, bytes, peers=peers)

    def command_line(self, folder: Path) -> list[str]:
        """Writes config.json beside the weights, and returns the example's arguments."""
        config = {"model_type": "llama", **self.shape.config()}
        (folder / "config.json").write_text(json.dumps(config))
        options = "--dtype", self.dtype, "--batch", self.batch, "--tokens", 1 + self.steps
        return list(map(str, (folder, *self.tokens, *options, "--time", PASSES)))


def run_of(workload: Workload) -> Run:
    run = workload.arguments["run"]
    assert isinstance(run, Run)
    return run


def cpu_workloads() -> list[Workload]:
    bf16, f16, q8 = "llama.cpp-bf16", "llama.cpp-f16", "llama.cpp-q8_0"
    return [
        Run(SMOLLM2, "bfloat16", 32, steps=32).workload(bf16, f16),
        Run(SMOLLM2, "int8", 32, steps=32).workload(q8),
        Run(SMOLLM2, "bfloat16", 256).workload(bf16, f16, q8),
        Run(SMOLLM2, "int8", 256).workload(q8),
    ]


def gpu_workloads() -> list[Workload]:
    """A token reads each weight once, since the embedding is also the last layer."""
    weights = sum(data.bytes for data in LLAMA_1B.weights().values())
    return [
        Run(LLAMA_1B, "bfloat16", 32, steps=128).workload(bytes=weights),
        Run(LLAMA_1B, "bfloat16", 1024, steps=128).workload(bytes=weights),
        Run(LLAMA_1B, "bfloat16", 1024, batch=4).workload("eager"),
    ]
