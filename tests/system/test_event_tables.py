"""Vendors' event tables: finding them, surviving bad ones, and fetching them."""

import json
import subprocess
import tarfile

import pytest

from support.simulation import Simulation

MAPFILE = """Family-model,Version,Filename,EventType
GenuineIntel-6-8F-[0-3],v1,early,core
GenuineIntel-6-(8F|97),v1,late,core
"""
TABLES = {
    "x86/early/core.json": [{"EventName": "MADE.UP", "EventCode": "0x11"}],
    "x86/late/core.json": [
        {"EventName": "MADE.UP", "EventCode": "0x2A,0x2B", "UMask": "0x01", "CounterMask": "10", "AnyThread": "0",
         "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001", "BriefDescription": "Counts \x1b[2J wonders"},
        {"EventName": "NEW.REGISTER", "EventCode": "0x2", "MSRIndex": "0x3e0", "MSRValue": "0x1"},
        {"EventName": "NEW.TERM", "EventCode": "0x2", "Filter": "eq=1"},
        {"EventName": 7}, "not an entry", {"MetricName": "a_metric", "MetricExpr": "1"}],
    "x86/late/uncore.json": [
        {"EventName": "UNC_M_WONDERS", "EventCode": "0x5", "UMask": "0xcf", "Unit": "iMC", "ScaleUnit": "64Bytes"},
        {"EventName": "UNC_X_WONDERS", "EventCode": "0x5", "Unit": "M2PCIe"}],
    "x86/late/metricgroups.json": {"Group": "Not a list"},
    "arm64/common.json": [{"EventName": "STANDARD", "EventCode": "0x21", "BriefDescription": "Inherited"}],
    "arm64/arm/little/core.json": [{"ArchStdEvent": "STANDARD"}, {"EventName": "OWN", "EventCode": "0xc1"}],
    "arm64/arm/big/core.json": [{"ArchStdEvent": "STANDARD"}, {"EventName": "OWN", "EventCode": "0xc2"}],
}


def write_tables(folder):
    for name, entries in TABLES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(entries))
    (folder / "x86/mapfile.csv").write_text(MAPFILE)
    (folder / "arm64/mapfile.csv").write_text(
        "# A comment\n0x00000000411fd052,v1,arm/little,core\n0x00000000410fd0b0,v1,arm/big,core\n")
    return folder


@pytest.fixture
def tables(tmp_path):
    return write_tables(tmp_path / "tables")


@pytest.fixture
def start(start_daemon, tmp_path):
    def start(tables, *arguments, machine="sapphirerapids"):
        return start_daemon("--event-dir", tables, *arguments, sim=Simulation(tmp_path, machine))
    return start


def configs(daemon, event):
    return {row["pmu"]: row["config"] for row in daemon.json("events", "--encode", event)}


def table_checks(daemon):
    return [check for check in daemon.json("doctor")["checks"] if check["name"] == "event-tables"]


def test_fields_become_terms_on_the_units_boxes(start, tables):
    daemon = start(tables)
    [row] = daemon.json("events", "--encode", "Made.Up")
    assert (row["config"], row["config1"]) == (0x0a00012a, 0x10001)
    assert configs(daemon, "cpu/made.up,cmask=1,edge/") == {"cpu": 0x0104012a}
    assert configs(daemon, "unc_m_wonders") == {"uncore_imc_0": 0xcf05, "uncore_imc_1": 0xcf05}
    listing = daemon.run("events", "wonders").stdout
    assert "unc_m_wonders" in listing and "made.up" not in listing
    assert "Counts \\x1b[2J wonders" in daemon.run("events", "table").stdout


def test_the_first_matching_row_wins_and_may_name_a_stepping(start, tables):
    assert configs(start(tables, "--cpuid", "GenuineIntel-6-8F-3"), "made.up") == {"cpu": 0x11}


def test_each_type_of_arm_core_has_its_own_table(start, tables):
    daemon = start(tables, machine="biglittle")
    assert configs(daemon, "standard") == {"armv8_cortex_a55": 0x21, "armv8_cortex_a76": 0x21}
    assert configs(daemon, "own") == {"armv8_cortex_a55": 0xc1, "armv8_cortex_a76": 0xc2}


def test_an_event_that_the_kernel_cannot_express_is_unsupported(start, tables):
    events = {event["name"]: event["unsupported"] for event in start(tables).json("events", "table")}
    assert events.pop("made.up") is None and events.pop("unc_m_wonders") is None
    assert "register" in events["new.register"]
    assert "'eq'" in events["new.term"]
    assert "'uncore_m2pcie'" in events["unc_x_wonders"]


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_costs_only_its_own_events(start, tables, kept):
    damaged = tables / "x86/late/uncore.json"
    damaged.write_text(damaged.read_text()[:int(kept * damaged.stat().st_size)])
    daemon = start(tables)
    daemon.start("-e", "made.up,cycles,uncore_imc/cas_count_read/", "--strict")
    assert str(damaged) in daemon.run("start", "-e", "unc_m_wonders", status=2).stderr
    assert [check["status"] for check in table_checks(daemon)] == ["ok", "limited"]
    assert daemon.log().count(str(damaged)) == 1


@pytest.mark.parametrize("cpuid", ["GenuineIntel-6-8F1-0", "GenuineIntel-6-8", "Nobody-1-2-3"])
def test_an_unknown_cpu_costs_only_the_tables_names(start, tables, cpuid):
    daemon = start(tables, "--cpuid", cpuid)
    daemon.start("-e", "cycles,r1a8,cpu/event=0xd1,umask=1/,power/energy-pkg/", "--strict")
    assert f"no table for the CPU '{cpuid}'" in daemon.run("start", "-e", "made.up", status=2).stderr


def fetch(source, *arguments):
    return subprocess.run([source / "scripts/fetch-event-tables", *arguments], capture_output=True, text=True)


@pytest.fixture
def tarball(tmp_path):
    write_tables(tmp_path / "linux-9.9/tools/perf/pmu-events/arch")
    with tarfile.open(tmp_path / "linux-9.9.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "linux-9.9", "linux-9.9")
    return tmp_path / "linux-9.9.tar.gz"


def test_fetched_tables_are_used_without_a_restart(start, source, tarball, tmp_path):
    daemon = start(tmp_path / "fetched")
    assert "pmud-fetch-event-tables" in daemon.run("events", "--encode", "made.up", status=2).stderr
    assert [check["status"] for check in table_checks(daemon)] == ["missing"]
    assert fetch(source, "--event-dir", tmp_path / "fetched", tarball).returncode == 0
    assert configs(daemon, "made.up") == {"cpu": 0x0a00012a}


def test_a_failed_fetch_keeps_the_old_tables(source, tables, tarball):
    before = sorted(tables.rglob("*"))
    tarball.write_bytes(tarball.read_bytes()[:200])
    result = fetch(source, "--event-dir", tables, tarball)
    assert result.returncode == 1 and tarball.name in result.stderr
    assert sorted(tables.rglob("*")) == before


@pytest.mark.parametrize("name, mapfile", [
    ("mapfile.csv", '"Family-model","Version","Filename","EventType"\r\n"GenuineIntel-6-8{1,2}F","v1","late","core"'),
    ("mapfile.csv", "\ufeffGenuineIntel-6-8F;;late;core\r"),
    ("MAPFILE.CSV", "A title\n\n,,,\n GenuineIntel-6-8f \t v1 \t late \t core\n")])
def test_a_mapfile_reads_as_spreadsheets_save_it(start, tables, name, mapfile):
    (tables / "x86/mapfile.csv").unlink()
    (tables / "x86" / name).write_bytes(mapfile.encode())
    assert configs(start(tables), "made.up") == {"cpu": 0x0a00012a}


@pytest.mark.parametrize("mapfile, cause", [(b"GenuineIntel-6-8F,late\n", "needs four fields"),
                                            (MAPFILE.encode("utf-16"), "UTF-8")])
def test_a_bad_mapfile_is_not_taken_for_an_unknown_cpu(start, tables, mapfile, cause):
    (tables / "x86/mapfile.csv").write_bytes(mapfile)
    assert cause in start(tables).run("start", "-e", "made.up", status=2).stderr


EXTRA = [{"EventName": "EXTRA.ONE", "EventCode": "0x33"}]


@pytest.mark.parametrize("name, text", [("extra.JSON", json.dumps(EXTRA)), ("extra.json", "\ufeff" + json.dumps(EXTRA)),
                                        ("extra.json", json.dumps({"Header": {}, "Events": EXTRA}))])
def test_a_table_reads_as_people_save_it(start, tables, name, text):
    (tables / "x86/late" / name).write_bytes(text.encode())
    (tables / "x86/late/core.json.bak").touch()
    daemon = start(tables)
    assert configs(daemon, "extra.one") == {"cpu": 0x33}
    assert [check["status"] for check in table_checks(daemon)] == ["ok"]


@pytest.mark.parametrize("name, content, cause", [
    ("extra.json.txt", json.dumps(EXTRA).encode(), "extra.json.txt needs a name"),
    ("extra.json", json.dumps(EXTRA).encode("utf-16"), "extra.json:1: it is not UTF-8"),
    ("extra.json", json.dumps(EXTRA[0]).encode(), "extra.json is not an array"),
    ("extra.json", json.dumps(EXTRA).lower().encode(), "extra.json is not an array"),
    ("extra.json", json.dumps(EXTRA).replace("0x33", "3c").encode(), "its EventCode is not a number"),
    ("extra-metrics.json", b'[{"MetricName": "cut', "extra-metrics.json:1:")])
def test_what_is_left_out_of_a_table_is_named(start, tables, name, content, cause):
    (tables / "x86/late" / name).write_bytes(content)
    daemon = start(tables)
    assert cause in daemon.run("start", "-e", "extra.one", status=2).stderr
    assert cause in table_checks(daemon)[1]["finding"] and cause in daemon.log()


def test_a_users_metric_table_may_have_a_byte_order_mark(start_daemon, tmp_path):
    (tmp_path / "metrics").mkdir()
    (tmp_path / "metrics/mine.JSON").write_text(json.dumps([{"MetricName": "mine", "MetricExpr": "2 * cycles"}]),
                                                encoding="utf-8-sig")
    daemon = start_daemon(config=f"[daemon]\nmetric-dir = {tmp_path}/metrics\n", sim=Simulation(tmp_path, "icelake"))
    daemon.start("-M", "mine", "--strict")
