"""Models as `transformers` saves them give its logits, and what is wrong with one is named."""

import json

import numpy as np
import pytest

import refcomp as rc
from refcomp.generation import DEFAULT_MODEL, Config, Decoder, Folder, Sampler, Tokenizer
from refcomp.generation.weights import random_tensors
from tests.generation.folders import SETTINGS, write_folder
from tests.support import assert_close, run_python

pytestmark = pytest.mark.extras

TOKENS = list(range(3, 43))
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def logits_of(path):
    return Decoder(Folder(path).load(), 64, jit=False).feed(TOKENS)


@pytest.mark.parametrize(
    ("settings", "dtype"),
    [
        ({}, "float32"),
        ({"tie_word_embeddings": True}, "bfloat16"),
        ({"attention_bias": True, "mlp_bias": True, "head_dim": 24}, "float16"),
        ({"rope_parameters": LLAMA3, "num_key_value_heads": 4}, "float32"),
        ({"model_type": "mistral", "num_key_value_heads": 1}, "float32"),
        ({"model_type": "qwen2"}, "float32"),
    ],
)
def test_a_sharded_folder_gives_the_logits_of_transformers(tmp_path, settings, dtype):
    import torch
    import transformers

    torch.manual_seed(0)
    kind = transformers.AutoModelForCausalLM
    model = kind.from_config(transformers.AutoConfig.for_model(**SETTINGS | settings))
    for parameter in model.parameters():  # biases and gains would all be 0 and 1
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.to(getattr(torch, dtype)).save_pretrained(tmp_path, max_shard_size="100KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    expected = kind.from_pretrained(tmp_path, dtype="float32")(torch.tensor([TOKENS])).logits
    assert_close(logits_of(tmp_path), expected[0, -1].detach().numpy(), 1e-4)


def test_smollm2_writes_the_50_tokens_of_transformers():
    import torch
    import transformers

    question = "Why is the sky blue? Explain it in detail, s'il vous plaît."
    folder = Folder()
    prompt = Tokenizer(folder).encode_chat(question)
    theirs = transformers.AutoTokenizer.from_pretrained(DEFAULT_MODEL).apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True
    )
    assert prompt == theirs["input_ids"]
    model = transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype="float32")
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=50, do_sample=False)
    tokens = Decoder(folder.load()).generate(prompt, Sampler())
    assert [next(tokens) for _ in range(50)] == expected[0, len(prompt) :].tolist()


def test_a_tied_pair_may_be_stored_under_either_name(tmp_path):
    tensors = random_tensors(Config(is_tied=True))
    usual = write_folder(tmp_path / "usual", tensors, tie_word_embeddings=True)
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
    other = write_folder(tmp_path / "other", tensors, tie_word_embeddings=True)
    np.testing.assert_array_equal(logits_of(usual), logits_of(other))


def test_an_older_config_gives_the_same_rotations(tmp_path):
    older = {"type": "llama3", **{k: v for k, v in LLAMA3.items() if not k.startswith("rope_")}}
    new = write_folder(tmp_path / "new", rope_parameters=LLAMA3)
    old = write_folder(tmp_path / "old", rope_scaling=older, rope_theta=500)
    assert Folder(old).config == Folder(new).config != Config()


def test_a_sliding_window_limits_the_context(tmp_path):
    write_folder(tmp_path, model_type="mistral", sliding_window=32)
    assert Folder(tmp_path).config.longest == 32


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2'"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "rope_type is 'yarn'"),
        ({"quantization_config": {"bits": 4}}, "with quantization_config is not supported"),
        ({"hidden_size": "64"}, "hidden_size must be a whole number"),
        ({"vocab_size": None}, "vocab_size is missing"),
        ({"num_key_value_heads": 3}, "must divide"),
        ({"num_hidden_layers": 10**12}, "model.layers.2.input_layernorm.weight is missing"),
        ({"num_hidden_layers": 1}, "has no use for model.layers.1"),
        ({"intermediate_size": 99}, r"gate_proj.weight has the shape \(160, 64\)"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused_by_name(tmp_path, settings, message):
    with pytest.raises(rc.RefcompError, match=message):
        Folder(write_folder(tmp_path, **settings)).load()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", b"version https://git-lfs", "Git LFS pointer"),
        ("model.safetensors", None, "only from safetensors"),
        ("config.json", b"{", "config.json: this is not valid JSON"),
        ("config.json", None, "config.json"),
        ("tokenizer.json", b"{}", "this is not a tokenizer"),
        ("tokenizer.json", None, "tokenizer.json"),
        ("tokenizer_config.json", None, "no chat template. To continue a text, pass --raw"),
        ("chat_template.jinja", b"{{ raise_exception('no system') }}", "fails: no system"),
    ],
)
def test_a_damaged_or_missing_file_is_named(tmp_path, file, content, message):
    path = write_folder(tmp_path) / file
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(rc.RefcompError, match=message):
        Tokenizer(Folder(tmp_path)).encode_chat("hi")
        Folder(tmp_path).load()


def test_a_config_that_was_saved_on_windows(tmp_path):
    text = json.dumps(SETTINGS, indent=1).replace("\n", "\r\n")
    (tmp_path / "config.json").write_bytes(text.encode("utf-8-sig"))
    assert Folder(tmp_path).config == Config()


def test_a_character_that_spans_tokens_comes_whole(tmp_path):
    tokenizer = Tokenizer(Folder(write_folder(tmp_path)))
    prompt, tokens = tokenizer.encode("ü"), tokenizer.encode("é 😀語")
    assert len(tokens) == 10
    assert list(tokenizer.stream(prompt, tokens)) == ["é", " ", "😀", "語"]
    assert list(tokenizer.stream(prompt, tokens[:-1])) == ["é", " ", "😀"]


def test_neither_lookups_nor_quantising_leave_the_embedding_in_memory(tmp_path):
    code = """
    import os
    from refcomp.generation import Config, Decoder, random_model

    def tables_resident():
        pages = int(open("/proc/self/statm").read().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / model.embedding.nbytes

    model = random_model(Config(vocabulary=2**18, layers=1, is_tied=True))
    decoder = Decoder(model, 1024)
    before = tables_resident()
    decoder.feed(range(0, 2**18, 2**8))
    quantised = Decoder(model, 1024, int8=True, jit=False)
    print(tables_resident() - before)
    """
    assert float(run_python(tmp_path, code)) < 0.5
