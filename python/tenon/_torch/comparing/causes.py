"""For runs that compute the same thing: the first call at which their bits part, and why."""

import math

from tenon._divergence import Divergence
from tenon._explanation import Explanation
from tenon._torch.comparing.alignment import Alignment, Link
from tenon._torch.comparing.conclusion import Conclusion
from tenon._torch.comparing.culprits import differing_elements, is_rounded_copy, twin_arguments
from tenon._torch.comparing.proof import evidence_for, explanation_of, fault_of, library_choices
from tenon._torch.comparing.rows import lined_up, roundoff
from tenon._torch.comparing.selection import breaks_a_tie, own_choices
from tenon._torch.comparing.trace import Call, Operand, Output, calls_of, upstream

_COPIES = "_to_copy", "copy", "clone", "cat", "stack"
_LEAP = 64  # times the gap so far, from which a real kernel's result is checked


def links_behind_results(alignment: Alignment) -> list[Link]:
    """Those that differ, and whose difference reaches the results."""
    reached = {
        output
        for trace in alignment.traces
        for output in upstream(trace.result_sources, lambda x: not _is_same(alignment, x))
    }
    links = (x for x in alignment.links if all(call.carries_data for call in x.calls))
    return [link for link in links if reached.intersection(link.ends) and link.gap.differing]


def _is_same(alignment: Alignment, output: Output) -> bool:
    links = [link for link in alignment.links_of[output] if link.near.any()]
    return bool(links) and alignment.agrees(output) and not any(x.gap.differing for x in links)


def cause_among(alignment: Alignment, links: list[Link]) -> Conclusion:
    """`links` differ, and are in order."""
    if overflow := next((link for link in links if math.isinf(link.gap.relative)), None):
        call, dtypes = _named(alignment, overflow), " and ".join(_dtypes(*overflow.ends))
        detail = f"Its result is finite in one run only. The runs compute it in {dtypes}."
        return Conclusion(Divergence("range", "overflow", details=(detail,)), call, overflow)
    first = _cause_of(alignment, links[0])
    return _faulty_kernel(alignment, links, first) or first


def tie_among(alignment: Alignment) -> Conclusion | None:
    """A choice among equal values that reaches the results."""
    for trace, other in (alignment.traces, alignment.traces[::-1]):
        calls = calls_of(upstream(trace.result_sources, lambda x: not _is_same(alignment, x)))
        for call in own_choices(calls, other):
            if breaks_a_tie(call, other):
                detail = "It chooses among equal values, and which of them it takes is left open."
                return Conclusion(Divergence("rounding", "ties", details=(detail,)), call)
    return None


def _named(alignment: Alignment, link: Link) -> Call:
    """The call that a report names: of a fused one and a part, the fused one."""
    lead, other = link.calls[alignment.lead], link.calls[1 - alignment.lead]
    if link.is_of_one_op:
        return lead
    return max(lead, other, key=lambda call: (call.step.work, call.step.op not in _COPIES))


class _Stretch:
    """An output's call, after those that lead to it and that the other run has no match for."""

    def __init__(self, alignment: Alignment, end: Output) -> None:
        def is_inside(output: Output) -> bool:
            links = alignment.links_of[output]
            is_linked = output in alignment.twinned or any(link.near.any() for link in links)
            return output.is_float and output.call.carries_data and not is_linked

        self.calls = [*calls_of(upstream(end.call.sources, is_inside)), end.call]
        self.rounding = [call for call in self.calls if call.rounds]
        self.ops = list(dict.fromkeys(call.step.op for call in self.rounding))
        self.principal = self.rounding[-1] if self.rounding else self.calls[0]
        inner_casts = [call for call in self.calls[:-1] if call.narrows]
        computing = [*(self.rounding or [self.principal]), *inner_casts]
        self.dtypes = _dtypes(*(output for call in computing for output in call.outputs[:1]))


def _cause_of(alignment: Alignment, link: Link) -> Conclusion:
    a, b = stretches = [_Stretch(alignment, end) for end in link.ends]
    has_one_formula = set(a.ops) == set(b.ops)
    if (has_one_formula and a.dtypes != b.dtypes) or not link.is_of_one_dtype:
        return Conclusion(_by_dtype(a, b), _named(alignment, link), link)
    if has_one_formula and max(len(a.rounding), len(b.rounding)) <= 1:
        return _in_one_op(alignment, link, a.principal, b.principal)
    side = min((0, 1), key=lambda x: (not link.calls[x].rounds, len(stretches[x].rounding)))
    is_whole = len(stretches[side].rounding) == 1
    evidence = evidence_for(alignment, link, side) if is_whole else None
    explanation = explanation_of(evidence)
    how = f"Run a computes it by {_listed(a.ops)}, and run b by {_listed(b.ops)}."
    if (
        explanation
        and explanation.causes
        and (explanation.proved or explanation.causes[0] == "tf32")
    ):
        divergence = _explained(explanation, how)
    else:
        if has_one_formula:
            how = f"Both runs reach it by {_listed(a.ops)}, but through other values."
        details = how, "Those are equal in algebra, and round at other points."
        divergence = Divergence("rounding", "formula", details=details)
    return Conclusion(divergence, link.calls[side], link, evidence)


def _in_one_op(alignment: Alignment, link: Link, a: Call, b: Call) -> Conclusion:
    call = _named(alignment, link)
    if name := _narrowed_before(a, b):
        detail = f"In one run, its `{name}` has been rounded to 16 bits."
        return Conclusion(
            Divergence("rounding", "dtype", details=(detail,), proved=True), call, link
        )
    if name := _rounded_elsewhere(a, b):
        detail = f"Its `{name}` was computed outside the run, and carries other rounding errors."
        return Conclusion(Divergence("rounding", None, details=(detail,)), call, link)
    side = min((0, 1), key=lambda x: (not link.calls[x].rounds, link.ends[x].tensor.numel()))
    evidence = evidence_for(alignment, link, side)
    explanation = explanation_of(evidence)
    details = [f"Run a calls it on {a.step.inputs}, and run b on {b.step.inputs}."]
    details *= a.step.inputs != b.step.inputs
    for name, each, trace in zip("ab", (a, b), alignment.traces, strict=True):
        details += (f"In run {name}, {summary}." for summary in library_choices(each, trace))
    if explanation and explanation.causes:
        divergence = _explained(explanation, *details)
    else:
        details.append("Tenon has no model of this call, so the cause is not known.")
        divergence = Divergence("rounding", details=tuple(details))
    return Conclusion(divergence, call, link, evidence, has_same_inputs=True)


def _explained(explanation: Explanation, *details: str) -> Divergence:
    """Short of a proof, the steps are between plans that are only near the runs' own."""
    walk = explanation.as_dict()["walk"]
    if explanation.proved:
        steps = "; ".join(f"{x['cause']}, {x['change']}" for x in walk if x["share"] >= 0.05)
        cause = walk[0]["cause"]
        proof = f"Proved by changing a's plan step by step until it has b's very bits: {steps}."
    else:
        presumed = (x["cause"] for x in walk if x["cause"] in ("tf32", "order") or not x["step"])
        cause = next(presumed, walk[0]["cause"])
        proof = "The cause is not proved, since no known plans have the bits of both runs."
    return Divergence(
        "rounding", cause, "", (*details, proof), None, explanation.proved, explanation
    )


def _by_dtype(a: _Stretch, b: _Stretch) -> Divergence:
    details = [
        f"Run a computes it in {' and '.join(a.dtypes)}, and run b in {' and '.join(b.dtypes)}."
    ]
    is_one_op = a.principal.step.op == b.principal.step.op
    pairs = [pair for _, *pair in twin_arguments(a.principal, b.principal)] if is_one_op else []
    rows = [lined_up(x.tensor, y.tensor) for x, y in pairs if _are_operands(x, y)]
    proved = bool(rows) and all(pair and not differing_elements(*pair) for pair in rows)
    if proved:
        details.append("The narrower call's inputs are exactly those of the wider one, rounded.")
    return Divergence("rounding", "dtype", details=tuple(details), proved=proved)


def _narrowed_before(a: Call, b: Call) -> str | None:
    for name, x, y in twin_arguments(a, b):
        pair = _are_operands(x, y) and x.is_float and lined_up(x.tensor, y.tensor)
        if pair and differing_elements(*pair) and is_rounded_copy(*pair):
            return name
    return None


def _rounded_elsewhere(a: Call, b: Call) -> str | None:
    """The name of an argument that differs, though no call before this one does."""
    for name, x, y in twin_arguments(a, b):
        if _are_operands(x, y) and x.is_float and x.is_given != y.is_given:
            pair = lined_up(x.tensor, y.tensor)
            if pair and differing_elements(*pair):
                return name
    return None if a.rounds else "input"


def _faulty_kernel(alignment: Alignment, links: list[Link], first: Conclusion) -> Conclusion | None:
    """Both replays agree whatever a real kernel does, so a leap in the gap is looked into."""
    so_far = 0.0
    for link in links:
        least = roundoff(*(end.tensor for end in link.ends))
        is_leap, so_far = (
            link.gap.relative > _LEAP * max(so_far, least),
            max(so_far, link.gap.relative),
        )
        for name, call in zip("ab", link.calls, strict=True) if is_leap else ():
            if call.rounds and call.step.fidelity == "observed":
                explanation = fault_of(call)
                if explanation and explanation.verdict == "fault":
                    excess = explanation.as_dict()["b"]["excess"]
                    detail = f"In run {name}, rounding does not explain its result: {excess}."
                    divergence = Divergence("fault", details=(detail,), explanation=explanation)
                    return Conclusion(divergence, call, link)
                if explanation is None:
                    reason = f"The gap leaps in {call.step.op}, of which Tenon has no model."
                    return first.having(verdict="unknown", reason=reason)
    return None


def _are_operands(x: object, y: object) -> bool:
    return isinstance(x, Operand) and isinstance(y, Operand)


def _dtypes(*tensors: Operand) -> list[str]:
    return sorted({str(x.tensor.dtype).removeprefix("torch.") for x in tensors if x.is_float})


def _listed(ops: list[str], most: int = 8) -> str:
    return ", ".join(ops[:most] + ["..."] * (len(ops) > most)) or "a copy"
