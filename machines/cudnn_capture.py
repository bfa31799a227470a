"""Learns what cuDNN would launch for a convolution, without running it.

It asks cuDNN's heuristics as PyTorch does (ATen's native/cudnn/Conv_v8.cpp), executes the first
plan that is permitted on a stream that is being captured, and reads the graph's kernel nodes. That
takes about a millisecond. The numbers here are those of cudnn_graph.h and cuda.h.
"""

import ctypes
import functools
import re
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_uint, c_void_p
from typing import Any, NamedTuple

import torch
from tenon._torch.calibration.convolutions import Convolution
from tenon._torch.calibration.launches import Launch

CONVOLUTION, ENGINE, CONFIGURATION, HEURISTICS, PLAN = 1, 2, 3, 4, 5
KNOB, GRAPH, ARGUMENTS, TENSOR = 7, 15, 16, 17
HANDLE, DATA_TYPE, INT64, FLOAT, POINTER, MODE, HEURISTIC_MODE = 0, 1, 3, 4, 6, 7, 8
KNOB_TYPE, NOTE, DESCRIPTOR = 9, 11, 15
TENSOR_CORE, CONVERTS_INPUTS, NONDETERMINISTIC = 0, 1, 4
DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 9}
# Each pass's operation, and its attributes: input, weight, output, windows, alpha and beta.
OPERATIONS = {
    "output": (10, (704, 703, 705, 702, 700, 701)),
    "input_gradient": (12, (710, 709, 711, 708, 706, 707)),
    "weight_gradient": (11, (716, 715, 717, 714, 712, 713)),
}
RELAXED_CAPTURE, KERNEL_NODE, LOG_TRACE = 2, 0, 2
MOST_KNOBS = 16
MEMORY_BYTES = 640 << 20
# cuDNN takes half a second to compile one of these for a shape.
COMPILED_AT_RUN_TIME = re.compile(r"(conv|dgrad|wgrad)\d[dD]_(c1_k1|NCHW_general|shmem_tiling)")

Values = tuple[int, Any]  # cuDNN's type, and a C array
Logger = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_char_p)


class Answer(NamedTuple):
    launches: list[Launch]
    algorithm: str  # as cuBLASLt logs it, if cuDNN called that; or the knobs of a split kernel
    workspace_bytes: int


class KernelNode(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        *((name, c_void_p) for name in ("parameters", "extra", "kernel", "context")),
    )


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"CUDA or cuDNN failed with status {status}")


def values(kind: int, *items: Any) -> Values:
    types = {INT64: c_int64, FLOAT: c_float} | dict.fromkeys(
        (HANDLE, POINTER, DESCRIPTOR), c_void_p
    )
    return kind, (types.get(kind, c_int) * len(items))(*items)


@functools.cache
def demangled(name: bytes) -> str:
    return torch._C._demangle(name.decode()) if name.startswith(b"_Z") else name.decode()


def splits_k(launch: Launch) -> bool:
    is_split = launch.grid[2] > 1 or "segment_k_on" in launch.name
    return is_split and re.search("xmma_(fprop|dgrad|wgrad)", launch.name) is not None


class Cudnn:
    def __init__(self) -> None:
        # No kernel runs, so the operands and the workspace can overlap.
        self.memory = torch.empty(MEMORY_BYTES, dtype=torch.uint8, device="cuda")
        self.stream = c_void_p(torch.cuda.Stream().cuda_stream)
        self.driver, self.cudnn = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libcudnn.so.9")
        self.handle = c_void_p()
        check(self.cudnn.cudnnCreate(byref(self.handle)))
        check(self.cudnn.cudnnSetStream(self.handle, self.stream))
        self.descriptors: list[c_void_p] = []
        self.compiled_engines: dict[tuple[str, int], Answer] = {}

        self.log: list[bytes] = []
        self.logger = Logger(lambda level, function, message: self.log.append(message))
        cublas = ctypes.CDLL("libcublasLt.so.13")
        check(cublas.cublasLtLoggerOpenFile(b"/dev/null"))
        check(cublas.cublasLtLoggerSetCallback(self.logger))
        check(cublas.cublasLtLoggerSetMask(LOG_TRACE))

    def ask(self, call: Convolution) -> Answer | None:
        """None if the heuristics offer no engine, or its workspace is too large to survey."""
        try:
            for engine, configuration in self.permitted_engines(call):
                if known := self.compiled_engines.get((call.kind, engine)):
                    return known
                handle, chosen = values(HANDLE, self.handle), values(DESCRIPTOR, configuration)
                try:
                    plan = self.describe(PLAN, {400: handle, 401: chosen})
                except RuntimeError:  # PyTorch goes on to the next one too
                    continue
                answer = self.capture(plan)
                if answer and COMPILED_AT_RUN_TIME.match(answer.launches[0].name):
                    self.compiled_engines[call.kind, engine] = answer
                if answer and any(map(splits_k, answer.launches)):
                    return answer._replace(algorithm=self.knobs_of(configuration))
                return answer
            return None
        finally:
            while self.descriptors:
                self.cudnn.cudnnBackendDestroyDescriptor(self.descriptors.pop())

    def create(self, kind: int) -> c_void_p:
        descriptor = c_void_p()
        check(self.cudnn.cudnnBackendCreateDescriptor(kind, byref(descriptor)))
        self.descriptors.append(descriptor)
        return descriptor

    def describe(self, kind: int, attributes: dict[int, Values]) -> c_void_p:
        descriptor, set_attribute = self.create(kind), self.cudnn.cudnnBackendSetAttribute
        for name, (type_, array) in attributes.items():
            check(set_attribute(descriptor, name, type_, c_int64(len(array)), array))
        check(self.cudnn.cudnnBackendFinalize(descriptor))
        return descriptor

    def get(self, descriptor: c_void_p, name: int, room: Values) -> list[Any]:
        (type_, array), count = room, c_int64()
        get_attribute = self.cudnn.cudnnBackendGetAttribute
        check(get_attribute(descriptor, name, type_, c_int64(len(array)), byref(count), array))
        return list(array[: count.value])

    def knobs_of(self, configuration: c_void_p) -> str:
        knobs = [self.create(KNOB) for _ in range(MOST_KNOBS)]
        count = len(self.get(configuration, 302, values(DESCRIPTOR, *knobs)))
        kinds = (self.get(knob, 600, values(KNOB_TYPE, 0))[0] for knob in knobs[:count])
        settings = (self.get(knob, 601, values(INT64, 0))[0] for knob in knobs[:count])
        return " ".join(f"knob{kind}={value}" for kind, value in zip(kinds, settings, strict=True))

    def graph_of(self, call: Convolution) -> c_void_p:
        layer, dtype = call.layer, values(DATA_TYPE, DATA_TYPES[call.dtype])
        operands = []
        for shape, name in zip(call.shapes, b"xwy", strict=True):
            numbers = {900: [32], 902: shape, 903: call.strides(shape), 906: [name]}
            attributes = {key: values(INT64, *each) for key, each in numbers.items()}
            operands.append(self.describe(TENSOR, {901: dtype} | attributes))
        axes = {106: [len(layer.sizes)], 102: layer.dilation, 103: layer.stride}
        axes |= {104: layer.padding, 105: layer.padding}
        attributes = {100: values(DATA_TYPE, DATA_TYPES["float32"]), 101: values(MODE, 1)}
        attributes |= {key: values(INT64, *each) for key, each in axes.items()}
        operands.append(self.describe(CONVOLUTION, attributes))

        kind, names = OPERATIONS[call.result]
        parts = [*(values(DESCRIPTOR, x) for x in operands), values(FLOAT, 1), values(FLOAT, 0)]
        operation = self.describe(kind, dict(zip(names, parts, strict=True)))
        handle = values(HANDLE, self.handle)
        return self.describe(GRAPH, {800: handle, 801: values(DESCRIPTOR, operation)})

    def permitted_engines(self, call: Convolution) -> Iterator[tuple[int, c_void_p]]:
        """Each engine's index with its configuration, best first."""
        forbidden = {CONVERTS_INPUTS}
        forbidden |= {TENSOR_CORE} if call.format == "float32" else set()
        forbidden |= {NONDETERMINISTIC} if "deterministic" in call.flags else set()
        graph = values(DESCRIPTOR, self.graph_of(call))
        heuristics = self.describe(HEURISTICS, {201: graph, 200: values(HEURISTIC_MODE, 0)})
        for most in (4, 64):  # one of the first few nearly always does
            candidates = [self.create(CONFIGURATION) for _ in range(most)]
            count = len(self.get(heuristics, 202, values(DESCRIPTOR, *candidates)))
            for configuration in candidates[:count]:
                engine = self.create(ENGINE)
                self.get(configuration, 300, values(DESCRIPTOR, engine))
                if forbidden.isdisjoint(self.get(engine, 1303, values(NOTE, *[0] * 10))):
                    yield self.get(engine, 1301, values(INT64, 0))[0], configuration

    def capture(self, plan: c_void_p) -> Answer | None:
        (workspace_bytes,) = self.get(plan, 402, values(INT64, 0))
        if workspace_bytes > MEMORY_BYTES:
            return None
        start = self.memory.data_ptr()
        addresses = values(POINTER, start, start + 4096, start + 8192)
        arguments = self.describe(
            ARGUMENTS, {1000: values(INT64, *b"xwy"), 1001: addresses, 1003: values(POINTER, start)}
        )
        self.log.clear()
        graph = c_void_p()
        check(self.driver.cuStreamBeginCapture_v2(self.stream, RELAXED_CAPTURE))
        status = self.cudnn.cudnnBackendExecute(self.handle, plan, arguments)
        check(self.driver.cuStreamEndCapture(self.stream, byref(graph)) or status)
        launches = list(self.launches_in(graph))
        check(self.driver.cuGraphDestroy(graph))
        algorithm = re.search(rb"algo=\[(.*?)\]", b" ".join(self.log))
        return Answer(launches, algorithm[1].decode() if algorithm else "", workspace_bytes)

    def launches_in(self, graph: c_void_p) -> Iterator[Launch]:
        """A grouped convolution may repeat its kernels for each group, so only the first count."""
        driver, kind, kernel, name = self.driver, c_int(), KernelNode(), c_char_p()
        nodes, count = (c_void_p * 16)(), c_size_t(16)
        check(driver.cuGraphGetNodes(graph, nodes, byref(count)))
        for node in map(c_void_p, nodes[: count.value]):
            check(driver.cuGraphNodeGetType(node, byref(kind)))
            if kind.value != KERNEL_NODE:
                continue
            check(driver.cuGraphKernelNodeGetParams_v2(node, byref(kernel)))
            if kernel.function:
                check(driver.cuFuncGetName(byref(name), c_void_p(kernel.function)))
            else:
                check(driver.cuKernelGetName(byref(name), c_void_p(kernel.kernel)))
            grid, block = tuple(kernel.grid), tuple(kernel.block)
            yield Launch(demangled(name.value), grid, block, kernel.shared_bytes)
