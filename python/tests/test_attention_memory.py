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
getattr(tenon, sys.argv[2])(*[x] * int(sys.argv[3]), is_causal=True, context=context)
print((peak() - before) // 1024)
"""


def growth(profile, op, tensors):
    return int(subprocess.check_output([sys.executable, "-c", GROWTH, profile, op, str(tensors)]))


@pytest.mark.parametrize("profile", ["native", "portable"])
def test_memory_is_far_below_that_of_the_scores(profile):
    """The scores would take 275 MiB."""
    assert growth(profile, "scaled_dot_product_attention", 3) < 30


@pytest.mark.parametrize("profile", ["native", "portable"])
def test_the_gradients_memory_is_far_below_that_of_the_scores(profile):
    """The scores and their gradient would take 550 MiB."""
    assert growth(profile, "scaled_dot_product_attention_backward", 4) < 70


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


def test_portable_gradients_in_blocks_have_the_bits_of_the_whole():
    """The op takes three blocks of queries, whereas a mask's gradient makes it take one."""
    torch.manual_seed(0)
    grad_out, query = torch.randn(2, 2, 4, 600, 4)
    key, value = torch.randn(2, 2, 50, 4)
    mask = torch.randn(600, 50)

    def gradients(of_mask):
        found = tenon.scaled_dot_product_attention_backward(
            *(grad_out, query, key, value, mask),
            enable_gqa=True,
            output_mask=[True, True, True, of_mask],
            context=tenon.Context("cpu", profile="portable"),
        )
        return [torch.from_dlpack(gradient) for gradient in found[:3]]

    assert all(map(torch.equal, gradients(of_mask=False), gradients(of_mask=True)))
