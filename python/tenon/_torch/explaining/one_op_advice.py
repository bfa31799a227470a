"""Advice for a function of one op, in terms of the function's arguments rather than the op's.

The explainer of one op converts that op's inputs, which may be views that the function made, or
tensors that it closes over. `x = x.contiguous()` then says nothing about the caller's `x`.
"""

from typing import Any

import torch

from tenon import _report_words as words
from tenon._case import Adviser
from tenon._core import NO_REMEDY_HELPS
from tenon._side import Side
from tenon._torch.explaining.model import trials_on
from tenon._torch.interception.aten import AtenCall
from tenon._torch.subjects.subject import Subject


def adviser_for(subject: Subject, call: AtenCall, a: Side, b: Side) -> Adviser:
    def advise(converted: str) -> tuple[str, str] | None:
        if converted == "x" and _takes_x_as_it_is(subject, call):
            return None
        line, effect = words.advice(trials_on(subject, a, b, call))
        return line, effect or NO_REMEDY_HELPS

    return advise


def _takes_x_as_it_is(subject: Subject, call: AtenCall) -> bool:
    def layout(tensor: Any) -> Any:
        return torch.is_tensor(tensor) and (tensor.dtype, tensor.shape, tensor.stride())

    return bool(layout(subject.spelling.variables.get("x")) == layout(call.tensors[0]))
