"""Measures this GPU's approximate instructions, in the formats that fit_special_unit.py reads.

It needs nvcc, and writes measurements.xz, logarithms.xz, tangents.xz and sines.xz into a folder.
"""

import argparse
import lzma
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fit_special_unit import OFFSET_BITS, TANH_SEGMENTS, correctly_rounded
from numpy.typing import NDArray

# The GPU multiplies an angle by this, rounding towards zero, and truncates the turns to 25 bits.
TURNS_PER_RADIAN = float(np.float32(1 / (2 * np.pi)))


def measure(program: Path, folder: Path) -> None:
    def bits_of(instruction: str, arguments: NDArray[np.floating]) -> NDArray[np.int32]:
        given = arguments.astype(np.float32).tobytes()
        return np.frombuffer(subprocess.check_output([program, instruction], input=given), np.int32)

    def save(name: str, values: NDArray[np.integer]) -> None:
        (folder / f"{name}.xz").write_bytes(lzma.compress(values.tobytes(), preset=1))

    def save_steps(name: str, bits: NDArray[np.int32]) -> None:
        save(name, np.diff(bits, prepend=np.int32(0)))

    f = np.arange(1 << 23) / (1 << 23)
    rows = ("ex2", f), ("rcp", 1 + f), ("rsqrt", 1 + f), ("rsqrt", 2 + 2 * f)
    errors = np.stack([bits_of(*row) for row in rows]) - correctly_rounded()
    save("measurements", errors.astype(np.int8))
    save_steps("logarithms", bits_of("lg2", 1 + f))
    binades = [
        np.linspace(2.0**exponent, 2.0 ** (exponent + 1), count << OFFSET_BITS, endpoint=False)
        for exponent, count in TANH_SEGMENTS.items()
    ]
    save_steps("tangents", bits_of("tanh", np.concatenate(binades)))
    # A float lies within a third of a position from the middle of each.
    save_steps("sines", bits_of("sin", (f + 2**-24) / 4 / TURNS_PER_RADIAN))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        program, source = Path(scratch, "measure"), Path(__file__).with_suffix(".cu")
        subprocess.run(["nvcc", "-arch=native", "-o", program, source], check=True)
        measure(program, folder)


if __name__ == "__main__":
    main()
