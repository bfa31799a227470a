"""Attention does not hold all its scores at once."""

import subprocess
import sys

import pytest
import tenon
import torch

GROWTH = """
import re, sys, numpy, tenon
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
x = numpy.random.default_rng(0).standard_normal((1, 2, 6000, 8), "float32")
context = tenon.Context("cpu", profile=sys.argv[1], threads=2)
before = peak()
tenon.scaled_dot_product_attention(x, x, x, is_causal=True, context=context)
print((peak() - before) // 1024)
"""


@pytest.mark.parametrize("profile", ["native", "portable"])
def test_memory_is_far_below_that_of_the_scores(profile):
    """The scores would take 275 MiB."""
    assert int(subprocess.check_output([sys.executable, "-c", GROWTH, profile])) < 30


@pytest.mark.parametrize("masking", ["causal", "window", "padding"])
def test_portable_blocks_have_the_bits_of_separate_calls(masking):
    """The whole call takes three blocks of queries, and each of its parts takes one."""
    torch.manual_seed(0)
    query, key, value = torch.randn(4, 1100, 4), *torch.randn(2, 2, 1100, 4)
    lower = torch.ones(1100, 1100, dtype=torch.bool).tril()
    padding = torch.zeros(1, 1100).index_fill(1, torch.arange(7), -torch.inf)
    mask = {"causal": lower, "window": lower.triu(-300), "padding": padding}[masking]

    def attend(queries, **options):
        context = tenon.Context("cpu", profile="portable")
        return tenon.scaled_dot_product_attention_with_lse(
            queries, key, value, **options, enable_gqa=True, context=context
        )

    whole = attend(query, **{"is_causal": True} if masking == "causal" else {"attn_mask": mask})
    for first in range(0, 1100, 275):
        rows = slice(first, first + 275)
        part = attend(query[:, rows], attn_mask=mask.expand(1100, -1)[rows])
        for found, expected in zip(whole, part, strict=True):
            assert torch.equal(torch.from_dlpack(found)[:, rows], torch.from_dlpack(expected))
