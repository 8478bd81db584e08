"""From a prompt to tokens, through the model's chat template, and from tokens back to text."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

from refcomp.disk import read_text
from refcomp.extras import require_extra
from refcomp.generation.folder import Folder
from refcomp.ir.errors import FormatError, InputError

INCOMPLETE = "\N{REPLACEMENT CHARACTER}"  # what the first bytes of a character decode to


class Tokenizer:
    def __init__(self, folder: Folder) -> None:
        tokenizers = require_extra("tokenizers", "generate")
        file = folder.path / "tokenizer.json"
        source = read_text(file)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(source)
        except Exception as error:  # the library has no class of its own
            raise FormatError(f"{file}: this is not a tokenizer: {error}") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._folder = folder
        self._settings = folder.settings("special_tokens_map.json")
        self._settings |= folder.settings("tokenizer_config.json")
        self.stop_tokens = self._stop_tokens()
        """Those with which the model ends its answer."""

    def encode(self, text: str) -> list[int]:
        """A text to be continued, after whatever token the model expects at the start."""
        return self._encode(text, add_special_tokens=True)

    def encode_chat(self, prompt: str, system: str | None = None) -> list[int]:
        """A user's message, up to where the model's answer begins."""
        messages = [] if system is None else [{"role": "system", "content": system}]
        messages.append({"role": "user", "content": prompt})
        return self._encode(self._render(messages), add_special_tokens=False)

    def stream(self, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
        """The text of the tokens, in whole characters, as soon as each is known.

        A token may end inside a character, and whether it begins with a space may depend on the one
        before. So new tokens are decoded after the last that were shown, whose text is cut off.
        """
        decode = self._tokenizer.decode
        shown, pending, text = list(prompt), [], ""
        for token in tokens:
            pending.append(token)
            text = decode(shown + pending)[len(decode(shown)) :]
            if text and not text.endswith(INCOMPLETE):
                yield text
                shown, pending, text = pending, [], ""
        if rest := text.rstrip(INCOMPLETE):
            yield rest

    def _encode(self, text: str, add_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError("the prompt is not valid UTF-8. Convert it, as with iconv.") from None
        tokens: list[int] = self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids
        if max(tokens, default=0) >= self._folder.config.vocabulary:
            raise FormatError(
                f"{self._folder.name}: the tokenizer gives the token {max(tokens)}, but the model "
                f"has only {self._folder.config.vocabulary}. Are they from different models?"
            )
        return tokens

    def _special_tokens(self) -> dict[str, str]:
        """Such as `bos_token`. Older files hold each in an object."""
        named = {key: x for key, x in self._settings.items() if key.endswith("_token")}
        texts = {key: x.get("content") if isinstance(x, dict) else x for key, x in named.items()}
        return {key: text for key, text in texts.items() if isinstance(text, str)}

    def _stop_tokens(self) -> frozenset[int]:
        found = [self._tokenizer.token_to_id(self._special_tokens().get("eos_token", ""))]
        for file in ("config.json", "generation_config.json"):
            given = self._folder.settings(file).get("eos_token_id")
            found += given if isinstance(given, list) else [given]
        return frozenset(token for token in found if isinstance(token, int))

    def _template(self) -> str:
        file = self._folder.path / "chat_template.jinja"
        template = read_text(file) if file.exists() else self._settings.get("chat_template")
        if isinstance(template, list):  # several, by name
            named = [x for x in template if isinstance(x, dict) and x.get("name") == "default"]
            template = named[0].get("template") if named else None
        if not isinstance(template, str):
            raise InputError(
                f"{self._folder.name} has no chat template. To continue a text, pass --raw."
            )
        return template

    def _render(self, messages: list[dict[str, str]]) -> str:
        """A template is a stranger's code, so it runs in Jinja's sandbox."""
        environment = require_extra("jinja2.sandbox", "generate").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_raise, strftime_now=time.strftime)
        template = self._template()
        given = {"messages": messages, "add_generation_prompt": True, **self._special_tokens()}
        try:
            return str(environment.from_string(template).render(given, tools=None, documents=None))
        except Exception as error:  # it may raise anything
            raise FormatError(f"{self._folder.name}: its chat template fails: {error}") from None


def _to_json(value: Any, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
