"""How the tests themselves report: cmocka's cases through pytest, and strict mode."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.folders import SOURCE

PROGRAM = r"""
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <cmocka.h>

static void passes(void **state) {}
static void fails(void **state) { assert_int_equal(1, 2); }
static void leaves_early(void **state) { exit(0); }
static void skips(void **state) { print_message("it needs a tape drive\n"); skip(); }
static void skips_silently(void **state) { skip(); }

int main(void)
{
    if (getenv("NO_TAPE")) {
        print_message("skipped: there is no tape\n");
        return 77;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(passes), cmocka_unit_test(fails), cmocka_unit_test(skips),
                                       cmocka_unit_test(leaves_early), cmocka_unit_test(skips_silently)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
"""

SKIPS = """
import pytest

@pytest.fixture
def tape():
    pytest.skip("no tape")

def test_fixture(tape): pass
def test_body(): pytest.skip("no tape")
@pytest.mark.skipif(True, reason="no tape")
def test_mark(): pass
def test_expected(): pytest.skip("this machine has no msr/tsc/")
"""


def run_pytest(folder, **variables):
    """Returns the exit status, each test's outcome and the output."""
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": SOURCE / "tests", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run([sys.executable, "-B", "-m", "pytest", "-v", "-rs", "-p", "support.strict"], cwd=folder,
                            env=environment | variables, capture_output=True, text=True)
    return result.returncode, dict(re.findall(r"^\S+::(\w+) (?:<- \S+ )?([A-Z]+)", result.stdout, re.M)), result.stdout


@pytest.fixture(scope="module")
def unit_folder(tmp_path_factory):
    """It is both the source and the build of one unit test program."""
    folder = tmp_path_factory.mktemp("unit")
    (folder / "tests/unit").mkdir(parents=True)
    (folder / "config.status").touch()
    (folder / "test_made_up.c").write_text(PROGRAM)
    shutil.copy(SOURCE / "tests/unit/conftest.py", folder)
    subprocess.run(["cc", "test_made_up.c", SOURCE / "tests/unit/cases.c", "-Wl,--wrap=_cmocka_run_group_tests",
                    "-lcmocka", "-o", "tests/unit/test_made_up"], cwd=folder, check=True)
    return folder


def test_each_cmocka_case_has_its_own_outcome(unit_folder):
    _, outcomes, output = run_pytest(unit_folder)
    assert outcomes == {"passes": "PASSED", "fails": "FAILED", "leaves_early": "FAILED", "skips": "SKIPPED",
                        "skips_silently": "FAILED"}
    assert "test_made_up skips: it needs a tape drive" in output


def test_a_program_that_skips_as_a_whole_says_why(unit_folder):
    status, outcomes, output = run_pytest(unit_folder, NO_TAPE="1")
    assert (status, outcomes) == (0, {"all": "SKIPPED"})
    assert "test_made_up: there is no tape" in output
    assert run_pytest(unit_folder, NO_TAPE="1", PMUD_STRICT="1")[:2] == (1, {"all": "FAILED"})


def test_strict_mode_fails_each_kind_of_unexpected_skip(tmp_path):
    (tmp_path / "test_skips.py").write_text(SKIPS)
    status, outcomes, _ = run_pytest(tmp_path)
    assert (status, list(outcomes.values())) == (0, ["SKIPPED"] * 4)
    assert run_pytest(tmp_path, PMUD_STRICT="1")[:2] == (1, {
        "test_fixture": "ERROR", "test_body": "FAILED", "test_mark": "ERROR", "test_expected": "SKIPPED"})


def test_strict_mode_fails_a_file_that_skips_as_a_whole(tmp_path):
    (tmp_path / "test_skips.py").write_text("import pytest\npytest.importorskip('tape_drive')")
    status, _, output = run_pytest(tmp_path, PMUD_STRICT="1")
    assert status == pytest.ExitCode.INTERRUPTED and "Unexpected skip: could not import 'tape_drive'" in output
