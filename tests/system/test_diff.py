"""pmuctl diff, and its gate."""

import json
import random

import pytest

from support.daemon import Pmuctl
from support.simulation import Simulation

PAIRS = 1000


@pytest.fixture
def ctl(build):
    return Pmuctl(build / "pmuctl")


@pytest.fixture
def write(tmp_path):
    def write_file(name, series):
        path = tmp_path / name
        lines = []
        for metric, values in series.items():
            if len(values) > 100:
                lines.append({"metric": metric, "value": sum(values) / len(values), "samples": values})
            else:
                lines += [{"metric": metric, "value": value} for value in values]
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path
    return write_file


def drifting(rng, mean, count):
    """AR(0.8), with a standard deviation of 2%."""
    values, noise = [], rng.gauss(0, 0.02)
    for _ in range(count):
        values.append(mean * (1 + noise))
        noise = 0.8 * noise + rng.gauss(0, 0.012)
    return values


def independent(rng, mean, count):
    return [rng.gauss(mean, 0.02 * mean) for _ in range(count)]


@pytest.mark.parametrize("make, count, change", [(independent, 10, 1.1), (drifting, 300, 1.05)])
def test_few_false_alarms_and_few_misses(ctl, write, make, count, change):
    rng = random.Random(2)

    def verdicts(mean):
        files = [write(name, {f"pair{pair}//x": make(rng, level, count) for pair in range(PAIRS)})
                 for name, level in (("a.jsonl", 100), ("b.jsonl", mean))]
        return [change["verdict"] for change in ctl.json("diff", *files)["changes"]]

    false_alarms = sum(verdict in ("higher", "lower") for verdict in verdicts(100))
    found = verdicts(100 * change).count("higher")
    print(f"{make.__name__}: {false_alarms} false alarms and {found} changes found in {PAIRS} pairs")
    assert false_alarms <= 0.05 * PAIRS and found >= 0.9 * PAIRS


@pytest.mark.parametrize("count", [5, 12])
def test_adjacent_windows_with_many_rows_have_one_false_headline_in_twenty(ctl, write, count):
    rng, headlines = random.Random(3), []
    for _ in range(100):
        rows = {f"t//row{row}": drifting(rng, 100, 2 * count) for row in range(20)}
        files = [write(name, {row: values[start:start + count] for row, values in rows.items()})
                 for name, start in (("a.jsonl", 0), ("b.jsonl", count))]
        headlines.append(ctl.json("diff", *files)["verdict"])
    assert sum(headline.startswith("Changed") for headline in headlines) <= 5


def test_rows_share_the_error_rate(ctl, write):
    noise = [0, 1, -1, 0.5, -0.5, 1, 0, -1]
    before, after = {"t//x": [100 + x for x in noise]}, {"t//x": [103 + x for x in noise]}
    others = {f"t//other{row}": [100 + x for x in noise] for row in range(100)}
    assert ctl.json("diff", write("a", before), write("b", after))["outcome"] == "changed"
    crowded = ctl.json("diff", write("a", before | others), write("b", after | others))
    assert crowded["changes"][0]["low_percent"] > 0
    assert (crowded["outcome"], crowded["changes"][0]["verdict"]) == ("unknown", "unknown")


def test_cannot_tell_is_not_same(ctl, write):
    wide = ctl.json("diff", write("a", {"t//x": [1, 30, 2, 90, 1]}), write("b", {"t//x": [2, 1, 60, 1, 50]}))
    [row] = wide["changes"]
    assert row["verdict"] == wide["outcome"] == "unknown" and wide["verdict"].startswith("Cannot tell")
    assert -100 <= row["low_percent"] < -50 and row["high_percent"] > 100
    steady = write("a", {"t//x": [1000, 1001, 999, 1001, 999]})
    narrow = ctl.json("diff", steady, steady)
    assert narrow["changes"][0]["verdict"] == narrow["outcome"] == "same" and narrow["verdict"].startswith("No change")


def test_a_fall_is_the_inverse_of_the_rise(ctl, write):
    files = write("a", {"t//x": [98, 102, 100, 99, 101]}), write("b", {"t//x": [108, 125, 110, 101, 106]})
    [rise], [fall] = (ctl.json("diff", *order)["changes"] for order in (files, files[::-1]))
    assert rise["change_percent"] == pytest.approx(10) and (rise["b_median"], rise["b_min"]) == (108, 101)
    assert (100 + rise["high_percent"]) * (100 + fall["low_percent"]) == pytest.approx(100 * 100)


def test_the_headline_leads_with_time(ctl, write):
    def scaled(factor):
        return [factor * value for value in (1000, 1001, 999, 1001, 999)]

    names = ("t//system-time", "t//maxrss", "t//task-clock")
    files = [write(name, dict(zip(names, map(scaled, factors))))
             for name, factors in (("a", (1, 1, 1)), ("b", (11, 2, 1.1)))]
    assert ctl.json("diff", *files)["verdict"] == (
        "Changed: t//task-clock rose by 10.0%, t//maxrss rose by 100.0%, t//system-time rose by 1000.0%.")


def test_markdown_is_a_table_whatever_the_names(ctl, write):
    name = "<b>|*x*//y_z"
    files = write("a", {name: [100, 101, 99] * 2}), write("b", {name: [120, 121, 119] * 2})
    lines = ctl.run("diff", "--markdown", *files, "--fail-above=y_z=2%", status=4).stdout.splitlines()
    escaped = r"\<b\>\|\*x\*//y_z"
    assert lines[0] == f"**Changed: {escaped} rose by 20.0%.**" and lines[2].startswith("- Gate: regression")
    assert lines[-2] == "|---|--:|--:|--:|--:|---|" and lines[-1].startswith(f"| {escaped} | 100 | 120 | +20.00% | +")
    ctl.run("diff", "--markdown", "--json", *files, status=2)


@pytest.mark.parametrize("before, after, limit, status", [
    ([100, 101, 99] * 2, [110, 111, 109] * 2, "--fail-above=x=2%", 4),
    ([100, 101, 99] * 2, [110, 111, 109] * 2, "--fail-above=t//x=15%", 0),
    ([100, 101, 99] * 2, [90, 91, 89] * 2, "--fail-above=x=2%", 0),
    ([100, 101, 99] * 2, [90, 91, 89] * 2, "--fail-below=x=2%", 4),
    ([100, 100], [100, 100], "--fail-above=x=0%", 0),
    ([0, 0], [5, 5], "--fail-above=x=2%", 4),
    ([100, 130, 70], [105, 135, 75], "--fail-above=x=2%", 3),
    ([100], [200], "--fail-above=x=2%", 3),
    ([100, 100], [], "--fail-above=x=2%", 3),
    ([100, 100], [100, 100], "--fail-above=instructions=2%", 3),
    ([100, 100], [100, 100], "--fail-above=x=2", 2),
])
def test_the_gate(ctl, write, before, after, limit, status):
    other = {"t//other": [1, 1]}
    ctl.run("diff", write("a", {"t//x": before} | other), write("b", {"t//x": after} | other), limit, status=status)


def test_files_as_people_save_them_and_bad_ones(ctl, write, tmp_path):
    clean, saved = write("clean", {"t//x": [1, 2, 3]}), tmp_path / "saved"
    saved.write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b" \r\n\r\n").rstrip())
    assert ctl.json("diff", clean, saved) == ctl.json("diff", clean, clean)
    saved.write_text(clean.read_text() + '{"metric": "t//x", "value": "4"}\n')
    assert "saved:4:" in ctl.run("diff", clean, saved, status=2).stderr
    saved.write_text('{"metric": "t//x", "value": 4, "samples": [4, "4"]}\n')
    assert "saved:1:" in ctl.run("diff", clean, saved, status=2).stderr
    assert "absent.jsonl" in ctl.run("diff", clean, tmp_path / "absent.jsonl", status=1).stderr


def test_two_commands(daemon, build):
    for name, pages in (("before", 10000), ("after", 11000)):
        daemon.run("run", "--name", name, "-r", 4, "--", build / "tests/tools/workload", "touch", pages)
    result = daemon.run("diff", "before", "after", "-e", "page-faults", "--fail-above", "page-faults=2%", status=4)
    assert float(result.stdout.split("page-faults rose by ")[1].split("%")[0]) == pytest.approx(10, abs=0.2)
    assert "page_fault_rate" not in daemon.json("diff", "before", "after")["verdict"]
    assert "'after'" in daemon.run("diff", "before", "aftre", status=2).stderr


def test_a_program_does_not_hide_the_session_of_its_name(daemon, tmp_path):
    for name in ("bench", "other"):
        (tmp_path / name).write_text("#!/bin/sh\n")
    daemon.run("run", "--name", "bench", "-e", "page-faults", "--", "true")
    result = daemon.run("diff", "bench", "bench", cwd=tmp_path)
    assert "page-faults" in result.stdout and not result.stderr
    assert "other:1" in daemon.run("diff", "bench", "other", cwd=tmp_path, status=2).stderr


def test_a_single_cgroup_has_its_pressure_compared(daemon, cgroup):
    daemon.run("start", "--name", "s", "--system", "--cgroup", cgroup.path, "-e", "cpu-clock", "-I", "20ms")
    daemon.run("live", "s", "--count", 5)
    daemon.run("stop", "s")
    idle = {row["name"]: row["a"] for row in daemon.json("diff", "s", "s", "--cgroup", cgroup.path)["changes"]}
    assert idle["psi.cpu.some"] == 0 and idle["cpu-clock"] == 0


def test_around_a_mark_it_names_the_top_down_category_that_grew(root, start_daemon, tmp_path):
    sim = Simulation(tmp_path, "sapphirerapids")
    daemon = start_daemon(sim=sim)
    name = daemon.start("--cpu", "0", "-M", "topdown1", "-I", "20ms")
    daemon.wait_ticks(name, 15)
    daemon.run("pause")
    sim.rate("cpu/topdown-be-bound/", 8e9)
    sim.rate("cpu/topdown-retiring/", 2.5e9)
    daemon.run("mark", "deploy")
    daemon.run("resume")
    daemon.wait_ticks(name, 15)
    daemon.run("stop")
    around = daemon.json("diff", "--around", "deploy")
    assert "backend_bound grew most" in around["verdict"]
    assert daemon.json("diff", f"{name}@..deploy", f"{name}@deploy..") == around
    assert "'deploy'" in daemon.run("diff", "--around", "delpoy", status=2).stderr


def on_third_run(tmp_path, otherwise, third):
    return ["sh", "-c", f"echo >>{tmp_path}/runs; [ $(wc -l <{tmp_path}/runs) = 3 ] && {{ {third}; }}; {otherwise}"]


@pytest.mark.parametrize("options, third, status, said", [
    ([], "exit 9", 9, "run 3 exited with 9"),
    (["--allow-failure"], "exit 9", 9, "run 3 exited with 9"),
    (["--allow-failure"], "kill -SEGV $$", 139, "run 3 was killed by SIGSEGV"),
    (["--allow-failure"], "sh -c 'kill -ABRT $$'; exit", 134, "run 3 exited with 134"),
    (["--allow-failure"], "kill -INT $PPID; exec sleep 60", 130, "run 3 was interrupted by SIGINT"),
    (["--timeout", "2s"], "exec sleep 60", 124, "run 3 was killed at the timeout of 2s"),
])
def test_no_gate_passes_on_a_run_that_failed(daemon, build, tmp_path, options, third, status, said):
    def touching(pages):
        return f"exec {build}/tests/tools/workload touch {pages}"

    daemon.run("run", "--name", "a", "-r", 4, "--", *on_third_run(tmp_path, touching(20000), ":"))
    (tmp_path / "runs").unlink()
    assert said in daemon.run("run", "--name", "b", "-r", 4, *options, "--",
                              *on_third_run(tmp_path, touching(24000), third), status=status).stderr
    result = daemon.json("diff", "a", "b", "--fail-above", "page-faults=50%", status=3)
    [faults] = [row for row in result["changes"] if row["name"] == "page-faults"]
    assert faults["change_percent"] == pytest.approx(20, abs=1) and faults["verdict"] == "unknown"
    assert result["sides"][1]["failed_runs"] == 1 and said in result["sides"][1]["failure"]
    assert said in result["verdict"] and said in daemon.run("show", "b").stdout
    assert [row["quality"] for row in daemon.rows("b", "--step", "all", "-e", "page-faults")] == ["partial"]


def test_allow_failure_is_for_an_ordinary_status(daemon, tmp_path):
    for name, command, status in (("good", "true", 0), ("bad", "false", 1), ("also-bad", "false", 1)):
        daemon.run("run", "--name", name, "-r", 4, "--allow-failure", "-e", "page-faults", "--measurements",
                   tmp_path / f"{name}.jsonl", "--topic", "t", "--", command, status=status)
    for form in ("{}", "{}.jsonl"):
        good, bad, also_bad = (form.format(name) for name in ("good", "bad", "also-bad"))
        daemon.run("diff", bad, also_bad, "--fail-above", "page-faults=200%", cwd=tmp_path)
        daemon.run("diff", good, bad, "--fail-above", "page-faults=200%", cwd=tmp_path, status=3)
    assert "4 of the runs of 'bad' failed" in daemon.run("diff", "good", "bad").stderr


def test_two_files_of_repeats_can_be_gated(daemon, build, tmp_path):
    for name, pages in (("a", 10000), ("b", 11000)):
        daemon.run("run", "-r", 5, "-e", "page-faults", "--measurements", tmp_path / f"{name}.jsonl", "--topic", "t",
                   "--", build / "tests/tools/workload", "touch", pages)
    [line] = map(json.loads, (tmp_path / "b.jsonl").read_text().splitlines())
    assert len(line["samples"]) == 5 and line["value"] == pytest.approx(sum(line["samples"]) / 5)
    for limit, status in (("page-faults=5%", 4), ("page-faults=15%", 0)):
        daemon.run("diff", "a.jsonl", "b.jsonl", "--fail-above", limit, cwd=tmp_path, status=status)


def test_phases_are_compared_one_by_one(daemon, build):
    for name, pages in (("a", {"load": 10000, "query": 10000}), ("b", {"load": 5000, "query": 15000})):
        script = "".join(f"{build}/pmuctl phase {phase}; {build}/tests/tools/workload touch {count};"
                         for phase, count in pages.items())
        daemon.run("run", "--name", name, "-r", 5, "-e", "page-faults", "--", "sh", "-c", script)
    result = daemon.json("diff", "a", "b", "--fail-above", "page-faults=2%")
    faults = {phase: row for phase, rows in result["phases"].items() for row in rows if row["name"] == "page-faults"}
    moved = [faults[phase]["b"] - faults[phase]["a"] for phase in ("load", "query")]
    assert moved == pytest.approx([-5000, 5000], abs=50)
    assert (faults["load"]["verdict"], faults["query"]["verdict"]) == ("lower", "higher")
    failed = daemon.run("diff", "a", "b", "--fail-above", "query//page-faults=2%", status=4)
    assert "Phase query" in failed.stdout and "page-faults in phase query rose" in failed.stderr
