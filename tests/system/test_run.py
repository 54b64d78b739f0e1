"""pmuctl run: a command from its start to its exit."""

import json
import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.daemon import Pmuctl, clean_environment, total
from support.waiting import wait_for

NOBODY = {"user": 64020, "group": 64020, "extra_groups": []}


@pytest.fixture
def ctl(root, build, tmp_path):
    """With a private pmud."""
    return Pmuctl(build / "pmuctl", "--db", tmp_path / "runs.db")


@pytest.fixture
def workload(build):
    return build / "tests/tools/workload"


def summary(ctl, *arguments, status=0, **options):
    stderr = ctl.run("run", "--json", *arguments, status=status, **options).stderr
    result = json.loads(stderr[stderr.index("{\n"):])
    return result | {"values": {entry["name"]: entry for entry in result["values"]}, "stderr": stderr}


def faults_by_phase(ctl):
    rows = ctl.rows("--by", "phase", "--step", "all", "-e", "page-faults")
    return {row["target"]: float(row["value"]) for row in rows}


@pytest.mark.parametrize("way", ["ctl", "daemon"])
def test_it_counts_children_and_gives_times_and_memory(request, way, workload):
    ctl = request.getfixturevalue(way)
    idle = summary(ctl, "--", "sh", "-c", f"{workload} touch 1; :")["values"]
    busy = summary(ctl, "--", "sh", "-c", f"{workload} touch 20000 spin 50; :")["values"]
    assert busy["page-faults"]["value"] - idle["page-faults"]["value"] == pytest.approx(20000, abs=50)
    assert 20000 * 4096 < busy["maxrss"]["value"] < 20000 * 4096 + (8 << 20)
    assert 50e6 < busy["task-clock"]["value"] < busy["wall-clock"]["value"] * 1.1
    assert total(ctl.rows(), "page-faults") == busy["page-faults"]["value"]


def test_the_command_keeps_its_streams_environment_and_signals(ctl):
    def ignore_and_block():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    for command in (["sh", "-c", "cat; env | grep -v ^PMUD_ | sort; ls /proc/$$/fd"],
                    ["grep", "-E", "^(Sig[BI]|Umask|Uid)", "/proc/self/status"]):
        options = {"input": "text\n", "preexec_fn": ignore_and_block, "env": clean_environment()}
        direct = subprocess.run(command, capture_output=True, text=True, **options)
        measured = ctl.run("run", *command, **options)
        assert measured.stdout == direct.stdout and "wall-clock" in measured.stderr


def test_exit_statuses(ctl, tmp_path):
    ctl.run("run", "--", "sh", "-c", "exit 7", status=7)
    ctl.run("run", "--", "sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)
    assert "no-such-program" in ctl.run("run", "--name", "none", "--", "no-such-program", status=127).stderr
    ctl.run("run", "--", tmp_path, status=126)
    for own_failure in (["-e", "page-fualts"], ["-r", "0"], ["-e", "uncore_absent/event=1/"], ["--duration", "1s"]):
        ctl.run("run", *own_failure, "--", "touch", tmp_path / "ran", status=125)
    assert not (tmp_path / "ran").exists() and len(ctl.json("list")) == 2


def test_a_signal_reaches_the_command_and_ends_the_repeats(ctl):
    script = "trap 'exit 0' TERM; echo ready; while :; do sleep 0.01; done"
    with ctl.spawn("run", "-r", 100, "--", "sh", "-c", script) as run:
        assert run.stdout.readline() == "ready\n"
        run.terminate()
        assert "1 run of" in run.communicate()[1] and run.returncode == 128 + signal.SIGTERM


def test_repeats_give_the_mean_and_its_interval(ctl, workload, tmp_path):
    script = f"echo >>{tmp_path}/runs; exec {workload} touch $(wc -l <{tmp_path}/runs)000"
    result = summary(ctl, "-r", 5, "--warmup", 2, "-e", "page-faults", "--", "sh", "-c", script)
    faults = result["values"]["page-faults"]
    each = [float(row["value"]) for row in ctl.rows("--by", "repeat", "--step", "all", "-e", "page-faults")]
    assert [later - earlier for earlier, later in zip(each, each[1:])] == pytest.approx([1000] * 4, abs=50)
    assert each[0] == pytest.approx(3000, abs=600)
    assert faults["value"] == pytest.approx(sum(each) / 5) == total(ctl.rows("--step", "all"), "page-faults")
    assert faults["deviation"] == pytest.approx(1581, rel=0.02)
    assert faults["margin"] == pytest.approx(2.776 * faults["deviation"] / 5**0.5, rel=0.002)


def test_progress_shows_only_on_a_terminal(ctl):
    assert "run 2 of 3" not in ctl.run("run", "-r", 3, "--", "true").stderr
    ours, theirs = pty.openpty()
    subprocess.run([*ctl.command, "run", "-r", "3", "--", "true"], stderr=theirs, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb") as terminal:
        assert b"run 2 of 3" in terminal.read1()


def test_an_interval_adds_a_time_series(ctl, workload):
    values = summary(ctl, "-I", "20ms", "--", workload, "spin", 200)["values"]
    rows = ctl.rows()
    assert len({row["time"] for row in rows}) >= 4
    assert [total(rows, name) for name in ("task-clock", "wall-clock")] == [
        values[name]["value"] for name in ("task-clock", "wall-clock")]


def test_system_counts_the_whole_machine_meanwhile(ctl):
    values = summary(ctl, "--system", "-e", "cpu-clock", "--", "sleep", "0.3")["values"]
    cpus = os.sysconf("SC_NPROCESSORS_ONLN")
    assert values["cpu-clock"]["value"] >= 0.3e9 * cpus and values["wall-clock"]["value"] >= 0.3e9
    assert len(ctl.rows("--by", "cpu", "-e", "cpu-clock")) == cpus


def test_counting_a_cgroup_keeps_the_commands_times_and_size(ctl, cgroup, workload):
    cgroup.child("idle")
    script = f"echo $$ >{cgroup.child('busy').directory}/cgroup.procs; exec {workload} touch 5000"
    result = summary(ctl, "--cgroup", f"{cgroup.path}/*", "-r", 2, "-e", "page-faults", "--", "sh", "-c", script)
    values = result["values"]
    assert values["page-faults"]["value"] == pytest.approx(5000, abs=200) and values["maxrss"]["value"] > 5000 * 4096
    assert {values[name]["quality"] for name in ("page-faults", "wall-clock", "maxrss")} == {"exact"}
    assert values["wall-clock"]["deviation"] is not None and "leaves out" not in result["stderr"]


@pytest.mark.parametrize("way", ["ctl", "daemon"])
def test_pid_counts_a_running_process_while_the_command_runs(request, way, start_workload):
    ctl, server = request.getfixturevalue(way), start_workload()
    server.do("touch", 7000)
    request_work = f"echo touch 3000 >/proc/{server.pid}/fd/0; head -n1 /proc/{server.pid}/fd/1"
    result = summary(ctl, "--pid", server.pid, "-r", 3, "--", "sh", "-c", request_work)
    values = result["values"]
    assert values["page-faults"]["value"] == pytest.approx(3000, abs=10) and values["page-faults"]["deviation"] < 10
    assert {entry["quality"] for entry in values.values()} == {"exact"} and values["wall-clock"]["value"] > 0
    by_pid = ctl.rows("--by", "pid", "--step", "all")
    assert total(by_pid, "page-faults", str(server.pid)) == pytest.approx(3000, abs=10)
    ending = ctl.run("run", "--pid", server.pid, "-r", 2, "--", "sh", "-c",
                     f"kill {server.pid}; until grep -q zombie /proc/{server.pid}/status; do :; done", status=125)
    assert "run 1 outlasted a process" in ending.stderr
    assert "no process 4194303" in ctl.run("run", "--pid", 4194303, "--", "true", status=125).stderr


def test_a_single_run_whose_process_dies_passes_no_gate_and_writes_nothing(daemon, start_workload, tmp_path):
    server = start_workload()
    daemon.run("run", "--name", "sound", "--pid", server.pid, "--", "true")
    kill = f"kill {server.pid}; until grep -q zombie /proc/{server.pid}/status; do :; done"
    daemon.run("run", "--name", "died", "--pid", server.pid, "--measurements", tmp_path / "m", "--topic", "t", "--",
               "sh", "-c", kill, status=125)
    assert not (tmp_path / "m").exists()
    assert "outlasted" in daemon.run("diff", "sound", "died", "--fail-above=page-faults=900%", status=3).stderr


def test_strict_measurements_do_not_fail_for_cgroup_files_that_nobody_asked_for(ctl, cgroup, tmp_path):
    ctl.run("run", "--cgroup", cgroup.path, "-e", "wall-clock", "-M", "cpu_utilization", "--strict",
            "--measurements", tmp_path / "m.jsonl", "--topic", "t", "--", "true")
    assert {"t//wall-clock", "t//cpu_utilization"} <= set(measurements(tmp_path / "m.jsonl"))


def test_a_file_that_cannot_be_written_is_refused_before_the_command_runs(ctl, tmp_path):
    for option in (["-o"], ["--topic", "t", "--measurements"]):
        for path in (tmp_path / "absent/file", tmp_path):
            assert str(path) in ctl.run("run", *option, path, "--", "touch", tmp_path / "ran", status=125).stderr
    assert not (tmp_path / "ran").exists()


def test_phases_report_their_own_work_and_add_up(ctl, build, workload):
    pmuctl = build / "pmuctl"
    script = "".join(f"{pmuctl} phase {label}; {workload} touch {pages}; {pmuctl} mark {label};"
                     for label, pages in (("none", 1), ("small", 1000), ("large", 30000))) + f"{pmuctl} phase --end"
    result = summary(ctl, "-r", 3, "--", "sh", "-c", script)
    faults = faults_by_phase(ctl)
    assert faults["small"] - faults["none"] == pytest.approx(1000, abs=30)
    assert faults["large"] - faults["none"] == pytest.approx(30000, abs=30)
    assert sum(faults.values()) == pytest.approx(result["values"]["page-faults"]["value"])
    assert result["phases"].keys() == faults.keys()
    assert [mark["text"] for mark in ctl.json("show")["marks"]] == ["none", "small", "large"] * 3


def test_a_phase_lasts_while_its_file_exists(daemon, workload, start_workload, tmp_path):
    folder, other = tmp_path / "phases", start_workload()

    def enter(phase):
        wait_for(lambda: daemon.session("files").get("phase") == phase, f"phase {phase}")

    def touch(pages):
        print("touch", pages, file=run.stdin, flush=True)
        run.stdout.readline()

    with daemon.spawn("run", "--name", "files", "--phase-dir", folder, "--", workload, stdin=subprocess.PIPE) as run:
        touch(1)
        (folder / "other").write_text(f"{other.pid}\r\n")
        (folder / "load").touch()
        enter("load")
        touch(1000)
        other.do("touch", 30000)
        (folder / "other").unlink()
        (folder / "load").unlink()
        enter(None)
        other.do("touch", 5000)
        run.communicate()
    faults = faults_by_phase(daemon)
    assert (faults["load"], faults["other"]) == pytest.approx((1000, 30000), abs=10)
    assert total(daemon.rows(), "page-faults") == faults["load"] + faults["-"]
    compared = daemon.json("diff", "files", "files", "-e", "page-faults")["phases"]
    assert {phase: row["a"] for phase, [row] in compared.items()} == faults


def test_a_killed_pmuctl_leaves_no_session_running(daemon, workload):
    with daemon.spawn("run", "--name", "orphan", "--", workload, stdin=subprocess.PIPE) as run:
        print("touch 1", file=run.stdin, flush=True)
        run.stdout.readline()
        run.kill()
        daemon.wait_stopped("orphan")
    assert [row["quality"] for row in daemon.rows("orphan", "--step", "all", "-e", "page-faults")] == ["partial"]
    assert "did not run to its end" in daemon.run("diff", "orphan", "orphan").stderr


@pytest.fixture
def unprivileged(root, public_build, new_folder):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("user-mode counting is what perf_event_paranoid=2 allows, and this machine has another level")
    home = new_folder()
    os.chown(home, NOBODY["user"], NOBODY["group"])
    return Pmuctl(public_build / "pmuctl", "--db", home / "runs.db")


def test_without_root_it_counts_user_mode_and_says_so(unprivileged, public_build):
    values = summary(unprivileged, "-e", "page-faults,context-switches", "--", public_build / "workload", "touch", 5000,
                     **NOBODY)["values"]
    assert values["page-faults:u"]["value"] == pytest.approx(5000, abs=200) and "page-faults" not in values
    assert (values["context-switches"]["value"], values["context-switches"]["quality"]) == (None, "unsupported")


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_setuid_command_is_partial(unprivileged, public_build, wrapped):
    program = Path(shutil.copy(public_build / "workload", public_build / "setuid"))
    os.chown(program, NOBODY["user"] + 1, 0)
    program.chmod(0o4755)
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    command = ["sh", "-c", f"{program} spin 100; :"] if wrapped else [program, "touch", 1]
    result = summary(unprivileged, "-e", "page-faults", "--", *command, **NOBODY)
    assert result["values"]["page-faults:u"]["quality"] == "partial" and "setuid" in result["stderr"]
    assert result["values"]["wall-clock"]["quality"] == "exact"


def measurements(path):
    return {line["metric"]: line for line in map(json.loads, path.read_text().splitlines())}


def test_measurements_have_a_line_for_each_topic_and_metric(ctl, workload, tmp_path):
    path = tmp_path / "m.jsonl"
    stderr = ctl.run("run", "--measurements", path, "--topic", "a", "--topic", "b/c", "--", workload, "spin", 30).stderr
    lines = measurements(path)
    for name in ("instructions", "cycles"):
        assert lines.pop(f"a//{name}", {}).keys() == {"metric", "value"} or f"{name} is unsupported" in stderr
        lines.pop(f"b/c//{name}", None)
    assert {metric: line["unit"] for metric, line in lines.items()} == {
        f"{topic}//{name}": unit for topic in ("a", "b/c")
        for name, unit in (("task-clock", "s"), ("maxrss", "B"), ("wall-clock", "s"))}
    assert 0.03 <= lines["a//task-clock"]["value"] < 1

    path.write_text(path.read_text().rstrip())
    before = measurements(path)
    ctl.run("run", "--measurements", path, "--topic", "d", "--append", "-e", "maxrss,page-faults", "--", "true")
    assert measurements(path).keys() - before.keys() == {"d//maxrss", "d//page-faults"}


def test_a_failure_writes_no_measurements_unless_allowed(ctl, tmp_path):
    path = tmp_path / "m.jsonl"
    write = ("run", "--measurements", path, "--topic", "t")
    ctl.run(*write, "--", "false", status=1)
    ctl.run(*write, "--allow-failure", "--", "sh", "-c", "kill -KILL $$", status=137)
    ctl.run(*write, "--strict", "-e", "task-clock,uncore_cbox/event=0/", "--", "true", status=125)
    assert not path.exists()
    ctl.run(*write, "--allow-failure", "--", "false", status=1)
    assert "t//wall-clock" in measurements(path)
