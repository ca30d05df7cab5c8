"""Times a long run of the Trainer, with its evaluations and saves, alone and under `trainspec watch`."""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from main import GIB, measure
from workloads import WORKLOADS, Json

SCRIPT = str(Path(__file__).with_name("audited.py"))
ARGUMENTS = {"eval_strategy": "steps", "prediction_loss_only": True, "disable_tqdm": True}
ARGUMENTS |= {"save_strategy": "steps", "save_only_model": True, "save_total_limit": 1}
ROWS = {"tiny": 4, "gpu": 8, "1.5b": 2}
COLUMNS = [
    "workload",
    "way",
    "whole process s",
    "median step ms",
    "s beyond the median steps",
    "s outside the steps",
    "device GiB",
]


def run(request: Json, trainspec: str | None) -> list[str]:
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        report = directory / "report.json"
        command = [sys.executable, SCRIPT, json.dumps(request | {"directory": temporary})]
        if trainspec:
            command = [
                trainspec,
                "watch",
                f"--out={directory}/watch",
                f"--json={report}",
                f"--every={request['steps'] // 2}",
                "--",
                *command,
            ]
        seconds = measure(command, directory / "log")["seconds"]
        if trainspec:
            case = json.loads(report.read_text())["cases"][0]
            print(case["audits"][0]["seen"][-1], case["diagnostics"], case.get("notes"), file=sys.stderr)
        steps = [end - start for start, end in itertools.pairwise(json.loads((directory / "times").read_text()))]
        median, peak = statistics.median(steps), int((directory / "peak").read_text())
        slowest = sorted(enumerate(steps, 1), key=lambda each: -each[1])[:20]
        print("slowest steps:", ", ".join(f"{step}: {time:.2f}" for step, time in sorted(slowest)), file=sys.stderr)
        beyond, outside = sum(steps) - median * len(steps), seconds - sum(steps)
        return [f"{seconds:.1f}", f"{1000 * median:.2f}", f"{beyond:.1f}", f"{outside:.1f}", f"{peak / GIB:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=list(ROWS))
    parser.add_argument("--steps", type=int, default=2000, help="fewer get the same checks, closer together")
    parser.add_argument("--trainspec", default="trainspec", help="the binary")
    options = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for name in options.workloads:
        intervals = {"eval_steps": options.steps // 4, "save_steps": options.steps // 2}
        request = asdict(replace(WORKLOADS[name], steps=options.steps, rows=ROWS[name]))
        request |= {"loop": "trainer", "lora": False, "replay": True, "arguments": ARGUMENTS | intervals}
        for way, trainspec in (("watched", options.trainspec), ("alone", None)):
            print("|", " | ".join([name, way, *run(request, trainspec)]), "|", flush=True)


if __name__ == "__main__":
    main()
