"""Which kernels cuDNN takes for a convolution's gradients: the survey, and the tables made from it.

A transposed convolution is the input gradient of an ordinary one, so it is covered too.
"""

import itertools
import multiprocessing
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from tenon._machines import Choice, MachineWriter
from tenon._torch.calibration.convolutions import Convolution, Layer
from tenon._torch.calibration.cudnn_backward import decode

from machines import conv_layers
from machines.conv_layers import square
from machines.survey_conv import record, recorded

Kinds = dict[str, dict[tuple[int, ...], Choice]]  # the choices by kind, and by dims

GRADIENTS = ("input_gradient", "weight_gradient")
# The commonest come first. For the others, the file has room only for the small layers.
FORMATS = (
    ("tf32", "nchw"),
    ("float16", "nchw"),
    ("bfloat16", "nhwc"),
    ("bfloat16", "nchw"),
    ("float16", "nhwc"),
    ("tf32", "nhwc"),
    ("float32", "nchw"),
)
COMMON_FORMATS = 2
BATCHES = (1, 2, 4, 8, 16, 32, 64, 128)
RANDOM_CALLS = 200_000
TREE_LEAVES = 500
WIDTHS = (16, 32, 64, 128, 256, 512)


def small_net_layers() -> Iterator[Layer]:
    """The stems and stages of hand-written classifiers, on CIFAR, MNIST and larger crops."""
    for width, side in itertools.product(WIDTHS, (4, 7, 8, 14, 16, 28, 32, 56, 64)):
        for filters in {width // 2, width, 2 * width} & {*WIDTHS}:
            yield from (square(width, filters, side, *x) for x in itertools.product((1, 3), (1, 2)))
    for channels, width, side in itertools.product((1, 3), WIDTHS[:4], (28, 32, 64)):
        yield from (square(channels, width, side, *x) for x in ((3, 1), (3, 2), (5, 1)))


def upsampling_layers() -> Iterator[Layer]:
    """The convolutions whose transposes double the size in DCGAN, U-Nets and autoencoders."""
    ends = itertools.product((1, 3, 4), WIDTHS[1:5])
    stages = [(n * width // 2, width) for width in (*WIDTHS[1:], 1024) for n in (1, 2)]
    for (channels, filters), side in itertools.product([*ends, *stages], (8, 16, 32, 64, 128)):
        yield from (square(channels, filters, side, window, 2) for window in (2, 3))
        yield square(channels, filters, side, 4, 2)._replace(padding=(1, 1))


def small_layers() -> set[Layer]:
    return {*small_net_layers(), *upsampling_layers()}


def table_calls(layers: list[Layer], format_: str, layout: str) -> Iterator[Convolution]:
    for layer, result, batch in itertools.product(layers, GRADIENTS, BATCHES):
        yield Convolution(result, format_, layout, layer, batch)


def random_calls(seed: int) -> Iterator[Convolution]:
    rng = random.Random(seed)
    while True:
        layer, (format_, layout) = conv_layers.random_layer(rng), rng.choice(FORMATS)
        batch = rng.choice([*BATCHES, conv_layers.spread(rng, 1, 256)])
        flags = ("deterministic",) * (rng.random() < 0.4)
        for result in GRADIENTS:
            yield Convolution(result, format_, layout, layer, batch, flags)


def survey_share(folder: Path, share: int, shares: int, layers: list[Layer]) -> None:
    tables = (table_calls(layers[share::shares], *format_) for format_ in FORMATS)
    record(folder / f"table-{share}.jsonl", itertools.chain(*tables))
    drawn = itertools.islice(random_calls(share), RANDOM_CALLS // shares)
    record(folder / f"random-{share}.jsonl", drawn)


def survey(folder: Path) -> None:
    layers = sorted({*conv_layers.model_layers(), *small_layers()})
    shares = min(multiprocessing.cpu_count(), 16)
    with multiprocessing.get_context("spawn").Pool(shares) as pool:
        pool.starmap(survey_share, [(folder, i, shares, layers) for i in range(shares)])


def decoded(paths: Iterable[Path]) -> Kinds:
    kinds: Kinds = defaultdict(dict)
    for call, answer in recorded(paths):
        kinds[call.kind][call.dims] = decode(call, answer.launches, answer.algorithm)
    return kinds


def add_kinds(writer: MachineWriter, tables: Kinds, drawn: Kinds) -> None:
    from machines import conv_tables  # a survey needs no scikit-learn

    small = {Convolution("", "", "", layer, 1).dims[:-1] for layer in small_layers()}
    for kind in sorted({*tables, *drawn}):
        calls = tables.get(kind, {})
        is_common = tuple(kind.split()[2:4]) in FORMATS[:COMMON_FORMATS]
        kept = {dims: choice for dims, choice in calls.items() if is_common or dims[:-1] in small}
        conv_tables.add_table(writer, kind, kept)
        conv_tables.add_predictor(writer, kind, calls | drawn.get(kind, {}), TREE_LEAVES)


def fit(folder: Path, writer: MachineWriter) -> None:
    tables, drawn = (
        decoded(sorted(folder.glob(f"{name}-*.jsonl"))) for name in ("table", "random")
    )
    add_kinds(writer, tables, drawn)
