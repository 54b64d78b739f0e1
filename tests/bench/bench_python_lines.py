"""How far the shares of Python's lines are from the truth, and from py-spy's.

It runs five programs, with a target of 3 points."""

import collections
import json
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from bench.bench_python import served_python
from bench.harness import Bench, CannotMeasure
from bench.python_splits import PROGRAMS, TIMING
from support import pythons
from support.daemon import Daemon

# So many samples that chance moves a difference by about a point. py-spy stops the program for each one, and at
# 1,000 a second it falls behind and hardly lets it run.
HZ, SECONDS = "1000", "4"
SPY_HZ, SPY_SECONDS = "400", "10"


def shares(weights: Mapping[int, float], lines: Mapping[int, str]) -> dict[str, float]:
    whole = sum(weights.get(line, 0) for line in lines)
    return {name: 100 * weights.get(line, 0) / whole for line, name in lines.items()}


def errors(weights: Mapping[int, float], output: str, lines: Mapping[int, str]) -> dict[str, float]:
    """How far each line's share is from the one that the program measured in that same run."""
    took = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    truth = shares({line: took[mark] for line, mark in lines.items()}, lines)
    return {name: share - truth[name] for name, share in shares(weights, lines).items()}


def by_pmud(daemon: Daemon, python: pythons.Python, script: Path, lines: Mapping[int, str]) -> dict[str, float]:
    output = python.run("-m", "pmud", "-F", HZ, script, SECONDS).stdout
    weights: collections.Counter[int] = collections.Counter()
    for row in pythons.rows_of(daemon, "--lines"):  # A line can be part of several functions.
        if row["file"] == str(script):
            weights[row["line"]] += row["self"]
    return errors(weights, output, lines)


def by_py_spy(spy: Path, python: pythons.Python, script: Path, lines: Mapping[int, str]) -> dict[str, float]:
    stacks = python.folder / "spy.txt"
    children = ["--subprocesses"] if "Pool(" in script.read_text() else []
    output = subprocess.run([spy, "record", "--rate", SPY_HZ, "--format", "raw", *children, "--output", stacks, "--",
                             python.program, script, SPY_SECONDS], capture_output=True, text=True, timeout=120).stdout
    samples: collections.Counter[int] = collections.Counter()
    for stack in stacks.read_text().splitlines():
        if numbers := re.findall(rf"{script.name}:(\d+)\)", stack):
            samples[int(numbers[-1])] += int(stack.split()[-1])
    stacks.unlink()
    return errors(samples, output, lines)


def run(bench: Bench) -> None:
    spy = pythons.installed("py-spy")
    if not spy:
        raise CannotMeasure(f"py-spy {pythons.MISSING}")
    for version in pythons.OLDEST, pythons.NEWEST:
        with served_python(bench, version) as (daemon, python):
            for name, body in PROGRAMS.items():
                script = python.save(TIMING + body)
                lines = {line: mark for mark, line in pythons.marked_lines(TIMING + body).items()}
                ours = by_pmud(daemon, python, script, lines)
                theirs = by_py_spy(spy / "bin/py-spy", python, script, lines)
                bench.figure(f"{version}, {name}: from the truth", max(map(abs, ours.values())), "points", at_most=3)
                # The true split moves from run to run, so each profiler is set against its own run's.
                bench.figure("  from py-spy", max(abs(ours[mark] - theirs[mark]) for mark in ours), "points", at_most=3)
                bench.figure("  and py-spy from the truth", max(map(abs, theirs.values())), "points")
