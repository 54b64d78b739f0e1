"""Groups on the simulated PMU: what is opened, and what comes out."""

import pytest

from support.simulation import Simulation

LEVEL_1 = ["topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"]


class Bench:
    def __init__(self, sim, daemon):
        self.sim, self.daemon = sim, daemon

    def start(self, events, *arguments):
        return self.daemon.start("-e", events, "-I", "1h", "--no-psi", *arguments)

    def groups(self, pmu="cpu", cpu=0):
        return [[counter["config"] for counter in group] for group in self.sim.open_groups(pmu=pmu, cpu=cpu)]

    def layout(self, session):
        return self.daemon.call("Show", session=session)["parameters"]["layouts"][0]

    def columns(self, session):
        return {column["name"]: column for column in self.layout(session)["columns"]}

    def notes(self, session):
        return " ".join(self.daemon.session(session)["notes"])

    def rates(self, session, *selection):
        """Ends the session, and gives each event's count a second and its quality, by name and target."""
        self.sim.stall(1000)
        self.daemon.run("stop", session)
        return {(row["name"], row["target"]): (float(row["value"] or "nan") / float(row["seconds"]), row["quality"])
                for row in self.daemon.rows(session, "--step", "all", *selection)}


@pytest.fixture
def bench(start_daemon, tmp_path):
    def make(machine):
        sim = Simulation(tmp_path, machine)
        return Bench(sim, start_daemon(sim=sim))
    return make


def raw(count, first=1):
    return ",".join(f"cpu/event=0xc4,umask={umask}/" for umask in range(first, first + count))


def about(rate, quality="exact"):
    return pytest.approx(rate, rel=0.005), quality


def test_events_that_fit_share_a_group_and_software_has_its_own(bench):
    spr = bench("sapphirerapids")
    session = spr.start(f"cs,cycles,{{instructions,page-faults}},msr/tsc/,{raw(3)}")
    assert sorted(len(group) for group in spr.sim.open_groups(cpu=0)) == [3, 5]
    assert spr.rates(session)["cycles", "all"] == about(8 * 2.5e9)
    assert (spr.sim.machine.nmi_watchdog(), spr.notes(session)) == (1, "")


def test_too_many_events_take_turns_and_are_scaled(bench):
    zen = bench("zen3")
    session = zen.start(f"instructions,{raw(13)}")
    assert sorted(map(len, zen.groups())) == [4, 5, 5]
    assert zen.sim.machine.nmi_watchdog() == 0
    assert "take turns" in zen.notes(session)
    assert zen.rates(session)["instructions", "all"] == about(8 * 3e9, "scaled")


def test_a_long_list_takes_a_linear_number_of_probes(bench):
    zen = bench("zen3")
    zen.start(",".join(f"r{number:x}" for number in range(1, 161)), "--cpu", "0")
    assert len(zen.groups()) == 160 / 5
    assert len(zen.sim.calls("open")) < 160 * 40


def test_the_kernels_constraints_decide_what_fits(bench):
    spr = bench("sapphirerapids")
    spr.start(",".join(f"cpu/event=0xd1,umask={umask}/" for umask in range(1, 7)), "--nmi-watchdog", "keep")
    assert sorted(map(len, spr.groups())) == [2, 4]


def test_a_group_that_opens_but_never_runs_is_split(bench):
    zen = bench("zen3")
    zen.sim.hold_counters(3)
    session = zen.start("{cycles,instructions,branches,branch-misses}", "--nmi-watchdog", "keep")
    assert sorted(map(len, zen.groups())) == [2, 2]
    assert "was split" in zen.notes(session)
    assert list(zen.rates(session).values()) == [about(8 * rate, "scaled") for rate in (2.5e9, 3e9, 6e8, 6e6)]


def test_with_every_counter_taken_the_count_is_unknown_and_the_user_is_told(bench):
    zen = bench("zen3")
    zen.sim.hold_counters(6)
    session = zen.start("instructions")
    assert "pinned" in zen.notes(session)
    assert zen.rates(session)["instructions", "all"][1] == "unknown"


def test_the_watchdogs_counter_is_won_and_a_second_session_still_shares(bench):
    zen = bench("zen3")
    zen.start(f"instructions,{raw(5)}")
    assert zen.sim.machine.nmi_watchdog() == 0
    second = zen.start(f"instructions,{raw(5)}")
    assert len(zen.sim.open_counters(pmu="cpu", cpu=0)) == 6
    assert zen.rates(second)["instructions", "all"] == about(8 * 3e9)


def test_the_order_of_asking_does_not_change_the_group(bench):
    zen = bench("zen3")
    for events in ("cycles,instructions,branches", "branches,cycles,instructions", "{instructions,branches,cycles}"):
        zen.start(events)
    assert len(zen.groups()) == 1


def test_identical_events_are_opened_once_unless_they_are_named(bench):
    zen = bench("zen3")
    session = zen.start("cycles,cycles,cpu-cycles,r1c4,cpu/event=0xc4,umask=1/,cpu/r1c4,name=a/,r1c4/name=b/")
    assert list(zen.columns(session)) == ["cycles", "r1c4", "a", "b"]
    assert len(zen.sim.open_counters(pmu="cpu", cpu=0)) == 4
    assert "'cpu-cycles' is the same event as 'cycles'" in zen.notes(session)
    assert zen.rates(session)["cycles", "all"] == about(8 * 2.5e9)


def test_braces_stay_as_written_and_take_up_loose_events(bench):
    zen = bench("zen3")
    session = zen.start("cycles,{cycles,instructions},{cycles,branches}")
    assert list(zen.columns(session)) == ["cycles", "instructions", "cycles#2", "branches"]
    assert list(map(len, zen.groups())) == [2, 2]


def test_a_metrics_inputs_share_a_group(bench):
    zen = bench("zen3")
    zen.start(f"cycles,{raw(8)},instructions", "-M", "ipc,cpi")
    cycles, instructions = 0x76, 0xc0
    [group] = [group for group in zen.groups() if cycles in group or instructions in group]
    assert (group.count(cycles), group.count(instructions)) == (1, 1)


@pytest.mark.parametrize("events", [f"cycles,{','.join(LEVEL_1)}", f"{{{','.join(LEVEL_1)},slots}},cycles",
                                    f"{raw(12)},{','.join(LEVEL_1)},slots"], ids=["added", "last", "crowded"])
def test_slots_lead_top_down(bench, events):
    spr = bench("sapphirerapids")
    session = spr.start(events)
    [group] = [group for group in spr.groups() if 0x400 in group]
    assert group[0] == 0x400 and set(group) >= {0x8000, 0x8100, 0x8200, 0x8300}
    assert spr.columns(session)["slots"]["hidden"] == ("slots" not in events)
    assert spr.rates(session)["topdown-be-bound", "all"][0] == pytest.approx(8 * 6e9, rel=0.005)


def test_every_box_is_counted_once_on_its_mask(bench):
    spr = bench("sapphirerapids")
    spr.sim.rate("uncore_imc/cas_count_read/", 2**20, socket=1)
    spr.sim.rate("power/energy-pkg/", 100 * 2**32)
    session = spr.start("uncore_imc/cas_count_read/,power/energy-pkg/,cstate_core/c6-residency/")
    assert {(counter["pmu"], counter["cpu"]) for counter in spr.sim.open_counters()} == {
        *((pmu, cpu) for pmu in ("uncore_imc_0", "uncore_imc_1", "power") for cpu in (0, 2)),
        *(("cstate_core", cpu) for cpu in range(4))}
    assert [(column["unit"], column["scope"]) for column in spr.columns(session).values()] == [
        ("MiB", "socket"), ("Joules", "socket"), ("", "core")]
    rates = spr.rates(session, "--by", "socket")
    assert rates["uncore_imc/cas_count_read/", "0"] == (0, "exact")
    assert rates["uncore_imc/cas_count_read/", "1"] == about(2 * 64)
    assert rates["power/energy-pkg/", "0"] == about(100)


def test_a_box_has_only_so_many_counters(bench):
    spr = bench("sapphirerapids")
    spr.start(",".join(f"cha/event={event}/" for event in range(1, 7)))
    assert [sorted(map(len, spr.groups(f"uncore_cha_{box}"))) for box in (0, 1)] == [[2, 4], [2, 4]]
    assert spr.sim.machine.nmi_watchdog() == 1


def test_shared_hardware_is_unsupported_for_a_cgroup(bench):
    bdx = bench("broadwell")
    bdx.sim.load("/web")
    columns = bdx.columns(bdx.start("cycles,power/energy-pkg/,cpu/event=0x3c,any/", "--cgroup", "/web"))
    assert ["--system" in (column["unsupported"] or "") for column in columns.values()] == [False, True, True]


@pytest.mark.parametrize("machine, cpus", [("alderlake", {"cpu_core": {0, 1, 2, 3}, "cpu_atom": {4, 5}}),
                                           ("biglittle", {"armv8_cortex_a55": {0, 1}, "armv8_cortex_a76": {2, 3}})])
def test_each_type_of_core_has_its_own_group(bench, machine, cpus):
    hybrid = bench(machine)
    session = hybrid.start("cycles,instructions")
    assert {pmu: {counter["cpu"] for counter in hybrid.sim.open_counters(pmu=pmu)} for pmu in cpus} == cpus
    assert hybrid.rates(session)["instructions", "all"] == about(3e9 * sum(map(len, cpus.values())))


def test_an_arm_code_that_the_core_lacks_is_unsupported_and_not_zero(bench):
    n1 = bench("neoverse-n1")
    columns = n1.columns(n1.start("r3,r3f,cpu/event=0x3a/,r40"))
    assert [bool(column["unsupported"]) for column in columns.values()] == [False, True, True, False]


def test_only_the_big_cores_need_slots(bench):
    hybrid = bench("alderlake")
    hybrid.start("topdown-retiring")
    assert (hybrid.groups("cpu_core"), hybrid.groups("cpu_atom", cpu=4)) == ([[0x400, 0x8000]], [[0xc2]])


@pytest.mark.parametrize("rates, event, metric, finding", [
    ({"instructions": 0}, "instructions", "ipc", "implausible"),
    ({"instructions": 1e16}, "instructions", "ipc", "implausible"),
    ({"ref-cycles": 0}, "ref-cycles", None, "never counts"),
    ({f"cpu/{event}/": 1e9 for event in LEVEL_1}, "topdown-fe-bound", None, "read alike"),
])
def test_a_lying_pmu_costs_what_depends_on_the_lie(bench, rates, event, metric, finding):
    vm = bench("vm")
    for name, rate in rates.items():
        vm.sim.rate(name, rate)
    session = vm.start(f"cycles,{event}", *(["-M", metric] if metric else []))
    columns = vm.columns(session)
    assert finding in columns[event]["unsupported"] and not columns["cycles"]["unsupported"]
    shown = [metric for metric in vm.layout(session)["metrics"] if not metric["hidden"]]
    assert bool(shown) == bool(metric) and all(finding in metric["unsupported"] for metric in shown)
    assert any(finding in check["finding"] and check["remedy"] for check in vm.daemon.json("doctor")["checks"])


@pytest.mark.parametrize("machine, held, counters, fixed", [
    ("sapphirerapids", 0, {"cpu": (8, 8)}, "4 fixed"), ("zen3", 0, {"cpu": (6, 5)}, "0 fixed"),
    ("zen3", 2, {"cpu": (6, 3)}, "0 fixed"), ("alderlake", 1, {"cpu_core": (8, 7), "cpu_atom": (6, 5)}, "3 fixed")])
def test_doctor_counts_the_counters_even_while_they_are_busy(bench, machine, held, counters, fixed):
    server = bench(machine)
    server.sim.hold_counters(held)
    server.start(",".join(f"r{umask:x}c4" for umask in range(1, 20)), "--nmi-watchdog", "keep")
    report = server.daemon.json("doctor")
    assert {pmu["name"]: (pmu["counters"], pmu["free_counters"])
            for pmu in report["pmus"] if pmu["kind"] == "core"} == counters
    assert {check["status"] for check in report["checks"] if check["name"] in ("hardware", "uncore")} == {"ok"}
    assert any(fixed in check["finding"] for check in report["checks"])
