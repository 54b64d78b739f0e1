"""The shipped session, with every process, beside atop on the standard fleet, both every second.

They watch at the same time, for 60 s. pmud's bytes are the growth of its file once the session is packed. atop runs as
`atop -w FILE 1`, without process accounting."""

import shutil
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bench.fleet import BUSY, CGROUPS, SHIPPED_CONFIG, Fleet, Watcher, running_fleet, scratch_daemon
from bench.harness import Bench, CannotMeasure
from support.daemon import Daemon
from support.waiting import wait_for

# Long enough to hold what the store does once a minute.
WINDOW_S = 60
SETTLE_S = 6


@contextmanager
def atop(log: Path) -> Iterator[Watcher]:
    if not shutil.which("atop"):
        raise CannotMeasure("atop is not installed")
    # An empty ATOPACCT keeps it from switching on the machine's process accounting.
    with subprocess.Popen([shutil.which("atop") or "", "-w", log, "1"], env={"ATOPACCT": ""}) as process:
        try:
            wait_for(lambda: log.exists() and log.stat().st_size > 0, "atop's first sample")
            yield Watcher(process.pid)
        finally:
            process.terminate()


@contextmanager
def shipped_daemon(fleet: Fleet) -> Iterator[Daemon]:
    with scratch_daemon(fleet, SHIPPED_CONFIG.read_text()) as daemon:
        yield daemon
        rows = daemon.rows("system", "--by", "process", "--cgroup", f"{fleet.parent.path}/*", "-e", "page-faults")
        if len({row["target"] for row in rows if row["quality"] == "exact" and int(row["value"]) > 0}) < BUSY:
            raise CannotMeasure("the shipped session did not record the fleet's busy processes")


def stored_bytes(daemon: Daemon) -> int:
    """The size of a compact copy, which has no WAL."""
    copy = daemon.db.with_name("copy.db")
    daemon.run("backup", copy)
    size = copy.stat().st_size
    copy.unlink()
    return size


def pack(daemon: Daemon) -> None:
    """Ends the session, so that its last intervals are packed as all earlier ones are."""
    daemon.reload("")
    daemon.wait_stopped("system")
    with closing(sqlite3.connect(f"file:{daemon.db}?mode=ro", uri=True)) as db:
        wait_for(lambda: db.execute("SELECT count(*) FROM batches").fetchone() == (0,), "the last chunk")


def cpu_ms_a_second(*watchers: Watcher) -> list[float]:
    before = [watcher.cpu_ms() for watcher in watchers]
    time.sleep(WINDOW_S)
    return [(watcher.cpu_ms() - ms) / WINDOW_S for watcher, ms in zip(watchers, before)]


def run(bench: Bench) -> None:
    log = bench.scratch / "atop.log"
    with running_fleet(bench) as fleet, shipped_daemon(fleet) as daemon, atop(log) as peer:
        ours = Watcher(daemon.pid)
        bytes_before = stored_bytes(daemon)
        time.sleep(SETTLE_S)
        peer_before = log.stat().st_size
        our_ms, peer_ms = cpu_ms_a_second(ours, peer)
        peer_bytes = (log.stat().st_size - peer_before) / WINDOW_S
        memory_mb = ours.peak_memory_mb() + ours.bpf_maps_mb()
        pack(daemon)
        our_bytes = (stored_bytes(daemon) - bytes_before) / (SETTLE_S + WINDOW_S)
    bench.figure("atop: CPU a tick", peer_ms, "ms")
    bench.figure("pmud: CPU a tick", our_ms, "ms")
    bench.figure("  atop's over pmud's", peer_ms / our_ms, "x", at_least=25)
    bench.figure("atop: stored a tick", peer_bytes, "B")
    bench.figure("pmud: stored a tick", our_bytes, "B")
    bench.figure("  atop's over pmud's", peer_bytes / our_bytes, "x", at_least=10)
    bench.figure("pmud: peak memory, BPF maps included", memory_mb, "MB", at_most=24)

    with running_fleet(bench, 10 * CGROUPS) as fleet, shipped_daemon(fleet) as daemon:
        time.sleep(SETTLE_S)
        [large_ms] = cpu_ms_a_second(Watcher(daemon.pid))
    bench.figure(f"pmud, {10 * CGROUPS:,} cgroups and processes: CPU a tick", large_ms, "ms")
    bench.figure(f"  over that of {CGROUPS}", large_ms / our_ms, "x", at_most=1.5)
