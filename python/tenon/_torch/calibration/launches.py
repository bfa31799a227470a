"""The kernels that PyTorch calls launch on a GPU, as its profiler reports them."""

import json
import tempfile
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch

MARK = "tenon call "


class Launch(NamedTuple):
    name: str  # demangled and whole, with its template arguments
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int = 0


def launches_of_each(calls: Iterable[Callable[[], object]]) -> list[list[Launch]]:
    """Makes each call once, and returns its kernels in order, PyTorch's own included.

    Starting the profiler is slow, so give it many calls at a time.
    """
    kinds = torch.profiler.ProfilerActivity
    count = 0
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("ignore", ".*Profiler clears events")  # there is only one cycle
        profile = stack.enter_context(torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA]))
        for call in calls:
            with torch.profiler.record_function(f"{MARK}{count}"):
                call()
            count += 1
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profile.export_chrome_trace(str(trace))  # only the trace has grids and blocks
        return launches_in_trace(json.loads(trace.read_text())["traceEvents"], count)


def launches_of(call: Callable[[], object]) -> list[Launch]:
    return launches_of_each([call])[0]


def launches_in_trace(events: list[dict[str, Any]], count: int) -> list[list[Launch]]:
    """A kernel belongs to the call during which the host queued it, on whichever thread."""
    kernels = {e["args"]["correlation"]: e for e in events if e.get("cat") == "kernel"}
    on_host = [
        e for e in events if e.get("cat") in ("user_annotation", "cuda_runtime", "cuda_driver")
    ]
    launches: list[list[Launch]] = [[] for _ in range(count)]
    index, end = 0, float("-inf")
    for event in sorted(on_host, key=lambda e: e["ts"]):
        if event["name"].startswith(MARK):
            index, end = int(event["name"].removeprefix(MARK)), event["ts"] + event["dur"]
        elif event["ts"] <= end and (kernel := kernels.pop(event["args"].get("correlation"), None)):
            args = kernel["args"]
            launches[index].append(
                Launch(
                    kernel["name"], tuple(args["grid"]), tuple(args["block"]), args["shared memory"]
                )
            )
    return launches
