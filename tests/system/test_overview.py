"""What query and live show on a terminal when nothing is selected, and scripts/tour."""

import os
import re
import subprocess

import pytest

from support.daemon import clean_environment
from support.recording import SECOND, UNKNOWN, Recording, column, metric, midnight
from support.terminal import run_on_terminal

IN_UTC = clean_environment() | {"TZ": "UTC"}
NO_UTILIZATION = "unsupported here: cpu.busy, cpu_utilization\n"
PRESSURES = ["psi.cpu.some", "psi.memory.some", "psi.io.some"]
OF_CGROUPS = ["cpu-clock", "context-switches", "cpu.own", "cpu.wait", "cpu.throttled", *PRESSURES]
COLUMNS = [column("cpu-clock", unit="ns"), column("context-switches"),
           column("cpu.own", "value", unit="ns", scope="cgroup"),
           column("cpu.wait", "value", unit="us"), column("cpu.throttled", "value", unit="us", scope="cgroup"),
           *(column(name, "pressure", unit="us", scope="system") for name in PRESSURES),
           column("cpu.busy", unit="us")]
METRICS = [metric("cpu_utilization", "100 * cpu.busy / 1e6 / (duration_time * #num_cpus)", unit="%"),
           metric("cpus_busy", r"cpu\-clock / 1e9 / duration_time", unit="CPUs", scope="cgroup"),
           metric("own_cpus_busy", "cpu.own / 1e9 / duration_time", unit="CPUs", scope="cgroup", hidden=True),
           metric("context_switch_rate", r"context\-switches / duration_time", unit="/s")]


def used(cpus, own=None, **more):
    return {"cpu-clock": int(cpus * SECOND), "cpu.own": int((cpus if own is None else own) * SECOND)} | more


def record_fleet(seconds=3, more=None, length_ns=SECOND, **options):
    """Like the shipped session without a PMU: three busy leaves below two parents, and a hundred idle cgroups."""
    recording = Recording(COLUMNS, METRICS, **options)
    cpus = recording.add_cpus(["cpu-clock", "context-switches", "cpu.wait", "cpu.busy"], sockets=1, threads=1)
    machine = recording.add("machine", "all", PRESSURES)
    values = {"/": used(1.5, own=0.1), "/shop": used(0.8, own=0), "/batch": used(0.6, own=0),
              "/shop/db": used(0.3, **{"psi.io.some": 250_000}), "/batch/job": used(0.6),
              "/shop/web": used(0.5, **{"psi.cpu.some": 400_000, "cpu.wait": 450_000, "context-switches": 90})}
    values |= {f"/idle-{number}": {} for number in range(100)} | (more or {})
    ticked = {recording.add("cgroup", path, OF_CGROUPS): given for path, given in values.items()}
    ticked |= {cpu: {"cpu-clock": SECOND, "cpu.busy": 750_000} for cpu in cpus} | {machine: {"psi.cpu.some": 200_000}}
    for _ in range(seconds):
        recording.tick(ticked, length_ns=length_ns)
    return recording


@pytest.fixture
def fleet(build, tmp_path):
    return record_fleet().write(build, tmp_path / "db")


def shown(pmuctl, *arguments, columns=80):
    text = run_on_terminal([*pmuctl.command, *arguments], columns, env=IN_UTC)
    assert max(map(len, text.splitlines())) <= columns
    return text


def table(text, first_heading):
    """Each line of a table as {heading: cell}, by where the headings end, and the line that follows it."""
    lines = text[re.search(f"^{first_heading} ", text, re.MULTILINE).start():].split("\n\n")[0].splitlines()
    headings = list(re.finditer(r"\S+", lines[0]))[1:]
    return {re.split("  +", line)[0]: {heading[0]: line[:heading.end()].ljust(heading.end()).rpartition(" ")[2]
                                       for heading in headings} for line in lines[1:]}


@pytest.mark.parametrize("columns", [80, 100])
def test_query_shows_the_machine_then_busy_leaves_and_one_line_for_the_idle(fleet, columns):
    text = shown(fleet, "query", columns=columns)
    assert [(row["BUSY"], row["CPUWAIT"]) for row in table(text, "TIME").values()] == 3 * [("75.0%", "20.0%")]
    cgroups = table(text, "CGROUP")
    assert list(cgroups) == ["/ (all)", "/batch/job", "/shop/web", "/shop/db", "/ (own)", "100 idle cgroups"]
    assert [row["CPUS"] for row in cgroups.values()][:5] == ["1.50", "0.600", "0.500", "0.300", "0.100"]
    assert {"CPUWAIT": "40.0%", "WAITED": "45.0%", "CSW/s": "90.0"}.items() <= cgroups["/shop/web"].items()
    assert cgroups["/shop/db"]["IOWAIT"] == "25.0%"
    assert "--full" in text and len(text.splitlines()) < 24
    assert not re.search("n/a|unsupported|cpu_utilization|cpu-clock|context.switch", text)


def test_a_pipe_and_json_get_everything_and_full_shows_it(fleet):
    piped = fleet.run("query", "--by", "cgroup").stdout
    assert piped.count("/idle-") == 300 and NO_UTILIZATION in piped and "overview" not in piped
    assert run_on_terminal([*fleet.command, "query", "--json"]) == fleet.run("query", "--json").stdout
    full = run_on_terminal([*fleet.command, "query", "--by", "cgroup", "--full"], columns=400)
    assert full == piped.replace(NO_UTILIZATION, "")
    assert "unsupported" not in shown(fleet, "query", "--cgroup", "/shop", "--step", "all")


def test_rows_are_cut_to_the_screen_but_not_one_that_is_held_up_or_unknown(build, tmp_path):
    more = {f"/small-{number}": used(0.02) for number in range(30)}
    more |= {"/starved": used(0.001, **{"psi.cpu.some": 990_000}), "/unread": {"cpu-clock": UNKNOWN}}
    pmuctl = record_fleet(more=more).write(build, tmp_path / "db")
    rows = list(table(shown(pmuctl, "query", "--by", "cgroup"), "CGROUP"))
    assert rows[-2:] == ["/starved", "24 more, and 100 idle cgroups"] and len(rows) == 14
    del more["/unread"]
    text = shown(record_fleet(more=more).write(build, tmp_path / "other"), "query", "--by", "cgroup")
    assert "\n23 more, with 0.460 CPUs in all, and 100 idle cgroups\n" in text


def test_a_column_that_only_the_machine_has_is_left_out(build, tmp_path):
    recording = record_fleet(0)
    for target in recording.targets:
        if target["kind"] == "cgroup" and target["name"] != "/":
            target["columns"].remove(recording.columns["cpu.throttled"])
    paths = [target["name"] for target in recording.targets]
    recording.tick({paths.index("/"): used(1, own=0, **{"cpu.throttled": 90_000}), paths.index("/idle-1"): used(1)})
    text = shown(recording.write(build, tmp_path / "db"), "query", "--by", "cgroup", columns=200)
    assert "MEMWAIT" in text and "THROTTL" not in text and "n/a" not in text


def test_a_brief_cgroup_does_not_outrank_one_that_used_more(build, tmp_path):
    recording = record_fleet(9)
    recording.tick({recording.add("cgroup", "/brief", OF_CGROUPS): used(1)})
    rows = table(shown(recording.write(build, tmp_path / "db"), "query", "--by", "cgroup"), "CGROUP")
    assert list(rows)[3:5] == ["/shop/db", "/brief"]
    assert (rows["/brief"]["OVER"], rows["/brief"]["CPUS"]) == ("1.00s", "1.00")


def test_named_and_ranked_rows_are_all_shown_in_their_order(fleet):
    assert shown(fleet, "query", "--cgroup", "/idle-1").count(" /idle-1 ") == 3
    ranked = table(shown(fleet, "query", "--by", "cgroup", "--sort", "cpus_busy", "--top", 3), "CGROUP")
    assert [(name, row["CPUS"], row["OWN"]) for name, row in ranked.items()] == [
        ("/", "1.50", "0.100"), ("/shop", "0.800", "0"), ("/batch", "0.600", "0")]


def test_a_standing_session_shows_its_last_hour_in_steps(build, tmp_path):
    recording = record_fleet(90, length_ns=60 * SECOND, only_rollups=True)
    text = shown(recording.write(build, tmp_path / "db"), "query")
    assert [time[-8:] for time in table(text, "TIME")] == [f"0{m // 60}:{m % 60:02}:00" for m in range(35, 91, 5)]
    assert "1h00m up to" in text and "The last hour of session system, in steps of 5m" in text


def test_events_that_a_session_named_come_first_and_none_is_lost(build, tmp_path):
    names = [f"event{number}" for number in range(12)]
    recording = Recording([column("psi.cpu.some", "pressure", unit="us", scope="system"), *map(column, names)])
    web = recording.add("cgroup", "/web")
    for _ in range(2):
        recording.tick({web: {"psi.cpu.some": 1000}})
    assert re.findall(r"(event\d+)/s|CPUWAIT", shown(recording.write(build, tmp_path / "db"), "query")) == [*names, ""]


def test_after_the_clock_was_set_back_every_interval_has_its_line(build, tmp_path):
    recording = Recording([column("faults")])
    web = recording.add("cgroup", "/web")
    for faults in range(1, 7):
        recording.wall_ns -= 2 * SECOND * (faults == 4)
        recording.tick({web: {"faults": faults}})
    text = shown(recording.write(build, tmp_path / "db"), "query", "--step", "1s")
    assert re.findall(r":0(\d) +/web +(\d)\.00", text) == list(zip("123234", "123456"))


@pytest.mark.parametrize("phase_ns", [0, SECOND // 2])
@pytest.mark.parametrize("arguments", [(), ("--full",)], ids=["overview", "full"])
def test_times_neither_repeat_nor_skip_a_second(build, tmp_path, phase_ns, arguments):
    recording = Recording([column("faults")], start_ns=midnight(30) + phase_ns - 200_000)
    recording.add("cgroup", "/web")
    for second in range(8):
        recording.tick(length_ns=SECOND + (-400_000 if second % 2 else 400_000))
    text = shown(recording.write(build, tmp_path / "db"), "query", "--cgroup", "/web", *arguments)
    first = 1 if phase_ns == 0 else 2
    assert [int(second) for second in re.findall(r" 00:00:(\d\d) ", text)] == list(range(first, first + 8))


@pytest.mark.parametrize("seconds, text, piped", [(59.97, "1m00s", "60.0s"), (185, "3m05s", "3.08m"),
                                                  (3599.8, "1h00m", "60.0m"), (27 * 3600, "1d03h", "27.0h")])
def test_durations_have_two_units_on_a_terminal(build, tmp_path, seconds, text, piped):
    recording = Recording([column("task-clock", unit="ns")])
    recording.tick({recording.add("cgroup", "/web"): {"task-clock": 125 * SECOND}}, length_ns=int(seconds * SECOND))
    pmuctl = recording.write(build, tmp_path / "db")
    assert re.search(rf"over {text} up to .*\ntask-clock +2m05s\n", shown(pmuctl, "query", "--full"))
    assert re.search(rf"over {piped} up to .*\ntask-clock +125s\n", pmuctl.run("query", "--step", "all").stdout)
    assert f" {text} " in shown(pmuctl, "list")


def test_live_follows_the_shipped_session_by_cgroup(start_daemon, source, cgroup, start_workload):
    for number in range(20):
        cgroup.child(f"idle-{number}")
    start_workload(cgroup.child("busy")).begin("duty", 500)
    daemon = start_daemon(config=(source / "etc/pmud.conf").read_text().replace("interval = 1s", "interval = 200ms"))
    text = run_on_terminal([*daemon.command, "live", "--count", 3], lines=40)
    assert max(map(len, text.splitlines())) <= 80 and text.count("--full") == 1
    assert len(re.findall(r"^CGROUP +CPUS .*IOWAIT.*\n/ \(all\) ", text, re.MULTILINE)) == 3
    assert len(re.findall(r"\d+ idle cgroups$", text, re.MULTILINE)) == 3
    assert "cpu_utilization" not in text and "/idle-" not in text.split("\n\n")[-1]


def test_the_tour_ends_with_a_measured_blame_and_leaves_nothing(daemon, build, source, cgroup, tmp_path):
    if daemon.session(daemon.start("--all-cgroups"))["backend"] != "bpf":
        pytest.skip("waits are measured only with the BPF backend")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    text = run_on_terminal([source / "scripts/tour", build], env=clean_environment() | {"TMPDIR": str(scratch)})
    stage = re.search(r"pmuctl blame --cgroup (/try-\d+)/web", text)[1]
    assert re.search(rf"{stage}/web waited .* behind {stage}/backup \(gzip", " ".join(text.split()))
    assert "What to type next" in text
    assert os.listdir(scratch) == [] and not (cgroup.mount / stage[1:]).exists()


def test_the_help_leads_to_four_commands_whose_examples_work(daemon, build, libdw, tmp_path):
    examples = re.findall(r"^  (pmuctl (\w+).*)", daemon.run("--help").stdout, re.MULTILINE)
    assert [command for _, command in examples] == ["top", "blame", "compare", "record"]
    daemon.wait_ticks(daemon.start("--all-cgroups", "-I", "100ms"), 5)
    environment = clean_environment() | {"PMUD_SOCKET": str(daemon.socket), "PATH": f"{build}:/usr/bin:/bin"}
    blame, compare, record = (line for line, _ in examples[1:])
    # How a comparison of so few runs ends depends on the machine's noise.
    for line, statuses, word in ((blame, {0}, "Session"), (compare + " -r 3", {0, 3, 4}, "task-clock"),
                                 (record, {0}, "FUNCTION")):
        result = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True, cwd=tmp_path)
        assert result.returncode in statuses and word in result.stdout + result.stderr, result
