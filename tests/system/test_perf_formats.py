"""export perf-csv and perf-json: beside the real perf, and on machines that only the simulation has."""

import json
import re
import shutil
import subprocess

import pytest

from support.recording import SECOND, UNKNOWN, Recording, Sample, column
from support.recordings import CLOSE, SIMULATED_SECONDS, record
from support.simulation import Simulation

EVENTS = "task-clock,page-faults,context-switches,cycles"
PAGES = 50_000
MODES = {"system": [], "cpu": ["-A"], "socket": ["--per-socket"], "node": ["--per-node"], "core": ["--per-core"]}


def shape(line):
    """A line without what is measured. Its ids and separators stay, and how each number is written."""
    line = re.sub(r"[KMG]/sec", "/sec", line)
    line = re.sub(r"^[ \d]{6}\.\d{9},", "TIME,", line)
    line = re.sub(r"\d+\.(\d+)", lambda number: "N." + "n" * len(number[1]), line)
    line = re.sub(r"(?<![^,])\d+(?=,,|,N\.nn,[^,]*,[^,]*$)", "N", line)
    return re.sub(r'(?<="event-runtime" : )\d+', "N", line)


def counts(lines, event):
    """The event's values in order, from either format."""
    if lines[0].startswith("{"):
        return [float(row["counter-value"]) for row in map(json.loads, lines) if row["event"] == event]
    return [float(fields[fields.index(event) - 2]) for fields in (line.split(",") for line in lines) if event in fields]


def export(pmuctl, *arguments):
    return pmuctl.run("export", *arguments).stdout.splitlines()


@pytest.fixture
def start_perf(cleanup):
    """Starts perf stat, and returns a function that ends it and gives its lines."""
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")

    def start(*arguments):
        perf = cleanup.enter_context(subprocess.Popen(
            ["perf", "stat", "-a", "-e", EVENTS, *arguments, "--", "sh", "-c", "echo counting; cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        assert perf.stdout.readline() == "counting\n"
        return lambda: [line.replace(" [software]", "") for line in perf.communicate()[1].splitlines() if line]
    return start


def assert_same_rows(ours, theirs, rows):
    """The export is written as perf 6.1 writes it. Later ones pad and quote differently."""
    assert len(theirs) % rows == 0 and len(ours) % rows == 0
    if subprocess.check_output(["perf", "--version"], text=True).startswith("perf version 6.1."):
        assert [shape(line) for line in ours[:rows]] == [shape(line) for line in theirs[:rows]]


@pytest.mark.parametrize("by", MODES)
def test_the_machine_has_the_rows_and_totals_of_perf(by, daemon, start_perf, start_workload):
    """One session surrounds perf and another lies within it, so perf's totals must lie between theirs."""
    workload = start_workload()
    outer = daemon.start("-e", EVENTS, "-I", "100ms")
    perfs = {"perf-csv": start_perf(*MODES[by], "-I", "100", "-x,"),
             "perf-json": start_perf(*MODES[by], "-I", "100", "-j")}
    inner = daemon.start("-e", EVENTS, "-I", "100ms")
    workload.do("touch", PAGES)
    daemon.run("stop", inner)
    daemon.wait_ticks(outer, 3)
    printed = {name: finish() for name, finish in perfs.items()}
    daemon.run("stop", outer)

    for name, theirs in printed.items():
        whole = export(daemon, name, outer, "--by", by, "--step", "all")
        ours = export(daemon, name, outer, "--by", by)
        assert_same_rows(ours, theirs, len(whole))
        assert_same_rows(whole, theirs, len(whole))
        within = export(daemon, name, inner, "--by", by)
        assert sum(counts(within, "page-faults")) >= PAGES
        for event in ("page-faults", "context-switches", "task-clock"):
            units = len(counts(whole, event))
            for unit in range(units):
                low, middle, high = (sum(counts(lines, event)[unit::units]) for lines in (within, theirs, ours))
                assert low <= middle <= high
                assert counts(whole, event)[unit] == pytest.approx(high, abs=0.5)


def test_cgroups_have_the_rows_and_totals_of_perf(daemon, cgroup, start_perf, start_workload):
    groups = [cgroup.child("a"), cgroup.child("b")]
    workloads = [start_workload(group) for group in groups]
    listed = ["--for-each-cgroup", ",".join(group.path[1:] for group in groups)]
    name = daemon.start("-e", EVENTS, "-I", "100ms", "--backend", "perf", "--cgroup", f"{cgroup.path}/*")
    perfs = {("perf-csv", "--totals"): start_perf(*listed, "-x,"),
             ("perf-csv", "--step=all"): start_perf(*listed, "-x,", "-I", "3600000"),
             ("perf-json", "--step=all"): start_perf(*listed, "-j", "-I", "3600000")}
    for pages, workload in enumerate(workloads, 1):
        workload.do("touch", pages * 1000)
    daemon.wait_ticks(name)
    printed = {arguments: finish() for arguments, finish in perfs.items()}
    daemon.run("stop", name)

    for (kind, option), theirs in printed.items():
        ours = export(daemon, kind, name, option)
        assert len(ours) == len(theirs) == 8
        assert_same_rows(ours, theirs, 8)
        assert counts(ours, "page-faults") == counts(theirs, "page-faults") == pytest.approx([1000, 2000], abs=20)
        steps = counts(export(daemon, kind, name), "page-faults")
        assert [sum(steps[0::2]), sum(steps[1::2])] == counts(theirs, "page-faults")


def test_a_command_gives_its_totals(daemon, build):
    command = [build / "tests/tools/workload", "touch", 3000]
    daemon.run("run", "--name", "job", "-e", "page-faults,task-clock", "--", *command)
    rows = [line.split(",") for line in export(daemon, "perf-csv", "job", "--totals")]
    assert [row[1:3] for row in rows] == [["", "page-faults"], ["msec", "task-clock"]]
    assert 3000 < int(rows[0][0]) < 3500


def test_a_server_with_sockets_and_uncore(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "icelake")
    event = "uncore_imc/cas_count_read/"
    sim.rate(event, 16384)
    boxes, cpus = len(sim.encode(event)), sim.machine.cpus
    daemon = start_daemon(sim=sim)
    name = record(daemon, sim, "-e", f"cpu-clock,cycles,instructions,{event}")

    def rows(by):
        return [line.split(",")[1:] for line in export(daemon, "perf-csv", name, "--by", by)]

    half = str(len(cpus) // 2)
    assert [row[:2] + row[3:5] + row[8:] for row in rows("socket")[:4]] == [
        ["S0", half, "msec", "cpu-clock", "CPUs utilized"], ["S0", half, "", "cycles", "GHz"],
        ["S0", half, "", "instructions", "insn per cycle"], ["S0", "1", "MiB", event, "/sec"]]
    assert [float(row[7]) for row in rows("socket")[:3]] == pytest.approx([len(cpus) / 2, 2.5, 1.2], **CLOSE)
    assert float(rows("system")[3][0]) == pytest.approx(2 * boxes * SIMULATED_SECONDS, rel=0.02)
    readers = [row[0] for row in rows("cpu") if row[3] == event]
    assert readers == [f"CPU{socket[0]}" for socket in sim.machine.domains("socket")]
    assert [row[:2] for row in rows("core") if row[4] == "cycles"] == [
        [f"S{socket}-D0-C{core}", "2"] for socket, core in sorted({(cpu.socket, cpu.core) for cpu in cpus})]


def test_events_that_metrics_count_twice_have_one_row(start_daemon, tmp_path):
    sim = Simulation(tmp_path, "icelake")
    daemon = start_daemon(sim=sim)
    name = record(daemon, sim, "-M", "basic,cache,topdown")
    assert "instructions#2" in [entry["name"] for entry in daemon.call("Show")["parameters"]["layouts"][0]["columns"]]
    events = [json.loads(line)["event"] for line in export(daemon, "perf-json", name)]
    assert "instructions" in events and len(set(events)) == len(events) and "#" not in "".join(events)


@pytest.fixture
def made_up(build, tmp_path):
    recording = Recording([column("cycles", "core"), column("psi.cpu.some", "pressure")])
    cpus = recording.add_cpus(["cycles"], sockets=1, cores=2, threads=1)
    odd = recording.add("cgroup", "/a,b\nc")
    recording.tick({cpus[0]: {"cycles": Sample(400, "scaled", 0.25)}, cpus[1]: {"cycles": 100}, odd: {"cycles": 7}})
    recording.wall_ns -= 3600 * SECOND
    recording.tick({cpus[0]: {"cycles": UNKNOWN}, cpus[1]: {"cycles": 100}})
    return recording.write(build, tmp_path / "pmud.db")


def test_estimates_and_missing_values(made_up):
    assert export(made_up, "perf-csv", "--by", "cpu") == [
        "     1.000000000,CPU0,400,,cycles,250000000,25.00,,",
        "     1.000000000,CPU1,100,,cycles,1000000000,100.00,,",
        "     2.000000000,CPU0,<not counted>,,cycles,0,100.00,,",
        "     2.000000000,CPU1,100,,cycles,1000000000,100.00,,"]
    result = made_up.run("export", "perf-csv")
    assert result.stdout.splitlines() == ["     1.000000000,500,,cycles,1250000000,62.50,,",
                                          "     2.000000000,100,,cycles,1000000000,50.00,,"]
    assert "cycles are partial" in result.stderr


def test_a_name_cannot_break_a_row(made_up):
    assert export(made_up, "perf-csv", "--by", "cgroup")[0].split(",")[4] == r"a\x2cb\x0ac"
    assert json.loads(export(made_up, "perf-json", "--by", "cgroup")[0])["cgroup"] == "a,b\nc"


@pytest.mark.parametrize("arguments, message", [
    ("--by phase", "no rows by phase"), ("--by sockt", "did you mean 'socket'"), ("-M ipc", "rows are events"),
    ("-e psi.cpu.some", "not a perf event"), ("--top 1", "--by cgroup"), ("--totals --step 1s", "leave --step out"),
    ("--merge x", "--merge is for trace, not for perf-csv")])
def test_what_perf_cannot_show_is_refused(made_up, arguments, message):
    assert message in made_up.run("export", "perf-csv", *arguments.split(), status=2).stderr


def test_the_help_lists_every_format(made_up):
    formats = made_up.run("complete", "--", "export", "").stdout.split()
    listed = re.findall(r"^  ([a-z-]+)  +\S", made_up.run("export", "--help").stdout.partition("Options:")[0], re.M)
    assert "perf-csv" in formats and listed == sorted(formats)
