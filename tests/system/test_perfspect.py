"""export perfspect keeps the rules that PerfSpect's reader relies on and does not check."""

import json
import re
from collections import defaultdict
from functools import partial

import pytest

from support.machines import MACHINES, TSC_HZ
from support.recording import SECOND, UNKNOWN, Recording, column
from support.recordings import CLOSE, values
from support.simulation import Simulation
from support.workloads import WORKLOADS, LoadedMachine, skylake


class PerfStat:
    """A perfstat.csv that has been checked against the format's rules."""

    def __init__(self, text):
        first, metadata, events, data = re.split(r"### (?:META DATA|PERF EVENTS|PERF DATA) ###,\n", text)
        assert first == ""
        entries = (line.partition(",") for line in metadata.splitlines())
        self.metadata = {key: rest.rstrip(",") for key, _, rest in entries}
        self.groups = [[]]
        for line in events.split():
            name, end = re.fullmatch(r"(?:\w+/name=')?(.+?)(?:'/)?([,;]):[cu]", line).groups()
            self.groups[-1].append(name)
            self.groups += [[]] if end == ";" else []
        assert self.groups.pop() == []
        assert all(group[0] not in before for before, group in zip(self.groups, self.groups[1:]))

        started, blank, *lines = data.splitlines()
        assert re.fullmatch(r"# started on \w{3} \w{3} [ \d]\d [\d:]{8} \d{4} UTC EPOCH \d+", started) and not blank
        self.intervals = defaultdict(list)
        for line in lines:
            time, *fields = line.split(",")
            where = fields.pop(0) if fields[0].startswith("CPU") else None
            where = fields.pop(3) if "cgroups=enabled" in self.metadata else where
            assert len(fields) == 7
            self.intervals[float(time)].append((fields[2], where, float(fields[0])))
        self.check_intervals()

    def check_intervals(self):
        *whole, last = self.intervals
        assert whole == [5 * (index + 1) for index in range(len(whole))] and 4.5 < last - 5 * len(whole) <= 5
        orders = {tuple(row[:2] for row in rows) for rows in self.intervals.values()}
        assert len(orders) == 1
        self.order = orders.pop()
        names = [re.sub(r"\.\d+$", "", name) for name, _ in self.order]
        assert list(dict.fromkeys(names)) == sum(self.groups, [])
        assert "cgroups=enabled" in self.metadata or names == sorted(names, key=names.index)
        self.pressure = [[int(total) for total in totals] for totals in json.loads(self.metadata["PSI"])]
        assert [len(totals) for totals in self.pressure] in ([], 3 * [len(self.intervals) + 1])

    def series(self, event, where=None):
        return [sum(value for name, place, value in rows
                    if re.sub(r"\.\d+$", "", name) == event and where in (None, place))
                for rows in self.intervals.values()]

    def rate(self, event, where=None):
        return sum(self.series(event, where)) / max(self.intervals)


def export(pmuctl, *arguments):
    return PerfStat(pmuctl.run("export", "perfspect", *arguments).stdout)


def record_briefly(daemon, sim, *arguments):
    name = daemon.start("-I", "1h", *arguments)
    sim.stall(60)
    daemon.run("stop", name)
    return name


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path, "icelake")


def test_the_machine_has_the_cpi_and_bandwidth_that_pmud_gives(sim, start_daemon):
    LoadedMachine(sim, WORKLOADS["icelake"].rates)
    daemon = start_daemon(sim=sim)
    name = record_briefly(daemon, sim, "-M", "basic,cache,topdown,memory,power")
    ours = values(daemon, name)
    boxes = len(sim.encode("uncore_imc/cas_count_read/"))

    for by, modes in {"system": "disabled disabled", "cpu": "enabled disabled", "socket": "disabled enabled"}.items():
        file = export(daemon, name, "--by", by)
        assert file.rate("cpu-cycles") / file.rate("instructions") == pytest.approx(ours["cpi"], **CLOSE)
        assert file.rate("UNC_M_CAS_COUNT.RD") * 64e-6 == pytest.approx(ours["memory_bandwidth_read"], **CLOSE)
        assert file.rate("UNC_M_CAS_COUNT.WR") * 64e-6 == pytest.approx(ours["memory_bandwidth_write"], **CLOSE)
        assert file.rate("power/energy-pkg/") == pytest.approx(ours["package_power"], **CLOSE)
        assert f"{file.metadata['Percpu mode']} {file.metadata['Persocket mode']}" == modes
        readers = [None] if by == "system" else [f"CPU{cpus[0]}" for cpus in sim.machine.domains("socket")]
        assert [row for row in file.order if "COUNT.RD" in row[0]] == [
            (f"UNC_M_CAS_COUNT.RD.{box}", cpu) for box in range(boxes) for cpu in readers]
        assert {"ref-cycles", "L1D.REPLACEMENT", "TOPDOWN.SLOTS", "PERF_METRICS.RETIRING"} <= set(file.groups[0])

    first_socket = "".join(f"{cpu.number};" for cpu in sim.machine.cpus if cpu.socket == 0)
    assert file.metadata.items() >= {
        "SYSTEM_TSC_FREQ (MHz)": str(TSC_HZ // 10**6), "CORES_PER_SOCKET": str(len(sim.machine.cpus) // 4),
        "SOCKET_COUNT": "2", "HYPERTHREADING_ON": "True", "IMC count": str(boxes), "Architecture": "icelake",
        "Socket:0": first_socket, "cpusets": "disabled", "FixedTMASupported": "True"}.items()


def test_cgroups_and_the_kernels_names_for_memory_traffic(sim, start_daemon):
    sim.rate("uncore_imc/cas_count_read/", 1e6)
    for path, instructions in {"/a/b": 1e9, "/a-b": 5e9}.items():
        sim.load(path, cpus=[0, 1], share=0.25)
        sim.rate("instructions", instructions, cgroup=path)
    daemon = start_daemon(sim=sim)
    name = record_briefly(daemon, sim, "--system", "--cgroup", "/a/b", "--cgroup", "/a-b", "-e",
                          "cycles,instructions,uncore_imc/cas_count_read/")
    assert export(daemon, name).rate("UNC_M_CAS_COUNT.RD") == pytest.approx(
        2e6 * len(sim.encode("uncore_imc/cas_count_read/")), rel=0.02)

    file = export(daemon, name, "--by", "cgroup")
    everywhere = f"0-{len(sim.machine.cpus) - 1}"
    assert file.metadata["cgroups=enabled"] == "a-b=a-b,a/b=a-b_"
    assert file.metadata["cpusets"] == f"{everywhere},{everywhere}"
    assert file.groups == [["cpu-cycles", "instructions"]] and file.pressure == []
    cpis = [file.rate("cpu-cycles", path) / file.rate("instructions", path) for path in ("a/b", "a-b")]
    assert cpis == pytest.approx([2.5, 0.5], rel=0.01)


PRESSURES = ["psi.cpu.some", "psi.memory.some", "psi.io.some"]


class Xeon(Recording):
    """Two CPUs that each run 1000 cycles a second, with 10% of CPU pressure."""

    def __init__(self, event="cycles", **machine):
        super().__init__([column(event, "core")] + [column(name, "pressure") for name in PRESSURES])
        self.stretches[0]["layout"]["machine"] |= {
            "cpuid": "GenuineIntel-6-55-7", "tsc_hz": TSC_HZ, "sockets": 1, "cores": 2,
            "cpus": [{"cpu": cpu, "core": cpu, "die": 0, "socket": 0, "node": 0} for cpu in range(2)]} | machine
        self.event, self.whole = event, self.add("machine", "all", PRESSURES)
        self.cpus = self.add_cpus([event], sockets=1, cores=2, threads=1)

    def run(self, count, seconds=1.0, first=None):
        for _ in range(count):
            cycles = round(1000 * seconds)
            self.tick({self.cpus[0]: {self.event: first or cycles}, self.cpus[1]: {self.event: cycles},
                       self.whole: {"psi.cpu.some": round(1e5 * seconds)}}, length_ns=round(seconds * SECOND))
        return self


@pytest.mark.parametrize("seconds, count", [(0.2, 155), (1, 30), (3, 11), (5, 6), (15, 2)])
def test_intervals_are_five_seconds_whatever_was_recorded(seconds, count, build, tmp_path):
    result = Xeon().run(count, seconds).write(build, tmp_path / "db").run("export", "perfspect")
    file = PerfStat(result.stdout)
    assert file.series("cpu-cycles") == 6 * [10_000] and file.metadata["Architecture"] == "cascadelake"
    assert file.pressure == [list(range(0, 3_000_001, 500_000)), 7 * [0], 7 * [0]]
    assert ("left out" in result.stderr, "spread evenly" in result.stderr) == (seconds * count > 30, seconds > 5)


def test_a_second_without_a_counter_is_scaled_over(build, tmp_path):
    pmuctl = Xeon().run(2).run(1, first=UNKNOWN).run(2).write(build, tmp_path / "db")
    assert pmuctl.run("export", "perfspect", "--by", "cpu").stdout.splitlines()[-2:] == [
        "     5.000000000,CPU0,5000,,cpu-cycles,4000000000,80.00,,",
        "     5.000000000,CPU1,5000,,cpu-cycles,5000000000,100.00,,"]


def test_a_cgroup_that_came_late_is_left_out(build, tmp_path):
    recording = Xeon()
    recording.add("cgroup", "/early,=")
    recording.run(5).add("cgroup", "/late")
    result = recording.run(5).write(build, tmp_path / "db").run("export", "perfspect", "--by", "cgroup")
    assert PerfStat(result.stdout).order == (("cpu-cycles", r"early\x2c\x3d"),)
    assert "1 of 2 cgroups left out: /late has no value" in result.stderr


@pytest.mark.parametrize("recording, arguments, message", [
    (Xeon().run(4), "", "at least 5 s"),
    (Xeon().run(5).run(5, first=UNKNOWN), "", "CPU 0 has no value of cycles"),
    (Xeon(cpuid="AuthenticAMD-25-11-1").run(5), "", "only for Xeons"),
    (Xeon(tsc_hz=None).run(5), "", "TSC"),
    (Xeon(cores=4).run(5), "", "would assume 4 CPUs"),
    (Xeon("cycles:u").run(5), "", "record with 'pmuctl start"),
    (Xeon().run(5), "--step 1s", "leave --step out"),
    (Xeon().run(5), "--by core", "no mode by core"),
    (Xeon().run(5), "--by system --cgroup x", "use --by cgroup"),
    (Xeon().run(5), "--top 1", "same rows")])
def test_what_would_mislead_the_reader_is_refused(recording, arguments, message, build, tmp_path):
    pmuctl = recording.write(build, tmp_path / "db")
    assert message in pmuctl.run("export", "perfspect", *arguments.split(), "-o", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


LEVEL_1_INPUTS = {"IDQ_UOPS_NOT_DELIVERED.CORE", "UOPS_ISSUED.ANY", "UOPS_RETIRED.RETIRE_SLOTS", "cpu-cycles",
                  "CPU_CLK_UNHALTED.THREAD_ANY", "INT_MISC.RECOVERY_CYCLES", "INT_MISC.RECOVERY_CYCLES_ANY"}


@pytest.mark.parametrize("family, smt", [("broadwell", True), ("cascadelake", True), ("cascadelake", False)])
def test_top_down_before_ice_lake_has_the_events_of_both_branches(family, smt, start_daemon, tmp_path):
    machine = MACHINES[family]()
    machine.cpus = machine.cpus[:8 if smt else 4]
    sim = Simulation(tmp_path, machine)
    LoadedMachine(sim, WORKLOADS[family].rates if smt else partial(skylake, smt=False))
    daemon = start_daemon(sim=sim)
    file = export(daemon, record_briefly(daemon, sim, "-M", "basic,topdown"))
    assert LEVEL_1_INPUTS | {"BR_MISP_RETIRED.ALL_BRANCHES", "ref-cycles"} <= set(file.groups[0])
    slots = 4 * (file.rate("CPU_CLK_UNHALTED.THREAD_ANY") / 2 if smt else file.rate("cpu-cycles"))
    assert file.rate("UOPS_RETIRED.RETIRE_SLOTS") / slots == pytest.approx(0.3, rel=0.01)


def test_a_guest_without_slots_has_the_names_of_the_other_formulas(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "vm-icelake")
    daemon = start_daemon(sim=sim)
    file = export(daemon, record_briefly(daemon, sim, "-M", "topdown1"))
    assert {"TOPDOWN.SLOTS_P", "TOPDOWN.BACKEND_BOUND_SLOTS", "INT_MISC.CLEARS_COUNT"} <= set(file.groups[0])
    assert file.metadata["FixedTMASupported"] == "False"
