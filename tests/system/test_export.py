"""What query and export print, for programs and for people."""

import csv
import io
import json
import os
import resource
import signal
import socket
import subprocess
import unicodedata

import pytest

from support.daemon import Pmuctl, clean_environment, read_reply
from support.recording import SECOND, UNKNOWN, Recording, Sample, column, metric
from support.terminal import run_on_terminal
from support.waiting import wait_for

FIELDS = ["time", "seconds", "scope", "target", "name", "value", "unit", "coverage", "quality"]
IN_UTC = {"env": clean_environment() | {"TZ": "UTC"}}


@pytest.fixture
def mixed(build, tmp_path):
    """Values of every quality."""
    recording = Recording(
        [column("task-clock", unit="ns"), column("cycles", "core"), column("instructions", "core"),
         column("io.read", "cgroup_file", unit="B"), column("ref-cycles", "core", unsupported="no PMU")],
        [metric("ipc", "instructions / cycles"), metric("rate", "cycles / duration_time", unit="/s")],
        start_ns=1772334600 * SECOND)
    web = recording.add("cgroup", "/web", ["task-clock", "cycles", "instructions", "io.read"])
    recording.tick({web: {"task-clock": 12_345_678, "cycles": 3_412_077, "instructions": 1204, "io.read": 3 << 19}})
    recording.tick({web: {"task-clock": 999_999_999, "cycles": Sample(50_000, "scaled", 0.25),
                          "instructions": UNKNOWN, "io.read": 17}})
    return recording.write(build, tmp_path / "pmud.db")


@pytest.fixture(scope="module")
def long_db(build, tmp_path_factory):
    """300,000 values."""
    recording = Recording([column(f"some-long-event-{index}") for index in range(10)])
    targets = [recording.add("cgroup", f"/a/rather/long/path/to/a/cgroup/漢字-{index}") for index in range(100)]
    for second in range(300):
        recording.tick({targets[second % 100]: {"some-long-event-9": second}})
    db = tmp_path_factory.mktemp("long") / "pmud.db"
    return recording.write(build, db), db


def test_csv_jsonl_and_json_agree(mixed):
    rows = mixed.rows()
    lines = [json.loads(line) for line in mixed.run("export", "jsonl").stdout.splitlines()]
    assert lines == mixed.json("query") and len(lines) == 14
    assert all(list(line) == FIELDS for line in lines)
    assert [{key: "" if value is None else str(value) for key, value in line.items()} for line in lines] == rows
    assert mixed.json("query", "--since", "-1s") == []


def test_csv_lines_end_as_the_rfc_says_in_any_locale(mixed):
    outputs = {subprocess.run([*mixed.command, "export", "csv"], env=clean_environment() | {"LC_ALL": locale},
                              capture_output=True, check=True).stdout for locale in ("C", "de_DE.UTF-8")}
    assert len(outputs) == 1 and all(output.count(b"\n") == output.count(b"\r\n") == 15 for output in outputs)


def test_other_peoples_text_stays_text(build, tmp_path):
    recording = Recording([column("faults")])
    web = recording.add("cgroup", '/a,"b"\x1b[2J\x9b', label="\x1b]0;title\x07")
    phases = {"=SUM(A1)": "'=SUM(A1)", "+1+1": "'+1+1", "-2+3": "'-2+3", " @x": "' @x", "a;=b": "a;=b", "-": "-",
              "-1": "-1", "two\nlines": "two\\x0alines", "\t=x": "\\x09=x", "é": "é"}
    for phase in phases:
        recording.tick({web: {"faults": 1}}, phase=phase)
    pmuctl = recording.write(build, tmp_path / "pmud.db")
    assert [row["target"] for row in pmuctl.rows("--by", "phase")] == list(phases.values())
    assert [row["target"] for row in pmuctl.json("query", "--by", "phase")] == list(phases)
    assert pmuctl.rows()[0]["target"] == '/a,"b"\\x1b[2J\\xc2\\x9b'
    assert pmuctl.json("query")[0]["target"] == '/a,"b"\x1b[2J\x9b'
    for arguments in (["query"], ["query", "--step", "all"], ["query", "--summary"], ["export", "jsonl"]):
        assert not set(run_on_terminal([*pmuctl.command, *arguments])) & set("\x1b\x9b\x07")


def test_a_table_has_units_rounding_and_marks(mixed):
    assert mixed.run("query", **IN_UTC).stdout == """\
TIME                  OVER  CGROUP     ipc    rate  task-clock  cycles  instructions  io.read
                                                /s
2026-03-01 03:10:01  1.00s  /web    <0.001   3.41M      12.3ms   3.41M          1204  1.50MiB
2026-03-01 03:10:02  1.00s  /web         ?  ~50000       1.00s  ~50000             ?      17B
unsupported here: ref-cycles
~ scaled: an estimate, since the counter was shared; ? unknown
"""


def test_a_lone_record_is_a_list(mixed):
    assert mixed.run("query", "--step", "all", "-e", "cycles,instructions,ref-cycles", **IN_UTC).stdout == """\
cgroup /web, over 2.00s up to 2026-03-01 03:10:02
cycles        ~3,462,077
instructions      *1,204
ref-cycles           n/a
~ scaled: an estimate, since the counter was shared; * partial: some of it was not measured; n/a unsupported
"""


@pytest.mark.parametrize("columns", [60, 80, 132])
@pytest.mark.parametrize("arguments", [["--step", "all", "--full"], ["--summary"]])
def test_tables_fit_the_terminal_and_lose_no_column(long_db, columns, arguments):
    pmuctl, _ = long_db
    lines = run_on_terminal([*pmuctl.command, "query", "--sort", "some-long-event-9", "--top", 3, *arguments],
                            columns).splitlines()
    widths = {line: sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in line) for line in lines}
    assert max(widths.values()) <= columns
    assert any("-99 " in line and ("597" in line or "299" in line) for line in lines)


def test_a_long_export_comes_in_several_replies_and_is_whole(long_db, tmp_path):
    pmuctl, _ = long_db
    pmuctl.run("export", "csv", "-o", tmp_path / "out.csv")
    rows = list(csv.reader(io.StringIO((tmp_path / "out.csv").read_text())))[1:]
    assert len({(row[0], row[3], row[4]) for row in rows}) == len(rows) == 300_000
    assert sum(int(row[5]) for row in rows) == sum(range(300))
    assert os.listdir(tmp_path) == ["out.csv"]


def test_a_failed_export_leaves_the_old_file(long_db, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    pmuctl, _ = long_db
    out = tmp_path / "out.csv"
    out.write_text("old")
    pmuctl.run("export", "csv", "-e", "typo", "-o", out, status=2)
    assert "File too large" in pmuctl.run("export", "csv", "-o", out, status=1, preexec_fn=limit_files).stderr
    assert out.read_text() == "old" and os.listdir(tmp_path) == ["out.csv"]
    assert "No such file" in pmuctl.run("export", "csv", "-o", tmp_path / "no/out.csv", status=1).stderr
    assert "No space" in pmuctl.run("export", "csv", "-o", "/dev/full", status=1).stderr
    assert "did you mean 'jsonl'?" in pmuctl.run("export", "json", status=2).stderr


def test_an_export_keeps_a_files_mode_and_links(mixed, tmp_path):
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link").symlink_to("real")
    mixed.run("export", "csv", "-o", "link", cwd=tmp_path)
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_mode & 0o777 == 0o640
    assert (tmp_path / "real").read_text() == mixed.run("export", "csv", "-o", "/dev/stdout").stdout


@pytest.fixture
def serving(long_db, start_daemon):
    return start_daemon(db=long_db[1])


def test_an_export_never_replaces_the_store(serving):
    assert "the store itself" in serving.run("export", "csv", "-o", serving.db, status=2).stderr


def test_an_interrupted_export_leaves_nothing(serving, build, new_folder, tmp_path):
    address = new_folder() / "stalled.sock"
    with socket.create_server(str(address), family=socket.AF_UNIX) as listener:
        listener.settimeout(60)
        with Pmuctl(build / "pmuctl", "--socket", address).spawn("export", "csv", "-o", tmp_path / "out.csv") as export:
            with listener.accept()[0] as connection:
                while (method := read_reply(connection)["method"]) != "io.pmud.Query":
                    connection.sendall(json.dumps(serving.call(method)).encode() + b"\0")
                assert len(os.listdir(tmp_path)) == 1
                export.terminate()
                assert export.wait() == -signal.SIGTERM
    assert os.listdir(tmp_path) == []


def test_a_long_export_shows_progress_on_a_terminal_only(long_db, tmp_path):
    pmuctl, _ = long_db
    with subprocess.Popen(["sh", "-c", "head -c 1; sleep 0.6; cat"], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL) as slow_reader:
        shown = run_on_terminal([*pmuctl.command, "export", "csv"], stdout=slow_reader.stdin)
    assert "exporting:" in shown and "%" in shown and shown.endswith("    \r")
    assert pmuctl.run("export", "csv", "-o", tmp_path / "out.csv").stderr == ""


def test_replies_are_columns(serving):
    select = {"step": "all", "top": 2, "sort": "some-long-event-9", "events": ["some-long-event-9"], "since": None}
    reply = serving.call("Query", select=select)["parameters"]
    assert [reply["targets"][index]["name"][-2:] for index in reply["target"]] == ["99", "98"]
    assert reply["length_ns"] == 2 * [300 * SECOND]
    assert reply["columns"] == [
        {"name": "some-long-event-9", "unit": "", "kind": "count", "values": [597, 594], "quality": "ee"}]
    assert serving.call("Query")["error"] == "io.pmud.LimitExceeded"
    assert serving.call("Query", select={"top": 0})["error"] == "io.pmud.BadUsage"


def test_a_caller_that_leaves_in_mid_answer_ends_its_query(serving):
    def threads():
        return len(os.listdir(f"/proc/{serving.pid}/task"))

    with serving.connect() as connection:
        connection.sendall(json.dumps({"method": "io.pmud.Query", "more": True}).encode() + b"\0")
        assert read_reply(connection)["continues"]
        busy = threads()
    wait_for(lambda: threads() < busy, "the query to end")
