"""Records the special tokens, and the text of each id that occurs, where the script has a tokenizer."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import Any

from torch import Tensor, nn

from .. import heap, recording, records, request
from ..backward import Pass
from ..forward import ids_among_arguments
from ..script import Collector
from ..tokens.reading import Tokens

_READABLE = ("PreTrainedTokenizerBase", "Encoding", "Tokenizer", "SentencePieceProcessor")
_MEDIA = ("image", "video", "audio")
_BYTE = re.compile("<0x..>")
# Byte-level tokenizers spell these bytes as themselves, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + i): byte for i, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


class Vocabulary(Collector):
    name = "vocabulary"
    _tokenizer: Any = None
    _is_learned = False

    def before_pass(self, current: Pass) -> None:
        tables = [each.table for each in self.script.forward.lookups.values()]
        if not self._is_learned and (tables or any(ids_among_arguments(call) is not None for call in current.calls)):
            self._is_learned = True
            self._learn(tables[0] if tables else None)

    def _learn(self, table: nn.Embedding | None) -> None:
        catalog = self.catalog
        tokenizers = catalog.tokenizers()
        # Libraries load a tokenizer several times, and give only the one that they use a pad token.
        readable = [
            each for each in tokenizers if heap.derives_from(type(each), *_READABLE) and not _wraps_another(each)
        ]
        self._tokenizer = max(readable, key=lambda each: _special(each, "pad") is not None, default=None)
        wrappers = sorted(
            (each for each in tokenizers if _wraps_another(each)), key=lambda each: not hasattr(each, "max_seq_len")
        )
        self._known: set[int] = set()
        config = next((each.config for model in catalog.models for each in model.modules() if _has_config(each)), None)
        own_end = _first(*(_special(each, "eos") for each in (*wrappers, self._tokenizer)), _constant("eos"))
        end = _first(own_end, _special(config, "eos"))
        pad = _first(_special(self._tokenizer, "pad"), _constant("pad"), getattr(table, "padding_idx", None))
        begin = _first(_special(self._tokenizer, "bos"), _constant("bos"), _special(config, "bos"))
        mask = _first(_special(self._tokenizer, "mask"), _constant("mask"))
        recording.write(
            records.Vocabulary(
                end, own_end is not None, pad, begin, mask, _placeholders(catalog.models), self._chat_markers()
            )
        )
        self.script.pad_token = pad
        self.script.end_token = self.script.fault.end_token = end
        if request.SAVE_TOKENIZER and hasattr(self._tokenizer, "save_pretrained"):
            self._save()

    def _save(self) -> None:
        folder = os.path.join(request.DIRECTORY, f"tokenizer-{os.getpid()}")
        with contextlib.suppress(Exception):  # the audit then says that it has no tokenizer
            self._tokenizer.save_pretrained(folder)
        # TRL's trainers may render with a template of their own.
        for trainer in self.catalog.found("Trainer"):
            if isinstance(template := vars(trainer).get("chat_template"), str) and os.path.isdir(folder):
                with open(os.path.join(folder, "chat_template.jinja"), "w", encoding="utf-8") as file:
                    file.write(template)

    def tokens_read(self, pass_number: int, tokens: Tokens, loss: Tensor | None) -> None:
        if self._tokenizer is None:
            return
        new = {*tokens.ids.unique().tolist(), *tokens.fit.targets.clamp(min=0).unique().tolist()} - self._known
        self._known |= new
        pieces = {}
        for token in new:
            with contextlib.suppress(Exception):  # the id is beyond the tokenizer's
                pieces[token] = self._piece(token)
        recording.write(records.Pieces({token: piece for token, piece in pieces.items() if piece}))

    def _piece(self, token: int) -> bytes:
        if hasattr(self._tokenizer, "decode_single_token_bytes"):
            return bytes(self._tokenizer.decode_single_token_bytes(token))
        if hasattr(self._tokenizer, "id_to_piece"):
            return _of_sentence_piece(self._tokenizer.id_to_piece(token))
        backend = getattr(self._tokenizer, "backend_tokenizer", self._tokenizer)
        once, twice = (backend.decode([token] * count, skip_special_tokens=False) for count in (1, 2))
        if "\ufffd" not in once:
            return str(twice[len(once) :]).encode()  # the first of a text may lose its leading space
        spelling = backend.id_to_token(token)
        return (
            _of_sentence_piece(spelling)
            if _BYTE.fullmatch(spelling)
            else bytes(_BYTE_OF[character] for character in spelling)
        )

    def _chat_markers(self) -> records.ChatMarkers | None:
        """Renders a chat, and reads what the template puts between its turns."""
        roles, texts = ("user", "assistant") * 2, ("First question", "First answer", "Second question", "Second answer")
        try:
            chat = [{"role": role, "content": content} for role, content in zip(roles, texts)]
            rendered = str(self._tokenizer.apply_chat_template(chat, tokenize=False))
            start, answer, question, _, end = re.split("|".join(texts), rendered)
            return records.ChatMarkers(start, answer, question, end)
        except Exception:  # there is no template, or it wants other turns
            return None


def _of_sentence_piece(spelling: str) -> bytes:
    return bytes([int(spelling[3:5], 16)]) if _BYTE.fullmatch(spelling) else spelling.replace("\u2581", " ").encode()


def _wraps_another(tokenizer: Any) -> bool:
    return type(tokenizer).__module__.startswith(("litgpt.", "torchtitan.", "torchtune."))


def _placeholders(models: list[nn.Module]) -> dict[int, str]:
    """The tokens whose embeddings a model replaces by those of an image, or the like."""
    configs = [
        vars(each).get("config") for model in models for each in (model, *model.children(), *list(model.modules())[:8])
    ]
    named = [
        (getattr(config, f"{kind}_token_{suffix}", None), kind)
        for config in configs
        for kind in _MEDIA
        for suffix in ("id", "index")
    ]
    return {token: kind for token, kind in named if type(token) is int and token >= 0}


def _has_config(module: nn.Module) -> bool:
    return hasattr(vars(module).get("config"), "eos_token_id")


def _special(source: Any, kind: str) -> int | None:
    token = getattr(source, f"{kind}_token_id", getattr(source, f"{kind}_id", None))
    token = token() if callable(token) else token  # SentencePiece's
    if kind == "eos" and "<|endoftext|>" in getattr(source, "special_tokens_set", ()):  # tiktoken's
        token = source.eot_token
    token = token[0] if isinstance(token, list) and token else token
    return token if type(token) is int and token >= 0 else None


def _constant(kind: str) -> int | None:
    """A script without a tokenizer mostly names its special ids: EOS, pad_id, PAD_TOKEN_ID."""
    pattern = re.compile(f"{kind}(_token)?(_id|_idx|_index)?", re.IGNORECASE)
    names = vars(sys.modules["__main__"])
    return next((value for name, value in names.items() if type(value) is int and pattern.fullmatch(name)), None)


def _first(*tokens: int | None) -> int | None:
    return next((token for token in tokens if token is not None and token >= 0), None)
