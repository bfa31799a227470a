"""`torch.cuda`'s streams and events. The simulated GPU finishes each call before it returns."""

import itertools
import threading
import time
from typing import Any

import torch

_CUDA_TYPE = int(torch._C._autograd.DeviceType.CUDA.value)
_stream_ids = itertools.count(1)


class Stream(torch.Stream):
    priority = 0

    def __new__(
        cls, device: Any = None, priority: int = 0, stream_id: int | None = None, **_: Any
    ) -> "Stream":
        number = next(_stream_ids) if stream_id is None else stream_id
        stream: Stream = super().__new__(
            cls, stream_id=number, device_index=0, device_type=_CUDA_TYPE
        )
        stream.priority = priority
        return stream

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        pass

    def wait_event(self, event: "Event") -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record()
        return event

    def __enter__(self) -> "Stream":
        self._outer = current_stream()
        set_stream(self.stream_id)
        return self

    def __exit__(self, *error: object) -> None:
        set_stream(self._outer.stream_id)


class Event:
    """It times the simulation, which says nothing of a GPU's speed."""

    def __init__(self, enable_timing: bool = False, *_: bool, **__: bool) -> None:
        self._is_timing = enable_timing
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._seconds = time.perf_counter()

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end_event: "Event") -> float:
        if not (self._is_timing and end_event._is_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return 1000 * (end_event._seconds - self._seconds)


class AcceleratorEvent(Event):
    """Takes the place of `torch.Event`."""

    def __init__(self, device: Any = None, **options: bool) -> None:
        super().__init__(**options)


class _Current(threading.local):
    stream_id = 0


_current = _Current()


def current_stream(device: Any = None) -> Stream:
    return Stream(stream_id=_current.stream_id)


def default_stream(device: Any = None) -> Stream:
    return Stream(stream_id=0)


def set_stream(stream_id: int, **_: Any) -> None:
    _current.stream_id = stream_id
