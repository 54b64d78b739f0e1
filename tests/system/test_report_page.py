"""The report and the flame graph in Chromium: with a mouse, on a phone, in the dark and on paper."""

import time

import pytest

from support.recording import SECOND
from support.report import record_crowding
from support.waiting import wait_for

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 780, "touch": True}
A4_PX = 717  # Between Chromium's margins.
PLOT = "#timeline .plot"
WINDOW = "charts.at(-1).graph.xAxisRange().map(time => (time - since) / 1000)"
LONG_NAME = "read_" + "very_" * 20 + "long_name"

# The right edge of whatever reaches furthest.
RIGHT_EDGE = "Math.max(...[...document.querySelectorAll('{}')].map(node => node.getBoundingClientRect().right))"
# From 0 for black to 255, of the property of an element's style.
LIGHTNESS = """getComputedStyle(document.querySelector('{}')).{}.match(/\\d+/g).slice(0, 3)
    .reduce((sum, part) => sum + part / 3, 0)"""
# The same for the pixel that a chart has at a second and a value, or null if nothing is painted there.
PIXEL = """(graph => {{
    const [x, y] = graph.toDomCoords(since + {1} * 1000, {2});
    const copy = new OffscreenCanvas(1400, 500).getContext("2d", {{willReadFrequently: true}});
    copy.drawImage(graph.hidden_, 0, 0);
    const [red, green, blue, alpha] = copy.getImageData(x, y - 1, 1, 1).data;
    return alpha ? (red + green + blue) / 3 : null;
}})(charts.at({0}).graph)"""
UTILIZATION_LINE, IDLE_CPU = PIXEL.format(0, 15, 30), PIXEL.format(-1, 15, 0.5)


@pytest.fixture(scope="module")
def crowding(build, tmp_path_factory):
    recording = record_crowding(services=40)
    return recording, recording.write(build, tmp_path_factory.mktemp("crowding") / "db")


@pytest.fixture
def show(browser, export_html, crowding):
    def open_report(screen, *selection, query="", **settings):
        browser.emulate(**screen, **settings)
        browser.open(export_html(crowding[1], *selection), query)
        return browser
    return open_report


def press(page, screen, selector):
    if screen is DESKTOP:
        page.click(selector)
        return
    page.evaluate("window.clicked = false; addEventListener('click', () => (window.clicked = true), {once: true})")
    page.touch(selector)
    wait_for(lambda: page.evaluate("clicked"), "the tap")


on_both_screens = pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["1280", "390"])


@on_both_screens
def test_an_incident_is_marked_and_its_link_zooms_to_it(show, screen):
    page = show(screen)
    assert page.texts(".labels .incident") == ["contention"] * len(page.texts(".plot"))
    before, during, after = (page.evaluate(PIXEL.format(0, second, 7)) for second in (28, 45, 62))
    assert before is None and during is not None and after is None
    press(page, screen, ".findings .link")
    assert page.evaluate(WINDOW) == [22.5, 67.5]
    press(page, screen, "#reset")
    assert page.evaluate(WINDOW) == [0, 90]


def test_on_a_phone_a_swipe_scrolls_the_page_and_leaves_the_chart(show):
    page = show(PHONE)
    page.point(PLOT, 0.5, "center")
    picture = "charts[0].graph.hidden_.toDataURL()"
    drawn, top = page.evaluate(f"[{picture}, scrollY]")
    page.touch(PLOT, down=-200)
    wait_for(lambda: page.evaluate("scrollY") > top + 100, "the page to scroll")
    assert page.evaluate(picture) == drawn and page.evaluate("tooltip.hidden")


def test_on_a_phone_a_tap_gives_the_values_and_a_sideways_drag_zooms(show):
    page = show(PHONE)
    page.touch(PLOT, 0.3)
    wait_for(lambda: not page.evaluate("tooltip.hidden"), "the values")
    assert page.texts(".tooltip .reading")[0] == "machine30%"
    box = page.evaluate("tooltip.getBoundingClientRect().toJSON()")
    assert box["left"] >= 0 and box["right"] <= 390 and box["top"] >= 0
    page.touch(PLOT, 0.4, right=100)
    wait_for(lambda: page.evaluate(WINDOW) != [0, 90], "the zoom")
    start, end = page.evaluate(WINDOW)
    assert 20 < start < 30 and 50 < end < 62 and page.evaluate("tooltip.hidden")
    assert page.evaluate(PIXEL.format(0, 40, 45)) is not None


@on_both_screens
def test_nothing_is_cut_off(show, screen):
    page = show(screen)
    assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [screen["width"]] * 2
    assert page.evaluate("""[...document.querySelectorAll("figcaption, .scale, .controls, .findings li, .kind")]
        .filter(node => node.scrollWidth > node.clientWidth).map(node => node.textContent)""") == []
    assert page.texts(".scale") == ["0100%"]
    assert page.evaluate(RIGHT_EDGE.format("#table tbody td:nth-child(2)")) < screen["width"]


@on_both_screens
def test_paper_is_light_and_has_all_of_each_chart_and_table(show, screen):
    page = show(screen, dark=True)
    page.evaluate("document.querySelector('#table [type=checkbox]').click()")
    on_screen = f"[charts.at(-1).graph.width_, {IDLE_CPU}]"
    before = page.evaluate(on_screen)
    pdf, (edge, width, ink, cell) = page.print(
        f"[{RIGHT_EDGE.format('canvas, table, .scale, .card')}, charts.at(-1).graph.width_, "
        f"{LIGHTNESS.format('body', 'color')}, {IDLE_CPU}]")
    assert pdf.startswith(b"%PDF") and 650 < width < edge <= A4_PX and ink < 60 and cell > 200
    assert page.evaluate(on_screen) == before


def test_the_theme_follows_the_browsers_with_the_charts_and_the_heat_map(show):
    looks = f"[{LIGHTNESS.format('body', 'backgroundColor')}, {LIGHTNESS.format('.card', 'backgroundColor')}, " \
            f"{IDLE_CPU}, {LIGHTNESS.format('body', 'color')}, {UTILIZATION_LINE}]"
    page = show(DESKTOP, dark=True)
    assert [lightness > 128 for lightness in page.evaluate(looks)] == [False, False, False, True, True]
    page.emulate(**DESKTOP)
    wait_for(lambda: [lightness > 128 for lightness in page.evaluate(looks)] == [True, True, True, False, False],
             "the light theme")


@on_both_screens
def test_utc_keeps_the_zoom_and_the_query_and_has_both_dates_over_midnight(show, screen, crowding):
    first, last = (time.strftime("%F", time.gmtime(ns // SECOND)) for ns in (crowding[0].start_ns, crowding[0].wall_ns))
    page = show(screen, query="?ticket=a%20b", zone="Asia/Kolkata")
    assert page.texts("header p")[0].startswith(f"{last} 05:29:40 to 05:31:10 GMT+5:30 · 1m30s")
    page.evaluate("zoomTo(since + 30e3, since + 60e3)")
    press(page, screen, "#zone")
    assert page.texts("header p")[0].startswith(f"{first} 23:59:40 to {last} 00:01:10 UTC")
    assert page.evaluate(f"[{WINDOW}, location.search]") == [[30, 60], "?ticket=a%20b&utc"]
    assert all(label.startswith("00:00") for label in page.texts(f"{PLOT} .dygraph-axis-label-x"))
    assert "UTC ·" in show(screen, query="?ticket=a%20b&utc", zone="Asia/Kolkata").texts("header p")[0]


def ordering(page):
    """The heading that is marked as the order, and the first three of its cells."""
    return page.evaluate("""(heading => [heading.textContent, ...[...document.querySelectorAll("#table tbody tr")]
        .slice(0, 3).map(row => row.cells[heading.cellIndex].textContent)])(
            document.querySelector("#table [aria-sort$=ending]"))""")


def test_the_table_shows_the_column_by_which_it_is_ordered(show):
    assert ordering(show(DESKTOP, "--sort", "faults", "--top", "9")) == ["faults", "34.6k", "33.9k", "33.1k"]
    page = show(DESKTOP)
    assert ordering(page) == ["Own CPU time", "46.2 s", "27 s", "23.1 s"]
    for selector in "[type=checkbox]", "[title=faults]", "[type=checkbox]":
        page.click(f"#table {selector}")
    assert ordering(page) == ["faults", "34.6k", "33.9k", "33.1k"]


@on_both_screens
def test_the_table_keeps_its_headings_and_the_focus_and_trims_its_filter(show, screen):
    page = show(screen)
    press(page, screen, "#table .scroller + button")
    page.point("#table tbody tr:last-child th", 0.5, "center")
    assert page.evaluate("document.querySelector('#table table').getBoundingClientRect().top") < 0
    wait_for(lambda: page.evaluate("""(cell => (({x, y}) => cell.contains(document.elementFromPoint(x + 9, y + 9)))
        (cell.getBoundingClientRect()))(document.querySelector("#table thead th"))"""), "the headings to show")

    page.evaluate("document.querySelector('#table thead button').focus()")
    for first in "/batch/app", "/system.slice/service-39.service":
        page.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r", windowsVirtualKeyCode=13)
        assert page.texts("#table .target")[0] == first

    page.evaluate("document.querySelector('#table [type=search]').focus()")
    page.call("Input.insertText", text=" Shop ")
    assert page.texts("#table .target") == ["/shop/app"]


@pytest.fixture
def profiled(daemon):
    daemon.start("--name", "a-session-with-quite-a-long-name", "-e", "page-faults")
    reply = daemon.call(
        "AddProfile", session="a-session-with-quite-a-long-name", frequency_hz=100, stacks=[[0, 1], [0]],
        frames=[{"kind": "python", "function": name, "file": "/app/app.py", "line": 1} for name in ("main", LONG_NAME)],
        threads=[{"pid": 7, "tid": 8, "command": "worker"}],
        samples={"stack": [0, 1], "thread": [0, 0], "weight": [10**7] * 2, "category": "ii",
                 "monotonic_ns": [time.monotonic_ns()] * 2})
    assert "error" not in reply, reply
    daemon.run("stop", "a-session-with-quite-a-long-name")
    return daemon


def test_a_flame_graph_fits_a_phone_and_paper_and_has_a_dark_theme(profiled, browser, export_html, tmp_path):
    profiled.run("export", "flamegraph", "-o", tmp_path / "alone.svg")
    browser.emulate(**PHONE, dark=True)
    browser.open(tmp_path / "alone.svg")
    press(browser, PHONE, ".flame-calls > svg:last-child rect")
    assert browser.texts(".flame-details")[0].startswith(f"{LONG_NAME} (app.py:1): 50%")
    browser.evaluate("document.querySelector('input').focus()")
    browser.call("Input.insertText", text="main ")
    wait_for(lambda: browser.texts("output") == ["100.0% match"], "the search")
    boxes = browser.evaluate("""[...document.querySelectorAll("tspan, output, input, button, .flame-calls rect")]
        .map(node => node.getBoundingClientRect().toJSON())""")
    height = browser.evaluate("document.documentElement.height.baseVal.value")
    assert [box for box in boxes if box["left"] < 0 or box["right"] > 390 or box["bottom"] > height] == []
    assert not any(min(one["right"], other["right"]) > max(one["left"], other["left"]) and
                   min(one["bottom"], other["bottom"]) > max(one["top"], other["top"]) + 2
                   for index, one in enumerate(boxes) for other in boxes[:index])

    looks = f"[{LIGHTNESS.format('.flame-paper', 'fill')}, {LIGHTNESS.format('.flame-heading', 'fill')}]"
    assert [lightness > 128 for lightness in browser.evaluate(looks)] == [False, True]
    _, (on_paper, edge) = browser.print(f"[{looks}, {RIGHT_EDGE.format('tspan, .flame-calls rect')}]")
    assert [lightness > 128 for lightness in on_paper] == [True, False] and edge <= A4_PX

    browser.open(export_html(profiled))
    first = browser.evaluate("report.figures[0].height")
    browser.point("iframe", 0.5)
    wait_for(lambda: browser.evaluate("document.querySelector('iframe').clientHeight") > first + 20,
             "the frame to make room for a row of controls")
