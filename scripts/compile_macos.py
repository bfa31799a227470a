"""Repeats the commands of an aarch64 build for macOS. The tests are left out: they need glibc.

Usage: compile_macos.py ZIG_FOLDER COMPILE_COMMANDS
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

KEPT = ("-D", "-I", "-isystem", "-std=", "-W", "-ffp-contract", "-fvisibility")


def options_of(command: str) -> list[str]:
    """Those that say what the code means. The optimiser would only take time."""
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    return [word for word in words if word.startswith(KEPT) and word != "-D_GNU_SOURCE"]


def compiles(zig: Path, entry: dict[str, str]) -> bool:
    headers = (zig / "lib/include", zig / "lib/libc/include/any-darwin-any")
    command: list[str | Path] = [zig / "zig", "clang", "--target=arm64-apple-macos13", "-nostdinc"]
    command += [f"-isystem{folder}" for folder in headers]
    command += [*options_of(entry["command"]), "-Wno-enum-float-conversion"]
    command += ["-c", "-o", "-", entry["file"]]
    return subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode == 0


def main(zig: Path, database: Path) -> int:
    tests = Path("tests").resolve()
    entries = [e for e in json.loads(database.read_text()) if tests not in Path(e["file"]).parents]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiled = sum(pool.map(partial(compiles, zig), entries))
    print(f"{compiled} of {len(entries)} sources compile for arm64 macOS.")
    return int(not entries or compiled < len(entries))


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
