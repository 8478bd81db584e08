"""Whole training steps: the example, and the benchmark's models against PyTorch and JAX."""

import numpy as np
import pytest

import refcomp as rc
from refcomp.bench import training, training_peers
from refcomp.bench.training_steps import Gpt, Mlp, ResNet
from refcomp.examples import char_gpt
from tests.support import assert_close

SMALL = {
    "gpt": Gpt(3, char_gpt.Sizes(11, context=6, width=16, heads=2, layers=1)),
    "mlp": Mlp(16, (12, 24, 10)),
    "resnet": ResNet(8, side=8, widths=(4, 8), depth=1),
}


def started(model, batches=4):
    rng = np.random.default_rng(0)
    return *model.start(rng), [model.draw(rng) for _ in range(batches)]


def test_a_compiled_step_updates_its_arguments_as_numpy_does():
    model = SMALL["mlp"]
    (params, state, batches), (plain, plain_state, _) = started(model), started(model)
    step = rc.jit(model.step)
    for batch in batches:
        assert_close(step(params, state, *batch), model.step(plain, plain_state, *batch))
    assert state["steps"] == len(batches)
    for name, before in started(model)[0].items():
        assert_close(params[name] - before, plain[name] - before, 1e-3)


def test_the_gpt_learns_a_text_and_writes_it():
    characters, text = char_gpt.encoded("abcé" * 9)
    sizes, rng = char_gpt.Sizes(4, context=4, width=8, heads=2, layers=1), np.random.default_rng(0)
    params = char_gpt.initial_params(sizes, rng)
    state = char_gpt.adam_state(params)
    for _ in range(15):
        char_gpt.train_step(params, state, *char_gpt.random_batch(text, 8, 4, rng), 0.05, sizes)
    written = char_gpt.sample(params, text[:1], sizes, rng, temperature=0.1)
    assert "".join(characters[next(written)] for _ in range(6)) == "bcéabc"


@pytest.mark.extras
@pytest.mark.parametrize("name", SMALL)
def test_a_hundred_steps_follow_pytorch(name):
    model = SMALL[name]
    params, state, batches = started(model)
    layers = training_peers.TorchLayers(params, state)
    theirs, ours = training_peers.torch_step(model, layers), rc.jit(model.step)
    curves = [(ours(params, state, *batches[0]), theirs(*batches[0]))]
    # After one step, each optimiser's average is a known multiple of the gradient.
    averages, share = (state["velocity"], 1) if name == "resnet" else (state["means"], 0.1)
    for key, weight in layers.p.items():
        assert_close(averages[key], share * weight.grad.numpy(), 1e-4)
    for key, statistic in layers.running.items():
        assert_close(state["running"][key], statistic.numpy())
    for batch in (batches * 25)[1:]:
        curves.append((ours(params, state, *batch), theirs(*batch)))
    found, expected = np.array(curves).T
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    assert found[-4:].mean() < 0.95 * found[:4].mean()


@pytest.mark.extras
@pytest.mark.parametrize("name", SMALL)
def test_the_benchmark_agrees_with_its_peers(name):
    peers = training.PEERS if name == "mlp" else ["jax"]
    row = training.measure(SMALL[name], peers, threads=1, rounds=2)
    assert list(row["ratios"]) == list(peers)
