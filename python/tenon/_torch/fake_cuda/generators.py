"""`torch.Generator(device="cuda")`, after ATen's CUDAGeneratorImpl."""

import struct
from typing import Any
from weakref import WeakValueDictionary

import torch

from tenon._torch.execution.gpu_draws import Philox
from tenon._torch.fake_cuda.memory import CPU, CUDA, names_gpu

_STATE = struct.Struct("<QQ")  # the seed and the offset
_by_address: WeakValueDictionary[int, "GpuGenerator"] = WeakValueDictionary()
_lost_states: set[tuple[int, int]] = set()  # saved after a draw that is not modelled


class GpuGenerator(torch._C.Generator):
    """The base is a CPU's generator, which gets it past PyTorch's parsers and checks its seeds."""

    def __new__(cls, device: Any = CUDA) -> "GpuGenerator":
        generator: GpuGenerator = super().__new__(cls)
        return generator

    def __init__(self, device: Any = CUDA) -> None:
        self._device = device
        self.philox = Philox(super().initial_seed())
        _by_address[self._cdata] = self

    @property
    def device(self) -> Any:
        return self._device

    def manual_seed(self, seed: int) -> "GpuGenerator":
        super().manual_seed(seed)
        self.philox = Philox(super().initial_seed())
        return self

    def seed(self) -> int:
        self.philox = Philox(super().seed())
        return self.philox.seed

    def initial_seed(self) -> int:
        return self.philox.seed

    def get_offset(self) -> int:
        return _saved(self.philox)[1]

    def set_offset(self, offset: int) -> "GpuGenerator":
        if offset % 4:
            raise RuntimeError("offset must be a multiple of 4")
        self.philox = _restored(self.philox.seed, offset)
        return self

    def get_state(self) -> Any:
        packed = _STATE.pack(*_saved(self.philox))
        return torch.tensor(list(packed), dtype=torch.uint8, device=CPU)

    def set_state(self, state: Any) -> "GpuGenerator":
        if not torch.is_tensor(state) or state.dtype != torch.uint8 or not state.is_cpu:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if state.numel() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self.philox = _restored(*_STATE.unpack(bytes(state.flatten().tolist())))
        return self

    def clone_state(self) -> "GpuGenerator":
        return GpuGenerator(self.device).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuGenerator, (self.device,), self.get_state()

    def __setstate__(self, state: Any) -> None:
        self.set_state(state)


def _saved(philox: Philox) -> tuple[int, int]:
    if philox.is_lost:
        _lost_states.add((philox.seed, philox.offset))
    return philox.seed, philox.offset


def _restored(seed: int, offset: int) -> Philox:
    return Philox(seed, offset, is_lost=(seed, offset) in _lost_states)


_GeneratorType: Any = type(torch._C.Generator)


class _OfAnyDevice(_GeneratorType):
    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, torch._C.Generator)


class Generator(torch._C.Generator, metaclass=_OfAnyDevice):
    """Takes the place of `torch.Generator`."""

    def __new__(cls, device: Any = CPU) -> Any:
        if not names_gpu(device):
            return torch._C.Generator(device)
        return GpuGenerator(CUDA if isinstance(device, int) else torch.device(device))


def check_generator(generator: Any, on_gpu: bool) -> None:
    if isinstance(generator, GpuGenerator) != on_gpu:
        expected, found = ("cuda", "cpu") if on_gpu else ("cpu", "cuda")
        raise RuntimeError(f"Expected a '{expected}' device type for generator but found '{found}'")


def philox_of(generator: Any) -> Philox:
    """An intercepted call has another Python object for the generator that the script gave."""
    own: Any = _by_address.get(generator._cdata) if generator else torch.cuda.default_generators[0]
    check_generator(own, on_gpu=True)
    philox: Philox = own.philox
    return philox
