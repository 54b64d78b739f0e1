"""python3 -m pmud: becomes a pmuctl, which runs the program in a new Python and reads its stacks from outside."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

from . import _session
from ._profile import DEFAULT_HZ, check_frequency, is_profiled_into, profiler_command


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m pmud", usage="%(prog)s [OPTIONS] (SCRIPT | -m MODULE) [ARGS...]", allow_abbrev=False,
        description="Profile a Python program by line: time in the interpreter, in native code and waiting.")
    parser.add_argument("--name", help="put the profile in a new session of this name")
    parser.add_argument("-F", "--frequency", type=int, default=DEFAULT_HZ, metavar="HZ",
                        help="samples a second (default: %(default)s)")
    parser.add_argument("--no-async", action="store_true", help="leave out where asyncio tasks wait")
    parser.add_argument("-m", dest="module", action="store_true", help="run a module, as python3 -m does")

    # The program's own arguments never pass through the parser, which would take some of them.
    count = 0
    while count < len(words) and words[count].startswith("-") and words[count - 1:count] not in (["-m"], ["--"]):
        count += 2 if words[count] in ("--name", "-F", "--frequency") else 1
    options = parser.parse_args([word for word in words[:count] if word != "--"])
    options.command = words[count:]
    if not options.command:
        parser.error("name a script, or a module after -m")
    if not options.module and not os.path.exists(options.command[0]):
        parser.error(f"there is no file {options.command[0]!r}")
    try:
        check_frequency(options.frequency)
    except ValueError as error:
        parser.error(str(error))
    return options


def _as_started(name: str) -> list[bytes]:
    """This process's "cmdline" or "environ"."""
    return Path("/proc/self", name).read_bytes().split(b"\0")[:-1]


def _interpreter_options() -> list[str]:
    """Those before -m pmud, which may end a word of several, as in -um pmud."""
    words = [os.fsdecode(word) for word in _as_started("cmdline")]
    options = words[1:len(words) - len(sys.argv[1:]) - 1]
    last = words[len(options) + 1]
    if not last.startswith("-") and options:
        last = options.pop()
    flags = re.match(r"-([^m]*)m", last)
    return options + ([f"-{flags[1]}"] if flags and flags[1] else [])


def _profiler(options: argparse.Namespace) -> list[str]:
    """The words that go before the program's. Without a pmuctl that can do it, the program still runs."""
    if not options.name and is_profiled_into(_session.enclosing()):
        return []
    try:
        command = profiler_command(options.frequency, not options.no_async)
        if subprocess.run([*command, "--help"], capture_output=True).returncode != 0:
            raise OSError(f"{command[0]} is of an older release than this module")
    except OSError as error:
        with contextlib.suppress(OSError):
            print(f"pmud: the program is not profiled: {error}", file=sys.stderr, flush=True)
        return []
    return [*command, *([f"--name={options.name}"] if options.name else []), "--"]


def main() -> None:
    options = _parse(sys.argv[1:])
    how = ["-m"] if options.module else ["--"] if options.command[0].startswith("-") else []
    command = [*_profiler(options), sys.executable, *_interpreter_options(), *how, *options.command]
    # Python has changed its own, as for the locale, and the next Python must come to the same conclusions.
    variables = [entry.partition(b"=") for entry in _as_started("environ")]
    os.execve(command[0], command, {name: value for name, _, value in variables if name})


if __name__ == "__main__":
    main()
