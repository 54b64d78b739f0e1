"""Processes, OOM kills and disks on real kernels, with a real PMU driver and the memory controller."""

import pytest

from guest.service import finish
from support.daemon import total

MIB = 1 << 20


@pytest.mark.parametrize("guest", ["exact", "locked"], ids=["6.1", "6.12"])
def test_a_processes_instructions_agree_with_perf_stat(request, guest, figure):
    service = request.getfixturevalue(guest)
    service.start_load("neighbour", "sh -c 'while :; do sleep 0.05; done'")
    pid = service.start_stopped_load("loop", "exercise loop 400000000")
    service.record("processes", "--processes -e instructions",
                   during=f"perf stat -x, -o /tmp/reference -e instructions -p {pid} -- sh -c '{finish(pid)}'")
    assert service.report("show processes")["backend"] == "bpf"
    reference = float(service.guest.run("tail -n 1 /tmp/reference").split(",")[0])
    rows = service.rows("processes --by process --cgroup loop.service --step all -e instructions")
    counted = total(rows, "instructions", f"/load.slice/loop.service:exercise:{pid}")
    assert reference > 400_000_000 and figure("gap", abs(counted / reference - 1)) < 0.01


@pytest.mark.parametrize("guest", ["smp", "arm"], ids=["6.1", "6.12"])
def test_an_oom_kill_is_counted_though_its_cgroup_goes(request, guest):
    service = request.getfixturevalue(guest)
    cgroup = "/load.slice/leak.service"
    pid = service.start_stopped_load("leak", f"exercise touch {256 * MIB // 4096}",
                                     "-p MemoryMax=64M -p MemorySwapMax=0")
    service.record("oom", "--processes -e page-faults -I 50ms",
                   during=f"kill -CONT {pid}; while [ -d /sys/fs/cgroup{cgroup} ]; do sleep 0.2; done")
    kills = {row["target"]: row["value"] for row in service.rows("oom --step all -e oom.kills") if row["value"] != "0"}
    assert kills == {"/": "1", "/load.slice": "1", cgroup: "1"}
    [entry] = service.report("show oom")["oom_kills"]
    assert (entry["kind"], entry["details"]) == ("oom_kill",
                                                 {"cgroup": cgroup, "command": "exercise", "pid": int(pid), "uid": 0})
    assert [process["pid"] for process in service.report("processes oom") if process.get("oom_killed")] == [int(pid)]


def test_a_disk_has_the_bytes_that_were_written_to_it(arm):
    arm.record("disk", "--system -e page-faults", during="dd if=/dev/zero of=/dev/vdc bs=1M count=8 oflag=direct")
    rows = arm.rows("disk --by disk")
    assert total(rows, "disk.write", "vdc") == 8 * MIB
    assert total(rows, "disk.ops", "vdc") >= 8
