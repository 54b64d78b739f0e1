"""Throttling, memory and I/O where their controllers are on cgroup v1, beside v2."""

import os

import pytest

from support.daemon import total
from support.waiting import wait_for


def test_throttling_comes_from_the_v1_cgroup_of_the_same_path(daemon, cgroup, twin, start_workload):
    cpu = twin("cpu")
    (cpu / "cpu.cfs_quota_us").write_text("5000")
    workload = start_workload(cgroup)
    workload.do("cpu", min(os.sched_getaffinity(0)))  # The kernel's sum over CPUs is then a share of time.
    name = daemon.start("--cgroup", cgroup.path, "-I", "50ms")
    (cpu / "cgroup.procs").write_text(str(workload.pid))
    workload.do("spin", 30)
    workload.end()

    def throttled_us():
        return int((cpu / "cpu.stat").read_text().split("throttled_time ")[1].split()[0]) // 1000

    before = wait_for(throttled_us, "throttling")
    daemon.run("stop", name)
    # The kernel adds a spell when it ends, and the last one can be longer than what is left of the session.
    period_us = 100_000
    assert before > 2 * period_us
    assert before - period_us <= total(daemon.rows(), "cpu.throttled") <= throttled_us()


@pytest.mark.parametrize("backend", ["auto", "perf"])
def test_a_parents_quota_on_two_cpus_gives_a_share_of_time(daemon, cgroup, twin, start_workload, backend):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("it needs two CPUs")
    pod = twin("cpu")
    (pod / "cpu.shares").write_text("102400")
    (pod / "cpu.cfs_quota_us").write_text("40000")
    app, idle = cgroup.child("app"), cgroup.child("idle")
    for cpu in cpus:
        workload = start_workload(app)
        workload.do("cpu", cpu)
        (pod / "cgroup.procs").write_text(str(workload.pid))
        workload.begin("duty", 1000)
    wait_for(lambda: "nr_throttled 0" not in (pod / "cpu.stat").read_text(), "throttling")
    daemon.wait_stopped(daemon.start("--backend", backend, "--cgroup", cgroup.path, "--cgroup", f"{cgroup.path}/*",
                                     "-I", "500ms", "--duration", "1500ms"))
    shares = {(row["target"], row["name"]): float(row["value"]) / float(row["seconds"]) / 1e6
              for row in daemon.rows("--step", "all", "-e", "cpu.throttled,cpu.throttled_own")}
    most = pytest.approx(0.8, abs=0.1)
    assert shares == {(cgroup.path, "cpu.throttled"): most, (cgroup.path, "cpu.throttled_own"): most,
                      (app.path, "cpu.throttled"): most, (app.path, "cpu.throttled_own"): 0,
                      (idle.path, "cpu.throttled"): 0, (idle.path, "cpu.throttled_own"): 0}


def test_a_blkio_file_that_measures_nothing_is_unsupported(daemon, twin):
    if (twin("blkio").parent / "blkio.throttle.io_service_bytes_recursive").read_text() != "Total 0\n":
        pytest.skip("this kernel's v1 controller counts I/O")
    daemon.wait_stopped(daemon.start("--cgroup", "/", "--duration", "20ms"))
    assert {row["quality"] for row in daemon.rows("-e", "io.read,io.write")} == {"unsupported"}
    check, = (check for check in daemon.json("doctor")["checks"] if check["name"] == "cgroup-files")
    assert check["status"] == "limited" and "io.write" in check["finding"]


def test_a_cgroup_with_no_twin_has_no_such_value(daemon, cgroup, twin):
    twin("cpu")
    daemon.wait_stopped(daemon.start("--cgroup", cgroup.child("alone").path, "--duration", "20ms"))
    assert {row["quality"] for row in daemon.rows("-e", "cpu.throttled")} == {"unsupported"}
