"""Scattering under PyTorch: which calls reach Tenon, and what explain says of atomics."""

import pytest
import tenon
import torch
from torch.nn import functional

ADVICE = "torch.use_deterministic_algorithms(True)"


@pytest.fixture
def colliding():
    torch.manual_seed(0)
    return torch.randn(4, 40), torch.randint(0, 4, (300,)), torch.randn(300, 40)


def gradient_through_indices():
    torch.manual_seed(0)
    weight = torch.rand(20, 12, requires_grad=True)
    x = functional.embedding(torch.randint(0, 20, (3, 30)), weight, padding_idx=0)
    x = functional.pad(functional.pad(x, (2, 3), "reflect"), (3, 3), "replicate")
    x = x[:, torch.randint(0, 9, (12,))].gather(2, torch.randint(0, 5, (3, 12, 20)))
    (x[x > 0.1] * 0.3).sum().backward()
    return weight.grad


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_gradients_through_indices_are_simulated(is_deterministic):
    expected = gradient_through_indices()
    torch.use_deterministic_algorithms(is_deterministic)
    try:
        with tenon.simulate("h100") as block:
            torch.testing.assert_close(gradient_through_indices(), expected)
    finally:
        torch.use_deterministic_algorithms(False)
    assert not block.uncovered
    assert ("approximate" in block.fidelity) != is_deterministic


def test_the_portable_profile_keeps_the_last_value_and_adds_in_order():
    index = torch.tensor([1, 1, 1])
    with tenon.portable():
        kept = torch.zeros(2).scatter(0, index, torch.tensor([1.0, 2, 3]))
        total = torch.zeros(2).index_put((index,), torch.tensor([1, 2.0**24, -(2.0**24)]), True)
        gradient_through_indices()
    assert kept.tolist() == [0, 3]
    assert total.tolist() == [0, 0]


def test_colliding_atomics_are_explained_as_nondeterminism(colliding):
    x, index, source = colliding
    report = tenon.explain(lambda x, source: x.index_add(0, index, source) * 2, x, source)
    assert report.cause == "nondeterminism"
    assert report.advice.line == ADVICE


def test_two_runs_of_a_gpu_are_explained_as_nondeterminism(colliding):
    x, index, source = colliding
    orders = torch.randperm(len(index)), torch.randperm(len(index))
    runs = [x.index_add(0, index[order], source[order]) for order in orders]
    case = tenon.Case("index_add", {"input": x, "dim": 0, "index": index, "source": source})
    explanation = case.explain(*runs)
    assert (explanation.verdict, explanation.causes) == ("rounding", ["nondeterminism"])
    assert ADVICE in str(explanation)


def test_a_case_file_keeps_the_gaps_among_indices(colliding, tmp_path):
    x, index, _ = colliding
    tenon.Case("index", {"input": x, "indices": [None, index]}).save(tmp_path / "case.safetensors")
    result = tenon.Case.load(tmp_path / "case.safetensors").run()["0"]
    assert torch.equal(torch.from_dlpack(result), x[:, index])


def test_autocast_promotes_a_scatters_operands_as_on_a_gpu(colliding):
    x, index, source = colliding
    with tenon.simulate("h100"), torch.autocast("cpu", torch.bfloat16):
        assert x.index_put((index,), source.bfloat16(), True).dtype == torch.float32
