"""What is configured and not being recorded: pmud says so in status and to systemd, and mends it when it can."""

import contextlib
import ctypes
import errno
import os
import re
import socket
import subprocess
import urllib.error
from pathlib import Path

import pytest

from support.daemon import Pmuctl, clean_environment
from support.prometheus import free_port, get
from support.simulation import Simulation
from support.waiting import wait_for

STANDING = "[session system]\nevents = page-faults\ninterval = 50ms\n"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000


class Systemd:
    """The socket that a unit of Type=notify reports to."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.bind(str(path))
        self.environment = {"NOTIFY_SOCKET": str(path)}
        self.lines = []

    def heard(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.lines += self.socket.recv(1 << 16).decode().split("\n")
        return self.lines

    def statuses(self):
        return [line.removeprefix("STATUS=") for line in self.heard() if line.startswith("STATUS=")]

    def wait_status(self, text):
        wait_for(lambda: text in "".join(self.statuses()[-1:]), f"systemd to hear '{text}'")

    def feeds(self):
        return self.heard().count("WATCHDOG=1")


@pytest.fixture
def systemd(new_folder, cleanup):
    manager = Systemd(new_folder() / "notify")
    cleanup.callback(manager.socket.close)
    return manager


def problems(daemon):
    """Text, JSON and exit status agree."""
    found = daemon.call("Status")["parameters"]["problems"]
    assert daemon.json("status", status=int(bool(found)))["problems"] == found
    assert re.findall("^Problem +(.*)", daemon.run("status", status=int(bool(found))).stdout, re.MULTILINE) == found
    return found


def wait_healthy(daemon):
    wait_for(lambda: not daemon.call("Status")["parameters"]["problems"], "the problems to end")
    assert problems(daemon) == []


@contextlib.contextmanager
def frozen(daemon, thread_name):
    """Stops one thread of the test's own pmud, as a debugger does."""
    def ptrace(request):
        return ctypes.CDLL(None).ptrace(request, thread, None, None)

    def has_name(task):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # A connection's thread that has just ended.
            return (task / "comm").read_text().strip() == thread_name

    [thread] = [int(task.name) for task in Path(f"/proc/{daemon.pid}/task").iterdir() if has_name(task)]
    if ptrace(PTRACE_SEIZE) != 0:
        pytest.skip("ptrace is not allowed here")
    try:
        ptrace(PTRACE_INTERRUPT)
        os.waitpid(thread, WAIT_FOR_THREADS)
        yield
    finally:
        ptrace(PTRACE_DETACH)


@pytest.mark.parametrize("settings, cause", [("events = cycles,cs\nstrict = yes", "cycles is unsupported"),
                                             ("events = page-fualts", "page-fualts")])
def test_a_session_that_cannot_start_is_reported(start_daemon, systemd, tmp_path, settings, cause):
    daemon = start_daemon(config=f"{STANDING}[session other]\n{settings}\n", sim=Simulation(tmp_path, "vm-without-pmu"),
                          environment=systemd.environment)
    daemon.wait_ticks("system")
    [problem] = problems(daemon)
    assert "'other' cannot start" in problem and cause in problem
    assert systemd.statuses() == [f"Problem: {problem}"] and "READY=1" in systemd.heard()

    daemon.reload(STANDING)
    assert problems(daemon) == []
    systemd.wait_status("Recording")


def test_a_session_starts_once_its_name_is_free(root, start_daemon, systemd):
    daemon = start_daemon(environment=systemd.environment)
    assert problems(daemon) == [] and "no standing session" in systemd.statuses()[-1]
    daemon.start("--name", "system", "-e", "cpu-clock")
    daemon.run("stop")
    daemon.reload(STANDING)
    assert "pmuctl delete system" in problems(daemon)[0]
    systemd.wait_status("'system' cannot start")

    daemon.run("delete", "system")
    wait_healthy(daemon)
    daemon.wait_ticks("system")
    assert daemon.session("system")["standing"] and daemon.log().count("cannot start session") == 1
    systemd.wait_status("Recording")


def test_resume_starts_what_is_declared_now(start_daemon, tmp_path):
    daemon = start_daemon(config=STANDING, sim=Simulation(tmp_path, "vm-without-pmu"))
    daemon.reload("[session system]\nevents = cycles\n")
    assert "cycles" in daemon.run("resume", "system", status=3).stderr
    assert "cannot start" in problems(daemon)[0]


@pytest.mark.parametrize("command, state", [("pause", "paused"), ("stop", "stopped")])
def test_a_session_halted_by_hand_is_reported_and_left_alone(root, start_daemon, systemd, command, state):
    daemon = start_daemon(config=STANDING, environment=systemd.environment | {"WATCHDOG_USEC": "400000"})
    daemon.run(command, "system")
    systemd.wait_status(state)
    feeds = systemd.feeds()
    wait_for(lambda: systemd.feeds() > feeds + 12, "longer than a retry takes")
    assert daemon.session("system")["state"] == state and "pmuctl resume system" in problems(daemon)[0]
    daemon.run("resume", "system")
    wait_healthy(daemon)


def test_ending_by_itself_is_a_problem_unless_its_duration_is_over(root, start_daemon, start_workload):
    workload = start_workload()
    daemon = start_daemon(config=f"{STANDING}pid = {workload.pid}\n[session brief]\nevents = cs\nduration = 50ms\n")
    daemon.wait_stopped("brief")
    assert problems(daemon) == []
    workload.end()
    daemon.wait_stopped("system")
    assert problems(daemon) == ["session 'system' has ended, since its processes have exited"]


def test_counters_that_do_not_come_back_after_a_suspension_are_reported(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "icelake")
    daemon = start_daemon(config="[session system]\nevents = cycles,cs\ninterval = 50ms\n", sim=sim)
    sim.fail("open", error=errno.EMFILE, times=10**9)
    daemon.call("Pause", for_ns=10**8)
    daemon.wait_ticks("system", 2)
    assert "cannot open its counters" in problems(daemon)[0]
    sim.stop_failing()
    wait_healthy(daemon)


def test_a_configuration_that_is_not_in_effect_is_reported(root, start_daemon):
    daemon = start_daemon(config=STANDING)
    daemon.reload(STANDING + "[session new]\nintervall = 1s\n")
    assert "intervall" in problems(daemon)[0]
    daemon.reload(STANDING + "[prometheus]\nlisten = 9713\n")
    assert "until pmud restarts" in problems(daemon)[0]
    daemon.reload(STANDING)
    assert problems(daemon) == []


@pytest.mark.parametrize("thread, expected", [("ticker", "'system' is stuck"), ("store", "writer is stuck")])
def test_the_watchdog_is_not_fed_while_a_thread_is_stuck(root, start_daemon, systemd, thread, expected):
    daemon = start_daemon(config=STANDING, environment=systemd.environment | {"WATCHDOG_USEC": "400000"})
    daemon.wait_ticks("system")
    wait_for(systemd.feeds, "a first feed")
    with frozen(daemon, thread):
        systemd.wait_status(expected)
        feeds = systemd.feeds()
        with pytest.raises(AssertionError, match="waited"):
            wait_for(lambda: systemd.feeds() > feeds, timeout=0.8)
        assert expected in problems(daemon)[0] and expected in daemon.log()
    wait_for(lambda: systemd.feeds() > feeds, "feeding to go on")
    systemd.wait_status("Recording")


def test_probes_tell_a_problem_from_a_stuck_thread(root, start_daemon, systemd):
    def passing():
        return [path for path in ("/livez", "/readyz") if passes(path)]

    def passes(path):
        try:
            return get(port, path) == ""
        except urllib.error.HTTPError as error:
            assert (error.code, error.read()) == (503, b"")
            return False

    port = free_port()
    daemon = start_daemon("--listen", port, config=STANDING,
                          environment=systemd.environment | {"WATCHDOG_USEC": "400000"})
    wait_for(lambda: passing() == ["/livez", "/readyz"], "both probes to pass")
    with frozen(daemon, "ticker"):
        wait_for(lambda: not passes("/livez"), "liveness to fail")
        assert passing() == []
    daemon.run("pause", "system")
    wait_for(lambda: passes("/livez"), "liveness to pass")
    assert not passes("/readyz")


def test_recording_goes_on_while_the_port_is_taken(root, start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        daemon = start_daemon(config=f"{STANDING}[prometheus]\nlisten = {port}\n")
        daemon.wait_ticks("system")
        assert "Address already in use" in problems(daemon)[0]
    wait_healthy(daemon)
    assert 'pmud_readings_total{session="system"}' in get(port)


def test_the_endpoint_comes_up_with_its_address(root, start_daemon):
    if subprocess.run("unshare --net ip link set lo up", shell=True, capture_output=True).returncode != 0:
        pytest.skip("cannot set up a network namespace with ip (Debian: iproute2)")
    daemon = start_daemon(config=f"{STANDING}[prometheus]\nlisten = 192.0.2.1:9713\n",
                          wrapper=["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"])
    daemon.wait_ticks("system")
    assert "cannot listen on 192.0.2.1:9713" in problems(daemon)[0]

    inside = ["nsenter", "--net", "--target", str(daemon.pid)]
    subprocess.run([*inside, "ip", "address", "add", "192.0.2.1/32", "dev", "lo"], check=True)
    wait_healthy(daemon)
    scrape = "exec 3<>/dev/tcp/192.0.2.1/9713; printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"
    assert b'pmud_readings_total{session="system"}' in subprocess.check_output([*inside, "bash", "-c", scrape])


def test_a_private_pmud_does_not_pass_for_the_service(root, build, tmp_path):
    without_service = ["--mount", "sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "sh"]
    if subprocess.run(["unshare", *without_service, "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot mount a tmpfs in a namespace of its own")
    pmuctl = Pmuctl(Path("unshare"), *without_service, build / "pmuctl")
    environment = clean_environment() | {"XDG_STATE_HOME": str(tmp_path)}
    pmuctl.run("run", "--name", "own", "-e", "cs", "--", "true", env=environment)
    assert "the service is not running" in pmuctl.json("status", status=1, env=environment)["problems"][0]
    assert pmuctl.json("--db", tmp_path / "pmud/pmud.db", "status")["problems"] == []


def test_status_says_why_cgroups_are_counted_without_bpf(cgroup, start_daemon):
    counted = f"cgroup = {cgroup.path}\nevents = page-faults\n"
    daemon = start_daemon(config=f"[session fell]\n{counted}[session chose]\n{counted}backend = perf\n",
                          wrapper=["setpriv", "--bounding-set=-bpf,-sys_admin"])
    sessions = {session["name"]: session for session in daemon.json("status")["sessions"]}
    reason = sessions["fell"]["fallback_reason"]
    assert sessions["fell"]["backend"] == "perf" and reason and not sessions["chose"].get("fallback_reason")
    assert re.findall("^Fallback +(.*)", daemon.run("status").stdout, re.MULTILINE) == [
        f"fell counts cgroups with perf events, which cost more than BPF: {reason}"]
