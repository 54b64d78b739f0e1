"""Runs the sampler in a thread, and puts what it finds in a session."""

from __future__ import annotations

import _thread
import contextlib
import json
import os
import queue
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator

from . import _session
from ._connection import Error, Json
from ._pace import Pace, QuickSample
from ._sampler import Sample, Sampler
from ._stacks import Line, Stacks
from ._summary import Summary, printable

DEFAULT_HZ, MAX_HZ = 99, 1000
SEND_EVERY_NS = 2_000_000_000
MAX_CALL_BYTES = 1_000_000


def _encode(samples: list[Sample], period_ns: int) -> Json:
    frames: dict[Line, int] = {}
    stacks: dict[tuple[Line, ...], int] = {}
    threads: dict[tuple[int, str], int] = {}
    rows = []
    for sample in samples:
        stack = stacks.setdefault(sample.stack.lines, len(stacks))
        thread = threads.setdefault((sample.tid, sample.thread_name), len(threads))
        # A long native call is spread over its time, so that a part of it can be selected.
        pieces = min(max(round(sample.length_ns / period_ns), 1), 1000)
        rows += [(stack, thread, sample.category, sample.weight_ns // pieces,
                  sample.since_ns + sample.length_ns * (piece + 1) // pieces) for piece in range(pieces)]
    stack_column, thread_column, categories, weights, times = zip(*rows)
    return {
        "stacks": [[frames.setdefault(line, len(frames)) for line in lines] for lines in stacks],
        "frames": [{"kind": "python", "function": printable(function), "file": printable(file), "line": line,
                    "module": printable(module)} for function, file, line, module in frames],
        "threads": [{"pid": os.getpid(), "tid": tid, "command": printable(name)} for tid, name in threads],
        "samples": {"stack": stack_column, "thread": thread_column, "category": "".join(categories),
                    "weight": weights, "monotonic_ns": times},
    }


def _start_thread(work: Callable[[], None]) -> threading.Lock:
    """It is not among those that `threading` lists, and takes no signals. The lock is held until it ends."""
    running = threading.Lock()
    running.acquire()

    def run() -> None:
        try:
            work()
        finally:
            running.release()

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    _thread.start_new_thread(run, ())
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return running


class Profile:
    """A profile that is being taken. `session` is where it goes, or None if pmud could not start one."""

    current: Profile | None = None

    def __init__(self, name: str | None, frequency: int, tasks: bool, package: str | None = None) -> None:
        if not 1 <= frequency <= MAX_HZ:
            raise ValueError(f"the frequency must be from 1 to {MAX_HZ} Hz, not {frequency}")
        self._frequency, self._period_ns = frequency, 1_000_000_000 // frequency
        self._summary = Summary()
        self._batches: queue.SimpleQueue[list[Sample] | None] = queue.SimpleQueue()
        self._problem: str | None = None
        self._exit = contextlib.ExitStack()
        self.session = (None if name else _session.enclosing()) or self._start_session(name)
        self._sampler = Sampler(Stacks(package), tasks)
        self._pace = Pace(self._period_ns, tasks)
        Profile.current = self
        # Sending has its own thread, so that the end of a long native call is not missed meanwhile.
        self._threads = [_start_thread(self._take_samples), _start_thread(self._store_samples)]

    def _start_session(self, name: str | None) -> _session.Session | None:
        try:
            return self._exit.enter_context(_session.start(name, {"pids": [os.getpid()]})[0])
        except Error as error:
            if error.name == "io.pmud.BadUsage":
                raise
            self._problem = str(error)
            return None

    def _take_samples(self) -> None:
        send_ns = time.monotonic_ns() + SEND_EVERY_NS
        try:
            while True:
                quick_samples: list[QuickSample] = []
                handover = self._pace.wait(self._sampler.steady_state(), send_ns, quick_samples)
                before_ns = time.thread_time_ns()
                self._sampler.charge_quick_samples(quick_samples)
                if not handover:
                    return
                self._sampler.sample(handover)
                self._pace.spent(time.thread_time_ns() - before_ns, samples=1 + len(quick_samples))
                if handover.now_ns > send_ns:
                    self._batches.put(self._sampler.take())
                    send_ns = handover.now_ns + SEND_EVERY_NS
        finally:
            self._batches.put(self._sampler.take())
            self._batches.put(None)

    def _store_samples(self) -> None:
        for samples in iter(self._batches.get, None):
            self._summary.add(samples)
            try:
                if self.session and samples:
                    self._send(self.session, samples)
            except Error as error:
                self._problem = str(error)

    def _send(self, session: _session.Session, samples: list[Sample]) -> None:
        encoded = _encode(samples, self._period_ns)
        if len(samples) > 1 and len(json.dumps(encoded)) > MAX_CALL_BYTES:
            self._send(session, samples[:len(samples) // 2])
            self._send(session, samples[len(samples) // 2:])
        else:
            session._connection.call("AddProfile", session=session.name, frequency_hz=self._frequency, **encoded)

    def _finish(self) -> None:
        if Profile.current is not self:  # This is a forked child.
            return
        self._pace.stop()
        for running in self._threads:
            running.acquire()
        self._leave()
        try:
            self._exit.close()
        except Error as error:
            self._problem = self._problem or str(error)
        text = self._summary.text(self.session.name if self.session else None, self._problem)
        with contextlib.suppress(OSError, ValueError):  # The program may have closed it.
            if sys.__stderr__:
                print(text, file=sys.__stderr__, flush=True)

    def _leave(self) -> None:
        self._sampler.switch_interval.shorten(False)
        Profile.current = None


def _before_fork() -> None:
    if Profile.current and sys.version_info >= (3, 12) and threading.active_count() == 1:
        warnings.filterwarnings("ignore", r"This process .* is multi-threaded", DeprecationWarning)


def _in_forked_child() -> None:
    if Profile.current:
        Profile.current._leave()


os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)


@contextlib.contextmanager
def profile(name: str | None = None, *, frequency: int = DEFAULT_HZ, tasks: bool = True) -> Iterator[Profile]:
    """Profiles all threads during a block, and then prints a summary to standard error.

    The result goes to the enclosing `pmud.session()` or `pmuctl run`. With a name, or outside those, it goes to a new
    session. `tasks` says whether to show where asyncio tasks wait. Inside another profile, the block is part of that.
    """
    if Profile.current:
        yield Profile.current
        return
    started = Profile(name, frequency, tasks)
    try:
        yield started
    finally:
        started._finish()
