"""Divides each thread's time since the last sample between the interpreter, native code and waiting.

Lengths come from the threads' own CPU clocks. A sample only decides the line and the column that they go to.
"""

from __future__ import annotations

import collections
import sys
import threading
import time
from dataclasses import dataclass
from types import FrameType
from typing import NamedTuple

from ._pace import LATE_NS, MAX_FRAMES, MAX_SLEEPERS, QuickSample, GilHandover, SteadyState
from ._stacks import Stack, Stacks, event_loop, raw_stack_of, waiting_tasks
from ._threads import State, SwitchInterval, blockings, cpu_clock, cpu_ns, is_on_cpu, queued_ns, state_of

INTERPRETER, NATIVE, WAITING = "i", "n", "w"

MANY_WAITS = 16
RECENT_NS = 250_000_000
NOWHERE = Stack((), False)


class Sample(NamedTuple):
    tid: int
    thread_name: str
    stack: Stack
    category: str
    weight_ns: int
    since_ns: int
    length_ns: int


@dataclass
class _Thread:
    tid: int
    name: str
    total_cpu_ns: int = 0
    ident: int = 0
    blockings: int = 0
    unbroken: int = 0  # For how many samples it has been in one call without sleeping.
    # At this sample:
    cpu_ns: int = 0
    state: State = State.BLOCKED
    stack: Stack = NOWHERE
    depth: int = 0
    instruction: int = -1
    # When it was last seen at work:
    worked_ns: int = 0
    worked_in: Stack = NOWHERE
    worked_as: str = NATIVE
    interpreted_in: Stack = NOWHERE  # Where it was last seen to need the GIL.

    def calls_without_gil(self) -> bool:
        """It has not slept, so it has not handed the GIL over, unless it lost its CPU just as it did."""
        return self.unbroken > 0 and self.stack != self.interpreted_in

    def continues_native_call(self) -> bool:
        return self.calls_without_gil() and self.unbroken > 1 and self.worked_as == NATIVE


class Sampler:
    def __init__(self, stacks: Stacks, tasks: bool) -> None:
        self._stacks, self._tasks = stacks, tasks
        self._threads = {tid: _Thread(tid, thread.name, cpu_ns(tid) or 0)
                         for thread in threading.enumerate() if (tid := thread.native_id)}
        self._since_ns = self._now_ns = time.monotonic_ns()
        self._in_time_ns = self._switch_ns = self._gil_waits = self._queued_ns = self._queue_read_ns = 0
        self._samples: list[Sample] = []
        # Quick samples in a row, with their thread and the time and CPU time before them.
        self._quick_runs: list[tuple[_Thread, int, int, list[QuickSample]]] = []
        self._lone: _Thread | None = None
        self._frame_count = 0
        self.switch_interval = SwitchInterval()
        self.switch_interval.shorten(True)

    def take(self) -> list[Sample]:
        """What has been found since the last call."""
        samples, self._samples = self._samples, []
        for thread, since_ns, before_ns, quick_samples in self._quick_runs:
            for now_ns, total_ns, raw_stack in quick_samples:
                if (stack := self._stacks.of(raw_stack)).lines:
                    samples.append(Sample(thread.tid, thread.name, stack, INTERPRETER, total_ns - before_ns, since_ns,
                                          now_ns - since_ns))
                since_ns, before_ns = now_ns, total_ns
        self._quick_runs.clear()
        return samples

    def steady_state(self) -> SteadyState | None:
        """None unless the last sample found one thread interpreting, and all others asleep."""
        lone = self._lone
        if not lone or lone.depth > MAX_FRAMES or len(self._threads) > 1 + MAX_SLEEPERS:
            return None
        sleepers = [(cpu_clock(tid), other.total_cpu_ns) for tid, other in self._threads.items() if other is not lone]
        return SteadyState(lone.ident, cpu_clock(lone.tid), lone.total_cpu_ns, sleepers, self._frame_count)

    def charge_quick_samples(self, quick_samples: list[QuickSample]) -> None:
        """Leaves their stacks to take(), since the full sample that follows must find the threads where they are."""
        lone = self._lone
        if not lone or not quick_samples:
            return
        self._quick_runs.append((lone, self._now_ns, lone.total_cpu_ns, quick_samples))
        self._since_ns = self._now_ns
        self._now_ns, lone.total_cpu_ns, raw_stack = quick_samples[-1]
        lone.stack = lone.interpreted_in = self._stacks.of(raw_stack)
        self._charge_work(lone, INTERPRETER, 0)
        for other in self._threads.values():
            if other is not lone:
                self._add(other, other.stack, WAITING, self._now_ns - self._since_ns)

    def sample(self, handover: GilHandover) -> None:
        self._since_ns = self._now_ns
        self._now_ns, self._in_time_ns, self._switch_ns, self._gil_waits = handover
        self.switch_interval.shorten(False)  # Or a long sample would lose the GIL again and again.
        frames = self._read_threads()
        if self._gil_waits > 0:
            self._find_holder()

        interpreting = [thread for thread in self._threads.values() if thread.state == State.INTERPRETING]
        interpreting_ns = sum(thread.cpu_ns for thread in interpreting)
        awake = sum(thread.state != State.BLOCKED for thread in self._threads.values())
        self._lone = interpreting[0] if awake == len(interpreting) == 1 else None
        for thread in self._threads.values():
            tasks_wait = self._tasks and self._charge_tasks(thread, frames[thread.tid])
            if thread.state == State.INTERPRETING:
                self._charge_interpreting(thread, others_ns=interpreting_ns - thread.cpu_ns)
            elif thread.state == State.RUNNABLE and (thread.calls_without_gil() or is_on_cpu(thread.tid)):
                self._charge_work(thread, NATIVE, thread.cpu_ns)
            else:
                self._charge_inactive(thread, tasks_wait)
        if self._now_ns - self._queue_read_ns > RECENT_NS:
            self._queued_lately_ns()
        # Threads that compete for the GIL would be slowed by changing places more often.
        self.switch_interval.shorten(len(interpreting) <= 1)

    def _read_threads(self) -> dict[int, FrameType]:
        # Clocks first: a thread that gets the GIL in between then counts as having run, and is read again.
        clocks = [(found, tid, cpu_ns(tid)) for found in threading.enumerate() if (tid := found.native_id)]
        by_ident = sys._current_frames()
        self._frame_count = len(by_ident)
        del by_ident[threading.get_ident()]  # This frame would hold itself, and so keep the program's objects alive.
        known, self._threads, frames = self._threads, {}, {}
        for found, tid, total_ns in clocks:
            if total_ns is None or not (frame := by_ident.get(found.ident or 0)):
                continue
            thread = self._threads[tid] = known.get(tid) or _Thread(tid, found.name)
            thread.ident = found.ident or 0
            thread.cpu_ns, thread.total_cpu_ns = max(total_ns - thread.total_cpu_ns, 0), total_ns
            if thread.cpu_ns or thread.stack is NOWHERE:
                self._update(thread, frame)
            frames[tid] = frame
        return frames

    def _update(self, thread: _Thread, frame: FrameType) -> None:
        thread.state, raw_stack = state_of(thread.tid, frame), raw_stack_of(frame)
        thread.depth, stack = len(raw_stack) // 3, self._stacks.of(raw_stack)
        count = blockings(thread.tid) if thread.state == State.RUNNABLE else thread.blockings
        unbroken = thread.state == State.RUNNABLE and count == thread.blockings
        same_call = (stack, frame.f_lasti) == (thread.stack, thread.instruction)
        thread.unbroken = (thread.unbroken + 1 if same_call else 1) if unbroken else 0
        thread.stack, thread.instruction, thread.blockings = stack, frame.f_lasti, count
        if thread.state == State.INTERPRETING:
            thread.interpreted_in = stack

    def _find_holder(self) -> None:
        """The thread that has just handed the GIL over may not have got as far as waiting for it."""
        active = [thread for thread in self._threads.values() if thread.cpu_ns]
        if any(thread.state == State.INTERPRETING for thread in active):
            return
        runnable = [thread for thread in active if thread.state == State.RUNNABLE]
        # One that has blocked may have given it up by itself.
        candidates = [thread for thread in runnable if not thread.calls_without_gil() or len(runnable) == len(active)]
        candidates = [thread for thread in candidates if not thread.continues_native_call()]
        if candidates:
            holder = min(candidates, key=lambda one: (one.calls_without_gil(), one.unbroken, is_on_cpu(one.tid)))
            holder.state = State.INTERPRETING

    def _add(self, thread: _Thread, stack: Stack, category: str, weight_ns: int, at_start: bool = False) -> None:
        """The time lies at the start or at the end of the interval."""
        if weight_ns <= 0 or not stack.lines or (category == WAITING and not stack.own):
            return
        length_ns = min(weight_ns, self._now_ns - self._since_ns)
        since_ns = self._since_ns if at_start else self._now_ns - length_ns
        self._samples.append(Sample(thread.tid, thread.name, stack, category, weight_ns, since_ns, length_ns))

    def _charge_work(self, thread: _Thread, category: str, weight_ns: int) -> None:
        thread.worked_ns, thread.worked_in, thread.worked_as = self._now_ns, thread.stack, category
        self._add(thread, thread.stack, category, weight_ns)

    def _queued_lately_ns(self) -> int:
        """How long this thread has waited for a CPU since it last looked, which is too costly for every sample."""
        before_ns = self._queued_ns
        self._queued_ns, self._queue_read_ns = queued_ns(threading.get_native_id()), self._now_ns
        return self._queued_ns - before_ns

    def _kept_gil(self, overrun_ns: int) -> bool:
        """A thread that ran on after it was asked for the GIL was in native code that holds it."""
        if overrun_ns < LATE_NS or self._gil_waits > MANY_WAITS:
            return overrun_ns >= LATE_NS
        # Or this thread asked late, because it queued for a CPU or a hypervisor was slow to wake one. An interpreter
        # costs it two waits, and each further one is a request that went unanswered.
        unanswered_ns = (self._gil_waits - 2) * self._switch_ns
        return unanswered_ns > overrun_ns / 4 and overrun_ns - self._queued_lately_ns() > LATE_NS

    def _charge_interpreting(self, thread: _Thread, others_ns: int) -> None:
        if not self._kept_gil(thread.cpu_ns - others_ns - self._in_time_ns):
            self._charge_work(thread, INTERPRETER, thread.cpu_ns)
            return
        earlier_ns = 0
        if thread.worked_ns == self._since_ns and thread.worked_as == INTERPRETER:
            earlier_ns = self._in_time_ns // 2  # On average, the call began halfway.
            self._add(thread, thread.worked_in, INTERPRETER, earlier_ns, at_start=True)
        self._charge_work(thread, NATIVE, thread.cpu_ns - earlier_ns)

    def _charge_inactive(self, thread: _Thread, tasks_wait: bool) -> None:
        """What CPU time it used, it used before it came to this line."""
        if self._since_ns - thread.worked_ns < RECENT_NS:
            self._add(thread, thread.worked_in, thread.worked_as, thread.cpu_ns, at_start=True)
        else:
            self._add(thread, thread.stack, NATIVE, thread.cpu_ns, at_start=True)
        if thread.state == State.BLOCKED and not tasks_wait:  # An idle event loop waits on behalf of its tasks.
            self._add(thread, thread.stack, WAITING, self._now_ns - self._since_ns - thread.cpu_ns)

    def _charge_tasks(self, thread: _Thread, frame: FrameType) -> bool:
        """Returns whether the thread is in its event loop, and not in a task, while tasks of the user's wait."""
        if not (loop := event_loop(frame)):
            return False
        self._lone = None  # A quick sample does not see tasks.
        stacks = collections.Counter(map(self._stacks.of, waiting_tasks(loop)))
        for stack, count in stacks.items():
            self._add(thread, stack, WAITING, count * (self._now_ns - self._since_ns))
        return frame.f_globals.get("__name__") == "selectors" and any(stack.own for stack in stacks)
