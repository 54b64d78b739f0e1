"""The replies of Query, ListProcesses and Timeline, as rows."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import Optional, TypedDict

from ._connection import Json

QUALITIES = {"e": "exact", "s": "scaled", "p": "partial", "u": "unknown", "n": "unsupported"}
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class Row(TypedDict):
    """One value, with the columns of `pmuctl export csv`. `value` is None where it was not measured."""

    time: datetime
    seconds: float
    scope: str
    target: str
    name: str
    value: Optional[float]
    unit: str
    coverage: float
    quality: str


class Process(TypedDict):
    """One process under one name in one cgroup. What is not known is None."""

    target: str
    cgroup: str
    command: str
    pid: int
    parent: Optional[int]
    uid: Optional[int]
    executable: Optional[str]
    started: Optional[datetime]
    ended: Optional[datetime]
    exit_status: Optional[int]
    signal: Optional[int]
    oom_killed: bool
    command_line: Optional[str]


class TimelineEntry(TypedDict):
    """`kind` is mark or oom_kill. An OOM kill's details have its cgroup, command, pid and uid."""

    time: datetime
    kind: str
    text: str
    details: Json


def _datetime(time_ns: int) -> datetime:
    return EPOCH + timedelta(microseconds=time_ns // 1000)


def process_of(given: Json) -> Process:
    started, ended = (_datetime(given[key]) if given.get(key) else None for key in ("started_ns", "ended_ns"))
    return Process(target=given["target"], cgroup=given["cgroup"], command=given["command"], pid=given["pid"],
                   parent=given.get("parent"), uid=given.get("uid"), executable=given.get("executable"),
                   started=started, ended=ended, exit_status=given.get("exit_status"), signal=given.get("signal"),
                   oom_killed=bool(given.get("oom_killed")), command_line=given.get("command_line"))


def entry_of(given: Json) -> TimelineEntry:
    return TimelineEntry(time=_datetime(given["time_ns"]), kind=given["kind"], text=given["text"],
                         details=given.get("details") or {})


def rows_of(reply: Json) -> Iterator[Row]:
    for record, (time_ns, length_ns, index) in enumerate(zip(reply["time_ns"], reply["length_ns"], reply["target"])):
        time, target = _datetime(time_ns), reply["targets"][index]
        for column in reply["columns"]:
            quality, value = QUALITIES.get(column["quality"][record]), column["values"][record]
            if quality:
                coverage = column["coverage"][record] if column.get("coverage") else value is not None
                yield Row(time=time, seconds=length_ns / 1e9, scope=target["scope"], target=target["name"],
                          name=column["name"], value=value, unit=column["unit"], coverage=float(coverage),
                          quality=quality)
