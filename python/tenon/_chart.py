"""A chart of gaps on a logarithmic scale, which needs no script.

Only the plot is SVG, and it stretches. The labels are HTML, so they keep their size on any screen.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

STYLE = """\
figure { display: flow-root; margin: 1em 0; font-size: .8em; color: var(--soft) }
figcaption { display: flex; flex-wrap: wrap; gap: 0 1.5em }
figcaption i { display: inline-block; margin-right: .5em; vertical-align: middle }
i.line { width: 1.4em; border-top: 2px solid var(--line) }
i.dots { border: 3px solid var(--dots); border-radius: 50% }
.plot { position: relative; height: 17em; margin: 1.8em 1.2em 3.6em 3.6em }
.plot svg { width: 100%; height: 100%; overflow: visible }
.plot path, polyline { fill: none; vector-effect: non-scaling-stroke; stroke-linecap: round }
.plot span { position: absolute; white-space: nowrap; line-height: 1 }
.x, .axis { top: 100%; margin-top: .7em; transform: translateX(-50%) }
.y { right: 100%; margin-right: .7em; transform: translateY(-50%) }
.axis { left: 50%; margin-top: 2.2em }
.mark { bottom: 100%; margin-bottom: .4em; transform: translateX(-50%); color: var(--ink) }
path.grid { stroke: var(--faint) } path.base { stroke: var(--soft) }
path.rule { stroke: var(--soft); stroke-dasharray: 3 4 }
polyline { stroke: var(--line); stroke-width: 2; stroke-linejoin: round }
path.dots { stroke: var(--dots); stroke-width: 6 } .dense path.dots { stroke-width: 3.5 }"""
_MOST_DOTS = 2000


class Series(NamedTuple):
    name: str
    values: Mapping[int, float]


def chart(
    line: Series,
    dots: Series | None,
    axis: str,
    mark: tuple[int, str] | None = None,
    describe: Callable[[int], str] = str,
) -> str:
    """`axis` names the x-axis. `mark` labels one place on it, and `describe` the dots."""
    series = {kind: one for kind, one in (("line", line), ("dots", dots)) if one and one.values}
    scale = _Scale(list(series.values()))
    shapes = list(scale.grid())
    labels = [*scale.labels(), f'<span class="axis">{escape(axis)}</span>']
    if mark:
        x = scale.x(mark[0])
        shapes.append(_path("rule", f"M{x},0V100"))
        labels.append(f'<span class="mark" style="left:{x}%">{escape(mark[1])}</span>')
    if points := " ".join(map(scale.point, line.values.items())):
        shapes.append(f'<polyline points="{points}"/>')
    largest = sorted(dots.values.items(), key=lambda dot: dot[1])[-_MOST_DOTS:] if dots else []
    for dot in largest:
        shapes.append(_path("dots", f"M{scale.point(dot)}h0", f"{describe(dot[0])}: {dot[1]:.2g}"))
    legend = (f'<span><i class="{k}"></i>{escape(s.name)}</span>' for k, s in series.items())
    return (
        f"<figure><figcaption>{''.join(legend)}</figcaption>"
        f'<div class="plot{" dense" * (len(largest) > 100)}">'
        '<svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" '
        f'aria-label="{escape(line.name)}">{"".join(shapes)}</svg>{"".join(labels)}</div></figure>'
    )


def _path(kind: str, outline: str, title: str = "") -> str:
    tooltip = title and f"<title>{escape(title)}</title>"
    return f'<path class="{kind}" d="{outline}">{tooltip}</path>'


class _Scale:
    """In percent of the plot. Zero and infinity have lines of their own, below and above it all."""

    def __init__(self, series: Sequence[Series]) -> None:
        values = [value for one in series for value in one.values.values()]
        decades = [math.log10(value) for value in values if 0 < value < math.inf] or [0.0]
        low, high = math.floor(min(decades)), math.floor(max(decades)) + 1
        stride = math.ceil((high - low) / 7)
        self._ticks = {d: f"1e{d}" for d in range(low, high + stride, stride)}
        if 0 in values:
            self._ticks[low - stride] = "0"
        if not all(map(math.isfinite, values)):
            self._ticks[max(self._ticks) + stride] = "inf"
        self._low, self._high = min(self._ticks), max(self._ticks)
        self._last = max(1, *(place for one in series for place in one.values))

    def x(self, place: int) -> float:
        return round(100 * place / self._last, 2)

    def _y(self, decade: float) -> float:
        return round(100 * (self._high - decade) / (self._high - self._low), 2)

    def point(self, item: tuple[int, float]) -> str:
        place, value = item
        decade = math.log10(value) if 0 < value < math.inf else self._high if value else self._low
        return f"{self.x(place)},{self._y(decade)}"

    def _places(self) -> range:
        """At most seven round numbers."""
        strides = (digit * 10**power for power in range(19) for digit in (1, 2, 5))
        return range(0, self._last + 1, next(s for s in strides if self._last // s < 7))

    def grid(self) -> Iterator[str]:
        yield _path("grid", "".join(f"M0,{self._y(decade)}H100" for decade in self._ticks))
        yield _path("base", "M0,100H100" + "".join(f"M{self.x(p)},100v2" for p in self._places()))

    def labels(self) -> Iterator[str]:
        for decade, label in self._ticks.items():
            yield f'<span class="y" style="top:{self._y(decade)}%">{label}</span>'
        for place in self._places():
            yield f'<span class="x" style="left:{self.x(place)}%">{place}</span>'
