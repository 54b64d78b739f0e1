"""What queries make of stored frames, on made-up sessions whose every sample is known."""

import datetime

import pytest

from support.daemon import clean_environment
from support.recording import SECOND, UNKNOWN, Recording, Sample, column, metric

FAULTS = column("faults")
PRESSURE = column("psi.cpu.some", "pressure", unit="us", scope="system")
MEMORY = column("memory.current", "cgroup_file", unit="B", scope="cgroup", gauge=True)
READS = column("cas_read", "uncore", unit="MiB", scope="socket", scale=2**-14)
CORE = [column("cycles", "core"), column("instructions", "core")]
IPC = metric("ipc", "instructions / cycles", sets=["basic"])
RATE = metric("fault_rate", "faults / duration_time", unit="/s")


@pytest.fixture
def write(build, tmp_path):
    return lambda recording: recording.write(build, tmp_path / "pmud.db")


def pick(rows, *fields):
    return [tuple(row[field] for field in fields) if len(fields) > 1 else row[fields[0]] for row in rows]


def whole(pmuctl, *arguments):
    """(target, name) to (value, quality), over the whole range."""
    rows = pmuctl.rows("--step", "all", *arguments)
    assert len(set(pick(rows, "target", "name"))) == len(rows)
    return {(row["target"], row["name"]): (row["value"], row["quality"]) for row in rows}


def ends(recording, rows):
    return [datetime.datetime.fromisoformat(row["time"]).timestamp() - recording.start_ns / SECOND for row in rows]


@pytest.fixture(scope="module")
def machine(build, tmp_path_factory):
    """Two sockets of two cores of two threads, and two cgroups, for two seconds."""
    recording = Recording([FAULTS, *CORE, READS, PRESSURE, MEMORY, column("ref", "core", unsupported="no PMU")], [
        IPC, metric("bandwidth", "cas_read / duration_time", scope="socket"), metric("none", None),
        metric("per_cpu", "faults / #num_cpus", hidden=True), metric("stalled", r"psi.cpu.some / 1e4 / duration_time"),
        metric("per_box", "cas_read / source_count(cas_read)", scope="socket", hidden=True),
        metric("smt", "cycles", scope="core", hidden=True)])
    counted = ["faults", "cycles", "instructions"]
    cpus = recording.add_cpus(counted)
    boxes = [recording.add("box", f"imc_{box}@{4 * socket}", ["cas_read"], socket=socket, node=socket, cpu=4 * socket)
             for socket in range(2) for box in range(2)]
    own = recording.add("machine", "all", ["psi.cpu.some"])
    web, _ = (recording.add("cgroup", name, [*counted, "psi.cpu.some", "memory.current"], label=label)
              for name, label in (("/system.slice/web.service", "web.service"), ("/idle", None)))
    for _ in range(2):
        recording.tick({cpu: {"faults": 10**cpu, "cycles": 100, "instructions": 50 * (cpu + 1)} for cpu in cpus}
                       | {box: {"cas_read": 2**14} for box in boxes} | {own: {"psi.cpu.some": 5000}}
                       | {web: {"faults": 3, "cycles": 10, "instructions": 5, "psi.cpu.some": 70}})
    return recording.write(build, tmp_path_factory.mktemp("machine") / "pmud.db")


def test_csv_is_the_contract(write):
    recording = Recording([column("page-faults")], start_ns=1772334600 * SECOND - 21000)
    recording.tick({recording.add("cgroup", "/system.slice/nginx.service"): {"page-faults": 1204}},
                   length_ns=SECOND + 21000)
    assert write(recording).run("export", "csv").stdout == (
        "time,seconds,scope,target,name,value,unit,coverage,quality\n"
        "2026-03-01T03:10:01.000Z,1.000021,cgroup,/system.slice/nginx.service,page-faults,1204,,1,exact\n")


def test_each_scope_of_the_machine(machine):
    def faults(scope):
        return pick(machine.rows("--by", scope, "--step", "all", "-e", "faults"), "scope", "target", "value")

    assert pick(machine.rows("-e", "faults"), "scope", "target", "value") == 2 * [("system", "all", "11111111")]
    assert faults("socket") == [("socket", "0", "2222"), ("socket", "1", "22220000")]
    assert faults("node") == [("node", "0", "2222"), ("node", "1", "22220000")]
    assert faults("core") == [("core", "0-0", "22"), ("core", "0-1", "2200"), ("core", "1-0", "220000"),
                              ("core", "1-1", "22000000")]
    assert faults("cpu") == [("cpu", str(cpu), str(2 * 10**cpu)) for cpu in range(8)]


def test_what_each_scope_has(machine):
    system = whole(machine)
    assert system == {("all", name): value for name, value in {
        "faults": ("22222222", "exact"), "cycles": ("1600", "exact"), "instructions": ("3600", "exact"),
        "cas_read": ("8", "exact"), "psi.cpu.some": ("10000", "exact"), "ref": ("", "unsupported"),
        "ipc": ("2.25", "exact"), "bandwidth": ("4", "exact"), "none": ("", "unsupported"),
        "stalled": ("0.5", "exact")}.items()}
    assert {name for _, name in whole(machine, "--by", "socket")} == {name for _, name in system} - {
        "psi.cpu.some", "stalled"}
    for scope in ("node", "core", "cpu"):
        assert {name for _, name in whole(machine, "--by", scope)} == {
            "faults", "cycles", "instructions", "ref", "ipc", "none"}


def test_a_cgroup_has_no_uncore_and_an_idle_one_is_an_exact_zero(machine):
    values = whole(machine, "--by", "cgroup")
    web = "/system.slice/web.service"
    assert values[web, "psi.cpu.some"] == ("140", "exact")
    assert values[web, "cas_read"] == values[web, "bandwidth"] == ("", "unsupported")
    assert whole(machine, "--cgroup", web, "-M", "smt") == {(web, "smt"): ("", "unsupported")}
    assert values["/idle", "faults"] == ("0", "exact")
    assert values["/idle", "ipc"] == ("", "unknown")
    assert ("/idle", "memory.current") not in values


def test_metrics_know_how_many_cpus_and_boxes_a_row_has(machine):
    assert whole(machine, "--by", "socket", "-M", "per_cpu,per_box") == {
        ("0", "per_cpu"): ("555.5", "exact"), ("0", "per_box"): ("2", "exact"),
        ("1", "per_cpu"): ("5555000", "exact"), ("1", "per_box"): ("2", "exact")}
    assert pick(machine.rows("--cgroup", "web.service", "-M", "per_cpu"), "value") == ["0.75", "0.75"]


@pytest.mark.parametrize("arguments, names", [
    (["-e", "instructions,faults", "-e", "faults"], ["instructions", "faults"]),
    (["-e", "{cycles,instructions}"], ["cycles", "instructions"]),
    (["-e", " CYCLES, "], ["cycles"]),
    (["-e", "psi.*"], ["psi.cpu.some"]),
    (["-M", "Basic", "-e", "faults"], ["faults", "ipc"]),
    (["-M", "smt"], ["smt"])])
def test_names_select_series(machine, arguments, names):
    assert pick(machine.rows("--step", "all", *arguments), "name") == names


def test_an_event_is_found_without_its_modifiers_and_with_its_commas(write):
    recording = Recording([column("cycles:u"), column("cycles_t"), column("cpu/event=1,umask=2/"), column("mine")])
    recording.add("pid", "7")
    recording.tick()
    rows = write(recording).rows("-e", "cycles,cpu/event=1,umask=2/,cpu/event=3,name=mine/")
    assert pick(rows, "scope", "name") == [("pid", "cycles:u"), ("pid", "cpu/event=1,umask=2/"), ("pid", "mine")]


@pytest.mark.parametrize("arguments, message", [
    (["-e", "fualts"], "'fualts'; did you mean 'faults'?"),
    (["-M", "icp"], "'icp'; did you mean 'ipc'?"),
    (["-M", "basik"], "did you mean 'basic'?"),
    (["-e", "ipc"], "select it with -M"),
    (["-e", ""], "names no events"),
    (["--sort", "cylces"], "did you mean 'cycles'?"),
    (["--cgroup", "wbe.service"], "did you mean 'web.service'?"),
    (["--by", "sokcet"], "did you mean 'socket'?"),
    (["--step", "5x"], "the unit 'x' is not one of"),
    (["--step", "al"], "'all'"),
    (["--step", "0s"], "between 1ms and"),
    (["--since", "-5M"], "write '5min' or '5mo'"),
    (["--since", "25:00"], "25:00"),
    (["--since", "lunch"], "'lunch' is not a time"),
    (["--since", "-1m", "--until", "-2m"], "is before --since"),
    (["--by", "pid"], "stores nothing by pid"),
    (["--by", "cpu", "--cgroup", "/idle"], "not by cpu"),
    (["--by", "cpu", "-e", "cas_read"], "by socket at the finest"),
    (["--by", "socket", "-e", "psi.cpu.some"], "pressure is the machine's or one cgroup's own"),
    (["nmade-up"], "did you mean 'made-up'?")])
def test_bad_usage_names_the_cause(machine, arguments, message):
    result = machine.run("export", "csv", *arguments, status=2)
    assert message in result.stderr and result.stdout == ""


@pytest.fixture
def family(write):
    recording = Recording([FAULTS, PRESSURE])
    faults = {"/a": 100, "/a/b": 60, "/a/b/c": 50, "/a-b": 7}
    recording.tick({recording.add("cgroup", name): {"faults": count, "psi.cpu.some": 9} for name, count in
                    faults.items()})
    return write(recording)


def test_a_total_never_has_both_a_parent_and_its_child(family):
    assert pick(family.rows("-e", "faults"), "target") == ["/a", "/a-b", "/a/b", "/a/b/c"]
    assert whole(family, "--by", "system") == {("all", "faults"): ("107", "exact")}
    assert whole(family, "--by", "system", "--cgroup", "a/b", "--cgroup", "a/b/c", "--cgroup", "a-*") == {
        ("all", "faults"): ("67", "exact")}
    assert "stores nothing by cpu" in family.run("query", "--by", "cpu", status=2).stderr


def test_pressure_is_never_summed_across_cgroups(family):
    assert ("-", "psi.cpu.some") not in whole(family, "--by", "phase")
    assert whole(family, "--by", "phase", "--cgroup", "a")["-", "psi.cpu.some"] == ("9", "exact")


def test_throttling_is_never_summed_across_cgroups(write):
    recording = Recording([FAULTS, column("cpu.throttled", "cgroup_file", unit="us", scope="cgroup")])
    recording.tick({recording.add("cgroup", name): {"faults": 1, "cpu.throttled": 900_000} for name in ("/a", "/b")})
    stored = write(recording)
    assert whole(stored, "--by", "phase") == {("-", "faults"): ("2", "exact")}
    assert whole(stored, "--by", "phase", "--cgroup", "a")["-", "cpu.throttled"] == ("900000", "exact")


@pytest.mark.parametrize("only_rollups", [False, True])
@pytest.mark.parametrize("by", ["cgroup", "phase"])
@pytest.mark.parametrize("muted", [1, 330])
def test_a_cgroups_metric_needs_its_inputs_from_the_same_intervals(write, only_rollups, by, muted):
    metrics = [IPC, metric("ghz", "cycles / clock"), metric("rate", "cycles / duration_time"),
               metric("busy", "clock / duration_time")]
    recording = Recording([*CORE, column("clock")], metrics, only_rollups=only_rollups)
    web = recording.add("cgroup", "/web")
    unknown = [tick for tick in range(360) if tick % 12][:muted]
    for tick in range(360):
        counts = {"cycles": UNKNOWN, "instructions": UNKNOWN} if tick in unknown else {"cycles": 30, "instructions": 60}
        recording.tick({web: {"clock": 10} | counts})
    rows = write(recording).rows("--step", "all", "--by", by, "-M", "ipc,ghz,rate,busy")
    found = {row["name"]: (float(row["value"]) if row["value"] else None, row["quality"]) for row in rows}
    assert (found["ipc"], found["busy"]) == ((2, "partial"), (10, "exact"))
    for name, right in ("ghz", 3), ("rate", 30):
        assert found[name] == ((pytest.approx(right, rel=0.01), "partial") if muted == 1 else (None, "unknown"))


def test_qualities_of_sums(write):
    recording = Recording(CORE, [IPC])
    first, second = recording.add_cpus(["cycles", "instructions"], sockets=1, cores=1)
    for one, other in ((10, 30), (Sample(10, "scaled", 0.5), Sample(30, "scaled", 0.25)), (UNKNOWN, 40),
                       (UNKNOWN, UNKNOWN), (0, 0)):
        recording.tick({first: {"cycles": one, "instructions": 80}, second: {"cycles": other}})
    pmuctl = write(recording)
    assert pick(pmuctl.rows("-e", "cycles"), "value", "coverage", "quality") == [
        ("40", "1", "exact"), ("40", "0.375", "scaled"), ("40", "0.5", "partial"), ("", "0", "unknown"),
        ("0", "1", "exact")]
    assert pick(pmuctl.rows("-M", "ipc"), "value", "quality") == [
        ("2", "exact"), ("2", "scaled"), ("2", "partial"), ("", "unknown"), ("", "unknown")]
    assert whole(pmuctl, "-e", "cycles") == {("all", "cycles"): ("120", "partial")}


def test_a_metric_is_the_formula_of_the_sums_and_counts_stay_whole(write):
    recording = Recording(CORE, [IPC])
    web = recording.add("cgroup", "/web")
    recording.tick({web: {"cycles": 2**61, "instructions": 2**61}})
    recording.tick({web: {"cycles": 1, "instructions": 1001}})
    pmuctl = write(recording)
    assert pick(pmuctl.rows("--step", "all"), "value") == [str(2**61 + 1), str(2**61 + 1001), "1"]
    assert pmuctl.json("query", "--step", "all")[0]["value"] == 2**61 + 1


def test_a_sum_past_64_bits_does_not_wrap(write):
    recording = Recording([FAULTS])
    cpus = recording.add_cpus(["faults"])
    recording.tick({cpu: {"faults": 2**62} for cpu in cpus})
    assert float(write(recording).rows()[0]["value"]) == pytest.approx(2**65, rel=1e-11)


@pytest.mark.parametrize("only_rollups", [False, True])
def test_a_gauge_gives_its_mean(write, only_rollups):
    recording = Recording([MEMORY], only_rollups=only_rollups)
    steady, brief = recording.add("cgroup", "/steady"), recording.add("cgroup", "/brief")
    for second in range(40):
        if second == 10:
            recording.roster.remove(brief)
        readings = {steady: 100 * second // 10, brief: 1000}
        read = recording.roster if second % 10 == 0 else []
        recording.tick({target: {"memory.current": readings[target]} for target in read})
    pmuctl = write(recording)
    assert whole(pmuctl) == {("/steady", "memory.current"): ("150", "exact"),
                             ("/brief", "memory.current"): ("1000", "exact")}
    assert whole(pmuctl, "--by", "system") == {("all", "memory.current"): ("400", "exact")}
    if not only_rollups:
        assert pick(pmuctl.rows("--cgroup", "steady"), "value") == ["0", "100", "200", "300"]


def test_steps_align_to_the_epoch_and_gaps_have_no_rows(write):
    recording = Recording([FAULTS])
    web = recording.add("cgroup", "/web")
    recording.wall_ns += 8_200_000_000
    for second in range(6):
        recording.wall_ns += 30 * SECOND if second == 4 else 0
        recording.tick({web: {"faults": 10**second}})
    pmuctl = write(recording)
    assert ends(recording, pmuctl.rows()) == pytest.approx([9.2, 10.2, 11.2, 12.2, 43.2, 44.2], abs=1e-4)
    rows = pmuctl.rows("--step", "10s")
    assert ends(recording, rows) == [10, 20, 50]
    assert pick(rows, "seconds", "value") == [("2", "11"), ("2", "1100"), ("2", "110000")]
    assert ends(recording, pmuctl.rows("--step", "all")) == pytest.approx([44.2], abs=1e-4)
    assert pick(pmuctl.rows("--since", recording.at(10), "--until", recording.at(43)), "value") == [
        "100", "1000", "10000"]
    empty = pmuctl.run("export", "csv", "--since", recording.at(20), "--until", recording.at(30))
    assert empty.stdout.count("\n") == 1 and "nothing is stored for that time" in empty.stderr


def test_a_clock_that_is_set_back_doubles_nothing(write):
    recording = Recording([FAULTS])
    web = recording.add("cgroup", "/web")
    for second in range(100):
        recording.wall_ns -= 65 * SECOND if second == 70 else 0
        recording.tick({web: {"faults": 1}})
    pmuctl = write(recording)
    for step in ("1s", "10s", "1m", "1h", "all"):
        rows = pmuctl.rows("--step", step)
        assert pick(rows, "seconds") == pick(rows, "value") and sum(map(int, pick(rows, "value"))) == 100


def test_times_are_in_the_users_zone_and_marks_are_times(write):
    recording = Recording([FAULTS], start_ns=1772334600 * SECOND)  # 2026-03-01T03:10:00Z
    web = recording.add("cgroup", "/web")
    for second, text in enumerate(["deploy", "done", "deploy", "rollback", "done"]):
        recording.mark(text)
        recording.tick({web: {"faults": second}})
    pmuctl = write(recording)

    def seconds(*arguments):
        return "".join(pick(pmuctl.rows(*arguments, env=clean_environment() | {"TZ": "XXX-9"}), "value"))

    assert seconds("--since", "2026-03-01 12:10:03") == seconds("--since", "2026-03-01T03:10:03Z") == "34"
    assert seconds("--since", "deploy", "--until", "done") == "23"
    assert seconds("--since", recording.at(0), "--until", "done") == "0"
    assert "did you mean 'rollback'?" in pmuctl.run("query", "--since", "rolback", status=2).stderr


def test_targets_and_columns_of_one_name_are_one_series(write):
    recording = Recording([FAULTS, *CORE], [IPC, RATE])
    old = recording.add("cgroup", "/web")
    recording.tick({old: {"faults": 1, "cycles": 10, "instructions": 20}})
    recording.roster.remove(old)
    recording.tick({recording.add("cgroup", "/web"): {"faults": 10, "cycles": 10, "instructions": 20}})
    recording.restart([CORE[0], column("added"), FAULTS], [RATE])
    recording.tick({recording.add("cgroup", "/web"): {"faults": 100, "cycles": 10, "added": 5}})
    pmuctl = write(recording)
    assert whole(pmuctl) == {("/web", name): value for name, value in {
        "faults": ("111", "exact"), "cycles": ("30", "exact"), "instructions": ("40", "partial"),
        "added": ("5", "partial"), "ipc": ("2", "partial"), "fault_rate": ("37", "exact")}.items()}
    assert len(pmuctl.rows("-M", "ipc")) == 2 and len(pmuctl.rows("-e", "added")) == 1


@pytest.mark.parametrize("only_rollups", [False, True])
def test_a_target_that_was_not_always_there(write, only_rollups):
    recording = Recording([FAULTS], [RATE], only_rollups=only_rollups)
    always, sometimes = (recording.add("cgroup", name, intermittent=True) for name in ("/always", "/sometimes"))
    died = recording.add("cgroup", "/died")
    for second in range(4):
        recording.roster = {always, sometimes, died} if second == 0 else {always}
        recording.tick({target: {"faults": 5} for target in recording.roster})
    pmuctl = write(recording)
    assert pick(pmuctl.rows("--step", "all", "-M", "fault_rate"), "target", "seconds", "value", "quality") == [
        ("/always", "4", "5", "exact"), ("/died", "1", "5", "exact"), ("/sometimes", "1", "5", "partial")]
    assert whole(pmuctl, "--by", "system", "-e", "faults") == {("all", "faults"): ("30", "partial")}
    assert pick(pmuctl.rows("--cgroup", "sometimes", "--step", "1m", "-e", "faults"), "quality") == ["partial"]


def test_phases_and_the_mean_per_repeat(write):
    recording = Recording([FAULTS], [RATE])
    for repeat in (1, 2):
        recording.roster.clear()
        process = recording.add("pid", str(100 + repeat))
        for phase, faults in ((None, 1), ("load", 1000 * repeat), ("work", 30000), (None, repeat)):
            recording.tick({process: {"faults": faults}}, phase=phase, repeat=repeat)
    pmuctl = write(recording)

    def faults(*arguments):
        return pick(pmuctl.rows("-e", "faults", "--step", "all", *arguments), "target", "seconds", "value")

    assert faults("--by", "phase") == [("-", "2", "2.5"), ("load", "1", "1500"), ("work", "1", "30000")]
    assert faults("--by", "system") == [("all", "4", "31502.5")]
    assert faults() == [("101", "4", "31002"), ("102", "4", "32003")]
    assert whole(pmuctl, "--by", "phase")["load", "fault_rate"] == ("1500", "exact")
    assert pick(pmuctl.rows("--by", "phase", "-e", "faults"), "target") == 2 * ["-", "load", "work", "-"]


def test_each_pass_of_a_command_gives_its_own_events(write):
    columns = [FAULTS, *CORE, column("maxrss", gauge=True)]
    recording = Recording(columns)
    for repeat in (1, 2):
        for faults, event, count in ((10, "cycles", 100), (20, "instructions", 300 * repeat)):
            recording.restart(columns, [IPC, RATE])
            process = recording.add("pid", "1", ["faults", event, "maxrss"])
            recording.tick({process: {"faults": faults * repeat, event: count, "maxrss": 8 * repeat}},
                           repeat=repeat, length_ns=repeat * SECOND)
    pmuctl = write(recording)

    def expect(target, *values):
        names = ["faults", "cycles", "instructions", "maxrss", "ipc", "fault_rate"]
        return {(target, name): (str(value), "exact") for name, value in zip(names, values)}

    assert whole(pmuctl) == expect("1", 22.5, 100, 450, 12, 4.5, 15)
    assert whole(pmuctl, "--by", "repeat") == expect("1", 15, 100, 300, 8, 3, 15) | expect("2", 30, 100, 600, 16, 6, 15)
    assert pick(pmuctl.rows("--by", "repeat", "--step", "all", "-e", "faults"), "seconds") == ["1", "2"]


@pytest.mark.parametrize("kind", ["pid", "cpu"])
def test_a_phase_of_one_process_stands_outside_the_total(write, kind):
    recording = Recording([FAULTS])
    for repeat in (1, 2):
        recording.restart([FAULTS], aside=True)
        recording.tick({recording.add("pid", "9"): {"faults": 10 * repeat}}, phase="narrow", repeat=repeat)
        recording.wall_ns -= SECOND
        recording.restart([FAULTS])
        recording.tick({recording.add(kind, "1"): {"faults": 100}}, repeat=repeat)
    pmuctl = write(recording)
    assert whole(pmuctl, "--by", "phase") == {("narrow", "faults"): ("15", "exact"), ("-", "faults"): ("100", "exact")}
    assert pick(pmuctl.rows(), "value") == pick(pmuctl.rows("--by", "repeat"), "value") == ["100", "100"]


def test_cgroups_and_processes_together(write):
    recording = Recording([FAULTS, PRESSURE])
    web, process = recording.add("cgroup", "/web"), recording.add("pid", "9", ["faults"])
    recording.tick({web: {"faults": 5}, process: {"faults": 4}})
    pmuctl = write(recording)
    assert pick(pmuctl.rows(), "scope", "name") == [("cgroup", "faults"), ("cgroup", "psi.cpu.some"), ("pid", "faults")]
    result = pmuctl.run("export", "csv", "--by", "system")
    assert ",faults,5," in result.stdout and "leaves out the processes" in result.stderr


def test_sort_and_top(write):
    recording = Recording([FAULTS, *CORE], [IPC])
    a, b, c, _ = (recording.add("cgroup", name) for name in ("/a", "/b", "/c", "/idle"))
    for second in range(130):
        recording.tick({a: {"faults": 2, "cycles": 1, "instructions": 1}, b: {"faults": 1, "cycles": 1},
                        c: {"faults": 1000 if second == 129 else 0, "cycles": 1, "instructions": 3}})
    pmuctl = write(recording)
    assert pick(pmuctl.rows("--sort", "faults", "--top", 2, "-e", "cycles"), "target", "name", "value") == [
        ("/c", "cycles", "130"), ("/c", "faults", "1000"), ("/a", "cycles", "130"), ("/a", "faults", "260")]
    assert pick(pmuctl.rows("--sort", "ipc", "-M", "ipc"), "target") == ["/c", "/a", "/b", "/idle"]
    assert pick(pmuctl.rows("--top", 1, "--step", "1m", "-e", "faults"), "target") == ["/a", "/a", "/c"]


@pytest.mark.parametrize("only_rollups", [False, True])
def test_summary(write, only_rollups):
    recording = Recording([FAULTS, *CORE], [IPC], only_rollups=only_rollups)
    web, _ = recording.add("cgroup", "/web"), recording.add("cgroup", "/idle")
    for second in range(1, 121):
        recording.tick({web: {"faults": second, "cycles": second, "instructions": 121}})
    pmuctl = write(recording)

    def summary(*arguments):
        return pick(pmuctl.json("query", "--summary", "--top", 1, *arguments), "target", "mean", "min", "max", "p95")

    assert summary("-e", "faults") == [("/web", 60.5, 1, 120, 90.5 if only_rollups else 114)]
    assert summary("-e", "faults", "--step", "1m") == [("/web", 3630, 1830, 5430, 5430)]
    assert summary("-M", "ipc")[0][1] == 2
    assert ("p95 there is of the minutes' means" in pmuctl.run("query", "--summary").stderr) == only_rollups
    assert "--step all" in pmuctl.run("query", "--summary", "--step", "all", status=2).stderr


def test_where_only_rollups_are_left_rows_are_minutes_and_say_so(write):
    recording = Recording([FAULTS], only_rollups=True)
    web = recording.add("cgroup", "/web")
    for _ in range(120):
        recording.tick({web: {"faults": 2}})
    pmuctl = write(recording)
    for step in ([], ["--step", "10s"], ["--step", "1m"]):
        rows = pmuctl.rows(*step)
        assert ends(recording, rows) == [60, 120] and pick(rows, "seconds", "value") == 2 * [("60", "120")]
        assert ("only one-minute rollups" in pmuctl.run("query", *step).stderr) == ("1m" not in step)
