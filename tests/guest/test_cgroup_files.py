"""Stacked devices, quotas and starvation, as real kernels account for them."""

import pytest

from guest.service import SPIN, rate, until_stopped
from support.daemon import total

MIB = 1 << 20
SECTORS = 128 * 2048
PERF_EVENT_TREE = "/sys/fs/cgroup/perf_event"
WRITER = "/load.slice/writer.service"

# Each makes /dev/top.
STACKS = {
    "linear": f"map top '0 {SECTORS} linear /dev/vdc 0'",
    "nested": f"addpart /dev/vdc 1 2048 {SECTORS}; map middle '0 {SECTORS} linear /dev/vdc1 0';"
              f"map top '0 {SECTORS} linear /dev/middle 0'",
    "striped": f"map top '0 {SECTORS} striped 2 128 /dev/vdc 0 /dev/vdd 0'",
    "multipath": f"map top '0 {SECTORS} multipath 0 0 1 1 round-robin 0 2 1 /dev/vdc 1 /dev/vdd 1'",
    "raid0": "array 0",
    "raid1": "array 1 --assume-clean",
    "loop": "dd if=/dev/zero of=/image bs=1M count=32 conv=fsync; losetup --direct-io=on /dev/loop0 /image;"
            f"map top '0 {32 * 2048} linear /dev/loop0 0'",
}
TOOLS = """
    map() { dmsetup create --noudevsync $1 --table "$2"
            ln -s /dev/$(dmsetup info -c --noheadings -o blkdevname $1) /dev/$1; }
    array() { MDADM_NO_UDEV=1 mdadm --build /dev/md0 --raid-devices 2 --level "$@" /dev/vdc /dev/vdd
              ln -s /dev/md0 /dev/top; }
"""
TAKE_APART = """
    set +e
    dmsetup remove_all --noudevsync; mdadm --stop /dev/md0; losetup -D; delpart /dev/vdc 1
    echo 1 >/sys/block/zram0/reset; rm -f /dev/top /dev/middle /image
"""


@pytest.fixture(params=["arm", "smp"])
def unified(request):
    """Linux 6.12, then 6.1."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def disks(unified):
    unified.start_load("writer", "sleep infinity", "-p IOAccounting=yes")
    yield unified
    unified.guest.run(TAKE_APART)


def as_writer(script):
    return f"(echo 0 >/sys/fs/cgroup{WRITER}/cgroup.procs; {script})"


def write(device, mebibytes):
    return f"dd if=/dev/zero of={device} bs=1M count={mebibytes} oflag=direct conv=notrunc"


def record_io(service, script):
    service.guest.run("sync")
    # Both backends read the same files, and loading the hook takes a guest seconds.
    service.record("io", "--backend perf --cgroup / --cgroup writer.service -e page-faults -I 100ms", during=script)
    rows = service.rows("io -e io.read,io.write")
    assert {row["quality"] for row in rows} == {"exact"}
    return rows


@pytest.mark.parametrize("unified, stack", [("arm", stack) for stack in STACKS] + [("smp", "nested"), ("smp", "raid1")],
                         indirect=["unified"])
def test_each_byte_counts_once(disks, stack):
    disks.guest.run(TOOLS + STACKS[stack])
    read = "dd if=/dev/top of=/dev/null bs=1M count=16 iflag=direct"
    rows = record_io(disks, as_writer(f"{write('/dev/top', 32)}; {read}"))
    for cgroup, slack in ((WRITER, 0.5 * MIB), ("/", 4 * MIB)):
        assert total(rows, "io.write", cgroup) == pytest.approx(32 * MIB, abs=slack)
        assert total(rows, "io.read", cgroup) == pytest.approx(16 * MIB, abs=slack)


def test_a_partition_beside_a_volume_counts_and_zram_does_not(disks):
    disks.guest.run(f"{TOOLS}{STACKS['nested']}; echo 16M >/sys/block/zram0/disksize")
    others = f"{write('/dev/vdc', 1)}; {write('/dev/zram0', 8)}"
    rows = record_io(disks, as_writer(f"{write('/dev/top', 32)} & {others}; wait"))
    assert total(rows, "io.write", WRITER) == 33 * MIB


def test_a_volume_that_is_made_again_makes_no_spike_and_no_loss(disks):
    disks.guest.run(f"{TOOLS}{STACKS['linear']}; {as_writer(write('/dev/top', 8))}")
    rows = record_io(disks, f"""{TOOLS}
        {as_writer(write('/dev/top', 4))}
        dmsetup remove --noudevsync top; rm /dev/top
        {as_writer(write('/dev/vdd', 2))}
        {STACKS['linear']}
        {as_writer(write('/dev/top', 16))}""")
    assert total(rows, "io.write", WRITER) == 22 * MIB


def test_writeback_is_booked_while_its_cgroup_sleeps(disks):
    disks.pmuctl("start --name io --cgroup writer.service -e page-faults -I 100ms")
    disks.guest.run(f"sync; {as_writer('dd if=/dev/zero of=/image bs=1M count=16')}")
    disks.guest.run("pmuctl live io --count 5; sync; pmuctl live io --count 2; pmuctl mark io synced")
    disks.guest.run("pmuctl live io --count 5; pmuctl stop io")
    synced_ns = disks.report("show io")["marks"][0]["time_ns"]
    rows = disks.rows(f"io -e io.write --until @{synced_ns / 1e9:.3f}")
    assert total(rows, "io.write") == pytest.approx(16 * MIB, rel=0.02)


@pytest.fixture
def join_perf_event_tree():
    """Where that controller is on v1, pmud follows its tree, which container runtimes fill and systemd does not."""
    services = set()

    def join(service, cgroup):
        services.add(service)
        service.guest.run(f"""
            mkdir -p {PERF_EVENT_TREE}{cgroup}
            for pid in $(</sys/fs/cgroup/unified{cgroup}/cgroup.procs); do
                echo $pid >{PERF_EVENT_TREE}{cgroup}/cgroup.procs
            done""")

    yield join
    for service in services:
        service.guest.run("systemctl stop load.slice; shopt -s globstar;"
                          f"ls -dr {PERF_EVENT_TREE}/load.slice/**/ | while read -r folder; do rmdir $folder; done")


def test_v1_has_io_only_once_its_kernel_counts_it(x86, join_perf_event_tree):
    join_perf_event_tree(x86, x86.start_load("writer", "sleep infinity", "-p BlockIOAccounting=yes"))
    folder = f"/sys/fs/cgroup/blkio{WRITER}"
    read = f"(echo 0 >{folder}/cgroup.procs; dd if=/dev/vda of=/dev/null bs=64K count=16 iflag=direct)"
    rule = f"echo $(</sys/block/vda/dev) {1 << 40} >%s/blkio.throttle.read_bps_device"
    x86.guest.run(f"{rule % folder}; {read}")
    x86.record("plain", "--cgroup writer.service -e page-faults", during=read)
    assert {row["quality"] for row in x86.rows("plain -e io.read")} == {"unsupported"}
    x86.guest.run(f"{rule % '/sys/fs/cgroup/blkio'}; {read.replace(WRITER, '')}")
    x86.record("ruled", "--cgroup writer.service -e page-faults", during=read)
    assert total(x86.rows("ruled"), "io.read") == MIB


def shares(rows, name, target):
    return [rate(row) / 1e6 for row in rows if (row["name"], row["target"]) == (name, target)]


@pytest.mark.parametrize("guest, controller", [("arm", True), ("arm", False), ("smp", True), ("x86", True)])
def test_a_pods_quota_throttles_its_busy_container(request, guest, controller, join_perf_event_tree, figure):
    """Throttling is a share of time, also under an ancestor's quota."""
    service = request.getfixturevalue(guest)
    options = "--slice load-pod" + (" -p CPUWeight=100" if controller else "")
    spin_on_two = "sh -c 'for cpu in 0 1; do taskset -c $$cpu sh -c \"while :; do :; done\" & done; wait'"
    service.start_load("idle", "sleep infinity", options)
    service.guest.run("systemctl set-property --runtime load-pod.slice CPUQuota=60%")
    service.start_load("app", spin_on_two, options)
    pod = "/load.slice/load-pod.slice"
    if guest == "x86":
        service.guest.wait_for(f"(($(wc -l </sys/fs/cgroup/unified{pod}/app.service/cgroup.procs) == 3))")
        for name in ("app", "idle"):
            join_perf_event_tree(service, f"{pod}/{name}.service")
    service.record("all", "--all-cgroups -e cpu-clock", during="""
        pmuctl start --name alone --cgroup app.service -e cpu-clock; sleep 3; pmuctl stop alone""")

    rows = service.rows("all --step all")
    running = shares(rows, "cpu-clock", f"{pod}/app.service")[0] / 1000 / 2
    assert running == pytest.approx(0.3, abs=0.05)
    errors = [abs(shares(found, "cpu.throttled", cgroup)[0] - (1 - running)) for found, cgroup in (
        (rows, pod), (rows, f"{pod}/app.service"), (service.rows("alone --step all"), f"{pod}/app.service"))]
    assert figure("worst error in the share", max(errors)) < 0.1
    assert shares(rows, "cpu.throttled", f"{pod}/idle.service") == [0]
    assert shares(rows, "cpu.throttled_own", f"{pod}/app.service") == [0]
    assert shares(rows, "cpu.throttled_own", pod) == shares(rows, "cpu.throttled", pod)


@pytest.mark.parametrize("backend", ["bpf", "perf"])
def test_a_task_behind_a_real_time_hog_stalls_in_each_interval(unified, backend, figure):
    """A stall is in the intervals in which it happened, and is never above 100%."""
    victim = "/load.slice/victim.service"
    # The kernel leaves it a twentieth of each second, in which it must not finish.
    pid = unified.start_stopped_load("victim", "exercise loop 200000000", "-p CPUAffinity=1")

    def stalled_us():
        return int(unified.guest.run(f"head -1 /sys/fs/cgroup{victim}/cpu.pressure").rpartition("=")[2])

    unified.pmuctl(f"start --name starved --backend {backend} --system --cgroup victim.service -e page-faults -I 200ms")
    before_us = stalled_us()
    unified.start_load("hog", SPIN, "-p CPUAffinity=1 -p CPUSchedulingPolicy=fifo -p CPUSchedulingPriority=1")
    unified.guest.run(f"kill -CONT {pid}; sleep 2; systemctl stop hog; {until_stopped(pid)}; pmuctl stop starved")
    rows = unified.rows("starved --by cgroup -e psi.cpu.some")
    assert {row["quality"] for row in rows} == {"exact"}
    assert 0.95 < max(shares(rows, "psi.cpu.some", victim)) <= 1 + 1e-9
    assert abs(figure("error in the total", total(rows, "psi.cpu.some") / (stalled_us() - before_us) - 1)) < 0.03
