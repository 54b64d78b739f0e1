"""The Debian package, built from the source archive and installed with dpkg in the x86 guest."""

import csv
import json
import platform
import subprocess
import tarfile

import pytest

from guest.conftest import BUILD
from guest.emulator import HERE, Guest, qemu_command
from support.daemon import total


@pytest.fixture(scope="module")
def package():
    # The copy of the source is new at each run, but its files keep their times.
    changed = max(path.stat().st_mtime for path in (BUILD / "source").rglob("*") if path.is_file())
    for built in BUILD.glob("package/pmud_*.deb"):
        if built.stat().st_mtime > changed:
            return str(built)
    script = HERE.parent.parent / "scripts/build-package"
    return subprocess.check_output([script, BUILD / "package", BUILD / "source"], text=True).strip()


@pytest.fixture(scope="module")
def guest(package):
    """It has the host's /usr under a layer that it can write, and the host's list of packages."""
    if platform.machine() != "x86_64":
        pytest.skip("the x86 guest borrows the host's /usr, so it needs an x86-64 host")
    payload, console = BUILD / "package/payload.tar", BUILD / "package.console"
    files = {"pmud.deb": package, "agent": HERE / "overlay/agent", "var/lib/dpkg/status": "/var/lib/dpkg/status",
             "etc/systemd/system/agent.service": HERE / "overlay/agent.service",
             "etc/passwd": HERE / "overlay/passwd", "etc/group": HERE / "overlay/group"}
    with tarfile.open(payload, "w") as archive:
        for name, path in files.items():
            archive.add(path, name)
    machine = Guest(qemu_command("amd64", "6.1", payload, console, ["systemd.machine_id=" + "1" * 32]), console)
    try:
        machine.receive()
        machine.run("""
            mkdir -p /layer/{upper,work} /var/lib/dpkg/{info,updates,triggers} /var/log
            mount -t overlay -o lowerdir=/usr,upperdir=/layer/upper,workdir=/layer/work overlay /usr
            rm -f /usr/sbin/policy-rc.d  # With it, a container's image keeps packages from starting services.
            echo 1 >/var/lib/dpkg/info/format""")
        yield machine
    finally:
        machine.power_off()


def dpkg(guest, arguments):
    # Without its warnings of the host's packages, whose lists of files are not here.
    guest.run(f"dpkg {arguments} 2>&1 | grep -v 'files list file'; ((PIPESTATUS[0] == 0))")


def test_lintian_finds_no_error(package):
    result = subprocess.run(["lintian", "--fail-on", "error", package], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_it_records_once_installed_and_keeps_the_store(guest):
    dpkg(guest, "--install /pmud.deb")
    assert guest.run("systemctl is-enabled pmud; systemctl is-active pmud; stat -c %G /run/pmud/pmud.sock").split() == [
        "enabled", "active", "pmud"]
    guest.run("pmuctl live --count 2; pmuctl mark --session system installed")
    recorded = guest.run("pmuctl export csv --until installed --by cgroup -e cpu-clock")
    assert total(list(csv.DictReader(recorded.splitlines())), "cpu-clock", "/system.slice/pmud.service") > 0
    guest.run("cd /; /usr/bin/python3 -c 'import pmud; assert pmud.attach().rows()'")

    first_pid = json.loads(guest.run("pmuctl status --json"))["pid"]
    dpkg(guest, "--install /pmud.deb")
    assert json.loads(guest.run("pmuctl status --json"))["pid"] != first_pid
    assert guest.run("pmuctl export csv --until installed --by cgroup -e cpu-clock") == recorded

    dpkg(guest, "--purge pmud")
    assert guest.attempt("systemctl is-active pmud.service pmud.socket").output.split() == ["inactive"] * 2
    guest.run("test ! -e /usr/bin/pmuctl; test ! -e /usr/lib/python3/dist-packages/pmud")
    dpkg(guest, "--install /pmud.deb")
    assert guest.run("pmuctl export csv --until installed --by cgroup -e cpu-clock") == recorded
