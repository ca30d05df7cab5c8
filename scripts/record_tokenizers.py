"""Record the token ids that Python's tokenizers and tiktoken give, for the Go tests.

    python scripts/record_tokenizers.py

trains the small test tokenizers and records the committed references. To check a larger
corpus, a JSON array of rows whose text values are each encoded:

    python scripts/record_tokenizers.py --corpus rows.json --out /tmp/references.json
    TRAINSPEC_TOKENIZER_REFERENCES=/tmp/references.json go test ./runtime/internal/dataset/tokenizer
"""

import argparse
import base64
import json
import random
import shutil
import unicodedata
from collections.abc import Callable
from pathlib import Path

import tiktoken
from tiktoken._educational import bpe_train
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    models,
    normalizers,
    processors,
    trainers,
)
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

TESTDATA = Path(__file__).parent.parent / "runtime/internal/dataset/tokenizer/testdata"
HUB_MODELS = ["HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2", "EleutherAI/pythia-14m"]
QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3_PATTERN = QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
CHATML_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
VOCAB_SIZE = 520
# Llama 2's tokenizer under the configs for which transformers builds another pipeline.
LLAMA_CLASSES = {"llama2_class": {"legacy": False}, "llama2_legacy": {"legacy": True}}

TEXTS = [
    "",
    " ",
    "The ferry doesn't wait; WE'VE tested it, and they'LL say it's the loop's fault.",
    "1 12 123 1234567 3.14159 -0.5e10 1,000 x86 ٣٤ ²½ Ⅷ ①",
    "a  b   c\t\td \n\n e\r\n\r\nf" + " " * 30 + "g   ",
    "\n  leading, no-break\u00a0and\u3000wide\u2028line\u0085next\u200bzero\x1cfile\x00nul",
    "café cafe\u0301 Ångström A\u030a \u212b ﬁn ſ 'ſ İstanbul ǅ 한글 \u1112\u1161\u11ab",
    "今天的天气很好。龘龘 カタカナ ｶﾀｶﾅ สวัสดี नमस्ते مرحبا",
    "🙂🙂 👩‍👩‍👧 🇳🇴 👍🏽 ❤️!",
    "<|endoftext|><|im_start|>user\nhi <|im_end|>\n<|im_end <|extra_7|>",
    "<s>[INST] hi [/INST] there</s> <s>again</s>x ▁ a▁b <0x41>",
    "<|begin_of_text|>a  <left> b <right>  c word words sword word. <|eot_id|>",
    "def mean(values):\n    return sum(values) / len(values)  # !!!...\n",
    "the" * 40 + "e" * 33,
]

Encoder = Callable[[str], list[int]]


def train(tokenizer: Tokenizer, special: list[str], alphabet: list[str]) -> Tokenizer:
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB_SIZE, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train([str(TESTDATA / "training.txt")], trainer)
    return tokenizer


def byte_level(pattern: str, special: list[str], ignore_merges: bool = False) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = pre.Sequence(
        [pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    train(tokenizer, [], pre.ByteLevel.alphabet()).add_special_tokens(special)
    return tokenizer


def prepend(tokenizer: Tokenizer, bos: str) -> processors.TemplateProcessing:
    return processors.TemplateProcessing(single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))])


def qwen2() -> Tokenizer:
    tokenizer = byte_level(QWEN_PATTERN, CHATML_TOKENS)
    tokenizer.normalizer = normalizers.NFC()
    return tokenizer


def llama3() -> Tokenizer:
    # Without its last merges, some of its tokens are reached only through ignore_merges.
    definition = json.loads(byte_level(LLAMA3_PATTERN, [], ignore_merges=True).to_str())
    del definition["model"]["merges"][-120:]
    tokenizer = Tokenizer.from_str(json.dumps(definition))
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"])
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("word", single_word=True),
        ]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), prepend(tokenizer, "<|begin_of_text|>")])
    return tokenizer


def sentencepiece(byte_fallback: bool, split_words: bool = True) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=byte_fallback))
    tokenizer.pre_tokenizer = pre.Metaspace(split=split_words)
    byte_tokens = [f"<0x{b:02X}>" for b in range(256)] if byte_fallback else []
    definition = json.loads(train(tokenizer, ["<unk>", "<s>", "</s>"], []).to_str())
    vocab = definition["model"]["vocab"]
    for token in [*byte_tokens, "▁▁", "▁▁▁▁"]:
        vocab.setdefault(token, len(vocab))
    definition["model"]["merges"] += [["▁", "▁"], ["▁▁", "▁▁"]]
    definition["pre_tokenizer"] = None
    tokenizer = Tokenizer.from_str(json.dumps(definition))
    tokenizer.post_processor = prepend(tokenizer, "<s>")
    return tokenizer


def llama2() -> Tokenizer:
    tokenizer = sentencepiece(byte_fallback=True)
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_tokens([AddedToken("word", normalized=True)])
    return tokenizer


def mistral() -> Tokenizer:
    tokenizer = sentencepiece(byte_fallback=True)
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


def phrases() -> Tokenizer:
    """Has tokens that span words, and fuses unknown characters."""
    tokenizer = sentencepiece(byte_fallback=False, split_words=False)
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="always", split=False)
    return tokenizer


TRAINED = {make.__name__: make for make in [qwen2, llama3, llama2, mistral, phrases]}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n", encoding="utf-8")


def write_tokenizers() -> None:
    for name, make in TRAINED.items():
        write(TESTDATA / name / "tokenizer.json", make().to_str())
    for name, options in LLAMA_CLASSES.items():
        write(TESTDATA / name / "tokenizer_config.json", json.dumps({"tokenizer_class": "LlamaTokenizer"} | options))
        shutil.copy(TESTDATA / "llama2/tokenizer.json", TESTDATA / name)
    text = (TESTDATA / "training.txt").read_text(encoding="utf-8")
    ranks = bpe_train(text, VOCAB_SIZE, QWEN_PATTERN, visualise=None)
    lines = [f"{base64.b64encode(token).decode()} {rank}" for token, rank in ranks.items()]
    write(TESTDATA / "qwen1" / "qwen.tiktoken", "\n".join(lines))


def qwen1_encoder() -> Encoder:
    lines = (TESTDATA / "qwen1" / "qwen.tiktoken").read_text().splitlines()
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(str.split, lines)}
    special = CHATML_TOKENS + [f"<|extra_{i}|>" for i in range(205)]
    encoding = tiktoken.Encoding(
        "qwen",
        pat_str=QWEN_PATTERN,
        mergeable_ranks=ranks,
        special_tokens={token: i for i, token in enumerate(special, len(ranks))},
    )
    return lambda text: encoding.encode(unicodedata.normalize("NFC", text), allowed_special="all")


def encoders() -> dict[str, Encoder]:
    def encoder(tokenizer: Tokenizer) -> Encoder:
        return lambda text: tokenizer.encode(text).ids

    local = {f"testdata/{n}": encoder(Tokenizer.from_file(str(TESTDATA / n / "tokenizer.json"))) for n in TRAINED}
    hub = {name: encoder(Tokenizer.from_pretrained(name)) for name in HUB_MODELS}
    classes = {f"testdata/{name}": AutoTokenizer.from_pretrained(TESTDATA / name).encode for name in LLAMA_CLASSES}
    return local | classes | {"testdata/qwen1": qwen1_encoder()} | hub


def corpus_texts(path: Path) -> list[str]:
    """The corpus's texts, and as many again spliced at random from the awkward ones."""
    rows = json.loads(path.read_text(encoding="utf-8"))
    texts = [value for row in rows for value in row.values() if isinstance(value, str)]
    rng, awkward = random.Random(0), "".join(TEXTS)

    def fragment() -> str:
        start = rng.randrange(len(awkward))
        return awkward[start : start + rng.randint(1, 20)]

    return texts + ["".join(fragment() for _ in range(8)) for _ in texts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--out", type=Path, default=TESTDATA / "references.json")
    args = parser.parse_args()
    if args.corpus:
        texts = TEXTS + corpus_texts(args.corpus)
    else:
        texts = TEXTS
        write_tokenizers()
    ids = {name: [encode(text) for text in texts] for name, encode in encoders().items()}
    write(args.out, json.dumps({"texts": texts, "ids": ids}, separators=(",", ":")))


if __name__ == "__main__":
    main()
