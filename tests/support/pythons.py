"""The Pythons of scripts/install-pythons, and ways to run them with the module pmud."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from support.daemon import Pmuctl, clean_environment
from support.folders import CACHE, SOURCE

PYTHONS = CACHE / "pmud-pythons"
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]
OLDEST, NEWEST = VERSIONS[0], VERSIONS[-1]
MISSING = "is not installed; scripts/install-pythons fetches it with micromamba"

SPIN = """
import time

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(300))

def first(): spin(0.15)
def second(): spin(0.15)
"""


def installed(name: str) -> Path | None:
    """The folder of a version such as "3.9", or of "py-spy"."""
    return PYTHONS / name if (PYTHONS / name / ".installed").exists() else None


def interpreter(version: str) -> Path:
    """ "debian" is the system's, which is stripped and has no libpython."""
    if version == "debian":
        return Path("/usr/bin/python3")
    folder = installed(version)
    if not folder:
        pytest.skip(f"Python {version} {MISSING}")
    return folder / "bin/python3"


def module_environment(build: Path) -> dict[str, str]:
    return clean_environment() | {"PYTHONPATH": str(SOURCE / "client/python"), "PYTHONDONTWRITEBYTECODE": "1",
                                  "PATH": f"{build}:/usr/bin:/bin"}


class Python:
    def __init__(self, program: Path, environment: Mapping[str, str], folder: Path) -> None:
        self.program, self.environment, self.folder = program, dict(environment), folder

    def save(self, text: str, name: str = "program.py") -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *arguments: str | Path, status: int | None = 0, **options: Any) -> "subprocess.CompletedProcess[str]":
        result = subprocess.run([self.program, *arguments], env=self.environment, capture_output=True, text=True,
                                input="typed\n", timeout=120, cwd=self.folder, **options)
        assert status in (None, result.returncode), result.stderr
        return result

    def profile(self, text: str, *options: str, **how: Any) -> "subprocess.CompletedProcess[str]":
        return self.run("-m", "pmud", *options, self.save(text), **how)

    def spawn(self, *arguments: str | Path, **options: Any) -> "subprocess.Popen[str]":
        """Returns once it has printed a line."""
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = subprocess.Popen([self.program, *arguments], env=self.environment, text=True, cwd=self.folder,
                                   **options)
        assert process.stdout and process.stdout.readline()
        return process


def python_source(pmuctl: Pmuctl, *arguments: str) -> Any:
    (source,) = (source for source in pmuctl.json("profile", *arguments)["sources"] if source["name"] == "python")
    return source


def rows_of(pmuctl: Pmuctl, *arguments: str) -> list[Any]:
    return list(python_source(pmuctl, *arguments)["rows"])


def total_seconds(pmuctl: Pmuctl, *arguments: str) -> dict[str, float]:
    """The CPU time of each function, with what it called."""
    seconds: dict[str, float] = {}
    for row in rows_of(pmuctl, *arguments):
        seconds[row["function"]] = seconds.get(row["function"], 0) + row["total"] / 1e9
    return seconds


def marked_lines(text: str) -> dict[str, int]:
    """The numbers of the lines that end in a comment, by that comment."""
    return {line.rpartition("  # ")[2]: number for number, line in enumerate(text.splitlines(), 1) if "  # " in line}
