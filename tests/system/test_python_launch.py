"""python3 -m pmud and pmud.profile(): the program behaves as without them, and the profile finds its session.

However the program ends, its samples must be kept."""

import os
import re
import signal
from pathlib import Path

import pytest

from support.daemon import Pmuctl
from support.pythons import NEWEST, OLDEST, SPIN, total_seconds
from support.waiting import wait_for

oldest_and_newest = pytest.mark.parametrize("version", [OLDEST, NEWEST])

PROGRAMS = {
    "its view of itself": """
import sys, threading, signal, os
print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__).__name__)
print(sys.modules["__main__"].__dict__ is globals(), type(__builtins__), threading.active_count(), input())
print([signal.getsignal(number) for number in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []))
""",
    "a status": "raise SystemExit(7)",
    "a message": "raise SystemExit('no')",
    "an exception": "def f():\n try: 1 / 0\n except Exception as e: raise KeyError(1) from e\nf()",
    "its own hook": "import sys, traceback\nsys.excepthook = lambda k, e, t: print(traceback.extract_tb(t))\n1 / 0",
    "a syntax error": "def f(:",
    "an interrupt": "import signal\nsignal.raise_signal(signal.SIGINT)",
    "a fatal signal": "import os\nos.kill(os.getpid(), 15)",
    "a signal that it waits for": """
import os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.kill(os.getpid(), signal.SIGUSR1)
time.sleep(0.05)
print(signal.sigwait([signal.SIGUSR1]))
""",
    "children": """
import multiprocessing, os, sys
def square(x): return x * x
if __name__ == "__main__":
    if os.fork() == 0:
        sys.exit(3)
    print(os.wait()[1])
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        print("no others")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(square, [3]))
""",
    "a late thread": "import atexit, threading\natexit.register(print, 2)\nthreading.Timer(0.1, print, 'x').start()",
}

CLOSING = """
import os, socket, time
os.closerange(3, 256)
file = open("out", "w")
ours, theirs = socket.socketpair()
ours.setblocking(False)
theirs.setblocking(False)
first()
"""
CLOSED = """
file.write("x")
file.close()
for end in ours, theirs:
    try:
        print("read", end.recv(100))
    except BlockingIOError:
        print("nothing to read")
"""


def compare(python, *command, options=()):
    plain = python.run(*options, *command, status=None)
    profiled = python.run(*options, "-m", "pmud", *command, status=None)
    own_errors, *summaries = re.split(r"^(?:   CPU  INTERPRETER|pmud: the code ended)", profiled.stderr, flags=re.M)
    assert (profiled.returncode, profiled.stdout, own_errors) == (plain.returncode, plain.stdout, plain.stderr)
    assert len(summaries) == 1 and "not stored" not in profiled.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_script_behaves_as_without_it(private_python, name):
    private_python.save(PROGRAMS[name], "folder/program.py")
    compare(private_python, "folder/program.py", "--no-async", "--", "-m", "two words", "--help")


@pytest.mark.parametrize("command", [["-m", "folder"], ["folder"], ["-m", "absent"]], ids=" ".join)
def test_so_does_a_module_or_a_folder(python, command):
    python.save(PROGRAMS["its view of itself"] + "1 / 0", "folder/__main__.py")
    compare(python, *command, "-F", "x")


@oldest_and_newest
def test_it_has_the_same_options_modules_and_descriptors(python):
    script = python.save("""import os, sys
print(sys.flags, sys._xoptions, sys.warnoptions, sorted(sys.modules), sys.getswitchinterval())
print(os.listdir("/proc/self/fd"), len(os.listdir("/proc/self/task")), [n for n in os.environ if "PMUD_" not in n])
""")
    for name in [name for name in python.environment if name.startswith(("LC_", "LANG"))]:
        del python.environment[name]  # Python then sets one itself.
    compare(python, script, options=["-X", "faulthandler", "-Wignore", "-O"])
    for words in ["-Om", "pmud"], ["-Ompmud"]:
        assert python.run(*words, script).stdout == python.run("-O", script).stdout


@oldest_and_newest
@pytest.mark.parametrize("how", ["command", "block"])
def test_a_program_that_closes_every_descriptor(private_python, build, how):
    python = private_python
    if how == "command":
        result = python.profile(SPIN + CLOSING + CLOSED, "--name", "closing")
    else:
        block = "import pmud\nwith pmud.profile('closing'):" + (CLOSING + "pmud.mark('closed')").replace("\n", "\n ")
        result = python.run(python.save(SPIN + block + CLOSED))
    assert result.stdout == "nothing to read\n" * 2 and (python.folder / "out").read_text() == "x"
    assert re.fullmatch(r"(?s)   CPU .*\npmud: \d+ samples of [^\n]*\npmud: see [^\n]*\n", result.stderr)
    assert result.stderr.count("pmud: ") == 2
    own_store = Pmuctl(build / "pmuctl", "--db", python.folder / "state/pmud/pmud.db")
    assert total_seconds(own_store, "closing")["first"] == pytest.approx(0.15, abs=0.04)


@oldest_and_newest
@pytest.mark.parametrize("end", ["SIGTERM", "SIGKILL", "_exit"])
@pytest.mark.parametrize("how", ["command", "block"])
def test_a_sudden_end_loses_nothing(daemon, python, how, end):
    body = "first(); print(flush=True); " + {"SIGTERM": "input()", "SIGKILL": "os.kill(os.getpid(), 9)",
                                             "_exit": "os._exit(5)"}[end]
    script = python.save(SPIN + "import os\n" + ("import pmud\nwith pmud.profile(): " if how == "block" else "") + body)
    with python.spawn(*["-m", "pmud"] * (how == "command"), script) as process:
        if end == "SIGTERM":
            process.terminate()
        assert process.wait() == {"SIGTERM": -15, "SIGKILL": -9, "_exit": 5}[end]
        assert "program.py:6 spin" in process.stderr.read()
    assert total_seconds(daemon)["first"] == pytest.approx(0.15, abs=0.04)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(python, send):
    script = python.save("""
import signal
numbers = [signal.SIGRTMIN, signal.SIGRTMIN + 1]
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print(flush=True)
while signal.sigwait(numbers) == numbers[0]:
    print("got it")
""")
    with python.spawn("-m", "pmud", script, start_new_session=True) as process:
        send(process.pid, signal.SIGRTMIN)
        os.kill(process.pid, signal.SIGRTMIN + 1)
        assert process.stdout.read() == "got it\n"


def test_killing_it_kills_the_program(python):
    with python.spawn("-m", "pmud", python.save("import time\nprint(flush=True)\ntime.sleep(600)")) as process:
        process.kill()
        process.communicate(timeout=30)


def test_it_stops_and_continues_with_the_program(python):
    with python.spawn("-m", "pmud", python.save("print(flush=True)\nprint(input())"), process_group=0) as process:
        process.send_signal(signal.SIGTSTP)
        wait_for(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text(), "it to stop")
        process.send_signal(signal.SIGCONT)
        assert process.communicate("on\n", timeout=30)[0] == "on\n"


@pytest.mark.parametrize("arguments, message", [([], "name a script"), (["absent.py"], "no file 'absent.py'"),
                                                (["-F", "0", "-m", "this"], "from 1 to 1000 Hz"),
                                                (["--name", "a" * 1000, "-m", "this"], "name")])
def test_bad_usage(python, arguments, message):
    result = python.run("-m", "pmud", *arguments, status=2)
    assert message in result.stderr and not result.stdout


def hot_functions(pmuctl, *arguments):
    seconds = total_seconds(pmuctl, *arguments)
    return {name for name in seconds if seconds[name] > 0.08} - {"<module>", "spin"}


@oldest_and_newest
def test_a_block_goes_into_the_enclosing_session(daemon, python):
    python.run(python.save(SPIN + """
import os, pmud
def before(): spin(0.15)
def forked(): spin(0.15)
with pmud.session("outer", events="page-faults") as session:
    before()
    with pmud.profile() as profile:
        assert profile.session is session
        with pmud.phase("one"): first()
        with pmud.profile(): second()
        if os.fork() == 0:
            forked()
            os._exit(0)
        os.wait()
"""))
    assert [entry["name"] for entry in daemon.json("list")] == ["outer"]
    assert hot_functions(daemon, "outer") == {"first", "second", "forked"}
    assert hot_functions(daemon, "outer", "--phase", "one") == {"first"}
    assert hot_functions(daemon, "outer", "--phase", "-") == {"second", "forked"}


@pytest.mark.parametrize("outer", ["run", "record"])
def test_it_goes_into_the_enclosing_command_s_session_once(daemon, lone_python, outer):
    script = lone_python.save(SPIN + "import pmud\nwith pmud.profile(), pmud.phase('one'): first()")
    daemon.run(outer, "--name", "outer", "--", lone_python.program, "-m", "pmud", script, env=lone_python.environment)
    assert [entry["name"] for entry in daemon.json("list")] == ["outer"]
    assert total_seconds(daemon, "outer", "--phase", "one")["first"] == pytest.approx(0.15, abs=0.04)


@pytest.mark.parametrize("how", [["-m", "pmud"], []], ids=["command", "block"])
def test_the_program_runs_without_pmud_and_without_pmuctl(lone_python, how):
    script = lone_python.save(SPIN + "import pmud\nwith pmud.profile(): first()\nprint('done')")
    lone_python.environment["PMUD_SOCKET"] = str(lone_python.folder / "absent")
    result = lone_python.run(*how, script)
    assert result.stderr.count("program.py:6 spin") == 1 and "not stored: cannot reach pmud" in result.stderr

    lone_python.save("#!/bin/sh\nexit 2", "older/pmuctl").chmod(0o755)
    lone_python.environment["PATH"] = str(lone_python.folder / "older")
    result = lone_python.run(*how, script)
    assert result.stdout == "done\n" and "is not profiled" in result.stderr
