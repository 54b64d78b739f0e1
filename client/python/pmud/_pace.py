"""When samples are taken. While one thread interprets and the others sleep, a quick sample reads just that thread.

The program stands still during a sample, and code that runs once in 10 ms finds every cache cold. Each call and each
attribute then costs microseconds, so quick samples are one loop on local names, and are accounted for later.
"""

from __future__ import annotations

import itertools
import resource
import sys
import threading
import time
from typing import NamedTuple

from ._stacks import EVENT_LOOP_MODULE, RawStack, raw_stack_of

GOLDEN_RATIO = 0.6180339887
LATE_NS = 400_000  # The interpreter hands the GIL over sooner than this.
SAMPLE_BUDGET_NS = 125_000  # Samples that take longer, as with many threads or tasks, become rarer in proportion.
MAX_SLEEPERS, MAX_FRAMES = 32, 100  # Beyond these a quick sample is not cheap.


class SteadyState(NamedTuple):
    """What must stay as it is for quick samples to be enough."""

    ident: int  # Of the thread that interprets.
    clock: int
    cpu_ns: int
    sleepers: list[tuple[int, int]]  # Their CPU clocks, and what those read.
    thread_count: int


# When it was taken, what the thread's CPU clock read, and where the thread was.
QuickSample = tuple[int, int, RawStack]


class GilHandover(NamedTuple):
    """When this thread got the GIL for a full sample."""

    now_ns: int
    in_time_ns: int  # How long after the sample before it an interpreter would have handed the GIL over.
    switch_ns: int  # How long it waited each time before it asked.
    gil_waits: int


class Pace:
    def __init__(self, period_ns: int, tasks: bool) -> None:
        # Uneven intervals keep the samples from falling in step with the program.
        self._intervals = itertools.cycle([period_ns * (0.5 + turn * GOLDEN_RATIO % 1) for turn in range(233)])
        self._tasks = tasks
        self._last_ns, self._blockings, self._cost_ns = time.monotonic_ns(), 0, 0.0
        self._going = threading.Lock()
        self._going.acquire()

    def stop(self) -> None:
        self._going.release()

    def spent(self, cost_ns: int, samples: int) -> None:
        """The pace changes slowly. If it followed what the program does, it would favour some of that."""
        self._cost_ns += (cost_ns / samples - self._cost_ns) * (1 - (31 / 32) ** samples)

    def wait(self, steady: SteadyState | None, until_ns: int, quick_samples: list[QuickSample]) -> GilHandover | None:
        """Returns when a full sample is due, or None once stopped. While the steady state lasts, but not beyond
        `until_ns`, it adds quick samples instead."""
        monotonic, read, current_frames = time.monotonic_ns, time.clock_gettime_ns, sys._current_frames
        usage, own, stopped_within, tasks = resource.getrusage, resource.RUSAGE_THREAD, self._going.acquire, self._tasks
        stretch, switch_ns = max(self._cost_ns / SAMPLE_BUDGET_NS, 1), sys.getswitchinterval() * 1e9
        ident, clock, cpu_ns, sleepers, thread_count = steady or (0, 0, 0, [], 0)
        last_ns, blockings = self._last_ns, self._blockings
        # The last sample may have lost the GIL, and even been kept from it for a whole interval.
        passed_ns, earlier_waits = monotonic() - last_ns, usage(own).ru_nvcsw - blockings if steady else 0

        for interval_ns in self._intervals:
            interval_ns *= stretch
            sleeps = interval_ns > passed_ns
            if stopped_within(True, (interval_ns - passed_ns) / 1e9 if sleeps else 0):
                return None
            now_ns, before, blockings = monotonic(), blockings, usage(own).ru_nvcsw
            gil_waits = blockings - before - sleeps
            if not steady or gil_waits <= earlier_waits or now_ns > until_ns:
                break
            try:
                used_ns = read(clock) - cpu_ns
                if sleepers and any(read(sleeper) != slept_at for sleeper, slept_at in sleepers):
                    break
            except OSError:  # A thread has ended.
                break
            if not (now_ns - last_ns) * 0.75 < used_ns < interval_ns + switch_ns + LATE_NS:
                break
            frames = current_frames()
            raw_stack = raw_stack_of(frames.get(ident)) if len(frames) == thread_count else None
            del frames  # This frame is among them, and would keep the program's objects alive.
            if not raw_stack or len(raw_stack) > 3 * MAX_FRAMES or (tasks and EVENT_LOOP_MODULE in raw_stack):
                break
            last_ns, cpu_ns, passed_ns, earlier_waits = now_ns, cpu_ns + used_ns, 0, 0
            quick_samples.append((now_ns, cpu_ns, raw_stack))

        self._last_ns, self._blockings = now_ns, blockings
        return GilHandover(now_ns, round(interval_ns + switch_ns), round(switch_ns), gil_waits)
