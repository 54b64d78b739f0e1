"""Queries by command and by process, their list and the timeline, on made-up sessions.

Commands' rates must add up over any step, and a reused pid is another process."""

import json
import sqlite3
from collections import Counter

import pytest
from pytest import approx

from support.daemon import all_replies
from support.recording import SECOND, Recording, column, metric

COLUMNS = [column("task-clock", unit="ns"), column("memory.rss", "value", unit="B", gauge=True, scope="command")]
METRICS = [metric("cpus_busy", r"task\-clock / 1e9 / duration_time", unit="CPUs", scope="cgroup")]


class Host(Recording):
    """Its commands and processes are in the roster only while they run."""

    def __init__(self, *cgroups, **options):
        super().__init__(COLUMNS, METRICS, **options)
        self.cgroups = {path: self.add("cgroup", path, ["task-clock"], label=path.rsplit("/")[-1] or None)
                        for path in cgroups}
        self.known = {}
        self.interval_ns = SECOND

    def task(self, kind, name, **more):
        identity = (kind, name, more.get("key"))
        if identity not in self.known:
            self.known[identity] = self.add(kind, name, **more)
        return self.known[identity]

    def run(self, *tasks, rss=None):
        """One second. A task is its cgroup, command, pid and share of a CPU, and perhaps its start and details."""
        values = {}
        for cgroup, command, pid, share, start, details in [(*task, 1, {})[:6] if len(task) == 4 else task
                                                            for task in tasks]:
            stated = {"command": command} if ":" in command else {}
            for target in (self.cgroups.get(cgroup), self.task("command", f"{cgroup}:{command}", details=stated),
                           self.task("process", f"{cgroup}:{command}:{pid}", key=start << 22 | pid,
                                     details=stated | details)):
                if target is not None:
                    values.setdefault(target, Counter())["task-clock"] += round(share * SECOND)
                if rss and target not in self.cgroups.values():
                    values[target]["memory.rss"] = rss
        self.roster = set(self.cgroups.values()) | values.keys()
        self.tick(values)


def values(pmuctl, name, *options):
    return [(row["target"], row["value"]) for row in pmuctl.json("query", *options) if row["name"] == name]


def spiky(**options):
    host = Host("/web", **options)
    for second in range(180):
        host.run(("/web", "steady", 10, 0.25), *[("/web", "spike", 11, 1)] * (second in (70, 71, 72)),
                 rss=1000 + second)
    return host


@pytest.mark.parametrize("by, only_rollups", [("command", False), ("command", True), ("process", False)])
def test_a_row_lasts_for_the_whole_step(build, tmp_path, by, only_rollups):
    pmuctl = spiky(only_rollups=only_rollups).write(build, tmp_path / "db")
    steady, spike = [f"/web:{name}" + f":{pid}" * (by == "process") for name, pid in (("steady", 10), ("spike", 11))]
    for step in ["1m", "all"] + ["10s"] * (not only_rollups):
        sums = [Counter(), Counter()]
        for by_time, scope in zip(sums, (by, "cgroup")):
            for row in pmuctl.json("query", "--by", scope, "-M", "cpus_busy", "--step", step):
                assert row["quality"] == "exact"
                by_time[row["time"]] += row["value"]
        assert sums[0] == approx(sums[1])
    assert values(pmuctl, "cpus_busy", "--by", by, "--sort", "cpus_busy", "--top", 2) == [
        (steady, 0.25), (spike, approx(3 / 180))]
    assert dict(values(pmuctl, "memory.rss", "--by", by, "--step", "all"))[spike] == 1071

    [summary] = [row for row in pmuctl.json("query", "--by", by, "-e", "task-clock", "--summary") if row["target"]
                 == spike]
    assert (summary["min"], summary["mean"], summary["max"]) == (0, approx(3e9 / 180), 1e9)
    if by == "command":
        statement = f"SELECT seconds, value FROM minutes WHERE target = '{spike}' AND name = 'cpus_busy'"
        assert pmuctl.json("sql", statement) == [{"seconds": 60, "value": 0.05}]


def test_the_time_without_processes_is_no_part_of_a_row(build, tmp_path):
    host = Host("/web")
    host.run(("/web", "job", 5, 1))
    host.run()
    host.restart(COLUMNS[:1], METRICS)
    host.add("cgroup", "/web")
    host.tick(length_ns=10 * SECOND)
    assert values(host.write(build, tmp_path / "db"), "cpus_busy", "--by", "command", "--step",
                  "all") == [("/web:job", 0.5)]


def test_a_reused_pid_is_another_process_and_top_is_exact(build, tmp_path):
    host = Host("/ci")
    for second in range(100):
        crowd = [("/ci", "cc", 1000 + 30 * second + i, 0.001 * (1 + (second * 7 + i) % 50)) for i in range(30)]
        host.run(*crowd, *[("/ci", "ld", 7, share, second, {}) for at, share in ((3, 0.9), (90, 0.8)) if at == second],
                 ("/ci", "make", 6, 0.0085))
    pmuctl = host.write(build, tmp_path / "db")
    for name, unit in (("task-clock", 1e9), ("cpus_busy", 0.01)):
        assert values(pmuctl, name, "--by", "process", "--sort", name, "--top", 3) == [
            ("/ci:ld:7", approx(0.9 * unit)), ("/ci:make:6", approx(0.85 * unit)), ("/ci:ld:7", approx(0.8 * unit))]
    summary = pmuctl.json("query", "--by", "process", "-e", "task-clock", "--summary", "--top", 3)
    assert [row["max"] for row in summary] == [0.9e9, 0.0085e9, 0.8e9]
    assert len(pmuctl.json("processes", "--pid", 7)) == 2


def test_where_only_rollups_are_left_a_note_says_so(build, tmp_path):
    pmuctl = spiky(only_rollups=True).write(build, tmp_path / "db")
    for command in (["query", "--by", "process", "--step", "all"], ["query", "--by", "process", "--top", 1],
                    ["processes"]):
        result = pmuctl.run("--json", *command)
        assert json.loads(result.stdout) == [] and "keep no processes; for that time use --by command" in result.stderr


def test_a_cgroup_has_the_commands_in_and_below_it(build, tmp_path):
    host = Host("/", "/pod.slice", "/pod.slice/app", "/pod.slice2")
    host.run(("/", "pod.slice:x/y", 1, 0.1), ("/", "kworker/0:1", 2, 0.1), ("/pod.slice", "pause", 3, 0.1),
             ("/pod.slice/app", "java", 4, 0.1), ("/pod.slice/app/un:counted", "sh", 5, 0.1),
             ("/pod.slice2", "other", 6, 0.1))
    pmuctl = host.write(build, tmp_path / "db")
    for pattern, pids in [("/pod.slice", [3, 4, 5]), ("app", [4, 5]), ("/pod.slice/app/un:counted", [5]),
                          ("/*", [3, 4, 5, 6]), ("/*/*", [4, 5]), ("/", [1, 2, 3, 4, 5, 6])]:
        listed = pmuctl.json("processes", "--cgroup", pattern)
        assert [process["pid"] for process in listed] == pids, pattern
        assert dict(values(pmuctl, "task-clock", "--by", "command", "--cgroup", pattern)).keys() == {
            f"{process['cgroup']}:{process['command']}" for process in listed}
    assert [(process["cgroup"], process["command"]) for process in pmuctl.json("processes", "--pid", "2,5")] == [
        ("/", "kworker/0:1"), ("/pod.slice/app/un:counted", "sh")]
    assert "did you mean" in pmuctl.run("query", "--by", "command", "--cgroup", "/pod.slic", status=2).stderr


def test_a_session_without_processes_names_the_remedy(build, tmp_path):
    recording = Recording(COLUMNS[:1])
    recording.tick({recording.add("cgroup", "/web"): {"task-clock": 1}})
    pmuctl = recording.write(build, tmp_path / "db")
    for command in (["query", "--by", "command"], ["export", "csv", "--by", "process"], ["processes"]):
        assert "start one with --processes" in pmuctl.run(*command, status=2).stderr


def test_an_idle_session_with_processes_has_no_rows(build, tmp_path):
    host = Host("/web")
    host.run()
    assert "no such commands that ran" in host.write(build, tmp_path / "db").run("query", "--by", "command").stderr


def test_the_list_has_the_ranges_processes_once_and_joins_with_samples(build, tmp_path, start_daemon):
    host = Host("/ci")
    for second in range(400):
        ended = {"uid": 0, "started_ns": host.wall_ns, "ended_ns": host.wall_ns + SECOND // 2, "exit_status": 3}
        host.run(("/ci", "make", 6, 0.5, 1, {"executable": "/usr/bin/make"}),
                 *[("/ci", "cc", 1000 + 30 * second + i, 0.01, 1, ended) for i in range(30)])
    pmuctl = host.write(build, tmp_path / "db")
    assert sorted(process["pid"] for process in pmuctl.json("processes")) == [6, *range(1000, 13000)]
    assert [process["pid"] for process in pmuctl.json("processes", "--since", host.at(10), "--until", host.at(11))] == [
        6, *range(1300, 1330)]
    assert pmuctl.run("processes", "--pid", 1000).stdout.splitlines()[1].split()[3:] == [
        "exit", "3", "1000", "-", "root", "cc", "/ci", "-"]
    assert pmuctl.json("sql", "SELECT executable, sum(value) AS ns FROM samples JOIN processes USING (session, target) "
                              "WHERE scope = 'process' AND name = 'task-clock' GROUP BY 1 ORDER BY 1") == [
        {"executable": None, "ns": 120 * SECOND}, {"executable": "/usr/bin/make", "ns": 200 * SECOND}]
    assert {row["scope"] for row in pmuctl.json("sql", "SELECT scope FROM targets")} == {"cgroup", "command"}
    assert "'more'" in start_daemon(db=tmp_path / "db").call("ListProcesses",
                                                             session="made-up")["parameters"]["message"]


def test_an_sqlite_export_has_commands_and_processes_only_if_asked(build, tmp_path):
    host = spiky()
    pmuctl = host.write(build, tmp_path / "db")

    def exported(statement, *options):
        pmuctl.run("export", "sqlite", "-o", tmp_path / "out.db", *options)
        connection = sqlite3.connect(tmp_path / "out.db")
        rows = connection.execute(statement).fetchall()
        connection.close()
        return rows

    assert exported("SELECT scope FROM samples UNION SELECT scope FROM targets") == [("cgroup",)]
    assert exported("SELECT DISTINCT scope FROM samples JOIN targets USING (scope, target)", "--by",
                    "command") == [("command",)]
    assert exported("SELECT pid FROM processes", "--by", "process", "--until", host.at(5)) == [(10,)]


def test_the_timeline_is_fetched_by_range_and_kind(build, tmp_path, start_daemon):
    host = Host("/web")
    host.mark("deploy")
    for second in range(3):
        host.run(("/web", "leak", 9, 1))
        for i in range(3500):
            host.oom_kill("/web", "leak", 3500 * second + i)
    pmuctl = host.write(build, tmp_path / "db")
    shown = pmuctl.json("show")
    assert [entry["details"]["pid"] for entry in shown["oom_kills"]] == list(range(10495, 10500))
    assert [mark["text"] for mark in shown["marks"]] == ["deploy"]
    assert pmuctl.json("sql", "SELECT text FROM marks") == [{"text": "deploy"}]
    assert "leak (pid 10499) in /web was killed for lack of memory" in pmuctl.run("show").stdout
    statement = "SELECT kind, count(*) AS n, max(json_extract(details, '$.pid')) AS pid FROM timeline GROUP BY 1"
    assert pmuctl.json("sql", statement) == [
        {"kind": "mark", "n": 1, "pid": None}, {"kind": "oom_kill", "n": 10500, "pid": 10499}]
    trace = json.loads(pmuctl.run("export", "trace", "--since", host.at(1.5), "--until", host.at(2.5)).stdout)
    assert sum(event.get("cat") == "oom_kill" for event in trace["traceEvents"]) == 3500

    daemon = start_daemon(db=tmp_path / "db")

    def timeline(**parameters):
        return daemon.call("Timeline", session="made-up", **parameters)["parameters"]

    assert [entry["text"] for entry in timeline(kinds=["mark"])["entries"]] == ["deploy"]
    assert [entry["details"]["pid"]
            for entry in timeline(since_ns=host.start_ns + 2 * SECOND, until_ns=host.wall_ns)["entries"]] \
        == list(range(3500, 7000))
    assert "'more'" in timeline()["message"] and "did you mean 'oom_kill'" in timeline(kinds=["oom"])["message"]
    with daemon.connect() as connection:
        replies = all_replies(connection, "Timeline", {"session": "made-up", "kinds": ["oom_kill"]})
    assert [entry["details"]["pid"] for reply in replies
            for entry in reply["parameters"]["entries"]] == list(range(10500))


def test_a_trace_shows_an_idle_command_at_zero(build, tmp_path):
    trace = spiky().write(build, tmp_path / "db").run("export", "trace", "--by", "command", "-M", "cpus_busy")
    events = json.loads(trace.stdout)["traceEvents"]
    [pid] = [event["pid"] for event in events if event["ph"] == "M" and "/web:spike" in event["args"]["name"]]
    assert [(event["ts"] / 1e6, event["args"]["CPUs"]) for event in events
            if event["pid"] == pid and event["ph"] == "C"] == [(71, 1), (72, 1), (73, 1), (74, 0)]


def test_diff_compares_one_command_over_busy_and_idle_intervals(build, tmp_path):
    host = Host("/a", "/b")
    for second in range(80):
        if second == 40:
            host.mark("deploy")
        jobs = [(cgroup, "job", 2, 0.4) for cgroup in ("/a", "/b") if second % (4 if second < 40 else 1) == 0]
        host.run(("/a", "other", 1, 0.1), *jobs)
    pmuctl = host.write(build, tmp_path / "db")
    [change] = pmuctl.json("diff", "--around", "deploy", "--command", "job", "-M", "cpus_busy")["changes"]
    assert (change["a"], change["b"], change["verdict"]) == (approx(0.2), approx(0.8), "higher")
    total = values(pmuctl, "cpus_busy", "--command", "j*", "--by", "system", "--until", host.at(3))
    assert total == [("all", 0.8), ("all", 0), ("all", 0)]
    assert dict(values(pmuctl, "cpus_busy", "--command", "job", "--step", "all")) == {"/a:job": 0.25, "/b:job": 0.25}
    assert "no command that --command" in pmuctl.run("diff", "--around", "deploy", "--command", "jbo").stderr
    assert "with --command use" in pmuctl.run("query", "--command", "job", "--by", "cgroup", status=2).stderr


def test_processes_that_are_never_seen_to_end_are_listed_once(build, tmp_path):
    host = Host()
    for second in range(70):
        pids = range(1000 * second + 1, 1000 * second + 1001)
        host.roster = {host.task("process", f"/ci:sh:{pid}", key=pid) for pid in pids}
        host.tick()
    host.roster = {host.task("process", "/ci:sh:1", key=1)}
    host.tick()
    listed = host.write(build, tmp_path / "db").json("processes")
    assert sorted(process["pid"] for process in listed) == list(range(1, 70001))


def test_the_top_of_many_commands_that_come_back_is_exact(build, tmp_path):
    host = Host("/ci")
    for second in range(120):
        numbers = [(40 * second + i) % 3000 for i in range(40)]
        host.run(*[("/ci", f"n{number}", 1 + number, 0.001 * (1 + number * 7 % 601)) for number in numbers])
    pmuctl = host.write(build, tmp_path / "db")
    ranked = ("query", "--by", "command", "--sort", "cpus_busy")
    for until in (host.at(60), host.at(120)):
        assert pmuctl.json(*ranked, "--until", until, "--top", 5) == pmuctl.json(*ranked, "--until", until)[:10]
