"""A host whose cgroups come and go: questions about a generated week, its expiry, and damage to a store.

The week has 50 fixed cgroups, and others that live for 20 s and have Kubernetes' paths of 95 bytes. For expiry, both
retentions are lowered to two days while a session records every 100 ms.

For damage, a store of 2 MB with 400 minutes of history gets one flipped bit or one zeroed 4 KiB sector, for each of 500
seeds. Half of them come while the service runs. Every interval that is then served is compared with what was
recorded."""

import re
import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from bench.bench_store import SESSION, WEEK_HOURS, seconds_for, serving
from bench.fleet import Watcher
from bench.harness import Bench, CannotMeasure, median_of
from support.daemon import Daemon, Pmuctl

CGROUPS_A_DAY = 40_000
DAMAGES = 500
STANDING = "[session system]\nsystem = yes\ninterval = 100ms\n"
LOWER_RETENTION = "[store]\nkeep-full = 2d\nkeep-rollups = 2d\n"
NS_PER_DAY = 86400 * 10**9


def ask(db: Path, statement: str) -> int:
    with closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as connection:
        return int(connection.execute(statement).fetchone()[0])


def generate(bench: Bench, cgroups_a_day: int) -> Path:
    db = bench.scratch / f"churn-{cgroups_a_day}.db"
    subprocess.run([bench.tool("history"), db, str(WEEK_HOURS), "software", str(cgroups_a_day)], check=True,
                   capture_output=True)
    return db


def measure_damage(bench: Bench) -> None:
    """The test fails at the first answer that is wrong without saying so."""
    test = subprocess.run([bench.build / "tests/unit/test_store_salvage", str(DAMAGES), "seeded_damage_*"],
                          capture_output=True, text=True)
    bench.figure(f"of {DAMAGES} damages to each of two stores, any that was silent", test.returncode, at_most=0)
    for store, kept in re.findall(r"^(.*): (\d+) of \d+ kept", test.stdout, re.MULTILINE):
        bench.figure(f"  those that left 95% of the history, {store}", 100 * int(kept) / DAMAGES, "%", at_least=95)


def peak_mb(bench: Bench, db: Path, *arguments: str) -> float:
    """Of pmuctl and a new pmud together."""
    with serving(bench, db) as daemon, tempfile.NamedTemporaryFile("r") as report:
        subprocess.run(["time", "-f", "%M", "-o", report.name, *daemon.command, *arguments], check=True,
                       capture_output=True)
        return int(report.read()) * 1024 / 1e6 + Watcher(daemon.pid).peak_memory_mb()


def measure_questions(bench: Bench, db: Path, cgroups_a_day: int, busiest_s: float) -> None:
    bench.figure(f"the week with {cgroups_a_day:,} cgroups a day: file", db.stat().st_size / 1e6, "MB")
    names = ask(db, "SELECT sum(pgsize) FROM dbstat WHERE name IN ('names', 'base_names')")
    bench.figure("  of which a cgroup's 95-byte path takes", names / (7 * cgroups_a_day), "B")
    with serving(bench, db) as daemon:
        since = daemon.session(SESSION)["started_ns"] // 10**9 + 3 * 86400
        busiest = ("query", SESSION, "--by", "cgroup", "--sort", "cpu-clock", "--top", "10")
        bench.figure("  the ten busiest cgroups", median_of(lambda: seconds_for(daemon, 10, *busiest)), "s",
                     at_most=busiest_s)
        hour = ("query", SESSION, "--cgroup", "/fleet/19", "--since", f"@{since}", "--until", f"@{since + 3600}")
        bench.figure("  one cgroup's hour", 1000 * median_of(lambda: seconds_for(daemon, 3600, *hour), 9), "ms",
                     at_most=50)
    report = ("export", "html", SESSION, "-o", str(bench.scratch / "week.html"))
    bench.figure("  peak memory of the week's report", peak_mb(bench, db, *report), "MB", at_most=200)
    blame = ("blame", SESSION, "--at", f"@{since}", "--window", "1d")
    bench.figure("  peak memory of a day's blame", peak_mb(bench, db, *blame), "MB", at_most=200)


def days_held(db: Path) -> float:
    return ask(db, "SELECT max(last_ns) - min(first_ns) FROM chunks WHERE session = 1") / NS_PER_DAY


@contextmanager
def recording_into_copy(bench: Bench, week: Path) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as store, tempfile.TemporaryDirectory() as folder:
        db = Path(shutil.copy(week, store))
        subprocess.run(["sync", db], check=True)
        daemon = Daemon(bench.build, Path(folder), db=db, config=STANDING)
        try:
            daemon.wait_ticks("system", 15)
            yield daemon
        finally:
            daemon.kill()


def expire_to(daemon: Daemon, days: float) -> None:
    daemon.reload(STANDING + LOWER_RETENTION)
    while days_held(daemon.db) > days:
        time.sleep(0.005)


def check_cut_short(daemon: Daemon) -> None:
    if days_held(daemon.db) < 2.1:
        raise CannotMeasure("expiry was over before pmud was ended")


def measure_expiry(bench: Bench, week: Path) -> None:
    with recording_into_copy(bench, week) as daemon:
        query = ("query", "system", "--since", "-1s")
        usual_s = median_of(lambda: seconds_for(daemon, 1, *query), 9)
        started, longest_s = time.monotonic(), 0.0
        daemon.reload(STANDING + LOWER_RETENTION)
        while days_held(daemon.db) > 2.1:
            longest_s = max(longest_s, seconds_for(daemon, 1, *query))
        bench.figure("  expiry of five days takes", time.monotonic() - started, "s")
        bench.figure("  and delays a query by at most", longest_s - usual_s, "s", at_most=0.5)

    with recording_into_copy(bench, week) as daemon:
        expire_to(daemon, 3.5)
        killed = time.time()
        daemon.kill()
        check_cut_short(daemon)
        last = Pmuctl(bench.pmuctl, "--db", daemon.db).rows("system")[-1]["time"]
        lost_s = killed - datetime.fromisoformat(last.replace("Z", "+00:00")).timestamp()
        bench.figure("  kill -9 meanwhile loses", lost_s, "s", at_most=1)

    with recording_into_copy(bench, week) as daemon:
        expire_to(daemon, 6.5)
        started = time.monotonic()
        daemon.terminate()
        bench.figure("  SIGTERM meanwhile ends pmud after", time.monotonic() - started, "s", at_most=2)
        check_cut_short(daemon)


def run(bench: Bench) -> None:
    # None of this is timed, so it can share the machine.
    with ThreadPoolExecutor(1) as pool:
        tenfold = pool.submit(generate, bench, 10 * CGROUPS_A_DAY)
        week = generate(bench, CGROUPS_A_DAY)
        measure_damage(bench)
    for db, cgroups_a_day, busiest_s in (week, CGROUPS_A_DAY, 1), (tenfold.result(), 10 * CGROUPS_A_DAY, 10):
        measure_questions(bench, db, cgroups_a_day, busiest_s)
        measure_expiry(bench, db)
