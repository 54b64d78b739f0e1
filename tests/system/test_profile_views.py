"""Ways to look at a native profile: by neighbour, task and module, against another, its sleeps, and in other tools."""

import json
import shutil
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest

from support.pprof import pprof_weights
from support.sampling import compile_stacks, rows_of
from support.waiting import wait_for

MS = 1_000_000
SVG = "{http://www.w3.org/2000/svg}"
CLOCK = ("-e", "cpu-clock")


@pytest.fixture(scope="module")
def program(libdw, tmp_path_factory):
    return compile_stacks(tmp_path_factory.mktemp("stacks") / "stacks")


def folded_percent(daemon, function, *arguments):
    stacks = [line.rsplit(" ", 1) for line in daemon.run("export", "folded", *arguments).stdout.splitlines()]
    inside = sum(int(number) for stack, number in stacks if function in stack.split(";"))
    return 100 * inside / sum(int(number) for _, number in stacks)


def test_several_events_and_their_weights_in_every_export(daemon, program, tmp_path):
    daemon.run("record", "--name", "p", *CLOCK, "-e", "page-faults,alignment-faults", program, "faults")
    sources = daemon.json("profile", "p")["sources"]
    assert [(source["name"], source["samples"] > 0) for source in sources] == [
        ("cpu-clock", True), ("page-faults", True), ("alignment-faults", False)]
    rows = rows_of(daemon, "p", "-e", "page-faults")
    assert rows["burst"]["total_percent"] == pytest.approx(90, abs=5)
    assert rows["burst"]["samples"] < 5 * rows["trickle"]["samples"]
    assert rows_of(daemon, "p", *CLOCK)["trickle"]["total_percent"] > 30
    assert folded_percent(daemon, "burst", "p", "-e", "page-faults") == pytest.approx(rows["burst"]["total_percent"])

    for event, kind in ("page-faults", "page-faults/count"), ("cpu-clock", "cpu/nanoseconds"):
        daemon.run("export", "pprof", "p", "-e", event, "-o", tmp_path / "p.pb.gz")
        flat, cumulative = Counter(), Counter()
        for row in daemon.json("profile", "p", "-e", event)["sources"][0]["rows"]:
            flat[row["function"]] += row["self"]
            cumulative[row["function"]] += row["total"]
        theirs = pprof_weights(tmp_path / "p.pb.gz")
        assert theirs[:2] == (kind, flat)
        assert all(theirs[2][name] == cumulative[name] for name in ("main", "burst", "trickle"))


def test_callers_and_callees(daemon, program):
    daemon.run("record", "--name", "p", program, "early=300", "late=100", "deep=5")
    callers = rows_of(daemon, "p", "--callers", "shared")
    assert {name: row["share_percent"] for name, row in callers.items()} == pytest.approx(
        {"early": 54.5, "late": 18.2, "deep": 27.3}, abs=3)
    assert callers["early"]["total"] == pytest.approx(rows_of(daemon, "p")["early"]["total"], rel=0.02)
    callees = rows_of(daemon, "p", "--callees", "deep")
    assert [callees[name]["share_percent"] for name in ("deep", "shared")] == pytest.approx([100, 100], abs=2)
    lines = daemon.run("profile", "p", "--callers", "shared", "--lines").stdout.splitlines()
    assert lines[2].split() == ["TOTAL", "SHARE", "LINE", "CALLER"] and lines[3].split()[2].startswith("stacks.c:")
    assert "did you mean 'shared'" in daemon.run("profile", "p", "--callers", "shard", status=2).stderr
    for options in ["--callers", "a", "--callees", "b"], ["--by", "cpu"], ["--by=thread", "--lines"], ["-e", "sleep"]:
        assert daemon.run("profile", "p", *options, status=2).stdout == ""


def test_by_process_thread_and_module(daemon, program, tmp_path):
    other = shutil.copy(program, tmp_path / "other")
    daemon.run("record", "--name", "p", "sh", "-c", f"{program} threads; {other} early=100; true")

    def shares(by, member):
        rows = daemon.json("profile", "p", "--by", by)["sources"][0]["rows"]
        assert sum(row["self_percent"] for row in rows) == pytest.approx(100)
        return {row[member]: row["total_percent"] for row in rows if row["total_percent"] > 5}

    assert shares("process", "command") == pytest.approx({"stacks": 80, "other": 20}, abs=3)
    assert shares("thread", "command") == pytest.approx({"major": 60, "minor": 20, "other": 20}, abs=3)
    assert [shares("module", "module")[str(path)] for path in (program, other)] == pytest.approx([80, 20], abs=3)
    daemon.run("record", "--name", "slow", "-F", 99, program, "threads")  # The first thread hardly runs.
    (row,) = daemon.json("profile", "slow", "--by", "process")["sources"][0]["rows"]
    assert row["command"] == "stacks"
    table = daemon.run("profile", "p", "--by", "thread").stdout.splitlines()
    assert table[1].split() == ["TOTAL", "SAMPLES", "PID", "TID", "THREAD"] and table[2].endswith("major")


@pytest.mark.parametrize("event", ["sched:sched_switch", "sched:*"])
def test_where_threads_slept(daemon, program, event):
    assert "-e sleep" in daemon.run("record", "--name", "p", "-e", event, program, "naps", "early=100").stderr
    rows = rows_of(daemon, "p", "-e", "sleep")
    # The timer is set before the thread leaves its CPU, so a sleep can be a little shorter than was asked for.
    assert 90 * MS < rows["short_nap"]["total"] < 150 * MS and 290 * MS < rows["long_nap"]["total"] < 350 * MS
    assert "early" not in rows and rows["clock_nanosleep"]["total_percent"] > 90
    assert sum(row["self_percent"] for row in rows.values() if "libc.so" in row["module"]) > 90
    in_folded = folded_percent(daemon, "long_nap", "p", "-e", "sleep")
    assert in_folded == pytest.approx(rows["long_nap"]["total_percent"], abs=0.1)
    assert folded_percent(daemon, "early", "p") > 90

    events = json.loads(daemon.run("export", "trace", "p").stdout)["traceEvents"]
    (nap,) = [event for event in events if event["name"] == "long_nap" and event["dur"] > 10_000]
    assert (nap["ts"], nap["dur"]) in [(event["ts"], event["dur"]) for event in events if event["name"] == "sleeping"]
    start_s = daemon.session("p")["started_ns"] / 1e9
    parts = [rows_of(daemon, "p", "-e", "sleep", side, f"@{start_s + 0.3:.6f}").get("long_nap", {"total": 0})["total"]
             for side in ("--until", "--since")]
    assert sum(parts) == pytest.approx(rows["long_nap"]["total"], abs=MS) and max(parts) < 300 * MS


def test_one_run_against_another_build(daemon, program, tmp_path):
    daemon.run("record", "--name", "old", *CLOCK, program, "early=200", "late=100", "deep=1")
    daemon.run("record", "--name", "new", *CLOCK, shutil.copy(program, tmp_path / "new"), "early=200", "late=400")
    rows = rows_of(daemon, "new", "--against", "old")
    assert {name: rows[name]["total_change"] / MS for name in ("early", "late", "deep", "main")} == pytest.approx(
        {"early": 0, "late": 300, "deep": -150, "main": 150}, abs=25)
    table = daemon.run("profile", "new", "--against", "old").stdout.splitlines()
    assert table[0].startswith("before: old, ") and table[3].split()[:3] == ["BEFORE", "AFTER", "CHANGE"]
    assert table[4].split()[2].startswith("+1")

    graph = ElementTree.fromstring(daemon.run("export", "flamegraph", "new", "--against", "old").stdout)
    calls = {call.findtext(f"{SVG}text"): call for call in graph.find(f"{SVG}svg")}
    hues = [calls[name].find(f"{SVG}rect").get("fill").split(",")[0] for name in ("late", "deep")]
    assert hues == ["hsl(4", "hsl(215"]
    assert float(calls["deep"].get("width").rstrip("%")) == pytest.approx(20, abs=3)
    folded = daemon.run("export", "folded", "new", "--against", "old").stdout
    lines = [line.rsplit(" ", 2) for line in folded.splitlines()]
    assert [sum(int(line[side]) for line in lines if ";late" in line[0]) for side in (1, 2)] == pytest.approx(
        [100_000, 400_000], abs=25_000)

    daemon.run("record", "--name", "faults", "-e", "page-faults", "true")
    for operand, message in ("faults", "cannot be compared"), ("olf", "did you mean 'old'"), ("old@1m", "FROM..TO"):
        assert message in daemon.run("profile", "new", "--against", operand, status=2).stderr


def test_two_ranges_are_compared_as_rates(daemon, program, cleanup):
    process = cleanup.enter_context(subprocess.Popen([program, "wait", "early=200", "wait", "late=400", "wait"],
                                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
    process.stdout.readline()
    daemon.start("--name", "p", "--profile", "--sample-event", "cpu-clock", "-F", 999, "--pid", process.pid)
    for mark in "start", "deploy":
        daemon.run("mark", mark)
        process.stdin.write(b"\n")
        process.stdout.readline()
    daemon.run("mark", "end")
    daemon.run("stop", "p")
    start, deploy, end = (mark["time_ns"] for mark in daemon.json("show", "p")["marks"])
    scale = (end - deploy) / (deploy - start)
    for arguments in (["p@deploy..end", "--against", "p@start..deploy"],
                      ["p", "--since", "deploy", "--until", "end", "--against", "@start..deploy"]):
        assert daemon.json("profile", *arguments)["scale"] == pytest.approx(scale, rel=0.01)
        rows = rows_of(daemon, *arguments)
        assert (rows["early"]["total_change"], rows["late"]["total_change"]) == pytest.approx(
            (-200 * MS * scale, 400 * MS), rel=0.1)
        assert "scaled from" in daemon.run("export", "flamegraph", *arguments).stdout


def test_a_search_in_the_report_finds_what_is_too_narrow_to_draw(daemon, program, export_html, browser, tmp_path):
    daemon.run("record", "--name", "p", "-F", 3001, program, "maze=400")
    browser.open(export_html(daemon, "p"))
    page = tmp_path / "figure.html"
    page.write_text(browser.evaluate("document.querySelector('#profile iframe').srcdoc"))
    browser.open(page)
    assert browser.texts(".flame-calls text").count("needle") < 10

    def search(text):
        browser.evaluate(f"""document.querySelector("input").value = {json.dumps(text)};
                             document.querySelector("input").dispatchEvent(new Event("input"))""")
        return wait_for(lambda: browser.texts("output")[0], "the search")

    rows = rows_of(daemon, "p")
    one, other = (rows[name]["total_percent"] for name in ("needle", "needle_case"))
    assert one > 30 and other > 20
    assert [search(text) for text in ("needle", "^needle$", '"needle"')] == [f"{one:.1f}% match"] * 3
    assert search("NEEDL") == f"{one + other:.1f}% match"
    assert search("turn_left") == f"{rows['turn_left']['total_percent']:.1f}% match"
    for text in '"stacks"', '"all"', "^(stacks|all)$", "(?":
        assert (search(text), browser.texts(".flame-match")) == ("0.0% match", [])
