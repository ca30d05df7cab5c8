"""Spares the probes cuDNN's attention, which takes up to a second to compile for each new shape."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from torch.backends import cuda

_is_spared = False


@contextlib.contextmanager
def without_cudnn() -> Iterator[None]:
    """It does nothing unless the script has left the choice of a kernel to PyTorch."""
    global _is_spared
    may_choose = hasattr(cuda, "cudnn_sdp_enabled") and cuda.flash_sdp_enabled() and cuda.mem_efficient_sdp_enabled()
    _is_spared = bool(may_choose and cuda.cudnn_sdp_enabled())
    with _cudnn(enabled=False):
        yield
    _is_spared = False


def as_in_training() -> contextlib.AbstractContextManager[None]:
    """Undoes that, for a probe that tries the kernel itself."""
    return _cudnn(enabled=True)


@contextlib.contextmanager
def _cudnn(enabled: bool) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        if _is_spared:
            restore.callback(cuda.enable_cudnn_sdp, not enabled)
            cuda.enable_cudnn_sdp(enabled)
        yield
