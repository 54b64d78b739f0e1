"""The README's commands in fresh roots of Debian, on a clone of the last commit and on the package that it builds.

PMUD_FRESH_ROOTS names a folder in which the clones' roots are kept for the next run.
PMUD_FRESH_TESTS has arguments for their scripts/test, which otherwise runs all its quick tests."""

import csv
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.daemon import total
from support.folders import SOURCE
from support.services import BASE_SYSTEM, postinst_enables_a_service

HERE = Path(__file__).resolve().parent
APT_INSTALL = "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends"


class Root:
    def __init__(self, codename, folder):
        self.codename, self.folder = codename, folder
        if not folder.exists():
            subprocess.run([HERE / "make-root", codename, folder], check=True)

    def run(self, script):
        result = subprocess.run([HERE / "enter-root", self.folder, script], stdin=subprocess.DEVNULL,
                                capture_output=True, text=True)
        print(result.stdout[-20000:], result.stderr[-20000:], sep="\n")
        assert result.returncode == 0, script
        # scripts/try builds without -Werror, and scripts/test then keeps that configuration.
        assert not re.findall(r"^\S+\.[ch]:\d+:\d+: warning: .*", result.stderr, re.MULTILINE)
        return result.stdout


@pytest.fixture(scope="module")
def scratch():
    if os.geteuid() != 0:
        pytest.skip("making a root needs root")
    # Not /tmp, which may be in memory.
    with tempfile.TemporaryDirectory(prefix="pmud-fresh-", dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def clone(request, scratch):
    """A root that has git, and a clone in /root/pmud."""
    if not (SOURCE / ".git").exists():
        pytest.skip("this source folder has no git history")
    root = Root(request.param, Path(os.environ.get("PMUD_FRESH_ROOTS", scratch)) / request.param)
    origin = root.folder / "srv/pmud.git"
    subprocess.run(["git", "init", "-q", "--bare", "--initial-branch=main", origin], check=True)
    subprocess.run(["git", "-C", SOURCE, "push", "-q", "--force", origin, "HEAD:refs/heads/main"], check=True)
    root.run(f"""
        command -v git || {{ {APT_INSTALL} git; }}
        [[ -d pmud ]] || git clone -q file:///srv/pmud.git
        cd pmud; git fetch -q; git reset -q --hard origin/main""")
    return root


def test_a_clone_shows_counters(clone):
    shown = clone.run("cd pmud; scripts/try")
    assert len(re.findall(r"^\d\d:\d\d:\d\d.* [1-9][\d.]*", shown, re.MULTILINE)) >= 5


def test_the_package_records_with_only_its_dependencies(clone, scratch):
    package = clone.run("cd pmud; scripts/build-package /tmp").strip()
    bare = Root(clone.codename, scratch / f"{clone.codename}-package")
    shutil.copy(clone.folder / package.lstrip("/"), bare.folder / "tmp/pmud.deb")
    bare.run(f"{APT_INSTALL} /tmp/pmud.deb; getent group pmud")

    # No systemd runs here, so this starts pmud as the unit would.
    recorded = bare.run("""
        mkdir /run/pmud
        pmud >&2 &
        trap "kill $!; wait" EXIT
        until [[ -S /run/pmud/pmud.sock ]]; do kill -0 $!; sleep 0.1; done
        pmuctl live system --count 2 >&2
        head -c 100M /dev/zero | md5sum >&2
        pmuctl live system --count 2 >&2
        pmuctl status >&2
        pmuctl export csv system --by command --step all""")
    rows = list(csv.DictReader(recorded.splitlines()))
    assert total([row for row in rows if row["target"].endswith(":md5sum")], "cpu-clock") > 0

    programs = re.findall(r"^Exec\w+=(\S+)", bare.run("cat /lib/systemd/system/pmud.service"), re.MULTILINE)
    assert programs and bare.run(f"ls {' '.join(programs)}")
    clone.run("""
        cd /tmp; mkdir -p linux/tools/perf/pmu-events/arch/x86; touch linux/tools/perf/pmu-events/arch/x86/mapfile.csv
        tar -cJf linux.tar.xz linux""")
    shutil.copy(clone.folder / "tmp/linux.tar.xz", bare.folder / "tmp")
    bare.run("pmud-fetch-event-tables /tmp/linux.tar.xz; test -f /var/lib/pmud/events/x86/mapfile.csv")


def test_the_tests_pass_and_leave_no_service(clone):
    assert re.search(r"\d+ passed", clone.run(f"cd pmud; scripts/test {os.environ.get('PMUD_FRESH_TESTS', '')}"))
    scripts = (clone.folder / "var/lib/dpkg/info").glob("*.postinst")
    assert {path.stem.partition(":")[0] for path in scripts if postinst_enables_a_service(path)} - BASE_SYSTEM == set()
