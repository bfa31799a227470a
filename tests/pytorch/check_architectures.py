"""Runs stock models forward and backward in a block, and names the calls left to PyTorch.

Under `portable` it also prints a digest of each model's results, to compare between devices.
"""

import argparse
import hashlib
import sys
import warnings

import tenon
import torch
from architectures import ARCHITECTURES, small_gpt
from torch.utils._pytree import tree_leaves, tree_map


def digest(tensors):
    data = (tensor.detach().cpu().contiguous().flatten().view(torch.uint8) for tensor in tensors)
    return hashlib.sha256(torch.cat(list(data)).numpy()).hexdigest()[:12]


def forward_and_backward(model, inputs):
    output = model(inputs["x"]) if "x" in inputs else model(**inputs)
    first = next(filter(torch.is_tensor, tree_leaves(output)))
    first.square().mean().backward()
    return [first, *(p.grad for p in model.parameters() if p.grad is not None)]


def train(model, inputs):
    """With dropout, a schedule and gradient clipping."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, len(inputs["batches"]))
    for batch in inputs["batches"]:
        loss = model(batch, labels=batch).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
    return [loss, *model.parameters()]


def main():
    runs = {name: (build, forward_and_backward) for name, build in ARCHITECTURES.items()}
    runs["training"] = small_gpt, train
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("block", choices=("simulate", "portable"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=runs, default=runs)
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    incomplete = 0
    for name in options.only:
        build, run = runs[name]
        torch.manual_seed(0)
        model, inputs = build()
        model.train(options.block == "portable").to(options.device)  # only it has its own draws
        inputs = tree_map(lambda x: x.to(options.device), inputs)
        block = tenon.portable(strict=False) if options.block == "portable" else tenon.simulate()
        with block:
            results = run(model, inputs)
        incomplete += bool(block.uncovered)
        print(f"{name:16} {digest(results)} {' '.join(block.uncovered)}", flush=True)
    return incomplete > 0


if __name__ == "__main__":
    sys.exit(main())
