"""A folder with a model's calls and their observed results. docs/python.md gives the format."""

import hashlib
import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tenon import _core
from tenon._case import Case
from tenon._context import Kernel
from tenon._core import Error
from tenon._course import Drift
from tenon._doubt import Doubt, doubt_from
from tenon._findings import AdviceTrial
from tenon._gap import Gap, gap_between
from tenon._progress import advance, stage
from tenon._report import Report
from tenon._side import Observed, Side
from tenon._step import Evidence, NonFinite, Step

FORMAT = 1
MANIFEST = "recording.json"
LARGEST_MANIFEST = 64 << 20


def _paths(folder: Path, index: int) -> tuple[Path, Path]:
    return folder / f"{index:05}.case.safetensors", folder / f"{index:05}.observed.safetensors"


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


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
    digests = {path.name: _digest(path) for path in sorted(folder.iterdir())}
    manifest = {"tenon_recording": FORMAT, "machine": machine, **report.as_dict()}
    text = json.dumps({**manifest, "sha256": digests}, indent=1)
    (folder / MANIFEST).write_text(text, encoding="utf-8")


def read_recording(folder: Path, a: Side | None, settings: dict[str, Any]) -> Report:
    """With a side `a`, each call runs on it afresh. Otherwise the gaps are those recorded."""
    Side("exact", settings).check()  # or a bad setting would pass for damage
    manifest = _read_manifest(folder / MANIFEST)
    try:
        b, machine = str(manifest["b"]), manifest["machine"]
        digests = dict(manifest["sha256"]) if "sha256" in manifest else None
        calls = _Calls(folder, a, b, settings, digests, is_of_gpu=bool(machine.get("gpu")))
        steps = [_step_of(index, entry, calls.fetch) for index, entry in enumerate(manifest["ops"])]
        unrounded, random = _counts(manifest["unrounded"]), _counts(manifest.get("random", {}))
        trials = [AdviceTrial(str(t["line"]), _gap_of(t["gap"])) for t in manifest["trials"]]
        notes = [f"Recorded with {_pairs(machine)}.", *map(str, manifest["notes"])]
        recorded_a = str(manifest["a"])
        gap = None if manifest["gap"] is None else _gap_of(manifest["gap"])
        non_finite = {k: _non_finite_of(v) for k, v in manifest.get("non_finite", {}).items()}
        drift = _drift_of(manifest["drift"]) if manifest.get("drift") else None
        if digests is not None and len(digests) != 2 * sum(step.covered for step in steps):
            raise ValueError("it lists other calls than were recorded")
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise Error(f"{folder / MANIFEST} is damaged: {error!r}") from None
    with stage(f"reading {folder.name}"):
        steps = [calls.examined(step) for step in steps]
        notes += _first_few(calls.damage)
        if a is None:
            return Report(
                recorded_a, b, gap, steps, unrounded, trials, notes, random, non_finite, drift=drift
            )
        non_finite.pop("a", None)
        if not all(step.covered for step in steps):
            notes.append(
                "Without a side a, the report has the gaps that were recorded, of every op."
            )
        return Report(str(a), b, None, steps, unrounded, [], notes, {}, non_finite)


@dataclass
class _Calls:
    """The files of a recording's calls."""

    folder: Path
    a: Side | None
    b: str
    settings: dict[str, Any]
    digests: dict[str, str] | None
    """The first recordings have none, so only the form of their files can be checked."""
    is_of_gpu: bool

    def __post_init__(self) -> None:
        self.damage: list[str] = []

    def fetch(self, step: Step) -> Evidence:
        for path in _paths(self.folder, step.index):
            if not path.is_file():
                raise Error(f"{path} is missing")
            if self.digests is not None and self.digests.get(path.name) != _digest(path):
                raise Error(f"{path} is not the file that was recorded")
        case, observed = read_call(self.folder, step.index, self.b, self.settings)
        if self.digests is None:
            _check_form(step, case, observed)
        return Evidence(case, self.a, observed)

    def examined(self, step: Step) -> Step:
        advance(f"{step.op} in {step.place}")
        unmeasured = replace(step, added=None, inherited=None, total=None)
        if not step.covered:
            return step if self.a is None else replace(unmeasured, doubt=Doubt.LACKING)
        try:
            case, _, observed = self.fetch(step)
        except (Error, OSError) as error:
            self.damage.append(f"Call {step.index} is damaged: {error}.")
            return replace(unmeasured, doubt=Doubt.DAMAGED)
        if self.a is None:
            return step
        assert isinstance(observed, Observed)
        kernels: list[Kernel] = []
        ours, theirs = case.run(self.a, kernels.append), observed.results
        pairs = [(ours[name], theirs[name]) for name in ours if name in theirs]
        if not pairs:
            return replace(unmeasured, doubt=Doubt.UNCOMPARED)
        # A simulation needs no doubt of its assumed plans beside a GPU, or beside another's record.
        is_simulation = self.a.device.startswith("sim:") and step.fidelity != "observed"
        labels = step.fidelity, *(kernel.fidelity for kernel in kernels)
        doubt = doubt_from(*labels, is_checked=self.is_of_gpu or is_simulation)
        if step.doubt in (Doubt.RECURRENT, Doubt.COMPILED):
            doubt = step.doubt
        return replace(unmeasured, added=gap_between(pairs), doubt=doubt)


def _check_form(step: Step, case: Case, observed: Observed) -> None:
    """That the results are such as the case gives, and as many as the call had."""
    ours, theirs = case.run(), observed.results
    if "0" not in theirs or not theirs.keys() <= ours.keys():
        raise Error(f"its results are named {list(theirs)}, not {list(ours)}")
    if (theirs["0"].shape, theirs["0"].dtype) != (ours["0"].shape, ours["0"].dtype):
        raise Error(f"its result is not of the shape and dtype that its case of {case.op} gives")
    if step.added and 0 < step.added.elements < math.prod(theirs["0"].shape):
        raise Error("its files are those of another call")


def _first_few(damage: list[str], most: int = 3) -> list[str]:
    others = len(damage) - most
    return damage[:most] + [f"Calls damaged beside these: {others}."] * (others > 0)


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


def _drift_of(entry: dict[str, Any]) -> Drift:
    return Drift([abs(float(gap)) for gap in entry["gaps"]])


def _counts(entry: dict[str, Any]) -> dict[str, int]:
    return {str(op): int(count) for op, count in entry.items()}


def _non_finite_of(entry: dict[str, Any]) -> NonFinite:
    return NonFinite(int(entry.get("nans", 0)), int(entry.get("infinities", 0)))


def _step_of(index: int, entry: dict[str, Any], fetch: Callable[[Step], Evidence]) -> Step:
    if entry["index"] != index:
        raise ValueError(f"call {index} is missing")
    kinds = {"module": str, "op": str, "inputs": str, "fidelity": str}
    kinds |= {"backward": bool, "covered": bool, "work": int}  # type: ignore[dict-item]
    facts: dict[str, Any] = {name: kind(entry[name]) for name, kind in kinds.items()}
    for name in ("added", "inherited", "total"):
        facts[name] = None if entry[name] is None else _gap_of(entry[name])
    facts["non_finite"] = _non_finite_of(entry.get("non_finite", {}))
    return Step(index, **facts, doubt=_doubt_of(entry), _fetch=fetch)


def _doubt_of(entry: dict[str, Any]) -> Doubt | None:
    if "doubt" in entry:
        return None if entry["doubt"] is None else Doubt(entry["doubt"])
    is_lacking = not entry["covered"] and entry["fidelity"] != "observed"
    doubt = doubt_from(None if is_lacking else entry["fidelity"])
    return doubt or (Doubt.UNCOMPARED if entry["added"] is None else None)
