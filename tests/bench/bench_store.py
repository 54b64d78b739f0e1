"""Bytes a value, and the speed of questions about a generated week of the standard fleet at 1 s."""

import os
import re
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bench.fleet import BUSY, CGROUPS, EVENTS, INTERVAL_MS, Watcher, running_fleet
from bench.harness import Bench, CannotMeasure, median_of
from support.daemon import Daemon

# The tables and the names of 500 cgroups count as part of the file, and weigh more the shorter this is.
RECORDING_S = 110
COMMITS_S = 32
WEEK_HOURS = 7 * 24
SESSION = "generated"


@contextmanager
def serving(bench: Bench, db: Path) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(bench.build, Path(folder), db=db)
        try:
            yield daemon
        finally:
            daemon.terminate()


def watch_fleet(daemon: Daemon, parent: str) -> str:
    return daemon.start("--cgroup", f"{parent}/*", "-e", ",".join(EVENTS), "-I", f"{INTERVAL_MS}ms")


@contextmanager
def real_recording(bench: Bench, parent: str) -> Iterator[None]:
    """Records the fleet for RECORDING_S, in which other work may be done, and then states the size."""
    db = bench.scratch / "real.db"
    with serving(bench, db) as daemon:
        name, started = watch_fleet(daemon, parent), time.monotonic()
        yield
        time.sleep(max(0, started + RECORDING_S - time.monotonic()))
        daemon.run("stop")
        seconds = time.monotonic() - started
        events = [*EVENTS, *(f"psi.{kind}.{share}" for kind in ("cpu", "memory", "io") for share in ("some", "full"))]
        with daemon.spawn("export", "csv", name, "-e", ",".join(events)) as export:
            assert export.stdout and next(export.stdout).split(",")[5] == "value"
            values = sum(line.split(",")[5] not in ("", "0") for line in export.stdout)
    if values == 0:
        raise CannotMeasure("nothing was recorded")
    size = db.stat().st_size
    with closing(sqlite3.connect(db)) as connection:
        blocks = connection.execute("SELECT full_bytes + rollup_bytes FROM sessions").fetchone()[0]
    bench.figure(f"real recording of {seconds:.0f} s: non-zero values", values)
    bench.figure("real recording: file a non-zero value", size / values, "B", at_most=3)
    bench.figure("  of which frames and rollups; the rest does not grow with time", blocks / values, "B")


def measure_commits(bench: Bench) -> None:
    """What the writer's thread spends on a session of the machine at 1 s, its syncs included."""
    def spent() -> tuple[int, int]:
        written = re.search(r"^write_bytes: (\d+)", (thread / "io").read_text(), re.MULTILINE)
        assert written
        return int((thread / "schedstat").read_text().split()[0]), int(written[1])

    with serving(bench, bench.scratch / "commits.db") as daemon:
        daemon.wait_ticks(daemon.start("-I", "1s"), 2)
        tasks = Path(f"/proc/{daemon.pid}/task").iterdir()
        thread, = (task for task in tasks if (task / "comm").read_text() == "store\n")
        cpu_ns, written = spent()
        time.sleep(COMMITS_S)
        cpu_ns_after, written_after = spent()
    bench.figure("storing a session at 1 s: CPU a second", (cpu_ns_after - cpu_ns) / COMMITS_S / 1e3, "us")
    bench.figure("  written a second", (written_after - written) / COMMITS_S / 1e3, "kB")


def generate(bench: Bench, kind: str, hours: int, title: str) -> Path:
    db = bench.scratch / f"{kind}.db"
    values = int(subprocess.check_output(["nice", bench.tool("history"), db, str(hours), kind]))
    bench.figure(f"{title}: file", db.stat().st_size / 1e6, "MB")
    bench.figure(f"{title}: file a non-zero value", db.stat().st_size / values, "B")
    return db


def seconds_for(daemon: Daemon, lines: int, *arguments: str) -> float:
    """Times pmuctl from its start to its exit. An answer that is too short does not count."""
    with tempfile.TemporaryFile("w+") as file:  # Through a pipe, Python's reading would be timed too.
        started = time.monotonic()
        subprocess.run([*daemon.command, *arguments], stdout=file, check=True)
        elapsed = time.monotonic() - started
        file.seek(0)
        output = file.read()
    if output.count("\n") < lines:
        raise CannotMeasure(f"'{' '.join(arguments)}' gave too little: {output[:200]}")
    return elapsed


def export(daemon: Daemon, since: float, minutes: int) -> tuple[float, float, float]:
    """Rows a second through a pipe, and the peak memory of pmuctl and of pmud in MB."""
    started, until = time.monotonic(), since + 60 * minutes
    with daemon.spawn("export", "csv", SESSION, "--since", f"@{since}", "--until", f"@{until}") as client:
        assert client.stdout
        rows, client_mb = -1, 0.0
        while block := os.read(client.stdout.fileno(), 1 << 20):
            before, rows = rows, rows + block.count(b"\n")
            # Often enough, and never at the end, when pmuctl may be gone.
            if before // 100_000 != rows // 100_000 and rows < 0.9 * minutes * 60 * CGROUPS * len(EVENTS):
                client_mb = Watcher(client.pid).peak_memory_mb()
    if client.returncode != 0 or rows < minutes * 60 * CGROUPS * len(EVENTS):
        raise CannotMeasure(f"the export ended after {rows} rows")
    return rows / (time.monotonic() - started), client_mb, Watcher(daemon.pid).peak_memory_mb()


def measure_questions(bench: Bench, db: Path, parent: str) -> None:
    with serving(bench, db) as daemon:
        recording = watch_fleet(daemon, parent)
        since = daemon.session(SESSION)["started_ns"] // 10**9 + 3 * 24 * 3600
        hour = ("--cgroup", f"/fleet/{BUSY - 1}", "--since", f"@{since}", "--until", f"@{since + 3600}")
        for command, lines in (("query",), 3600), (("export", "csv"), 3600 * len(EVENTS)):
            bench.figure(f"one cgroup's hour at full resolution: {' '.join(command)}",
                         1000 * median_of(lambda: seconds_for(daemon, lines, *command, SESSION, *hour), 9), "ms",
                         at_most=50)
        busiest = ("query", SESSION, "--by", "cgroup", "--sort", "cpu-clock", "--top", "10")
        bench.figure("the ten busiest cgroups of the week", median_of(lambda: seconds_for(daemon, 10, *busiest)), "s",
                     at_most=1)

        page = bench.scratch / "week.html"
        report = ("export", "html", SESSION, "-o", str(page))
        bench.figure("the week as an HTML report", seconds_for(daemon, 0, *report), "s")
        bench.figure("  its file", page.stat().st_size / 1e6, "MB", at_most=5)

        _, *short_mb = export(daemon, since, 3)
        rate, *long_mb = export(daemon, since, 60)
        bench.figure("CSV export of every cgroup's hour", rate / 1e6, "Mrow/s", at_least=1)
        for program, short, long in zip(("pmuctl", "pmud"), short_mb, long_mb):
            bench.figure(f"{program}'s peak memory in that export", long, "MB")
            bench.figure("  over that for a twentieth of the range", long / short, "x", at_most=1.2)

        session = daemon.session(recording)
        bench.figure(f"late ticks meanwhile, of {session['ticks']} on the real fleet", session["late_ticks"], at_most=0)


def run(bench: Bench) -> None:
    with running_fleet(bench) as fleet:
        with real_recording(bench, fleet.parent.path):
            week = generate(bench, "software", WEEK_HOURS, "generated week")
            generate(bench, "cycles", 6, "6 h of cycle-sized counts with 10% noise")
            measure_commits(bench)
        measure_questions(bench, week, fleet.parent.path)
