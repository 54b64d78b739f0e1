"""A store whose export takes nearly the most memory that one query may have."""

from pathlib import Path

from support.recording import Recording, column

CGROUPS = 55000
EVENTS = 20
TICKS = 2


def write_wide_store(build: Path, db: Path) -> Path:
    recording = Recording([column(f"event{number}") for number in range(EVENTS)])
    cgroups = [recording.add("cgroup", f"/slice/service-{number}") for number in range(CGROUPS)]
    for _ in range(TICKS):
        recording.tick({cgroup: {"event0": 1} for cgroup in cgroups})
    recording.write(build, db)
    return db
