"""What an FX graph returns, found by running it on fake tensors, which have shapes and no data.

A refcomp program gives new arrays. PyTorch's results have strides, and may be views of an input or
of each other. The Python code around a graph can see all that, so it is reproduced here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from refcomp.ir.errors import Unsupported
from refcomp.pytorch.tensors import Tensor, require_supported, torch

NEEDS_GRADIENT = (
    "this call needs a gradient, and the refcomp backend is for inference only.\n"
    "  Call the module inside `with torch.no_grad():` or `with torch.inference_mode():`."
)


@dataclass(frozen=True)
class View:
    """A tensor among the results. It lies in an input's storage, or else in a new one."""

    fake: Tensor
    input: int | None  # the position of that input
    is_input: bool  # it is that very tensor


class Results:
    def __init__(self, module: Any, args: Sequence[Any], names: Sequence[str]) -> None:
        mode = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)
        with mode, torch.set_grad_enabled(torch.is_grad_enabled()):
            fakes = [blank(x, x.requires_grad) if torch.is_tensor(x) else x for x in args]
            returned = module(*fakes)
            self.grad_enabled: bool = torch.is_grad_enabled()  # a graph may switch it
        inputs = {n: x for n, x in enumerate(fakes) if torch.is_tensor(x)}
        for n, fake in inputs.items():
            if (fake.shape, fake.stride()) != (args[n].shape, args[n].stride()):
                raise Unsupported(
                    f"the shape or strides of {names[n]} are changed in place. "
                    "Use the method that has no underscore, such as .unsqueeze or .t."
                )
            if fake.grad_fn is not None:
                raise Unsupported(NEEDS_GRADIENT)
        self._returned = [_view(x, inputs) if torch.is_tensor(x) else x for x in returned]
        self.computed = [
            n for n, x in enumerate(self._returned) if isinstance(x, View) and x.input is None
        ]
        """The positions of the results that a program must fill."""

    def allocate(self, args: Sequence[Any]) -> list[Any]:
        """Every result of a call, with those that are `computed` still to be filled."""
        storages: dict[int, Any] = {}

        def real(view: View) -> Tensor:
            fake, start = view.fake, 0
            if view.input is not None:
                base = args[view.input]
                if view.is_input:
                    return base
                storage = base.untyped_storage()
                start = base.storage_offset() * base.element_size() // fake.element_size()
            else:
                like = fake.untyped_storage()
                if id(like) not in storages:
                    storages[id(like)] = torch.UntypedStorage(like.nbytes())
                storage = storages[id(like)]
            tensor = torch.empty(0, dtype=fake.dtype)
            return tensor.set_(storage, start + fake.storage_offset(), fake.shape, fake.stride())

        return [real(x) if isinstance(x, View) else x for x in self._returned]


def blank(tensor: Tensor, requires_grad: bool = False) -> Tensor:
    """A tensor with the same shape, strides and dtype, which shares memory with no other."""
    shape, strides = tensor.shape, tensor.stride()
    return torch.empty_strided(shape, strides, dtype=tensor.dtype, requires_grad=requires_grad)


def _view(fake: Tensor, inputs: Mapping[int, Tensor]) -> View:
    require_supported(fake, "a result")
    base = next(
        (n for n, x in inputs.items() if x.untyped_storage() is fake.untyped_storage()), None
    )
    is_input = base is not None and inputs[base] is fake
    if fake.requires_grad and not is_input and (fake.grad_fn is not None or base is None):
        raise Unsupported(NEEDS_GRADIENT)
    return View(fake, base, is_input)
