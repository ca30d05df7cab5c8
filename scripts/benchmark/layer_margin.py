"""Shows how near right runs of pretrained models come to an alarm of the replay by layers.

    python scripts/benchmark/layer_margin.py [--seeds N] [MODEL...]

It calls the observer's replay directly, since a whole audit for each seed would take hours.
"""

import argparse
import atexit
import importlib
import json
import os
import random
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

ROOT = Path(__file__).resolve().parents[2]
OBSERVER = ROOT / "runtime/internal/audit/observer/python"
MODELS = {
    "HuggingFaceTB/SmolLM2-135M": "AutoModelForCausalLM",
    "openai-community/gpt2": "AutoModelForCausalLM",
    "EleutherAI/pythia-14m": "AutoModelForCausalLM",
    "google-bert/bert-base-uncased": "AutoModelForMaskedLM",
    "google-t5/t5-small": "AutoModelForSeq2SeqLM",
    "facebook/dinov2-small": "AutoModel",
}
# As in the audit's facts/layers.go.
NOISIEST_FLOOR = 0.1


def make_batch(name: str, seed: int) -> dict[str, torch.Tensor]:
    """A passage of the manual, or an image of enlarged noise."""
    torch.manual_seed(seed)
    if "dinov2" in name:
        return {"pixel_values": torch.nn.functional.interpolate(torch.randn(1, 3, 14, 14), 112, mode="bilinear")}
    words = (ROOT / "docs/checks.md").read_text().split()
    text = " ".join(words[random.Random(seed).randrange(len(words) - 200) :][:200])
    ids = torch.tensor([transformers.AutoTokenizer.from_pretrained(name)(text).input_ids[:64]])
    return {"input_ids": ids, "labels": ids}


def start_observer(directory: str) -> Any:
    keys = re.findall(r'_request\["(\w+)"\]', (OBSERVER / "trainspec_observer/request.py").read_text())
    request = Path(directory, "request.json")
    request.write_text(json.dumps(dict.fromkeys(keys, 0) | {"directory": directory, "fault": ""}))
    os.environ["TRAINSPEC_OBSERVER"] = str(request)
    sys.path.append(str(OBSERVER))
    hooks = importlib.import_module("trainspec_observer.hooks")
    hooks.install()
    atexit.unregister(hooks._finish)
    hooks._watcher.script.collect_with([])
    return hooks._watcher.script


def worst_floors(layers: Any, model: Any, batch: dict[str, torch.Tensor], autocast: bool) -> float:
    from trainspec_observer.forward import Call
    from trainspec_observer.layers.shortening import own_call

    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        call = Call.of(model, (), batch, model.modules())
    units = layers._replay(model, call, own_call(model, call)).units
    if left_out := [unit.name for unit in units if unit.is_layer and unit.unchecked]:
        sys.exit(f"these layers were not compared: {left_out}")
    decisive = [each for unit in units for each in unit.distances if not each.kind.startswith("inner")]
    return float(max(each.distance / each.floor for each in decisive if each.floor <= NOISIEST_FLOOR))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        script = start_observer(directory)
        from trainspec_observer.access import Access
        from trainspec_observer.layers.collector import Layers

        layers = Layers(script)
        layers.model = Access(is_first=True)
        layers.notify([])
        for name in arguments.models:
            for way, dtype in ("autocast", torch.float32), ("weights", torch.bfloat16):
                model = getattr(transformers, MODELS[name]).from_pretrained(name, dtype=dtype).train()
                batches = (make_batch(name, seed) for seed in range(arguments.seeds))
                floors = sorted(worst_floors(layers, model, batch, way == "autocast") for batch in batches)
                print(f"{name}, bf16 {way}: median {floors[len(floors) // 2]:.2f}, worst {floors[-1]:.2f}", flush=True)


if __name__ == "__main__":
    main()
