"""Which calls of cuBLAS the survey measures, the most useful first."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from machines import model_widths as models
from machines.gemm_kinds import FORMATS, VECTOR_BYTES, Ints, Kind, Sizes
from machines.model_widths import Layer

Form = tuple[str, str]  # a kind without its format

LAYER_FORMS = ("tn", ""), ("tn", "bias"), ("nn", ""), ("nn", "bias"), ("nt", "")
UNBIASED_FORMS = ("tn", ""), ("nn", ""), ("nt", "")
BATCHED_FORMS = ("tn", "batched"), ("nn", "batched"), ("nt", "batched")
RARE_FORMS = ("tt", ""), ("nt", "bias"), ("tt", "bias"), ("tt", "batched")
SAMPLE_SIZE = 4000
WIDTHS_FOR_ADDMM = 24  # few models keep their weights as [in, out], so that grid is smaller
SHORTEST_SPLIT_K = 2560  # nvjet splits no shorter K


class Row(NamedTuple):
    """Every value of the last dim up to `dense`, and then both ends of each `step` up to `last`."""

    kind: Kind
    leading: tuple[int, ...]
    dense: int
    step: int
    last: int

    def values(self) -> Ints:
        starts = np.arange(self.dense, self.last, self.step)
        return np.unique(np.r_[1 : self.dense + 1, starts + 1, starts + self.step])

    def dims(self, values: list[int]) -> Ints:
        return np.column_stack([np.tile(self.leading, (len(values), 1)), values])


class Sample(NamedTuple):
    """Random calls, for the predictor. An odd vocabulary makes the choice far less regular."""

    kind: Kind
    seed: int
    has_odd_width: bool = False

    def dims(self) -> Ints:
        draws = _Draws(zlib.crc32(f"{self.kind} {self.seed}".encode()))
        if self.kind.form == "batched":
            return self.kind.dims(draws.batches(self.kind))
        return self.kind.dims(draws.layers(self.kind, self.has_odd_width))


Job = Row | Sample


def jobs() -> list[Job]:
    """A later row with the same leading dims measures more values, and replaces an earlier one."""
    stages: list[Iterable[Job]] = [
        _samples(LAYER_FORMS + BATCHED_FORMS + RARE_FORMS, range(1)),
        _samples(LAYER_FORMS + BATCHED_FORMS, range(1, 6)),
        _model_rows(dense=256, last=8192),
        _odd_samples(FORMATS[1:], [("tn", "bias"), *UNBIASED_FORMS], range(100, 124)),
        _grid_rows(grid_widths(), dense=128, last=4096),
        _samples(LAYER_FORMS + BATCHED_FORMS, range(6, 12)),
        _attention_rows(),
        _samples(LAYER_FORMS + BATCHED_FORMS, range(12, 24)),
        _model_rows(dense=2048, last=16384),
    ]
    return list(dict.fromkeys(job for stage in stages for job in stage))


def grid_widths() -> list[int]:
    """The common ones, and then the models' own, by the number of models that have them."""
    everything = models.DECODERS | models.GPT2 | models.ENCODERS_AND_OTHERS
    counts = Counter(width for model in everything.values() for width in set(model[:2]))
    others = sorted((width for width in counts if width <= 8192), key=lambda x: (-counts[x], x))
    return list(dict.fromkeys([*models.COMMON_WIDTHS, *models.SMALL_WIDTHS, *others]))


def _samples(forms: Iterable[Form], seeds: range) -> Iterator[Sample]:
    return (Sample(Kind(name, *form), seed) for seed, name, form in product(seeds, FORMATS, forms))


def _odd_samples(names: Iterable[str], forms: Iterable[Form], seeds: range) -> Iterator[Sample]:
    """Of a model's last layer and its gradients. Alignment means nothing to float32's kernels."""
    for seed, name, form in product(seeds, names, forms):
        yield Sample(Kind(name, *form), seed, has_odd_width=True)


def _layer_row(kind: Kind, first: int, second: int, dense: int, last: int) -> Row:
    """The choice changes mostly where another tile is needed, so the steps are the tiles'."""
    leading = 0, first, second
    if kind.element_bytes == 4 or first % 8 or second % 8:
        return Row(kind, leading, dense, 32, last)
    # These calls go to nvjet. Its heuristic is ten times slower, and it splits only small outputs.
    dense //= 8
    if kind.layout == "nt":
        return Row(kind, leading, dense, 256, last if first * second < 1 << 20 else dense)
    may_split = first * first // (48 * second) if first > SHORTEST_SPLIT_K else 0
    return Row(kind, leading, dense, 8, min(max(may_split, dense), last // 2))


def _model_rows(dense: int, last: int) -> Iterator[Row]:
    def layers(*groups: dict[str, models.Transformer]) -> list[Layer]:
        return [layer for group in groups for model in group.values() for layer in model.layers()]

    gpt2 = layers(models.GPT2)
    linear = [*layers(models.DECODERS, models.ENCODERS_AND_OTHERS), *gpt2, *models.OTHER_LAYERS]
    reversed_linear = [(outputs, inputs) for inputs, outputs in linear]
    uses = {
        ("tn", ""): linear + [(outputs, inputs) for inputs, outputs in gpt2],
        ("tn", "bias"): linear,
        ("nn", ""): reversed_linear,  # the input's gradient
        ("nn", "bias"): gpt2,
        ("nt", ""): reversed_linear + gpt2,  # the weight's gradient
    }
    for (form, pairs), name in product(uses.items(), FORMATS):
        yield from (_layer_row(Kind(name, *form), *pair, dense, last) for pair in pairs)


def _grid_rows(widths: list[int], dense: int, last: int) -> Iterator[Row]:
    """Each width with those before it, so that a survey that is cut short leaves a whole grid.

    Rows in which nvjet hardly ever splits K are left to the predictor, except for common widths.
    """
    for index in range(len(widths)):
        for other, name, form in product(widths[: index + 1], FORMATS, LAYER_FORMS):
            for pair in ((widths[index], other), (other, widths[index])):
                row = _layer_row(Kind(name, *form), *pair, dense, last)
                is_predictable = row.last == row.dense or row.step > 32
                is_rare = form == ("nn", "bias") and index >= WIDTHS_FOR_ADDMM
                if not is_rare and (not is_predictable or widths[index] in models.COMMON_WIDTHS):
                    yield row


def _attention_rows() -> Iterator[Row]:
    """The scores and the weighted values of one sequence, for one new token and for a prompt."""
    heads = product(models.ATTENTION_HEADS, models.HEAD_SIZES, (1, 0))
    for (count, size, queries), name, form in product(heads, FORMATS, BATCHED_FORMS[:2]):
        dense = 512 if name in FORMATS[:2] else 128
        yield Row(Kind(name, *form), (0, count, queries, size), dense, 1, dense)


class _Draws:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def layers(self, kind: Kind, has_odd_width: bool) -> Sizes:
        tokens = self._mixture(
            (10, self._among([1])),
            (55, self._between(2, 2048)),
            (15, self._between(2048, 131072)),
            (20, 16 * self._between(1, 1024)),
        )
        first, second = self._widths(), self._widths()
        if has_odd_width:
            tokens = self._mixture((3, self._between(1, 2048)), (1, 16 * self._between(1, 256)))
            hidden = self._mixture((4, self._among(models.COMMON_WIDTHS)), (1, first))
            odd = self._mixture((4, self._between(1000, 65536)), (1, self._between(2, 1000)))
            odd |= self._among([1, 1, 1, 1, 2, 4])
            is_output = self._among({"tn": [1], "nn": [0], "nt": [0, 0, 1]}[kind.layout])
            first, second = np.where(is_output, [hidden, odd], [odd, hidden])
        m, k = (first, tokens) if kind.layout[1] == "t" else (tokens, first)
        return Sizes(self._alignments(kind), self._among([1]), m, second, k)

    def batches(self, kind: Kind) -> Sizes:
        heads = self._among(models.ATTENTION_HEADS) * self._between(1, 16)
        batch = self._mixture((3, heads), (1, self._between(2, 4096)))
        head = self._mixture(
            (8, self._among([16, 32, 32, 40, 48, 64, 64, 64, 64, 80, 96, 128, 128, 160, 256])),
            (1, self._between(1, 1024)),
        )
        keys = self._mixture((5, self._between(1, 4096)), (1, 8 * self._between(1, 256)))
        queries = self._mixture((4, self._among([1])), (3, keys), (2, self._between(1, 2048)))
        shapes = {"tn": (queries, keys, head), "nt": (keys, head, queries)}
        return Sizes(self._alignments(kind), batch, *shapes.get(kind.layout, (queries, head, keys)))

    def _widths(self) -> Ints:
        return self._mixture(
            (20, self._among(models.COMMON_WIDTHS)),
            (25, self._among(grid_widths())),
            (15, 64 * self._between(1, 256)),
            (18, 8 * self._between(1, 2048)),
            (20, self._between(1, 16384)),
            (2, self._between(16384, 262144)),
        )

    def _alignments(self, kind: Kind) -> Ints:
        possible = [size for size in (2, 4, 8, VECTOR_BYTES) if size >= kind.element_bytes]
        return self._mixture((24, self._among([0])), (1, self._among(possible)))

    def _among(self, values: list[int]) -> Ints:
        return self._random.choice(values, SAMPLE_SIZE)

    def _between(self, low: int, high: int) -> Ints:
        """Log-uniform, with both ends."""
        return np.exp(self._random.uniform(np.log(low), np.log(high + 1), SAMPLE_SIZE)).astype(int)

    def _mixture(self, *parts: tuple[int, Ints]) -> Ints:
        weights, values = zip(*parts, strict=True)
        chosen = self._random.choice(len(parts), SAMPLE_SIZE, p=np.divide(weights, sum(weights)))
        return np.choose(chosen, values)
