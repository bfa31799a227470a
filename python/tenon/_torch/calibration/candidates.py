"""The plans that calibration tries for a call, the likeliest first."""

from collections.abc import Iterator, Sequence
from itertools import product

from tenon._context import LibraryCall
from tenon._machines import Choice, MachineFile
from tenon._side import Side
from tenon._torch.calibration import cublas, cudnn, cudnn_backward
from tenon._torch.calibration.calls import Signature
from tenon._torch.calibration.convolutions import Convolution
from tenon._torch.calibration.launches import Launch
from tenon._torch.calibration.probes import Sample
from tenon._torch.calibration.simulator import Plan, fields_of
from tenon._torch.execution.attention import backend_of
from tenon._torch.execution.runner import case_of

# Values of the last dim at which the H100's choices are worth a try.
_LAST_DIMS = (*(2**i for i in range(15)), *(3 * 2**i for i in range(12)))
_KEY_BLOCKS = 128, 64, 32, 256


def from_launches(
    call: LibraryCall, signature: Signature, launches: Sequence[Launch]
) -> Iterator[Choice]:
    family = call.kind.partition(" ")[0]
    if launches and family == "gemm":
        yield from cublas.candidates(_matmul_of(call, signature), launches)
    elif launches and family == "conv":
        convolution = Convolution.of_library_call(call.kind, call.dims)
        kernels = cudnn if convolution.result == "output" else cudnn_backward
        yield from kernels.candidates(convolution, launches)
        yield kernels.decode(convolution, launches)  # names the kernel also if no plan fits
    elif family == "attention":
        yield from _attention_plans(call)


def _attention_plans(call: LibraryCall) -> Iterator[Choice]:
    """The planner has rules of its own for attention, so the first choice changes nothing."""
    yield Choice("", call.kernel or "fused attention")
    is_decoding = call.library == "cuDNN" and call.dims[-2] == 1
    variants = [f"formula=cudnn{name} " for name in ("_decoding", "_sliced", "")]
    splits = [2**i for i in range(7)] if is_decoding else [1]
    for variant, keys, slices in product(variants if is_decoding else [""], _KEY_BLOCKS, splits):
        plan = f"{variant}key_block={keys} slices={slices} dealt={keys * (slices > 1)}"
        words = f"fused attention in blocks of {keys} keys"
        yield Choice(plan, words + f" that are split {slices} ways" * (slices > 1))


def _matmul_of(call: LibraryCall, signature: Signature) -> cublas.Matmul:
    a, b = (signature.layouts[name] for name in signature.roles.summed.dims)
    batch, m, k = (1, 1, *a.shape)[-3:]
    n, words = b.shape[-1] if len(b.shape) > 1 else 1, call.kind.split()
    dtype = str(a.dtype).removeprefix("torch.")
    has_bias = "bias" in words
    has_addend = signature.roles.addend is not None and not has_bias
    return cublas.Matmul(dtype, batch, m, n, k, has_bias, "tn" in words, has_addend)


def from_shipped_file(call: LibraryCall) -> Iterator[Choice]:
    shipped = MachineFile()
    for last in (call.dims[-1], *_LAST_DIMS):
        if choice := shipped.look_up(call.kind, (*call.dims[:-1], last)).choice:
            yield choice


def from_search(sample: Sample, result: int, base: Plan, simulated: Side) -> Iterator[Choice]:
    """The plan that `explain` finds for the GPU's result. It has no search for attention."""
    if backend_of(sample.call) or not (case := case_of(sample.call, {})):
        return
    observed = case.explain(simulated, {str(result): sample.expected}).as_dict()["b"]
    if observed["reproduced"] and observed["plan"]:
        found = fields_of(observed["plan"]).items()
        yield unnamed(" ".join(f"{k}={v}" for k, v in found if k in base and base[k] != v))


def unnamed(plan: str) -> Choice:
    """For a kernel that is known only by its bits."""
    fields = fields_of(plan)
    slices = int(fields.get("slices", 1))
    return Choice(plan, "a kernel" + f" with K split {slices} ways" * (slices > 1))
