"""Whether two runs would differ even without rounding, and from which call on."""

from bisect import bisect_left

import torch

from tenon._divergence import Divergence
from tenon._progress import stage
from tenon._torch.comparing.conclusion import Conclusion, given_other
from tenon._torch.comparing.culprits import Culprit, Kind, culprit_in, twin_arguments
from tenon._torch.comparing.positions import Positions
from tenon._torch.comparing.results import agree, error_of, paired
from tenon._torch.comparing.rows import SAME, roundoff
from tenon._torch.comparing.selection import breaks_a_tie, own_choices
from tenon._torch.comparing.study import Study
from tenon._torch.comparing.trace import Call, Operand, Output, calls_of, upstream
from tenon._torch.comparing.truth import Replay

_UNEQUAL = "The results differ even in float64, so the runs do not compute the same thing."
_HARMLESS = "Even so, the true results agree: rotary embeddings see only relative positions."
_BEYOND_DOUBT = 1000  # times the runs' own errors


class FaultSearch:
    """Goes back from the results, through the outputs whose true values the other run lacks."""

    def __init__(self, study: Study) -> None:
        self._study, self.positions = study, Positions(study)
        self.tipped: Call | None = None
        """The choice that rounding has tipped, if that is why the runs compute other things."""
        self.unseen: int | None = None
        """The run that takes floats from outside the trace, if those alone may be at fault."""

    def find(self) -> Conclusion | None:
        study = self._study
        a, b = (replay.results for replay in study.replays)
        has_integers = any(not roundoff(*pair) for pair in paired(a, b))
        floats_agree = agree(a, b, SAME)
        if floats_agree and not has_integers:
            return self._in_positions()
        paths = [self._path(side) for side in (0, 1)]
        call = self._first(paths, needs_twin=floats_agree)
        if call is None and floats_agree:
            return self._in_integers(paths) or self._in_positions()
        if self._is_certain(call):
            return self._describe(call)
        self.tipped = self._tipped_before(call, [trace.calls for trace in study.traces])
        if self.tipped:
            return self._in_positions()
        carriers = [side for side in (0, 1) if self._carries_rounding(side, paths[side])]
        if carriers or agree(a, b, 16 * SAME):
            study.loosen()
            is_within_noise = agree(a, b, 4 * self._noise())
            call = self._first(paths, needs_twin=is_within_noise)
            if call is None and is_within_noise:
                return self._in_positions()
            carriers = [x for x in carriers if not study.traces[x].result_sources] or carriers
            if len(carriers) == 1 and agree(a, b, _BEYOND_DOUBT * self._noise()):
                is_named = call and (self._culprit(call) or self.positions.behind(call))
                self.unseen = None if is_named else carriers[0]
        return self._describe(call)

    def _path(self, side: int) -> list[Output]:
        def passes(output: Output) -> bool:
            is_data = output.is_float and output.call.carries_data
            return not is_data or not self._study.alignment.agrees(output)

        return upstream(self._study.traces[side].result_sources, passes)

    def _first(self, paths: list[list[Output]], needs_twin: bool) -> Call | None:
        alignment, firsts = self._study.alignment, []
        for side, path in enumerate(paths):
            suspects = [output for output in path if self._is_suspect(output, needs_twin)]
            firsts += [output.call for output in self._that_matter(suspects, side)[:1]]
        if len(firsts) == 2 and firsts[0].step.module == firsts[1].step.module != "":
            return max(firsts, key=lambda x: (bool(alignment.twin_of(x)), x.step.work))
        return min(firsts, key=alignment.place_of, default=None)

    def _is_suspect(self, output: Output, needs_twin: bool) -> bool:
        """What only builds a mask is not, so the call that takes the mask is named."""
        alignment, call = self._study.alignment, output.call
        if not output.is_float or not call.carries_data:
            return False
        links = [link for link in alignment.links_of[output] if link.is_of_one_op]
        if alignment.agrees(output):
            return bool(links) and _kind(self._culprit(call)) == Kind.WEIGHTS
        has_twin = any(link.has_one_width for link in links)
        if needs_twin:
            return has_twin
        return has_twin or call.rounds or any(x.is_given and x.is_float for x in call.operands)

    def _that_matter(self, suspects: list[Output], side: int) -> list[Output]:
        """From the first whose differing rows reach the results, as another sample's do not."""
        found = self._study.alignment.found
        has_floats = all(x.is_float for x in self._study.traces[side].results)
        wholes = (i for i, x in enumerate(suspects) if found[x].all() or not found[x].any())
        certain = next(wholes, len(suspects))
        if not certain or not has_floats or self._changes_results(suspects[:1], side):
            return suspects
        counts = range(2, certain + 1)
        harmless = bisect_left(
            counts, True, key=lambda n: self._changes_results(suspects[:n], side)
        )
        return suspects[1 + harmless :]

    def _changes_results(self, outputs: list[Output], side: int) -> bool:
        """Replays the run, with those of their rows disturbed that the other run lacks."""
        replay, found = self._study.replays[side], self._study.alignment.found
        disturbed, chosen = Replay(replay.trace, replay.replaced), set(outputs)
        with stage("finding which rows reach the results"):
            for output, values in disturbed:
                if output in chosen:
                    rows = ~found[output].view(*values.shape[:-1], 1)
                    values.add_(rows * (values.roll(1).nan_to_num().clamp(-8, 8) / 8 + 2**-7))
        return not agree(replay.results, disturbed.results, SAME / 64)

    def _culprit(self, call: Call) -> Culprit | None:
        return culprit_in(call, self._study.alignment.twin_of(call))

    def _is_certain(self, call: Call | None) -> bool:
        culprit = call and self._culprit(call)
        return bool(culprit and culprit.is_certain)

    def _tipped_before(self, call: Call | None, runs: list[list[Call]]) -> Call | None:
        study, alignment = self._study, self._study.alignment
        for side, calls in enumerate(runs):
            other, tipped = study.traces[1 - side], study.replays[side].tipped
            for choice in own_choices(calls, other):
                if call and alignment.place_of(choice) > alignment.place_of(call):
                    break
                if choice in tipped or breaks_a_tie(choice, other):
                    return choice
        return None

    def _carries_rounding(self, side: int, path: list[Output]) -> bool:
        """Whether the replay starts from floats that something else has computed and rounded."""
        study = self._study
        if any(study.is_foreign(result, side) for result in study.traces[side].results):
            return True
        for call in calls_of(path):
            twin = study.alignment.twin_of(call)
            pairs = twin_arguments(call, twin) if twin else ()
            matched = [x for _, x, y in pairs if _are_given_alike(x, y)]
            foreign = (x for x in call.operands if study.is_foreign(x, side) and x.tensor.numel())
            if call in study.replays[side].opaque or any(x not in matched for x in foreign):
                return True
        calls = study.traces[side].calls
        return any(x.step.op == "_local_scalar_dense" and x.operands[0].is_float for x in calls)

    def _noise(self) -> float:
        runs = [([x.tensor for x in r.trace.results], r.results) for r in self._study.replays]
        return max(max(error_of(own, truths).relative, roundoff(*own)) for own, truths in runs)

    def _in_positions(self) -> Conclusion | None:
        shifted = next(self.positions.shifted(), None)
        return shifted and given_other(*shifted, _HARMLESS)

    def _in_integers(self, paths: list[list[Output]]) -> Conclusion | None:
        """For runs whose floats agree. Their integers differ by a tipped choice, a tie or a bug."""
        study = self._study
        a, b = (replay.results for replay in study.replays)
        if all(torch.equal(x, y) for x, y in paired(a, b) if not roundoff(x, y)):
            return None
        choices = [x for i in (0, 1) for x in own_choices(calls_of(paths[i]), study.traces[1 - i])]
        if self._tipped_before(None, [*map(calls_of, paths)]):
            return None
        if choices and any(self._carries_rounding(side, paths[side]) for side in (0, 1)):
            reason = "The runs choose differently, from values that Tenon cannot replay."
            return Conclusion(Divergence("unknown", reason=reason), choices[0])
        return Conclusion(Divergence("fault", None, _UNEQUAL), next(iter(choices), None))

    def _describe(self, call: Call | None) -> Conclusion:
        alignment = self._study.alignment
        if call is None:
            hint = "Their calls agree as far as they can be lined up: do both return the same rows?"
            is_lined_up = any(link.near.any() for link in alignment.links)
            return Conclusion(Divergence("fault", "inputs", _UNEQUAL, (hint,) * is_lined_up))
        twin, culprit = alignment.twin_of(call), self._culprit(call)
        lookup = self.positions.behind(call)
        if lookup and _kind(culprit) in (None, Kind.INDICES):
            meeting = f"They first reach the activations in {call.step.op} in {call.step.place}."
            details = [meeting] * (self.positions.origin_of(call) is None)
            return given_other(lookup, self.positions.describe(lookup), *details)
        if culprit:
            return given_other(call, culprit.words)
        if not any(link.is_of_one_op or link.near.any() for link in alignment.links):
            return Conclusion(Divergence("fault", None, _UNEQUAL))
        if twin is None and len(call.operands) == 1 and not _is_of_attention(call):
            reason = (
                f"The runs compute different things: the other has nothing that matches "
                f"{call.step.op} in {call.step.place}."
            )
            return Conclusion(Divergence("fault", "formula", reason, proved=True), call)
        what = "another mask, or other keys or values" if _is_of_attention(call) else "other inputs"
        return given_other(call, what)


def _kind(culprit: Culprit | None) -> Kind | None:
    return culprit.kind if culprit else None


def _are_given_alike(x: object, y: object) -> bool:
    if not (isinstance(x, Operand) and isinstance(y, Operand)):
        return False
    return y.is_given and x.tensor.shape == y.tensor.shape


def _is_of_attention(call: Call) -> bool:
    return "attention" in call.step.op or "softmax" in call.step.op
