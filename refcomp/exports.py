"""`export`: compile a graph for one thread, and write it as code that runs without refcomp."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from refcomp.compiler import Hook, compile
from refcomp.disk import PathLike, write_atomically
from refcomp.ir import Graph
from refcomp.ir.errors import InputError
from refcomp.ir.types import row_major
from refcomp.loops import Nest
from refcomp.overwrites import require_safe_outputs

FORMATS = {".py": "python", ".ll": "llvm", ".o": "object", ".obj": "object", ".onnx": "onnx"}


def export(
    graph: Graph | Nest,
    path: PathLike,
    format: str | None = None,
    name: str | None = None,
    *,
    hook: Hook | None = None,
    **options: Any,
) -> list[Path]:
    """Write a graph, or a scheduled nest, as one function on row-major arrays.

    If it has dynamic axes, the function takes any lengths up to their capacities.

    Args:
        graph: What to export.
        path: The file to write. With `llvm` and `object`, `NAME.h` is written beside it. That
            replaces only a header that refcomp wrote.
        format: `python`, `llvm`, `object` or `onnx`. The default goes by the file's suffix.
        name: The function's name. The default is made from the file's.
        hook: As for `compile`. It is also called with "export" as each function is written.
        **options: Those of `compile`, such as `schedules`, but not `writes`. The code is serial.

    Returns:
        The files that were written.
    """
    file = Path(path)
    format = format or FORMATS.get(file.suffix.lower())
    if format not in FORMATS.values():
        known = ", ".join(dict.fromkeys(FORMATS.values()))
        raise InputError(f"{path}: give a format ({known}) or a suffix ({', '.join(FORMATS)})")
    if not isinstance(graph, Graph | Nest):
        raise InputError(f"cannot export a {type(graph).__name__}: use rc.trace or rc.load first")
    if options.get("writes"):
        raise InputError(
            "exported code changes no input. Leave out writes=, and each new value is a result."
        )
    require_safe_outputs([file])  # said now, and not after a long compile
    if format == "onnx":
        from refcomp.onnx import to_model

        graph = graph.graph if isinstance(graph, Nest) else graph
        model = to_model(replace(graph, name=name or graph.name))
        write_atomically(file, model.SerializeToString())
        return [file]
    contents = _generated(graph, file, format, name, hook, options)
    for written, content in contents.items():
        write_atomically(written, content)
    return list(contents)


def _generated(
    graph: Graph | Nest,
    file: Path,
    format: str | None,
    name: str | None,
    hook: Hook | None,
    options: dict[str, Any],
) -> dict[Path, str | bytes]:
    from refcomp.codegen.export import header, image, native, python  # numba is slow to import
    from refcomp.codegen.host import export_cpu
    from refcomp.runtime.lengths import DynamicProgram

    name = header.choose_name(name, file.stem)
    header_file = file.with_name(f"{name}.h")
    if header_file == file:
        raise InputError(f"{file}: choose another file, such as {name}.o. The header is {name}.h.")
    if format != "python":
        require_safe_outputs([file, header_file])
        header.require_replaceable(header_file)
    if isinstance(graph, Graph):
        results = zip(graph.output_names, graph.outputs, strict=True)
        pins = {label: row_major(value.ndim) for label, value in results if value.ndim > 1}
        graph = replace(graph, orders={})
        options = {**options, "pins": {**(options.get("pins") or {}), **pins}}
    program = compile(graph, hook=hook, **{**options, "parallel": False})
    requirements = program.requirements if isinstance(program, DynamicProgram) else ()
    made = image.make_image(name, program.plan, program.constants, requirements)
    if format == "python":
        return {file: python.python_module(made)}
    code = native.native_code(made, format == "llvm", lambda f: hook and hook("export", f))
    return {file: code, header_file: header.c_header(made, *export_cpu())}
