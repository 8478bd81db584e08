"""The tracer: an array with a shape and a dtype but no data.

NumPy hands every call that involves one to `__array_ufunc__` or `__array_function__`, which look
it up in `HANDLERS`. The other modules of this package fill that table.

A graph has no mutation, so a write gives the tracer's memory a new value. A view of that memory is
read again when it is next used. See `memory.py`.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from refcomp.ir import Value
from refcomp.ir.builder import source_line, user_frame, warn
from refcomp.ir.errors import TraceError, Unsupported
from refcomp.ir.sizes import Size, capacity, holds_size
from refcomp.ir.types import DTYPE_NAMES, Array, DType, Order, Shape, row_major
from refcomp.tracing.advice import COMPOSE, NO_ARRAY, NO_DESTINATION, NO_LENGTH, NO_NUMBER, NO_TRUTH
from refcomp.tracing.known import known_value
from refcomp.tracing.memory import CLOCK, Forwarded, Memory, Region
from refcomp.tracing.orders import SET_BY_HANDLER, dense_order, kept_order, order_of_result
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


def _as_number(convert: Callable[..., Any]) -> Callable[..., Any]:
    return lambda tracer, *args: convert(tracer._data(*NO_NUMBER), *args)


class Tracer(NDArrayOperatorsMixin):
    """Stands in for an array while a function is traced."""

    __slots__ = (
        "_read",
        "_region",
        "_writes_seen",
        "is_scalar",
        "is_weak",
        "memory",
        "read_only",
        "recording",
    )

    def __init__(
        self, recording: Recording, value: Value, read_only: str = "", is_scalar: bool = False
    ) -> None:
        self.recording = recording
        self.read_only = read_only
        """What it is, if it cannot be written."""
        self.is_scalar = is_scalar
        """Whether NumPy would have a scalar here. Unlike an array with no axes, it is immutable."""
        self.is_weak = False
        """Whether Python would have an int or a float here, which widens no array's dtype."""
        self.memory = Memory(recording, value)
        self._region: Region | None = None  # of a view
        self._read, self._writes_seen = value, 0  # what a view held after so many writes

    @property
    def value(self) -> Value:
        """Its elements now, as a value of the graph that is being recorded."""
        self.refresh()
        return current().reach(self.latest, self.recording)

    @property
    def latest(self) -> Value:
        """Its elements as of the last `refresh`, as a value of its own recording."""
        return self.memory.value if self._region is None else self._read

    @property
    def region(self) -> Region:
        return self._region or self.memory.whole

    def refresh(self) -> None:
        active = ACTIVE.get()
        if active is None or self.recording not in active.scopes:
            raise refuse(
                "this traced array belongs to another trace, or to one that has ended",
                "Pass it as an argument, or return it, instead of keeping it outside the function.",
            )
        self.memory.require_certain()
        if self._region is not None and self._writes_seen != self.memory.writes:
            with self.recording.active():
                self._read = HANDLERS["read_region"](self.memory, self._region).value
            self._writes_seen = self.memory.writes

    def as_view(self, base: Tracer, region: Region, read_only: str = "") -> Tracer:
        """These elements, as the view that is `region` of the memory of `base`.

        The region is made from `base.region`. Its strides may be 0 or overlap if it is read-only.
        """
        view = Tracer(current(), self.value, read_only or base.read_only)
        if not base.is_scalar:  # NumPy makes a scalar into a new array first
            view.memory, view._region, view._writes_seen = base.memory, region, base.memory.writes
        return view

    def viewing(self, base: Tracer, write_back: Callable[[Tracer], None] | None = None) -> Tracer:
        """A view that strides cannot describe. `write_back(new)` applies a write to the base.

        After any other write to the base, the view cannot be used.
        """
        view = Tracer(current(), self.value, base.read_only)
        view.memory = Forwarded(
            view.memory, base.memory, lambda: write_back and write_back(view.as_array())
        )
        if write_back is None:
            view.memory.may_be_part_of(base.memory)
        return view

    def stored_in(self, order: Order | None) -> Tracer:
        """A new array with the same elements, which NumPy would store in this order."""
        value = self.value
        array = Tracer(current(), value)
        array.memory.order = order
        return array

    def as_array(self) -> Tracer:
        """A new array with the same elements, in the same order."""
        value = self.value
        array = Tracer(current(), value)
        array.memory.order = array.memory.order or kept_order(strides_in_numpy(self))
        return array

    def require_writable(self) -> None:
        if self.recording not in current().scopes:
            self.refresh()
        self.memory.require_certain()
        if self.read_only or self.is_scalar:
            raise refuse(
                f"cannot write to {self.read_only or 'a NumPy scalar'}",
                "Write to a new array, such as np.copy(x), and use that from then on.",
            )

    def overwrite(self, new: Tracer) -> None:
        """Give every element a new value."""
        self.require_writable()
        value = new.value
        if self._region is None:
            self.memory.store(value)
        else:
            HANDLERS["write_region"](self.memory, self._region, new)
            self._read, self._writes_seen = value, self.memory.writes

    def become(self, reshaped: Tracer) -> None:
        """What assigning to `.shape` does."""
        is_argument = self.memory.argument and self._region is None
        if is_argument or reshaped.memory is not self.memory or self.recording is not current():
            raise refuse(
                "cannot assign to the .shape of an argument, or where that may need a copy",
                "Write y = y.reshape(...).",
            )
        self._region, self._read = reshaped.region, reshaped.value
        self._writes_seen = self.memory.writes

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
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    @property
    def flat(self) -> Any:
        return HANDLERS["__flat__"](self)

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
        if any(map(is_selection, (*inputs, *options.get("out", ())))):
            return NotImplemented  # so NumPy asks the selection
        return HANDLERS[np.ufunc](ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(hasattr(kind, "is_selection") for kind in types):
            return NotImplemented
        name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
        return call_handler(function, name, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name in ("item", "tolist", "tobytes"):
            return getattr(self._data(*NO_NUMBER), name)
        if name not in HANDLERS and not callable(getattr(np.ndarray, name)):
            raise refuse(f"cannot trace .{name}", ADVICE.get(name, COMPOSE))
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
        if self.dtype == bool and type(other) is int and other == 2 and not self.is_scalar:
            return cast(self, (np.ones(1, bool) ** 2).dtype).copy()  # NumPy squares it instead
        return super().__pow__(other)

    def __getitem__(self, key: Any) -> Any:
        return HANDLERS["__getitem__"](self, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        HANDLERS["__setitem__"](self, key, new)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of an array with no axes")
        if isinstance(self.shape[0], Size):
            HANDLERS["__len__"](self)  # refuses; see sizes.py
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self._element, range(len(self)))

    def _element(self, position: int) -> Any:
        """`for i in np.arange(n)` gets real numbers, which can be a dict's keys too."""
        known = known_value(self) if self.ndim == 1 else None
        return self[position] if known is None else known[position]

    def __copy__(self, memo: Any = None) -> Tracer:
        copy = self.as_array()
        copy.is_scalar, copy.is_weak = self.is_scalar, self.is_weak
        return copy

    __deepcopy__ = __copy__

    def _data(self, problem: str, advice: str) -> Array:
        """The elements, if they depend on no input."""
        if (data := known_value(self)) is None:
            if self.latest in self.recording.of_lengths:
                raise refuse("Python needs a value that depends on a dynamic size", NO_LENGTH)
            raise refuse(problem, advice)
        return data

    def __bool__(self) -> bool:
        return bool(self._data(*NO_TRUTH))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self._data(*NO_ARRAY), dtype, copy=copy)

    __int__ = _as_number(int)
    __index__ = _as_number(operator.index)
    __float__ = _as_number(float)
    __complex__ = _as_number(complex)
    __round__ = _as_number(lambda data, digits=None: round(data.item(), digits))

    def __format__(self, spec: str) -> str:
        in_scope = (active := ACTIVE.get()) is not None and self.recording in active.scopes
        known = known_value(self) if in_scope else None
        return repr(self) if known is None else format(known[()], spec)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return f"<traced {self.latest.type}>"


def _define_in_place(name: str) -> None:
    """`+=` on a scalar makes a new one: Python falls back to `+`."""
    write = getattr(NDArrayOperatorsMixin, name)
    setattr(Tracer, name, lambda x, other: NotImplemented if x.is_scalar else write(x, other))


for _operator in "add sub mul matmul truediv floordiv mod pow lshift rshift and xor or".split():  # noqa: SIM905
    _define_in_place(f"__i{_operator}__")

_SHAPED_BY_DATA = "Its shape would depend on the data. Keep the shape, with np.where(mask, x, 0)."
ADVICE = dict.fromkeys(("nonzero", "unique", "argwhere", "compress", "extract"), _SHAPED_BY_DATA)


def call_handler(key: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Trace a call. What cannot be traced is left to NumPy, if every argument's data is known."""
    try:
        return _traced_call(key, name, *args, **kwargs)
    except (TraceError, Unsupported) as refusal:
        function = key if callable(key) else getattr(np.ndarray, str(key), None)
        function = operator.call if key == "elementwise" else function  # its ufunc comes first
        if function is None or not is_traced([args, list(kwargs.values())]):
            raise
        try:
            result = function(*plain_data(args), **{k: plain_data(v) for k, v in kwargs.items()})
            return result if result is kwargs.get("out") else _lifted(result, args)
        except (TraceError, TypeError, ValueError, IndexError):
            raise refusal from None


def plain_data(x: Any) -> Any:
    """An argument as NumPy needs it: with each tracer's data, which must be known."""
    if isinstance(x, Tracer):
        if x.is_weak:
            return x.item()
        data = np.asarray(np.asarray(x), order="C").view()  # so that what may be a view is one
        data.flags.writeable = False
        return data
    if isinstance(x, Size):
        return operator.index(x)  # which refuses
    return type(x)(map(plain_data, x)) if type(x) in (list, tuple) else x


def _lifted(x: Any, arguments: Sequence[Any]) -> Any:
    """NumPy's arrays as traced ones, so that they can be written to and indexed in turn."""
    if type(x) in (list, tuple):
        return type(x)(_lifted(part, arguments) for part in x)
    if type(x) is not np.ndarray or x.dtype.name not in DTYPE_NAMES:
        return x
    if x.flags.writeable:
        return lift(x)
    tracers = [base for base in arguments if isinstance(base, Tracer)]
    return lift(x).viewing(tracers[0]) if len(tracers) == 1 else x  # known data is read-only


def _traced_call(key: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if key not in HANDLERS:
        raise refuse(f"cannot trace {name}", ADVICE.get(name.rpartition(".")[2], COMPOSE))
    out, began = kwargs.pop("out", None), next(CLOCK)
    if out is not None and args and isinstance(args[0], np.ndarray | list):
        args = (lift(args[0]), *args[1:])  # `out` may be the only traced argument
    try:
        if isinstance(out, Tracer) and key in WIDENED_BY_OUT:
            result = WIDENED_BY_OUT[key](out.dtype, *args, **kwargs)
        else:
            result = HANDLERS[key](*args, **kwargs)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        problem = str(error).rpartition("() ")[2]
        raise refuse(f"cannot trace this call of {name}: {problem}") from None
    function = getattr(key, "__name__", str(key))
    if out is not None:
        written = write_into(out, result)
        return written[()] if not written.ndim and _gives_a_scalar(function, args) else written
    if function in SET_BY_HANDLER:
        return result
    return _as_numpys(result, function, [*args, *kwargs.values()], began)


def _gives_a_scalar(function: str, args: Sequence[Any]) -> bool:
    """In place of an `out=` with no axes. A scalar's methods do, and functions that call them."""
    is_method = hasattr(np.ndarray, function) or function in ("amax", "amin", "around")
    return function == "dot" or (is_method and bool(args) and lift(args[0]).is_scalar)


def _as_numpys(result: Any, function: str, arguments: list[Any], began: int) -> Any:
    """A new array gets the order that NumPy's function would give it, whatever formula made it."""
    if type(result) in (list, tuple):
        return type(result)(_as_numpys(x, function, arguments, began) for x in result)
    if not isinstance(result, Tracer) or result.memory.born < began or result.read_only:
        return result
    if not result.ndim:
        return result
    if sum(capacity(extent) > 1 for extent in result.shape) < 2:
        return result.stored_in(row_major(result.ndim))
    parts = [x for item in arguments for x in (item if type(item) in (list, tuple) else [item])]
    operands = [strides_in_numpy(x) for x in parts if isinstance(x, Tracer | np.ndarray)]
    return result.stored_in(order_of_result(function, operands, result.shape))


def strides_in_numpy(x: Tracer | Array) -> Region | None:
    """None if they are not certain, and could decide the order of a result."""
    if not isinstance(x, Tracer):
        return Region(x.shape, x.strides)
    certain = x.memory.order is not None or sum(capacity(extent) > 1 for extent in x.shape) < 2
    return x.region if certain else None


def destination(x: Any) -> Tracer:
    """An array that is about to be written."""
    found = adopted_tracer(x) if isinstance(x, np.ndarray) else x
    if not isinstance(found, Tracer):
        raise refuse(*NO_DESTINATION)
    return found


def write_into(out: Any, result: Tracer, where: Any = True, casting: Any = "same_kind") -> Tracer:
    """What `out=` and `+=` do."""
    x = destination(out)
    if not np.can_cast(result.dtype, x.dtype, casting):
        raise refuse(f"cannot write {result.dtype} into {x.dtype}", "Cast it with .astype.")
    new = cast(result, x.dtype)
    x.overwrite(broadcast(new if where is True else emit("where", where, new, x), x.shape))
    return x


def lift(x: Any) -> Tracer:
    """Anything array-like as a tracer of the active trace."""
    if isinstance(x, Tracer):
        return x
    if isinstance(x, Size):
        return HANDLERS["as_data"](x)  # type: ignore[no-any-return]  # see sizes.py
    if is_traced(x) or holds_size(x):
        stacked: Tracer = HANDLERS[np.stack](x)
        return stacked.stored_in(row_major(stacked.ndim))
    if isinstance(x, np.ndarray) and (adopted := adopted_tracer(x)) is not None:
        return adopted
    tracer = Tracer(current(), current().capture(x), is_scalar=np.isscalar(x))
    tracer.memory.order = dense_order(x) if isinstance(x, np.ndarray) else row_major(tracer.ndim)
    return tracer


def adopted_tracer(array: Array) -> Tracer | None:
    """The tracer that `rc.asarray` made of a plain array, if it made one."""
    found = (scope.adopted.tracer_for(array) for scope in current().scopes)
    return next((tracer for tracer in found if tracer is not None), None)


def is_selection(x: Any) -> bool:
    """Whether this is `x[mask]` for a traced mask; see `masks.py`."""
    return hasattr(type(x), "is_selection")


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
    return emit("cast", x, dtype=np.dtype(dtype).name)


def common_dtype(*operands: Any) -> DType:
    """Of tracers and Python numbers. As in NumPy 2, a Python number does not widen it."""
    return np.result_type(*map(_for_promotion, operands))


def _for_promotion(x: Any) -> Any:
    if isinstance(x, Tracer | Size):
        x = lift(x)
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


def transpose(x: Tracer, perm: Sequence[int]) -> Tracer:
    return x if tuple(perm) == row_major(x.ndim) else emit("transpose", x, perm=perm)


def hollow(x: Any) -> Any:
    """A real array of the same type with no memory behind it, to ask NumPy about shapes."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Tracer) else x
