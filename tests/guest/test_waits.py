"""The account of waits on the kernels of Debian 12, which throttle and wake tasks in ways of their own."""

import os

import pytest

from guest.service import SPIN
from support.daemon import total
from support.staged import shares

KINDS = ["pinned", "migrating", "threaded", "sleeping"]
POD = "/load.slice/load-pod.slice"
# CI stages it once. Twenty make a figure.
REPEATS = int(os.environ.get("PMUD_INCIDENT_REPEATS", "1"))


@pytest.fixture(params=["smp", "arm"], ids=["6.1", "6.12"])
def service(request):
    return request.getfixturevalue(request.param)


def test_waits_agree_with_the_kernels(service, figure):
    service.start_load("waiters", "sleep infinity", "-p Delegate=yes")
    top = "/load.slice/waiters.service"
    output = service.guest.run(f"""
        all_stopped() {{ for pid in $pids; do while grep -L stopped /proc/$pid/task/*/status | grep -q .; do
            sleep 0.2; done; done; }}
        waited() {{ for pid in $pids; do sum=0; for task in /proc/$pid/task/*; do
            read -r _ ns _ <$task/schedstat; sum=$((sum + ns)); done; echo $sum; done; }}
        pids=
        for kind in {' '.join(KINDS)}; do
            mkdir /sys/fs/cgroup{top}/$kind
            (echo 0 >/sys/fs/cgroup{top}/$kind/cgroup.procs; exec taskset -c 0,1 waiter $kind 2500 &>/dev/null) &
            pids="$pids $!"; disown
        done
        all_stopped
        pmuctl start --name waits --all-cgroups -e page-faults >/dev/null
        waited; kill -CONT $pids; sleep 2.5; all_stopped; waited
        pmuctl stop waits >/dev/null""")
    totals = [int(line) for line in output.split()]
    rows = service.rows("waits --step all")
    for kind, before, after in zip(KINDS, totals[:len(KINDS)], totals[len(KINDS):], strict=True):
        waited = total(rows, "cpu.wait", f"{top}/{kind}")
        assert abs(figure(f"gap when {kind}", waited * 1000 / (after - before) - 1)) < 0.02
        assert total(rows, "cpu.wait_unattributed", f"{top}/{kind}") < 0.02 * waited


def test_a_quota_on_the_parent_is_not_blamed_on_whoever_ran_meanwhile(service, figure):
    """They have the isolated CPU to themselves."""
    service.start_load("app", SPIN, "--slice load-pod -p CPUAffinity=3 -p CPUWeight=100")
    service.start_load("neighbour", SPIN, "-p CPUAffinity=3 -p CPUWeight=idle")
    service.guest.run("systemctl set-property --runtime load-pod.slice CPUQuota=20%")
    service.pmuctl("start --name quota --all-cgroups --cpu 3 -e cpu-clock -I 250ms")
    right = 0
    for _ in range(REPEATS):
        service.guest.run("sleep 5")
        [victim] = [each for each in service.report("blame quota --cgroup app.service --window 5s")["victims"]
                    if each["resource"] == "cpu"]
        share = figure("share of the quota", shares(victim).get(("quota", POD), 0) / 100)
        right += share >= 0.95 and (victim["cause"], victim["quota"]) == ("throttled", POD)
    assert right >= 0.95 * REPEATS
