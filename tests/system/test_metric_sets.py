"""The shipped metrics on each CPU family: against a simulation's known values, and against the vendors' tables."""

import csv
import math
import os
import re
import subprocess
from functools import partial
from pathlib import Path

import pytest

from support import formulas, workloads
from support.machines import MACHINES, TSC_HZ
from support.outside_data import event_tables
from support.recordings import CLOSE, record, values
from support.simulation import Simulation
from support.workloads import WORKLOADS, LoadedMachine

SETS = "basic,cache,topdown,memory,power,os"


@pytest.fixture(scope="module")
def tables():
    return event_tables("6.12")


def assert_profile(measured, wanted):
    assert {name: measured.get(name) for name in wanted} == pytest.approx(wanted, **CLOSE)
    lacking = workloads.PROFILE.keys() - wanted.keys()
    assert {name: measured[name] for name in lacking} == dict.fromkeys(lacking)


@pytest.mark.parametrize("family", WORKLOADS)
def test_each_metric_has_the_value_that_the_simulation_was_built_to_have(family, start_daemon, tmp_path):
    sim = Simulation(tmp_path, family)
    LoadedMachine(sim, WORKLOADS[family].rates)
    daemon = start_daemon("--event-dir", tmp_path / "no-tables", sim=sim)
    name = record(daemon, sim, "-M", SETS)
    wanted = WORKLOADS[family].values()
    assert_profile(values(daemon, name), wanted)

    by_socket = {(row["name"], int(row["target"])): float(row["value"]) for row in
                 daemon.rows(name, "--step", "all", "--by", "socket") if row["value"] and row["target"] != "all"}
    for socket, share in enumerate(workloads.SOCKET_SHARES):
        assert by_socket["ipc", socket] == pytest.approx(wanted["ipc"], **CLOSE)
        for metric in wanted.keys() & {"memory_bandwidth_total", "package_power"}:
            assert by_socket[metric, socket] == pytest.approx(share * wanted[metric], **CLOSE)

    listed = {metric["name"] for metric in daemon.json("metrics") if metric["for_machine"]}
    assert listed == wanted.keys() | {"disk_utilization", "disk_latency"}


def test_skylake_without_smt_counts_top_down_for_each_thread(start_daemon, tmp_path):
    machine = MACHINES["skylake"]()
    machine.cpus = machine.cpus[:4]
    sim = Simulation(tmp_path, machine)
    LoadedMachine(sim, partial(workloads.skylake, smt=False))
    daemon = start_daemon(sim=sim)
    assert_profile(values(daemon, record(daemon, sim, "-M", SETS)), WORKLOADS["skylake"].values())
    assert all(metric["for_cgroups"] for metric in daemon.json("metrics", "topdown") if metric["supported"])


def test_a_later_neoverse_n2_needs_no_correction(start_daemon, tmp_path):
    machine = MACHINES["neoverse-n2"]()
    machine.cpuid = "0x00000000410fd493"
    sim = Simulation(tmp_path, machine)
    LoadedMachine(sim, partial(workloads.neoverse, width=5, frontend=0.205))
    daemon = start_daemon(sim=sim)
    assert_profile(values(daemon, record(daemon, sim, "-M", SETS)), WORKLOADS["neoverse-n2"].values())


# Each of our metrics in terms of the vendor's, before their ScaleUnit.

def percent(names):
    return {ours: f"100 * {theirs}" for ours, theirs in names.items()}


INTEL = percent({
    "cpu_utilization": "cpu_utilization", "kernel_share": "tma_info_system_kernel_utilization",
    "numa_remote_share": "numa_reads_addressed_to_remote_dram", "c6_residency": "C6_Core_Residency * threads_per_core",
    "package_c6_residency": "C6_Pkg_Residency * threads_per_socket"
}) | {name: name for name in workloads.BANDWIDTH} | {
    "cpi": "cpi", "cpu_frequency": "cpu_operating_frequency", "l2_mpki": "1000 * l2_mpi"}
BIG_CORE = INTEL | percent({name: f"tma_{name}" for name in workloads.LEVEL1 | workloads.LEVEL2}) | {
    "ipc": "tma_info_thread_ipc", "l1d_mpki": "1000 * l1d_mpi", "llc_mpki": "tma_info_memory_l3mpki",
    "branch_mpki": "1000 / tma_info_bad_spec_ipmispredict"}
OLD_WALKS = {"dtlb_mpki": "1000 * (dtlb_load_mpi + dtlb_store_mpi)", "itlb_mpki": "1000 * itlb_mpi"}
NEW_WALKS = {ours: theirs.replace("tlb_", "tlb_2nd_level_") for ours, theirs in OLD_WALKS.items()}
SMALL_CORE = INTEL | NEW_WALKS | percent({
    name: f"tma_{name}".replace("fetch", "ifetch")
    for name in (workloads.LEVEL1 | workloads.LEVEL2) - WORKLOADS["sierraforest"].lacks
}) | {"ipc": "tma_info_core_ipc", "branch_mpki": "1000 / tma_info_br_inst_mix_ipmispredict"}


def per_thousand(names):
    return {ours: f"1000 * {theirs} / instructions" for ours, theirs in names.items()}


EARLY_ZEN = per_thousand({"l2_mpki": "all_l2_cache_misses"}) | {"memory_bandwidth_total": "nps1_die_to_dram * 64 / 1e6"}
LATE_ZEN = percent({name: name for name in (*workloads.LEVEL1, "smt_contention")}) | {
    "memory_bandwidth_read": "umc_mem_read_bandwidth", "memory_bandwidth_write": "umc_mem_write_bandwidth",
    "memory_bandwidth_total": "umc_mem_read_bandwidth + umc_mem_write_bandwidth"}
ZEN_CACHES = {"l1d_mpki": "all_l1_data_cache_fills", "l2_mpki": "all_l2_cache_misses", "dtlb_mpki": "l2_dtlb_misses",
              "itlb_mpki": "l2_itlb_misses"}


def zen_level2(by, source):
    return percent({
        "fetch_latency": f"frontend_bound_{by}latency", "fetch_bandwidth": f"frontend_bound_{by}bandwidth",
        "memory_bound": f"backend_bound_{by}memory", "core_bound": f"backend_bound_{by}cpu",
        "branch_mispredicts": f"bad_speculation_{source}mispredicts",
        "machine_clears": f"bad_speculation_{source}pipeline_restarts",
        "heavy_operations": f"retiring_{source}microcode", "light_operations": f"retiring_{source}fastpath"})


NEOVERSE = {"ipc": "ipc", "l1d_mpki": "l1d_cache_mpki", "l2_mpki": "l2_cache_mpki", "llc_mpki": "ll_cache_read_mpki",
            "dtlb_mpki": "dtlb_mpki", "itlb_mpki": "itlb_mpki", "branch_mpki": "branch_mpki"}
ARM_LEVEL1 = {name: name for name in workloads.LEVEL1}
EQUIVALENTS = {
    **dict.fromkeys(["broadwell", "skylake", "cascadelake"], BIG_CORE | OLD_WALKS),
    **dict.fromkeys(["icelake", "sapphirerapids", "emeraldrapids"], BIG_CORE | NEW_WALKS),
    "sierraforest": SMALL_CORE,
    "zen2": EARLY_ZEN,
    "zen3": EARLY_ZEN,
    "zen4": LATE_ZEN | zen_level2("", "") | per_thousand(ZEN_CACHES),
    "zen5": LATE_ZEN | zen_level2("by_", "from_") | {ours: f"1000 * {theirs}_pti"
                                                     for ours, theirs in ZEN_CACHES.items()},
    "neoverse-n1": NEOVERSE | {"frontend_bound": "frontend_stalled_cycles", "backend_bound": "backend_stalled_cycles"},
    **dict.fromkeys(["neoverse-n2", "neoverse-v1", "neoverse-v2", "cobalt"], NEOVERSE | ARM_LEVEL1),
    "ampereone": {"ipc": "ipc", "frontend_bound": "frontend_bound", "backend_bound": "backend_bound",
                  "retiring": "retired_fraction", "bad_speculation": "slots_lost_misspeculation_fraction"},
    "other-arm": ARM_LEVEL1}

# No package has the tables of these. PMUD_NEWER_TABLES names a pmu-events/arch tree, for those that it has.
NEWER_TABLES = Path(os.environ.get("PMUD_NEWER_TABLES", "/nonexistent"))
NEWER_EQUIVALENTS = {
    "graniterapids": BIG_CORE | NEW_WALKS,
    "clearwaterforest": NEW_WALKS | {name: INTEL[name] for name in ("cpi", "numa_remote_share", *workloads.BANDWIDTH)},
    "zen6": EQUIVALENTS["zen5"],
    **dict.fromkeys(["neoverse-n3", "neoverse-v3"], NEOVERSE | ARM_LEVEL1)}
NEWER_FAMILIES = [family for family in NEWER_EQUIVALENTS if (NEWER_TABLES / WORKLOADS[family].table).is_dir()]

# The tables give these a fixed counter's code, or leave them to the kernel.
KERNELS_NAMES = {
    "instructions": "instructions", "inst_retired.any": "instructions", "cpu_clk_unhalted.thread": "cycles",
    "cpu_clk_unhalted.core": "cycles", "cpu_clk_unhalted.ref_tsc": "ref-cycles", "topdown.slots": "cpu/slots/",
    "cpu_clk_unhalted.thread_any": "cpu/event=0x3c,any=1/", "tsc": "msr/tsc/", "msr/tsc/": "msr/tsc/"}


class VendorsReading:
    """Evaluates the vendor's formulas over one second of a loaded machine's true counts."""

    def __init__(self, table, loaded):
        self.table, self.loaded = table, loaded
        machine = loaded.sim.machine
        threads = len(machine.cpus) // len(machine.domains("core"))
        self.constants = {
            "duration_time": 1, "#smt_on": threads > 1, "#core_wide": 1, "#system_tsc_freq": TSC_HZ,
            "#slots": int(machine.core_pmus()[0].files.get("caps/slots", "0"), 0), "threads_per_core": threads,
            "threads_per_socket": len(machine.cpus) // 2, "strcmp_cpuid_str(0x410fd493)": False,
            "strcmp_cpuid_str(0x410fd490)": machine.cpuid.endswith("d490")}

    def __call__(self, name):
        if name.lower() in self.constants:
            return self.constants[name.lower()]
        if name in self.table.metrics:
            return formulas.evaluate(self.table.metrics[name]["MetricExpr"], self)
        if name.endswith((":k", "/k")):
            return 0.2 * self(name.removesuffix("k").removesuffix(":"))
        return self.loaded.total(self.spell(name))

    def spell(self, name):
        if name.lower() in KERNELS_NAMES:
            return KERNELS_NAMES[name.lower()]
        if name.startswith(("topdown-", "cstate_")):
            return name if "/" in name else f"cpu/{name}/"
        event, *more = name.split("/")[1].split(",") if "/" in name else [name]
        pmu, terms = self.table.encode(event)
        terms |= {term.split("=")[0]: int(term.split("=")[1], 0) for term in more}
        if pmu == "uncore_cha" and "config1" in terms:
            terms["config1"] <<= 32  # Skylake's table gives the filter where the driver would drop it.
        return self.loaded.spell(pmu, terms)


@pytest.mark.parametrize("family", [*EQUIVALENTS, *NEWER_FAMILIES])
def test_each_metric_equals_the_vendors_formula(family, tables, start_daemon, tmp_path):
    """Every rate is moved by up to 3%, so that formulas cannot agree only on round numbers."""
    def uneven(cycles):
        rates = WORKLOADS[family].rates(cycles)
        return {event: rate * (1 + 0.03 * math.sin(7 * number)) for number, (event, rate) in enumerate(rates.items())}

    sim = Simulation(tmp_path, family)
    table = formulas.VendorTable(NEWER_TABLES if family in NEWER_FAMILIES else tables, WORKLOADS[family].table)
    reading = VendorsReading(table, LoadedMachine(sim, uneven))
    daemon = start_daemon(sim=sim)
    measured = values(daemon, record(daemon, sim, "-M", SETS))
    equivalents = (EQUIVALENTS | NEWER_EQUIVALENTS)[family]
    wanted = {ours: formulas.evaluate(theirs, reading) for ours, theirs in equivalents.items()}
    assert {name: measured[name] for name in wanted} == pytest.approx(wanted, **CLOSE)


# Events that are one of the vendor's with more terms, as the vendor's own formulas write them.
REFINED = {"unc_c_tor_inserts.miss_local_opcode": "filter_opc", "unc_c_tor_inserts.miss_remote_opcode": "filter_opc",
           "unc_cha_tor_inserts.ia_miss.local": "config1", "unc_cha_tor_inserts.ia_miss.remote": "config1",
           "uops_decoded.dec0.cycles": "cmask", "de_no_dispatch_per_slot.no_ops_from_frontend.cycles": "cmask"}
CPUIDS = [f"GenuineIntel-6-{model:X}-{stepping}" for model in range(256) for stepping in (4, 7)] + [
    f"AuthenticAMD-{family}-{model:X}-1" for family in (23, 25, 26) for model in range(256)] + [
    f"{0x410fd000 | part << 4:#018x}" for part in range(256)] + ["0x00000000c00fac30", "0x00000000c00fac40"]
# Linux 6.12 has no table for these, or for Zen 6 the wrong one. The events of any Arm core are the architecture's.
NOT_IN_MAP_FILES = {"clearwaterforest", "diamondrapids", "zen6", "neoverse-n3", "neoverse-v3", "cobalt", "arm"}
ONLY_IN_NEWER_TABLES = {"bp_fe_redir.resync", "ls_l1_d_tlb_miss.l2_miss_all", "stall_frontend_flush",
                        "topdown_fe_bound.all_p", "topdown_be_bound.all_p", "topdown_retiring.all_p"}


def tables_by_family(tables):
    """Each of our families with every table that the kernel's map files give to one of its CPUs."""
    rows = [(row[0].replace("[:xdigit:]", "0-9A-F"), f"{arch}/{row[2]}") for arch in ("x86", "arm64")
            for row in csv.reader((tables / arch / "mapfile.csv").read_text().splitlines()) if len(row) == 4]
    return {(family, tables, next(folder for pattern, folder in rows if re.fullmatch(f"{pattern}(-.)?", cpuid)))
            for cpuid in CPUIDS if (family := formulas.family_of(cpuid)) and family not in NOT_IN_MAP_FILES}


def test_every_shipped_event_matches_the_vendors_table(tables):
    sources = tables_by_family(tables)
    assert {family for family, _, _ in sources} == formulas.shipped_families().keys() - NOT_IN_MAP_FILES
    sources |= {("arm", tables, "arm64"), ("cobalt", tables, WORKLOADS["cobalt"].table)}
    sources |= {(family, NEWER_TABLES, WORKLOADS[family].table) for family in NEWER_FAMILIES}
    wrong, checked = {}, set()
    for family, tree, folder in sorted(sources):
        table = formulas.VendorTable(tree, folder)
        for name, event in formulas.shipped_events(family).items():
            pmu, terms = formulas.parse_event(event)
            terms.pop(REFINED.get(name), None)
            known = name if name in table.events or name not in REFINED else name.rpartition(".")[0]
            if known in table.events and table.encode(known) == (pmu, terms):
                checked.add((name, event))
            else:
                wrong[folder, name] = event
    assert wrong == {("arm64/ampere/ampereone", "ll_cache_miss_rd"): "r37",  # Which pmud finds that it lacks.
                     ("arm64/ampere/ampereonex", "ll_cache_miss_rd"): "r37"}
    shipped = {pair for heading, keys in formulas.shipped_sections() if heading[0] == "events" for pair in keys.items()}
    assert {name for name, _ in shipped - checked} <= ONLY_IN_NEWER_TABLES


def made_up_value(word):
    """As tests/tools/evaluate.c."""
    function, _, argument = word.rstrip(")").rpartition("(")
    number = 0
    for letter in (argument[1:].lower() if argument.startswith("#") else argument):
        number = (number * 31 + ord(letter)) % 1009
    return number % 2 if function == "strcmp_cpuid_str" else number + 1


def test_every_vendors_formula_parses_and_evaluates_as_in_python(tables, build):
    folders = {path.parent for path in tables.rglob("*.json")}
    texts = [entry["MetricExpr"] for folder in sorted(folders) for entry in formulas.entries_in(folder)
             if "MetricExpr" in entry]
    assert len(texts) == 5069
    distinct = sorted(set(texts))
    results = subprocess.run([build / "tests/tools/evaluate"], input="\n".join(distinct), text=True, check=True,
                             capture_output=True).stdout.splitlines()
    for text, result in zip(distinct, results, strict=True):
        assert float(result) == pytest.approx(formulas.evaluate(text, made_up_value), nan_ok=True), text


@pytest.mark.parametrize("family, asked, expected", [
    ("sapphirerapids", "TopdownL1,vendor:cpi,tma_fetch_latency",
     {"tma_retiring": 30, "tma_frontend_bound": 20, "tma_fetch_latency": 12, "vendor:cpi": 1 / 1.2}),
    ("skylake", "topdownl1,numa_reads_addressed_to_remote_dram",
     {"tma_bad_speculation": 10, "numa_reads_addressed_to_remote_dram": 25}),
    ("zen4", "PipelineL2", {"backend_bound_memory": 21, "frontend_bound_latency": 12}),
    ("neoverse-n2", "vendor:TopdownL1,l2_cache_mpki", {"vendor:retiring": 30, "l2_cache_mpki": 12})])
def test_vendors_metrics_and_groups_can_be_asked_for(family, asked, expected, tables, start_daemon, tmp_path):
    sim = Simulation(tmp_path, family)
    LoadedMachine(sim, WORKLOADS[family].rates)
    daemon = start_daemon("--event-dir", tables, sim=sim)
    measured = values(daemon, record(daemon, sim, "-M", asked))
    assert {name: measured[name] for name in expected} == pytest.approx(expected, **CLOSE)


@pytest.mark.slow
@pytest.mark.parametrize("family", [*sorted(EQUIVALENTS.keys() - {"cobalt", "ampereone", "other-arm"}), "alderlake"])
def test_a_vendors_metric_is_missing_only_for_want_of_hardware(family, tables, start_daemon, tmp_path):
    metrics = start_daemon("--event-dir", tables, sim=Simulation(tmp_path, family)).json("metrics", "--vendor")
    missing = {metric["name"]: metric["reason"] for metric in metrics if not metric["supported"]}
    assert len(missing) < len(metrics) / 10
    assert [why for why in missing.values() if not re.search("has no .*(PMU|sleep state)", why)] == []


def test_a_vendors_source_count_is_the_boxes_of_one_socket(tables, start_daemon, tmp_path):
    sim = Simulation(tmp_path, "sapphirerapids")
    sim.rate("uncore_cha/event=0x1/", 2.2e9)
    daemon = start_daemon("--event-dir", tables, sim=sim)
    assert values(daemon, record(daemon, sim, "-M", "uncore_frequency"))["uncore_frequency"] == \
        pytest.approx(2.2, **CLOSE)
