"""How often compare and hyperfine find a true 5% beside a load that drifts.

The command is 25 ms of gzip, beside three processes whose use of the CPUs wanders. One side gets 5% more work, and both
tools have their default settings. hyperfine gives no verdict, so Welch's test is applied to its times."""

import contextlib
import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.harness import Bench, CannotMeasure
from support.daemon import Daemon

TRIES = 20
INPUT_BYTES = 400_000

# Copies memory for a share of each 50 ms, and that share wanders between none and all within some seconds.
DRIFTING = """
import os, random, sys, time
rng, block, share = random.Random(sys.argv[1]), bytearray(4 << 20), 0.5
parent = os.getppid()
while os.getppid() == parent:
    share = min(1, max(0, share + rng.gauss(0, 0.07)))
    end = time.monotonic() + 0.05 * share
    while time.monotonic() < end:
        bytes(block)
    time.sleep(0.05 * (1 - share))
"""


class Finding(NamedTuple):
    changed: bool
    status: int


@contextlib.contextmanager
def drifting_load() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for seed in range(len(os.sched_getaffinity(0)) + 1):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", DRIFTING, str(seed)]))
            stack.callback(process.kill)
        yield


def gzip_command(path: Path, size: int) -> str:
    """Its input is the same kind of text throughout, so its work follows the size."""
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(2000)]
    path.write_text(" ".join(rng.choices(words, k=size // 4))[:size])
    return f"gzip -c {path}"


def hyperfine(commands: list[str], folder: Path, *options: str) -> Finding:
    """It gives no verdict. This is Welch's test of its times, which its authors suggest, and diff's rule for a gate."""
    subprocess.run(["hyperfine", "-N", "--warmup", "1", *options, "--export-json", folder / "times.json", *commands],
                   capture_output=True, check=True)
    a, b = (result["times"] for result in json.loads((folder / "times.json").read_text())["results"])
    change = statistics.mean(b) / statistics.mean(a) - 1
    margin = 2.01 * math.sqrt(sum(statistics.variance(times) / len(times) for times in (a, b))) / statistics.mean(a)
    return Finding(abs(change) > margin, 4 if change > max(margin, 0.02) else 0 if change + margin <= 0.02 else 3)


def find_true_change(bench: Bench, daemon: Daemon, commands: list[str]) -> None:
    found, seconds, changes = 0, [], []
    for _ in range(TRIES):
        started = time.monotonic()
        result = daemon.run("--json", "compare", "--fail-above=task-clock=2%", *commands, status=None)
        seconds.append(time.monotonic() - started)
        found += result.returncode == 4 and seconds[-1] <= 30
        changes += [row["change_percent"] for row in json.loads(result.stdout)["changes"]
                    if row["name"].startswith("task-clock")]
    bench.figure(f"compare: a true 5% failed its 2% gate within 30 s, of {TRIES}", found, at_least=TRIES - 1)
    bench.figure("  median estimate", statistics.median(changes), "%")
    bench.figure("  median time", statistics.median(seconds), "s")
    bench.figure("  longest time", max(seconds), "s")
    by_hyperfine = sum(hyperfine(commands, bench.scratch).status == 4 for _ in range(TRIES))
    bench.figure(f"hyperfine: the same, of {TRIES}", by_hyperfine)


@contextlib.contextmanager
def loaded_machine(bench: Bench) -> Iterator[tuple[Daemon, list[str]]]:
    """A pmud, and two commands, of which the second takes 5% more CPU time."""
    if not shutil.which("hyperfine"):
        raise CannotMeasure("this needs hyperfine")
    with tempfile.TemporaryDirectory() as folder, drifting_load():
        # A twenty-fifth of gzip's time goes on starting, so 5.2% more input is 5% more time.
        commands = [gzip_command(Path(folder) / "a", INPUT_BYTES),
                    gzip_command(Path(folder) / "b", INPUT_BYTES * 1052 // 1000)]
        daemon = Daemon(bench.build, Path(folder), db=bench.scratch / "compare.db")
        try:
            yield daemon, commands
        finally:
            daemon.terminate()


def run(bench: Bench) -> None:
    with loaded_machine(bench) as (daemon, commands):
        find_true_change(bench, daemon, commands)
