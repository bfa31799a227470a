"""Work that a Python program gives Tenon on PyTorch's tensors: single ops, and a model in a block.

It is timed by the wall clock, since the host's share is what is in question.
"""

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
