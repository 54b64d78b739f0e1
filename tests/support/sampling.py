"""Programs to profile, and profiles as ReadProfile gives them."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.daemon import Argument, Daemon, Pmuctl, read_reply

HOTSPOTS = Path(__file__).resolve().parent.parent / "tools/hotspots.c"
FRAME_POINTERS = "-fno-omit-frame-pointer"


def compile_hotspots(path: Path, *flags: str, compiler: str = "gcc") -> Path:
    subprocess.run([compiler, "-O2", "-g", *flags, HOTSPOTS, "-o", path], check=True)
    return path


def compile_stacks(path: Path, *flags: str) -> Path:
    subprocess.run(["gcc", "-O2", "-g", "-pthread", *flags, HOTSPOTS.with_name("stacks.c"), "-o", path], check=True)
    return path


def rows_of(pmuctl: Pmuctl, *arguments: Argument) -> dict[str, Any]:
    """The rows of the one source that `pmuctl profile` gives, by function. Of two with one name, the hotter."""
    (source,) = pmuctl.json("profile", *arguments)["sources"]
    return {row["function"]: row for row in reversed(source["rows"])}


@dataclass
class Sample:
    frames: list[dict[str, Any]]  # Outermost first.
    thread: dict[str, Any]
    weight: int
    count: int
    monotonic_ns: int | None

    @property
    def functions(self) -> list[str]:
        return [frame["function"] for frame in self.frames]


@dataclass
class State:
    thread: dict[str, Any]
    letter: str
    monotonic_ns: int
    length_ns: int
    cpu: int


@dataclass
class Profile:
    samples: list[Sample] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    sources: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def percent(self, wanted: Callable[[Sample], Any]) -> float:
        assert self.samples, "the profile is empty"
        return 100 * sum(s.weight for s in self.samples if wanted(s)) / sum(s.weight for s in self.samples)

    def percent_in(self, *calls: str) -> float:
        """Of the samples whose stack has these functions, each calling the next."""
        return self.percent(lambda sample: f";{';'.join(calls)};" in f";{';'.join(sample.functions)};")

    def time_by_state(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for state in self.states:
            totals[state.letter] += state.length_ns
        return totals


def read_profile(daemon: Daemon, session: str, **selection: Any) -> Profile:
    """Raises LookupError with pmud's sentence if it refuses."""
    profile = Profile()
    frames: list[Any] = []
    stacks: list[Any] = []
    threads: list[Any] = []
    with daemon.connect() as connection:
        call = {"method": "io.pmud.ReadProfile", "more": True, "parameters": {"session": session, **selection}}
        connection.sendall(json.dumps(call).encode() + b"\0")
        while True:
            message = read_reply(connection)
            reply = message["parameters"]
            if "error" in message:
                raise LookupError(reply["message"])
            frames += reply["frames"]
            stacks += reply["stacks"]
            threads += reply["threads"]
            rows, states = reply["samples"], reply["states"]
            times = rows.get("monotonic_ns", [None] * len(rows["stack"]))
            columns = [rows[key] for key in ("stack", "thread", "weight", "count")]
            for stack, thread, *rest in zip(*columns, times, strict=True):
                profile.samples.append(Sample([frames[index] for index in stacks[stack]], threads[thread], *rest))
            for thread, *rest in zip(*(states[key] for key in ("thread", "state", "monotonic_ns", "length_ns", "cpu")),
                                     strict=True):
                profile.states.append(State(threads[thread], *rest))
            if not message.get("continues"):
                profile.sources, profile.notes = reply["sources"], reply["notes"]
                return profile


def perf_percentages(data: Path) -> dict[str, float]:
    """Each function's own share, from perf report."""
    report = subprocess.run(["perf", "report", "-i", data, "--stdio", "--no-children", "-g", "none", "--sort", "sym"],
                            check=True, capture_output=True, text=True).stdout
    return {name: float(share) for share, name in re.findall(r"^ *([\d.]+)% +\[.\] (\S+)", report, re.MULTILINE)}
