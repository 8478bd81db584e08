"""Reading a model from each form that `onnx.save` writes. The parsers are ONNX's and protobuf's."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import onnx
from google.protobuf import json_format, text_format  # type: ignore[import-untyped, unused-ignore]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from refcomp.disk import PathLike, read_text
from refcomp.ir import limits
from refcomp.ir.errors import FormatError, Unsupported
from refcomp.onnx.embedded import Tickets, split_model
from refcomp.text.json_form import parse_json

_OPERATOR_FIELD = re.compile(r"""op(?:_t|T)ype"?\s*:\s*["']""")


@contextmanager
def open_model(path: PathLike) -> Iterator[tuple[onnx.ModelProto, Tickets]]:
    """The model, and the tickets for those tensors that are still in the file.

    The suffix chooses the form. Any other than those of text means the binary form.
    """
    with ExitStack() as stack:
        yield _read(path, stack)


def _read(path: PathLike, stack: ExitStack) -> tuple[onnx.ModelProto, Tickets]:
    tickets: Tickets = {}
    try:
        match Path(path).suffix.lower():
            case ".onnxtxt" | ".onnxtext":
                model = _from_onnx_syntax(path)
            case ".textproto" | ".txtpb" | ".pbtxt" | ".prototxt":
                model = _from_protobuf_text(path)
            case ".json" | ".onnxjson":
                model = _from_json(path)
            case _:
                rest, tickets = stack.enter_context(split_model(path))
                model = onnx.load_model_from_string(rest)
    except DecodeError:
        model = onnx.ModelProto()
    except RecursionError:
        raise FormatError(f"{path}: the text nests too deep") from None
    except Unsupported as error:
        raise Unsupported(f"{path}: {error}") from None
    if not model.graph.output or not model.opset_import:
        raise FormatError(f"{path}: this is not a whole ONNX model. Is the file truncated?")
    return model, tickets


def _from_onnx_syntax(path: PathLike) -> onnx.ModelProto:
    text = _text(path)
    try:
        return onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        (said,) = error.args
        lines = (said.decode(errors="replace") if isinstance(said, bytes) else said).splitlines()
        place = re.search(r"line: (\d+) column: (\d+)", lines[0])
        where = f"{path}:{place[1]}:{place[2]}" if place else path
        raise _bad_text(where, "ONNX's text syntax", lines[-1]) from None


def _from_protobuf_text(path: PathLike) -> onnx.ModelProto:
    text, model = _text(path), onnx.ModelProto()
    _require_few_nodes(text)
    try:
        text_format.Parse(text, model)
    except text_format.ParseError as error:
        where = f"{path}:{error.GetLine()}:{error.GetColumn()}" if error.GetLine() else path
        problem = re.sub(r"^\d+:\d+ : ('.*?': )?", "", str(error))
        raise _bad_text(where, "an ONNX model in protobuf's text format", problem) from None
    return model


def _from_json(path: PathLike) -> onnx.ModelProto:
    text, model = _text(path), onnx.ModelProto()
    _require_few_nodes(text)
    document = parse_json(text, str(path))
    try:
        json_format.ParseDict(document, model)
    except (json_format.ParseError, TypeError) as error:
        raise FormatError(f"{path}: this is not ONNX's JSON: {_brief(str(error))}") from None
    return model


def _text(path: PathLike) -> str:
    return re.sub("\r\n?", "\n", read_text(path))


def _require_few_nodes(text: str) -> None:
    """Protobuf parses text in Python, and would take minutes to reach the limit."""
    found = itertools.islice(_OPERATOR_FIELD.finditer(text), limits.MOST_NODES + 1)
    limits.require_nodes_fit(sum(1 for _ in found))


def _bad_text(where: PathLike, form: str, problem: str) -> FormatError:
    return FormatError(f"{where}: this is not {form}, or it is truncated: {_brief(problem)}")


def _brief(problem: str) -> str:
    """A parser may quote a whole line, and a line may hold a whole tensor."""
    return problem.partition("\n")[0][:200]
