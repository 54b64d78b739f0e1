"""The log's levels, a log that blocks, and threads' names."""

import fcntl
import os
import re
import subprocess
from pathlib import Path

from support.daemon import clean_environment
from support.simulation import Simulation
from support.waiting import wait_for

STANDING = "[session system]\nsystem = yes\nevents = cs\ninterval = 20ms\n"


def test_a_reload_sets_the_level_and_the_flag_overrides_it(root, start_daemon):
    def explains(daemon):
        before = len(daemon.log())
        daemon.call("Stop", session="absent")
        return "debug: io.pmud.Stop failed for uid 0" in daemon.log()[before:]

    daemon = start_daemon()
    assert not explains(daemon)
    daemon.reload("[daemon]\nlog-level = debug\n")
    assert explains(daemon) and "restarts" not in daemon.log()
    daemon.reload("[daemon]\nlog-level = debgu\n")
    assert re.search(r"pmud.conf:2: .*'debug'", daemon.log()) and explains(daemon)
    daemon.reload("")
    assert not explains(daemon)

    assert explains(start_daemon(config="[daemon]\nlog-level = DEBUG\n"))
    assert not explains(start_daemon("--log-level", "info", config="[daemon]\nlog-level = debug\n"))


def test_debug_says_why_and_info_does_not(root, start_daemon, tmp_path):
    daemon = start_daemon(sim=Simulation(tmp_path, "zen3"))
    too_many = ",".join(f"cpu/event=0xd1,umask={umask},name=e{umask}/" for umask in range(1, 9))

    def start_and_stop(name):
        daemon.start("--name", name, "-e", f"{too_many},topdown-retiring", "-M", "ipc", "-I", "5s")
        daemon.run("stop", name)

    start_and_stop("quiet")
    assert "debug:" not in daemon.log()
    daemon.reload("[daemon]\nlog-level = debug\n")
    start_and_stop("explained")
    lines = re.findall(r"debug: (.*)", daemon.log())
    groups = [match[1] for line in lines if (match := re.match(r"planned a group on cpu, multiplexed: {(.*)}", line))]
    assert len(groups) == 2 and {f"e{umask}" for umask in range(1, 9)} <= set(",".join(groups).split(","))
    for expected in ["planning session 'explained' for uid 0",
                     r"probe: a group of \d+ on cpu ",
                     "event topdown-retiring is unsupported: it needs Intel Ice Lake",
                     "metric ipc = instructions / cycles",
                     "turning the NMI watchdog off, since the events need its counter",
                     r".*/nmi_watchdog is leased at 0, the lowest of 1 leases; it was 1 before pmud",
                     "cpu should rotate its groups every 125 ms: 2 take turns",
                     r"session 'explained' has \d+ columns, an interval of 5s and the perf backend"]:
        assert any(re.match(expected, line) for line in lines), (expected, lines)


def test_a_wrong_level_is_named(build):
    result = subprocess.run([build / "pmud", "--check-config"], env=clean_environment() | {"PMUD_LOG_LEVEL": "loud"},
                            capture_output=True, text=True)
    assert result.returncode == 2 and "PMUD_LOG_LEVEL" in result.stderr and "loud" in result.stderr


def test_a_blocked_log_holds_up_no_session_caller_or_shutdown(root, start_daemon, tmp_path, cleanup):
    fifo = tmp_path / "journal"
    os.mkfifo(fifo)
    journal = os.open(fifo, os.O_RDWR | os.O_NONBLOCK)
    cleanup.callback(os.close, journal)
    capacity = fcntl.fcntl(journal, fcntl.F_SETPIPE_SZ, 4096)
    daemon = start_daemon("--log-level", "debug", config=STANDING, wrapper=["sh", "-c", 'exec "$@" 2>"$0"', fifo])
    daemon.wait_ticks("system")

    def log_more_than(size):
        for _ in range(size // 200 + 1):
            daemon.call("Stop", session="x" * 200)

    log_more_than(capacity + (256 << 10))
    # Its own thread logs that it has stopped, and a caller's thread logs under its lock that it has started.
    daemon.wait_stopped(daemon.start("-e", "cs", "-I", "10ms", "--duration", "50ms"))
    daemon.wait_ticks("system", 3)

    with open(fifo, "rb", buffering=0) as reader:
        read = bytearray()
        os.set_blocking(reader.fileno(), False)
        fcntl.fcntl(journal, fcntl.F_SETPIPE_SZ, 1 << 20)
        wait_for(lambda: read.extend(reader.read() or b"") or b"lines were not logged" in read, "the count of lines")
    fcntl.fcntl(journal, fcntl.F_SETPIPE_SZ, 65536)
    log_more_than(2 * 65536)
    daemon.terminate()


def test_every_thread_has_a_name(root, start_daemon, start_workload, sanitized):
    def all_named():
        threads = Path(f"/proc/{daemon.pid}/task").iterdir()
        try:
            names = {(path / "comm").read_text().strip() for path in threads if path.name != str(daemon.pid)}
        except (FileNotFoundError, ProcessLookupError):  # A connection has just ended.
            return False
        return names >= {"log", "store", "ticker", "connection", "profile-drain", "profile-names"} and (
            sanitized or "pmud" not in names)

    daemon = start_daemon(config=STANDING)
    with daemon.connect():
        daemon.start("--profile", "--pid", start_workload().pid)
        wait_for(all_named, "the threads' names")
