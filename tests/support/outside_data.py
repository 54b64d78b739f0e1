"""Other people's data that the tests check pmud against. None of it is kept in the source tree.

Downloads are kept under ${XDG_CACHE_HOME:-~/.cache}. Remove a folder there to take a newer version.

- pmud-event-tables/6.1 has the event tables of Debian's linux-source-6.1. Debian 12's perf has the same tables built
  in, so encodings can be compared with it.
- pmud-event-tables/6.12 has the event and metric tables of linux-source-6.12, to check the shipped metrics. The first
  test that needs either set downloads its package with apt, which needs no root, and skips if it cannot. The two are
  294 MB to download and 39 MB to keep, and take about 30 s of CPU time to unpack.
- pmud-peers has systemd's varlink client, to check the socket's protocol. scripts/install-peers takes it from
  conda-forge.
- pmud-kubernetes has kube-apiserver, etcd and kubectl, to check the manifests. It comes in the same way.
- pmud-seccomp has the default seccomp profile of CRI-O and Podman, to run the image under. It is downloaded like the
  tables, since its package would install a network stack.
- pmud-pythons has CPython 3.8 to 3.14, gevent and py-spy, to check Python profiles and the offsets of CPython's
  structures. scripts/install-pythons takes them from conda-forge.

Two more are used only if they are present:

- $PMUD_NEWER_TABLES names a pmu-events/arch tree with the tables of families that no package has.
- MACHINES has a real Broadwell server's sysfs, to check encodings and its units' masks and scales. It is Performance
  Co-Pilot's qa/linux/meminfo-root-008.tgz, which Debian 12 lacks, trimmed and with bus links added."""

import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.folders import CACHE, SOURCE

TABLES = CACHE / "pmud-event-tables"
MACHINES = SOURCE.parent / "shared/data/machines.tar.zst"


def fetch_event_tables(series: str) -> None:
    package = f"linux-source-{series}"
    with tempfile.TemporaryDirectory(dir=TABLES, prefix=".new-") as work:
        download = subprocess.run(["apt-get", "download", package], cwd=work, capture_output=True, text=True)
        if download.returncode != 0:
            pytest.skip(f"apt cannot download {package}, which has the vendors' tables: {download.stderr.strip()}")
        (deb,) = Path(work).glob("*.deb")
        subprocess.run([SOURCE / "scripts/fetch-event-tables", "--event-dir", f"{work}/tables", deb], check=True,
                       env=os.environ | {"XZ_OPT": "--threads=0"})
        os.rename(f"{work}/tables", TABLES / series)


def event_tables(series: str) -> Path:
    """The pmu-events tables of a Linux series such as "6.12", for --event-dir. The first call fetches them."""
    if (TABLES / series).exists():
        return TABLES / series
    try:
        TABLES.mkdir(parents=True, exist_ok=True)
        with open(TABLES / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (TABLES / series).exists():
                fetch_event_tables(series)
    except OSError as error:
        pytest.skip(f"cannot fetch the vendors' tables into {TABLES}: {error}")
    return TABLES / series


def seccomp_profile() -> Path:
    package, profile = "golang-github-containers-common", CACHE / "pmud-seccomp/seccomp.json"
    if profile.exists():
        return profile
    profile.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=profile.parent, prefix=".new-") as work:
        download = subprocess.run(["apt-get", "download", package], cwd=work, capture_output=True, text=True)
        if download.returncode != 0:
            pytest.skip(f"apt cannot download {package}, which has a seccomp profile: {download.stderr.strip()}")
        subprocess.run(["dpkg-deb", "--extract", *Path(work).glob("*.deb"), work], check=True)
        os.rename(f"{work}/usr/share/containers/seccomp.json", profile)
    return profile


def unpack_real_broadwell(into: Path) -> Path:
    """The sysfs tree of a two-socket Xeon E5-2630 v4, from the tests of Performance Co-Pilot."""
    if not MACHINES.exists():
        pytest.skip(f"it needs a real server's sysfs, from {MACHINES}, which is not part of the project")
    subprocess.run(["tar", "--extract", "--file", MACHINES, "--directory", into, "broadwell-2s"], check=True)
    return into / "broadwell-2s"
