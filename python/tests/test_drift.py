"""The step at which two training runs part. Gaps are checked against the weights of real runs."""

import copy

import pytest
import tenon
import torch
from tenon._torch.courses import training
from torch import nn


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(300, 16), nn.Tanh(), nn.Linear(16, 1))


@pytest.fixture
def batches():
    return torch.randn(4, 8, 300)


def weights_of(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach().double()


def with_optimizer(model, batches, **options):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, **options)
    for batch in batches:
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        yield weights_of(model)


def by_hand(model, batches):
    for batch in batches:
        for half in batch.chunk(2):
            model(half).square().mean().backward()
        for weight in model.parameters():
            weight.data.sub_(weight.grad, alpha=0.1)
        model.zero_grad()
        yield weights_of(model)


def finish(steps):
    for _ in steps:
        pass


def gaps_between(a, b):
    return [((x - y).norm() / x.norm()).item() for x, y in zip(a, b, strict=True)]


@pytest.mark.parametrize("train", [with_optimizer, by_hand])
def test_explain_gives_the_gap_after_each_step(model, batches, train):
    report = tenon.explain(lambda: finish(train(model, batches)))
    with tenon.simulate("h100"):
        on_gpu = list(train(copy.deepcopy(model), batches))
    expected = gaps_between(train(model, batches), on_gpu)
    assert report.drift.gaps == pytest.approx(expected)
    assert report.gap.relative == pytest.approx(expected[-1])
    assert (report.drift.step, report.as_dict()["drift"]["step"]) == (0, 0)
    assert "The runs part in training step 0" in str(report)
    assert "Training step" in report.html()


def test_one_step_is_no_drift_and_a_recording_keeps_several(model, batches, tmp_path):
    assert tenon.explain(lambda: finish(by_hand(model, batches[:1]))).drift is None
    live = tenon.record(lambda: finish(by_hand(model, batches[:2])), tmp_path, b="sim:h100")
    assert len(live.drift.gaps) == 2
    assert tenon.explain(tmp_path).drift == live.drift


def test_a_sketch_measures_a_difference_in_a_few_weights(monkeypatch):
    monkeypatch.setattr(training, "KEPT_BYTES", 0)
    weights = [torch.randn(300_000), torch.randn(70)]
    changed = [weights[0].clone(), weights[1]]
    changed[0][::7001] += 1e-3
    a, b = training.History(), training.History()
    for ours, theirs in (weights, weights), (weights, changed):
        a(ours), b(theirs)
    (expected,) = gaps_between([torch.cat(weights)], [torch.cat(changed)])
    assert a.drift_to(b) == tenon.Drift([0, pytest.approx(expected, rel=0.02)], estimated_from=0)
