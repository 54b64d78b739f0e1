"""The manual pages, and completion in bash and zsh."""

import re
import shutil
import subprocess

import pytest

from support.daemon import clean_environment


def rendered(path):
    if not shutil.which("groff"):
        pytest.skip("groff is not installed (Debian: groff-base)")
    result = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=400n", path],
                            capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return " ".join(result.stdout.split())


def test_the_pages_have_every_command_option_and_example(daemon, build):
    page = rendered(build / "pmuctl.1")
    for command in daemon.run("complete", "--", "").stdout.split():
        for line in daemon.run(command, "--help").stdout.splitlines():
            assert line.endswith(":") or " ".join(line.removeprefix("Usage:").split()) in page
    options = re.findall(r"--[\w-]+", subprocess.check_output([build / "pmud", "--help"], text=True))
    assert len(options) > 5 and all(option in rendered(build / "pmud.8") for option in options)


def test_the_page_of_the_configuration_has_every_setting(source):
    settings = re.findall(r'\{\.name = "([\w-]+)"', (source / "daemon/settings.c").read_text())
    page = rendered(source / "docs/man/pmud.conf.5")
    assert len(settings) > 5 and [setting for setting in settings if setting not in page] == []


def test_the_example_of_a_metric_file_is_valid(source, build, tmp_path):
    page = source / "docs/man/pmud-metrics.5"
    assert "[metric divider_share]" in rendered(page)
    (tmp_path / "metrics").mkdir()
    (tmp_path / "metrics/mine.conf").write_text(re.search(r"^\.EX\n(.*)^\.EE", page.read_text(), re.S | re.M)[1])
    (tmp_path / "pmud.conf").write_text(f"[daemon]\nmetric-dir = {tmp_path}/metrics\n[session mine]\nmetrics = mine\n")
    subprocess.run([build / "pmud", "--config", tmp_path / "pmud.conf", "--check-config"], check=True)


@pytest.fixture
def environment(daemon, build):
    daemon.start("--name", "checkout")
    daemon.start("--name", "risky $(id)")
    return clean_environment() | {"PMUD_SOCKET": str(daemon.socket), "PATH": f"{build}:/usr/bin:/bin"}


CASES = [
    ("pmuctl sta", {"start", "status"}),
    ("pmuctl --json stop ch", {"checkout"}),
    ("pmuctl start --all", {"--all-cgroups"}),
    ("pmuctl start -e cpu-clock,page-f", {"cpu-clock,page-faults"}),
    ("pmuctl run -M topdo", {"topdown", "topdown1", "topdown2"}),
    ("pmuctl export js", {"jsonl"}),
    ("pmuctl export csv --by so", {"socket"}),
    ("pmuctl export csv --by cpu ch", {"checkout"}),
    ("pmuctl run -- make --all", set()),
]


def test_bash_completion(environment, source):
    def complete(line):
        script = '. "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _pmuctl; printf "%s\\n" "${COMPREPLY[@]}"'
        return set(filter(None, subprocess.check_output(["bash", "-c", script, source / "etc/completions/pmuctl", line],
                                                        env=environment, text=True).splitlines()))

    assert [(line, complete(line)) for line, _ in CASES] == CASES
    assert complete("pmuctl query --by=so") == {"socket"}
    assert complete("pmuctl show ri") == {r"risky\ \$\(id\)"}


def test_zsh_completion(environment, source):
    """In a real line editor: Tab is pressed, and the line that results is printed."""
    if not shutil.which("zsh"):
        pytest.skip("zsh is not installed")
    script = r'''
        zmodload zsh/zpty
        zpty shell zsh -f -i
        zpty -w shell "fpath=($1 \$fpath); autoload -U compinit; compinit -u -D; PS1="
        zpty -w shell "show() { print -r -- \"<<\$BUFFER>\"\">\"; BUFFER= }"
        zpty -w shell "zle -N show; bindkey '^T' show; print READY''NOW"
        zpty -r shell output '*READYNOW*'
        for line in "${@:2}"; do
            zpty -n -w shell "$line"$'\t\C-t'
            zpty -r shell output '*>>*'
            print -r -- "${${output##*<<}%%>>*}"
        done
        zpty -d shell'''
    lines = ["pmuctl stop che", "pmuctl start -e cpu-clock,page-f", "pmuctl export jso"]
    output = subprocess.check_output(["zsh", "-fc", script, "zsh", source / "etc/completions", *lines],
                                     env=environment | {"TERM": "vt100"}, text=True, timeout=60)
    assert [line.strip() for line in output.splitlines()] == [
        "pmuctl stop checkout", "pmuctl start -e cpu-clock,page-faults", "pmuctl export jsonl"]


def test_each_promise_names_a_test_that_exists(source):
    promises = (source / "docs/internals/testing.md").read_text().split("\n## Promises\n")[1]
    rows = [line for line in promises.splitlines() if line.startswith("| ") and not line.endswith("| Test |")]
    assert rows
    for row in rows:
        named = re.findall(r"`(\w+/test_\w+\.\w+)(?:::(\w+))?`", row)
        assert named, row
        for file, test in named:
            text = (source / "tests" / file).read_text()
            assert not test or f"def {test}(" in text, row
