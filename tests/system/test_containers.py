"""Cgroups that come and go on the real kernel, with both backends."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.daemon import total
from support.waiting import wait_for

WITHOUT_BPF = ("setpriv", "--bounding-set=-bpf,-sys_admin")


def start(daemon, backend, *arguments):
    result = daemon.run("start", "--backend", backend, *arguments, status=None)
    if backend == "bpf" and "cannot count cgroups with BPF" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def finish(daemon, name, *selection):
    daemon.run("stop", name)
    return daemon.rows(name, "--by", "cgroup", *selection)


def qualities(rows, name, target):
    return {row["quality"] for row in rows if row["name"] == name and row["target"] == target}


def descriptors(daemon):
    """Apart from clients' connections, which close in their own time."""
    links = []
    for entry in Path(f"/proc/{daemon.pid}/fd").iterdir():
        try:
            links.append(os.readlink(entry))
        except FileNotFoundError:
            pass
    return sum(kind in link for link in links for kind in ("perf_event", "bpf", "cgroup", "inotify"))


@pytest.fixture(params=["bpf", "perf"])
def backend(request):
    return request.param


@pytest.mark.parametrize("asleep", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_hundred_brief_cgroups_between_two_ticks_all_appear(daemon, cgroup, start_workload, asleep):
    """When pmud is asleep, each is gone before it can look."""
    name = start(daemon, "bpf", "--all-cgroups", "-e", "page-faults", "-I", "1h")
    workloads = [start_workload() for _ in range(4)]
    outside = cgroup.child("outside")
    paths = []
    if asleep:
        daemon.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(25):
            end = time.monotonic() + 0.05
            jobs = [cgroup.child(f"job-{len(paths) + i}") for i in range(len(workloads))]
            for job, workload in zip(jobs, workloads):
                job.add(workload.pid)
                workload.begin("touch", 5000)
            for workload in workloads:
                workload.wait()
            time.sleep(max(end - time.monotonic(), 0))
            for job, workload in zip(jobs, workloads):
                outside.add(workload.pid)
                job.remove()
                paths.append(job.path)
    finally:
        daemon.process.send_signal(signal.SIGCONT)

    rows = finish(daemon, name)
    assert len({row["time"] for row in rows}) == 1
    assert [total(rows, "page-faults", path) for path in paths] == pytest.approx([5000] * 100, rel=0.02)
    assert total(rows, "page-faults", cgroup.path) == pytest.approx(500_000, rel=0.02)
    assert qualities(rows, "page-faults", paths[0]) == {"exact"}
    assert qualities(rows, "psi.cpu.some", paths[0]) <= {"unknown", "partial"}


def test_both_backends_agree_on_steady_load(daemon, cgroup, start_workload):
    children = [cgroup.child(name) for name in "ab"]
    workloads = [start_workload(child) for child in children]
    events = ["task-clock", "cpu-clock", "page-faults", "minor-faults"]
    arguments = ("--cgroup", cgroup.path, "--cgroup", f"{cgroup.path}/*", "-e", ",".join(events), "-I", "100ms")
    names = [start(daemon, backend, *arguments) for backend in ("bpf", "perf")]
    for command in (("touch", 30000), ("spin", 500)):
        for workload in workloads:
            workload.begin(*command)
        for workload in workloads:
            workload.wait()

    bpf, perf = (finish(daemon, name) for name in names)
    for group in (cgroup, *children):
        for event in events:
            assert total(bpf, event, group.path) == pytest.approx(total(perf, event, group.path), rel=0.01), event


def test_bpf_reads_tracepoints_as_the_kernel_counts_them(root, start_daemon, cgroup, start_workload):
    with_tracefs = 'mount -t tracefs nodev /sys/kernel/tracing 2>/dev/null; exec "$@"'
    daemon = start_daemon(wrapper=("unshare", "--mount", "sh", "-c", with_tracefs, "sh"))
    if not Path(f"/proc/{daemon.pid}/root/sys/kernel/tracing/events/raw_syscalls").exists():
        pytest.skip("this kernel has no tracepoints for system calls")
    workload = start_workload(cgroup)
    event = "raw_syscalls:sys_enter"
    names = [start(daemon, backend, "--cgroup", cgroup.path, "-e", event) for backend in ("bpf", "perf")]
    for _ in range(400):
        workload.do("touch", 1)
    bpf, perf = (total(finish(daemon, name), event) for name in names)
    assert perf >= 1600
    assert bpf == pytest.approx(perf, rel=0.01)


def test_a_parent_includes_children_that_are_not_counted_themselves(daemon, cgroup, start_workload, backend):
    name = start(daemon, backend, "--cgroup", cgroup.path, "-e", "page-faults")
    workload = start_workload()
    cgroup.child("pod").child("container").add(workload.pid)
    workload.do("touch", 8000)
    rows = finish(daemon, name)
    assert {row["target"] for row in rows} == {cgroup.path}
    assert total(rows, "page-faults") == pytest.approx(8000, rel=0.01)


def test_no_total_counts_a_child_twice(daemon, cgroup, start_workload, backend):
    workload = start_workload(cgroup.child("child"))
    name = start(daemon, backend, "--cgroup", cgroup.path, "--cgroup", f"{cgroup.path}/*", "-e", "page-faults")
    workload.do("touch", 8000)
    daemon.run("stop", name)
    assert total(daemon.rows(name, "--by", "phase"), "page-faults") == pytest.approx(8000, rel=0.01)


def test_a_restarted_service_is_one_series(daemon, cgroup, start_workload, backend):
    unit = "web.service"
    service = cgroup.child(unit)
    name = start(daemon, backend, "--cgroup", f"{cgroup.path[1:]}/web", "-e", "page-faults", "-I", "20ms")
    for pages in (3000, 7000):
        daemon.wait_ticks(name, 2)
        workload = start_workload()
        service.add(workload.pid)
        workload.do("touch", pages)
        workload.end()
        service.remove()
        service = cgroup.child(unit)
    rows = finish(daemon, name, "--step", "all", "-e", "page-faults")
    assert [row["target"] for row in rows] == [service.path]
    assert total(rows, "page-faults") == pytest.approx(10000, rel=0.01)


MOVES_ITSELF = """
import mmap, os, sys
def touch(pages):
    memory = mmap.mmap(-1, pages * mmap.PAGESIZE)
    for page in range(pages):
        memory[page * mmap.PAGESIZE] = 1
procs = os.open(sys.argv[1], os.O_WRONLY)
os.write(os.open(sys.argv[2], os.O_WRONLY), b"0")  # The first move in a while sleeps, which would be a switch.
touch(1000)
os.write(procs, b"0")
touch(3000)
os._exit(0)
"""


def test_a_task_that_moves_itself_leaves_its_past_behind(daemon, cgroup):
    old, new = cgroup.child("old"), cgroup.child("new")
    name = start(daemon, "bpf", "--cgroup", f"{cgroup.path}/*", "-e", "page-faults", "-I", "1h")
    subprocess.run([sys.executable, "-c", MOVES_ITSELF, new.directory / "cgroup.procs", old.directory / "cgroup.procs"],
                   check=True)
    rows = finish(daemon, name)
    assert total(rows, "page-faults", old.path) == pytest.approx(1000, abs=50)
    assert total(rows, "page-faults", new.path) == pytest.approx(3000, abs=50)


def test_a_running_task_that_is_moved_from_another_cpu_is_split_as_the_kernel_splits_it(
        daemon, cgroup, start_workload, cleanup):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("it takes two CPUs")
    stages = [cgroup.child(str(number)) for number in range(8)]
    workload = start_workload(stages[0])
    workload.do("cpu", cpus[1])
    arguments = ("--cgroup", f"{cgroup.path}/*", "-e", "cpu-clock", "-I", "1h")
    names = [start(daemon, backend, *arguments) for backend in ("bpf", "perf")]
    cleanup.callback(os.sched_setaffinity, 0, cpus)
    os.sched_setaffinity(0, cpus[:1])

    workload.begin("spin", 60000)
    for number, stage in enumerate(stages):
        stage.add(workload.pid)
        time.sleep(0.01 * (1 + number))
    workload.end()
    bpf, perf = (finish(daemon, name) for name in names)
    errors = sorted(abs(total(bpf, "cpu-clock", stage.path) - total(perf, "cpu-clock", stage.path)) for stage in stages)
    assert errors[len(errors) // 2] < 500_000


def test_a_task_that_never_leaves_its_cpu_is_booked_in_each_interval(daemon, cgroup, start_workload):
    start_workload(cgroup).begin("spin", 60000)
    arguments = ("--cgroup", cgroup.path, "-e", "cpu-clock", "--no-psi", "-I", "100ms")
    name = start(daemon, "bpf", *arguments)
    daemon.wait_ticks(name, 5)
    rows = finish(daemon, name)[:5]
    assert all(0 < float(row["value"]) < 1.5e9 * float(row["seconds"]) for row in rows), rows


def test_the_busiest_cgroups_follow_the_load(daemon, cgroup, start_workload, backend):
    first, second, idle = (cgroup.child(name) for name in ("first", "second", "idle"))
    workload = start_workload(first)
    workload.begin("spin", 60000)
    name = start(daemon, backend, "--top-cgroups", "4", "-e", "cpu-clock", "-I", "100ms")

    def counted():
        return {row["target"] for row in daemon.rows(name, "--by", "cgroup", "-e", "cpu-clock") if row["value"]}

    wait_for(lambda: first.path in counted(), "the busy cgroup to be chosen")
    assert second.path not in counted()
    second.add(workload.pid)
    wait_for(lambda: second.path in counted(), "the choice to follow the load")
    assert not counted() & {idle.path, cgroup.path, "/"}


def test_pressure_adds_up_to_the_kernels_total(daemon, cgroup, start_workload, backend):
    if not (cgroup.directory / "cpu.pressure").exists():
        pytest.skip("this kernel has no PSI")

    def stalled_us():
        """A workload that has answered may still be waiting for the CPU, to go to sleep."""
        wait_for(lambda: all("sleeping" in Path(f"/proc/{each.pid}/status").read_text() for each in workloads))
        return int((cgroup.directory / "cpu.pressure").read_text().split()[4].removeprefix("total="))

    workloads = [start_workload(cgroup) for _ in range(2)]
    for workload in workloads:
        workload.do("cpu", min(os.sched_getaffinity(0)))
    before = stalled_us()
    name = start(daemon, backend, "--cgroup", cgroup.path, "-I", "100ms")
    for workload in workloads:
        workload.begin("spin", 150)
    for workload in workloads:
        workload.wait()
    after = stalled_us()
    booked = total(finish(daemon, name), "psi.cpu.some")
    assert booked > 100_000
    assert booked == pytest.approx(after - before, rel=0.01)


def test_where_bpf_is_refused_the_fallback_counts_and_says_why(root, start_daemon, cgroup, start_workload):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("this kernel allows perf events only with CAP_SYS_ADMIN, which allows BPF too")
    daemon = start_daemon(wrapper=WITHOUT_BPF)
    workload = start_workload(cgroup)
    refusal = daemon.run("start", "--cgroup", cgroup.path, "--backend", "bpf", status=3)
    assert "use --backend perf" in refusal.stderr

    name = daemon.start("--cgroup", cgroup.path, "-e", "page-faults")
    workload.do("touch", 8000)
    session = daemon.json("show", name)
    assert "counted with perf events, which cost more than BPF: " in json.dumps(session)
    assert total(finish(daemon, name), "page-faults") == pytest.approx(8000, rel=0.01)


def test_descriptors_do_not_grow_with_cgroups(daemon, cgroup):
    name = start(daemon, "bpf", "--all-cgroups", "--no-psi", "-I", "20ms")
    before = descriptors(daemon)
    for number in range(500):
        cgroup.child(str(number))
    daemon.wait_ticks(name, 2)
    assert descriptors(daemon) == before


def test_new_cgroups_past_the_descriptor_limit_are_unknown(root, start_daemon, cgroup):
    limit = 200 + 4 * os.cpu_count()
    daemon = start_daemon(wrapper=("prlimit", f"--nofile={limit}:{limit}"))
    arguments = ("--cgroup", f"{cgroup.path}/*", "-e", "page-faults,cpu-clock", "--no-psi", "-I", "20ms")
    name = start(daemon, "perf", *arguments)
    children = [cgroup.child(str(number)) for number in range(150)]
    wait_for(lambda: "out of file descriptors" in daemon.log(), "the note")
    daemon.wait_ticks(name, 5)
    rows = finish(daemon, name)
    assert qualities(rows, "page-faults", children[0].path) == {"exact"}
    assert qualities(rows, "page-faults", children[-1].path) == {"unknown"}

    refusal = daemon.run("start", "--backend", "perf", *arguments, status=1)
    assert f"needs {150 * 2 * len(os.sched_getaffinity(0))} file descriptors" in refusal.stderr


@pytest.mark.slow
def test_ten_thousand_cgroups_leave_nothing_behind(daemon, cgroup, start_workload, backend, sanitized):
    home = cgroup.child("home")
    workload = start_workload(home)
    name = start(daemon, backend, "--cgroup", f"{cgroup.path}/*", "-I", "20ms")
    made = 0

    def churn(count):
        nonlocal made
        for _ in range(count // 100):
            jobs = [cgroup.child(f"job-{made + number}") for number in range(100)]
            made += len(jobs)
            for job in jobs:
                job.add(workload.pid)
                workload.do("touch", 1)
            home.add(workload.pid)
            daemon.wait_ticks(name)
            for job in jobs:
                job.directory.rmdir()

    def dying():
        return int((cgroup.directory / "cgroup.stat").read_text().split("nr_dying_descendants ")[1].split()[0])

    def heap_kb():
        return int(Path(f"/proc/{daemon.pid}/status").read_text().split("RssAnon:")[1].split()[0])

    idle_descriptors = descriptors(daemon)
    churn(10000)  # Until the store's caches have their working size.
    warm_kb = heap_kb()
    churn(10000)
    wait_for(lambda: descriptors(daemon) <= idle_descriptors, "the descriptors to be closed")
    wait_for(lambda: dying() == 0, "the kernel to free the dying cgroups")
    if not sanitized:  # A sanitizer's allocator keeps what is freed.
        # What packing took goes back to the kernel with the store's next maintenance.
        wait_for(lambda: heap_kb() - warm_kb < 1024, f"the heap to return to {warm_kb} kB", timeout=70)
    print(f"the heap went from {warm_kb} kB to {heap_kb()} kB")
