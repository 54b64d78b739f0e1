"""`top` in tmux: on made-up recordings, on the simulated PMU and on the real kernel."""

import os
import re
import signal
import unicodedata
from pathlib import Path

import pytest

from support.daemon import Pmuctl
from support.own_use import move_to_root, record_own_use
from support.recording import SECOND, UNKNOWN, Recording, Sample, column, metric
from support.simulation import Simulation
from support.waiting import wait_for

COLUMNS = [column("task-clock", unit="ns"), column("faults")]
METRICS = [metric("cpus_busy", r"task\-clock / 1e9 / duration_time")]
COLOUR = r"\x1b\[(\d+;)*([34][0-8]|9\d)[;m]"


@pytest.fixture
def stored(build, tmp_path):
    """One second of cgroups with these faults."""
    def write(faults):
        recording = Recording([column("faults")])
        recording.tick({recording.add("cgroup", path): {"faults": value} for path, value in faults.items()})
        return recording.write(build, tmp_path / "db")
    return write


@pytest.fixture
def shop(build, tmp_path):
    """Five minutes in which the faults of /shop/db are the number of the second, and a job that ran for ten seconds."""
    recording = Recording(COLUMNS, METRICS)
    parent, web, db, batch, job = (recording.add("cgroup", path) for path in (
        "/shop", "/shop/web", "/shop/db", "/batch", "/job"))
    for second in range(1, 301):
        values = {parent: (0.75, 1000 + second), web: (0.5, 0), db: (0.25, second), batch: (0.1, 5000), job: (1, 0)}
        if second == 11:
            recording.roster.remove(job)
        recording.tick({target: {"task-clock": int(cpus * SECOND), "faults": faults}
                        for target, (cpus, faults) in values.items() if target in recording.roster})
        if second == 100:
            recording.mark("deploy")
    return recording.write(build, tmp_path / "db")


def names(text):
    """The first column of the table."""
    rows = text.splitlines()[4:-3]
    return [re.sub(r"^[ │├└]*", "", row).split(" ")[0] for row in rows if row]


def lists(screen, *wanted):
    return screen.until(lambda text: names(text) == list(wanted))


def width(text):
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) == "W" else 1 for c in text)


def test_the_tree_sorts_folds_and_filters(top, shop):
    screen = top(shop)
    assert re.search(r"├ web +0\.500 +0 ", lists(screen, "/shop", "web", "db", "/batch"))
    lists(screen.press(">"), "/batch", "/shop", "db", "web")
    lists(screen.press("r"), "/shop", "web", "db", "/batch")
    lists(screen.press("Enter"), "+/shop", "/batch")
    lists(screen.press("/", "DB", "Enter"), "/shop", "db")
    lists(screen.press("t"), "/shop/db")
    screen.press("/", "x").shows("Nothing matches")
    lists(screen.press("Escape"), "/shop/web", "/shop/db", "/shop", "/batch")
    lists(screen.press("r", "<", "<"), "/batch", "/shop", "/shop/db", "/shop/web")
    screen.press("Down", "Down").shows("^ cgroup /shop/db +3 of 4")


def cpus_shown(text):
    """Each row's name and first value."""
    return re.findall(r"^[ │├└]*(\S+(?: \(own\))?) +([\d.]+) ", "\n".join(text.splitlines()[4:-3]), re.MULTILINE)


def test_parents_have_rows_for_their_own_use(top, build, tmp_path):
    screen = top(record_own_use().write(build, tmp_path / "db"))
    tree = [("/shop", "1.20"), ("web", "0.700"), ("(own)", "0.400"), ("db", "0.100"), ("/ (own)", "0.600"),
            ("/pool", "0.200"), ("job", "0.200")]
    assert "cpu.own" not in screen.until(lambda text: cpus_shown(text) == tree)
    screen.press("Down", "Down").shows("^ cgroup /shop, without its children +3 of 7", r"peak 0\.400")
    flat = [("/shop/web", "0.700"), ("/ (own)", "0.600"), ("/shop (own)", "0.400"), ("/pool/job", "0.200"),
            ("/shop/db", "0.100")]
    screen.press("t", "Left").until(lambda text: "00:00:04" in text and cpus_shown(text) == flat)
    screen.press(">").shows(r"^ /shop +1\.20 +7\.00 ", r"^ /shop \(own\) +0\.400 *$")


def test_an_old_recording_has_no_row_for_the_root(top, build, tmp_path):
    screen = top(record_own_use(old=True).write(build, tmp_path / "db"))
    lists(screen, "/shop", "web", "db", "/pool", "job")
    lists(screen.press("t"), "/shop", "/shop/web", "/pool", "/pool/job", "/shop/db")


def test_the_live_rows_account_for_the_busy_time(top, daemon, cgroup, start_workload):
    for workload in move_to_root(start_workload(), cgroup), start_workload(cgroup), start_workload(cgroup.child("a")):
        workload.begin("duty", 300)

    def adds_up(text):
        busy, rows = re.search(r"busy +([\d.]+)%", text), dict(cpus_shown(text))
        if not busy or not {"/ (own)", f"{cgroup.path} (own)", f"{cgroup.path}/a"} <= rows.keys():
            return False
        return 100 * sum(map(float, rows.values())) / os.cpu_count() == pytest.approx(float(busy[1]), abs=3)

    screen = top(daemon, columns=140, lines=40)
    screen.shows("LIVE", r"[├└] \(own\)")
    screen.press("t").until(adds_up)


def test_keys_step_through_history(top, shop):
    screen = top(shop)
    screen.shows("HISTORY .* 00:05:00", r"db +0\.250 +300 ")
    screen.press("Left", "Left").shows("00:04:58", r"db +0\.250 +298 ")
    screen.press(*6 * "[").shows("00:01:58", r"db +0\.250 +118 ")
    screen.press("Right").shows("00:01:59", r"db +0\.250 +119 ")
    screen.press("m").shows("00:01:40", "Mark: deploy")
    screen.press("+").shows("step 10s", r"db +0\.250 +95\.5 ")
    screen.press("-", "Home").shows("00:00:01 +step 1s", r"/job +1\.00")
    screen.press("Left").shows("where the session starts")
    screen.press("g", "delpoy", "Enter").shows("did you mean 'deploy'")
    screen.press("End").shows("00:05:00", without="/job")
    top(shop, "--at", "deploy").shows("00:01:40", r"db +0\.250 +100 ")
    assert "'cgroup'" in top(shop, "--by", "cgruop").ends_with(2)
    assert "'made-up'" in top(shop, "madeup").ends_with(2)


def test_a_sparkline_shows_levels_unknowns_and_gaps(top, build, tmp_path):
    recording = Recording([column("faults")])
    web = recording.add("cgroup", "/web")
    for value in (0, 10, 40, 70, UNKNOWN, None, None, 20):
        if value is None:
            recording.wall_ns += SECOND
        else:
            recording.tick({web: {"faults": value}})
    pmuctl = recording.write(build, tmp_path / "db")
    top(pmuctl).shows(r"/web +20\.0 +▁▂▄▇\?  ▃$", r"peak 70\.0")
    assert top(pmuctl, LC_ALL="C").shows(r"/web +20\.0 +_\.-#\?  ,$").isascii()


def test_home_finds_the_first_step_of_a_session_that_was_slow_to_start(top, build, tmp_path):
    recording = Recording([column("faults")])
    web = recording.add("cgroup", "/web")
    recording.wall_ns += 5 * SECOND
    for value in 11, 22:
        recording.tick({web: {"faults": value}})
    screen = top(recording.write(build, tmp_path / "db"))
    screen.shows(r"/web +22\.0")
    screen.press("Home").shows("00:00:06", r"/web +11\.0")


def test_an_older_recording_shows_no_share_of_time_above_all_of_it(top, build, tmp_path):
    recording = Recording([column("psi.cpu.some", "pressure", unit="us", scope="system"),
                           column("cpu.throttled", "cgroup_file", unit="us", scope="cgroup")])
    recording.tick({recording.add("cgroup", "/pod"): {"psi.cpu.some": 2_430_000, "cpu.throttled": 1_310_000}})
    top(recording.write(build, tmp_path / "db")).until(lambda text: re.search(r"pod +100% +100%", text))


def test_a_gauge_keeps_its_last_reading_for_a_while(top, build, tmp_path):
    recording = Recording([column("faults"), column("memory.current", "cgroup_file", unit="B", gauge=True)])
    web = recording.add("cgroup", "/web")
    for second in range(20):
        recording.tick({web: {"faults": 7} | ({} if second else {"memory.current": 3 << 20})})
    screen = top(recording.write(build, tmp_path / "db"))
    screen.shows("00:00:20", r"/web +7\.00 ")
    screen.press("Home", *9 * ["Right"]).shows("00:00:10", r"/web +3\.00MiB +7\.00 ")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_estimates_and_unknowns_look_different(top, stored, no_color):
    screen = top(stored({"/exact": 400, "/scaled": Sample(300, "scaled", 0.5), "/partial": Sample(200, "partial"),
                         "/unknown": UNKNOWN}), NO_COLOR=no_color)
    screen.shows("/exact +400 ", "/scaled +~300 ", r"/partial +\*200 ", r"/unknown +\? ")
    styled = screen.text(styled=True)
    assert bool(re.search(COLOUR, styled)) == (not no_color)
    estimate, unknown = ("4", "2") if no_color else ("33", "35")
    for style, value in (estimate, "~300"), (estimate, r"\*200"), (unknown, r"\?"):
        assert re.search(rf"\x1b\[(0;)?{style}m(\x1b\[[34]9m)*{value}", styled)


def test_wide_names_stay_aligned_and_escapes_stay_text(top, stored):
    paths = ["/plain", "/数据库", "/cafe\u0301", "/" + 30 * "長" + "end", "/\x1b[2J\x1b]2;x\a", "/%s%n"]
    screen = top(stored(dict.fromkeys(paths, 777)))
    text = screen.shows("/数据库", "長…長+end", r"/\\x1b\[2J\\x1b\]2;x\\x07", "/%s%n", "1 of 6")
    ends = [width(line[:line.index("777")]) for line in text.splitlines()[4:10]]
    assert ends == 6 * ends[:1]
    assert screen.run("display", "-p", "#{pane_title}") != "x\n"
    lists(screen.press("/", "数据x", "BSpace", "Enter"), "/数据库")


def test_it_follows_resizes_and_scrolls_through_500_cgroups(top, stored):
    screen = top(stored({f"/c{number}": 1000 - number for number in range(1, 501)}), COLUMNS="80", LINES="24")
    screen.shows("/c17 ", "1 of 500", without="/c18 ")
    for columns, lines in (132, 50), (40, 10), (80, 24):
        screen.run("resize-window", "-x", 20, "-y", 5)
        screen.shows("top needs 40x10")
        screen.run("resize-window", "-x", columns, "-y", lines)
        text = screen.shows(f"/c{lines - 7} ", "q quit", without=f"/c{lines - 6} ").splitlines()
        assert text[-3].endswith("1 of 500") and len(text[-3]) == columns - 1
    screen.press(*40 * ["NPage"]).shows("/c500 +500 ", "500 of 500")


def test_the_help_fits(top, shop):
    screen = top(shop)
    screen.shows("/batch")
    screen.press("?").shows("Machine, sockets", "An estimate", "Counts are per second$")
    screen.press("q").shows("/batch")


@pytest.mark.parametrize("how, status", [("q", 0), ("C-c", 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129),
                                         (signal.SIGABRT, 134)])
def test_every_exit_restores_the_terminal(top, shop, how, status):
    screen = top(shop)
    screen.shows("/batch")
    if isinstance(how, str):
        screen.press(how)
    else:
        os.kill(screen.pid(), how)
    screen.ends_with(status)


def test_without_a_fit_terminal_it_says_so(top, shop):
    assert "top needs a terminal" in shop.run("top", status=2).stderr
    for name in "dumb", "no-such":
        assert f"terminal of type '{name}'" in top(shop, TERM=name).ends_with(2)


def test_sockets_cpus_and_top_down(root, top, start_daemon, tmp_path):
    sim = Simulation(tmp_path, "sapphirerapids")
    sim.rate("instructions", 5e9, socket=1)
    daemon = start_daemon(sim=sim)
    daemon.start("--system", "-M", "ipc,topdown1", "-I", "100ms")
    screen = top(daemon, "--step", "100ms")
    screen.shows("LIVE", r"^ ipc +1\.60 ", "^ █{23}▚{8}▒{16}▓{31}$", r"retiring 30\.0% .* backend 40\.0%$")
    screen.press("2").shows("SOCKET", r"^ 0 +1\.20 .* █+▚+▒+▓+$", r"^ 1 +2\.00 ")
    screen.press("Tab").shows("^ CPU", f"1 of {len(sim.machine.cpus)}")
    screen.press("4").shows("started with --all-cgroups")


def test_it_follows_a_session_goes_back_and_outlives_it(top, daemon, cgroup, start_workload):
    name = daemon.start("--cgroup", f"{cgroup.path}/*", "--cgroup", cgroup.path, "-I", "100ms")
    screen = top(daemon, "--step", "100ms")
    screen.shows("LIVE", f"session {name}", cgroup.path)
    start_workload(cgroup.child("late")).do("spin", 50)
    screen.shows("└ late ")
    screen.press("Home").shows("HISTORY", cgroup.path, without="late")
    screen.press("l").shows("LIVE", "late")
    daemon.run("mark", "meanwhile")
    daemon.wait_ticks(name, 2)
    screen.press("g", "meanwhile", "Enter").shows("HISTORY", without="unknown")
    screen.press("Space").shows("LIVE")
    daemon.run("stop", name)
    screen.shows("ENDED", "late")
    screen.press("Home").shows("HISTORY", cgroup.path, without="late")


def test_with_no_session_it_counts_for_itself_and_leaves_nothing(top, daemon, cgroup):
    def counters():
        return [fd for fd in Path(f"/proc/{daemon.pid}/fd").iterdir() if "perf_event" in os.path.realpath(fd)]

    screen = top(daemon)
    screen.shows("LIVE .* not stored", "^ busy ", r"^ / \(own\) ", without="^ /  ")
    screen.press("/", cgroup.path, "Enter").shows(f"^ {cgroup.path} +0 ")
    assert counters()
    screen.press("q").ends_with(0)
    wait_for(lambda: not counters(), "the counters to close")
    assert daemon.json("list") == []


def test_with_no_service_it_starts_and_ends_its_own(root, top, build, tmp_path):
    if Path("/run/pmud/pmud.sock").exists():
        pytest.skip("this machine runs the pmud service, which the tests leave alone")
    screen = top(Pmuctl(build / "pmuctl"), "--system", "-I", "100ms", HOME=tmp_path, XDG_STATE_HOME=tmp_path)
    screen.shows("LIVE .* not stored", "^ context_switch_rate +[0-9]")
    children = Path(f"/proc/{screen.pid()}/task/{screen.pid()}/children").read_text().split()
    screen.press("Home", "Left").shows("HISTORY", "Nothing older is in memory")
    screen.press("q").ends_with(0)
    assert children and not any(Path(f"/proc/{pid}").exists() for pid in children)
    assert not list(tmp_path.iterdir())


def test_it_shows_a_command_that_was_run(top, daemon, build):
    daemon.run("run", "--name", "job", "--", build / "tests/tools/workload", "spin", 20)
    top(daemon, "job").shows("HISTORY .* session job", "5 Processes", r"^ \d+ workload +[0-9]")


def test_when_pmud_goes_it_says_so(top, daemon):
    screen = top(daemon, "--system", "-I", "100ms")
    screen.shows("context_switch_rate")
    daemon.kill()
    assert "pmud closed the connection" in screen.ends_with(1)


def test_live_by_several_scopes_refuses_what_does_not_go_with_them(daemon):
    assert "needs 'more'" in daemon.call("Live", scopes=["cpu"])["parameters"]["message"]
    assert "did you mean 'cpu'" in daemon.call("Live", scopes=["cpus"])["parameters"]["message"]


def test_with_no_name_it_shows_a_session_that_has_the_view_and_the_time(root, top, start_daemon):
    daemon = start_daemon(config="[session system]\nsystem = yes\nall-cgroups = yes\ninterval = 50ms\n")
    daemon.wait_ticks("system")
    daemon.run("mark", "early")
    daemon.start("--name", "mine", "-I", "50ms")
    daemon.wait_ticks("mine")
    daemon.run("mark", "during")
    daemon.wait_ticks("mine")
    top(daemon).shows("session mine")
    top(daemon, "--by", "cgroup").shows("session system")
    top(daemon, "--at", "early").shows("session system")
    daemon.run("stop")
    top(daemon).shows("session system")
    top(daemon, "--at", "during").shows("session mine")
