import itertools
import re
import signal
import sys

import pytest

from refcomp.generation import Decoder, Folder, Sampler, Tokenizer
from tests.generation.folders import write_folder
from tests.support import start_python

extras = pytest.mark.extras


@pytest.fixture
def generate(command, tmp_path):
    folder = write_folder(tmp_path / "my model")
    return lambda *args: command("generate", "--model", folder, "--engine=interpreter", *args)


def scripted(monkeypatch, tokens):
    monkeypatch.setattr(Decoder, "generate", lambda *_: iter(tokens))


def test_a_missing_package_gets_its_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    status, _, errors = command("generate", "Hello")
    assert status == 2 and 'pip install ".[generate]"' in errors


def test_a_folder_that_is_not_there(command):
    status, _, errors = command("generate", "Hello", "--model", "./smol")
    assert status == 2 and "./smol: no such folder" in errors


@extras
def test_both_engines_write_what_the_model_predicts(generate, tmp_path, monkeypatch):
    folder = Folder(tmp_path / "my model")
    prompt = Tokenizer(folder).encode("<system>Be brief<user>Hi<bot>")
    tokens = Decoder(folder.load(), 128, jit=False).generate(prompt, Sampler())
    expected = list(itertools.islice(tokens, 12))
    monkeypatch.setattr(Tokenizer, "stream", lambda _, __, tokens: map(str, tokens))
    for engine in ("interpreter", "jit"):
        status, out, errors = generate(
            "Hi", "--system=Be brief", "--max-tokens=12", "--engine", engine
        )
        assert (status, out) == (0, "".join(map(str, expected)) + "\n")
        assert re.search(r"max-tokens 12\nread 29 tokens in .* wrote 12 at .* tokens/s\n$", errors)


@extras
@pytest.mark.parametrize("weights", ["float32", "bfloat16", "int8"])
def test_a_seed_repeats_an_answer(generate, weights):
    words = "Hi", "--top-k=50", "--max-tokens=12", "--weights", weights, "--seed"
    first, again, other = (generate(*words, seed)[:2] for seed in (1, 1, 2))
    assert first == again != other and first[0] == 0


@extras
def test_the_answer_stays_text_and_ends_at_the_stop_token(generate, tmp_path, monkeypatch):
    encode = Tokenizer(Folder(tmp_path / "my model")).encode
    (tmp_path / "my model/generation_config.json").write_text(f'{{"eos_token_id": {encode("$")}}}')
    scripted(monkeypatch, encode("[red]é\x1b[2J\r\n\t\x9b😀$more"))
    status, out, errors = generate("Hi")
    assert (status, out) == (0, "[red]é\\x1b[2J\\r\n\t\\x9b😀\n") and "stopped" not in errors


@extras
def test_a_full_context_is_said(generate):
    status, _, errors = generate("Hi", "--raw", "--context=5")
    assert status == 0 and "the context of 5 tokens is full. Raise it with --context" in errors


@extras
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x" * 129, "--raw"], "the prompt has 129 tokens, but this model's limit is 128"),
        (
            ["x" * 20, "--raw", "--context=16"],
            "holds 16. Shorten it, or raise --context, up to 128",
        ),
        (["Hi", "--context=129"], "this model's limit is 128"),
        (["", "--raw"], "the prompt is empty"),
        (["caf\udce9"], "not valid UTF-8"),
        (["Hi", "--raw", "--system=Be brief"], "--system needs the chat template"),
        (["Hi", "--profile=my model/config.json"], "config.json"),
    ],
)
def test_bad_input_is_refused_before_the_weights_are_read(generate, monkeypatch, words, message):
    monkeypatch.delattr(Folder, "load")
    status, out, errors = generate(*words)
    assert (status, out) == (2, "") and message in errors


@extras
def test_the_explorer_shows_a_token(generate, tmp_path):
    status, _, _ = generate("Hi", "--engine=jit", "--max-tokens=5", "--profile=page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert status == 0 and "gate_up" in page and "llama.py" in page


@extras
def test_ctrl_c_in_the_middle_of_an_answer(tmp_path):
    folder = write_folder(tmp_path / "model", max_position_embeddings=100_000)
    words = ["refcomp", "generate", "Hi", f"--model={folder}", "--engine=interpreter"]
    words += ["--context=100000", "--max-tokens=100000"]
    code = f"import sys\nfrom refcomp.cli import main\nsys.argv = {words}\nmain()"
    process = start_python(tmp_path, code)
    process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    try:
        out, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 130 and out.endswith("\n") and "Traceback" not in errors
