"""PMUs as the kernel's drivers show them in sysfs, with what the simulation must know about their counters."""

from dataclasses import dataclass, field, replace

TYPE_HARDWARE, TYPE_SOFTWARE, TYPE_TRACEPOINT, TYPE_CACHE, TYPE_RAW = range(5)

HARDWARE_EVENTS = ["cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses",
                   "bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"]
SOFTWARE_EVENTS = ["cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults",
                   "major-faults", "alignment-faults", "emulation-faults", "dummy", "bpf-output", "cgroup-switches"]
CACHES = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"]
CACHE_ACCESSES = {"loads": 0, "stores": 0x100, "load-misses": 0x10000, "store-misses": 0x10100}

# perf's generic names, as (type, config).
GENERIC_EVENTS = {name: (TYPE_HARDWARE, config) for config, name in enumerate(HARDWARE_EVENTS)} | {
    f"{cache}-{access}": (TYPE_CACHE, number | bits)
    for number, cache in enumerate(CACHES) for access, bits in CACHE_ACCESSES.items()}

Config = tuple[int, int, int]


@dataclass
class Pmu:
    name: str
    kind: str  # core, uncore or software
    formats: dict[str, str] = field(default_factory=dict)
    events: dict[str, str] = field(default_factory=dict)  # With their .scale, .unit and .snapshot files.
    files: dict[str, str] = field(default_factory=dict)
    type: int | None = None  # The machine numbers those that have none.
    cpus: list[int] | None = None  # Of a core PMU that has a cpus file.
    domain: str = "socket"  # What one unit of an uncore PMU serves: a socket, socketN, an l3 or a core.

    counters: int = 4
    held: int = 0  # General counters that others have pinned.
    fixed: list[int] = field(default_factory=list)  # Configs that have a counter of their own,
    fixed_only: list[int] = field(default_factory=list)  # and those that can use no other.
    narrow: list[int] = field(default_factory=list)  # Event codes that only the first narrow_counters can count.
    narrow_counters: int = 4
    generic: dict[str, int] = field(default_factory=dict)  # The config of each generic event that it has.
    named_only: bool = False  # Refuses configs that are not among its events.
    checks_fit: bool = True  # Refuses an oversized group at open.
    read_ns: int = 0  # What a read of one of its counters takes.
    filter_mask: int = -1  # The bits of config1 that its driver keeps.
    saturates: bool = False  # Its counters stop at 48 bits.
    by_cpu: bool = False  # Is found by the CPU for generic and raw events.
    by_high_bits: bool = False  # Can be chosen in the high bits of a generic event.

    def encode(self, terms: str) -> Config:
        """The three config words of `event=0x3c,any`, or of the name of one of its events."""
        words = {"config": 0, "config1": 0, "config2": 0}
        for term in self.events.get(terms, terms).split(","):
            name, _, text = term.partition("=")
            value = int(text or "1", 0)
            word, _, ranges = self.formats.get(name, f"{name}:0-63").partition(":")
            for bit in expand_list(ranges):
                words[word] |= (value & 1) << bit
                value >>= 1
            assert value == 0, f"{term} is too wide for {self.name}"
        return words["config"], words["config1"], words["config2"]

    def boxes(self, count: int) -> list["Pmu"]:
        return [replace(self, name=f"{self.name}_{number}") for number in range(count)]


def expand_list(text: str) -> list[int]:
    """The numbers of the kernel's list syntax: 0-3,8."""
    bounds = [[int(number) for number in part.split("-")] for part in text.split(",")]
    return [number for bound in bounds for number in range(bound[0], bound[-1] + 1)]


def formats(word: str = "config", **bits: str) -> dict[str, str]:
    return {term: f"{word}:{ranges}" for term, ranges in bits.items()}


def scaled(events: dict[str, str], scale: str, unit: str) -> dict[str, str]:
    return events | {f"{name}.scale": scale for name in events} | {f"{name}.unit": unit for name in events}


def numbered(codes: dict[str, int]) -> dict[str, str]:
    return {name: f"event={code:#04x}" for name, code in codes.items()}


def software() -> list[Pmu]:
    return [Pmu("software", "software", type=TYPE_SOFTWARE), Pmu("tracepoint", "software", type=TYPE_TRACEPOINT)]


def msr(intel: bool) -> Pmu:
    events = numbered({"tsc": 0, "aperf": 1, "mperf": 2})
    if intel:
        events |= numbered({"smi": 4, "cpu_thermal_margin": 7})
        events |= {"cpu_thermal_margin.snapshot": "1", "cpu_thermal_margin.unit": "C"}
    return Pmu("msr", "software", formats(event="0-63"), events, named_only=True)


def free_running(name: str, events: dict[str, str], domain: str = "socket", bits: str = "0-63") -> Pmu:
    return Pmu(name, "uncore", formats(event=bits), events, domain=domain, counters=64, named_only=True)


def power(*domains: str) -> Pmu:
    codes = {"cores": 1, "pkg": 2, "ram": 3, "gpu": 4, "psys": 5}
    events = numbered({f"energy-{domain}": codes[domain] for domain in domains})
    return free_running("power", scaled(events, "2.3283064365386962890625e-10", "Joules"), bits="0-7")


def cstates() -> list[Pmu]:
    return [free_running("cstate_core", numbered({"c6-residency": 2}), domain="core"),
            free_running("cstate_pkg", numbered({"c2-residency": 0, "c6-residency": 2}))]


X86_FORMATS = formats(event="0-7", umask="8-15", edge="18", inv="23", cmask="24-31")
INTEL_GENERIC = {
    "cycles": 0x3c, "instructions": 0xc0, "cache-references": 0x4f2e, "cache-misses": 0x412e, "branches": 0xc4,
    "branch-misses": 0xc5, "bus-cycles": 0x13c, "ref-cycles": 0x300,
    "L1-dcache-loads": 0x81d0, "L1-dcache-stores": 0x82d0, "dTLB-loads": 0x81d0, "branch-loads": 0xc4,
    "branch-load-misses": 0xc5}
TOPDOWN_METRICS = ["retiring", "bad-spec", "fe-bound", "be-bound", "heavy-ops", "br-mispredict", "fetch-lat",
                   "mem-bound"]


def core(name: str, core_formats: dict[str, str], generic: dict[str, int], counters: int) -> Pmu:
    """An x86 core PMU, which lists its generic hardware events in sysfs."""
    spellings = {"cycles": "cpu-cycles", "branches": "branch-instructions"}
    events = {
        spellings.get(event, event): f"event={config & 0xff | config >> 32 << 8:#04x}" +
        (f",umask={config >> 8 & 0xff:#04x}" if config & 0xff00 else "")
        for event, config in generic.items() if event in HARDWARE_EVENTS}
    return Pmu(name, "core", core_formats, events, type=TYPE_RAW, counters=counters, generic=dict(generic))


def intel_core(name: str, counters: int, caches: dict[str, int]) -> Pmu:
    core_formats = X86_FORMATS | formats(pc="19") | formats("config1", offcore_rsp="0-63", ldlat="0-15")
    pmu = core(name, core_formats, INTEL_GENERIC | caches, counters)
    pmu.fixed, pmu.fixed_only = [0xc0, 0x3c, 0x300], [0x300]
    return pmu


def intel_core_before_slots(caches: dict[str, int], recovery: str) -> Pmu:
    """Broadwell and Skylake, with SMT on."""
    pmu = intel_core("cpu", 4, caches)
    pmu.formats |= formats(any="21", in_tx="32", in_tx_cp="33")
    pmu.events |= {
        "topdown-total-slots": "event=0x3c,umask=0x0,any=1", "topdown-total-slots.scale": "2",
        "topdown-slots-issued": "event=0xe,umask=0x1", "topdown-slots-retired": "event=0xc2,umask=0x2",
        "topdown-fetch-bubbles": "event=0x9c,umask=0x1",
        "topdown-recovery-bubbles": recovery, "topdown-recovery-bubbles.scale": "2"}
    return pmu


def intel_core_with_slots(name: str, caches: dict[str, int], metrics: int, narrow: str) -> Pmu:
    pmu = intel_core(name, 8, caches)
    pmu.formats |= formats("config1", frontend="0-23")
    pmu.events["slots"] = "event=0x00,umask=0x4"
    for number, metric in enumerate(TOPDOWN_METRICS[:metrics]):
        pmu.events[f"topdown-{metric}"] = f"event=0x00,umask={0x80 + number:#x}"
    pmu.fixed.append(0x400)
    pmu.fixed_only.append(0x400)
    pmu.narrow = expand_list(narrow)
    return pmu


def without_slots(pmu: Pmu) -> Pmu:
    """As most clouds' guests have it."""
    pmu.events = {name: terms for name, terms in pmu.events.items() if not name.startswith(("slots", "topdown-"))}
    pmu.fixed.remove(0x400)
    return pmu


def intel_atom(name: str, counters: int, retiring: int) -> Pmu:
    pmu = intel_core(name, counters, {"L1-icache-load-misses": 0x280, "dTLB-load-misses": 0xe08,
                                      "iTLB-load-misses": 0x481})
    codes = {"retiring": retiring, "bad-spec": 0x73, "fe-bound": 0x71, "be-bound": 0x74}
    pmu.events |= {f"topdown-{metric}": f"event={code:#x},umask=0x0" for metric, code in codes.items()}
    return pmu


def intel_box(unit: str, more_formats: dict[str, str] | None = None, events: dict[str, str] | None = None) -> Pmu:
    box_formats = formats(event="0-7", umask="8-15", edge="18", inv="23", thresh="24-31") | (more_formats or {})
    return Pmu(f"uncore_{unit}", "uncore", box_formats, events or {})


def intel_memory(lines: dict[str, tuple[int, int]]) -> list[Pmu]:
    """Two controllers, whose named events count cache lines as (event, umask)."""
    events = {f"cas_count_{name}": f"event={code:#04x},umask={umask:#04x}" for name, (code, umask) in lines.items()}
    return intel_box("imc", events=scaled(events, "6.103515625e-5", "MiB")).boxes(2)


def intel_free_running_memory() -> list[Pmu]:
    events = {"dclk": "event=0xff,umask=0x10"}
    return Pmu("uncore_imc_free_running", "uncore", formats(event="0-7", umask="8-15"), events,
               named_only=True).boxes(1)


def amd_core(zen: int) -> Pmu:
    generic = {"cycles": 0x76, "instructions": 0xc0, "cache-references": 0xff60, "cache-misses": 0x964,
               "branches": 0xc2, "branch-misses": 0xc3, "stalled-cycles-frontend": 0xa9,
               "L1-dcache-loads": 0x40, "L1-dcache-load-misses": 0xc860, "L1-icache-loads": 0x80,
               "L1-icache-load-misses": 0x81, "dTLB-loads": 0xff45, "dTLB-load-misses": 0xf045,
               "iTLB-loads": 0x84, "iTLB-load-misses": 0xff85, "branch-loads": 0xc2, "branch-load-misses": 0xc3}
    if zen >= 4:
        generic["ref-cycles"] = 0x100000120
    return core("cpu", X86_FORMATS | formats(event="0-7,32-35"), generic, 6)


def amd_uncore(zen: int) -> list[Pmu]:
    l3_filters = (formats(slicemask="48-51", threadmask="56-63") if zen == 2 else
                  formats(coreid="42-44", enallslices="46", enallcores="47", sliceid="48-50", threadmask="56-57"))
    l3 = Pmu("amd_l3", "uncore", formats(event="0-7", umask="8-15") | l3_filters, domain="l3", counters=6)
    if zen < 4:
        return [l3, Pmu("amd_df", "uncore", formats(event="0-7,32-35,59-60", umask="8-15"))]
    fabric = Pmu("amd_df", "uncore", formats(event="0-7,32-37", umask="8-15,24-27"), counters=16)
    # Each memory controller is a PMU of its own, on one socket.
    controllers = Pmu("amd_umc", "uncore", formats(event="0-7", rdwrmask="8-9"), saturates=True).boxes(4)
    return [l3, fabric] + [replace(pmu, domain=f"socket{number // 2}") for number, pmu in enumerate(controllers)]


ARM_EVENTS = {
    "l1i_cache_refill": 0x01, "l1i_tlb_refill": 0x02, "l1d_cache_refill": 0x03, "l1d_cache": 0x04,
    "l1d_tlb_refill": 0x05, "inst_retired": 0x08, "br_mis_pred": 0x10, "cpu_cycles": 0x11, "br_pred": 0x12,
    "mem_access": 0x13, "l1i_cache": 0x14, "l2d_cache": 0x16, "l2d_cache_refill": 0x17, "bus_access": 0x19,
    "inst_spec": 0x1b, "bus_cycles": 0x1d, "br_retired": 0x21, "br_mis_pred_retired": 0x22, "stall_frontend": 0x23,
    "stall_backend": 0x24, "l1d_tlb": 0x25, "l1i_tlb": 0x26, "l3d_cache_refill": 0x2a, "l3d_cache": 0x2b,
    "l2d_tlb_refill": 0x2d, "l2d_tlb": 0x2f, "remote_access": 0x31, "dtlb_walk": 0x34, "itlb_walk": 0x35,
    "ll_cache_rd": 0x36, "ll_cache_miss_rd": 0x37}
ARM_SLOT_EVENTS = {"op_retired": 0x3a, "op_spec": 0x3b, "stall": 0x3c, "stall_slot_backend": 0x3d,
                   "stall_slot_frontend": 0x3e, "stall_slot": 0x3f, "cnt_cycles": 0x4004, "stall_backend_mem": 0x4005}
ARM_GENERIC = {
    "cycles": 0x11, "instructions": 0x08, "cache-references": 0x04, "cache-misses": 0x03, "branches": 0x21,
    "branch-misses": 0x22, "bus-cycles": 0x1d, "stalled-cycles-frontend": 0x23, "stalled-cycles-backend": 0x24,
    "L1-dcache-loads": 0x04, "L1-dcache-load-misses": 0x03, "L1-icache-loads": 0x14, "L1-icache-load-misses": 0x01,
    "dTLB-loads": 0x25, "dTLB-load-misses": 0x05, "iTLB-loads": 0x26, "iTLB-load-misses": 0x02, "LLC-loads": 0x36,
    "LLC-load-misses": 0x37, "branch-loads": 0x12, "branch-load-misses": 0x10}


def arm_core(name: str, cpus: list[int], slots: int = 0) -> Pmu:
    codes = ARM_EVENTS | (ARM_SLOT_EVENTS if slots else {})
    return Pmu(name, "core", formats(event="0-15") | formats("config1", long="0", rdpmc="1"),
               {event: f"event={code:#06x}" for event, code in codes.items()}, {"caps/slots": f"{slots:#010x}"},
               cpus=cpus, counters=6, fixed=[0x11], generic=dict(ARM_GENERIC), by_cpu=True)
