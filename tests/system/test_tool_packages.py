"""What scripts/install-packages leaves on a developer's machine."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.services import BASE_SYSTEM, postinst_enables_a_service

DPKG_INFO = Path("/var/lib/dpkg/info")


def output(*command):
    return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})


def services_among(packages):
    """Of these and all that they bring to an empty machine. Only an installed package's postinst can be read; another
    is known by the dependency that debhelper gives it."""
    if not shutil.which("apt-get") or not output("apt-get", "indextargets", "Identifier: Packages"):
        pytest.skip("apt has no package lists here")
    plan = output("apt-get", "install", "--simulate", "--no-install-recommends", "-o", "Dir::State::status=/dev/null",
                  "-o", "Dir::Cache::pkgcache=", *packages)
    brought = set(re.findall(r"^Inst (\S+)", plan, re.MULTILINE))
    assert brought >= set(packages)
    found = {path.stem.partition(":")[0] for path in DPKG_INFO.glob("*.postinst") if postinst_enables_a_service(path)}
    installed = {path.stem.partition(":")[0] for path in DPKG_INFO.glob("*.list")}
    if brought - installed:
        records = output("apt-cache", "show", "--no-all-versions", *brought - installed).split("\n\n")
        found |= {record.split()[1] for record in records if re.search(r"Depends:.* init-system-helpers", record)}
    return found & brought - BASE_SYSTEM


def test_no_job_installs_a_service(source):
    jobs = re.search(r"usage:.* ([\w|]+)\.\.\.", (source / "scripts/install-packages").read_text())[1].split("|")
    packages = output(source / "scripts/install-packages", "--list", *jobs).split()
    assert {"gcc", "chromium", "hyperfine"} <= set(packages)
    # Prometheus is there to show that a service is noticed.
    assert services_among([*packages, "prometheus"]) == {"prometheus"}, "name the others in servers_for()"
