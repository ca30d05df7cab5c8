"""Times a cold suite with --jobs against one case at a time, and compares their verdicts and losses."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import Json


def processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def run_cold(options: argparse.Namespace, jobs: int) -> tuple[float, list[Json]]:
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "report.json")
        command = [options.trainspec, "run", *options.specs, "--device", options.device, "--jobs", str(jobs)]
        # XLA_FLAGS is part of the compile cache's key, so a new, harmless flag makes it cold.
        cold = {"XLA_FLAGS": f"--xla_dump_hlo_module_re={Path(directory).name}", "CUDA_CACHE_PATH": directory}
        started, before = time.perf_counter(), processor_seconds()
        done = subprocess.run(
            [*command, "--json", str(report), "--out", f"{directory}/out"],
            env=os.environ | cold,
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - started
        if done.returncode != 0:
            sys.exit(f"{command} failed:\n{done.stdout[-3000:]}{done.stderr}")
        print(f"--jobs {jobs}: {seconds:.1f} s, {(processor_seconds() - before) / seconds:.1f} cores busy", flush=True)
        return seconds, json.loads(report.read_text())["cases"]


def outcome(case: Json) -> list[object]:
    return [case["name"], case["status"], {name: run.get("loss") for name, run in case["runs"].items()}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--trainspec", default="trainspec", help="the binary")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    ratios = []
    for _ in range(options.rounds):  # the two take turns, so that a busy machine slows both
        together, cases = run_cold(options, options.jobs)
        alone, expected = run_cold(options, 1)
        same = sum(outcome(a) == outcome(b) for a, b in zip(cases, expected, strict=True))
        print(f"{same} of {len(cases)} cases have the same losses to the bit", flush=True)
        ratios.append(together / alone)
    print(f"median ratio {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
