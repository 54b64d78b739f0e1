"""`export html`, as a reader sees it in headless Chromium."""

import random
import re
import subprocess

import pytest
from pytest import approx

from support.daemon import Pmuctl
from support.own_use import record_own_use
from support.recording import SECOND, UNKNOWN, Recording, Sample, column, metric
from support.report import data_of, names
from support.simulation import Simulation

MINUTE = 60 * SECOND
MAX_BYTES = 5_000_000
FIRST_PLOT = "#timeline .plot"
CPU_COLUMNS = ["task-clock", "faults"]


def shop():
    """A minute of two CPUs and three services. From 30 s on, /batch crowds /web out."""
    recording = Recording([column("task-clock", unit="ns"), column("faults"),
                           column("psi.cpu.some", "pressure", unit="us", scope="system")],
                          [metric("fault_rate", "faults / duration_time", unit="/s")])
    cpus = recording.add_cpus(CPU_COLUMNS, sockets=1, threads=1)
    web, batch, db = (recording.add("cgroup", f"/{name}") for name in ("web", "batch", "db"))
    for second in range(60):
        busy = second >= 30
        if second == 30:
            recording.mark("deploy")
        recording.tick({cpus[0]: {"faults": 100}, cpus[1]: {"faults": 900},
                        web: {"task-clock": SECOND // 2, "faults": 9, "psi.cpu.some": 400_000 if busy else 1000},
                        batch: {"task-clock": SECOND * 9 // 10 * busy, "faults": 100},
                        db: {"task-clock": SECOND // 10, "faults": 20}}, phase="peak" if 20 <= second < 40 else None)
    return recording


@pytest.fixture(scope="module")
def store(build, tmp_path_factory):
    recording = shop()
    return recording, recording.write(build, tmp_path_factory.mktemp("shop") / "shop.db")


@pytest.fixture
def page(browser, export_html, store):
    browser.open(export_html(store[1]))
    return browser


def windows(browser):
    """What each chart shows, in seconds of the report."""
    return browser.evaluate("charts.map(chart => chart.graph.xAxisRange().map(time => (time - since) / 1000))")


def test_the_main_job_a_real_recording_opens_with_every_section(browser, export_html, daemon, cgroup, start_workload):
    workload = start_workload(cgroup.child("web.service"))
    name = daemon.start("--system", "--cgroup", f"{cgroup.path}/*", "-I", "50ms")
    daemon.run("phase", "load", "--session", name)
    daemon.run("mark", "deploy", "--session", name)
    workload.do("spin", 100)
    daemon.wait_ticks(name, 4)
    browser.open(export_html(daemon, name))
    sections = [title for title in browser.texts("nav a") if title not in ("Disks", "Interfaces")]  # There may be none.
    assert sections == "Summary Timeline Vitals Top-down CPUs Cgroups Phases Marks Machine".split()
    assert browser.texts("#table .target") == [f"{cgroup.path}/web.service"]
    assert daemon.json("show", name)["machine"]["kernel"] in browser.texts("#machine dd")
    assert "Permission is hereby granted" in browser.texts("footer pre")[0]


def test_parents_rank_by_their_own_use(browser, export_html, build, tmp_path):
    pmuctl = record_own_use(seconds=10).write(build, tmp_path / "db")
    browser.open(export_html(pmuctl))
    assert browser.texts("#table .target") == ["/shop/web", "/", "/shop", "/pool/job", "/shop/db", "/pool"]
    assert browser.texts("#table thead th")[1:4] == ["Own CPU time", "CPUs busy", "Own CPUs"]
    assert browser.texts("#table tbody tr:nth-child(3) td")[:3] == ["4 s", "1.2", "0.4"]
    assert ("/shop/web used the most CPU time: 7 s, ahead of the root cgroup (own) (6 s) and /shop (own) (4 s)."
            in browser.texts(".findings")[0])
    assert browser.texts(".legend .source") == ["total", "web", "/ (own)", "shop (own)", "job", "db"]
    drawn = "sources.filter(line => line.own).map(line => lines.ownSegments('cpus_busy', line.target)[0].number)"
    assert browser.evaluate(drawn) == approx([0.6, 0.4])
    assert browser.evaluate("segmentsOf(sources.find(line => line.own), {name: 'faults'})") == []
    browser.open(export_html(pmuctl, "--top", 2))
    assert browser.texts(".legend .source") == ["total", "web", "/ (own)"]


def test_the_root_of_an_old_recording_is_no_user_of_cpu(browser, export_html, build, tmp_path):
    browser.open(export_html(record_own_use(old=True).write(build, tmp_path / "db")))
    assert browser.texts("#table .target")[-1] == "/" and "Own" not in browser.texts("#table")[0]
    assert ("/shop/web used the most CPU time: 3.5 s, ahead of /shop (own) (2 s) and /pool/job"
            in browser.texts(".findings")[0])
    assert browser.texts(".legend .source") == ["total", "web", "job", "db"]


def test_the_browser_would_notice_an_error_and_a_request(chromium, tmp_path):
    (tmp_path / "bad.html").write_text('<img src="missing.png"><script>undefined.name</script>')
    chromium.open(tmp_path / "bad.html")
    complaints = chromium.complaints()
    assert any("exceptionDetails" in entry for entry in complaints)
    assert any(entry.get("url", "").endswith("missing.png") for entry in complaints)


def test_zooming_one_chart_moves_the_others_and_the_heat_map(page):
    assert len(page.texts("#cpus .plot")) == 1
    assert windows(page) == [[0, 60]] * 5
    page.drag(FIRST_PLOT, 0.5, 0.7)
    (start, end), *others = windows(page)
    assert 20 < start < end < 45 and others == [[start, end]] * 4

    page.click("#cpus .plot", count=2)
    assert windows(page) == [[0, 60]] * 5


def test_the_table_sorts_by_number_and_by_name(page):
    assert page.texts("#table .target") == ["/web", "/batch", "/db"]
    for heading, order in (("fault_rate", ["/batch", "/db", "/web"]), ("fault_rate", ["/web", "/db", "/batch"]),
                           ("", ["/batch", "/db", "/web"])):
        page.click(f'#table th button[title="{heading}"]' if heading else "#table th button")
        assert page.texts("#table .target") == order


def test_marks_and_phases_lie_where_they_happened(page):
    assert page.evaluate("phaseSpans.map(span => [span.label, span.start - since, span.end - since])") == [
        ["peak", approx(20_000, abs=1), approx(40_000, abs=1)]]
    assert page.texts(".labels .mark") == ["deploy"] * 5 and page.texts(".labels .phase") == ["peak"] * 5
    page.mouse("Moved", FIRST_PLOT, 0.6)
    assert page.texts(".tooltip .phase") == ["Phase peak"]
    assert "web40%" in page.texts(".tooltip .reading")


def test_the_findings_name_victim_and_suspect_and_lead_to_their_time(page):
    assert page.texts(".findings b")[0] == (
        "/web waited 12.0 s for a CPU between 00:00:30 and 00:01:00, probably behind /batch.")
    assert any("correlation" in line for line in page.texts(".evidence"))
    page.drag(FIRST_PLOT, 0.2, 0.3)
    page.click(".findings .link")
    assert all(start <= 30 and end == approx(60) for start, end in windows(page))


def test_throttling_that_was_summed_over_cpus_is_at_most_all_the_time(browser, export_html, build, tmp_path):
    recording = Recording([column("cpu.throttled", "cgroup_file", unit="us", scope="cgroup")])
    pod = recording.add("cgroup", "/pod")
    for _ in range(5):
        recording.tick({pod: {"cpu.throttled": 2_400_000}})
    browser.open(export_html(recording.write(build, tmp_path / "db")))
    assert "throttled time was 100% for" in " ".join(browser.texts(".findings"))


def test_estimates_unknowns_and_gaps_are_not_drawn_as_exact_values_or_zeros(browser, export_html, build, tmp_path):
    recording = Recording([column("cycles", "core")])
    web = recording.add("cgroup", "/web")
    for sample in (Sample(100), Sample(100, "scaled", 0.5), UNKNOWN, None, Sample(0)):
        for _ in range(10):
            if sample:
                recording.tick({web: {"cycles": sample}})
            else:
                recording.wall_ns += SECOND
                recording.monotonic_ns += SECOND
    browser.open(export_html(recording.write(build, tmp_path / "db")))

    def inked(second, height):
        """The share of the columns of pixels in the middle of these ten seconds that have the line at this height."""
        return browser.evaluate(f"""{{
            const graph = charts[0].graph, [x, y] = graph.toDomCoords(since + {second + 1} * 1000, {height});
            const width = Math.floor(graph.toDomXCoord(since + {second + 9} * 1000) - x);
            const copy = new OffscreenCanvas(2000, 500).getContext("2d", {{willReadFrequently: true}});
            copy.drawImage(graph.hidden_, 0, 0);
            const isLine = ([red, , blue, alpha]) => alpha > 100 && blue - red > 80;
            Array.from({{length: width}}, (_, i) => [-2, -1, 0].some(down =>
                isLine(copy.getImageData(x + i, y + down, 1, 1).data))).filter(Boolean).length / width
        }}""")

    assert inked(0, 100) == 1 and inked(40, 0) == 1
    assert 0.4 < inked(10, 100) < 0.9
    assert [inked(second, height) for second in (20, 30) for height in (0, 50, 100)] == [0] * 6
    readings = []
    for across in (0.2, 0.35, 0.55, 0.72, 0.9):
        browser.mouse("Moved", FIRST_PLOT, across)
        readings += browser.texts(".tooltip p")
    assert readings == ["web100/s", "web~100/s", "web?", "Not recorded", "web0/s"]
    assert browser.texts("#table td")[0] == "*2k"
    assert "Nothing is stored for 10 s, in 1 gap" in browser.texts(".findings li")[-1]


def test_top_down_on_the_simulated_pmu(browser, export_html, start_daemon, tmp_path):
    daemon = start_daemon(sim=(sim := Simulation(tmp_path)))
    name = daemon.start("-M", "topdown", "-I", "1h")
    sim.stall(1000)
    daemon.run("stop", name)
    browser.open(export_html(daemon, name))
    parts = [text.replace("~", "") for text in browser.texts(".topdown .main")]
    assert parts == ["Retiring30%", "Bad speculation10%", "Front-end bound20%", "Back-end bound40%"]
    assert "Back-end bound is the largest loss:" in browser.texts(".findings b")
    assert len(browser.texts("#topdown .plot")) == 1


def test_names_are_text_on_the_page(browser, export_html, build, tmp_path):
    name = "<img src=x onerror=alert(1)><!--<script>\x1b[31m"
    recording = Recording([column("faults")])
    target = recording.add("cgroup", f"/{name}", label=f"</script>{name}")
    for _ in range(4):
        recording.tick({target: {"faults": 1}}, phase=name)
        recording.mark(f"</script>{name}")
    browser.open(export_html(recording.write(build, tmp_path / "db")))
    browser.mouse("Moved", FIRST_PLOT)
    for selector in ("#table .target", "#phases .target", "#marks dd", ".source", ".labels .mark", ".tooltip .name"):
        assert name.replace("\x1b", "\\x1b") in browser.texts(selector)[0]
    assert browser.evaluate("[document.images.length, document.scripts.length]") == [0, 3]


@pytest.mark.parametrize("selection", [
    ("--step", "all"), ("--by", "cpu"), ("--by", "phase"), ("--by", "system"), ("--since", "-1m"),
    ("--cgroup", "web", "-e", "psi.cpu.some"), ("--cgroup", "nothing*")], ids=" ".join)
def test_every_kind_of_selection_gives_a_whole_page(selection, browser, export_html, store):
    browser.open(export_html(store[1], *selection))
    assert browser.texts("nav a")[-1] == "Machine"
    assert not re.search("NaN|undefined|null", browser.texts("main")[0])


def test_it_honours_select(export_html, store):
    recording, pmuctl = store
    data = data_of(export_html(pmuctl, "--since", "deploy", "--until", recording.at(50), "--step", "5s", "-e", "faults",
                               "--cgroup", "db", "--cgroup", "web"))
    assert data["until_ns"] - data["since_ns"] == 20 * SECOND and "cpus" not in data
    assert names(data["table"]) == names(data["lines"]) == ["/db", "/web"]
    assert [(entry["name"], entry["values"]) for entry in data["timeline"]["columns"]] == [("faults", [5 * 29] * 4)]
    assert names(data_of(export_html(pmuctl, "--sort", "faults", "--top", "2"))["table"]) == ["/batch", "/db"]
    assert names(data_of(export_html(pmuctl, "--by", "cpu"))["lines"]) == ["0", "1"]
    assert data_of(export_html(pmuctl, "-e", "faults,psi.cpu.some"))["notes"] == []


@pytest.mark.parametrize("selection, message", [
    (("-e", "fault"), "did you mean 'faults'"), (("--cgroup", "wob"), "did you mean 'web'"),
    (("--by", "pid"), "stores nothing by pid"), (("--since", "deplyo"), "did you mean 'deploy'"),
    (("--step", "5x"), "5x"), (("--sort", "fault"), "did you mean 'faults'")])
def test_a_bad_selection_is_refused_and_leaves_no_file(selection, message, export_html, store, tmp_path):
    export_html(store[1]).unlink()
    assert message in store[1].run("export", "html", *selection, "-o", tmp_path / "page", status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_repeated_command_has_a_row_for_each_repeat(browser, export_html, daemon, build):
    daemon.run("run", "--name", "bench", "-r", "3", "--", build / "tests/tools/workload", "touch", "100")
    browser.open(export_html(daemon, "bench", "--by", "repeat"))
    assert browser.texts("#table .target") == ["repeat 1", "repeat 2", "repeat 3"]
    assert any(text.endswith("workload touch 100") for text in browser.texts("#machine dd"))


@pytest.mark.slow
def test_a_week_of_500_busy_cgroups_stays_under_5_mb(browser, export_html, build, tmp_path):
    """Values are noise, and there are more of them than any budget holds. Most cgroups are busy in turns."""
    events = [f"event{number}" for number in range(8)]
    ratios = [metric(f"ratio_{a}_{b}", f"{a} / {b}") for a in events for b in events if a != b]
    recording, noise = Recording([column(event) for event in events], ratios), random.Random(1)
    cpus = recording.add_cpus(events[:2], sockets=2, cores=16, threads=2)
    cgroups = [recording.add("cgroup", f"/kubepods.slice/{noise.getrandbits(512):x}.scope") for _ in range(500)]
    for tick in range(7 * 24 * 6):
        busy = [*cgroups[:8], cgroups[tick % 500]]
        recording.tick({target: {event: noise.randrange(10**11) for event in events[:2 if target in cpus else 8]}
                        for target in cpus + busy}, length_ns=10 * MINUTE)
    page = export_html(recording.write(build, tmp_path / "db"))
    assert page.stat().st_size < MAX_BYTES
    data = data_of(page)
    assert [len(data[sheet]["targets"]) for sheet in ("table", "lines", "cpus")] == [500, 8, 64]
    browser.open(page)
    browser.click("#table .scroller + button")
    assert len(browser.texts("#table tbody tr")) == 500


def test_a_step_that_gives_too_many_points_is_lengthened_with_a_note(export_html, build, tmp_path):
    subprocess.run([build / "tests/bench/history", tmp_path / "db", "5", "software"], check=True, capture_output=True)
    data = data_of(export_html(Pmuctl(build / "pmuctl", "--db", tmp_path / "db"), "generated", "--step", "1s", "-e",
                               "page-faults", "--cgroup", "/fleet/1"))
    assert data["timeline"]["step_ms"] == 2000
    assert data["notes"] == ["--step 1s gives too many points, so some charts have steps of 2s"]
