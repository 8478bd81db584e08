"""The operators that are long formulas: resampling, recurrent layers, TopK and the scatters."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import refcomp as rc
from refcomp.backend import ENGINES
from refcomp.onnx import import_model
from tests.onnx.models import F, model, run_node
from tests.onnx.random_nodes import MAKERS, node_model, random_model, run

FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def ones(*shape):
    return np.ones(shape, np.float32)


def assert_close(got, wanted, note):
    for x, y in zip(got, wanted, strict=True):
        np.testing.assert_allclose(x, y, 1e-4, 1e-4, err_msg=str(note), strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_resize_divides_by_the_given_scale_and_not_by_the_ratio_of_sizes(engine):
    y = run_node("Resize", F(0, 1, 2, 3), None, F(2.2), engine=engine, **FLOOR)
    assert y.tolist() == [0, 0, 0, 1, 1, 2, 2, 3]


def test_a_scale_means_what_was_written_before_float32_rounded_it():
    x = np.arange(20, dtype=np.float32)
    assert run_node("Resize", x, None, F(0.7), **FLOOR).shape == (14,)
    assert run_node("Resize", x, None, F(1.1), **FLOOR)[11] == 10


@pytest.mark.parametrize("options", ["", '<coordinate_transformation_mode="asymmetric">'])
def test_nearest_upsampling_by_a_whole_number_is_a_view(options):
    signature = "(float[1,2,3,4] x) => (float[] y) <float[4] s = {1, 1, 2, 2}>"
    graph = import_model(model(signature, f"y = Resize{options}(x, , s)"))
    assert {node.op for node in graph.nodes} == {"reshape", "broadcast"}


def test_older_resizes():
    x = F(0, 1, 2, 3, 4).reshape(1, 1, 1, 5)
    assert run_node("Resize", x, F(1, 1, 1, 0.6), opset=10).ravel().tolist() == [0, 2, 4]
    doubled = run_node("Upsample", x, opset=7, mode="linear", scales=[1.0, 1.0, 1.0, 2.0])
    assert doubled.ravel().tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4]
    assert run_node("Upsample", x, opset=1, height_scale=2.0, width_scale=1.0).shape == (1, 1, 2, 5)
    assert run_node("Resize", x, F(), F(), np.array([1, 1, 1, 1]), opset=11).item() == 2


def test_resized_integers_are_rounded_and_saturate():
    y = run_node("Resize", np.uint8([0, 0, 255, 255]), None, F(2), mode="cubic")
    exact = run_node("Resize", F(0, 0, 255, 255), None, F(2), mode="cubic")
    assert exact.min() < 0 and exact.max() > 255
    np.testing.assert_array_equal(y, exact.round().clip(0, 255).astype(np.uint8), strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_reversed_sequence_starts_at_its_own_end(engine):
    inputs = F(1, 2, 50).reshape(3, 1, 1), ones(1, 4, 1), ones(1, 4, 1), None, np.int32([2])
    y, h = run_node("LSTM", *inputs, outputs=2, hidden_size=1, direction="reverse", engine=engine)
    np.testing.assert_allclose(y.ravel(), [0.750515, 0.608283, 0], atol=1e-6)
    assert h.item() == y[0].item()


@pytest.mark.parametrize("operator", ["RNN", "GRU", "LSTM"])
def test_with_layout_1_the_batch_is_first(operator):
    for seed in range(5):
        inputs, attrs, outputs = MAKERS[operator](np.random.default_rng(seed))
        y, *states = run(*node_model(operator, inputs, attrs, outputs))
        for n in [0, *range(5, 4 + outputs)]:
            inputs[n] = None if inputs[n] is None else inputs[n].swapaxes(0, 1)
        found = run(*node_model(operator, inputs, {**attrs, "layout": 1}, outputs))
        assert_close(found, [y.transpose(2, 0, 1, 3), *(x.swapaxes(0, 1) for x in states)], seed)


def test_a_recurrent_layer_leaves_one_product_in_its_loop():
    inputs = [ones(500, 1, 3), ones(1, 8, 3), ones(1, 8, 2)]
    graph = import_model(node_model("LSTM", inputs, {"hidden_size": 2}, 1)[0])
    (loop,) = [node for node in graph.nodes if node.op == "control.scan"]
    products = [node for node in loop.attrs["body"].nodes if node.op == "matmul"]
    assert [node.operands[1].shape for node in products] == [(2, 8)]


def transposed_by_definition(x, w, group, strides, dilations):
    """Each tap adds its product to every `stride`th element."""
    space, window = np.array(x.shape[2:]), np.array(w.shape[2:])
    full = (space - 1) * strides + (window - 1) * dilations + 1
    y = np.zeros((len(x), group, w.shape[1], *full), np.float32)
    x, w = x.reshape(len(x), group, -1, *space), w.reshape(group, -1, *w.shape[1:])
    for tap in np.ndindex(*window):
        starts = np.multiply(tap, dilations)
        key = map(slice, starts, starts + (space - 1) * strides + 1, strides)
        y[(..., *key)] += np.einsum("ngc...,gcf->ngf...", x, w[(..., *tap)])
    return y.reshape(len(y), -1, *full)


def test_conv_transpose_follows_its_definition():
    for seed in range(40):
        (x, w, _), attrs, _ = MAKERS["ConvTranspose"](np.random.default_rng(seed))
        attrs = {key: attrs[key] for key in ("group", "strides", "dilations")}
        y = run_node("ConvTranspose", x, w, **attrs)
        assert_close([y], [transposed_by_definition(x, w, **attrs)], (seed, attrs))


def test_conv_transpose_uses_each_weight_in_one_phase():
    inputs = [ones(1, 2, 9, 9), ones(2, 5, 3, 4)]
    graph = import_model(node_model("ConvTranspose", inputs, {"strides": [2, 2]}, 1)[0])
    convs = [node for node in graph.nodes if node.op == "conv"]
    assert [node.operands[0].shape for node in convs] == [inputs[0].shape] * 2
    assert sum(node.operands[1].size for node in convs) == inputs[1].size


@pytest.mark.parametrize("length", [6, 600])
def test_top_k_takes_nan_as_largest_and_ties_in_order(length):
    x = np.full(length, -np.inf, np.float32)
    x[[-1, -3, 1]] = np.nan, 5, 5
    _, places = run_node("TopK", x, np.array([5]), outputs=2)
    assert places.tolist() == [length - 1, 1, length - 3, 0, 2]
    _, places = run_node("TopK", x, np.array([length]), outputs=2, largest=0)
    assert places[-3:].tolist() == [1, length - 3, length - 1]
    assert run_node("TopK", x, outputs=2, opset=9, k=0)[0].shape == (0,)


def test_a_mean_of_integers_does_not_overflow():
    top = np.iinfo(np.int64).max
    inputs = np.array([top, -top, 7]), np.array([0, 0, 1]), np.array([top, top - 1, -top - 1])
    y = run_node("ScatterElements", *inputs, reduction="mean")
    assert y.tolist() == [top - 1, -top - 1, 7]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_grid_that_is_not_finite_reads_no_pixel(mode):
    grid = F([np.nan, 0], [np.inf, 0], [0, -1e30], [5, 5]).reshape(1, 1, 4, 2)
    y = run_node("GridSample", ones(1, 1, 3, 3) * np.inf, grid, mode=mode)
    assert y.ravel().tolist() == [0] * 4


@pytest.mark.parametrize(
    ("operator", "inputs", "attrs", "message"),
    [
        ("Resize", [F(1, 2), None, F(2), np.array([4])], {}, "either scales or sizes"),
        ("Resize", [F(1, 2), None, F(-1)], {}, "above 0"),
        ("Resize", [F(1, 2), None, F(4e9)], {}, "over the limit"),
        ("Resize", [F(1, 2), None, F(2)], {"mode": "area"}, "Use nearest, linear, cubic"),
        ("ConvTranspose", [ones(1, 2, 3), ones(3, 1, 2)], {}, r"\(3, 1, 2\) do not fit"),
        ("ConvTranspose", [ones(1, 1, 3), ones(1, 1, 2)], {"pads": [2, 2]}, "result of size 4"),
        ("GRU", [ones(2, 1, 1), ones(1, 4, 1), ones(1, 3, 1)], {}, r"W has shape \(1, 4, 1\)"),
        ("RNN", [ones(2, 1, 1), *ones(2, 1, 1, 1), None, np.int32([3])], {}, "from.0.to.2"),
        ("TopK", [F(1, 2), np.array([3])], {}, "k is 3"),
        ("ScatterND", [ones(2, 2), np.array([[0, 2]]), F(1)], {}, "out of range"),
        ("TensorScatter", [ones(1, 3, 1), ones(1, 2, 1), np.array([2])], {}, "out of range"),
        ("TensorScatter", [ones(1, 3, 1), ones(1, 2, 1), np.array([-1])], {}, "be.negative"),
        ("GridSample", [ones(1, 1, 2, 2), ones(1, 2, 2, 3)], {}, "does not fit"),
    ],
)
def test_bad_input(operator, inputs, attrs, message):
    with pytest.raises(rc.RefcompError, match=message):
        run_node(operator, *inputs, opset=24, **attrs)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("operator", MAKERS)
def test_narrow_floats_give_float32s_result_rounded(operator, dtype):
    for seed in range(3):
        inputs, *rest = MAKERS[operator](np.random.default_rng(seed))
        data = [n for n, x in enumerate(inputs) if x is not None and x.dtype == np.float32]
        data = data[:1] if operator == "Resize" else data
        narrow = [x.astype(dtype) if n in data else x for n, x in enumerate(inputs)]
        wide = [x.astype(np.float32) if n in data else x for n, x in enumerate(narrow)]
        found, wanted = (run(*node_model(operator, x, *rest)) for x in (narrow, wide))
        for x, y in zip(found, wanted, strict=True):
            y = y.astype(dtype) if y.dtype == np.float32 else y
            np.testing.assert_array_equal(x, y, strict=True)


@pytest.mark.parametrize("operator", ["TopK", "ScatterND", "ScatterElements", "DepthToSpace"])
def test_onnxs_reference_agrees(operator):
    for seed in range(30):
        found, inputs, attrs = random_model(operator, seed)
        assert_close(run(found, inputs), ReferenceEvaluator(found).run(None, inputs), attrs)


@pytest.mark.extras
@pytest.mark.parametrize("operator", MAKERS)
def test_onnxruntime_agrees(operator):
    import onnxruntime

    for seed in range(60):
        found, inputs, attrs = random_model(operator, seed)
        results = run(found, inputs)
        judge = onnxruntime.InferenceSession(found.SerializeToString())
        if attrs.get("antialias") and np.equal(results[0].shape, inputs["x0"].shape)[2:].any():
            judge = ReferenceEvaluator(found)  # ONNX Runtime skips an axis that keeps its size
        assert_close(results, judge.run(None, inputs), (seed, attrs))
        if seed == 0:
            assert_close(run(found, inputs, "jit"), results, (seed, attrs))


def pytorch_layers(torch):
    nn, functional = torch.nn, torch.nn.functional
    image, sequence = torch.randn(2, 4, 7, 9), torch.randn(2, 6, 4)
    recurrent = {"num_layers": 2, "bidirectional": True, "batch_first": True}

    def calling(function):
        return type("Layer", (nn.Module,), {"forward": lambda self, x: function(x)})()

    def sampled(x):
        return functional.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=False)

    def written(x):
        y = x.clone()
        y[:, 1:3, ::2] = 0.5
        return y.scatter_add(3, x.argmax(3, keepdim=True), x)

    return {
        "nearest": (nn.Upsample(scale_factor=2), image),
        "bilinear": (nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True), image),
        "bicubic": (calling(lambda x: functional.interpolate(x, (5, 20), mode="bicubic")), image),
        "uneven": (calling(lambda x: functional.interpolate(x, (10, 21))), image),
        "transposed": (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), image),
        "shuffle": (nn.PixelShuffle(2), image),
        "lstm": (nn.LSTM(4, 5, **recurrent), sequence),
        "gru": (nn.GRU(4, 5, **recurrent), sequence),
        "topk": (calling(lambda x: x.flatten(1).topk(5)), image),
        "grid": (calling(sampled), image),
        "writes": (calling(written), image),
        "indices": (nn.MaxPool2d(2, return_indices=True), image),
    }


LAYERS = "nearest bilinear bicubic uneven transposed shuffle lstm gru topk grid writes indices"


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("name", LAYERS.split())
def test_what_pytorch_writes(tmp_path, name, dynamo):
    import torch

    torch.manual_seed(0)
    module, x = pytorch_layers(torch)[name]
    torch.onnx.export(module.eval(), (x,), path := tmp_path / "m.onnx", dynamo=dynamo)
    wanted = [y.detach().numpy() for y in torch.utils._pytree.tree_leaves(module(x))]
    graph = rc.load(path)
    found = rc.compile(graph)(x.numpy()) if dynamo else rc.interpret(graph, x.numpy())
    assert_close(found if len(wanted) > 1 else [found], wanted, name)
