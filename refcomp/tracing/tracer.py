"""The tracer: an array with a shape and a dtype but no data.

NumPy hands every call that involves one to `__array_ufunc__` or `__array_function__`, which look
it up in `HANDLERS`. The other modules of this package fill that table.

A graph has no mutation, so a write *rebinds* the tracer to a new value. NumPy's views make that
visible elsewhere: a write through a slice or a transpose is passed up to its base, and any other
view of the same memory goes stale, which is an error if it is ever used.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from refcomp.ir import Value
from refcomp.ir.builder import source_line, user_frame, warn
from refcomp.ir.errors import TraceError
from refcomp.ir.types import DTYPES, Array, DType, Shape
from refcomp.tracing.known import known_value
from refcomp.tracing.recording import ACTIVE, Recording, current, refuse

F = TypeVar("F", bound=Callable[..., Any])
HANDLERS: dict[Any, Callable[..., Any]] = {}
"""From a NumPy function, or the name of an array method, to its traced version."""
WIDENED_BY_OUT: dict[Any, Callable[..., Any]] = {}
"""Likewise for those whose arithmetic depends on the dtype of `out=`, which they take first."""


def implements(*targets: Any) -> Callable[[F], F]:
    def register(handler: F) -> F:
        HANDLERS.update(dict.fromkeys(targets, handler))
        return handler

    return register


@dataclass
class Memory:
    """What an array and its views share."""

    read_only: str = ""  # why it cannot be written
    writes: int = 0
    last_write: str = ""
    has_views: bool = False


class Tracer(NDArrayOperatorsMixin):
    """Stands in for an array while a function is traced."""

    __slots__ = (
        "_memory",
        "_write_back",
        "_writes_seen",
        "is_scalar",
        "is_weak",
        "latest",
        "recording",
    )

    def __init__(
        self, recording: Recording, value: Value, read_only: str = "", is_scalar: bool = False
    ) -> None:
        self.recording = recording
        self.latest = value
        self.is_scalar = is_scalar
        """Whether NumPy would have a scalar here. Unlike an array with no axes, it is immutable."""
        self.is_weak = False
        """Whether Python would have an int or a float here, which widens no array's dtype."""
        self._memory = Memory(read_only)
        self._writes_seen = 0
        self._write_back: Callable[[Tracer], None] | None = None

    @property
    def value(self) -> Value:
        self.require_in_scope()
        return current().reach(self.latest, self.recording)

    def require_in_scope(self) -> None:
        active = ACTIVE.get()
        if active is None or self.recording not in active.scopes:
            raise refuse(
                "this traced array belongs to another trace, or to one that has ended",
                "Pass it as an argument, or return it, instead of keeping it outside the function.",
            )
        if self._writes_seen != self._memory.writes:
            raise refuse(
                f"this view is used after its base changed at {self._memory.last_write}",
                "Take the view again after the write, or .copy() it before.",
            )

    def viewing(self, base: Tracer, write_back: Callable[[Tracer], None] | None = None) -> Tracer:
        """This value as a view of `base`. `write_back(new)` applies a write to the base."""
        view = self.as_array()
        view._memory, view._writes_seen = base._memory, base._writes_seen
        view._write_back, base._memory.has_views = write_back, True
        return view

    def as_array(self) -> Tracer:
        """A new array with the same elements."""
        value = self.value
        return Tracer(current(), value)

    def overwrite(self, new: Tracer) -> None:
        memory, value = self._memory, new.value
        self.value  # noqa: B018  (a stale view cannot be written either)
        if memory.read_only:
            raise refuse(
                f"cannot write to {memory.read_only}",
                "Write to x.copy(), return that, and use it in place of x after the call.",
            )
        if self.recording is not current():
            raise refuse(
                "the function of a loop or a branch writes to an array that it closes over",
                "Make the array a carry or an operand, write to that, and return it.",
            )
        if self._write_back:
            self._write_back(new.as_array())
        else:
            memory.writes += 1
            memory.last_write = source_line(user_frame())
        self.latest, self._writes_seen = value, memory.writes

    def reshape_in_place(self, reshaped: Value) -> None:
        if self._memory.read_only or self._memory.has_views:
            raise refuse(
                "cannot assign to the .shape of an input, a view, or an array that has views",
                "Write y = y.reshape(...).",
            )
        self.latest = reshaped

    @property
    def shape(self) -> Shape:
        return self.latest.shape

    @property
    def dtype(self) -> DType:
        return self.latest.dtype

    @property
    def ndim(self) -> int:
        return self.latest.ndim

    @property
    def size(self) -> int:
        return self.latest.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.latest.type.nbytes

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    @property
    def real(self) -> Any:
        return self

    @property
    def imag(self) -> Any:
        return np.imag(self)

    @property
    def device(self) -> str:
        return "cpu"

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return HANDLERS["__array_namespace__"](api_version)

    def __refcomp_op__(self, op: str, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Tracer:
        return emit(op, *operands, **attrs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return HANDLERS[np.ufunc](ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
        return call_handler(function, name, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name in ("item", "tolist", "tobytes"):
            return getattr(self._data(*_NO_NUMBER), name)
        if name not in HANDLERS and not callable(getattr(np.ndarray, name)):
            raise refuse(f"cannot trace .{name}", ADVICE.get(name, _COMPOSE))
        return lambda *args, **kwargs: call_handler(name, f".{name}", self, *args, **kwargs)

    def __setattr__(self, name: str, new: Any) -> None:
        if name in Tracer.__slots__:
            object.__setattr__(self, name, new)
        else:
            HANDLERS["__setattr__"](self, name, new)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this once the real type has failed its test."""
        frame = sys._getframe(1)
        if "__class__" in HANDLERS and (stood_for := HANDLERS["__class__"](self, frame)):
            return stood_for  # type: ignore[no-any-return]  # see refcomp.numpy
        if "ndarray" in frame.f_code.co_names and frame is user_frame():
            line = source_line(frame)
            if "ndarray" in line or line.endswith(f":{frame.f_lineno}"):  # or there is no source
                warn(
                    "isinstance(x, np.ndarray) is false for a traced array",
                    'Test hasattr(x, "shape") instead, or call rc.asarray(x) with no test.',
                )
        return Tracer

    def __pow__(self, other: Any) -> Any:
        if self.dtype == bool and type(other) is int and other == 2:
            return cast(self, (np.ones(1, bool) ** 2).dtype).copy()  # NumPy squares it instead
        return super().__pow__(other)

    def __getitem__(self, key: Any) -> Any:
        return HANDLERS["__getitem__"](self, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        HANDLERS["__setitem__"](self, key, new)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of an array with no axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __copy__(self, memo: Any = None) -> Tracer:
        copy = self.as_array()
        copy.is_scalar, copy.is_weak = self.is_scalar, self.is_weak
        return copy

    __deepcopy__ = __copy__

    def _data(self, problem: str, advice: str) -> Array:
        """The elements, if they depend on no input."""
        if (data := known_value(self)) is None:
            raise refuse(problem, advice)
        return data

    def __bool__(self) -> bool:
        return bool(self._data(*_NO_TRUTH))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self._data(*_NO_ARRAY), dtype, copy=copy)

    def __int__(self) -> int:
        return int(self._data(*_NO_NUMBER))

    def __index__(self) -> int:
        return operator.index(self._data(*_NO_NUMBER))

    def __float__(self) -> float:
        return float(self._data(*_NO_NUMBER))

    def __complex__(self) -> complex:
        return complex(self._data(*_NO_NUMBER))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<traced {self.latest.type}>"


def _define_in_place(name: str) -> None:
    """`+=` on a scalar makes a new one: Python falls back to `+`."""
    write = getattr(NDArrayOperatorsMixin, name)
    setattr(Tracer, name, lambda x, other: NotImplemented if x.is_scalar else write(x, other))


for _operator in "add sub mul matmul truediv floordiv mod pow lshift rshift and xor or".split():  # noqa: SIM905
    _define_in_place(f"__i{_operator}__")

_STATE = "If the array must keep the change, pass it in, write to a .copy(), and return that."
_NO_TRUTH = (
    "an `if`, `while`, `and`, `or`, `max` or `min` needs a traced value's data, "
    "which is not known until the program runs",
    "Compute both sides and choose with np.where(condition, a, b), or use & and |. "
    "To run only one side, use rc.cond, and for a `while`, rc.while_loop.",
)
_NO_ARRAY = (
    "a plain NumPy array cannot be indexed by, filled with or made from a traced value",
    "Write rc.asarray(W)[ids] for W[ids], rc.asarray(x) for np.asarray(x), W @ x for "
    f"W.dot(x), and rc.asarray(np.zeros(shape)) for a new array to assign into. {_STATE}",
)
_NO_NUMBER = (
    "a traced value has no data to turn into a Python number",
    "Keep it as an array, with np.sqrt for math.sqrt and .astype for int() or float(). "
    "To index a plain array, write rc.asarray(W)[ids].",
)
_COMPOSE = "Write it with the functions that the tracing page lists, or call it outside the trace."
_SHAPED_BY_DATA = "Its shape would depend on the data. Keep the shape, with np.where(mask, x, 0)."
ADVICE = dict.fromkeys(("nonzero", "unique", "argwhere", "compress", "extract"), _SHAPED_BY_DATA)


def call_handler(key: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Trace a call. What cannot be traced is left to NumPy, if every argument's data is known."""
    try:
        return _traced_call(key, name, *args, **kwargs)
    except TraceError as refusal:
        function = key if callable(key) else getattr(np.ndarray, str(key), None)
        if function is None or not is_traced([args, list(kwargs.values())]):
            raise
        try:
            plain_args, plain_options = _plain(args), {k: _plain(v) for k, v in kwargs.items()}
            return _lifted(function(*plain_args, **plain_options))
        except (TraceError, TypeError, ValueError, IndexError):
            raise refusal from None


def _plain(x: Any) -> Any:
    if isinstance(x, Tracer):
        return x.item() if x.is_weak else np.asarray(x)
    return type(x)(map(_plain, x)) if type(x) in (list, tuple) else x


def _lifted(x: Any) -> Any:
    """NumPy's new arrays as traced ones, so that they can be written to and indexed in turn."""
    if type(x) is np.ndarray and x.flags.writeable and x.dtype.name in DTYPES:
        return lift(x)
    return type(x)(map(_lifted, x)) if type(x) in (list, tuple) else x


def _traced_call(key: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if key not in HANDLERS:
        raise refuse(f"cannot trace {name}", ADVICE.get(name.rpartition(".")[2], _COMPOSE))
    out = kwargs.pop("out", None)
    if out is not None and args and isinstance(args[0], np.ndarray | list):
        args = (lift(args[0]), *args[1:])  # `out` may be the only traced argument
    try:
        if isinstance(out, Tracer) and key in WIDENED_BY_OUT:
            return write_into(out, WIDENED_BY_OUT[key](out.dtype, *args, **kwargs))
        result = HANDLERS[key](*args, **kwargs)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        problem = str(error).rpartition("() ")[2]
        raise refuse(f"cannot trace this call of {name}: {problem}") from None
    return result if out is None else write_into(out, result)


def write_into(out: Any, result: Tracer) -> Tracer:
    """What `out=` and `+=` do."""
    if not isinstance(out, Tracer):
        raise refuse(
            "cannot write a traced value into a plain NumPy array",
            "Write a = a + x instead of a += x, or start from rc.asarray(np.zeros(shape)). "
            + _STATE,
        )
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise refuse(f"cannot write {result.dtype} into {out.dtype}", "Cast it with .astype.")
    out.overwrite(broadcast(cast(result, out.dtype), out.shape))
    return out


def lift(x: Any) -> Tracer:
    """Anything array-like as a tracer of the active trace."""
    if isinstance(x, Tracer):
        return x
    if is_traced(x):
        return lift(HANDLERS[np.stack](x))
    recording = current()
    for scope in recording.scopes if isinstance(x, np.ndarray) else ():
        if (adopted := scope.adopted.tracer_for(x)) is not None:
            return lift(adopted)
    return Tracer(recording, recording.capture(x), is_scalar=np.isscalar(x))


def is_traced(x: Any) -> bool:
    return any(map(is_traced, x)) if isinstance(x, list | tuple) else isinstance(x, Tracer)


def emit(op: str, /, *operands: Any, **attrs: Any) -> Tracer:
    """Add one node to the active trace."""
    values = [lift(operand).value for operand in operands]
    value = current().emit(op, values, attrs)
    return Tracer(current(), value, is_scalar=not value.ndim)


def cast(x: Any, dtype: Any) -> Tracer:
    if type(x) in (bool, int, float):
        with np.errstate(over="ignore"):
            return lift(np.array(x, dtype))
    if (x := lift(x)).dtype == dtype:
        return lift(x)
    if np.dtype(dtype) == np.float16:
        raise refuse(f"NumPy computes this on {x.dtype} in float16", "Use .astype(np.float32).")
    return emit("cast", x, dtype=np.dtype(dtype).name)


def common_dtype(*operands: Any) -> DType:
    """Of tracers and Python numbers. As in NumPy 2, a Python number does not widen it."""
    return np.result_type(*map(_for_promotion, operands))


def _for_promotion(x: Any) -> Any:
    if isinstance(x, Tracer):
        return x.dtype.type(0).item() if x.is_weak else x.dtype
    return x


def weak_type(x: Any) -> type | None:
    """`int` or `float`, for a Python number or for a tracer that stands for one."""
    kind = type(_for_promotion(x))
    return kind if kind in (int, float) else None


def promote(*operands: Any) -> list[Tracer]:
    """The operands in their common dtype."""
    lifted = [x if type(x) in (bool, int, float) else lift(x) for x in operands]
    dtype = common_dtype(*lifted)
    return [cast(x, dtype) for x in lifted]


def broadcast(x: Tracer, shape: Shape) -> Tracer:
    return x if x.shape == shape else emit("broadcast", x, shape=shape)


def reshape(x: Tracer, shape: Sequence[int]) -> Tracer:
    return x if x.shape == tuple(shape) else emit("reshape", x, shape=shape)


def hollow(x: Any) -> Any:
    """A real array of the same type with no memory behind it, to ask NumPy about shapes."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Tracer) else x
