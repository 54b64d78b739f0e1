"""How often a command differs from itself beside a load that drifts: by compare, by run and diff, and by hyperfine.

The command and the load are those of bench_compare.py. Each tool gets 2 s or 25 runs a side. The 100 verdicts of
compare are those that diff gives on its stored rounds."""

import json
import subprocess
from collections.abc import Callable

from bench.bench_compare import Finding, hyperfine, loaded_machine
from bench.harness import Bench
from support.daemon import Daemon

SELF_COMPARISONS = 100
# Each tool gets about this long for one.
BUDGET, RUNS = "2s", 25


def finding_of(daemon: Daemon, *arguments: str) -> Finding:
    result = daemon.run("--json", *arguments, status=None)
    return Finding(json.loads(result.stdout)["outcome"] == "changed", result.returncode)


def run_and_diff(daemon: Daemon, commands: list[str], limit: str) -> Finding:
    for name, command in zip("ab", commands):
        subprocess.run([*daemon.command, "run", "--name", name, "--replace", "--warmup", "1", "-r", str(RUNS), "--",
                        *command.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return finding_of(daemon, "diff", "a", "b", limit)


def compare_with_itself(bench: Bench, daemon: Daemon, command: str) -> None:
    same, limit = [command, command], "--fail-above=wall-clock=2%"
    tools: dict[str, Callable[[], Finding]] = {
        "compare": lambda: finding_of(daemon, "compare", "--budget", BUDGET, limit, *same),
        "run and diff": lambda: run_and_diff(daemon, same, limit),
        "hyperfine": lambda: hyperfine(same, bench.scratch, "--runs", str(RUNS))}
    for tool, compare in tools.items():
        found = [compare() for _ in range(SELF_COMPARISONS)]
        ours, statuses = tool != "hyperfine", [finding.status for finding in found]
        bench.figure(f"{tool}: false changes in {SELF_COMPARISONS}", sum(finding.changed for finding in found),
                     at_most=8 if ours else None)
        bench.figure("  2% gates on wall-clock that failed", statuses.count(4), at_most=2 if ours else None)
        bench.figure("  and that could not tell", statuses.count(3))


def run(bench: Bench) -> None:
    with loaded_machine(bench) as (daemon, commands):
        compare_with_itself(bench, daemon, commands[0])
