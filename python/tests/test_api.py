import math
import os
import shutil
import subprocess
import sys
from importlib.metadata import requires, version
from pathlib import Path

import pytest

import trainspec

PROGRAM = Path(sys.executable).with_name("trainspec")


def test_run_returns_the_verdicts(suite):
    suite("passes", "echo loss=3; echo loss=1", 'tags = ["quick"]')
    suite("fails", "echo loss=nan")
    suite("crashes", "exit 9")
    report = trainspec.run(Path("specs"))
    assert not report.passed and not report
    assert [case.status for case in report.cases] == ["pass", "fail", "error"]
    passes, fails, _ = report.cases
    assert passes.runs["a"].loss == [3, 1] and passes.runs["a"].grad_norm is None
    assert math.isnan(fails.runs["a"].loss[0])
    assert (fails.diagnostics[0].rule, fails.diagnostics[0].file) == ("nonfinite_loss", "specs/a.hcl")
    assert "FAIL  fails" in report.text
    assert trainspec.run(tags=["quick"], cwd="specs").passed


def test_only_skipped_cases_are_no_pass(suite):
    suite("waits", settings="skip {}")
    assert not trainspec.run("specs").passed


def test_variables_stay_text(suite):
    text = '${x} %{y} "é" \\'
    Path("specs/v.hcl").write_text('variable "words" { type = list(string) }\nvariable "on" { default = false }')
    suite("t", settings='description = var.on ? var.words[0] : ""')
    assert trainspec.run("specs", variables={"words": [text], "on": True}).json["cases"][0]["description"] == text


def test_a_bad_call_raises(suite):
    suite("passes")
    with pytest.raises(trainspec.Error, match="Nothing matched"):
        trainspec.run("specs", filter="other")
    with pytest.raises(trainspec.Error, match='no rule "evalmode"'):
        trainspec.audit(["true"], allow=["evalmode"])
    with pytest.raises(TypeError, match="list of words"):
        trainspec.audit("python train.py")


def test_a_script_that_cannot_be_audited_does_not_pass(pytester):
    report = trainspec.audit(["sleep", "600"], timeout=0.2)
    assert not report.passed and report.cases[0].diagnostics[0].summary == "Timed out"


@pytest.mark.skipif("TRAINSPEC_PYTHON" not in os.environ, reason="TRAINSPEC_PYTHON must name a Python with torch")
def test_only_kept_writes_stay(pytester):
    trainspec.audit(["touch", "kept", "other"], keep_writes=[Path("kept")], hang_timeout=90)
    assert Path("kept").exists() and not Path("other").exists()


def test_audit_finds_the_manuals_bug(pytester):
    shutil.copy(Path(__file__).parents[2] / "docs/examples/audit/train.py", ".")
    (case,) = trainspec.audit(["python", "train.py"], steps=2, device="cpu").cases
    assert [(d.rule, d.file) for d in case.diagnostics if d.severity == "error"] == [("sees_future", "train.py")]
    assert len(case.runs["script"].loss) == 2 and "saved_weights" in case.unchecked


def test_one_version_everywhere(suite):
    suite("passes")
    assert trainspec.run("specs").version == version("trainspec")
    assert subprocess.check_output([PROGRAM, "version"], text=True) == f"trainspec {version('trainspec')}\n"


def test_the_wheel_brings_all_that_training_needs(pytester):
    assert not any("torch" in requirement for requirement in requires("trainspec"))
    bare = {"PATH": "", "TRAINSPEC_CACHE": "cache"}
    subprocess.run([PROGRAM, "init"], env=bare, check=True)
    subprocess.run([PROGRAM, "run", "specs", "--device=cpu", "--filter=loss_falls"], env=bare, check=True)
    assert os.listdir("cache") == ["programs"]
