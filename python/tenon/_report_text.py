"""A report on one screen."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from tenon import _report_words as words
from tenon._report import Report

WIDTH = 100


def text(report: Report) -> str:
    parts = (_opening, _sources, _worst_calls, _growth, _ending)
    blocks = ("\n".join(map(_printable, part(report))) for part in parts)
    return "\n\n".join(block for block in blocks if block)


def _printable(line: str) -> str:
    """Names can come from a recording, and must not steer the terminal."""
    return "".join(c if c.isprintable() else "?" for c in line).rstrip()


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths))


def _opening(report: Report) -> Iterator[str]:
    yield from textwrap.wrap(f"Verdict: {report.verdict}. {words.headline(report)}", WIDTH)
    labels = words.labels(report)
    yield ""
    yield f"  a  {report.a}"
    yield f"  b  {report.b}" + f"; calls by label: {labels}" * bool(labels)


def _sources(report: Report) -> Iterator[str]:
    if report.sources:
        yield "Where the gap comes from, with the causes in each op's worst call:"
        yield from _table(
            [
                (f"{s.share:4.0%}", f"{s.op} ({s.calls})", words.cause_of(s))
                for s in report.sources[:5]
                if s.share >= 0.005 or s.explanation
            ]
        )


def _worst_calls(report: Report) -> Iterator[str]:
    if ranked := report.ranked:
        yield "The calls that add the most; report.ops[#].explain() says more:"
        yield from _table(words.rows(ranked[:5]))


def _growth(report: Report) -> Iterator[str]:
    marks, floor, per_decade = 8, -9, 4
    steps = [step for step in report.ops if step.total]
    if not any(step.total and step.total.differing for step in steps):
        return
    chosen = sorted({round(i * (len(steps) - 1) / (marks - 1)) for i in range(marks)})
    rows = []
    for step in (steps[i] for i in chosen):
        size = min(max(step.total.relative if step.total else 0, 10**floor), 1)
        bar = "#" * round((math.log10(size) - floor) * per_decade)
        rows.append((words.figure(step.total), bar, str(step.index), step.place))
    yield "How the gap grows:"
    yield from _table(rows)


def _ending(report: Report) -> Iterator[str]:
    advice = [line for line in words.advice(report) if line]
    for label, line in zip(("Advice:", ""), advice, strict=False):
        yield f"{label:8}{line}"
    for sentence in words.small_print(report):
        yield from textwrap.wrap(sentence, WIDTH, subsequent_indent="  ")
