"""pmuctl and the Python module against a pmud that dies or talks nonsense, and with output that cannot be written.

A sample of the faults is tried. PMUD_ALL_FAULTS=1 tries them all, which takes minutes."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.daemon import Daemon, Pmuctl, clean_environment
from support.impostor import ABSENT, Impostor, altered, places
from support.interface import every_call
from support.recording import Recording, Sample, column, metric
from support.simulation import Simulation
from support.store_file import edit_store

STORED = "made-up"
EXPORTS = [*(("export", name, STORED) for name in "csv jsonl sqlite perf-csv perfspect html".split()),
           *(("export", name, "s") for name in "trace folded flamegraph".split())]
WRITING = [*((*command, "-o", "out") for command in EXPORTS), ("backup", "out")]
PRINTING = [
    ("list",), ("status",), ("show", STORED), ("doctor",), ("events", "cycles"), ("metrics", "ipc"),
    ("events", "--encode", "cycles,uncore_nothing/event=1/"), ("metrics", "cache"), ("profile", "s", "--lines"),
    ("query", STORED, "--by", "cgroup", "--step", "1m"), ("query", STORED, "--summary"),
    ("query", STORED, "--summary", "--json"), ("live", "-I", "10ms", "--count", "2"), ("blame", STORED),
    ("diff", "--around", "note", STORED), ("sql", "SELECT * FROM minutes JOIN sessions USING (session)")]
COMMANDS = [*WRITING, *PRINTING, ("start", "--duration", "10ms"), ("run", "-o", "out", "--", "true")]
SAMPLED = 12
OLD = "an earlier export\n"
CONTROLS = re.compile("[\x00-\x09\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def write_store(build, db):
    """A minute of an Ice Lake server, in which one cgroup crowds another out."""
    counted = ["cycles", "cpu-clock", "psi.cpu.some"]
    recording = Recording([column("cycles", "core"), column("cpu-clock", unit="ns"),
                           column("psi.cpu.some", "pressure", unit="us", scope="system")],
                          [metric("cpu_utilization", r"cpu\-clock / 1e7 / duration_time / #num_cpus", unit="%")])
    recording.stretches[0]["layout"]["machine"] |= {"cpuid": "GenuineIntel-6-6A-6", "tsc_hz": 10**9, "pmus": ["cpu"]}
    cpus = recording.add_cpus(counted[:2], threads=1)
    web, hog = (recording.add("cgroup", path, counted) for path in ("/web", "/hog"))
    for step in range(12):
        load = 30 if step >= 8 else 1
        values = {cpu: {"cycles": Sample(10**9, "scaled", 0.5), "cpu-clock": 10**9} for cpu in cpus}
        values |= {web: {"psi.cpu.some": load * 50_000 + step, "cpu-clock": 10**9}, hog: {"cpu-clock": load * 10**8}}
        recording.tick(values, length_ns=5 * 10**9, phase="load" if step else None, ran_on={web: [0], hog: [0]})
        if step == 7:
            recording.mark("note")
    recording.write(build, db)


class Stage:
    """Runs commands against the impostor, in a folder that holds the file `out`."""

    def __init__(self, build, folder, daemon, impostor):
        self.daemon, self.impostor, self.folder = daemon, impostor, folder / "work"
        self.pmuctl = Pmuctl(build / "pmuctl", "--socket", impostor.server_address)
        self.folder.mkdir()
        self.recorded = {}

    def clear(self):
        for path in self.folder.iterdir():
            path.unlink()
        (self.folder / "out").write_text(OLD)

    def answers(self, command):
        """What the real pmud says to it."""
        if command not in self.recorded:
            self.impostor.prepare([], self.daemon)
            result = self.pmuctl.run(*command, cwd=self.folder, status=None, errors="replace")
            if "without dygraphs" in result.stderr:
                pytest.skip("pmuctl was built without dygraphs")
            assert result.returncode == (3 if "--encode" in command else 0), result.stderr
            self.recorded[command] = self.impostor.answers
        return self.recorded[command]

    def run(self, command, answers, what):
        """Whatever pmud says, pmuctl ends in good order, and after a failure the file is as it was."""
        self.clear()
        self.impostor.prepare(answers)
        result = self.pmuctl.run(*command, cwd=self.folder, status=None, errors="replace")
        about = (command, what, result.returncode, result.stderr)
        assert result.returncode in (0, 1, 2, 3, 125) and not re.search("Sanitizer|runtime error", result.stderr), about
        assert os.listdir(self.folder) == ["out"], about
        if result.returncode != 0:
            assert re.search(r"^pmuctl: \S.*\n\Z", result.stderr, re.MULTILINE), about
            assert (self.folder / "out").read_text(errors="replace") == OLD, about
        return result

    def values(self, command):
        """Each place in its replies' parameters, and what is there."""
        return [(place, value) for call, answer in enumerate(self.answers(command))
                for number in {0, len(answer) - 1} if "error" not in answer[number]
                for place, value in places(answer[number].get("parameters"), (call, number, "parameters"))]


@pytest.fixture(scope="module")
def stage(build):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pmud-test-")))
        write_store(build, folder / "pmud.db")
        sim = Simulation(folder, "icelake")
        daemon = Daemon(build, folder, *sim.arguments, program="pmud-sim", environment=sim.environment)
        stack.callback(daemon.terminate)
        calls = dict(every_call(os.getpid()))
        calls["AddProfile"]["samples"]["weight"] = [10**7]
        for method in ("Start", "AddMark", "SetPhase", "AddProfile", "Stop"):
            assert "error" not in daemon.call(method, **calls[method])
        impostor = stack.enter_context(contextlib.closing(Impostor(folder / "impostor")))
        yield Stage(build, folder, daemon, impostor)


def name_of(command):
    return " ".join(command)[:40]


@pytest.mark.parametrize("command", COMMANDS, ids=name_of)
def test_a_daemon_that_dies_or_babbles_is_a_failure(command, stage):
    """A failed export leaves the old file."""
    answers = stage.answers(command)
    last = (len(answers) - 1, len(answers[-1]) - 1)
    whole = json.dumps(answers[-1][-1]).encode()
    faults = [(whole[:len(whole) // 2], "closed the connection"), (whole[:-1] + b"\0", "cannot read pmud's answer")]
    if "error" not in answers[-1][-1]:
        faults.append((json.dumps(answers[-1][-1] | {"continues": True}).encode() + b"\0", "pmud"))
    for sent, message in faults:
        result = stage.run(command, altered(answers, last, sent), sent[-40:])
        assert result.returncode == (125 if command[0] == "run" else 1) and message in result.stderr


@pytest.mark.parametrize("reply", [b"\0", b"[]\0", b"\xff\0", b"{}\0", b'{"error": 7}\0', b"[" * 10000 + b"\0",
                                   b'{"error": "io.pmud.Failed", "parameters": {"message": ""}}\0',
                                   b'{"parameters": {"sessions": []}, "continues": 1}\0'], ids=lambda text: text[:20])
def test_what_is_no_reply_is_a_failure(reply, stage):
    assert stage.run(("list",), altered(stage.answers(("list",)), (0, 0), reply), reply[:20]).returncode == 1


def test_a_parameter_that_pmud_refuses_is_named(stage):
    reply = b'{"error": "org.varlink.service.InvalidParameter", "parameters": {"parameter": "spec.processes"}}\0'
    command = ("start", "--duration", "10ms")
    result = stage.run(command, altered(stage.answers(command), (0, 0), reply), reply)
    assert result.returncode == 2 and "does not accept the parameter 'spec.processes' of Start" in result.stderr


@pytest.mark.slow
def test_each_member_of_the_wrong_type_is_named(stage):
    """The interface leaves open what is in rows of SQL and in stacks, and whether values are integers."""
    tried = set()
    for command in reversed(COMMANDS):
        answers = stage.answers(command)
        for place, value in stage.values(command):
            kind = (answers[place[0]].method, *place[3:])
            if kind in tried or place[3] in ("rows", "stacks") and len(place) > 4:
                continue
            tried.add(kind)
            result = stage.run(command, altered(answers, place, [[]] if isinstance(value, dict) else {"": {}}), place)
            assert result.returncode != 0 and "cannot read pmud's answer" in result.stderr, (command, place)
            assert kind[0] in result.stderr or place[-2] in ("values", "min", "max", "p95"), result.stderr
    assert len(tried) > 300


def odd_values(value):
    if isinstance(value, list):
        return [ABSENT, [], value[:-1], value * 2]
    if isinstance(value, str):
        return [ABSENT, "", "?", value * 2]
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return [ABSENT, None, 0, -1, 10**6, 2**60, float("inf")]
    return [ABSENT, None, not value]


@pytest.mark.parametrize("command", COMMANDS, ids=name_of)
def test_odd_values_do_no_harm(command, stage):
    faults = [(place, odd) for place, value in stage.values(command) for odd in odd_values(value)]
    if not os.environ.get("PMUD_ALL_FAULTS"):
        faults = random.Random(1).sample(faults, min(SAMPLED, len(faults)))
    for place, odd in faults:
        stage.run(command, altered(stage.answers(command), place, odd), (place, odd))


CSV = ("export", "csv", STORED, "-o", "out")
FOLDED = ("export", "folded", "s", "-o", "out")
SQL = PRINTING[-1]


@pytest.mark.parametrize("command, method, keys, value", [
    (CSV, "Query", ("target", 0), 1), (CSV, "Query", ("target", 0), -1), (CSV, "Query", ("target", 0), None),
    (CSV, "Query", ("length_ns", 0), -1), (CSV, "Query", ("length_ns",), []), (CSV, "Query", ("time_ns",), 0),
    (CSV, "Query", ("columns", 0, "values"), [1]), (CSV, "Query", ("columns", 0, "values", 0), float("inf")),
    (CSV, "Query", ("columns", 0, "quality"), "x" * 12), (CSV, "Query", ("columns", 0, "coverage", 0), 1.5),
    (FOLDED, "ReadProfile", ("stacks", 0, 0), 9), (FOLDED, "ReadProfile", ("stacks", 0), 0),
    (FOLDED, "ReadProfile", ("samples", "thread", 0), 9), (FOLDED, "ReadProfile", ("samples", "weight"), []),
    (FOLDED, "ReadProfile", ("samples", "weight", 0), -1), (SQL, "Samples", ("columns", 0, "values"), []),
    (SQL, "Samples", ("target", 0), 9), (SQL, "Samples", ("length_ns",), []),
    (WRITING[4], "Show", ("layouts", 0, "machine", "sockets"), 2**32),
    (("backup", "out"), "Backup", ("data",), "AAAA"), (COMMANDS[-1], "EndRun", ("pass",), 2**60)])
def test_parts_that_do_not_fit_are_refused(command, method, keys, value, stage):
    answers = stage.answers(command)
    call = [answer.method for answer in answers].index(method)
    result = stage.run(command, altered(answers, (call, 0, "parameters", *keys), value), keys)
    assert result.returncode != 0 and "cannot read pmud's answer" in result.stderr


@pytest.mark.parametrize("command, method, member", [
    (PRINTING[9], "Query", "columns"), (WRITING[3], "Query", "columns"),
    (FOLDED, "ReadProfile", "sources")])
def test_a_later_reply_cannot_take_back_what_an_earlier_one_had(command, method, member, stage):
    answers = stage.answers(command)
    call = [answer.method for answer in answers].index(method)
    twice = altered(answers[call], (0, "parameters", member), [])
    twice.insert(0, answers[call][0] | {"continues": True})
    assert "cannot read pmud's answer" in stage.run(command, altered(answers, (call,), twice), member).stderr


def with_escapes(value, key=None):
    if isinstance(value, dict):
        return {name: with_escapes(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [with_escapes(member, key) for member in value]
    coded = not isinstance(value, str) or key in ("scope", "kind", "quality", "category", "state", "error", "data")
    return value if coded else value + "\x1b[5m\x9b\x07"


@pytest.mark.parametrize("form", [(), ("--json",)], ids=["text", "json"])
def test_no_text_of_the_daemons_reaches_the_terminal_raw(form, stage):
    for command in [*PRINTING, *COMMANDS[-2:-1], ("run", "--", "true"), *EXPORTS[:2], *EXPORTS[-3:]]:
        answers = stage.answers(command)
        for call, answer in enumerate(answers):
            for number, reply in enumerate(answer):
                answers = altered(answers, (call, number), with_escapes(reply))
        result = stage.run((*form, *command), answers, "escapes")
        assert not CONTROLS.search(result.stdout + result.stderr), command


@pytest.mark.parametrize("statement", [
    "UPDATE sessions SET details = '{\"spec\": 7}'", "UPDATE sessions SET details = '{\"notes\": [null]}'",
    "UPDATE layouts SET layout = json_set(layout, '$.machine.pmus', json('[1]'))"])
def test_a_doctored_store_is_refused(statement, build, tmp_path):
    write_store(build, tmp_path / "db")
    edit_store(tmp_path / "db", statement)
    result = Pmuctl(build / "pmuctl", "--db", tmp_path / "db").run("export", "perfspect", STORED, status=1)
    assert "store damaged" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("place, value", [((0, 0), b"{\0"), ((0, 0), b"[]\0"), ((0, 0, "parameters"), {}),
                                          ((1, 0), b""), ((1, 0, "parameters", "target", 0), 9)])
def test_python_raises_its_own_error(place, value, stage, source):
    answers = [stage.answers(("show", STORED))[0], stage.answers(CSV)[-1]]
    stage.impostor.prepare(altered(answers, place, value))
    script = "import pmud, sys; pmud.attach(socket=sys.argv[1]).rows()"
    result = subprocess.run([sys.executable, "-B", "-c", script, stage.impostor.server_address], text=True,
                            capture_output=True, env=clean_environment() | {"PYTHONPATH": source / "client/python"})
    assert result.stderr.splitlines()[-1].startswith("pmud._connection.Error: ")


def in_shell(stage, command, script):
    return subprocess.run(["sh", "-c", script, "sh", *stage.daemon.command, *command], cwd=stage.folder, text=True,
                          capture_output=True, env=clean_environment(), timeout=120)


@pytest.mark.parametrize("redirection, cause", [(">/dev/full", "No space left"), (">&-", "Bad file descriptor")])
def test_output_that_cannot_be_written_is_a_failure(redirection, cause, stage):
    for command in [*PRINTING[:6], *PRINTING[7:], *EXPORTS[:5], *EXPORTS[6:], ("backup", "-")]:
        result = in_shell(stage, command, f'exec "$@" {redirection}')
        assert result.returncode == 1 and f"cannot write to standard output: {cause}" in result.stderr, command


def test_a_closed_pipe_ends_it_quietly(stage):
    for command in [EXPORTS[0], ("live", "-I", "10ms"), SQL]:
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer) as closed:
            result = subprocess.run([*stage.daemon.command, *command], stdout=closed, stderr=subprocess.PIPE,
                                    timeout=120)
        assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")


def test_a_file_that_cannot_grow_keeps_what_it_had(stage):
    for command in WRITING:
        stage.clear()
        result = in_shell(stage, command, 'trap "" XFSZ; ulimit -f 0; exec "$@"')
        assert result.returncode == 1 and result.stderr.startswith("pmuctl: "), command
        assert os.listdir(stage.folder) == ["out"] and (stage.folder / "out").read_text() == OLD
