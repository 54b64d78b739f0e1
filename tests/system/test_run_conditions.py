"""What makes each run of a command the same work: its input, --prepare, --timeout, and children that outlive it."""

import hashlib
import json
import os
import random
import socket
import subprocess
from pathlib import Path

import pytest

from support.simulation import Simulation

DATA = random.Random(1).randbytes(700_000)
SUM = f"{hashlib.md5(DATA).hexdigest()}  -\n"


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    return tmp_path / "data"


def summary(daemon, tmp_path, *arguments, **options):
    stderr = daemon.run("run", "--json", "-o", tmp_path / "summary", *arguments, **options).stderr
    result = json.loads((tmp_path / "summary").read_text())
    return result | {"values": {entry["name"]: entry for entry in result["values"]}, "stderr": stderr}


def test_each_run_reads_a_file_from_where_it_stood(daemon, data):
    assert daemon.run("run", "-r", 2, "--warmup", 1, "--input", data, "--", "md5sum").stdout == SUM * 3
    data.write_bytes(b"read before" + DATA)
    with data.open("rb", buffering=0) as file:
        file.read(len("read before"))
        assert daemon.run("run", "-r", 2, "--warmup", 1, "--", "md5sum", stdin=file).stdout == SUM * 3
    assert "absent" in daemon.run("run", "--name", "n", "--input", "absent", "--", "true", status=125).stderr
    assert "n" not in [entry["name"] for entry in daemon.json("list")]


@pytest.mark.parametrize("kind", ["pipe", "socket", "named"])
def test_each_run_reads_all_of_a_stream(daemon, data, kind):
    """Each run gets the same input."""
    reader, writer = (end.detach() for end in socket.socketpair()) if kind == "socket" else os.pipe()
    with subprocess.Popen(["sh", "-c", f"head -c 10 {data}; tail -c +11 {data}"], stdout=writer):
        os.close(writer)
        way = {"pass_fds": [reader]} if kind == "named" else {"stdin": reader}
        options = ["--input", f"/dev/fd/{reader}"] if kind == "named" else []
        assert daemon.run("run", "-r", 2, "--warmup", 1, *options, "--", "md5sum", **way).stdout == SUM * 3
    os.close(reader)


def test_each_pass_of_an_exact_run_gets_the_input(root, start_daemon, tmp_path):
    daemon = start_daemon(sim=Simulation(tmp_path, "zen3"))
    events = ",".join(f"cpu/event={code}/" for code in range(0x60, 0x6a))
    lines = daemon.run("run", "--exact", "-e", events, "--", "cat", input="text\n").stdout.splitlines()
    assert len(lines) >= 2 and set(lines) == {"text"}


def test_a_stream_may_have_no_end_or_be_meant_for_the_caller(daemon):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert daemon.run("run", "-r", 3, "--", "head", "-n", 2, stdin=endless.stdout).stdout == "y\n" * 6
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb", 0) as ours, os.fdopen(writer, "wb", 0) as script:
        daemon.run("run", "-r", 3, "--", "true", stdin=ours)
        script.write(b"the next line\n")
        daemon.run("run", "-r", 3, "--", "true", stdin=ours)
        script.close()
        assert ours.read() == b"the next line\n"


def test_prepare_runs_before_each_run_and_is_not_counted(daemon, build, tmp_path):
    prepare = f"{build}/tests/tools/workload touch 20000; echo fresh >{tmp_path}/input; echo >>{tmp_path}/count"
    result = summary(daemon, tmp_path, "-r", 2, "--warmup", 1, "--prepare", prepare, "--", "rm", tmp_path / "input")
    assert result["values"]["page-faults"]["value"] < 1000 and result["values"]["maxrss"]["value"] < 20000 * 4096
    assert (tmp_path / "count").read_text() == "\n" * 3
    once = summary(daemon, tmp_path, "--name", "once", "-r", 3, "--prepare", f"mkdir {tmp_path}/d", "--", "true",
                   status=125)
    assert once["runs"] == 1 and "--prepare exited with 1" in once["failure"]
    assert "--prepare" in daemon.run("diff", "once", "once", "--fail-above=page-faults=50%", status=3).stderr


def test_a_timeout_kills_the_whole_command(daemon):
    script = "(sleep 100 & echo $!; wait) & sleep 100"
    result = daemon.run("run", "--timeout", "1s", "--", "sh", "-c", script, status=124)
    assert not Path(f"/proc/{int(result.stdout)}").exists() and "timeout of 1s" in result.stderr


def test_counts_are_partial_if_children_outlive_the_command(daemon, tmp_path):
    reader, writer = os.pipe()
    with os.fdopen(reader) as held, os.fdopen(writer, "w"):
        result = summary(daemon, tmp_path, "--name", "early", "-r", 2, "--", "sh", "-c",
                         f"cat /dev/fd/{reader} >/dev/null 2>&1 &", pass_fds=[held.fileno()])
    assert [name for name, entry in result["values"].items() if entry["quality"] != "partial"] == ["wall-clock"]
    assert result["outlived"] and "outlived" in result["stderr"]
    assert "partial" in daemon.run("diff", "early", "early", "--fail-above=task-clock=900%", status=3).stderr


def test_work_that_went_to_the_background_passes_no_gate_on_time(daemon, tmp_path):
    reader, writer = os.pipe()
    with os.fdopen(reader) as held, os.fdopen(writer, "w"):
        for name, script in ("waits", "sleep 0.2"), ("leaves", f"cat /dev/fd/{reader} >/dev/null 2>&1 &"):
            daemon.run("run", "--name", name, "-r", 3, "--measurements", tmp_path / name, "--topic", "t", "--",
                       "sh", "-c", script, pass_fds=[held.fileno()])
    for sides in ["waits", "leaves"], [tmp_path / "waits", tmp_path / "leaves"]:
        assert "left children running" in daemon.run("diff", *sides, "--fail-above=wall-clock=5%", status=3).stderr
    assert "not from files" in daemon.run("diff", *sides, "--command", "sh", status=2).stderr


def test_the_timeout_is_not_for_what_prepares_a_run(daemon):
    assert "timeout" not in daemon.run("run", "--timeout", "2s", "--prepare", "sleep 2.5", "--", "true").stderr


def test_a_mistyped_input_does_not_cost_the_session_that_was_to_be_replaced(daemon, tmp_path):
    daemon.run("run", "--name", "base", "--", "true")
    refused = daemon.run("run", "--name", "base", "--replace", "--input", tmp_path / "absent", "--", "true", status=125)
    assert "cannot read the input" in refused.stderr and daemon.rows("base", "-e", "wall-clock", "--step", "all")


def test_a_first_run_that_may_have_waited_for_a_pipe_is_pointed_out(daemon):
    assert "--warmup 1" in daemon.run("run", "-r", 2, "--", "cat", input="text").stderr
    assert "--warmup 1" not in daemon.run("run", "-r", 2, "--warmup", 1, "--", "cat", input="text").stderr
    assert "--warmup 1" not in daemon.run("run", "-r", 2, "--", "true", input="text").stderr


def test_failed_runs_are_not_among_those_measured(daemon, tmp_path):
    daemon.run("run", "--name", "mixed", "-r", 4, "--allow-failure", "--", "sh", "-c",
               f"echo >>{tmp_path}/runs; [ $(wc -l <{tmp_path}/runs) != 2 ]", status=1)
    assert "3 runs measured, 1 failed" in daemon.run("diff", "mixed", "mixed", status=None).stdout


def test_orphans_that_end_in_time_are_counted_whole(daemon, build, tmp_path):
    script = (f"orphan=$({build}/tests/tools/workload spin 100 >/dev/null & echo $!); "
              "while [ -e /proc/$orphan ]; do sleep 0.05; done; sleep 100 & kill -KILL $!")
    result = summary(daemon, tmp_path, "--", "sh", "-c", script)
    values = result["values"]
    assert not result["outlived"] and {entry["quality"] for entry in values.values()} == {"exact"}
    assert values["user-time"]["value"] + values["system-time"]["value"] > 100e6


def test_the_summary_has_the_median_the_least_and_a_word_on_outliers(daemon, tmp_path):
    slow_at_first = ["sh", "-c", f"mkdir {tmp_path}/cache 2>/dev/null && sleep 1; :"]
    wall = summary(daemon, tmp_path, "-r", 7, "--", *slow_at_first)["values"]["wall-clock"]
    each = sorted(float(row["value"]) for row in daemon.rows("--by", "repeat", "--step", "all", "-e", "wall-clock"))
    assert (wall["min"], wall["median"], wall["max"]) == (each[0], each[3], each[6]) and wall["outliers"] >= 1
    (tmp_path / "cache").rmdir()
    text = daemon.run("run", "-r", 7, "--", *slow_at_first).stderr
    assert "MEDIAN" in text and "outlier" in text and "--warmup" in text


def test_replace_never_leaves_the_old_session_to_be_read(daemon):
    for repeats in (2, 3):
        daemon.run("run", "--name", "n", "--replace", "-r", repeats, "--", "true")
    assert daemon.json("diff", "n", "n")["sides"][0]["samples"] == 3
    daemon.run("run", "--name", "n", "--replace", "--", "no-such-program", status=127)
    daemon.run("diff", "n", "n", status=2)
    daemon.run("stop", daemon.start("--name", "recording"))
    refused = daemon.run("run", "--name", "recording", "--replace", "--", "true", status=125)
    assert "did not measure a command" in refused.stderr
