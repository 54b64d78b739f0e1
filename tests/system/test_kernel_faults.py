"""On the real kernel: each call that sets up a profile or BPF fails in turn, and a profile follows hotplug.

The daemon is pmud-faulty, which is never installed. support/faults.py says how to try every fault."""

import errno
import mmap
import os
import struct

import pytest

from support.faults import FOR_GOOD, descriptors, sweep
from support.machines import real_cpus
from support.sampling import read_profile
from support.waiting import wait_for

ERRORS = [errno.ENOMEM, errno.EPERM, errno.EINVAL, errno.EMFILE, errno.EBUSY, errno.ENODEV, errno.ENOENT]
HOUR_NS = 3600 * 10**9


class Faults:
    """The file that tests/sim/faulty.c maps."""

    def __init__(self, path):
        path.write_bytes(bytes(32))
        with path.open("r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 32)

    def begin(self, nth, times, error):
        struct.pack_into("4q", self.memory, 0, 0, nth, nth + times - 1, error)

    def end(self):
        """Returns whether any call failed."""
        calls, first = struct.unpack_from("2q", self.memory)
        self.begin(1, 0, 0)
        return calls >= first


def kernel_mappings(daemon):
    with open(f"/proc/{daemon.pid}/maps") as maps:
        return [line for line in maps if "perf_event" in line or "bpf-map" in line]


@pytest.fixture
def faulty(root, start_daemon, tmp_path):
    path = tmp_path / "faults"
    return Faults(path), start_daemon(program="pmud-faulty", environment={"PMUD_FAULTS": str(path)})


@pytest.fixture
def sweep_session(faulty):
    """sweep_session(spec, work, check) runs sessions, and gives check() each that started, as Stop describes it."""
    faults, daemon = faulty

    def run(spec, work, check):
        def attempt(nth, times, error):
            faults.begin(nth, times, error)
            reply = daemon.call("Start", spec=spec | {"no_psi": True, "interval_ns": HOUR_NS})
            if "error" not in reply:
                work()
                reply = daemon.call("Stop")
                assert "error" not in reply
            met = faults.end()
            if "error" not in reply:
                check(daemon, reply["parameters"]["session"], met and times > 0)
            assert "error" not in reply or (met and times > 0), reply
            if idle:
                wait_for(lambda: not descriptors(daemon.pid) - idle, "its descriptors to be closed", timeout=10)
            assert kernel_mappings(daemon) == []
            return met

        idle = None
        attempt(1, 0, 0)
        idle = descriptors(daemon.pid)
        assert sweep(ERRORS, attempt) > 10
    return run


def page_faults(daemon, name):
    (column,) = daemon.call("Query", session=name, select={"events": ["page-faults"], "step": "all"})["parameters"][
        "columns"]
    return column["values"][0], column["quality"]


def assert_honest_count(daemon, session, failed):
    count, quality = page_faults(daemon, session["name"])
    assert 500 <= count < 550 if quality == "e" else failed and quality in "pun"


@pytest.mark.slow
def test_the_bpf_backend(sweep_session, daemon, cgroup, start_workload):
    spec = {"cgroups": [cgroup.path], "events": ["page-faults"]}
    refusal = daemon.call("Start", spec=spec | {"backend": "bpf"})
    if "error" in refusal:
        pytest.skip(refusal["parameters"]["message"])
    daemon.terminate()
    workload, backends = start_workload(cgroup), set()

    def check(daemon, session, failed):
        assert_honest_count(daemon, session, failed)
        backends.add(session["backend"])
        assert session["backend"] == "bpf" or "cost more than BPF" in " ".join(session["notes"])

    sweep_session(spec, lambda: workload.do("touch", 500), check)
    assert backends == {"bpf", "perf"}


@pytest.mark.slow
def test_a_profile(sweep_session, start_workload):
    workload = start_workload()
    workload.do("threads", 1)

    def check(daemon, session, failed):
        assert_honest_count(daemon, session, failed)
        assert (failed and session["notes"]) or read_profile(daemon, session["name"]).samples

    # Sampling faults in user mode keeps it from reading the kernel's symbols each time.
    spec = {"pids": [workload.pid], "events": ["page-faults"], "profile": True, "sample_event": "page-faults:u"}
    sweep_session(spec, lambda: workload.do("touch", 500), check)


def wait_until_sampled(daemon, name, workload):
    workload.begin("duty", 500)
    wait_for(lambda: sum(sample.count for sample in read_profile(daemon, name).samples
                         if sample.thread["pid"] == workload.pid) >= 5, "its samples")


@pytest.mark.slow
def test_a_profile_opens_a_cpus_events_again_when_their_time_stands_still(faulty, start_workload):
    """As it does after the CPU was offline for a moment. Here it cannot be read."""
    (faults, daemon), workload = faulty, start_workload()
    name = daemon.start("--profile", "--sample-event", "cpu-clock:u", "-I", "1h")
    faults.begin(1, FOR_GOOD, errno.ENODEV)
    wait_for(lambda: not kernel_mappings(daemon), "the rings to be closed")
    faults.end()
    wait_until_sampled(daemon, name, workload)


@pytest.mark.parametrize("target", ["machine", "process"])
def test_a_profile_follows_a_cpu_that_comes_online(root, start_daemon, start_workload, tmp_path, target):
    """The CPU is offline only in the tree that pmud is shown."""
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("it needs CPUs 0 and 1")
    machine, workload = real_cpus(), start_workload()
    machine.cpus[1].online = False
    machine.write(tmp_path / "sysroot")
    machine.add_process(workload.pid)
    daemon = start_daemon("--sysroot", machine.root)
    name = daemon.start("--profile", "--sample-event", "cpu-clock:u", *["--pid", workload.pid] * (target == "process"))
    machine.cpus[1].online = True
    machine.write_cpus()
    workload.do("cpu", 1)
    wait_until_sampled(daemon, name, workload)
    daemon.run("stop", name)
    assert any("CPU came online" in note for note in daemon.session(name)["notes"]) == (target == "machine")


def test_a_frequency_above_the_kernels_limit_is_lowered(root, start_daemon, start_workload, tmp_path):
    machine = real_cpus()
    machine.write(tmp_path / "sysroot")
    machine.put("proc/sys/kernel/perf_event_max_sample_rate", 50)
    daemon = start_daemon("--sysroot", machine.root)
    assert "at 50 Hz, not 99" in daemon.run("start", "--cpu", 0, "--profile", "-e", "cpu-clock").stderr
    workload = start_workload()  # An idle CPU gives no samples.
    workload.do("cpu", 0)
    workload.do("spin", 200)
    daemon.run("stop")
    assert " at 50 Hz" in daemon.run("profile").stdout
