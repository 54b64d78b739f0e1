"""Fixtures that open what pmuctl shows: the report in a browser, and top in a terminal."""

import shutil

import pytest

from support.browser import CHROMIUM, Browser
from support.tmux import Tmux


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


@pytest.fixture
def browser(chromium):
    """Whatever a test does, the page must log nothing and request nothing."""
    yield chromium
    assert chromium.complaints() == []


@pytest.fixture(scope="module")
def libdw(build):
    if "HAVE_LIBDW_TRUE='#'" in (build / "config.log").read_text():
        pytest.skip("pmud was built without libdw")


@pytest.fixture
def export_html(tmp_path):
    def write(pmuctl, *arguments):
        page = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        result = pmuctl.run("export", "html", *arguments, "-o", page, status=None)
        if "built without dygraphs" in result.stderr:
            pytest.skip("pmuctl was built without dygraphs")
        assert result.returncode == 0, result.stderr
        return page
    return write


@pytest.fixture
def top(new_folder, cleanup):
    """top(pmuctl, *arguments, columns=80, lines=24, VARIABLE=value)"""
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")

    def start(pmuctl, *arguments, **options):
        screen = Tmux(new_folder(), [*pmuctl.command, "top", *arguments], TZ="UTC", **options)
        cleanup.callback(screen.end)
        return screen
    return start
