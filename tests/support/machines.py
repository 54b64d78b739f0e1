"""Small made-up machines, and their /sys and /proc trees for `pmud --sysroot`.

    machine = MACHINES["sapphirerapids"]()
    machine.write(folder)

The x86 servers have 2 sockets x 2 cores x 2 threads, numbered as Linux does: CPUs 0-1 and 4-5 are socket 0, and CPU
N + 4 is the sibling of N. They have two boxes of each kind. The Neoverse servers have 2 sockets x 2 cores. The hybrid
has two SMT big cores (0-3) and two small ones (4-5); big.LITTLE has two little cores (0-1) and two big ones (2-3).
"""

import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from support import pmus
from support.pmus import Pmu, formats, intel_box

CPU_FOLDER = "sys/devices/system/cpu"
CGROUP_FOLDER = "sys/fs/cgroup"
NMI_WATCHDOG = "proc/sys/kernel/nmi_watchdog"
TSC_HZ = 2_000_000_000
PRESSURE = "some avg10=0.00 avg60=0.00 avg300=0.00 total={}\nfull avg10=0.00 avg60=0.00 avg300=0.00 total={}"


@dataclass
class Cpu:
    number: int
    socket: int
    core: int
    midr: int = 0  # On Arm.
    online: bool = True


def cpu_list(numbers: Iterable[int]) -> str:
    return ",".join(str(number) for number in sorted(numbers))


@dataclass
class Machine:
    model: str
    cpuid: str
    cpus: list[Cpu]
    pmus: list[Pmu]
    virtual: bool = False
    isolated: list[int] = field(default_factory=list)
    root: Path = Path()

    def __post_init__(self) -> None:
        self.pmus += pmus.software()
        for number, pmu in enumerate(self.pmus):
            pmu.type = 10 + number if pmu.type is None else pmu.type

    def find_pmus(self, name: str) -> list[Pmu]:
        """The PMU of this name, or all its boxes."""
        found = [pmu for pmu in self.pmus if name in (pmu.name, pmu.name.rstrip("0123456789").removesuffix("_"))]
        assert found, f"{self.model} has no PMU {name}"
        return found

    def core_pmus(self) -> list[Pmu]:
        return [pmu for pmu in self.pmus if pmu.kind == "core"]

    def online(self) -> list[int]:
        return [cpu.number for cpu in self.cpus if cpu.online]

    def domains(self, domain: str) -> list[list[int]]:
        """The CPUs of each core, l3 or socket, or of the one socket that `socketN` names."""
        units: dict[tuple[int, int], list[int]] = {}
        for cpu in self.cpus:
            if domain in ("core", "l3", "socket", f"socket{cpu.socket}"):
                # Each core has an L3 of its own, so that there are more of them than sockets.
                units.setdefault((cpu.socket, cpu.core if domain in ("core", "l3") else 0), []).append(cpu.number)
        return list(units.values())

    def read(self, path: str) -> str:
        return (self.root / path).read_text().strip()

    def put(self, path: str, text: object) -> None:
        """Writes in place, without emptying the file first, since a daemon may be holding it open."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o644), "w") as stream:
            stream.write(f"{text}\n")
            stream.truncate()

    def put_all(self, folder: str, files: dict[str, str]) -> None:
        for name, text in files.items():
            self.put(f"{folder}/{name}", text)

    def write(self, root: Path) -> None:
        self.root = root.resolve()
        self.write_proc()
        for pmu in self.pmus:
            self.write_pmu(pmu)
        self.write_cpus()
        if not self.cpus[0].midr:
            self.put(f"{CPU_FOLDER}/cpu0/tsc_freq_khz", TSC_HZ // 1000)
        self.add_cgroup("/")

    def write_proc(self) -> None:
        self.put_all("proc/sys/kernel", {
            "hostname": "simulated", "osrelease": "6.12.0", "nmi_watchdog": "1", "watchdog": "1",
            "perf_event_paranoid": "2", "random/boot_id": "5e1ec7ed-0000-4000-8000-000000000001"})
        self.put_all("proc/pressure", {name: PRESSURE.format(0, 0) for name in ("cpu", "memory", "io")})
        self.put("proc/stat", "\n".join(f"cpu{cpu.number}{' 0' * 10}" for cpu in self.cpus))
        self.put_memory()
        self.put("proc/cpuinfo", "\n".join(self.describe(cpu) for cpu in self.cpus))
        self.put("proc/cgroups", "#subsys_name\thierarchy\tnum_cgroups\tenabled\nperf_event\t0\t1\t1")
        self.put("proc/self/mountinfo", f"30 20 0:26 / /{CGROUP_FOLDER} rw,nosuid shared:4 - cgroup2 cgroup2 rw")

    def put_memory(self, *, available_kib: int = 1 << 20, swap_used_kib: int = 0, swapped_in: int = 0,
                   swapped_out: int = 0, oom_kills: int = 0) -> None:
        """Swapping is in pages. As on a real kernel, vmstat is long, and has names that end in others."""
        self.put("proc/meminfo", f"MemTotal: 4194304 kB\nMemFree: 1 kB\nMemAvailable: {available_kib:8} kB\n"
                                 f"SwapCached: 1 kB\nSwapTotal: 1048576 kB\nSwapFree: {1048576 - swap_used_kib:8} kB")
        counts = f"zpswpin 1\npswpin {swapped_in}\npswpout {swapped_out}\noom_kill {oom_kills}\nswap_ra 1"
        self.put("proc/vmstat", 600 * "nr_free_pages 1\n" + counts)

    def describe(self, cpu: Cpu) -> str:
        if cpu.midr:
            fields = {"BogoMIPS": "50.00", "CPU implementer": f"{cpu.midr >> 24:#x}", "CPU architecture": "8",
                      "CPU variant": "0x0", "CPU part": f"{cpu.midr >> 4 & 0xfff:#x}", "CPU revision": "0"}
        else:
            vendor, family, model, stepping = self.cpuid.split("-")
            fields = {"vendor_id": vendor, "cpu family": family, "model": str(int(model, 16)),
                      "model name": f"{self.model} @ {TSC_HZ / 1e9:.2f}GHz", "stepping": str(int(stepping, 16)),
                      "cpu MHz": f"{TSC_HZ / 1e6:.3f}", "bogomips": f"{TSC_HZ / 5e5:.2f}",
                      "flags": "fpu tsc msr constant_tsc nonstop_tsc" + " hypervisor" * self.virtual}
        return f"processor\t: {cpu.number}\n" + "".join(f"{key}\t: {value}\n" for key, value in fields.items())

    def write_pmu(self, pmu: Pmu) -> None:
        folder = f"sys/devices/{pmu.name}"
        self.put_all(folder, pmu.files | {"type": str(pmu.type), "perf_event_mux_interval_ms": "4"})
        self.put_all(f"{folder}/format", pmu.formats)
        self.put_all(f"{folder}/events", pmu.events)
        if pmu.cpus is not None:
            self.put(f"{folder}/cpus", cpu_list(pmu.cpus))
        link = self.root / "sys/bus/event_source/devices" / pmu.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"../../../devices/{pmu.name}")

    def write_cpus(self) -> None:
        """Everything that hotplug changes. The list of online CPUs comes last."""
        online = set(self.online())
        for cpu in self.cpus:
            self.write_cpu(cpu, online)
        for node, members in enumerate(self.domains("socket")):
            self.put(f"sys/devices/system/node/node{node}/cpulist", cpu_list(online.intersection(members)))
        for pmu in self.pmus:
            if pmu.cpus is not None and pmu.name.startswith("cpu_"):  # Intel's driver lists only those that are online.
                self.put(f"sys/devices/{pmu.name}/cpus", cpu_list(online.intersection(pmu.cpus)))
            if pmu.kind == "uncore":
                serving = [online.intersection(unit) for unit in self.domains(pmu.domain)]
                self.put(f"sys/devices/{pmu.name}/cpumask", cpu_list(min(cpus) for cpus in serving if cpus))
        everything = cpu_list(cpu.number for cpu in self.cpus)
        self.put_all(CPU_FOLDER, {"possible": everything, "present": everything, "isolated": cpu_list(self.isolated),
                                  "smt/active": str(int(len(self.domains("core")) < len(self.cpus))),
                                  "online": cpu_list(online)})

    def write_cpu(self, cpu: Cpu, online: set[int]) -> None:
        folder = f"{CPU_FOLDER}/cpu{cpu.number}"
        self.put(f"{folder}/online", int(cpu.online))
        if not cpu.online:
            shutil.rmtree(self.root / folder / "topology", ignore_errors=True)
            return

        def sharing(domain: str) -> str:
            return cpu_list(next(online.intersection(unit) for unit in self.domains(domain) if cpu.number in unit))

        self.put_all(f"{folder}/topology", {
            "physical_package_id": str(cpu.socket), "die_id": "0", "core_id": str(cpu.core),
            "thread_siblings_list": sharing("core"), "core_cpus_list": sharing("core"),
            "core_siblings_list": sharing("socket"), "package_cpus_list": sharing("socket")})
        for index, (level, domain) in enumerate([(1, "core"), (1, "core"), (2, "core"), (3, "l3")]):
            self.put_all(f"{folder}/cache/index{index}", {"level": str(level), "shared_cpu_list": sharing(domain)})
        if cpu.midr:
            self.put(f"{folder}/regs/identification/midr_el1", f"{cpu.midr:#018x}")

    def add_cgroup(self, path: str) -> None:
        """Creates a cgroup, given from the root with a leading slash, and its ancestors."""
        for cgroup in reversed([Path(path), *Path(path).parents]):
            if not (self.root / f"{CGROUP_FOLDER}{cgroup}").exists():
                self.put_all(f"{CGROUP_FOLDER}{cgroup}", {
                    "cgroup.procs": "", "cgroup.controllers": "", "cgroup.events": "populated 1\nfrozen 0",
                    "cpu.stat": "usage_usec 0\nuser_usec 0\nsystem_usec 0",
                    **{f"{name}.pressure": PRESSURE.format(0, 0) for name in ("cpu", "memory", "io")}})

    def remove_cgroup(self, path: str) -> None:
        shutil.rmtree(self.root / f"{CGROUP_FOLDER}{path}")

    def add_process(self, pid: int) -> None:
        """Shows a real process in the made-up /proc."""
        (self.root / "proc" / str(pid)).symlink_to(f"/proc/{pid}")

    def mux_interval(self, pmu: str) -> int:
        return int(self.read(f"sys/devices/{pmu}/perf_event_mux_interval_ms"))

    def nmi_watchdog(self) -> int:
        return int(self.read(NMI_WATCHDOG))


def server_cpus(threads: int = 2, midr: int = 0) -> list[Cpu]:
    return [Cpu(number, socket=number // 2 % 2, core=number % 2, midr=midr) for number in range(4 * threads)]


def xeon(name: str, model: str, core: Pmu, boxes: list[Pmu], threads: int = 2) -> Machine:
    others = [intel_box("pcu"), pmus.msr(intel=True), pmus.power("pkg", "ram"), *pmus.cstates()]
    return Machine(f"Intel Xeon ({name})", f"GenuineIntel-6-{model}", server_cpus(threads), [core, *boxes, *others])


def broadwell() -> Machine:
    caches = {"L1-dcache-load-misses": 0x151, "L1-icache-load-misses": 0x280, "dTLB-load-misses": 0x108,
              "iTLB-load-misses": 0x185}
    cbox = intel_box("cbox", formats(tid_en="19") | formats(
        "config1", filter_tid="0-5", filter_link="6-8", filter_state="17-23", filter_nid="32-47", filter_opc="52-60",
        filter_c6="61", filter_nc="62", filter_isoc="63"))
    cbox.filter_mask = -1 << 52  # For the TOR events that select by opcode.
    return xeon("Broadwell", "4F-1", pmus.intel_core_before_slots(caches, "event=0xd,umask=0x3,cmask=1,any=1"), [
        *cbox.boxes(2), *intel_box("ha").boxes(2), *intel_box("qpi", formats(event="0-7,21")).boxes(2),
        *pmus.intel_memory({"read": (0x04, 0x03), "write": (0x04, 0x0c)})])


SKYLAKE_CACHES = {"L1-dcache-load-misses": 0x151, "L1-icache-load-misses": 0x283, "dTLB-load-misses": 0xe08,
                  "iTLB-load-misses": 0xe85}
GOLDEN_COVE_CACHES = {"L1-dcache-load-misses": 0xe124, "L1-icache-load-misses": 0xe424, "dTLB-load-misses": 0xe12,
                      "iTLB-load-misses": 0xe11, "dTLB-store-misses": 0xe13, "LLC-load-misses": 0x12a}
# Event codes that only the first four counters take.
ICE_LAKE_NARROW = "3-10,31-40,50,72-86,96-139,168-176,183-189,208-230,239-244"
GOLDEN_COVE_NARROW = "1-45,47-59,61-143,208-223"


def skylake(name: str, model: str) -> Machine:
    core = pmus.intel_core_before_slots(SKYLAKE_CACHES, "event=0xd,umask=0x1,any=1")
    core.formats |= formats("config1", frontend="0-23")
    cha = intel_box("cha", formats(tid_en="19") | formats(
        "config1", filter_tid="0-8", filter_state="17-26", filter_rem="32", filter_loc="33", filter_all_op="35",
        filter_nm="36", filter_not_nm="37", filter_opc0="41-50", filter_opc1="51-60", filter_nc="62", filter_isoc="63"))
    cha.filter_mask = -1 << 32  # For the TOR events, which are all that the tests count there.
    return xeon(name, model, core, [
        *cha.boxes(2), *intel_box("upi", formats(umask="8-15,32-43,45-55")).boxes(2), *intel_box("m2m").boxes(2),
        *pmus.intel_memory({"read": (0x04, 0x03), "write": (0x04, 0x0c)})])


def mesh_boxes(umask: str, tid_en: str) -> list[Pmu]:
    cha = intel_box("cha", formats(umask=umask, tid_en=tid_en) | formats("config1", filter_tid="0-9"))
    return cha.boxes(2) + intel_box("upi", formats(umask="8-15,32-55")).boxes(2)


def icelake() -> Machine:
    return xeon("Ice Lake", "6A-6", pmus.intel_core_with_slots("cpu", SKYLAKE_CACHES, 4, ICE_LAKE_NARROW), [
        *mesh_boxes("8-15,32-57", "19"), *pmus.intel_memory({"read": (0x04, 0x0f), "write": (0x04, 0x30)}),
        *pmus.intel_free_running_memory()])


def golden_cove(name: str = "cpu") -> Pmu:
    return pmus.intel_core_with_slots(name, GOLDEN_COVE_CACHES, 8, GOLDEN_COVE_NARROW)


def sapphirerapids(name: str, model: str) -> Machine:
    return xeon(name, model, golden_cove(), [
        *mesh_boxes("8-15,32-63", "16"), *pmus.intel_memory({"read": (0x05, 0xcf), "write": (0x05, 0xf0)}),
        *pmus.intel_free_running_memory()])


def xeon_6_boxes() -> list[Pmu]:
    return mesh_boxes("8-15,32-63", "16") + pmus.intel_memory({
        "read_sch0": (0x05, 0xcf), "read_sch1": (0x06, 0xcf), "write_sch0": (0x05, 0xf0), "write_sch1": (0x06, 0xf0)})


def graniterapids() -> Machine:
    return xeon("Granite Rapids", "AD-1", golden_cove(), xeon_6_boxes())


def sierraforest() -> Machine:
    return xeon("Sierra Forest", "AF-3", pmus.intel_atom("cpu", 8, retiring=0x72), xeon_6_boxes(), threads=1)


def clearwaterforest() -> Machine:
    return xeon("Clearwater Forest", "DD-1", pmus.intel_atom("cpu", 8, retiring=0xc2), xeon_6_boxes(), threads=1)


def diamondrapids() -> Machine:
    """Without its uncore."""
    machine = xeon("Diamond Rapids", "", golden_cove(), [], threads=1)
    machine.cpuid = "GenuineIntel-19-1-0"
    return machine


def alderlake() -> Machine:
    big, small = golden_cove("cpu_core"), pmus.intel_atom("cpu_atom", 6, retiring=0xc2)
    big.cpus, small.cpus, small.type = [0, 1, 2, 3], [4, 5], None
    big.by_high_bits = small.by_high_bits = True
    cpus = [Cpu(number, socket=0, core=core) for number, core in enumerate([0, 0, 4, 4, 8, 9])]
    others = [pmus.msr(intel=True), pmus.power("cores", "pkg", "gpu"), *pmus.cstates()]
    return Machine("Intel Core (Alder Lake)", "GenuineIntel-6-97-2", cpus, [big, small, *others])


def epyc(zen: int, model: str) -> Machine:
    return Machine(f"AMD EPYC (Zen {zen})", f"AuthenticAMD-{model}", server_cpus(),
                   [pmus.amd_core(zen), *pmus.amd_uncore(zen), pmus.msr(intel=False), pmus.power("pkg")])


def arm_midr(part: int, implementer: int = 0x41) -> int:
    return implementer << 24 | 0xf0000 | part << 4


def arm_server(name: str, part: int, slots: int, implementer: int = 0x41, lacks: str = "") -> Machine:
    midr, core = arm_midr(part, implementer), pmus.arm_core("armv8_pmuv3_0", [0, 1, 2, 3], slots)
    core.events = {event: terms for event, terms in core.events.items() if event not in lacks.split()}
    return Machine(name, f"{midr:#018x}", server_cpus(threads=1, midr=midr), [core])


def biglittle() -> Machine:
    cpus = [Cpu(number, 0, number, arm_midr(part)) for number, part in enumerate([0xd05, 0xd05, 0xd0b, 0xd0b])]
    return Machine("Cortex-A55 and Cortex-A76", f"{cpus[0].midr:#018x}", cpus,
                   [pmus.arm_core("armv8_cortex_a55", [0, 1]), pmus.arm_core("armv8_cortex_a76", [2, 3])])


def virtual_machine(*core: Pmu, model: str = "8F-4") -> Machine:
    return Machine("Intel Xeon (virtual)", f"GenuineIntel-6-{model}", server_cpus(), [*core, pmus.msr(intel=False)],
                   virtual=True)


def real_cpus() -> Machine:
    """For the real pmud on the real kernel."""
    return Machine("Two real CPUs", "GenuineIntel-6-8F-4", [Cpu(cpu, 0, cpu) for cpu in range(2)][:os.cpu_count()], [])


MACHINES: dict[str, Callable[[], Machine]] = {
    "broadwell": broadwell,
    "skylake": partial(skylake, "Skylake", "55-4"),
    "cascadelake": partial(skylake, "Cascade Lake", "55-7"),
    "icelake": icelake,
    "sapphirerapids": partial(sapphirerapids, "Sapphire Rapids", "8F-4"),
    "emeraldrapids": partial(sapphirerapids, "Emerald Rapids", "CF-2"),
    "graniterapids": graniterapids,
    "sierraforest": sierraforest,
    "clearwaterforest": clearwaterforest,
    "diamondrapids": diamondrapids,
    "alderlake": alderlake,
    "zen2": partial(epyc, 2, "23-31-0"),
    "zen3": partial(epyc, 3, "25-1-1"),
    "zen4": partial(epyc, 4, "25-11-1"),
    "zen5": partial(epyc, 5, "26-2-1"),
    "zen6": partial(epyc, 6, "26-50-0"),
    "neoverse-n1": partial(arm_server, "Neoverse N1", 0xd0c, slots=0),
    "neoverse-n2": partial(arm_server, "Neoverse N2", 0xd49, slots=5),
    "neoverse-v1": partial(arm_server, "Neoverse V1", 0xd40, slots=8),
    "neoverse-v2": partial(arm_server, "Neoverse V2", 0xd4f, slots=8),
    "neoverse-n3": partial(arm_server, "Neoverse N3", 0xd8e, slots=5),
    "neoverse-v3": partial(arm_server, "Neoverse V3", 0xd84, slots=10),
    "cobalt": partial(arm_server, "Cobalt 100", 0xd49, slots=5, implementer=0x6d),
    "ampereone": partial(arm_server, "AmpereOne", 0xac3, slots=4, implementer=0xc0, lacks="ll_cache_miss_rd"),
    "other-arm": partial(arm_server, "An Arm core of no family", 0xfff, slots=6),
    "biglittle": biglittle,
    "vm": lambda: virtual_machine(golden_cove()),
    "vm-sapphirerapids": lambda: virtual_machine(pmus.without_slots(golden_cove())),
    "vm-icelake": lambda: virtual_machine(pmus.without_slots(icelake().core_pmus()[0]), model="6A-6"),
    "vm-without-pmu": virtual_machine,
}
