"""Which kernel cuDNN takes for a forward convolution: the survey, and the tables made from it."""

import itertools
import json
import math
import multiprocessing
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from tenon._machines import Choice, MachineWriter
from tenon._torch.calibration.convolutions import Convolution, Layer
from tenon._torch.calibration.cudnn import decode
from tenon._torch.calibration.launches import Launch

from machines import conv_layers
from machines.cudnn_capture import Answer, Cudnn

FORMATS = ("float32", "tf32", "float16", "bfloat16")
LAYOUTS = ("nchw", "nhwc")
BATCHES = (1, 2, 4, 8, 16, 32, 3, 64, 128)
MOST_ELEMENTS = 1 << 26
RANDOM_CALLS = 400_000
TREES, TREE_LEAVES = 3, 2300


def is_surveyed(call: Convolution) -> bool:
    """With channels first, PyTorch gives cuDNN only the depthwise convolutions in float16."""
    layer = call.layer
    is_depthwise = layer.groups > 1 and layer.group_channels == 1
    if is_depthwise and call.layout == "nchw" and call.format != "float16":
        return False
    return min(layer.output_sizes) > 0 and max(map(math.prod, call.shapes)) <= MOST_ELEMENTS


def table_calls(layers: list[Layer], batches: Iterable[int] = BATCHES) -> Iterator[Convolution]:
    for batch, layer, format_, layout in itertools.product(batches, layers, FORMATS, LAYOUTS):
        yield Convolution("output", format_, layout, layer, batch)


def random_calls(seed: int) -> Iterator[Convolution]:
    rng = random.Random(seed)
    while True:
        any_batches = conv_layers.spread(rng, 1, 16), conv_layers.spread(rng, 1, 256)
        batch = rng.choice([1, 1, 2, 2, 4, 8, 16, 32, *any_batches])
        layer = conv_layers.random_layer(rng)
        yield Convolution("output", rng.choice(FORMATS), rng.choice(LAYOUTS), layer, batch)


def record(path: Path, calls: Iterable[Convolution], deadline: float = math.inf) -> None:
    """Writes a line for each call, after one for each kernel's name that is new."""
    cudnn = Cudnn()
    numbers: dict[str, int] = {}
    with path.open("w") as file:
        for call in filter(is_surveyed, calls):
            if time.time() > deadline:
                return
            if not (answer := cudnn.ask(call)):
                continue
            for name in {launch.name for launch in answer.launches} - numbers.keys():
                numbers[name] = len(numbers)
                print(json.dumps(name), file=file)
            launches = [(numbers[name], *rest) for name, *rest in answer.launches]
            line = call.kind, call.dims, launches, *answer[1:]
            print(json.dumps(line, separators=(",", ":")), file=file)


def recorded(paths: Iterable[Path]) -> Iterator[tuple[Convolution, Answer]]:
    for path in paths:
        names = []
        with path.open() as file:
            for line in map(json.loads, file):
                if isinstance(line, str):
                    names.append(line)
                    continue
                kind, dims, numbered, *rest = line
                launches = [Launch(names[i], tuple(g), tuple(b), s) for i, g, b, s in numbered]
                yield Convolution.of_library_call(kind, dims), Answer(launches, *rest)


def survey_share(folder: Path, share: int, shares: int, layers: list[Layer]) -> None:
    record(folder / f"conv-table-{share}.jsonl", table_calls(layers[share::shares]))
    drawn = itertools.islice(random_calls(share), RANDOM_CALLS // shares)
    record(folder / f"conv-random-{share}.jsonl", drawn)


def survey(folder: Path) -> None:
    layers = sorted({*conv_layers.model_layers(), *conv_layers.grid_layers()})
    shares = min(multiprocessing.cpu_count(), 16)
    with multiprocessing.get_context("spawn").Pool(shares) as pool:
        pool.starmap(survey_share, [(folder, i, shares, layers) for i in range(shares)])


def decoded(paths: Iterable[Path]) -> dict[str, dict[tuple[int, ...], Choice]]:
    kinds: dict[str, dict[tuple[int, ...], Choice]] = defaultdict(dict)
    for call, answer in recorded(paths):
        kinds[call.kind][call.dims] = decode(call, answer.launches, answer.algorithm)
    return kinds


def fit(folder: Path, writer: MachineWriter) -> None:
    from machines import conv_tables  # a survey needs no scikit-learn

    tables = decoded(sorted(folder.glob("conv-table-*.jsonl")))
    drawn = decoded(sorted(folder.glob("conv-random-*.jsonl")))
    for kind in sorted({*tables, *drawn}):
        conv_tables.add_table(writer, kind, tables[kind])
        # The trees serve calls that no table holds, so the random calls should weigh most.
        sample = dict(itertools.islice(tables[kind].items(), 0, None, 3))
        conv_tables.add_predictor(writer, kind, sample | drawn[kind], TREE_LEAVES, TREES)
