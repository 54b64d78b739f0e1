"""A generated week with two million processes a day: its size, its busiest commands, and a past runaway."""

import json
import subprocess
import time

from bench.bench_store import SESSION, WEEK_HOURS, seconds_for, serving
from bench.harness import Bench, CannotMeasure, median_of

DEFAULT_MAX_SIZE_MB = 2**31 / 1e6
# As in history_tasks.h.
RUNAWAY = "/system.slice/shop.service:worker:2017"


def run(bench: Bench) -> None:
    db = bench.scratch / "processes.db"
    subprocess.run(["nice", bench.tool("history"), db, str(WEEK_HOURS), "processes"], check=True,
                   stdout=subprocess.DEVNULL)
    bench.figure("the week's file", db.stat().st_size / 1e6, "MB", at_most=DEFAULT_MAX_SIZE_MB)
    with serving(bench, db) as daemon:
        # The cap would keep the file small by itself, at the cost of the oldest intervals.
        expired_ns = daemon.json("status")["store"]["oldest_full_ns"] - daemon.session(SESSION)["started_ns"]
        bench.figure("  hours of it that the cap has cost their intervals", round(expired_ns / 3600e9), at_most=0)
        busiest = ("query", SESSION, "--by", "command", "--sort", "cpu-clock", "--top", "10")
        bench.figure("the ten busiest commands of the week", median_of(lambda: seconds_for(daemon, 10, *busiest)), "s",
                     at_most=1)

        started = time.monotonic()
        rows = json.loads(daemon.run("--json", "query", SESSION, "--by", "process", "--cgroup",
                                     "/system.slice/shop.service",
                                     "--since", "-2d", "-e", "cpu-clock", "--top", 1).stdout)
        if [row["target"] for row in rows] != [RUNAWAY]:
            raise CannotMeasure(f"the query named {rows}, and not {RUNAWAY}")
        bench.figure("naming the runaway among a service's workers, from two days", time.monotonic() - started, "s")
        everywhere = ("query", SESSION, "--by", "process", "--since", "-1d", "-e", "cpu-clock", "--top", "10")
        bench.figure("the ten busiest processes of a day", seconds_for(daemon, 10, *everywhere), "s")
