"""Each perf call, and each use of a file, fails in turn over a session's whole life on the simulated PMU.

For speed, some reads are skipped. support/faults.py says how to try every fault."""

import errno

import pytest

from support import pmus
from support.daemon import call_on
from support.faults import descriptors, sweep
from support.machines import MACHINES, Cpu, Machine, golden_cove
from support.simulation import Simulation
from support.waiting import wait_for

pytestmark = pytest.mark.slow

# So long that no delay of a loaded machine shows. A count may be out by what happens in SLACK_S.
INTERVAL_S, SLACK_S = 600, 5
READS = "uncore_imc/cas_count_read/"
# Three groups, of which the two on the core's counters take turns.
EVENTS = "cs,{instructions,branches},{branch-misses,cache-misses}"
RATES = {"cs": 2000, "instructions": 3e9, "branches": 6e8, "branch-misses": 6e6, "cache-misses": 3e6}
SPEC = {"events": [EVENTS], "interval_ns": INTERVAL_S * 10**9, "no_psi": True, "nmi_watchdog": "off",
        "mux_interval_ns": 50 * 10**6}


def errors(*names):
    return [{"error": getattr(errno, name)} for name in names]


FAULTS = {
    "open": errors("EMFILE", "ENOENT", "ENODEV", "EINVAL", "EBUSY", "ESRCH", "EACCES", "ENOMEM", "ENFILE", "EPERM",
                   "EOPNOTSUPP"),
    "ioctl": errors("ENODEV", "EINVAL", "EPERM"),
    "read": [*errors("EIO", "ECHILD", "ENOSPC", "ENOMEM"), {"length": 0}, {"length": 8}, {"length": 28}],
    "file": errors("EMFILE", "ENOMEM", "ENFILE"),
}


def small_server():
    core = golden_cove()
    core.counters = 2
    return Machine("Small server", "GenuineIntel-6-8F-4", [Cpu(number, 0, number) for number in range(2)],
                   [core, *pmus.intel_memory({"read": (0x05, 0xcf)})])


def small_hybrid():
    machine = MACHINES["alderlake"]()
    machine.cpus, machine.pmus = machine.cpus[:2], [pmu for pmu in machine.pmus if pmu.type < 4 or pmu.kind == "core"]
    for cpu, pmu in enumerate(machine.core_pmus()):
        pmu.cpus, pmu.counters = [cpu], 2
    return machine


class Rig:
    """One daemon, whose time passes only when it is told to."""

    def __init__(self, sim, daemon, connection):
        self.sim, self.daemon, self.connection = sim, daemon, connection
        self.log = sim.log_path.open()
        self.original = self.tunables()

    def tunables(self):
        return [self.sim.machine.nmi_watchdog(), *(self.sim.machine.mux_interval(pmu.name)
                                                   for pmu in self.sim.machine.pmus)]

    def attempt(self, method, **parameters):
        """The reply, or None if the daemon refuses."""
        reply = self.refusal = call_on(self.connection, method, **parameters)
        return None if "error" in reply else reply["parameters"]

    def call(self, method, **parameters):
        reply = self.attempt(method, **parameters)
        assert reply is not None, self.refusal
        return reply

    def session(self, name):
        return next(session for session in self.call("Status")["sessions"] if session["name"] == name)

    def tick(self, name):
        before = self.session(name)["ticks"]
        self.sim.stall(2 * INTERVAL_S)
        self.call("Resume", session=name)  # It is running, so this only makes it look at the clock.
        wait_for(lambda: self.session(name)["ticks"] > before, "the tick")
        self.call("Resume", session=name)  # This waits for the work that follows the tick.

    def qualities(self, name, scope, truth, **selection):
        """Checks each value that claims to be whole against truth(target, event), a rate or a set of possible ones.
        Returns the qualities of the last interval."""
        reply = self.call("Query", session=name, select={"by": scope, **selection})
        last = set()
        for column in reply["columns"]:
            for value, quality, target, length_ns, time_ns in zip(
                    column["values"], column["quality"], reply["target"], reply["length_ns"], reply["time_ns"]):
                if column["name"] not in (*RATES, READS) or quality == "-":
                    continue
                if time_ns == reply["time_ns"][-1]:
                    last.add(quality)
                rates = truth(reply["targets"][target]["name"], column["name"])
                assert quality not in "es" or any(
                    abs(value - rate * length_ns / 1e9) <= rate * SLACK_S for rate in rates), (
                    f"{column['name']} of {reply['targets'][target]} is {value} ({quality}) in {length_ns} ns")
                assert quality not in "un" or value is None
        return last

    def sweep(self, call, life, step=None):
        """life(name, heal) runs a session. It calls heal() to end the fault, and then checks what was recorded."""
        life("first", lambda: None)  # The daemon's one-off probes come first.
        idle = descriptors(self.daemon.pid)
        names = (f"s{number}" for number in range(10**6))

        def attempt(nth, times, fault):
            self.sim.fail(call, nth=nth, times=times, **fault)
            life(next(names), self.sim.stop_failing)
            wait_for(lambda: self.call("Status") and not descriptors(self.daemon.pid) - idle,
                     "its descriptors to be closed", timeout=10)
            return '"fault"' in self.log.read()

        assert sweep(FAULTS[call], attempt, step or {"file": 7, "read": 2}.get(call, 1)) > 0

    def assert_tunables_are_back(self, call):
        if call == "file":  # What could not be put back then is put back when the next session ends.
            self.call("Stop", session=self.call("Start", spec={"events": ["cs"], "no_psi": True})["session"]["name"])
        assert self.tunables() == self.original and self.call("Status")["tunables"] == []
        assert not (self.daemon.runtime_dir / "tunables.json").exists()


@pytest.fixture
def make_rig(tmp_path, start_daemon, cleanup):
    def make(machine=small_server, config=""):
        sim = Simulation(tmp_path, machine())
        if machine is small_server:
            sim.rate(READS, 2**20 / 64)  # 1 MiB a second.
        daemon = start_daemon(sim=sim, config=config)
        rig = Rig(sim, daemon, cleanup.enter_context(daemon.connect()))
        cleanup.callback(rig.log.close)
        return rig
    return make


def whole_life(rig, call, spec, check, hotplug):
    def life(name, heal):
        started = rig.attempt("Start", name=name, spec=SPEC | spec)
        if started:
            assert call == "file" or rig.tunables() != rig.original
            rig.tick(name)
            rig.call("Pause", session=name)
            if rig.attempt("Resume", session=name):
                if hotplug:
                    rig.sim.set_online(0, False)
                    rig.sim.set_online(0, True)
                rig.tick(name)
                rig.tick(name)
            rig.sim.stall(INTERVAL_S / 2)
            rig.call("Stop", session=name)
        heal()
        rig.assert_tunables_are_back(call)
        last = check(name) if started else None
        assert name != "first" or last == set("es")
    return life


def machine_truth(target, event):
    return [2] if event == READS else [RATES[event] * (2 if target == "all" else 1)]


@pytest.mark.parametrize("call", FAULTS)
def test_the_machine_and_its_uncore(make_rig, call):
    rig = make_rig()
    rig.sweep(call, whole_life(rig, call, {"events": [EVENTS, READS]},
                               lambda name: rig.qualities(name, "system", machine_truth), hotplug=True))


@pytest.mark.parametrize("call", FAULTS)
def test_a_cgroup(make_rig, call):
    rig = make_rig(small_hybrid)
    rig.sim.load("/web", cpus=[0, 1], share=0.25)
    rig.sim.machine.put("sys/fs/cgroup/web/cpu.stat", "usage_usec 1")

    def check(name):
        last = rig.qualities(name, "cgroup", lambda _, event: [RATES[event] / 2])
        assert last, "the cgroup was left out"
        return last

    rig.sweep(call, whole_life(rig, call, {"cgroups": ["/web"]}, check, hotplug=True))


@pytest.mark.parametrize("call", FAULTS)
def test_a_process_on_two_types_of_core(make_rig, start_workload, call):
    rig, pid = make_rig(small_hybrid), start_workload().pid
    rig.sim.machine.add_process(pid)
    rig.sim.load(pid=pid, cpus=[0, 1], share=0.25)
    rig.sweep(call, whole_life(rig, call, {"pids": [pid]}, hotplug=False,
                               check=lambda name: rig.qualities(name, "pid", lambda _, event: [RATES[event] / 2])))


@pytest.mark.parametrize("call", ["open", "ioctl", "read"])
def test_a_command(make_rig, start_workload, call):
    rig, pid = make_rig(), start_workload().pid

    def life(name, heal):
        started = rig.attempt("StartCommand", name=name, spec=SPEC, command=["job"])
        if started and rig.attempt("BeginRun", pid=pid) is not None:
            rig.tick(name)
            rig.sim.stall(INTERVAL_S / 2)
            rig.call("EndRun", wall_ns=1, user_ns=0, system_ns=0, maxrss_bytes=0)
        if started:
            rig.call("FinishCommand")
        heal()
        rig.assert_tunables_are_back(call)
        last = rig.qualities(name, "pid", lambda _, event: [RATES[event]]) if started else None
        assert name != "first" or last == set("es")

    rig.sweep(call, life)


@pytest.mark.parametrize("call, fault", [
    ("read", {"error": errno.ECHILD, "times": 30}),  # More than one read's retries, so only reopening helps.
    ("open", {"error": errno.EINVAL, "nth": 2}),
])
def test_a_command_that_starts_a_thread_while_its_group_is_half_open(make_rig, start_workload, call, fault):
    rig, pid = make_rig(), start_workload().pid
    rig.call("StartCommand", name="job", spec=SPEC, command=["job"])
    rig.sim.fail(call, **fault)
    rig.call("BeginRun", pid=pid)
    assert '"fault"' in rig.log.read()
    rig.sim.stall(INTERVAL_S / 2)
    rig.call("EndRun", wall_ns=1, user_ns=0, system_ns=0, maxrss_bytes=0)
    rig.call("FinishCommand")
    assert rig.qualities("job", "pid", lambda _, event: [RATES[event]]) == set("es")


@pytest.mark.parametrize("call", ["open", "ioctl", "read"])
def test_a_standing_session_counts_again_after_a_suspension(make_rig, call):
    rig = make_rig(config=f"[session system]\nevents = {EVENTS},{READS}\ninterval = {INTERVAL_S}s\nno-psi = yes\n"
                          "nmi-watchdog = off\nmux-interval = 50ms\n")
    wait_for(lambda: rig.call("Status")["sessions"], "the standing session")

    def life(name, heal):
        rig.call("AddMark", session="system", text=name)
        rig.call("Pause", for_ns=3 * INTERVAL_S * 10**9)
        rig.tick("system")
        rig.tick("system")
        heal()
        for _ in range(3):
            rig.tick("system")
        assert rig.qualities("system", "system", machine_truth, since=name) == set("es")
        assert rig.call("Query", session="system", select={"since": f"-{INTERVAL_S * 3 // 2}s"})["time_ns"]

    rig.sweep(call, life)


def test_tunables_come_back_whichever_use_of_their_files_fails(make_rig):
    rig = make_rig()
    rig.call("Start", name="leases", spec=SPEC | {"cpus": "0"})
    rig.call("Pause", session="leases")

    def life(_, heal):
        rig.attempt("Resume", session="leases")
        rig.call("Pause", session="leases")
        heal()
        rig.assert_tunables_are_back("file")

    rig.sweep("file", life, step=1)


@pytest.mark.parametrize("error", [errno.ENOENT, errno.EBUSY])
def test_only_a_type_of_core_that_lacks_an_event_is_left_out_of_its_sum(make_rig, error):
    rig = make_rig(small_hybrid)
    rig.call("Start", spec={"events": ["cs"]})
    rig.sim.fail("open", error=error)
    reply = rig.attempt("Start", spec={"events": ["branches"], "no_psi": True})
    assert "only some types" in reply["session"]["notes"][0] if error == errno.ENOENT else not reply


def test_a_cgroup_is_not_taken_for_gone_when_an_event_is_lacking(make_rig):
    rig = make_rig()
    rig.sim.load("/web")
    rig.call("Start", spec={"events": ["cs"]})
    rig.sim.fail("open", error=errno.ENOENT)
    assert not rig.attempt("Start", spec={"events": ["cs"], "cgroups": ["/web"]})
    assert "cannot count cgroup /web" in rig.refusal["parameters"]["message"]
