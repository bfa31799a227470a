"""Adam's loop, its foreach form and its fused kernel end with different weights.

After https://github.com/pytorch/pytorch/issues/90752
"""

import copy

import torch
from torch import nn

torch.set_default_device("cuda")
torch.manual_seed(90752)
start = nn.Sequential(nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, 64))
x = torch.rand(32, 64)
weights = []
for options in {"foreach": False}, {}, {"fused": True}:
    model = copy.deepcopy(start)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2, **options)
    for _ in range(5):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
    weights.append(nn.utils.parameters_to_vector(model.parameters()))
    print(options, loss.item(), (weights[-1] != weights[0]).sum().item())
