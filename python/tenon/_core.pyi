from collections.abc import Callable, Iterable
from typing import Any, TypeVar, final

_Self = TypeVar("_Self")
_Observed = tuple[str | None, dict[str, Tensor]]

version: str

class Error(RuntimeError):
    status: str | None
    """The C library's status, such as "shape" or "memory". None if the package raised it."""

@final
class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def device(self) -> str: ...
    @property
    def address(self) -> int: ...
    def tolist(self) -> Any: ...
    def reshape(self, *shape: int) -> Tensor: ...
    def permute(self, *dims: int) -> Tensor: ...
    def on(self, device: str, /) -> Tensor: ...
    def __add__(self, other: Tensor | float) -> Tensor: ...
    def __radd__(self, other: float) -> Tensor: ...
    def __sub__(self, other: Tensor | float) -> Tensor: ...
    def __rsub__(self, other: float) -> Tensor: ...
    def __mul__(self, other: Tensor | float) -> Tensor: ...
    def __rmul__(self, other: float) -> Tensor: ...
    def __truediv__(self, other: Tensor | float) -> Tensor: ...
    def __rtruediv__(self, other: float) -> Tensor: ...
    def __matmul__(self, other: Tensor) -> Tensor: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class Context:
    def __new__(
        cls: type[_Self],
        device: str | None,
        settings: dict[str, Any],
        plan: dict[str, Any],
        tracer: Callable[..., object] | None,
    ) -> _Self: ...
    @property
    def device(self) -> str | None: ...
    @property
    def settings(self) -> dict[str, str]: ...

class Op:
    """Hands a call with another library's tensors to `self._call_foreign(args, keywords)`, unless
    they are all an attached PyTorch's and on a GPU."""

    def __new__(cls: type[_Self], name: str) -> _Self: ...
    def __call__(self, *args: Any, **keywords: Any) -> Any: ...
    def _run_labelled(
        self, context: Context, arguments: dict[str, Any], outs: list[Any] = ..., /
    ) -> tuple[tuple[Any, ...], str | None]:
        """Of PyTorch's tensors: the results, and the weakest label of the kernels, if any ran."""
    def _describe(self) -> tuple[str, int, list[tuple[str, int, str | None]]]:
        """The summary, the number of results, and each param's name, type and default."""
    def _facts(self) -> tuple[str, int, int, int, int, int]:
        """Of tn_op_info: aten, both autocast policies, rounding, is_exact_on_integers and noise."""

@final
class Recipe:
    """How the ATen calls of one signature become a call of `op`. `names` has the op's name for each
    of their arguments, or None. A call in place writes its result into its first argument."""

    def __new__(
        cls, op: str, names: list[str | None], constants: dict[str, Any], is_in_place: bool, /
    ) -> Recipe: ...
    def run(self, context: Context, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        """NotImplemented if the op refuses the call, and then nothing has changed."""

class QuickRoute:
    """Runs ATen calls as a block's handler would. NotImplemented leaves a call to the handler.

    It finds a call's way in `_ways` by its signature, or else asks `self._learn(signature, *call)`.
    A way is None; or PyTorch's function; or a recipe, its context or a function that gives one,
    whether the ATen op is composite, and whether the call rounds.
    """

    @property
    def _ways(self) -> dict[bytes, Any]: ...
    @property
    def rounding_calls(self) -> int: ...
    def run(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        """For a call that has passed autograd."""
    def compute(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        """For a call that needs no autograd. Only Tenon runs it, and a composite op stays whole."""

def signature(function: object, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> bytes | None:
    """It holds the function's address; each tensor's dtype, device and rank; each number's type,
    and whether a float is 0; and any other argument. None for long lists and unusual tensors."""

def attach_torch(
    tensor: type,
    parameter: type,
    dlpack_exchange_api: object,
    dtypes: dict[str, Any],
    empty_on_cpu: Callable[..., Any],
    empty_on_current_gpu: Callable[..., Any],
    exchange_gpu: Callable[[int], int],
    restore_gpu: Callable[[int], int],
    increment_version: Callable[[Any], None],
    /,
) -> None: ...
def op_names() -> list[str]: ...
def from_capsule(capsule: object, /) -> Tensor: ...
def from_bytes(words: bytes, are_integers: bool, /) -> Tensor:
    """A vector of int64 or float64."""

def attention_backend(
    context: Context, is_causal: bool, enable_gqa: bool, /, *tensors: Tensor
) -> str:
    """tn_attention_backend, of a query, a key, a value and perhaps a mask."""

def draw_as_gpu(
    context: Context,
    tensor: Tensor,
    generator: tuple[int, int],
    draw: tuple[int, float, float, int, int, int],
    /,
) -> tuple[int, str]:
    """Takes the fields of tn_gpu_generator and tn_gpu_draw. Returns the new offset and a label."""

def describe_device(device: str, /) -> tuple[str, int, int, int, int]:
    """Of tn_device_info: model, memory_bytes, cache_bytes, processors and compute_capability."""

def synchronize(device: str, /) -> None: ...
def load(path: bytes, unreadable: dict[str, str] = ..., /) -> dict[str, Tensor]:
    """A tensor of a dtype that Tenon lacks is an error, unless `unreadable` takes the message."""

def save_bytes(path: bytes, data: bytes, /) -> None: ...
def save(path: bytes, tensors: dict[str, Tensor], metadata: dict[str, str], /) -> None: ...
def load_case(
    path: bytes, settings: dict[str, Any], /
) -> tuple[str, dict[str, Tensor], str | None, str | None]:
    """The op, its tensors as they are laid out, and the JSON of its other args and its flags."""

def explain(
    source: Callable[[str], tuple[str, dict[str, Any], dict[str, Any], bool]],
    a: _Observed,
    b: _Observed,
    advise: Callable[[str], tuple[str, str] | None] | None,
    /,
) -> tuple[str, str, str]:
    """JSON, text and HTML. For a device, `source` gives the op, its arguments, the settings, and
    whether the call is trusted. If the advice converts inputs, `advise` gets their names, and may
    return a line and its effect to be shown instead."""

def compare(pairs: Iterable[tuple[Tensor, Tensor]], /) -> tuple[int, int, float, float]:
    """The fields of a Gap, over all the pairs together."""

# include/tenon/machine.h describes these. Lists of dims and the like are the bytes of int64s.
def machine_load(path: bytes | None, /) -> tuple[object, str]:
    """The machine, and its description. None stands for the shipped file."""

def machine_choice_at(machine: object, index: int, /) -> tuple[str, str, int] | None: ...
def machine_table_at(machine: object, index: int, /) -> tuple[str, int, int, int, int] | None: ...
def machine_look_up(
    machine: object, kind: str, dims: bytes, /
) -> tuple[tuple[str, str, int] | None, str]: ...
def writer_create(description: str, /) -> object: ...
def writer_add_choice(writer: object, plan: str, kernel: str, fit: int, /) -> int: ...
def writer_add_row(writer: object, kind: str, leading: bytes, stretches: bytes, /) -> None: ...
def writer_set_predictor(
    writer: object, kind: str, dim_count: int, operations: bytes, nodes: bytes, /
) -> None: ...
def writer_add_machine(writer: object, machine: object, /) -> None: ...
def writer_save(writer: object, path: bytes, /) -> None: ...

# tools/harness/ describes these. A run is its JSON. On a CPU, 0 threads stands for all.
@final
class Harness:
    def __new__(cls, seconds: float, cold: bool, rounds: int, /) -> Harness: ...
    def race(self, contenders: tuple[tuple[Callable[[], object], str, int, bool], ...], /) -> str:
        """Each is a function, its device and threads, and whether it takes its own turns."""
    def take_turn(self, work: Callable[[], object], device: str, /) -> list[float]: ...
    def ceiling(self, device: str, threads: int, format: str = ..., /) -> float:
        """A copy's bytes a second; or, given a format, a matmul's FLOP a second."""

def bench_render(form: str, run: str, baseline: str | None, /) -> str: ...
def bench_load(path: bytes, /) -> str: ...
def bench_cost(op: str, arguments: dict[str, Any], device: str, /) -> tuple[float, float, float]:
    """Runs the call, and returns its tn_cost."""

def bench_reference(
    cost: tuple[float, float, float], is_float64: bool, is_patient: bool, /
) -> str: ...
def bench_error(pairs: list[tuple[Tensor, Tensor]], format: str | None, /) -> tuple[float, bool]:
    """Of outputs with their truths: the worst error, and whether one is wrong."""

def bench_wait_until_idle() -> None: ...
def bench_command(words: list[bytes], note: str, prepare: Callable[..., object], /) -> int:
    """Runs `tenon bench`, and ends the process if that fails."""

# tools/explain/remedies.h describes these.
REMEDY_FLAG: int
REMEDY_LIBRARY: int
REMEDY_INVARIANT: int
REMEDY_CONTIGUOUS: int
REMEDY_WIDEN: int
REMEDY_PORTABLE: int
TF32_BY_ALLOW_TF32: int
TF32_BY_FP32_PRECISION: int
TF32_BY_MATMUL_PRECISION: int
SCOPE_MATMUL: int
SCOPE_ATTENTION: int
SCOPE_CONVOLUTION: int
SCOPE_RNN: int
SCOPE_BATCH_NORM: int
SCOPE_ATOMICS: int
NO_REMEDY_HELPS: str

def remedies(tf32_api: int, /) -> list[tuple[int, str, str | None, str | None, int]]:
    """Each one's kind, code, dtype, setting and scope, in the order in which they are tried."""

def remedy_helps(before: float, after: float, /) -> bool: ...

# Judging takes contiguous float64 tensors, which stand for tensors of `dtype`.
NOISE_SAMPLES: int

def perturb_operand(
    call: tuple[str, int, bool], values: Tensor, dtype: str, name: str, seed: int, /
) -> float:
    """Adds rounding noise in place, and returns the unit roundoff that it modelled. A call is its
    op, the terms of its longest sum, and whether TF32 is allowed."""

def perturb_result(
    call: tuple[str, int, bool], values: Tensor, dtype: str, seed: int, operand: Tensor = ..., /
) -> float: ...

class Envelope:
    """How far each element of a result may lie from the truth."""

    def __new__(cls: type[_Self], truth: Tensor, dtype: str, /) -> _Self: ...
    def add_sample(self, sample: Tensor, roundoff: float, /) -> None: ...
    def add_sound(self, result: Tensor, /) -> None: ...
    def fault_of(self, result: Tensor, name: str, /) -> str:
        """Empty if rounding explains the result."""
