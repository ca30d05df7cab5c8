"""Passes messages between the script and its reference. Tensors travel as their bytes, and arrive on the CPU."""

from __future__ import annotations

import ctypes
import pickle
import socket
from typing import Any

import torch
from torch import Tensor


def _bytes_of(tensor: Tensor) -> Any:
    return (ctypes.c_char * (tensor.numel() * tensor.element_size())).from_address(tensor.data_ptr())


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._file = connection.makefile("rwb")

    def send(self, message: Any) -> None:
        tensors: dict[int, Tensor] = {}

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> Any:
                if not isinstance(value, Tensor):
                    return None
                tensors[id(value)] = value
                return id(value), tuple(value.shape), value.dtype

        Pickler(self._file).dump(message)
        for tensor in tensors.values():
            dense = tensor.detach().cpu().contiguous()
            if dense.numel():
                self._file.write(_bytes_of(dense))
        self._file.flush()

    def receive(self) -> Any:
        tensors: dict[int, Tensor] = {}

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: Any) -> Tensor:
                return tensors.setdefault(key[0], torch.empty(key[1], dtype=key[2], device="cpu"))

        message = Unpickler(self._file).load()
        for tensor in tensors.values():
            if tensor.numel() and self._file.readinto(_bytes_of(tensor)) < tensor.numel() * tensor.element_size():
                raise EOFError
        return message
