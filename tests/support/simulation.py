"""The simulated PMU: pmud-sim is the real daemon on a made-up machine whose true counts are known.

    sim = Simulation(tmp_path, "sapphirerapids")        # A name in machines.MACHINES, or a Machine.
    sim.rate("cpu/event=0xd1,umask=0x08/", 5e6)         # A second, on each CPU.
    sim.rate("uncore_imc/cas_count_read/", 1e7, socket=1)  # Raw, before .scale, on each box.
    sim.load("/web", cpus=[0, 1], share=0.25)           # Creates the cgroup; it has a quarter of each CPU.
    sim.rate("instructions", 1e9, cgroup="/web")        # While that cgroup runs.

Run `pmud-sim` with `sim.arguments` and `sim.environment`. Every method may also be called while it runs, and holds
from that moment.

| To have                              | Call                                                                     |
|--------------------------------------|--------------------------------------------------------------------------|
| Another holder of counters           | hold_counters(2); the NMI watchdog holds one while its file says 1       |
| Hotplug, which dissolves groups      | set_online(3, False), set_online(3, True)                                |
| A lying virtual PMU                  | rate("ref-cycles", 0), or the same rate for every cpu/topdown-*/         |
| A failure                            | fail("open", nth=3, error=errno.EMFILE)                                  |
| Trouble with time                    | step_wall_clock(-3600), suspend(600), stall(5)                           |
| Any other PMU                        | Change a Pmu in sim.machine.pmus (see pmus.py), then save()              |
| What the daemon holds, and has tried | open_counters(), open_groups(), calls("open")                            |
| The tunables                         | sim.machine.nmi_watchdog(), sim.machine.mux_interval("cpu")              |

An event is a generic or software name, or PMU/TERMS/, or PMU/NAME/. A generic event and its raw encoding are one
event. The last rate that matches wins; an event with none counts 0, apart from DEFAULT_RATES. Groups that do not fit
take turns of the PMU's mux interval. A process that no load describes runs all the time on the first CPU, and the
daemon's own probes (pid=0) run wherever they are opened. Only counting is simulated, so BPF falls back to perf events.


BPF cannot read the simulated counters, and nothing is sampled. The simulation follows the kernel in these:

- perf_event_open fails with the kernel's errors for an offline CPU, the wrong type of core, a mixed or oversized group,
  exclude bits on a PMU that has no filters, and top-down events that `slots` does not lead.
- A group's fit is checked against an empty PMU, so it can open and never run behind the NMI watchdog or another holder.
- The first group that does not fit blocks those behind it. A task's groups get the counters that the CPU's leave.
- A cgroup's times advance only while it runs.
- Any CPU of an uncore domain opens that domain's unit.
- Skylake's driver masks filters, and AMD's memory counters saturate.
- A CPU that goes offline freezes its counters for good, and dissolves their groups."""

import json
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from support.machines import CGROUP_FOLDER, MACHINES, TSC_HZ, Machine
from support.pmus import GENERIC_EVENTS, SOFTWARE_EVENTS, Config, Pmu

Json = dict[str, Any]

# A busy, healthy CPU at 2.5 GHz with an IPC of 1.2.
DEFAULT_RATES = {
    "cpu-clock": 1e9, "task-clock": 1e9, "context-switches": 2000, "cpu-migrations": 50, "page-faults": 1000,
    "cycles": 2.5e9, "instructions": 3e9, "ref-cycles": TSC_HZ, "branches": 6e8, "branch-misses": 6e6,
    "cache-references": 3e7, "cache-misses": 3e6}
DEFAULT_SYSFS_RATES = {
    "tsc": TSC_HZ, "aperf": 2.5e9, "mperf": TSC_HZ, "slots": 15e9,
    "topdown-retiring": 4.5e9, "topdown-bad-spec": 1.5e9, "topdown-fe-bound": 3e9, "topdown-be-bound": 6e9,
    "topdown-heavy-ops": 0.75e9, "topdown-br-mispredict": 1.2e9, "topdown-fetch-lat": 1.8e9, "topdown-mem-bound": 3.6e9}


def signed(word: int) -> int:
    """JSON integers are read as signed 64-bit ones."""
    return word - (word >> 63 << 64)


class Simulation:
    def __init__(self, folder: Path, machine: str | Machine = "sapphirerapids") -> None:
        self.machine = MACHINES[machine]() if isinstance(machine, str) else machine
        self.machine.write(folder / "sysroot")
        self.path = folder / "scenario.json"
        self.log_path = folder / "scenario.json.log"
        self.arguments = ["--sysroot", str(self.machine.root), "--cpuid", self.machine.cpuid]
        self.environment = {"PMUD_SIM": str(self.path)}
        self.state: Json = {"rates": [], "loads": [], "unplugs": [0] * len(self.machine.cpus), "fault": None,
                            "wall_step_ns": 0, "suspended_ns": 0, "stalled_ns": 0}
        for event, per_second in DEFAULT_RATES.items():
            self.add_rates(self.encode(event), per_second)
        for event, per_second in DEFAULT_SYSFS_RATES.items():
            self.add_rates([(pmu, pmu.encode(event)) for pmu in self.machine.pmus if event in pmu.events], per_second)
        self.save()

    def encode(self, event: str) -> list[tuple[Pmu, Config]]:
        """Each PMU that counts the event, with its encoding there."""
        if event in SOFTWARE_EVENTS:
            return [(pmu, (SOFTWARE_EVENTS.index(event), 0, 0)) for pmu in self.machine.find_pmus("software")]
        if event in GENERIC_EVENTS:
            return [(pmu, (pmu.generic[event], 0, 0)) for pmu in self.machine.core_pmus() if event in pmu.generic]
        name, terms, _ = event.split("/")
        return [(pmu, pmu.encode(terms)) for pmu in self.machine.find_pmus(name)]

    def add_rates(self, encodings: list[tuple[Pmu, Config]], per_second: float, **details: Any) -> None:
        defaults = {"cpus": [cpu.number for cpu in self.machine.cpus], "pid": -1, "kernel_share": 0.2}
        for pmu, config in encodings:
            words = dict(zip(("config", "config1", "config2"), map(signed, config)))
            self.state["rates"].append(defaults | details | words | {"type": pmu.type, "per_second": float(per_second)})

    def rate(self, event: str, per_second: float, *, cpus: Iterable[int] | None = None, socket: int | None = None,
             cgroup: str | None = None, pid: int = -1, kernel_share: float = 0.2, gauge: bool = False) -> None:
        """Sets a true rate, of which :k sees `kernel_share` and :u the rest. A gauge reads as `per_second` itself."""
        encodings = self.encode(event)
        assert encodings, f"{self.machine.model} cannot count {event}"
        if cpus is None:
            cpus = [cpu.number for cpu in self.machine.cpus if socket in (None, cpu.socket)]
        self.add_rates(encodings, per_second, cpus=list(cpus), cgroup=cgroup, pid=pid, kernel_share=kernel_share,
                       gauge=gauge)
        self.save()

    def load(self, cgroup: str = "/", *, cpus: Iterable[int] = (0,), share: float = 1, pid: int = -1) -> None:
        """Has a cgroup, or one thread in it, run for a share of each CPU's time, in place of what it did before."""
        self.machine.add_cgroup(cgroup)
        others = [load for load in self.state["loads"] if (load["cgroup"], load["pid"]) != (cgroup, pid)]
        self.state["loads"] = others + [{"cgroup": cgroup, "pid": pid, "cpus": list(cpus), "share": share}]
        self.save()

    def run_once(self, pid: int, cpu: int, seconds: float) -> None:
        """Has a thread run on a CPU for so long after each save(), and otherwise sleep."""
        self.state["loads"] = [load for load in self.state["loads"] if load["pid"] != pid] + [
            {"cgroup": "/", "pid": pid, "cpus": [cpu], "share": 1, "runs_ns": round(seconds * 1e9)}]

    def hold_counters(self, count: int) -> None:
        """Has another program pin this many general counters on every CPU. Groups still open, and may never run."""
        for pmu in self.machine.core_pmus():
            pmu.held = count
        self.save()

    def set_online(self, cpu: int, online: bool) -> None:
        self.machine.cpus[cpu].online = online
        self.state["unplugs"][cpu] += not online
        self.save()
        self.machine.write_cpus()

    def fail(self, call: str, *, error: int = 0, length: int = 0, nth: int = 1, times: int = 1) -> None:
        """Fails the nth open, read, ioctl or use of a whole "file" from now, and those after it up to `times` in all.
        With no error, a read gives `length` bytes of nonsense."""
        self.state["fault"] = {"call": call, "nth": nth, "times": times, "errno": error, "length": length,
                               "set": time.monotonic_ns()}
        self.save()

    def stop_failing(self) -> None:
        self.state["fault"] = None
        self.save()

    def step_wall_clock(self, seconds: float) -> None:
        self.shift("wall_step_ns", seconds)

    def suspend(self, seconds: float) -> None:
        """The wall and boot clocks jump; the monotonic clock and the counters do not."""
        self.shift("suspended_ns", seconds)

    def stall(self, seconds: float) -> None:
        """Every clock jumps and the counters count on, as if the daemon had not been scheduled."""
        self.shift("stalled_ns", seconds)

    def shift(self, clock: str, seconds: float) -> None:
        self.state[clock] += round(seconds * 1e9)
        self.save()

    def describe(self, pmu: Pmu) -> Json:
        valid = [pmu.encode(event)[0] for event in pmu.events if "." not in event] if pmu.named_only else None
        return vars(pmu) | {
            "cpus": pmu.cpus or [cpu.number for cpu in self.machine.cpus],
            "domains": self.machine.domains(pmu.domain),
            "valid": list(range(len(SOFTWARE_EVENTS))) if pmu.name == "software" else valid,
            "filters": pmu.kind == "core" or pmu.name in ("software", "tracepoint"),
            "topdown": "slots" in pmu.events,
            "generic": {"%d:%d" % GENERIC_EVENTS[event]: config for event, config in pmu.generic.items()}}

    def save(self) -> None:
        scenario = self.state | {
            "cgroup_root": str(self.machine.root / CGROUP_FOLDER),
            "possible": [cpu.number for cpu in self.machine.cpus],
            "online": self.machine.online(),
            "pmus": [self.describe(pmu) for pmu in self.machine.pmus],
            "written_ns": time.monotonic_ns()}
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(scenario))
        os.utime(draft, ns=(0, time.time_ns()))
        draft.replace(self.path)

    def calls(self, *kinds: str) -> list[Json]:
        """The latest daemon's calls of these kinds: open, close and fault. An open has pmu, config, config1, cpu, pid,
        cgroup, pinned, exclude_kernel, leader, and fd, which is the negative errno if it failed."""
        entries = [json.loads(line) for line in self.log_path.read_text().split("\n")[:-1]]
        latest = [entry["daemon"] for entry in entries if entry["call"] == "start"][-1]
        return [entry for entry in entries if entry["daemon"] == latest and entry["call"] in kinds]

    def open_counters(self, **wanted: Any) -> list[Json]:
        """The opens that are not yet closed and have these fields, as in open_counters(pmu="cpu", cpu=0)."""
        counters: dict[int, Json] = {}
        for entry in self.calls("open", "close"):
            if entry["call"] == "close":
                del counters[entry["fd"]]
            elif entry["fd"] >= 0:
                counters[entry["fd"]] = entry
        return [counter for counter in counters.values() if wanted.items() <= counter.items()]

    def open_groups(self, **wanted: Any) -> list[list[Json]]:
        """The same, as a list for each group, its leader first."""
        groups: dict[int, list[Json]] = {}
        for counter in self.open_counters(**wanted):
            groups.setdefault(counter["leader"], []).append(counter)
        return list(groups.values())
