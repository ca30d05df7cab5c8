"""Times the audit of one command in two ways, which take turns: under two builds, or with other flags."""

import argparse
import shlex
import statistics
import subprocess
import tempfile
import time


def time_audit(way: str, command: list[str]) -> float:
    trainspec, *flags = shlex.split(way)
    with tempfile.TemporaryDirectory() as directory:
        started = time.monotonic()
        audit = subprocess.run(
            [trainspec, "audit", *flags, "--", *command], cwd=directory, stdin=subprocess.DEVNULL, capture_output=True
        )
        if audit.returncode not in (0, 1):
            raise SystemExit(audit.stdout.decode())
        return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("baseline", help="a binary, and any flags of the audit")
    parser.add_argument("candidate", help="another")
    parser.add_argument("command", nargs="+", help="it runs in an empty directory, so its paths must be absolute")
    options = parser.parse_args()
    ways = [options.baseline, options.candidate]
    rounds = []
    for number in range(options.rounds + 1):
        seconds = {way: time_audit(way, options.command) for way in (ways if number % 2 else ways[::-1])}
        rounds.append([seconds[way] for way in ways])
    del rounds[0]  # it fills the caches
    for column, way in enumerate(ways):
        print(f"{way}: {statistics.median(each[column] for each in rounds):.2f} s")
    low, median, high = statistics.quantiles((new / old for old, new in rounds), n=4)
    print(f"ratio: {median:.2f}, with half of the rounds from {low:.2f} to {high:.2f}")


if __name__ == "__main__":
    main()
