"""Which session a command uses when none is named.

It must be one that has what was asked for, and the command must say which."""

import json
import subprocess
import sys
import time

import pytest

from support.daemon import all_replies, clean_environment, total

STANDING = "[session system]\nsystem = yes\nall-cgroups = yes\ninterval = 50ms\n"


def now():
    return f"@{time.time():.6f}"


@pytest.fixture
def host(root, cgroup, start_daemon):
    """`system` is running. The user's latest session, `brief`, counted the machine at `during` and ended by `after`."""
    daemon = start_daemon(config=STANDING)
    daemon.wait_ticks("system", 2)
    daemon.before = now()
    daemon.wait_ticks("system", 2)
    daemon.start("--name", "brief", "-e", "minor-faults", "-I", "20ms")
    daemon.wait_ticks("brief", 2)
    daemon.during = now()
    daemon.run("mark", "mine")
    daemon.wait_ticks("brief", 2)
    daemon.run("stop")
    daemon.after = now()
    daemon.wait_ticks("system", 3)
    return daemon


def marks(daemon, name):
    return [mark["text"] for mark in daemon.json("show", name)["marks"]]


def test_an_export_after_stop_is_of_that_session_and_says_nothing(host):
    for selection in ([], ["--step", "all", "--by", "cpu"]):
        bare = host.run("export", "csv", *selection)
        assert (bare.stdout, bare.stderr) == (host.run("export", "csv", "brief", *selection).stdout, "")
    assert "using your latest session, 'brief'" in host.run("query").stderr


def test_a_query_reads_the_session_that_has_what_it_asks_for(host, cgroup):
    host.run("mark", "--session", "system", "deploy")
    host.wait_ticks("system", 2)
    end = now()
    host.wait_ticks("system", 2)
    for name, selection in [("system", ["--since", host.after]), ("system", ["--since", "deploy"]),
                            ("system", ["--by", "cgroup"]), ("system", ["--cgroup", cgroup.path]),
                            ("system", ["--cgroup", cgroup.path + "*"]), ("system", ["-e", "context-switches"]),
                            ("system", ["-M", "page_fault_rate"]), ("brief", ["--since", "mine"]),
                            ("brief", ["--since", "-1m"]), ("brief", ["-e", "minor-faults"])]:
        for command in (["query"], ["export", "csv"]):
            bare = host.run(*command, *selection, "--until", end)
            assert bare.stdout == host.run(*command, name, *selection, "--until", end).stdout, selection
            assert bare.stdout.count("\n") > 1 and f"'{name}'" in bare.stderr.partition("since your")[0]
    assert "'minor-faults'" in host.run("query", "-e", "minor-fualts", status=2).stderr


def test_a_range_that_began_before_a_command_is_not_about_that_command(host):
    assert "the session is 'session-3'" in host.run("record", "--", "true").stderr
    for command in (["query"], ["export", "html"]):
        assert "using session 'system', since your latest, 'session-3', is of one command" in host.run(
            *command, "--since", "-1d").stderr
    assert "using session" not in host.run("profile", "--since", "-1d").stderr
    assert "using your latest session" in host.run("query").stderr


@pytest.mark.parametrize("form, sign", [("perf-csv", "context-switches"), ("trace", "pmud: session system"),
                                        ("html", "context-switches"), ("jsonl", "context-switches")])
def test_every_export_chooses_alike(host, form, sign):
    result = host.run("export", form, "--since", host.after)
    assert sign in result.stdout and result.stderr.count("using session 'system'") == 1


def test_blame_reads_a_session_that_has_cgroups_at_that_time(host, cgroup):
    host.start("--name", "pods", "--cgroup", cgroup.path, "-I", "20ms")
    host.wait_ticks("pods", 2)
    within = now()
    host.wait_ticks("pods", 2)
    host.run("stop")
    for arguments, name in [([], "system"), (["--at", host.during], "system"), (["--at", within], "pods")]:
        assert f"Session {name}," in host.run("blame", *arguments).stdout
    assert "using session 'system'" in host.run("blame", "--json").stderr


def test_a_mark_goes_to_a_running_session_and_diff_finds_it(host):
    assert "using session 'system'" in host.run("mark", "deploy").stderr
    host.wait_ticks("system", 6)
    assert "using session 'system'" in host.run("diff", "--around", "deploy", "--window", "250ms").stderr
    host.start("--name", "long")
    assert host.run("mark", "first").stderr == ""
    host.run("run", "--name", "job", "--", "true")
    assert "using session 'long'" in host.run("mark", "second").stderr
    assert [marks(host, name) for name in ("system", "long", "job")] == [["deploy"], ["first", "second"], []]


def test_changes_pass_over_sessions_that_have_ended_but_stop_does_not(host):
    for command in (["phase", "load"], ["pause"]):
        assert "'brief' is not running" in host.run(*command, status=1).stderr
    host.start("--name", "long")
    host.run("run", "--name", "job", "--", "true")
    for command, member, value in [(["phase", "load"], "phase", "load"), (["pause"], "state", "paused"),
                                   (["resume"], "state", "running")]:
        assert "using session 'long'" in host.run(*command).stderr
        assert host.session("long")[member] == value
    assert "'long' goes on" in host.run("stop").stderr
    assert [host.session(name)["state"] for name in ("long", "system")] == ["running"] * 2


def test_live_follows_a_session_that_has_the_rows_and_their_past(host, cgroup):
    def first_row(*arguments):
        result = host.run("live", "--json", "--count", 1, *arguments)
        return json.loads(result.stdout.splitlines()[0]), result.stderr

    row, notes = first_row("--since", host.before)
    assert row["time"] == host.rows("system", "--since", host.before)[0]["time"] and "'system'" in notes
    host.start("--name", "long", "-e", "minor-faults", "-I", "20ms")
    assert first_row()[0]["name"] == "minor-faults"
    assert first_row("--cgroup", cgroup.path)[0]["target"] == cgroup.path
    host.run("pause")
    assert "using session 'system'" in first_row()[1]


def test_an_earlier_session_is_found_by_its_time_or_its_profile(host):
    host.run("record", "--name", "sampled", "--", "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done")
    host.run("run", "--name", "job", "--", "true")
    assert total(host.rows("-e", "minor-faults", "--until", host.after, "--step", "all"), "minor-faults") == total(
        host.rows("brief"), "minor-faults")
    for command in (["profile"], ["export", "folded"]):
        bare = host.run(*command)
        assert bare.stdout == host.run(*command, "sampled").stdout and "using session 'sampled'" in bare.stderr


def test_programs_get_the_same_choice(host, source):
    select = {"since": host.after, "step": "all"}
    assert host.call("Query", select=select)["parameters"]["session"] == "system"
    assert host.call("Query")["parameters"]["session"] == "brief"
    with host.connect() as connection:
        assert all_replies(connection, "CpusUsed", {})[-1]["parameters"]["session"] == "system"
    script = f"""import pmud
print(pmud.attach().name, pmud.attach(running=True).name, pmud.attach(since="{host.after}").name,
      pmud.attach(by="cgroup").name, pmud.attach().rows(since="{host.after}"))"""
    environment = clean_environment() | {"PYTHONPATH": str(source / "client/python"), "PMUD_SOCKET": str(host.socket)}
    result = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True, check=True,
                            env=environment)
    assert result.stdout == "brief system system system []\n" and "nothing is stored for that time" in result.stderr
