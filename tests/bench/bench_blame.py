"""How long blame takes over a generated day of the standard fleet."""

import subprocess
import time

from bench.bench_store import SESSION, serving
from bench.harness import Bench, CannotMeasure, median_of
from support.daemon import Daemon

# As in history_waits.h.
VICTIM, CULPRIT = "/fleet/0", "/fleet/19"


def seconds_for(daemon: Daemon, episodes: int, *options: str) -> float:
    started = time.monotonic()
    victims = daemon.json("blame", SESSION, *options)["victims"]
    seconds = time.monotonic() - started
    found = [episode for victim in victims for episode in victim.get("episodes", [victim])
             if (episode["target"], episode["behind"][0]["target"]) == (VICTIM, CULPRIT)]
    if len(found) < episodes:
        raise CannotMeasure(f"blame found {len(found)} of the {episodes} incidents")
    return seconds


def run(bench: Bench) -> None:
    db = bench.scratch / "waits.db"
    subprocess.run([bench.tool("history"), db, "26", "waits"], check=True, stdout=subprocess.DEVNULL)
    with serving(bench, db) as daemon:
        bench.figure("a day", median_of(lambda: seconds_for(daemon, 24, "--window", "1d")), "s", at_most=1)
        bench.figure("a day of one cgroup",
                     median_of(lambda: seconds_for(daemon, 24, "--window", "1d", "--cgroup", VICTIM)), "s", at_most=1)
        bench.figure("three hours, interval by interval",
                     median_of(lambda: seconds_for(daemon, 3, "--window", "3h")), "s")
