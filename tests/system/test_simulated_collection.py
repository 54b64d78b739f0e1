"""Collection on hardware that only the simulated PMU has: multiplexing, uncore, hybrid cores and hotplug."""

import errno
import os
import shutil
import signal
from contextlib import contextmanager
from itertools import groupby

import pytest
from pytest import approx

from support.machines import MACHINES
from support.simulation import Simulation
from support.waiting import wait_for

RAW_EVENTS = [f"cpu/event=0xd1,umask={umask:#x},name=e{umask}/" for umask in range(1, 13)]
READS = "uncore_imc/cas_count_read/"
LINES_PER_MIB = 2**20 / 64


@pytest.fixture
def simulate(tmp_path, start_daemon):
    def start(machine="sapphirerapids"):
        sim = Simulation(tmp_path, machine)
        return sim, start_daemon(sim=sim)
    return start


@contextmanager
def frozen(daemon):
    """No tick falls within this."""
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def start(daemon, events, *arguments, interval="50ms"):
    return daemon.start("-e", events, "-I", interval, "--no-psi", *arguments)


def finish(daemon, name, *select, ticks=4):
    daemon.wait_ticks(name, ticks)
    daemon.run("stop", name)
    return daemon.rows(name, *select)


def record_long_interval(sim, daemon, events, *arguments):
    """So long that no delay of a loaded machine shows in its rates."""
    name = start(daemon, events, *arguments, interval="1h")
    sim.stall(300)
    daemon.run("stop", name)
    return name


def rates(daemon, name, scope):
    """For each target and event, its count a second over the whole session."""
    return {(row["target"], row["name"]): float(row["value"]) / float(row["seconds"])
            for row in daemon.rows(name, "--by", scope, "--step", "all") if row["value"]}


def history(rows, target):
    """A target's qualities in order, without repeats."""
    return [quality for quality, _ in groupby(row["quality"] for row in rows if row["target"] == target)]


def mean_rate(rows):
    return sum(float(row["value"]) for row in rows) / sum(float(row["seconds"]) for row in rows)


def near(expected):
    return approx(expected, rel=0.005)


def roughly(expected):
    """For short intervals. Counters are read a moment after the clock, and a loaded machine stretches that moment."""
    return approx(expected, rel=0.2)


def test_multiplexed_events_are_scaled_on_each_cpu(simulate):
    sim, daemon = simulate("skylake")
    for umask in range(1, 13):
        sim.rate(f"cpu/event=0xd1,umask={umask}/", umask * 1e6)
        sim.rate(f"cpu/event=0xd1,umask={umask}/", umask * 5e6, cpus=[1])
    name = record_long_interval(sim, daemon, ",".join(RAW_EVENTS), "--cpu", "0,1")
    rows = daemon.rows(name)
    assert len(rows) == 12 and all(float(row["coverage"]) < 0.5 for row in rows)
    assert rates(daemon, name, "cpu") == near({(cpu, f"e{umask}"): umask * each for umask in range(1, 13)
                                               for cpu, each in [("0", 1e6), ("1", 5e6)]})
    assert {row["quality"] for row in rows} == {"scaled"}


def test_named_copies_of_an_event_each_take_a_counter(simulate):
    sim, daemon = simulate("zen3")
    copies = ",".join(f"cpu/event=0xc0,name=copy{number}/" for number in range(12))
    for _ in range(2):
        start(daemon, copies, "--cpu", "0", "--nmi-watchdog", "keep")
        assert len(sim.open_counters(pmu="cpu")) == 12


def test_a_group_that_gets_no_counter_is_unknown_and_not_zero(simulate):
    sim, daemon = simulate("zen3")
    name = start(daemon, "instructions")
    daemon.wait_ticks(name)
    sim.hold_counters(6)
    last = finish(daemon, name)[-1]
    assert (last["value"], last["quality"]) == ("", "unknown")


def test_sessions_share_a_group_and_each_keeps_its_own_reading(simulate):
    sim, daemon = simulate("zen3")
    events = "{instructions,cycles,branches,branch-misses}"
    first = start(daemon, events)
    opened = len(sim.open_counters())
    daemon.wait_ticks(first, 4)
    second = start(daemon, events)
    assert len(sim.open_counters()) == opened

    for name in (first, second):
        rows = [row for row in finish(daemon, name, ticks=6) if row["name"] == "instructions"]
        assert history(rows[-6:], "all") == ["exact"]  # Earlier, the second session's probe took a turn.
        assert rates(daemon, name, "cpu")["0", "instructions"] == roughly(3e9)
        assert len(sim.open_counters()) == (opened if name == first else 0)


def test_uncore_counts_each_box_once_at_its_socket(simulate):
    sim, daemon = simulate()
    boxes = len(sim.machine.find_pmus("uncore_imc"))
    sim.rate(READS, 100 * LINES_PER_MIB, socket=0)
    sim.rate(READS, 300 * LINES_PER_MIB, socket=1)
    name = record_long_interval(sim, daemon, READS)
    assert rates(daemon, name, "socket") == near({("0", READS): 100 * boxes, ("1", READS): 300 * boxes})
    assert rates(daemon, name, "system") == near({("all", READS): 400 * boxes})


@pytest.mark.parametrize("target", [["--cpu", "0"], ["--cgroup", "/web"]])
def test_uncore_is_unsupported_without_the_machine(simulate, target):
    sim, daemon = simulate()
    sim.load("/web")
    rows = finish(daemon, start(daemon, f"{READS},instructions", *target), ticks=1)
    assert {(row["name"], row["quality"]) for row in rows} == {(READS, "unsupported"), ("instructions", "exact")}


def test_a_snapshot_event_is_not_differenced(simulate):
    sim, daemon = simulate()
    sim.rate("msr/cpu_thermal_margin/", 37, gauge=True)
    rows = finish(daemon, start(daemon, "msr/cpu_thermal_margin/", "--cpu", "2"), "--by", "cpu")
    assert {row["value"] for row in rows} == {"37"}


def test_each_hybrid_cpu_has_only_its_own_events(simulate):
    sim, daemon = simulate("alderlake")
    sim.rate("instructions", 1e9, cpus=[4, 5])
    name = record_long_interval(sim, daemon, "instructions,cpu_atom/event=0x71,name=small/")
    rows = daemon.rows(name, "--by", "cpu")
    assert {row["target"] for row in rows if row["name"] == "small" and row["value"]} == {"4", "5"}
    assert rates(daemon, name, "system")["all", "instructions"] == near(4 * 3e9 + 2 * 1e9)


def test_a_process_on_both_types_of_core_counts_once(simulate, start_workload):
    sim, daemon = simulate("alderlake")
    pid = start_workload().pid
    sim.machine.add_process(pid)
    sim.load(pid=pid, cpus=[0, 4], share=0.25)
    sim.rate("instructions", 1e9, cpus=[4, 5])
    sim.rate("cpu_atom/event=0x71/", 4e6)
    name = record_long_interval(sim, daemon, "instructions,cpu_atom/event=0x71,name=small/", "--pid", pid)
    assert rates(daemon, name, "pid") == near({(str(pid), "instructions"): 1e9, (str(pid), "small"): 1e6})
    assert [row["quality"] for row in daemon.rows(name)] == ["exact", "partial"]


@pytest.mark.parametrize("target", [[], ["--cgroup", "/web"]])
def test_a_cpu_of_unknown_type_that_comes_online_makes_sums_partial(simulate, target):
    sim, daemon = simulate("alderlake")
    sim.load("/web", cpus=[0, 5])
    sim.set_online(5, False)
    name = start(daemon, "instructions", *target)
    daemon.wait_ticks(name)
    with frozen(daemon):
        sim.set_online(5, True)
    rows = finish(daemon, name)
    assert history(rows, rows[0]["target"]) == ["exact", "partial"]
    assert "start the session again" in daemon.session(name)["notes"][-1]


@pytest.mark.parametrize("event", ["cpu/event=0x3c,any=1/", "r20003c", "cpu/config=0x20003c/",
                                   "UNHALTED_CORE_CYCLES:t=1"])
def test_an_event_of_both_threads_is_no_cgroups_however_it_is_spelled(simulate, event):
    sim, daemon = simulate("skylake")
    sim.load("/web")
    assert "both threads" in daemon.run("start", "--cgroup", "/web", "-e", event, "--no-psi", status=3).stderr


def test_isolated_cpus_are_left_alone_unless_listed(simulate):
    machine = MACHINES["sapphirerapids"]()
    machine.isolated = [1, 3]
    sim, daemon = simulate(machine)
    start(daemon, "instructions,cstate_core/c6-residency/")
    assert {counter["cpu"] for counter in sim.open_counters()} == set(machine.online()) - {1, 3}
    start(daemon, "instructions", "--system", "--cpu", "3")
    assert {counter["cpu"] for counter in sim.open_counters()} == set(machine.online()) - {1}


@pytest.mark.parametrize("events", ["instructions", "{instructions,cycles}"])
def test_a_cpu_taken_off_and_on_between_two_ticks_counts_again(simulate, events):
    sim, daemon = simulate()
    names = [start(daemon, events) for _ in range(2)]
    opened = len(sim.open_counters())
    daemon.wait_ticks(names[1])
    with frozen(daemon):
        sim.set_online(3, False)
        sim.set_online(3, True)
    daemon.wait_ticks(names[1], 4)
    assert len(sim.open_counters()) == opened
    for name in names:
        rows = [row for row in finish(daemon, name, "--by", "cpu", ticks=1) if row["name"] == "instructions"]
        assert history(rows, "3") == ["exact", "unknown", "partial", "exact"]
        assert history(rows, "2") == ["exact"]


def test_an_offline_cpu_has_no_rows_until_it_returns(simulate):
    sim, daemon = simulate()
    name = start(daemon, "instructions")
    for online in (False, True):
        daemon.wait_ticks(name, 4)
        assert bool(sim.open_counters(cpu=3)) != online
        with frozen(daemon):
            sim.set_online(3, online)
    rows = finish(daemon, name, "--by", "cpu", ticks=10)
    assert history(rows, "3")[0] == "exact" and history(rows, "3")[-3:] == ["unknown", "partial", "exact"]
    returned, stayed = ([row for row in rows if row["target"] == cpu] for cpu in "32")
    assert len(returned) < len(stayed)
    assert mean_rate(returned[-7:]) == roughly(3e9)
    assert history(daemon.rows(name), "all") == ["exact", "partial", "exact", "partial", "exact"]


def test_an_offline_cpu_in_the_list_is_refused(simulate):
    sim, daemon = simulate()
    sim.set_online(3, False)
    assert "CPU 3 is offline; the online CPUs are 0-2,4-7" in daemon.run("start", "--cpu", "2-3", status=2).stderr


def test_a_box_that_moves_to_another_cpu_is_not_counted_twice(simulate):
    sim, daemon = simulate()
    boxes = len(sim.machine.find_pmus("uncore_imc"))
    sim.rate(READS, 100 * LINES_PER_MIB)
    name = start(daemon, READS)
    for online in (False, True):
        daemon.wait_ticks(name, 4)
        with frozen(daemon):
            sim.set_online(0, online)
    daemon.wait_ticks(name, 4)
    assert len(sim.open_counters()) == 2 * boxes
    rows = finish(daemon, name, "--by", "socket")
    assert history(rows, "1") == ["exact"] and history(rows, "0")[-1] == "exact"
    whole = [row for row in rows if row["target"] == "0" and row["quality"] == "exact"]
    assert mean_rate(whole) == roughly(100 * boxes)


def test_a_failed_read_costs_one_cpu_two_intervals(simulate):
    sim, daemon = simulate()
    name = start(daemon, "instructions", "--cpu", "0")
    daemon.wait_ticks(name)
    sim.fail("read", error=errno.EIO)
    assert history(finish(daemon, name, "--by", "cpu"), "0") == ["exact", "unknown", "partial", "exact"]


def test_a_failed_open_leaves_nothing_open(simulate):
    sim, daemon = simulate()
    events = f"instructions,cycles,{READS}"
    for _ in range(2):  # The second time, the daemon's one-off probes are behind it.
        before = len(sim.calls("open"))
        daemon.run("stop", start(daemon, events))
    sim.fail("open", nth=len(sim.calls("open")) - before, error=errno.ENOMEM)
    assert "Cannot allocate memory" in daemon.run("start", "-e", events, status=1).stderr
    assert sim.open_counters() == []


def test_busy_and_kernel_time_come_from_each_cpus_line(simulate):
    sim, daemon = simulate("vm-without-pmu")
    sim.machine.put("proc/stat", "cpu  9 9 9 9 9 9 9 9\ncpu0 5 5 5 5 5 5 5 5\ncpu1 0 0 0 0 0 0 0 0\nintr 1")
    name = daemon.start("-e", "cpu.busy,cpu.kernel", "--cpu", "0-2", "-I", "1h", "--no-psi")
    sim.machine.put("proc/stat", "cpu  9 9 9 9 9 9 9 9\ncpu0 6 7 9 99 99 13 21 99\ncpu1 0 0 0 50 0 0 0 0\nintr 1")
    daemon.run("stop", name)
    assert {(row["target"], row["name"]): row["value"] for row in daemon.rows(name, "--by", "cpu")} == {
        ("0", "cpu.busy"): "310000", ("0", "cpu.kernel"): "280000", ("1", "cpu.busy"): "0", ("1", "cpu.kernel"): "0",
        ("2", "cpu.busy"): "", ("2", "cpu.kernel"): ""}


def test_pressure_is_exact_and_only_it_is_lost_without_psi(simulate):
    sim, daemon = simulate()
    name = daemon.start("-e", "instructions", "-I", "1h")
    sim.machine.put("proc/pressure/io", "some avg10=0.00 total=700\nfull avg10=0.00 total=300")
    daemon.run("stop", name)
    values = {row["name"]: row["value"] for row in daemon.rows(name)}
    assert (values["psi.io.some"], values["psi.io.full"], values["psi.cpu.some"]) == ("700", "300", "0")

    shutil.rmtree(sim.machine.root / "proc/pressure")
    rows = finish(daemon, daemon.start("-e", "instructions", "-I", "10ms"), ticks=1)
    assert {(row["name"].split(".")[0], row["quality"]) for row in rows} == {
        ("psi", "unsupported"), *((name, "exact") for name in ("instructions", "cpu", "memory", "swap", "oom"))}
    wait_for(lambda: "psi=1" in daemon.log(), "the remedy")


def test_pressure_of_a_cgroup_caught_in_its_removal_is_unknown(simulate):
    sim, daemon = simulate()
    for cgroup, lost in (("/going", "c*"), ("/off", "*.pressure")):
        sim.machine.add_cgroup(cgroup)
        for file in (sim.machine.root / f"sys/fs/cgroup{cgroup}").glob(lost):
            file.unlink()
    name = daemon.start("--all-cgroups", "-e", "cs", "-I", "1h")
    daemon.run("stop", name)
    assert {row["target"]: row["quality"] for row in daemon.rows(name, "-e", "psi.cpu.some")} == {
        "/": "exact", "/going": "unknown", "/off": "unsupported"}
