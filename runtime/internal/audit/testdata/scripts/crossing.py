"""Sends tensors of every layout over a bridge that is smaller than they are, with the CPU in a GPU's place."""

import socket
import threading

import torch
from trainspec_observer.layers.channel import Channel

sender, receiver = map(Channel, socket.socketpair())
sender.bridge = receiver.bridge = torch.empty(101, dtype=torch.uint8)
matrix = torch.randn(33, 7)
sent = [matrix, matrix, matrix.T, matrix[:1, 3], matrix[0, 0], matrix[:0], matrix > 0, matrix.bfloat16()[::2]]
threading.Thread(target=lambda: [sender.send(each) for each in (sent, "next")], daemon=True).start()
received = receiver.receive()
assert all(a.dtype == b.dtype and a.equal(b) for a, b in zip(sent, received, strict=True))
assert received[0] is received[1], "tied weights must stay tied"
assert receiver.receive() == "next"
