"""Two runs that were both traced here, with their float64 replays and their alignment."""

from collections import defaultdict
from functools import cached_property

from tenon._progress import stage
from tenon._torch.comparing.alignment import Alignment, Key, key_of
from tenon._torch.comparing.results import matching_order
from tenon._torch.comparing.rows import SAME, Sketch, roundoff
from tenon._torch.comparing.trace import Operand, Trace
from tenon._torch.comparing.truth import Replay, wider_originals

_NOISE_MARGIN, _LOOSEST = 4, 0.5


class Study:
    """The runs are lined up by their true values, which agree if only rounding differs."""

    def __init__(self, a: Trace, b: Trace) -> None:
        self.traces = a, b
        with stage("replaying the runs in float64"):
            self.replays = Replay(a, wider_originals(a, b)), Replay(b, wider_originals(b, a))
            truths = (pair for replay in self.replays for pair in replay)
            self.sketches = {output: Sketch.of(x) for output, x in truths if x.numel()}
        self.order = matching_order(self.replays[0].results, self.replays[1].results, b.returned)
        """Into which b's results have been put."""
        b.results = [b.results[i] for i in self.order]
        self.replays[1].results = [self.replays[1].results[i] for i in self.order]
        with stage("lining the runs up"):
            self.alignment = Alignment(self.traces, self.sketches)

    def loosen(self) -> None:
        """Lines the runs up again, as closely as rounding allows. That is for runs whose replays
        start from values that are rounded already, such as a KV cache that was filled before."""
        given = (x.tensor for trace in self.traces for x in trace.given)
        least = max(roundoff(*{x.dtype: x for x in given}.values()), SAME)
        noise: dict[Key, float] = defaultdict(lambda: least)
        with stage("lining the runs up"):
            for replay in self.replays:
                largest = unseen = 0.0  # A replay forgets the errors before a call that it skips.
                for output in filter(self.sketches.__contains__, replay.trace.outputs):
                    errors = self.sketches[output].distances(Sketch.of(output.tensor))
                    largest = max(largest, float(errors.median()))
                    unseen = largest if output.call in replay.opaque else unseen
                    key = key_of(output.call)
                    noise[key] = max(noise[key], float(errors.max()) + unseen)
            self.alignment = Alignment(
                self.traces,
                self.sketches,
                lambda output: min(_NOISE_MARGIN * noise[key_of(output.call)], _LOOSEST),
            )

    def is_foreign(self, operand: Operand, side: int) -> bool:
        """Whether it is floats from outside the run, which the other run is not given."""
        is_shared = operand.tensor.untyped_storage().data_ptr() in self._addresses[1 - side]
        is_replaced = operand in self.replays[side].replaced
        return operand.is_given and operand.is_float and not is_shared and not is_replaced

    @cached_property
    def _addresses(self) -> list[set[int]]:
        return [{x.tensor.untyped_storage().data_ptr() for x in run.given} for run in self.traces]

    @cached_property
    def reference(self) -> Replay:
        """The replay that takes the least on trust, whose results stand for the truth."""

        def trust(side: int) -> tuple[int, int]:
            foreign = (x for x in self.traces[side].given if self.is_foreign(x, side))
            return len(self.replays[side].opaque), sum(x.tensor.numel() for x in foreign)

        return self.replays[min((0, 1), key=trust)]
