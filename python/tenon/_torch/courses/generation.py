"""Where two generations part, and the one step that a report then explains."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product, takewhile
from typing import Any, NamedTuple

from tenon._course import Flip, Generation, Method
from tenon._doubt import Doubt
from tenon._gap import Gap, gap_between
from tenon._progress import stage
from tenon._report import Report
from tenon._torch.courses.player import Player
from tenon._torch.courses.transcript import Continuations, Fork, Sequence, Transcript
from tenon._torch.subjects.snapshot import reachable_from
from tenon._torch.subjects.subject import Subject

_SAME_SIZE = 16
"""The gap that rounding leaves in the logits varies by up to such a factor from step to step."""


class Played(NamedTuple):
    player: Player
    transcript: Transcript
    sequences: list[Sequence]


class Meeting(NamedTuple):
    """A token that both runs chose after the same tokens."""

    step: int
    row: int
    position: int
    forks: tuple[Fork, Fork]
    tokens: tuple[int, int]
    logits: tuple[Any, Any]

    @property
    def allowed(self) -> Any:
        """The tokens that neither side has ruled out, as top-k sampling does with most."""
        return ~(self.logits[0].isneginf() | self.logits[1].isneginf())

    @property
    def gap(self) -> Gap:
        return gap_between([(self.logits[0][self.allowed], self.logits[1][self.allowed])])

    @property
    def largest_difference(self) -> float:
        a, b = (logits[self.allowed].double() for logits in self.logits)
        differences = (a - b)[(a != b) & ~(a.isnan() & b.isnan())].abs()
        return float(differences.nan_to_num(math.inf, math.inf).max()) if len(differences) else 0.0

    @property
    def margin(self) -> float:
        """It is infinite in a finished row, which is fed padding whatever it chooses."""
        best = self.logits[0].double().topk(min(2, len(self.logits[0]))).values
        return float(best[0] - best[-1]) if self.logits[0][self.tokens[0]] == best[0] else math.inf


def play(player: Player) -> Played:
    transcript = Transcript(player)
    with stage(f"generating on {player.runner.side}"), player.running(transcript) as run:
        return Played(player, transcript, transcript.finish(run.output))


def play_against(rival: Played, player: Player) -> Played:
    """The same function on another side. It ends at the first token that differs."""
    returned: dict[int, Sequence] = {}  # by the number of its prompt
    for sequence in rival.sequences:
        numbers = [rival.transcript.prompts.index(origin) for origin in sequence.origins]
        returned[next((n for n in numbers if n not in returned), numbers[0])] = sequence

    def so_far(own: Transcript) -> list[Sequence]:
        begun = takewhile(lambda number: number < len(own.prompts), returned)
        return [Sequence(own.prompts[n].latest, returned[n].start, [own.prompts[n]]) for n in begun]

    def has_parted(own: Transcript) -> bool:
        if own.method == "beams":  # which may yet come to the same end
            return False
        pairs = zip(so_far(own), returned.values(), strict=False)
        return any(x != y for a, b in pairs for x, y in zip(a.tokens, b.tokens, strict=False))

    transcript = Transcript(player, has_parted)
    with stage(f"generating on {player.runner.side}"), player.running(transcript) as run:
        sequences = so_far(transcript) if run.is_stopped else transcript.finish(run.output)
    return Played(player, transcript, sequences)


@dataclass(frozen=True)
class Parting:
    """Two generations, each of which ran by itself."""

    a: Played
    b: Played
    meetings: list[Meeting]
    """In the order of b's run, and as far as the flip."""

    @staticmethod
    def of(a: Played, b: Played) -> "Parting | None":
        """None unless both generate, and over the same vocabulary."""
        meetings = sorted(_meetings(a, b), key=lambda m: (m.forks[1].step, m.row))
        flips = (i for i, meeting in enumerate(meetings) if len(set(meeting.tokens)) > 1)
        meetings = meetings[: next(flips, len(meetings)) + 1]
        return Parting(a, b, meetings) if meetings else None

    @property
    def has_flip(self) -> bool:
        return len(set(self.meetings[-1].tokens)) > 1

    @property
    def is_whole_story(self) -> bool:
        """Otherwise the tokens agree, and the function goes on to compute more from them."""
        return self.has_flip or not (self.a.transcript.goes_on or self.b.transcript.goes_on)

    @property
    def widest(self) -> Meeting:
        return max(self.meetings, key=lambda meeting: meeting.largest_difference)

    @property
    def onset(self) -> Meeting:
        """Where the gap first has the size that it goes on to have."""
        least = self.widest.largest_difference / _SAME_SIZE
        return next(meeting for meeting in self.meetings if meeting.largest_difference >= least)

    def subjects_until(self, meeting: Meeting) -> tuple[Subject, Subject]:
        """Each repeats its own run's choices, and returns its logits for that token."""
        tokens = None if meeting.allowed.all() else meeting.allowed.nonzero().flatten()
        a, b = (
            replace(run.player.subject, cut=run.transcript.cut(fork, tokens))
            for run, fork in zip((self.a, self.b), meeting.forks, strict=True)
        )
        return a, b

    def add_to(self, report: Report, explained: Meeting | None) -> Report:
        by_step: list[list[Meeting]] = [[] for _ in range(max(m.step for m in self.meetings) + 1)]
        for meeting in self.meetings:
            by_step[meeting.step].append(meeting)
        methods = self.a.transcript.method, self.b.transcript.method
        method = "beams" if "beams" in methods else max(methods)
        gaps = [max(meeting.largest_difference for meeting in step) for step in by_step]
        margins = [min(m.margin for m in step) for step in by_step if method == "greedy"]
        report.unlisted = self.a.player.doubts | self.b.player.doubts
        report.generation = Generation(method, gaps, margins, explained and explained.step)
        if self.has_flip:
            report.flip = self._flip(method)  # which the verdict heeds
            report.flip = _judged(report.flip, report)
        return report

    def _flip(self, method: Method) -> Flip:
        meeting = self.meetings[-1]
        (token_a, token_b), runs = meeting.tokens, (self.a, self.b)
        on_a, on_b = ((float(x[token_a]), float(x[token_b])) for x in meeting.logits)
        states = [
            r.transcript.steps[f.step].draws for r, f in zip(runs, meeting.forks, strict=True)
        ]
        rows = {fork.row for fork in meeting.forks}
        text_a, text_b = _texts(self.b.player.subject, meeting.tokens)
        return Flip(
            position=meeting.position,
            step=meeting.step,
            row=meeting.row,
            token_a=token_a,
            token_b=token_b,
            logits_a=on_a,
            logits_b=on_b,
            margin=max(on_a[0] - on_a[1], on_b[1] - on_b[0]) if method == "greedy" else None,
            same_draws=states[0] == states[1] and (method != "sampling" or len(rows) == 1),
            text_a=text_a,
            text_b=text_b,
        )


def _judged(flip: Flip, report: Report) -> Flip:
    """Any flip's margin is within the gap in the logits, so what counts is why they have that gap.

    A call that is not modelled still only rounds. One that was not compared may do anything.
    """
    is_number = not any(map(math.isnan, (*flip.logits_a, *flip.logits_b)))
    if report.verdict in ("fault", "range") or not (flip.same_draws and is_number):
        return replace(flip, within_rounding=False)
    only_rounds = {Doubt.LACKING, Doubt.APPROXIMATE, Doubt.RECURRENT, Doubt.ASSUMED, Doubt.RANDOM}
    is_modelled = report.verdict == "rounding" or (
        report.doubts and report.doubts.keys() <= only_rounds
    )
    return replace(flip, within_rounding=True if is_modelled else None)


def _meetings(a: Played, b: Played) -> Iterator[Meeting]:
    def first_logits(run: Played, origin: Continuations) -> Any:
        return run.transcript.logits(origin.forks[()]).double().nan_to_num(0, 0, 0)

    def distance(origins: tuple[Continuations, Continuations]) -> tuple[bool, float]:
        """The same prompt, but for padding, and then the nearest logits."""
        short, long = sorted((origin.prompt for origin in origins), key=len)
        x, y = first_logits(a, origins[0]), first_logits(b, origins[1])
        return long[len(long) - len(short) :] != short, float((x - y).norm())

    if len({choice.scores.shape[1] for run in (a, b) for choice in run.transcript.steps[-1:]}) > 1:
        return
    for row, ours, theirs in _pairs(a.sequences, b.sequences, distance):
        origins = min(product(ours.origins, theirs.origins), key=distance)
        for step, tokens in enumerate(zip(ours.tokens, theirs.tokens, strict=False)):
            fork_a, fork_b = (origin.forks[ours.tokens[:step]] for origin in origins)
            logits = a.transcript.logits(fork_a), b.transcript.logits(fork_b)
            yield Meeting(step, row, theirs.start + step, (fork_a, fork_b), tokens, logits)
            if tokens[0] != tokens[1]:
                break


def _pairs(
    a: list[Sequence], b: list[Sequence], distance: Any
) -> list[tuple[int, Sequence, Sequence]]:
    """In order. Where one run returns fewer sequences, each is paired with the nearest."""

    def how_far(pair: tuple[int, Sequence, Sequence]) -> Any:
        return min(map(distance, product(pair[1].origins, pair[2].origins)))

    if len(a) == len(b) or not (a and b):
        return [(row, x, y) for row, (x, y) in enumerate(zip(a, b, strict=False))]
    if len(a) < len(b):
        return [min(((row, x, y) for row, y in enumerate(b)), key=how_far) for x in a]
    return [min(((row, x, y) for x in a), key=how_far) for row, y in enumerate(b)]


def _texts(subject: Subject, tokens: tuple[int, int]) -> list[str | None]:
    things = reachable_from(subject.function, subject.args, subject.kwargs)
    tokenizer = next((x for x in things if hasattr(type(x), "convert_ids_to_tokens")), None)
    return [None if tokenizer is None else str(tokenizer.decode([token])) for token in tokens]
