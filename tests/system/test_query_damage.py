"""A bad block costs only its own time, and every way to read the store says which time that is.

A query gives the rest, and never as exact."""

import contextlib
import datetime
import json
import os
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.daemon import Pmuctl, all_replies
from support.recording import SECOND, Recording, column, metric
from support.sampling import read_profile
from support.views import PYTHON_READER, run_python, scalar
from support.waiting import wait_for

SECONDS = 3 * 3600
NOTE = "are lost to damage in the store"


@dataclass
class Damaged:
    recording: Recording
    db: Path
    pmuctl: Pmuctl
    lost: range  # The numbers of the intervals.

    @property
    def left(self):
        return SECONDS - len(self.lost)


def flip_bit(connection, table, blob, rowid):
    (block,), = connection.execute(f"SELECT {blob} FROM {table} WHERE rowid = ?", (rowid,))
    flipped = block[:-9] + bytes([block[-9] ^ 1]) + block[-8:]
    connection.execute(f"UPDATE {table} SET {blob} = ? WHERE rowid = ?", (flipped, rowid))


@pytest.fixture(scope="module")
def damaged(build, tmp_path_factory):
    """Each second a CPU has 7 faults, /web 5 and /db 2. The second chunk has a flipped bit in both of its blocks.
    /web waits for a CPU in the last ten minutes."""
    recording = Recording([column("page-faults"), column("cpu-clock", unit="ns"),
                           column("psi.cpu.some", "pressure", unit="us", scope="system")],
                          [metric("fault_rate", r"page\-faults / duration_time")])
    cpu, = recording.add_cpus(None, sockets=1, cores=1, threads=1)
    web, db = recording.add("cgroup", "/web"), recording.add("cgroup", "/db")
    for second in range(SECONDS):
        stalls = {web: 400_000 * (second >= SECONDS - 600)}
        recording.tick({target: {"page-faults": count, "cpu-clock": count * 10**8,
                                 "psi.cpu.some": stalls.get(target, 0)}
                        for target, count in ((cpu, 7), (web, 5), (db, 2))}, ran_on={web: [0]}, phase="serving")
    path = tmp_path_factory.mktemp("damaged") / "pmud.db"
    pmuctl = recording.write(build, path)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        position, first_ns, last_ns = connection.execute(
            "SELECT position, first_ns, last_ns FROM chunks ORDER BY position LIMIT 1 OFFSET 1").fetchone()
        for table in ("full_blocks", "rollup_blocks"):
            flip_bit(connection, table, "block", position)
    lost = range((first_ns - recording.start_ns) // SECOND, (last_ns - recording.start_ns) // SECOND + 1)
    assert 0 < lost.start < lost.stop < SECONDS
    return Damaged(recording, path, pmuctl, lost)


def pick(rows):
    return [(row["target"], float(row["value"]), row["quality"]) for row in rows]


def end_of(damaged, row):
    return round(datetime.datetime.fromisoformat(row["time"]).timestamp() - damaged.recording.start_ns / SECOND)


@pytest.mark.parametrize("selection, rates", [
    ([], {"all": 7}), (["--by", "cpu"], {"0": 7}), (["--by", "phase"], {"serving": 7}),
    (["--by", "cgroup"], {"/db": 2, "/web": 5}), (["--cgroup", "/db"], {"/db": 2}),
    (["--by", "cgroup", "--top", 1], {"/web": 5})])
def test_a_sum_over_the_lost_time_has_the_rest_and_is_partial(damaged, selection, rates):
    rows = damaged.pmuctl.rows("--step", "all", "-e", "page-faults", "-M", "fault_rate", *selection)
    assert pick(rows) == [(target, value, "partial") for target, rate in rates.items()
                          for value in (rate * damaged.left, rate)]
    assert {float(row["seconds"]) for row in rows} == {damaged.left}


@pytest.mark.parametrize("selection", [[], ["--cgroup", "/web"]])
@pytest.mark.parametrize("step", [1, 7, 60, 420, 86400])
def test_just_the_steps_that_lack_intervals_are_partial(damaged, step, selection):
    offset = damaged.recording.start_ns // SECOND % step
    steps = {}
    for second in range(SECONDS):
        steps.setdefault((second + offset) // step * step + step - offset, []).append(second not in damaged.lost)
    expected = [(end, sum(sound), "exact" if all(sound) else "partial") for end, sound in steps.items() if any(sound)]
    rows = damaged.pmuctl.rows("--step", f"{step}s", "-e", "page-faults", *selection)
    assert [(end_of(damaged, row), float(row["seconds"]), row["quality"]) for row in rows] == expected


def test_a_range_beside_the_damage_is_whole_and_one_within_it_says_why_it_is_empty(damaged):
    at, lost = damaged.recording.at, damaged.lost
    before = damaged.pmuctl.run("export", "csv", "--step", "all", "-e", "page-faults", "--until", at(lost.start))
    assert f",{7 * lost.start},,1,exact" in before.stdout and before.stderr == ""
    for selection in ([], ["--cgroup", "/web"], ["--by", "cgroup", "--top", 1]):
        within = damaged.pmuctl.run("query", "--since", at(lost.start + 5), "--until", at(lost.start + 9), *selection)
        assert within.stdout == "" and NOTE in within.stderr and "nothing is stored" not in within.stderr


def test_no_statistic_is_exact(damaged):
    row, = damaged.pmuctl.json("query", "--summary", "-e", "page-faults")
    assert (row["mean"], row["max"], row["quality"]) == (7, 7, "partial")


@pytest.mark.parametrize("command", ["query", "query --step all", "export csv", "export jsonl", "export perf-csv",
                                     "export perf-json", "export trace", "export sqlite", "export sqlite --step 1m"])
def test_each_command_gives_the_rest_and_says_so(damaged, tmp_path, command):
    output = ["-o", tmp_path / "out"] if command.startswith("export") else []
    result = damaged.pmuctl.run(*command.split(), "made-up", *output)
    assert NOTE in result.stderr
    assert (tmp_path / "out").stat().st_size > 0 if output else result.stdout


@pytest.mark.parametrize("view, condition, rate", [("samples", "scope = 'cgroup'", 7), ("minutes", "target = '/db'", 2),
                                                   ("cpu_samples", "1", 7)])
def test_each_view_gives_the_rest_and_says_so(damaged, build, view, condition, rate):
    statement = f"SELECT sum(value) AS faults FROM {view} WHERE name = 'page-faults' AND {condition}"
    assert scalar(damaged.pmuctl, statement) == rate * damaged.left
    assert NOTE in damaged.pmuctl.run("sql", statement).stderr
    extension = run_python(build, PYTHON_READER, damaged.db, build / "sql/pmud.so", statement)
    assert f'"faults": {rate * damaged.left}' in extension.stdout and NOTE in extension.stderr


@pytest.mark.parametrize("method, parameters", [("Query", {"select": {"step": "all"}}),
                                                ("CpusUsed", {"select": {"step": "all"}}),
                                                ("Samples", {"scopes": ["system"], "minutes": True})])
def test_the_note_has_its_code_and_the_times(damaged, start_daemon, tmp_path, method, parameters):
    copy = tmp_path / "copy.db"
    copy.write_bytes(damaged.db.read_bytes())
    with start_daemon(db=copy).connect() as connection:
        last = all_replies(connection, method, {"session": "made-up"} | parameters)[-1]["parameters"]
    assert last["note_codes"] == [{"code": "damaged"}]
    since, until = (datetime.datetime.fromisoformat(word).timestamp() - damaged.recording.start_ns / SECOND
                    for word in last["notes"][0].split()[3:6:2])
    assert (since, until) == pytest.approx((damaged.lost.start, damaged.lost.stop), abs=0.6)
    assert last.get("partial", False) == (method == "CpusUsed")


def test_blame_judges_the_rest_and_says_so(damaged):
    result = damaged.pmuctl.run("blame", "--window", "3h", "--json")
    victim, = json.loads(result.stdout)["victims"]
    assert (victim["target"], victim["lost_seconds"]) == ("/web", pytest.approx(240))
    assert result.stderr.count(NOTE) == 1

    at, lost = damaged.recording.at, damaged.lost
    around = damaged.pmuctl.run("blame", "--at", at(lost.start), "--window", "10m").stdout
    assert "Nothing stands out in the time that is not lost" in around and NOTE in around
    within = damaged.pmuctl.run("blame", "--at", at(lost.start + 30), "--window", "10s").stdout
    assert "Nothing stands out" not in within and NOTE in within


def test_the_report_has_a_gap_and_says_why(damaged, browser, export_html):
    browser.open(export_html(damaged.pmuctl))
    finding = browser.texts(".findings li")[-1]
    assert "Part of this time is lost to damage in the store." in finding and finding.count(NOTE) == 1
    (start, end), = browser.evaluate("gaps.map(gap => [gap.start, gap.end].map(time => (time - since) / 1000))")
    assert (start, end) == pytest.approx((damaged.lost.start, damaged.lost.stop), abs=10)
    assert all(text.startswith("*") for text in browser.texts(".tile b"))


def test_top_shows_no_values_for_the_lost_time_and_says_why(damaged, top):
    screen = top(damaged.pmuctl, "--at", damaged.recording.at((damaged.lost.start + damaged.lost.stop) // 2))
    screen.shows("There are no values for this time", "are lost", without="/web")
    screen.press("+", "+", "+", "+", "+").shows("step 1d", r"/web .*\*5\.00")


def test_a_cgroup_whose_name_is_lost_is_not_called_unknown(build, tmp_path):
    recording = Recording([column("faults")])
    recording.add("cgroup", "/web")
    for second in range(900):
        recording.roster &= {0}
        recording.tick({recording.add("cgroup", "/brief"): {"faults": 1}} if second == 450 else {})
    pmuctl = recording.write(build, tmp_path / "pmud.db")
    assert len(pmuctl.rows("--cgroup", "/brief")) == 1
    with contextlib.closing(sqlite3.connect(tmp_path / "pmud.db", isolation_level=None)) as connection:
        (position,), = connection.execute("SELECT position FROM chunks WHERE ? BETWEEN first_ns AND last_ns",
                                          (recording.start_ns + 450 * SECOND,))
        flip_bit(connection, "names", "block", position)
    result = pmuctl.run("query", "--cgroup", "/brief")
    assert result.stdout == "" and NOTE in result.stderr
    listed = pmuctl.run("sql", "SELECT target FROM targets")
    assert listed.stdout.split() == ["target", "/web"] and NOTE in listed.stderr
    assert "unknown cgroup" in pmuctl.run("query", "--cgroup", "/brief", "--until", recording.at(9), status=2).stderr


def profiled(start_daemon, table, blob):
    """A pmud whose session `p` has three blocks of samples in the phase `work`. The table's first row is damaged."""
    daemon, functions = start_daemon(), ["first", "second", "third"]
    daemon.start("--name", "p", "--pid", os.getpid(), "-e", "page-faults", "-I", "1h")
    daemon.run("phase", "work")
    for function in functions:
        samples = {"stack": [0], "thread": [0], "category": "i", "weight": [1000], "count": [1],
                   "monotonic_ns": [time.monotonic_ns()]}
        reply = daemon.call("AddProfile", session="p", frames=[{"kind": "python", "function": function}], stacks=[[0]],
                            threads=[{"pid": os.getpid(), "tid": os.getpid(), "command": "python"}], samples=samples)
        assert "error" not in reply
    daemon.run("stop")
    assert len(read_profile(daemon, "p", phase="work").samples) == 3
    with contextlib.closing(sqlite3.connect(daemon.db, timeout=30, isolation_level=None)) as connection:
        wait_for(lambda: not connection.execute("SELECT 1 FROM batches").fetchall(), "packing")
        flip_bit(connection, table, blob, connection.execute(f"SELECT min(rowid) FROM {table}").fetchall()[0][0])
    return daemon, functions


def test_a_phase_that_is_lost_is_not_called_unknown(start_daemon):
    daemon, _ = profiled(start_daemon, "full_blocks", "block")
    profile = read_profile(daemon, "p", phase="work")
    assert profile.samples == [] and NOTE in profile.notes[0]
    assert len(read_profile(daemon, "p").samples) == 3


@pytest.mark.parametrize("blob", ["names", "samples"])
def test_a_bad_block_of_a_profile_costs_only_its_samples(start_daemon, blob):
    daemon, functions = profiled(start_daemon, "profile_blocks", blob)
    profile = read_profile(daemon, "p")
    assert [sample.functions for sample in profile.samples] == [[name] for name in functions[1:]]
    assert len(profile.notes) == 1 and NOTE in profile.notes[0]
    assert NOTE in daemon.run("profile", "p").stderr
