"""Passes messages between the script and its reference. Tensors arrive on the CPU, unless they cross a bridge."""

from __future__ import annotations

import contextlib
import pickle
import socket
from typing import Any

import torch
from torch import Tensor

from ..raw import as_bytes, memory_of
from . import bridge

_DONE = b"."


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._file = connection, connection.makefile("rwb")
        self.bridge: Tensor | None = None

    def send(self, message: Any) -> None:
        tensors: dict[int, Tensor] = {}
        crossing: dict[int, Tensor] = {}
        device = None if self.bridge is None else self.bridge.device

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> Any:
                if not isinstance(value, Tensor):
                    return None
                (crossing if value.device == device else tensors)[id(value)] = value
                return id(value), tuple(value.shape), value.dtype, device if value.device == device else None

        Pickler(self._file).dump(message)
        for tensor in tensors.values():
            if (dense := as_bytes(tensor).cpu()).numel():
                self._file.write(memory_of(dense))
        self._file.flush()
        for load in () if self.bridge is None else bridge.loads(self.bridge, crossing.values()):
            for piece, place in load:
                place.copy_(piece)
            self._hand_over()
            self._await_turn()

    def receive(self) -> Any:
        tensors: dict[int, Tensor] = {}
        crossing: dict[int, Tensor] = {}

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: Any) -> Tensor:
                number, shape, dtype, device = key
                if number not in (known := crossing if device else tensors):
                    known[number] = torch.empty(shape, dtype=dtype, device=device or "cpu")
                return known[number]

        message = Unpickler(self._file).load()
        for tensor in tensors.values():
            if tensor.numel() and self._file.readinto(memory_of(tensor)) < tensor.nbytes:
                raise EOFError
        for load in () if self.bridge is None else bridge.loads(self.bridge, crossing.values()):
            self._await_turn()
            for piece, place in load:
                piece.copy_(place)
            self._hand_over()
        return message

    def close(self) -> None:
        self.bridge = None
        with contextlib.suppress(OSError):  # the other has ended first
            self._connection.shutdown(socket.SHUT_RDWR)

    def _hand_over(self) -> None:
        if self.bridge is not None and self.bridge.is_cuda:
            torch.cuda.current_stream(self.bridge.device).synchronize()
        self._file.write(_DONE)
        self._file.flush()

    def _await_turn(self) -> None:
        if self._file.read(1) != _DONE:
            raise EOFError
