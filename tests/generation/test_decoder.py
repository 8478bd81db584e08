"""The compiled model, on random weights. `test_folders.py` compares it with `transformers`."""

import tracemalloc

import numpy as np
import pytest

import refcomp as rc
from refcomp.bench.generation import perplexities, texts
from refcomp.generation import Config, Decoder, Sampler, random_model
from refcomp.generation.decoder import CHUNK
from refcomp.generation.weights import multiplied_weights
from tests.support import assert_close

CONTEXT = 100
TEXT = np.random.default_rng(0).integers(0, 256, CONTEXT).tolist()
MODEL = random_model(Config(heads=6, biased=("q_proj", "k_proj", "v_proj")))


def in_numpy(tokens, model=MODEL):
    """The whole text in one uncompiled call, so that no cache is carried over."""
    caches = [np.empty(shape, np.float32) for shape in model.cache_shapes(len(tokens))]
    return model.forward(np.array(tokens), *caches)


@pytest.fixture(scope="module")
def compiled():
    return Decoder(MODEL, CONTEXT)


@pytest.mark.parametrize("pieces", [[1, 1, 1], [7, 1, 16, 1], [CHUNK, 1], [CHUNK + 1, 2], [99, 1]])
@pytest.mark.parametrize("jit", [False, True])
def test_a_text_gives_the_same_logits_however_it_is_fed(compiled, jit, pieces):
    decoder = compiled if jit else Decoder(MODEL, CONTEXT, jit=False)
    decoder.length, decoder.keys[...], decoder.values[...] = 0, np.nan, np.nan
    for count in pieces:
        logits = decoder.feed(TEXT[decoder.length :][:count])
        assert_close(logits, in_numpy(TEXT[: decoder.length]))
    assert decoder.length == sum(pieces)
    assert np.isnan(decoder.keys[..., decoder.length :]).all()


def test_a_step_copies_no_cache(compiled):
    compiled.length = 0
    compiled.feed(TEXT[:-1])
    tracemalloc.start()
    compiled.feed(TEXT[-1:])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < compiled.keys.nbytes / 2
    slots = [slot for launch in compiled.program.plan.launches for slot in launch.args]
    caches = {compiled.keys.shape, compiled.values.shape}
    assert {x.kind for x in slots if x.type.capacity in caches} == {"input"}


def test_more_layers_need_no_more_code(compiled):
    def functions(decoder):
        return decoder.program.source.count("\ndef ")

    deeper = random_model(Config(heads=6, biased=("q_proj", "k_proj", "v_proj"), layers=5))
    assert functions(Decoder(deeper, CONTEXT)) == functions(compiled)


@pytest.mark.parametrize(("dtype", "int8", "size"), [("bfloat16", False, 2), ("float32", True, 1)])
def test_narrow_weights_stay_narrow_and_change_little(dtype, int8, size):
    config = Config(layers=1)
    decoder = Decoder(random_model(config, dtype), 16, int8=int8)
    logits, exact = decoder.feed(TEXT[:9]), in_numpy(TEXT[:9], random_model(config))
    assert 0 < np.linalg.norm(logits - exact) < 0.05 * np.linalg.norm(exact)
    assert_close(
        logits, Decoder(random_model(config, dtype), 16, int8=int8, jit=False).feed(TEXT[:9])
    )
    weights = multiplied_weights(config) + config.vocabulary * config.width
    assert sum(x.nbytes for x in decoder.program.constants.values()) < 1.25 * size * weights


def test_generation_ends_when_the_context_is_full(compiled):
    compiled.length = 0
    tokens = list(compiled.generate(TEXT[:95], Sampler()))
    assert tokens == [in_numpy(TEXT[:95] + tokens[:n]).argmax() for n in range(6)]
    with pytest.raises(rc.InputError, match="cannot add 1 tokens to 100"):
        compiled.feed([0])


def test_perplexity_is_the_geometric_mean_of_one_over_each_chance(compiled):
    documents = [TEXT[:4], TEXT[4:7]]
    pairs = [(x[:n], x[n]) for x in documents for n in range(1, len(x))]
    chances = [rc.nn.softmax(in_numpy(before))[token] for before, token in pairs]
    found = perplexities({"float32": compiled}, documents)
    assert found["tokens"] == 5
    assert found["by_weights"]["float32"] == pytest.approx(np.prod(chances) ** -0.2, rel=1e-4)
    assert len(" ".join(texts()).split()) > 500
