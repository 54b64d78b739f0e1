"""Names that look like HTML, formulas or terminal escapes stay plain text in every command and every export format.

Commands and formats are read from pmuctl itself, so a new one is checked here without being listed."""

import csv
import io
import json
import re
import sqlite3
import tempfile
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support.cgroups import Cgroup, Workload, cgroup2_mount
from support.daemon import Daemon, Pmuctl, clean_environment
from support.pprof import pprof_weights
from support.prometheus import free_port, get
from support.terminal import run_on_terminal

# Each name holds this word, which shows where it went.
WORD = "zebra"
NAMES = [f"<{WORD} onload=x>&lt;\"'<!--", f"={WORD}(1),=2+{WORD}", f"@{WORD}\",\"=1+{WORD}",
         f"\x1b[5m{WORD}\x1b]0;x\x07\x9b2J\r"]
# A cgroup's name can have neither of these.
LABELS = [*NAMES, f"</script><{WORD}>]]>", f"-1\n{WORD}"]
# Sessions refuse control characters.
FIRST, SECOND = NAMES[:2]
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")

# They show no stored name, or have tests of their own.
NOT_SHOWING = {"start", "stop", "pause", "resume", "delete", "mark", "phase", "backup", "run", "record", "top",
               "export", "compare"}
SHOWING = {
    "query": [("--by", "cgroup"), ("--by", "phase"), ("--by", "cgroup", "--summary"),
              ("--by", "phase", "--step", "all")],
    "live": [("--count", "1", "--by", "cgroup"), ("--count", "1", "--by", "phase")],
    "sql": [(f"SELECT * FROM {view}",) for view in ("marks", "targets", "sessions", "samples LIMIT 5000")],
    "diff": [(FIRST, SECOND), (FIRST, SECOND, "--cgroup", f"/*/*{WORD}*")],
    "list": [()],
    "status": [()],
    "show": [()],
}


@pytest.fixture(scope="module")
def named(build):
    """A daemon with two sessions, their cgroups, marks and phases, all so named. The second is still running."""
    mount = cgroup2_mount()
    try:
        parent = Cgroup(mount or Path("/proc"))
    except OSError:
        pytest.skip("there is no writable cgroup v2 tree")
    with tempfile.TemporaryDirectory(prefix="pmud-test-") as folder:
        workloads, port = [], free_port()
        daemon = Daemon(build, Path(folder), "--listen", port)
        daemon.port = port
        try:
            workloads += [Workload(build / "tests/tools/workload", parent.child(name)) for name in NAMES]
            for session in (FIRST, SECOND):
                daemon.start("--name", session, "--system", "--cgroup", f"{parent.path}/*", "-I", "500ms",
                             "--profile")
                for label in LABELS:
                    daemon.run("mark", "--", label)
                    daemon.run("phase", "--", label)
                    for workload in workloads:
                        workload.do("spin", 10)
            daemon.run("stop", FIRST)
            yield daemon
        finally:
            for workload in workloads:
                workload.end()
            daemon.terminate()
            parent.remove()


def check_terminal(text):
    assert not CONTROLS.search(text), f"{CONTROLS.search(text)} in {text!r:.2000}"
    assert f"-1\n{WORD}" not in text


def check_cells(text):
    for row in csv.reader(io.StringIO(text)):
        assert not [cell for cell in row if WORD in cell and cell.lstrip().startswith(tuple("=+-@"))], row


def check_markup(text):
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag != WORD and "onload" not in dict(attributes)

    Tags().feed(text)
    assert f"<{WORD}" not in text


def check_database(path):
    with closing(sqlite3.connect(path)) as connection:
        assert {text for text, in connection.execute("SELECT text FROM marks")} == set(LABELS)


def check_file(path):
    """By what it is, so that a new format needs no entry."""
    if path.read_bytes().startswith(b"SQLite"):
        return check_database(path)
    if path.read_bytes().startswith(b"\x1f\x8b"):  # In protobuf, a string has its length and needs no escapes.
        return pprof_weights(path)
    text = path.read_bytes().decode().replace("\r\n", "\n")
    if text.startswith("<"):
        check_markup(text)
        return check_terminal(text.replace("\t", " "))
    check_terminal(text)
    if not re.match(r"\{|\[[^a-z]", text):  # Folded stacks may start with [unknown].
        return check_cells(text)
    try:
        json.loads(text)
    except json.JSONDecodeError:
        assert [json.loads(line) for line in text.splitlines()]


def test_every_command_shows_names_as_text(named):
    commands = re.findall(r"^  ([a-z]+) ", named.run("--help").stdout, re.MULTILINE)
    assert {*SHOWING, "blame"} <= set(commands)
    for command in sorted(set(commands) - NOT_SHOWING):
        for arguments in SHOWING.get(command, [()]):
            for form in ((), ("--json",)):
                result = named.run(*form, command, *arguments, status=0 if command in SHOWING else None)
                check_terminal(result.stdout + result.stderr)
                assert WORD in result.stdout or command not in SHOWING or command == "diff", (command, arguments)


@pytest.mark.parametrize("arguments", [("query", "--by", "cgroup"), ("query", "--by", "phase"), ("show",),
                                       ("sql", "SELECT text FROM marks")], ids=" ".join)
def test_a_terminal_gets_no_escape_from_a_name(arguments, named):
    shown = run_on_terminal([*named.command, *arguments], columns=200, env=clean_environment() | {"NO_COLOR": "1"})
    check_terminal(shown)
    assert WORD in shown


@pytest.mark.parametrize("form", [(), ("--json",)], ids=["table", "json"])
def test_a_commands_summary_shows_its_words_and_phases_as_text(form, build, tmp_path):
    pmuctl = Pmuctl(build / "pmuctl", "--db", tmp_path / "db")
    script = 'for label; do "$0" phase -- "$label"; done'
    result = pmuctl.run(*form, "run", "--", "sh", "-c", script, build / "pmuctl", *LABELS)
    check_terminal(result.stderr)
    assert WORD in result.stderr


def test_every_export_format_holds_names_as_text(named, tmp_path):
    formats = named.run("complete", "export", "").stdout.split()
    assert {"csv", "jsonl", "sqlite", "html"} <= set(formats)
    selections = [(), ("--by", "cgroup"), ("--by", "phase")]
    with_names, refused = set(), {}
    for name in formats:
        for number, selection in enumerate(selections):
            path = tmp_path / f"{name}-{number}"
            result = named.run("export", name, FIRST, *selection, "-o", path, status=None)
            check_terminal(result.stderr)
            if result.returncode != 0:
                refused.setdefault(name, []).append(result.stderr)
            else:
                check_file(path)
                with_names |= {name} if WORD.encode() in path.read_bytes() else set()
    assert {"csv", "jsonl", "sqlite"} <= with_names
    # PerfSpect's format needs an Intel PMU, and html needs dygraphs. Any other must have been seen at least once.
    unseen = {name: reasons for name, reasons in refused.items() if len(reasons) == len(selections)}
    assert unseen.keys() <= {"perfspect", "html"}, unseen


def test_prometheus_labels_hold_names_as_text(named):
    named.wait_ticks(SECOND, 2)
    page = get(named.port)
    check_terminal(page)
    lines = [line for line in page.splitlines() if WORD in line]
    label = r'\w+="(?:[^"\\]|\\["\\n])*"'
    assert lines and all(re.fullmatch(rf"\w+\{{{label}(,{label})*\}} \S+", line) for line in lines)


@pytest.mark.parametrize("option", ["start --name", "mark text --session", "query --cgroup", "query --since",
                                    "query --events"])
def test_an_error_quotes_a_name_as_text(option, named):
    *words, last = option.split()
    result = named.run(*words, f"{last}={NAMES[-1].replace('[', '')}x", status=2)
    check_terminal(result.stderr + named.log())


@pytest.mark.parametrize("text", [f"a,={WORD}\n", f"<p><{WORD}></p>", f"\x1b[5m{WORD}", f'{{"a": "{WORD}"x"}}'])
def test_the_checks_notice_a_name_that_got_through(text, tmp_path):
    (tmp_path / "output").write_text(text)
    with pytest.raises((AssertionError, json.JSONDecodeError)):
        check_file(tmp_path / "output")
