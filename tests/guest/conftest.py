"""The guests, each booted once. A test gets one with pmud running and no sessions.

  arm     arm64. For the units and their sandbox, callers' rights, both tunables, hotplug and sockets.
  smp     arm64. For the BPF backend under hotplug, with tasks moved from another CPU, and beside an isolated CPU.
  exact   arm64. For instruction counts, scaling, and the agreement of the two backends.
  locked  arm64. For the BPF backend under lockdown.
  x86     For the uncore driver and its moving cpumask, the v1 perf_event controller, and a kernel without an NMI
          watchdog. It mounts the host's /usr read-only, so it needs an x86-64 host with the systemd package.

The fixtures below describe each machine. None has a network. A failure shows the command that failed and pmud's
journal, and the run ends with the errors that it measured.

Images are unpacked from the host's Debian mirror into ${XDG_CACHE_HOME:-~/.cache}/pmud-guest/, and are rebuilt when
build-image or init changes. Remove that folder to take newer kernels. In the build folder, guest-build/ has pmud built
for each guest, and each guest's console as NAME.console."""

import platform
import subprocess
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from guest.emulator import Guest, build_payload, qemu_command
from guest.image import Image, build_and_unpack
from guest.service import Service
from support.folders import SOURCE

BUILD = Path("guest-build").resolve()
TWO_SOCKETS = ["-smp", "4,sockets=2,cores=2"]

# Architecture, kernel, QEMU's options and the kernel's.
GUESTS = {
    "arm": ("arm64", "6.12", TWO_SOCKETS, ["isolcpus=3"]),
    # Its clock advances 4 ns with each instruction, so counts do not depend on what else the host is doing.
    "exact": ("arm64", "6.1", ["-icount", "shift=2"], []),
    "locked": ("arm64", "6.12", ["-icount", "shift=2"], ["lockdown=integrity"]),
    "smp": ("arm64", "6.1", TWO_SOCKETS, ["isolcpus=3"]),
    "x86": ("amd64", "6.1", TWO_SOCKETS, ["systemd.unified_cgroup_hierarchy=0"]),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Marks the tests that use none of the large guests, so that the two sets can run side by side."""
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
        names = {*getattr(item, "fixturenames", ()), *(value for value in parameters if isinstance(value, str))}
        if item.path.parent == Path(__file__).parent and not names & {"arm", "smp", "x86"}:
            item.add_marker("one_cpu_guest")


@cache
def payload(arch: str) -> Path:
    if not (BUILD / "source").is_dir():
        pytest.fail("run these tests with 'make check-guest'")
    return build_payload(arch, BUILD / "source", BUILD / arch)


@pytest.fixture(scope="session")
def boot() -> Iterator[Callable[[str], Service]]:
    guests: list[Guest] = []

    @cache
    def boot_once(name: str) -> Service:
        arch, kernel, qemu_options, boot_options = GUESTS[name]
        if arch == "amd64" and platform.machine() != "x86_64":
            pytest.skip("the x86 guest borrows the host's /usr, so it needs an x86-64 host")
        console = BUILD / f"{name}.console"
        guest = Guest(qemu_command(arch, kernel, payload(arch), console, boot_options) + qemu_options, console)
        guests.append(guest)
        guest.receive()
        return Service(guest)

    yield boot_once
    for guest in guests:
        guest.power_off()


def lend(request: pytest.FixtureRequest) -> Iterator[Service]:
    """The guest that has the fixture's name."""
    service = request.getfixturevalue("boot")(request.fixturename)
    failures = request.session.testsfailed
    yield service
    if request.session.testsfailed > failures:
        print("\n".join(service.journal()))
    service.reset()


@pytest.fixture
def arm(request: pytest.FixtureRequest) -> Iterator[Service]:
    """Linux 6.12 on two sockets of two CPUs, the last of them isolated. Its PMU counts cycles."""
    yield from lend(request)


@pytest.fixture
def exact(request: pytest.FixtureRequest) -> Iterator[Service]:
    """Linux 6.1 on one CPU. Its PMU counts cycles and instructions, exactly."""
    yield from lend(request)


@pytest.fixture
def locked(request: pytest.FixtureRequest) -> Iterator[Service]:
    """As exact, but Linux 6.12 under lockdown. A test may raise that to confidentiality, which cannot be undone."""
    yield from lend(request)


@pytest.fixture
def smp(request: pytest.FixtureRequest) -> Iterator[Service]:
    """As arm, but Linux 6.1."""
    yield from lend(request)


@pytest.fixture
def x86(request: pytest.FixtureRequest) -> Iterator[Service]:
    """Linux 6.1 on two sockets of two CPUs, with cgroup v1's controllers and Intel's uncore driver."""
    yield from lend(request)


@pytest.fixture(scope="session")
def package() -> str:
    # The copy of the source is new at each run, but its files keep their times.
    changed = max(path.stat().st_mtime for path in (BUILD / "source").rglob("*") if path.is_file())
    for built in BUILD.glob("package/pmud_*.deb"):
        if built.stat().st_mtime > changed:
            return str(built)
    script = SOURCE / "scripts/build-package"
    return subprocess.check_output([script, BUILD / "package", BUILD / "source"], text=True).strip()


@pytest.fixture(scope="session")
def image(package: str, tmp_path_factory: pytest.TempPathFactory) -> Image:
    return build_and_unpack(package, tmp_path_factory.mktemp("image"))


@pytest.fixture
def figure(request: pytest.FixtureRequest) -> Callable[[str, float], float]:
    """Notes a measured value for the summary, and passes it on."""
    def note(name: str, value: float) -> float:
        request.node.user_properties.append((name, value))
        return value

    return note


def pytest_terminal_summary(terminalreporter: Any) -> None:
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{report.head_line}: {name} {value:.4%}")
