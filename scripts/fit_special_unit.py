"""Prints backends/replay/special_unit_tables.c, fitted to measurements of an H100.

The measurements are int8[4][2^23], compressed with xz: the hardware's bits minus the correctly
rounded bits of ex2(f), rcp(1 + f), rsqrt(1 + f) and rsqrt(2 + 2f), for f = i / 2^23. Those of
lg2(1 + f) are a second file, of int32[2^23]: each result's bits minus those of the one before. A
third has such steps for tanh, at 2^17 evenly spaced arguments in each of its segments, and a fourth
for sin, at the 2^23 positions of a quarter turn. The models are in backends/replay/special_unit.h
and special_activations.c. Nothing is printed unless they match every measurement.
measure_special_unit.py writes the files.
"""

import argparse
import itertools
import lzma
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

OFFSET_BITS = 17  # The width of the squarer's input.
DROPPED_COLUMNS = 19  # The squarer forms no partial product of a lower weight than this.
GUARD_BITS = 16  # The sum's bits below the result's last.
START_SHIFT = 14  # A segment's start is a multiple of 2^14 in the sum.
FINE_START_SHIFT = 13  # That of lg2 and sin.
LOG2_DROPPED_BITS = 3  # lg2 keeps the rest of its sum, as far as a float has room.
SINE_DROPPED_BITS = 2
# How many segments tanh has in each binade, by its exponent.
TANH_SEGMENTS = {-8: 1, -7: 1, -6: 1, -5: 2, -4: 2, -3: 4, -2: 4, -1: 4, 0: 8, 1: 16, 2: 8}


class Segment(NamedTuple):
    """A quadratic that matches with any constant term in `constants`."""

    constants: range
    slope: int
    curvature: int


def truncated_square(x: Integers) -> Integers:
    """Sums the partial products that the squarer keeps. It forms each cross term once, doubled."""
    total = np.zeros_like(x)
    for i, j in itertools.combinations_with_replacement(range(OFFSET_BITS), 2):
        column = i + j + (i != j)
        if column >= DROPPED_COLUMNS:
            total += (x >> i & x >> j & 1) << (column - DROPPED_COLUMNS)
    return total


def fit_segment(floors: Integers, ulps: Integers, offsets: Integers, squares: Integers) -> Segment:
    """Tries the integers round the least-squares coefficients."""
    terms = np.stack([np.ones_like(offsets), offsets, squares], axis=1)
    estimate = np.linalg.lstsq(terms.astype(float), floors + ulps / 2)[0]
    for slope_step, curvature_step in itertools.product((0, -1, 1, -2, 2), repeat=2):
        slope, curvature = round(estimate[1]) + slope_step, round(estimate[2]) + curvature_step
        rest = floors - slope * offsets - curvature * squares
        constants = range(int(rest.max()), int((rest + ulps).min()))
        if constants:
            return Segment(constants, slope, curvature)
    raise SystemExit("No quadratic matches a segment.")


def fit_sums(floors: Integers, ulps: Integers, count: int, skip_first: bool) -> list[Segment]:
    offsets = np.arange(len(floors) // count, dtype=np.int64)
    squares = truncated_square(offsets * ((1 << OFFSET_BITS) // len(offsets)))
    segments = []
    for index, row in enumerate(np.arange(len(floors)).reshape(count, -1)):
        first = int(skip_first and index == 0)
        kept = row[first:]
        segments.append(fit_segment(floors[kept], ulps[kept], offsets[first:], squares[first:]))
    return segments


def fit_segments(results: Integers, count: int, skip_first: bool) -> list[Segment]:
    ulps = np.full_like(results, 1 << GUARD_BITS)
    return fit_sums(results << GUARD_BITS, ulps, count, skip_first)


def read_steps(path: Path) -> NDArray[np.float32]:
    steps = np.frombuffer(lzma.decompress(path.read_bytes()), np.int32)
    return np.cumsum(steps, dtype=np.int32).view(np.float32)


def format_truncated(name: str, path: Path, dropped_bits: int, skip_first: bool) -> str:
    """For an instruction that truncates its sum to a float."""
    sums = np.ldexp(read_steps(path), 23 + GUARD_BITS)
    ulps = np.maximum(np.spacing(sums), 1 << dropped_bits)
    segments = fit_sums(sums.astype(np.int64), ulps.astype(np.int64), 64, skip_first)
    return format_table(name, segments, FINE_START_SHIFT)


def format_tanh(path: Path) -> str:
    """The unit truncates each sum to a float."""
    results = read_steps(path)
    exponents = np.repeat(list(TANH_SEGMENTS), list(TANH_SEGMENTS.values()))
    sums = np.ldexp(results, np.repeat(39 - np.minimum(exponents, -1), 1 << OFFSET_BITS))
    floors, ulps = sums.astype(np.int64), np.spacing(sums).astype(np.int64)
    segments = fit_sums(floors, ulps, len(exponents), skip_first=False)
    cells = [f"{{{s.constants[0]:13}, {s.slope:7}, {s.curvature:7}}}," for s in segments]
    rows = ["    " + " ".join(cells[i : i + 2]) for i in range(0, len(cells), 2)]
    return "\n".join(["const TanhSegment special_tanh_segments[] = {", *rows, "};"])


def start_of(segment: Segment, bias: int, shift: int) -> int | None:
    start = (segment.constants[-1] - bias) >> shift
    return start if (start << shift) + bias in segment.constants else None


def format_table(name: str, segments: list[Segment], shift: int = START_SHIFT) -> str:
    """Splits each constant term into a start and the bias that all segments share."""
    for bias in range(1 << shift):
        if all(start_of(segment, bias, shift) is not None for segment in segments):
            break
    else:
        raise SystemExit(f"The segments of {name} share no bias.")
    cells = [f"{{{start_of(s, bias, shift):8}, {s.slope:7}, {s.curvature:4}}}," for s in segments]
    rows = ["    " + " ".join(cells[i : i + 3]) for i in range(0, len(cells), 3)]
    return "\n".join([f"const SpecialTable special_{name}_table = {{{bias}, {{", *rows, "}};"])


def correctly_rounded() -> NDArray[np.int32]:
    f = np.arange(1 << 23) / (1 << 23)
    exact = np.stack([np.exp2(f), 1 / (1 + f), 1 / np.sqrt(1 + f), 1 / np.sqrt(2 + 2 * f)])
    return exact.astype(np.float32).view(np.int32)


def read_results(path: Path) -> Integers:
    """Returns the hardware's bits, less those of 1 for ex2 and of 1/2 for the others."""
    errors = np.frombuffer(lzma.decompress(path.read_bytes()), np.int8).reshape(4, -1)
    origins = np.array([[1], [0.5], [0.5], [0.5]], np.float32)
    return np.asarray(correctly_rounded() - origins.view(np.int32) + errors, np.int64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of the measurements")
    folder = parser.parse_args().folder
    results = read_results(folder / "measurements.xz")
    # The hardware does not interpolate rsqrt(1) or lg2(1).
    if results[2, 0] != 1 << 23:
        raise SystemExit("rsqrt(1) is not 1.")
    tables = [
        format_table("exp2", fit_segments(results[0], 64, skip_first=False)),
        format_table("reciprocal", fit_segments(results[1], 128, skip_first=False)),
        format_table("rsqrt", fit_segments(results[2:].ravel(), 128, skip_first=True)),
        format_truncated("log2", folder / "logarithms.xz", LOG2_DROPPED_BITS, skip_first=True),
        format_truncated("sine", folder / "sines.xz", SINE_DROPPED_BITS, skip_first=False),
        format_tanh(folder / "tangents.xz"),
    ]
    print("/* Generated by scripts/fit_special_unit.py from measurements of an H100. */")
    print('#include "backends/replay/special_activations.h"')
    print('#include "backends/replay/special_unit.h"\n')
    print("/* clang-format off */")
    print("\n\n".join(tables))
    print("/* clang-format on */")


if __name__ == "__main__":
    main()
