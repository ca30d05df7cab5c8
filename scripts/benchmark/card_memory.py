"""Measures the memory in use on a GPU, by all processes together."""

import shutil
import subprocess
from typing import Self

QUERY = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=50"]


class CardMemory:
    """After its block, peak is in bytes. It is 0 on a machine without a GPU."""

    peak = 0

    def __enter__(self) -> Self:
        self._query = subprocess.Popen(QUERY, stdout=subprocess.PIPE) if shutil.which(QUERY[0]) else None
        return self

    def __exit__(self, *_: object) -> None:
        if self._query is not None:
            self._query.terminate()
            self.peak = max(map(int, self._query.communicate()[0].split())) << 20
