import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenon
import torch
from safetensors.torch import load_file, save_file
from tenon.__main__ import main

W = torch.arange(3.0)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs the command without starting Python and importing PyTorch again."""

    def execv(path, words):
        raise SystemExit(subprocess.run(words, check=False).returncode)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["tenon", *words])
        with pytest.raises(SystemExit) as ending:
            sys.exit(main())
        return ending.value.code, "".join(capfd.readouterr())

    monkeypatch.setattr(os, "execv", execv)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return run


def test_modules_and_iterators_are_saved_under_their_names():
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    for given, expected in [
        (model, model.state_dict()),
        ({"net": model[0]}, {"net.weight": model[0].weight, "net.bias": model[0].bias}),
        (model.named_parameters(), dict(model.named_parameters())),
        (model.state_dict().items(), model.state_dict()),
        (model[0].parameters(), {"0": model[0].weight, "1": model[0].bias}),
        ((W, None, W + 1), {"0": W, "2": W + 1}),
    ]:
        tenon.save("w.safetensors", given)
        torch.testing.assert_close(load_file("w.safetensors"), dict(expected), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ([1.0, 2.0], "float, not a tensor"),
        ({"w": W, "step": 3}, "'step' is of type int"),
        ("text", "str, not a tensor"),
        ({}, "no tensor"),
        (iter([]), "no tensor"),
        (torch.nn.ReLU(), "no tensor"),
        ({"a.b": W, "a": {"b": W}}, "both be named 'a.b'"),
        ({"w": W, "z": W.cfloat()}, "'z' .complex64"),
    ],
)
def test_what_a_file_would_lack_is_refused(given, complaint):
    tenon.save("w.safetensors", {"old": W})
    with pytest.raises(tenon.Error, match=complaint):
        tenon.save("w.safetensors", given)
    assert list(load_file("w.safetensors")) == ["old"]


def save_npz(tensors, path):
    np.savez(path, **tensors)


ODD_FILES = [
    (save_file, "x.safetensors", W.cfloat()),
    (torch.save, "x.pt", W.to(torch.float8_e4m3fnuz)),
    (torch.save, "x.pt", W.to_sparse()),
    (torch.save, "x.pt", W.to("meta")),
    (torch.save, "pytorch_model.bin", W.cfloat()),
    (save_npz, "x.npz", np.ones(3, "c8")),
    (save_npz, "x.npz", np.array(["text"])),
    (save_npz, "x.npz", np.array([{}])),
]


@pytest.mark.parametrize(("write", "path", "odd"), ODD_FILES)
def test_a_tensor_that_we_cannot_hold_blocks_only_itself(command, write, path, odd):
    write({"dense/kernel:0": W, "odd": odd}, path)
    reason = f"{path}: tensor 'odd'"
    assert tenon.load(f"{path}:dense/kernel:0")["dense/kernel:0"].tolist() == [0, 1, 2]
    with pytest.warns(UserWarning, match=reason):
        tensors = tenon.load(path)
    assert list(tensors) == ["dense/kernel:0"]
    for attempt in (
        lambda: tensors["odd"],
        lambda: tenon.load(f"{path}:odd"),
        lambda: tenon.save("copy.safetensors", tensors),
    ):
        with pytest.raises(tenon.Error, match=reason):
            attempt()

    assert command("run", "sum", f"input={path}:dense/kernel:0") == (0, "0: float32[]\n3\n")
    for words, expected in [
        (("run", "sum", f"input={path}:odd"), reason),
        (("run", "sum", f"input={path}"), "choose one"),
        (("diff", path, path), reason),
        (("diff", path, path), "odd: not compared"),
    ]:
        status, printed = command(*words)
        assert (status, expected in printed) == (2, True), printed


def test_diff_accounts_for_every_entry(command):
    torch.save({"w": W, "step": 3, "name": "run"}, "a.pt")
    torch.save({"w": W, "step": 4, "name": "run", "z": W.cfloat()}, "b.pt")
    np.save("w.npy", W)
    assert command("diff", "a.pt", "a.pt")[0] == command("diff", "a.pt:w", "w.npy")[0] == 0
    assert command("diff", "a.pt", "b.pt") == (
        1,
        "w: float32[3], 0 of 3 elements differ\n"
        "step: the values differ: 3 and 4\n"
        "z: only in b.pt\n",
    )


@pytest.mark.parametrize("is_sharded", [False, True])
@pytest.mark.parametrize(
    ("write", "name"), [(save_file, "model.safetensors"), (torch.save, "pytorch_model.bin")]
)
def test_checkpoints_open_by_file_and_by_folder(command, write, name, is_sharded):
    os.mkdir("net")
    if is_sharded:
        write({"a": W}, f"net/1-{name}")
        write({"b": W * 2}, f"net/2-{name}")
        index = {"weight_map": {"a": f"1-{name}", "b": f"2-{name}"}}
        name += ".index.json"
        Path("net", name).write_text(json.dumps(index))
    else:
        write({"a": W, "b": W * 2}, f"net/{name}")
    for path in ("net", f"net/{name}"):
        assert {k: v.tolist() for k, v in tenon.load(path).items()} == {
            "a": [0, 1, 2],
            "b": [0, 2, 4],
        }
        assert command("run", "sum", f"input={path}:b") == (0, "0: float32[]\n6\n")


def test_no_code_in_a_checkpoint_is_run():
    class Payload:
        def __reduce__(self):
            return open, ("ran", "w")

    for is_zip in (False, True):
        torch.save({"w": Payload()}, "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
        with pytest.raises(tenon.Error, match="more than tensors"):
            tenon.load("pytorch_model.bin")
    assert not os.path.exists("ran")


@pytest.mark.parametrize("writer", ["explain", "bench", "python"])
def test_every_writer_keeps_links_pipes_and_permissions(command, writer):
    def write(path):
        if writer == "python":
            tenon.explain(torch.sum, W).save_html(path)
        elif writer == "explain":
            assert command("explain", "sum", "input=[1,2]", "--html", path)[0] == 0
        else:
            saved = Path(__file__).parents[2] / "tests/samples/run1.json"
            assert command("bench", str(saved), "-o", path)[0] == 0

    Path("real").write_text("old")
    os.chmod("real", 0o640)
    os.symlink("real", "link")
    write("link")
    assert os.path.islink("link")
    assert stat.S_IMODE(os.stat("real").st_mode) == 0o640

    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write("pipe")
        assert pipe.read() == Path("real").read_bytes()
    assert sorted(os.listdir()) == ["link", "pipe", "real"]


def test_writing_to_standard_output_keeps_what_it_holds():
    Path("log").write_text("before\n")
    words = [sys.executable, "-m", "tenon", "explain", "sum", "input=[1,2]", "--html", "log"]
    with open("log", "a") as log:
        subprocess.run(words, stdout=log, check=True)
    assert Path("log").read_text().lower().startswith("before\n<!doctype html>")


def test_a_result_that_we_cannot_hold_is_not_taken_as_absent(command):
    x = torch.randn(4, 9)
    save_file({"0": x.sum(1).cfloat(), "other": W}, "mine.safetensors")
    tenon.Case("sum", {"input": x, "dim": [1]}).save("case.safetensors")
    reason = "mine.safetensors: tensor '0'"
    with pytest.raises(tenon.Error, match=reason):
        tenon.explain("case.safetensors", b="mine.safetensors")
    status, printed = command("explain", "case.safetensors", "--b", "mine.safetensors")
    assert status == 2 and reason in printed


def test_the_upper_half_of_uint64_stays_positive(command):
    values = [2**64 - 1, 2**63]
    assert np.from_dlpack(tenon.tensor(values, "uint64")).tolist() == values
    np.save("u.npy", np.array(values, ">u8"))
    np.save("i.npy", np.array(values, "u8").view("i8"))
    assert [x.tolist() for x in tenon.load("u.npy").values()] == [values]
    status, printed = command("diff", "u.npy", "i.npy")
    assert (
        status == 1 and "2 of 2 elements differ" in printed and f": {values[0]} and -1" in printed
    )
