import pytest
import torch
from tenon._torch.execution.process import remember_flags
from torch import nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def flags_put_back():
    restore = remember_flags()
    yield
    restore()


@pytest.fixture
def convnet():
    """Its second convolution is deep enough for cuDNN to take TF32."""
    layers = nn.Conv2d(3, 48, 3), nn.BatchNorm2d(48), nn.ReLU(inplace=True), nn.Conv2d(48, 8, 3)
    return nn.Sequential(*layers, nn.Dropout(0.2), nn.Flatten(), nn.Linear(8 * 4 * 4, 5))


@pytest.fixture
def images():
    return torch.randn(2, 3, 8, 8)
