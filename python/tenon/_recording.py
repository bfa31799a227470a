"""A folder with a model's calls and their observed results. docs/python.md gives the format."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from tenon import _core
from tenon._case import Case
from tenon._core import Error
from tenon._gap import Gap, gap_between
from tenon._progress import advance, stage
from tenon._report import Report, Trial
from tenon._side import Observed, Side
from tenon._step import Evidence, Step

FORMAT = 1
MANIFEST = "recording.json"
LARGEST_MANIFEST = 64 << 20


def _paths(folder: Path, index: int) -> tuple[Path, Path]:
    return folder / f"{index:05}.case.safetensors", folder / f"{index:05}.observed.safetensors"


def write_call(folder: Path, index: int, case: Case, observed: Observed) -> None:
    case_path, observed_path = _paths(folder, index)
    case.save(case_path)
    _core.save(os.fsencode(observed_path), observed.results, {})


def read_call(
    folder: Path, index: int, name: str, settings: dict[str, Any]
) -> tuple[Case, Observed]:
    case_path, observed_path = _paths(folder, index)
    return Case.load(case_path, **settings), Observed(name, _core.load(os.fsencode(observed_path)))


def write_manifest(folder: Path, report: Report, machine: dict[str, Any]) -> None:
    manifest = {"tenon_recording": FORMAT, "machine": machine, **report.as_dict()}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def read_recording(folder: Path, a: Side | None, settings: dict[str, Any]) -> Report:
    """With a side `a`, each call runs on it afresh. Otherwise the gaps are those recorded."""
    manifest = _read_manifest(folder / MANIFEST)

    def fetch(step: Step) -> Evidence:
        case, observed = read_call(folder, step.index, b, settings)
        return Evidence(case, a, observed)

    try:
        b = str(manifest["b"])
        steps = [_step_of(index, entry, fetch) for index, entry in enumerate(manifest["ops"])]
        unrounded = {str(op): int(count) for op, count in manifest["unrounded"].items()}
        trials = [Trial(str(t["line"]), _gap_of(t["gap"])) for t in manifest["trials"]]
        notes = [f"Recorded with {_pairs(manifest['machine'])}.", *map(str, manifest["notes"])]
        recorded_a, gap = str(manifest["a"]), _gap_of(manifest["gap"])
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise Error(f"{folder / MANIFEST} is damaged: {error!r}") from None
    with stage(f"reading {folder.name}"):
        if a is None:
            return Report(recorded_a, b, gap, steps, unrounded, trials, notes)
        return Report(str(a), b, None, [_rerun(step, a) for step in steps], unrounded, [], notes)


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_MANIFEST:
            raise ValueError(f"it is larger than {LARGEST_MANIFEST >> 20} MiB")
        manifest = json.loads(path.read_bytes())
    except (OSError, RecursionError, ValueError) as error:
        raise Error(f"{path.parent} is no recording: cannot read {path.name}: {error}") from None
    version = manifest.get("tenon_recording") if isinstance(manifest, dict) else None
    if version != FORMAT:
        raise Error(f"{path} is of format {version!r}; Tenon {_core.version} reads {FORMAT}")
    return dict(manifest)


def _pairs(facts: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)


def _gap_of(entry: dict[str, Any]) -> Gap:
    counts = int(entry["elements"]), int(entry["differing"])
    return Gap(*counts, abs(float(entry["relative"])), abs(float(entry["largest"])))


def _step_of(index: int, entry: dict[str, Any], fetch: Any) -> Step:
    kinds = {"module": str, "op": str, "inputs": str, "fidelity": str}
    kinds |= {"backward": bool, "covered": bool, "work": int}  # type: ignore[dict-item]
    facts: dict[str, Any] = {name: kind(entry[name]) for name, kind in kinds.items()}
    for name in ("added", "inherited", "total"):
        facts[name] = None if entry[name] is None else _gap_of(entry[name])
    return Step(index, **facts, _fetch=fetch)


def _rerun(step: Step, a: Side) -> Step:
    advance(f"{step.op} in {step.place}")
    added = None
    if step.covered:
        case, _, observed = step._evidence()
        assert isinstance(observed, Observed)
        ours, theirs = case.run(a), observed.results
        added = gap_between((ours[name], theirs[name]) for name in ours if name in theirs)
    return replace(step, added=added, inherited=None, total=None)
