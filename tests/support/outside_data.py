"""Other people's data that the tests check pmud against. None of it is kept in the source tree."""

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


def unpack_real_broadwell(into: Path) -> Path:
    """The sysfs tree of a two-socket Xeon E5-2630 v4, from the tests of Performance Co-Pilot."""
    if not MACHINES.exists():
        pytest.skip(f"it needs a real server's sysfs, from {MACHINES}, which is not part of the project")
    subprocess.run(["tar", "--extract", "--file", MACHINES, "--directory", into, "broadwell-2s"], check=True)
    return into / "broadwell-2s"
