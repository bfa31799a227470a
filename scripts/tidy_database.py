"""Writes a database of the commands that clang-tidy should read, and prints their files."""

import json
import re
import sys
from pathlib import Path


def choose(entries: list[dict[str, str]]) -> list[dict[str, str]]:
    """One command for each C file and value type; of the instruction sets, AVX2's."""
    chosen = {}
    for entry in entries:
        command = entry["command"]
        is_source = entry["file"].endswith(".c") and "cmake_pch" not in entry["file"]
        if is_source and not re.search(r"ISA_NAME=(?!avx2)", command):
            source = entry["file"].removeprefix(entry["directory"])  # each build generates its own
            chosen[(source, *re.findall(r"-DVALUE_\w+", command))] = entry
    return list(chosen.values())


def for_clang(entry: dict[str, str]) -> dict[str, str]:
    """With __SCE__, clang's <immintrin.h> declares only what is enabled: a third of the reading."""
    command = entry["command"].replace(" -mavx2 ", " -mavx2 -D__SCE__ ")
    for_gcc_alone = r" --param=\S+| -include \S+/cmake_pch\.h"
    return {**entry, "command": re.sub(for_gcc_alone, "", command)}


if __name__ == "__main__":
    destination, *sources = map(Path, sys.argv[1:])
    databases = [json.loads(source.read_text()) for source in sources if source.exists()]
    entries = choose([entry for database in reversed(databases) for entry in database])
    destination.write_text(json.dumps([for_clang(entry) for entry in entries]))
    print(*sorted({entry["file"] for entry in entries}), sep="\n")
