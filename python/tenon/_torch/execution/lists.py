"""ATen's ops on lists of tensors: the `_foreach_` ops, the fused optimizers, and GradScaler's.

Each is computed one position at a time. A call that is refused must have written nothing. So
results wait in temporaries until all have been computed, unless the positions are so alike that
only the first can be refused. An optimizer's are, and it then works in place.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import torch

from tenon._core import Error
from tenon._op import OPS
from tenon._torch.execution.computer import REFUSALS, Computer
from tenon._torch.execution.translation import Arguments
from tenon._torch.interception.aten import AtenCall, Overload

aten = torch.ops.aten

Write = tuple[Any, Any]
"""A tensor, or None for a new result, and its values."""


class UnsupportedError(Exception):
    """The call is for PyTorch to run, or to refuse."""


@dataclass(frozen=True)
class Executor:
    run: Callable[[AtenCall], Any]
    """Gives the result of a call on single tensors."""
    follow_recipe: Callable[[Any, tuple[Any, ...], Arguments], Any]
    """The same in less time, from the call's parts. It may return NotImplemented."""
    compute: Computer
    imitates_gpu: bool


def is_list_op(overload: Overload) -> bool:
    is_known = overload.name.startswith("_foreach_") or overload.name in _OWN_OPS
    return overload.is_aten and is_known and not overload.out_keys


def run_over_lists(call: AtenCall, executor: Executor) -> Any:
    if call.name in _OWN_OPS and not call.is_in_place:
        raise UnsupportedError
    writes = list(_OWN_OPS.get(call.name, _foreach)(call, executor))
    if not call.is_in_place:
        return [values for _, values in writes]
    for target, values in writes:
        if target.shape != values.shape or not torch.can_cast(values.dtype, target.dtype):
            raise UnsupportedError
    for target, values in writes:
        target.copy_(values)
    return call.args[0] if call.function._schema.returns else None


def _positions(lists: Arguments) -> list[Arguments]:
    """The lists' entries at each position."""
    lengths = {len(entries) for entries in lists.values()}
    if len(lengths) != 1 or 0 in lengths:
        raise UnsupportedError
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _is_dense(tensor: Any) -> bool:
    return bool(tensor.is_contiguous() or aten.is_non_overlapping_and_dense(tensor))


def _layout(tensor: Any) -> list[tuple[int, int]]:
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return [(size, stride if size != 1 else 0) for size, stride in pairs]


def _suits_one_kernel(rows: list[Arguments]) -> bool:
    """can_use_fast_route, in ATen's ForeachUtils.h. Otherwise a GPU runs the single-tensor op."""
    groups = [[x for x in row.values() if torch.is_tensor(x)] for row in rows]
    first = groups[0][0]
    return first.is_floating_point() and all(
        x.dtype == first.dtype and _is_dense(x) and _layout(x) == _layout(group[0])
        for group in groups
        for x in group
    )


def _are_alike(lists: Iterable[Any]) -> bool:
    """Whether the tensors all have one floating dtype, and those of each position one shape."""
    first, *others = (x for x in lists if torch.is_tensor(x[0]))
    shapes = [x.shape for x in first]
    dtypes = {x.dtype for tensors in (first, *others) for x in tensors}
    is_uniform = len(dtypes) == 1 and first[0].is_floating_point() and all(map(_is_dense, first))
    return is_uniform and all([x.shape for x in tensors] == shapes for tensors in others)


def _update_each(updates: Iterator[Any]) -> None:
    """Once a position has been written, PyTorch must not be given the call."""
    next(updates)
    try:
        list(updates)
    except (UnsupportedError, Error) as error:
        if isinstance(error, Error) and error.status not in REFUSALS:
            raise
        raise Error(f"Tenon updated part of a list, and refused the rest: {error}") from None


def _run_each(op: Any, name: str, given: Arguments, executor: Executor) -> Iterator[Any]:
    """An optimizer comes here for a thousand tensors, so the loop does as little as it can."""
    args, keywords = _single_arguments(name, given)
    columns = (x if isinstance(x, list | tuple) else repeat(x) for x in (*args, *keywords.values()))
    for row in zip(*columns, strict=False):
        own = row[: len(args)], dict(zip(keywords, row[len(args) :], strict=True))
        result = executor.follow_recipe(op, *own)
        yield executor.run(AtenCall(op, *own)) if result is NotImplemented else result


def _single_arguments(name: str, given: Arguments) -> tuple[tuple[Any, ...], Arguments]:
    """The single-tensor op's arguments have other names, but the same order."""
    keywords = {key: given[key] for key in given.keys() & {"alpha", "value"}}
    first, *rest = (value for key, value in given.items() if key not in keywords)
    if name in ("addcmul", "addcdiv") and len(rest) == 3:
        keywords["value"] = rest.pop()
    return (first, *rest), keywords


def _single_call(name: str, given: Arguments, is_in_place: bool = False) -> AtenCall:
    args, keywords = _single_arguments(name, given)
    if name in ("maximum", "minimum") and not torch.is_tensor(args[1]):
        name = "clamp_min" if name == "maximum" else "clamp_max"
    name += "_" if is_in_place else ""
    if not hasattr(aten, name):
        raise UnsupportedError
    packet = getattr(aten, name)
    try:
        overload = torch._C._jit_resolve_packet(packet._qualified_op_name, *args, **keywords)
    except RuntimeError:
        raise UnsupportedError from None
    return AtenCall(getattr(packet, overload), args, keywords)


def _with_numbers_as_tensors(single: AtenCall, executor: Executor) -> Any:
    """As a GPU's foreach kernel has them: no reciprocal of a divisor, and no special exponents."""
    model = single.tensors[0]
    wide = torch.promote_types(model.dtype, torch.float32)
    operands = (
        x.to(wide) if torch.is_tensor(x) else torch.full_like(model, x, dtype=wide)
        for x in single.args
    )
    result = executor.run(_single_call(single.name, dict(zip("ab", operands, strict=True))))
    return result.to(model.dtype)


def _foreach(call: AtenCall, executor: Executor) -> Iterator[Write]:
    name, given = call.name.removeprefix("_foreach_"), dict(call.named)
    if torch.is_tensor(given.get("scalars")):
        if given["scalars"].dim() != 1:
            raise UnsupportedError
        given["scalars"] = given["scalars"].tolist()
    if torch.is_tensor(given.get("other")) and given["other"].dim():
        raise UnsupportedError
    lists = {key: x for key, x in given.items() if isinstance(x, list | tuple)}
    rows = _positions(lists)
    has_own_kernel = executor.imitates_gpu and _suits_one_kernel(rows)
    has_own_formula = has_own_kernel and (name == "pow" or (name == "div" and "scalars" in given))
    is_plain = name != "copy" and not has_own_formula and hasattr(aten, f"{name}_")
    if is_plain and _are_alike(lists.values()):
        op = _single_call(name, given | rows[0], call.is_in_place).function
        results = _run_each(op, name, given, executor)
        if call.is_in_place:
            _update_each(results)
        else:
            yield from zip(repeat(None), results)
        return
    for row in rows:
        entry = given | row
        if name == "norm":
            values = _norm(entry, executor, has_own_kernel)
        elif name == "copy":
            values = executor.run(AtenCall(aten.copy.default, (entry["self"], entry["src"]), {}))
        elif has_own_formula:
            values = _with_numbers_as_tensors(_single_call(name, entry), executor)
        else:
            values = executor.run(_single_call(name, entry))
        yield entry["self"], values


def _norm(entry: Arguments, executor: Executor, has_own_kernel: bool) -> Any:
    arguments = {"input": entry["self"], "ord": entry.get("ord"), "dtype": entry.get("dtype")}
    return executor.compute("foreach_norm" if has_own_kernel else "vector_norm", arguments)[0]


def _fused_step(call: AtenCall, executor: Executor, state: Arguments) -> Iterator[Write]:
    """`state` has the lists between the parameters and the gradients in the op's results."""
    given = call.named
    options = {k: v for k, v in given.items() if not isinstance(v, list | tuple) and k != "amsgrad"}
    options["lr"] = float(options["lr"])
    written = {"param": given["self"], **state, "grad": given["grads"]}
    steps = {"step": given["state_steps"]} if "state_steps" in given else {}
    lists = {k: v for k, v in written.items() if v is not None}
    name, rows = call.name.removeprefix("_"), _positions(lists | steps)
    if _are_alike(lists.values()):
        _update_each(executor.compute(name, row | options, map(row.get, written)) for row in rows)
        return
    for row in rows:
        results = executor.compute(name, row | options)
        yield from ((row[k], x) for k, x in zip(written, results, strict=True) if x is not None)


def _fused_adam(call: AtenCall, executor: Executor) -> Iterator[Write]:
    state = {name: call.named[f"{name}s"] for name in ("exp_avg", "exp_avg_sq")}
    peaks = call.named["max_exp_avg_sqs"] if call.named["amsgrad"] else None
    return _fused_step(call, executor, state | {"max_exp_avg_sq": peaks})


def _fused_sgd(call: AtenCall, executor: Executor) -> Iterator[Write]:
    buffers = call.named["momentum_buffer_list"] or None
    return _fused_step(call, executor, {"momentum_buffer": buffers})


def _unscale(call: AtenCall, executor: Executor) -> Iterator[Write]:
    gradients, found_inf, inv_scale = call.args
    found = found_inf
    for gradient in gradients:
        arguments = {"input": gradient, "found_inf": found, "inv_scale": inv_scale}
        unscaled, found = executor.compute("amp_non_finite_check_and_unscale", arguments)
        yield gradient, unscaled
    yield found_inf, found


def _update_scale(call: AtenCall, executor: Executor) -> Iterator[Write]:
    results = executor.compute("amp_update_scale", OPS["amp_update_scale"].bind(call.args, {}))
    return zip(call.args[:2], results, strict=True)


_OWN_OPS = {
    "_fused_adam": _fused_adam,
    "_fused_adamw": _fused_adam,
    "_fused_sgd": _fused_sgd,
    "_amp_foreach_non_finite_check_and_unscale": _unscale,
    "_amp_update_scale": _update_scale,
}
