"""Times a script's whole process with and without `trainspec audit`, and prints its memory and its recording's size."""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from card_memory import CardMemory
from main import GIB, measure
from workloads import WORKLOADS, Json

SCRIPT = str(Path(__file__).with_name("audited.py"))
COLUMNS = ["workload", "loop", "unwatched s", "audited s", "ratio", "GPU GiB", "audited GiB", "recording MB"]


def run_both(request: Json, options: argparse.Namespace) -> Json:
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        report = directory / "report.json"
        script = [sys.executable, SCRIPT, json.dumps(request | {"directory": temporary})]
        audit = [options.trainspec, "audit", f"--out={directory}/audit", f"--json={report}", "--"]
        figures = {}
        for way, command in (("unwatched", script), ("audited", audit + script)):
            with CardMemory() as memory:
                figures[way] = measure(command, directory / "log")["seconds"]
            figures[f"{way}_peak"] = memory.peak
        found = json.loads(report.read_text())["cases"][0]["audits"][0]
        print(figures, *(each for each in found["seen"] if "replay" in each), found["unchecked"], file=sys.stderr)
        return figures | {"recorded": sum(file.stat().st_size for file in directory.glob("audit/**/*.jsonl"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=["cpu", "gpu", "1.5b", "7b-lora"])
    parser.add_argument("--loops", nargs="+", default=["trainer", "plain"], choices=["trainer", "plain"])
    parser.add_argument("--trainspec", default="trainspec", help="the binary")
    parser.add_argument("--rounds", type=int, default=1, help="how many runs each median is taken over")
    options = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for name in options.workloads:
        for loop in options.loops:
            request = asdict(replace(WORKLOADS[name], steps=4)) | {"loop": loop, "lora": name == "7b-lora"}
            rounds = [run_both(request, options) for _ in range(options.rounds)]
            m = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
            cells = [f"{m['unwatched']:.1f}", f"{m['audited']:.1f}", f"{m['audited'] / m['unwatched']:.2f}"]
            cells += [f"{m[key] / GIB:.2f}" for key in ("unwatched_peak", "audited_peak")]
            cells += [f"{m['recorded'] / 1e6:.1f}"]
            print("|", " | ".join([name, loop, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
