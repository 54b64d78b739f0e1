"""A pytest plugin: with PMUD_STRICT=1, a test that skips fails, unless its reason is expected.

Strict mode is for root on an x86-64 machine that has every package of scripts/install-packages. A skip belongs in
EXPECTED only if no package or right can prevent it there.
"""

import os

import pytest

# Words of the skip's reason, and why it is expected.
EXPECTED = {
    "this machine has no msr/tsc/": "it depends on the CPU and the hypervisor",
    "the machine was never idle": "CI compiles in the time that the tests leave",
    "pages cannot be dropped from memory": "it depends on the file system of the build folder",
    "cannot mount a FUSE file system": "it depends on the kernel and on /dev/fuse",
    "v1 controller counts I/O": "it depends on the kernel",
    "to run on CPUs 0 and 1": "it depends on the CPUs that CI is given",
    "has no git history": "an archive or a shallow clone cannot build the last release",
    "a real server's sysfs": "no package of Debian 12 has it, and it is not ours to commit",
}


def fail_if_unexpected(report: pytest.TestReport | pytest.CollectReport) -> None:
    if os.environ.get("PMUD_STRICT") != "1" or not report.skipped or hasattr(report, "wasxfail"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if not any(words in reason for words in EXPECTED):
        report.outcome = "failed"
        report.longrepr = f"Unexpected skip: {reason}\nPMUD_STRICT=1 allows only those in tests/support/strict.py."


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    outcome = yield
    fail_if_unexpected(outcome.get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    outcome = yield
    fail_if_unexpected(outcome.get_result())
