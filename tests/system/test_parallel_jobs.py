"""Commands of one user that record at once, with no service.

Each job's session must be kept."""

import os
import subprocess
from pathlib import Path

import pytest

from support.daemon import Pmuctl, clean_environment, total
from support.waiting import wait_for


@pytest.fixture
def alone(root, build, tmp_path, monkeypatch):
    if Path("/run/pmud/pmud.sock").exists():
        pytest.skip("this machine runs the pmud service, which the tests leave alone")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return Pmuctl(build / "pmuctl")


def begin(ctl, build, name):
    run = ctl.spawn("run", "--name", name, "--", build / "tests/tools/workload", stdin=subprocess.PIPE)
    print("touch 1", file=run.stdin, flush=True)
    run.stdout.readline()
    return run


def names(ctl):
    return sorted(entry["name"] for entry in ctl.json("list"))


def test_a_run_is_kept_and_can_be_read_while_another_is_under_way(alone, build):
    alone.run("run", "--name", "after", "--", "true")
    with begin(alone, build, "first") as first:
        assert "already a session" in alone.run("run", "--name", "after", "--", "true", status=125).stderr
        alone.run("delete", "after")
        alone.run("run", "--name", "after", "--", build / "tests/tools/workload", "touch", 5000)
        assert total(alone.rows("after"), "page-faults") == pytest.approx(5000, abs=200)
        first.communicate()
    assert first.returncode == 0 and names(alone) == ["after", "first"]


@pytest.mark.parametrize("killed", [False, True])
def test_the_first_job_may_end_before_the_second(alone, build, tmp_path, killed):
    with begin(alone, build, "first") as first, begin(alone, build, "second") as second:
        if killed:
            first.kill()
        first.communicate(timeout=60)
        second.communicate("touch 5000\n")
    assert second.returncode == 0 and total(alone.rows("second"), "page-faults") == pytest.approx(5000, abs=300)
    wait_for(lambda: not (tmp_path / "pmud/pmud.db-private").exists(), "the last pmud to end")


def test_many_jobs_that_start_together_are_all_kept(alone):
    wanted = [f"job{number}" for number in range(8)]
    runs = [alone.spawn("run", "--name", name, "-r", 1 + number, "--", "true") for number, name in enumerate(wanted)]
    assert [(run.communicate()[1].count("\nwall-clock"), run.returncode) for run in runs] == [(1, 0)] * 8
    assert names(alone) == wanted


def test_a_reader_that_hangs_up_costs_no_later_session(alone):
    for _ in range(6):
        reader, writer = os.pipe()
        os.close(reader)
        subprocess.run([*alone.command, "run", "--", "true"], stderr=writer, env=clean_environment())
        os.close(writer)
    assert len(names(alone)) == 6


def test_a_job_in_another_container_waits_for_its_turn(alone, build):
    contained = Pmuctl("unshare", "--pid", "--fork", "--mount-proc", build / "pmuctl")
    with begin(alone, build, "first") as first, contained.spawn("run", "--name", "second", "--", "true") as second:
        assert "waiting for" in second.stderr.readline()
        first.communicate()
        second.communicate()
    assert second.returncode == 0 and names(alone) == ["first", "second"]


def test_a_run_that_cannot_be_kept_fails(alone, tmp_path):
    (tmp_path / "pmud").touch()
    assert "could not be kept" in alone.run("run", "--name", "a", "--", "touch", tmp_path / "ran", status=125).stderr
    assert "will not be kept" in alone.run("run", "--", "true").stderr
    (tmp_path / "pmud").unlink()
    (tmp_path / "pmud/pmud.db").mkdir(parents=True)
    alone.run("run", "--", "touch", tmp_path / "ran", status=125)
    assert not (tmp_path / "ran").exists()
