"""Records the special tokens, and the text of each id that occurs, where the script has a tokenizer."""

from __future__ import annotations

import base64
import contextlib
import os
import re
import sys
from typing import Any

from torch import nn

from . import recording, request
from .catalog import Catalog

_TOKENIZERS = ("PreTrainedTokenizerBase", "Encoding", "Tokenizer")
# Byte-level tokenizers spell these bytes as themselves, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + i): byte for i, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


class Vocabulary:
    def __init__(self, catalog: Catalog, table: nn.Embedding | None) -> None:
        tokenizers = [each for kind in _TOKENIZERS for each in catalog.found(kind) if not isinstance(each, nn.Module)]
        # Libraries load a tokenizer several times, and give only the one that they use a pad token.
        self._tokenizer: Any = max(tokenizers, key=lambda each: _special(each, "pad") is not None, default=None)
        self._known: set[int] = set()
        config = next((each.config for model in catalog.models for each in model.modules() if _has_config(each)), None)
        self.end = _first(_special(self._tokenizer, "eos"), _constant("eos"), _special(config, "eos"))
        pad = _first(_special(self._tokenizer, "pad"), _constant("pad"), getattr(table, "padding_idx", None))
        begin = _first(_special(self._tokenizer, "bos"), _constant("bos"), _special(config, "bos"))
        recording.write("vocabulary", {"eos": self.end, "pad": pad, "bos": begin, "user_turn": self._user_turn()})
        if request.SAVE_TOKENIZER and hasattr(self._tokenizer, "save_pretrained"):
            self._save(catalog)

    def _save(self, catalog: Catalog) -> None:
        folder = os.path.join(request.DIRECTORY, f"tokenizer-{os.getpid()}")
        with contextlib.suppress(Exception):  # the audit then says that it has no tokenizer
            self._tokenizer.save_pretrained(folder)
        # TRL's trainers may render with a template of their own.
        for trainer in catalog.found("Trainer"):
            if isinstance(template := vars(trainer).get("chat_template"), str) and os.path.isdir(folder):
                with open(os.path.join(folder, "chat_template.jinja"), "w", encoding="utf-8") as file:
                    file.write(template)

    def add(self, ids: list[int]) -> None:
        new = set(ids) - self._known
        self._known |= new
        if self._tokenizer is None or not new:
            return
        pieces = {}
        for token in new:
            with contextlib.suppress(Exception):  # the id is beyond the tokenizer's
                pieces[token] = base64.b64encode(self._piece(token)).decode()
        recording.write("pieces", {str(token): piece for token, piece in pieces.items() if piece})

    def _piece(self, token: int) -> bytes:
        if hasattr(self._tokenizer, "decode_single_token_bytes"):
            return bytes(self._tokenizer.decode_single_token_bytes(token))
        backend = getattr(self._tokenizer, "backend_tokenizer", self._tokenizer)
        once, twice = (backend.decode([token] * count, skip_special_tokens=False) for count in (1, 2))
        if "\ufffd" not in once:
            return str(twice[len(once) :]).encode()  # the first of a text may lose its leading space
        spelling = backend.id_to_token(token)
        if re.fullmatch("<0x..>", spelling):
            return bytes([int(spelling[3:5], 16)])
        return bytes(_BYTE_OF[character] for character in spelling)

    def _user_turn(self) -> str | None:
        """What the chat template puts between an answer and the next question."""
        turns = zip(("user", "assistant", "user"), ("First question", "First answer", "Second question"))
        try:
            chat = [{"role": role, "content": content} for role, content in turns]
            text = self._tokenizer.apply_chat_template(chat, tokenize=False)
            return str(text.split("First answer")[1].split("Second question")[0])
        except Exception:  # there is no template, or it wants other turns
            return None


def _has_config(module: nn.Module) -> bool:
    return hasattr(vars(module).get("config"), "eos_token_id")


def _special(source: Any, kind: str) -> int | None:
    token = getattr(source, f"{kind}_token_id", None)
    if kind == "eos":
        token = getattr(source, "eot_token", token) if type(source).__name__ == "Encoding" else token
    token = token[0] if isinstance(token, list) and token else token
    return token if type(token) is int and token >= 0 else None


def _constant(kind: str) -> int | None:
    """A script without a tokenizer mostly names its special ids: EOS, pad_id, PAD_TOKEN_ID."""
    pattern = re.compile(f"{kind}(_token)?(_id|_idx|_index)?", re.IGNORECASE)
    names = vars(sys.modules["__main__"])
    return next((value for name, value in names.items() if type(value) is int and pattern.fullmatch(name)), None)


def _first(*tokens: int | None) -> int | None:
    return next((token for token in tokens if token is not None and token >= 0), None)
