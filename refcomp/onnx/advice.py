"""What to try when a model has operators that cannot be imported."""

from __future__ import annotations

import re
from collections.abc import Iterable

from refcomp.onnx.registry import CONVERTERS, NEWEST_OPSET

_CUT = "Cut the model there with onnx.utils.extract_model"
_ADVICE = {  # the first pattern that matches an operator gives its advice
    r"NonZero|Unique|Compress|NonMaxSuppression": (
        f"A result's shape cannot depend on data. {_CUT}, and do that step in NumPy."
    ),
    r"Random.*|Bernoulli|Multinomial": "Draw random numbers in NumPy, and pass them as an input.",
    r"Sequence.*|.*(To|From)Sequence|Optional.*": (
        "Only tensors are supported. onnxscript.optimizer.optimize may remove a sequence."
    ),
    r"com\.microsoft\..*": "Use the model as it was before ONNX Runtime's tools optimised it.",
    r".*": f"{_CUT}, or define the operator as one of the model's functions.",
}


def what_to_try(operators: Iterable[str], opset: int) -> str:
    if opset > NEWEST_OPSET:
        return f"Export the model at opset {NEWEST_OPSET} or below."
    return " ".join(dict.fromkeys(map(_advice, sorted(operators))))


def _advice(operator: str) -> str:
    if operator in CONVERTERS:
        return "Move the model to a newer opset with onnx.version_converter.convert_version."
    return next(text for kind, text in _ADVICE.items() if re.fullmatch(kind, operator, re.DOTALL))
