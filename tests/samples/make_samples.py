"""Writes the sample files with NumPy, PyTorch and safetensors themselves.

The samples stand for files that users already have, so add to them and never rewrite them.
tenon.npy and tenon.safetensors are Tenon 0.1's own: `tenon run sum input=version1.npy dim=1`.
So is run1.json, from `tenon bench`, and version1.tenon, a machine file of a made-up GPU.
Each tensor here holds [[1, 0, 1], [0, 1, 1]] if it is bool, and [[1, 2, 3], [4, 5, 6]] otherwise.
"""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file  # type: ignore[import-not-found]

HERE = Path(__file__).parent
DTYPES = ["float64", "float32", "float16", "bfloat16", "int64", "int32", "int8", "uint8"]
SIX = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


def write_npy_files() -> None:
    for version in (1, 2, 3):
        with (HERE / f"version{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, SIX, version=(version, 0))
    np.save(HERE / "fortran.npy", np.asfortranarray(SIX))
    np.save(HERE / "big_endian.npy", SIX.astype(">i8"))
    np.save(HERE / "records.npy", np.zeros(2, dtype=[("shape", "<f4"), ("count", "<i4")]))
    np.savez(HERE / "archive.npz", x=SIX)


def write_torch_files() -> None:
    six = torch.from_numpy(SIX)
    tensors = {name: six.to(getattr(torch, name), copy=True) for name in DTYPES}
    tensors["bool"] = torch.tensor([[1, 0, 1], [0, 1, 1]], dtype=torch.bool)
    save_file(tensors, HERE / "torch.safetensors", {"format": "pt"})
    torch.save(six, HERE / "archive.pt")
    torch.save(six, HERE / "pickle.pt", _use_new_zipfile_serialization=False)
    case = {
        "tenon_case": "1",
        "op": "vector_norm",
        "args": json.dumps({"ord": float("inf"), "dim": [1], "keepdim": True, "dtype": None}),
        "flags": json.dumps({"matmul_tf32": True, "cudnn": False}),
        "layout": json.dumps({"input": {"strides": [1, 4], "offset": 3}}),
    }
    save_file({"input": six}, HERE / "case1.safetensors", case)


if __name__ == "__main__":
    write_npy_files()
    write_torch_files()
