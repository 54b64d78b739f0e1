"""pmuctl shows every scope that lists targets. The tests read the table of scopes, so they cover a new one too."""

import contextlib
import json
import re
import sqlite3
from pathlib import Path

import pytest

from support.recording import Recording, column

TABLE = (Path(__file__).resolve().parents[2] / "proto/terms.c").read_text()
RUNS_TASKS = {name: "runs_tasks" in rest for name, rest in re.findall(r'ROW\(\w+, "(\w+)", LISTS_TARGETS,(.*)', TABLE)}
VALUE = "made.up"
# These have rows only while they run, and can be too many for an export that does not ask for them.
IN_CGROUPS = ("command", "process")


@pytest.fixture(scope="module", params=RUNS_TASKS)
def recorded(request, build, tmp_path_factory):
    """The scope, the name of its one target, which has 5 in each of three seconds, and a pmuctl."""
    scope = request.param
    name = "/7" if scope == "cgroup" else "7"
    recording = Recording([column("faults"), column(VALUE, "value", scope=scope)])
    recording.add_cpus(["faults"])
    target = recording.add(scope, name, [VALUE])
    for _ in range(3):
        recording.tick({target: {VALUE: 5}})
    return scope, name, recording.write(build, tmp_path_factory.mktemp(scope) / "db")


def test_the_table_is_read():
    assert RUNS_TASKS["cgroup"] and RUNS_TASKS["pid"]


def test_tables_and_rows(recorded, tmp_path):
    scope, name, pmuctl = recorded
    selection = ("--by", scope, "-e", VALUE)
    assert re.search(rf"{scope.upper()} +{VALUE}\n.* {name} +5\n", pmuctl.run("query", *selection).stdout)
    expected = [(scope, name, 5)] * 3
    lines = map(json.loads, pmuctl.run("export", "jsonl", *selection).stdout.splitlines())
    for rows in (pmuctl.rows(*selection), lines):
        assert [(row["scope"], row["target"], int(row["value"])) for row in rows] == expected
    pmuctl.run("export", "sqlite", "-o", tmp_path / "out.db", *(["--by", scope] if scope in IN_CGROUPS else []))
    with contextlib.closing(sqlite3.connect(tmp_path / "out.db")) as tables:
        assert list(tables.execute("SELECT scope, target, value FROM samples WHERE name = ?", [VALUE])) == expected


def test_a_trace_has_devices_beside_the_machine_and_tasks_on_request(recorded):
    scope, name, pmuctl = recorded

    def counters(*selection):
        events = json.loads(pmuctl.run("export", "trace", *selection).stdout)["traceEvents"]
        processes = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
        return [(processes[event["pid"]], event["name"], event["args"]["/s"]) for event in events if event["ph"] == "C"]

    own = [(f"pmud: {scope} {name}", VALUE, 5)] * 3
    ends = [(f"pmud: {scope} {name}", series, 0) for series in ("faults", VALUE) if scope in IN_CGROUPS]
    assert counters("--by", scope) == own + ends
    assert counters() == [("pmud: system", "faults", 0)] * 3 + ([] if RUNS_TASKS[scope] else own)


def test_the_report_has_a_table_and_on_request_charts(recorded, browser, export_html):
    scope, name, pmuctl = recorded
    for selection in ((), ("--by", scope), ("--by", scope, "-e", VALUE)):
        browser.open(export_html(pmuctl, *selection))
        section = "#table" if selection or RUNS_TASKS[scope] else f"#{scope}"
        assert browser.texts(f"{section} .target")[0].endswith(name) and browser.texts(f"{section} td")[0] == "15"
    assert browser.evaluate(f"lines.segments('{VALUE}', 0).map(segment => segment.number)") == [5, 5, 5]
