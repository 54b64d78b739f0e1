"""pmud.profile(). A pmuctl reads the stacks from outside, so the program has no thread or descriptor for it."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator

from . import _private, _session
from ._connection import INVALID_PARAMETER, Connection, Error, Json, connect

DEFAULT_HZ, MAX_HZ = 99, 1000
PR_SET_PTRACER = 0x59616D61


def check_frequency(frequency: int) -> None:
    if not 1 <= frequency <= MAX_HZ:
        raise ValueError(f"the frequency must be from 1 to {MAX_HZ} Hz, not {frequency}")


def profiler_command(frequency: int, tasks: bool) -> list[str]:
    command = [_private.find_program("pmuctl"), "python-profile", f"--frequency={frequency}"]
    return command if tasks else [*command, "--no-async"]


def is_profiled_into(session: _session.Session | None) -> bool:
    """Whether `pmuctl record` or `python3 -m pmud` already puts this process's stacks there."""
    mark = os.environ.get("PMUD_PROFILER")
    return mark is not None and mark.partition(":")[2] == (session.name if session else "")


def _allow_reading_by(pid: int) -> None:
    """Where Yama is on, only a process's ancestors may read it, and one process that it names."""
    with contextlib.suppress(OSError, ImportError), open("/proc/sys/kernel/yama/ptrace_scope") as scope:
        if scope.read().strip() == "1":
            import ctypes
            ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)


def _read_to_end(connection: socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def _say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # The program may have closed it.
        if sys.__stderr__:
            print(text, end="", file=sys.__stderr__, flush=True)


class Profile:
    """A profile that is being taken. `session` is where it goes, or None if pmud could not start one."""

    current: Profile | None = None

    def __init__(self, session: _session.Session | None) -> None:
        self.session = session
        self._exit = contextlib.ExitStack()
        self._pid, self._profiler_pid = os.getpid(), 0
        self._address = ""

    def _start_profiler(self, frequency: int, tasks: bool) -> socket.socket:
        """client/pyprofiler/block.h says what passes between the two."""
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("")
            listener.listen()
            self._address = "@" + os.fsdecode(listener.getsockname()[1:])
            subprocess.run([*profiler_command(frequency, tasks), f"--block-of={self._pid}"], stdin=listener.fileno(),
                           stdout=subprocess.DEVNULL, pass_fds=_private.lifelines())
        return connect(self._address)

    def _choose_session(self, name: str | None) -> Json:
        own = not self.session
        try:
            self.session = self.session or self._exit.enter_context(_session.start(name, {"pids": [self._pid]})[0])
        except Error as error:
            if error.name in ("io.pmud.BadUsage", INVALID_PARAMETER):
                raise
            return {"unstored": str(error)}
        return {"socket": self.session._connection.path, "session": self.session.name, "own": own}

    def _start(self, name: str | None, frequency: int, tasks: bool) -> None:
        if not self.session:
            Connection().reach()
        try:
            # Before the session, which would otherwise count the profiler as a child.
            with self._start_profiler(frequency, tasks) as connection:
                self._profiler_pid = int(connection.recv(64) or 0)
                _allow_reading_by(self._profiler_pid)
                connection.sendall(json.dumps(self._choose_session(name)).encode() + b"\0")
                _read_to_end(connection)
        except OSError as error:
            self._address = ""
            _say(f"pmud: the block is not profiled, as pmuctl cannot be started: {error}\n")

    def _goes_on(self) -> bool:
        """A forked child may outlive the block."""
        return os.getpid() == self._pid or os.path.exists(f"/proc/{self._profiler_pid}")

    def _finish(self) -> None:
        if os.getpid() != self._pid:
            return
        # The profiler keeps a private pmud alive, so the connection stays open until the session has stopped.
        with contextlib.ExitStack() as last:
            try:
                if self._address:
                    _say(_read_to_end(last.enter_context(connect(self._address))).decode(errors="replace"))
                    _allow_reading_by(0)
            except OSError as error:
                _say(f"pmud: the profile is not complete, as its pmuctl has gone: {error}\n")
            try:
                self._exit.close()
            except Error as error:
                _say(f"pmud: {error}\n")


def _in_forked_child() -> None:
    if Profile.current and Profile.current._address:
        _allow_reading_by(Profile.current._profiler_pid)


os.register_at_fork(after_in_child=_in_forked_child)


@contextlib.contextmanager
def profile(name: str | None = None, *, frequency: int = DEFAULT_HZ, tasks: bool = True) -> Iterator[Profile]:
    """Profiles all threads and child processes during a block, and then prints a summary to standard error.

    The result goes to the enclosing `pmud.session()` or `pmuctl run`. With a name, or outside those, it goes to a new
    session. `tasks` says whether to show where asyncio tasks wait. Inside another profile, the block is part of that.
    """
    check_frequency(frequency)
    started = Profile(None if name else _session.enclosing())
    outer = Profile.current if Profile.current and Profile.current._goes_on() else None
    if outer or (not name and is_profiled_into(started.session)):
        yield outer or started
        return
    started._start(name, frequency, tasks)
    Profile.current = started
    try:
        yield started
    finally:
        Profile.current = None
        started._finish()
