"""The sentences and rows that a report's text and page share."""

from collections import Counter
from collections.abc import Mapping

from tenon._gap import Gap
from tenon._report import Report, Source
from tenon._step import Step


def figure(gap: Gap | None) -> str:
    return "?" if gap is None else f"{gap.relative:.1e}" if gap.differing else "0"


def headline(report: Report) -> str:
    reason = {
        "identical": "Every call has the same bits on both sides.",
        "rounding": "This is no bug: legitimate arithmetic explains the difference.",
        "range": "A value overflowed or underflowed on one side.",
        "fault": "No legitimate arithmetic explains one of the calls.",
    }[report.verdict]
    gap = report.gap
    if gap is None:
        return reason
    if not gap.differing:
        return f"{reason} The results have the same bits."
    return (
        f"{reason} In the results, {gap.differing} of {gap.elements} elements differ: by "
        f"{gap.relative:.2g} of their norm, and by up to {gap.largest:.2g} of the largest value."
    )


def labels(report: Report) -> str:
    counts = Counter(step.fidelity for step in report.ops if step.covered)
    del counts["none"], counts["observed"]
    return ", ".join(f"{count} {label}" for label, count in counts.most_common())


def cause_of(source: Source) -> str:
    if source.explanation is None:
        return ""
    answer = source.explanation.as_dict()
    if not answer["walk"]:
        return str(answer["reason"])
    return ", ".join(cause["cause"] for cause in answer["walk"] if cause["share"] >= 0.05)


def rows(steps: list[Step]) -> list[tuple[str, ...]]:
    head = ("added", "inherited", "total", "#", "module", "op")
    gaps = [(figure(step.added), figure(step.inherited), figure(step.total)) for step in steps]
    names = [(str(step.index), step.place, f"{step.op} of {step.inputs}") for step in steps]
    return [head, *(a + b for a, b in zip(gaps, names, strict=True))]


def advice(report: Report) -> tuple[str, str]:
    """The line to run, if there is one, and its effect."""
    best, gap = report.advice, report.gap
    if not gap or not gap.differing:
        return "", ""
    if best is None:
        return "", "No switch closes this gap."
    if not best.gap.differing:
        return best.line, "Run with it, the results have the same bits."
    ratio = gap.relative / best.gap.relative if best.gap.relative else float("inf")
    return best.line, f"Run with it, the gap is {figure(best.gap)}: {ratio:.3g} times smaller."


def small_print(report: Report) -> list[str]:
    same = sum(bool(step.added and not step.added.differing) for step in report.ops)
    others = [trial for trial in report.trials if trial != report.advice]
    lines = [f"Also tried: {line} ({figure(gap)})." for line, gap in others]
    lines.append(
        f"Of {len(report.ops)} calls that round, {same} have the same bits on identical inputs. "
        f"Tenon has the ops for {int(report.coverage * 1000) / 10:g}% of the floating-point work."
    )
    if report.uncovered:
        lines.append(f"Not in Tenon, so left to PyTorch: {_counted(report.uncovered)}.")
    if unmeasured := Counter(step.op for step in report.ops if step.total is None and report.gap):
        lines.append(f"Not run on a, which took b's results: {_counted(unmeasured)}.")
    if report.unrounded:
        lines.append(f"Left to PyTorch, as they do not round: {_counted(report.unrounded)}.")
    return lines + report.notes


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{op} ({count})" for op, count in counts.items())
