"""Made-up sessions whose every sample is known, written to a real store for queries to read.

    recording = Recording([column("faults")])
    web = recording.add("cgroup", "/web")
    recording.tick({web: {"faults": 7}})
    recording.write(build, db).rows("--step", "all")
"""

import json
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.daemon import Pmuctl

Json = dict[str, Any]

SECOND = 10**9
DAY = 86400 * SECOND
COLUMN_CPUS_USED, COLUMN_DISKS_USED = 512, 576
QUALITIES = ["exact", "scaled", "partial", "unknown"]


@dataclass(frozen=True)
class Sample:
    value: int
    quality: str = "exact"
    coverage: float = 1


UNKNOWN = Sample(0, "unknown", 0)


def column(name: str, kind: str = "software", **details: Any) -> Json:
    return {"name": name, "kind": kind, "unit": "", "scale": 1.0, "scope": "cpu"} | details


def metric(name: str, expression: str | None, **details: Any) -> Json:
    return {"name": name, "expression": expression, "unit": "", "scope": "cpu"} | details


def midnight(days_ago: int) -> int:
    return (time.time_ns() // DAY - days_ago) * DAY


class Recording:
    """With `only_rollups` it is a standing session whose single intervals have expired. With `interrupted` it never
    stopped, so its last intervals are not packed."""

    def __init__(self, columns: Sequence[Json], metrics: Sequence[Json] = (), *, only_rollups: bool = False,
                 interrupted: bool = False, start_ns: int | None = None) -> None:
        self.only_rollups, self.interrupted = only_rollups, interrupted
        self.start_ns = self.wall_ns = start_ns or midnight(30)
        self.monotonic_ns = SECOND
        self.stretches: list[Json] = []
        self.marks: list[Json] = []
        self.interval_ns: int | None = None
        self.restart(columns, metrics)

    def restart(self, columns: Sequence[Json], metrics: Sequence[Json] = (), aside: bool = False) -> None:
        """Begins a new layout, which has no targets yet."""
        self.columns = {entry["name"]: index for index, entry in enumerate(columns)}
        self.gauges = {entry["name"] for entry in columns if entry.get("gauge")}
        self.targets: list[Json] = []
        self.frames: list[Json] = []
        self.roster: set[int] = set()
        cpus = [{"cpu": cpu, "core": cpu % 2, "die": 0, "socket": cpu // 2, "node": cpu // 2} for cpu in range(4)]
        machine = {"hostname": "made-up", "kernel": "6.1", "model": "Made up", "cpuid": "unknown", "virtual": False,
                   "sockets": 2, "nodes": 2, "cores": 4, "smt": False, "cpus": cpus, "pmus": [],
                   "tunables": {"mux_interval_ms": {}}}
        layout = {"interval_ns": SECOND, "boot_id": "boot", "machine": machine,
                  "columns": columns, "metrics": metrics, "aside": aside}
        self.stretches.append({"layout": layout, "targets": self.targets, "frames": self.frames})

    def add(self, kind: str, name: str, columns: Iterable[str] | None = None, **details: Any) -> int:
        """Adds a target to the roster. By default it has every column."""
        indexes = [self.columns[name] for name in (self.columns if columns is None else columns)]
        self.targets.append({"kind": kind, "name": name, "columns": indexes} | details)
        self.roster.add(len(self.targets) - 1)
        return len(self.targets) - 1

    def add_cpus(self, columns: Iterable[str], sockets: int = 2, cores: int = 2, threads: int = 2) -> list[int]:
        return [self.add("cpu", str(cpu), columns, cpu=cpu, core=cpu // threads % cores,
                         socket=cpu // threads // cores, node=cpu // threads // cores)
                for cpu in range(sockets * cores * threads)]

    def tick(self, values: Mapping[int, Mapping[str, int | Sample]] | None = None, *, length_ns: int = SECOND,
             phase: str | None = None, repeat: int = 0, ran_on: Mapping[int, Iterable[int]] | None = None,
             disks: Mapping[int, Iterable[int]] | None = None) -> None:
        """`ran_on` has the CPUs, below 63, that each cgroup used, and `disks` indexes into the machine's list."""
        masks = {(target, number): sum(1 << bit for bit in bits)
                 for number, used in ((COLUMN_CPUS_USED, ran_on), (COLUMN_DISKS_USED, disks))
                 for target, bits in (used or {}).items()}
        samples = [[*series, 0, 10**6, mask, mask] for series, mask in masks.items()]
        for target, named in (values or {}).items():
            for name, given in named.items():
                sample = given if isinstance(given, Sample) else Sample(given)
                if sample != Sample(0) or name in self.gauges:
                    samples.append([target, self.columns[name], QUALITIES.index(sample.quality),
                                    round(sample.coverage * 1e6), int(sample.value * sample.coverage)
                                    if sample.coverage < 1 else sample.value, sample.value])
        self.wall_ns += length_ns
        self.monotonic_ns += length_ns
        self.frames.append({"wall_ns": self.wall_ns, "monotonic_ns": self.monotonic_ns, "length_ns": length_ns,
                            "phase": phase, "repeat": repeat, "roster": sorted(self.roster),
                            "samples": sorted(samples)})

    def mark(self, text: str) -> None:
        self.marks.append({"wall_ns": self.wall_ns, "text": text})

    def oom_kill(self, cgroup: str, command: str, pid: int) -> None:
        self.marks.append({"wall_ns": self.wall_ns,
                           "oom_kill": {"cgroup": cgroup, "command": command, "pid": pid, "uid": 0},
                           "text": f"{command} (pid {pid}) in {cgroup} was killed for lack of memory"})

    def at(self, seconds: float) -> str:
        """A time after the start, as --since and --until take it."""
        return f"@{self.start_ns / SECOND + seconds:.3f}"

    def write(self, build: Path, db: Path) -> Pmuctl:
        kinds = {target["kind"] for stretch in self.stretches for target in stretch["targets"]}
        spec = {"system": "cpu" in kinds, "all_cgroups": "cgroup" in kinds, "processes": "command" in kinds}
        session = {"name": "system" if self.only_rollups else "made-up", "standing": self.only_rollups,
                   "started_ns": self.start_ns, "ended_ns": self.wall_ns, "stretches": self.stretches,
                   "marks": self.marks, "spec": spec, "interrupted": self.interrupted, "interval_ns": self.interval_ns}
        subprocess.run([build / "tests/tools/write_session", db], input=json.dumps(session), text=True, check=True)
        return Pmuctl(build / "pmuctl", "--db", db)
