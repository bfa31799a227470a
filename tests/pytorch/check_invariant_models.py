"""Checks that within `tenon.invariant()` models have the same bits on a GPU and in its simulator.

FOLDER holds `zoo.py`, which builds and runs the models that its `models.jsonl` lists.
`record` needs an H100, and `check` a CPU.
"""

import argparse
import fnmatch
import importlib
import json
import sys
import time
from pathlib import Path

import tenon


def record(zoo, entry):
    results, modules, _ = zoo.digests(entry, "cuda", tenon.invariant)
    return modules | results


def first_difference(zoo, entry, recorded):
    results, modules, _ = zoo.digests(entry, "cpu", lambda: tenon.invariant("h100"))
    simulated = modules | results
    return next((name for name in recorded if simulated.get(name) != recorded[name]), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("record", "check"))
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("digests", type=Path, help="a folder, with a file for each model")
    parser.add_argument("--only", nargs="+", default=["*"], help="ids; * matches anything")
    options = parser.parse_args()
    sys.path.insert(0, str(options.folder))
    zoo = importlib.import_module("zoo")
    listed = map(json.loads, (options.folder / "models.jsonl").read_text().splitlines())
    entries = [x for x in listed if any(fnmatch.fnmatch(x["id"], each) for each in options.only)]

    failures = 0
    for entry in entries:
        started, path = time.perf_counter(), options.digests / f"{entry['id']}.json"
        try:
            if options.action == "record":
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(record(zoo, entry)))
                complaint = None
            else:
                module = first_difference(zoo, entry, json.loads(path.read_text()))
                complaint = module and f"first differs at {module}"
        except (tenon.Error, FileNotFoundError) as error:
            complaint = str(error)
        failures += complaint is not None
        success = "recorded" if options.action == "record" else "the same bits"
        seconds = time.perf_counter() - started
        print(f"{entry['id']:28} {seconds:5.1f} s  {complaint or success}", flush=True)
    return failures > 0 or not entries


if __name__ == "__main__":
    sys.exit(main())
