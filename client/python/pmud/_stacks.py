"""Call stacks of threads and of waiting asyncio tasks, cut down to the user's own code."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any, NamedTuple

MAX_STACK_DEPTH = 1024
EVENT_LOOP_MODULE = "asyncio.base_events"

_PACKAGE = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

# Function, file, line and module. A plain tuple is several times cheaper to make than a named one.
Line = tuple[str, str, int, str]


class Stack(NamedTuple):
    lines: tuple[Line, ...]  # Outermost first.
    own: bool  # Otherwise a library runs by itself, and these are its lines.


# The code, line and module's name of each frame in turn, innermost first. It is quick to make, and unlike the frames
# it stays as it is and keeps none of the program's objects alive.
RawStack = list[Any]


def _line_before(frame: FrameType) -> int:
    """The jump that closes a loop may have no line. It then belongs to the code before it."""
    earlier = [line for start, _, line in frame.f_code.co_lines() if line and start <= frame.f_lasti]
    return earlier[-1] if earlier else frame.f_code.co_firstlineno


def raw_stack_of(frame: FrameType | None) -> RawStack:
    raw_stack: RawStack = []
    while frame:
        raw_stack += frame.f_code, frame.f_lineno or _line_before(frame), frame.f_globals.get("__name__", "")
        frame = frame.f_back
    return raw_stack


class Stacks:
    """`package` is the user's own even if it is installed among the libraries."""

    def __init__(self, package: str | None) -> None:
        self._package = package
        self._own_files: dict[str, bool] = {}

    def _judge(self, file: str, module: str) -> bool:
        if file.startswith(("<frozen ", _PACKAGE)):
            return False
        if file.startswith("<"):  # Typed in, or made by the likes of dataclasses.
            return not hasattr(sys.modules.get("__main__"), "__file__")
        if module == "__main__" or module.partition(".")[0] == self._package:
            return True
        return not (file.startswith(_STANDARD_LIBRARY) or "/site-packages/" in file or "/dist-packages/" in file)

    def of(self, raw_stack: RawStack) -> Stack:
        own: list[Line] = []
        others: list[Line] = []
        parts = reversed(raw_stack)
        for module, number, code in zip(parts, parts, parts):
            file, module = code.co_filename, str(module)
            if file not in self._own_files:
                self._own_files[file] = self._judge(file, module)
            line = getattr(code, "co_qualname", code.co_name), file, number, module
            (own if self._own_files[file] else others).append(line)
        if not own and any(file.startswith(_PACKAGE) for _, file, _, _ in others):
            return Stack((), False)
        return Stack(tuple((own or others)[-MAX_STACK_DEPTH:]), bool(own))


def _awaiting(coroutine: Any) -> RawStack:
    raw_stack: RawStack = []
    while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
        raw_stack = raw_stack_of(frame) + raw_stack  # A suspended frame has no caller.
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)
    return raw_stack


def event_loop(frame: FrameType | None) -> Any:
    """The one that this thread runs, or None."""
    if EVENT_LOOP_MODULE not in sys.modules:
        return None
    while frame:
        if frame.f_code.co_name == "run_forever" and frame.f_globals.get("__name__") == EVENT_LOOP_MODULE:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def waiting_tasks(loop: Any) -> list[RawStack]:
    coroutines = [task.get_coro() for task in sys.modules["asyncio"].all_tasks(loop)]
    return [_awaiting(coroutine) for coroutine in coroutines if not getattr(coroutine, "cr_running", False)]
