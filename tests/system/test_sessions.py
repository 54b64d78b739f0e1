"""A session's life, through pmuctl."""

import json
import os

import pytest

from support.daemon import clean_environment, total


def test_main_job(daemon, cgroup, start_workload):
    workload = start_workload(cgroup)
    name = daemon.start("--cgroup", cgroup.path.lstrip("/"), "-I", "50ms")
    workload.do("touch", 5000)
    assert cgroup.path in daemon.run("live", "--count", 3).stdout
    daemon.run("stop")
    rows = daemon.rows()
    assert list(rows[0]) == "time seconds scope target name value unit coverage quality".split()
    assert total(rows, "page-faults", cgroup.path) == pytest.approx(5000, rel=0.01)
    assert "psi.cpu.some" in {row["name"] for row in rows}
    assert daemon.session(name)["state"] == "stopped"


def test_sessions_run_side_by_side_and_the_latest_is_the_default(daemon, start_workload):
    first, second = start_workload(), start_workload()
    daemon.start("--name", "first", "--pid", first.pid, "-e", "page-faults")
    daemon.start("--name", "second", "--pid", second.pid, "-e", "page-faults")
    first.do("touch", 1000)
    second.do("touch", 3000)
    daemon.run("stop")
    assert [(entry["name"], entry["state"]) for entry in daemon.json("list")] == [
        ("first", "running"), ("second", "stopped")]
    daemon.run("stop", env=clean_environment() | {"PMUD_SESSION": "first"})
    assert total(daemon.rows("first"), "page-faults") == pytest.approx(1000, rel=0.01)
    assert total(daemon.rows(), "page-faults") == pytest.approx(3000, rel=0.01)


@pytest.mark.parametrize("target", ["--pid", "--cgroup"])
def test_paused_time_is_in_no_row(daemon, cgroup, start_workload, target):
    workload = start_workload(cgroup)
    name = daemon.start(target, workload.pid if target == "--pid" else cgroup.path, "-e", "page-faults")
    workload.do("touch", 1000)
    daemon.run("pause")
    assert daemon.session(name)["state"] == "paused"
    workload.do("touch", 50000)
    daemon.run("resume")
    workload.do("touch", 2000)
    daemon.run("stop")
    assert total(daemon.rows(), "page-faults") == pytest.approx(3000, rel=0.01)


def test_a_duration_ends_the_session(daemon):
    name = daemon.start("-e", "cpu-clock", "--no-psi", "-I", "100ms", "--duration", "300ms")
    daemon.wait_stopped(name)
    daemon.run("stop")
    rows = daemon.rows()
    assert 1 <= len(rows) <= 3
    assert sum(float(row["seconds"]) for row in rows) >= 0.3


def test_a_session_ends_with_its_processes(daemon, start_workload):
    workload = start_workload()
    name = daemon.start("--pid", workload.pid, "-I", "20ms")
    workload.do("touch", 2000)
    workload.end()
    daemon.wait_stopped(name)
    assert "exited" in daemon.session(name)["reason"]
    assert total(daemon.rows(), "page-faults") == pytest.approx(2000, rel=0.01)


def test_delete_needs_a_name_and_a_stopped_session(daemon):
    name = daemon.start()
    daemon.run("delete", status=2)
    assert "stop it first" in daemon.run("delete", name, status=1).stderr
    daemon.run("stop")
    daemon.run("delete", name)
    assert daemon.json("list") == []
    daemon.run("export", "csv", name, status=2)


def test_a_session_records_its_machine(daemon):
    daemon.start("--name", "facts")
    daemon.run("mark", "deploy", "42")
    shown = daemon.json("show")
    assert shown["machine"]["kernel"] == os.uname().release
    assert len(shown["machine"]["cpus"]) == os.sysconf("SC_NPROCESSORS_ONLN")
    assert "nmi_watchdog" in shown["machine"]["tunables"]
    assert [mark["text"] for mark in shown["marks"]] == ["deploy 42"]
    assert shown["machine"]["model"] in daemon.run("show").stdout
    assert "facts: running" in daemon.run("status").stdout


def test_the_tsc_rate_is_the_one_that_msr_counts(daemon):
    if not os.path.exists("/sys/bus/event_source/devices/msr/events/tsc"):
        pytest.skip("this machine has no msr/tsc/")
    daemon.wait_stopped(daemon.start("--cpu", "0", "-e", "msr/tsc/,cpu-clock", "--duration", "200ms"))
    rows = daemon.rows()
    counted = total(rows, "msr/tsc/") / total(rows, "cpu-clock") * 1e9
    assert daemon.json("show")["machine"]["tsc_hz"] == pytest.approx(counted, rel=0.01)


def test_sessions_outlast_the_daemon_and_say_how_they_ended(daemon):
    daemon.start("--name", "clean")
    daemon.terminate()
    daemon.launch()
    daemon.start("--name", "killed", "-I", "10ms")
    daemon.wait_ticks("killed")
    seen = daemon.rows("killed")
    daemon.kill()
    daemon.launch()
    assert [entry["state"] for entry in daemon.json("list")] == ["stopped", "interrupted"]
    assert daemon.rows("clean")
    assert daemon.rows("killed")[:len(seen)] == seen


@pytest.mark.parametrize("arguments, expected", [
    (["-e", "page-fualts"], ["page-fualts", "'page-faults'"]),
    (["-M", "ipcc"], ["ipcc", "'ipc'"]),
    (["-I", "5"], ["'5'", "needs a unit"]),
    (["-I", "1ms"], ["1ms", "10ms"]),
    (["--duration", "10q"], ["'10q'", "the unit 'q'"]),
    (["--mux-interval", "2s"], ["2s", "1s"]),
    (["--backend", "bfp"], ["bfp", "'bpf'"]),
    (["--nmi-watchdog", "of"], ["'off'"]),
    (["--cgruop", "x"], ["--cgruop", "'--cgroup'"]),
    (["--cpu", "4000"], ["4000"]),
    (["--pid", "4194303"], ["4194303"]),
    (["--name", "a@b"], ["a@b"]),
    (["stray"], ["stray"]),
])
def test_a_mistake_is_named_and_changes_nothing(daemon, arguments, expected):
    message = daemon.run("start", *arguments, status=2).stderr
    assert all(part in message for part in expected), message
    assert daemon.json("list") == []


def test_a_mistyped_cgroup_gets_the_nearest(daemon, cgroup):
    unit = cgroup.child("pmud-test-nginx.service")
    assert unit.path in daemon.run("start", "--cgroup", unit.path.replace("nginx", "ngnix"), status=2).stderr
    assert daemon.json("list") == []


def test_a_name_is_used_once(daemon):
    daemon.start("--name", "only")
    daemon.run("stop")
    assert "already" in daemon.run("start", "--name", "only", status=2).stderr


def test_what_the_machine_lacks_is_unsupported_and_the_rest_counts(daemon):
    is_intel = os.path.exists("/sys/bus/event_source/devices/uncore_cbox_0")
    lacking = "amd_l3/event=0x4/" if is_intel else "uncore_cbox/event=0/"
    daemon.run("start", "-e", lacking, status=3)
    daemon.run("start", "-e", f"cpu-clock,{lacking}", "--strict", status=3)
    assert daemon.json("list") == []
    assert "unsupported" in daemon.run("start", "-e", f"cpu-clock,{lacking}").stderr
    daemon.run("stop")
    rows = daemon.rows()
    assert {(row["value"], row["quality"]) for row in rows if row["name"] == lacking} == {("", "unsupported")}
    assert total(rows, "cpu-clock") > 0


def test_a_second_daemon_leaves_the_first_ones_socket_alone(daemon, build, tmp_path):
    second = daemon.daemon_command + ["--db", str(tmp_path / "other.db")]
    assert os.spawnv(os.P_WAIT, second[0], second) == 1
    assert daemon.answers()


def test_every_command_has_help_with_examples(daemon):
    overview = daemon.run("--help").stdout
    commands = [line.split()[0] for line in overview.split("Commands:\n")[1].split("\n\n")[0].splitlines()]
    assert {"start", "stop", "live", "export"} <= set(commands)
    for command in commands:
        assert f"pmuctl {command}" in daemon.run(command, "--help").stdout.split("Examples:")[1]
    assert "'status'" in daemon.run("stauts", status=2).stderr


def test_json_is_json(daemon):
    assert json.loads(daemon.run("start", "--json").stdout)["state"] == "running"
    assert daemon.json("stop")["state"] == "stopped"
