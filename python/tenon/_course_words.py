"""A report's sentences on a generation and on training."""

import math
from collections.abc import Iterator

from tenon._course import Drift, Flip, Generation
from tenon._findings import Findings


def size(gap: float) -> str:
    return f"{gap:.1e}" if gap else "0"


def generation(report: Findings) -> list[str]:
    if report.generation is None:
        return []
    if report.flip:
        return list(_flip(report.flip, report.generation))
    return list(_agreement(report.generation))


def _flip(flip: Flip, generation: Generation) -> Iterator[str]:
    row = f" of row {flip.row}" * bool(flip.row)
    yield (
        f"The first token that differs is at position {flip.position}{row}, in step {flip.step}: "
        f"a chose {_token(flip.token_a, flip.text_a)}, and b {_token(flip.token_b, flip.text_b)}."
    )
    if not flip.same_draws:
        yield "Each sampled it with other random numbers, so no arithmetic would make them agree."
        return
    if generation.method == "sampling":
        yield "Both sampled it with the same random numbers."
    elif generation.method == "beams":
        yield "A beam search ranks whole sequences, so the close call may come at a later step."
    if not any(generation.gaps):
        yield "The logits are equal on both sides, so they part in how they choose, as in a tie."
        return
    subject = "The flip" if flip.margin is None else f"The margin of {flip.margin:.3g}"
    gap = f"the logits of that step differ by up to {generation.gaps[flip.step]:.3g}"
    if flip.within_rounding is None:
        yield f"{subject} may or may not be within rounding: {gap}, and Tenon cannot tell why."
    elif flip.within_rounding:
        yield f"{subject} is within rounding, which makes {gap}."
    else:
        yield f"{subject} is not a matter of rounding: {gap}."


def _agreement(generation: Generation) -> Iterator[str]:
    gaps, margins = generation.gaps, generation.margins
    steps = "the only step" if len(gaps) == 1 else f"all {len(gaps)} steps"
    yield f"No token flips: both sides choose the same in {steps}."
    if not any(gaps):
        yield "Their logits are equal throughout."
        return
    yield f"Their logits differ by up to {max(gaps):.3g}."
    if math.isfinite(least := min(margins, default=math.inf)):
        step = margins.index(least)
        call = f"where the token leads by {least:.3g} on a" if least else "a tie on a"
        yield f"The closest call is step {step}, {call}."


def _token(token: int, text: str | None) -> str:
    return str(token) if text is None else f"{token} ({text!r})"


def flip_rows(flip: Flip) -> list[tuple[str, ...]]:
    tokens = _token(flip.token_a, flip.text_a), _token(flip.token_b, flip.text_b)
    return [
        ("token", "logit on a", "logit on b", "chosen by"),
        *(
            (token, f"{a:.9g}", f"{b:.9g}", side)
            for token, a, b, side in zip(tokens, flip.logits_a, flip.logits_b, "ab", strict=True)
        ),
    ]


def training(drift: Drift) -> list[str]:
    gaps, step, jump = drift.gaps, drift.step, drift.jump
    if step is None:
        return [f"The weights are equal after each of the {len(gaps)} training steps."]
    sentences = [
        f"The runs part in training step {step}, counting from 0. The weights then differ by "
        f"{size(gaps[step])} of their norm, and after step {len(gaps) - 1} by {size(gaps[-1])}."
    ]
    if jump is not None:
        sentences.append(
            f"In step {jump} the gap jumps from {size(gaps[jump - 1])} to {size(gaps[jump])}."
        )
    if drift.estimated_from is not None:
        sentences.append(f"From step {drift.estimated_from} on, gaps are estimated, to about 1%.")
    return sentences
