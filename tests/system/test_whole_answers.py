"""An answer is whole, or the command says that it is not."""

import csv
import io
import time

import pytest

from support.daemon import total
from support.recording import SECOND, Recording, column
from support.store_file import edit_store
from support.waiting import wait_for

FAULTS = column("faults")


def parse(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_a_standing_session_that_loses_its_cpus_still_answers(cgroup, start_daemon, start_workload):
    cgroups = f"[session system]\ncgroup = {cgroup.path}\ninterval = 50ms\n"
    daemon = start_daemon(config=cgroups + "system = yes\nevents = page-faults,minor-faults\n")
    workload = start_workload(cgroup)
    workload.do("touch", 3000)
    daemon.wait_ticks("system", 2)
    before = f"@{time.time():.6f}"
    daemon.reload(cgroups + "events = page-faults\n")
    after = f"@{time.time():.6f}"
    daemon.wait_ticks("system", 2)
    workload.do("touch", 5000)
    daemon.wait_ticks("system", 2)

    def faults(*selection):
        return total(daemon.rows(*selection), "page-faults")

    assert faults("--since", after) == faults("--since", after, "--by", "system") == pytest.approx(5000, rel=0.01)
    assert faults() == faults("--by", "cgroup") >= 8000
    assert {row["scope"] for row in daemon.rows("--until", before)} == {"system"}
    for by in ("system", "cpu"):
        assert "counted no CPUs from" in daemon.run("query", "--by", by).stderr
    assert "counted no" not in daemon.run("query", "--by", "cgroup").stderr
    assert "did not count what was asked for" in daemon.run("query", "--since", after, "-e", "minor-faults").stderr

    daemon.reload("[session system]\ninterval = 50ms\n")
    last = f"@{time.time():.6f}"
    daemon.wait_ticks("system", 2)
    assert "counted no cgroups from" in daemon.run("query", "--by", "cgroup").stderr
    gone = daemon.run("query", "--cgroup", cgroup.path, "--since", last)
    assert gone.stdout == "" and "did not count what was asked for" in gone.stderr


@pytest.fixture
def minutes(build, tmp_path):
    """Only the rollups of three minutes, in which there are 1, 2 and 3 faults a second."""
    recording = Recording([FAULTS], only_rollups=True)
    web = recording.add("cgroup", "/web")
    for second in range(180):
        recording.tick({web: {"faults": 1 + second // 60}})
    return recording, recording.write(build, tmp_path / "store.db")


@pytest.mark.parametrize("since, until, values", [(35, 85, [60, 120]), (65, 75, [120]), (95, 120, [120]),
                                                  (65, 115, [120]), (170, 220, [180])])
def test_a_short_range_of_rollups_gives_the_minutes_that_it_touches(minutes, since, until, values):
    recording, pmuctl = minutes
    for selection, expected in [([], values), (["--step", "10s"], values), (["--cgroup", "/web"], values),
                                (["--step", "all"], [sum(values)]), (["--top", 1], [sum(values)])]:
        result = pmuctl.run("export", "csv", "--since", recording.at(since), "--until", recording.at(until), *selection)
        assert [int(row["value"]) for row in parse(result)] == expected
        assert "only one-minute rollups" in result.stderr and "nothing is stored" not in result.stderr


def test_a_range_beside_the_rollups_has_nothing(minutes):
    recording, pmuctl = minutes
    result = pmuctl.run("export", "csv", "--since", recording.at(181), "--until", recording.at(200))
    assert parse(result) == [] and "nothing is stored" in result.stderr


def test_a_range_within_one_interval_is_not_said_to_be_empty(build, tmp_path):
    recording = Recording([FAULTS])
    recording.tick({recording.add("cgroup", "/web"): {"faults": 1}}, length_ns=50 * SECOND)
    result = recording.write(build, tmp_path / "store.db").run("query", "--since", recording.at(1), "--until",
                                                               recording.at(5))
    assert "has its midpoint" in result.stderr


HOURS, TARGETS = 3, 8
ROWS = HOURS * 3600 * TARGETS


@pytest.fixture
def long_history(build, start_daemon, tmp_path):
    """A pmud whose store has hours of a standing session, far more than a pipe and a socket hold."""
    recording = Recording([FAULTS])
    cgroups = [recording.add("cgroup", f"/{number}") for number in range(TARGETS)]
    for second in range(HOURS * 3600):
        recording.tick({cgroups[second % TARGETS]: {"faults": second}})
    db = tmp_path / "store.db"
    recording.write(build, db)

    def start(age_s=0):
        edit_store(db, "UPDATE sessions SET standing = 1", f"UPDATE chunks SET clock_ns = clock_ns - {age_s * SECOND}")
        return start_daemon(db=db)
    return start


def stall(daemon, cleanup, *command):
    """Starts a command, and reads only its first line."""
    process = cleanup.enter_context(daemon.spawn(*command))
    cleanup.callback(process.kill)
    process.stdout.readline()
    return process


def has_intervals(daemon):
    return daemon.call("Status")["parameters"]["store"].get("oldest_full_ns") is not None


def test_age_waits_for_an_export(long_history, cleanup):
    daemon = long_history(age_s=1800)
    export = stall(daemon, cleanup, "export", "csv", "made-up")
    daemon.reload("[store]\nkeep-full = 10min\n")
    for _ in range(3):  # Each has the writer take a round.
        daemon.run("show", "made-up")
    assert (export.stdout.read().count("\n"), export.wait(), export.stderr.read()) == (ROWS, 0, "")
    daemon.reload("[store]\nkeep-full = 11min\n")
    wait_for(lambda: not has_intervals(daemon), "the intervals to expire")


@pytest.mark.parametrize("loss", ["keep-full = 1h", "keep-full = 1h\nkeep-rollups = 1d", "delete"])
def test_an_export_that_is_overtaken_fails(long_history, cleanup, loss):
    daemon = long_history(age_s=5 * 86400)
    export = stall(daemon, cleanup, "export", "csv", "made-up")
    if loss == "delete":
        daemon.run("delete", "made-up")
    else:
        daemon.reload(f"[store]\n{loss}\n")
    wait_for(lambda: not has_intervals(daemon), "the intervals to go")
    assert export.stdout.read().count("\n") < ROWS
    assert export.wait() == 1 and "expired" in export.stderr.read()
