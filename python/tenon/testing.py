"""Assertions that tell rounding from faults, so that a test needs no tolerance."""

from collections.abc import Callable, Mapping
from typing import Any

from tenon._case import Case
from tenon._core import Error
from tenon._entry import _loaded, explain
from tenon._exchange import borrow, is_array
from tenon._files import PathLike, load, names_a_file
from tenon._op import Op
from tenon._side import Observed
from tenon._structure import dtype_name, find_mismatch, leaves_of

_GIVEN = "the result given"


def assert_close(
    actual: Any,
    reference: Callable[..., Any] | Case | PathLike,
    /,
    *args: Any,
    settings: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> None:
    """Passes if rounding explains how `actual` differs from `reference(*args, **kwargs)`.

    `actual` must have the reference's structure, shapes and dtypes. Each element is then held to
    its own rounding noise, and all together must show no systematic error. The AssertionError says
    where the errors lie. `reference`, its arguments and `settings` are as for `tenon.explain`.
    """
    __tracebackhide__ = True
    is_file = names_a_file(actual)
    leaves = dict(load(actual)) if is_file else leaves_of(actual)
    if not any(map(is_array, leaves.values())):
        raise TypeError("'actual' must be tensors, or a file of them")
    if callable(reference) and not isinstance(reference, Op):
        complaint = _judge_function(leaves, is_file, reference, args, kwargs, settings)
    else:
        complaint = _judge_op(leaves, reference, args, kwargs, settings)
    if complaint:
        raise AssertionError(complaint)


def _judge_function(
    actual: dict[str, Any],
    is_file: bool,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    settings: Mapping[str, Any] | None,
) -> str | None:
    from tenon._torch.judging.reference import Reference

    loaded = {name: _loaded(value) for name, value in kwargs.items()}
    reference = Reference(function, tuple(map(_loaded, args)), loaded, settings)
    expected = reference.leaves
    if len(actual) == len(reference.results) > sum(map(is_array, expected.values())):
        expected = dict(zip(actual, reference.results, strict=True))  # with the gradients it set
    elif is_file:  # which holds nothing but tensors, and a lone one under any name
        expected = _tensors_among(expected)
        if len(actual) == len(expected) == 1:
            actual = dict(zip(expected, actual.values(), strict=True))
    if mismatch := find_mismatch(actual, expected):
        return f"Verdict: fault. In structure, {mismatch}."
    fault = reference.find_fault([(name, actual[name]) for name in _tensors_among(expected)])
    return fault and f"Verdict: fault. Rounding does not explain {_GIVEN}: {fault}."


def _judge_op(
    actual: dict[str, Any],
    op: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    settings: Mapping[str, Any] | None,
) -> str | None:
    tensors = {name: borrow(x) for name, x in _tensors_among(actual).items()}
    try:
        explanation = explain(op, *args, b=Observed(_GIVEN, tensors), settings=settings, **kwargs)
    except Error as error:
        if not str(error).startswith(_GIVEN):
            raise
        return f"Verdict: fault. In structure, {error}."
    answer = explanation.as_dict()
    dtypes = answer["results"]
    if len(tensors) == 1 and not tensors.keys() & dtypes.keys():
        tensors = {"0": next(iter(tensors.values()))}
    # Arguments that the op updates, such as running_mean, need not be given.
    wanted = {name: dtype for name, dtype in dtypes.items() if name.isdigit() or name in tensors}
    given = {name: dtype_name(tensor) for name, tensor in tensors.items()}
    if given != wanted:
        return f"Verdict: fault. In structure, the results are {given}, but the op's are {wanted}."
    if not (excess := answer["b"]["excess"]):
        return None
    if explanation.verdict == "fault":
        return str(explanation)
    return (
        f"The call's settings do not allow the arithmetic of {_GIVEN}: {excess}.\n\n{explanation}"
    )


def _tensors_among(leaves: dict[str, Any]) -> dict[str, Any]:
    return {name: leaf for name, leaf in leaves.items() if is_array(leaf)}
