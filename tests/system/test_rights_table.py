"""Each cell of the manual's table of methods and callers."""

import re
from pathlib import Path

import pytest

from support.daemon import all_replies
from support.interface import Interface, every_call
from support.users import MEMBER, OWNER, ROOT, STRANGER, connect_as

SOURCE = Path(__file__).resolve().parents[2]
CALLERS = {"root": ROOT, "owner": OWNER, "member": MEMBER, "stranger": STRANGER}
PAGE = (SOURCE / "docs/guides/security.md").read_text()
ROWS = re.findall(r"^\| (`.*`) \|((?: (?:yes|no) \|){4})$", PAGE, re.MULTILINE)
CELLS = [(method, caller, answer == "yes") for methods, answers in ROWS for method in re.findall(r"\w+", methods)
         for caller, answer in zip(CALLERS, re.findall(r"\w+", answers))]

# What the owner does first, and what the caller does first on its own connection.
OWNER_FIRST = {"Start": [], "Resume": ["Start", "Pause"], "Delete": ["Start", "Stop"],
               "ReadProfile": ["Start", "AddProfile"], "EndRun": ["StartCommand", "BeginRun"],
               "EndSidePhase": ["StartCommand", "BeginRun", "BeginSidePhase"], "FinishCommand": ["StartCommand"]}
CALLER_FIRST = {"BeginRun": ["StartCommand"], "BeginSidePhase": ["StartCommand", "BeginRun"]}
STANDARD = {"GetInfo": {}, "GetInterfaceDescription": {"interface": "io.pmud"}}


def test_the_table_has_every_method():
    declared = [method for path in SOURCE.glob("proto/*.varlink") for method in Interface(path).methods]
    assert sorted(method for method, caller, _ in CELLS if caller == "root") == sorted(declared)


def call(connection, method, pid):
    name = f"org.varlink.service.{method}" if method in STANDARD else method
    return all_replies(connection, name, (dict(every_call(pid)) | STANDARD)[method])[-1]


def what_a_caller_could_change(daemon):
    sessions = daemon.call("List")["parameters"]["sessions"]
    return [(entry["name"], entry["state"], entry.get("phase"),
             daemon.call("Show", session=entry["name"])["parameters"]["marks"]) for entry in sessions]


@pytest.mark.parametrize("method, caller, allowed", CELLS)
def test_cell(start_shared_daemon, start_workload, public_build, cleanup, method, caller, allowed):
    daemon = start_shared_daemon()
    daemon.socket.chmod(0o666)  # So that it is pmud that refuses a stranger, and not the file's mode.
    owners_pid = start_workload(program=public_build / "workload", **OWNER).pid
    owners = cleanup.enter_context(connect_as(daemon, OWNER))
    for step in OWNER_FIRST.get(method, ["Start"]):
        assert "error" not in call(owners, step, owners_pid)
    connection = owners if caller == "owner" else cleanup.enter_context(connect_as(daemon, CALLERS[caller]))
    for step in CALLER_FIRST.get(method, []) if caller != "stranger" else []:
        own_pid = start_workload(program=public_build / "workload", **CALLERS[caller]).pid
        assert "error" not in call(connection, step, own_pid)

    before = what_a_caller_could_change(daemon)
    reply = call(connection, method, owners_pid)
    if allowed:
        assert "error" not in reply, reply
        return
    not_its_connection = caller != "stranger" and method in ("EndRun", "EndSidePhase", "FinishCommand")
    assert reply["error"] == ("io.pmud.BadUsage" if not_its_connection else "io.pmud.PermissionDenied")
    assert what_a_caller_could_change(daemon) == before
