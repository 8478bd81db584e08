"""RNN, GRU and LSTM. Each is a *cell*, which makes the next state, and a scan of it over time.

What the input adds to the gates does not depend on the state. So that product is hoisted out of the
loop, as one large matmul, and each trip is left with the product by the hidden state.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from refcomp.onnx.folding import as_data, positions
from refcomp.onnx.options import one_of, widened
from refcomp.onnx.registry import NEWEST_OPSET, converts, find_converter
from refcomp.tracing.control import scan
from refcomp.tracing.functions.checks import checked
from refcomp.tracing.tracer import broadcast, lift

_OPERATORS = ("Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Elu", "Softplus")
Activation: TypeAlias = Callable[[Any], Any]
State: TypeAlias = list[Any]  # the hidden state and, of an LSTM, the cell state
Cell: TypeAlias = Callable[[State, Any], State]


@dataclass(frozen=True)
class Direction:
    """One direction's share of a layer. A matrix has a column for each unit of each gate."""

    index: int
    recurrence: Any
    input_bias: Any
    hidden_bias: Any
    activations: Sequence[Activation]
    clip: Activation


MakeCell: TypeAlias = Callable[[Direction], tuple[Cell, Any]]
"""It returns the cell, and the bias that can be added before the loop."""


@converts("RNN")
def _rnn(
    x: Any, w: Any, r: Any, b: Any = None, lengths: Any = None, h: Any = None, **attrs: Any
) -> Iterator[Any]:
    def make_cell(layer: Direction) -> tuple[Cell, Any]:
        (f,) = layer.activations

        def cell(state: State, projected: Any) -> State:
            return [f(layer.clip(state[0] @ layer.recurrence + projected))]

        return cell, layer.input_bias + layer.hidden_bias

    return _layer(make_cell, 1, ["Tanh"], x, w, r, b, lengths, [h], **attrs)


@converts("GRU")
def _gru(
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    linear_before_reset: int = 0,
    **attrs: Any,
) -> Iterator[Any]:
    def make_cell(layer: Direction) -> tuple[Cell, Any]:
        f, g = layer.activations
        cut = 2 * len(layer.recurrence)  # after the update and reset gates
        to_gates, to_candidate = np.split(layer.recurrence, [cut], 1)

        def resetting_the_product(state: State, projected: Any) -> State:
            (h,), recurrent = state, state[0] @ layer.recurrence + layer.hidden_bias
            pairs = zip(np.split(projected, 3, 1), np.split(recurrent, 3, 1), strict=True)
            to_update, to_reset, (new, old) = pairs
            update, reset = (f(layer.clip(np.add(*pair))) for pair in (to_update, to_reset))
            return [(1 - update) * g(layer.clip(new + reset * old)) + update * h]

        def resetting_the_state(state: State, projected: Any) -> State:
            (h,) = state
            update, reset = np.split(f(layer.clip(h @ to_gates + projected[:, :cut])), 2, 1)
            candidate = g(layer.clip((reset * h) @ to_candidate + projected[:, cut:]))
            return [(1 - update) * candidate + update * h]

        if linear_before_reset:
            return resetting_the_product, layer.input_bias
        return resetting_the_state, layer.input_bias + layer.hidden_bias

    return _layer(make_cell, 3, ["Sigmoid", "Tanh"], x, w, r, b, lengths, [h], **attrs)


@converts("LSTM")
def _lstm(
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Any = None,
    *,
    input_forget: int = 0,
    **attrs: Any,
) -> Iterator[Any]:
    def make_cell(layer: Direction) -> tuple[Cell, Any]:
        f, g, squash = layer.activations
        peeps = None if peepholes is None else widened(peepholes[layer.index]).reshape(3, -1)

        def cell(state: State, projected: Any) -> State:
            h, c = state
            sums = np.split(h @ layer.recurrence + projected, 4, 1)  # input, output, forget, cell

            def gate(n: int, seen: Any) -> Any:
                return f(layer.clip(sums[n] if peeps is None else sums[n] + peeps[n] * seen))

            admit = gate(0, c)
            keep = 1 - admit if input_forget else gate(2, c)
            c = keep * c + admit * g(layer.clip(sums[3]))
            return [gate(1, c) * squash(c), c]

        return cell, layer.input_bias + layer.hidden_bias

    return _layer(make_cell, 4, ["Sigmoid", "Tanh", "Tanh"], x, w, r, b, lengths, [h, c], **attrs)


def _layer(
    make_cell: MakeCell,
    gates: int,
    defaults: list[str],
    /,
    x: Any,
    w: Any,
    r: Any,
    b: Any,
    lengths: Any,
    initial: State,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    output_sequence: int = 0,
) -> Iterator[Any]:
    """Every hidden state, and then each part of the last state. `layout=1` puts the batch first."""
    signs = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}
    steps, dtype = one_of(signs, direction, "direction"), x.dtype
    if layout:
        x, *initial = (a if a is None else a.swapaxes(0, 1) for a in (x, *initial))
    (times, batch, features), units = x.shape, hidden_size or r.shape[-1]
    count, width = len(steps), gates * units
    w = _operand("W", w, (count, width, features), dtype)
    r = _operand("R", r, (count, width, units), dtype)
    b = _operand("B", b, (count, 2 * width), dtype)
    initial = [_operand("the initial state", a, (count, batch, units), dtype) for a in initial]
    names = [name.decode() for name in activations] or defaults * count
    if len(names) < len(defaults) * count:
        raise ValueError(f"it needs {len(defaults) * count} activations")
    functions = _activations(names, activation_alpha, activation_beta)
    clipped = (lambda a: a) if clip is None else (lambda a: np.clip(a, -clip, clip))
    live = None if lengths is None else _within(lengths, times, batch)

    results = []
    for n, step in enumerate(steps):
        own = functions[n * len(defaults) : (n + 1) * len(defaults)]
        cell, bias = make_cell(Direction(n, r[n].T, b[n, :width], b[n, width:], own, clipped))
        projected = widened(x) @ w[n].T + bias
        results.append(_over_time(cell, [a[n] for a in initial], projected, live, step))
    sequences, *states = zip(*results, strict=True)
    hidden = np.stack(sequences, 1).astype(dtype, copy=False)
    yield hidden.transpose(2, 0, 1, 3) if layout else hidden
    for parts in states:
        yield np.stack(parts, layout).astype(dtype, copy=False)


def _operand(name: str, x: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """One that is left out is zero."""
    x = broadcast(lift(np.zeros((), dtype)), shape) if x is None else x
    if x.shape != shape:
        raise ValueError(f"{name} has shape {x.shape}, and should have {shape}")
    return widened(x)


def _within(lengths: Any, times: int, batch: int) -> Any:
    """Whether each time lies within each sequence, as (time, batch, 1)."""
    fits = (lengths >= 0) & (lengths <= as_data(times))
    lengths = checked(lengths, fits, f"sequence_lens must be from 0 to {times}")
    return positions(times)[:, None, None] < lengths.reshape(batch, 1)


def _over_time(cell: Cell, initial: State, projected: Any, live: Any, step: int) -> list[Any]:
    """Every hidden state, and then the last state. With `step=-1`, time runs backwards.

    Beyond its length a sequence keeps its state, and its output is zero. So going backwards, it
    starts from the initial state at its own last element.
    """

    def trip(state: State, row: Any) -> tuple[State, Any]:
        new = cell(state, row[0])
        if live is None:
            return new, new[0]
        kept = [np.where(row[1], after, before) for after, before in zip(new, state, strict=True)]
        return kept, np.where(row[1], new[0], 0)

    rows = [projected[::step]] if live is None else [projected[::step], live[::step]]
    last, hidden = scan(trip, initial, rows)
    if live is not None:  # as in ONNX Runtime, an empty sequence ends in zeros
        last = [np.where(live.any(0), part, 0) for part in last]
    return [hidden[::step], *last]


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Each activation that has an alpha or a beta takes the next one from that list."""
    table: dict[str, Any] = {
        name.lower(): find_converter(name, NEWEST_OPSET) for name in _OPERATORS
    }
    table["affine"] = lambda x, alpha=1.0, beta=0.0: alpha * x + beta
    table["scaledtanh"] = lambda x, alpha=1.0, beta=1.0: alpha * np.tanh(beta * x)
    table["softsign"] = lambda x: x / (1 + abs(x))
    table["thresholdedrelu"] = lambda x, alpha=1.0: np.where(x > alpha, x, 0)
    waiting, found = {"alpha": list(alphas), "beta": list(betas)}, list[Activation]()
    for name in names:
        function = one_of(table, name.lower(), "activations")
        takes = inspect.signature(function).parameters
        given = {key: left.pop(0) for key, left in waiting.items() if left and key in takes}
        found.append(functools.partial(function, **given))
    return found
