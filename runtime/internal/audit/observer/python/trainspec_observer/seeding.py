"""Seeds a script that is to be compared with another run of it. A seed that the script sets takes the place of ours."""

from __future__ import annotations

import os
import random
from types import ModuleType

# Ranks that no one seeds draw different numbers, and so do these.
SEED = 1_234_567 + int(os.environ.get("RANK") or 0)


def seed(torch: ModuleType) -> None:
    random.seed(SEED)
    torch.manual_seed(SEED)


def seed_numpy(numpy_random: ModuleType) -> None:
    numpy_random.seed(SEED)
