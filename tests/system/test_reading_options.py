"""The times, headings and advice on names that all the reading commands share."""

import re
import time

import pytest

from support.incident import record_incident
from support.interface import every_call
from support.recording import SECOND, Recording, column, metric


@pytest.fixture
def counting(build, tmp_path):
    """Two minutes in which the faults of /web are the number of the second, with a mark after the hundredth."""
    recording = Recording([column("faults"), column("psi.cpu.some", "pressure", unit="us", scope="system")],
                          [metric("page_fault_rate", "faults / duration_time"), metric("ipc", "faults")])
    web, db = recording.add("cgroup", "/web"), recording.add("cgroup", "/db")
    recording.add("cgroup", "/db/log")
    for second in range(1, 121):
        recording.tick({web: {"faults": second}, db: {"psi.cpu.some": 1000}})
        if second in (10, 100):
            recording.mark("warm" if second == 10 else "deploy")
    return recording, recording.write(build, tmp_path / "db")


@pytest.mark.parametrize("arguments, first, last", [
    ("--at deploy --window 4s", 99, 102), ("--at {40}", 11, 70), ("--window 3s", 118, 120),
    ("--since deploy --window 2s", 101, 102), ("--until {50} --window 2s", 49, 50)])
def test_query_and_export_take_at_and_window(counting, arguments, first, last):
    recording, pmuctl = counting
    times = re.sub(r"{(\d+)}", lambda found: recording.at(int(found[1])), arguments)
    words = [*times.split(), "--cgroup", "/web", "-e", "faults"]
    assert [row["value"] for row in pmuctl.json("query", *words)] == list(range(first, last + 1))
    assert [int(row["value"]) for row in pmuctl.rows(*words)] == list(range(first, last + 1))


@pytest.mark.parametrize("command", ["query", "live", "export csv", "profile", "processes", "show", "list", "blame"])
def test_times_that_contradict_each_other_are_refused(counting, command):
    _, pmuctl = counting
    assert "--at goes with --window" in pmuctl.run(*command.split(), "--at", "1:00", "--since", "0:10", status=2).stderr
    assert "longer than 0" in pmuctl.run(*command.split(), "--window", "0s", status=2).stderr


def test_list_processes_show_and_diff_take_times(counting, build, tmp_path):
    recording, pmuctl = counting
    assert [len(pmuctl.json("list", "--at", recording.at(second))) for second in (-60, 60, 180)] == [0, 1, 0]
    assert [mark["text"] for mark in pmuctl.json("show", "--window", "1m")["marks"]] == ["deploy"]
    assert [mark["text"] for mark in pmuctl.json("show", "--until", recording.at(50))["marks"]] == ["warm"]
    assert pmuctl.json("diff", "--at", "deploy") == pmuctl.json("diff", "--around", "deploy")
    bounded = pmuctl.json("diff", "--at", "deploy", "--since", recording.at(95), "--until", recording.at(105))
    assert bounded == pmuctl.json("diff", "--around", "deploy", "--window", "5s")
    assert bounded != pmuctl.json("diff", "--at", "deploy")

    incident = record_incident()
    pmuctl = incident.write(build, tmp_path / "incident")
    assert 42 in [process["pid"] for process in pmuctl.json("processes", "--at", incident.at(5), "--window", "2s")]
    assert [process["pid"] for process in pmuctl.json("processes", "--window", "2s")] == [41, 50, 51, 52, 53]
    assert (len(pmuctl.json("show")["oom_kills"]), pmuctl.json("show", "--window", "2s")["oom_kills"]) == (1, [])


def test_live_begins_a_window_ago(daemon):
    name = daemon.start("-e", "context-switches", "--no-psi", "-I", "20ms")
    daemon.wait_ticks(name, 5)
    first = daemon.run("live", "--json", "--window", "1h", "--count", 1).stdout
    assert daemon.json("query")[0]["time"] in first


def test_top_takes_a_range_and_a_cgroup(top, counting):
    recording, pmuctl = counting
    screen = top(pmuctl, "--since", "warm", "--until", recording.at(20))
    screen.shows("00:00:11", r"/web .* 11\.0 ")
    screen.press("Left").shows("where the range starts")
    screen.press("End").shows("00:00:20", r"/web .* 20\.0 ")
    top(pmuctl, "--window", "5s").shows("00:01:56")
    top(pmuctl, "--at", "deploy", "--cgroup", "db").shows("00:01:40", "^ /db ", " log ", without="/web")
    assert "did you mean 'web'" in top(pmuctl, "--cgroup", "wbe").ends_with(2)
    # A terminal would cut this list within a word.
    assert " --nmi-watchdog," in top(pmuctl, "--zzz", columns=50).ends_with(2)


def test_top_drops_empty_columns_before_the_pressure_on_io(top, build, tmp_path):
    times = ["psi.cpu.some", "cpu.wait", "cpu.throttled", "psi.memory.some", "psi.io.some"]
    recording = Recording([column("task-clock", unit="ns"), *(column(name, unit="us") for name in times)],
                          [metric("cpus_busy", r"task\-clock / 1e9 / duration_time")])
    target = recording.add("cgroup", "/a-cgroup-with-a-rather-long-name")
    recording.tick({target: {"task-clock": SECOND, "cpu.wait": 100_000, "psi.io.some": 250_000}})
    top(recording.write(build, tmp_path / "db")).shows(r"CPUS +CPUWAIT +WAITED +IOWAIT›", r"10\.0% +25\.0%")


def test_a_profile_takes_at_and_window(daemon):
    calls = dict(every_call(daemon.pid))
    daemon.call("Start", name="s")
    assert "error" not in daemon.call("AddProfile", **calls["AddProfile"] | {
        "frames": [{"kind": "python", "function": "recent", "file": "a"}], "stacks": [[0]],
        "samples": {"stack": [0], "thread": [0], "category": "i", "weight": [1],
                    "monotonic_ns": [time.monotonic_ns()]}})
    assert "recent" in daemon.run("profile", "s", "--at", "now", "--window", "1h").stdout
    assert "recent" not in daemon.run("profile", "s", "--at", "-1h", status=None).stdout


def test_headings_are_names(counting):
    _, pmuctl = counting
    for heading in "CPUWAIT", "cpuwait":
        assert {row["target"] for row in pmuctl.json("query", "--sort", heading, "--top", 1)} == {"/db"}
    assert {row["target"] for row in pmuctl.json("query", "--sort", "faults/s", "--top", 1)} == {"/web"}
    for option in "-e", "-M":
        assert {row["name"] for row in pmuctl.rows(option, "CPUWAIT,FAULT/s")} == {"psi.cpu.some", "page_fault_rate"}
    assert pmuctl.run("complete", "--", "query", "--sort", "CPUW").stdout == "CPUWAIT\n"


@pytest.mark.parametrize("command, advice", [
    ("blame --pid 1", "unknown option '--pid'; choose from --cgroup, --window, --since, --until, --at, "),
    ("query --by thread", "unknown scope 'thread'; choose from system, socket, "),
    ("query --by processes", "did you mean 'process'?"),
    ("query --sort LATENCY", "has no event or metric 'LATENCY'; choose from faults, psi.cpu.some, "),
    ("query --cgroup /cache", "unknown cgroup '/cache'; choose from /web, /db, /db/log"),
    ("query other", "unknown session 'other'; choose from made-up"),
    ("query --at lunch", "or a mark's text such as 'deploy'"),
    ("export parquet", "unknown format 'parquet'; choose from "),
    ("why", "unknown command 'why'; choose from backup, blame, "),
    ("events nothing-like-it", "'pmuctl events' lists the choices"),
    ("query -M cpi", "this session did not record 'cpi'; 'pmuctl start -M cpi' records it"),
    ("query -M topdown", "this session did not record 'topdown'"),
    ("query --sort cycles", "this session did not record 'cycles'; 'pmuctl start -e cycles' records it")])
def test_only_what_is_near_is_suggested(counting, command, advice):
    said = counting[1].run(*command.split(), status=2).stderr
    assert advice in said and ("did you mean" in said) == ("did you mean" in advice)
