"""A second reading of the shipped metric files and of the vendors' formulas, which shares no code with pmud's."""

import configparser
import functools
import json
import math
import re
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

SHIPPED = Path(__file__).parents[2] / "etc/metrics"
TOKEN = re.compile(r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE]-?\d+)?(?![\w.]))|"
                   r"(?:source_count|has_event|strcmp_cpuid_str)\([^)]*\)|#?(?:[\w.:@?]|\\.)+")
FUNCTIONS = {"min": min, "max": max, "d_ratio": lambda a, b: a / b if b else 0}
TERMS = {"EventCode": "event", "UMask": "umask", "CounterMask": "cmask", "EdgeDetect": "edge", "Invert": "inv",
         "AnyThread": "any", "RdWrMask": "rdwrmask", "MSRValue": "config1"}
UNITS = {"cbox": "uncore_cbox", "dfpmc": "amd_df", "umcpmc": "amd_umc"}


def evaluate(formula: str, value_of: Callable[[str], float]) -> float:
    """MetricExpr is Python but for its names. `value_of` gets a name, a #literal or a whole function(name)."""
    def translate(match: re.Match[str]) -> str:
        word = match[0]
        if match["number"] or word in ("if", "else", *FUNCTIONS):
            return word
        return "value_of(%r)" % word.replace("@", "/").replace("\\", "")
    try:
        return float(eval(TOKEN.sub(translate, formula), FUNCTIONS | {"value_of": value_of}))
    except ZeroDivisionError:
        return math.nan


@functools.cache
def shipped_sections() -> list[tuple[list[str], dict[str, str]]]:
    sections = []
    for path in sorted(SHIPPED.glob("*.conf")):
        # A heading may come twice, so each is numbered.
        text = re.sub(r"(?m)^\[", lambda match: f"[{match.start()} ", path.read_text())
        parser = configparser.ConfigParser(delimiters=["="], interpolation=None)
        parser.read_string(text)
        sections += [(heading.split()[1:], dict(parser[heading])) for heading in parser.sections()]
    return sections


def shipped_families() -> dict[str, dict[str, str]]:
    return {heading[1]: keys for heading, keys in shipped_sections() if heading[0] == "family"}


def family_of(cpuid: str) -> str | None:
    key = "-".join(cpuid.split("-")[:3])
    found = [name for name, keys in shipped_families().items()
             if any(fnmatch(key, pattern) for pattern in keys["cpuid"].split())]
    return found[-1] if found else None


def shipped_meanings(family: str) -> dict[str, tuple[str, str]]:
    """The kind of section and the text that hold for each name in this family."""
    meanings = {heading[1]: ("formulas", keys.get("expression", "")) for heading, keys in shipped_sections()
                if heading[0] == "metric"}
    for tag in reversed([family, *shipped_families()[family].get("like", "").split(), "any"]):
        for (kind, *tags), keys in shipped_sections():
            if kind in ("formulas", "events", "unsupported") and tag in (tags or ["any"]):
                meanings |= {name: (kind, text) for name, text in keys.items()}
    return meanings


def shipped_events(family: str) -> dict[str, str]:
    """The encoding of each event that the family's metrics can reach."""
    meanings = shipped_meanings(family)
    names = [heading[1] for heading, _ in shipped_sections() if heading[0] == "metric"]
    for name in names:
        if meanings[name][0] == "formulas":
            words = {match[0] for match in TOKEN.finditer(meanings[name][1])}
            names += words & meanings.keys() - set(names)
    return {name: meanings[name][1] for name in names if meanings[name][0] == "events"}


def entries_in(folder: Path) -> list[Entry]:
    files = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    return [entry for entries in files if isinstance(entries, list) for entry in entries]


class VendorTable:
    """One folder of a pmu-events/arch tree."""

    def __init__(self, tree: Path, folder: str) -> None:
        standard = {entry.get("EventName", entry.get("MetricName", "")).lower(): entry
                    for entry in entries_in(tree / folder.split("/")[0])}
        entries = [standard.get(entry.get("ArchStdEvent", "").lower(), {}) | entry
                   for entry in entries_in(tree / folder)]
        self.events = {entry["EventName"].lower(): entry for entry in entries if "EventName" in entry}
        self.metrics = {entry["MetricName"]: entry for entry in entries if "MetricName" in entry}

    def encode(self, name: str) -> tuple[str, dict[str, int]]:
        """The event's PMU and its terms."""
        entry = self.events[name.lower()]
        unit = entry.get("Unit", "").lower()
        terms = {term: int(entry.get(field, "0").split(",")[0], 0) for field, term in TERMS.items()}
        pmu = UNITS.get(unit, f"uncore_{unit}") if unit else "cpu"
        return pmu, {term: value for term, value in terms.items() if value}


def parse_event(event: str) -> tuple[str, dict[str, int]]:
    """The PMU and the terms of pmu/term=value/ or rNNN."""
    if "/" not in event:
        return "cpu", {"event": int(event[1:], 16)}
    pmu, terms, _ = event.split("/")
    return pmu, {term.partition("=")[0]: int(term.partition("=")[2] or "1", 0) for term in terms.split(",")}
