"""A report on one screen."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from tenon import _course_words as course
from tenon import _report_words as words
from tenon._findings import Findings

WIDTH = 100


def text(report: Findings) -> str:
    parts = (
        _opening,
        _generation,
        _training,
        _unknowns,
        _divergence,
        _sources,
        _worst_calls,
        _growth,
        _ending,
    )
    blocks = ("\n".join(map(_printable, part(report))) for part in parts)
    return "\n\n".join(block for block in blocks if block)


def _printable(line: str) -> str:
    """Names can come from a recording, and must not steer the terminal."""
    return "".join(c if c.isprintable() else "?" for c in line).rstrip()


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths))


def _wrapped(sentences: Sequence[str], indent: str = "") -> Iterator[str]:
    for sentence in sentences:
        yield from textwrap.wrap(
            sentence, WIDTH, initial_indent=indent, subsequent_indent=f"{indent}  "
        )


def _opening(report: Findings) -> Iterator[str]:
    yield from textwrap.wrap(f"Verdict: {report.verdict}. {words.headline(report)}", WIDTH)
    yield from _wrapped(words.non_finite(report))
    labels = words.labels(report)
    yield ""
    yield f"  a  {report.a}"
    yield f"  b  {report.b}" + f"; calls by label: {labels}" * bool(labels)


def _generation(report: Findings) -> Iterator[str]:
    yield from textwrap.wrap(" ".join(course.generation(report)), WIDTH)
    if report.flip:
        yield from _table(course.flip_rows(report.flip))


def _training(report: Findings) -> Iterator[str]:
    if drift := report.drift:
        yield from textwrap.wrap(" ".join(course.training(drift)), WIDTH)
        if drift.step is not None:
            notable = [step for step in (drift.step, drift.jump) if step is not None]
            steps = sorted({*_spread(len(drift.gaps)), *notable})
            yield from _table(
                [(course.size(drift.gaps[i]), _bar(drift.gaps[i]), f"step {i}") for i in steps]
            )


def _spread(count: int, marks: int = 8) -> list[int]:
    return sorted({round(i * (count - 1) / (marks - 1)) for i in range(marks)})


def _bar(gap: float, floor: int = -9, per_decade: int = 4) -> str:
    return "#" * round((math.log10(min(max(gap, 10**floor), 1)) - floor) * per_decade)


def _unknowns(report: Findings) -> Iterator[str]:
    if sentences := words.unknowns(report):
        yield "What is not known:"
        yield from _wrapped(sentences, indent="  ")


def _divergence(report: Findings) -> Iterator[str]:
    if report.divergence and (sentences := report.divergence.sentences):
        yield "Where the runs part:"
        yield from _wrapped(sentences, indent="  ")


def _sources(report: Findings) -> Iterator[str]:
    if report.sources:
        yield "Where the gap comes from, with the causes in each op's worst call:"
        yield from _table(
            [
                (f"{s.share:4.0%}", f"{s.op} ({s.calls})", words.cause_of(s))
                for s in report.sources[:5]
                if s.share >= 0.005 or s.explanation
            ]
        )
        yield from _wrapped(words.library_kernels(report)[:3], indent="  ")


def _worst_calls(report: Findings) -> Iterator[str]:
    if report.sources and (ranked := report.ranked):
        yield "The calls that add the most; report.ops[#].explain() says more:"
        yield from _table(words.rows(ranked[:5]))


def _growth(report: Findings) -> Iterator[str]:
    steps = [step for step in report.ops if step.total]
    is_harmless = report.divergence and not (report.gap and report.gap.differing)
    if is_harmless or not any(step.total and step.total.differing for step in steps):
        return
    rows = [
        (words.figure(s.total), _bar(s.total.relative if s.total else 0), str(s.index), s.place)
        for s in (steps[i] for i in _spread(len(steps)))
    ]
    yield "How the gap grows:"
    yield from _table(rows)


def _ending(report: Findings) -> Iterator[str]:
    advice = [line for line in words.advice(report) if line]
    for label, line in zip(("Advice:", ""), advice, strict=False):
        yield f"{label:8}{line}"
    yield from _wrapped(words.small_print(report))
