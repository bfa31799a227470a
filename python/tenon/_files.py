"""Files of tensors: safetensors and .npy through the library, .npz and .pt through their makers."""

import os
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from tenon import _core
from tenon._core import Error, Tensor
from tenon._exchange import Array, borrow, is_array

PathLike: TypeAlias = str | os.PathLike[str]

TORCH_SUFFIXES = (".pt", ".pth")
FOREIGN_SUFFIXES = (*TORCH_SUFFIXES, ".npz")


def split_reference(reference: PathLike) -> tuple[Path, str | None]:
    """`file:NAME` chooses one of a file's tensors."""
    text = os.fspath(reference)
    path, colon, name = text.rpartition(":")
    return (Path(path), name) if colon and not Path(text).exists() else (Path(text), None)


def names_a_file(value: object) -> bool:
    suffixes = (*FOREIGN_SUFFIXES, ".npy", ".safetensors")
    return isinstance(value, os.PathLike) or (
        isinstance(value, str) and split_reference(value)[0].suffix.lower() in suffixes
    )


def load(reference: PathLike) -> dict[str, Tensor]:
    """The tensors of a safetensors, `.npy`, `.npz` or `.pt` file. `file:NAME` gives just that one.

    Those without names are "0", "1" and so on; nested ones are named "outer.inner". No code in a
    file is run.
    """
    path, name = split_reference(reference)
    if path.suffix.lower() in FOREIGN_SUFFIXES:
        content = _read_npz(path) if path.suffix.lower() == ".npz" else _read_pt(path)
        tensors = dict(named_tensors(content))
    else:
        tensors = _core.load(os.fsencode(path))
    if not tensors:
        raise Error(f"{path} holds no tensor")
    if name is not None and name not in tensors:
        raise Error(f"{path} has no tensor '{name}', but {', '.join(map(repr, tensors))}")
    return tensors if name is None else {name: tensors[name]}


def load_one(reference: PathLike) -> Tensor:
    first, *others = load(reference).values()
    if others:
        raise Error(f"{reference} holds several tensors; choose one with {reference}:NAME")
    return first


def save(path: PathLike, tensors: Array | Mapping[str, Array]) -> None:
    """Writes `.npy` where the path ends so, and otherwise safetensors: whole or not at all."""
    if Path(path).suffix.lower() in FOREIGN_SUFFIXES:
        raise Error(f"cannot write {path}: only safetensors and .npy files are written")
    _core.save(os.fsencode(path), dict(named_tensors(tensors)), {})


def named_tensors(content: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    if is_array(content):
        yield name or "0", borrow(content)
    elif isinstance(content, Mapping | list | tuple):
        for key, item in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from named_tensors(item, f"{name}.{key}" if name else str(key))


def _read_npz(path: Path) -> Any:
    import numpy

    try:
        with numpy.load(path, allow_pickle=False) as archive:
            return {name: value for name, value in archive.items() if value.dtype.kind in "biuf"}
    except Exception as error:  # a damaged archive fails in many ways
        raise Error(f"cannot read {path}: {error}") from error


def _read_pt(path: Path) -> Any:
    try:
        import torch
    except ImportError:
        raise Error(f"cannot read {path} without PyTorch") from None
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise Error(f"cannot read {path}: it holds more than tensors, or is damaged") from error
    except Exception as error:
        raise Error(f"cannot read {path}: {error}") from error
