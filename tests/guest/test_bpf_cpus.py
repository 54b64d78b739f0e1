"""The BPF backend on Linux 6.1 and 6.12 with several CPUs, which come and go."""

import pytest

from guest.service import SPIN, rate
from support.daemon import total


@pytest.fixture(params=["smp", "arm"])
def several(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("offline_seconds", [0, 2.5], ids=["between two ticks", "for a while"])
def test_hotplug_is_marked_and_counting_resumes(several, offline_seconds):
    several.start_load("busy", SPIN, "-p CPUAffinity=0")
    pid = several.show("MainPID", "busy")
    several.pmuctl("start --name plug --backend bpf --cgroup busy.service --no-psi -e cycles,cpu-clock -I 2s")
    several.pmuctl("live plug --count 1")
    several.guest.run(f"cd /sys/devices/system/cpu/cpu1; echo 0 >online; sleep {offline_seconds}; echo 1 >online")
    several.guest.run(f"taskset -pc 1 {pid}; pmuctl live plug --count 4; pmuctl stop plug")
    for event in ("cycles", "cpu-clock"):
        rows = several.rows(f"plug -e {event}")
        assert all(row["quality"] != "exact" or rate(row) > 0.7e9 for row in rows[:-1]), rows
        assert "partial" in {row["quality"] for row in rows}
        assert rows[-2]["quality"] == "exact"


def test_a_task_that_another_cpu_moves_is_split_as_the_kernel_splits_it(several):
    home = several.start_load("busy", SPIN, "-p CPUAffinity=1 -p Delegate=yes")
    pid = several.show("MainPID", "busy")
    several.guest.run(f"mkdir /sys/fs/cgroup{home}/visit")
    for backend in ("perf", "bpf"):
        several.pmuctl(f"start --name {backend} --backend {backend} --cgroup {home}/visit --no-psi -e cpu-clock -I 1h")
    several.guest.run(f"""cd /sys/fs/cgroup{home}
        taskset -c 0 sh -c 'echo {pid} >visit/cgroup.procs; sleep 0.5; echo {pid} >cgroup.procs; sleep 1'
        pmuctl stop perf; pmuctl stop bpf""")
    assert total(several.rows("bpf"), "cpu-clock") == pytest.approx(total(several.rows("perf"), "cpu-clock"), rel=0.02)
    assert not [line for line in several.journal() if "no tracepoint" in line]


def test_an_isolated_cpu_is_not_interrupted(several):
    several.start_load("isolated", SPIN, "-p CPUAffinity=3")
    several.pmuctl("start --name all --all-cgroups --backend bpf -e cycles -I 100ms")
    assert not several.interrupts_each_tick("all", cpu=3)
