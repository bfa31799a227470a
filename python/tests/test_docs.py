"""Runs the examples in the README and docs/, with a simulated GPU where there is no real one."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenon
import torch
import transformers
from safetensors.torch import save_file
from tenon._machines import MachineWriter

ROOT = Path(__file__).parents[2]
HAS_GPU = torch.cuda.is_available()
SCALE_C = """#include <math.h>
float scale(float a) {
    return a * 3.4;
}
float root(float a) {
    return sqrt(a);
}
"""


def blocks(*languages):
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
            if language in languages:
                yield page.stem, text


def commands():
    """Each with the output that is shown for it. Benchmarks take too long."""
    for page, text in blocks("sh", "console"):
        found = re.findall(r"^(\$ )?(?:build/)?tenon (.*)\n((?(1)(?:(?!\$ ).*\n)*))", text, re.M)
        for _, words, shown in found:
            if not words.startswith("bench"):
                yield pytest.param(words, shown, id=f"{page}: {words[:40]}")


@pytest.fixture
def x(tmp_path, monkeypatch):
    """The tensor behind the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    x, weight = torch.randn(8, 600), torch.randn(9, 600)
    arrays = {"x": x, "w": weight, "mine": x.sum(1), "observed": x @ weight.t()}
    arrays |= {"a": torch.tensor([1000.0, 1, 2]), "b": torch.tensor([1001.0, 1.0001, 2])}
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    np.savez("y.npz", x.sum(1))
    torch.save(x, "x.pt")
    save_file({"fc.weight": weight}, "model.safetensors")
    tenon.Case("matmul", {"input": x, "other": weight.t()}).save("case.safetensors")
    Path("script.py").write_text("print('done')")
    Path("scale.c").write_text(SCALE_C)
    return x


@pytest.mark.parametrize(("words", "shown"), list(commands()))
def test_a_command_runs_and_prints_what_is_shown(x, words, shown):
    is_simulated = "cuda" in words and not HAS_GPU
    words = words.replace("cuda", "sim:h100") if is_simulated else words
    command = [sys.executable, "-m", "tenon", *shlex.split(words, comments=True)]
    done = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    finds_something = words.startswith(("diff", "audit"))
    assert done.returncode == (2 if shown.startswith("tenon:") else finds_something), done.stdout
    if shown and not re.search(r"case\.safetensors|x\.npy", words):  # those hold the reader's data
        printed = re.sub(r"avx512|scalar", "avx2", done.stdout)
        assert printed.endswith(shown) if is_simulated else printed == shown


@pytest.mark.parametrize(("page", "code"), list(blocks("python")), ids=lambda text: text[:20])
def test_python_code_runs(x, monkeypatch, page, code):
    if not HAS_GPU:
        code = code.replace('"cuda"', '"sim:a100"')
        monkeypatch.setitem(tenon.record.__kwdefaults__, "b", "sim:a100")
        monkeypatch.setitem(tenon.calibrate.__kwdefaults__, "on", "my-gpu.tenon")
    MachineWriter().save("my-gpu.tenon")
    model = torch.nn.Sequential(torch.nn.Linear(600, 30), torch.nn.LayerNorm(30))
    names = {"x": x, "model": model, "mine": x.double().softmax(1).float()}
    sizes = {"vocab_size": 99, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, pad_token_id=0)
    names |= {"llm": transformers.LlamaForCausalLM(config), "ids": torch.randint(3, 99, (8, 6))}
    exec(code, {"json": json, "save_file": save_file, "tenon": tenon, "torch": torch, **names})
