"""Tensors, ops and files."""

import gc
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import tenon
import torch


def test_lists_become_tensors_of_pytorchs_dtypes():
    for data in (1.5, 3, True, [[1, 2], [3, 4]], [1, 2.5], [True, False], [], [[], []]):
        ours, theirs = tenon.tensor(data), torch.tensor(data)
        assert (ours.tolist(), f"torch.{ours.dtype}") == (theirs.tolist(), str(theirs.dtype))
    assert tenon.tensor([2**62 + 1]).tolist() == [2**62 + 1]
    assert tenon.tensor([0.1], dtype="float64").tolist() == [0.1]
    with pytest.raises(ValueError, match="differ in length"):
        tenon.tensor([[1], [2, 3]])


def test_operators_take_tensors_and_numbers():
    x = tenon.tensor([[1.0, 2.0]])
    assert ((2 * x - 1) / (x + x) @ x.permute(1, 0)).tolist() == [[2.0]]
    assert repr(x) == "tenon.Tensor([[1.0, 2.0]], dtype='float32', device='cpu')"
    with pytest.raises(TypeError):
        x + "1"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64, torch.int8])
def test_pytorchs_memory_crosses_both_ways_with_its_strides(dtype):
    theirs = torch.arange(48).to(dtype).view(2, 4, 6)[:, 1:, ::2].transpose(0, 2)
    ours = tenon.tensor(theirs)
    back = torch.from_dlpack(ours)
    assert (ours.address, ours.strides) == (theirs.data_ptr(), theirs.stride())
    assert (back.data_ptr(), back.stride(), back.dtype) == (ours.address, ours.strides, dtype)


def test_results_are_of_the_inputs_library():
    assert torch.equal(tenon.sum(torch.ones(2, 3, requires_grad=True), 1), torch.full((2,), 3.0))
    assert isinstance(tenon.sum(np.ones((2, 3)), dim=(0, 1)), np.ndarray)
    assert isinstance(tenon.add(tenon.tensor([1]), torch.tensor([1])), torch.Tensor)
    assert tenon.cat([np.zeros(1), np.ones(2)]).tolist() == [0, 1, 1]
    assert isinstance(tenon.full([2], 7), tenon.Tensor)
    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert tenon.relu(x).stride() == x.stride()


def test_awkward_numpy_arrays_work():
    values = np.arange(6, dtype=np.float32)
    for array in (values[::-1], values.astype(">f4"), np.broadcast_to(values, (1, 6))):
        assert tenon.sum(array) == 15
    assert tenon.add(values, np.float32(1))[0] == 1


def test_out_and_running_statistics_are_written_in_place():
    out, mean, var = np.zeros(2, np.float32), torch.zeros(1), torch.ones(1)
    simulated = tenon.Context("sim:h100")
    assert tenon.add(np.ones(2, np.float32), 2, out=out, context=simulated) is out
    assert out.tolist() == [3, 3]
    tenon.batch_norm(torch.tensor([[1.0], [3.0]]), mean, var, training=True, momentum=1)
    assert (mean.item(), var.item()) == (2, 2)
    out.flags.writeable = False
    with pytest.raises(tenon.Error, match="read-only"):
        tenon.add(out, 1, out=out, context=simulated)


def test_memory_lives_as_long_as_its_last_user():
    array = np.ones(4)
    alive = weakref.ref(array)
    view = tenon.tensor(array).on("exact").reshape(2, 2)
    view.__dlpack__(max_version=(1, 0))  # a capsule that nobody takes
    del array
    assert alive() is not None
    del view
    gc.collect()
    assert alive() is None


def test_a_context_chooses_device_settings_and_plan():
    x = tenon.tensor([2.0**24, 1, 2.0**-26])
    assert tenon.sum(x).tolist() == 2**24 + 2
    assert tenon.sum(x, context=tenon.Context(accumulator="float32")).tolist() == 2**24
    kernels = []
    context = tenon.Context("sim:h100", plan={"accumulator": "float64"}, tracer=kernels.append)
    assert tenon.sum(x, context=context).tolist() == 2**24 + 2
    assert [(k.op, k.fidelity, k.plan["accumulator"]) for k in kernels] == [
        ("sum", "assumed", "float64")
    ]
    with pytest.raises(ZeroDivisionError):
        tenon.sum(x, context=tenon.Context(tracer=lambda kernel: 1 / 0))


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda x: tenon.sum(x, dims=0), tenon.Error, "did you mean 'dim'"),
        (lambda x: tenon.sum(x, 5), tenon.Error, "sum"),
        (lambda x: tenon.sum(x, input=x), TypeError, "twice"),
        (lambda x: tenon.neg(x, x), TypeError, "takes 1 arguments"),
        (lambda x: tenon.sum([1.0]), TypeError, "sum: 'input': expected a tensor"),
        (lambda x: tenon.cat(x), TypeError, "cat: 'tensors'"),
        (lambda x: tenon.add(x), tenon.Error, "'other' is missing"),
        (lambda x: tenon.add(x, 2**70), OverflowError, "int"),
        (lambda x: tenon.sum(np.ones(2, np.complex64)), tenon.Error, "not supported"),
        (lambda x: tenon.sum(x, context="sim:h100"), TypeError, "not a tenon.Context"),
        (lambda x: tenon.Context("sim:h101"), tenon.Error, "sim:h100"),
        (lambda x: tenon.Context(matmul_tf23=True), tenon.Error, "matmul_tf32"),
    ],
)
def test_a_mistake_is_named(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake(tenon.tensor([1.0]))


def test_other_threads_run_during_an_op():
    """With no switching by time, the other thread can run only while the op has let go."""
    x, go, ran = tenon.full([600, 600], 1.0, device="exact"), threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(1000):
            if ran:
                break
            tenon.sum(x)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_calls_leak_no_references():
    x, dims = tenon.tensor([[1.0]]), [0, 1]
    before = sys.getrefcount(x), sys.getrefcount(dims), sys.getrefcount(tenon.Tensor)
    for _ in range(100):
        tenon.sum(x, dims), tenon.cat([x, x]), tenon.native_layer_norm(x, [1]), x + 1
    assert (sys.getrefcount(x), sys.getrefcount(dims), sys.getrefcount(tenon.Tensor)) == before


def test_files_of_every_kind_load(tmp_path):
    x = torch.arange(6.0).view(2, 3)
    tenon.save(tmp_path / "é x.safetensors", {"x": x.t().bfloat16()})
    tenon.save(tmp_path / "x.npy", x)
    torch.save({"outer": {"inner": x}, "step": 3}, tmp_path / "x.pt")
    np.savez(tmp_path / "x.npz", x=x.numpy(), y=np.ones(1))
    assert tenon.load(tmp_path / "é x.safetensors")["x"].tolist() == x.t().tolist()
    assert np.load(tmp_path / "x.npy").tolist() == x.tolist()
    assert tenon.load(tmp_path / "x.pt")["outer.inner"].tolist() == x.tolist()
    assert list(tenon.load(f"{tmp_path}/x.npz:y")) == ["y"]


class Payload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_no_code_in_a_file_is_run(tmp_path):
    marker = tmp_path / "ran"
    torch.save(Payload(marker), tmp_path / "x.pt")
    np.savez(tmp_path / "x.npz", x=np.array([Payload(marker)], dtype=object))
    (tmp_path / "y.pt").write_bytes(pickle.dumps([1], protocol=2)[:3])
    for name in ("x.pt", "x.npz", "y.pt", "absent.npz"):
        with pytest.raises(tenon.Error, match=f"cannot read .*{name}"):
            tenon.load(tmp_path / name)
    assert not marker.exists()


def test_pytorch_is_optional():
    script = """
import sys
sys.modules["torch"] = None
import numpy, tenon
print(tenon.explain("div", numpy.float32([169]), 13).causes)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert output.stdout == b"['reciprocal']\n"


def test_a_softmax_that_is_written_past_the_caches_has_the_bits_of_its_parts():
    """The rows start anywhere in a cache line, and some need their maximum subtracted."""
    x = np.random.default_rng(0).random((2100, 4001), "float32")
    x[::37] += 1000
    x[5, 7] = np.nan
    whole = np.from_dlpack(tenon.softmax(x, 1))
    parts = [np.from_dlpack(tenon.softmax(part, 1)) for part in np.split(x, 3)]
    assert np.array_equal(whole, np.concatenate(parts), equal_nan=True)
    assert np.isnan(whole).sum(1).nonzero()[0].tolist() == [5] and np.isnan(whole[5]).all()
