"""An image as one LLVM module, and that module as an object file.

A kernel never raises and never allocates, so the code that numba makes for it calls nothing of
Python's. All that is added here is one C function: allocate scratch memory, call each kernel as
task 0 of 1, and free the memory. Every other symbol is private, so exports can be linked together.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from refcomp.codegen.export.image import FIRST_ARRAY, SCRATCH, WEIGHTS, Call, Image, Steps
from refcomp.codegen.host import export_cpu, target_machine
from refcomp.codegen.kernels import Function
from refcomp.codegen.names import imports
from refcomp.loops.emit.routine import ALIGNMENT


@global_compiler_lock  # numba's own: LLVM's context is not for two threads at once
def native_code(image: Image, as_text: bool, compiled: Callable[[Function], object]) -> bytes:
    """LLVM IR or an object file. `compiled` is told of each function as it is done."""
    machine = target_machine(*export_cpu())
    module = llvm.parse_assembly("\n".join(_entry(image)))
    module.name, module.triple = image.name, machine.triple
    module.data_layout = str(machine.target_data)
    for function in image.functions:
        module.link_in(_kernel_module(function))
        module.get_function(f"kernel.{function.name}").linkage = "internal"
        compiled(function)
    module.verify()
    return str(module).encode() if as_text else bytes(machine.emit_object(module))


def _kernel_module(function: Function) -> Any:
    """Compiled afresh, because numba's cache keeps machine code but not the IR."""
    scope: dict[str, Any] = {"CACHE": False, "__name__": __name__}
    exec(f"{imports(function.source)}\n{function.source}", scope)
    kernel = scope[function.name]
    module = llvm.parse_assembly(kernel.inspect_llvm())
    # The cfunc is a wrapper that reports exceptions to Python. Only the function inside is wanted.
    inner = kernel.native_name.removeprefix("cfunc.")
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == inner:
            symbol.name = f"kernel.{function.name}"
        elif not symbol.is_declaration:
            symbol.linkage = "internal"  # linking then drops it, unless the kernel uses it
    return module


def _entry(image: Image) -> Iterator[str]:
    """The C function, as lines of LLVM IR. Addresses are integers, as kernels take them."""
    arrays = range(FIRST_ARRAY, FIRST_ARRAY + len(image.inputs) + len(image.outputs))
    weights = f"[{len(image.weights)} x i8]"
    yield f'@.weights = private constant {weights} c"{_escaped(image.weights)}", align {ALIGNMENT}'
    yield "declare i8* @malloc(i64)"
    yield "declare void @free(i8*)"
    # numba passes two more arguments first: where to put the result, and where an exception.
    for function in image.functions:
        yield f"declare i32 @kernel.{function.name}(i32*, i8*, i64, i64, i64*)"
    parameters = [f"i64 %length{n}" for n in range(len(image.dims))]
    parameters += [f"i8* %array{n}" for n in arrays]
    yield f"define i32 @{image.name}({', '.join(parameters)}) nounwind {{"
    yield "start:"
    if image.dims:
        yield from _block_of_lengths(len(image.dims), arrays.stop)
    yield "%returned = alloca i32"
    yield "%outcome = alloca i32"
    yield "store i32 -1, i32* %outcome"
    yield f"%args = alloca i64, i32 {max((len(call.args) for call in image.calls), default=1)}"
    yield from (f"%block{n} = ptrtoint i8* %array{n} to i64" for n in arrays)
    yield f"%block{WEIGHTS} = ptrtoint {weights}* @.weights to i64"
    yield f"%memory = call i8* @malloc(i64 {image.scratch_bytes + ALIGNMENT})"
    yield "%address = ptrtoint i8* %memory to i64"
    yield f"%beyond = add i64 %address, {ALIGNMENT - 1}"
    yield f"%block{SCRATCH} = and i64 %beyond, {-ALIGNMENT}"
    yield "%no_memory = icmp eq i64 %address, 0"
    yield "br i1 %no_memory, label %end, label %run"
    yield "run:"
    yield from _steps(image.steps, itertools.count())
    yield "store i32 0, i32* %outcome"
    yield "br label %end"
    yield "end:"
    yield "%result = load i32, i32* %outcome"
    yield "call void @free(i8* %memory)"
    yield "ret i32 %result"
    yield "}"


def _block_of_lengths(count: int, block: int) -> Iterator[str]:
    yield f"%lengths = alloca i64, i32 {count}"
    for n in range(count):
        yield f"%length{n}.cell = getelementptr i64, i64* %lengths, i64 {n}"
        yield f"store i64 %length{n}, i64* %length{n}.cell"
    yield f"%block{block} = ptrtoint i64* %lengths to i64"


def _steps(steps: Steps, numbers: Iterator[int]) -> Iterator[str]:
    """Each step ends by opening the basic block in which the next begins."""
    for step in steps:
        n = next(numbers)
        if isinstance(step, Call):
            yield from _call(step, n)
        else:
            block, offset = step.flag
            yield f"%place{n} = add i64 %block{block}, {offset}"
            yield f"%pointer{n} = inttoptr i64 %place{n} to i8*"
            yield f"br label %test{n}"
            yield f"test{n}:"
            yield f"%flag{n} = load i8, i8* %pointer{n}"
            yield f"%again{n} = icmp ne i8 %flag{n}, 0"
            yield f"br i1 %again{n}, label %trip{n}, label %after{n}"
            yield f"trip{n}:"
            yield from _steps(step.body, numbers)
            yield f"br label %test{n}"
        yield f"after{n}:"


def _call(call: Call, n: int) -> Iterator[str]:
    for position, (block, offset) in enumerate(call.args):
        yield f"%arg{n}.{position} = add i64 %block{block}, {offset}"
        yield f"%cell{n}.{position} = getelementptr i64, i64* %args, i64 {position}"
        yield f"store i64 %arg{n}.{position}, i64* %cell{n}.{position}"
    passed = "i32* %returned, i8* null, i64 0, i64 1, i64* %args"
    yield f"call i32 @kernel.{call.function.name}({passed})"
    yield f"%status{n} = load i32, i32* %returned"
    yield f"%failure{n} = add i32 %status{n}, {call.earlier_failures}"
    yield f"store i32 %failure{n}, i32* %outcome"
    yield f"%ok{n} = icmp eq i32 %status{n}, 0"
    yield f"br i1 %ok{n}, label %after{n}, label %end"


def _escaped(data: bytes) -> str:
    """Every byte as `\\XX`, by table: a loop in Python would take seconds for real weights."""
    table = np.array([f"\\{byte:02X}" for byte in range(256)], "S3")
    return str(table[np.frombuffer(data, np.uint8)].data, "ascii")
