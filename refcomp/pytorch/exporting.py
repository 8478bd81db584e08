"""From an FX graph to an ONNX model, with PyTorch's own exporter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from refcomp.extras import quietly, require_extra
from refcomp.ir.errors import Unsupported
from refcomp.pytorch.results import blank
from refcomp.pytorch.tensors import Tensor, torch

ADVICE = "To leave that part to PyTorch, put it in a function marked @torch.compiler.disable."


def export(
    module: Any, args: Sequence[Any], names: Sequence[str], wanted: Sequence[int]
) -> tuple[Any, list[int]]:
    """A model, and the positions of the arguments that the graph writes to.

    The model takes the tensors among `args`. It gives the `wanted` results, and then the final
    value of each written argument. The exporter finds those writes but drops them, so a graph that
    has any is exported a second time, returning them.
    """
    require_extra("onnxscript", "torch")
    positions = [n for n, x in enumerate(args) if torch.is_tensor(x)]
    written: list[int] = []

    def forward(self: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(enumerate(args)) | dict(zip(positions, tensors, strict=True))
        results = module(*given.values())
        return *(results[n] for n in wanted), *(given[n].clone() for n in written)

    def attempt() -> Any:
        wrapper = type("Graph", (torch.nn.Module,), {"forward": forward})().eval()
        with torch.inference_mode(False), torch.no_grad(), quietly():
            captured = torch.export.export(wrapper, tuple(blank(args[n]) for n in positions))
            labels = [names[n] for n in positions]
            return torch.onnx.export(captured, input_names=labels, verbose=False)

    exported = attempt()
    if any("batch_norm_legit_functional" in n.name for n in exported.exported_program.graph.nodes):
        # The exporter would write it as if it were not, and the answer would be wrong.
        raise Unsupported("a normalisation layer is in training mode. Call .eval() on the module.")
    signature = exported.exported_program.graph_signature
    for position, name in zip(positions, signature.user_inputs, strict=True):
        if name in signature.user_inputs_to_mutate.values():
            written.append(position)
    return (attempt() if written else exported).model_proto, written


def refusal(error: BaseException) -> Unsupported:
    """PyTorch wraps the cause in pages of advice on reporting it."""
    while error.__cause__ is not None:
        error = error.__cause__
    cause = str(error).strip().partition("\n")[0][:400]
    return Unsupported(f"PyTorch cannot export it to ONNX: {type(error).__name__}: {cause}")
