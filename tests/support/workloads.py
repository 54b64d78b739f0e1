"""One workload, as each CPU family would count it. It is built to have the values in PROFILE.

Rates are the whole machine's, a second. Socket 0 does two thirds of everything.
"""

from collections.abc import Callable
from dataclasses import dataclass

from support import formulas
from support.machines import TSC_HZ
from support.pmus import Config
from support.simulation import Simulation

Rates = dict[str, float]

SOCKET_SHARES = (2 / 3, 1 / 3)
PROFILE = {
    "cpu_utilization": 45, "kernel_share": 20, "ipc": 1.2, "cpi": 1 / 1.2, "cpu_frequency": 2.5,
    "l1d_mpki": 30, "l2_mpki": 12, "llc_mpki": 4, "dtlb_mpki": 0.8, "itlb_mpki": 0.3, "branch_mpki": 2,
    "frontend_bound": 20, "bad_speculation": 10, "backend_bound": 40, "retiring": 30,
    "fetch_latency": 12, "fetch_bandwidth": 8, "branch_mispredicts": 8, "machine_clears": 2,
    "memory_bound": 24, "core_bound": 16, "heavy_operations": 5, "light_operations": 25,
    "memory_bandwidth_read": 38400, "memory_bandwidth_write": 12800, "memory_bandwidth_total": 51200,
    "numa_remote_share": 25,
    "package_power": 300, "dram_power": 42, "c6_residency": 30, "package_c6_residency": 6,
    "context_switch_rate": 24000, "cpu_migration_rate": 1800, "page_fault_rate": 60000, "major_fault_rate": 1200,
    "cpu_pressure": 0, "memory_pressure": 0, "io_pressure": 0}
LINES_READ, LINES_WRITTEN = 600e6, 200e6

LEVEL2 = {"fetch_latency", "fetch_bandwidth", "branch_mispredicts", "machine_clears", "memory_bound", "core_bound",
          "heavy_operations", "light_operations"}
LEVEL1 = {"frontend_bound", "bad_speculation", "backend_bound", "retiring"}
BANDWIDTH = {"memory_bandwidth_read", "memory_bandwidth_write", "memory_bandwidth_total"}
INTEL_POWER = {"dram_power", "c6_residency", "package_c6_residency"}
ARM_LACKS = LEVEL2 | BANDWIDTH | INTEL_POWER | {"package_power", "numa_remote_share", "cpu_frequency"}


def times(base: float, shares: Rates) -> Rates:
    return {event: base * share for event, share in shares.items()}


def misses(cycles: float, per_thousand: Rates) -> Rates:
    return times(cycles * PROFILE["ipc"] / 1000, per_thousand)


def intel_walks(cycles: float) -> Rates:
    return misses(cycles, {"dtlb_load_misses.walk_completed": 0.6, "dtlb_store_misses.walk_completed": 0.2,
                           "itlb_misses.walk_completed": 0.3})


def intel_caches(cycles: float, last_level: str = "mem_load_retired.l3_miss") -> Rates:
    return intel_walks(cycles) | misses(cycles, {"l1d.replacement": 30, "l2_lines_in.all": 12, last_level: 4})


def intel_memory() -> Rates:
    return {"unc_m_cas_count.rd": LINES_READ, "unc_m_cas_count.wr": LINES_WRITTEN}


def intel_subchannels() -> Rates:
    return (times(LINES_READ, {"unc_m_cas_count_sch0.rd": 0.6, "unc_m_cas_count_sch1.rd": 0.4}) |
            times(LINES_WRITTEN, {"unc_m_cas_count_sch0.wr": 0.3, "unc_m_cas_count_sch1.wr": 0.7}))


def intel_numa(read: str = "drd") -> Rates:
    shares = {"local": 0.5, "pref_local": 0.25, "remote": 0.15, "pref_remote": 0.1}
    return {f"unc_cha_tor_inserts.ia_miss_{read}_{kind}": LINES_READ * share for kind, share in shares.items()}


def four_wide(cycles: float, smt: bool) -> tuple[float, Rates]:
    """The slots, and level 1. With SMT a core runs a fifth longer than either thread, and both count all of that."""
    slots = 4 * 1.2 * cycles / 2 if smt else 4 * cycles
    return slots, misses(cycles, {"machine_clears.count": 0.5}) | times(slots, {
        "cpu_clk_unhalted.thread_p_any": 0.5, "int_misc.recovery_cycles_any": 0.02,
        "int_misc.recovery_cycles": 0.007 if smt else 0.01, "idq_uops_not_delivered.core": 0.2,
        "idq_uops_not_delivered.cycles_0_uops_deliv.core": 0.03, "uops_issued.any": 0.36,
        "uops_retired.retire_slots": 0.3})


def stalls(cycles: float) -> Rates:
    """Memory is 0.3 of the 0.5 cycles that are blamed on the back end."""
    return times(cycles, {"cycle_activity.stalls_mem_any": 0.25, "exe_activity.bound_on_stores": 0.05,
                          "cycle_activity.stalls_total": 0.4, "exe_activity.1_ports_util": 0.02,
                          "exe_activity.2_ports_util": 0.1})


def broadwell(cycles: float) -> Rates:
    slots, level1 = four_wide(cycles, smt=True)
    return level1 | intel_caches(cycles, "mem_load_uops_retired.l3_miss") | intel_memory() | times(cycles, {
        "cycle_activity.stalls_mem_any": 0.25, "resource_stalls.sb": 0.05, "cycle_activity.stalls_total": 0.4,
        "uops_executed.cycles_ge_1_uop_exec": 0.6, "uops_executed.cycles_ge_2_uops_exec": 0.45,
        "uops_executed.cycles_ge_3_uops_exec": 0.2, "rs_events.empty_cycles": 0.1}) | {
        "idq.ms_uops": 0.06 * slots,
        "unc_c_tor_inserts.miss_local_opcode": 3e8, "unc_c_tor_inserts.miss_remote_opcode": 1e8}


def skylake(cycles: float, smt: bool = True) -> Rates:
    slots, level1 = four_wide(cycles, smt)
    return level1 | intel_caches(cycles) | intel_memory() | stalls(cycles) | {
        "uops_retired.macro_fused": cycles * PROFILE["ipc"] - 0.25 * slots,
        "unc_cha_tor_inserts.ia_miss.local": 3e8, "unc_cha_tor_inserts.ia_miss.remote": 1e8}


def icelake(cycles: float) -> Rates:
    return intel_caches(cycles) | intel_memory() | intel_numa() | stalls(cycles) | times(5 * cycles, {
        "cpu/slots/": 1, "cpu/topdown-fe-bound/": 0.21, "cpu/topdown-bad-spec/": 0.11, "cpu/topdown-be-bound/": 0.38,
        "cpu/topdown-retiring/": 0.3, "int_misc.uop_dropping": 0.01, "int_misc.clears_count": 0.004,
        "idq_uops_not_delivered.cycles_0_uops_deliv.core": 0.026, "uops_retired.slots": 0.3, "uops_issued.any": 0.4,
        "idq.ms_uops": 0.04, "idq.mite_uops": 0.15, "uops_decoded.dec0": 0.05, "uops_decoded.dec0.cycles": 0.04,
        "topdown.slots_p": 1, "idq_uops_not_delivered.core": 0.21, "topdown.backend_bound_slots": 0.38
    }) | misses(cycles, {"machine_clears.count": 0.5})


def slots_and_fractions(cycles: float, frontend: float = 0.21, fetch_latency: float = 0.13) -> Rates:
    return times(6 * cycles, {
        "cpu/slots/": 1, "cpu/topdown-fe-bound/": frontend, "cpu/topdown-bad-spec/": 0.3 - frontend,
        "cpu/topdown-be-bound/": 0.4, "cpu/topdown-retiring/": 0.3, "cpu/topdown-fetch-lat/": fetch_latency,
        "cpu/topdown-br-mispredict/": 0.08, "cpu/topdown-mem-bound/": 0.24, "cpu/topdown-heavy-ops/": 0.05})


def golden_cove(cycles: float) -> Rates:
    return intel_caches(cycles) | intel_numa() | slots_and_fractions(cycles) | times(6 * cycles, {
        "int_misc.uop_dropping": 0.01, "topdown.slots_p": 1, "idq_uops_not_delivered.core": 0.21,
        "topdown.backend_bound_slots": 0.4, "uops_retired.slots": 0.3, "topdown.br_mispredict_slots": 0.08,
        "idq_uops_not_delivered.cycles_0_uops_deliv.core": 0.13 / 6, "topdown.memory_bound_slots": 0.24,
        "uops_retired.heavy": 0.05})


def diamondrapids(cycles: float) -> Rates:
    return slots_and_fractions(cycles, 0.2, 0.12) | misses(cycles, {
        "L1-dcache-load-misses": 30, "cache-references": 12, "LLC-load-misses": 4, "dTLB-load-misses": 0.6,
        "dTLB-store-misses": 0.2, "iTLB-load-misses": 0.3})


def in_a_guest(rates: Rates) -> Rates:
    return {event: rate for event, rate in rates.items() if not event.startswith(("cpu/", "unc_"))}


def sierraforest(cycles: float, width: int = 6) -> Rates:
    return intel_walks(cycles) | intel_subchannels() | intel_numa("drd_opt") | misses(cycles, {
        "mem_load_uops_retired.l1_miss": 30, "longest_lat_cache.reference": 12, "longest_lat_cache.miss": 4
    }) | times(width * cycles, {
        "topdown_fe_bound.all_p": 0.2, "topdown_bad_speculation.all_p": 0.1, "topdown_be_bound.all_p": 0.4,
        "topdown_retiring.all_p": 0.3, "topdown_fe_bound.frontend_latency": 0.12,
        "topdown_fe_bound.frontend_bandwidth": 0.08, "topdown_bad_speculation.mispredict": 0.08,
        "topdown_bad_speculation.machine_clears": 0.02, "topdown_be_bound.alloc_restrictions": 0.16})


def early_zen(cycles: float, l1d: str, local: str, remote: str) -> Rates:
    channels = {f"dram_channel_data_controller_{number}": (number + 1) / 36 for number in range(8)}
    return times(LINES_READ + LINES_WRITTEN, channels) | misses(cycles, {
        l1d: 30, "l2_cache_req_stat.ic_dc_miss_in_l2": 7, "l2_pf_miss_l2_hit_l3": 3, "l2_pf_miss_l2_l3": 2,
        local: 3, remote: 1, "l2_dtlb_misses": 0.8, "l2_itlb_misses": 0.3})


def late_zen(cycles: float, width: int, prefetches: str, restarts: str, walks: str = "all_l2_miss") -> Rates:
    return {"umc_cas_cmd.rd": LINES_READ, "umc_cas_cmd.wr": LINES_WRITTEN} | misses(cycles, {
        "ls_any_fills_from_sys.all": 30, "l2_cache_req_stat.ic_dc_miss_in_l2": 7,
        f"l2_pf_miss_l2_hit_l3.{prefetches}": 3, f"l2_pf_miss_l2_l3.{prefetches}": 2,
        "ls_any_fills_from_sys.dram_io_near": 3, "ls_any_fills_from_sys.dram_io_far": 1,
        f"ls_l1_d_tlb_miss.{walks}": 0.8, "bp_l1_tlb_miss_l2_tlb_miss.all": 0.3, restarts: 0.5
    }) | times(width * cycles, {
        "de_no_dispatch_per_slot.no_ops_from_frontend": 0.2, "de_no_dispatch_per_slot.backend_stalls": 0.35,
        "de_no_dispatch_per_slot.smt_contention": 0.05, "de_src_op_disp.all": 0.4, "ex_ret_ops": 0.3,
        "ex_ret_ucode_ops": 0.05
    }) | times(cycles, {"de_no_dispatch_per_slot.no_ops_from_frontend.cycles": 0.12,
                        "ex_no_retire.not_complete": 0.5, "ex_no_retire.load_not_complete": 0.3})


def neoverse_caches(cycles: float) -> Rates:
    return misses(cycles, {"l1d_cache_refill": 30, "l2d_cache_refill": 12, "ll_cache_miss_rd": 4, "dtlb_walk": 0.8,
                           "itlb_walk": 0.3, "br_mis_pred_retired": 2})


def neoverse(cycles: float, width: int, frontend: float, false_stalls: float = 0) -> Rates:
    """Of the 62% of slots that stall, 2% follow mispredictions."""
    slots = width * cycles
    return neoverse_caches(cycles) | {
        "stall_slot_frontend": frontend * slots + false_stalls, "stall_slot_backend": (0.62 - frontend) * slots,
        "stall_slot": 0.62 * slots + false_stalls, "op_spec": 0.38 * slots, "op_retired": 0.3 * slots,
        "br_mis_pred": 0.005 * cycles}


def arm_slots(cycles: float, width: int, flushes: float = 0) -> Rates:
    """`flushes` is the share of cycles that the front end stalls for after a misprediction."""
    return neoverse_caches(cycles) | times(width * cycles, {
        "stall_slot_frontend": 0.2 + flushes, "stall_slot_backend": 0.4, "stall_slot": 0.6 + flushes,
        "op_spec": 0.4 - flushes, "op_retired": 0.3}) | ({"stall_frontend_flush": flushes * cycles} if flushes else {})


def ampereone(cycles: float) -> Rates:
    """Its stall_slot_frontend is wrong."""
    rates = arm_slots(cycles, 4) | {"armv8_pmuv3/stall_slot_frontend/": 3 * cycles}
    return {event: rate for event, rate in rates.items() if event not in ("stall_slot", "stall_slot_frontend")}


@dataclass
class Workload:
    table: str  # The vendor's, in a pmu-events/arch tree.
    rates: Callable[[float], Rates]  # From the machine's cycles a second.
    lacks: frozenset[str] | set[str] = frozenset()
    differs: Rates | None = None

    def values(self) -> Rates:
        return {name: value for name, value in (PROFILE | (self.differs or {})).items() if name not in self.lacks}


EARLY_ZEN_LACKS = LEVEL1 | LEVEL2 | INTEL_POWER | {"memory_bandwidth_read", "memory_bandwidth_write"}
GUEST_LACKS = BANDWIDTH | INTEL_POWER | {"package_power", "numa_remote_share"}
WITH_SMT_CONTENTION = {"smt_contention": 5.0, "backend_bound": 35, "memory_bound": 21, "core_bound": 14}

WORKLOADS = {
    "broadwell": Workload("x86/broadwellx", broadwell),
    "skylake": Workload("x86/skylakex", skylake),
    "cascadelake": Workload("x86/cascadelakex", skylake),
    "icelake": Workload("x86/icelakex", icelake),
    "sapphirerapids": Workload("x86/sapphirerapids", lambda cycles: golden_cove(cycles) | intel_memory()),
    "emeraldrapids": Workload("x86/emeraldrapids", lambda cycles: golden_cove(cycles) | intel_memory()),
    "graniterapids": Workload("x86/graniterapids", lambda cycles: golden_cove(cycles) | intel_subchannels()),
    "sierraforest": Workload("x86/sierraforest", sierraforest,
                             {"memory_bound", "heavy_operations", "light_operations"}),
    "clearwaterforest": Workload("x86/clearwaterforest", lambda cycles: sierraforest(cycles, 8),
                                 {"memory_bound", "heavy_operations", "light_operations"}),
    "diamondrapids": Workload("", diamondrapids, BANDWIDTH | {"numa_remote_share"}),
    "vm-icelake": Workload("x86/icelakex", lambda cycles: in_a_guest(icelake(cycles)), GUEST_LACKS),
    "vm-sapphirerapids": Workload("x86/sapphirerapids", lambda cycles: in_a_guest(golden_cove(cycles)), GUEST_LACKS),
    "zen2": Workload("x86/amdzen2", lambda cycles: early_zen(
        cycles, "l2_cache_accesses_from_dc_misses", "ls_refills_from_sys.ls_mabresp_lcl_dram",
        "ls_refills_from_sys.ls_mabresp_rmt_dram"), EARLY_ZEN_LACKS),
    "zen3": Workload("x86/amdzen3", lambda cycles: early_zen(
        cycles, "l1_data_cache_fills_all", "ls_any_fills_from_sys.mem_io_local",
        "ls_any_fills_from_sys.mem_io_remote"), EARLY_ZEN_LACKS),
    "zen4": Workload("x86/amdzen4", lambda cycles: late_zen(cycles, 6, "all", "resyncs_or_nc_redirects"),
                     INTEL_POWER, WITH_SMT_CONTENTION),
    "zen5": Workload("x86/amdzen5", lambda cycles: late_zen(cycles, 8, "l2_hwpf", "bp_redirects.resync"),
                     INTEL_POWER, WITH_SMT_CONTENTION),
    "zen6": Workload("x86/amdzen6", lambda cycles: late_zen(cycles, 8, "l2_hwpf", "bp_fe_redir.resync", "l2_miss_all"),
                     INTEL_POWER, WITH_SMT_CONTENTION),
    "neoverse-n1": Workload("arm64/arm/neoverse-n1", lambda cycles: neoverse_caches(cycles) | times(
        cycles, {"stall_frontend": 0.2, "stall_backend": 0.4}), ARM_LACKS | {"bad_speculation", "retiring"}),
    "neoverse-n2": Workload("arm64/arm/neoverse-n2-v2", lambda cycles: neoverse(cycles, 5, 0.205, cycles), ARM_LACKS),
    "neoverse-v1": Workload("arm64/arm/neoverse-v1", lambda cycles: neoverse(cycles, 8, 0.22), ARM_LACKS),
    "neoverse-v2": Workload("arm64/arm/neoverse-n2-v2", lambda cycles: neoverse(cycles, 8, 0.205), ARM_LACKS),
    "neoverse-n3": Workload("arm64/arm/neoverse-n3", lambda cycles: arm_slots(cycles, 5, flushes=0.04), ARM_LACKS),
    "neoverse-v3": Workload("arm64/arm/neoverse-v3", lambda cycles: arm_slots(cycles, 10, flushes=0.04), ARM_LACKS),
    "cobalt": Workload("arm64/arm/neoverse-n2-v2", lambda cycles: neoverse(cycles, 5, 0.205, cycles), ARM_LACKS),
    "ampereone": Workload("arm64/ampere/ampereone", ampereone, ARM_LACKS | {"llc_mpki"}),
    "other-arm": Workload("arm64", lambda cycles: arm_slots(cycles, 6), ARM_LACKS),
}


class LoadedMachine:
    """Puts a workload on a simulation, and remembers the true rates by encoding."""

    def __init__(self, sim: Simulation, rates: Callable[[float], Rates]) -> None:
        self.sim = sim
        self.totals: dict[tuple[str, Config], float] = {}
        machine = sim.machine
        ticks = TSC_HZ * len(machine.cpus)
        cycles = 0.45 * 2.5e9 * len(machine.cpus)
        generic = {
            "cycles": cycles, "instructions": 1.2 * cycles, "branch-misses": 1.2 * cycles * 0.002,
            "ref-cycles": 0.45 * ticks, "context-switches": 24000, "cpu-migrations": 1800, "page-faults": 60000,
            "major-faults": 1200}
        named = {
            "msr/mperf/": 0.45 * ticks, "msr/tsc/": ticks,
            "power/energy-pkg/": 300 * 2**32, "power/energy-ram/": 42 * 2**32,
            "cstate_core/c6-residency/": 0.3 * TSC_HZ * len(machine.domains("core")),
            "cstate_pkg/c6-residency/": 0.06 * TSC_HZ * len(machine.domains("socket"))}
        present = {f"{pmu.name}/{event}/" for pmu in machine.pmus for event in pmu.events}
        encodings = formulas.shipped_events(formulas.family_of(machine.cpuid) or "")
        for event, total in (generic | {name: named[name] for name in named.keys() & present}).items():
            self.spread(event, total)
        for name, total in rates(cycles).items():
            self.spread(self.spell(*formulas.parse_event(encodings[name])) if name in encodings else name, total)
        sim.save()

    def spell(self, pmu: str, terms: dict[str, int]) -> str:
        name = self.sim.machine.core_pmus()[0].name if pmu == "cpu" else pmu
        return f"{name}/{','.join(f'{term}={value}' for term, value in terms.items())}/"

    def spread(self, event: str, total: float) -> None:
        machine, encodings = self.sim.machine, self.sim.encode(event)
        for socket, share in enumerate(SOCKET_SHARES):
            cpus = [cpu.number for cpu in machine.cpus if cpu.socket == socket]
            sources = sum(len(cpus) if pmu.kind != "uncore" else
                          sum(unit[0] in cpus for unit in machine.domains(pmu.domain)) for pmu, _ in encodings)
            self.sim.add_rates(encodings, total * share / max(sources, 1), cpus=cpus)
        for pmu, config in encodings:
            self.totals[pmu.name, config] = total

    def total(self, event: str) -> float:
        """Fails for an event that the workload does not set."""
        pmu, config = self.sim.encode(event)[0]
        return self.totals[pmu.name, config]
