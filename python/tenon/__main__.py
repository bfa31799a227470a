"""The `tenon` command: the library's own, taught to read .pt and .npz files and recordings."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import tenon
from tenon._files import FOREIGN_SUFFIXES, split_reference

COMMAND = str(Path(__file__).parent / "bin" / "tenon")
EXIT_FAULT, EXIT_BAD_INPUT = 1, 2


def foreign_file_in(word: str) -> str | None:
    """A word may be a file, or NAME=FILE."""
    for candidate in (word, word.partition("=")[2]):
        path = split_reference(candidate)[0]
        if path.suffix.lower() in FOREIGN_SUFFIXES and os.path.isfile(path):
            return candidate
    return None


def run_with_copies(words: list[str], files: dict[int, str]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        for index, file in files.items():
            copy = Path(scratch, f"{index}-{split_reference(file)[0].stem}.safetensors")
            tenon.save(copy, tenon.load(file))
            words[index] = words[index].removesuffix(file) + str(copy)
        return subprocess.run([COMMAND, *words], check=False).returncode


def explain_recording(words: list[str]) -> int:
    parser = argparse.ArgumentParser("tenon explain")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--a", metavar="SIDE")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--html", metavar="FILE")
    options = parser.parse_args(words)
    report = tenon.explain(options.folder, a=options.a)
    if options.html:
        report.save_html(options.html)
    print(json.dumps(report.as_dict(), indent=2) if options.json else report)
    return EXIT_FAULT if report.verdict == "fault" else 0


def main() -> int:
    words = sys.argv[1:]
    outputs = {index + 1 for index, word in enumerate(words) if word in ("-o", "--output")}
    files = {i: f for i, w in enumerate(words) if i not in outputs and (f := foreign_file_in(w))}
    try:
        if (
            len(words) > 1
            and words[0] == "explain"
            and os.path.isfile(f"{words[1]}/recording.json")
        ):
            return explain_recording(words[1:])
        if files:
            return run_with_copies(words, files)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(COMMAND, [COMMAND, *words])
    except (tenon.Error, OSError) as error:
        print(f"tenon: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
