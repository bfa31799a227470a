"""Tensors that cross to and from other libraries keep their meaning, and writes reach them."""

import ctypes

import numpy as np
import pytest
import tenon
import torch
from torch.testing._internal.two_tensor import TwoTensor

CPU, IS_COPIED = (1, 0), 2


def negated(*values):
    """Holds the values, and stores their negatives."""
    tensor = torch.tensor([complex(0, -value) for value in values]).conj().imag
    assert tensor.is_neg()
    return tensor


def misaligned(*values):
    array = np.zeros(4 * len(values) + 1, np.uint8)[1:].view(np.float32)
    array[:] = values
    return array


AWKWARD = {
    "reversed": lambda *values: np.float32(values[::-1])[::-1],
    "big-endian": lambda *values: np.array(values, ">f4"),
    "field": lambda *values: np.array([(0, value) for value in values], "u1,f4")["f1"],
    "misaligned": misaligned,
    "negated": negated,
}


@pytest.fixture(params=AWKWARD)
def awkward(request):
    """Makes vectors that DLPack cannot describe."""
    return AWKWARD[request.param]


def test_awkward_vectors_are_read(awkward, tmp_path):
    x = awkward(1, -2)
    tenon.save(tmp_path / "x.npy", x)
    assert tenon.tensor(x).tolist() == np.load(tmp_path / "x.npy").tolist() == [1, -2]
    assert tenon.cat([x, x]).tolist() == [1, -2, 1, -2]


def test_awkward_vectors_are_written(awkward):
    x = awkward(1, 2)
    assert tenon.mul(x, 10, out=x) is x
    assert x.tolist() == [10, 20]
    mean, var = awkward(0, 8), awkward(1, 3)
    tenon.batch_norm(np.float32([[1, 0], [3, 4]]), mean, var, training=True, momentum=0.5)
    assert (mean.tolist(), var.tolist()) == ([1, 5], [1.5, 5.5])


def test_out_may_be_its_input_reversed():
    x = np.float32([1, 2, 3])
    tenon.add(x, 0, out=x[::-1])
    assert x.tolist() == [3, 2, 1]


def test_what_cannot_be_written_is_refused_before_anything_changes():
    x, mean, var = np.float32([[1, 0], [3, 4]]), np.zeros(2, ">f4"), np.ones(2, ">f4")
    var.flags.writeable = False
    with pytest.raises(tenon.Error, match="read-only"):
        tenon.batch_norm(x, mean, var, training=True)
    assert mean.tolist() == [0, 0]
    assert tenon.batch_norm(x, mean, var, eps=0).tolist() == x.tolist()
    with pytest.raises(tenon.Error, match="read-only"):
        tenon.sum(x, out=np.float32(0))


def test_masks_are_not_dropped():
    masked = np.ma.array([1.0, 100], mask=[False, True])
    for use in (tenon.sum, tenon.tensor, lambda out: tenon.neg(np.ones(2), out=out)):
        with pytest.raises(TypeError, match=r"no masks.*filled"):
            use(masked)
    assert tenon.sum(np.ma.array([1.0, 100], mask=False)) == 101


@pytest.mark.parametrize(
    "make",
    [
        lambda x: TwoTensor(x, x)[1:],
        lambda x: torch._efficientzerotensor(4)[1:],
        lambda x: x.to("meta"),
        lambda x: x.to_sparse(),
    ],
)
def test_a_tensor_without_memory_is_refused(make):
    with pytest.raises(TypeError, match="no strided memory"):
        tenon.sum(make(torch.ones(4)))


def test_autograd_notices_out():
    weight, x = torch.ones(2, requires_grad=True), torch.tensor([1.0, 2.0])
    loss = (weight * x).sum()
    with pytest.raises(tenon.Error):
        tenon.add(torch.ones(3), 1, out=x)
    assert x._version == 0
    tenon.mul(x[1:], 100, out=x[1:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        untracked = torch.ones(1)
    assert tenon.neg(untracked, out=untracked).item() == -1


def test_running_statistics_keep_their_version_as_in_pytorch():
    versions = []
    for batch_norm in (tenon.batch_norm, torch.nn.functional.batch_norm):
        mean = torch.zeros(2)
        batch_norm(torch.randn(4, 2), mean, torch.ones(2), training=True)
        versions.append(mean._version)
    assert versions[0] == versions[1]


def flags_of(capsule):
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, b"dltensor_versioned"
    )
    return ctypes.c_uint64.from_address(managed + 24).value  # after the version and two pointers


@pytest.mark.parametrize("device", ["cpu", "sim:h100"])
@pytest.mark.parametrize("copy", [None, False, True])
def test_an_export_says_whether_it_is_a_copy(device, copy):
    x = tenon.tensor([1.0, 2.0], device=device)
    capsule = x.__dlpack__(max_version=(1, 0), dl_device=CPU, copy=copy)
    assert flags_of(capsule) == (IS_COPIED if copy else 0)
    array = np.from_dlpack(x, device="cpu", copy=copy)
    assert (array.tolist(), array.ctypes.data != x.address) == ([1, 2], bool(copy))


@pytest.mark.parametrize("dl_device", [(2, 63), (7, 0)])
def test_an_export_to_a_device_that_is_not_there_is_a_buffer_error(dl_device):
    with pytest.raises(BufferError, match="cannot export"):
        tenon.tensor([1.0]).__dlpack__(dl_device=dl_device)


@pytest.mark.parametrize(
    "name", ["int16", "uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"]
)
def test_narrow_and_unsigned_dtypes_cross_to_pytorch_and_its_files(name, tmp_path):
    from safetensors.torch import load_file

    x = torch.tensor([0, 3, 96]).to(getattr(torch, name))
    ours = tenon.tensor(x)
    assert (ours.dtype, ours.tolist()) == (name, [0, 3, 96])
    tenon.save(tmp_path / "x.safetensors", {"x": ours})
    saved = load_file(tmp_path / "x.safetensors")["x"]
    for back in (torch.from_dlpack(ours), saved):
        assert (back.dtype, back.tolist()) == (x.dtype, [0, 3, 96])
    assert tenon.load(tmp_path / "x.safetensors")["x"].dtype == name
