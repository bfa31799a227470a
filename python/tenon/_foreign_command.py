"""Running the library's command on files that only Python can read, through safetensors copies."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tenon._files import Contents, load_one, read, save, split_reference
from tenon._foreign_files import foreign_file

EXIT_DIFFERENT, EXIT_TROUBLE = 1, 2
OUTPUT_OPTIONS = ("-o", "--output", "--html")


def foreign_files_in(words: list[str]) -> dict[int, str]:
    """By position, the inputs that the library cannot read. A word may be FILE or NAME=FILE."""
    files = {}
    for index, word in enumerate(words[1:], 1):
        if words[index - 1] in OUTPUT_OPTIONS or word.partition("=")[0] in OUTPUT_OPTIONS:
            continue
        for candidate in filter(None, (word.partition("=")[2], word)):
            path = foreign_file(split_reference(candidate)[0])
            if path and os.path.isfile(path):
                files[index] = candidate
    return files


def run_with_copies(command: list[str], words: list[str], files: dict[int, str]) -> int:
    if words[0] == "diff" and len(words) == 3:
        return _diff(command, words[1], words[2])
    words = words.copy()
    with tempfile.TemporaryDirectory() as scratch:
        for index, file in files.items():
            prefix = words[index].removesuffix(file)
            copy = Path(scratch, f"{index}-{split_reference(file)[0].stem}.safetensors")
            if prefix and not prefix.startswith("-"):
                save(copy, load_one(file))
            else:
                contents = read(file)
                for message in contents.unreadable.values():
                    print(f"tenon: {message}; it is left out", file=sys.stderr)
                save(copy, dict(contents))
            words[index] = prefix + str(copy)
        return subprocess.run([*command, *words], check=False).returncode


def _diff(command: list[str], first: str, second: str) -> int:
    """The command compares the tensors that both files have, and the rest is reported here."""
    a, b = read(first), read(second)
    if len(a.names()) == len(b.names()) == 1:  # lone tensors match whatever their names
        b[a.names()[0]] = b.pop(b.names()[0])
    status = 0
    if shared := [name for name in a if name in b]:
        with tempfile.TemporaryDirectory() as scratch:
            copies = [Path(scratch, "a"), Path(scratch, "b")]
            for copy, side in zip(copies, (a, b), strict=True):
                save(copy, {name: side[name] for name in shared})
            status = subprocess.run([*command, "diff", *copies], check=False).returncode

    uncompared = 0
    in_a, in_b = _all_names(a), _all_names(b)
    for name in in_a | in_b:
        if name not in in_a or name not in in_b:
            finding = f"only in {first if name in in_a else second}"
        elif reason := a.unreadable.get(name) or b.unreadable.get(name):
            finding = f"not compared: {reason}"
            uncompared += 1
        elif (x := _as_text(a, name)) != (y := _as_text(b, name)):
            finding = f"the values differ: {x:.60} and {y:.60}"
        else:
            continue
        print("".join(c if c.isprintable() else "?" for c in f"{name}: {finding}"), flush=True)
        status = status or EXIT_DIFFERENT
    if uncompared:
        print(f"tenon: {uncompared} of the tensors could not be compared", file=sys.stderr)
        return EXIT_TROUBLE
    return status


def _all_names(contents: Contents) -> dict[str, None]:
    return dict.fromkeys([*contents.names(), *contents.other_values])


def _as_text(contents: Contents, name: str) -> str:
    return "a tensor" if name in contents else repr(contents.other_values[name])
