"""Times the audit of one command under two builds of trainspec, which take turns."""

import argparse
import statistics
import subprocess
import tempfile
import time


def time_audit(trainspec: str, command: list[str]) -> float:
    with tempfile.TemporaryDirectory() as directory:
        started = time.monotonic()
        audit = subprocess.run(
            [trainspec, "audit", "--", *command], cwd=directory, stdin=subprocess.DEVNULL, capture_output=True
        )
        if audit.returncode not in (0, 1):
            raise SystemExit(audit.stdout.decode())
        return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("baseline", help="a binary")
    parser.add_argument("candidate", help="another")
    parser.add_argument("command", nargs="+", help="it runs in an empty directory, so its paths must be absolute")
    options = parser.parse_args()
    builds = [options.baseline, options.candidate]
    rounds = []
    for number in range(options.rounds + 1):
        seconds = {build: time_audit(build, options.command) for build in (builds if number % 2 else builds[::-1])}
        rounds.append([seconds[build] for build in builds])
    del rounds[0]  # it fills the caches
    for column, build in enumerate(builds):
        print(f"{build}: {statistics.median(each[column] for each in rounds):.2f} s")
    low, median, high = statistics.quantiles((new / old for old, new in rounds), n=4)
    print(f"ratio: {median:.2f}, with half of the rounds from {low:.2f} to {high:.2f}")


if __name__ == "__main__":
    main()
