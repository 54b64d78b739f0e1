"""pmuctl compare. Page faults stand in for time, since their number is known."""

import re
import subprocess

import pytest

from support.daemon import clean_environment
from support.simulation import Simulation
from support.terminal import run_on_terminal


@pytest.fixture
def touching(build):
    return lambda pages: f"{build}/tests/tools/workload touch {pages}"


def faults_of(result):
    return [row for row in result["changes"] if row["name"] == "page-faults"]


@pytest.mark.parametrize("pages, status", [(2200, 4), (2000, 0), (2020, 0), (1800, 0)])
def test_it_stops_once_the_gate_is_decided(daemon, touching, pages, status):
    gate = "--fail-above=page-faults=2%"
    result = daemon.json("compare", "--name", "n", "--budget", "100s", gate, touching(2000), touching(pages),
                         status=status)
    [faults] = faults_of(result)
    assert faults["b"] - faults["a"] == pytest.approx(pages - 2000, abs=3)
    assert result["paired"] and result["gate"]["status"] == status
    assert 10 <= result["sides"][0]["samples"] == result["sides"][1]["samples"] < 30
    assert daemon.json("diff", "n-a", "n-b", gate, status=status) == result


def test_the_text_ends_with_what_the_gate_found(daemon, touching):
    gate = ["compare", "--fail-above=page-faults=2%", touching(2000)]
    last = daemon.run(*gate, touching(2020)).stdout.splitlines()[-1]
    assert 0.9 < float(re.fullmatch(r"Passed: page-faults rose by at most (.*)%, and the limit is 2%\.", last)[1]) <= 2
    assert daemon.run(*gate, touching(1800)).stdout.endswith("Passed: page-faults did not rise.\n")
    failed = daemon.run(*gate, touching(2200), status=4)
    assert "Passed" not in failed.stdout and "--against" in failed.stderr


def test_a_limit_on_what_is_not_counted_costs_one_round(daemon, tmp_path):
    result = daemon.run("compare", "--warmup", 0, "--fail-above=task-clok=2%", "printf a >>runs", "true", cwd=tmp_path,
                        status=2)
    assert "did you mean 'task-clock'" in result.stderr and (tmp_path / "runs").read_text() == "a"


def test_without_a_gate_it_finds_a_change_in_time(daemon, build):
    result = daemon.json("compare", *(f"{build}/tests/tools/workload spin {ms}" for ms in (5, 20)))
    assert re.match("Changed: (task|wall)-clock rose", result["verdict"]) and result["gate"] is None


def test_the_budget_ends_what_cannot_be_decided(daemon):
    result = daemon.run("compare", "--budget", "500ms", "--fail-above=wall-clock=0%", "--fail-below=wall-clock=0%",
                        "--warmup", 0, "sleep 0.1", "sleep 0.1", status=3)
    assert re.search(r"\), [12] runs?\b", result.stdout) and "five or more rounds" in result.stderr


def test_each_round_has_each_command_once_in_a_random_order(daemon, tmp_path):
    commands = [f"printf {letter} >>order" for letter in "abc"]
    prepares = [f"--prepare=printf {letter} >>order" for letter in "ABC"]
    daemon.run("compare", "-r", 20, *prepares, *commands, cwd=tmp_path)
    order = (tmp_path / "order").read_text()
    assert order[::2] == order[1::2].upper()
    rounds = re.findall("...", order[1::2])
    assert len(rounds) == 21 and {"".join(sorted(each)) for each in rounds} == {"abc"} and len(set(rounds)) >= 3


def test_drift_is_not_taken_for_change(daemon, touching, tmp_path):
    """Each run does more than the last."""
    growing = f"echo >>{tmp_path}/runs; exec {touching(f'$((2000 + 20 * $(wc -l <{tmp_path}/runs)))')}"
    [faults] = faults_of(daemon.json("compare", "-r", 15, growing, growing))
    assert abs(faults["change_percent"]) < 1


def test_more_commands_are_each_compared_with_the_first(daemon, touching):
    result = daemon.json("compare", "--fail-above=page-faults=2%", *map(touching, (2000, 2000, 3000)), status=4)
    assert [(row["side"], round(row["b"] - row["a"], -1)) for row in faults_of(result)] == [(1, 0), (2, 1000)]
    [finding] = result["gate"]["findings"]
    assert "C's page-faults rose" in finding and "C against A. Changed" in result["verdict"]


def test_every_run_gets_the_input_and_its_output_is_hidden(daemon):
    commands = ["grep -x text", "grep -c text >&2"]
    hidden = daemon.run("compare", "-r", 5, *commands, input="text\n")
    assert "\ntext\n" not in hidden.stdout and "1\n1\n" not in hidden.stderr
    shown = daemon.run("compare", "-r", 5, "--show-output", *commands, input="text\n").stderr.splitlines()
    assert shown.count("text") == shown.count("1") == 6


@pytest.mark.parametrize("options, command, said", [
    ([], "echo broken >&2; exit 2", "a warm-up run exited with 2"),
    (["--warmup", 0], "echo broken >&2; mkdir once", "run 2 exited with 1"),
    (["--allow-failure"], "echo broken >&2; kill -SEGV $$", "was killed by SIGSEGV"),
    (["--timeout", "1s", "--fail-above=page-faults=900%"], "echo broken >&2; sleep 60", "timeout of 1s"),
])
def test_a_command_that_fails_ends_it_with_no_verdict(daemon, tmp_path, options, command, said):
    result = daemon.run("compare", *options, "true", command, cwd=tmp_path, status=3)
    assert "Cannot tell" in result.stdout and said in result.stdout and "broken" in result.stderr


def test_bad_usage_runs_nothing(daemon, tmp_path):
    for arguments in ([], [" "], ["true", "--fail-above=x"], ["true", "-r", 3, "--budget", "1s"],
                      ["true", "true", "--prepare=:", "--prepare=:"], ["true", "--replace"], ["true", "-e", "nope"]):
        daemon.run("compare", "touch ran", *arguments, cwd=tmp_path, status=2)
    assert not (tmp_path / "ran").exists() and daemon.json("list") == []


def test_a_command_is_shown_as_text(daemon):
    for form in ([], ["--markdown"], ["--json"]):
        result = daemon.run("compare", *form, "true", "printf '\x1b[5mzebra' >&2; false", status=3)
        assert "zebra" in result.stdout and "zebra" in result.stderr and "\x1b" not in result.stdout + result.stderr


def test_it_shows_progress_on_a_terminal(daemon):
    assert "round 1 of 5" in run_on_terminal([*daemon.command, "compare", "-r", 5, "true", "true"])


def test_it_counts_top_down_where_the_machine_has_it(root, start_daemon, tmp_path):
    daemon = start_daemon(sim=Simulation(tmp_path, "sapphirerapids"))
    names = {row["name"] for row in daemon.json("compare", "-r", 5, "true", "true")["changes"]}
    assert {"instructions", "ipc", "backend_bound", "retiring"} <= names


def test_the_manuals_recipe_for_ci_works_as_pasted(root, source, build, tmp_path):
    """With no service, in a repository whose last commit makes its benchmark slower."""
    section = (source / "docs/guides/regression.md").read_text().split("## A gate in CI")[1]
    recipe = re.search(r"(?:^    .*\n)+", section, re.MULTILINE)[0]
    project = tmp_path / "project"
    project.mkdir()
    (project / "Makefile").write_text("bench: bench.sh\n\tinstall bench.sh bench\n")
    environment = clean_environment() | {"PATH": f"{build}:/usr/bin:/bin", "HOME": str(tmp_path)}

    def shell(script):
        return subprocess.run(["sh", "-ec", script], cwd=project, env=environment, capture_output=True, text=True)

    def commit(milliseconds):
        (project / "bench.sh").write_text(f"#!/bin/sh\nexec {build}/tests/tools/workload spin {milliseconds}\n")
        assert shell("git init -q; git add Makefile bench.sh; "
                     "git -c user.name=a -c user.email=a@example.org commit -qm a").returncode == 0

    commit(10)
    shell("git update-ref refs/remotes/origin/main HEAD")
    for milliseconds, status, said in ((20, 4, "regression: task-clock"), (5, 0, "Gate: passed")):
        commit(milliseconds)
        result = shell(recipe)
        assert result.returncode == status, result.stderr
        assert said in (project / "bench.md").read_text()
