"""Both cgroup backends on a real PMU driver, and cgroup v2 with all its controllers."""

import pytest

from guest.service import SPIN, cycles_copies, finish, rate, until_stopped
from support.daemon import total

MIB = 1 << 20


def count_competing_loops(service, backend, events):
    """Two services share the CPU, doing the same work each time. Returns their totals by cgroup and event."""
    one = service.start_stopped_load("one", "exercise loop 200000000", "-p CPUWeight=100")
    two = service.start_stopped_load("two", "exercise loop 400000000", "-p CPUWeight=200")
    service.record(backend, f"--backend {backend} --cgroup one.service --cgroup two.service --no-psi -e {events}",
                   during=f"kill -CONT {one}; {finish(two)}; {until_stopped(one)}")
    service.guest.run("systemctl stop load.slice")
    assert service.report(f"show {backend}")["backend"] == backend
    return {(row["target"], row["name"]): row for row in service.rows(f"{backend} --step all")}


@pytest.mark.parametrize("events, quality, bound", [
    ("cycles,instructions", "exact", 0.01), (cycles_copies(10), "scaled", 0.02)], ids=["alone", "multiplexed"])
def test_backends_agree_on_hardware_events(exact, events, quality, bound, figure):
    perf, bpf = (count_competing_loops(exact, backend, events) for backend in ("perf", "bpf"))
    assert perf.keys() == bpf.keys() and len({cgroup for cgroup, _ in perf}) == 2
    assert {row["quality"] for row in [*perf.values(), *bpf.values()]} == {quality}
    gaps = [abs(float(bpf[key]["value"]) / float(perf[key]["value"]) - 1) for key in perf]
    assert figure("worst gap", max(gaps)) < bound


@pytest.mark.parametrize("guest, lockdown, multiplexed", [
    ("exact", None, False), ("exact", None, True), ("locked", "integrity", False), ("locked", "integrity", True),
    ("locked", "confidentiality", False)])
def test_the_shipped_session_is_on_bpf_and_agrees_with_perf_events(request, guest, lockdown, multiplexed, figure):
    service = request.getfixturevalue(guest)
    if lockdown == "confidentiality":
        service.guest.run(f"systemctl stop pmud.service; echo {lockdown} >/sys/kernel/security/lockdown")
    assert f"[{lockdown or 'none'}]" in service.guest.run("cat /sys/kernel/security/lockdown")
    service.pmuctl("status")
    service.run_as_shipped()
    # These cgroups are made after the session has started, so it must find their names.
    loads = [service.start_stopped_load("loop", "exercise loop 400000000"),
             service.start_stopped_load("touch", "exercise touch 40000")]
    if multiplexed:
        service.pmuctl(f"start --name rival --system --no-psi -e '{{{cycles_copies(6)}}}'")
    service.pmuctl("live system --count 1")
    service.pmuctl("mark --session system begin")
    service.record("perf", "--backend perf --cgroup loop.service --cgroup touch.service --no-psi "
                           "-e cycles,instructions,cpu-clock,page-faults",
                   during=f"kill -CONT {loads[0]}; {finish(loads[1])}; {until_stopped(loads[0])}")
    service.pmuctl("live system --count 1")

    status = service.report("status")
    assert [session["backend"] for session in status["sessions"] if session["name"] == "system"] == ["bpf"]
    assert not [line for line in service.journal() if "BPF" in line]
    bpf = service.rows("system --since begin --step all --cgroup loop.service --cgroup touch.service")
    perf = service.rows("perf --step all")
    gaps = [abs(total(bpf, event, cgroup) / total(perf, event, cgroup) - 1)
            for cgroup, events in (("/load.slice/loop.service", ()), ("/load.slice/touch.service", ("page-faults",)))
            for event in ("cycles", "instructions", "cpu-clock", *events)]
    assert {row["quality"] for row in bpf if row["name"] == "cycles"} == {"scaled" if multiplexed else "exact"}
    assert figure("worst gap", max(gaps)) < (0.05 if multiplexed else 0.01)


def test_auto_picks_bpf_on_6_12_and_counts(arm):
    busy = arm.start_load("busy", SPIN)
    arm.record("all", "--all-cgroups -e cycles", during="sleep 2")
    assert arm.report("show all")["backend"] == "bpf"
    assert not [line for line in arm.journal() if "BPF" in line]
    row, = arm.rows(f"all --step all --cgroup {busy} -e cycles")
    assert row["quality"] == "exact" and rate(row) == pytest.approx(1e9, rel=0.5)


def test_demanding_bpf_on_6_12_counts_the_root_without_idle_time(arm):
    arm.start_load("busy", SPIN, "-p CPUAffinity=1")
    arm.record("root", "--cgroup / --backend bpf -e cycles,cpu-clock", during="sleep 3")
    rows = {row["name"]: row for row in arm.rows("root --step all -e cycles,cpu-clock")}
    # Three CPUs are counted, and one of them is busy. The emulated PMU counts a cycle each nanosecond, idle or not.
    assert 0.9e9 < rate(rows["cpu-clock"]) < 2e9
    assert rate(rows["cycles"]) == pytest.approx(rate(rows["cpu-clock"]), rel=0.05)


def cgroup_number(service, cgroup, file, key):
    words = service.guest.run(f"cat /sys/fs/cgroup{cgroup}/{file}").replace("=", " ").split()
    return int(words[words.index(key) + 1]) if key in words else 0


@pytest.fixture(params=["arm", "exact"])
def either(request):
    """Linux 6.12, then 6.1."""
    return request.getfixturevalue(request.param)


def test_throttling(either):
    pid = either.start_stopped_load("capped", "exercise loop 100000000", "-p CPUQuota=20% -p CPUQuotaPeriodSec=20ms")
    before = cgroup_number(either, "/load.slice/capped.service", "cpu.stat", "throttled_usec")
    either.record("capped", "--cgroup capped.service -e cycles", during=f"{finish(pid)}; sleep 0.5")
    throttled = cgroup_number(either, "/load.slice/capped.service", "cpu.stat", "throttled_usec") - before
    assert throttled > 10_000
    assert total(either.rows("capped"), "cpu.throttled") == pytest.approx(throttled, rel=0.05)


def test_memory_in_use(either):
    either.guest.run(finish(either.start_stopped_load("big", f"exercise touch {64 * MIB // 4096}")))
    either.record("big", "--cgroup big.service -e cycles")
    mean = total(either.rows("big --step all"), "memory.current")
    assert mean == pytest.approx(64 * MIB, rel=0.05)


def test_io_bytes(either):
    either.start_load("disk", "sleep infinity", "-p IOAccounting=yes")
    either.guest.run("dd if=/dev/zero of=/blob bs=1M count=16 conv=fsync")
    copy = "dd if=/blob of=/blob bs=1M iflag=direct oflag=direct conv=notrunc count=8; dd if=/blob of=/dev/null " \
           "bs=1M iflag=direct"
    either.record("disk", "--cgroup disk.service -e cycles",
                  during=f"(echo 0 >/sys/fs/cgroup/load.slice/disk.service/cgroup.procs; {copy})")
    rows = either.rows("disk")
    assert total(rows, "io.read") == pytest.approx(24 * MIB, rel=0.02)
    assert total(rows, "io.write") == pytest.approx(8 * MIB, rel=0.02)


def test_container_is_named_from_its_runtimes_private_files(arm):
    identity = "c0ffee" + "0" * 58
    arm.guest.run(f"""
        mkdir -p /var/lib/docker/containers/{identity}
        echo '{{"ID":"{identity}","Name":"/shop"}}' >/var/lib/docker/containers/{identity}/config.v2.json
        chown -R stranger /var/lib/docker; chmod -R go= /var/lib/docker""")
    scope = f"/load.slice/docker-{identity}.scope"
    arm.guest.run(f"systemd-run -q --scope --slice load --unit docker-{identity} -p KillSignal=KILL {SPIN} &")
    arm.guest.wait_for(f"[ -d /sys/fs/cgroup{scope} ]")
    arm.record("shop", "--cgroup shop -e cycles")
    assert total(arm.rows("shop"), "cycles", scope) > 0


def test_isolated_cpu_is_left_alone_unless_asked_for(arm):
    isolated = arm.start_load("isolated", SPIN, "-p CPUAffinity=3")
    arm.run_as_shipped()
    arm.pmuctl("start --name fast --system --all-cgroups -e cycles -I 100ms")
    assert not arm.interrupts_each_tick("fast", cpu=3)
    assert [row["target"] for row in arm.rows("system --step all --by cpu -e cycles")] == ["0", "1", "2"]

    arm.pmuctl(f"start --name asked --cpu 3 --cgroup {isolated} -e cycles -I 100ms")
    assert arm.interrupts_each_tick("asked", cpu=3)
    assert total(arm.rows("asked --by cpu"), "cycles", "3") > 0


def test_shipped_session_does_not_multiplex_and_leaves_counters(either):
    busy = either.start_load("busy", SPIN, "-p CPUAffinity=0")
    either.run_as_shipped()
    either.pmuctl("live system --count 2")
    other_tool = either.guest.run("perf stat -x, -C 0 -e '{cycles,cycles}' -- sleep 1 2>&1").splitlines()
    assert [float(line.split(",")[4]) for line in other_tool] == [100, 100]
    either.pmuctl("live system --count 1")
    machine, cgroups = (either.rows(f"system --by {scope} -e cycles") for scope in ("system", "cgroup"))
    assert total(machine, "cycles") > 0 and total(cgroups, "cycles", busy) > 0
    assert {row["quality"] for row in machine + cgroups} == {"exact"}
