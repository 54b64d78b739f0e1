"""What a new user meets: a terminal of 80 columns, and commands that make no sense where they are given."""

import re
import sys

import pytest

from support.daemon import Pmuctl, clean_environment
from support.interface import every_call
from support.recording import Recording, column
from support.simulation import Simulation
from support.terminal import run_on_terminal

STRING = "std::basic_string<char, std::char_traits<char>, std::allocator<char> >"
FUNCTIONS = {
    f"std::map<{STRING}, int, std::less<{STRING} > >::find({STRING} const&) const": "std::map<...>::find(...) const",
    f"operator<<(std::ostream&, {STRING} const&)": "operator<<(...)",
    f"{STRING}::operator->() const": "std::basic_string<...>::operator->() const",
    "call_once<(), (dyn core::ops::function::Fn<(), Output=i32> + core::marker::Sync)>": "call_once<(), (...)>",
    "a::" * 30 + "flat": "..." + ("a::" * 30 + "flat")[-43:],
}


@pytest.fixture
def served(start_daemon, tmp_path):
    return start_daemon(sim=Simulation(tmp_path, "icelake"))


def test_tables_and_help_fit_80_columns_and_lose_no_word(served):
    served.start("--name", "mine", "-M", "cache")
    for command in ["--help", "start --help", "list", "show", "doctor", "metrics", "events hardware", "sql --views"]:
        shown = run_on_terminal([*served.command, *command.split()])
        assert [line for line in shown.splitlines() if len(line) > 80 and not line.startswith("  pmuctl ")] == []
        piped = served.run(*command.split()).stdout
        assert re.findall(r"[a-z]+", shown) == re.findall(r"[a-z]+", piped)


def test_a_long_cgroup_goes_by_its_label_on_a_terminal(build, tmp_path):
    names = [f"event{number}" for number in range(12)]
    recording = Recording([column(name) for name in names])
    path = "/system.slice/system-web.slice/nginx.service"
    recording.add("cgroup", path, label="nginx.service")
    recording.tick()
    recording.tick()
    pmuctl = recording.write(build, tmp_path / "db")
    shown = run_on_terminal([*pmuctl.command, "query", "--full"])
    assert shown.count("  nginx.service  ") == 2 * shown.count("CGROUP") and shown.count("OVER") == 1
    assert re.findall(r"event\d+", shown) == names and path in pmuctl.run("query").stdout


def test_long_function_names_are_abridged_only_on_a_terminal(served):
    calls = dict(every_call(served.pid))
    count = len(FUNCTIONS)
    served.call("Start", name="s")
    assert "error" not in served.call("AddProfile", **calls["AddProfile"] | {
        "frames": [{"kind": "python", "function": name, "file": "a"} for name in FUNCTIONS],
        "stacks": [[number] for number in range(count)],
        "samples": {"stack": [*range(count)], "thread": [0] * count, "category": "i" * count,
                    "weight": [*range(count, 0, -1)], "monotonic_ns": [1] * count}})
    heading, *rows = run_on_terminal([*served.command, "profile", "s"], columns=96).splitlines()[1:]
    assert [row[heading.index("FUNCTION"):] for row in rows] == list(FUNCTIONS.values())
    assert all(name in served.run("profile", "s").stdout for name in FUNCTIONS)


@pytest.mark.parametrize("command, status, message", [
    ("live system", 2, "no session runs in a file"),
    ("live --profile", 2, "live takes no --profile"),
    ("top -F 99", 2, "top takes no --frequency"),
    ("run --duration 1s true", 125, "run takes no --duration"),
    ("diff a b --window 1m", 2, "--window goes with --around"),
    ("diff a b --fail-above cycles=2", 2, "NAME=PERCENT"),
])
def test_what_makes_no_sense_is_refused_before_any_work(command, status, message, build, tmp_path):
    result = Pmuctl(build / "pmuctl", "--db", tmp_path / "db").run(*command.split(), status=status)
    assert message in result.stderr and result.stdout == "" and not (tmp_path / "db").exists()


def test_version_after_a_command_does_not_run_it(served):
    assert served.run("start", "--version").stdout.startswith("pmuctl ") and served.json("list") == []


@pytest.mark.parametrize("option", [("-o",), ("--topic", "t", "--measurements")], ids=["summary", "measurements"])
def test_run_does_not_write_over_the_store(option, served):
    assert "is the store itself" in served.run("run", *option, served.db, "true", status=125).stderr


def test_a_command_that_stops_its_session_keeps_its_status(daemon, build, tmp_path):
    stopping = ("sh", "-c", '"$0" stop; exit $1', build / "pmuctl")
    result = daemon.run("run", "-r", "3", "--allow-failure", "-e", "page-faults", *stopping, 7, status=7)
    assert "was stopped before the command had ended" in result.stderr and "1 run of" in result.stderr
    assert re.search(r"^page-faults +\*", result.stderr, re.MULTILINE)
    assert re.search(r" - +command sh$", daemon.run("list").stdout)
    daemon.run("run", "--measurements", tmp_path / "m", "--topic", "t", *stopping, 0, status=125)
    assert not (tmp_path / "m").exists()


def test_the_python_module_runs_in_the_build_folder(served, build, source):
    environment = clean_environment() | {"PYTHONPATH": str(source / "client/python"), "PMUD_SOCKET": str(served.socket)}
    script = "import pmud; s = pmud.session(cpus=[0, 2], interval=0.01); s.stop(); s.rows(step=0.5); print(s.name)"
    name = run_on_terminal([sys.executable, "-B", "-c", script], env=environment, cwd=build).strip()
    assert served.session(name)["spec"]["cpus"] == "0,2"
