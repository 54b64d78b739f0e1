"""Python's profiles name the right lines, in the right columns."""

import json
import re
import subprocess

import pytest

from support.pythons import (NEWEST, OLDEST, SPIN, VERSIONS, interpreter, marked_lines, python_source, rows_of,
                             total_seconds)

oldest_and_newest = pytest.mark.parametrize("version", [OLDEST, NEWEST])

# Each part measures itself, so that the right answer is known on a loaded machine too.
MIXED = """
import asyncio, fractions, hashlib, json, threading, time
took = {}

def timed(part):
    before = time.thread_time()
    part()
    took[part.__name__] = time.thread_time() - before

def loop():
    for i in range(3_000_000): i * i  # loop

def holding():
    sum(range(10_000_000))  # holding

def releasing():
    hashlib.pbkdf2_hmac("sha256", b"a", b"b", 400_000)  # releasing

def zweite_größe():
    for i in range(3_000_000): i * i  # zweite_größe

def library():
    for i in range(70_000): fractions.Fraction(i, 7) + 1  # library

async def inner():
    await asyncio.sleep(0.25)  # task

async def task():
    before = time.monotonic()
    await inner()
    took["task"] = took.get("task", 0) + time.monotonic() - before

async def main():
    await asyncio.gather(task(), task())

thread = threading.Thread(target=timed, args=[zweite_größe], name="helper")
thread.start()
timed(releasing)
timed(loop)
thread.join()
timed(holding)
timed(library)
asyncio.run(main())
print(json.dumps(took))
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_the_layouts_are_those_of_the_headers(version, source, tmp_path):
    headers = interpreter(version).parents[1] / f"include/python{version}"
    subprocess.run(["cc", "-w", f"-I{headers}", f"-I{headers}/internal", source / "tests/tools/python_layout.c",
                    "-o", tmp_path / "layout"], check=True)
    printed = dict(re.findall(r"\.(\w+) = (-?\d+)", subprocess.check_output([tmp_path / "layout"], text=True)))
    rows = [dict(re.findall(r"\.(\w+) = (-?\d+)", row))
            for row in re.findall(r"\{\.minor.*?\}", (source / "client/pyreader/layouts.c").read_text(), re.S)]
    assert [f"3.{row['minor']}" for row in rows] == VERSIONS
    row = rows[VERSIONS.index(version)]
    for offsets in printed, row:  # The reader asks the process for this size.
        offsets["thread_tasks"] = int(offsets.get("thread_tasks", 0)) - int(offsets.pop("thread_size", 0))
    assert row == printed


@pytest.mark.parametrize("version", [*VERSIONS, "debian"])
def test_each_part_is_on_its_line_and_in_its_column(daemon, python):
    result = python.profile(MIXED, "--name", "mixed", "-F", "500")
    took, lines = json.loads(result.stdout), marked_lines(MIXED)
    rows = {row["line"]: row for row in rows_of(daemon, "mixed", "--lines") if row["module"] == "__main__"}
    assert rows[lines["task"]]["waiting_ns"] / 1e9 == pytest.approx(took.pop("task"), rel=0.15)

    for name, seconds in took.items():
        column = "native_ns" if name in ("holding", "releasing") else "interpreter_ns"
        row = rows[lines[name]]
        assert row["function"] == name
        assert row["self"] / 1e9 == pytest.approx(seconds, abs=0.05 * sum(took.values())), name
        assert row[column] > 0.75 * row["self"], name
        assert f"program.py:{lines[name]} {name}" in result.stderr

    folded = daemon.run("export", "folded", "mixed").stdout
    assert re.search(rf"^helper;.*;timed \(program.py:\d+\);zweite_größe \(program.py:{lines['zweite_größe']}\) \d+$",
                     folded, re.M)
    assert re.search(r"^MainThread;<module> .*;library \(program.py:\d+\);.* \(fractions.py:\d+\) \d+$", folded, re.M)
    assert re.search(r"^MainThread;task \(program.py:\d+\);inner .*;sleep \(tasks.py:\d+\);\[waiting\]", folded, re.M)
    assert "fractions" not in {row["module"] for row in rows_of(daemon, "mixed")}
    assert "fractions" in {row["module"] for row in rows_of(daemon, "mixed", "--libraries")}
    assert daemon.rows("mixed", "-e", "task-clock")


@oldest_and_newest
def test_an_operator_gets_its_own_time_and_not_the_next_call(daemon, python):
    python.profile("""def normalise(w):
    return w.lower()
seen = []
for i in range(9000):
    w = "Word%d" % i
    if w not in seen:
        seen.append(normalise(w))
""", "-F", "500")
    lines = {row["line"]: row["self"] for row in rows_of(daemon, "--lines") if row["module"] == "__main__"}
    assert lines[6] > 0.9 * sum(lines.values())


@oldest_and_newest
def test_calls_that_are_shorter_than_a_read_of_memory(daemon, python):
    python.profile("""
def a(x): return (x * x + x) * x - x
def b(x): return (x * x + x) * x - x
def outer_a(x): return a(x)
def outer_b(x): return b(x)
for i in range(500_000):
    outer_a(3); outer_b(3); outer_a(3); outer_a(3)
""", "-F", "1000")
    seconds = total_seconds(daemon)
    assert seconds["outer_a"] / (seconds["outer_a"] + seconds["outer_b"]) == pytest.approx(0.75, abs=0.15)
    mixed_up = re.findall(r"(?:outer_a [^;]*;b|outer_b [^;]*;a) .* (\d+)$", daemon.run("export", "folded").stdout, re.M)
    assert sum(map(int, mixed_up)) < 0.02e6 * seconds["<module>"]


@oldest_and_newest
def test_work_between_sleeps_is_not_given_to_the_sleep(daemon, python):
    python.profile(SPIN + "def work(): spin(0.002)\ndef rest(): time.sleep(0.003)\nfor _ in range(150): work(), rest()",
                   "-F", "300")
    rows = {row["function"]: row for row in rows_of(daemon)}
    assert rows["work"]["total"] / 1e9 == pytest.approx(0.3, abs=0.06)
    assert rows["rest"]["self"] / 1e9 < 0.05 and rows["rest"]["waiting_ns"] / 1e9 > 0.3


@oldest_and_newest
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_s_workers_are_in_the_profile(daemon, python, method):
    result = python.profile(SPIN + f"""
import multiprocessing
def hot(_): spin(0.2)
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        pool.map(hot, range(2), 1)
""")
    assert total_seconds(daemon)["hot"] == pytest.approx(0.4, abs=0.08)
    assert re.search(r"LINE\n.* program.py:6 spin\n", result.stderr)
    counted_ns = sum(float(row["value"]) for row in daemon.rows("-e", "task-clock"))
    assert python_source(daemon)["weight"] == pytest.approx(counted_ns, rel=0.2)


@pytest.mark.parametrize("how", ["command", "block"])
def test_the_summary_says_how_much_of_the_cpu_time_it_covers(daemon, python, how):
    """A second of the 1.7 goes to a child that is no Python."""
    work = "import subprocess; spin(0.7); subprocess.run([\"sh\", \"-c\", \"ulimit -t 1; while :; do :; done\"])"
    if how == "command":
        result = python.profile(SPIN + work)
    else:
        result = python.run(python.save(SPIN + f"import pmud\nwith pmud.profile(): {work}"))
    covered = int(re.search(r"pmud: \d+ samples of python at \d+ Hz, \d+ lost, covering (\d+)% of", result.stderr)[1])
    assert covered == round(100 * python_source(daemon)["cpu_share"]) == pytest.approx(41, abs=10)


@oldest_and_newest
def test_it_follows_exec_subprocesses_and_daemons(daemon, python):
    python.save(SPIN + """
import os, subprocess, sys
def child(): spin(0.15)
def orphan(): spin(0.15)
if sys.argv[1:] == ["child"]:
    child()
elif sys.argv[1:]:
    second()
else:
    subprocess.run(["sh", "-c", 'sleep 0.05; exec "$@"', "sh", sys.executable, __file__, "child"])
    ended, held = os.pipe()
    if os.fork() == 0:
        if os.fork() == 0:
            os.setsid()
            orphan()
        os._exit(0)
    os.close(held)
    os.read(ended, 1)
    first()
    os.execv(sys.executable, [sys.executable, __file__, "again"])
""")
    python.run("-m", "pmud", "-F", "300", "program.py")
    seconds = total_seconds(daemon)
    for name in "child", "orphan", "first", "second":
        assert seconds[name] == pytest.approx(0.15, abs=0.05), name


@oldest_and_newest
def test_gevent(daemon, python):
    python.profile("from gevent import monkey; monkey.patch_all()\nimport gevent, pmud\n" + SPIN + """
def one():
    first(), time.sleep(0.05), first()
gevent.joinall([gevent.spawn(one), gevent.spawn(second)])
with pmud.profile("block"): gevent.spawn(second).join()
""", "--name", "whole")
    seconds = total_seconds(daemon, "whole")
    assert (seconds["first"], seconds["second"]) == pytest.approx((0.3, 0.3), abs=0.06)
    assert total_seconds(daemon, "block")["second"] == pytest.approx(0.15, abs=0.04)


@oldest_and_newest
def test_an_installed_application_is_the_user_s_own_code(daemon, python, version):
    python.run("-m", "venv", "--without-pip", "venv")
    packages = f"venv/lib/python{version}/site-packages"
    python.save(SPIN, f"{packages}/helper/__init__.py")
    python.save("import helper\ndef main():\n    helper.first()\n    helper.spin(0.05)\n", f"{packages}/myapp/cli.py")
    python.save("from myapp.cli import main\nmain()", f"{packages}/myapp/__main__.py")
    python.save("import sys\nfrom myapp.cli import main\nif __name__ == '__main__':\n    sys.exit(main())",
                "venv/bin/myapp")
    python.program = python.folder / "venv/bin/python"
    for command in ["venv/bin/myapp"], ["-m", "myapp"]:
        result = python.run("-m", "pmud", *command)
        assert re.search(r"LINE\n.* cli.py:3 main\n", result.stderr)
        assert [row["line"] for row in rows_of(daemon, "--lines") if row["module"] == "myapp.cli"][:2] == [3, 4]
        assert "main (cli.py:3);first (__init__.py:8);spin (__init__.py:6)" in daemon.run("export", "folded").stdout


@oldest_and_newest
def test_waiting_for_the_gil_has_a_column(daemon, python):
    text = """
import threading, time
go, never = threading.Event(), threading.Event()
def sleeper():
    never.wait()  # asleep
def victim():
    go.wait()  # victim
threading.Thread(target=sleeper, daemon=True).start()
thread = threading.Thread(target=victim)
thread.start()
before = time.monotonic()
go.set(); sum(range(25_000_000))
print(time.monotonic() - before)
thread.join()
"""
    result, lines = python.profile(text, "-F", "300"), marked_lines(text)
    rows = {row["line"]: row for row in rows_of(daemon, "--lines") if row["module"] == "__main__"}
    victim, asleep = rows[lines["victim"]], rows[lines["asleep"]]
    assert 0.5 < victim["gil_ns"] / 1e9 / float(result.stdout) < 1.1 and victim["waiting_ns"] < victim["gil_ns"] / 4
    assert asleep["gil_ns"] < asleep["waiting_ns"] / 10
    assert "WAITING       GIL  LINE" in result.stderr and " GIL " in daemon.run("profile").stdout
    assert re.search(r"victim \(program.py:7\);.*;\[GIL\] \d+", daemon.run("export", "folded").stdout)


@oldest_and_newest
def test_many_short_threads(daemon, python):
    python.profile(SPIN + """
import threading
def request(): spin(0.002)
for _ in range(150):
    thread = threading.Thread(target=request)
    thread.start()
    thread.join()
first()
""", "-F", "500")
    seconds = total_seconds(daemon)
    assert (seconds["request"], seconds["first"]) == pytest.approx((0.3, 0.15), abs=0.1)


@oldest_and_newest
def test_code_that_takes_the_place_of_freed_code(daemon, python):
    python.profile(SPIN + """
for name in "abcd":
    names = {"spin": spin}
    exec(compile(f"def made_{name}(): spin(0.07)\\nmade_{name}()", __file__, "exec"), names)
    names.clear()
""", "-F", "500")
    seconds = total_seconds(daemon)
    assert [seconds[f"made_{name}"] for name in "abcd"] == pytest.approx([0.07] * 4, abs=0.03)


@oldest_and_newest
def test_a_deep_stack_is_whole_and_a_deeper_one_is_marked(daemon, python):
    python.profile(SPIN + """
import sys
sys.setrecursionlimit(3000)
def down(depth, work): return down(depth - 1, work) if depth else work()
down(900, first)
down(1500, second)
""")
    stacks = [line.split(";") for line in daemon.run("export", "folded").stdout.splitlines()]
    whole, cut = ([stack for stack in stacks if any(frame.startswith(name) for frame in stack)]
                  for name in ("first ", "second "))
    assert {(stack[1].split()[0], sum(frame.startswith("down ") for frame in stack)) for stack in whole} == \
        {("<module>", 901)}
    assert {stack[1] for stack in cut} == {"[truncated]"}


@oldest_and_newest
def test_without_tasks_the_wait_is_the_event_loop_s(daemon, python):
    for flags, line in ([], 3), (["--no-async"], 4):
        python.profile("import asyncio\nasync def task():\n await asyncio.sleep(0.25)\nasyncio.run(task())", *flags)
        rows = rows_of(daemon, "--lines")
        assert max(rows, key=lambda row: row["waiting_ns"])["line"] == line
    assert all(row["function"] != "task" for row in rows if row["waiting_ns"] > 1e8)


def test_a_profile_that_is_too_large_for_one_call(daemon, python):
    python.profile("""
import threading, time
done = threading.Event()
for number in range(60):
    names = [f"f{number}_{level}_{'x' * 900}" for level in range(30)]
    for name, callee in zip(names, [*names[1:], "done.wait"]):
        exec(compile(f"def {name}(): {callee}()", __file__, "exec"))
    threading.Thread(target=globals()[names[0]]).start()
time.sleep(0.5)
done.set()
""")
    assert len([row for row in rows_of(daemon) if "_29_" in row["function"] and row["waiting_ns"]]) == 60
