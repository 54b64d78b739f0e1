"""`pmuctl doctor --verify`, on the real kernel and on a simulated PMU that counts its loads truly or lies."""

import json
import os
import signal
import socket

import pytest

from support.daemon import Pmuctl, clean_environment
from support.simulation import Simulation
from support.verify_loads import LoadRelay
from support.waiting import wait_for
from support.workloads import LEVEL1, WORKLOADS

SOFTWARE = {"task-clock", "context-switches", "cpu-migrations", "page-faults", "major-faults"}
CACHE = {"l1d_mpki", "l2_mpki", "llc_mpki", "dtlb_mpki", "itlb_mpki", "branch_mpki"}
# Every family, and every event on its own, take some minutes.
THOROUGH = bool(os.environ.get("PMUD_ALL_LIES"))
FAMILIES = sorted(WORKLOADS) if THOROUGH else ["sapphirerapids", "neoverse-v3"]
LIES = {"nothing": lambda count, cycles: 0, "tenfold": lambda count, cycles: 10 * count,
        "nonsense": lambda count, cycles: 1e4 * (count + cycles)}


def verify(pmuctl, *arguments, status=0, **options):
    result = pmuctl.run("doctor", "--verify", "--json", "--duration", "10ms", *arguments, status=status, **options)
    return json.loads(result.stdout)


def named(report, verdict):
    return {check["name"] for check in report["checks"] if check["verdict"] == verdict}


def test_the_kernels_own_events_and_both_backends_are_right(daemon, cgroup):
    secret = cgroup.child("secret-name")
    result = daemon.run("doctor", "--verify", "--json", "--duration", "50ms", preexec_fn=lambda: secret.add(0))
    report = json.loads(result.stdout)
    wanted = SOFTWARE | {"context_switch_rate", "page_fault_rate", "cpus_busy", "cpu_utilization"}
    wanted -= {"cpu-migrations"} if len(os.sched_getaffinity(0)) < 2 else set()
    assert wanted - {"major-faults"} <= named(report, "right")
    if daemon.session(daemon.start("--cgroup", cgroup.path))["backend"] == "bpf":
        assert {"backends:task-clock", "backends:page-faults"} <= named(report, "right")
    assert report["wrong"] == 0 and report["right"] + report["not_checked"] == len(report["checks"])
    assert 0 < report["context_switch"]["ns"] and 0 < report["context_switch"]["counted_ns"]
    assert {metric["name"] for metric in daemon.json("metrics")} <= {check["name"] for check in report["checks"]}
    assert "hostname" not in report["machine"] and "secret-name" not in result.stdout
    assert f'"{socket.gethostname()}"' not in result.stdout
    assert [session["name"] for session in daemon.json("list") if session["name"].startswith("verify")] == []


@pytest.mark.parametrize("pattern, names", [
    ("backends:page-faults", {"backends:page-faults"}), ("backends:*", {"backends:task-clock", "backends:page-faults"}),
    ("backends", {"backends:task-clock", "backends:page-faults"})])
def test_a_backends_check_is_chosen_by_its_printed_name(pattern, names, daemon, cgroup):
    if daemon.session(daemon.start("--cgroup", cgroup.path))["backend"] != "bpf":
        pytest.skip("it needs both backends")
    result = daemon.run("doctor", "--verify", "--json", "--duration", "50ms", pattern, preexec_fn=lambda: cgroup.add(0))
    report = json.loads(result.stdout)
    assert named(report, "right") - {"backends:cycles:u", "backends:instructions:u"} == names


def test_a_backends_check_that_cannot_be_made_is_no_usage_error(daemon, cgroup):
    report = verify(daemon, "backends:cycles:u", preexec_fn=lambda: cgroup.add(0))
    assert (named(report, "right"), named(report, "not checked")) in [
        (set(), {"backends"}), ({"backends:cycles:u"}, set())]  # The second on a machine with a PMU.


def test_without_the_service_it_leaves_no_store_behind(build, tmp_path):
    environment = clean_environment() | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "XDG_STATE_HOME": ""}
    result = Pmuctl(build / "pmuctl", "--db", tmp_path / "unused").run(
        "doctor", "--verify", "--duration", "20ms", "task-clock", env=environment)
    assert result.stdout.endswith("1 right, 0 wrong, 0 not checked\n") and result.stderr == ""
    assert list(tmp_path.iterdir()) == []


def test_an_interrupt_leaves_no_session_behind(daemon):
    with daemon.spawn("doctor", "--verify") as process:
        wait_for(lambda: daemon.json("list"), "a session")
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == -signal.SIGINT and daemon.json("list") == []


@pytest.mark.parametrize("arguments, words", [
    ("--verify --duration 10ms no-such-name", "no check matches 'no-such-name'"), ("ipc", "go with --verify"),
    ("--duration 1s", "go with --verify"), ("--verify --duration 1ms", "from 10ms to 10s")])
def test_bad_arguments_are_named(arguments, words, daemon):
    assert words in daemon.run("doctor", *arguments.split(), status=2).stderr


class SimulatedVerify:
    def __init__(self, relay, pmuctl):
        self.relay, self.pmuctl = relay, pmuctl

    def run(self, *arguments, liars=(), lie=None, status=0):
        self.relay.lie = lambda event, count, cycles: LIES[lie](count, cycles) if event in liars else count
        # The loads must run on a CPU of the simulation's first socket.
        return verify(self.pmuctl, *arguments, status=status, preexec_fn=lambda: os.sched_setaffinity(0, {0, 1}))


@pytest.fixture
def simulated(start_daemon, tmp_path, new_folder, build, cleanup):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("the loads must be able to run on CPUs 0 and 1")

    def make(family):
        sim, path = Simulation(tmp_path, family), new_folder() / "relay"
        relay = cleanup.enter_context(LoadRelay(path, sim, start_daemon(sim=sim)))
        cleanup.callback(relay.shutdown)
        return SimulatedVerify(relay, Pmuctl(build / "pmuctl", "--socket", path))
    return make


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_true_pmu_passes_and_each_lying_event_is_caught(family, simulated):
    machine = simulated(family)
    report = machine.run()
    has = WORKLOADS[family].values().keys()
    assert named(report, "right") >= SOFTWARE - {"major-faults"} | {"ipc", "multiplexing"} | has & (CACHE | LEVEL1)
    assert named(report, "right") & (CACHE | LEVEL1) <= has

    events = machine.relay.events.keys() | SOFTWARE
    tried = {check["name"] for check in report["checks"] if check["load"]} & events
    right = named(report, "right") & events
    assert tried == {check["name"] for check in report["checks"]} & events
    # Others' bounds follow from these, so they lie alone.
    bases = {"cycles", "instructions", "context-switches"}
    for lie, liars in {"nothing": right, "tenfold": right, "nonsense": tried}.items():
        if THOROUGH:
            for liar in sorted(liars):
                assert liar in named(machine.run(liar, liars={liar}, lie=lie, status=1), "wrong")
        elif family == FAMILIES[-1] and lie == "nothing":
            assert liars - bases <= named(machine.run(liars=liars - bases, lie=lie, status=1), "wrong")


@pytest.mark.parametrize("liar, lie, pattern, spoiled", [
    ("cycles", "tenfold", "[ci][yp]c*", {"cycles", "ipc"}),
    ("instructions", "nothing", "instructions*", {"instructions", "instructions:u"}),
    ("instructions", "tenfold", "multiplexing", {"multiplexing"}),
    ("context-switches", "nothing", "context*", {"context-switches", "context_switch_rate"}),
    ("branch-misses", "nothing", "branch[-_]m[ip][sk][si]*s", {"branch-misses"}),
    ("itlb_misses.walk_completed", "tenfold", "itlb*", {"itlb_misses.walk_completed", "itlb_mpki"})])
def test_one_lie_fails_the_run_and_names_what_it_spoils(liar, lie, pattern, spoiled, simulated):
    report = simulated("vm-sapphirerapids").run(pattern, liars={liar}, lie=lie, status=1)
    assert named(report, "wrong") >= spoiled and not named(report, "right") & spoiled


@pytest.mark.parametrize("family, counts_instead, spoiled", [
    ("neoverse-v3", {"dtlb_walk": "l1-tlb-refills", "itlb_walk": "l1-tlb-refills", "l1d_cache_refill": "all-loads",
                     "ll_cache_miss_rd": "l1d_cache_refill"},
     {"dtlb_mpki", "itlb_mpki", "l1d_mpki", "llc_mpki"}),
    ("vm-sapphirerapids", {"dtlb_store_misses.walk_completed": "l1-tlb-refills", "l2_lines_in.all": "l1d.replacement",
                           "l1d.replacement": "l2_lines_in.all", "mem_load_retired.l3_miss": "all-loads"},
     {"dtlb_mpki", "l1d_mpki", "l2_mpki", "llc_mpki"})])
def test_an_event_that_counts_the_wrong_level_is_caught(family, counts_instead, spoiled, simulated):
    machine = simulated(family)
    machine.relay.counts_instead = counts_instead
    report = machine.run("[dilm][12elt]*", status=1)
    assert named(report, "wrong") == counts_instead.keys() | spoiled


def test_a_dead_counter_is_not_right_where_it_should_be_low(simulated):
    report = simulated("neoverse-v3").run("dtlb_walk", liars={"dtlb_walk"}, lie="nothing", status=1)
    assert {check["load"]: check["verdict"] for check in report["checks"]} == {
        "read-walks": "wrong", "read-tlb-hits": "not checked"}


def test_what_the_machine_cannot_count_is_never_right(simulated):
    report = simulated("zen3").run("*_bound")
    assert named(report, "not checked") == {"frontend_bound", "backend_bound", "memory_bound", "core_bound"}
    assert report["right"] == 0 and all("only from Zen 4" in check["note"] for check in report["checks"])
