"""What one run generates: for each prompt, the tokens, and the logits that each came from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch

from tenon._course import Method
from tenon._progress import advance
from tenon._torch.courses.choices import Choice, Choices, last_position
from tenon._torch.interception.aten import AtenCall, Handler, is_plain, tensors_in
from tenon._torch.subjects.cut import Cut
from tenon._torch.subjects.stopping import Stop

Tokens = tuple[int, ...]


class Fork(NamedTuple):
    """Where the token after some tokens was chosen."""

    step: int
    row: int
    tokens: Tokens
    """The one that followed, or a beam search's candidates."""


@dataclass(eq=False)
class Continuations:
    """Of one prompt. A beam search has several, and any other search one."""

    prompt: Tokens
    forks: dict[Tokens, Fork] = field(default_factory=dict)

    @property
    def latest(self) -> Tokens:
        before = next(reversed(self.forks))
        return (*before, self.forks[before].tokens[0])

    def follow(self, line: Tokens) -> Tokens:
        """As much of the line's start as was generated."""
        count = 0
        while count < len(line) and (fork := self.forks.get(line[:count])):
            if line[count] not in fork.tokens:
                break
            count += 1
        return line[:count]


class Sequence(NamedTuple):
    """One that the function returns."""

    tokens: Tokens
    """Those that were generated."""
    start: int
    """The position of the first."""
    origins: list[Continuations]
    """Where it may come from. Rows of a batch can generate the same tokens."""


class Transcript:
    """A handler that passes every call on, and ends the run after a step if `is_done` says so."""

    def __init__(
        self, handle: Handler, is_done: Callable[["Transcript"], bool] = lambda _: False
    ) -> None:
        self.steps: list[Choice] = []
        """With their scores copied to the CPU, a row for each sequence or beam."""
        self.prompts: list[Continuations] = []
        self.method: Method = "greedy"
        self.has_fed_back = False
        self.goes_backward = False
        self.goes_on = False
        """Whether the function computes more than tokens, as one with a vocoder does."""
        self._handle, self._is_done, self._choices = handle, is_done, Choices()
        self._rows: list[tuple[Continuations, Tokens]] = []  # what each row of the batch holds
        self._lookups: dict[int, Any] = {}  # the latest indices, by the table's rows
        self._tables: set[int] = set()  # those that tokens were fed to
        self._chooses_ahead = False  # at several positions at once
        self._batches = 0  # how often it has started from prompts

    def __call__(self, call: AtenCall) -> Any:
        if call.is_bookkeeping:
            return self._handle(call)
        self.goes_backward |= torch._C._current_autograd_node() is not None
        if call.name == "embedding" and not self.goes_backward:
            self._look_up(*call.args[:2])
        return self._choices.run(call, self._handle)

    def _look_up(self, table: Any, indices: Any) -> None:
        if not (is_plain(indices) and indices.numel()):
            return
        size = table.shape[0]
        if choice := self._choices.take(size):
            self._tables.add(table.data_ptr())
            self._add(choice, size, indices)
            if self._is_done(self):
                raise Stop
        self._lookups[size] = indices.clone()

    def _add(self, choice: Choice, size: int, fed: Any) -> None:
        """`fed` is what was looked up next: these tokens, another prompt, or at the end None."""
        advance(f"token {len(self.steps)}")
        beams, before = choice.beams_for(size), self._lookups.get(size)
        self._chooses_ahead |= choice.scores.dim() == 3 and choice.scores.shape[1] > 1
        scores = last_position(choice.scores).to("cpu", copy=True)
        scores = scores.reshape(len(scores) * beams, -1)
        if len(self._rows) != len(scores):
            prompts = [
                Continuations(prompt) for prompt in _lines_of(before, len(choice.picks), beams)
            ]
            self.prompts += prompts
            self._batches += 1
            self._rows = [(prompt, ()) for prompt in prompts for _ in range(beams)]
        candidates = [
            [(group * beams + pick // scores.shape[1], pick % scores.shape[1]) for pick in picks]
            for group, picks in enumerate(choice.picks.tolist())
        ]
        if choice.picks.shape[1] > 1:
            self.method = "beams"
        elif choice.draws is not None:
            self.method = "sampling"
        kept = _kept(candidates, fed, before)
        for row, token in [*(kept or []), *(pair for group in candidates for pair in group)]:
            prompt, tokens = self._rows[row]
            fork = prompt.forks.get(tokens)
            if fork is None or self.method == "beams":
                fork = fork or Fork(len(self.steps), row, ())
                prompt.forks[tokens] = fork._replace(tokens=(*fork.tokens, token))
        self._rows = [(self._rows[r][0], (*self._rows[r][1], token)) for r, token in kept or []]
        self.has_fed_back |= kept is not None
        self.steps.append(replace(choice, scores=scores))

    def finish(self, output: Any) -> list[Sequence]:
        """The sequences in the function's output. There are none unless it generates."""
        for size in reversed(self._lookups):
            if choice := self._choices.take(size):
                self._add(choice, size, None)
                break
        # Speculative decoding checks drafts at several positions, or takes them from another model.
        is_drafted = self._chooses_ahead and (self._batches > 1 or not self.has_fed_back)
        if not self.steps or self.goes_backward or is_drafted or len(self._tables) > 1:
            return []
        self.goes_on = self._choices.layers > self.steps[-1].layers
        if not self.has_fed_back:  # one token for each prompt
            self.goes_on |= any(tensor.is_floating_point() for tensor in tensors_in(output))
            output = output[:, None] if torch.is_tensor(output) and output.dim() == 1 else output
        found = [sequence for line in _lines_in(output) if (sequence := self._locate(line))]
        is_loop = len(self.steps) > self._batches
        if found or self.method == "beams" or not is_loop:
            return found
        return [Sequence(p.latest, len(p.prompt), [p]) for p in self.prompts]  # as for text

    def _locate(self, line: Tokens) -> Sequence | None:
        """A line holds the prompt or not, then generated tokens, and then nothing but padding."""
        found: dict[tuple[int, Tokens], list[Continuations]] = {}
        for origin in self.prompts:
            size = len(origin.prompt)
            ends = [i for i in range(size, len(line)) if line[i - size : i] == origin.prompt]
            for start in {0, *ends[:1]}:
                tokens = origin.follow(line[start:])
                rest = line[start + len(tokens) :]
                if self.method != "beams" and not rest and origin.latest[:-1] == tokens:
                    tokens = origin.latest  # a loop may leave out the token that ended it
                if tokens and len(set(rest)) <= 1:
                    found.setdefault((start, tokens), []).append(origin)
        if not found:
            return None
        start, tokens = max(found, key=lambda key: (key[0] + len(key[1]), key[0]))
        return Sequence(tokens, start, found[start, tokens])

    def logits(self, fork: Fork) -> Any:
        return self.steps[fork.step].scores[fork.row]

    def cut(self, fork: Fork, tokens: Any) -> Cut:
        script = {k: v for choice in self.steps[: fork.step] for k, v in choice.script.items()}
        return Cut(script, self.steps[fork.step].source, fork.row, len(self.logits(fork)), tokens)


def _lines_of(indices: Any, groups: int, beams: int) -> list[Tokens]:
    """The prompt of each group of beams. A run that is given embeddings has none."""
    if indices is None or indices.numel() % (groups * beams):
        return [()] * groups
    return list(map(tuple, indices.reshape(groups * beams, -1)[::beams].tolist()))


def _kept(
    candidates: list[list[tuple[int, int]]], fed: Any, before: Any
) -> list[tuple[int, int]] | None:
    """For each row of the next step, its row in this one and its new token. None if it starts anew.

    A finished row is fed padding, whatever it chose. A beam search keeps some of its candidates.
    """
    if fed is None:
        return None
    is_search = len(candidates[0]) > 1
    rows = len(torch.atleast_1d(fed)) if is_search else len(candidates)
    if fed.numel() % rows or rows % len(candidates):
        return None
    length = fed.numel() // rows
    if length > 1 and before is not None and length - before.shape[-1:].numel() not in (0, 1):
        return None  # neither the new token alone, nor all tokens, nor a sliding window
    tokens = fed.reshape(rows, -1)[:, -1].tolist()
    if not is_search:
        kept = list(enumerate(tokens))
        return (
            kept
            if any([pair] == group for pair, group in zip(kept, candidates, strict=True))
            else None
        )
    kept, left = [], [list(group) for group in candidates]
    for row, token in enumerate(tokens):
        group = left[row * len(left) // rows]
        place = next((i for i, pair in enumerate(group) if pair[1] == token), None)
        if place is None:
            return None
        kept.append(group.pop(place))
    return kept


def _lines_in(output: Any) -> Iterator[Tokens]:
    if isinstance(output, Mapping):
        yield from _lines_in(output.get("sequences", list(output.values())))
    elif isinstance(output, list | tuple):
        if output and all(type(item) is int for item in output):
            yield tuple(output)
        else:
            yield from (line for item in output for line in _lines_in(item))
    else:
        for tensor in filter(is_plain, tensors_in(output)):
            if tensor.dtype in (torch.int64, torch.int32) and tensor.numel():
                yield from map(tuple, torch.atleast_2d(tensor).flatten(0, -2).tolist())
