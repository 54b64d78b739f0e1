"""Idle time is nobody's use, and a cgroup's own use is known apart from its children's.

All cgroups' own use must add up to the root's."""

import os
import re
import time
from pathlib import Path

import pytest
from pytest import approx

from support.daemon import total
from support.own_use import OWN, WHOLE, move_to_root, record_own_use
from support.waiting import wait_for

both_backends = pytest.mark.parametrize("backend", ["bpf", "perf"])
MS = 10**6


def start(daemon, backend, *arguments):
    """One interval, which ends with the session."""
    started = daemon.run("start", "--backend", backend, "-I", "1h", *arguments, status=None)
    if backend == "bpf" and started.returncode != 0 and "BPF" in started.stderr:
        pytest.skip(started.stderr)
    assert started.returncode == 0, started.stderr
    return started.stdout.strip()


def idle_seconds():
    """Of all CPUs."""
    fields = Path("/proc/stat").read_text().split()
    return (int(fields[4]) + int(fields[5])) / os.sysconf("SC_CLK_TCK")


@both_backends
def test_the_root_is_as_busy_as_the_kernel_says(daemon, start_workload, backend):
    workload = start_workload()
    idle_before = idle_seconds()
    name = start(daemon, backend, "--cgroup", "/")
    idle_started = idle_seconds()
    workload.do("spin", 200)
    time.sleep(1)  # The idle time that is under test.
    idle_stopping = idle_seconds()
    daemon.run("stop")
    idle_after = idle_seconds()

    row, = daemon.json("query", name, "--cgroup", "/", "-M", "cpus_busy", "--step", "all")
    left = (os.cpu_count() - row["value"]) * row["seconds"]
    slack = 0.03 * os.cpu_count()  # /proc/stat moves in steps of 10 ms, and leaves interrupts out of idle time.
    assert row["quality"] == "exact" and row["value"] * row["seconds"] >= 0.19
    assert idle_stopping - idle_started - slack <= left <= idle_after - idle_before + slack
    if idle_stopping - idle_started <= slack:
        pytest.skip("the machine was never idle, so idle time would not have shown")


def test_the_perf_backend_takes_idle_time_from_the_root_however_busy_the_machine_is(root, start_daemon, tmp_path):
    def put_idle_ticks(ticks):
        stat.write_text("cpu  0\n" + "".join(f"cpu{cpu} 0 0 0 {ticks} 0 0 0 0\n" for cpu in range(os.cpu_count())))

    stat = tmp_path / "stat"
    put_idle_ticks(0)
    daemon = start_daemon(wrapper=["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /proc/stat && exec "$@"', stat])
    name = start(daemon, "perf", "--cgroup", "/")
    put_idle_ticks(os.sysconf("SC_CLK_TCK") // 2)
    time.sleep(0.6)  # Longer than the idle time.
    daemon.run("stop")
    row, = daemon.json("query", name, "-M", "cpus_busy", "--step", "all")
    assert row["seconds"] * (1 - row["value"] / os.cpu_count()) == approx(0.5, abs=0.1)


@both_backends
def test_own_use_leaves_the_children_out(daemon, cgroup, start_workload, backend):
    parent, empty = cgroup.child("parent"), cgroup.child("empty")
    leaf, other = parent.child("leaf"), empty.child("leaf")
    work = {parent: 150, leaf: 50, other: 100}
    workloads = {group: start_workload(group) for group in work}
    name = start(daemon, backend, *(f"--cgroup={group.path}" for group in (empty, *work)))
    for group, milliseconds in work.items():
        workloads[group].do("spin", milliseconds)
    daemon.run("stop")

    rows = daemon.rows(name, "--step", "all", "-e", "task-clock,cpu.own", "-M", "own_cpus_busy")
    assert {row["quality"] for row in rows} == {"exact"}
    own = {group: total(rows, "cpu.own", group.path) for group in (empty, *work)}
    for group, milliseconds in work.items():
        assert own[group] >= 0.95 * milliseconds * MS
    assert own[empty] < 2 * MS
    assert own[leaf] == total(rows, "task-clock", leaf.path)
    assert own[parent] + own[leaf] == approx(total(rows, "task-clock", parent.path), rel=0.01)
    assert total(rows, "own_cpus_busy", parent.path) == approx(own[parent] / 1e9 / float(rows[0]["seconds"]), rel=0.01)


@both_backends
def test_a_child_that_is_not_counted_does_not_pass_for_its_parent(daemon, cgroup, start_workload, backend):
    workload = start_workload(cgroup.child("leaf"))
    name = start(daemon, backend, "--cgroup", cgroup.path)
    workload.do("spin", 50)
    daemon.run("stop")
    row, = daemon.rows(name, "--step", "all", "-e", "cpu.own")
    assert (row["value"], row["quality"]) == (("0", "exact") if backend == "bpf" else ("", "unknown"))


@both_backends
def test_own_uses_add_up_to_the_roots_clock(daemon, cgroup, start_workload, backend):
    workloads = [move_to_root(start_workload(), cgroup), start_workload(cgroup), start_workload(cgroup.child("leaf"))]

    def count_all():
        """Other programs' cgroups may come and go, and the perf backend then does not know all."""
        name = start(daemon, backend, "--all-cgroups", "-e", "cpu-clock")
        for workload in workloads:
            workload.do("spin", 200)
        daemon.run("stop")
        found = daemon.rows(name, "--step", "all", "-e", "cpu-clock,cpu.own")
        return all(row["quality"] == "exact" for row in found) and found

    rows = wait_for(count_all, "a session in which every cgroup was counted throughout", timeout=120)
    assert total(rows, "cpu.own", "/") >= 150 * MS
    assert total(rows, "cpu.own") == approx(total(rows, "cpu-clock", "/"), rel=0.001 if backend == "bpf" else 0.03)


def targets(table):
    return re.findall(r"^\S.*? (/\S*) ", table, re.MULTILINE)


def test_a_ranked_table_has_own_use_beside_cpu_time(build, tmp_path):
    pmuctl = record_own_use().write(build, tmp_path / "db")
    table = pmuctl.run("query", "--sort", "cpu-clock", "--top", 3).stdout
    assert targets(table) == ["/", "/shop", "/shop/web"]
    assert re.search(r"cpus_busy +own_cpus_busy", table) and re.search(r" /shop +1\.20 +0\.400 ", table)
    assert re.search(r" / +2 +0\.600$", pmuctl.run("query", "-M", "cpus_busy", "--top", 2).stdout, re.MULTILINE)
    assert re.search(r" / +10\.0s +3\.00s$", pmuctl.run("query", "-e", "cpu-clock", "--top", 2).stdout, re.MULTILINE)
    assert targets(pmuctl.run("query", "--sort", "own_cpus_busy", "--top", 3).stdout) == ["/shop/web", "/", "/shop"]
    assert "own" not in pmuctl.run("query", "-e", "faults", "--top", 2).stdout


def test_programs_get_just_what_they_select(build, tmp_path):
    pmuctl = record_own_use().write(build, tmp_path / "db")
    for rows in pmuctl.rows("-M", "cpus_busy", "--top", 2), pmuctl.json("query", "-M", "cpus_busy", "--top", 2):
        assert [(row["target"], row["name"], float(row["value"])) for row in rows] == [
            (path, "cpus_busy", approx(WHOLE[path])) for path in ("/", "/shop")]
    assert {row["target"]: float(row["value"]) for row in pmuctl.rows("-M", "own_cpus_busy")} == approx(OWN)
    assert "cpu.own" not in {row["name"] for row in pmuctl.rows("--by", "system")}


def test_the_root_of_an_old_recording_ranks_last(build, tmp_path):
    pmuctl = record_own_use(old=True).write(build, tmp_path / "db")
    table = pmuctl.run("query", "--sort", "cpu-clock").stdout
    assert targets(table)[0] == "/shop" and targets(table)[-1] == "/" and "own" not in table
    assert targets(pmuctl.run("query", "-M", "cpus_busy", "--top", 2).stdout) == ["/shop", "/shop/web"]


def test_live_ranks_by_own_use(daemon, cgroup, start_workload):
    start_workload(cgroup.child("leaf")).begin("spin", 10**6)
    arguments = ("live", "--cgroup", cgroup.path, "--cgroup", f"{cgroup.path}/*", "-I", "200ms", "--count", 1)
    assert targets(daemon.run(*arguments, "--sort", "own_cpus_busy", "--top", 1).stdout) == [f"{cgroup.path}/leaf"]
    table = daemon.run(*arguments, "-M", "cpus_busy", "--top", 2).stdout
    assert re.search(rf"{cgroup.path} +[01]\.\d+ +(0|0\.00\d|<0\.001)$", table, re.MULTILINE)


def test_own_use_stays_out_of_what_has_no_use_for_it(daemon, cgroup, start_workload):
    workload = start_workload(cgroup)
    outputs = []
    for target in ("--system",), ("--pid", workload.pid), ("--cgroup", cgroup.path):
        name = daemon.start(*target, "-I", "20ms")
        daemon.wait_ticks(name, 6)
        daemon.run("stop")
        outputs += [daemon.run("diff", name, name, status=None), daemon.run("export", "perf-csv", name)]
        if target[0] != "--cgroup":
            outputs += [daemon.run("query", name), daemon.run("show", name)]
    for output in outputs:
        assert "-clock" in output.stdout and not re.search(r"cpu\.own|own_cpus", output.stdout + output.stderr)
