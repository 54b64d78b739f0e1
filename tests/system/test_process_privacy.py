"""Who sees command lines, by every way to them, and what a user without the service sees."""

import contextlib
import json
import os
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support.daemon import Pmuctl, all_replies, clean_environment
from support.users import MEMBER, OWNER, ROOT, connect_as
from support.views import through_python
from support.waiting import wait_for

ASKED = "[daemon]\ncommand-lines = yes\n"


@pytest.fixture
def spawn(cleanup):
    """A shell that waits for a line, with these further arguments."""
    def start(user, *arguments, cgroup=None):
        process = subprocess.Popen(["sh", "-c", "while read x; do :; done", *arguments], stdin=subprocess.PIPE, **user)
        cleanup.enter_context(process)
        if cgroup:
            (cgroup.directory / "cgroup.procs").write_text(str(process.pid))
        return process
    return start


def wake(process):
    process.stdin.write(b"\n" * 1000)
    process.stdin.flush()


def lines(daemon, **user):
    return {process["pid"]: process["command_line"] for process in daemon.json("processes", "s", **user)
            if "command_line" in process}


def everything(daemon, user, folder):
    """All that the user can get out of pmud about the session, by way."""
    ways = {" ".join(command): daemon.run(*command, **user).stdout for command in [
        ["processes", "s"], ["processes", "s", "--json"], ["show", "s", "--json"], ["sql", "SELECT * FROM processes"],
        ["sql", "SELECT * FROM targets; SELECT * FROM samples; SELECT * FROM sessions; SELECT * FROM timeline"],
        ["query", "s", "--by", "process"],
        *(["export", kind, "s", "--by", "process"] for kind in ("csv", "jsonl", "trace"))]}
    file = folder / f"{user['user']}.db"
    daemon.run("export", "sqlite", "s", "--by", "process", "-o", file, **user)
    assert file.stat().st_mode & 0o077 == 0
    with contextlib.closing(sqlite3.connect(file)) as connection:
        ways["sqlite"] = "".join(connection.iterdump())
    with connect_as(daemon, user) as connection:
        for method, parameters in [("ListProcesses", {"session": "s"}), ("Catalog", {"view": "processes"}),
                                   ("Catalog", {"view": "targets", "scope": "process"}),
                                   ("Samples", {"scopes": ["process"]})]:
            ways[f"{method} {parameters.get('view', '')}".strip()] = json.dumps(all_replies(connection, method,
                                                                                            parameters))
    return ways


def test_a_command_line_reaches_only_root_and_its_owner(start_shared_daemon, cgroup, spawn, new_folder, build):
    daemon = start_shared_daemon(config=ASKED)
    # The session is the member's, which gives no right to what others typed.
    daemon.start("--name", "s", "--cgroup", cgroup.path, "--processes", "-I", "50ms", **MEMBER)
    owners, roots = spawn(OWNER, "owners-secret", cgroup=cgroup), spawn(ROOT, "roots-secret", "x" * 9000, cgroup=cgroup)
    daemon.wait_ticks("s", 1)
    wake(owners)
    wake(roots)
    wait_for(lambda: len(lines(daemon)) == 2, "both command lines")
    daemon.run("stop", "s")
    assert lines(daemon, **OWNER) == {owners.pid: "sh -c while read x; do :; done owners-secret"}
    assert len(lines(daemon)[roots.pid]) == 515 and lines(daemon)[roots.pid].endswith("xxx...")

    folder = new_folder()
    folder.chmod(0o777)
    with_lines = {"processes s", "processes s --json", "sql SELECT * FROM processes", "sqlite", "ListProcesses",
                  "Catalog processes"}
    for user, visible in [(ROOT, ["owners-secret", "roots-secret"]), (OWNER, ["owners-secret"]), (MEMBER, [])]:
        for way, text in everything(daemon, user, folder).items():
            assert [secret for secret in ("owners-secret", "roots-secret")
                    if secret in text] == visible * (way in with_lines), way
            assert way not in with_lines or str(roots.pid) in text

    assert "only root" in daemon.run("backup", folder / "copy.db", status=1, **MEMBER).stderr
    Pmuctl(daemon.command[0], "--db", daemon.db).run("processes", "s", status=1, **MEMBER)
    daemon.run("backup", folder / "copy.db")
    assert {path.stat().st_mode & 0o777 for path in [*daemon.db.parent.glob("pmud.db*"), folder / "copy.db"]} == {0o600}
    assert len(through_python(build, folder / "copy.db",
                              "SELECT 1 FROM processes WHERE command_line LIKE '%secret%'")) == 2
    assert "secret" not in daemon.log()


def test_only_the_setting_has_them_recorded(start_shared_daemon, cgroup, spawn):
    daemon = start_shared_daemon()
    assert "error" in daemon.call("Start", spec={"processes": True, "command_lines": True})
    daemon.start("--name", "s", "--cgroup", cgroup.path, "--processes", "-I", "20ms")

    def recorded():
        process = spawn(OWNER, "secret", cgroup=cgroup)
        wait_for(lambda: wake(process) or daemon.json("processes", "s", "--pid", process.pid), "its row")
        return process.pid

    before = recorded()
    daemon.reload(ASKED)
    during = recorded()
    wait_for(lambda: during in lines(daemon), "its command line")
    daemon.reload("")
    after = recorded()
    daemon.wait_ticks("s", 5)
    assert lines(daemon).keys() & {before, during, after} == {during}


def test_without_root_a_private_pmud_shows_the_callers_own_processes(root, public_build, new_folder, spawn):
    if Path("/run/pmud/pmud.sock").exists():
        pytest.skip("this machine runs the pmud service, which the tests leave alone")
    home = new_folder()
    os.chown(home, OWNER["user"], OWNER["group"])
    as_owner = OWNER | {"env": clean_environment() | {"XDG_STATE_HOME": str(home)}}
    with contextlib.ExitStack() as stack:
        own, others = [stack.enter_context(subprocess.Popen([public_build / "workload", "spin", "60000"], **user))
                       for user in (OWNER, MEMBER)]
        stack.callback(own.kill)
        stack.callback(others.kill)
        pmuctl = Pmuctl(public_build / "pmuctl")
        pmuctl.run("run", "--processes", "-I", "200ms", "--", "sleep", "1", **as_owner)
        live = pmuctl.run("live", "--processes", "--by", "process", "-I", "500ms", "--count", 2, "--json",
                          **as_owner).stdout
    assert f":workload:{own.pid}" in live and f":{others.pid}" not in live
    listed = pmuctl.json("processes", **as_owner)
    assert own.pid in [process["pid"] for process in listed] and {process["uid"]
                                                                  for process in listed} == {OWNER["user"]}
    [top] = pmuctl.json("query", "--by", "command", "-e", "cpu.own", "--top", 1, **as_owner)
    assert top["target"].endswith(":workload") and top["value"] > 0
