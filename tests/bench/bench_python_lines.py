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

# So many samples that chance moves a difference by about a point.
HZ, SECONDS = "1000", "4"


def shares(weights: Mapping[int, float], lines: Mapping[int, str]) -> dict[str, float]:
    whole = sum(weights.get(line, 0) for line in lines)
    return {name: 100 * weights.get(line, 0) / whole for line, name in lines.items()}


def distance(ours: Mapping[str, float], theirs: Mapping[str, float]) -> float:
    return max(abs(ours[name] - theirs[name]) for name in ours)


def by_py_spy(spy: Path, python: pythons.Python, script: Path) -> "collections.Counter[int]":
    """Its samples, by the innermost line of the script."""
    output = python.folder / "spy.txt"
    subprocess.run([spy, "record", "--rate", HZ, "--format", "raw", "--subprocesses", "--output", output, "--",
                    python.program, script, SECONDS], capture_output=True)
    samples: collections.Counter[int] = collections.Counter()
    for stack in output.read_text().splitlines():
        if lines := re.findall(rf"{script.name}:(\d+)\)", stack):
            samples[int(lines[-1])] += int(stack.split()[-1])
    output.unlink()
    return samples


def run(bench: Bench) -> None:
    spy = pythons.installed("py-spy")
    if not spy:
        raise CannotMeasure(f"py-spy {pythons.MISSING}")
    for version in pythons.OLDEST, pythons.NEWEST:
        with served_python(bench, version) as (daemon, python):
            for name, body in PROGRAMS.items():
                script = python.save(TIMING + body)
                lines = {line: mark for mark, line in pythons.marked_lines(TIMING + body).items()}
                took = json.loads(python.run("-m", "pmud", "-F", HZ, script, SECONDS).stdout)
                weights: collections.Counter[int] = collections.Counter()
                for row in pythons.rows_of(daemon, "--lines"):  # A line can be part of several functions.
                    if row["file"] == str(script):
                        weights[row["line"]] += row["self"]
                ours = shares(weights, lines)
                truth = shares({line: took[mark] for line, mark in lines.items()}, lines)
                theirs = shares(by_py_spy(spy / "bin/py-spy", python, script), lines)
                bench.figure(f"{version}, {name}: from the truth", distance(ours, truth), "points", at_most=3)
                bench.figure("  from py-spy", distance(ours, theirs), "points", at_most=3)
                bench.figure("  and py-spy from the truth", distance(theirs, truth), "points")
