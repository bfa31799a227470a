"""Lining up two runs: which rows of which call's output are the same value in both."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from tenon._gap import Gap, gap_between
from tenon._progress import advance
from tenon._torch.comparing.rows import MASKED, SAME, Pool, Sketch, map_rows, roundoff, rows_of
from tenon._torch.comparing.trace import Call, Output, Trace

Key = tuple[str, str, bool]
Tolerance = Callable[[Output], float]
"""How far apart rows may lie that are the same value."""

_MOST_MISSES = 64  # calls in a row with no counterpart, after which other ops are not searched
_NARROWEST_ROW = 4  # of other ops' outputs, as narrower ones agree by chance


def key_of(call: Call) -> Key:
    return call.step.module, call.step.op, call.step.backward


@dataclass(eq=False)
class Link:
    """Two outputs, with the rows and columns of each that stand for the same values."""

    ends: tuple[Output, Output]
    """Run a's, and run b's."""
    rows: tuple[Any, Any]
    near: Any
    """Which of those rows were found to agree. The others are paired by their places."""
    columns: tuple[slice, slice] = (slice(None), slice(None))

    @property
    def calls(self) -> tuple[Call, Call]:
        return self.ends[0].call, self.ends[1].call

    @property
    def is_of_one_op(self) -> bool:
        return self.calls[0].step.op == self.calls[1].step.op

    @property
    def is_of_one_dtype(self) -> bool:
        return bool(self.ends[0].tensor.dtype == self.ends[1].tensor.dtype)

    @property
    def has_one_width(self) -> bool:
        return self.columns[0] == slice(None)

    def values(self, side: int, only_near: bool = True) -> Any:
        rows = self.rows[side][self.near] if only_near else self.rows[side]
        return rows_of(self.ends[side].tensor)[:, self.columns[side]][rows]

    @cached_property
    def gap(self) -> Gap:
        return self._gap(only_near=True)

    @property
    def gap_in_all_rows(self) -> Gap:
        return self.gap if self.near.all() else self._gap(only_near=False)

    def _gap(self, only_near: bool) -> Gap:
        a, b = self.values(0, only_near), self.values(1, only_near)
        if a.dtype == b.dtype and torch.equal(a, b):
            return Gap(a.numel())
        is_masked = (a <= MASKED) & (b <= MASKED)
        return gap_between([(a.masked_fill(is_masked, 0), b.masked_fill(is_masked, 0))])


class Alignment:
    """Each output of the run with more calls looks for its rows in the other run.

    It looks among the same module's calls of the same op, and then among all calls, since one run
    may fuse what the other does not. Failing that, it is paired by its place in the module.
    """

    def __init__(
        self,
        traces: tuple[Trace, Trace],
        sketches: Mapping[Output, Sketch],
        tolerance: Tolerance = lambda _: SAME,
    ) -> None:
        self.traces, self.sketches, self._tolerance = traces, sketches, tolerance
        counts = [sum(call.rounds for call in trace.calls) for trace in traces]
        self.lead = int(counts[1] < counts[0])
        """The run whose order the report follows: the one that is not cut into steps."""
        self.found = {
            x: torch.zeros(len(rows), dtype=torch.bool, device="cpu")
            for x, rows in sketches.items()
        }
        """Which rows of each output the other run has too."""
        self._partners: dict[Output, list[Output]] = defaultdict(list)
        self._guesses: dict[tuple[int, int], Any] = {}
        self._groups: dict[Any, list[Output]] = defaultdict(list)
        self._pools: dict[Any, Pool] = {}
        for output in self._outputs(self.lead):
            key, width = key_of(output.call), sketches[output].width
            for group in (key, (key, width), width):
                self._groups[group].append(output)
        links = list(self._search())
        alike = (x for x in links if x.is_of_one_op and x.is_of_one_dtype and x.near.any())
        self.twinned = {end for link in alike for end in link.ends}
        """Those that the other run computes alike, also where repeated rows cost them a link."""
        self.links = _one_to_one(links, self.lead)
        """In the lead's order."""
        self.links_of: dict[Output, list[Link]] = defaultdict(list)
        for link in self.links:
            for end in link.ends:
                self.links_of[end].append(link)

    def agrees(self, output: Output) -> bool:
        """Whether the other run has all of its rows, or it has all the rows of the other run's."""
        if output not in self.found:
            return output.is_float  # it is empty
        partners = self._partners[output]
        holds_theirs = bool(partners) and all(self.found[x].all() for x in partners)
        return bool(self.found[output].all()) or holds_theirs

    def twin_of(self, call: Call) -> Call | None:
        """The same op's call in the other run."""
        links = (link for x in call.outputs for link in self.links_of[x] if link.is_of_one_op)
        return next((other for link in links for other in link.calls if other is not call), None)

    def place_of(self, call: Call) -> float:
        """In the lead's order."""
        return self._places[call]

    @cached_property
    def _places(self) -> dict[Call, float]:
        """A call of the other run that has no link stands just after the last one that has."""
        places = {call: float(call.step.index) for call in self.traces[self.lead].calls}
        last = -1
        for call in self.traces[1 - self.lead].calls:
            links = [link for output in call.outputs for link in self.links_of[output]]
            last = links[0].calls[self.lead].step.index if links else last
            places[call] = last if links else last + 0.5
        return places

    def _outputs(self, side: int) -> list[Output]:
        return [output for output in self.traces[side].outputs if output in self.sketches]

    def _search(self) -> Iterator[Link]:
        ranks, misses = Counter[Key](), 0
        results = set(self.traces[1 - self.lead].result_sources)
        for output in self._outputs(1 - self.lead):
            advance(f"{output.call.step.op} in {output.call.step.place}")
            key, width = key_of(output.call), self.sketches[output].width
            twins, rank = self._groups.get(key), ranks[key]
            ranks[key] += 1
            twin = twins[rank % len(twins)] if twins else None
            links = self._links_in((key, width), output, twin)
            may_be_fused = twin is None or self._tolerance(output) <= SAME
            is_telling = width >= _NARROWEST_ROW or output in results
            if not links and may_be_fused and is_telling and misses < _MOST_MISSES:
                links = self._links_in(width, output, None)
            if not links and twin:
                links = [self._by_place(output, twin)]
            misses = 0 if any(link.near.any() for link in links) else misses + 1
            yield from links

    def _links_in(self, group: Any, output: Output, twin: Output | None) -> list[Link]:
        members, sketch = self._groups.get(group, []), self.sketches[output]
        if len(members) > 1 and not (twin and self._is_whole_match(output, twin)):
            if group not in self._pools:
                self._pools[group] = Pool([self.sketches[member] for member in members])
            close = self._pools[group].search(sketch, self._tolerance(output))

            def preference(place: int) -> tuple[Any, ...]:
                other = members[place]
                has_other_dtype = other.tensor.dtype != output.tensor.dtype
                distance = 0 if close[place] <= SAME else close[place]
                return distance, other is not twin, has_other_dtype, bool(self.found[other].all())

            members = [members[place] for place in sorted(close, key=preference)]
        elif len(members) > 1 and twin:
            members = [twin]
        links: list[Link] = []
        for other in members:
            if self.found[output].all() and links:
                break
            link = self._link(output, other, sketch, self.sketches[other], self._tolerance(output))
            rows = link.rows[1 - self.lead][link.near]
            is_chance = not link.is_of_one_op and 2 * len(rows) <= len(link.near)
            if not is_chance and not self.found[output][rows].all():
                links.append(self._noted(link))
        return links

    def _is_whole_match(self, output: Output, twin: Output) -> bool:
        """The usual case, which needs no search."""
        few, many = sorted((self.sketches[output], self.sketches[twin]), key=len)
        guess = self._guesses.get((len(few), len(many)))
        if few.width != many.width or guess is None:
            return False
        return bool((few.distances(many, guess) <= SAME).all())

    def _link(
        self, output: Output, other: Output, ours: Sketch, theirs: Sketch, tolerance: float
    ) -> Link:
        few, many = sorted((ours, theirs), key=len)
        counts = len(few), len(many)
        left = (~self.found[other]).nonzero()[:, 0]  # such as those of the last token
        guess = left if few is ours and len(left) == len(few) else self._guesses.get(counts)
        mapped = map_rows(few, many, tolerance, guess)
        if mapped.near.all() and few.width >= _NARROWEST_ROW and len(few.probes):
            self._guesses[counts] = mapped.indices
        rows = torch.arange(len(few), device="cpu"), mapped.indices
        own, others = rows if few is ours else rows[::-1]
        if self.lead:
            return Link((output, other), (own, others), mapped.near)
        return Link((other, output), (others, own), mapped.near)

    def _by_place(self, output: Output, twin: Output) -> Link:
        """Rows of scores over fewer keys are the start of the longer ones, or after padding their
        end. No sketch of the truth shows that, so the runs' own values are compared."""
        ours, theirs = self.sketches[output], self.sketches[twin]
        if ours.width == theirs.width:
            return self._noted(self._link(output, twin, ours, theirs, self._tolerance(output)))
        width, links = min(ours.width, theirs.width), []
        tolerance = max(1e-3, 16 * roundoff(output.tensor, twin.tensor))
        for columns in (slice(width), slice(-width, None)):
            cut = [Sketch.of(rows_of(x.tensor)[:, columns]) for x in (output, twin)]
            links.append(self._link(output, twin, cut[0], cut[1], tolerance))
            links[-1].columns = columns, columns
        best = min(links, key=lambda link: (-int(link.near.sum()), link.gap.relative))
        if not best.near.all():  # some rows agree by chance, at this tolerance
            best = Link(best.ends, best.rows, torch.zeros_like(best.near), best.columns)
        return self._noted(best)

    def _noted(self, link: Link) -> Link:
        for side, end in enumerate(link.ends):
            self.found[end][link.rows[side][link.near]] = True
            self._partners[end].append(link.ends[1 - side])
        return link


def _one_to_one(links: list[Link], lead: int) -> list[Link]:
    """Copies and casts repeat a value, so a row can have several links. It keeps the best."""

    def remoteness(link: Link) -> tuple[bool, bool, bool]:
        return not link.near.any(), not link.is_of_one_dtype, not link.is_of_one_op

    taken: dict[Output, set[int]] = defaultdict(set)
    kept = []
    for link in sorted(links, key=remoteness):
        rows = [(x[link.near] if link.near.any() else x).tolist() for x in link.rows]
        if not any(taken[end].issuperset(own) for end, own in zip(link.ends, rows, strict=True)):
            kept.append(link)
            for end, own in zip(link.ends, rows, strict=True):
                taken[end].update(own)
    return sorted(kept, key=lambda link: [link.calls[x].step.index for x in (lead, 1 - lead)])
