"""Scalar types that cast a traced value, and what `isinstance` makes of one.

`np.float32(x)` is written in C, and must return a real number. So this module has a class of its
own for each scalar type. It has no instances: it equals NumPy's class, and passes everything on.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

import numpy as np

from refcomp.ir.builder import user_frame
from refcomp.ir.types import DTYPE_NAMES
from refcomp.numpy._replacing import FUNCTIONS, is_symbolic
from refcomp.tracing.tracer import Tracer, implements

_NUMPYS: dict[int, type] = {}  # by the identity of the class that stands for it


class _StandIn(type):
    """The class of those classes. One that a user derives from them is an ordinary class."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if id(cls) not in _NUMPYS:
            return super().__call__(*args, **kwargs)
        if cls is NDARRAY:
            is_new = len(args) <= 2 and kwargs.keys() <= {"shape", "dtype", "order"}
            return (FUNCTIONS["empty"] if is_new else np.ndarray)(*args, **kwargs)
        if len(args) == 1 and not kwargs and is_symbolic(args):
            x = FUNCTIONS["asarray"](args[0], _NUMPYS[id(cls)])
            return x if x.ndim else x[()]
        return _NUMPYS[id(cls)](*args, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(_stood_for(instance), cls)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(_NUMPYS.get(id(cls), cls), subclass)

    def __eq__(cls, other: object) -> Any:
        if not isinstance(other, type):
            return NotImplemented  # a dtype then compares itself
        return _NUMPYS.get(id(cls), cls) is _NUMPYS.get(id(other), other)

    def __hash__(cls) -> int:
        return type.__hash__(_NUMPYS.get(id(cls), cls))

    def __repr__(cls) -> str:
        return type.__repr__(_NUMPYS.get(id(cls), cls))


def _stand_ins() -> dict[str, type]:
    """By each of NumPy's names for a type that graphs have: `float32`, `single`, `intp`..."""
    made: dict[type, type] = {}
    names = {}
    for name, real in vars(np).items():
        if (
            isinstance(real, type)
            and real in np.sctypeDict.values()
            and np.dtype(real).name in DTYPE_NAMES
        ):
            if real not in made:
                members = {"__module__": "refcomp.numpy", "__doc__": real.__doc__, "__slots__": ()}
                made[real] = _StandIn(real.__name__, (real,), members)
                _NUMPYS[id(made[real])] = real
            names[name] = made[real]
    return names


TYPES = _stand_ins()
NDARRAY = _StandIn("ndarray", (np.ndarray,), {"__module__": "refcomp.numpy"})
"""`np.ndarray` during a trace, in which `np.ndarray(shape)` is `np.empty(shape)`."""
_NUMPYS[id(NDARRAY)] = np.ndarray


def _stood_for(x: Any) -> type:
    """The type that `x` would have if the function were not being traced."""
    if type(x) is not Tracer:
        return type(x)
    if x.is_weak:
        return type(x.dtype.type(0).item())
    return x.dtype.type if x.is_scalar else np.ndarray


@implements("__class__")
def _class_for_caller(x: Tracer, frame: FrameType) -> type | None:
    """To code that has imported this package, a traced array is an `np.ndarray`.

    Any other code would go on to treat it as one with the real NumPy, so it is told the truth.
    """
    if frame is not user_frame():
        return None
    ours = sys.modules["refcomp.numpy"], FUNCTIONS["asarray"]
    imported = (*frame.f_globals.values(), *frame.f_locals.values())
    return _stood_for(x) if any(x is own for x in imported for own in ours) else None
