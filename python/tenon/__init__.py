"""Tenon reproduces and explains the differences between PyTorch's CPU and GPU results."""

from tenon import ops, testing
from tenon._benchmark import Benchmark
from tenon._calibration import Calibration
from tenon._case import Case
from tenon._context import Context, Kernel, LibraryCall
from tenon._core import Error, Tensor
from tenon._core import version as __version__
from tenon._course import Drift, Flip, Generation
from tenon._entry import bench, calibrate, compare, explain, invariant, portable, record, simulate
from tenon._exchange import tensor
from tenon._explanation import Explanation
from tenon._files import load, save
from tenon._gap import Gap
from tenon._machines import merge_machines
from tenon._report import Report
from tenon._step import Step
from tenon.ops import *  # noqa: F403

__all__ = [
    "Benchmark",
    "Calibration",
    "Case",
    "Context",
    "Drift",
    "Error",
    "Explanation",
    "Flip",
    "Gap",
    "Generation",
    "Kernel",
    "LibraryCall",
    "Report",
    "Step",
    "Tensor",
    "__version__",
    "bench",
    "calibrate",
    "compare",
    "explain",
    "invariant",
    "load",
    "merge_machines",
    "ops",
    "portable",
    "record",
    "save",
    "simulate",
    "tensor",
    "testing",
]
