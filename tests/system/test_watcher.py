"""The one watcher that all sessions share, on the real kernel.

Sessions must share one hook, and a hung file system must delay no tick."""

import os
import subprocess
from pathlib import Path

import pytest

from support.daemon import total
from support.waiting import wait_for

CONTAINER = "c0ffee" + 58 * "0"


def start_on_bpf(daemon, *arguments):
    result = daemon.run("start", "--backend", "bpf", *arguments, status=None)
    if "cannot count cgroups with BPF" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def kernel_objects(daemon):
    links = []
    for entry in Path(f"/proc/{daemon.pid}/fd").iterdir():
        try:
            links.append(os.readlink(entry))
        except FileNotFoundError:
            pass
    return sorted(link for link in links if "bpf" in link or "perf_event" in link or "inotify" in link)


def test_eight_sessions_share_one_hook_and_each_gets_every_count(daemon, cgroup, start_workload):
    workload = start_workload(cgroup)
    arguments = ("--cgroup", cgroup.path, "-e", "page-faults,cpu-clock")
    names = [start_on_bpf(daemon, *arguments, "-I", "1h")]
    alone = kernel_objects(daemon)
    names += [start_on_bpf(daemon, *arguments, "-I", f"{10 * number}ms") for number in range(1, 8)]
    assert kernel_objects(daemon) == alone

    counts = []
    for name in reversed(names):
        workload.do("touch", 2000)
        daemon.run("stop", name)
        counts.append(total(daemon.rows(name), "page-faults"))
    assert counts == pytest.approx([2000 * number for number in range(1, 9)], rel=0.01)
    assert kernel_objects(daemon) == []


def test_a_session_on_perf_events_goes_on_when_the_hook_comes_and_goes(daemon, cgroup):
    def add_child(name):
        path = cgroup.child(name).path
        wait_for(lambda: path in {row["target"] for row in daemon.rows(perf, "-e", "page-faults")}, path)

    perf = daemon.start("--backend", "perf", "--cgroup", f"{cgroup.path}/*", "-e", "page-faults", "-I", "20ms")
    add_child("before")
    bpf = start_on_bpf(daemon, "--all-cgroups")
    add_child("beside")
    daemon.run("stop", bpf)
    add_child("after")


def test_the_hooks_own_counts_agree_with_perf_events(daemon, cgroup):
    """It reads no counter for clocks and context switches."""
    arguments = ("--cgroup", cgroup.path, "-e", "context-switches,cpu-clock,task-clock", "--no-psi")
    names = [start_on_bpf(daemon, *arguments), daemon.start("--backend", "perf", *arguments)]
    work = "import time\nfor _ in range(3000): sum(range(20000)); time.sleep(1e-5)"
    subprocess.run(["sh", "-c", 'echo $$ >"$0/cgroup.procs"; exec python3 -c "$1"', cgroup.directory, work], check=True)
    for name in names:
        daemon.run("stop", name)
    bpf, perf = (daemon.rows(name) for name in names)
    assert total(perf, "context-switches") > 1000
    for event in ("context-switches", "cpu-clock", "task-clock"):
        assert total(bpf, event) == pytest.approx(total(perf, event), rel=0.01), event


def test_a_pause_stores_no_target_again(daemon, cgroup, start_workload):
    workload = start_workload(cgroup.child("job"))
    name = daemon.start("--system", "--cgroup", f"{cgroup.path}/*", "-e", "page-faults", "-I", "1h")
    for _ in range(3):
        workload.do("touch", 1000)
        daemon.run("pause", name)
        workload.do("touch", 5000)
        daemon.run("resume", name)
    daemon.run("stop", name)
    row, = daemon.rows(name, "--by", "cgroup", "--step", "all", "-e", "page-faults")
    assert float(row["value"]) == pytest.approx(3000, rel=0.01) and row["quality"] == "exact"


# Nobody answers for this mount, so whatever touches it waits until its descriptor is closed.
HANG_DOCKER = """mount -t tmpfs tmpfs /var/lib && mkdir /var/lib/docker && exec 9<>/dev/fuse &&
    mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 hang /var/lib/docker && exec "$@" """


@pytest.mark.parametrize("backend", ["auto", "perf"])
def test_no_tick_waits_for_a_runtimes_files(root, start_daemon, cgroup, start_workload, backend):
    wrapper = ("unshare", "--mount", "sh", "-c", HANG_DOCKER, "sh")
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine cannot mount a FUSE file system")
    daemon = start_daemon(wrapper=wrapper)
    name = daemon.start("--backend", backend, "--cgroup", f"{cgroup.path}/*", "-e", "page-faults", "-I", "500ms")
    container = cgroup.child(f"docker-{CONTAINER}.scope")

    def waiting_for_fuse():
        return [thread for thread in Path(f"/proc/{daemon.pid}/task").iterdir()
                if (thread / "comm").read_text() == "names\n" and (thread / "stat").read_text().split()[2] == "D"]

    wait_for(waiting_for_fuse, "the lookup to hang")
    daemon.wait_ticks(name, 2)
    start_workload(container).do("touch", 3000)
    daemon.wait_ticks(name, 2)
    other = daemon.start("--cgroup", container.path, "-e", "page-faults")
    daemon.run("stop", other)
    assert waiting_for_fuse()
    daemon.run("stop", name)
    assert daemon.session(name)["late_ticks"] == 0
    assert total(daemon.rows(name), "page-faults", container.path) == pytest.approx(3000, rel=0.02)
