import math
from typing import Any

from tenon._torch.interception.aten import AtenCall, tensors_in


def work_of(call: AtenCall, results: Any) -> int:
    """Floating-point operations: two for a multiply-add, and otherwise one for an element."""
    given, outputs = call.named, list(tensors_in(results))
    if call.name.startswith("convolution"):
        backward = "grad_output" in given
        image = given["input"] if given["transposed"] else given.get("grad_output", outputs[0])
        passes = sum(given["output_mask"][:2]) if backward else 1
        return int(2 * passes * image.numel() * math.prod(given["weight"].shape[1:]))
    if "attention" in call.name and "query" in given:
        return int(4 * given["query"].numel() * given["key"].shape[-2])
    if call.name in ("mm", "mv", "dot", "bmm", "addmm", "addmv", "addbmm", "baddbmm"):
        a, b = call.tensors[-2:]
        return int(2 * a.numel() * (b.shape[-1] if b.dim() > 1 else 1))
    if call.is_recurrent:  # every weight meets every step of every sample
        steps = math.prod(call.tensors[0].shape[:-1])
        return int(2 * steps * sum(t.numel() for t in call.tensors[1:] if t.dim() == 2))
    return max((t.numel() for t in [*call.tensors, *outputs] if not t.is_nested), default=0)
