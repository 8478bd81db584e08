"""A tiny model's folder, with random weights and one token for each byte."""

import json

from refcomp.generation import Config
from refcomp.generation.weights import random_tensors

SETTINGS = {
    "model_type": "llama",
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
}
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}<bot>"


def write_folder(path, tensors=None, **settings):
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    path.mkdir(exist_ok=True)
    (path / "config.json").write_text(json.dumps(SETTINGS | settings))
    (path / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    save_file(tensors or random_tensors(Config()), path / "model.safetensors")
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(path / "tokenizer.json"))
    return path
