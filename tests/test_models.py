"""Pretrained models on both paths, against ONNX Runtime."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.examples.pretrained import minilm_path, resnet18_path
from tests.support import assert_close, normal

pytestmark = pytest.mark.extras


def compare(path, inputs, **orders):
    import onnxruntime

    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    graph = rc.load(path, {name: x.shape for name, x in inputs.items()}, orders)
    program = rc.compile(graph)
    assert_close(rc.interpret(graph, inputs), expected, 1e-4)
    assert_close(program(inputs), expected, 1e-4)
    assert program.plan.arena.size <= 1.15 * program.plan.arena.peak_live
    return program


@pytest.mark.parametrize("shape", [(1, 128), (3, 37), (2, 1)])
def test_minilm(shape):
    ids = np.random.default_rng(0).integers(0, 30522, shape)
    mask = (np.arange(shape[1]) <= shape[1] // np.arange(1, shape[0] + 1)[:, None]).astype(np.int64)
    compare(minilm_path(), {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2})


@pytest.fixture(scope="module")
def distilgpt2(tmp_path_factory):
    """As PyTorch's default exporter writes it: symbolic sizes, and the weights in a second file."""
    import torch
    import transformers

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

        def forward(self, input_ids, attention_mask):
            return self.model(input_ids, attention_mask=attention_mask, use_cache=False).logits

    path = tmp_path_factory.mktemp("distilgpt2") / "model.onnx"
    ids, sizes = torch.zeros(2, 8, dtype=torch.int64), {0: "batch", 1: "length"}
    torch.onnx.export(Logits().eval(), (ids, ids + 1), path, dynamic_shapes=(sizes, sizes))
    return path


def test_distilgpt2(distilgpt2):
    ids = np.random.default_rng(0).integers(0, 50257, (2, 11))
    mask = (np.arange(11) < np.array([[11], [6]])).astype(np.int64)
    compare(distilgpt2, {"input_ids": ids, "attention_mask": mask})


@pytest.mark.parametrize(("batch", "order"), [(1, (0, 1, 2, 3)), (3, (0, 2, 3, 1))])
def test_resnet18(batch, order):
    program = compare(resnet18_path(), {"image": normal(batch, 3, 224, 224)}, image=order)
    assert len(program.layouts.copies) <= 2
