"""Checks that `tenon run --profile portable` has one digest for each case file in a folder.

Usage: portable_digests.py TENON FOLDER. A way of running that this machine lacks is named, and
left out.
"""

import hashlib
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import cpu_count
from pathlib import Path

WAYS = (
    "--isa scalar --threads 1",
    "--isa avx2 --threads 3",
    "--isa avx2 --threads 16",
    "--isa avx512 --threads 8",
    "--isa neon --threads 3",
    "--device cuda",
)


def run(tenon: str, way: str, *words: str | Path) -> subprocess.CompletedProcess[bytes]:
    command = [tenon, "run", *words, "--profile", "portable", *way.split()]
    return subprocess.run(command, capture_output=True, check=False)


def digest(tenon: str, way: str, case: Path) -> str | None:
    """Of the tensors in the results' file, whose header also says how they came about."""
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.safetensors")
        if run(tenon, way, case, "-o", results).returncode:
            return None
        stored = results.read_bytes()
    return hashlib.sha256(stored[8 + int.from_bytes(stored[:8], "little") :]).hexdigest()


def has_one_digest(tenon: str, ways: list[str], case: Path) -> bool:
    digests = {way: digest(tenon, way, case) for way in ways}
    agree = len(set(digests.values())) == 1 and None not in digests.values()
    if not agree:
        print(f"{case.stem}: {digests}")
    return agree


def main(tenon: str, folder: str) -> int:
    ways = [way for way in WAYS if not run(tenon, way, "sum", "input=[1.0]").returncode]
    cases = sorted(Path(folder).glob("*.safetensors"))
    with ThreadPoolExecutor(cpu_count()) as pool:
        agreeing = sum(pool.map(partial(has_one_digest, tenon, ways), cases))
    print(f"{agreeing} of {len(cases)} have one digest across: {'; '.join(ways)}")
    if absent := [way for way in WAYS if way not in ways]:
        print(f"This machine lacks: {'; '.join(absent)}")
    return int(len(ways) < 2 or not cases or agreeing < len(cases))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
