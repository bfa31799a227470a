"""The files that only their makers can read: NumPy's .npz, and what `torch.save` writes."""

import json
import os
import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

from tenon._core import Error

FOREIGN_SUFFIXES = (".pt", ".pth", ".npz")
ZIP_MAGIC, OLD_TORCH_MAGIC = b"PK\x03\x04", b"\x80\x02\x8a\x0a"
TORCH_INDEX_SUFFIX = ".bin.index.json"
WEIGHTS_NAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def foreign_file(path: Path) -> Path | None:
    """`path`, or the weights in that folder, unless it is for the library to read or refuse."""
    if os.path.isdir(path):
        path = next((path / name for name in WEIGHTS_NAMES if os.path.exists(path / name)), path)
    if path.name.lower().endswith((*FOREIGN_SUFFIXES, TORCH_INDEX_SUFFIX)):
        return path
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        return path if file.read(4) in (ZIP_MAGIC, OLD_TORCH_MAGIC) else None


def read_foreign(path: Path) -> Any:
    """Arrays and plain values, nested as they were saved. An array that cannot be read is there as
    its exception."""
    try:
        if path.name.lower().endswith(TORCH_INDEX_SUFFIX):
            return _read_shards(path)
        return _read_npz(path) if _is_npz(path) else _read_torch(path)
    except Error:
        raise
    except Exception as error:  # a damaged archive fails in many ways
        raise Error(f"cannot read {path}: {error}") from error


def _is_npz(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return path.suffix.lower() == ".npz"
    with zipfile.ZipFile(path) as archive:
        return not any(name.endswith("/data.pkl") for name in archive.namelist())


def _read_npz(path: Path) -> dict[str, Any]:
    import numpy

    arrays: dict[str, Any] = {}
    with path.open("rb") as file, numpy.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError as error:  # such as an array of objects, which is a pickle
                arrays[name] = error
    return arrays


def _read_torch(path: Path) -> Any:
    try:
        import torch
    except ImportError:
        raise Error(f"cannot read {path} without PyTorch") from None
    try:
        # Given a name, PyTorch would go by its suffix. It warns about tensors that we leave out.
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise Error(f"cannot read {path}: it holds more than tensors, or is damaged") from error
    except Exception as error:
        raise Error(f"cannot read {path}: {error}") from error


def _read_shards(index: Path) -> dict[str, Any]:
    """Follows the same rules as files/shards.c."""
    weight_map = json.loads(index.read_bytes()).get("weight_map")
    if not isinstance(weight_map, dict):
        raise ValueError("it has no 'weight_map'")
    tensors: dict[str, Any] = {}
    for name, shard in weight_map.items():
        if "/" in shard:
            raise ValueError(f"the shard {shard!r} does not lie beside the index")
        if name not in tensors:
            content = _read_torch(index.parent / shard)
            tensors |= {k: v for k, v in content.items() if weight_map.get(k, shard) == shard}
        if name not in tensors:
            raise ValueError(f"the shard {shard!r} has no tensor named {name!r}")
    return tensors
