"""pmud.conf, and the standing sessions that it declares.

A slip in a retention setting must be refused."""

import subprocess

import pytest

from support.daemon import total

STANDING = "[session system]\nevents = page-faults\ninterval = 20ms\n"


@pytest.fixture
def check(build, tmp_path):
    def run(content):
        path = tmp_path / "pmud.conf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return subprocess.run([build / "pmud", "--config", path, "--db", tmp_path / "pmud.db", "--check-config"],
                              capture_output=True, text=True)
    return run


def test_the_shipped_configuration_records_the_machine_and_its_cgroups(start_daemon, source, cgroup):
    daemon = start_daemon(config=(source / "etc/pmud.conf").read_text())
    daemon.wait_ticks("system")
    assert total(daemon.rows("--by", "cpu"), "context-switches", "0") > 0
    assert total(daemon.rows("--cgroup", cgroup.path), "page-faults", cgroup.path) == 0


@pytest.mark.parametrize("content, expected", [
    ("[session a]\nintervall = 1s\n", [":2:", "intervall", "'interval'"]),
    ("[session a]\n\ninterval = 5\n", [":3:", "'5'", "needs a unit"]),
    ("[store]\nkeep-rollups = 6m\n", [":2:", "'6min' or '6mo'"]),
    ("[store]\nkeep-rollups = 1y6m\n", [":2:", "'6min' or '6mo'"]),
    ("[store]\nkeep-full = 3M\n", [":2:", "'3min' or '3mo'"]),
    ("[store]\nkeep-rollups = 400s\nmax-size = 1GiB\n", [":2:", "keep-rollups", "less than keep-full"]),
    ("[store]\nkeep-full = 2s\nkeep-rollups = 1s\n", [":3:", "keep-rollups"]),
    ("[store]\nkeep-rollups = 0d\n", [":2:", "keep-rollups"]),
    ("[store]\nkeep-full = 14s\n\n", [":2:", "keep-full", "14d"]),
    ("[store]\nkeep-full = 0d\nkeep-rollups = 0d\n", [":2:", "keep-full"]),
    ("[store]\nmax-size = 2KiB\n", [":2:", "at least 1.0 MiB"]),
    ("[session a]\ninterval = 1ms\n", [":2:", "10ms"]),
    ("[session a]\nevents = page-fualts\n", ["[session a]", "page-fualts", "'page-faults'"]),
    ("[session a]\nsystem = yse\n", [":2:", "'yes'"]),
    ("[session a]\nbackend = bfp\n", [":2:", "'bpf'"]),
    ("[sesion a]\n", [":1:", "'session'"]),
    ("[session]\n", [":1:", "[session NAME]"]),
    ("[session a]\n[session a]\n", [":2:", "twice"]),
    ("[store]\nmax-size = 1GiB\nmax-size = 2GiB\n", [":3:", "twice"]),
    ("[store]\nmax-size = 2000\n", [":2:", "500MiB"]),
    ("[daemon]\nmax-size = 1GiB\n", [":2:", "[store]"]),
    ("interval = 1s\n", [":1:", "[session NAME]"]),
    ("[session a]\nevents = cs\n\finterval = 1ms\n", [":3:", "10ms"]),
    ("[session a]\nall-cgroups\n", [":2:", "NAME = VALUE"]),
    ("[session a]\nevents = " + "x" * 20000 + "\n", [":2:", "longer"]),
    ("[session a]\ninterval = 1s\n".encode("utf-16"), [":1:", "UTF-8"]),
], ids=lambda value: repr(value)[:40])
def test_a_mistake_is_named_with_its_line(check, content, expected):
    result = check(content)
    assert result.returncode == 2
    assert all(part in result.stderr for part in ["pmud.conf", *expected]), result.stderr


@pytest.mark.parametrize("settings", [
    "keep-full = 2w\nkeep-rollups = 1y", "keep-full = 1 Month\nkeep-rollups = 2 years", "keep-full = 1h30m",
    "keep-full = 30min", "keep-rollups = 7d", "keep-full = 2y", "keep-rollups = 30s\nkeep-full = 12s",
    "max-size = 2Gi"])
def test_a_retention_that_is_meant_is_taken(check, settings):
    result = check(f"[store]\n{settings}\n")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_cap_that_would_empty_the_store_is_a_slip(check, tmp_path):
    with (tmp_path / "pmud.db").open("wb") as store:
        store.truncate(1 << 30)
    result = check("[store]\nmax-size = 2MiB\n")
    assert result.returncode == 2 and "pmud.conf:2:" in result.stderr and "of the 1.0 GiB" in result.stderr
    assert check("[store]\nmax-size = 20MiB\n").returncode == 0


def test_a_file_as_people_save_it_reads_like_a_clean_one(root, start_daemon):
    events = ",".join(f"software/config=2,name=faults{number}/" for number in range(20))
    daemon = start_daemon(config=f'\ufeff; mine\r\n[ session "one" ]  # note\r\n\tinterval="2s" # slow\r\n'
                                 f'    system :\xa0True\r\n  events = {events}\r\n\r\n[session two]')
    assert [(entry["name"], entry["spec"]) for entry in daemon.json("list")] == [
        ("one", {"system": True, "interval_ns": 2 * 10**9, "events": [events]}), ("two", {})]


def test_a_missing_file_is_an_error_if_it_was_named(build, tmp_path):
    result = subprocess.run([build / "pmud", "--check-config", "--config", tmp_path / "absent"], capture_output=True)
    assert result.returncode == 2 and b"absent" in result.stderr


def test_a_standing_session_goes_on_after_a_restart(root, start_daemon):
    daemon = start_daemon(config=STANDING)
    daemon.wait_ticks("system")
    before = daemon.rows()
    daemon.kill()
    daemon.launch()
    daemon.wait_ticks("system")
    after = daemon.rows()
    assert [(entry["name"], entry["state"]) for entry in daemon.json("list")] == [("system", "running")]
    assert after[:len(before)] == before and len(after) > len(before)


def test_only_reading_commands_fall_back_to_the_standing_session(root, start_daemon):
    daemon = start_daemon(config=STANDING)
    assert daemon.json("show")["name"] == "system"
    daemon.run("stop", status=2)
    daemon.run("stop", "system")
    daemon.run("resume", "system")
    assert daemon.session("system")["state"] == "running"


def test_a_reload_touches_only_what_changed(root, start_daemon):
    daemon = start_daemon(config=STANDING + "[session changed]\nevents = cpu-clock\n[session removed]\n")
    mine = daemon.start()
    daemon.reload(STANDING + "[session changed]\nevents = context-switches\n[session added]\n")
    assert {entry["name"]: entry["state"] for entry in daemon.json("list")} == {
        "system": "running", "changed": "running", "removed": "stopped", mine: "running", "added": "running"}
    assert len(daemon.call("Show", session="system")["parameters"]["layouts"]) == 1
    daemon.run("stop", "changed")
    assert {"cpu-clock", "context-switches"} <= {row["name"] for row in daemon.rows("changed")}


def test_a_bad_reload_changes_nothing(root, start_daemon):
    daemon = start_daemon(config=STANDING)
    daemon.reload("[session new]\n[session other]\nevents = page-fualts\n")
    assert "'page-faults'" in daemon.log()
    assert [(entry["name"], entry["state"]) for entry in daemon.json("list")] == [("system", "running")]
