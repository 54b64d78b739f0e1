"""The tutorials' commands, taken from the Markdown and run in order.

Each `$ ` line of a `console` block is a command, and the lines below it are output from one real run. `pytest -rP`
prints a fresh transcript to paste there.
"""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest

from support.daemon import clean_environment
from support.staged import CannotStage, Stage
from support.terminal import run_on_terminal
from support.waiting import wait_for

FENCE = "```"
COLUMNS = 120


def blocks(page, language):
    return re.findall(rf"^{FENCE}{language}\n(.*?)^{FENCE}", page.read_text(), re.DOTALL | re.MULTILINE)


def steps(page):
    """Each command, with the output that the page shows for it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)


def headings(output):
    """The words in capitals, of the lines that have several."""
    lines = (re.findall(r"\b[A-Z]{4,}\b", line) for line in output.splitlines())
    return {word for words in lines if len(words) > 1 for word in words}


class Shell:
    """Runs commands on a terminal, and keeps what each printed and the last one's status."""

    def __init__(self, build, folder, **variables):
        self.folder = folder
        self.environment = clean_environment() | {"PATH": f"{build}:/usr/bin:/bin", "LC_ALL": "C.UTF-8",
                                                  "NO_COLOR": "1", **variables}
        self.status = 0
        self.outputs = {}

    def run(self, command, shown):
        script = f"(exit {self.status}); {command}; echo $? >status"
        output = run_on_terminal(["sh", "-c", script], COLUMNS, cwd=self.folder, env=self.environment)
        self.outputs[command] = output = re.sub(r".*\r(?:\x1b\[K)?", "", output)  # Progress is overwritten.
        self.status = int((self.folder / "status").read_text())
        print(f"$ {command}\n{output}", end="")
        assert headings(shown) <= headings(output), f"the page shows other columns for {command}"

    def output_of(self, part):
        output, = (output for command, output in self.outputs.items() if part in command)
        return output


class Units:
    """Stands in for systemd, which the machine need not have: a unit is a cgroup with one process tree."""

    def __init__(self, stage):
        self.stage = stage
        self.running = {}

    def start(self, name, command):
        cgroup = self.stage.top.child(f"{name}.service")
        process = subprocess.Popen(["sh", "-c", 'read go; exec "$@"', "sh", *command], stdin=subprocess.PIPE,
                                   start_new_session=True)
        self.running[name] = cgroup, process
        self.stage.adopt(process.pid, cgroup, self.stage.cpu)
        process.stdin.close()

    def pid_of(self, name, command):
        def find():
            for pid in (self.running[name][0].directory / "cgroup.procs").read_text().split():
                with contextlib.suppress(OSError), open(f"/proc/{pid}/comm") as file:
                    if file.read().strip() == command:
                        return pid
        return wait_for(find, f"{command} to start")

    def stop(self, name):
        cgroup, process = self.running.pop(name)
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()
        cgroup.remove()

    def stop_all(self):
        for name in list(self.running):
            self.stop(name)


@pytest.mark.slow
def test_an_incident_leads_to_its_process(build, source, start_daemon, host_slice, cleanup, tmp_path):
    daemon = start_daemon(config=(source / "etc/pmud.conf").read_text())
    wait_for(lambda: any(each.get("ticks") for each in daemon.call("List")["parameters"]["sessions"]), "a first tick")
    if daemon.session("system")["backend"] != "bpf":
        pytest.skip("measuring waits needs BPF")
    try:
        stage = Stage(build, daemon, host_slice, cleanup)
    except CannotStage as reason:
        pytest.skip(str(reason))
    units = Units(stage)
    cleanup.callback(units.stop_all)
    shell = Shell(build, tmp_path, PMUD_SOCKET=str(daemon.socket))
    page = source / "docs/guides/incident.md"
    for command, shown in steps(page):
        match shlex.split(command):
            case ["sudo", "systemd-run", "--quiet", unit, "taskset", "-c", "0", *program]:
                units.start(unit.removeprefix("--unit="), program)
            case ["sudo", "systemctl", "stop", unit]:
                if unit == "demo-backup":
                    culprit = units.pid_of(unit, "gzip")
                units.stop(unit)
            case ["sleep", seconds]:
                daemon.wait_ticks("system", int(seconds))
            case _:
                shell.run(command, shown)
                if "built without dygraphs" in shell.outputs[command]:
                    pytest.skip("pmuctl was built without dygraphs")
                assert shell.status == 0

    finding = r"demo-shop\.service waited [^%]*% behind demo-backup\.service \(gzip, pid (\d+)\)"
    assert re.search(finding, " ".join(shell.output_of("blame").split()))[1] == culprit
    assert re.search(rf"SIGTERM +{culprit} .* root +gzip ", shell.output_of("processes"))
    assert re.search(r"demo-backup.*gzip", shell.output_of("query"))
    assert "demo-backup.service" in (tmp_path / "incident.html").read_text()

    shown = dict(steps(page))["pmuctl blame"]
    assert re.search(finding, " ".join(shown.split())) and steps(source / "README.md") == [("pmuctl blame", shown)]


@pytest.mark.slow
def test_a_regression_leads_to_its_function(root, libdw, build, source, tmp_path):
    """With no service, as the page promises."""
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    page = source / "docs/guides/regression.md"
    program, = blocks(page, "c")
    (tmp_path / "bench.c").write_text(program)
    shell = Shell(build, tmp_path, XDG_STATE_HOME=str(tmp_path))
    for command, shown in steps(page):
        shell.run(command, shown)
        assert shell.status == (4 if "compare" in command else 0)

    def first_row(part):
        return re.search(r"FUNCTION.*\n(.*)", shell.output_of(part))[1]

    assert "regression: task-clock" in shell.output_of("compare") and shell.output_of("echo") == "4\n"
    assert "find" in first_row("profile after --against").split()
    line = int(re.search(r"bench\.c:(\d+)", first_row("--lines"))[1])
    assert re.match(r"while \(\*at|at = &\(\*at\)->next", program.splitlines()[line - 1].strip())
    assert "find" in (tmp_path / "change.svg").read_text()
