"""Two generations. Each runs by itself, and one step of both is then compared in full."""

import math
from dataclasses import replace

from tenon._divergence import Divergence
from tenon._report import Report
from tenon._side import Side
from tenon._torch.courses.generation import Meeting, Parting, play
from tenon._torch.courses.player import Player
from tenon._torch.execution.runner import Runner
from tenon._torch.subjects.subject import Subject


def find_parting(a: Subject, b: Subject, side: Side) -> Parting | None:
    return Parting.of(play(Player(a, Runner(side))), play(Player(b, Runner(side))))


def step_to_compare(parting: Parting) -> Meeting:
    """With no flip it is the step with the widest gap, since a fault may come late."""
    return parting.meetings[-1] if parting.has_flip else parting.widest


def runs_until(parting: Parting, meeting: Meeting) -> tuple[Subject, Subject]:
    """A beam's score sums the logits of all its steps, so a beam search has to choose anew for the
    trace to reach those."""
    a, b = (
        replace(subject, cut=replace(subject.cut, script={}))
        if subject.cut and run.transcript.method == "beams"
        else subject
        for run, subject in zip(
            (parting.a, parting.b), parting.subjects_until(meeting), strict=True
        )
    )
    return a, b


def with_generation(report: Report, parting: Parting, compared: Meeting | None) -> Report:
    parting.add_to(report, compared)
    if report.flip and report.divergence and report.divergence.verdict != "fault":
        report.divergence = _in_choosing(report) or report.divergence
        parting.add_to(report, compared)  # the flip is judged by the verdict
    pairs = zip(parting.a.sequences, parting.b.sequences, strict=False)
    if not report.flip and any(len(a.tokens) != len(b.tokens) for a, b in pairs):
        report.notes.append("One run generates more tokens, and those are not compared.")
    return report


def _in_choosing(report: Report) -> Divergence | None:
    """A flip that the gap in the logits does not account for."""
    flip, generation, divergence = report.flip, report.generation, report.divergence
    assert flip and generation and divergence
    if not flip.same_draws:
        return Divergence("fault", "inputs", "The runs drew different random numbers.")
    has_gap = bool(generation.gaps[flip.step])
    if -math.inf in (*flip.logits_a, *flip.logits_b):
        reason = "One run has ruled out the token that the other chose."
        if has_gap and generation.method != "greedy":
            doubt = "Other settings do that, and so can rounding at the edge of top-k or top-p."
            return replace(divergence, verdict="unknown", reason=f"{reason} {doubt}")
        return Divergence("fault", "inputs", reason)
    if has_gap:
        return None
    if flip.margin == 0:
        return Divergence("rounding", "ties")
    return Divergence("unknown", reason="The runs choose other tokens from equal logits.")
