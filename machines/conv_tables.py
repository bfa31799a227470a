"""Makes tables and predictors from the choices that a survey of cuDNN has found."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from sklearn.ensemble import RandomForestClassifier
from tenon._machines import Choice, MachineWriter, Stretch

from machines.trees import feature_matrix, trees_of

Calls = Mapping[tuple[int, ...], Choice]  # of one kind, by their dims

LEAST_CALLS = 200  # for a predictor

TAPS, CHANNELS, FILTERS, BATCH = "(d0 * d1)", "d9", "d10", "d14"
ROWS = "((d12 + 2 * d4 - d6 * (d0 - 1) - 1) // d2 + 1)"
COLUMNS = "((d13 + 2 * d5 - d7 * (d1 - 1) - 1) // d3 + 1)"
PLANE = f"(d11 * {ROWS} * {COLUMNS})"
POSITIONS, TERMS = f"({BATCH} * {PLANE})", f"({CHANNELS} * {TAPS})"


def tiles(positions: int, filters: int) -> str:
    return f"(ceil_div({POSITIONS}, {positions}) * ceil_div({FILTERS}, {filters}) * d8)"


FEATURES = [
    *(TAPS, CHANNELS, FILTERS, BATCH, PLANE, POSITIONS, TERMS, "d0", "d3", "d5", "d7", "d8", "d13"),
    *(f"alignment({size})" for size in (CHANNELS, FILTERS, PLANE)),
    *(tiles(*sides) for sides in ((64, 32), (64, 64), (128, 128), (256, 64), (256, 128))),
    *(f"{tiles(*sides)} % 132" for sides in ((64, 64), (128, 128))),
    *(f"({size} - 1) % {tile}" for size in (CHANNELS, FILTERS) for tile in (64, 128)),
    f"{POSITIONS} * {FILTERS}",
    f"{POSITIONS} * {TERMS}",
    f"{POSITIONS} * {FILTERS} // 64 * {TERMS} * d8",
    f"{FILTERS} * {TERMS}",
    f"{BATCH} * d12 * d13 * {CHANNELS}",
    f"64 * {FILTERS} // {CHANNELS}",
    f"64 * {POSITIONS} // {FILTERS}",
    f"64 * {TERMS} // {tiles(64, 64)}",
]


def stretches_of(by_batch: Mapping[int, Choice]) -> Iterator[Stretch]:
    """Two measured batches with the same choice make a stretch of which only the ends are known."""
    waiting = None
    for batch, choice in sorted(by_batch.items()):
        if waiting and waiting.choice == choice and waiting.measured == "all":
            if waiting.last + 1 == batch:
                waiting = waiting._replace(last=batch)
                continue
            if waiting.first == waiting.last:
                waiting = waiting._replace(last=batch, measured="ends")
                continue
        if waiting:
            yield waiting
        waiting = Stretch(batch, batch, choice)
    if waiting:
        yield waiting


def add_table(writer: MachineWriter, kind: str, calls: Calls) -> None:
    rows: dict[tuple[int, ...], dict[int, Choice]] = defaultdict(dict)
    for dims, choice in calls.items():
        rows[dims[:-1]][dims[-1]] = choice
    for leading, by_batch in rows.items():
        writer.add_row(kind, leading, stretches_of(by_batch))


def for_usual_values(choice: Choice) -> Choice:
    """A tree has better uses for its nodes than to tell kernels apart by how they underflow."""
    plan = re.sub(" epilogue=(adds_zero|flushes)", "", choice.plan)
    return Choice(plan, choice.kernel, "exact" if choice.fit == "unconfirmed" else choice.fit)


def add_predictor(
    writer: MachineWriter, kind: str, calls: Calls, leaves: int, trees: int = 1
) -> None:
    if len(calls) < LEAST_CALLS:
        return
    calls = {dims: for_usual_values(choice) for dims, choice in calls.items()}
    choices = sorted(set(calls.values()))
    numbers = {choice: number for number, choice in enumerate(choices)}
    forest = RandomForestClassifier(
        trees,
        criterion="entropy",
        max_leaf_nodes=leaves,
        max_features=0.5 if trees > 1 else 1.0,
        bootstrap=False,
        random_state=0,
    )
    forest.fit(feature_matrix(FEATURES, list(calls)), [numbers[each] for each in calls.values()])
    writer.set_predictor(kind, FEATURES, trees_of(forest, choices), len(next(iter(calls))))
