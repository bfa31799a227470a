"""A linear layer gives a row other bits in a batch than alone: linear_by_batch.py [SIZE]...

After https://github.com/pytorch/pytorch/issues/103728
"""

import argparse

import torch
from torch import nn

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("sizes", type=int, nargs="*", default=[2, 8, 32])
    sizes = parser.parse_args().sizes
    torch.manual_seed(103728)
    layer, x = nn.Linear(768, 768).cuda(), torch.rand(max(sizes), 768).cuda()
    alone = layer(x[:1])
    print(alone[0, :4])
    for size in sizes:
        gap = (layer(x[:size])[:1] - alone).abs()
        print(size, gap.count_nonzero().item(), gap.max().item())
