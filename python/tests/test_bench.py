"""Benchmarks from Python. No test asserts a speed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenon
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn

QUICKLY = {"seconds": 0, "cache": "warm"}
FIRST_FORMAT = Path(__file__).parents[2] / "tests/samples/run1.json"


def by_name(benchmark):
    return {row["subject"]: row for row in benchmark.rows}


def bench_command(*words):
    command = [sys.executable, "-m", "tenon", "bench", "--time=0", "--cache=warm", *map(str, words)]
    return subprocess.run(command, text=True, capture_output=True)


def in_steps(x, dim):
    exponentials = (x - x.amax(dim, keepdim=True)).exp()
    return exponentials / exponentials.sum(dim, keepdim=True)


def outside_pytorch(x, dim):
    """As a custom kernel does, it writes to memory that PyTorch made."""
    result = x * 1
    values = np.exp(result.numpy(), out=result.numpy())
    values /= values.sum(dim, keepdims=True)
    return result


def test_functions_are_judged_by_pytorchs_own_on_the_exact_device():
    x = torch.randn(6, 50)
    functions = {"torch": F.softmax, "mine": outside_pytorch, "bad": lambda x, dim: x.softmax(0)}
    benchmark = tenon.bench(functions, x, dim=1, **QUICKLY)
    rows, truth = by_name(benchmark), x.double().softmax(1)
    error = (outside_pytorch(x, 1) - truth).norm() / truth.norm()
    assert rows["mine"]["error"] == pytest.approx(error.item(), rel=1e-5)
    assert [row["wrong"] for row in rows.values()] == [False, False, True]
    assert {row["reference"] for row in rows.values()} == {"exact"}
    mine = rows["mine"]
    assert mine["share"] == pytest.approx(2 * x.nbytes / mine["seconds"] / mine["copy_rate"])
    assert "vs torch" in str(benchmark)


def test_only_a_function_that_stays_in_pytorch_can_give_the_truth():
    x = torch.randn(6, 50)
    both = tenon.bench({"steps": in_steps, "kernel": outside_pytorch}, x, 1, **QUICKLY)
    assert "against steps, computed in float64" in str(both)
    assert all(0 < row["error"] < 1e-6 for row in both.rows)
    alone = {"kernel": outside_pytorch}
    assert tenon.bench(alone, x, 1, **QUICKLY).rows[0]["error"] is None
    assert 0 < tenon.bench(alone, x, 1, reference="softmax", **QUICKLY).rows[0]["error"] < 1e-6
    with pytest.raises(tenon.Error, match="the reference must be"):
        tenon.bench(alone, x, 1, reference="kernel", **QUICKLY)


def test_a_matmul_of_arrays_is_counted_in_flop():
    a, b = np.random.default_rng(0).normal(size=(2, 20, 20)).astype("float32")
    rows = tenon.bench({"numpy": np.matmul, "tenon": tenon.matmul}, a, b, **QUICKLY).rows
    assert [row["flops"] for row in rows] == [2 * 20**3] * 2
    assert 0 < rows[1]["error"] < rows[0]["error"] < 1e-6
    assert rows[0]["peak_rate"] > 0


def test_functions_take_turns_on_copies_of_their_arguments():
    order, x = [], torch.ones(3)

    def noting(name):
        return lambda x: order.append(name) or x.add_(1)

    rows = tenon.bench({"a": noting("a"), "b": noting("b")}, x, **QUICKLY).rows
    assert "".join(order).count("ab") >= 5
    assert x.tolist() == [1, 1, 1]
    assert [row["error"] for row in rows] == [0, 0]


def test_an_exception_in_a_timed_call_reaches_the_caller():
    calls = iter(range(3))
    with pytest.raises(StopIteration):
        tenon.bench({"tiring": lambda: next(calls)}, **QUICKLY)
    with pytest.raises(ValueError, match="cache must be"):
        tenon.bench({"f": abs}, 1, cache="hot")


def test_a_run_is_saved_compared_and_shown_as_the_commands_are(tmp_path):
    benchmark = tenon.bench({"<b>\n": np.exp}, np.ones(4), **QUICKLY)
    assert "<b>" not in benchmark.html()
    benchmark.save(tmp_path / "run.json")
    shown = subprocess.check_output([sys.executable, "-m", "tenon", "bench", tmp_path / "run.json"])
    assert shown.decode().rstrip() == str(benchmark)
    assert "1 of 1" in str(benchmark.against(tmp_path / "run.json"))
    old = json.loads(FIRST_FORMAT.read_text())["rows"]
    for stored, loaded in zip(old, tenon.Benchmark.load(FIRST_FORMAT).rows, strict=True):
        assert {key: loaded[key] for key in stored} == pytest.approx(stored)


def test_a_models_calls_are_counted_ranked_and_tried_in_other_formats():
    model = nn.Sequential(
        nn.Linear(32, 32), nn.BatchNorm1d(32), nn.Linear(32, 32), nn.Linear(32, 5)
    )
    x = torch.randn(16, 32)
    benchmark = tenon.bench(model, x, **QUICKLY)
    assert not model[1].running_mean.any()
    totals = [row["calls"] * row["seconds"] for row in benchmark.rows]
    assert totals == sorted(totals, reverse=True)
    matmuls = {row["shape"]: row for row in benchmark.rows if row["subject"] == "addmm"}
    square, narrow = matmuls["32, 16x32, 32x32t"], matmuls["5, 16x32, 32x5t"]
    assert (square["calls"], narrow["calls"], square["flops"]) == (2, 1, 2 * 16 * 32 * 32)
    errors = [square[f"{name}error"] for name in ("", "tf32_", "bfloat16_", "fp8_")]
    assert errors == sorted(errors)
    assert 1e-4 < square["tf32_error"] < 1e-3 and square["fp8_error"] < 0.1
    assert square["bfloat16_seconds"] > 0 and square["fp8_seconds"] > 0
    assert square["tf32_seconds"] is None, "a simulation gives no time"
    assert narrow["fp8_error"] is None, "FP8 needs multiples of 16"
    assert "With fp8 in 2 calls, the model's result changes by" in str(benchmark)


def test_pytorch_gives_the_right_result_for_every_op_that_it_is_timed_on():
    shapes = [f"--shape={shape}" for shape in ("2x4x3x4", "5x6x7", "5x6")]
    done = bench_command("--device=torch:cpu", "--reference=float64", "--json", *shapes)
    rows = json.loads(done.stdout)["rows"]
    assert [row["subject"] for row in rows if row["wrong"] or row["error"] is None] == []
    timed = {row["subject"] for row in rows}
    assert timed >= {"conv2d", "lstm", "scaled_dot_product_attention", "native_layer_norm_backward"}
    assert len(timed) > 0.85 * len(tenon.ops.__all__)
    assert "Tenon knows no function of PyTorch for this call of mma" in done.stderr


def test_pytorch_is_a_column_beside_tenon(tmp_path):
    case, run = tmp_path / "case.safetensors", tmp_path / "run.json"
    tenon.Case("sum", {"input": torch.randn(3, 99), "dim": [1]}).save(case)
    words = case, "var", "input=3x99", "keepdim=true,false", "--set=accumulator=float64"
    done = bench_command(*words, "--threads=1", "--device", "cpu,torch:cpu", "-o", run)
    assert done.returncode == 0, done.stderr
    assert "cpu vs torch:cpu, in 4 rows" in done.stdout
    ours, theirs = json.loads(run.read_text())["rows"][:2]
    assert (theirs["kernel"], theirs["settings"]) == ("torch.sum", "threads=1")
    assert (theirs["bytes"], theirs["hardware"]) == (ours["bytes"], ours["hardware"])
    assert theirs["error"] < 1e-6
    assert f"{theirs['seconds'] / ours['seconds']:.2f}x" in done.stdout
