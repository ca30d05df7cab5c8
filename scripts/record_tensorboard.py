"""Record an event file from PyTorch's writer for the Go reader's test, or print a directory's scalars.

python scripts/record_tensorboard.py         # record
python scripts/record_tensorboard.py DIR     # print what TensorBoard's own reader finds in DIR
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.util.tensor_util import make_tensor_proto
from torch.utils.tensorboard import SummaryWriter

TESTDATA = Path(__file__).parent.parent / "runtime/internal/formats/tensorboard/testdata"


def record() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        with SummaryWriter(scratch) as writer:
            writer.add_scalar("train/loss", 2.5, 1)
            writer.add_scalar("zero", 0.0, 0)
            writer.add_text("args", "not a number", 1)
            writer.add_histogram("weights", np.arange(3), 1, bins=2)
            writer.add_scalar("float", 0.25, 2, new_style=True)
            writer.add_scalar("double", 0.1, 3, new_style=True, double_precision=True)
            raw = make_tensor_proto(np.zeros(2, np.float32))
            raw.tensor_shape.Clear()
            raw.tensor_content = np.float32(0.75).tobytes()  # as TensorFlow's eager writer stores it
            tensors = {"raw": raw, "int": make_tensor_proto(np.int64(-7)), "vector": make_tensor_proto([1.0, 2.0])}
            values = [Summary.Value(tag=tag, tensor=tensor) for tag, tensor in tensors.items()]
            writer.file_writer.add_summary(scalar_pb("tensorflow", 1.5), 4)
            writer.file_writer.add_summary(Summary(value=values), 300)
        shutil.copy(next(Path(scratch).iterdir()), TESTDATA / "pytorch.tfevents")


def show(directory: str) -> None:
    events = EventAccumulator(directory).Reload()
    for tag in events.Tags()["scalars"]:
        for event in events.Scalars(tag):
            print(tag, event.step, event.value)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        show(sys.argv[1])
    else:
        record()
