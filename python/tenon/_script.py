"""`tenon simulate`, which runs a script as Python would, but with a simulated GPU for `cuda`."""

import argparse
import atexit
import builtins
import os
import sys
from collections import Counter
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING

from tenon._imports import after_import
from tenon._side import Side, simulated_device

if TYPE_CHECKING:
    from tenon._torch.fake_cuda.gpu import Gpu

_PACKAGE = str(Path(__file__).parent) + os.sep


def simulate_script(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "tenon simulate",
        usage="%(prog)s GPU SCRIPT [ARGS]",
        description="Runs a Python script whose cuda tensors get a simulated GPU's arithmetic.",
    )
    parser.add_argument("gpu", metavar="GPU", help="h100, a100, ada, v100, b200 or a machine file")
    parser.add_argument("script", metavar="SCRIPT", help="all words after it are the script's")
    options = parser.parse_args(words[:2])
    side = Side(simulated_device(options.gpu))
    side.check()
    source = Path(options.script).read_bytes()

    installed: Gpu | None = None

    def install(_: ModuleType) -> None:
        from tenon._torch.fake_cuda.install import install

        nonlocal installed
        installed = install(side)

    def summarise(process: int) -> None:
        if os.getpid() == process:  # and not one that the script forked
            print(*_summary(side, installed), sep="\n", file=sys.stderr)

    # The script imports PyTorch itself, so that the variables that it sets before then count.
    after_import("torch", install)
    atexit.register(summarise, os.getpid())
    return _run_as_main(options.script, source, words[2:])


def _run_as_main(script: str, source: bytes, arguments: list[str]) -> int:
    """Unlike `runpy`, this leaves `__main__` in place for threads and exit handlers."""
    path = os.path.abspath(script)
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    sys.argv[:] = script, *arguments
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except Exception as error:
        if not sys.flags.dev_mode:
            error.__traceback__ = _without_tenon(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def _without_tenon(traceback: TracebackType | None) -> TracebackType | None:
    """Leaves out this package's frames and its ATen calls, where a GPU's traceback has none."""
    entries = []
    while traceback:
        entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        file = entry.tb_frame.f_code.co_filename
        if not file.startswith(_PACKAGE) and not file.endswith("/torch/_ops.py"):
            traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def _summary(side: Side, gpu: "Gpu | None") -> list[str]:
    if gpu is None or not (gpu.fidelity or gpu.uncovered):
        return [f"tenon: {side} ran no call that rounds"]
    doubts = {
        "unlabelled" if label == "none" else label: ops for label, ops in gpu.unverified.items()
    }
    doubts = {
        label: ops for label, ops in (doubts | {"not simulated": gpu.uncovered}).items() if ops
    }
    counts = [f"{gpu.fidelity['verified']} verified"]
    counts += [f"{ops.total()} {label}" for label, ops in doubts.items()]
    details = [f"  {label}: {_listed(ops)}" for label, ops in doubts.items()]
    return [f"tenon: the calls that round on {side}: {', '.join(counts)}", *details]


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{op} ({count})" for op, count in counts.most_common())
