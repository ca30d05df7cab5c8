"""Audits other people's training programs, and fails on a finding that is not known to be true.

    python scripts/real_programs/main.py ./trainspec [PROGRAM...]

Run it with a Python that has torch, which all the programs then share. It needs git, uv and the network.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from prepare import prepare
from programs import PROGRAMS, Program

# Anything else means that the script could not be audited.
AUDITED_STATUSES = (0, 1)


def audit(trainspec: Path, program: Program, directory: Path, epochs: int) -> tuple[str, float, list[str]]:
    """Returns the verdict, the audit's seconds, and its errors and warnings."""
    try:
        work, variables = prepare(program, directory)
    except subprocess.CalledProcessError:
        return "NOT PREPARED", 0, [f"see {directory / 'prepare.log'}"]

    text, report = directory / "report.txt", directory / "report.json"
    command = [str(trainspec), "audit", "--device=cpu", "--timeout=10m", f"--out={directory / 'out'}"]
    if epochs:
        command += [f"--epochs={epochs}", *([f"--resume={program.resume}"] if program.resume else [])]
    command += [f"--json={report}", "--", *shlex.split(program.command)]
    start = time.monotonic()
    with text.open("w") as output:
        status = subprocess.call(
            command, cwd=work, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    seconds = time.monotonic() - start
    # A collector that fails leaves the exit status alone, but its rules go unchecked.
    if status not in AUDITED_STATUSES or "failed to record" in report.read_text():
        return "NOT AUDITED", seconds, [f"see {text}"]

    diagnostics = json.loads(report.read_text())["cases"][0].get("diagnostics") or []
    found = sorted({(d.get("rule", d["summary"]), d["severity"]) for d in diagnostics if d["severity"] != "note"})
    findings = [
        f"{rule} ({severity}, {'true' if rule in program.true_findings else 'NOT KNOWN'})" for rule, severity in found
    ]
    if any(rule not in program.true_findings for rule, _ in found):
        return "UNEXPECTED", seconds, [*findings, f"see {text}"]
    return "ok", seconds, findings


def main() -> int:
    by_name = {program.name: program for program in PROGRAMS}
    caches = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trainspec", type=Path, help="the binary")
    parser.add_argument("names", nargs="*", metavar="program", help=f"any of {', '.join(by_name)}; by default all")
    parser.add_argument(
        "--cache", type=Path, default=caches / "trainspec-real-programs", help="for environments, sources and reports"
    )
    parser.add_argument("--epochs", type=int, default=0, help="carry each through so many, and resume those that can")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in by_name]:
        parser.error(f"no such program: {', '.join(unknown)}")

    failed = False
    for name in arguments.names or by_name:
        program = by_name[name]
        verdict, seconds, findings = audit(
            arguments.trainspec.resolve(), program, arguments.cache.resolve() / name, arguments.epochs
        )
        print(f"{name:24} {program.field:24} {verdict:12} {seconds:4.0f}s  {'; '.join(findings) or '-'}", flush=True)
        failed |= verdict != "ok"
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
