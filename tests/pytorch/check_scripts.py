"""Checks `tenon simulate` against what the scripts in scripts/ printed on a real GPU.

    check_scripts.py --record    on the GPU, writes NAME.h100.txt beside each NAME.py
    check_scripts.py             anywhere, compares the simulation with those files

A script that has no recording fails the check.
"""

import argparse
import difflib
import subprocess
import sys
from pathlib import Path


def output_of(*words):
    return subprocess.run(
        [sys.executable, *words], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def record(script, recording):
    printed = output_of(script)
    if output_of(script) != printed:
        return "printed something else the second time, so it was not recorded"
    recording.write_text(printed)
    return None


def check(script, recording, gpu):
    printed = output_of("-m", "tenon", "simulate", gpu, script)
    if not recording.exists():
        return f"ran, but there is no {recording.name} to compare it with"
    lines = recording.read_text().splitlines(), printed.splitlines()
    return "\n".join(difflib.unified_diff(*lines, recording.name, "simulated", lineterm=""))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scripts", nargs="*", type=Path)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--gpu", default="h100", help="as `tenon simulate` takes it")
    options = parser.parse_args()
    scripts = options.scripts or sorted(Path(__file__).with_name("scripts").glob("*.py"))
    if options.record:
        print("Recording on", output_of("-c", "import torch; print(torch.cuda.get_device_name())"))
    failures = 0
    for script in scripts:
        recording = script.with_suffix(f".{Path(options.gpu).stem}.txt")
        try:
            fault = (
                record(script, recording)
                if options.record
                else check(script, recording, options.gpu)
            )
        except subprocess.CalledProcessError as error:
            fault = f"exited with status {error.returncode}"
        print(f"{script.stem}: {fault or 'ok'}", flush=True)
        failures += bool(fault)
    print(f"{len(scripts) - failures} of {len(scripts)} scripts are ok")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
