"""Passes, and the suspension of hardware counters, on a simulated machine with six of them."""

import errno
import json
import subprocess

import pytest

from support.simulation import Simulation
from support.waiting import wait_for

EVENTS = [f"cpu/event=0xd1,umask={umask}/" for umask in range(1, 15)]
STANDING = "[session system]\nevents = cycles,instructions,page-faults\ninterval = 20ms\n"


@pytest.fixture
def sim(tmp_path):
    simulation = Simulation(tmp_path, "zen3")
    for number, event in enumerate(EVENTS, 1):
        simulation.rate(event, number * 1e6)
    return simulation


@pytest.fixture
def daemon(root, start_daemon, sim):
    return start_daemon(sim=sim, config=STANDING)


def run_exact(daemon, *arguments):
    stderr = daemon.run("run", "--json", "--exact", "-e", ",".join(EVENTS), *arguments).stderr
    return json.loads(stderr[stderr.index("{\n"):])


def standing_counters(sim):
    return len(sim.open_counters(pmu="cpu", pid=-1))


def test_every_event_is_counted_unscaled_in_passes(daemon, build):
    result = run_exact(daemon, "-r", 2, "--", "sh", "-c", f"{build}/pmuctl phase work; sleep 0.05")
    assert result["passes"] == 3 and result["runs"] == 6 and result["drift_percent"] >= 0
    for by in ("system", "phase", "repeat"):
        rows = [row for row in daemon.rows("--by", by, "--step", "all") if row["name"] in EVENTS]
        assert {row["name"] for row in rows} == set(EVENTS) and {row["quality"] for row in rows} == {"exact"}
    # The first two share a pass, and a mean per repeat is about one run's count.
    values = {entry["name"]: entry["value"] for entry in result["values"]}
    assert values[EVENTS[1]] == pytest.approx(2 * values[EVENTS[0]], rel=0.001)
    assert values[EVENTS[0]] == pytest.approx(values["task-clock"] / 1000, rel=0.01 + result["drift_percent"] / 100)


def test_a_pass_that_turns_out_scaled_is_split_and_run_again(daemon, sim):
    with daemon.spawn("run", "--exact", "--warmup", 1, "-e", ",".join(EVENTS[:5]), "--", "sh", "-c",
                      "echo; read -r line; sleep 0.02", stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        sim.hold_counters(3)
        stdout, stderr = run.communicate()
    assert run.returncode == 0 and "passes" in stderr and len(stdout) > 2
    assert {row["quality"] for row in daemon.rows("--step", "all") if row["name"] in EVENTS} == {"exact"}


def test_standing_sessions_suspend_their_counters_even_for_a_pmuctl_that_is_killed(daemon, sim):
    held = standing_counters(sim)
    with daemon.spawn("run", "--exact", "-e", EVENTS[0], "--", "sh", "-c", "echo; cat", stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        assert held > 0 and standing_counters(sim) == 0
        daemon.wait_ticks("system", 2)
        run.kill()
        wait_for(lambda: standing_counters(sim) == held, "the counters to come back")
    daemon.wait_ticks("system", 2)
    rows = daemon.rows("system")
    assert {row["quality"] for row in rows if row["name"] == "cycles"} == {"exact", "unknown"}
    assert {row["quality"] for row in rows if row["name"] == "page-faults"} == {"exact"}


def test_pause_for_suspends_them_for_that_long(daemon, sim):
    held = standing_counters(sim)
    mine = daemon.start("-e", EVENTS[0])
    daemon.run("pause", "--for", "1h")
    assert standing_counters(sim) == 0 and daemon.session(mine)["state"] == "paused"
    sim.stall(3600)
    daemon.wait_ticks("system")
    wait_for(lambda: standing_counters(sim) >= held, "the counters to come back")


def test_a_timed_pause_ends_by_itself(daemon):
    daemon.run("pause", "--for", "1ms")
    assert daemon.json("pause", "system", "--for", "300ms")["state"] == "paused"
    wait_for(lambda: daemon.session("system")["state"] == "running", "the pause to end")


def test_where_perf_events_are_forbidden_times_and_memory_remain(root, start_daemon, sim):
    daemon = start_daemon(sim=sim)
    sim.fail("open", error=errno.EACCES, times=10**6)
    daemon.run("run", "--", "true")
    qualities = {row["name"]: row["quality"] for row in daemon.rows()}
    assert [qualities[name] for name in ("wall-clock", "user-time", "maxrss")] == ["exact"] * 3
    assert qualities.get("page-faults", "unsupported") == "unsupported"


def test_the_event_that_passes_share_does_not_pass_for_one_that_was_asked_for(daemon):
    lacking = "uncore_imc/cas_count_read/"
    assert "nothing can be measured" in daemon.run("run", "--exact", "-e", lacking, "--", "true", status=125).stderr
    daemon.run("run", "--exact", "-e", f"{lacking},task-clock", "--", "true")
