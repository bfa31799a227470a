"""Sharing a GPU with PyTorch's streams and graphs, and running on a small part of one."""

import subprocess
import sys
from contextlib import nullcontext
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


def test_a_capture_of_tenons_own_tensors_is_refused_and_left_intact():
    x, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    own = tenon.tensor(x)
    with torch.cuda.graph(graph):
        with pytest.raises(tenon.Error, match="cannot capture"):
            tenon.add(x, own)
        x += 1
    graph.replay()
    assert x.tolist() == [2] * 4


def test_an_op_waits_for_nothing_and_follows_the_current_stream():
    x, side = torch.ones(256, 256, device="cuda"), torch.cuda.Stream()
    for cycles in (1, 500_000_000):  # the first round loads the kernels, which waits
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(cycles)
            x.fill_(cycles % 7)
            result = tenon.sum(tenon.linear(tenon.add(x, 1), torch.ones_like(x)), dim=1)
        was_pending = not side.query()
        side.synchronize()
        assert set(result.tolist()) == {(cycles % 7 + 1) * 256 * 256}
    assert was_pending


def test_results_and_scratch_are_pytorchs_memory():
    x = torch.ones(512, 512, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = tenon.matmul(x, x)
    assert torch.cuda.memory_allocated() - before == result.nbytes
    assert torch.cuda.max_memory_allocated() - before > result.nbytes  # cuBLAS's workspace
    assert result.resize_(2 * result.numel())[0] == 512
    with pytest.raises(tenon.Error, match="out of memory") as caught:
        tenon.add(x[:1, :1].expand(1 << 20, 1), x[0, :1].expand(1 << 20))
    assert caught.value.status == "memory"


def test_writing_into_out_counts_as_a_change():
    x = torch.ones(3, device="cuda", requires_grad=True)
    y = x.exp()
    assert tenon.add(x, torch.tensor(2.0), out=y) is y and y.tolist() == [3] * 3
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_a_tensor_without_memory_is_refused():
    x = torch.ones(8, device="cuda")[4:]
    x.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="no strided memory"):
        tenon.neg(x)


@pytest.mark.parametrize("block", [nullcontext, tenon.portable, tenon.invariant])
def test_a_graph_replays_ops_and_blocks(block):
    layer = torch.nn.TransformerEncoderLayer(128, 2, 256, 0, batch_first=True).cuda().half().eval()
    x, cache = torch.randn(2, 40, 128).cuda().half(), torch.zeros(9, 2, device="cuda").long()
    place = torch.tensor([3], device="cuda")

    def step():
        with torch.no_grad(), block():
            y = tenon.softmax(layer(x), dim=-1)
            cache.index_copy_(0, place, y[:, -1].argmax(-1)[None])
            return y

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = step()
    x.copy_(torch.randn(x.shape))
    place.fill_(5)
    graph.replay()
    assert cache[5].tolist() == replayed[:, -1].argmax(-1).tolist()
    assert torch.equal(replayed, step())


def test_a_graph_skips_the_checks_that_it_cannot_wait_for():
    x, graph = torch.rand(64, device="cuda"), torch.cuda.CUDAGraph()
    expected = tenon.binary_cross_entropy(x, x)
    with torch.cuda.graph(graph):
        loss = tenon.binary_cross_entropy(x, x)
    graph.replay()
    assert torch.equal(loss, expected)


@pytest.mark.parametrize("draw", [torch.rand_like, torch.randn_like, torch.nn.functional.dropout])
def test_a_graph_does_not_freeze_a_blocks_draws(draw):
    x = torch.ones(64, device="cuda")
    with tenon.portable(), torch.cuda.graph(torch.cuda.CUDAGraph()):
        with pytest.raises(RuntimeError, match="graph"):
            draw(x)
        x += 1


@pytest.mark.parametrize("sms", [2, 4, 16])
def test_a_few_sms_give_the_same_results(sms):
    pytest.importorskip("cuda.bindings")
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs a GPU with clusters")
    subprocess.run(
        [sys.executable, Path(__file__).with_name("on_few_sms.py"), str(sms)], check=True
    )
