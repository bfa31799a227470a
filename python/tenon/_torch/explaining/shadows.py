from typing import Any
from weakref import WeakKeyDictionary

import torch

from tenon._torch.execution.memory import view_in


class Shadows:
    """The values that a model's tensors would have on another side.

    A shadow belongs to a storage. So views need no work, and it is freed with its original, which
    keeps memory from growing with the model's depth.
    """

    def __init__(self, device: Any) -> None:
        self._device = device
        self._storages: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def has(self, tensor: Any) -> bool:
        return tensor.untyped_storage() in self._storages

    def of(self, tensor: Any) -> Any:
        """The tensor itself, if it has none."""
        storage = tensor.untyped_storage()
        if (shadow := self._storages.get(storage)) is None:
            return tensor
        if (known := shadow.nbytes()) < storage.nbytes():  # resize_ has grown it
            self._storages[storage] = self._copy_of(storage)
            self._storages[storage][:known].copy_(shadow)
        return view_in(self._storages[storage], tensor)

    def for_writing(self, tensor: Any) -> Any:
        if not self.has(tensor):
            self._storages[tensor.untyped_storage()] = self._copy_of(tensor.untyped_storage())
        return self.of(tensor)

    def assign(self, tensor: Any, values: Any) -> None:
        if tensor.shape == values.shape:
            self.for_writing(tensor).copy_(values)

    def _copy_of(self, storage: Any) -> Any:
        if storage.device == self._device:
            return storage.clone()
        whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        return whole.to(self._device, copy=True).untyped_storage()
