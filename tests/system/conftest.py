"""Fixtures that open what pmuctl shows, the report in a browser and top in a terminal, and that run Python."""

import os
import shutil

import pytest

from support import pythons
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
    chromium.emulate()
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


@pytest.fixture
def version():
    """Of the Python that `python` runs. A test names others by parametrizing this."""
    return "debian"


@pytest.fixture
def lone_python(version, build, tmp_path):
    """It has the module pmud and its programs, but no service."""
    environment = pythons.module_environment(build) | {"XDG_STATE_HOME": str(tmp_path / "state")}
    return pythons.Python(pythons.interpreter(version), environment, tmp_path)


@pytest.fixture
def private_python(lone_python, root):
    if os.path.exists("/run/pmud/pmud.sock"):
        pytest.skip("this machine runs the pmud service, which the tests leave alone")
    return lone_python


@pytest.fixture
def python(lone_python, daemon):
    lone_python.environment["PMUD_SOCKET"] = str(daemon.socket)
    return lone_python
