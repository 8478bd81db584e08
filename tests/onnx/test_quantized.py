import numpy as np
import onnx
import pytest
from onnx import helper

import refcomp as rc
from refcomp.backend import ENGINES
from refcomp.onnx import import_model
from tests.onnx.models import F, run_node


@pytest.mark.parametrize("engine", ENGINES)
def test_an_integer_matmul_does_not_saturate(engine):
    y = run_node("MatMulInteger", np.uint8([[255, 255]]), np.int8([[127], [127]]), engine=engine)
    assert (y.dtype, y.tolist()) == (np.int32, [[64770]])


def test_an_integer_matmul_takes_zero_points_by_row_and_by_column():
    a, b = np.uint8([[1, 2], [3, 4]]), np.int8([[-128, 6], [7, 8]])
    rows, columns = np.uint8([255, 1]), np.int8([127, -3])
    expected = (a.astype(int) - rows[:, None]) @ (b.astype(int) - columns)
    np.testing.assert_array_equal(run_node("MatMulInteger", a, b, rows, columns), expected)


def test_quantising_rounds_to_even_before_it_adds_the_zero_point_and_then_saturates():
    y = run_node("QuantizeLinear", F(1, 3, -np.inf, 1e30), np.float32(2), np.int8(1))
    assert y.tolist() == [1, 3, -128, 127]


def test_the_last_block_may_be_partial():
    q, scale, zero = np.int8([[1, 2, 3, 4, 5]]), F([1, 10]), np.int8([[0, 1]])
    x = run_node("DequantizeLinear", q, scale, zero, opset=21, block_size=3)
    assert x.tolist() == [[1, 2, 3, 30, 40]]
    again = run_node("QuantizeLinear", x, scale, zero, opset=21, block_size=3)
    np.testing.assert_array_equal(again, q, strict=True)
    with pytest.raises(rc.FormatError, match="do not fit 3 blocks"):
        run_node("DequantizeLinear", q, scale, zero, opset=21, block_size=2)


def test_a_quantised_convolution_has_a_scale_and_zero_point_for_each_filter():
    x, w = np.uint8([[[12, 14]]]), np.int8([[[3, 3]], [[5, 7]]])
    image, filters = (np.float32(0.5), np.uint8(10)), (F(1, 2), np.int8([2, 4]))
    result = np.float32(1), np.uint8(100)
    y = run_node("QLinearConv", x, *image, w, *filters, *result, np.int32([2, -1]), pads=[1, 0])
    assert y.tolist() == [[[102, 104], [105, 113]]]  # the padding is the number 0, not the byte


def pack(numbers, bits):
    """Along the last axis, the first number in the low bits."""
    each = 8 // bits
    numbers = np.pad(numbers, [(0, 0)] * (numbers.ndim - 1) + [(0, -numbers.shape[-1] % each)])
    return sum(numbers[..., n::each] << (n * bits) for n in range(each)).astype(np.uint8)


def n_bits_model(bits, zeros, rows, columns=24, block=16):
    """A model, an input, and the result from weights that were never packed."""
    rng = np.random.default_rng(bits)
    blocks = -(-rows // block)
    numbers = rng.integers(0, 2**bits, (columns, blocks, block))
    scales, bias = rng.random((columns, blocks), np.float32), rng.random(columns, np.float32)
    zero = rng.integers(0, 2**bits, (columns, blocks)) if zeros else 2 ** (bits - 1)
    stored = {"b": pack(numbers, bits), "scales": scales.ravel(), "bias": bias}
    if zeros:
        stored["zeros"] = pack(zero, bits) if zeros == "packed" else zero.astype(np.float32)
    node = helper.make_node(
        "MatMulNBits",
        ["a", "b", "scales", "zeros" if zeros else "", "", "bias"],
        ["y"],
        domain="com.microsoft",
        **{"K": rows, "N": columns, "bits": bits, "block_size": block},
    )
    graph = helper.make_graph(
        [node],
        "main",
        [helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, (1, 3, rows))],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(array, name) for name, array in stored.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    weights = (numbers - np.expand_dims(zero, -1)) * scales[..., None]
    a = rng.standard_normal((1, 3, rows), np.float32)
    expected = a @ weights.reshape(columns, -1)[:, :rows].T + bias
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), a, expected


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("rows", [64, 37])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_n_bits(bits, zeros, rows):
    model, a, expected = n_bits_model(bits, zeros, rows)
    assert_close(rc.interpret(import_model(model), a), expected)


@pytest.mark.extras
@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_onnx_runtime_reads_the_packing_in_the_same_way(bits, zeros):
    import onnxruntime

    model, a, expected = n_bits_model(bits, zeros, 37)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert_close(session.run(None, {"a": a})[0], expected)


def test_four_bit_weights_stay_packed():
    model, a, expected = n_bits_model(4, "packed", rows=250, columns=64, block=32)
    graph = import_model(model)
    assert max(value.type.nbytes for value in graph.constants) == 256 * 64 // 2
    assert_close(rc.compile(graph)(a), expected)
