"""What timing PyTorch needs on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tenon._torch.execution.flags import switched_flags


@contextmanager
def on_default_stream(device: str) -> Iterator[None]:
    """The harness queues its flush and its CUDA events on the default stream, so the work that
    they are to time must go there too."""
    if not device.startswith("cuda"):
        yield
        return
    torch.cuda.synchronize(device)
    with torch.cuda.device(device), torch.cuda.stream(torch.cuda.default_stream(device)):
        yield
    torch.cuda.synchronize(device)


def allows_tf32(op: str) -> bool:
    """Whether PyTorch's flags now let a GPU run this float32 op in TF32."""
    if "attention" in op:
        return False
    is_recurrent = op in ("lstm", "gru") or "rnn" in op
    flags = switched_flags(torch.float32, is_recurrent)
    return bool(flags["conv_tf32" if is_recurrent or "conv" in op else "matmul_tf32"])
