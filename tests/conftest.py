"""Fixtures for tests of the real binaries. Run pytest from the build folder, or name that in $PMUD_BUILD."""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import strict  # noqa: E402
from support.cgroups import Cgroup, Workload, cgroup2_mount  # noqa: E402
from support.daemon import Daemon  # noqa: E402
from support.folders import SOURCE, build_folder, put_servers_on_path  # noqa: E402
from support.users import with_group  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of 'make check', and run by CI")
    config.addinivalue_line("markers", "one_cpu_guest: needs no guest with several CPUs")
    config.addinivalue_line("markers", "cmocka: a case of a unit test program")
    config.pluginmanager.register(strict)
    put_servers_on_path()
    # A shell starts its background jobs with SIGINT ignored, which the programs under test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def build():
    return build_folder()


@pytest.fixture(scope="session")
def sanitized(build):
    """Whether the build has a sanitizer, whose own memory then hides pmud's."""
    return "-fsanitize=" in (build / "Makefile").read_text().partition("\nCFLAGS =")[2].partition("\n")[0]


@pytest.fixture(autouse=True)
def no_sanitizer_report(sanitized, monkeypatch):
    """A report fails the test, even if it expected its program to fail or never looked."""
    if not sanitized:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="pmud-reports-") as folder:
        os.chmod(folder, 0o777)
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
            monkeypatch.setenv(name, f"log_path={folder}/report:exitcode=99:print_stacktrace=1:atexit_sleep_ms=0")
        suppressions = shutil.copy(Path(__file__).parent / "support/leaks.supp", folder)
        monkeypatch.setenv("LSAN_OPTIONS", f"suppressions={suppressions}:print_suppressions=0")
        yield
        reports = [path.read_text(errors="replace") for path in Path(folder).glob("report*")]
    print(*reports)
    assert not any("SUMMARY" in report or "runtime error" in report for report in reports)


@pytest.fixture(scope="session")
def source():
    return SOURCE


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("counting CPUs and making cgroups needs root")


@pytest.fixture
def cleanup():
    """Undoes things in the reverse order of their making."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def new_folder(cleanup):
    """Makes folders that every user can enter, with paths short enough for a socket."""
    def make():
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pmud-test-")))
        folder.chmod(0o755)
        return folder
    return make


@pytest.fixture
def public_build(build, new_folder):
    """The programs, where other users can run them."""
    folder = new_folder()
    for program in ("pmud", "pmuctl", "tests/tools/workload"):
        shutil.copy(build / program, folder)
    return folder


@pytest.fixture
def start_daemon(build, new_folder, cleanup):
    """start_daemon(*arguments, config="", ...) takes what Daemon takes. With sim=Simulation(...) it is pmud-sim."""
    def start(*arguments, sim=None, programs=build, **options):
        if sim:
            arguments = (*sim.arguments, *arguments)
            options |= {"program": "pmud-sim", "environment": sim.environment | options.get("environment", {})}
        daemon = Daemon(programs, new_folder(), *arguments, **options)
        cleanup.callback(lambda: print(daemon.log()))
        cleanup.callback(daemon.terminate)
        return daemon
    return start


@pytest.fixture
def daemon(root, start_daemon):
    """A pmud on the real kernel, with an empty configuration."""
    return start_daemon()


@pytest.fixture
def start_shared_daemon(root, start_daemon, public_build, tmp_path):
    """As start_daemon, for a pmud that serves the members of support.users."""
    return lambda *arguments, **options: start_daemon(*arguments, programs=public_build, wrapper=with_group(tmp_path),
                                                      **options)


@pytest.fixture
def cgroup(root, cleanup):
    mount = cgroup2_mount()
    if not mount or not os.access(mount, os.W_OK):
        pytest.skip("there is no writable cgroup v2 tree")
    group = Cgroup(mount)
    cleanup.callback(group.remove)
    return group


@pytest.fixture
def host_slice(cgroup, cleanup):
    """A cgroup whose units count as the host's, and so have their bare names."""
    group = Cgroup(cgroup.mount, f"{cgroup.path}.slice")
    cleanup.callback(group.remove)
    return group


@pytest.fixture
def twin(cgroup, cleanup):
    """twin("cpu") makes the v1 cgroup of the same path."""
    def make(controller):
        root = Path("/sys/fs/cgroup", controller)
        if not (root / "tasks").exists():
            pytest.skip(f"the {controller} controller is not on a v1 tree; the guests test it on v2")
        folder = root / cgroup.path.lstrip("/")
        folder.mkdir()
        cleanup.callback(os.rmdir, folder)
        return folder
    return make


@pytest.fixture
def start_workload(build, cleanup):
    """start_workload(cgroup=None)"""
    def start(cgroup=None, program=build / "tests/tools/workload", **popen):
        workload = Workload(program, cgroup, **popen)
        cleanup.callback(workload.end)
        return workload
    return start
