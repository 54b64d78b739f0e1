"""Seeded random sessions: every --by and --step must give what a plain sum of the samples gives."""

import contextlib
import random
import sqlite3
from collections import Counter, defaultdict
from datetime import datetime

import pytest

from support.recording import DAY, SECOND, UNKNOWN, Recording, Sample, column, metric, midnight

EVENTS = ["a", "b", "c"]
PATHS = ["/x", "/x/one", "/x/one/deep", "/x/two", "/x-ray", "/y", "/y/one"]
MILLISECOND = 10**6
STEPS = {None: None, "700ms": 700 * MILLISECOND, "7s": 7 * SECOND, "1m": 60 * SECOND, "90s": 90 * SECOND,
         "5m": 300 * SECOND, "all": None}
FORMS = ["packed", "rollups", "unpacked"]


class RandomSession:
    """CPUs, cgroups and processes that come and go, with restarts, phases, gaps and steps of the clock."""

    def __init__(self, seed, form):
        self.random = random.Random(seed)
        self.recording = Recording(*self.layout(), only_rollups=form == "rollups", interrupted=form == "unpacked")
        # By scope: each sample, with its row's target and its interval.
        self.facts = defaultdict(list)
        self.measured_ns = 0
        self.phase = None
        self.populate()
        for tick in range(240):
            self.change()
            self.tick(huge=tick == 100)

    def layout(self):
        return [column(name) for name in self.random.sample(EVENTS, len(EVENTS))], [metric("ratio", "a / b")]

    def populate(self):
        self.cpus = self.recording.add_cpus(EVENTS)
        self.pids = [self.recording.add("pid", pid) for pid in ("7", "70")]
        self.cgroups = {}
        for path in PATHS:
            self.create(path)

    def create(self, path):
        parent = path.rpartition("/")[0]
        if path not in self.cgroups and (not parent or parent in self.cgroups):
            self.cgroups[path] = self.recording.add("cgroup", path)

    def change(self):
        chance, path = self.random.random(), self.random.choice(PATHS)
        if chance < 0.01:
            self.recording.restart(*self.layout())
            self.populate()
        elif chance < 0.03:
            self.recording.wall_ns += self.random.randrange(-100 * SECOND, 200 * SECOND)
        elif chance < 0.05:
            gap_ns = self.random.randrange(self.random.choice([5, 5000]) * SECOND)
            self.recording.wall_ns += gap_ns
            self.recording.monotonic_ns += gap_ns
        elif chance < 0.1:
            self.phase = self.random.choice([None, "load", "work"])
        elif chance < 0.14:
            self.recording.roster ^= {self.random.choice(self.cpus[1:] + self.pids)}
        elif chance < 0.18:
            for gone in [name for name in self.cgroups if f"{name}/".startswith(f"{path}/")]:
                self.recording.roster.remove(self.cgroups.pop(gone))
        elif chance < 0.4:
            self.create(path)

    def sample(self):
        value = self.random.getrandbits(self.random.choice([3, 20, 48]))
        if self.random.random() < 0.8:
            return self.random.choice([Sample(0), Sample(value)])
        return self.random.choice([Sample(value, "scaled", 0.5), Sample(value, "partial", 0.25), UNKNOWN])

    def rows_of(self, target):
        if target["kind"] == "pid":
            return {"pid": target["name"]}
        if target["kind"] == "cgroup":
            return {"cgroup": target["name"]} | ({"outermost": "all"} if target["name"].count("/") == 1 else {})
        return {"system": "all", "phase": self.phase or "-", "repeat": "-",
                "core": f"{target['socket']}-{target['core']}"} | {
            scope: str(target[scope]) for scope in ("socket", "node", "cpu")}

    def tick(self, huge):
        values = {target: {name: self.sample() for name in EVENTS} for target in sorted(self.recording.roster)}
        if huge:  # Far past what a double holds exactly.
            for target in (self.cpus[0], max(values)):
                values[target]["a"] = Sample(2**62 + 1)
        length_ns = self.random.randrange(SECOND // 10, 2 * SECOND)
        self.recording.tick(values, length_ns=length_ns, phase=self.phase)
        self.measured_ns += length_ns
        for target, samples in values.items():
            for scope, row in self.rows_of(self.recording.targets[target]).items():
                self.facts[scope].append((row, self.recording.wall_ns, length_ns, samples))

    def expected(self, scope, place):
        """The sum and the qualities of each row. `place` gives a row's time from an interval's end and length."""
        sums, qualities = Counter(), defaultdict(set)
        for target, end_ns, length_ns, samples in self.facts[scope]:
            time = place(end_ns, length_ns)
            for name, sample in samples.items():
                sums[time, target, name] += sample.value
                qualities[time, target, name].add(sample.quality)
        return {key: (sums[key], quality_of_sum(qualities[key])) for key in sums}


def quality_of_sum(qualities):
    if len(qualities) == 1:
        return next(iter(qualities))
    return "partial" if qualities & {"partial", "unknown"} else "scaled"


def found(rows, timed):
    """As RandomSession.expected(). After the clock was set back, one step can have several rows."""
    sums, qualities = Counter(), defaultdict(set)
    for row in rows:
        assert (row["value"] == "") == (row["quality"] == "unknown") and float(row["seconds"]) > 0
        if row["name"] in EVENTS:
            key = round(datetime.fromisoformat(row["time"]).timestamp() * 1000) * timed, row["target"], row["name"]
            sums[key] += int(row["value"] or 0)
            qualities[key].add(row["quality"])
    return {key: (sums[key], quality_of_sum(qualities[key])) for key in sums}


def check_ratios(rows, of_tasks):
    for start in range(0, len(rows), len(EVENTS) + 1):
        values = {row["name"]: float(row["value"]) if row["value"] else None
                  for row in rows[start:start + len(EVENTS) + 1]}
        if values["a"] is None or not values["b"]:
            assert values["ratio"] is None
        elif values["ratio"] is None:  # Tasks have none where only one of its inputs was counted for some of the time.
            assert of_tasks and any(row["quality"] == "partial" for row in rows[start:start + len(EVENTS) + 1]
                                    if row["name"] in ("a", "b"))
        else:
            assert abs(values["ratio"] * values["b"] - values["a"]) <= 1e-10 * values["a"]


def check_query(session, rows, scope, step, only_rollups):
    step_ns = STEPS[step]
    # Rollups cannot be split into shorter steps, so those have only their totals in common with the samples.
    timed = step != "all" and (not only_rollups or step in ("1m", "5m"))

    def place(end_ns, length_ns):
        if timed and step_ns:
            end_ns = ((end_ns - length_ns // 2) // step_ns + 1) * step_ns
        return end_ns // MILLISECOND * timed

    assert found(rows, timed) == session.expected(scope, place), (scope, step)
    check_ratios(rows, of_tasks=scope in ("cgroup", "outermost", "pid"))
    if scope in ("system", "phase", "repeat"):
        seconds = sum(float(row["seconds"]) for row in rows if row["name"] == "a")
        assert seconds == pytest.approx(session.measured_ns / SECOND, abs=1e-3)


def check_totals(build, folder, seed, form):
    session = RandomSession(seed, form)
    pmuctl = session.recording.write(build, folder / "pmud.db")
    with contextlib.closing(sqlite3.connect(folder / "pmud.db")) as store:
        batches, full = store.execute("SELECT count(*), (SELECT count(*) FROM full_blocks) FROM batches").fetchone()
    assert bool(batches) == (form == "unpacked") and (form == "unpacked" or bool(full) == (form == "packed"))
    for scope in session.facts:
        by = ["--by", "system", "--cgroup", "*"] if scope == "outermost" else ["--by", scope]
        for step in STEPS:
            rows = pmuctl.rows(*by, *(["--step", step] if step else []))
            check_query(session, rows, scope, step, only_rollups=form == "rollups")


@pytest.mark.parametrize("seed, form", enumerate(FORMS))
def test_totals_are_the_same_for_every_scope_and_step(build, tmp_path, seed, form):
    check_totals(build, tmp_path, seed, form)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3, 9))
def test_totals_of_more_sessions(build, tmp_path, seed):
    check_totals(build, tmp_path, seed, FORMS[seed % len(FORMS)])


def test_a_gauge_is_totalled_over_many_cgroups_and_a_long_time(build, tmp_path):
    """Their times together pass 2^63 ns."""
    recording = Recording([column("memory.current", "cgroup_file", gauge=True, scope="cgroup")], start_ns=midnight(500))
    cgroups = [recording.add("cgroup", f"/{number}") for number in range(400)]
    for _ in range(40):
        recording.tick({cgroup: {"memory.current": 1000} for cgroup in cgroups}, length_ns=10 * DAY)
    row, = recording.write(build, tmp_path / "pmud.db").rows("--by", "system", "--step", "all")
    assert float(row["value"]) == pytest.approx(400 * 1000)
