"""What ONNX's own node tests leave out: older versions, corners, bad files and limits."""

import random
import tracemalloc

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import refcomp as rc
from refcomp.backend import ENGINES, Backend
from refcomp.onnx import folding, import_model
from refcomp.onnx.registry import CONVERTERS, NEWEST_OPSET, find_converter
from tests.onnx.models import F, model, run_node


def test_every_version_from_opset_11_has_a_converter():
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain and schema.name in CONVERTERS and schema.since_version <= NEWEST_OPSET:
            assert find_converter(schema.name, max(schema.since_version, 11)), schema.name


@pytest.mark.parametrize("engine", ENGINES)
def test_log_sum_exp_of_infinities(engine):
    x = np.stack([F(-np.inf, -np.inf), F(np.inf, 1), F(1000, 1000), F(np.nan, 0)])
    y = run_node("ReduceLogSumExp", x, [1], keepdims=0, engine=engine)
    assert_allclose(y, [-np.inf, np.inf, 1000 + np.log(2), np.nan], 1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_windows_over_the_edge(engine):
    x = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
    y = run_node("AveragePool", x, engine=engine, **window)
    assert_array_equal(y[0, 0], [[5, 6.5], [11, 12.5]])


X = np.arange(6, dtype=np.float32).reshape(1, 2, 3)


@pytest.mark.parametrize(
    ("operator", "opset", "attrs", "expected"),
    [
        ("Clip", 6, {"min": 1.0, "max": 4.0}, X.clip(1, 4)),
        ("Pad", 2, {"pads": [0, 0, -1, 0, 0, 1], "value": 9.0}, [[[1, 2, 9], [4, 5, 9]]]),
        ("Slice", 9, {"starts": [1], "ends": [9], "axes": [2]}, X[..., 1:]),
        ("Squeeze", 11, {"axes": [0]}, X[0]),
        ("Unsqueeze", 11, {"axes": [-1]}, X[..., None]),
        ("ReduceSum", 11, {"axes": [-1], "keepdims": 0}, X.sum(-1)),
        ("Softmax", 11, {}, np.exp(X) / np.exp(X).sum()),
        ("LogSoftmax", 11, {}, X - np.log(np.exp(X).sum())),
        ("Dropout", 10, {"ratio": 0.5}, X),
    ],
)
def test_older_versions(operator, opset, attrs, expected):
    y = run_node(operator, X, opset=opset, **attrs)
    assert_allclose(y, np.asarray(expected, np.float32), 1e-5, strict=True)


def test_split_sizes_as_an_attribute():
    parts = run_node("Split", F(1, 2, 3), opset=11, outputs=2, split=[2, 1])
    assert [part.tolist() for part in parts] == [[1, 2], [3]]


def test_group_norm_scales_groups_before_opset_21():
    x = F(0, 2, 5, 7).reshape(1, 4, 1)
    y = run_node("GroupNormalization", x, F(1, 10), F(0, 0), opset=18, num_groups=2, epsilon=0.0)
    assert_allclose(y.ravel(), [-1, 1, -10, 10])


def test_max_pool_indices_count_batches_and_never_point_at_padding():
    x = F(-np.inf, -np.inf, 3, 1).reshape(1, 2, 2)
    _, indices = run_node("MaxPool", x, outputs=2, kernel_shape=[2], pads=[1, 1])
    assert indices.tolist() == [[[0, 0, 1], [2, 2, 3]]]


def test_ceil_mode_is_refused_only_where_its_meaning_is_disputed():
    window = {"kernel_shape": [2], "strides": [2], "auto_pad": "VALID", "ceil_mode": 1}
    assert run_node("MaxPool", X[..., :2], **window).tolist() == [[[1], [4]]]
    with pytest.raises(rc.Unsupported, match="no agreed meaning"):
        run_node("MaxPool", X, **window)


def test_integer_corners():
    assert run_node("Div", [-7, 7], [2, -2]).tolist() == [-3, -3]
    assert run_node("Pow", F(-1), [2**24 + 1]).tolist() == [-1]
    assert run_node("Range", 2**62, 2**62 + 3, 2).tolist() == [2**62, 2**62 + 2]
    assert run_node("GatherElements", [[1, 2], [3, 4]], [[1]], axis=0).tolist() == [[3]]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("start", "limit", "count"), [(0.1, 0.4, 3), (0.4, 0.1, 0), (0, 0.3, 4)])
def test_a_float_range_is_counted_in_float64(engine, start, limit, count):
    """As float32, 0.3 is a little over three times 0.1, and 0.4 is exactly four times."""
    y = run_node("Range", *F(start, limit, 0.1), engine=engine)
    assert_allclose(y, (start + 0.1 * np.arange(count)).astype(np.float32), 1e-6, strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_squeeze_with_no_axes_listed(engine):
    x, node = F(1, 2, 3).reshape(1, 3, 1), onnx.helper.make_node("Squeeze", ["x"], ["y"])
    node.attribute.add(name="axes", type=onnx.AttributeProto.INTS)
    assert Backend.run_node(node, [x], engine=engine, opset_version=11).y.tolist() == [1, 2, 3]
    assert run_node("Squeeze", x, np.zeros(0, np.int64), engine=engine).shape == (1, 3, 1)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_large_average_pool(engine):
    x = np.random.default_rng(0).random((1, 1, 512, 512), np.float32)
    y = run_node("AveragePool", x, kernel_shape=[31, 31], pads=[15] * 4, engine=engine)
    assert y.shape == x.shape
    for i, j in [(0, 0), (7, 300), (256, 256), (511, 500)]:
        window = x[0, 0, max(i - 15, 0) : i + 16, max(j - 15, 0) : j + 16]
        assert_allclose(y[0, 0, i, j], window.mean(dtype=np.float64), 1e-5)


BLOCK = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("indices", "batch_dims", "expected"),
    [
        ([1, -1, -4], 0, BLOCK[1, 2, 0]),
        ([[-1], [0]], 0, BLOCK[::-1]),
        ([[[1, -1]], [[-2, 1]]], 0, [[BLOCK[1, 2]], [BLOCK[0, 1]]]),
        ([[[2, -1], [0, 0]], [[-3, 1], [1, 2]]], 1, [[11, 0], [13, 18]]),
        ([[[0], [1], [2]], [[-1], [-2], [-3]]], 2, [[0, 5, 10], [15, 18, 21]]),
        (np.zeros((0, 2), np.int64), 0, np.zeros((0, 4))),
    ],
)
def test_gather_nd(engine, indices, batch_dims, expected):
    y = run_node("GatherND", BLOCK, indices, batch_dims=batch_dims, engine=engine)
    assert_array_equal(y, np.asarray(expected, np.float32), strict=True)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("extent", [3, 2000])
def test_gather_nd_checks_each_coordinate_against_its_own_axis(engine, extent):
    x = np.ones((3, extent), np.float32)
    for indices, batch_dims in [([1, extent], 0), ([1, -extent - 1], 0), ([[extent], [0], [0]], 1)]:
        with pytest.raises(rc.OutOfRange, match=f"size {extent}"):
            run_node("GatherND", x, indices, batch_dims=batch_dims, engine=engine)


@pytest.mark.parametrize(
    ("indices", "batch_dims"), [([0] * 4, 0), ([[0]] * 3, 1), ([0], 1), (0, 0)]
)
def test_gather_nd_with_indices_that_do_not_fit(indices, batch_dims):
    with pytest.raises(rc.FormatError, match="GatherND"):
        run_node("GatherND", BLOCK, indices, batch_dims=batch_dims)


def test_softplus_does_not_overflow():
    assert_array_equal(run_node("Softplus", F(200, -np.inf, np.inf)), [200, 0, np.inf])


def test_shape_arithmetic_folds_away():
    body = """s = Shape<end=1>(x) m = Constant<value_ints=[-1]>() t = Concat<axis=0>(s, m)
              y = Reshape(x, t)"""
    graph = import_model(model("(float[N,3,4] x) => (float[N,12] y)", body), {"x": (2, 3, 4)})
    assert [node.op for node in graph.nodes] == ["reshape"]
    assert graph.outputs[0].shape == (2, 12)


@pytest.mark.parametrize("engine", ENGINES)
def test_shape_arithmetic_through_a_large_constant_folds_away(engine):
    body = scalars(zero=0, count=5000, one=1) + ints("picked", 3, 2)
    body += """table = Range(zero, count, one) twice = Add(table, table) halved = Sub(twice, table)
               s = Gather(halved, picked) y = Reshape(x, s)"""
    found = model("(float[6] x) => (float[A,B] y)", body)
    assert [node.op for node in import_model(found).nodes] == ["reshape"]
    assert Backend.run_model(found, [X.ravel()], engine=engine).y.tolist() == [
        [0, 1],
        [2, 3],
        [4, 5],
    ]


def test_a_large_constant_that_a_shape_and_the_data_both_need():
    body = (
        ints("n", 2000)
        + """ones = ConstantOfShape<value=int64[1] {1}>(n) s = ReduceSum(ones)
                                z = Expand(x, s) y = Add(z, ones)"""
    )
    graph = import_model(model("(int64[1] x) => (int64[N] y)", body))
    rc.verify(graph)
    assert rc.interpret(graph, np.array([4])).tolist() == [5] * 2000


@pytest.mark.parametrize(("axis", "recognised"), [(1, True), (0, False)])
def test_a_written_out_log_softmax_is_recognised_only_along_one_axis(axis, recognised):
    body = f"""m = ReduceMax<axes=[1]>(x) s = Sub(x, m) e = Exp(s) t = ReduceSum<axes=[{axis}]>(e)
               l = Log(t) y = Sub(s, l)"""
    graph = import_model(model("(float[2,3] x) => (float[2,3] y)", body, opset=11))
    assert (graph.nodes[-1].op == "log_softmax") == recognised
    shifted = X[0] - X[0].max(1, keepdims=True)
    expected = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    assert_allclose(rc.interpret(graph, X[0]), expected, 1e-5)


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("a = Det(x) b = Det(a) y = my.Thing(b)", 20, r"Det \(2\), my.Thing \(1\)"),
        ("y = Relu<leak=1.0>(x)", 20, "Relu y: the attribute 'leak' is not supported"),
        ("y = Add<broadcast=1>(x, x)", 6, "the attribute 'broadcast'"),
        ("y = Cast<to=14>(x)", 20, "dtype complex64"),
        ("y = Relu(x)", 999, "Export the model at opset"),
        ("s = Cast<to=7>(x) y = Reshape(x, s)", 20, "depends on the data of the input x"),
    ],
)
def test_refusals(body, opset, message):
    with pytest.raises(rc.Unsupported, match=message):
        import_model(model("(float[2] x) => (float[2] y)", body, opset))


def test_an_invalid_node_is_named():
    with pytest.raises(rc.FormatError, match=r"ONNX Add y: .*do not broadcast"):
        import_model(model("(float[2] a, float[3] b) => (float[2] y)", "y = Add(a, b)"))


def ints(name, *values):
    return f"{name} = Constant<value_ints={list(values)}>() "


def scalars(**values):
    return "".join(f"{name} = Constant<value_int={n}>() " for name, n in values.items())


@pytest.mark.parametrize(
    "body",
    [
        ints("s", 10**6, 10**6) + "y = ConstantOfShape(s)",
        ints("s", 10**6, 10**6, 1) + "y = Expand(x, s)",
        ints("s", *[1] * 40) + "y = Expand(x, s)",
        ints("s", 10**6, 10**6, 1) + "y = Tile(x, s)",
        scalars(a=0, b=10**9, c=1) + "y = Range(a, b, c)",
        ints("p", 0, 0, 0, 0, 0, 10**9) + 'y = Pad<mode="edge">(x, p)',
        "y = AveragePool<kernel_shape=[1000000000], pads=[999999999, 0]>(x)",
        "y, i = MaxPool<kernel_shape=[1000000000], pads=[999999999, 0]>(x)",
    ],
)
def test_a_tiny_model_cannot_ask_for_too_much(body):
    with pytest.raises(rc.Unsupported, match="limit"):
        import_model(model("(float[1,1,1] x) => (float y)", body))


def test_large_constant_expressions_are_not_computed_at_import():
    body = ints("s", 30000, 1) + ints("t", 1, 30000)
    body += "a = ConstantOfShape(s) b = ConstantOfShape(t) c = Add(a, b) y = Trilu(c)"
    tracemalloc.start()
    try:
        graph = import_model(model("() => (float y)", body))
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
    assert graph.outputs[0].shape == (30000, 30000)


def with_weights(**fields):
    found = model("(float[2] x) => (float[2] y)", "y = Add(x, w)")
    found.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, **fields)
    return found


@pytest.mark.parametrize("data", [{"raw_data": bytes(8)}, {"float_data": [1, 2]}])
def test_a_tensor_must_hold_what_it_declares(data):
    with pytest.raises(rc.FormatError, match="cannot read the tensor w"):
        import_model(with_weights(dims=[10**9], **data))


@pytest.fixture
def external(tmp_path):
    """Loads a model whose weights are at the given location."""
    folder = tmp_path / "model"
    (folder / "data").mkdir(parents=True)
    for path in (folder / "data" / "w.bin", tmp_path / "outside.bin"):
        path.write_bytes(F(1, 2, 3).tobytes())

    def load(location, offset=0):
        entries = [{"key": "location", "value": location}, {"key": "offset", "value": str(offset)}]
        found = with_weights(dims=[2], data_location="EXTERNAL", external_data=entries)
        (folder / "m.onnx").write_bytes(found.SerializeToString())
        return rc.load(folder / "m.onnx")

    return load


def test_external_data_inside_the_folder(external):
    assert_array_equal(rc.interpret(external("data/w.bin", 4), F(10, 10)), [12, 13])
    with pytest.raises(rc.FormatError, match="truncated"):
        external("data/w.bin", 8)
    with pytest.raises(rc.FormatError, match="missing"):
        external("absent.bin")


def test_reading_the_same_external_bytes_again_counts_against_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "MOST_TABLE_BYTES", 4)
    (tmp_path / "w.bin").write_bytes(bytes(8))
    entries = [{"key": "location", "value": "w.bin"}]
    found = with_weights(dims=[2], data_location="EXTERNAL", external_data=entries)
    assert len(import_model(found, folder=tmp_path).constants) == 1
    found.graph.initializer.append(found.graph.initializer[0])
    with pytest.raises(rc.Unsupported, match="limit"):
        import_model(found, folder=tmp_path)


def test_external_data_outside_the_folder(external, tmp_path):
    (tmp_path / "model" / "link.bin").symlink_to(tmp_path / "outside.bin")
    (tmp_path / "model" / "up").symlink_to(tmp_path)
    for location in ("../outside.bin", str(tmp_path / "outside.bin"), "link.bin", "up/outside.bin"):
        with pytest.raises(rc.FormatError, match=r"(in|out)side the model's folder"):
            external(location)


@pytest.mark.parametrize("shared", [[], ["w.bin"], ["m.onnx", "w.bin"]])
def test_a_model_and_its_data_as_links_in_hugging_faces_cache(tmp_path, shared):
    """The cache may move any blob on into a store that all its models share."""
    snapshot, blobs = tmp_path / "models--a--b/snapshots/commit", tmp_path / "models--a--b/blobs"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    entries = [{"key": "location", "value": "w.bin"}]
    found = with_weights(dims=[2], data_location="EXTERNAL", external_data=entries)
    for name, data in {"m.onnx": found.SerializeToString(), "w.bin": F(1, 2).tobytes()}.items():
        digest = name[0] * 8
        (snapshot / name).symlink_to(f"../../blobs/{digest}")
        if name in shared:
            (tmp_path / "blobs" / digest[:2]).mkdir(parents=True)
            (blobs / digest).symlink_to(f"../../blobs/{digest[:2]}/{digest}")
        (blobs / digest).write_bytes(data)
    assert_array_equal(rc.interpret(rc.load(snapshot / "m.onnx"), F(10, 10)), [11, 12])

    (tmp_path / "outside.bin").write_bytes(F(1, 2).tobytes())
    for link in (blobs / "wwwwwwww", snapshot / "w.bin"):
        link.unlink()
        link.symlink_to(tmp_path / "outside.bin")
        with pytest.raises(rc.FormatError, match="outside the model's folder"):
            rc.load(snapshot / "m.onnx")


def test_damaged_files_raise_only_refcomp_errors(tmp_path):
    def network(x):
        y = rc.nn.max_pool2d(rc.nn.conv2d(x, np.ones((2, 1, 2, 2), np.float32), padding=1), 2)
        return rc.nn.softmax(np.pad(y, 1).reshape(3, -1)[::-1].T.cumsum(0)).argmax(0)

    path, rng = tmp_path / "m.onnx", random.Random(0)
    rc.save(rc.trace(network, np.ones((1, 1, 3, 3), np.float32)), path)
    whole, refused = path.read_bytes(), 0
    for _ in range(1000):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 7, 127, rng.randrange(256)])
        path.write_bytes(data)
        try:
            rc.verify(rc.load(path))
        except rc.RefcompError:
            refused += 1
    assert 100 < refused < 1000
