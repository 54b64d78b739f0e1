"""Known work, counted on the real kernel, and held against perf stat."""

import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import pytest
from pytest import approx

from support.daemon import total
from support.waiting import wait_for

PAGES = 20_000
HAS_TSC = Path("/sys/bus/event_source/devices/msr/events/tsc").exists()
needs_perf = pytest.mark.skipif(not shutil.which("perf"), reason="perf, the reference, is not installed")


@contextmanager
def perf_stat(events, *target):
    """Yields a dictionary that holds perf's totals afterwards, with clocks in ns."""
    totals = {}
    with subprocess.Popen(["perf", "stat", "-x,", "-e", events, *map(str, target), "--", "cat"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          env=os.environ | {"LC_ALL": "C"}) as perf:
        print("counting", file=perf.stdin, flush=True)
        assert perf.stdout.readline() == "counting\n", perf.stderr.read()
        yield totals
        for line in perf.communicate()[1].splitlines():
            value, unit, name = line.split(",")[:3]
            totals[name] = float(value) * (1e6 if unit == "msec" else 1)


@contextmanager
def recording(daemon, *arguments):
    """Yields a list that holds the session's rows afterwards."""
    rows = []
    name = daemon.start("-I", "50ms", *arguments)
    yield rows
    daemon.run("stop", name)
    rows += daemon.rows(name)


def qualities(rows):
    return {row["quality"] for row in rows}


@pytest.mark.parametrize("backend", ["perf", "auto"])
def test_a_cgroup_shows_the_pages_that_it_touched(daemon, cgroup, start_workload, backend):
    inside, outside = start_workload(cgroup.child("nested")), start_workload()
    with recording(daemon, "--cgroup", cgroup.path, "-e", "page-faults", "--backend", backend) as rows:
        inside.do("touch", PAGES)
        outside.do("touch", PAGES)
    assert total(rows, "page-faults", cgroup.path) == approx(PAGES, rel=0.01)
    assert qualities(row for row in rows if row["name"] == "page-faults") == {"exact"}


@needs_perf
@pytest.mark.parametrize("kind", ["cgroup", "pid"])
def test_a_cgroup_or_process_agrees_with_perf_stat(daemon, cgroup, start_workload, kind):
    workload = start_workload(cgroup)
    workload.do("threads", 3)
    events = "page-faults,task-clock" if kind == "pid" else "page-faults,cpu-clock"
    ours, theirs = {"cgroup": (["--cgroup", cgroup.path, "--backend", "perf"], ["-a", "-G", cgroup.path[1:]]),
                    "pid": (["--pid", workload.pid], ["-p", workload.pid])}[kind]
    with recording(daemon, "-e", events, *ours) as rows, perf_stat(events, *theirs) as reference:
        workload.do("each", PAGES)
        workload.do("spin", 300)
    for event in events.split(","):
        assert total(rows, event) == approx(reference[event], rel=0.01)


@needs_perf
@pytest.mark.parametrize("cgroups", [[], ["--all-cgroups"]], ids=["alone", "beside cgroups"])
def test_the_machine_agrees_with_perf_stat(daemon, start_workload, cgroups):
    """Other work goes on, so one perf stat runs around the session and one within it. Beside cgroups, the scheduler
    hook counts the CPUs' switches."""
    workload = start_workload()
    events = "page-faults,context-switches,cpu-clock" + ",msr/tsc/" * HAS_TSC
    with perf_stat(events, "-a") as around:
        name = daemon.start("--system", *cgroups, "-e", events, "-I", "100ms")
        with perf_stat(events, "-a") as within:
            for _ in range(10):
                workload.do("touch", PAGES)
            for _ in range(2000):
                workload.do("spin", 0)
        daemon.run("stop", name)
    rows = daemon.rows(name, "--by", "system")
    assert within["page-faults"] >= 10 * PAGES
    for event in events.split(","):
        assert within[event] <= total(rows, event) <= around[event]
    if HAS_TSC:
        ticks_per_ns = total(rows, "msr/tsc/") / total(rows, "cpu-clock")
        assert ticks_per_ns == approx(around["msr/tsc/"] / around["cpu-clock"], rel=0.02)


def test_cpus_add_up_to_sockets_and_to_the_system(daemon):
    name = daemon.start("-e", "page-faults,cpu-clock", "-I", "20ms", "--no-psi")
    daemon.wait_ticks(name, 5)
    daemon.run("stop", name)

    def sums(scope):
        result = defaultdict(int)
        for row in daemon.rows(name, "--by", scope):
            result[row["time"], row["name"]] += int(row["value"])
        return result

    assert len(sums("cpu")) >= 10
    assert sums("cpu") == sums("core") == sums("node") == sums("socket") == sums("system")


def test_a_cpu_list_counts_only_those_cpus(daemon, start_workload):
    workload, cpu = start_workload(), max(os.sched_getaffinity(0))
    workload.do("cpu", cpu)
    name = daemon.start("--cpu", cpu, "-e", "page-faults", "--no-psi")
    workload.do("touch", PAGES)
    daemon.run("stop", name)
    rows = daemon.rows(name, "--by", "cpu")
    assert {row["target"] for row in rows} == {str(cpu)}
    assert total(rows, "page-faults") >= PAGES


def test_the_machines_pressure_is_the_change_in_the_kernels_total(daemon, start_workload):
    def stalled_us():
        return int(re.search(r"some .*total=(\d+)", Path("/proc/pressure/cpu").read_text())[1])

    if not Path("/proc/pressure/cpu").exists():
        pytest.skip("this kernel has no PSI")
    rivals = [start_workload(), start_workload()]
    for rival in rivals:
        rival.do("cpu", min(os.sched_getaffinity(0)))
    before = stalled_us()
    with recording(daemon, "-e", "cpu-clock") as rows:
        began = stalled_us()
        for rival in rivals:
            rival.begin("spin", 100)
        for rival in rivals:
            rival.wait()
        within = stalled_us() - began
    assert 0 < within <= total(rows, "psi.cpu.some") <= stalled_us() - before


def test_a_tracepoint_counts_each_call(root, start_daemon, start_workload):
    with_tracefs = ["unshare", "--mount", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "sh"]
    event = "syscalls:sys_enter_madvise"
    if subprocess.run([*with_tracefs, "test", "-d", "/sys/kernel/tracing/events/syscalls"]).returncode:
        pytest.skip("this kernel has no tracepoints for system calls")
    workload = start_workload()
    with recording(start_daemon(wrapper=with_tracefs), "--pid", workload.pid, "-e", event) as rows:
        for _ in range(37):
            workload.do("touch", 1)
    assert total(rows, event) == 37


def test_a_process_includes_its_old_and_new_threads(daemon, start_workload):
    workload = start_workload()
    workload.do("threads", 8)
    with recording(daemon, "--pid", workload.pid, "-e", "page-faults") as rows:
        workload.do("threads", 8)
        workload.do("each", PAGES // 8)
    assert total(rows, "page-faults", str(workload.pid)) == approx(2 * PAGES, rel=0.01)
    assert qualities(rows) == {"exact"}


def test_threads_that_start_during_the_attach_count_once_or_are_owned_up_to(daemon, source, cleanup):
    process = cleanup.enter_context(subprocess.Popen([sys.executable, source / "tests/support/spawner.py", "2000"],
                                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    assert process.stdout.readline() == "spawning\n"
    with recording(daemon, "--pid", process.pid, "-e", "page-faults,task-clock") as rows:
        print(file=process.stdin, flush=True)
        touched = int(process.stdout.readline())
    counted = total(rows, "page-faults")
    assert counted <= 1.02 * touched
    assert counted >= touched or qualities(rows) != {"exact"}


def test_a_process_that_exits_keeps_its_last_counts_and_ends_the_session(daemon, start_workload):
    first, second = start_workload(), start_workload()
    name = daemon.start("--pid", f"{first.pid},{second.pid}", "-e", "page-faults", "-I", "100ms")
    first.do("touch", PAGES)
    first.end()
    daemon.wait_ticks(name, 3)
    second.begin("touch", PAGES)
    second.process.stdin.close()  # Nobody waits for it, so it stays a zombie.
    daemon.wait_stopped(name)

    rows = daemon.rows(name)
    for workload in (first, second):
        assert total(rows, "page-faults", str(workload.pid)) == approx(PAGES, rel=0.01)
    targets = [row["target"] for row in rows]
    assert targets.count(str(first.pid)) < targets.count(str(second.pid))
    assert "exited" in daemon.session(name)["reason"]


def test_a_pause_leaves_out_its_work_and_survives_an_exit(daemon, start_workload):
    stays, goes = start_workload(), start_workload()
    with recording(daemon, "--pid", f"{stays.pid},{goes.pid}", "-e", "page-faults") as rows:
        stays.do("touch", PAGES)
        daemon.run("pause")
        stays.do("touch", PAGES)
        goes.end()
        daemon.run("resume")
        stays.do("touch", PAGES)
    assert total(rows, "page-faults") == approx(2 * PAGES, rel=0.01)


def test_a_process_that_lost_its_counters_is_not_shown_as_idle(daemon, public_build, cleanup):
    program = public_build / "workload"
    if os.statvfs(program).f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("setuid programs do not work here")
    os.chown(program, 65534, 65534)
    program.chmod(0o4755)
    shell = cleanup.enter_context(subprocess.Popen(["sh", "-c", f"read go; exec {program} spin 60000"],
                                                   stdin=subprocess.PIPE, text=True))
    cleanup.callback(shell.kill)
    with recording(daemon, "--pid", shell.pid, "-e", "task-clock") as rows:
        print(file=shell.stdin, flush=True)
        wait_for(lambda: "setuid" in daemon.log(), "pmud to notice")
    assert (rows[-1]["value"], rows[-1]["quality"]) == ("", "unknown")


def test_a_wrong_process_or_cpu_is_named(daemon, start_workload):
    workload = start_workload()
    workload.do("threads", 1)
    thread, = set(os.listdir(f"/proc/{workload.pid}/task")) - {str(workload.pid)}
    assert f"did you mean {workload.pid}?" in daemon.run("start", "--pid", thread, status=2).stderr
    assert "there is no process 99999999" in daemon.run("start", "--pid", 99999999, status=2).stderr
    assert "CPU 4095 does not exist; the online CPUs are" in daemon.run("start", "--cpu", 4095, status=2).stderr
    assert daemon.json("list") == []


def test_a_value_that_no_target_has_is_unsupported(daemon, start_workload):
    daemon.start("--pid", start_workload().pid, "-e", "page-faults,psi.cpu.some,cpu.throttled")
    lacks = {column["name"]: bool(column["unsupported"]) for column in daemon.json("show")["columns"]}
    assert lacks == {"page-faults": False, "psi.cpu.some": True, "cpu.throttled": True}
    assert "add --system" in daemon.run("start", "--pid", daemon.pid, "-e", "psi.cpu.some", status=3).stderr


@pytest.mark.parametrize("with_cgroups", [False, True])
def test_a_session_that_would_run_out_of_descriptors_is_told_its_need(start_daemon, start_workload, cgroup,
                                                                      with_cgroups):
    workload = start_workload()
    workload.do("threads", 99)
    request = ["--system", "--pid", workload.pid, "-e", "page-faults,task-clock,context-switches"]
    if with_cgroups:
        request += ["--cgroup", cgroup.child("a").path, "--cgroup", cgroup.child("b").path, "--backend", "perf"]

    daemon = start_daemon(wrapper=["prlimit", "--nofile=200:200"])
    message = daemon.run("start", *request, status=1).stderr
    needed, limit = map(int, re.search(r"needs (\d+) file descriptors.* at least (\d+)", message).groups())
    assert daemon.json("list") == []

    daemon = start_daemon(wrapper=["prlimit", f"--nofile={limit + 2}:{limit + 2}"])
    before = len(os.listdir(f"/proc/{daemon.pid}/fd"))
    daemon.start(*request)
    assert len(os.listdir(f"/proc/{daemon.pid}/fd")) - before == approx(needed, abs=16)
