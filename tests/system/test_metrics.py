"""What -M, the default set, users' metric files and `pmuctl metrics` do."""

import json
import os
import subprocess

import pytest

from support.daemon import total
from support.machines import MACHINES
from support.recordings import CLOSE, record, values
from support.simulation import Simulation
from support.workloads import LEVEL1, LEVEL2, PROFILE, WORKLOADS, LoadedMachine

SOFTWARE = {"context-switches", "cpu-migrations", "page-faults", "major-faults"}


def simulate(start_daemon, tmp_path, machine):
    sim = Simulation(tmp_path, machine)
    return sim, start_daemon(sim=sim)


def reasons(daemon, *arguments):
    return {metric["name"]: metric.get("reason") for metric in daemon.json("metrics", *arguments)}


def write_metrics(folder, text):
    """Returns the configuration that reads them."""
    (folder / "metrics.d").mkdir()
    (folder / "metrics.d" / ("mine.json" if text.startswith("[{") else "mine.conf")).write_text(text)
    return f"[daemon]\nmetric-dir = {folder}/metrics.d\n"


def test_a_cgroups_metrics_follow_from_its_events(daemon, cgroup, start_workload):
    workload = start_workload(cgroup)
    name = daemon.start("--cgroup", cgroup.path, "-I", "1h")
    workload.do("touch", 5000)
    daemon.run("stop", name)
    rows = daemon.rows(name, "--step", "all")
    seconds = float(rows[0]["seconds"])
    assert SOFTWARE <= {row["name"] for row in rows} and "cpu-clock" not in {row["name"] for row in rows}
    assert total(rows, "page_fault_rate") * seconds == pytest.approx(5000, rel=0.01)
    assert total(rows, "cpus_busy") * seconds * 1e9 == pytest.approx(total(rows, "task-clock"), rel=0.001)


def test_the_default_set_leaves_out_what_the_machine_lacks(start_daemon, tmp_path):
    sim, daemon = simulate(start_daemon, tmp_path, "vm-without-pmu")
    measured = values(daemon, record(daemon, sim, "--strict"))
    assert SOFTWARE | {"cpu-clock", "context_switch_rate", "cpu_utilization"} <= measured.keys()
    assert not {"cycles", "ipc", "cpus_busy"} & measured.keys()
    assert None not in measured.values()


@pytest.mark.parametrize("machine", ["skylake", "zen3", "zen4", "neoverse-n1", "alderlake", "biglittle"])
def test_the_default_set_leaves_counters_to_others(machine, start_daemon, tmp_path):
    sim = Simulation(tmp_path, machine)
    sim.hold_counters(2)
    daemon = start_daemon(sim=sim)
    name = record(daemon, sim)
    assert {row["quality"] for row in daemon.rows(name, "--step", "all")} == {"exact"}
    assert values(daemon, name)["ipc"] == pytest.approx(1.2, **CLOSE)
    assert sim.machine.nmi_watchdog() == 1


def test_events_alone_show_no_metric_but_can_give_some_later(start_daemon, tmp_path):
    sim, daemon = simulate(start_daemon, tmp_path, "sapphirerapids")
    sim.rate("cpu/event=0x51,umask=0x1/", 3e7)
    name = record(daemon, sim, "--no-psi", "-e", "cpu-cycles,instructions,r151")
    assert values(daemon, name).keys() == {"cpu-cycles", "instructions", "r151"}
    assert values(daemon, name, "-M", "ipc,l1d_mpki") == pytest.approx({"ipc": 1.2, "l1d_mpki": 10}, **CLOSE)
    daemon.run("query", name, "-M", "l2_mpki", status=2)


def test_metrics_share_the_events_that_were_named(start_daemon, tmp_path):
    sim, daemon = simulate(start_daemon, tmp_path, "zen3")
    daemon.start("-e", "cycles,instructions", "-M", "ipc,cpi,IPC")
    assert [len(group) for group in sim.open_groups(pmu="cpu", cpu=0)] == [2]


def test_raw_events_are_shown_by_their_vendors_names(start_daemon, tmp_path):
    sim, daemon = simulate(start_daemon, tmp_path, "icelake")
    name = record(daemon, sim, "--no-psi", "-M", "l2_mpki")
    assert values(daemon, name).keys() == {"l2_lines_in.all", "instructions", "l2_mpki"}


@pytest.mark.parametrize("target", [("--cgroup", "/web"), ("--system", "--cgroup", "/web"), ("--pid", os.getpid())])
def test_shared_hardware_is_unsupported_for_tasks(target, start_daemon, tmp_path):
    sim = Simulation(tmp_path, "skylake")
    LoadedMachine(sim, WORKLOADS["skylake"].rates)
    sim.load("/web", cpus=[0], share=0.5)
    sim.machine.add_process(os.getpid())
    daemon = start_daemon(sim=sim)
    name = record(daemon, sim, *target, "-M", "ipc,topdown,memory,power")
    measured = values(daemon, name, "--by", target[-2].removeprefix("--"))
    shared = LEVEL1 | LEVEL2 | {"memory_bandwidth_total", "numa_remote_share", "package_power", "c6_residency"}
    assert {metric: measured[metric] for metric in shared} == dict.fromkeys(shared)
    assert measured["ipc"] == pytest.approx(1.2, **CLOSE)


def test_a_cgroup_has_top_down_where_threads_are_counted_apart(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "sapphirerapids")
    LoadedMachine(sim, WORKLOADS["sapphirerapids"].rates)
    sim.load("/web", cpus=[0, 2], share=0.5)
    daemon = start_daemon(sim=sim)
    measured = values(daemon, record(daemon, sim, "--cgroup", "/web", "-M", "topdown,basic"))
    wanted = {metric: PROFILE[metric] for metric in LEVEL1 | LEVEL2} | {"cpus_busy": 1, "cpu_utilization": 12.5}
    assert {metric: measured[metric] for metric in wanted} == pytest.approx(wanted, **CLOSE)


def test_a_cores_top_down_is_not_given_for_one_thread(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "broadwell")
    LoadedMachine(sim, WORKLOADS["broadwell"].rates)
    daemon = start_daemon(sim=sim)
    name = record(daemon, sim, "-M", "retiring,ipc")
    assert values(daemon, name, "--by", "core")["retiring"] == pytest.approx(30, **CLOSE)
    assert values(daemon, name, "--by", "cpu").get("retiring") is None


def test_a_list_of_cpus_is_not_taken_for_busy_or_for_whole_cores(start_daemon, tmp_path):
    sim, daemon = simulate(start_daemon, tmp_path, "skylake")
    sim.rate("msr/mperf/", 5e8)
    measured = values(daemon, record(daemon, sim, "--cpu", "0-1", "-M", "cpu_utilization,retiring"))
    assert measured["cpu_utilization"] == pytest.approx(25, **CLOSE)
    assert measured["retiring"] is None


def test_an_unknown_cpu_gets_generic_events(start_daemon, tmp_path):
    machine = MACHINES["sapphirerapids"]()
    machine.cpuid = "GenuineIntel-19-F0-0"
    sim, daemon = simulate(start_daemon, tmp_path, machine)
    sim.rate("L1-dcache-load-misses", 3e7)
    sim.rate("uncore_imc/cas_count_read/", 1e8)
    measured = values(daemon, record(daemon, sim, "-M", "cache,topdown,memory"))
    wanted = {"l1d_mpki": 10, "branch_mpki": 2, "retiring": 30, "memory_bound": 24, "memory_bandwidth_read": 25600}
    assert {metric: measured[metric] for metric in wanted} == pytest.approx(wanted, **CLOSE)
    assert measured["l2_mpki"] is None


def test_a_hybrid_cpu_has_level_1_only(start_daemon, tmp_path):
    sim, daemon = simulate(start_daemon, tmp_path, "alderlake")
    measured = values(daemon, record(daemon, sim, "-M", "topdown"))
    assert measured["retiring"] == pytest.approx(30, **CLOSE)
    assert {measured[metric] for metric in LEVEL2} == {None}


@pytest.mark.parametrize("lies, withheld, kept, words", [
    ({"instructions": 10}, "ipc", "kernel_share", "implausible"),
    ({f"cpu/topdown-{part}/": 1e9 for part in ("retiring", "bad-spec", "fe-bound", "be-bound")},
     "retiring", "ipc", "read alike")])
def test_metrics_that_a_lying_pmu_would_spoil_are_withheld(lies, withheld, kept, words, start_daemon, tmp_path):
    machine = MACHINES["vm"]()
    machine.cpuid = "GenuineIntel-19-1-0"  # It has no other way to top-down.
    sim = Simulation(tmp_path, machine)
    for event, rate in lies.items():
        sim.rate(event, rate)
    daemon = start_daemon(sim=sim)
    assert words in reasons(daemon)[withheld]
    measured = values(daemon, record(daemon, sim, "-M", f"{withheld},{kept}"))
    assert measured[withheld] is None and measured[kept] > 0


@pytest.mark.parametrize("ref_cycles, utilization", [(1e9, 50), (0, 45)])
def test_without_mperf_ref_cycles_give_the_busy_time_unless_they_never_count(ref_cycles, utilization, start_daemon,
                                                                             tmp_path):
    machine = MACHINES["vm"]()
    del machine.find_pmus("msr")[0].events["mperf"]
    sim = Simulation(tmp_path, machine)
    sim.rate("ref-cycles", ref_cycles)
    daemon = start_daemon(sim=sim)
    assert values(daemon, record(daemon, sim, "-M", "basic"))["cpu_utilization"] == pytest.approx(utilization, **CLOSE)


@pytest.mark.parametrize("arguments, utilization", [((), None), (("-e", "ref-cycles", "-M", "default"), 12.5)])
def test_without_mperf_a_cgroup_beside_the_machine_has_utilization_from_named_ref_cycles(arguments, utilization,
                                                                                         start_daemon, tmp_path):
    machine = MACHINES["vm"]()
    del machine.find_pmus("msr")[0].events["mperf"]
    sim = Simulation(tmp_path, machine)
    sim.load("/web", cpus=[0], share=len(machine.cpus) / 8)
    daemon = start_daemon(sim=sim)
    measured = values(daemon, record(daemon, sim, "--system", "--cgroup", "/web", *arguments), "--by", "cgroup")
    assert 100 * measured["cpus_busy"] / len(machine.cpus) == pytest.approx(12.5, **CLOSE)
    assert measured.get("cpu_utilization") == pytest.approx(utilization, **CLOSE)


def test_without_a_busy_clock_the_kernels_times_give_shares_but_no_frequency(start_daemon, tmp_path):
    machine = MACHINES["vm-without-pmu"]()
    del machine.find_pmus("msr")[0].events["mperf"]
    sim, daemon = simulate(start_daemon, tmp_path, machine)
    measured = values(daemon, record(daemon, sim, "-M", "cpu_utilization,kernel_share,cpu_frequency"))
    assert (measured["cpu_utilization"], measured["kernel_share"]) == pytest.approx((45, 20), **CLOSE)
    assert measured["cpu_frequency"] is None


def test_a_missing_metric_is_explained(start_daemon, tmp_path):
    _, daemon = simulate(start_daemon, tmp_path, "zen3")
    assert "only from Zen 4" in daemon.run("start", "-M", "ipc,retiring").stderr
    assert "only from Zen 4" in daemon.run("start", "--strict", "-M", "ipc,retiring", status=3).stderr
    assert "only from Zen 4" in daemon.run("start", "-M", "topdown", status=3).stderr
    assert daemon.run("metrics", "topdown").stdout.count("only from Zen 4") == 1


@pytest.mark.parametrize("asked, message", [
    ("ipx", "unknown metric 'ipx'; did you mean 'ipc'?"), ("ipc,topdwon", "did you mean 'topdown'?"),
    ("tma_retiring", "no metrics for this CPU"), (",", "-M needs the name")])
def test_a_mistyped_metric_starts_nothing(asked, message, start_daemon, tmp_path):
    daemon = start_daemon("--event-dir", tmp_path)
    assert message in daemon.run("start", "-M", asked, status=2).stderr
    assert daemon.call("List")["parameters"]["sessions"] == []


def test_one_metric_is_shown_with_its_formula_and_events(start_daemon, tmp_path):
    _, daemon = simulate(start_daemon, tmp_path, "sapphirerapids")
    text = daemon.run("metrics", "l1d_mpki").stdout
    assert "1000 * l1d.replacement / instructions" in text and "cpu/event=0x51,umask=0x01/" in text
    assert reasons(daemon, "*_power") == {"package_power": None, "dram_power": None}
    assert [metric["for_cgroups"] for metric in daemon.json("metrics", "power")] == [False] * 4


def test_users_metrics_are_recorded_with_the_session(start_daemon, tmp_path):
    config = write_metrics(tmp_path, """
        [metric switches_per_fault]
        sets = mine
        expression = context_switch_rate / page_fault_rate
        [metric odd]
        sets = mine
        unit = k/s
        expression = my_event / 1000 / duration_time / #num_cpus
        [events zen]
        my_event = cpu/event=0x99/
        [metric slip]
        sets = mine
        expression = page_falts
        """)
    (tmp_path / "metrics.d/mine.conf.dpkg-old").write_text("not read")
    sim = Simulation(tmp_path, "zen4")
    sim.rate("cpu/event=0x99/", 7000)
    daemon = start_daemon(sim=sim, config=config)
    assert "did you mean 'page-faults'" in reasons(daemon, "mine")["slip"]
    name = record(daemon, sim, "-M", "mine")
    daemon.terminate()
    (tmp_path / "metrics.d/mine.conf").unlink()
    daemon.launch()
    assert values(daemon, name, "-M", "mine") == pytest.approx({"switches_per_fault": 2, "odd": 7, "slip": None},
                                                               **CLOSE)


def test_a_file_in_perfs_format_extends_the_vendors_table(start_daemon, tmp_path):
    config = write_metrics(tmp_path, json.dumps([
        {"MetricName": "busy", "MetricExpr": r"ref\-cycles / TSC", "ScaleUnit": "100%", "MetricGroup": "Mine"},
        {"MetricName": "cpi", "MetricExpr": "busy + 1", "MetricGroup": "Mine"}]))
    sim = Simulation(tmp_path, "icelake")
    sim.rate("ref-cycles", 5e8)
    daemon = start_daemon("--event-dir", tmp_path / "no-tables", sim=sim, config=config)
    name = record(daemon, sim, "-M", "mine,cpi")
    assert values(daemon, name, "-M", "mine,cpi") == pytest.approx({"busy": 25, "vendor:cpi": 1.25, "cpi": 1 / 1.2},
                                                                   **CLOSE)


@pytest.mark.parametrize("text, message", [
    ('[{"MetricName": "a",\n}]', "mine.json:2: "),
    ('[{"MetricName": "a", "MetricExpr": "1 +"}]', "mine.json: a: expected a number"),
    ("[metric a]\nunit = x\n", "mine.conf:1: [metric a] has no expression"),
    ("[metric a]\nexpression = b\n[formulas]\nb = 1 + a\n", "mine.conf:2: 'a' is defined in terms of itself"),
    ("[formulas zen4]\nissue_width = retiring\n", "mine.conf:2: 'issue_width' is defined in terms of itself"),
    ("[events zenn4]\na = r1\n", "mine.conf:2: unknown family 'zenn4'; did you mean 'zen4'?"),
    ("[metric a]\nexpression = 1\0 + 1\n", "mine.conf: this is not UTF-8 text")])
def test_check_config_names_a_bad_metric_file(text, message, build, tmp_path):
    (tmp_path / "config").write_text(write_metrics(tmp_path, text))
    result = subprocess.run([build / "pmud", "--check-config", "--config", tmp_path / "config"], text=True,
                            capture_output=True)
    assert result.returncode != 0 and message in result.stderr


@pytest.mark.parametrize("metric", ["cpu_utilization", "kernel_share"])
def test_no_psi_leaves_the_cpus_busy_time(daemon, start_workload, metric):
    name = daemon.start("-M", metric, "--no-psi", "--strict")
    start_workload().do("spin", 300)
    daemon.run("stop")
    rows = {row["name"]: row for row in daemon.rows(name, "--step", "all")}
    assert not [name for name in rows if name.startswith("psi.")]
    assert rows[metric]["quality"] == "exact" and 0 <= float(rows[metric]["value"]) <= 100
    if "cpu.busy" in rows:
        assert float(rows["cpu.busy"]["value"]) >= 250_000
