"""Random conversions of the narrow and unsigned dtypes, and scaled and grouped matmuls."""

import random

from drawing import FLOATS, POSITIVE, Drawn, Spec, scattered, shape, size, tensor

E4M3, E5M2 = FLOAT8S = "float8_e4m3fn", "float8_e5m2"
UNSIGNED = "uint16", "uint32", "uint64"


def converted(sizes: list[int], dtype: str, fill: Spec | None = None) -> Spec:
    """`uniform` cannot draw these dtypes itself."""
    return tensor(sizes, "float32", fill) | {"as": dtype}


def storage_conversion() -> Drawn:
    new = random.choice([*FLOAT8S, *FLOAT8S, *UNSIGNED, "int16"])
    other = random.choice([*FLOATS, *FLOAT8S])
    sizes, reach = shape(2, 1 << 14), random.choice([0.02, 3, 500, 7e4, 5e9, 2e19])
    if random.random() < 0.6 and other not in FLOAT8S:
        spec = tensor(sizes, other, {"uniform": [-reach, reach]})
        return "to", {"input": scattered(spec)}, {"dtype": new}, {}
    if new in FLOAT8S:
        other = random.choice([other, other, "int64", "int32", "int8", "uint8", "uint16", "bool"])
    highest = (
        reach if new in FLOAT8S else min(reach, 0.99 * 2 ** int(new[-2:]) / (1 + (new == "int16")))
    )
    spec = converted(sizes, new, {"uniform": [-reach if new in FLOAT8S else 0, highest]})
    return "to", {"input": scattered(spec, 0.2 * (new in FLOAT8S))}, {"dtype": other}, {}


def scaled_product() -> Drawn:
    m, k, n = size(1, 300), 16 * size(1, 300), 16 * size(1, 20)
    left, right = random.choice([(E4M3, E4M3), (E4M3, E4M3), (E4M3, E5M2), (E5M2, E4M3)])
    is_rowwise = random.random() < 0.4
    out_dtype = random.choice(["float32", "bfloat16", "float16" if is_rowwise else left])
    inputs = {
        "input": converted([m, k], left),
        "mat2": converted([k, n], right, {"normal": [0, 0.3]}) | {"dim_order": [1, 0]},
        "scale_a": tensor([m, 1] if is_rowwise else [1], "float32", POSITIVE),
        "scale_b": tensor([1, n] if is_rowwise else [1], "float32", POSITIVE),
    }
    if out_dtype != "float32" and random.random() < 0.5:
        inputs["bias"] = tensor([n], "float16" if out_dtype in FLOAT8S else out_dtype)
    if out_dtype in FLOAT8S and random.random() < 0.5:
        inputs["scale_result"] = tensor([1], "float32", POSITIVE)
    args = {"out_dtype": out_dtype, "use_fast_accum": random.random() < 0.5}
    return "_scaled_mm", inputs, args, {}


def grouped_product() -> Drawn:
    """A mixture of experts' forward pass, its weights' gradient, or a plain batch."""
    groups, tokens, k, n = size(1, 8), 8 * size(1, 32), 8 * size(1, 128), 8 * size(1, 32)
    dtype = random.choice(["bfloat16", "bfloat16", "float16", "float32"])
    weights = tensor([groups, k, n], dtype) | {"dim_order": random.choice([[0, 1, 2], [0, 2, 1]])}
    ends = [*sorted(random.choices(range(tokens + 1), k=groups - 1)), tokens]
    offs = converted([groups], "int32", {"values": ends})
    inputs = random.choice(
        [
            {"input": tensor([tokens, k], dtype), "mat2": weights, "offs": offs},
            {
                "input": tensor([k, tokens], dtype) | {"dim_order": [1, 0]},
                "mat2": tensor([tokens, n], dtype),
                "offs": offs,
            },
            {"input": tensor([groups, tokens, k], dtype), "mat2": weights},
        ]
    )
    return "_grouped_mm", inputs, {}, {}
