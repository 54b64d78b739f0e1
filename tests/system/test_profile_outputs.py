"""The table, folded stacks, flame graph and trace, mostly of a profile whose every sample is made here."""

import json
import sys
import time
from xml.etree import ElementTree

import pytest

from support.daemon import clean_environment
from support.waiting import wait_for

MS = 1_000_000
SVG = "{http://www.w3.org/2000/svg}"
ODD = "<script>alert(1)</script>;&]]>\x1b[2J\n\uffff"

FRAMES = [("main", 1), ("parse", 10), ("parse", 11), ("solve", 20), (ODD, 30), ("fetch", 40)]
# A stack, its category, and how many samples of 10 ms it has, in the order of time.
LOADING = [([0, 1], "i", 3), ([0, 2], "n", 2), ([0, 5], "w", 4)]
SOLVING = [([0, 3, 3], "i", 4), ([0, 4], "i", 1)]


def add_samples(daemon, parts):
    rows = [(stack, category) for stack, (_, category, count) in enumerate(parts) for _ in range(count)]
    times = [time.monotonic_ns() + 10 * MS * (row + 1) for row in range(len(rows))]
    time.sleep(0.01 * (len(rows) + 1))  # The samples must lie in this phase.
    reply = daemon.call(
        "AddProfile", session="made", frequency_hz=100, stacks=[stack for stack, _, _ in parts],
        frames=[{"kind": "python", "function": name, "file": "/app/app.py", "line": line} for name, line in FRAMES],
        threads=[{"pid": 7, "tid": 8, "command": "worker"}],
        samples={"stack": [stack for stack, _ in rows], "thread": [0] * len(rows), "weight": [10 * MS] * len(rows),
                 "category": "".join(category for _, category in rows), "monotonic_ns": times})
    assert "error" not in reply, reply


@pytest.fixture
def made(daemon):
    daemon.start("--name", "made", "-e", "page-faults")
    add_samples(daemon, LOADING)
    daemon.run("mark", "loaded")
    daemon.run("phase", "solve")
    add_samples(daemon, SOLVING)
    daemon.run("stop", "made")
    return daemon


def shares(pmuctl, *arguments):
    (source,) = pmuctl.json("profile", *arguments)["sources"]
    return [(row["function"], row.get("line"), row["self_percent"], row["total_percent"]) for row in source["rows"]]


def test_functions_and_lines(made):
    assert shares(made) == [("parse", None, 50, 50), ("solve", None, 40, 40), (ODD, None, 10, 10),
                            ("fetch", None, 0, 0), ("main", None, 0, 100)]
    assert shares(made, "--lines", "--top", 3) == [("solve", 20, 40, 40), ("parse", 10, 30, 30), ("parse", 11, 20, 20)]


def test_the_table(made):
    text = made.run("profile").stdout
    lines = [line.split() for line in text.splitlines()]
    assert text.startswith("14 samples of python at 100 Hz, 0 lost, covering ")
    assert "\x1b" not in text and len(lines) == 7
    assert lines[1] == ["SELF", "TOTAL", "INTERPRETER", "NATIVE", "WAITING", "FILE", "FUNCTION"]
    assert lines[2] == ["50.0%", "50.0%", "30.0ms", "20.0ms", "-", "app.py", "parse"]
    assert lines[5] == ["0.0%", "0.0%", "-", "-", "40.0ms", "app.py", "fetch"]


@pytest.mark.parametrize("selection, hottest", [(["--phase", "solve"], ("solve", None, 80, 80)),
                                                (["--since", "loaded"], ("solve", None, 80, 80)),
                                                (["--until", "loaded"], ("parse", None, 100, 100))])
def test_selection(made, selection, hottest):
    assert shares(made, *selection)[0] == hottest
    assert ("solve (" in made.run("export", "folded", *selection).stdout) == (hottest[0] == "solve")


def test_folded_stacks(made):
    odd, *others = made.run("export", "folded").stdout.splitlines()
    assert odd.count(";") == 2 and odd.endswith(" (app.py:30) 10000")
    assert others == ["worker;main (app.py:1);fetch (app.py:40);[waiting] 40000",
                      "worker;main (app.py:1);parse (app.py:10) 30000",
                      "worker;main (app.py:1);parse (app.py:11);[native] 20000",
                      "worker;main (app.py:1);solve (app.py:20);solve (app.py:20) 40000"]


def test_what_cannot_be_shown(made):
    assert "--by is for counters" in made.run("export", "folded", "--by", "cpu", status=2).stderr
    assert "did you mean 'python'" in made.run("export", "flamegraph", "-e", "pyton", status=2).stderr
    made.start("--name", "plain", "-e", "page-faults")
    for command in ["profile"], ["export", "folded"], ["export", "flamegraph"]:
        result = made.run(*command, "plain", status=2)
        assert "profile" in result.stderr and result.stdout == ""


def test_the_flame_graph_is_whole_without_its_script(made):
    graph = ElementTree.fromstring(made.run("export", "flamegraph", "--phase", "solve").stdout)
    calls = [(call.findtext(f"{SVG}text").rsplit(" (")[0][:8], call.get("x"), call.get("width"))
             for call in graph.find(f"{SVG}svg")]
    assert calls == [("all", "0%", "100%"), ("worker", "0%", "100%"), ("main", "0%", "100%"),
                     ("<script>", "0%", "20%"), ("solve", "20%", "80%"), ("solve", "20%", "80%")]
    assert len(list(graph.iter(f"{SVG}script"))) == 1


def test_zoom_search_and_details_in_a_browser(made, browser, tmp_path):
    def shown():
        return browser.evaluate("""[...document.querySelectorAll(".flame-calls > svg:not(.flame-hidden)")].map(
            call => [call.lastChild.textContent.split(" ")[0], Math.round(parseFloat(call.getAttribute("width")))])""")

    made.run("export", "flamegraph", "-o", tmp_path / "flame.svg")
    browser.open(tmp_path / "flame.svg")
    whole = shown()
    fetch = ".flame-calls > svg:nth-child(5) rect"
    browser.mouse("Moved", fetch)
    assert browser.texts(".flame-details") == ["fetch (app.py:40): 28.57%, 4 samples, 40.0ms, in /app/app.py"]
    browser.click(fetch)
    assert shown() == [[name, 100] for name in ("all", "worker", "main", "fetch", "[waiting]")]
    browser.click("button")
    assert shown() == whole and len(whole) == 11

    browser.click("input")
    browser.call("Input.insertText", text="SOLVE")
    wait_for(lambda: browser.texts("output")[0], "the search")
    assert browser.texts(".flame-match text") == ["solve (app.py:20)"] * 2
    assert browser.texts("output") == ["40.0% match"]  # Its TOTAL, in which waiting has no part.


def test_the_report_has_the_flame_graph(made, browser, tmp_path):
    made.run("export", "html", "-o", tmp_path / "report.html")
    browser.open(tmp_path / "report.html")
    assert "solve (app.py:20): 28.57%" in browser.evaluate("document.querySelector('#profile iframe').srcdoc")


def test_samples_in_the_trace(made):
    events = json.loads(made.run("export", "trace").stdout)["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    spans = [event for event in events if event.get("cat") == "sample"]
    lengths = {(tracks[span["tid"]], span["name"]): round(span["dur"] / 1000) for span in spans}
    assert lengths["worker 8: python", "parse (app.py:10)"] == 30
    assert lengths["worker 8: python", "[native]"] == 20
    assert lengths["worker 8: waits in fetch (app.py:40)", "[waiting]"] == 40
    (phase,) = [event for event in events if event.get("cat") == "phase"]
    solving = [span for span in spans if span["name"].startswith("solve")]
    assert len(solving) == 2 and all(phase["ts"] < span["ts"] < phase["ts"] + phase["dur"] for span in solving)


def test_native_and_python_samples_of_one_run_stay_apart(daemon, source, tmp_path):
    (tmp_path / "job.py").write_text("import time\nwhile time.thread_time() < 0.5: pass\ntime.sleep(0.3)")
    daemon.run("record", "-e", "cpu-clock,sched:sched_switch", "--", sys.executable, "-Bm", "pmud", "job.py",
               cwd=tmp_path, env=clean_environment() | {"PYTHONPATH": str(source / "client/python")})
    sources = {entry["name"]: entry for entry in daemon.json("profile")["sources"]}
    assert set(sources) == {"cpu-clock", "python"}
    assert "left out, unless -e names them" in daemon.run("export", "folded").stderr
    assert "job.py:2" in daemon.run("export", "folded", "-e", "python").stdout
    native = daemon.run("export", "folded", "-e", "cpu-clock").stdout
    assert sum(int(line.split()[-1]) for line in native.splitlines()) == sources["cpu-clock"]["samples"]
    assert "job.py" not in native

    events = json.loads(daemon.run("export", "trace").stdout)["traceEvents"]
    states = [event for event in events if event.get("cat") == "state"]
    assert sum(state["dur"] for state in states if state["name"].startswith("running on CPU")) > 450_000
    assert any(state["name"] == "sleeping" and state["dur"] > 290_000 for state in states)
