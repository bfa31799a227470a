"""Tenon's own tensors stay on the CPU, whatever torch.set_default_device says."""

import pytest
import tenon
import torch
from torch import nn


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(256, 64), nn.GELU(), nn.Linear(64, 64))


def train(model, x):
    for _ in range(2):
        model(x).square().mean().backward()
        for weight in model.parameters():
            weight.data.sub_(weight.grad, alpha=0.1)


QUESTIONS = {
    "batch": lambda model, x: tenon.compare(
        lambda: model(x)[5:6], lambda: model(x[5:6]), on="sim:h100"
    ),
    "fault": lambda model, x: tenon.compare(lambda: model(x * 2), lambda: model(x * 3)),
    "training": lambda model, x: tenon.explain(lambda: train(model, x)),
}


@pytest.mark.parametrize("ask", QUESTIONS.values(), ids=QUESTIONS)
def test_the_default_device_changes_no_report(model, ask):
    x = torch.randn(16, 256)
    usual = ask(model, x)
    with torch.device("meta"):
        report = ask(model, x)
    assert report.as_dict() == usual.as_dict()
