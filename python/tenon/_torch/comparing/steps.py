"""The calls of two runs as one list, for the report."""

from dataclasses import replace

from tenon._gap import Gap
from tenon._step import Step
from tenon._torch.comparing.alignment import Alignment, Link
from tenon._torch.comparing.conclusion import Conclusion
from tenon._torch.comparing.trace import Call
from tenon._torch.explaining.measures import count_non_finite


def steps_of(alignment: Alignment, conclusion: Conclusion) -> tuple[list[Step], Step | None]:
    """One for each call of the lead that rounds, with all its counterparts, and one for each such
    call of the other run that has none. The second result is the step at which the runs part."""
    lead = alignment.lead
    groups: dict[Call, list[Link]] = {call: [] for call in alignment.traces[lead].calls}
    for link in alignment.links:
        groups[link.calls[lead]].append(link)
    linked = {link.calls[1 - lead] for link in alignment.links}
    groups |= {call: [] for call in alignment.traces[1 - lead].calls if call not in linked}
    steps: list[Step] = []
    first = None
    for head in sorted(groups, key=alignment.place_of):
        links = groups[head]
        calls = [head, *(link.calls[1 - lead] for link in links)]
        if first is None and conclusion.call in calls and conclusion.link in (None, *links):
            first = _first_step(calls, links, conclusion, len(steps))
            steps.append(first)
        elif named := next((call for call in calls if call.rounds), None):
            steps.append(_step(named, calls, links, conclusion, len(steps)))
    return steps, first


def _first_step(calls: list[Call], links: list[Link], conclusion: Conclusion, index: int) -> Step:
    assert conclusion.call
    links = [conclusion.link] if conclusion.link else links
    step = _step(conclusion.call, calls, links, conclusion, index)
    if evidence := conclusion.evidence:
        step = replace(step, _fetch=lambda _: evidence)
    return replace(step, added=step.total) if conclusion.has_same_inputs else step


def _step(
    named: Call, calls: list[Call], links: list[Link], conclusion: Conclusion, index: int
) -> Step:
    gaps = filter(None, (_gap_in(link, conclusion) for link in links))
    doubts = [call.step.doubt for call in calls if call.step.doubt]
    on_b = links[0].calls[1] if links else named
    return replace(
        named.step,
        index=index,
        covered=all(call.step.covered for call in calls),
        total=max(gaps, key=lambda gap: gap.relative, default=None),
        non_finite=count_non_finite([output.tensor for output in on_b.outputs[:1]]),
        doubt=min(doubts, key=lambda doubt: doubt.is_slight, default=None),
    )


def _gap_in(link: Link, conclusion: Conclusion) -> Gap | None:
    """After a fault no rows agree, so the gap is that of rows that are paired by their places."""
    if conclusion.divergence.verdict == "fault":
        return link.gap_in_all_rows
    return link.gap if link.near.any() else None
