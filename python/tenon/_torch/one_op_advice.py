"""Advice for a function of one op, in terms of the function's arguments rather than the op's.

The explainer of one op converts that op's inputs, which may be views that the function made, or
tensors that it closes over. `x = x.contiguous()` then says nothing about the caller's `x`.
"""

import html
import json
import re
from typing import Any

import torch

from tenon import _report_words as words
from tenon._explanation import Explanation
from tenon._side import Side
from tenon._torch.aten import AtenCall
from tenon._torch.model import trials_on
from tenon._torch.subject import Subject


def advised_for(
    subject: Subject, call: AtenCall, a: Side, b: Side, explanation: Explanation
) -> Explanation:
    conversion = re.match(r"([\w, ]+) = ", explanation.advice)
    if not conversion or (conversion[1] == "x" and _takes_x_as_it_is(subject, call)):
        return explanation
    return _with_advice(explanation, *words.advice(trials_on(subject, a, b, call)))


def _takes_x_as_it_is(subject: Subject, call: AtenCall) -> bool:
    def layout(tensor: Any) -> Any:
        return torch.is_tensor(tensor) and (tensor.dtype, tensor.shape, tensor.stride())

    return bool(layout(subject.spelling.variables.get("x")) == layout(call.tensors[0]))


def _with_advice(explanation: Explanation, line: str, effect: str) -> Explanation:
    effect = effect or "Nothing that was tried closes this gap."
    lines = [line] * bool(line) + [effect]
    label = "Advice:    "
    text = label + f"\n{'':{len(label)}}".join(lines) + "\n"
    page = f"<pre>{html.escape(line)}</pre>\n" * bool(line) + f"<p>{html.escape(effect)}</p>\n"
    return Explanation(
        json.dumps({**explanation.as_dict(), "advice": "\n".join(lines)}),
        re.sub(r"^Advice: .*\n(?: .*\n)*", lambda _: text, str(explanation), flags=re.M),
        re.sub(r"(?<=What to do</h2>\n).*?</p>\n", lambda _: page, explanation.html(), flags=re.S),
    )
