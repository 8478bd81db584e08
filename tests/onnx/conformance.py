"""Runs the onnx package's own node tests through `refcomp.backend.Backend`.

`python -m tests.onnx.conformance` runs all on both engines and rewrites the tables in docs/onnx.md.
"""

import argparse
import functools
import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import refcomp as rc
from refcomp.backend import ENGINES, Backend
from refcomp.onnx.functions import operator_of, supported_operators
from refcomp.onnx.tensors import ELEMENT_TYPES

PAGE = Path(__file__).parents[2] / "docs" / "onnx.md"
START, END = "<!-- conformance -->", "<!-- end of conformance -->"
OPERATORS = set(supported_operators())
# Its expected values come from a float16 softmax that rounds at each step, where ours rounds once.
# The tables count it as wrong, and test_conformance.py bounds the difference.
ROUNDS_EACH_STEP = "test_attention_4d_causal_fp16_expanded"


@functools.cache
def every_case():
    with warnings.catch_warnings():  # the generators overflow on purpose
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    for case in cases:
        if case.model is None:  # older releases ship files instead
            folder = Path(case.model_dir)
            case.model = onnx.load(folder / "model.onnx")
            if has_supported_types(case.model):
                case.data_sets = [
                    [
                        [onnx.load_tensor(file) for file in sorted(data.glob(f"{side}_*.pb"))]
                        for side in ("input", "output")
                    ]
                    for data in sorted(folder.glob("test_data_set_*"))
                ]
    return sorted(cases, key=lambda case: case.name)


def nodes_of(graph):
    """With those of its branches."""
    for node in graph.node:
        yield node
        for attr in node.attribute:
            yield from nodes_of(attr.g) if attr.HasField("g") else ()


def has_supported_types(model):
    graph = model.graph
    types = [info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)]
    types += [tensor.data_type for tensor in graph.initializer]
    for attr in (attr for node in nodes_of(graph) for attr in node.attribute):
        types += [attr.t.data_type] * attr.HasField("t") + [attr.i] * (attr.name == "to")
    return set(types) <= set(ELEMENT_TYPES.values())


def in_scope(case):
    """Chosen by operators and dtypes alone, never by what the importer makes of the case."""
    operators = set(map(operator_of, nodes_of(case.model.graph)))
    return operators <= OPERATORS and has_supported_types(case.model)


def cases():
    return [case for case in every_case() if in_scope(case)]


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x


def _assert_similar(got, expected, case):
    """As ONNX's own runner judges, except that integers must be equal."""
    expected, rtol = np.asarray(expected), case.rtol
    np.testing.assert_equal(got.dtype, expected.dtype)
    if expected.dtype.name == "bfloat16":  # the runner allows two units in the last place
        got, expected, rtol = got.astype(np.float32), expected.astype(np.float32), max(rtol, 2**-6)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol, case.atol, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def outcome(case, engine):
    """("pass" | "refused" | "wrong", why). Any error but `Unsupported` counts as wrong."""
    try:
        prepared = Backend.prepare(case.model, "CPU", engine=engine)
        for inputs, outputs in case.data_sets:
            results = prepared.run([as_array(x) for x in inputs])
            for got, expected in zip(results, map(as_array, outputs), strict=True):
                _assert_similar(got, expected, case)
    except rc.Unsupported as error:
        return "refused", str(error)
    except Exception as error:
        return "wrong", f"{type(error).__name__}: {error}"
    return "pass", ""


def run(chosen, engine):
    return {case.name: outcome(case, engine) for case in chosen}


def table(chosen, results):
    """Markdown, from each engine's outcomes, of which the `chosen` cases are in scope."""
    lines = [f"Generated with onnx {onnx.__version__}.", ""]
    lines += [
        "| Engine | Node tests | Cases | Pass | Refused | Wrong |",
        "|---|---|--:|--:|--:|--:|",
    ]
    for engine, outcomes in results.items():
        for scope, names in ("in scope", [case.name for case in chosen]), ("all", outcomes):
            counts = Counter(outcomes[name][0] for name in names)
            passed = f"{counts['pass']} ({counts['pass'] / len(names):.1%})"
            cells = [engine, scope, len(names), passed, counts["refused"], counts["wrong"]]
            lines.append(f"| {' | '.join(map(str, cells))} |")
    lines += ["", f"| In scope, and not passed | {' | '.join(results)} |"]
    lines.append("|---|" + "---|" * len(results))
    for case in chosen:
        verdicts = [outcomes[case.name][0] for outcomes in results.values()]
        if set(verdicts) != {"pass"}:
            lines.append(f"| `{case.name}` | {' | '.join(verdicts)} |")
    return "\n".join(lines)


def unexplained(outcomes):
    """The wrong answers, but for the one that `ROUNDS_EACH_STEP` accounts for."""
    wrong = {name: why for name, (verdict, why) in outcomes.items() if verdict == "wrong"}
    return {name: why for name, why in wrong.items() if name != ROUNDS_EACH_STEP}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=ENGINES, action="append", help="default: both")
    engines = parser.parse_args().engine or ENGINES
    results = {engine: run(every_case(), engine) for engine in engines}
    for engine, outcomes in results.items():
        for name, (verdict, why) in outcomes.items():
            if verdict == "wrong":
                print(f"{engine}: {name}: {' '.join(why.split())[:300]}")
    written = table(cases(), results)
    print(written)
    block = f"{START}\n{written}\n{END}"
    page = re.sub(f"{START}.*{END}", lambda _: block, PAGE.read_text("utf-8"), flags=re.DOTALL)
    PAGE.write_text(page, "utf-8")
    return int(any(map(unexplained, results.values())))


if __name__ == "__main__":
    sys.exit(main())
