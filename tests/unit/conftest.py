"""Makes each case of a cmocka program a test of pytest's, such as tests/unit/test_lib.c::NAME."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.folders import build_folder

EXIT_SKIPPED = 77


def run(program: Path, **variables: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([program], cwd=build_folder(), env=os.environ | variables, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace", timeout=300)


def skip(what: str, printed: str) -> None:
    """The reason is the last line that was printed."""
    if not printed.strip():
        pytest.fail(f"{what} skipped without printing why", pytrace=False)
    pytest.skip(f"{what}: {printed.strip().splitlines()[-1].removeprefix('skipped: ')}")


def run_case(program: Path, case: str) -> None:
    result = run(program, PMUD_CASE=case, CMOCKA_MESSAGE_OUTPUT="stdout")
    if result.returncode == EXIT_SKIPPED:
        skip(program.name, result.stdout)
    name = re.escape(case)
    ran = re.search(rf"\[ RUN +\] {name}\n(.*?)\[ +(OK|SKIPPED) \] {name}\n", result.stdout, re.DOTALL)
    if result.returncode != 0 or not ran:
        pytest.fail(f"{program.name} exited with {result.returncode}:\n{result.stdout}", pytrace=False)
    if ran[2] == "SKIPPED":
        skip(f"{program.name} {case}", ran[1])


class Program(pytest.File):
    def collect(self) -> list[pytest.Item]:
        program = build_folder() / "tests/unit" / self.path.stem
        if not program.exists():
            raise self.CollectError(f"{program} is not built; scripts/test builds what it runs")
        listing = run(program, PMUD_LIST_CASES="1")
        # A program that skips as a whole does so before it names its cases.
        cases = ["all"] if listing.returncode == EXIT_SKIPPED else re.findall(r"^case: (.+)$", listing.stdout, re.M)
        if not cases:
            raise self.CollectError(f"{program} listed no cases, and exited with {listing.returncode}:\n"
                                    f"{listing.stdout}")
        return [self.make_test(program, case) for case in cases]

    def make_test(self, program: Path, case: str) -> pytest.Item:
        test = pytest.Function.from_parent(self, name=case, callobj=lambda: run_case(program, case))
        test.add_marker("cmocka")
        return test


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Program | None:
    return Program.from_parent(parent, path=file_path) if file_path.match("test_*.c") else None
