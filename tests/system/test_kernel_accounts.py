"""A cgroup's counts beside the kernel's own accounts of the same work, on both backends."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from support.daemon import total

CPUS = sorted(os.sched_getaffinity(0))
both_backends = pytest.mark.parametrize("backend", ["perf", "auto"])

# Reads each page of a file from the disk, and prints how many major faults that took.
PAGE_IN = """
import mmap, os, resource, sys
with open(sys.argv[1], "w+b") as file:
    file.write(b"x" * 300 * mmap.PAGESIZE)
    file.flush()
    os.fsync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    pages = mmap.mmap(file.fileno(), 0)
    pages.madvise(mmap.MADV_RANDOM)
    with open(sys.argv[2], "w") as procs:
        procs.write("0")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
    sum(pages[offset] for offset in range(0, len(pages), mmap.PAGESIZE))
    os.write(1, b"%d" % (resource.getrusage(resource.RUSAGE_SELF).ru_majflt - before))
    os._exit(0)
"""


def start_bystanders(cgroup, start_workload):
    """One on each of two CPUs, which often gets that CPU next."""
    for cpu in CPUS[:2]:
        bystander = start_workload(cgroup)
        bystander.do("cpu", cpu)
        bystander.do("spin", 1)
        bystander.begin("duty", 900)


def record(daemon, cgroup, event, backend):
    return daemon.start("--cgroup", f"{cgroup.path}/*", "-e", event, "-I", "50ms", "--backend", backend, "--no-psi")


def totals(daemon, session, event, *cgroups):
    daemon.run("stop", session)
    rows = daemon.rows(session, "-e", event)
    return [total(rows, event, cgroup.path) for cgroup in cgroups]


@both_backends
@pytest.mark.skipif(len(CPUS) < 2, reason="a migration needs two CPUs")
def test_migrations_go_to_the_cgroup_that_moved(daemon, cgroup, start_workload, backend):
    moving, staying = cgroup.child("moving"), cgroup.child("staying")
    start_bystanders(staying, start_workload)
    mover = start_workload(moving)
    mover.do("cpu", CPUS[1])
    session = record(daemon, cgroup, "cpu-migrations", backend)
    for move in range(100):
        mover.do("cpu", CPUS[move % 2])
    assert totals(daemon, session, "cpu-migrations", moving, staying) == [100, 0]


@both_backends
def test_major_faults_go_to_the_cgroup_that_had_them(daemon, build, cgroup, start_workload, backend):
    faulting, staying = cgroup.child("faulting"), cgroup.child("staying")
    start_bystanders(staying, start_workload)
    session = record(daemon, cgroup, "major-faults", backend)
    # In the build folder, since /tmp may be in memory.
    file = build / f"pages-{os.getpid()}"
    procs = faulting.directory / "cgroup.procs"
    try:
        faults = int(subprocess.check_output([sys.executable, "-c", PAGE_IN, file, procs]))
    finally:
        file.unlink(missing_ok=True)
    if faults == 0:
        pytest.skip("the build folder's pages cannot be dropped from memory")
    assert totals(daemon, session, "major-faults", faulting, staying) == [faults, 0]


def stolen_ns(cpu):
    fields = re.search(rf"^cpu{cpu} (.*)", Path("/proc/stat").read_text(), re.MULTILINE)[1].split()
    irq, softirq, steal = map(int, fields[5:8])
    return (irq + softirq + steal) * 1e9 / os.sysconf("SC_CLK_TCK")


@both_backends
def test_a_storm_of_forks_has_the_time_of_cpu_stat_and_what_that_leaves_out(daemon, cgroup, backend):
    """On one CPU, since cpu.stat also charges a task for the time in which another CPU wakes up for it."""
    storm = cgroup.child("storm")
    session = record(daemon, cgroup, "cpu-clock", backend)
    stolen_before = stolen_ns(CPUS[-1])
    subprocess.run(["taskset", "-c", str(CPUS[-1]), "bash", "-c",
                    'echo 0 >"$0"; for _ in {1..2000}; do /bin/true; done', storm.directory / "cgroup.procs"],
                   check=True)
    stolen = stolen_ns(CPUS[-1]) - stolen_before
    [counted] = totals(daemon, session, "cpu-clock", storm)
    usage = int(re.search(r"usage_usec (\d+)", (storm.directory / "cpu.stat").read_text())[1]) * 1000
    assert counted == approx(usage + stolen / 2, abs=0.03 * usage + stolen / 2)
