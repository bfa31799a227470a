"""Sharing a GPU with PyTorch's streams and graphs, and running on a small part of one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenon
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

LENGTH = 1 << 20


def converted():
    x = torch.ones(LENGTH, device="cuda")
    result = tenon.tensor(x, dtype="float16")
    x.fill_(7)
    return result


@pytest.mark.parametrize(
    "compute",
    [
        converted,
        lambda: tenon.tensor(torch.ones(LENGTH, device="cuda")) * 1,
        lambda: tenon.relu(tenon.tensor(torch.ones(LENGTH, device="cuda"))),
        lambda: tenon.relu(torch.ones(LENGTH, device="cuda")),
    ],
)
def test_an_input_on_a_side_stream_outlives_the_work_on_it(compute):
    side = torch.cuda.Stream()
    for cycles in (1, 200_000_000):  # the first round loads the kernels, which waits
        torch.cuda._sleep(cycles)
        with torch.cuda.stream(side):
            result = compute()
            torch.full((LENGTH,), 7.0, device="cuda")
        torch.cuda.synchronize()
        assert set(result.tolist()) == {1}
        del result


def test_an_export_crosses_devices_only_by_a_copy():
    values = torch.arange(6.0).view(2, 3).t()
    on_gpu = tenon.tensor(values.cuda())
    assert np.from_dlpack(on_gpu, device="cpu").tolist() == values.tolist()
    moved = torch.from_dlpack(tenon.tensor(values).__dlpack__(dl_device=(2, 0)))
    assert moved.is_cuda and moved.tolist() == values.tolist()
    with pytest.raises(BufferError, match="copy=False"):
        np.from_dlpack(on_gpu, device="cpu", copy=False)


def test_a_negated_tensor_is_read_and_written():
    x = torch.tensor([1 + 2j], device="cuda").conj().imag
    assert tenon.add(x, 5, out=x).tolist() == [3]


def test_pytorchs_capture_is_refused_and_left_intact():
    x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(tenon.Error, match="cannot capture"):
            tenon.neg(x)
        x += 1
    graph.replay()
    assert x.tolist() == [2] * 4


@pytest.mark.parametrize("sms", [2, 4, 16])
def test_a_few_sms_give_the_same_results(sms):
    pytest.importorskip("cuda.bindings")
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs a GPU with clusters")
    subprocess.run(
        [sys.executable, Path(__file__).with_name("on_few_sms.py"), str(sms)], check=True
    )
