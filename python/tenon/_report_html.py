"""A report as one page, which loads nothing and runs nothing."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from tenon import _report_words as words
from tenon._core import version
from tenon._findings import Findings
from tenon._gap import Gap

HEAD = """\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tenon: a model's two results</title>
<style>
:root { color-scheme: light dark; --total: #2a78d6; --added: #e07b1a; --faint: #8883 }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.1em; margin: 1.8em 0 .4em } small, text { opacity: .7 }
table { border-collapse: collapse; width: 100%; font-size: .9em }
th, td { text-align: left; padding: .3em .8em .3em 0; border-top: 1px solid var(--faint) }
pre { background: var(--faint); padding: .6em; overflow-x: auto }
text { font-size: 11px; fill: currentColor; text-anchor: end } line { stroke: var(--faint) }
polyline { fill: none; stroke: var(--total); stroke-width: 2 } circle { fill: var(--added) }
</style>"""


def page(report: Findings) -> str:
    return "\n".join(_parts(report))


def _parts(report: Findings) -> Iterator[str]:
    yield HEAD
    yield _element("h1", f"Verdict: {report.verdict}")
    yield _element("p", words.headline(report))
    sides = [("a", report.a, ""), ("b", report.b, words.labels(report))]
    yield from _table([("", "Side", "Calls by label"), *sides])
    for title, sentences in (
        ("NaNs and infinities", words.non_finite(report)),
        ("What is not known", words.unknowns(report)),
    ):
        if sentences:
            yield _element("h2", title)
            yield from (_element("p", sentence) for sentence in sentences)
    line, effect = words.advice(report)
    if effect:
        yield "<h2>What to do</h2>"
        yield _element("pre", line) * bool(line) + _element("p", effect)
    if report.sources:
        yield "<h2>How the gap grows</h2>"
        yield from _plot(report)
        yield "<h2>Where it comes from</h2>"
        sources = [
            (f"{s.share:.0%}", s.op, str(s.calls), words.cause_of(s)) for s in report.sources
        ]
        yield from _table([("Share", "Op", "Calls", "Causes in the worst"), *sources])
        yield from (_element("p", sentence) for sentence in words.library_kernels(report))
        for source in report.sources:
            if source.explanation:
                title = _element("summary", f"{source.op} in {source.worst.place}")
                yield f"<details>{title}{_element('pre', str(source.explanation))}</details>"
        yield "<h2>The calls that add the most</h2>"
        yield from _table(words.rows(report.ranked[:25]))
    for sentence in [*words.small_print(report), f"Made by Tenon {version}."]:
        yield f"<p>{_element('small', sentence)}</p>"
    yield "</html>\n"


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    yield "<table>"
    for index, row in enumerate(rows):
        yield "<tr>" + "".join(_element("td" if index else "th", cell) for cell in row)
    yield "</table>"


def _decade(gap: Gap | None) -> float | None:
    return math.log10(min(gap.relative, 10)) if gap and gap.relative > 0 else None


def _plot(report: Findings) -> Iterator[str]:
    width, height, left, margin = 800, 260, 44, 8
    added = {s.index: d for s in report.ops if (d := _decade(s.added)) is not None}
    total = {s.index: d for s in report.ops if (d := _decade(s.total)) is not None}
    decades = [*added.values(), *total.values()] or [0]
    low, high = math.floor(min(decades)), math.floor(max(decades)) + 1

    def x(index: int) -> str:
        return f"{left + (index + 0.5) * (width - left) / len(report.ops):.1f}"

    def y(decade: float) -> str:
        return f"{margin + (high - decade) * (height - 2 * margin) / (high - low):.1f}"

    yield f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="The gap, call by call">'
    for decade in range(low, high + 1):
        yield f'<line x1="{left}" x2="{width}" y1="{y(decade)}" y2="{y(decade)}"/>'
        yield f'<text x="{left - 6}" y="{y(decade)}" dy="4">1e{decade}</text>'
    yield f'<polyline points="{" ".join(f"{x(i)},{y(d)}" for i, d in total.items())}"/>'
    for step in report.ops:
        if step.index in added:
            title = _element("title", f"#{step.index} {step.place}: {step.op}")
            yield f'<circle cx="{x(step.index)}" cy="{y(added[step.index])}" r="3">{title}</circle>'
    yield "</svg><small>The line is the gap after each call; a dot is what one call adds.</small>"
