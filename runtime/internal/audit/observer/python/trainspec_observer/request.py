"""What trainspec asks for. observer.go is the other half."""

from __future__ import annotations

import json
import os
from typing import Any

with open(os.environ["TRAINSPEC_OBSERVER"], encoding="utf-8") as _file:
    _request = json.load(_file)

FORMAT_VERSION: int = _request["format_version"]
DIRECTORY: str = _request["directory"]
STACK_SIGNAL: int = _request["stack_signal"]
# 0 lets the script run to its end.
STOP_AFTER: int = _request["stop_after"]
STOPS_AT_ONCE: bool = _request["stops_at_once"]
# Laps are cut if EPOCHS is above 0, and in a run that resumes such a one.
EPOCHS: int = _request["epochs"]
CUTS_EPOCHS: bool = _request["cuts_epochs"] or EPOCHS > 0
WINDOW: int = _request["window"]
SAMPLE_SIZE: int = _request["sample_size"]
SAVE_TOKENIZER: bool = _request["save_tokenizer"]
PROBES: bool = not _request["skip_probes"]
FAULT: str = _request["fault"]
# The model types that the built-in trainer can replay. There are none if no replay is wanted.
REPLAY_FAMILIES: list[str] = _request["replay_families"] or []
REPLAYS_LAYERS: bool = _request["replays_layers"] and PROBES
REPLAY_DIRECTORY: str = os.path.join(DIRECTORY, "replay")
SKETCH: dict[str, Any] | None = _request["sketch"]
COMPARES: bool = _request["compares"]
NUDGE: float = _request["nudge"]
NUDGE_SEED: int = _request["nudge_seed"]
# Above 0, the run is a real one, of which a window is recorded after every so many steps.
EVERY: int = _request["every"]
