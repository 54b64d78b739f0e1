"""Checks messages against io.pmud.varlink, so that the reference stays true."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Type = Any  # A name, a list of enum words, a dict of members, or a pair of a prefix (?, [], [string]) and a type.
SCALARS = {"bool": (bool,), "int": (int,), "float": (int, float), "string": (str,), "object": (object,)}
EXAMPLES = {"bool": True, "int": 1, "float": 1.5, "string": "/", "object": []}


class Interface:
    def __init__(self, path: Path) -> None:
        self.tokens = re.findall(r"\[string\]|\[\]|->|[\w.]+|\S", re.sub(r"#.*", "", path.read_text()))[2:]
        self.types: dict[str, Type] = {}
        self.methods: dict[str, tuple[Type, Type]] = {}
        while self.tokens:
            keyword, name, declared = self.take(), self.take(), self.read_type()
            if keyword == "method":
                assert self.take() == "->"
                self.methods[name] = (declared, self.read_type())
            else:
                self.types[name] = declared

    def take(self) -> str:
        return self.tokens.pop(0)

    def read_type(self) -> Type:
        token = self.take()
        if token != "(":
            return (token, self.read_type()) if token in ("?", "[]", "[string]") else token
        members: dict[str, Type] = {}
        while (name := self.take()) != ")":
            if name != ",":
                members[name] = self.take() and self.read_type() if self.tokens[0] == ":" else None
        return list(members) if None in members.values() else members

    def check(self, value: Any, expected: Type, where: str) -> None:
        match expected:
            case str() if expected in SCALARS:
                assert isinstance(value, SCALARS[expected]), f"{where} is {value!r}, not {expected}"
            case str():
                self.check(value, self.types[expected], where)
            case tuple(("?", inner)):
                if value is not None:
                    self.check(value, inner, where)
            case tuple((prefix, inner)):
                assert isinstance(value, list if prefix == "[]" else dict), f"{where} is {value!r}, not {prefix}"
                for item in value if prefix == "[]" else value.values():
                    self.check(item, inner, where + prefix)
            case list():
                assert value in expected, f"{where} is {value!r}, not one of {expected}"
            case dict():
                assert isinstance(value, dict), f"{where} is {value!r}, not an object"
                assert value.keys() <= expected.keys(), f"{where} has undeclared {value.keys() - expected.keys()}"
                for name, member in expected.items():
                    self.check(value.get(name), member, f"{where}.{name}")

    def example(self, declared: Type) -> Any:
        """A value of the type that has every member."""
        match declared:
            case str():
                return EXAMPLES[declared] if declared in EXAMPLES else self.example(self.types[declared])
            case tuple((prefix, inner)):
                item = self.example(inner)
                return {"?": item, "[]": [item], "[string]": {"key": item}}[prefix]
            case list():
                return declared[0]
            case dict():
                return {name: self.example(member) for name, member in declared.items()}

    def mistakes(self, declared: Type) -> Iterator[tuple[str, Any]]:
        """Values that have one part of the wrong type, missing or undeclared, each after the path of that part."""
        valid = self.example(declared)
        match declared:
            case "object":
                pass
            case str() if declared in self.types:
                yield from self.mistakes(self.types[declared])
            case tuple(("?", inner)):
                yield from self.mistakes(inner)
            case tuple(("[]", inner)):
                yield "", {}
                yield from ((f"[1]{path}", [*valid, wrong]) for path, wrong in self.mistakes(inner))
            case dict():
                yield "", []
                yield ".undeclared", valid | {"undeclared": 1}
                for name, member in declared.items():
                    yield from ((f".{name}{path}", valid | {name: wrong}) for path, wrong in self.mistakes(member))
                    if not (isinstance(member, tuple) and member[0] == "?"):
                        yield f".{name}", {other: value for other, value in valid.items() if other != name}
            case _:
                yield from (("", other) for other in (True, 1.5, "text") if type(other) is not type(valid))


def every_call(pid: int) -> list[tuple[str, dict[str, Any]]]:
    """A valid call of each method, in an order that works on one connection. `pid` is a process of the caller's."""
    name = {"session": "s"}
    return [
        ("Start", {"name": "s", "spec": {"events": ["cpu-clock,cycles"], "metrics": ["os"], "interval_ns": 10**7,
                                         "system": True, "processes": True}}),
        ("AddMark", name | {"text": "note"}), ("SetPhase", name | {"label": "load"}), ("Pause", name), ("Resume", name),
        ("AddProfile", name | {
            "frames": [{"kind": "python", "function": "main", "file": "main.py", "line": 1}], "stacks": [[0]],
            "threads": [{"pid": pid, "tid": pid, "command": "main"}],
            "samples": {"stack": [0], "thread": [0], "category": "i", "weight": [1], "monotonic_ns": [1]}}),
        ("ReadProfile", name), ("ReadProfile", name | {"timeline": True}),
        ("Status", {}), ("Stop", name), ("List", {}), ("Show", name), ("Query", name),
        ("CpusUsed", name), ("Waits", name), ("ListProcesses", name), ("Timeline", name),
        ("Catalog", {"view": "events"}), ("Samples", {"scopes": ["cpu"]}), ("Backup", {}), ("Delete", name),
        ("Live", {"spec": {"interval_ns": 10**7}, "count": 2}), ("ListEvents", {"pattern": "cycles"}),
        ("Encode", {"events": "cpu-clock,cycles"}), ("Doctor", {}), ("Metrics", {}),
        ("StartCommand", {"command": ["true"], "exact": True}), ("BeginRun", {"pid": pid}),
        ("BeginSidePhase", {"label": "side", "pid": pid}), ("EndSidePhase", {"label": "side"}),
        ("EndRun", {"wall_ns": 1, "user_ns": 0, "system_ns": 0, "maxrss_bytes": 1}), ("FinishCommand", {}),
    ]
