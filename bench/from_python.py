"""Work that a Python program gives Tenon on PyTorch's tensors: single ops, and a model in a block.

It is timed by the wall clock, since the host's share is what is in question.
"""

from typing import Any

from workloads import Workload


def program(title: str, name: str, **arguments: object) -> Workload:
    """`name` is a function in python_programs.py, which takes the arguments."""
    return Workload(title, "python", {"program": name, **arguments})


def ops() -> list[Workload]:
    sizes = (1, 2048, 2048), (128, 2048, 8192), (4096, 4096, 4096)
    return [
        program("add of 16 elements", "add"),
        *(
            program(f"linear {m}x{k} to {n} bfloat16", "linear", rows=m, inputs=k, outputs=n)
            for m, k, n in sizes
        ),
    ]


def invariant_llama() -> list[Workload]:
    return [
        program("Llama-3.2-1B, a prompt of 4x1024", "prompt", batch=4, length=1024),
        program("Llama-3.2-1B, a token after 1x512", "decoding", batch=1, length=512),
        program("Llama-3.2-1B, a token after 16x512", "decoding", batch=16, length=512),
        program("Llama-3.2-1B, a token after 1x512, as a graph", "graph", batch=1, length=512),
    ]


def invariant_training() -> list[Workload]:
    step: dict[str, Any] = {"name": "training", "batch": 4, "length": 1024}
    heads = (4, 32, 1024, 64), (4, 16, 4096, 128)
    return [
        program("Llama-3.2-1B, a training step of 4x1024", **step, fused=False),
        program("Llama-3.2-1B, the same with fused AdamW", **step, fused=True),
        *(
            program(f"causal attention's gradients {list(x)}", "attention_gradients", shape=x)
            for x in heads
        ),
    ]
