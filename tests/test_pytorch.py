"""`torch.compile(..., backend="refcomp")`, against eager PyTorch."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import refcomp as rc
from tests.support import run_python

pytestmark = pytest.mark.extras


@pytest.fixture
def torch():
    import torch

    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


@pytest.fixture
def compiled(torch):
    """Compiles through the entry point, and lists each graph that refcomp is given."""

    def hook(stage, graph):
        if stage == "input":
            compiled.graphs.append(graph)

    def compiled(fn, options=(), **settings):
        options = {"hook": hook, **dict(options)}
        return torch.compile(fn, backend="refcomp", options=options, **settings)

    compiled.graphs = []
    return compiled


def same(found, expected):
    import torch

    torch.testing.assert_close(found, expected, check_stride=True)


def test_every_way_to_change_a_weight_is_seen(torch, compiled):
    module = torch.nn.Sequential(torch.nn.Linear(5, 5), torch.nn.BatchNorm1d(5)).eval()
    linear, norm = module
    fast, x = compiled(module), torch.randn(3, 5)
    shared = linear.weight.detach().numpy()
    same(fast(x), module(x))
    same(fast(x + 1), module(x + 1))
    assert [len(graph.inputs) for graph in compiled.graphs] == [1]  # the weights are constants
    for change in (
        lambda: linear.weight.data.neg_(),
        lambda: np.copyto(shared, shared[::-1].copy()),
        lambda: norm.running_mean.data[-1:].add_(1),
        lambda: module.load_state_dict({k: v + 1 for k, v in module.state_dict().items()}),
        lambda: setattr(linear, "weight", torch.nn.Parameter(torch.randn(5, 5))),
        lambda: linear.weight.mul_(2),
    ):
        change()
        same(fast(x), module(x))
    # By then the weight had changed often enough to become an input.
    assert len(compiled.graphs) == 5
    assert "0.weight" in compiled.graphs[-1].inputs[0].name


def test_freezing_trusts_the_version_counter(torch, compiled):
    module, x = torch.nn.Linear(5, 5), torch.randn(3, 5)
    fast = compiled(module, {"freezing": True})
    same(fast(x), module(x))
    same(fast(x), module(x))
    module.load_state_dict(torch.nn.Linear(5, 5).state_dict())
    same(fast(x), module(x))
    assert len(compiled.graphs) == 2


def test_a_fingerprint_sees_signs_order_and_the_last_byte(torch):
    from refcomp.pytorch.weights import fingerprint

    orders = {tuple(torch.randperm(6).tolist()) for _ in range(300)}
    weights = [sign * torch.eye(6)[list(order)] for order in orders for sign in (1, -1)]
    weights += [torch.tensor([0] * 10 + [last], dtype=torch.int8) for last in (0, 1)]
    assert len({fingerprint(weight, False) for weight in weights}) == len(weights)


def test_two_modules_of_one_class_keep_their_own_weights(torch, compiled):
    first, x = torch.nn.LayerNorm(2000), torch.randn(1, 2000)
    second = copy.deepcopy(first)
    same(compiled(first)(x), first(x))
    first.weight.mul_(3)  # the program made for it now suits only the second
    for module in (second, first) * 2:
        same(compiled(module)(x), module(x))
    assert len(compiled.graphs) == 2


def test_a_conv_net_takes_each_batch_size(torch, compiled):
    nn = torch.nn
    net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten())
    net(torch.randn(4, 3, 5, 5))  # gives the norm its statistics
    fast = compiled(net.eval())
    for batch in (2, 3, 4, 3):
        x = torch.randn(batch, 3, 5, 5)
        same(fast(x), net(x))
    assert [graph.inputs[0].shape[0] for graph in compiled.graphs] == [2, 3, 4]


def test_a_recurrent_layer_is_not_left_to_pytorch(torch, compiled):
    lstm, x = torch.nn.LSTM(4, 6, bidirectional=True).eval(), torch.randn(5, 2, 4)
    fast = compiled(lstm)
    with ThreadPoolExecutor(1) as pool:  # TorchDynamo keeps its settings for each thread
        same(pool.submit(torch.no_grad()(fast), x).result(), lstm(x))
    lstm.weight_hh_l0 = torch.nn.Parameter(torch.randn(24, 6))
    same(fast(x), lstm(x))
    assert len(compiled.graphs) == 2


def test_a_query_that_sees_no_key_gives_zeros(torch, compiled):
    def fn(x, masks):
        attend = torch.nn.functional.scaled_dot_product_attention
        return [attend(x, x, x, attn_mask=mask, scale=0.3) for mask in masks]

    x = torch.randn(1, 3, 2, 4).transpose(1, 2)
    visible = torch.tensor([[0, 0, 0], [0, 1, 0], [0, 1, 1]]).bool()
    masks = visible, visible.float().log()
    same(compiled(fn)(x, masks), fn(x, masks))


def test_a_recurrent_layer_is_compiled_after_an_export(tmp_path):
    code = """
        import torch

        lstm, x, stages = torch.nn.LSTM(2, 3).eval(), torch.randn(2, 1, 2), []
        torch.export.export(torch.nn.ReLU(), (x,))
        options = {"hook": lambda stage, _: stages.append(stage)}
        with torch.no_grad():
            torch.compile(lstm, backend="refcomp", options=options)(x)
        print(stages.count("input"))
    """
    assert run_python(tmp_path, code) == "1"


def test_an_lstm_with_projections_is_refused_and_the_advice_works(torch, compiled):
    lstm, x = torch.nn.LSTM(4, 6, proj_size=3).eval(), torch.randn(5, 2, 4)
    with pytest.raises(rc.Unsupported, match=r"(?s)proj_size.*torch\.compiler\.disable"):
        compiled(lstm)(x)
    left_out = torch.compiler.disable(lambda x: lstm(x)[0])
    same(compiled(lambda x: left_out(x).relu())(x), lstm(x)[0].relu())
    assert len(compiled.graphs) == 1


def test_dynamic_sizes_and_numbers(torch, compiled):
    def fn(x, scale):
        return {"y": x.flatten() * scale, "size": x.shape[0] * 2, "none": None, "next": scale + 1}

    fast = compiled(fn, dynamic=True)
    for rows, scale in [(4, 2.5), (6, 2.5), (6, 3.5), (4, 2.5)]:
        x = torch.randn(rows, 3)
        same(fast(x, scale), fn(x, scale))


def test_a_graph_break_and_inputs_with_gaps(torch, compiled):
    def fn(x, y):
        z = x.t() + y
        return z.relu() if z.sum() > 0 else -z

    x, y = torch.rand(6, 8)[1:, ::2], torch.rand(1).expand(4, 5)
    with torch.inference_mode():
        same(compiled(fn)(x, y), fn(x, y))
    assert len(compiled.graphs) == 2


def test_results_are_views_as_they_are_in_pytorch(torch, compiled):
    def fn(x):
        y = x + 1
        return y, y[1:].t(), x[1], y[0].expand(2, 3)

    x = torch.randn(5, 3)[1:]
    y, part, row, _ = found = compiled(fn)(x)
    same(found, fn(x))
    assert (part.data_ptr(), row.data_ptr()) == (y[1].data_ptr(), x[1].data_ptr())
    same(compiled(lambda x: x.t()[1:])(x), x.t()[1:])


def test_writes_to_inputs_and_buffers(torch, compiled):
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x, y):
            self.calls.add_(1)
            x[1:] += y[1:] * self.calls
            return x

    ours, theirs, y = Counting(), Counting(), torch.randn(4)
    fast, x, expected = compiled(ours), torch.zeros(4), torch.zeros(4)
    for _ in range(3):
        assert fast(x, y) is x
        same((x, ours.calls), (theirs(expected, y), theirs.calls))
    assert len(compiled.graphs) == 1
    with pytest.raises(rc.InputError, match="x is written to, and shares memory with y"):
        fast(x, x[:])
    same(x, expected)


def test_bfloat16(torch, compiled):
    module, x = torch.nn.Linear(8, 4).bfloat16(), torch.randn(3, 8).bfloat16()
    exact = copy.deepcopy(module).float()(x.float())
    found = compiled(module)(x)
    assert found.dtype == torch.bfloat16
    assert (found - exact).abs().max() <= 2**-7 * exact.abs().max()  # two roundings


def test_a_gradient_is_refused(torch, compiled):
    module, x = torch.nn.Linear(5, 5), torch.randn(3, 5)
    with torch.enable_grad():
        with pytest.raises(rc.Unsupported, match=r"(?s)needs a gradient.*torch\.no_grad"):
            compiled(module)(x)
        same(compiled(module.requires_grad_(False))(x), module(x))
        assert torch.is_grad_enabled()


REFUSED = {
    "dropout": (lambda t, x: t.nn.functional.dropout(x), r"\.eval\(\)"),
    "training": (
        lambda t, x: t.nn.functional.batch_norm(x, t.zeros(3), t.ones(3), training=True),
        "training mode",
    ),
    "attention's dropout": (
        lambda t, x: t.nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5),
        "dropout_p=0",
    ),
    "random": (lambda t, x: x + t.rand_like(x), "Random"),
    "no export": (lambda t, x: t.linalg.eigvalsh(x), "cannot export it.*eigh"),
    "complex": (lambda t, x: t.fft.fft(x), "complex64"),
    "strides": (lambda t, x: x.as_strided((2,), (2,)) + 1, "as_strided"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_compiled_says_why_and_where(torch, compiled, case):
    fn, expected = REFUSED[case]
    with pytest.raises(rc.Unsupported, match=rf"(?s)test_pytorch\.py\", line \d+.*{expected}"):
        compiled(fn)(torch, torch.eye(3))


def test_wrong_options_devices_and_a_missing_extra(torch, compiled, monkeypatch):
    with pytest.raises(Exception, match="no option thread;"):
        compiled(torch.sin, {"thread": 1})(torch.ones(2))
    with pytest.raises(rc.Unsupported, match="is on meta"):
        compiled(lambda x: x + 1)(torch.ones(2, device="meta"))
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(rc.RefcompError, match=r"pip install \"\.\[torch\]\""):
        compiled(lambda x: x + 2)(torch.ones(2))


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_layers_of_torch_nn(torch, norm_first):
    from refcomp.pytorch.decompositions import decomposed

    def eager(module, _):
        targets.update(str(node.target) for node in module.graph.nodes)
        return decomposed(module)

    settings = {"activation": "gelu" if norm_first else "relu", "norm_first": norm_first}
    layer = torch.nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, **settings).eval()
    for parameter in layer.parameters():
        parameter.normal_(std=0.3)
    x, targets = torch.randn(2, 3, 8), set()
    padding, causal = torch.tensor([[0, 0, 1], [0, 1, 1]]).bool(), torch.ones(3, 3).triu(1).bool()

    def fn(x):
        layers = [layer(x, *masks) for masks in ((), (None, padding), (causal, padding))]
        return layers, layer.self_attn(x, x, x, padding, average_attn_weights=norm_first)

    same(torch.compile(fn, backend="refcomp" if norm_first else eager)(x), fn(x))
    assert norm_first or any("encoder_layer_fwd" in target for target in targets)


def test_a_model_from_transformers(torch, compiled):
    import transformers

    sizes = {"vocab_size": 50, "d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 1}
    model = transformers.T5EncoderModel(transformers.T5Config(**sizes)).eval()
    ids = torch.randint(50, (2, 5))
    same(compiled(model)(ids).last_hidden_state, model(ids).last_hidden_state)


def test_a_module_at_the_other_doors_gets_advice_that_works(torch):
    module, x = torch.nn.Linear(5, 2).eval(), torch.randn(3, 5)
    for door in (
        lambda: rc.trace(module, x),
        lambda: rc.jit(module)(x.numpy()),
        lambda: rc.jit(module.forward)(x),
        lambda: rc.compile(module),
        lambda: rc.load(module),
    ):
        with pytest.raises(rc.RefcompError, match='backend="refcomp"'):
            door()
    graph = rc.load(torch.onnx.export(module, (x,)).model_proto)
    same(torch.from_numpy(rc.interpret(graph, x)), module(x))
