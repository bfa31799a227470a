"""A report as one page, which loads nothing and runs nothing."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from tenon import _course_words as course
from tenon import _report_words as words
from tenon._chart import STYLE, Series, chart
from tenon._core import version
from tenon._findings import Findings

HEAD = """\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tenon: a model's two results</title>
<style>
:root { color-scheme: light dark; --paper: #fff; --ink: #1c1e21; --soft: #5f6670; --faint: #8883;
  --line: #2a6fd0; --dots: #d9700f; --good: #1a7f45; --bad: #c62f2f; --open: #946200 }
@media (prefers-color-scheme: dark) { :root { --paper: #16181c; --ink: #e6e8eb; --soft: #9da5b0;
  --line: #6aa7ff; --dots: #f5a04a; --good: #56c98a; --bad: #ff8080; --open: #e3b341 } }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58em; margin: 1.5em auto; padding: 0 1em;
  background: var(--paper); color: var(--ink); overflow-wrap: break-word }
h1 { font-size: 1.6em; margin: 0 } h2 { font-size: 1.1em; margin: 2em 0 .4em } p { margin: .5em 0 }
.identical, .rounding { color: var(--good) } .fault, .range { color: var(--bad) }
.unknown { color: var(--open) } .table { overflow-x: auto; margin: .8em 0 }
table { border-collapse: collapse; min-width: 100%; font-size: .875em }
th, td { text-align: left; padding: .35em 1.2em .35em 0; border-bottom: 1px solid var(--faint) }
th { color: var(--soft); font-weight: 600 } td { font-variant-numeric: tabular-nums }
.wide td, th { white-space: nowrap } summary { cursor: pointer; margin: .4em 0 }
pre { background: var(--faint); padding: .7em; border-radius: 4px; font-size: .875em;
  white-space: pre-wrap } details pre { white-space: pre; overflow-x: auto }
footer { margin-top: 2.5em; font-size: .8em; color: var(--soft) }"""


def page(report: Findings) -> str:
    parts = (
        _opening,
        _generation,
        _training,
        _divergence,
        _cautions,
        _advice,
        _growth,
        _sources,
        _footer,
    )
    body = (line for part in parts for line in part(report))
    return "\n".join([HEAD, STYLE, "</style>", *body, "</html>\n"])


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def _section(title: str, sentences: Iterable[str] = ()) -> Iterator[str]:
    yield _element("h2", title)
    yield from (_element("p", sentence) for sentence in sentences)


def _table(rows: Sequence[Sequence[str]], is_wide: bool = False) -> Iterator[str]:
    """A wide one scrolls on a narrow screen, where another wraps its cells."""
    yield f'<div class="table{" wide" * is_wide}"><table>'
    for index, row in enumerate(rows):
        yield "<tr>" + "".join(_element("td" if index else "th", cell) for cell in row)
    yield "</table></div>"


def _opening(report: Findings) -> Iterator[str]:
    verdict = escape(report.verdict)
    yield f'<h1 class="{verdict}">Verdict: {verdict}</h1>'
    yield _element("p", words.headline(report))
    sides = [("a", report.a, ""), ("b", report.b, words.labels(report))]
    columns = 3 if sides[1][2] else 2
    yield from _table([row[:columns] for row in (("", "Side", "Calls by label"), *sides)])


def _generation(report: Findings) -> Iterator[str]:
    generation, flip = report.generation, report.flip
    if generation is None:
        return
    title = "The token that flips" if flip else "The generated tokens"
    yield from _section(title, [" ".join(course.generation(report))])
    if flip:
        yield from _table(course.flip_rows(flip))
    if len(generation.gaps) > 1 and any(generation.gaps):
        margins = {step: m for step, m in enumerate(generation.margins) if m < float("inf")}
        yield chart(
            Series("The largest difference in the logits", dict(enumerate(generation.gaps))),
            Series("The chosen token's lead on a", margins),
            axis="Step of the generation",
            mark=(flip.step, "flip") if flip else None,
            describe="Step {}".format,
        )


def _training(report: Findings) -> Iterator[str]:
    if drift := report.drift:
        yield from _section("The training steps", [" ".join(course.training(drift))])
        if drift.step is not None:
            mark = (drift.step, "first gap") if drift.jump is None else (drift.jump, "jump")
            gaps = Series("The gap in the weights, over their norm", dict(enumerate(drift.gaps)))
            yield chart(gaps, None, axis="Training step", mark=mark)


def _divergence(report: Findings) -> Iterator[str]:
    if (divergence := report.divergence) and divergence.sentences:
        yield from _section("Where the runs part", divergence.sentences)
        if divergence.explanation:
            title = _element("summary", "That call, explained")
            yield f"<details>{title}{_element('pre', str(divergence.explanation))}</details>"


def _cautions(report: Findings) -> Iterator[str]:
    if sentences := words.non_finite(report):
        yield from _section("NaNs and infinities", sentences)
    if sentences := words.unknowns(report):
        yield from _section("What is not known", sentences)


def _advice(report: Findings) -> Iterator[str]:
    line, effect = words.advice(report)
    if effect:
        yield from _section("What to do")
        yield _element("pre", line) * bool(line) + _element("p", effect)


def _growth(report: Findings) -> Iterator[str]:
    steps = {step.index: step for step in report.ops}
    total = {i: s.total.relative for i, s in steps.items() if s.total}
    added = {i: s.added.relative for i, s in steps.items() if s.added and s.added.relative}
    if added or any(total.values()):
        yield from _section("How the gap grows")
        yield chart(
            Series("The gap after each call, over the result's norm", total),
            Series("What one call adds", added),
            axis="Call (#), in the order of the run",
            describe=lambda index: f"#{index}, {steps[index].op} in {steps[index].place}",
        )


def _sources(report: Findings) -> Iterator[str]:
    if not report.sources:
        return
    yield from _section("Where it comes from")
    sources = [(f"{s.share:.0%}", s.op, str(s.calls), words.cause_of(s)) for s in report.sources]
    yield from _table([("Share", "Op", "Calls", "Causes in the worst"), *sources])
    yield from (_element("p", sentence) for sentence in words.library_kernels(report))
    for source in report.sources:
        if source.explanation:
            title = _element("summary", f"Why {source.op} differs in {source.worst.place}")
            yield f"<details>{title}{_element('pre', str(source.explanation))}</details>"
    yield from _section("The calls that add the most")
    yield from _table(words.rows(report.ranked[:15]), is_wide=True)


def _footer(report: Findings) -> Iterator[str]:
    sentences = *words.small_print(report), f"Made by Tenon {version}."
    yield f"<footer>{''.join(_element('p', sentence) for sentence in sentences)}</footer>"
