import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_each_case_is_a_test_with_its_own_verdict(pytester, suite):
    suite("passes", "echo loss=${case.n}", "matrix { n = [0, 1] }")
    suite("fails", "echo loss=3")
    suite("crashes", "echo 'out of <memory>'; exit 9")
    suite("waits", settings='skip { reason = "no card" }')
    result = pytester.runpytest("specs", "-v", "-rs", "--junitxml=junit.xml")
    result.assert_outcomes(passed=2, failed=2, skipped=1)
    result.stdout.fnmatch_lines(["specs/a.hcl::passes[[]n=1] PASSED*", "*last(run.a.loss) is 3", "SKIPPED*no card"])
    cases = {case.get("name"): case for case in ElementTree.parse("junit.xml").iter("testcase")}
    assert "out of <memory>" in cases["crashes"].find("failure").text


def test_choosing_cases(pytester, suite):
    suite("fails", "echo loss=3", 'tags = ["slow", "two words"]')
    suite("passes", "echo loss=${case.n}", "matrix { n = [0, 1] }")
    pytester.makepyfile("def test_python(): pass")
    pytester.runpytest("--strict-markers", "-Werror", "-m", "slow and two_words").assert_outcomes(failed=1)
    pytester.runpytest("-m", "not trainspec").assert_outcomes(passed=1)
    pytester.runpytest("-k", "passes").assert_outcomes(passed=2)
    pytester.runpytest("specs/a.hcl::passes[n=1]").assert_outcomes(passed=1)
    pytester.runpytest("specs", "-x").assert_outcomes(failed=1)
    pytester.runpytest("specs", "--lf").assert_outcomes(failed=1)


def test_a_tag_cannot_excuse_a_failure(pytester, suite):
    suite("fails", "echo loss=3", 'tags = ["xfail", "skip", "_private"]')
    pytester.runpytest("-m", "tag_xfail").assert_outcomes(failed=1)


def test_xdist(pytester, suite):
    suite("some_fail", "echo loss=${case.n}", "matrix { n = [0, 1, 2, 3] }")
    pytester.runpytest_subprocess("-n", "2").assert_outcomes(passed=2, failed=2)


def test_identical_jobs_are_trained_once_across_files(pytester, suite):
    for name in "ab":
        suite(name, "echo >> starts; echo loss=1", file=f"{name}.hcl")
    pytester.runpytest().assert_outcomes(passed=2)
    assert Path("specs/starts").read_text() == "\n"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('test "a" {\n  tgas = []\n}', "*Unknown setting*"),
        ('test "a" {', "*Unclosed*"),
        ('test "good" {}', "*Duplicate*"),
    ],
)
def test_an_invalid_spec_is_a_collection_error(pytester, suite, text, says):
    suite("good")
    Path("specs/b.hcl").write_text(text)
    result = pytester.runpytest()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert "passed" not in result.parseoutcomes()
    result.stdout.fnmatch_lines([says, "*specs/b.hcl:*"])


def test_other_tools_files_start_nothing(pytester, monkeypatch):
    Path("main.tftest.hcl").write_text('test {\n  parallel = true\n}\nrun "plan" {\n}\n')
    Path("image.pkr.hcl").write_text('variable "v" {}\nlocals {}\nsource "docker" "a" {}\n')
    Path("schema.test.hcl").write_text('test "schema" "users" {\n}\n')
    Path(".terraform.lock.hcl").write_bytes(b"\xff\x00")
    monkeypatch.setattr(subprocess, "Popen", None)
    assert pytester.runpytest().ret == pytest.ExitCode.NO_TESTS_COLLECTED


def test_a_project_without_specs_imports_nothing_more(pytester):
    pytester.makepyfile("""
        import sys
        def test_modules():
            assert [name for name in sys.modules if "trainspec" in name] == ["pytest_trainspec"]
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_a_pytest_that_is_too_old_refuses_only_specs(pytester, suite, monkeypatch):
    monkeypatch.setattr(pytest, "__version__", "6.1.2")
    pytester.makepyfile("def test_python(): pass")
    Path("image.pkr.hcl").write_text('variable "v" {}\n')
    pytester.runpytest().assert_outcomes(passed=1)

    suite("passes")
    result = pytester.runpytest()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.fnmatch_lines(["trainspec's specs, such as *.hcl, need pytest 6.2 or later, and this is 6.1.2.*"])
    pytester.runpytest("-p", "no:trainspec").assert_outcomes(passed=1)


def test_a_spec_in_utf16_is_found(pytester, suite):
    suite("passes")
    Path("specs/a.hcl").write_text(Path("specs/a.hcl").read_text(), encoding="utf-16")
    pytester.runpytest().assert_outcomes(passed=1)


def test_secrets_stay_out_of_names(pytester, suite, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "secret-one")
    monkeypatch.setenv("B_TOKEN", "secret-two")
    suite("t", 'echo loss=${case.key == "secret-one" ? 1 : 3}', 'matrix { key = ["secret-one", "secret-two"] }')
    Path("specs").rename("secret-one")
    result = pytester.runpytest("-v")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.no_fnmatch_line("*t[[]key=secret*")


def test_a_case_that_is_edited_away_fails(pytester, suite):
    suite("edited")
    pytester.makeconftest("""
        from pathlib import Path
        def pytest_collection_finish():
            spec = Path("specs/a.hcl")
            spec.write_text(spec.read_text().replace("edited", "renamed"))
    """)
    result = pytester.runpytest("specs/a.hcl")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*The spec has changed*"])


@pytest.mark.parametrize("how", ["KILL", "TERM"])
def test_a_case_that_loses_trainspec_fails_and_the_next_runs(pytester, suite, how):
    suite("lost", f"echo loss=1; kill -{how} $PPID; sleep 600")
    suite("next")
    result = pytester.runpytest("-v")
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["*lost FAILED*", "*trainspec ended with status*"])


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_pytest_stops_the_trainer(pytester, suite, how):
    suite("long", "echo loss=1; echo $$ > new; mv new pid; exec sleep 600")
    # A shell's background jobs ignore SIGINT, and their children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([sys.executable, "-m", "pytest"], stdout=subprocess.PIPE, text=True) as process:
        wait_until(Path("specs/pid").exists)
        os.kill(process.pid, how)
        output, _ = process.communicate()
    assert process.returncode != 0 and "passed" not in output
    wait_until(lambda: not Path("/proc", Path("specs/pid").read_text().strip(), "cwd").exists())


def test_snapshots_and_warnings(pytester, suite):
    suite("kept", settings='snapshot {\nrun = run.a\nmetrics = ["loss"]\n}')
    pytester.runpytest().assert_outcomes(failed=1)
    pytester.runpytest("--trainspec-update", "--trainspec-out=elsewhere").assert_outcomes(passed=1)
    assert Path("elsewhere/specs/kept/a/trainer.log").exists()
    pytester.runpytest().assert_outcomes(passed=1)

    suite("unchecked", "exit 1", 'expect_error { matches = "exit" }')
    result = pytester.runpytest("-k", "unchecked")
    outcomes = result.parseoutcomes()
    assert (outcomes["passed"], outcomes["warnings"], result.ret) == (1, 1, pytest.ExitCode.OK)
    result.stdout.fnmatch_lines(["*SpecWarning*Not checked*"])
