"""What the store promises when pmud is killed, the disk fills, the file rots, a client stalls or the clock jumps."""

import contextlib
import os
import random
import re
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest

from support.daemon import Pmuctl, total
from support.simulation import Simulation
from support.store_file import edit_store
from support.waiting import wait_for

CLOCK = ("-e", "cpu-clock", "--no-psi")
STANDING = "[session system]\nsystem = yes\ninterval = 20ms\n"


def store_status(daemon):
    return daemon.json("status", status=None)["store"]


def epoch(row):
    return datetime.fromisoformat(row["time"].replace("Z", "+00:00")).timestamp()


def ask(db, statement):
    with contextlib.closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as connection:
        return connection.execute(statement).fetchone()[0]


def seconds_without_cpu(pid):
    """How long its threads have waited for a CPU, in which no program can keep a deadline."""
    waited = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            waited += int((thread / "schedstat").read_text().split()[1])
    return waited / 1e9


def kill_at_random(daemon, build, seed, kills):
    """A start packs what the last kill left and a stop packs its session, so early kills meet that work."""
    chance = random.Random(seed)
    copy = Pmuctl(build / "pmuctl", "--db", daemon.db)
    for _ in range(kills):
        name = daemon.start(*CLOCK, "-I", chance.choice(["10ms", "200ms", "1s"]))
        time.sleep(chance.uniform(0, 0.3))
        returned = daemon.rows(name)
        other = daemon.start(*CLOCK, "-I", "10ms")
        waited = seconds_without_cpu(daemon.pid)
        time.sleep(chance.choice([0.02, 2]) * chance.random())
        with daemon.spawn("stop", other):
            time.sleep(chance.uniform(0, 0.005))
            allowed = 1.02 + seconds_without_cpu(daemon.pid) - waited
            killed = time.time()
            daemon.kill()

        assert ask(daemon.db, "PRAGMA integrity_check") == "ok"
        kept = copy.rows(name)
        daemon.launch()
        assert daemon.rows(name) == kept and kept[:len(returned)] == returned
        session = daemon.session(name)
        assert session["state"] == "interrupted" and session["reason"]
        assert killed - max([session["started_ns"] / 1e9, *map(epoch, kept)]) <= allowed


@pytest.mark.parametrize("daemons, kills", [(2, 2), pytest.param(5, 40, marks=pytest.mark.slow)])
def test_sigkill_loses_at_most_the_last_second(root, start_daemon, build, daemons, kills):
    with ThreadPoolExecutor(daemons) as pool:
        for run in [pool.submit(kill_at_random, start_daemon(), build, seed, kills) for seed in range(daemons)]:
            run.result()


def test_totals_are_the_same_before_and_after_packing(daemon):
    name = daemon.start("-e", "cpu-clock,context-switches", "-I", "10ms")
    daemon.wait_ticks(name, 10)
    daemon.run("phase", "second")
    daemon.wait_ticks(name, 10)
    daemon.run("pause")
    selections = [(), ("--step", "all"), ("--step", "1m", "--by", "cpu"), ("--step", "all", "--by", "phase")]
    before = [daemon.rows(name, *selection) for selection in selections]
    assert ask(daemon.db, "SELECT count(*) FROM chunks") == 0 and all(before)
    daemon.run("stop")
    wait_for(lambda: ask(daemon.db, "SELECT count(*) FROM batches") == 0, "packing")
    assert [daemon.rows(name, *selection) for selection in selections] == before


@pytest.fixture
def new_disk(root, new_folder, cleanup):
    """Makes a folder of that size, which only programs run through `wrapper` see, and gives the way to it from here."""
    def make(size):
        folder = new_folder()
        script = 'mount -t tmpfs -o "size=$1" tmpfs "$0" && echo mounted && exec cat'
        holder = cleanup.enter_context(subprocess.Popen(["unshare", "--mount", "sh", "-c", script, folder, str(size)],
                                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("cannot mount a tmpfs in a namespace of its own")
        options = {"db": folder / "pmud.db", "wrapper": ["nsenter", "--mount", "--target", str(holder.pid)]}
        return options, Path(f"/proc/{holder.pid}/root{folder}")
    return make


@pytest.fixture
def small_disk(new_disk):
    return new_disk(2 << 20)


def fill(folder):
    with pytest.raises(OSError, match="No space"), (folder / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))


def assert_live_but_dropping(daemon):
    def dropping():
        status = store_status(daemon)
        return status["dropped_frames"] > 0 and status["problem"]

    assert "the disk is full" in wait_for(dropping, "frames to be dropped")
    assert daemon.run("live", "system", "--count", 3).stdout.count("\n") >= 3
    status = daemon.run("status", status=1).stdout
    assert "Dropped" in status and "the disk is full" in status and "the disk is full" in daemon.log()


def assert_storing(daemon):
    now = time.time()
    wait_for(lambda: daemon.rows("system", "--since", f"@{now}"), "new rows")
    wait_for(lambda: not store_status(daemon)["problem"], "the problem to pass")


def test_a_full_disk_drops_intervals_until_space_returns(start_daemon, small_disk):
    options, folder = small_disk
    daemon = start_daemon(config=STANDING, **options)
    before = wait_for(lambda: daemon.rows("system"), "the first rows")
    fill(folder)
    assert_live_but_dropping(daemon)
    assert daemon.rows("system")[:len(before)] == before
    daemon.run("mark", "--session", "system", "while full", status=None)

    (folder / "ballast").unlink()
    assert_storing(daemon)
    status = store_status(daemon)
    times = sorted({epoch(row) for row in daemon.rows("system")})
    assert any(status["dropped_since_ns"] / 1e9 - 0.01 <= last < status["dropped_until_ns"] / 1e9 < following
               for last, following in zip(times, times[1:]))
    assert "while full" in daemon.run("show", "system").stdout
    assert f"{status['dropped_frames']} were dropped" in daemon.log() or daemon.log().count("were dropped") > 1


def test_a_command_that_lost_intervals_gives_no_result(start_daemon, small_disk):
    options, folder = small_disk
    daemon = start_daemon(config=STANDING, **options)
    with daemon.spawn("run", "--name", "lossy", "-I", "20ms", "--", "sh", "-c", "echo begun; cat",
                      stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        fill(folder)
        assert_live_but_dropping(daemon)
        # The first commit that fails may have held only the standing session's intervals.
        dropped = store_status(daemon)["dropped_frames"]
        wait_for(lambda: store_status(daemon)["dropped_frames"] >= dropped + 10, "the command's frames to be dropped")
        (folder / "ballast").unlink()
        assert_storing(daemon)
        assert "not all stored" in run.communicate()[1] and run.returncode == 125
    assert "could not be stored" in daemon.run("diff", "lossy", "lossy", "--fail-above=task-clock=9%", status=3).stderr


@pytest.mark.parametrize("before", ["nothing", "terminate", "kill"])
def test_it_starts_on_a_full_disk(start_daemon, small_disk, before):
    options, folder = small_disk
    rows = []
    if before != "nothing":
        earlier = start_daemon(config=STANDING, **options)
        rows = wait_for(lambda: earlier.rows("system"), "the first rows")
        getattr(earlier, before)()
    fill(folder)
    daemon = start_daemon(config=STANDING, **options)
    fill(folder)  # A store that was closed has had some space reserved.
    assert_live_but_dropping(daemon)
    assert daemon.rows("system")[:len(rows)] == rows
    (folder / "ballast").unlink()
    assert_storing(daemon)
    assert daemon.rows("system")[:len(rows)] == rows
    assert not store_status(daemon)["set_aside"]


def generate(build, options, hours):
    """It fails if an interval is dropped."""
    subprocess.run([*options["wrapper"], build / "tests/bench/history", options["db"], str(hours), "cycles"],
                   check=True, capture_output=True)


def free_bytes(folder):
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize


def test_on_a_small_volume_it_keeps_the_newest_history_and_leaves_room(start_daemon, new_disk, build):
    options, folder = new_disk(12_000_000)
    generate(build, options, hours=18)  # That is 27 MB.
    assert 1_200_000 <= free_bytes(folder) < 4_000_000
    daemon = start_daemon(config=STANDING, **options)
    assert_storing(daemon)
    rows = daemon.rows("generated", "--cgroup", "/fleet/0", "-e", "cycles", "--since", "-3h")
    assert len(rows) > 3 * 3600 - 120 and epoch(rows[-1]) == pytest.approx(
        daemon.session("generated")["ended_ns"] / 1e9, abs=0.01)
    status = store_status(daemon)
    assert status["dropped_frames"] == 0 and status["volume_max_bytes"] <= 10_810_000
    assert "has room for only" in daemon.run("status").stdout


def test_when_others_fill_the_disk_it_records_on_in_the_space_that_it_has(start_daemon, new_disk, build):
    options, folder = new_disk(20 << 20)
    generate(build, options, hours=4)
    daemon = start_daemon(config="[session system]\nsystem = yes\ninterval = 10ms\n", **options)
    assert_storing(daemon)
    held = (folder / "pmud.db").stat().st_size
    fill(folder)
    # These take more than the pages that the store had free.
    for number in range(100):
        daemon.call("AddMark", session="system", text=str(number) * 450)
        daemon.call("Show", session="system")
    wait_for(lambda: store_status(daemon)["volume_max_bytes"] < 10 << 20, "pmud to notice")
    assert_storing(daemon)
    dropped = store_status(daemon)["dropped_frames"]
    for _ in range(3):
        fill(folder)
        assert_storing(daemon)
    assert store_status(daemon)["dropped_frames"] == dropped
    assert (folder / "pmud.db").stat().st_size >= held
    assert len(daemon.rows("generated", "--cgroup", "/fleet/0", "-e", "cycles")) > 3.5 * 3600


@pytest.mark.parametrize("stop", [None, "terminate", "kill"])
@pytest.mark.parametrize("remedy", ["delete", "max-size", "keep-full"])
def test_space_can_be_freed_on_a_full_disk(start_daemon, new_disk, build, remedy, stop):
    options, folder = new_disk(10 << 20)
    generate(build, options, hours=2)
    daemon = start_daemon(config=STANDING, **options)
    assert_storing(daemon)
    fill(folder)
    if stop:
        getattr(daemon, stop)()
        fill(folder)
        daemon.launch()
        fill(folder)
    if remedy == "delete":
        daemon.run("delete", "generated")
    else:
        daemon.reload(f"{STANDING}[store]\n{remedy} = {'1MiB' if remedy == 'max-size' else '5min'}\n")
    wait_for(lambda: free_bytes(folder) > 1 << 20, "space to return")
    assert_storing(daemon)
    daemon.kill()
    daemon.launch()
    assert ("generated" in [session["name"] for session in daemon.json("list")]) == (remedy != "delete")


def test_a_corrupt_store_is_set_aside_at_the_start(root, start_daemon):
    daemon = start_daemon(config=STANDING)
    daemon.terminate()
    damaged = b"not a store" * 100 + daemon.db.read_bytes()[1100:]
    daemon.db.write_bytes(damaged)
    daemon.launch()
    assert_storing(daemon)
    aside = store_status(daemon)["set_aside"]
    assert Path(aside).read_bytes() == damaged
    assert aside in daemon.log() and aside in daemon.run("status").stdout


def test_damage_costs_what_was_damaged_and_status_says_so(root, start_daemon, build, tmp_path):
    daemon = start_daemon(config=STANDING)
    for name in ("flipped", "gone", "good"):
        daemon.wait_ticks(daemon.start("--name", name, *CLOCK, "-I", "10ms"), 5)
        daemon.run("stop")
    good, history = daemon.rows("good"), daemon.rows("system")

    def lost():
        return [(time["session"], time["rollups_left"]) for time in store_status(daemon)["lost"]]

    wait_for(lambda: ask(daemon.db, "SELECT count(*) FROM full_blocks") == 3, "packing")
    with contextlib.closing(sqlite3.connect(daemon.db, timeout=30, isolation_level=None)) as connection:
        (first, block), (second, _), _ = connection.execute("SELECT * FROM full_blocks ORDER BY position")
        flipped = block[:-9] + bytes([block[-9] ^ 1]) + block[-8:]
        connection.execute("UPDATE full_blocks SET block = ? WHERE position = ?", (flipped, first))
        assert "damage" in daemon.run("export", "csv", "flipped", status=None).stderr
        wait_for(lambda: lost() == [("flipped", True)], "the bad block to be known")
        assert daemon.rows("good") == good and not store_status(daemon)["set_aside"]
        connection.execute("DELETE FROM full_blocks WHERE position = ?", (second,))

    assert "damage" in daemon.run("export", "csv", "gone", status=None).stderr
    wait_for(lambda: len(lost()) == 2 and not store_status(daemon)["salvaging"], "the salvage")
    assert_storing(daemon)
    daemon.terminate()
    daemon.launch()
    assert daemon.rows("good") == good and daemon.rows("system")[:len(history)] == history
    aside, status = store_status(daemon)["set_aside"], daemon.run("status").stdout
    assert lost() == [("flipped", True), ("gone", True)] and aside in status and re.search("Lost +gone from", status)

    Pmuctl(build / "pmuctl", "--db", aside).run("backup", tmp_path / "copy.db")
    assert Pmuctl(build / "pmuctl", "--db", tmp_path / "copy.db").rows("good") == good


def test_a_second_pmud_on_the_store_is_refused(root, start_daemon, build, new_folder):
    daemon = start_daemon(config=STANDING)
    folder = new_folder()
    (folder / "link.db").symlink_to(daemon.db)
    for db in (daemon.db, folder / "link.db"):
        second = subprocess.run([build / "pmud", "--config", daemon.config, "--db", db, "--socket", folder / "socket",
                                 "--runtime-dir", folder], capture_output=True, text=True, timeout=60)
        assert second.returncode == 1 and f"{db}: another pmud is recording" in second.stderr
    assert_storing(daemon)
    assert daemon.session("system")["state"] == "running"


@pytest.fixture
def an_hour(build, new_folder):
    """A store with an hour of 500 cgroups as the session `generated`."""
    db = new_folder() / "pmud.db"
    subprocess.run([build / "tests/bench/history", db, "1", "software"], check=True, capture_output=True)
    return db


def test_a_stalled_client_does_not_hold_the_wal(root, start_daemon, an_hour):
    daemon = start_daemon(config=STANDING + "[store]\nmax-size = 4MiB\n", db=an_hour)
    with daemon.spawn("export", "csv", "generated") as stalled:
        assert stalled.stdout.readline().startswith("time,")
        # Each mark is a commit of at least two pages, so these would take the WAL past its eighth of the cap.
        for number in range(300):
            assert "error" not in daemon.call("AddMark", session="system", text=f"mark {number}")
            daemon.call("Show", session="system")
            assert os.path.getsize(f"{an_hour}-wal") <= 512 << 10
        assert stalled.poll() is None and store_status(daemon)["dropped_frames"] == 0
        stalled.kill()


@pytest.mark.parametrize("on_reload", [False, True], ids=["start", "reload"])
def test_the_log_says_what_a_lower_retention_deletes(start_daemon, an_hour, on_reload):
    def oldest():
        return ask(an_hour, "SELECT min(first_ns) FROM chunks WHERE full_bytes > 0")

    def full_bytes():
        return ask(an_hour, "SELECT sum(full_bytes) FROM chunks")

    lower, first_ns, held = "[store]\nkeep-full = 30min\n", oldest(), full_bytes()
    daemon = start_daemon(config="" if on_reload else lower, db=an_hour)
    if on_reload:
        daemon.reload(lower)
    wait_for(lambda: oldest() > first_ns + 20 * 60 * 10**9, "the old intervals to go")
    daemon.terminate()
    [(since, until, amount, unit)] = re.findall(
        r"keep-full is 30m: about to delete the intervals of session 'generated' from (.*) to (.*) \((\S+) (.)iB\)",
        daemon.log())
    assert datetime.fromisoformat(since).timestamp() == first_ns // 10**9
    assert datetime.fromisoformat(until).timestamp() == pytest.approx(oldest() / 1e9, abs=3)
    assert float(amount) == pytest.approx((held - full_bytes()) / {"K": 1 << 10, "M": 1 << 20}[unit], abs=0.06)
    assert daemon.log().count("about to delete") == 1


def test_the_log_says_what_a_lower_cap_deletes(start_daemon, build, new_folder):
    db = new_folder() / "pmud.db"
    subprocess.run([build / "tests/bench/history", db, "3", "software"], check=True, capture_output=True)
    assert db.stat().st_size > 1 << 20
    daemon = start_daemon(config="[store]\nmax-size = 1MiB\n", db=db)
    wait_for(lambda: store_status(daemon)["bytes"] <= 1 << 20, "the store to shrink")
    assert "max-size is 1.0 MiB: about to delete the oldest" in daemon.log()


def test_users_sessions_stop_at_half_the_cap_and_say_why(root, start_daemon, an_hour):
    edit_store(an_hour, "UPDATE sessions SET standing = 0")
    held = ask(an_hour, "SELECT full_bytes + rollup_bytes + other_bytes FROM sessions")
    half = (held >> 10) + 8
    daemon = start_daemon(config=f"{STANDING}[store]\nmax-size = {2 * half}KiB\nkeep-full = 8s\n", db=an_hour)
    name = daemon.start("-I", "10ms")
    daemon.wait_stopped(name)
    assert "half" in daemon.session(name)["reason"] and daemon.rows(name)
    assert daemon.session("system")["state"] == "running"
    assert len(daemon.rows("generated", "--cgroup", "/fleet/0", "-e", "page-faults")) == 3600

    daemon.run("delete", "generated")
    assert store_status(daemon)["bytes"] < held / 2
    daemon.start(*CLOCK)


def test_marks_on_a_paused_session_stop_at_half_the_cap(root, start_daemon):
    daemon = start_daemon(config="[store]\nmax-size = 1MiB\n")
    name = daemon.start(*CLOCK)
    daemon.run("pause")
    for _ in range(2000):
        if "error" in (reply := daemon.call("AddMark", session=name, text="x" * 900)):
            break
        daemon.call("Show", session=name)
    assert "half of the store" in reply["parameters"]["message"] and store_status(daemon)["bytes"] <= 1 << 20


def assert_true_to_the_rate(daemon, name, per_second, seconds_at_most, **options):
    """Nothing is negative, every step gives the same total, and that is what the time really counted holds."""
    intervals = daemon.rows(name, "-e", "instructions", **options)
    seconds = sum(float(row["seconds"]) for row in intervals)
    assert 0 < seconds <= seconds_at_most
    assert total(intervals, "instructions") == pytest.approx(per_second * seconds, rel=0.02)
    for step in ("1s", "1m", "1h", "all"):
        rows = daemon.rows(name, "-e", "instructions", "--step", step, **options)
        assert all(float(row["value"]) >= 0 and float(row["seconds"]) > 0 for row in rows + intervals)
        assert total(rows, "instructions") == total(intervals, "instructions")
        assert sum(float(row["seconds"]) for row in rows) == pytest.approx(seconds, abs=1e-6 * len(intervals))
    return seconds


def test_clock_steps_suspend_and_reboot_invent_nothing(start_daemon, tmp_path):
    sim = Simulation(tmp_path)
    began = time.monotonic()
    daemon = start_daemon(sim=sim, config="[session system]\ncpu = 0\nevents = instructions\ninterval = 20ms\n")
    jumps = [(sim.step_wall_clock, -0.05), (sim.step_wall_clock, -3600), (sim.step_wall_clock, 3600),
             (sim.suspend, 8 * 3600), (sim.step_wall_clock, 3650 * 86400), (sim.step_wall_clock, -3650 * 86400)]
    for jump, seconds in jumps:
        sim.stall(70)
        daemon.wait_ticks("system", 3)
        jump(seconds)
        daemon.wait_ticks("system", 3)

    daemon.terminate()
    (sim.machine.root / "proc/sys/kernel/random/boot_id").write_text("11111111-2222-3333-4444-555555555555\n")
    sim.stall(-70 * len(jumps))  # Both clocks start lower than they ended.
    daemon.launch()
    daemon.wait_ticks("system", 3)
    daemon.run("pause", "system")
    stalled = 70 * len(jumps)
    assert assert_true_to_the_rate(daemon, "system", 3e9, stalled + time.monotonic() - began) > stalled


@pytest.mark.parametrize("change", ["2030-03-31T01:00:00+00:00", "2030-10-27T01:00:00+00:00"])
def test_daylight_saving_changes_nothing(start_daemon, tmp_path, change):
    berlin = os.environ | {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
    sim = Simulation(tmp_path)
    began, moment = time.monotonic(), datetime.fromisoformat(change).timestamp()
    sim.step_wall_clock(moment - 5400 - time.time())
    daemon = start_daemon(sim=sim, environment={"TZ": berlin["TZ"]})
    name = daemon.start("--cpu", 0, "-e", "instructions", "-I", "20ms")
    for _ in range(6):
        sim.stall(1800)
        daemon.wait_ticks(name, 2)
    daemon.run("stop")
    assert assert_true_to_the_rate(daemon, name, 3e9, 3 * 3600 + time.monotonic() - began, env=berlin) > 3 * 3600
    hours = [epoch(row) for row in daemon.rows(name, "-e", "instructions", "--step", "1h", env=berlin)]
    assert hours == sorted(set(hours)) and hours[0] < moment < hours[-1]
