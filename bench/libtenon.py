"""As much of Tenon's C API as the benchmark needs, with nothing between it and the clock."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from workloads import Data, Result, Shape, Workload

FLOAT64 = 1
CONTIGUOUS = 0
MAX_RESULTS = 12


class Ints(ctypes.Structure):
    _fields_ = (("values", POINTER(c_int64)), ("count", c_int))


class Device(ctypes.Structure):
    _fields_ = (("type", c_int), ("index", c_int))


class DeviceInfo(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "model", "features")),
        *((name, c_int64) for name in ("memory_bytes", "cache_bytes")),
        ("processors", c_int),
    )


class TenonError(Exception):
    pass


def ints(values: Shape) -> Ints:
    return Ints((c_int64 * len(values))(*values), len(values))


class Library:
    """Owns every handle that it makes, until `release`."""

    def __init__(self, build: Path, device_name: str) -> None:
        self.c = ctypes.CDLL(str(build / "libtenon.so"))
        self.c.tn_last_error.restype = self.c.tn_version.restype = c_char_p
        self.c.tn_tensor_numel.restype = c_int64
        self.owned: list[tuple[str, c_void_p]] = []
        self.device, info = Device(), POINTER(DeviceInfo)()
        self.do("tn_device_parse", byref(self.device), device_name)
        self.do("tn_device_describe", byref(info), self.device)
        self.info = info.contents

    def check(self, status: int) -> None:
        if status:
            raise TenonError(self.c.tn_last_error().decode())

    def do(self, function: str, *arguments: object) -> None:
        encoded = (x.encode() if isinstance(x, str) else x for x in arguments)
        self.check(getattr(self.c, function)(*encoded))

    def make(self, kind: str, function: str, *arguments: object) -> c_void_p:
        """Calls `function`, with the new handle's address in place of the `...`."""
        handle = c_void_p()
        self.do(function, *(byref(handle) if x is ... else x for x in arguments))
        self.owned.append((kind, handle))
        return handle

    def release(self, keep: int = 0) -> None:
        while len(self.owned) > keep:
            kind, handle = self.owned.pop()
            getattr(self.c, f"tn_{kind}_release")(handle)

    def call(self, op: str, **arguments: object) -> c_void_p:
        call = self.make("call", "tn_call_create", ..., op)
        self.do("tn_call_set_device", call, self.device)
        for name, value in arguments.items():
            if isinstance(value, c_void_p):
                self.do("tn_call_set_tensor", call, name, value)
            elif isinstance(value, list):
                for i, entry in enumerate(value):
                    self.do("tn_call_set_tensor", call, f"{name}.{i}", entry)
            elif value is not None:
                text = str(list(value) if isinstance(value, tuple) else value)
                self.do("tn_call_set", call, name, text.lower())
        return call

    def run(self, context: c_void_p | None, call: c_void_p) -> list[c_void_p]:
        """The call's new results."""
        results = (c_void_p * MAX_RESULTS)()
        self.do("tn_call_run", context, results, call)
        handles = [c_void_p(result) for result in results if result]
        self.owned += [("tensor", handle) for handle in handles]
        return handles

    def tensors(self, workload: Workload) -> dict[str, c_void_p]:
        return {
            name: self.tensor(data, seed)
            for seed, (name, data) in enumerate(workload.tensors.items())
        }

    def tensor(self, data: Data | Result, seed: int) -> c_void_p:
        if isinstance(data, Data):
            return self.random(data, seed)
        call = self.call(data.of.op, **data.of.bound_to(self.tensors(data.of)))
        return self.run(None, call)[data.index]

    def random(self, data: Data, seed: int) -> c_void_p:
        """The same numbers in every process. Beyond a million they repeat, which is quicker."""
        order = data.order or tuple(range(len(data.shape)))
        stored = tuple(data.shape[dim] for dim in order)
        dtype = c_int()
        self.do("tn_dtype_parse", byref(dtype), data.dtype)
        tensor = self.make("tensor", "tn_empty", None, ..., ints(stored), dtype, self.device)
        count, kept = self.c.tn_tensor_numel(tensor), len(self.owned)
        period = min(count, 1_000_003)
        draw = self.call("normal", size=period, mean=data.mean, std=data.std, seed=seed)
        if data.between:
            low, high = data.between
            draw = self.call("uniform", size=period, low=low, high=high, seed=seed)
        pattern = self.make("tensor", "tn_call_run", None, ..., draw)
        flat = self.make("tensor", "tn_view", ..., tensor, ints((count,)))
        for start in range(0, count, period):
            part = self.slice(pattern, 0, count - start)
            self.do("tn_copy", None, self.slice(flat, start, start + period), part)
        self.release(kept)
        dims = tuple(order.index(dim) for dim in range(len(order)))
        return self.make("tensor", "tn_permute", ..., tensor, ints(dims))

    def slice(self, vector: c_void_p, start: int, end: int, step: int = 1) -> c_void_p:
        return self.make("tensor", "tn_slice", ..., vector, *map(c_int64, (0, start, end, step)))

    def values(self, tensor: c_void_p, step: int) -> list[float]:
        """Every `step`th element, in row-major order."""
        count = self.c.tn_tensor_numel(tensor)
        flat = self.make("tensor", "tn_reshape", None, ..., tensor, ints((count,)))
        values = (c_double * len(range(0, count, step)))()
        capacity = c_size_t(ctypes.sizeof(values))
        self.do("tn_to_host", None, values, capacity, self.slice(flat, 0, count, step), FLOAT64)
        return list(values)

    def capsule(self, tensor: c_void_p) -> Any:
        """The tensor as DLPack, for one consumer."""
        managed = c_void_p()
        self.do("tn_synchronize", None, self.device)
        self.do("tn_to_dlpack_legacy", byref(managed), tensor)
        ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
        return ctypes.pythonapi.PyCapsule_New(managed, CAPSULE_NAME, None)


CAPSULE_NAME = c_char_p(b"dltensor")
