"""A tile of totals that lives in registers: `tile[0] = multiply_add(a, b, tile[0])`.

Each row is a stack variable at a fixed place, which LLVM turns into registers.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from refcomp.codegen.intrinsics.vectors import Vector


class Tile(types.Type):
    def __init__(self, row: Vector) -> None:
        self.row = row
        super().__init__(f"tile of {row}")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, tile.row.layout.as_pointer())


@intrinsic(prefer_literal=True)
def registers(context: Any, rows: Any, lanes: Any, dtype: Any) -> Any:
    tile = Tile(Vector(np.dtype(dtype.literal_value), lanes.literal_value))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            slots = builder.alloca(ir.ArrayType(tile.row.layout, rows.literal_value))
        return builder.bitcast(slots, tile.row.layout.as_pointer())

    return tile(rows, lanes, dtype), lower


@infer_global(operator.getitem)
class _Get(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        return args[0].row(args[0], types.int64) if isinstance(args[0], Tile) else None


@infer_global(operator.setitem)
class _Set(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        return types.none(args[0], types.int64, args[2]) if isinstance(args[0], Tile) else None


@lower_builtin(operator.getitem, Tile, types.int64)
def _get(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(builder.gep(args[0], [args[1]]))


@lower_builtin(operator.setitem, Tile, types.int64, Vector)
def _set(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    tile, _, value = signature.args
    row = tile.row.put_together(builder, value.take_apart(builder, args[2], tile.row))
    builder.store(row, builder.gep(args[0], [args[1]]))
    return context.get_dummy_value()
