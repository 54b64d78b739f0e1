"""`live` on the real kernel."""

import datetime
import json
import signal

from support.daemon import Pmuctl, clean_environment
from support.terminal import run_on_terminal

FAST = ("-I", "50ms")


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def live(pmuctl, *arguments):
    return parse(pmuctl.run("live", "--json", *arguments).stdout)


def test_with_no_session_it_shows_the_machine_and_leaves_nothing(daemon):
    rows = live(daemon, "--count", 3, *FAST, "-e", "context-switches")
    assert [(row["scope"], row["name"], row["quality"]) for row in rows] == 3 * [
        ("system", "context-switches", "exact")]
    assert {row["scope"] for row in live(daemon, "--count", 1, *FAST, "--by", "cpu")} == {"cpu"}
    assert daemon.json("list") == []


def test_with_no_service_it_counts_by_itself(root, build, tmp_path):
    assert live(Pmuctl(build / "pmuctl", "--db", tmp_path / "none.db"), "--count", 1, *FAST)


def test_with_no_session_it_counts_the_cgroups_that_it_is_asked_for(daemon, cgroup):
    rows = live(daemon, "--count", 1, "--cgroup", cgroup.path, "-e", "page-faults")
    assert [(row["target"], row["value"], row["quality"]) for row in rows] == [(cgroup.path, 0, "exact")]
    assert cgroup.path in {row["target"] for row in live(daemon, "--count", 2, *FAST, "--by", "cgroup")}


def test_live_rows_are_the_stored_rows_and_end_with_the_session(daemon, cgroup, start_workload):
    workload, other = start_workload(cgroup.child("busy")), cgroup.child("other")
    name = daemon.start("--cgroup", f"{cgroup.path}/busy", "--cgroup", other.path, *FAST)
    with daemon.spawn("live", "--json", "--cgroup", f"{cgroup.path}/busy") as follower:
        first = follower.stdout.readline()
        workload.do("touch", 5000)
        daemon.run("stop", name)
        rows = parse(first + follower.stdout.read())
    assert follower.returncode == 0
    assert sum(row["value"] for row in rows if row["name"] == "page-faults") >= 5000
    assert rows == daemon.json("query", "--cgroup", f"{cgroup.path}/busy")[-len(rows):]


def test_since_begins_with_the_past_and_repeats_nothing(daemon):
    name = daemon.start("-e", "context-switches", "--no-psi", "-I", "20ms")
    daemon.run("mark", "here")
    daemon.wait_ticks(name, 5)
    rows = live(daemon, "--since", "here", "--count", daemon.session(name)["ticks"] + 15)
    assert rows == daemon.json("query", "--since", "here")[:len(rows)] and len(rows) >= 20


def test_steps_and_until(daemon):
    daemon.start("-e", "context-switches", "--no-psi", "-I", "20ms")
    rows = live(daemon, "--step", "100ms", "--count", 3)
    assert len(rows) == 3
    assert all(datetime.datetime.fromisoformat(row["time"]).microsecond % 100_000 == 0 for row in rows)
    assert len(live(daemon, "--step", "all", "--duration", "1s")) == 1


def test_ctrl_c_ends_it_quietly(daemon):
    with daemon.spawn("live", *FAST) as follower:
        assert follower.stdout.readline()
        follower.send_signal(signal.SIGINT)
        assert follower.wait() == 0


def test_lines_fit_the_terminal_under_one_heading(daemon):
    shown = run_on_terminal([*daemon.command, "live", "--count", 3, *FAST], columns=60)
    assert max(map(len, shown.splitlines())) <= 60 and "--full" in shown
    piped = daemon.run("live", "--count", 3, *FAST, "-e", "major-faults").stdout.splitlines()
    assert piped[0].split() == ["TIME", "major-faults"] and len(piped) == 4


def test_pressure_gets_room_before_counts_that_a_metric_repeats(daemon):
    shown = run_on_terminal([*daemon.command, "live", "--count", 1, *FAST])
    assert "CPUWAIT" in shown and "IOWAIT" in shown and "context-switches" not in shown
    assert "psi.io.full" in run_on_terminal([*daemon.command, "live", "--count", 1, *FAST, "--full"], columns=2000)


def test_mistakes(daemon):
    name = daemon.start("-e", "context-switches", *FAST)
    assert "did you mean 'context-switches'?" in daemon.run("live", "-e", "context-swiches", status=2).stderr
    assert "live counts afresh" in daemon.run("live", "-e", "page-faults", status=2).stderr
    assert "use --step" in daemon.run("live", name, "-I", "1s", status=2).stderr
    assert "nothing by cgroup" in daemon.run("live", "--by", "cgroup", status=2).stderr
    daemon.run("stop", name)
    assert name in daemon.run("live", status=None, env=clean_environment() | {"PMUD_SESSION": name}).stderr
