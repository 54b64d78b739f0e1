"""What the loads of `doctor --verify` would count on a CPU, for the simulated PMU.

pmuctl talks to a relay. A session's name says which load runs and for how many steps, so when pmuctl stops the session,
the relay first has the simulation count that. The CPU is a plausible one, not a measured one.
"""

import json
import os
import socket
import socketserver
import threading
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from support import formulas
from support.daemon import Daemon, read_reply
from support.machines import TSC_HZ
from support.simulation import Simulation

Lie = Callable[[str, float, float], float]  # From an event, its true count and the cycles, to what the PMU says.
MEMORY_PID = 1 << 30  # Stands for the load at the uncore of the second socket, whose first CPU is 2.
WIDTHS = {"broadwell": 4, "skylakex": 4, "broadwellx": 4, "icelakex": 5, "zen5": 8, "zen6": 8, "clearwaterforest": 8}


@dataclass
class Step:
    """One step of a load. The shares are of its slots, and the back end has what is left."""

    instructions: float = 6
    cycles: float = 30
    frontend: float = 0.02
    wasted: float = 0.01
    memory: float = 0  # Of the back end's share.
    mispredicts: float = 0.001
    clears: float = 0.0001
    microcode: float = 0
    decoded: float = 0.01
    accesses: float = 0  # Those that hit the level 1 cache.
    l2_hits: float = 0
    misses: float = 0  # Of every cache.
    reads: float = 0
    writes: float = 0
    read_walks: float = 0
    write_walks: float = 0
    code_walks: float = 0
    tlb_hits: float = 0  # At level 2.


STEPS = {
    "loop": Step(instructions=32, cycles=30.5),
    "branches": Step(cycles=12, frontend=0.3, wasted=0.4, mispredicts=0.5),
    "jumps": Step(instructions=1, cycles=10, frontend=0.9, decoded=1),
    "microcode": Step(instructions=28, microcode=25),
    "rewrites": Step(cycles=300, frontend=0.5, wasted=0.3, clears=1),
    "chase": Step(cycles=250, memory=0.95, misses=1, reads=1),
    "reads": Step(cycles=15, memory=0.9, misses=1, reads=1),
    "writes": Step(cycles=20, memory=0.9, misses=1, reads=1, writes=1),
    "read-walks": Step(memory=0.8, read_walks=1),
    "write-walks": Step(memory=0.8, write_walks=1),
    "code-walks": Step(cycles=60, frontend=0.8, code_walks=1),
    "l1-hits": Step(accesses=1, l2_hits=0.02, misses=0.001),
    "l2-hits": Step(accesses=0.5, l2_hits=0.5, misses=0.02),
    "read-tlb-hits": Step(tlb_hits=0.6, read_walks=0.02),
    "write-tlb-hits": Step(tlb_hits=0.6, write_walks=0.02),
    "code-tlb-hits": Step(tlb_hits=0.6, code_walks=0.02)}


def core_events(step: Step, width: int) -> dict[str, float]:
    """Each step's counts, by globs for events' names. The first that matches holds."""
    slots = width * step.cycles
    frontend, wasted, retired = step.frontend * slots, step.wasted * slots, step.instructions
    backend = slots - frontend - wasted - retired
    mispredicted = wasted * step.mispredicts / (step.mispredicts + step.clears)
    recovery = wasted / 2 / width
    return {
        "instructions": retired, "cycles": step.cycles, "slots topdown.slots_p": slots,
        "cpu_clk_unhalted.thread_p_any": 2 * step.cycles,
        "branch-misses br_mis_pred_retired br_mis_pred int_misc.clears_count": step.mispredicts,
        "machine_clears.count resyncs_or_nc_redirects *.resync": step.clears,
        "topdown-retiring topdown_retiring.all_p uops_retired.*slots ex_ret_ops op_retired": retired,
        "uops_issued.any": retired + wasted / 2, "de_src_op_disp.all op_spec": retired + wasted,
        "int_misc.recovery_cycles_any": 2 * recovery, "int_misc.recovery_cycles stall_frontend_flush": recovery / 2,
        "topdown-bad-spec topdown_bad_speculation.all_p": wasted,
        "topdown-br-mispredict topdown.br_mispredict_slots topdown_bad_speculation.mispredict": mispredicted,
        "topdown_bad_speculation.machine_clears": wasted - mispredicted,
        "topdown-fe-bound topdown_fe_bound.all_p idq_uops_not_delivered.core *.no_ops_from_frontend "
        "stall_slot_frontend": frontend,
        "topdown-fetch-lat *.frontend_latency": 0.8 * frontend, "*.frontend_bandwidth": 0.2 * frontend,
        "*.cycles_0_uops_deliv.core *_frontend.cycles stall_frontend rs_events.empty_cycles": 0.8 * frontend / width,
        "topdown-be-bound topdown.backend_bound_slots topdown_be_bound.all_p *.backend_stalls stall_slot_backend":
            backend,
        "stall_slot": frontend + backend, "topdown-mem-bound topdown.memory_bound_slots": step.memory * backend,
        "*.stalls_mem_any *.load_not_complete": step.memory * backend / width,
        "*.stalls_total *.not_complete stall_backend": (0.01 + step.memory) * backend / width,
        "resource_stalls.sb *.bound_on_stores": 0.6 * step.writes * step.cycles,
        "*.1_ports_util *.cycles_ge_1_uop_exec": min(retired, 0.95 * step.cycles),
        "topdown-heavy-ops uops_retired.heavy idq.ms_uops ex_ret_ucode_ops": step.microcode,
        "uops_retired.macro_fused": 1, "idq.mite_uops uops_decoded.dec0*": step.decoded,
        "l2_pf_miss_l2_l3*": 0.5 * step.misses,
        "all-loads": step.accesses + step.l2_hits + step.misses,
        "l1-tlb-refills": step.tlb_hits + step.read_walks + step.write_walks + step.code_walks,
        "l1d* L1-* *.l1_miss *_from_sys.all l1_data_* l2_cache_accesses_*": step.l2_hits + step.misses,
        "l2_cache_* l2_lines_in.all l2d_* longest_lat_cache.* "
        "cache-references *.l3_miss LLC-* ll_cache_miss_rd *.dram_io_near *.mem_io_local *lcl_dram": step.misses,
        "dtlb_load* dTLB-load-*": step.read_walks, "dtlb_store* dTLB-store-*": step.write_walks,
        "dtlb_walk l2_dtlb_misses ls_l1_d_tlb_miss.*": step.read_walks + step.write_walks,
        "itlb* iTLB-* l2_itlb_misses bp_l1_tlb_miss_*": step.code_walks,
        "*_sch?.rd": step.reads / 2, "*_sch?.wr": step.writes / 2, "*.rd": step.reads, "*.wr": step.writes,
        "dram_channel_*": (step.reads + step.writes) / 8, "unc_c*local*": step.reads / 2}


def process_accounts(pid: int) -> dict[str, float]:
    """The kernel's own, of the real process."""
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    status = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {"task-clock": int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]),
            "page-faults": int(stat[7]) + int(stat[9]), "major-faults": int(stat[9]),
            "context-switches": sum(int(line.split()[1]) for line in status if "ctxt_switches" in line)}


class LoadRelay(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path: Path, sim: Simulation, daemon: Daemon) -> None:
        super().__init__(str(path), RelayedConnection)
        self.sim, self.daemon = sim, daemon
        self.lie: Lie = lambda event, count, cycles: count
        self.counts_instead: dict[str, str] = {}  # From an event to the name in core_events() of what it counts.
        self.pid, self.before = 0, {"": 0.0}
        machine, core = sim.machine, sim.machine.core_pmus()[0]
        family = formulas.family_of(machine.cpuid) or ""
        self.width = int(core.files.get("caps/slots", "0"), 0) or WIDTHS.get(family, 6)
        self.events = {name: name for name in core.generic if name[:4] in ("LLC-", "dTLB", "iTLB", "L1-d", "cach")
                       and family == "diamondrapids" and not name.endswith(("loads", "stores", "cache-misses"))}
        self.events |= {name: name for name in ("instructions", "cycles", "branch-misses", "ref-cycles")
                        if name in core.generic}
        self.events |= {name: f"cpu/{name}/" for name in core.events
                        if name == "slots" or name.startswith("topdown-") and "slots" in core.events}
        for name, event in formulas.shipped_events(family).items():
            pmu, terms = formulas.parse_event(event)
            spelled = ",".join(f"{term}={value}" for term, value in terms.items())
            if pmu == "cpu" or any(present.name.startswith(pmu) for present in machine.pmus):
                self.events[name] = f"{core.name if pmu == 'cpu' else pmu}/{spelled}/"
        self.events |= {f"{pmu.name}/{name}/": f"{pmu.name}/{name}/" for pmu in machine.pmus for name in pmu.events
                        if name in ("tsc", "mperf", "energy-pkg", "energy-ram")}
        for pmu in machine.pmus:
            machine.put(f"sys/devices/{pmu.name}/perf_event_mux_interval_ms", 1)
        self.rest()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def rest(self) -> None:
        """Only the daemon's own probes count."""
        self.sim.state["rates"] = []
        for number, name in enumerate(name for name in self.events if name.startswith(("topdown-", "instr", "ref-"))):
            self.sim.add_rates(self.sim.encode(self.events[name]), 1e9 + 1e8 * number, pid=0)
        for load in self.sim.state["loads"]:
            load["runs_ns"] = 0
        self.sim.save()

    def begin(self, spec: dict[str, Any]) -> None:
        if spec.get("pids") and spec["pids"] != [self.pid]:
            (self.pid,) = spec["pids"]
            self.sim.machine.add_process(self.pid)
            self.sim.run_once(self.pid, 0, 0)
            self.sim.save()
        self.before = process_accounts(self.pid)

    def count(self, load: str, steps: int) -> None:
        software = {name: count - self.before[name] for name, count in process_accounts(self.pid).items()}
        software["cpu-migrations"] = steps if load == "moves" else 0
        software["context-switches"] = software["context-switches"] - 1 if load == "sleeps" else 2
        seconds = max(software["task-clock"] / 1e9, 1e-5)
        step = STEPS.get(load, Step(instructions=1, cycles=1) if load == "idle" else Step())
        per_step = core_events(step, self.width)
        counts = {name: steps * next((count for globs, count in per_step.items()
                                      if any(fnmatch(self.counts_instead.get(name, name), glob)
                                             for glob in globs.split())), 0)
                  for name in self.events}
        counts |= {name: TSC_HZ * seconds for name in ("ref-cycles", "msr/tsc/", "msr/mperf/") if name in counts}
        counts |= {name: 100 * 2**32 * seconds for name in counts if name.startswith("power/")}
        for name, count in (counts | software).items():
            encodings = self.sim.encode(self.events.get(name, name))
            uncore = encodings[0][0].kind == "uncore"
            rate = self.lie(name, count, steps * step.cycles) / seconds
            if uncore:
                rate /= sum(any(2 in unit for unit in self.sim.machine.domains(pmu.domain)) for pmu, _ in encodings)
            self.sim.add_rates(encodings, rate, pid=MEMORY_PID if uncore else self.pid,
                               kernel_share=0.97 if load == "kernel" else 0.0005)
        (cpu,) = os.sched_getaffinity(self.pid)
        self.sim.run_once(self.pid, cpu, seconds)
        self.sim.run_once(MEMORY_PID, 2, seconds)
        self.sim.stall(seconds)


class RelayedConnection(socketserver.BaseRequestHandler):
    server: LoadRelay

    def handle(self) -> None:
        with self.server.daemon.connect() as pmud:
            while self.request.recv(1, socket.MSG_PEEK):
                call = read_reply(self.request)
                method, parameters = call["method"].removeprefix("io.pmud."), call["parameters"]
                load, _, steps = parameters.get("session", "").split("-", 2)[-1].rpartition("-")
                counts = method == "Stop" and steps.isdigit()
                if method == "Start":
                    self.server.begin(parameters["spec"])
                if counts:
                    self.server.count(load, int(steps))
                pmud.sendall(json.dumps(call).encode() + b"\0")
                replies = [read_reply(pmud)]
                while replies[-1].get("continues"):
                    replies.append(read_reply(pmud))
                if counts:
                    self.server.rest()
                self.request.sendall(b"".join(json.dumps(reply).encode() + b"\0" for reply in replies))
