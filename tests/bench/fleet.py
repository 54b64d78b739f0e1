"""The standard fleet, and the three ways of watching it that the benchmark compares."""

import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from bench.harness import Bench, CannotMeasure
from support.cgroups import Cgroup, cgroup2_mount
from support.daemon import Daemon
from support.waiting import wait_for

CGROUPS = 500
BUSY = 20
INTERVAL_MS = 200
EVENTS = ["cpu-clock", "context-switches", "cpu-migrations", "page-faults", "minor-faults", "major-faults"]
SHIPPED_CONFIG = Path(__file__).resolve().parents[2] / "etc/pmud.conf"


@dataclass
class Fleet:
    bench: Bench
    parent: Cgroup
    cgroups: list[Cgroup]

    def directories(self) -> list[Path]:
        return [cgroup.directory for cgroup in self.cgroups]


@dataclass
class Watcher:
    """A process that is counting the fleet."""

    pid: int
    # How many ticks it has done, counted from any start. For one that ticks on a fixed grid, the clock tells.
    ticks: Callable[[], float] = lambda: time.monotonic() * 1000 / INTERVAL_MS

    def cpu_ms(self) -> float:
        """Of all its threads, from the kernel's CPU clock for that process."""
        return time.clock_gettime(~self.pid << 3 | 2) * 1000

    def peak_memory_mb(self) -> float:
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.pid}/status").read_text().splitlines())
        return int(status["VmHWM"].split()[0]) * 1024 / 1e6

    def resident_mb(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6

    def bpf_maps_mb(self) -> float:
        """The kernel's memory for them. The part that the process has mapped is in its own memory too."""
        sizes = {}
        for file in Path(f"/proc/{self.pid}/fdinfo").iterdir():
            with suppress(FileNotFoundError):
                fields = dict(line.split(":", 1) for line in file.read_text().splitlines() if ":" in line)
                if "map_id" in fields:
                    sizes[fields["map_id"]] = int(fields["memlock"])
        return sum(sizes.values()) / 1e6

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))


Watch = Callable[[Fleet], AbstractContextManager[Watcher]]


@contextmanager
def until_input_closes(*command: object) -> Iterator[int]:
    """Runs one of the programs that print "ready", and yields its pid."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not process.stdout or process.stdout.readline() != b"ready\n":
            raise CannotMeasure(f"{command[0]} did not start")
        yield process.pid
        if process.poll() is not None:
            raise CannotMeasure(f"{command[0]} ended early")


@contextmanager
def running_fleet(bench: Bench, size: int = CGROUPS) -> Iterator[Fleet]:
    mount = cgroup2_mount()
    if os.geteuid() != 0 or not mount:
        raise CannotMeasure("the fleet needs root and cgroup v2")
    max_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_descriptors, max_descriptors))

    parent = Cgroup(mount)
    try:
        fleet = Fleet(bench, parent, [parent.child(str(number)) for number in range(size)])
        with until_input_closes(bench.tool("fleet"), BUSY, *fleet.directories()):
            yield fleet
    finally:
        parent.remove()


@contextmanager
def floor(fleet: Fleet, *, psi: bool) -> Iterator[Watcher]:
    with until_input_closes(fleet.bench.tool("floor"), INTERVAL_MS, int(psi), *fleet.directories()) as pid:
        yield Watcher(pid)


@contextmanager
def perf_stat(fleet: Fleet) -> Iterator[Watcher]:
    if not shutil.which("perf"):
        raise CannotMeasure("perf is not installed (Debian: linux-perf)")
    output = fleet.bench.scratch / "perf.csv"
    output.write_bytes(b"")

    def ticks() -> float:
        """It waits for the interval after each tick's work, so it does fewer than the clock suggests."""
        return output.read_bytes().count(b"\n") / (len(fleet.cgroups) * len(EVENTS))

    names = ",".join(cgroup.path.lstrip("/") for cgroup in fleet.cgroups)
    with subprocess.Popen(["perf", "stat", "-a", "-x,", "-o", output, "-I", str(INTERVAL_MS), "-e", ",".join(EVENTS),
                           "--for-each-cgroup", names]) as process:
        try:
            wait_for(lambda: ticks() >= 1 or process.poll() is not None, "perf stat's first interval", timeout=120)
            if process.poll() is not None:
                raise CannotMeasure("perf stat failed")
            yield Watcher(process.pid, ticks)
        finally:
            process.terminate()


def check_recording(fleet: Fleet, daemon: Daemon, seconds: float, psi: bool) -> None:
    """A cheap tick means nothing if ticks were skipped, or cgroups left out."""
    ticks = len(daemon.rows("-e", "page-faults", "--cgroup", fleet.cgroups[0].path))
    if ticks < 0.9 * seconds * 1000 / INTERVAL_MS:
        raise CannotMeasure(f"pmud stored only {ticks} intervals in {seconds:.1f} s")
    for name in ["page-faults", "psi.cpu.some"] if psi else ["page-faults"]:
        rows = daemon.rows("-e", name, "--step", "all")
        exact = [float(row["value"]) for row in rows if row["quality"] == "exact"]
        if len(exact) != len(fleet.cgroups) or (name == "page-faults" and sum(map(bool, exact)) < BUSY):
            raise CannotMeasure(f"pmud did not store {name} for all {len(fleet.cgroups)} cgroups")


@contextmanager
def scratch_daemon(fleet: Fleet, config: str = "") -> Iterator[Daemon]:
    # The socket's path must be short, and the store on a real disk.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(dir=fleet.bench.scratch) as store:
        daemon = Daemon(fleet.bench.build, Path(folder), db=Path(store) / "pmud.db", config=config)
        try:
            yield daemon
        finally:
            daemon.terminate()


@contextmanager
def shipped(fleet: Fleet, *, sessions: int = 1) -> Iterator[Watcher]:
    """The session of the shipped configuration, as many times over."""
    section = SHIPPED_CONFIG.read_text().partition("[session system]")[2]
    with scratch_daemon(fleet, "".join(f"[session copy{number}]{section}" for number in range(sessions))) as daemon:
        if [session["backend"] for session in daemon.json("status")["sessions"]] != sessions * ["bpf"]:
            raise CannotMeasure("the shipped session is not on the BPF backend")
        yield Watcher(daemon.pid, time.monotonic)
        for number in range(sessions):
            daemon.wait_ticks(f"copy{number}")
            rows = daemon.rows(f"copy{number}", "-e", "cpu-clock", "--step", "all", "--cgroup", fleet.parent.path)
            if [row["quality"] for row in rows if float(row["value"] or 0) > 0] != ["exact"]:
                raise CannotMeasure("the shipped session did not count the fleet")


@contextmanager
def pmud(fleet: Fleet, *, backend: str, psi: bool) -> Iterator[Watcher]:
    with scratch_daemon(fleet) as daemon:
        result = daemon.run("start", "--cgroup", f"{fleet.parent.path}/*", "-e", ",".join(EVENTS),
                            "-I", f"{INTERVAL_MS}ms", "--backend", backend, *([] if psi else ["--no-psi"]), status=None)
        if result.returncode != 0:
            raise CannotMeasure(result.stderr.strip())
        started = time.monotonic()
        yield Watcher(daemon.pid)
        seconds = time.monotonic() - started
        daemon.run("stop")
        check_recording(fleet, daemon, seconds, psi)
