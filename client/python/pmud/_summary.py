"""The hottest lines, for standard error."""

from __future__ import annotations

import collections
import os

from ._sampler import INTERPRETER, NATIVE, WAITING, Sample
from ._stacks import Line

BUSY_LINES, WAITING_LINES = 10, 5
MAX_NAME_CHARS = 1000


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:MAX_NAME_CHARS])


class Summary:
    def __init__(self) -> None:
        self._ns: dict[Line, collections.Counter[str]] = collections.defaultdict(collections.Counter)

    def add(self, samples: list[Sample]) -> None:
        for sample in samples:
            self._ns[sample.stack.lines[-1]][sample.category] += sample.weight_ns

    def _table(self) -> list[str]:
        busy = collections.Counter({line: ns[INTERPRETER] + ns[NATIVE] for line, ns in self._ns.items()})
        waiting = collections.Counter({line: ns[WAITING] for line, ns in self._ns.items()})
        total_ns = sum(busy.values()) or 1
        rows = ["   CPU  INTERPRETER    NATIVE   WAITING  LINE"]
        for line in dict((+busy).most_common(BUSY_LINES) + (+waiting).most_common(WAITING_LINES)):
            times = [f"{ns / 1e9:.3f}s" if (ns := self._ns[line][category]) else "-"
                     for category in (INTERPRETER, NATIVE, WAITING)]
            function, file, number, _ = line
            place = printable(f"{os.path.basename(file)}:{number} {function}")
            rows.append(f"{busy[line] / total_ns:6.1%}  {times[0]:>11}  {times[1]:>8}  {times[2]:>8}  {place}")
        return rows

    def text(self, session: str | None, problem: str | None) -> str:
        rows = self._table() if self._ns else ["pmud: the code ended before the first sample"]
        if problem:
            rows.append(f"pmud: the profile is not stored{' in full' if session else ''}: {problem}")
        elif self._ns:
            rows.append(f"pmud: see 'pmuctl profile {session} --lines' or 'pmuctl export flamegraph {session}'")
        return "\n".join(rows)
