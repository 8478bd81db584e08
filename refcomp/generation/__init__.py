"""Generating text with `examples/llama.py`: all that lies between a model's folder and its words.

`folder` finds the files, `config` and `weights` make the model from them, `decoder` compiles it and
holds its cache, `sampling` picks each token, and `text` turns words into tokens and back.
"""

from refcomp.generation.config import Config
from refcomp.generation.decoder import Decoder
from refcomp.generation.folder import DEFAULT_MODEL, Folder
from refcomp.generation.sampling import Sampler
from refcomp.generation.text import Tokenizer
from refcomp.generation.weights import random_model

__all__ = ["DEFAULT_MODEL", "Config", "Decoder", "Folder", "Sampler", "Tokenizer", "random_model"]
