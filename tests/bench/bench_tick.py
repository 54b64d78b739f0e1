"""CPU a tick, memory and descriptors on the standard fleet: 500 cgroups, 20 busy, six events every 200 ms.

CPU time is that of the whole process, storing included. Each figure is the median of three windows of 3 s, which the
watchers take in turns. One further run of 60 s checks that the store's packing does not raise it. floor.c is the
floor."""

import statistics
import time
from dataclasses import astuple, dataclass
from functools import partial

from bench.fleet import CGROUPS, Fleet, Watch, floor, perf_stat, pmud, running_fleet
from bench.harness import REPEATS, Bench

# The first holds the store's commits and the evenly paced sweep of idle cgroups' pressure. The second also holds what
# the store does once a minute.
WINDOW_S, LONG_WINDOW_S = 3, 60
SETTLE_S = 0.5
LARGE_FLEET = 10 * CGROUPS

FLOOR, FLOOR_PSI, PERF_STAT = "floor", "floor with PSI", "perf stat"
PERF, PERF_PSI, BPF, BPF_PSI = "pmud, perf", "pmud, perf with PSI", "pmud, BPF", "pmud, BPF with PSI"
WATCHES: dict[str, Watch] = {
    PERF_STAT: perf_stat,
    FLOOR: partial(floor, psi=False),
    PERF: partial(pmud, backend="perf", psi=False),
    BPF: partial(pmud, backend="bpf", psi=False),
    FLOOR_PSI: partial(floor, psi=True),
    PERF_PSI: partial(pmud, backend="perf", psi=True),
    BPF_PSI: partial(pmud, backend="bpf", psi=True),
}


@dataclass
class Cost:
    tick_ms: float
    memory_mb: float
    descriptors: float


def measure(fleet: Fleet, watch: Watch, window_s: float = WINDOW_S) -> Cost:
    with watch(fleet) as watcher:
        time.sleep(SETTLE_S)
        cpu_ms, ticks = watcher.cpu_ms(), watcher.ticks()
        time.sleep(window_s)
        tick_ms = (watcher.cpu_ms() - cpu_ms) / (watcher.ticks() - ticks)
        return Cost(tick_ms, watcher.peak_memory_mb(), watcher.descriptors())


def median_cost(costs: list[Cost]) -> Cost:
    return Cost(*(statistics.median(figures) for figures in zip(*map(astuple, costs))))


def median_costs(bench: Bench, size: int, names: list[str]) -> dict[str, Cost]:
    """They take turns, so that a slow spell of the machine does not fall on one of them alone."""
    with running_fleet(bench, size) as fleet:
        rounds = [{name: measure(fleet, WATCHES[name]) for name in names} for _ in range(REPEATS)]
    return {name: median_cost([costs[name] for costs in rounds]) for name in names}


def run(bench: Bench) -> None:
    costs = median_costs(bench, CGROUPS, list(WATCHES))
    for name, cost in costs.items():
        bench.figure(f"{name}: CPU a tick", cost.tick_ms, "ms")
    for name, baseline, at_most in [(PERF, FLOOR, 1.5), (PERF_PSI, FLOOR_PSI, 1.5),
                                    (BPF, PERF_STAT, 0.01), (BPF_PSI, FLOOR_PSI, 0.5)]:
        bench.figure(f"{name}, over {baseline}", costs[name].tick_ms / costs[baseline].tick_ms, "x", at_most=at_most)
    for name in [PERF_STAT, PERF, PERF_PSI, BPF, BPF_PSI]:
        bench.figure(f"{name}: peak memory", costs[name].memory_mb, "MB", at_most=None if name == PERF_STAT else 16)
    for name in [PERF_STAT, PERF, PERF_PSI, BPF, BPF_PSI]:
        bench.figure(f"{name}: descriptors", costs[name].descriptors)

    with running_fleet(bench) as fleet:
        lasting = measure(fleet, WATCHES[BPF], LONG_WINDOW_S)
    title = f"{BPF}, one run of {LONG_WINDOW_S} s"
    bench.figure(f"{title}: CPU a tick", lasting.tick_ms, "ms")
    bench.figure(f"{title}, over {PERF_STAT}", lasting.tick_ms / costs[PERF_STAT].tick_ms, "x", at_most=0.01)
    bench.figure(f"{title}: peak memory", lasting.memory_mb, "MB", at_most=16)

    for name, large in median_costs(bench, LARGE_FLEET, [BPF, BPF_PSI]).items():
        small, title = costs[name], f"{name}, {LARGE_FLEET:,} cgroups"
        bench.figure(f"{title}: CPU a tick", large.tick_ms, "ms")
        bench.figure(f"{title}: CPU over that of {CGROUPS}", large.tick_ms / small.tick_ms, "x", at_most=10)
        bench.figure(f"{title}: memory over that of {CGROUPS}", large.memory_mb / small.memory_mb, "x", at_most=10)
        bench.figure(f"{title}: more descriptors", large.descriptors - small.descriptors,
                     at_most=0 if name == BPF else None)
