"""What `torch.cuda` and `torch.accelerator` ask of CUDA, answered for the simulated GPU.

Their Python code stays as it is. These replace the C functions beneath it, which a CPU-only build
lacks and any other would send to the driver.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch

from tenon import _core
from tenon._machines import MachineFile
from tenon._torch.fake_cuda import streams
from tenon._torch.fake_cuda.generators import Generator, GpuGenerator
from tenon._torch.fake_cuda.memory import Allocation, names_gpu
from tenon._torch.interception.patch import Patch


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    L2_cache_size: int
    max_threads_per_multi_processor: int
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65536
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0

    @staticmethod
    def of(device: str) -> "DeviceProperties":
        name, memory, cache, processors, capability = _core.describe_device(device)
        if device == "sim:h100":  # the shipped file has the name that the driver gives
            name = MachineFile().gpu["model"]
        threads = {70: 2048, 75: 1024, 80: 2048, 90: 2048, 100: 2048}.get(capability, 1536)
        major, minor = divmod(capability, 10)
        return DeviceProperties(name, major, minor, memory, processors, cache, threads)


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _select_device(index: int) -> int:
    """Returns the index before. A negative one selects nothing."""
    return 0 if index >= 0 and names_gpu(index) else -1


def _memory_stats(device: int) -> dict[str, Any]:
    """There is no cache, so what is reserved is what is allocated."""
    usage = {"all": {"current": Allocation.live_bytes, "peak": Allocation.peak_bytes}}
    kinds = "allocated_bytes", "active_bytes", "reserved_bytes"
    return {"num_ooms": 0, "num_alloc_retries": 0, **dict.fromkeys(kinds, usage)}


def _with_zeros(stats: Any) -> Any:
    return lambda device=None: defaultdict(int, stats(device))


def _profile_cpu(create: Any, profile: Any, *args: Any, **kwargs: Any) -> None:
    create(profile, *args, **kwargs | {"use_cuda": False, "use_device": None})


def install_driver(device: str) -> None:
    gpu = DeviceProperties.of(device)
    generator = GpuGenerator()
    generator.seed()

    def memory_info(device: Any = None) -> tuple[int, int]:
        return gpu.total_memory - Allocation.live_bytes, gpu.total_memory

    vars(torch._C).update(
        _cuda_getDeviceCount=lambda: 1,
        _cuda_getDevice=lambda: 0,
        _cuda_setDevice=_select_device,
        _cuda_getArchFlags=lambda: f"sm_{gpu.major}{gpu.minor}",
        _cuda_hasPrimaryContext=lambda index: True,
        _cuda_setStream=streams.set_stream,
        _cuda_memoryStats=_memory_stats,
        _cuda_resetPeakMemoryStats=lambda index: Allocation.reset_peak(),
        _scatter=lambda tensor, devices, *_: [tensor.cuda(index) for index in devices],
        _accelerator_getAccelerator=lambda: torch.device("cuda"),
        _accelerator_getDeviceIndex=lambda: 0,
        _accelerator_setDeviceIndex=_select_device,
        _accelerator_exchangeDevice=_select_device,
        _accelerator_maybeExchangeDevice=_select_device,
        _accelerator_getStream=streams.current_stream,
        _accelerator_setStream=lambda stream: streams.set_stream(stream.stream_id),
        _accelerator_isAllocatorInitialized=lambda: True,
        _accelerator_getDeviceStats=_memory_stats,
        _accelerator_getMemoryInfo=memory_info,
        _accelerator_resetPeakStats=lambda index: Allocation.reset_peak(),
        **dict.fromkeys(_WITHOUT_EFFECT, _nothing),
    )
    vars(torch.cuda).update(
        _initialized=True,
        _cached_device_count=1,
        _exchange_device=_select_device,
        _maybe_exchange_device=lambda index: _select_device(index),  # Dynamo tells the two apart
        _get_device_properties=lambda index: gpu,
        default_generators=(generator,),
        mem_get_info=memory_info,
        current_stream=streams.current_stream,
        default_stream=streams.default_stream,
    )
    for module in (torch.cuda, torch.cuda.streams):
        vars(module).update(Stream=streams.Stream, Event=streams.Event)
    torch.cuda.graphs._cuda_isCurrentStreamCapturing = lambda: False
    torch.cuda.memory.mem_get_info = memory_info
    torch.cuda.memory.memory_stats = _with_zeros(torch.cuda.memory_stats)  # for memory_summary
    vars(torch).update(Generator=Generator, Stream=streams.Stream, Event=streams.AcceleratorEvent)
    Patch(torch.autograd.profiler.profile, "__init__", _profile_cpu).__enter__()


_WITHOUT_EFFECT = (
    "_cuda_synchronize",
    "_cuda_emptyCache",
    "_cuda_ipc_collect",
    "_cuda_sleep",
    "_cuda_setMemoryFraction",
    "_cuda_resetAccumulatedMemoryStats",
    "_accelerator_synchronizeDevice",
    "_accelerator_emptyCache",
    "_accelerator_resetAccumulatedStats",
)
