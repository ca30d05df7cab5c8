"""Made-up data and small random models, in the layouts that the programs read.

Each function runs in a program's own environment and directory, so it imports its packages itself.
"""

import json
import random
from pathlib import Path

WORDS = "the a red blue small old cat dog bird fish house river sees likes finds near under and with every".split()  # noqa: SIM905
random.seed(0)


def sentence() -> str:
    return " ".join(random.choices(WORDS, k=random.randint(4, 14))) + "."


def write(path: str, content: str | bytes) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def write_image(path: str) -> None:
    from PIL import Image

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    # Enlarged noise has shapes that survive cropping and resizing.
    Image.frombytes("RGB", (8, 8), random.randbytes(8 * 8 * 3)).resize((96, 96)).save(path)


def image_classes() -> None:
    for split, count in ("train", 96), ("val", 8):
        for i in range(count):
            write_image(f"data/{split}/class{i % 4}/{i}.jpg")


def captioned_images() -> None:
    captions = {f"data/images/{i}.jpg": sentence() for i in range(64)}
    for path in captions:
        write_image(path)
    write("data/captions.tsv", "filepath\ttitle\n" + "".join(f"{path}\t{text}\n" for path, text in captions.items()))
    rows = [json.dumps({"file_name": Path(path).name, "text": text}) for path, text in captions.items()]
    write("data/images/metadata.jsonl", "\n".join(rows))


def yolo_boxes() -> None:
    for i in range(64):
        write_image(f"data/images/{i}.jpg")
        box = " ".join(f"{random.uniform(0.35, 0.65):.2f}" for _ in range(4))
        write(f"data/labels/{i}.txt", f"{i % 2} {box}\n")
    write("data/boxes.yaml", f"path: {Path('data').resolve()}\ntrain: images\nval: images\nnames: [cat, dog]\n")
    # Ultralytics downloads this font if it is missing, even when it draws nothing.
    write("settings/Ultralytics/Arial.ttf", "")


def instructions() -> None:
    rows = [{"instruction": sentence(), "input": "", "output": sentence()} for _ in range(128)]
    write("data/instructions.json", json.dumps(rows))


def text_shards() -> None:
    import pyarrow
    import pyarrow.parquet

    Path("data/base_data_climbmix").mkdir(parents=True)
    for shard in range(2):
        table = pyarrow.table({"text": [f"{sentence()} {sentence()}" for _ in range(2000)]})
        pyarrow.parquet.write_table(table, f"data/base_data_climbmix/shard_{shard:05d}.parquet")


def titan_files() -> None:
    """torchtitan reads its test data from this place."""
    from tokenizers import ByteLevelBPETokenizer

    texts = [f"{sentence()} {sentence()}" for _ in range(2000)]
    write("tests/assets/c4_test/data.json", "".join(json.dumps({"text": text}) + "\n" for text in texts))
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts, vocab_size=400, special_tokens=["<s>", "</s>"])
    write("tokenizer/tokenizer.json", tokenizer.to_str())
    write("tokenizer/tokenizer_config.json", json.dumps({"bos_token": "<s>", "eos_token": "</s>"}))


def unet_config() -> None:
    config = {
        "_class_name": "UNet2DModel",
        "sample_size": 32,
        "block_out_channels": [32, 64],
        "layers_per_block": 1,
        "down_block_types": ["DownBlock2D", "AttnDownBlock2D"],
        "up_block_types": ["AttnUpBlock2D", "UpBlock2D"],
    }
    write("model/config.json", json.dumps(config))


def stable_diffusion() -> None:
    import diffusers
    import transformers

    letters = "abcdefghijklmnopqrstuvwxyz."
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: i for i, token in enumerate(tokens)}
    transformers.CLIPTokenizer(vocabulary, [], model_max_length=77).save_pretrained("model/tokenizer")
    text = transformers.CLIPTextConfig(
        vocab_size=len(tokens),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        bos_token_id=len(tokens) - 2,
        eos_token_id=len(tokens) - 1,
    )
    transformers.CLIPTextModel(text).save_pretrained("model/text_encoder")
    diffusers.UNet2DConditionModel(
        sample_size=16,
        block_out_channels=(32, 64),
        layers_per_block=1,
        cross_attention_dim=32,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
    ).save_pretrained("model/unet")
    diffusers.AutoencoderKL(
        block_out_channels=(32, 32),
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
    ).save_pretrained("model/vae")
    diffusers.DDPMScheduler().save_pretrained("model/scheduler")


def litgpt_checkpoint() -> None:
    import litgpt
    import torch
    from huggingface_hub import hf_hub_download
    from litgpt.utils import save_config

    for name in "tokenizer.json", "tokenizer_config.json", "generation_config.json":
        hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name, local_dir="model")
    config = litgpt.Config.from_name(
        "SmolLM2-135M-Instruct", n_layer=2, n_embd=48, n_head=6, intermediate_size=96, block_size=256
    )
    save_config(config, Path("model"))
    torch.save(litgpt.GPT(config).state_dict(), "model/lit_model.pth")


def clip_config() -> None:
    vision = {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8}
    text = {"context_length": 32, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2}
    config = {"model_cfg": {"embed_dim": 32, "vision_cfg": vision, "text_cfg": text}}
    write("model/open_clip_config.json", json.dumps(config))
