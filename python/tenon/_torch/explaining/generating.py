"""A report on one step of a generation: that of the flip, or else one with a typical gap."""

from dataclasses import replace
from functools import partial
from typing import Any

from tenon._core import Error
from tenon._doubt import Doubt
from tenon._gap import Gap
from tenon._report import Report
from tenon._side import Side
from tenon._step import Evidence, Step
from tenon._torch.courses.generation import Parting, play, play_against
from tenon._torch.courses.player import Player
from tenon._torch.execution.runner import Runner
from tenon._torch.explaining.comparison import Chain, Comparison
from tenon._torch.explaining.measures import count_non_finite, gap_in_results
from tenon._torch.explaining.paths import ModulePaths
from tenon._torch.explaining.refetch import Refetch
from tenon._torch.explaining.switches import try_switches
from tenon._torch.interception.aten import AtenCall
from tenon._torch.subjects.cut import Addresses
from tenon._torch.subjects.subject import Subject

_FAR_MORE = 4


def find_parting(subject: Subject, a: Side, b: Side) -> Parting | None:
    first, second = _players(subject, a, b)
    played = play(first)
    return Parting.of(played, play_against(played, second)) if played.sequences else None


def report_on_step(parting: Parting, a: Side, b: Side) -> Report:
    """An encoder or a prompt can leave its gap in the cache, so the step at which the gap arose is
    measured too. Its calls are listed if they add far more than those of the step itself."""
    meeting = parting.meetings[-1] if parting.has_flip else parting.onset
    subject = parting.subjects_until(meeting)[1]
    comparison = Comparison(Chain(Runner(a), Runner(b)), ModulePaths(), Refetch(subject, a, b))
    onset, last = parting.onset.forks[1].step, meeting.forks[1].step
    ends = {list(choice.script)[-1] for choice in parting.b.transcript.steps[:last]}
    addresses, step, start = Addresses(), 0, 0

    def handle(call: AtenCall) -> Any:
        nonlocal step, start
        address = addresses.of(call)
        # How the loop orders tokens that tie, such as those it has ruled out, leaves no gap.
        is_of_loop = address and not comparison.paths.current()[0]
        is_measured = step in (onset, last) and not is_of_loop
        results = comparison(call) if is_measured else comparison.pass_over(call)
        if address in ends:
            step, start = step + 1, len(comparison.steps)
        return results

    with comparison.paths, subject.running(comparison.chain.b, handle):
        earlier, steps = comparison.steps[:start], comparison.steps[start:]
    notes = []
    if _most_added(earlier) > _FAR_MORE * _most_added(steps):
        steps = comparison.steps
        notes.append(
            f"The first {start} calls are those of step {parting.onset.step}, where the gap arose."
        )
    calls = {(step.op, step.inputs) for step in comparison.steps}
    logits = [x[meeting.allowed] for x in meeting.logits]
    is_sampled = parting.b.transcript.steps[last].draws is not None
    report = Report(
        a=comparison.chain.a.describe(),
        b=comparison.chain.b.describe(),
        gap=meeting.gap,
        ops=[replace(s, index=i, _fetch=partial(_fetch, s)) for i, s in enumerate(steps)],
        unrounded=dict((+comparison.unrounded).most_common()),
        trials=list(try_switches(subject, a, b, calls, meeting.gap, _measure)),
        notes=notes,
        random=dict(comparison.random) | ({"multinomial": last + 1} if is_sampled else {}),
        non_finite={"a": count_non_finite(logits[:1]), "b": count_non_finite(logits[1:])},
    )
    return parting.add_to(report, meeting)


def _most_added(steps: list[Step]) -> float:
    return max((step.added.relative for step in steps if step.added), default=0.0)


def _fetch(original: Step, renumbered: Step) -> Evidence:
    return original._fetch(original)


def _players(subject: Subject, a: Side, b: Side) -> tuple[Player, Player]:
    guest, host = Runner(a), Runner(b)
    return Player(subject, guest, None if guest.device == host.device else host), Player(
        subject, host
    )


def _measure(subject: Subject, a: Side, b: Side) -> Gap | None:
    """Each side runs by itself, as it did for the flip, but along b's tokens."""
    logits = []
    for player in _players(subject, a, b):
        with player.running(player) as run:
            logits.append(run.results)
        lacking = [op for doubt, op in player.doubts if doubt is Doubt.LACKING]
        if lacking and a.is_reproducible and b.is_reproducible:
            raise Error(f"{lacking[0]} is not {a.settings['profile']}")
    return gap_in_results(*logits)
