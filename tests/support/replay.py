"""pmud's own code for /metrics on made-up frames and a made-up clock, and Prometheus's engine on the pages."""

import json
import math
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from support.prometheus import Json, Series, parse

PRECISION = 1e-5
# Keeps round numbers away from the point at which they would round either way.
NUDGE = PRECISION / 97


def target(number: int, name: str, values: Mapping[str, int | None], label: str | None = None, *,
           kind: str = "cgroup", container_id: str | None = None) -> Json:
    """Values are of one interval, in pmud's own units, and None is unknown."""
    return {"id": number, "kind": kind, "name": name, "label": label, "values": values,
            "aliases": [container_id] if container_id else []}


class Replay:
    """Set `seconds` to move the clock."""

    def __init__(self, build: Path, session: str = "system", max_series: int = 50000, partial: bool = False) -> None:
        self.seconds = 0
        self.process = subprocess.Popen(
            [build / "tests/tools/replay_scrapes", session, str(max_series), "partial" if partial else "whole"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, **request: Any) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(request | {"seconds": self.seconds}).encode() + b"\n")
        self.process.stdin.flush()

    def frame(self, *targets: Json, coverage: float = 1, late_ticks: int = 0) -> None:
        self.send(targets=targets, coverage=round(coverage * 1e6), late_ticks=late_ticks)

    def page(self, origin: str | None = "server", connection: int = 0, close: bool = False) -> str:
        """Without an origin, it is the page of a client such as curl."""
        self.send(origin=origin, connection=connection, close=close)
        page = b""
        while not page.endswith(b"\0"):
            part = self.process.stdout.read1()
            assert part, "replay_scrapes has ended"
            page += part
        return page[:-1].decode()

    def scrape(self, origin: str | None = "server", connection: int = 0, close: bool = False) -> list[Series]:
        return parse(self.page(origin, connection, close))

    def end(self) -> None:
        self.process.communicate()
        assert self.process.returncode == 0


def selector(labels: Mapping[str, str]) -> str:
    return "{" + ",".join(f"{name}={json.dumps(text)}" for name, text in labels.items() if text) + "}"


def samples_by_series(pages: Sequence[str]) -> dict[str, list[str]]:
    """In promtool's notation. As Prometheus does, it marks a series stale in the first scrape that lacks it."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for number, page in enumerate(pages):
        for series, _, value in (line.rpartition(" ") for line in page.splitlines() if not line.startswith("#")):
            assert number not in found[series], f"{series} is twice in one page"
            found[series][number] = value
    return {series: [values.get(number, "stale" if number - 1 in values else "_") for number in range(len(pages))]
            for series, values in found.items()}


def expect(query: str, seconds: int, by: Sequence[str], truth: Mapping[tuple[str, ...], float]) -> list[Json]:
    """Tests for promtool: the query has these values, one for each set of the labels `by`, and no others."""
    def rounded(value: float) -> float:
        return math.floor((value + NUDGE) * (1 / PRECISION) + 0.5) / (1 / PRECISION)

    def test(expression: str, values: Iterable[float]) -> Json:
        return {"expr": expression, "eval_time": f"{seconds}s", "exp_samples": [
            {"labels": selector(dict(zip(by, key, strict=True))), "value": value} for key, value in zip(truth, values)]}

    grouped = f"by ({', '.join(by)}) (\n{query}\n)"
    return [test(f"round(sum {grouped} + {NUDGE}, {PRECISION})", map(rounded, truth.values())),
            test(f"count {grouped}", [1] * len(truth))]


def run_promtool(folder: Path, interval: int, samples: Mapping[str, Sequence[str]], tests: Sequence[Json],
                 rules: Sequence[Path] = ()) -> None:
    file = folder / "promtool.json"
    file.write_text(json.dumps({"rule_files": list(map(str, rules)), "tests": [{
        "interval": f"{interval}s", "promql_expr_test": tests,
        "input_series": [{"series": series, "values": " ".join(values)} for series, values in samples.items()]}]}))
    result = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
