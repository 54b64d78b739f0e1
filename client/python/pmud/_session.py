"""Sessions, their phases and their marks."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Union

from ._connection import Connection, Json, reading
from ._rows import Process, Row, TimelineEntry, entry_of, process_of, rows_of

Names = Union[str, Iterable[str], None]
Socket = Union[str, "os.PathLike[str]", None]

_entered: list[Session] = []


def _list(names: Names) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _time(time: str | datetime | None) -> str | None:
    return f"@{time.timestamp():.6f}" if isinstance(time, datetime) else time


def _nanoseconds(seconds: float | None) -> int | None:
    if isinstance(seconds, str):
        raise TypeError(f"give a number of seconds, not {seconds!r}")
    return None if seconds is None else round(seconds * 1e9)


def _step(step: str | float | None) -> str | None:
    return step if step is None or isinstance(step, str) else f"{step:.9f}s"


def _select(since: str | datetime | None, until: str | datetime | None, by: str | None, events: Names, metrics: Names,
            cgroups: Names) -> Json:
    return {"since": _time(since), "until": _time(until), "by": by, "events": _list(events), "metrics": _list(metrics),
            "cgroups": _list(cgroups)}


def _cpu_list(cpus: str | Iterable[int] | None) -> str | None:
    return cpus if cpus is None or isinstance(cpus, str) else ",".join(map(str, cpus))


class Session:
    """A session of pmud's. As a context manager it stops at the end of the block; its rows stay."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.name = name
        self._connection = connection
        self._phase: str | None = None

    def __enter__(self) -> Session:
        _entered.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.remove(self)
        self.stop()

    def __del__(self) -> None:
        self._connection.close()

    def stop(self) -> None:
        """Takes a last reading, and returns once it is stored."""
        self._connection.call("Stop", session=self.name)

    def mark(self, text: str) -> None:
        """Puts a note on the timeline."""
        self._connection.call("AddMark", session=self.name, text=text)

    def set_phase(self, label: str | None) -> None:
        """Takes a reading, and labels the time from here on."""
        self._connection.call("SetPhase", session=self.name, label=label)
        self._phase = label

    @contextlib.contextmanager
    def phase(self, label: str) -> Iterator[None]:
        """Labels a block. Phases do not nest: an inner one interrupts the outer one."""
        outer = self._phase
        self.set_phase(label)
        try:
            yield
        finally:
            self.set_phase(outer)

    def rows(self, *, by: str | None = None, step: str | float | None = None, since: str | datetime | None = None,
             until: str | datetime | None = None, events: Names = None, metrics: Names = None,
             cgroups: Names = None, sort: str | None = None, top: int | None = None) -> list[Row]:
        """What `pmuctl export csv` gives for the options of these names.

        `step` may also be a number of seconds. Local times in text are in pmud's zone. What pmuctl would note, such as
        that only rollups are left, gives a warning.
        """
        select = _select(since, until, by, events, metrics, cgroups) | {"step": _step(step), "sort": sort, "top": top}
        rows: list[Row] = []
        notes: list[str] = []
        with reading():
            for reply in self._connection.stream("Query", {"session": self.name, "select": select}):
                rows += rows_of(reply)
                notes += reply["notes"]
        for note in notes:
            warnings.warn(f"pmud: {note}", RuntimeWarning, stacklevel=2)
        return rows

    def processes(self, *, since: str | datetime | None = None, until: str | datetime | None = None,
                  cgroups: Names = None, pids: Iterable[int] | None = None) -> list[Process]:
        """What `pmuctl processes` lists. `target` is that of the rows by process."""
        parameters = {"session": self.name, "select": _select(since, until, None, None, None, cgroups),
                      "pids": None if pids is None else list(pids)}
        with reading():
            replies = self._connection.stream("ListProcesses", parameters)
            found = [process_of(process) for reply in replies for process in reply["processes"]]
            notes = [note for reply in replies for note in reply.get("notes") or []]
        for note in notes:
            warnings.warn(f"pmud: {note}", RuntimeWarning, stacklevel=2)
        return found

    def timeline(self, *, since: datetime | None = None, until: datetime | None = None,
                 kinds: Names = None) -> list[TimelineEntry]:
        """The marks and OOM kills, oldest first."""
        since_ns, until_ns = (round(time.timestamp() * 1e6) * 1000 if time else None for time in (since, until))
        parameters = {"session": self.name, "since_ns": since_ns, "until_ns": until_ns, "kinds": _list(kinds)}
        with reading():
            return [entry_of(entry) for reply in self._connection.stream("Timeline", parameters)
                    for entry in reply["entries"]]


def start(name: str | None, spec: Json, socket: Socket = None) -> tuple[Session, list[str]]:
    """A new session, and notes on what it cannot measure."""
    started = Session(Connection(socket), name or "")
    reply = started._connection.call("Start", name=name, spec=spec)
    with reading():
        started.name = reply["session"]["name"]
        return started, list(reply["session"]["notes"])


def session(name: str | None = None, *, events: Names = None, metrics: Names = None, interval: float | None = None,
            pids: Iterable[int] | None = None, cgroups: Names = None, cpus: str | Iterable[int] | None = None,
            system: bool = False, processes: bool = False, strict: bool = False, socket: Socket = None) -> Session:
    """Starts counting: this process, with its threads and later children, unless a target is given.

    `interval` is in seconds. What cannot be measured gives a warning, or with `strict` an Error.
    """
    if pids is None and not (cgroups or cpus or system or processes):
        pids = [os.getpid()]
    spec = {"events": _list(events), "metrics": _list(metrics), "interval_ns": _nanoseconds(interval),
            "pids": None if pids is None else list(pids), "cgroups": _list(cgroups), "cpus": _cpu_list(cpus),
            "system": system, "processes": processes or None, "strict": strict}
    started, notes = start(name, spec, socket)
    for note in notes:
        warnings.warn(f"pmud: {note}", RuntimeWarning, stacklevel=2)
    return started


def attach(name: str | None = None, *, running: bool = False, since: str | datetime | None = None,
           until: str | datetime | None = None, by: str | None = None, events: Names = None, metrics: Names = None,
           cgroups: Names = None, socket: Socket = None) -> Session:
    """A session that exists: the named one, else that of the enclosing `pmuctl run`, else the caller's latest.

    If the latest lacks what the other arguments ask for, it is one that has it, as for `pmuctl query`.
    """
    found = Session(Connection(socket), name or "")
    reply = found._connection.call("Show", session=name or os.environ.get("PMUD_SESSION"), running=running,
                                   select=_select(since, until, by, events, metrics, cgroups))
    with reading():
        found.name = reply["session"]["name"]
    return found


@functools.cache
def _of_command() -> Session | None:
    name = os.environ.get("PMUD_SESSION")
    return Session(Connection(), name) if name else None


def enclosing() -> Session | None:
    """That of the innermost `with` block or profile, else that of `pmuctl run`."""
    return _entered[-1] if _entered else _of_command()


def phase(label: str) -> contextlib.AbstractContextManager[None]:
    """Labels a block in the enclosing session, profile or `pmuctl run`. Outside those it does nothing."""
    found = enclosing()
    return found.phase(label) if found else contextlib.nullcontext()


def mark(text: str) -> None:
    """Puts a note on the timeline of the enclosing session, profile or `pmuctl run`. Outside those it does nothing."""
    if found := enclosing():
        found.mark(text)
