"""From a kernel's source to LLVM IR, by numba's front end: bytecode, type inference and lowering.

`@kernel` does the same for whoever runs the source as it stands, but numba's `cfunc` then wraps the
function for Python's exceptions, optimises it three times and generates its code twice. Stopping
at the IR saves that, and leaves `assembler.py` a job that another process can do.
"""

from __future__ import annotations

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import compiler, funcdesc, lowering, targetconfig, typing, utils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typed_passes import type_inference_stage

from refcomp.codegen.intrinsics.pipeline import SIGNATURE
from refcomp.codegen.names import imports


@global_compiler_lock
def to_llvm(source: str, name: str, symbol: str) -> list[str]:
    """The function `name` as a C function called `symbol`, then the modules that it calls into."""
    scope: dict[str, Any] = {"__name__": __name__, "CACHE": False}
    exec(imports(source), scope)
    scope["kernel"] = lambda cache: lambda function: function
    exec(compile(source, f"<{name}>", "exec"), scope)

    flags = compiler.Flags()
    flags.error_model, flags.nrt = "numpy", False
    cpu_target.target_context.refresh()  # the imports may have defined more intrinsics
    cpu_target.typing_context.refresh()
    with targetconfig.ConfigStack().enter(flags):
        context = compiler._make_subtarget(cpu_target.target_context, flags)
        context.typing_context = _remembering_context()
        code = compiler.run_frontend(scope[name])
        typemap, result, calls, _ = type_inference_stage(
            context.typing_context, context, code, SIGNATURE.args, SIGNATURE.return_type
        )
        described = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            code, typemap, result, calls, context.mangler, inline=True, noalias=False, abi_tags=()
        )
        library = _Library()
        with context.push_code_library(library):
            lower = _Lower(context, library, described, code, metadata={})
            lower.lower()
    _add_entry(lower.function, symbol)
    return [str(lower.module), *(called.get_llvm_str() for called in library.called)]


def _add_entry(function: Any, symbol: str) -> None:
    """numba's functions take two more arguments: where to put the result, and an exception."""
    *hidden, task_id, num_tasks, args = (argument.type for argument in function.args)
    signature = ir.FunctionType(ir.IntType(32), [task_id, num_tasks, args])
    entry = ir.Function(function.module, signature, symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    result, exception = (builder.alloca(pointer.pointee) for pointer in hidden)
    builder.call(function, [result, exception, *entry.args])
    builder.ret(builder.load(result))


class _Library:
    """Stands where numba would collect modules to optimise and link them."""

    def __init__(self) -> None:
        self.called: dict[Any, None] = {}

    def create_ir_module(self, name: str) -> Any:
        return cpu_target.target_context.create_module(name)

    def add_linking_library(self, library: Any) -> None:
        library._ensure_finalized()
        self.called[library] = None

    def add_ir_module(self, module: Any) -> None:
        """The kernel's own, which `to_llvm` takes from the lowering."""


class _Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self.context.get_function = functools.cache(self.context.get_function)

    def lower_binop(self, result: Any, expression: Any, operator: Any) -> Any:
        """numba's own first tries three forms with literal operands, which only `**` has."""
        signature = self.fndesc.calltypes[expression]
        operands = map(self._cast_var, (expression.lhs, expression.rhs), signature.args)
        function = _function_type(operator)
        emit = self.context.get_function(function, signature)
        return self.context.cast(
            self.builder, emit(self.builder, list(operands)), signature.return_type, result
        )


class _RememberingFunction(types.Function):
    """A function that is typed once for each list of argument types.

    To type one `a + b`, numba tries some thirty templates, for arrays, strings and dates, and words
    an error for each that fails. It does so again for each line, and on each round of inference.
    """

    def __init__(self, templates: Any) -> None:
        super().__init__(templates)
        self._signatures: dict[Any, Any] = {}

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        if self.typing_key in utils.OPERATORS_TO_BUILTINS:  # `at + 8` is typed as `at + 16` is
            args = map(types.unliteral, args)
        args = tuple(args)
        if args not in self._signatures:
            self._signatures[args] = super().get_call_type(
                cpu_target.typing_context, args, keywords
            )
        return self._signatures[args]


class _RememberingContext(typing.Context):
    def resolve_value_type(self, value: Any) -> Any:
        return _function_type(value) if callable(value) else super().resolve_value_type(value)


@functools.cache
def _function_type(function: Any) -> Any:
    found = cpu_target.typing_context.resolve_value_type(function)
    return _RememberingFunction(found.templates) if type(found) is types.Function else found


def _remembering_context() -> Any:
    """numba's own typing context, seen through another class."""
    context = object.__new__(_RememberingContext)
    context.__dict__ = vars(cpu_target.typing_context)
    return context
