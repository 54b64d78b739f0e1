"""`export html` in headless Chromium: commands, processes, vitals, devices and OOM kills."""

import pytest
from pytest import approx

from support.incident import MIB, record_incident
from support.recording import Recording, column
from support.report import data_of


@pytest.fixture(scope="module")
def incident(build, tmp_path_factory):
    return record_incident().write(build, tmp_path_factory.mktemp("incident") / "db")


def rows(browser, section):
    return browser.evaluate(f"""[...document.querySelectorAll("#{section} tbody tr")].map(row =>
        [...row.cells].map(cell => cell.textContent))""")


def test_a_cgroup_leads_to_its_commands_and_those_to_their_processes(browser, export_html, incident):
    browser.open(export_html(incident))
    hostile = r"<b>\x1b[2J:a/%s"
    assert [[row[0], *row[2:4]] for row in rows(browser, "command")] == [
        ["worker", "web", "7 s"], ["postgres", "db", "6 s"], ["replica", "db:1", "4 s"], [hostile, "web", "1 s"],
        ["cart", "shopping", "200 ms"]]
    assert "The busiest command was worker in /shop/web: 7 s" in browser.texts(".findings")[0]
    for path, names in ("/shop/db", ["postgres"]), ("/shop", ["worker", "postgres", "replica", hostile]):
        browser.click(f'#table th[title="{path}"] + td .link')
        assert [row[0] for row in rows(browser, "command")] == names
    browser.click("#command tbody .link")
    assert [row[:6] for row in rows(browser, "process")] == [
        ["worker", "42", "root", "OOM kill", "web", "5 s"], ["worker", "41", "54321", "", "web", "2 s"]]
    browser.click("#process .narrowed .link")
    assert len(rows(browser, "process")) == 6


def test_vitals_and_devices_have_charts_with_the_oom_kill_on_them(browser, export_html, incident):
    browser.open(export_html(incident))
    assert browser.texts("#vitals figcaption b") == [
        "Available memory", "Swap in use", "Stolen time", "Time in interrupts"]
    assert browser.texts("#disk .source") == ["nvme10n1", "nvme0n1"]
    browser.mouse("Moved", "#disk .plot", 0.8)
    assert browser.texts(".tooltip .reading") == ["nvme10n198%", "nvme0n10.1%"]
    assert browser.evaluate("timeline.segments('memory.available', 0)[0].number") == approx(12800 * MIB, rel=1e-3)
    kill = "worker (pid 42) in /shop/web was killed for lack of memory"
    assert kill in browser.texts(".findings li")[0]
    assert browser.texts(".labels .oom") == ["OOM: worker"] * len(browser.texts(".plot"))
    assert browser.evaluate("oomKills.map(kill => kill.time - since)") == [approx(10_000, abs=1)]
    assert data_of(export_html(incident, "--cgroup", "/shop/db"))["oom_kills"] == []
    assert len(data_of(export_html(incident, "--cgroup", "/shop"))["oom_kills"]) == 1


def test_only_the_busiest_of_many_commands_are_listed_and_the_page_says_so(browser, export_html, build, tmp_path):
    recording = Recording([column("cpu-clock", unit="ns")])
    recording.add("cgroup", "/ci", key=1)
    recording.tick({recording.add("command", f"/ci:job{number}", parent=1): {"cpu-clock": number + 1}
                    for number in range(700)})
    browser.open(export_html(recording.write(build, tmp_path / "db")))
    assert "The 500 that used the most CPU time." in browser.texts("#command h2")[0]
    assert rows(browser, "command")[0][0] == "job699"
