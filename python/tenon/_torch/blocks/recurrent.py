"""Routes for recurrent layers, in place of oneDNN's and cuDNN's kernels.

Tenon's own op computes a layer. Its derivatives, packed sequences and dropout come from the parts
here, which are `linear` and elementwise ops.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.functional import dropout, linear

from tenon._torch.blocks.casts import autocast
from tenon._torch.blocks.whole import in_one_piece
from tenon._torch.interception.aten import AtenCall
from tenon._torch.interception.routing import Route
from tenon._torch.interception.unseen import Recurrent, as_parts_of

State = tuple[Any, ...]
"""The hidden values, and for an LSTM the cell's too. Each has a row for a sample."""

Cell = Callable[[Any, Any, State], State]
"""From the projections of the input and of the hidden values, and the state, to the next state."""


def _elman(activation: Callable[[Any], Any], inputs: Any, hidden: Any, state: State) -> State:
    return (activation(hidden + inputs),)


def _gru(inputs: Any, hidden: Any, state: State) -> State:
    (x_reset, x_update, x_new), (h_reset, h_update, h_new) = inputs.chunk(3, 1), hidden.chunk(3, 1)
    new = (x_new + h_new * (h_reset + x_reset).sigmoid()).tanh()
    return ((state[0] - new) * (h_update + x_update).sigmoid() + new,)


def _lstm(inputs: Any, hidden: Any, state: State) -> State:
    admit, forget, new, emit = (hidden + inputs).chunk(4, 1)
    cell = forget.sigmoid() * state[1] + admit.sigmoid() * new.tanh()
    return emit.sigmoid() * cell.tanh(), cell


def _state_of(call: AtenCall) -> State:
    given = call.named["hx"]
    return (given,) if torch.is_tensor(given) else tuple(given)


def _run_cell(cell: Cell, call: AtenCall) -> Any:
    given, state = call.named, _state_of(call)
    inputs = linear(given["input"], given["w_ih"], given.get("b_ih"))
    state = cell(inputs, linear(state[0], given["w_hh"], given.get("b_hh")), state)
    return state if len(state) > 1 else state[0]


def _run_direction(
    cell: Cell, data: Any, sizes: list[int], state: State, weights: Sequence[Any], is_reverse: bool
) -> tuple[Any, State]:
    """`data` is packed: step t has the first sizes[t] samples, and the others keep their state."""
    w_ih, w_hh, *rest = weights
    projection = rest.pop() if len(rest) % 2 else None
    b_ih, b_hh = rest or (None, None)
    order = slice(None, None, -1 if is_reverse else 1)
    outputs = []
    for inputs in linear(data, w_ih, b_ih).split(sizes)[order]:
        count = len(inputs)
        active = tuple(values[:count] for values in state)
        output, *others = cell(inputs, linear(active[0], w_hh, b_hh), active)
        outputs.append(output if projection is None else linear(output, projection))
        pairs = zip((outputs[-1], *others), state, strict=True)
        state = tuple(torch.cat([new, old[count:]]) for new, old in pairs)
    return torch.cat(outputs[order]), state


def _run_packed(cell: Cell, call: AtenCall, data: Any, sizes: list[int]) -> tuple[Any, ...]:
    given, initial = call.named, _state_of(call)
    directions = (False, True) if given["bidirectional"] else (False,)
    share = len(given["params"]) // (given["num_layers"] * len(directions))
    finals: list[State] = []
    for layer in range(given["num_layers"]):
        if layer:
            data = dropout(data, given["dropout"], given["train"])
        outputs = []
        for index, is_reverse in enumerate(directions, start=len(finals)):
            state = tuple(values[index] for values in initial)
            weights = given["params"][index * share : (index + 1) * share]
            output, state = _run_direction(cell, data, sizes, state, weights, is_reverse)
            outputs.append(output)
            finals.append(state)
        data = torch.cat(outputs, 1)
    return data, *map(torch.stack, zip(*finals, strict=True))


def _run_layers(cell: Cell, call: AtenCall) -> tuple[Any, ...]:
    given = call.named
    if "batch_sizes" in given:
        return _run_packed(cell, call, given["data"], given["batch_sizes"].tolist())
    time_dim = int(given["batch_first"])
    steps = given["input"].transpose(0, time_dim)
    length, batch, _ = steps.shape
    data, *state = _run_packed(cell, call, steps.flatten(0, 1), [batch] * length)
    return data.unflatten(0, (length, batch)).transpose(0, time_dim), *state


def _layers(cell: Cell, call: AtenCall) -> Any:
    call, parts = autocast(call), partial(_run_layers, cell)
    within = partial(as_parts_of, Recurrent.CUDNN_LAYER)
    if call.is_random:  # a second run, for the derivatives, would drop other values
        with within():
            return parts(call)
    whole = within()(parts) if "batch_sizes" in call.named else AtenCall.run_whole
    return in_one_piece(call, whole, parts, within)


def _one_step(cell: Cell, call: AtenCall) -> Any:
    parts, within = partial(_run_cell, cell), partial(as_parts_of, Recurrent.FUSED_CELL)
    return in_one_piece(autocast(call), within()(parts), parts, within)


def _routes_of(name: str, cell: Cell) -> dict[Any, Route]:
    layers, one_step = getattr(torch.ops.aten, name), getattr(torch.ops.aten, f"{name}_cell")
    run = partial(_layers, cell)
    return {layers.input: run, layers.data: run, one_step.default: partial(_one_step, cell)}


ROUTES = {
    **_routes_of("rnn_tanh", partial(_elman, torch.tanh)),
    **_routes_of("rnn_relu", partial(_elman, torch.relu)),
    **_routes_of("gru", _gru),
    **_routes_of("lstm", _lstm),
}
