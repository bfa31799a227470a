"""Fits the decision tree that predicts cuBLAS's choice for the calls that no table has."""

import math
from collections import Counter

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from tenon._machines import NEAREST_ROW, Choice, Tree

from machines.gemm_kinds import VECTOR_BYTES, Ints, Kind
from machines.trees import feature_matrix

SMS = 132
LEAF_COST = 1.5  # a leaf is pruned unless it puts this many more calls right
MOST_CLASSES = 160  # the time of a fit grows with them
LARGEST_FEATURE = 1 << 24  # scikit-learn holds features in float32


def features_of(kind: Kind) -> list[str]:
    """The heuristics weigh how the tiles of each kernel fill the GPU against the length of K."""
    named = {name: f"d{index}" for index, name in enumerate(kind.dim_names)}
    if kind.form == "batched":
        named["m"] = _first_nonzero(named["m"], f"d{len(named) - 1}")
    batch, m, n, k = named.get("batch", "1"), named["m"], named["n"], named["k"]
    dense = [f"alignment({named[name]} * {kind.element_bytes})" for name in kind.leading_names]
    least = f"min(min({dense[0]}, {dense[1]}), min({dense[2]}, {VECTOR_BYTES}))"
    features = [batch, m, n, k, _first_nonzero(named["alignment"], least)]
    features += [f"alignment({size})" for size in (m, n, k)]
    features += [f"{batch} * {n}", f"{batch} * {m} * {n} // 16", f"{batch} * {n} * {k} // 256"]
    features += [f"{m} * 64 // {n}", f"{k} * 64 // {n}", f"{k} * 64 // {m}"]
    tiles = (32, 32), (32, 64), (64, 32), (64, 64), (64, 128), (128, 64), (128, 128), (128, 256)
    for rows, columns in (*tiles, (8, 64)):
        count = f"({batch} * ceil_div({m}, {rows}) * ceil_div({n}, {columns}))"
        features += [count, f"{count} * 64 // ceil_div({count}, {SMS})"]
        if rows == columns:
            features += [f"{k} * 16 // {count}", f"{k} * {count} // 64"]
    return [f"min({feature}, {LARGEST_FEATURE})" for feature in features]


def _first_nonzero(first: str, second: str) -> str:
    return f"({first} + (1 - min({first}, 1)) * {second})"


def fit_tree(kind: Kind, dims: Ints, choices: list[Choice], nearest_is_right: list[bool]) -> Tree:
    """A leaf names a choice, or defers to the table's nearest row if that is right more often."""
    classes = [choice for choice, _ in Counter(choices).most_common(MOST_CLASSES)]
    numbers = {choice: number for number, choice in enumerate(classes)}
    labels = np.array([numbers.get(choice, len(classes)) for choice in choices])
    features = feature_matrix(features_of(kind), dims).astype(np.float32)
    fitted = DecisionTreeClassifier(min_samples_split=4, random_state=0)
    nodes = fitted.fit(features, labels).tree_
    by_class = nodes.value[:, 0, : len(classes)]
    winners = by_class.argmax(axis=1).tolist()
    by_winner = (by_class.max(axis=1) * nodes.n_node_samples).round().tolist()
    by_nearest = np.bincount(fitted.apply(features), nearest_is_right, nodes.node_count).tolist()
    below, above = nodes.children_left.tolist(), nodes.children_right.tolist()
    tested, thresholds = nodes.feature.tolist(), nodes.threshold.tolist()

    best: dict[int, tuple[float, Tree]] = {}
    for node in reversed(range(nodes.node_count)):  # children come after their parents
        options: list[tuple[float, Tree]] = []
        if below[node] >= 0:
            by_nearest[node] = by_nearest[below[node]] + by_nearest[above[node]]
            (low_score, low), (high_score, high) = best.pop(below[node]), best.pop(above[node])
            split = tested[node], math.floor(thresholds[node]), low, high
            options.append((low_score + high_score, split))
        options.append((by_winner[node] - LEAF_COST, classes[winners[node]]))
        if by_nearest[node]:  # the winner was chosen on these same calls, which flatters it
            options.append((by_nearest[node] + 0.9 - LEAF_COST, NEAREST_ROW))
        best[node] = max(options, key=lambda option: option[0])
    return best[0][1]
