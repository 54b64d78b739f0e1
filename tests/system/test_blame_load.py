"""The account of waits, and blame's answers from it, on the real kernel with real load."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.daemon import total
from support.staged import INCIDENTS, CannotStage, schedstat, shares, staged, unattributed_in_a_crowd
from support.waiting import wait_for

CAUSES = [f"cpu.wait_{cause}" for cause in ("neighbours", "self", "quota", "kernel", "steal", "unattributed")]
KINDS = ["pinned", "migrating", "threaded", "sleeping"]


@pytest.fixture
def stage(build, daemon, cgroup, cleanup):
    try:
        return cleanup.enter_context(staged(build, daemon, cgroup.mount))
    except CannotStage as reason:
        pytest.skip(str(reason))


def wait_stopped(pid):
    tasks = Path(f"/proc/{pid}/task")
    wait_for(lambda: all("stopped" in path.read_text() for path in tasks.glob("*/status")), f"{pid} to stop")


def test_waits_agree_with_the_kernels_and_their_parts_add_up(build, daemon, cgroup, cleanup):
    waiters = {}
    for kind in KINDS:
        waiter = cleanup.enter_context(subprocess.Popen([build / "tests/tools/waiter", kind, "1500"]))
        child = cgroup.child(kind)
        cleanup.callback(waiter.kill)
        wait_stopped(waiter.pid)
        child.add(waiter.pid)
        waiters[child.path] = waiter.pid
    before = {path: schedstat(pid)[1] for path, pid in waiters.items()}
    name = daemon.start("--system", "--processes", "-I", "200ms")
    for pid in waiters.values():
        os.kill(pid, signal.SIGCONT)
    daemon.wait_ticks(name, 2)
    for pid in waiters.values():
        wait_stopped(pid)
    daemon.run("stop", name)

    rows = {scope: daemon.rows(name, "--by", scope, "--step", "all")
            for scope in ("system", "cpu", "cgroup", "command", "process")}
    for path, pid in waiters.items():
        waited = total(rows["cgroup"], "cpu.wait", path)
        assert waited == pytest.approx((schedstat(pid)[1] - before[path]) / 1000, rel=0.02), path
        assert waited > 10_000 and sum(total(rows["cgroup"], cause, path) for cause in CAUSES) == waited
        assert total(rows["cgroup"], "cpu.wait_unattributed", path) < 0.02 * waited
        assert total(rows["command"], "cpu.wait", f"{path}:waiter") == pytest.approx(waited, abs=50)
        assert total(rows["process"], "cpu.wait", f"{path}:waiter:{pid}") == pytest.approx(waited, abs=50)
    assert total(rows["cgroup"], "cpu.wait_self", f"{cgroup.path}/threaded") > 0
    assert total(rows["cgroup"], "cpu.wait", cgroup.path) == pytest.approx(
        sum(total(rows["cgroup"], "cpu.wait", path) for path in waiters), abs=50)
    assert total(rows["cpu"], "cpu.wait") == total(rows["system"], "cpu.wait") == pytest.approx(
        total(rows["cgroup"], "cpu.wait", "/"), rel=0.02)


@pytest.mark.parametrize("incident", INCIDENTS, ids=lambda incident: incident.__name__)
def test_incident(stage, incident):
    """Other tests run on these CPUs too. `make bench` allows nothing for that."""
    verdict = incident(stage)
    assert verdict.first_is_right and not verdict.innocents, verdict.said
    assert verdict.error <= 5 + min(verdict.outside, 20), verdict.said


def test_little_is_unattributed_with_32_tasks_a_cpu(stage):
    assert unattributed_in_a_crowd(stage) <= 5


def test_the_answer_names_the_process_and_counts_long_waits(stage):
    victim, _ = stage.busy("web.service", stage.cpu, 1000)
    hog = stage.start(stage.top.child("backup.service"), stage.cpu, "gzip", nice=-15)
    stage.begin()
    stage.hog([hog])
    [whole] = stage.victims("--cgroup", victim)
    assert [whole["behind"][0][key] for key in ("kind", "command", "pid")] == ["cgroup", "gzip", hog.pid]
    first_line = stage.daemon.run("blame", stage.session, "--cgroup", victim).stdout.splitlines()[0]
    assert "web.service waited" in first_line and f"backup.service (gzip, pid {hog.pid})" in first_line

    rows = stage.daemon.rows(stage.session, "--cgroup", victim, "--step", "all")
    assert whole["waited_seconds"] == pytest.approx(total(rows, "cpu.wait") / 1e6)
    # It has a thirtieth of the CPU, in slices of at most a few milliseconds.
    over_1, over_10, over_100 = (total(rows, f"cpu.waits_over_{ms}ms") for ms in (1, 10, 100))
    assert over_1 >= over_10 > 5 and over_10 / 100 + over_100 * 0.09 < whole["waited_seconds"]


@pytest.mark.parametrize("count", [2, 4])
def test_a_few_processes_of_one_command_are_all_named(stage, count):
    victim, _ = stage.busy("web.service", stage.cpu, 1000)
    backup = stage.top.child("backup.service")
    hogs = [stage.start(backup, stage.cpu, "gzip") for _ in range(count)]
    stage.begin()
    stage.hog(hogs)
    [whole] = stage.victims("--cgroup", victim)
    pids = whole["behind"][0].get("pids", [])
    assert sorted(pids) == (sorted(hog.pid for hog in hogs) if count == 2 else [])
    assert (f"(gzip, pids {pids[0]}, {pids[1]})" if pids else "(gzip, 4 processes)") in whole["headline"]


def test_a_wait_behind_thousands_of_switches_is_sampled(stage, cleanup):
    """Two processes bounce a byte, and leave the victim a slice only now and then."""
    victim, workload = stage.busy("web", stage.cpu, 1000)
    os.setpriority(os.PRIO_PROCESS, workload.pid, 19)
    pair = [stage.top.child(name) for name in ("ping", "pong")]
    pipes = [os.pipe(), os.pipe()]
    stage.begin()
    cats = [cleanup.enter_context(subprocess.Popen(["cat"], stdin=pipes[side][0], stdout=pipes[1 - side][1]))
            for side in range(2)]
    for cat, cgroup in zip(cats, pair):
        cleanup.callback(cat.kill)
        stage.adopt(cat.pid, cgroup, stage.cpu)
    os.write(pipes[0][1], b"x")
    for descriptor in (*pipes[0], *pipes[1]):
        os.close(descriptor)
    stage.record(2)
    used = [schedstat(cat.pid)[0] for cat in cats]
    [whole] = stage.victims("--cgroup", victim)
    found = shares(whole)
    assert sum(found.get(("cgroup", cgroup.path), 0) for cgroup in pair) > 90 and sum(used) > 1e9
    assert found["cgroup", pair[0].path] == pytest.approx(50, abs=15)


def test_without_bpf_the_cpu_is_judged_by_correlation(stage):
    victim, _ = stage.busy("web", stage.cpu, 400)
    hog = stage.top.child("hog")
    workload = stage.start(hog, stage.cpu)
    stage.begin("--system", "--cgroup", f"{stage.top.path}/*", "--backend", "perf")
    stage.record(0.75)
    stage.hog([workload], 2)
    first = stage.victims()[0]
    assert (first["target"], first["method"], first["suspects"]) == (victim, "correlated", [hog.path])
    assert not [row for row in stage.daemon.rows(stage.session, "--by", "cgroup") if "cpu.wait" in row["name"]]
    named = stage.daemon.run("start", "--all-cgroups", "--backend", "perf", "-e", "page-faults,cpu.wait").stdout.strip()
    assert "only the BPF backend" in stage.daemon.run("show", named).stdout
