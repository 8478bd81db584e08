"""Runs the onnx package's own node tests through `refcomp.backend.Backend`.

`python -m tests.onnx.conformance` runs them on both engines and rewrites the table in docs/onnx.md.
"""

import argparse
import functools
import re
import sys
import warnings
from collections import Counter, defaultdict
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
    """Markdown, from each engine's outcomes."""
    rows = defaultdict(list)
    for case in chosen:
        nodes = case.model.graph.node
        rows[nodes[0].op_type if len(nodes) == 1 else "several operators"].append(case.name)
    lines = [f"Generated with onnx {onnx.__version__}.", ""]
    lines += ["| Engine | Cases | Pass | Refused | Wrong |", "|---|--:|--:|--:|--:|"]
    for engine, outcomes in results.items():
        counts = Counter(verdict for verdict, _ in outcomes.values())
        passed = f"{counts['pass']} ({counts['pass'] / len(chosen):.1%})"
        cells = [engine, len(chosen), passed, counts["refused"], counts["wrong"]]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    lines += ["", f"| Operator | Cases | {' | '.join(f'Pass: {e}' for e in results)} |"]
    lines.append("|---|--:|" + "--:|" * len(results))
    for operator, names in sorted(rows.items()):
        passes = [sum(found[name][0] == "pass" for name in names) for found in results.values()]
        lines.append(f"| {operator} | {len(names)} | {' | '.join(map(str, passes))} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=ENGINES, action="append", help="default: both")
    results = {engine: run(cases(), engine) for engine in parser.parse_args().engine or ENGINES}
    wrong = 0
    for engine, outcomes in results.items():
        for name, (verdict, why) in outcomes.items():
            wrong += verdict == "wrong"
            if verdict != "pass":
                print(f"{engine}: {name}: {verdict}: {' '.join(why.split())[:300]}")
        print(engine, dict(Counter(verdict for verdict, _ in outcomes.values())))
    block = f"{START}\n{table(cases(), results)}\n{END}"
    page = re.sub(f"{START}.*{END}", lambda _: block, PAGE.read_text("utf-8"), flags=re.DOTALL)
    PAGE.write_text(page, "utf-8")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
