"""Times a long run of the Trainer, with its evaluations and saves, alone and under `trainspec watch`.

The two take turns of a few seconds, since a machine's speed drifts by more than watching costs.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

from main import GIB
from workloads import WORKLOADS

SCRIPT = str(Path(__file__).with_name("audited.py"))
TURNS, EVALUATIONS, SAVES = 20, 4, 2
ARGUMENTS = {"eval_strategy": "steps", "prediction_loss_only": True, "disable_tqdm": True}
ARGUMENTS |= {"save_strategy": "steps", "save_only_model": True, "save_total_limit": 1}
ROWS = {"tiny": 4, "gpu": 8, "1.5b": 2}
COLUMNS = ["workload", "alone s", "watched s", "cost", "usual step ms", "watched ms", "GPU GiB", "watched GiB"]


class Run:
    """Its seconds are those of its start, of each turn, and of its end."""

    def __init__(self, workload: str, steps: int, directory: Path, prefix: list[str]) -> None:
        self.steps_in_turn, self.peak = steps // TURNS, 0
        intervals = {"eval_steps": steps // EVALUATIONS, "save_steps": steps // SAVES}
        request = asdict(replace(WORKLOADS[workload], steps=steps, rows=ROWS[workload]))
        request |= {"loop": "trainer", "lora": False, "arguments": ARGUMENTS | intervals, "directory": str(directory)}
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.settimeout(300)
            request |= {"port": server.getsockname()[1], "turn": self.steps_in_turn}
            started = time.perf_counter()
            self._process = subprocess.Popen([*prefix, sys.executable, SCRIPT, json.dumps(request)], stdout=sys.stderr)
            self._connection = server.accept()[0].makefile("rw")
        self._connection.readline()
        self.seconds = [time.perf_counter() - started]

    def take_turn(self) -> None:
        started = time.perf_counter()
        print(file=self._connection, flush=True)
        if peak := self._connection.readline():
            self.peak = int(peak)
        elif self._process.wait():
            sys.exit("the script failed")
        self.seconds.append(time.perf_counter() - started)

    def ordinary_steps(self) -> list[float]:
        """The time of a step in each turn but the first and those that evaluate."""
        turns = (turn for turn in range(2, TURNS) if turn % (TURNS // EVALUATIONS))
        return [self.seconds[turn] / self.steps_in_turn for turn in turns]


def compare(workload: str, options: argparse.Namespace, directory: Path) -> list[str]:
    alone_steps, report = options.alone_steps or options.steps, directory / "report.json"
    watch = [options.trainspec, "watch", f"--out={directory}/watch", f"--json={report}", "--"]
    alone = Run(workload, alone_steps, directory / "alone", [])
    watched = Run(workload, options.steps, directory / "watched", watch)
    for _ in range(TURNS + 1):
        alone.take_turn()
        watched.take_turn()
    for run in (alone, watched):
        print("seconds:", *(f"{each:.2f}" for each in run.seconds), file=sys.stderr)
    whole = sum(alone.seconds) + (options.steps - alone_steps) * statistics.mean(alone.ordinary_steps())
    cells = [f"{whole:.1f}", f"{sum(watched.seconds):.1f}", f"{sum(watched.seconds) / whole - 1:.1%}"]
    cells += [f"{1000 * statistics.median(run.ordinary_steps()):.1f}" for run in (alone, watched)]
    return cells + [f"{run.peak / GIB:.2f}" for run in (alone, watched)]


def steps(text: str) -> int:
    if int(text) <= 0 or int(text) % TURNS:
        raise argparse.ArgumentTypeError(f"it must be a multiple of {TURNS}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=list(ROWS))
    parser.add_argument("--steps", type=steps, default=2000)
    parser.add_argument("--alone-steps", type=steps, help="runs fewer alone, and adds the rest at their mean time")
    parser.add_argument("--trainspec", default="trainspec", help="the binary")
    options = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for name in options.workloads:
        with tempfile.TemporaryDirectory() as temporary:
            print("|", " | ".join([name, *compare(name, options, Path(temporary))]), "|", flush=True)


if __name__ == "__main__":
    main()
