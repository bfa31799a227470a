"""The `tenon` command: the library's own, taught PyTorch's files, recordings and scripts."""

import argparse
import json
import os
import signal
import sys
from pathlib import Path

import tenon
from tenon._bench_command import asks_for_pytorch, command_for_pytorch
from tenon._foreign_command import foreign_files_in, run_with_copies
from tenon._script import simulate_script

COMMAND = str(Path(__file__).parent / "bin" / "tenon")
EXIT_FAULT, EXIT_BAD_INPUT = 1, 2
USAGE = """With PyTorch:
  tenon compare REC_A REC_B [--json] [--html FILE]         say why two recorded runs differ
  tenon simulate GPU SCRIPT.py [ARG]...                    run a GPU script with no GPU
"""


def explain_recording(words: list[str]) -> int:
    parser = argparse.ArgumentParser("tenon explain")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--a", metavar="SIDE")
    options = _parse_with_formats(parser, words)
    return _show(tenon.explain(options.folder, a=options.a), options)


def compare_recordings(words: list[str]) -> int:
    parser = argparse.ArgumentParser("tenon compare", description="Says why two runs differ.")
    for name in ("a", "b"):
        parser.add_argument(name, metavar=f"REC_{name.upper()}", help="a folder of tenon.record's")
    options = _parse_with_formats(parser, words)
    return _show(tenon.compare(options.a, options.b), options)


def _parse_with_formats(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--html", metavar="FILE")
    return parser.parse_args(words)


def _show(report: tenon.Report, options: argparse.Namespace) -> int:
    if options.html:
        report.save_html(options.html)
    print(json.dumps(report.as_dict(), indent=2) if options.json else report)
    return EXIT_FAULT if report.verdict == "fault" else 0


def main() -> int:
    words = sys.argv[1:]
    try:
        if (
            len(words) > 1
            and words[0] == "explain"
            and os.path.isfile(f"{words[1]}/recording.json")
        ):
            return explain_recording(words[1:])
        if words[:1] == ["simulate"]:
            return simulate_script(words[1:])
        if words[:1] == ["compare"]:
            return compare_recordings(words[1:])
        command = command_for_pytorch() if asks_for_pytorch(words) else [COMMAND]
        if files := foreign_files_in(words):
            return run_with_copies(command, words, files)
        if words in (["-h"], ["--help"], ["help"]):
            print(USAGE, flush=True)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(command[0], [*command, *words])
    except (tenon.Error, OSError) as error:
        print(f"tenon: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
