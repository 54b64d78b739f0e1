"""The findings of `export html` are true, and the same whatever is drawn."""

import re
import time

import pytest
from pytest import approx

from support.incident import record_incident
from support.recording import SECOND, Recording, column
from support.report import data_of, record_crowding

DATE = r"\d{4}-\d\d-\d\d "
VICTIM = "/shop/app waited 12.0 s for a CPU between 00:00:10 and 00:00:40, probably behind /batch/app."
THROTTLING = "/capped was held back by a CPU quota. It was throttled for 7% of the time."
OF_THE_MACHINE = [
    "The machine's CPU pressure peaked at 80% between 00:00:25 and 00:00:26. "
    "Overall, some task waited for CPU for 12.4% of the time.",
    "/db (own) used the most CPU time: 46.2 s, ahead of /batch/app (27 s) and /shop/app (23.1 s).",
    "The load is uneven. CPU 0 was 95% busy, and the median CPU 10%.",
    "Not everything is known exactly."]


@pytest.fixture(scope="module")
def crowding(build, tmp_path_factory):
    return record_crowding().write(build, tmp_path_factory.mktemp("crowding") / "db")


@pytest.fixture
def findings(browser, export_html):
    def read(pmuctl, *selection):
        """The lines of each finding, without dates."""
        browser.open(export_html(pmuctl, *selection))
        found = browser.evaluate("""[...document.querySelectorAll(".findings li")].map(item =>
            [...item.querySelectorAll("p")].map(line => line.textContent.trim()))""")
        return [[re.sub(DATE, "", line) for line in lines] for lines in found]
    return read


def headlines(found):
    return [lines[0] for lines in found]


@pytest.mark.parametrize("own_use", [True, False], ids=["with own use", "without"])
def test_each_finding_has_the_right_names_and_figures(own_use, findings, build, tmp_path):
    found = findings(record_crowding(own_use).write(build, tmp_path / "db"))
    assert headlines(found) == [VICTIM, THROTTLING, *OF_THE_MACHINE]
    assert found[-1][1:] == ["Nothing is stored for 13 s, in 2 gaps; the longest is between 00:00:53 and 00:01:01."]


def test_they_do_not_depend_on_what_is_drawn(findings, crowding):
    plain = findings(crowding)
    for selection in ["--step 10s", "--step 1m", "--step all", "--top 1", "--top 2 --sort faults --step 30s",
                      "--by cpu", "--by system", "-e faults", "-M page_fault_rate --by phase"]:
        assert findings(crowding, *selection.split()) == plain, selection


def test_choosing_cgroups_only_leaves_out_the_troubles_of_others(findings, crowding):
    victim, throttling, *of_the_machine = findings(crowding)
    neither = ["The selected cgroups are neither victims nor suspects. pmuctl blame lists 1 victim among the others."]
    for selection, expected in {"/shop/app": [victim], "/batch/* --step 20s": [victim], "/db": [neither],
                                "/capped --by system": [neither, throttling], "nothing*": [neither],
                                "/*/app --cgroup /capped --top 1 -e faults": [victim, throttling]}.items():
        assert findings(crowding, "--cgroup", *selection.split()) == expected + of_the_machine, selection


def test_nor_do_those_on_commands_and_oom_kills(findings, build, tmp_path):
    pmuctl = record_incident().write(build, tmp_path / "db")
    plain = findings(pmuctl)
    assert "A process was killed" in plain[0][0] and any("The busiest command" in line for line in headlines(plain))
    for selection in ["--by disk", "--cgroup /shop --by system", "--cgroup /shop* --top 1 --sort cpu.own -e cpu.own"]:
        assert findings(pmuctl, *selection.split()) == plain, selection


def test_a_small_throttled_cgroup_is_found_among_more_than_the_table_holds(findings, build, tmp_path):
    recording = Recording([column("cpu-clock", unit="ns"),
                           column("cpu.throttled", "cgroup_file", unit="us", scope="cgroup")])
    values = {recording.add("cgroup", f"/job{number}"): {"cpu-clock": 1000 + number} for number in range(2100)}
    recording.tick(values | {recording.add("cgroup", "/tiny"): {"cpu-clock": 1, "cpu.throttled": 900_000}})
    assert "/tiny was held back by a CPU quota. It was throttled for 90% of the time." in headlines(
        findings(recording.write(build, tmp_path / "db")))


def test_a_long_range_has_its_pauses_but_a_missed_tick_is_none(export_html, build, tmp_path):
    """It is read in steps of 2 s."""
    recording = Recording([column("faults")])
    web = recording.add("cgroup", "/web")
    for second in range(4200):
        recording.tick({web: {"faults": 1}}, length_ns=SECOND * (9 if second % 1000 == 500 else 1))
        if second in (1000, 3000):
            recording.wall_ns += 13 * SECOND
            recording.monotonic_ns += 13 * SECOND
    gaps = data_of(export_html(recording.write(build, tmp_path / "db")))["findings"]["gaps"]
    assert gaps["in_steps"] and gaps["count"] == 2 and gaps["missing_ns"] == approx(26 * SECOND, abs=2 * SECOND)


def test_blames_times_are_in_the_readers_zone_and_not_the_writers(browser, build, tmp_path, export_html, monkeypatch):
    recording = record_crowding()
    monkeypatch.setenv("TZ", "XXX+7")
    page = export_html(recording.write(build, tmp_path / "db"))
    assert "17:00:10" in data_of(page)["blame"]["victims"][0]["headline"]
    browser.emulate(zone="Asia/Kolkata")
    browser.open(page)
    assert "between 05:30:10 and 05:30:40," in browser.texts(".findings b")[0]
    browser.click("#zone")
    day = time.strftime("%F", time.gmtime(recording.wall_ns // SECOND))
    assert f"between {day} 00:00:10 and 00:00:40," in browser.texts(".findings b")[0]
