"""Samples in a process of its own, as vLLM does."""

import pickle
import subprocess
import sys

import actor
import torch

process = None


def sample(model, *arguments):
    global process
    process = process or subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    pickle.dump((model.state_dict(), arguments), process.stdin)
    process.stdin.flush()
    return pickle.load(process.stdout)


if __name__ == "__main__":
    torch.manual_seed(0)
    model = actor.Actor().to(actor.DEVICE)
    while sys.stdin.buffer.peek():
        weights, arguments = pickle.load(sys.stdin.buffer)
        model.load_state_dict(weights)
        pickle.dump(actor.sample(model, *arguments), sys.stdout.buffer)
        sys.stdout.buffer.flush()
