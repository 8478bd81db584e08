"""Single operators with random options, as `(inputs, attributes, number of outputs)`."""

import numpy as np
import onnx

from refcomp.backend import Backend

OPSET = 22


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def ints(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def resize(rng):
    x, mode = floats(rng, 2, 3, *ints(rng, 1, 14, 2)), pick(rng, "nearest", "linear", "cubic")
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    coordinates = pick(rng, *coordinates, "half_pixel_symmetric", "tf_crop_and_resize")
    attrs = {"mode": mode, "coordinate_transformation_mode": coordinates, "axes": [2, 3]}
    roi = None
    if coordinates == "tf_crop_and_resize":
        roi, attrs["extrapolation_value"] = rng.uniform(-0.2, 1.2, 4).astype(np.float32), 7.0
    if mode == "nearest":
        attrs["nearest_mode"] = pick(
            rng, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
        )
    else:
        attrs |= {"antialias": pick(rng, 0, 1), "cubic_coeff_a": pick(rng, -0.5, -0.75)}
        attrs["exclude_outside"] = pick(rng, 0, 1) if mode == "cubic" or attrs["antialias"] else 0
    if pick(rng, True, False):
        scales = [max(pick(rng, 0.3, 0.5, 0.7, 1.1, 2, 2.2, 3), 1.5 / n) for n in x.shape[2:]]
        return [x, roi, np.array(scales, np.float32)], attrs, 1
    attrs["keep_aspect_ratio_policy"] = pick(rng, "stretch", "stretch", "not_smaller")
    return [x, roi, None, np.array(ints(rng, 1, 30, 2))], attrs, 1


def grid_sample(rng):
    rank = pick(rng, 2, 3)
    x, grid = (
        floats(rng, 2, 3, *ints(rng, 2, 6, rank)),
        floats(rng, 2, *ints(rng, 1, 4, rank), rank),
    )
    attrs = {"mode": pick(rng, "nearest", "linear", *["cubic"] * (rank == 2))}
    attrs["padding_mode"] = pick(rng, "zeros", "border", "reflection")
    return [x, grid], {**attrs, "align_corners": pick(rng, 0, 1)}, 1


def conv_transpose(rng):
    rank, groups = pick(rng, 1, 2, 2, 3), pick(rng, 1, 1, 2, 3)
    channels, filters = ints(rng, 1, 3, 2)
    x = floats(rng, 2, groups * channels, *ints(rng, 3, 6, rank))
    w = floats(rng, groups * channels, filters, *ints(rng, 1, 5, rank))
    strides = ints(rng, 1, 4, rank)
    attrs = {"group": groups, "strides": strides, "dilations": ints(rng, 1, pick(rng, 1, 4), rank)}
    attrs["output_padding"] = [int(rng.integers(stride)) for stride in strides]
    reach = (np.array(w.shape[2:]) - 1) * attrs["dilations"] + 1
    match pick(rng, "pads", "auto_pad", "output_shape"):
        case "pads":
            attrs["pads"] = ints(rng, 0, 1, 2 * rank)
        case "auto_pad" if (reach >= strides).all():
            attrs["auto_pad"] = pick(rng, "SAME_UPPER", "SAME_LOWER", "VALID")
            del attrs["output_padding"]
        case "output_shape":
            full = (np.array(x.shape[2:]) - 1) * strides + reach
            attrs["output_shape"] = (full - ints(rng, 0, 2, rank)).tolist()
    return [x, w, pick(rng, None, floats(rng, groups * filters))], attrs, 1


def _recurrent(rng, gates, activations, states):
    direction = pick(rng, "forward", "reverse", "bidirectional")
    count, (times, batch, features, units) = 1 + (direction[0] == "b"), ints(rng, 1, 5, 4)
    inputs = [floats(rng, times, batch, features), floats(rng, count, gates * units, features)]
    inputs += [floats(rng, count, gates * units, units) / 3]
    optional = [floats(rng, count, 2 * gates * units), np.int32(ints(rng, 0, times, batch))]
    optional += [floats(rng, count, batch, units) for _ in range(states)]
    attrs = {"direction": direction, "hidden_size": units}
    if pick(rng, True, False):
        attrs["clip"] = 0.7
    if pick(rng, True, False):
        names = ["Tanh", "Sigmoid", "Softsign", "HardSigmoid", "ScaledTanh"]
        attrs["activations"] = [pick(rng, *names) for _ in range(activations * count)]
        for key in ("activation_alpha", "activation_beta"):
            attrs[key] = rng.uniform(0.1, 1, activations * count).tolist()
    return inputs + [pick(rng, None, x) for x in optional], attrs, 1 + states


def rnn(rng):
    return _recurrent(rng, 1, 1, 1)


def gru(rng):
    inputs, attrs, outputs = _recurrent(rng, 3, 2, 1)
    return inputs, {**attrs, "linear_before_reset": pick(rng, 0, 1)}, outputs


def lstm(rng):
    inputs, attrs, outputs = _recurrent(rng, 4, 3, 2)
    peepholes = pick(rng, None, floats(rng, len(inputs[1]), 3 * attrs["hidden_size"]))
    return [*inputs, peepholes], {**attrs, "input_forget": pick(rng, 0, 0, 1)}, outputs


def top_k(rng):
    shape, axis = ints(rng, 1, 3, pick(rng, 1, 2, 3)), pick(rng, 0, -1)
    shape[axis] = pick(rng, 1, 7, 100, 1001)
    x = rng.integers(-pick(rng, 2, 500), 3, shape).astype(pick(rng, np.float32, np.int64))
    k = np.array([min(pick(rng, 1, 2, 5, 30), shape[axis])])
    return [x, k], {"axis": axis, "largest": pick(rng, 0, 1, 1)}, 2


def _reduction(rng):
    return pick(rng, "none", "add", "mul", "max", "min")


def scatter_nd(rng):
    x = floats(rng, *ints(rng, 1, 4, 3))
    depth, listed = pick(rng, 1, 2, 3), ints(rng, 1, 3, pick(rng, 1, 2))
    indices = np.stack([rng.integers(-n, n, listed) for n in x.shape[:depth]], -1)
    return [x, indices, floats(rng, *listed, *x.shape[depth:])], {"reduction": _reduction(rng)}, 1


def scatter_elements(rng):
    x, shape, axis = floats(rng, *ints(rng, 3, 5, 3)), ints(rng, 1, 3, 3), pick(rng, 0, 1, -1)
    indices = rng.integers(-x.shape[axis], x.shape[axis], shape)
    return [x, indices, floats(rng, *shape)], {"axis": axis, "reduction": _reduction(rng)}, 1


def one_hot(rng):
    indices = rng.integers(-6, 6, ints(rng, 1, 3, 2))
    return [indices, np.array(4), floats(rng, 2)], {"axis": pick(rng, 0, 1, 2, -1, -2)}, 1


def depth_to_space(rng):
    attrs = {"blocksize": pick(rng, 1, 2, 3), "mode": pick(rng, "DCR", "CRD")}
    return [floats(rng, 2, 36, 2, 3)], attrs, 1


def space_to_depth(rng):
    return [floats(rng, 2, 3, 6, 12)], {"blocksize": pick(rng, 1, 2, 3)}, 1


MAKERS = {
    **{"Resize": resize, "GridSample": grid_sample, "ConvTranspose": conv_transpose},
    **{"RNN": rnn, "GRU": gru, "LSTM": lstm, "TopK": top_k, "OneHot": one_hot},
    **{"ScatterND": scatter_nd, "ScatterElements": scatter_elements},
    **{"DepthToSpace": depth_to_space, "SpaceToDepth": space_to_depth},
}


def random_model(operator, seed):
    """A model of one node, its inputs by name, and its attributes."""
    inputs, attrs, outputs = MAKERS[operator](np.random.default_rng(seed))
    return *node_model(operator, inputs, attrs, outputs), attrs


def node_model(operator, inputs, attrs, outputs):
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    node = onnx.helper.make_node(operator, names, [f"y{n}" for n in range(outputs)], **attrs)
    declared = [
        onnx.helper.make_tensor_value_info(
            n, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
        )
        for n, x in given.items()
    ]
    results = list(map(onnx.helper.make_empty_tensor_value_info, node.output))
    graph = onnx.helper.make_graph([node], "main", declared, results)
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), given


def run(model, inputs, engine="interpreter"):
    return Backend.prepare(model, engine=engine).run(inputs)
