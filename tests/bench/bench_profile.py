"""What a profile at 99 Hz costs the program and the disk, beside perf record, and a standing one's memory.

A slowdown is the median of 75 pairs of runs of 0.3 s. Sizes are of one run of 8 s that both tools record. The standing
profile's memory is its peak in each of four rounds of 250 new binaries, whose stacks never repeat."""

import os
import platform
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from mmap import PAGESIZE
from pathlib import Path

from bench.harness import Bench, CannotMeasure
from support.daemon import Daemon
from support.sampling import FRAME_POINTERS, compile_hotspots, compile_stacks

FREQUENCY = "99"
PAIRS = 75
SHORT_RUN_S, LONG_RUN_S = 0.3, 8
STANDING_PARTS, PROCESSES_A_PART = 4, 250


def profile_bytes(daemon: Daemon, copy: Path) -> int:
    """The pages that profiles take in a backup, indexes and all, beyond those of the empty tables."""
    def compact_size() -> int:
        db.execute("VACUUM")
        return int(db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0])

    daemon.run("backup", copy)
    with closing(sqlite3.connect(copy, isolation_level=None)) as db:
        with_profile = compact_size()
        db.executescript("DELETE FROM profile_blocks; DELETE FROM profile_segments")
        return with_profile - compact_size()


def measure(bench: Bench, call_graph: str, program: Path) -> None:
    folder = bench.scratch / call_graph
    folder.mkdir()
    options = ["-F", FREQUENCY, "--call-graph", call_graph]
    rounds_a_second = 500e9 / int(subprocess.check_output([program, "work", "500"]))
    short, long = ([str(program), "work", str(int(rounds_a_second * seconds))] for seconds in (SHORT_RUN_S, LONG_RUN_S))

    daemon = Daemon(bench.build, folder)
    try:
        # The same run: perf starts a shell, which has pmud attach to it and then becomes the program.
        data = folder / "perf.data"
        attach = shlex.join([*daemon.command, "start", "--name", "long", "--profile", *options])
        subprocess.run(["perf", "record", "-q", "-N", "--no-bpf-event", *options, "-o", data, "--", "sh", "-c",
                        f"{attach} --pid $$ && exec {shlex.join(long)}"], check=True, capture_output=True)
        daemon.wait_stopped("long")
        ours, theirs = profile_bytes(daemon, folder / "copy.db"), data.stat().st_size

        ratios = [int(daemon.run("record", *options, "--", *short).stdout) / int(subprocess.check_output(short))
                  for _ in range(PAIRS)]
    finally:
        daemon.terminate()
    bench.slowdown(f"{call_graph}: the program", ratios, at_most=2)
    bench.figure(f"{call_graph}: the stored profile of {LONG_RUN_S} s", ours, "B")
    bench.figure(f"{call_graph}: perf record's file of the same run", theirs, "B")
    bench.figure(f"{call_graph}: the one over the other", ours / theirs, at_most=0.1)


def resident_bytes(daemon: Daemon) -> int:
    """With pmud-symbols."""
    lists = Path(f"/proc/{daemon.pid}/task").glob("*/children")
    children = [child for path in lists for child in path.read_text().split()]
    return sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in (daemon.pid, *children)) * PAGESIZE


def measure_standing(bench: Bench, program: Path, name: str, target: str) -> None:
    """The worst case: each process is a new binary, some generate code, and no stack comes twice."""
    folder = bench.scratch / name
    folder.mkdir()
    config = f"[session always]\n{target}\nprofile = yes\nfrequency = 999\n"
    daemon = Daemon(bench.build, folder, config=config)
    peaks = [0] * STANDING_PARTS
    try:
        for number in range(STANDING_PARTS * PROCESSES_A_PART):
            part = number // PROCESSES_A_PART
            copy = Path(shutil.copy(program, folder / "copy"))
            generates = number % 10 == 0 and platform.machine() == "x86_64"
            subprocess.run([copy, "maze=50", *(["jit=0"] if generates else [])], check=True)
            copy.unlink()
            peaks[part] = max(peaks[part], resident_bytes(daemon))
        source = daemon.json("profile", "always", "--top", 1)["sources"][0]
    finally:
        daemon.terminate()
    bench.figure(f"{name}: samples of {STANDING_PARTS * PROCESSES_A_PART} processes", source["samples"])
    bench.figure(f"{name}: lost", source["lost"])
    for part, peak in enumerate(peaks):
        bench.figure(f"{name}: the peak of memory in part {part + 1} of {STANDING_PARTS}", peak / 2**20, "MiB")
    bench.figure(f"{name}: the last peak over the second", peaks[-1] / peaks[1], at_most=1.05)


def run(bench: Bench) -> None:
    if not shutil.which("perf"):
        raise CannotMeasure("perf is not installed")
    measure(bench, "fp", compile_hotspots(bench.scratch / "with", FRAME_POINTERS))
    measure(bench, "dwarf", compile_hotspots(bench.scratch / "without"))
    program = compile_stacks(bench.scratch / "stacks")
    measure_standing(bench, program, "standing, of a process", f"pid = {os.getpid()}")
    measure_standing(bench, program, "standing, of all cgroups", "all-cgroups = yes")
