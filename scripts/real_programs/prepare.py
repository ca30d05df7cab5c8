"""Gives a program its packages, its source and its data, and keeps them for the next run."""

import hashlib
import inspect
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from programs import Checkout, Program

HERE = Path(__file__).resolve().parent


def prepare(program: Program, directory: Path) -> tuple[Path, dict[str, str]]:
    """Returns the directory and the environment variables to run the program with."""
    directory.mkdir(parents=True, exist_ok=True)
    log = directory / "prepare.log"
    log.write_text("")
    # Programs with the same packages share an environment.
    environment = directory.parent / "environments" / digest(program.packages, sys.prefix, metadata.version("torch"))
    build_once(environment, "", lambda: install(program.packages, environment, log))
    variables = {**os.environ, "PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}", **program.variables}
    # trainspec would run that Python in place of the environment's.
    variables.pop("TRAINSPEC_PYTHON", None)

    work = directory / "work"

    def fill_work() -> None:
        if program.source:
            check_out(program.source, work, log)
        for make in program.data:
            code = f"import sys; sys.path.append({str(HERE)!r}); import made_up; made_up.{make.__name__}()"
            run(["python", "-c", code], work, log, variables)
        if program.setup:
            run(shlex.split(program.setup), work, log, variables)

    recipes = [inspect.getsource(make) for make in program.data]
    build_once(work, digest(program.source, recipes, program.setup, environment), fill_work)
    if not program.source:
        shutil.copytree(HERE / "drivers", work / "drivers", dirs_exist_ok=True)
    return work, variables


def install(packages: str, environment: Path, log: Path) -> None:
    """Makes an environment that sees this Python's packages, so that torch is not installed again."""
    run(["uv", "venv", "--python", sys.executable, "."], environment, log)
    site_packages = next(environment.glob("lib/python*/site-packages"))
    (site_packages / "shared.pth").write_text(sysconfig.get_path("purelib") + "\n")

    # uv does not look behind a .pth file. It does prefer the versions that its output file already lists.
    shared = set(subprocess.check_output(["uv", "pip", "freeze", "-q", "--python", sys.executable], text=True).split())
    torch = f"torch=={metadata.version('torch')}"
    (environment / "resolved.txt").write_text("\n".join(pin for pin in shared if "==" in pin))
    (environment / "wanted.txt").write_text("\n".join([*packages.split(), torch]))
    resolve = "uv pip compile --python bin/python --no-header --no-annotate wanted.txt -o resolved.txt"
    run(resolve.split(), environment, log)
    if missing := sorted(set((environment / "resolved.txt").read_text().split()) - shared):
        run(["uv", "pip", "install", "--python", "bin/python", "--no-deps", *missing], environment, log)


def check_out(source: Checkout, work: Path, log: Path) -> None:
    run(["git", "init"], work, log)
    run(["git", "fetch", "--depth=1", f"https://github.com/{source.repository}", source.commit], work, log)
    run(["git", "checkout", source.commit], work, log)


def build_once(directory: Path, recipe: str, build: Callable[[], None]) -> None:
    """Builds the directory afresh, unless a build from the same recipe has finished there."""
    stamp = directory / ".built"
    if stamp.exists() and stamp.read_text() == recipe:
        return
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    build()
    stamp.write_text(recipe)


def run(command: list[str], directory: Path, log: Path, variables: dict[str, str] | None = None) -> None:
    with log.open("a") as output:
        subprocess.run(command, cwd=directory, env=variables, stdout=output, stderr=output, check=True)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
