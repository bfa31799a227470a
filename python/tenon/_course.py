"""How two runs of many steps come apart: a generation at a token, and training in its weights."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

Method = Literal["greedy", "sampling", "beams"]
JUMP = 100
"""Rounding compounds from step to step, but not by such a factor in one."""


@dataclass(frozen=True)
class Flip:
    """The first token that differs between two generations."""

    position: int
    """In the sequence that b returns, which usually starts with the prompt."""
    step: int
    """How many tokens were generated before it."""
    row: int
    """Which of b's sequences has it."""
    token_a: int
    token_b: int
    logits_a: tuple[float, float]
    """What a gave to `token_a` and to `token_b`, after any penalties and temperature."""
    logits_b: tuple[float, float]
    """What b gave to the same two."""
    margin: float | None
    """The larger of the two leads. None where the highest logit alone does not decide."""
    same_draws: bool = True
    """False if the runs sampled this token with different random numbers."""
    within_rounding: bool | None = None
    """Whether rounding alone made it flip. None if Tenon cannot tell."""
    text_a: str | None = None
    """The token's text, if the function can reach a tokenizer."""
    text_b: str | None = None


@dataclass(frozen=True)
class Generation:
    """The steps of two generations, as far as the flip, or to the end if there is none."""

    method: Method
    gaps: list[float]
    """At each step, the largest difference between the sides' logits."""
    margins: list[float]
    """At each step of a greedy search, the least lead of a's token over the runner-up."""
    step: int | None
    """The one whose logits are the report's results. None if those are the function's own."""


@dataclass(frozen=True)
class Drift:
    """How the weights of two training runs come apart. Steps count from 0."""

    gaps: list[float]
    """After each optimizer step: the norm of the difference in the weights, over that of a's."""
    estimated_from: int | None = None
    """The step from which the weights were too large to keep, so that gaps are within about 1%."""

    @property
    def step(self) -> int | None:
        """The first after which the weights differ."""
        return next((step for step, gap in enumerate(self.gaps) if gap), None)

    @property
    def jump(self) -> int | None:
        """The first later step that multiplies the gap by more than a hundred."""
        steps = enumerate(pairwise(self.gaps), start=1)
        return next((step for step, (old, new) in steps if 0 < old * JUMP < new), None)
