"""On the simulated PMU: what pmud leaves to other programs, and counts that are hard to get right.

Late reads, saturating counters and a CPU that misses its turn must spoil no count."""

import json
import os

import pytest

from support.machines import MACHINES, TSC_HZ
from support.recordings import CLOSE, record, values
from support.simulation import Simulation
from support.workloads import LEVEL1, PROFILE, WORKLOADS, LoadedMachine

CYCLES, INSTRUCTIONS, REF_CYCLES, SLOTS = 0x3c, 0xc0, 0x300, 0x400


def without_mperf(name):
    machine = MACHINES[name]()
    del machine.find_pmus("msr")[0].events["mperf"]
    return machine


def shipped(source):
    return (source / "etc/pmud.conf").read_text()


def core_configs(sim, **wanted):
    return {counter["config"] for counter in sim.open_counters(pmu="cpu", **wanted)}


@pytest.mark.parametrize("has_mperf", [True, False])
def test_the_shipped_session_takes_only_cycles_and_instructions(has_mperf, source, start_daemon, tmp_path):
    sim = Simulation(tmp_path, MACHINES["icelake"]() if has_mperf else without_mperf("icelake"))
    sim.load("/a/b", cpus=[0], share=0.5)
    daemon = start_daemon(sim=sim, config=shipped(source))
    daemon.wait_ticks("system")
    assert core_configs(sim) == {CYCLES, INSTRUCTIONS}
    daemon.run("stop", "system")
    assert {row["quality"] for row in daemon.rows("system", "--by", "cgroup", "-M", "ipc", "--cgroup", "/a/b")} == {
        "exact"}
    assert ("cpu_frequency" in values(daemon, "system")) == has_mperf


@pytest.mark.parametrize("arguments, taken", [
    ((), True), (("--system", "--cgroup", "/web"), False),
    (("--system", "--cgroup", "/web", "-e", "ref-cycles"), True)])
def test_without_mperf_a_metric_takes_ref_cycles_only_for_cpus(arguments, taken, start_daemon, tmp_path):
    sim = Simulation(tmp_path, without_mperf("icelake"))
    sim.load("/web")
    daemon = start_daemon(sim=sim)
    name = daemon.start("-M", "basic", "-I", "1h", *arguments)
    sim.stall(100)
    assert (REF_CYCLES in core_configs(sim)) == taken
    daemon.run("stop", name)
    frequency = values(daemon, name, "-M", "cpu_frequency")["cpu_frequency"]
    assert frequency == (pytest.approx(2.5, rel=0.05) if taken else None)


@pytest.mark.parametrize("machine", ["sapphirerapids", "alderlake", "neoverse-v2"])
def test_no_probe_is_pinned_to_a_core(machine, start_daemon, tmp_path):
    sim = Simulation(tmp_path, machine)
    daemon = start_daemon(sim=sim)
    affinity = os.sched_getaffinity(daemon.pid)
    daemon.run("doctor")
    daemon.start("-M", "basic,cache,topdown")
    cores = {pmu.name for pmu in sim.machine.core_pmus()}
    assert {call["pid"] for call in sim.calls("open") if call["pinned"] and call["pmu"] in cores} == {0}
    assert all(os.sched_getaffinity(int(thread)) == affinity for thread in os.listdir(f"/proc/{daemon.pid}/task"))


def test_a_processs_groups_fit_beside_a_session_of_the_machine(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "zen3")
    sim.machine.add_process(os.getpid())
    daemon = start_daemon(sim=sim)
    daemon.start("-e", "cycles,instructions")
    name = record(daemon, sim, "--pid", os.getpid(), "--nmi-watchdog", "keep", "-e", "branches,r1,r2,r3,r4,r5")
    assert {row["quality"] for row in daemon.rows(name, "--step", "all")} == {"scaled"}
    assert values(daemon, name)["branches"] == pytest.approx(1000 * 6e8, rel=0.005)


@pytest.mark.parametrize("read_ns, status", [(0, "ok"), (100_000, "limited")])
def test_slow_reads_cost_a_standing_session_its_cgroups_counters_without_bpf(read_ns, status, source, start_daemon,
                                                                             tmp_path):
    machine = MACHINES["vm"]()
    machine.core_pmus()[0].read_ns = read_ns
    sim = Simulation(tmp_path, machine)
    sim.load("/web", share=0.5)
    daemon = start_daemon(sim=sim, config=shipped(source))
    daemon.wait_ticks("system")
    slow = status == "limited"
    assert core_configs(sim, cgroup="/web") == (set() if slow else {CYCLES, INSTRUCTIONS})
    assert any("cycles, instructions are unknown" in note for note in daemon.session("system")["notes"]) == slow
    daemon.run("stop", "system")
    qualities = {row["name"]: row["quality"] for row in daemon.rows("system", "--step", "all", "--by", "cgroup",
                                                                    "--cgroup", "/web")}
    assert (qualities["cycles"], qualities["page-faults"]) == ("unknown" if slow else "exact", "exact")
    assert values(daemon, "system")["ipc"] == pytest.approx(1.2, **CLOSE)
    assert {check["name"]: check["status"] for check in daemon.json("doctor")["checks"]}["counter-reads"] == status
    daemon.start("--cgroup", "/web")
    assert core_configs(sim, cgroup="/web") == {CYCLES, INSTRUCTIONS}


def test_any_arm_core_counts_page_walks_and_not_refills(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "biglittle")
    for pmu in sim.machine.core_pmus():
        for event, rate in {"dtlb_walk": 3e6, "itlb_walk": 6e6, "l1d_tlb_refill": 9e7, "l1i_tlb_refill": 9e7}.items():
            sim.rate(f"{pmu.name}/{event}/", rate)
    daemon = start_daemon(sim=sim)
    measured = values(daemon, record(daemon, sim, "-M", "dtlb_mpki,itlb_mpki"))
    assert (measured["dtlb_mpki"], measured["itlb_mpki"]) == pytest.approx((1, 2), **CLOSE)


def test_a_filter_that_skylakes_driver_would_drop_is_moved_to_its_place(start_daemon, tmp_path):
    daemon = start_daemon(sim=Simulation(tmp_path, "skylake"))
    events = {"event=0x35,config1=0x40432": 0x40432 << 32, "event=0x36,config1=0x4043200000000": 0x40432 << 32,
              "event=0x35,tid_en,filter_tid=3": 3, "event=0x34,umask=3,filter_state=1": 1 << 17}
    for terms, config1 in events.items():
        assert {box["config1"] for box in daemon.json("events", "--encode", f"cha/{terms}/")} == {config1}


@pytest.mark.parametrize("family", ["icelake", "sapphirerapids", "graniterapids"])
def test_a_cgroups_top_down_is_counted_on_general_counters(family, start_daemon, tmp_path):
    sim = Simulation(tmp_path, family)
    LoadedMachine(sim, WORKLOADS[family].rates)
    sim.load("/web", share=0.01)
    daemon = start_daemon(sim=sim)
    name = daemon.start("--cgroup", "/web", "-M", "topdown1", "-I", "20ms")
    assert core_configs(sim) and SLOTS not in core_configs(sim)
    daemon.wait_ticks(name, 3)
    daemon.run("stop", name)
    assert {row["quality"] for row in daemon.rows(name, "-M", "topdown1")} == {"exact"}
    assert values(daemon, name, "-M", "topdown1") == pytest.approx({part: PROFILE[part] for part in LEVEL1}, **CLOSE)


def test_a_cgroups_fractions_of_slots_are_estimates_after_the_first_interval(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "sapphirerapids")
    sim.load("/web", share=0.01)
    daemon = start_daemon(sim=sim)
    for target, quality in {"--cgroup=/web": "scaled", "--system": "exact"}.items():
        name = daemon.start(target, "-e", "topdown-retiring", "-I", "20ms", "--no-psi")
        daemon.wait_ticks(name, 3)
        daemon.run("stop", name)
        assert {row["quality"] for row in daemon.rows(name)[1:]} == {quality}


def test_a_guest_whose_top_down_events_read_alike_uses_general_counters(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "vm")
    LoadedMachine(sim, WORKLOADS["vm-sapphirerapids"].rates)
    for part in ("retiring", "bad-spec", "fe-bound", "be-bound"):
        sim.rate(f"cpu/topdown-{part}/", 1e9)
    daemon = start_daemon(sim=sim)
    assert values(daemon, record(daemon, sim, "-M", "topdown1"))["retiring"] == pytest.approx(30, **CLOSE)


def test_a_cpu_on_which_a_cgroups_group_never_ran_is_estimated_from_the_others(start_daemon, tmp_path):
    """The small cores' counters are all taken, as they are for a moment while another group has its turn."""
    sim = Simulation(tmp_path, "biglittle")
    sim.load("/web", cpus=range(4), share=0.25)
    daemon = start_daemon(sim=sim)
    sim.machine.core_pmus()[0].held = 6
    sim.save()
    (row,) = daemon.rows(record(daemon, sim, "--cgroup", "/web", "-e", "instructions", "--no-psi"), "--step", "all")
    assert (row["quality"], float(row["coverage"])) == ("scaled", pytest.approx(0.5, abs=0.001))
    assert float(row["value"]) / float(row["seconds"]) == pytest.approx(3e9, **CLOSE)


def test_the_delay_in_reading_cpus_stays_out_of_their_rates(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "zen3")
    daemon = start_daemon(sim=sim)
    name = daemon.start("-e", "instructions", "-I", "100ms", "--no-psi")
    daemon.wait_ticks(name, 2)
    for read_ns in (5_000_000, 0):  # The last of eight CPUs is read 40 ms late, and then on time again.
        sim.machine.core_pmus()[0].read_ns = read_ns
        sim.save()
        daemon.wait_ticks(name, 3)
    daemon.run("stop", name)
    rows = [row for row in daemon.rows(name, "--by", "cpu") if row["target"] == "7"]
    rates = [float(row["value"]) / float(row["seconds"]) for row in rows[2:-1]]
    assert rates == pytest.approx(len(rates) * [3e9], rel=0.1)
    assert sum(float(row["value"]) for row in rows) == pytest.approx(
        3e9 * sum(float(row["seconds"]) for row in rows), rel=0.02)


@pytest.mark.parametrize("share_of_limit, quality", [(0.3, "exact"), (1.1, "partial")])
def test_amds_memory_counters_are_replaced_before_they_saturate(share_of_limit, quality, start_daemon, tmp_path):
    sim, rate = Simulation(tmp_path, "zen4"), 2**48 / 1000
    sim.rate("amd_umc/event=0x0a/", rate)
    daemon = start_daemon(sim=sim)
    names = [daemon.start("-e", "amd_umc/event=0x0a/", "-I", "20ms", "--no-psi") for _ in range(2)]
    for _ in range(6):
        sim.stall(1000 * share_of_limit)
        for name in names:
            daemon.wait_ticks(name, 3)
    for name in names:
        daemon.run("stop", name)
        (row,) = daemon.rows(name, "--step", "all")
        assert row["quality"] == quality
        assert quality != "exact" or float(row["value"]) / float(row["seconds"]) == pytest.approx(4 * rate, **CLOSE)
    assert sim.open_counters() == []


def write_table(folder, cpuid, entries):
    (folder / "x86/model").mkdir(parents=True)
    (folder / "x86/mapfile.csv").write_text(f"{cpuid},v1,model,core\n")
    (folder / "x86/model/all.json").write_text(json.dumps(entries))
    return folder


def test_a_sampled_latency_is_the_mean_in_the_table(start_daemon, tmp_path):
    tables = write_table(tmp_path / "tables", "GenuineIntel-6-AD", [
        {"EventName": "A.SLOW", "EventCode": "0xd1", "RetirementLatencyMean": 7.5},
        {"EventName": "A.OTHER", "EventCode": "0xd2"},
        {"MetricName": "plain", "MetricExpr": "A.SLOW * min(A.SLOW:R, 9) / cycles"},
        {"MetricName": "on_pmu", "MetricExpr": "cpu@A.SLOW@ * cpu@A.SLOW@R / cycles"},
        {"MetricName": "no_mean", "MetricExpr": "A.OTHER * A.OTHER:R"}])
    sim = Simulation(tmp_path, "graniterapids")
    sim.rate("cpu/event=0xd1/", 2.5e7)
    daemon = start_daemon("--event-dir", tables, sim=sim)
    measured = values(daemon, record(daemon, sim, "-M", "plain,on_pmu"))
    assert (measured["plain"], measured["on_pmu"]) == pytest.approx((0.075, 0.075), **CLOSE)
    assert "only sampling measures" in daemon.json("metrics", "no_mean")[0]["reason"]


def test_an_event_can_be_narrowed_to_a_type_of_core(start_daemon, tmp_path):
    tables = write_table(tmp_path / "tables", "GenuineIntel-6-97", [
        {"MetricName": "ticks", "MetricExpr": rf"msr@tsc\,cpu={pmu}@ / duration_time", "Unit": pmu}
        for pmu in ("cpu_core", "cpu_atom")])
    sim = Simulation(tmp_path, "alderlake")
    daemon = start_daemon("--event-dir", tables, sim=sim)
    measured = values(daemon, record(daemon, sim, "-e", "cs,msr/tsc/,msr/tsc,cpu=1-3/", "-M", "ticks,cpu_atom:ticks"))
    assert (measured["ticks"], measured["cpu_atom:ticks"]) == pytest.approx((4 * TSC_HZ, 2 * TSC_HZ), **CLOSE)
    assert measured["msr/tsc,cpu=1-3/"] == pytest.approx(measured["msr/tsc/"] / 2, **CLOSE)
    assert "cpu= takes" in daemon.run("start", "-e", "msr/tsc,cpu=big/", status=2).stderr
    assert "only software and msr" in daemon.run("start", "-e", "cycles/cpu=1/", status=2).stderr
