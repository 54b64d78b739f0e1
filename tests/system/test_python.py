"""The Python module, installed with pip as a user would."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.daemon import clean_environment

PRELUDE = """
import json, mmap, pmud

def touch(pages):
    with mmap.mmap(-1, pages * 4096, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for offset in range(0, len(memory), 4096):
            memory[offset] = 1

def faults(session):
    return {row["target"]: row["value"] for row in session.rows(by="phase", step="all", events="page-faults")}
"""

PHASES = """
with pmud.session(events="page-faults,task-clock") as s:
    with s.phase("warm"):
        touch(1)
    with s.phase("small"):
        touch(400)
        with s.phase("large"):
            touch(30000)
        touch(600)
print(json.dumps(faults(s) | {"total": s.rows(step="all", events=["page-faults"])[0]["value"]}))
"""


@pytest.fixture(scope="module")
def installed(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    package = shutil.copytree(source / "client/python", folder / "package", copy_function=shutil.copyfile)
    subprocess.run(["chmod", "-R", "u+w", package], check=True)
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation",
                    "--target", folder / "site", package], check=True, capture_output=True)
    assert (folder / "site/pmud/py.typed").exists()
    return clean_environment() | {"PYTHONPATH": str(folder / "site")}


def run_python(script, environment):
    result = subprocess.run([sys.executable, "-P", "-W", "error", "-c", PRELUDE + script], env=environment,
                            capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def check_phases(faults):
    print(faults)
    assert (faults["small"], faults["large"]) == pytest.approx((1000, 30000), abs=10)
    assert faults.pop("total") == sum(faults.values())


def test_phases_with_the_service(daemon, installed):
    check_phases(run_python(PHASES, installed | {"PMUD_SOCKET": str(daemon.socket)}))
    assert [entry["state"] for entry in daemon.json("list")] == ["stopped"]


def test_phases_without_it(root, installed, build, tmp_path):
    if Path("/run/pmud/pmud.sock").exists():
        pytest.skip("this machine runs the pmud service, which the tests leave alone")
    check_phases(run_python(PHASES, installed | {"PATH": str(build), "XDG_STATE_HOME": str(tmp_path)}))
    assert [path.name for path in (tmp_path / "pmud").glob("*.db")] == ["pmud.db"]


def test_phases_inside_run_and_outside_it(daemon, installed):
    script = PRELUDE + "with pmud.phase('load'):\n    pmud.mark('here')\n    touch(1000)\nprint(0)"
    assert run_python(script, installed) == 0
    daemon.run("run", "-r", 2, "--", sys.executable, "-P", "-c", script, env=installed)
    faults = run_python("print(json.dumps(faults(pmud.attach())))", installed | {"PMUD_SOCKET": str(daemon.socket)})
    assert faults["load"] == pytest.approx(1000, abs=20)


def test_pandas_takes_the_rows_as_they_are(daemon, installed):
    pytest.importorskip("pandas")
    daemon.wait_stopped(daemon.start("-e", "cpu-clock,uncore_cbox/event=0/", "-I", "20ms", "--duration", "100ms"))
    frame = run_python("""
import pandas
frame = pandas.DataFrame(pmud.attach().rows())
print(json.dumps({"types": frame.dtypes.astype(str).to_dict(), "qualities": list(frame.quality),
                  "sum": frame[frame.name == "cpu-clock"].value.sum()}))
""", installed | {"PMUD_SOCKET": str(daemon.socket)})
    rows = daemon.rows()
    assert list(frame["types"]) == list(rows[0]) and frame["qualities"] == [row["quality"] for row in rows]
    assert (frame["types"]["time"], frame["types"]["value"]) == ("datetime64[ns, UTC]", "float64")
    assert frame["sum"] == sum(int(row["value"]) for row in rows if row["name"] == "cpu-clock")


def test_an_argument_of_the_wrong_type_is_named(daemon, installed):
    name, message = run_python("""
try:
    pmud.session(events=["cpu-clock", 7])
except pmud.Error as error:
    print(json.dumps([error.name, str(error)]))
""", installed | {"PMUD_SOCKET": str(daemon.socket)})
    assert name == "org.varlink.service.InvalidParameter" and "'spec.events[1]'" in message


def test_errors_carry_pmuds_name_and_sentence(daemon, installed):
    assert run_python("""
try:
    pmud.session(events="page-fualts")
except pmud.Error as error:
    print(json.dumps([error.name, "'page-faults'" in str(error)]))
""", installed | {"PMUD_SOCKET": str(daemon.socket)}) == ["io.pmud.UnknownName", True]


def test_processes_and_the_timeline(daemon, installed):
    top, listed, entries = run_python("""
import os, time
with pmud.session(processes=True, events="page-faults", interval=0.05) as s:
    s.mark("begin")
    touch(30000)
    s.set_phase("after")
top = s.rows(by="process", events="page-faults", sort="page-faults", top=1000)
[own] = s.processes(pids=[os.getpid()])
assert own["started"].timestamp() < time.time() and own["ended"] is None and own["uid"] == 0
marks = [entry["text"] for entry in s.timeline(kinds="mark")]
print(json.dumps([{row["target"]: row["value"] for row in top}, own["target"], marks]))
""", installed | {"PMUD_SOCKET": str(daemon.socket)})
    assert top[listed] >= 30000 and entries == ["begin"]
