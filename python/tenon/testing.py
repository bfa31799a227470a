"""Assertions that tell rounding from faults, so that a test needs no tolerance."""

from collections.abc import Callable
from typing import Any

from tenon._case import as_side
from tenon._core import Error
from tenon._entry import explain
from tenon._explanation import Explanation
from tenon._side import Observed, SeveralOpsError


def assert_close(
    actual: Any, reference: Callable[..., Any] | str, /, *args: Any, **kwargs: Any
) -> None:
    """Passes if rounding explains how `actual` differs from `reference(*args, **kwargs)`.

    Otherwise the AssertionError says where the errors lie. `reference` and its arguments are as
    for `tenon.explain`.
    """
    __tracebackhide__ = True
    observed = as_side(actual)
    if not isinstance(observed, Observed):
        raise TypeError("'actual' must be tensors, or a file of them")
    try:
        explanation: Explanation = explain(reference, *args, b=observed, **kwargs)
    except SeveralOpsError as several:
        complaint = several.judge(observed)
    except Error as error:
        if not str(error).startswith(observed.name):
            raise
        complaint = str(error)
    else:
        complaint = str(explanation) if _is_wrong(explanation) else None
    if complaint:
        raise AssertionError(complaint)


def _is_wrong(explanation: Explanation) -> bool:
    """An overflow that the reference avoids is legitimate arithmetic, but no rounding."""
    left_range = explanation.verdict == "range" and explanation.closer == "a"
    answer = explanation.as_dict()
    return left_range or (answer["b"]["faulty"] and explanation.verdict != "identical")
