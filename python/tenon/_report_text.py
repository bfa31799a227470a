"""A report on one screen."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from tenon import _report_words as words
from tenon._findings import Findings

WIDTH = 100


def text(report: Findings) -> str:
    parts = (_opening, _unknowns, _sources, _worst_calls, _growth, _ending)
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


def _unknowns(report: Findings) -> Iterator[str]:
    if sentences := words.unknowns(report):
        yield "What is not known:"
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
    if ranked := report.ranked:
        yield "The calls that add the most; report.ops[#].explain() says more:"
        yield from _table(words.rows(ranked[:5]))


def _growth(report: Findings) -> Iterator[str]:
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


def _ending(report: Findings) -> Iterator[str]:
    advice = [line for line in words.advice(report) if line]
    for label, line in zip(("Advice:", ""), advice, strict=False):
        yield f"{label:8}{line}"
    yield from _wrapped(words.small_print(report))
