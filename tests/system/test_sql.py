"""pmuctl sql, the extension and export sqlite."""

import datetime
import json
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support.daemon import Daemon, Pmuctl, clean_environment
from support.simulation import Simulation
from support.views import effort, host_environment, run_python, scalar, through_python

CSV_COLUMNS = "time, seconds, scope, target, name, value, unit, coverage, quality"
EXPORTED = ["sessions", "targets", "events", "marks", "samples"]
ODD_CGROUP = "/a'b\"c[1]\\x2d é"
ODD_MARK = "it's \"here\"; DROP TABLE marks; --"


@pytest.fixture(scope="module")
def recorded(build, tmp_path_factory):
    """A daemon with two stopped sessions. 'both' is multiplexed, and has phases and one very long interval."""
    sim = Simulation(tmp_path_factory.mktemp("sim"))
    sim.load("/web", cpus=[0, 1], share=0.25)
    sim.load(ODD_CGROUP, cpus=[2], share=0.5)
    sim.hold_counters(6)
    daemon = Daemon(build, tmp_path_factory.mktemp("d"), *sim.arguments, program="pmud-sim",
                    environment=sim.environment)
    try:
        daemon.start("--name", "both", "--system", "--all-cgroups", "-I", "20ms", "-M", "ipc", "-e",
                     "page-faults,branches,branch-misses,cache-misses,cache-references,memory.current")
        daemon.wait_ticks("both", 3)
        daemon.run("mark", ODD_MARK)
        daemon.run("phase", "load")
        daemon.wait_ticks("both", 2)
        sim.stall(900)
        daemon.wait_ticks("both", 3)
        daemon.run("phase", "--end")
        daemon.run("stop")
        daemon.start("--name", "other", "-e", "page-faults", "-I", "20ms")
        daemon.wait_ticks("other", 2)
        daemon.run("stop")
        yield daemon
    finally:
        daemon.terminate()


@pytest.fixture(scope="module")
def history(build, tmp_path_factory):
    """A daemon on six generated hours of 500 cgroups, 20 of them busy."""
    folder = tmp_path_factory.mktemp("h")
    subprocess.check_output([build / "tests/bench/history", folder / "pmud.db", "6", "software"])
    daemon = Daemon(build, folder)
    yield daemon
    daemon.terminate()


def typed(csv_rows):
    return [row | {name: float(row[name]) if row[name] else None for name in ("seconds", "value", "coverage")}
            for row in csv_rows]


def plain_rows(path, statement):
    db = sqlite3.connect(path)
    db.row_factory = sqlite3.Row
    return [dict(row) for row in db.execute(statement)]


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


@pytest.mark.parametrize("view, scope, selection", [
    ("samples", "system", []), ("samples", "cgroup", []), ("minutes", "cgroup", ["--step", "1m"]),
    ("minutes", "system", ["--step", "1m"]), ("cpu_samples", "cpu", []), ("core_samples", "core", []),
    ("node_samples", "node", []), ("socket_samples", "socket", [])])
def test_a_view_has_the_rows_of_csv(recorded, view, scope, selection):
    expected = typed(recorded.rows("both", "--by", scope, *selection))
    assert {"exact", "scaled"} <= {row["quality"] for row in expected}
    statement = f"SELECT {CSV_COLUMNS} FROM {view} WHERE session = 'both' AND scope = '{scope}'"
    assert recorded.json("sql", statement) == expected


def test_samples_count_each_thing_once(recorded):
    rows = recorded.json("sql", "SELECT DISTINCT session, scope FROM samples")
    assert [tuple(row.values()) for row in rows] == [("both", "system"), ("both", "cgroup"), ("other", "system")]
    assert "cpu_samples" in recorded.run("sql", "SELECT * FROM samples WHERE scope = 'cpu'").stderr


def test_known_work_on_the_real_kernel(daemon, cgroup, start_workload):
    workload = start_workload(cgroup)
    daemon.start("--cgroup", cgroup.path, "--pid", workload.pid, "-e", "page-faults", "-I", "1h")
    daemon.run("phase", "touching")
    workload.do("touch", 5000)
    daemon.run("phase", "--end")
    for target in (quoted(cgroup.path), workload.pid):
        faults = scalar(daemon, f"SELECT sum(value) FROM samples WHERE target = {target} AND name = 'page-faults' "
                                "AND phase = 'touching'")
        assert 5000 <= faults < 5100


def test_phases_add_up_as_query_has_them(recorded):
    by_phase = recorded.rows("both", "--by", "phase", "--step", "all", "-e", "page-faults")
    expected = {row["target"]: int(row["value"]) for row in by_phase}
    rows = recorded.json("sql", "SELECT phase, sum(value) AS total FROM samples "
                                "WHERE session = 'both' AND target = 'all' AND name = 'page-faults' GROUP BY 1")
    assert {row["phase"]: row["total"] for row in rows} == expected and expected.keys() == {"-", "load"}


def test_the_other_views_describe_the_samples(recorded):
    assert recorded.json("sql", "SELECT session, state, interval, ended > started AS ordered, "
                                "spec ->> '$.events[0]' AS events FROM sessions WHERE session = 'other'") == [
        {"session": "other", "state": "stopped", "interval": 0.02, "ordered": 1, "events": "page-faults"}]
    assert recorded.json("sql", "SELECT session, text FROM marks") == [{"session": "both", "text": ODD_MARK}]
    assert "instructions" in scalar(recorded, "SELECT expression FROM events WHERE name = 'ipc'")
    for view in ("samples", "cpu_samples"):
        assert 0 < scalar(recorded, f"SELECT count(*) FROM {view}") == scalar(
            recorded, f"SELECT count(*) FROM {view} JOIN targets USING (session, scope, target) "
                      "JOIN events USING (session, name, kind, unit) JOIN sessions USING (session)")


@pytest.mark.parametrize("view", EXPORTED)
def test_the_three_ways_in_give_the_same_rows(recorded, build, tmp_path, view):
    statement = f"SELECT * FROM {view} WHERE session = 'both'"
    expected = recorded.json("sql", statement)
    assert expected
    recorded.run("backup", tmp_path / "copy.db")
    recorded.run("export", "sqlite", "both", "-o", tmp_path / "plain.db")
    assert through_python(build, recorded.db, statement) == expected
    assert through_python(build, tmp_path / "copy.db", statement) == expected
    assert Pmuctl(build / "pmuctl", "--db", tmp_path / "copy.db").json("sql", statement) == expected
    assert plain_rows(tmp_path / "plain.db", f"SELECT * FROM {view}") == expected


def test_the_shell_loads_the_extension(recorded, build):
    if not shutil.which("sqlite3"):
        pytest.skip("the sqlite3 shell is not installed")
    statement = "SELECT target, count(*) AS n FROM samples WHERE time > '-1d' GROUP BY 1"
    load = f".load {build}/sql/pmud"
    output = subprocess.check_output(["sqlite3", "-readonly", "-json", recorded.db, load, load, statement],
                                     env=host_environment(build))
    assert json.loads(output) == recorded.json("sql", statement) != []


def test_the_extension_uses_only_the_hosts_sqlite(build):
    dynamic = subprocess.check_output(["readelf", "--dynamic", "--dyn-syms", "--wide", build / "sql/pmud.so"],
                                      text=True)
    assert set(re.findall(r"\w*sqlite\w*", dynamic.replace(str(build), ""))) == {"sqlite3_pmud_init"}


def test_the_extension_leaves_the_hosts_locks_alone(recorded, build):
    script = """
import os, sqlite3, sys
def locks():
    return sorted(line.split()[1:] for line in open("/proc/locks") if line.split()[4] == str(os.getpid()))
db = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
db.execute("SELECT count(*) FROM main.sessions").fetchall()
before = locks()
db.enable_load_extension(True)
db.load_extension(sys.argv[2])
db.execute("SELECT count(*) FROM samples, sessions USING (session)").fetchall()
assert locks() == before != [], (before, locks())
"""
    result = run_python(build, script, recorded.db, build / "sql/pmud.so")
    assert result.returncode == 0, result.stderr


def test_the_extension_knows_whether_a_session_still_runs(daemon, build):
    daemon.wait_ticks(daemon.start("-I", "20ms"))
    assert scalar(daemon, "SELECT state FROM sessions") == "running"
    assert through_python(build, daemon.db, "SELECT state FROM sessions") == [{"state": "running"}]
    daemon.kill()
    assert through_python(build, daemon.db, "SELECT state FROM sessions") == [{"state": "interrupted"}]


@pytest.mark.parametrize("script, cause", [
    ("CREATE TABLE t (x)", "another program's"), ("SELECT 1", "empty"),
    ("PRAGMA application_id = 0x706d7564; PRAGMA user_version = 9999", "newer pmud")])
def test_the_extension_refuses_what_it_cannot_read(build, tmp_path, script, cause):
    sqlite3.connect(tmp_path / "x.db").executescript(script).connection.close()
    with pytest.raises(AssertionError, match=cause):
        through_python(build, tmp_path / "x.db", "SELECT 1")


@pytest.mark.parametrize("view", ["samples", "minutes"])
def test_time_filters_are_exact_at_every_edge(recorded, view):
    """Against a plain copy. The long interval ends minutes after its midpoint."""
    rows = f"FROM {view} WHERE session = 'both' AND target = 'all' AND name = 'page-faults'"
    times = recorded.json("sql", f"SELECT time, time_ns, seconds {rows}")
    assert max(row["seconds"] for row in times) >= 900
    edges = [(column, edge) for row in times[:12] for column, edge in [
        ("time", quoted(row["time"])), ("time", quoted(row["time"][:-1] + "5Z")), ("time_ns", row["time_ns"]),
        ("time_ns", row["time_ns"] + 1), ("time_ns", f"{row['time_ns']}.0")]]
    terms = [f"{column} {op} {edge}" for column, edge in edges for op in ("=", "<", "<=", ">", ">=")]
    script = "".join(f"SELECT (SELECT total(time_ns % 1000003) {rows} AND {term}) = "
                     f"(SELECT total(time_ns % 1000003) FROM everything WHERE {term}) AS same;" for term in terms)
    script = (f"CREATE TABLE everything (time TEXT COLLATE pmud_time, time_ns INT); "
              f"INSERT INTO everything SELECT time, time_ns {rows}; {script}")
    answers = re.findall(r'"same": (\d)', recorded.run("--json", "sql", "-", input=script).stdout)
    assert len(answers) == len(terms)
    assert [term for term, same in zip(terms, answers) if same != "1"] == []


def test_times_are_taken_as_people_write_them(history):
    second = history.session("generated")["started_ns"] // 10**9 + 3600
    utc = datetime.datetime.fromtimestamp(second, datetime.timezone.utc)
    east = utc.astimezone(datetime.timezone(datetime.timedelta(hours=2)))
    spellings = [f"'{utc:%FT%T}Z'", f"'{utc:%FT%T}.000Z'", f"'{utc:%F %T}'", f"'{east.isoformat()}'", f"'@{second}'",
                 f"datetime({second}, 'unixepoch')", f"moment('{east:%F %T}')"]
    for spelling in spellings:  # A unary plus keeps a term from the index.
        for column in ("time", "+time"):
            statement = (f"SELECT time_ns / 1000000000 AS first FROM samples WHERE name = 'cpu-clock' "
                         f"AND target = '/fleet/1' AND {column} >= {spelling} LIMIT 1")
            found = history.json("sql", statement, env=clean_environment() | {"TZ": "EET-2"})
            assert found == [{"first": second}], statement
    recent = scalar(history, "SELECT count(*) FROM samples WHERE target = '/fleet/1' AND name = 'cpu-clock' "
                             "AND time BETWEEN '-2h' AND '-1h'")
    assert abs(recent - 3600) <= 1


@pytest.mark.parametrize("condition", [
    f"target = {quoted(ODD_CGROUP)}", "target IN ('all', '/web', '/none')", "name = 'ipc' OR target = '/web'",
    "name = 'IPC' COLLATE NOCASE", "session = 'other' OR name = 'page-faults' OR scope = 'cgroup'",
    "name = 'memory.current'", "time > (SELECT time FROM marks) AND name IN ('ipc', 'branches')"])
def test_the_index_changes_no_answer(recorded, condition):
    chosen = f"WHERE {condition} ORDER BY session, time_ns, target, name"
    copied = recorded.json("sql", f"CREATE TABLE t AS SELECT * FROM samples; SELECT * FROM t {chosen}")
    assert recorded.json("sql", f"SELECT * FROM samples {chosen}") == copied != []


@pytest.mark.parametrize("condition", [
    "session = 'none'", "session = ''", "target = '/*'", "target = 'web'", "name = 'IPC'", "name = 'page-*'",
    "scope = 'none'", "time > NULL", "name = 'ipc' AND name = 'branches'", "time < '1970-01-01'", "time_ns > 1e30",
    "time > '-1h' AND time < '-2h'"])
def test_what_matches_nothing_gives_no_rows(recorded, condition):
    assert recorded.json("sql", f"SELECT * FROM samples WHERE {condition}") == []


def test_filters_reach_the_index(history):
    start = history.session("generated")["started_ns"] + 3 * 3600 * 10**9 + 10**8
    minute = f"time_ns > {start} AND time_ns < {start + 60 * 10**9}"
    as_text = f"time BETWEEN '@{start / 1e9}' AND '@{start / 1e9 + 60}'"

    def read(condition, view="samples"):
        return effort(history, f"SELECT count(*) FROM {view} WHERE {condition}")

    whole = read(minute)
    assert whole == read(as_text) and whole["scans"] == 1 and 60 <= whole["intervals"] <= 61
    # Each busy cgroup has a sample of cpu-clock in each interval, and one of the CPUs that it used.
    assert read(f"{minute} AND name = 'cpu-clock'")["samples"] <= 2 * 20 * whole["intervals"] < whole["samples"] / 3
    assert 0 < read(f"{minute} AND target = '/fleet/3'")["samples"] < whole["samples"] / 15
    assert read("target = '/fleet/3'")["intervals"] == 6 * 3600
    assert read("target = '/fleet/3'", view="minutes")["intervals"] < 2 * 6 * 60
    for nothing in ("target = '/fleet/none'", "session = 'none'", "name = 'none'", "scope = 'pid'"):
        assert read(nothing)["intervals"] == 0


def test_a_time_filter_leaves_most_of_the_file_unread(history):
    def bytes_read(condition):
        def so_far():
            return int(re.search(r"rchar: (\d+)", Path(f"/proc/{history.pid}/io").read_text())[1])
        before = so_far()
        assert history.json("sql", f"SELECT * FROM samples WHERE target = '/fleet/3' AND name = 'cpu-clock' "
                                   f"AND {condition}")
        return so_far() - before

    if not Path("/proc/self/io").exists():
        pytest.skip("this kernel does not count the bytes that a process reads")
    assert bytes_read("time BETWEEN '-3h' AND '-179m'") < bytes_read("+time BETWEEN '-3h' AND '-179m'") / 3


def test_a_join_scans_once_and_a_limit_ends_the_scan(history):
    join = ("SELECT count(*) FROM samples JOIN targets USING (session, target) JOIN events USING (session, name) "
            "WHERE time BETWEEN '-3605s' AND '-1h'")
    assert effort(history, join)["scans"] == 1
    assert len(history.json("sql", "SELECT * FROM samples LIMIT 3")) == 3  # Of 130 million.


@pytest.mark.parametrize("keys", ["session, time, target", "session, time_ns, target", "time", "time, target, scope"])
@pytest.mark.parametrize("view", ["samples", "minutes"])
def test_a_join_on_time_gives_what_plain_tables_give(recorded, view, keys):
    join = (f"SELECT a.time_ns, a.target, b.target AS other, b.name, b.value FROM {{0}} a JOIN {{0}} b USING ({keys}) "
            "WHERE a.name = 'page-faults' AND b.name IN ('ipc', 'branches') ORDER BY 1, 2, 3, 4, 5")
    copied = recorded.json("sql", f"CREATE TABLE t AS SELECT * FROM {view}; {join.format('t')}")
    assert recorded.json("sql", join.format(view)) == copied != []


@pytest.mark.parametrize("rows, count", [
    ("target = '/fleet/3' AND time BETWEEN '-2h' AND '-1h'", 3600), ("time BETWEEN '-3610s' AND '-1h'", 5000)])
def test_a_join_on_time_does_not_scan_for_each_row(history, rows, count):
    join = ("SELECT count(*) FROM samples a JOIN samples b USING (session, time, target) "
            f"WHERE a.name = 'cpu-clock' AND b.name = 'page-faults' AND {rows}")
    assert scalar(history, join) == pytest.approx(count, rel=0.1)
    assert effort(history, join)["scans"] < 40


def test_the_table_and_json(recorded):
    statement = "SELECT 'a' || char(27) AS text, 12 AS number, NULL AS none, x'00ff' AS blob, 1e999 AS huge, .5 AS half"
    assert recorded.run("sql", statement).stdout.splitlines() == [
        "text   number  none  blob  huge  half", "a\\x1b      12        00FF   Inf   0.5"]
    assert recorded.json("sql", statement) == [
        {"text": "a\x1b", "number": 12, "none": None, "blob": "00FF", "huge": None, "half": 0.5}]
    many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20001) SELECT i FROM n"
    assert recorded.run("sql", many).stdout.split() == ["i", *map(str, range(1, 20002))]


@pytest.mark.parametrize("statement, cause", [
    ("SELEC 1", "syntax error"), (" ; ", "empty"), ("SELECT * FROM sampels", "'samples'"),
    ("SELECT valeu FROM samples", "'value'"), ("DELETE FROM samples", "may not be modified"),
    ("SELECT * FROM samples WHERE time > 'noon'", "not a time"), ("SELECT moment('noon')", "not a time"),
    ("SELECT * FROM samples WHERE time > 1772334600", "time_ns"),
    ("SELECT * FROM samples WHERE time_ns > '2026-03-01'", "nanoseconds")])
def test_a_bad_statement_says_why(recorded, statement, cause):
    result = recorded.run("sql", statement, status=2)
    assert cause in result.stderr and result.stdout == ""


def test_an_answer_that_is_cut_short_fails(history, start_daemon, tmp_path):
    history.run("backup", tmp_path / "copy.db")
    daemon = start_daemon(db=tmp_path / "copy.db")
    with daemon.spawn("--json", "sql", "SELECT * FROM samples") as client:
        assert client.stdout.readline() == "[\n"
        daemon.kill()
        output, errors = client.communicate()
    assert client.returncode == 1 and "connection" in errors and not output.rstrip().endswith("]")


def test_the_manual_has_each_view_and_column_and_its_examples_run(recorded, source):
    manual = (source / "docs/reference/sql.md").read_text()
    for view, columns in recorded.json("sql", "--views").items():
        assert all(f"`{name}`" in manual for name in (view, *columns)), view
    examples = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        recorded.run("sql", "-", input=example)


def test_export_takes_a_selection_and_a_pipe(recorded, tmp_path):
    selection = ("both", "--by", "cpu", "--step", "all", "-M", "ipc")
    exported = subprocess.check_output([*recorded.command, "export", "sqlite", *selection],
                                       env=clean_environment() | {"TMPDIR": str(tmp_path)})
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "plain.db").write_bytes(exported)
    assert plain_rows(tmp_path / "plain.db", f"SELECT {CSV_COLUMNS} FROM samples") == typed(recorded.rows(*selection))
    assert plain_rows(tmp_path / "plain.db", "PRAGMA integrity_check") == [{"integrity_check": "ok"}]


def test_a_failed_export_leaves_the_old_file(recorded, tmp_path):
    (tmp_path / "plain.db").write_text("old")
    assert "page-faults" in recorded.run("export", "sqlite", "-e", "page-fault", "-o", tmp_path / "plain.db",
                                         status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
