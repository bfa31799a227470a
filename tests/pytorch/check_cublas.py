"""On a GPU: does the plan that is decoded from a matmul's launches give its bits?

    python tests/pytorch/check_cublas.py COUNT [SEED] [RECORDINGS.jsonl]

Prints a count for each family of kernels. Records the shortest call of each kind of plan, for
python/tests/test_cublas_kernels.py.
"""

import collections
import ctypes
import json
import math
import random
import re
import sys
from functools import partial
from pathlib import Path

import torch
from tenon._torch.calibration import cublas
from tenon._torch.calibration.launches import launches_of_each

sys.path.append(str(Path(__file__).parents[2] / "python/tests"))
from cublas_recordings import checksum, choice_of, corner_of, simulated

MOST_ELEMENTS = 1 << 24
CALLS_AT_A_TIME = 100
Logger = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p)

log = []
logger = Logger(lambda _level, _function, message: log.append(message.decode()))


def start_logging():
    """cuBLASLt's log names the algorithm, also of the calls that come through cuBLAS."""
    api_trace = 2
    library = ctypes.CDLL("libcublasLt.so.13")
    library.cublasLtLoggerOpenFile(b"/dev/null")
    library.cublasLtLoggerSetCallback(logger)
    library.cublasLtLoggerSetMask(api_trace)


def logged(attribute, default):
    found = re.search(rf"{attribute}=(-?\d+)", " ".join(log))
    return int(found[1]) if found else default


def draw(seed):
    rng = random.Random(seed)

    def size(most):
        return int(math.exp(rng.uniform(0, math.log(most)))) * rng.choice(
            [1, 8, 8, 64]
        ) + rng.choice([0, 0, 0, 1])

    while True:
        batch = rng.choice([1, 1, 1, 1, rng.randint(2, 40)])
        m, n, k = rng.choice([1, rng.randint(2, 16), size(100)]), size(400), size(400)
        if batch * (m * k + k * n + m * n) < MOST_ELEMENTS:
            break
    m, n = (m, n) if rng.random() < 0.85 else (n, m)
    dtype = rng.choice(["float32"] * 5 + ["float16", "bfloat16"] * 2 + ["float64"])
    transposes = [m > 1 and rng.random() < 0.3, n == 1 or rng.random() < 0.6]
    beta = rng.choice([0, 0, 1, 1, 1, 0.7])
    has_bias = beta == 1 and batch == 1 and min(n, k) > 1 and rng.random() < 0.8
    matmul = cublas.Matmul(
        dtype, batch, m, n, k, has_bias, transposes == [False, True], bool(beta) and not has_bias
    )
    return {
        "seed": seed,
        "matmul": matmul,
        "alpha": rng.choice([1, 1, 1, -0.3]),
        "beta": beta,
        "transposes": transposes,
        "tf32": rng.random() < 0.4,
    }


def repeated(corner, batch, rows, columns, is_transposed=False):
    down, across = (
        torch.arange(count, device="cuda") % period
        for count, period in zip((rows, columns), corner.shape, strict=True)
    )
    whole = corner.cuda()[down][:, across].expand(batch, rows, columns)
    return whole.mT.contiguous().mT if is_transposed else whole.contiguous()


def operands_of(call):
    matmul, (a, b, addend) = call["matmul"], corner_of(call)
    _, batch, m, n, k, *_ = matmul
    operands = [
        repeated(addend, batch, m, n),
        repeated(a, batch, m, k, call["transposes"][0]),
        repeated(b.T, batch, k, n, call["transposes"][1]),
    ]
    if batch == 1:
        operands = [operand[0] for operand in operands]
    return [operands[0][0], *operands[1:]] if matmul.has_bias else operands


def run(call, operands):
    log.clear()
    torch.backends.cuda.matmul.allow_tf32 = call["tf32"]
    op = torch.addmm if call["matmul"].batch == 1 else torch.baddbmm
    call["result"] = op(*operands, alpha=call["alpha"], beta=call["beta"])
    call["algorithm"] = logged("numSplitsK", 1), logged("customOption", 0)


def has_bits(call, plan):
    corner, (_, batch, m, n, *_) = simulated(call, plan), call["matmul"]
    result = call.pop("result").view(batch, m, n)
    call["crc"] = checksum(result[0, : len(corner), : corner.shape[1]])
    return call["crc"] == checksum(corner) and torch.equal(result, repeated(corner, batch, m, n))


def main(count, first_seed=0, path=None):
    start_logging()
    tally, shortest = collections.Counter(), {}
    for start in range(int(first_seed), int(first_seed) + int(count), CALLS_AT_A_TIME):
        calls = [draw(seed) for seed in range(start, start + CALLS_AT_A_TIME)]
        runs = [partial(run, call, operands_of(call)) for call in calls]
        for call, launches in zip(calls, launches_of_each(runs), strict=True):
            call["launches"] = [
                (re.sub(r"\((?!false).*|cublasGemv.*", "", each.name), each.grid, each.block)
                for each in launches
                if "at::native" not in each.name
            ]
            if not (choice := choice_of(call)):
                tally["unknown", "skipped"] += 1
                continue
            family, is_right = choice.kernel.split()[0], has_bits(call, choice.plan)
            tally[family, "right" if is_right else "wrong"] += 1
            kind = (
                family,
                re.sub(r" ?(?!tensor_core)\b\w+=\d+|^tf32=\w+", "", choice.plan),
                call["matmul"].dtype.endswith("16"),
            )
            if not is_right:
                print("wrong:", json.dumps(call), choice.plan, flush=True)
            elif call["matmul"].k > 300 and (
                kind not in shortest or call["matmul"].k < shortest[kind]["matmul"].k
            ):
                shortest[kind] = call
        if path:
            Path(path).write_text(
                "".join(
                    json.dumps(shortest[kind], separators=(",", ":")) + "\n"
                    for kind in sorted(shortest)
                )
            )
    for (family, verdict), calls in sorted(tally.items()):
        print(family, verdict, calls)
    return any(verdict == "wrong" for _, verdict in tally)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
