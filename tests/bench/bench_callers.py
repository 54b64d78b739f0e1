"""Default profiles of Debian's own programs, beside perf record --call-graph dwarf and Go's pprof.

Each figure is the widest gap in TOTAL among the functions that have 5% or more. Stripped functions are compared with a
perf that copies 32 KiB of stack, and named functions also with perf's default."""

import bisect
import functools
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from bench.harness import Bench, CannotMeasure
from support.daemon import Daemon
from support.waiting import wait_for

MIN_COMPARED_PERCENT = 5
TOP = 20
# What the names of each package's files have in them.
PACKAGES = {"sqlite3": "sqlite3", "xz": "(?:xz|lzma)", "redis": "redis"}
QUERY = """CREATE TABLE t(a, b);
    WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c WHERE x < 2000000)
    INSERT INTO t SELECT x, hex(randomblob(12)) FROM c;
    CREATE INDEX i ON t(b); SELECT sum(length(b)) FROM t GROUP BY a % 3"""


@functools.cache
def function_starts(module: str) -> list[int]:
    frames = subprocess.run(["readelf", "--debug-dump=frames", module], capture_output=True, text=True).stdout
    return sorted(int(start, 16) for start in re.findall(r" FDE .* pc=(\w+)", frames))


def name_as_pmud_does(address: str, symbol: str, module: str) -> str:
    """In Debian's binaries, an offset in the file is the address too."""
    if symbol != "[unknown]":
        return symbol.split("@")[0]
    starts = function_starts(module)
    return f"{Path(module).name}+{starts[bisect.bisect(starts, int(address, 16)) - 1]:#x}"


def perf_totals(data: Path, package: str) -> dict[str, float]:
    """Of the package's own functions, since perf chooses other aliases for libc's."""
    script = subprocess.run(["perf", "script", "-i", data, "--no-inline", "-F", "period,ip,sym,dso"], check=True,
                            capture_output=True, text=True).stdout
    totals: Counter[str] = Counter()
    whole = 0
    for sample in script.strip().split("\n\n"):
        period = int(sample.split()[0])
        whole += period
        frames = re.findall(rf"^\s+(\w+) (\S+) \((\S*/[^/\s]*{package}[^/\s]*)\)$", sample, re.MULTILINE)
        totals.update(dict.fromkeys({name_as_pmud_does(*frame) for frame in frames}, period))
    return {name: 100 * weight / whole for name, weight in totals.items()}


def pprof_percentages(export: Path) -> dict[str, tuple[float, float]]:
    report = subprocess.run(["go", "tool", "pprof", "-top", "-nodefraction=0", "-nodecount=0", export], check=True,
                            capture_output=True, text=True).stdout
    rows = re.findall(r"^ *\S+ +(\S+)% +\S+% +\S+ +(\S+)% +(.+)$", report.split("cum%\n")[1], re.MULTILINE)
    return {name: (float(flat), float(cumulative)) for flat, cumulative, name in rows}


def run_load(bench: Bench, name: str, profiler: list[str]) -> None:
    socket = bench.scratch / "redis.sock"
    commands = {"sqlite3": ["sqlite3", ":memory:", QUERY], "xz": ["xz", "-T1", "-c", str(shutil.which("perf"))],
                "redis": ["redis-server", "--port", "0", "--unixsocket", str(socket), "--save", ""]}
    with subprocess.Popen([*profiler, "--", *commands[name]], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        if name != "redis":
            return
        wait_for(socket.exists, "redis-server")
        try:
            subprocess.run(["redis-benchmark", "-s", socket, "-t", "set,get,lpush,zadd", "-r", "100000",
                            "-n", "1500000", "-P", "16", "-q"], check=True, capture_output=True)
        finally:
            subprocess.run(["redis-cli", "-s", socket, "shutdown", "nosave"], check=True)


def compare_with_perf(bench: Bench, name: str, ours: dict[str, float], call_graph: str) -> None:
    """perf's default of 8 KiB cuts off the outer functions of sqlite3's shell, which have no names."""
    data = bench.scratch / "perf.data"
    run_load(bench, name, ["perf", "record", "-q", "-N", "--no-bpf-event", "-F", "999", "-m", "1024", "--call-graph",
                           call_graph, "-o", str(data)])
    theirs = perf_totals(data, PACKAGES[name])
    data.unlink()
    gaps = {function: abs(ours.get(function, 0) - theirs.get(function, 0)) for function in {*ours, *theirs}
            if max(ours.get(function, 0), theirs.get(function, 0)) >= MIN_COMPARED_PERCENT
            and ("+0x" not in function or call_graph != "dwarf")}
    widest = max(gaps, key=gaps.__getitem__)
    bench.figure(f"{name}: perf's {call_graph}, widest gap of {len(gaps)} ({widest[-24:]})", gaps[widest], "points",
                 at_most=3)


def compare(bench: Bench, daemon: Daemon, name: str) -> None:
    run_load(bench, name, [*daemon.command, "record", "--name", name])
    rows = daemon.json("profile", name)["sources"][0]["rows"]
    ours = {row["function"]: row["total_percent"] for row in rows
            if re.search(PACKAGES[name], Path(row["module"] or "").name)}
    for call_graph in "dwarf", "dwarf,32768":
        compare_with_perf(bench, name, ours, call_graph)

    export = bench.scratch / f"{name}.pb.gz"
    daemon.run("export", "pprof", name, "-o", export)
    read = pprof_percentages(export)
    gap = max(abs(read[row["function"]][side] - row[share])
              for row in rows[:TOP] for side, share in enumerate(("self_percent", "total_percent")))
    bench.figure(f"{name}: pprof, which rounds, widest gap in the top {TOP}", gap, "points", at_most=0.05)


def run(bench: Bench) -> None:
    for program in "perf", "go", "sqlite3", "xz", "redis-server", "redis-benchmark":
        if not shutil.which(program):
            raise CannotMeasure(f"{program} is not installed")
    daemon = Daemon(bench.build, bench.scratch)
    try:
        for name in PACKAGES:
            compare(bench, daemon, name)
    finally:
        daemon.terminate()
