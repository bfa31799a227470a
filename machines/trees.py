"""Turns fitted scikit-learn trees into the predictors of a machine file."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tenon._formulas import OPERATORS, compile_features
from tenon._machines import Choice, Tree, Vote

Column = NDArray[np.int64]


def _quotient(a: Column, b: Column) -> Column:
    return np.where(b > 0, a // np.maximum(b, 1), 0)


def _remainder(a: Column, b: Column) -> Column:
    return a % np.maximum(b, 1)


def _log2(a: Column, _: Column) -> Column:
    return np.searchsorted(2 ** np.arange(1, 63), a, side="right")


# As runtime/machine_file/predictor.c computes them.
FUNCTIONS: dict[str, Callable[[Column, Column], Column]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "FloorDiv": _quotient,
    "Mod": _remainder,
    "ceil_div": lambda a, b: _quotient(a, b) + (_remainder(a, b) != 0),
    "min": np.minimum,
    "max": np.maximum,
    "log2": _log2,
    "alignment": lambda a, _: a & -a,
}


def feature_matrix(features: Sequence[str], dims: ArrayLike) -> Column:
    """The features of calls, [calls, features], from their dims, [calls, dims]."""
    columns = list(np.asarray(dims, dtype=np.int64).T)
    operations, numbers = compile_features(features, len(columns))
    for code, a, b in operations:
        if OPERATORS[code] == "constant":
            columns.append(np.full_like(columns[0], a))
        else:
            columns.append(FUNCTIONS[OPERATORS[code]](columns[a], columns[b]))
    return np.stack([columns[number] for number in numbers], axis=1)


def trees_of(fitted: Any, choices: Sequence[Choice | Vote]) -> list[Tree]:
    """The trees of a classifier or a forest, which was fitted to indices into `choices`."""
    leaves = [choices[int(label)] for label in fitted.classes_]
    return [_convert(each.tree_, leaves) for each in getattr(fitted, "estimators_", [fitted])]


def _convert(tree: Any, leaves: Sequence[Choice | Vote]) -> Tree:
    below, above = tree.children_left.tolist(), tree.children_right.tolist()
    features, thresholds = tree.feature.tolist(), tree.threshold.tolist()
    winners = tree.value[:, 0].argmax(axis=1).tolist()
    converted: dict[int, Tree] = {}
    for node in reversed(range(tree.node_count)):  # children come after their parents
        if below[node] < 0:
            converted[node] = leaves[winners[node]]
            continue
        low, high = converted.pop(below[node]), converted.pop(above[node])
        split = features[node], math.floor(thresholds[node]), low, high
        converted[node] = low if low is high else split
    return converted[0]
