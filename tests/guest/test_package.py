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
from support.folders import SOURCE

CONFIG = "/etc/pmud/pmud.conf"
SHIPPED_CONFIG = SOURCE / "etc/pmud.conf"
HISTORY = "pmuctl export csv system --until installed --by cgroup -e cpu-clock"


@pytest.fixture(scope="module")
def released_package():
    return subprocess.check_output([HERE / "build-released"], text=True).strip()


@pytest.fixture(scope="module")
def booted(package, released_package):
    """It has the host's /usr under a layer that it can write, and the host's list of packages."""
    if platform.machine() != "x86_64":
        pytest.skip("the x86 guest borrows the host's /usr, so it needs an x86-64 host")
    payload, console = BUILD / "package/payload.tar", BUILD / "package.console"
    files = {"pmud.deb": package, "agent": HERE / "overlay/agent", "var/lib/dpkg/status": "/var/lib/dpkg/status",
             "etc/systemd/system/agent.service": HERE / "overlay/agent.service",
             "etc/passwd": HERE / "overlay/passwd", "etc/group": HERE / "overlay/group"}
    if released_package:
        files["released.deb"] = released_package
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
            rm -f /usr/bin/kill  # The package does not depend on it.
            echo 1 >/var/lib/dpkg/info/format""")
        yield machine
    finally:
        machine.power_off()


def dpkg(guest, arguments):
    """Nobody answers its questions. Its warnings of the host's packages, which have no lists here, are left out."""
    return guest.run(f"dpkg {arguments} 2>&1 | grep -v 'files list file'; ((PIPESTATUS[0] == 0))")


@pytest.fixture
def guest(booted):
    """With no trace of pmud."""
    if booted.attempt("test -e /var/lib/pmud").status == 0:
        dpkg(booted, "--purge pmud")
        booted.run("rm -rf /var/lib/pmud /etc/systemd/system/pmud.service.d")
    return booted


@pytest.fixture
def released(released_package, guest):
    """The guest, in which the last release is recording."""
    if not released_package:
        pytest.skip("this source folder has no git history")
    dpkg(guest, "--install /released.deb")
    return guest


def status(guest):
    return json.loads(guest.run("pmuctl status --json"))


def states(guest, question):
    return guest.attempt(f"systemctl {question} pmud.service pmud.socket").output.split()


def rows_in(text):
    return list(csv.DictReader(text.splitlines()))


def record_history(guest):
    """Returns what HISTORY gives from now on."""
    guest.run("pmuctl live system --count 2; pmuctl mark --session system installed")
    history = guest.run(HISTORY)
    assert total(rows_in(history), "cpu-clock", "/system.slice/pmud.service") > 0
    return history


def test_lintian_finds_no_error(package):
    result = subprocess.run(["lintian", "--fail-on", "error", package], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_it_records_once_installed_and_keeps_the_store(guest):
    dpkg(guest, "--install /pmud.deb")
    assert (states(guest, "is-enabled"), states(guest, "is-active")) == (["enabled"] * 2, ["active"] * 2)
    assert guest.run("stat -c %G /run/pmud/pmud.sock") == "pmud"
    history = record_history(guest)
    guest.run("cd /; /usr/bin/python3 -c 'import pmud; assert pmud.attach().rows()'")

    guest.run(f"echo '[session extra]' >>{CONFIG}; systemctl reload pmud")
    guest.wait_for("pmuctl list | grep -q extra")

    dpkg(guest, "--remove pmud")
    assert states(guest, "is-active") == ["inactive"] * 2
    dpkg(guest, "--install /pmud.deb")
    assert {session["name"] for session in status(guest)["sessions"]} == {"system", "extra"}
    assert guest.run(HISTORY) == history

    dpkg(guest, "--purge pmud")
    guest.run("test ! -e /usr/bin/pmuctl; test ! -e /usr/lib/python3/dist-packages/pmud; test ! -e /etc/pmud")
    dpkg(guest, "--install /pmud.deb")
    assert guest.run(HISTORY) == history


def test_an_upgrade_keeps_the_history_and_the_settings_and_goes_on_recording(released):
    guest = released
    guest.run(f"""
        sed -i 's/^#max-size.*/max-size = 1GiB/' {CONFIG}
        mkdir /etc/systemd/system/pmud.service.d
        printf '[Service]\\nNice=3\\n' >/etc/systemd/system/pmud.service.d/mine.conf
        systemd-sysusers --inline 'm member pmud'""")
    settings = f"cat {CONFIG}; grep ^pmud: /etc/group"
    edited, history, before = guest.run(settings), record_history(guest), status(guest)

    dpkg(guest, "--install /pmud.deb")
    after = status(guest)
    guest.run(f"dpkg --compare-versions {after['version']} gt {before['version']}")
    assert (guest.run(settings), after["store"]["max_bytes"]) == (edited, 1 << 30)
    assert guest.run(f"cut -d ' ' -f 19 /proc/{after['pid']}/stat") == "3"
    as_member = "setpriv --reuid member --regid member --init-groups"
    assert guest.run(f"{as_member} {HISTORY}") == history
    guest.run("pmuctl mark --session system upgraded; pmuctl live system --count 2")
    since = guest.run("pmuctl export csv system --since upgraded --by cgroup -e cpu-clock")
    assert total(rows_in(since), "cpu-clock", "/system.slice/pmud.service") > 0

    # A setting that the next pmud would refuse must not end the recording.
    guest.run(f"sed -i 's/^#keep-rollups.*/keep-rollups = 6m/' {CONFIG}")
    assert "keep-rollups" in dpkg(guest, "--install /pmud.deb")
    assert status(guest)["pid"] == after["pid"]


def test_an_upgrade_replaces_an_unedited_configuration_and_starts_nothing_that_was_stopped(released):
    guest = released
    history = record_history(guest)
    guest.run(f"chmod 640 {CONFIG}; systemctl stop pmud.service pmud.socket")
    dpkg(guest, "--install /pmud.deb")
    assert (states(guest, "is-enabled"), states(guest, "is-active")) == (["enabled"] * 2, ["inactive"] * 2)
    assert guest.run(f"stat -c %a {CONFIG}; cat {CONFIG}") == "640\n" + SHIPPED_CONFIG.read_text().strip()

    guest.run("systemctl start pmud")
    assert ":pmud" in guest.run("pmuctl live system --by command --count 2 --json")
    assert guest.run(HISTORY) == history

    guest.run("systemctl disable --now pmud.service pmud.socket")
    dpkg(guest, "--install /pmud.deb")
    assert (states(guest, "is-enabled"), states(guest, "is-active")) == (["disabled"] * 2, ["inactive"] * 2)
