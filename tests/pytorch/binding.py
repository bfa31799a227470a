"""Calls Tenon's ops by name on PyTorch tensors, which cross through DLPack."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_void_p, py_object, pythonapi
from pathlib import Path

import torch

BUILD = Path(__file__).parents[2] / "build"


class OpInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("summary", c_char_p), ("result_count", c_int))


class ParamInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("type", c_int))


class Device(ctypes.Structure):
    _fields_ = (("type", c_int), ("index", c_int))


class Ints(ctypes.Structure):
    _fields_ = (("values", POINTER(c_int64)), ("count", c_int))


class Event(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("op", "kernel", "target", "math")),
        ("device", Device),
        ("accumulator", c_int),
        ("fidelity", c_int),
    )


Tracer = ctypes.CFUNCTYPE(None, POINTER(Event), c_void_p)


class TenonError(Exception):
    pass


library = ctypes.CDLL(str(BUILD / "libtenon.so"))
library.tn_last_error.restype = c_char_p
library.tn_fidelity_name.restype = c_char_p
library.tn_op_at.restype = POINTER(OpInfo)
library.tn_op_param.restype = POINTER(ParamInfo)
pythonapi.PyCapsule_GetPointer.restype = c_void_p
pythonapi.PyCapsule_New.restype = py_object
FRESH, USED = c_char_p(b"dltensor"), c_char_p(b"used_dltensor")


def check(status):
    if status:
        raise TenonError(library.tn_last_error().decode())


def until_null(get):
    index = 0
    while item := get(index):
        yield item
        index += 1


OPS = {op.contents.name.decode(): op for op in until_null(library.tn_op_at)}


def param_names(op):
    params = until_null(lambda index: library.tn_op_param(OPS[op], index))
    return [param.contents.name.decode() for param in params]


def borrow(tensor):
    capsule = py_object(torch.utils.dlpack.to_dlpack(tensor.detach()))
    handle = c_void_p()
    managed = c_void_p(pythonapi.PyCapsule_GetPointer(capsule, FRESH))
    check(library.tn_from_dlpack_legacy(byref(handle), managed))
    pythonapi.PyCapsule_SetName(capsule, USED)
    return handle


def borrow_as(tensor, device_name):
    """A CPU tensor's memory as that of a simulated GPU. The caller keeps the tensor alive."""
    handle, device, dtype = c_void_p(), Device(), c_int()
    check(library.tn_device_parse(byref(device), device_name.encode()))
    check(library.tn_dtype_parse(byref(dtype), str(tensor.dtype).encode()))
    lists = [Ints((c_int64 * len(v))(*v), len(v)) for v in (tensor.shape, tensor.stride())]
    data = c_void_p(tensor.data_ptr())
    check(library.tn_wrap(byref(handle), data, *lists, dtype, device, None, None))
    return handle


def set_argument(call, name, value, simulated):
    if torch.is_tensor(value):
        handle = borrow_as(value, simulated) if simulated else borrow(value)
        status = library.tn_call_set_tensor(call, name.encode(), handle)
        library.tn_tensor_release(handle)
        check(status)
    elif name in ("tensors", "params") or (name == "indices" and isinstance(value, list | tuple)):
        for index, tensor in enumerate(value):
            if tensor is not None:
                set_argument(call, f"{name}.{index}", tensor, simulated)
    else:
        text = str(list(value) if isinstance(value, tuple) else value)
        check(library.tn_call_set(call, name.encode(), text.encode()))


def take_result(address):
    if not address:
        return None
    managed = c_void_p()
    check(library.tn_to_dlpack_legacy(byref(managed), c_void_p(address)))
    library.tn_tensor_release(c_void_p(address))
    return torch.utils.dlpack.from_dlpack(pythonapi.PyCapsule_New(managed, FRESH, None))


def run(op, arguments, simulated=None, tracer=None, **settings):
    """Returns the list of results, with None for those that are masked out."""
    call, context = c_void_p(), c_void_p()
    results = (c_void_p * OPS[op].contents.result_count)()
    try:
        check(library.tn_context_create(byref(context)))
        check(library.tn_context_set_tracer(context, tracer, None))
        for name, value in settings.items():
            check(library.tn_context_set(context, name.encode(), str(value).encode()))
        check(library.tn_call_create(byref(call), op.encode()))
        for name, value in arguments.items():
            set_argument(call, name, value, simulated)
        check(library.tn_call_run(context, results, call))
    finally:
        library.tn_call_release(call)
        library.tn_context_release(context)
    return [take_result(address) for address in results]


def run_labelled(op, arguments, **options):
    """Returns the results, and the weakest fidelity among the kernels."""
    levels = []
    tracer = Tracer(lambda event, _: levels.append(event.contents.fidelity))
    results = run(op, arguments, tracer=tracer, **options)
    return results, library.tn_fidelity_name(min(levels, default=0)).decode()
