"""What profiling costs Python loops, in turns with and without it.

The figure "by the clock" is the median of 201 pairs of 0.05 s. Those are too short to include a sending of samples, so
"evened out" checks five runs of 2.1 s that do include one; see steady_length()."""

import contextlib
import itertools
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Bench, CannotMeasure
from support import pythons
from support.daemon import Daemon

# The loops allocate nothing: the speed of one that does moves by a third with the state of the heap.
TURNS = """
import contextlib, itertools, json, sys, time, pmud
DEPTH = int(sys.argv[1])

def step(x):
    return abs(x + 1) & 127

def work(x=0):
    for _ in itertools.repeat(None, 3000):
        x = step(x)

def loop(depth, seconds):
    if depth:
        return loop(depth - 1, seconds)
    clock = [time.perf_counter()]
    while clock[-1] < clock[0] + seconds:
        work()
        clock.append(time.perf_counter())
    return clock

# Both sides run at one depth, since where a loop's frame lies in memory moves its speed.
def times(seconds, within=contextlib.nullcontext):
    with within():
        return loop(DEPTH, seconds)

def piece(clock):
    return (clock[-1] - clock[0]) / (len(clock) - 1)

# Short enough that the host's speed seldom changes within it.
def short_turn():
    return piece(times(0.05, pmud.profile)) / piece(times(0.05))

# Just long enough to hold one sending of samples.
def long_turn():
    with pmud.phase("long"):
        ours = times(2.1, pmud.profile)
    return ours, times(1)

with pmud.session():
    print(json.dumps([[short_turn() for _ in range(201)], [long_turn() for _ in range(5)]]))
"""
NEIGHBOURS = 10
DEPTHS = [0, 900]


def steady_length(clock: list[float]) -> float:
    """How long a run took, in units of what its pieces typically took at the time. A host's speed swings by a quarter,
    and this leaves that out. It keeps every interruption, with the cache misses that follow."""
    pieces = [end - start for start, end in itertools.pairwise(clock)]
    groups = [pieces[first:first + NEIGHBOURS] for first in range(0, len(pieces), NEIGHBOURS)]
    return sum(pieces) / sum(statistics.median(group) * len(group) for group in groups)


@contextlib.contextmanager
def served_python(bench: Bench, version: str) -> Iterator[tuple[Daemon, pythons.Python]]:
    prefix = pythons.installed(version)
    if not prefix:
        raise CannotMeasure(f"Python {version} {pythons.MISSING}")
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(bench.build, Path(folder), db=bench.scratch / "python.db")
        try:
            environment = pythons.module_environment(bench.build) | {"PMUD_SOCKET": str(daemon.socket)}
            yield daemon, pythons.Python(prefix / "bin/python3", environment, Path(folder))
        finally:
            daemon.terminate()


def run(bench: Bench) -> None:
    for version, depth in itertools.product([pythons.OLDEST, pythons.NEWEST], DEPTHS):
        with served_python(bench, version) as (daemon, python):
            ratios, turns = json.loads(python.run(python.save(TURNS), str(depth)).stdout)
            samples = pythons.python_source(daemon, "--phase", "long")["samples"]
        name = f"{version}, {depth + 5} frames deep"
        # Samples that cost too much become rarer, which would flatter the profiler.
        bench.figure(f"{name}: samples taken", samples / sum(ours[-1] - ours[0] for ours, _ in turns), "/s",
                     at_least=95)
        bench.slowdown(f"{name}: by the clock, it", ratios, at_most=1)
        slowdowns = [100 * (steady_length(ours) / steady_length(alone) - 1) for ours, alone in turns]
        bench.figure(f"{name}: with sending, evened out, it slows by", statistics.median(slowdowns), "%", at_most=1)
