"""What watching the standard fleet adds to a context switch.

Two processes pass a byte back and forth on one CPU. Each figure is the median of 45 runs in five rounds."""

import statistics
import subprocess
import time
from contextlib import nullcontext
from functools import partial

from bench.fleet import Fleet, Watch, perf_stat, pmud, running_fleet, shipped
from bench.harness import Bench

TURNS = 20_000
SAMPLES = 9
ROUNDS = 5
# The kernel keeps perf's scheduler hooks on for a second after the last event of a cgroup closes.
HOOKS_LINGER_S = 1.5

BETWEEN, WITHIN = "between two cgroups", "within one cgroup"
PAIRS = {BETWEEN: (-1, -2), WITHIN: (-1, -1)}
UNWATCHED, PERF_STAT, BPF = "unwatched", "perf stat", "pmud, BPF"
SHIPPED, EIGHT = "the shipped session", "eight shipped sessions"
WATCHES: dict[str, Watch] = {
    UNWATCHED: lambda fleet: nullcontext(),
    SHIPPED: shipped,
    EIGHT: partial(shipped, sessions=8),
    BPF: partial(pmud, backend="bpf", psi=False),
    "pmud, perf": partial(pmud, backend="perf", psi=False),
    PERF_STAT: perf_stat,
}


def turn_ns(fleet: Fleet, watch: Watch) -> dict[str, list[float]]:
    def bounce(first: int, second: int) -> float:
        pair = fleet.cgroups[first].directory, fleet.cgroups[second].directory
        return float(subprocess.check_output([fleet.bench.tool("pingpong"), *pair, str(TURNS)]))

    with watch(fleet):
        return {pair: [bounce(*cgroups) for _ in range(SAMPLES)] for pair, cgroups in PAIRS.items()}


def one_round(fleet: Fleet) -> dict[str, dict[str, list[float]]]:
    time.sleep(HOOKS_LINGER_S)
    return {name: turn_ns(fleet, watch) for name, watch in WATCHES.items()}


def run(bench: Bench) -> None:
    with running_fleet(bench) as fleet:
        rounds = [one_round(fleet) for _ in range(ROUNDS)]

    for pair in PAIRS:
        medians = {name: statistics.median(ns for times in rounds for ns in times[name][pair]) for name in WATCHES}
        added = {name: ns - medians[UNWATCHED] for name, ns in medians.items() if name != UNWATCHED}
        bench.figure(f"a turn {pair}, unwatched", medians[UNWATCHED], "ns")
        for name, added_ns in added.items():
            bench.figure(f"added {pair} by {name}", added_ns, "ns")
        if pair == BETWEEN:
            for name, baseline, at_most in [(BPF, PERF_STAT, 0.5), (SHIPPED, PERF_STAT, 0.15), (EIGHT, SHIPPED, 1.3)]:
                bench.figure(f"{name}, over {baseline}", added[name] / added[baseline], "x", at_most=at_most)
