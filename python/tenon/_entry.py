"""The front doors, which tell from their arguments what is asked. PyTorch is imported late."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from tenon._bench_functions import bench_functions
from tenon._benchmark import Benchmark, Meter
from tenon._calibration import Calibration
from tenon._case import Case, as_side
from tenon._core import Error
from tenon._exchange import borrow, is_array, is_torch
from tenon._explanation import Explanation
from tenon._files import PathLike, load, load_one, names_a_file
from tenon._op import OPS, Op, find_op
from tenon._recording import read_recording
from tenon._report import Report
from tenon._side import Observed, Side, names_a_machine, simulated_device
from tenon._structure import leaves_of


def explain(
    subject: Callable[..., Any] | Case | PathLike,
    /,
    *args: Any,
    a: Any = None,
    b: Any = None,
    settings: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Any:
    """Says why `subject(*args, **kwargs)` differs between two sides.

    One op gets an Explanation: a PyTorch function, one of Tenon's ops or its name, or a case. A
    module, a longer function or a recording's folder gets a Report.

    A side is a device with its settings, such as "sim:a100,matmul_tf32=true", or a machine file;
    for one op it can also be observed results, or a file of them. By default `a` is PyTorch on the
    CPU and `b` a simulated H100.

    `settings` go to both. An argument may be a file that holds one tensor.
    """
    settings = dict(settings or {})
    if isinstance(subject, os.PathLike) or (isinstance(subject, str) and _is_path(subject)):
        if args or kwargs:
            raise TypeError(f"{subject} holds its own arguments")
        return _explain_stored(Path(subject), a, b, settings)
    if isinstance(subject, Case):
        return subject.having(**settings).explain(a, b)
    args = tuple(map(_loaded, args))
    kwargs = {name: _loaded(value) for name, value in kwargs.items()}
    if isinstance(subject, str | Op):
        op = find_op(subject) if isinstance(subject, str) else subject
        arguments = {name: _as_if_fresh(value) for name, value in op.bind(args, kwargs).items()}
        return Case(op.__name__, arguments, settings).explain(a, b)
    from tenon._torch.explaining.explain import explain_function
    from tenon._torch.subjects.subject import Subject

    sides = as_side("cpu" if a is None else a), as_side("sim:h100" if b is None else b)
    return explain_function(Subject.of(subject, args, kwargs), *sides, settings)


def _is_path(word: str) -> bool:
    return word not in OPS and (os.path.exists(word) or "." in word or os.sep in word)


def _loaded(value: Any) -> Any:
    return _as_if_fresh(load_one(value), copies=True) if names_a_file(value) else value


def _as_if_fresh(value: Any, copies: bool = False) -> Any:
    """Where NumPy or a file happens to have put an array says nothing of its place on a GPU."""
    if not is_array(value) or is_torch(value) or (borrow(value) is value and not copies):
        return value
    tensor = borrow(value)
    return OPS["to"](tensor, tensor.dtype)


def _explain_stored(path: Path, a: Any, b: Any, settings: dict[str, Any]) -> Explanation | Report:
    if not path.is_dir():
        return Case.load(path, **settings).explain(a, b)
    if b is not None or not (a is None or isinstance(a, str) or names_a_machine(a)):
        raise Error("a recording is side b; only side a can be chosen, as a device")
    return read_recording(path, None if a is None else Side.parse(a), settings)


def compare(
    run_a: Any,
    run_b: Any,
    /,
    on: PathLike = "cpu",
    *,
    settings: Mapping[str, Any] | None = None,
) -> Report:
    """Says why two runs differ on one side: `compare(lambda: model(x)[:1], lambda: model(x[:1]))`.

    A run is a function of no arguments, a recording's folder, or saved results: tensors, or a file
    of them. Functions run `on` a device with its settings, such as "cuda" or "sim:h100".
    """
    from tenon._torch.comparing.compare import Source, compare_runs
    from tenon._torch.subjects.subject import Subject

    def source_of(run: Any) -> Source:
        if callable(run):
            return Subject.of(run, (), {})
        if not isinstance(run, str | os.PathLike):
            if tensors := {k: borrow(x) for k, x in leaves_of(run).items() if is_array(x)}:
                return Observed("the results given", tensors)
            raise TypeError(f"a run is a function, a path or tensors, not {type(run).__name__}")
        return Path(run) if os.path.isdir(run) else Observed(os.fspath(run), load(run))

    side = Side.parse(on).having(**settings or {})
    side.check()
    return compare_runs(source_of(run_a), source_of(run_b), side)


def simulate(gpu: PathLike = "h100", /, **settings: Any) -> AbstractContextManager[Any]:
    """Within this block, PyTorch's ops on CPU tensors have the arithmetic of that GPU.

    The GPU is a name, or a machine file that `calibrate` wrote.

    PyTorch's own flags count, as they would there, unless `settings` say otherwise. The block's
    value counts the calls by label, and those that Tenon lacks; they also get a warning.
    """
    from tenon._torch.blocks.takeover import Takeover

    return Takeover(Side(simulated_device(gpu), settings))


def portable(*, strict: bool = True, **settings: Any) -> AbstractContextManager[Any]:
    """Within this block, PyTorch's ops have the same bits on every CPU and GPU, in every batch.

    A call that Tenon cannot make portable raises Error. With `strict=False` PyTorch runs it, with
    its device's bits; the block's value then counts such calls, and they get a warning.
    """
    from tenon._torch.blocks.takeover import Takeover

    return Takeover(Side("cpu", {**settings, "profile": "portable"}), strict=strict)


def invariant(
    gpu: PathLike | None = None, /, *, strict: bool = True, **settings: Any
) -> AbstractContextManager[Any]:
    """Within this block, a token's bits do not depend on its batch, its padding or a cache.

    Matmuls and attention run on tensor cores, so the bits are those of one generation of GPU. With
    no `gpu`, the block takes CUDA tensors. With a name such as "h100", or a machine file, it takes
    CPU tensors and gives that GPU's bits. `strict` is as in `portable`.
    """
    from tenon._torch.blocks.takeover import Takeover

    device = "cpu" if gpu is None else simulated_device(gpu)
    return Takeover(Side(device, {**settings, "profile": "invariant"}), strict=strict)


def record(
    subject: Callable[..., Any],
    /,
    *args: Any,
    folder: PathLike | None = None,
    b: str = "cuda",
    settings: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Report:
    """`record(model, x, folder)` saves each call that rounds, with PyTorch's result on the GPU.

    `explain(folder)` then gives the same report on any machine. The folder must be new or empty.
    """
    args, target = _split_target(args, folder, "record needs a folder")
    from tenon._torch.explaining.explain import record_function
    from tenon._torch.subjects.subject import Subject

    kwargs = {name: _loaded(value) for name, value in kwargs.items()}
    inputs = Subject.of(subject, tuple(map(_loaded, args)), kwargs)
    return record_function(inputs, target, Side.parse(b), dict(settings or {}))


def calibrate(
    subject: Callable[..., Any],
    /,
    *args: Any,
    path: PathLike | None = None,
    on: PathLike = "cuda",
    **kwargs: Any,
) -> Calibration:
    """`calibrate(model, x, "my-gpu.tenon")` writes a machine file for the GPU that it runs on.

    It runs the model once, and finds the plan of each call of cuBLAS and cuDNN from random probes
    of the same shapes. `simulate("my-gpu.tenon")` then has that GPU's bits on any machine. The file
    holds shapes and plans, and none of the model's data. The result lists the calls.
    """
    args, target = _split_target(args, path, "calibrate needs the path of a machine file")
    from tenon._torch.calibration.calibrate import calibrate_function
    from tenon._torch.subjects.subject import Subject

    kwargs = {name: _loaded(value) for name, value in kwargs.items()}
    inputs = Subject.of(subject, tuple(map(_loaded, args)), kwargs)
    return calibrate_function(inputs, target, Side.parse(on))


def bench(
    subject: Mapping[str, Callable[..., Any]] | Callable[..., Any],
    /,
    *args: Any,
    reference: str | Callable[..., Any] | None = None,
    seconds: float | None = None,
    cache: str | None = None,
    **kwargs: Any,
) -> Benchmark:
    """Times named functions against each other, or finds where a model's time goes.

    `bench({"mine": kernel, "torch": F.softmax}, x, dim=1)` lets the functions take turns, and gives
    each one's error and share of the ceiling. The true result is that of `reference`: one of the
    names, the name of an op, or a PyTorch function. By default it is Tenon's or PyTorch's own.

    `bench(model, x)` ranks the model's distinct calls by their total time, and tries each in TF32,
    bfloat16 and FP8.

    Each row is sampled for `seconds`, with a "cold" or a "warm" `cache`. The defaults are 0.5 and
    cold for functions, and 0.05 and warm for a model.
    """
    if isinstance(subject, Op):
        subject = {subject.__name__: subject}
    if isinstance(subject, Mapping):
        meter = Meter(0.5 if seconds is None else seconds, cache or "cold")
        return bench_functions(meter, subject, args, kwargs, reference)
    if reference is not None:
        raise TypeError("a reference is for a dict of functions; a model's calls are their own")
    if not callable(subject):
        raise TypeError(f"expected a dict of functions or a model, not {type(subject).__name__}")
    meter = Meter(0.05 if seconds is None else seconds, cache or "warm")
    from tenon._torch.benchmarking.model import bench_model
    from tenon._torch.subjects.subject import Subject

    return bench_model(meter, Subject.of(subject, args, kwargs))


def _split_target(
    args: tuple[Any, ...], target: PathLike | None, need: str
) -> tuple[tuple[Any, ...], Path]:
    """Unless it is given by name, the path to write to follows the model's arguments."""
    if target is not None:
        return args, Path(target)
    if not args or not isinstance(args[-1], str | os.PathLike):
        raise TypeError(f"{need}, after the model's arguments")
    return args[:-1], Path(args[-1])
