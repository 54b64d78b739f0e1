"""`top` in tmux: commands, processes and the machine's vitals."""

import re

import pytest

from support.incident import record_incident
from support.recording import SECOND, Recording, column


@pytest.fixture(scope="module")
def incident(build, tmp_path_factory):
    return record_incident().write(build, tmp_path_factory.mktemp("incident") / "db")


def lists(screen, heading, *wanted):
    def rows(text):
        table = re.search(rf"^ {heading}\b.*?\n(.*?)^ {heading.lower()} /", text, re.MULTILINE | re.DOTALL)
        return table and [row.split()[0] for row in table[1].splitlines() if row]
    return screen.until(lambda text: rows(text) == list(wanted))


def test_a_cgroup_opens_its_commands_and_those_their_processes_at_any_time(top, incident):
    screen = top(incident)
    screen.shows("/shop", "c commands")
    hostile = r"<b>\x1b[2J:a/%s"
    lists(screen.press("c"), "COMMAND", "postgres", "replica", "worker", hostile)
    screen.shows("in /shop$", r"^ replica +db:1 +0\.200 ", r"^ worker +web +0\.100 .* 3\.00\b")
    screen.press("Escape").shows("CGROUP", "^ cgroup /shop ")
    lists(screen.press("Down", "Enter"), "COMMAND", "postgres")
    screen.press("BSpace", "Down", "Down", "Enter")
    lists(screen, "COMMAND", "worker", hostile)
    screen.press("Enter").shows("worker in /shop/web", r"^ worker +41 54321 +0\.100 +5\.00MiB", "1 of 1")
    screen.press(*10 * ["Left"]).shows("00:00:10", r"^ worker +42 root +OOM kill +0\.500 ", "parent 1 +/bin/worker")
    screen.press("Left").shows("00:00:09", r"^ worker +42 root +0\.500 +900MiB")
    screen.press("End", "+").shows("step 10s", "1 of 1")
    screen.press("+").shows("step 1m", r"^ worker +42 root +OOM kill +0\.250 ")
    lists(screen.press("Escape"), "COMMAND", "worker", hostile)
    lists(screen.press("6"), "COMMAND", "worker", "postgres", "replica", hostile, "cart")
    lists(screen.press("5"), "PROCESS", "postgres", "worker", "replica", "worker", hostile, "cart")


def test_an_opened_cgroup_is_whole_where_the_machine_has_too_many_processes(top, build, tmp_path):
    recording = Recording([column("cpu-clock", unit="ns")])
    storm, quiet = (recording.add("cgroup", path, key=key) for key, path in enumerate(["/storm", "/qui[et"], 1))
    recording.add("cgroup", "/qui[et/job", key=3)
    recording.add("command", "/storm:cc", parent=1)
    cron = recording.add("process", "/qui[et/job:cron:1", parent=3, key=1)
    for second in range(8):
        brief = [recording.add("process", f"/storm:cc:{pid}", parent=1, key=pid)
                 for pid in range(2 + 5000 * second, 5002 + 5000 * second)]
        recording.tick({target: {"cpu-clock": 1000} for target in brief} | {
            storm: {"cpu-clock": 5_000_000}, quiet: {"cpu-clock": 10}, cron: {"cpu-clock": 10}})
        recording.roster -= set(brief)
    screen = top(recording.write(build, tmp_path / "db"), "--by", "process")
    screen.shows("only the 500 busiest", "1 of 500")
    screen.press("4").shows("/storm")
    screen.press("Down", "p").shows("^ cron +1 ", "1 of 1", without="busiest")
    screen.press("5").shows("only the 500 busiest", "1 of 500")


def test_the_vitals_fit_80_columns(top, incident):
    screen = top(incident)
    screen.shows(r"^ steal 12% irq 11% avail 12G swap 1\.5G nvme10n1 98% enx00e0\S*01 120M/s OOM 1$")
    screen.press("Home").shows("OOM 0$")
    screen.press("7").shows(r"^ nvme10n1 +98\.0% ")
    screen.press("8").shows("^ lo +100MiB ")
    top(incident, columns=120).shows(r"^ steal 12\.0%  irq 11\.0%  avail 12\.5GiB .* enx00e04c680001 120MiB/s  OOM 1$")


def test_a_session_without_processes_says_how_to_get_them(top, build, tmp_path):
    recording = Recording([column("faults")])
    recording.tick({recording.add("cgroup", "/web"): {"faults": 7}})
    screen = top(recording.write(build, tmp_path / "db"))
    screen.shows("/web", without="steal|avail|OOM")
    screen.press("Enter").shows("need a session with --processes")
    screen.press("5").shows("started with --processes", "processes = yes")


def test_memory_that_is_seldom_read_stays_on_show(top, build, tmp_path):
    """With 6,000 cgroups, each idle one is read every two minutes."""
    recording = Recording([column("faults"), column("memory.current", "cgroup_file", unit="B", gauge=True)])
    cgroups = [recording.add("cgroup", f"/c{number}") for number in range(6000)]
    recording.tick({cgroups[0]: {"memory.current": 3 << 20}})
    recording.wall_ns += 110 * SECOND
    recording.tick()
    top(recording.write(build, tmp_path / "db")).shows("00:01:52", r"^ /c0 +3\.00MiB ")


def test_counting_for_itself_it_has_processes(root, top, daemon, cgroup, start_workload):
    workload = start_workload(cgroup)
    workload.begin("duty", 300)
    screen = top(daemon, "--cgroup", cgroup.path, "-I", "200ms")
    screen.shows("LIVE .* not stored", "Enter commands")
    screen.press("Enter").shows(r"^ workload +0\.\d+ +[\d.]+%? +[\d.]+[KM]iB ")
    screen.press("Enter").shows(rf"^ workload +{workload.pid} root +0\.\d+ ")
