"""The sentences and rows that a report's text and page share."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from tenon._core import NO_REMEDY_HELPS
from tenon._doubt import Doubt
from tenon._findings import Findings, Source
from tenon._gap import Gap
from tenon._releases import VERIFIED
from tenon._step import NonFinite, Step

DOUBTS = {
    Doubt.LACKING: "Not in Tenon, so left to PyTorch",
    Doubt.APPROXIMATE: "Only approximate, with an error of the real kernel's size",
    Doubt.RECURRENT: "Parts of a recurrent layer, for which a GPU has kernels of its own",
    Doubt.COMPILED: "Run eagerly, where torch.compile generates kernels of its own",
    Doubt.UNCOMPARED: "Not compared, as a could not repeat the call or its results are unreadable",
    Doubt.DAMAGED: "Not compared, as the recording is damaged",
    Doubt.UNEXPLAINED: "PyTorch's result fits no arithmetic that Tenon knows",
    Doubt.ASSUMED: "The same bits, but by a plan that is only assumed",
    Doubt.RANDOM: "Given the same random draws on both sides, where a GPU would draw others",
}


def figure(gap: Gap | None) -> str:
    return "?" if gap is None else f"{gap.relative:.1e}" if gap.differing else "0"


def headline(report: Findings) -> str:
    reason = {
        "identical": "Every call has the same bits on both sides.",
        "rounding": "This is no bug: legitimate arithmetic explains the difference.",
        "unknown": f"Tenon cannot tell how the sides differ in {_listed(report.unknown)}.",
        "range": "A value overflowed or underflowed on one side.",
        "fault": "No legitimate arithmetic explains one of the calls.",
    }[report.verdict]
    if report.divergence and report.divergence.verdict == report.verdict:
        usual = "The runs agree." if report.verdict == "identical" else reason
        reason = report.divergence.reason or usual
    gap, generation = report.gap, report.generation
    results = "the results"
    if generation and generation.step is not None:
        results = f"the logits of step {generation.step}"
        if report.flip and not report.flip.same_draws:
            reason = "The runs drew different random numbers."
        elif report.verdict == "identical" and not report.divergence:
            reason = f"Every call of step {generation.step} has the same bits on both sides."
    if gap is None:
        return reason if report.ops or report.random else "Nothing was compared."
    if not gap.differing:
        if report.doubts:
            return f"{reason} Nothing that was modelled changes {results}."
        return f"{reason} {results.capitalize()} have the same bits."
    where = "From what was modelled" if report.doubts else f"In {results}"
    count = f"{reason} {where}, {gap.differing} of {gap.elements} elements differ"
    if math.isinf(gap.relative):
        return f"{count}, some of which are not finite."
    return (
        f"{count}: by {gap.relative:.2g} of their norm, "
        f"and by up to {gap.largest:.2g} of the largest value."
    )


def unknowns(report: Findings) -> list[str]:
    doubts = report.doubts
    sentences = [f"{DOUBTS[doubt]}: {_counted(ops)}." for doubt, ops in doubts.items()]
    if doubts.keys() & {Doubt.LACKING, Doubt.APPROXIMATE, Doubt.RECURRENT, Doubt.ASSUMED}:
        call = 'compare(..., on="cuda")' if report.divergence else 'explain(..., b="cuda")'
        sentences.append(
            f"To measure what is not modelled, run tenon.{call} or tenon.record on "
            "a machine with the GPU."
        )
    if Doubt.DAMAGED in doubts:
        sentences.append('Copy the recording afresh, or run tenon.record or b="cuda" again.')
    return sentences


def non_finite(report: Findings) -> list[str]:
    a, b = report.non_finite.get("a"), report.non_finite.get("b")
    sides = [("both sides", a)] if a == b else [("a", a), ("b", b)]
    sentences = [f"On {side}, the results hold {_amount(found)}." for side, found in sides if found]
    if b:
        kind = "a NaN" if b.nans else "an infinity"
        steps = (s for s in report.ops if (s.non_finite.nans if b.nans else s.non_finite))
        if first := next(steps, None):
            where = f"#{first.index}, {first.op} in {first.place}"
            sentences.append(f"The first call on b that returns {kind} is {where}.")
    return sentences


def _amount(found: NonFinite) -> str:
    kinds = (found.nans, "NaN", "NaNs"), (found.infinities, "infinity", "infinities")
    return " and ".join(f"{n} {one if n == 1 else many}" for n, one, many in kinds if n)


def labels(report: Findings) -> str:
    counts = Counter(step.fidelity for step in report.ops if step.covered)
    del counts["none"], counts["observed"]
    counted = ", ".join(f"{count} {label}" for label, count in counts.most_common())
    return counted and f"{counted}, as of PyTorch {VERIFIED}"


def cause_of(source: Source) -> str:
    if source.explanation is None:
        return ""
    answer = source.explanation.as_dict()
    if not answer["walk"]:
        return str(answer["reason"])
    return ", ".join(cause["cause"] for cause in answer["walk"] if cause["share"] >= 0.05)


def library_kernels(report: Findings) -> list[str]:
    """What cuBLAS or cuDNN does in the worst call of each op that adds to the gap."""
    return [
        f"In {source.op} of {source.worst.inputs}, on side {side}, {kernel['summary']}."
        for source in report.sources
        if source.explanation
        for side in "ab"
        for kernel in source.explanation.as_dict()[side]["library_kernels"]
    ]


def rows(steps: list[Step]) -> list[tuple[str, ...]]:
    head = ("added", "inherited", "total", "#", "module", "op")
    gaps = [(figure(step.added), figure(step.inherited), figure(step.total)) for step in steps]
    names = [(str(step.index), step.place, f"{step.op} of {step.inputs}") for step in steps]
    return [head, *(a + b for a, b in zip(gaps, names, strict=True))]


def advice(report: Findings) -> tuple[str, str]:
    """The line to run, if there is one, and its effect."""
    best, gap = report.advice, report.gap
    if not gap or not gap.differing:
        return "", ""
    if best is None:
        return "", NO_REMEDY_HELPS if report.trials else ""
    tried = "Tried with it, in what was modelled" if report.doubts else "Tried with it"
    if not best.gap.differing:
        return best.line, f"{tried}, the results have the same bits."
    ratio = gap.relative / best.gap.relative if best.gap.relative else math.inf
    gain = f": {float(f'{ratio:.2g}'):,g} times smaller" if math.isfinite(ratio) else ""
    return best.line, f"{tried}, the gap is {figure(best.gap)}{gain}."


def small_print(report: Findings) -> list[str]:
    same = sum(s.is_modelled and bool(s.added and not s.added.differing) for s in report.ops)
    others = [trial for trial in report.trials if trial != report.advice]
    lines = [f"Also tried, leaving a gap of {figure(gap)}: {line}" for line, gap in others]
    if report.divergence:
        paired = sum(step.total is not None for step in report.ops)
        count = f"Calls that are lined up with one of the other run: {paired} of {len(report.ops)}."
        lines += [count] * bool(paired)
        differing = [step for step in report.ops if step.total and step.total.differing]
        if differing and report.gap and not report.gap.differing:
            lines.append(
                f"Calls that differ without changing these results: {len(differing)}. The first is "
                f"{differing[0].op} in {differing[0].place}. With other inputs, they may."
            )
        return lines + report.notes
    lines.append(
        f"Calls that have the same bits on identical inputs: {same} of {len(report.ops)}. "
        f"Tenon has the ops for {int(report.coverage * 1000) / 10:g}% of the floating-point work."
    )
    if measured := Counter(s.op for s in report.ops if s.is_modelled and not s.covered):
        lines.append(f"Not in Tenon, so measured but not explained: {_counted(measured)}.")
    if report.random and Doubt.RANDOM not in report.doubts:
        lines.append(f"{DOUBTS[Doubt.RANDOM]}: {_counted(report.random)}.")
    if report.unrounded:
        lines.append(f"Left to PyTorch, as they do not round: {_counted(report.unrounded)}.")
    return lines + report.notes


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{op} ({count})" for op, count in counts.items())


def _listed(ops: Iterable[str], most: int = 6) -> str:
    names = list(ops)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} other ops"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
