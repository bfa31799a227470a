"""Random calls of the functions in include/tenon/transcendental.h."""

import random

from drawing import FLOATS, Drawn, Spec, scattered, shape, tensor

# For each function, ranges that reach all its formulas.
RANGES = {
    "expm1": [(-1, 1), (-20, 20), (-100, 720)],
    "exp2": [(-4, 4), (-160, 130), (-1100, 1100)],
    "log1p": [(-1, 1), (0, 50), (0, 3e38)],
    "log2": [(0, 3), (0, 6e4)],
    "log10": [(0, 3), (0, 6e4)],
    "tan": [(-5, 5), (-2e5, 2e5), (-1e12, 1e12)],
    "asin": [(-1.05, 1.05)],
    "acos": [(-1.05, 1.05)],
    "atan": [(-3, 3), (-1e4, 1e4)],
    "sinh": [(-3, 3), (-91, 91), (-720, 720)],
    "cosh": [(-3, 3), (-91, 91), (-720, 720)],
    "asinh": [(-3, 3), (-2e7, 2e7), (-1e20, 1e20)],
    "acosh": [(0.9, 4), (1, 2e7), (1, 1e16)],
    "atanh": [(-1.05, 1.05)],
    "erfc": [(-3, 3), (0, 11), (0, 28)],
    "erfinv": [(-1.01, 1.01), (0.99, 1)],
    "atan2": [(-3, 3), (-0.1, 100)],
}


def transcendental() -> Drawn:
    op, dtype = random.choice(list(RANGES)), random.choice(FLOATS)
    sizes = shape(2, 1 << 16)

    def drawn(sizes: list[int]) -> Spec:
        spec = tensor(sizes, dtype, {"uniform": list(random.choice(RANGES[op]))})
        return scattered(spec) if sizes else spec

    inputs = {"input": drawn(sizes)}
    if op == "atan2":
        inputs["other"] = drawn(random.choice([sizes, sizes, sizes[-1:], []]))
    return op, inputs, {}, {}
