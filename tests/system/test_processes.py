"""Commands and processes, on the real kernel."""

import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from collections import Counter

import pytest
from pytest import approx

from support.daemon import total
from support.waiting import wait_for

MS = 1e6

# What each script starts with. It then waits for a line, so that its start-up is in no session.
PRELUDE = """
import ctypes, os, sys, threading, time
def rename(name): ctypes.CDLL(None).prctl(15, name if isinstance(name, bytes) else name.encode())
def spin(ms):
    end = time.thread_time() + ms / 1000
    while time.thread_time() < end: pass
def join(directory):
    with open(directory + "/cgroup.procs", "w") as procs: procs.write("0")
def pause():
    print(flush=True)
    sys.stdin.readline()
pause()
"""


class Script:
    def __init__(self, cgroup, text, *arguments, prefix=()):
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-Sc", PRELUDE + textwrap.dedent(text) + "\npause()", *map(str, arguments)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            preexec_fn=lambda: (cgroup.directory / "cgroup.procs").write_text("0"))
        self.pid = self.process.pid
        self.process.stdout.readline()

    def step(self):
        """Lets it run to its next pause, and returns the numbers that it printed."""
        print(file=self.process.stdin, flush=True)
        return [float(line or "it has ended") for line in iter(self.process.stdout.readline, "\n")]

    def end(self):
        with self.process:
            self.process.stdin.close()


@pytest.fixture
def script(cleanup):
    def start(*arguments, **options):
        started = Script(*arguments, **options)
        cleanup.callback(started.end)
        return started
    return start


@pytest.fixture
def named(build, tmp_path):
    """The workload under another name."""
    return lambda name: shutil.copy(build / "tests/tools/workload", tmp_path / name)


def record(daemon, cgroup, *options, interval="100ms"):
    result = daemon.run("start", "--cgroup", cgroup.path, "--processes", "-I", interval,
                        *(options if "--backend" in options else ["--backend", "bpf", *options]), status=None)
    if result.returncode != 0 and "BPF" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr


def sums(daemon, by, name, *options):
    """Over the whole session, by target."""
    result = Counter()
    for row in daemon.rows("--by", by, "-e", name, *options):
        result[row["target"]] += float(row["value"] or 0)
    return result


def stolen_ns():
    """The scheduler's CPU times leave this out, and pmud's and perf's clocks do not."""
    with open("/proc/stat") as stat:
        return sum(map(int, stat.readline().split()[6:9])) * 1e9 / os.sysconf("SC_CLK_TCK")


def test_every_brief_process_is_counted_and_the_rows_add_up(daemon, cgroup, script, named):
    spawner = script(cgroup, """
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        rename("spawner")
        used, began = 0, time.thread_time()
        for i in range(2000):
            program = sys.argv[1 + i % 2]
            usage = os.wait4(os.posix_spawn(program, [program, "spin", "2"], {}), 0)[2]
            used += usage.ru_utime + usage.ru_stime
        print(used + time.thread_time() - began)
    """, named("first"), named("second"))
    record(daemon, cgroup)
    stolen = stolen_ns()
    [used_s] = spawner.step()
    stolen = stolen_ns() - stolen
    daemon.run("stop")

    execs, forks = sums(daemon, "command", "process.execs"), sums(daemon, "command", "process.forks")
    assert +execs == {f"{cgroup.path}:first": 1000, f"{cgroup.path}:second": 1000}
    assert +forks == {f"{cgroup.path}:spawner": 2000}
    assert sums(daemon, "cgroup", "process.execs") == {cgroup.path: 2000}
    times = sums(daemon, "command", "task-clock")
    assert 0.97 * used_s * 1e9 <= times.total() <= 1.03 * used_s * 1e9 + stolen
    assert min(times[f"{cgroup.path}:first"], times[f"{cgroup.path}:second"]) >= 2000 * MS

    rows = {by: daemon.rows("--by", by) for by in ("cgroup", "command", "process")}
    for event in ("task-clock", "cpu.own", "page-faults", "context-switches"):
        by_interval = [Counter() for _ in rows]
        for interval, scope_rows in zip(by_interval, rows.values()):
            for row in scope_rows:
                if row["name"] == event:
                    assert row["quality"] == "exact"
                    interval[row["time"]] += int(row["value"])
        assert +by_interval[0] == +by_interval[1] == +by_interval[2] != Counter(), event
    assert total(rows["process"], "task-clock", f"{cgroup.path}:(other)") > 0


def test_time_follows_a_rename_an_exec_threads_and_a_move(daemon, cgroup, script, named):
    here, there = cgroup.child("here"), cgroup.child("there")
    worker = script(here, """
        rename("before"); spin(100)
        rename("after"); spin(200)
        threads = [threading.Thread(target=lambda: (rename("a thread"), spin(100))) for _ in range(2)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        join(sys.argv[1]); spin(150)
        if os.fork() == 0: os.execv(sys.argv[2], [sys.argv[2], "spin", "250"])
        os.wait()
    """, there.directory, named("executed"))
    record(daemon, cgroup)
    stolen = stolen_ns()
    worker.step()
    stolen = stolen_ns() - stolen
    daemon.run("stop")
    times = {target: ns for target, ns in sums(daemon, "command", "task-clock").items() if ns > 20 * MS}
    expected = {f"{here.path}:before": 100, f"{here.path}:after": 400, f"{there.path}:after": 150,
                f"{there.path}:executed": 250}
    assert times.keys() == expected.keys()
    for target, ms in expected.items():
        assert 0.97 * ms * MS <= times[target] <= (ms + 20) * MS + stolen, target
    assert sums(daemon, "process", "task-clock")[f"{here.path}:after:{worker.pid}"] == times[f"{here.path}:after"]
    assert sums(daemon, "command", "process.forks").total() == 1


def test_a_reused_pid_is_another_process(daemon, cgroup, script):
    parent = script(cgroup, """
        def child(ms, pid=None):
            wanted = (ctypes.c_int * 1)(pid or 0)
            # clone3() with SIGCHLD as its exit_signal, and set_tid if a pid is given.
            arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(wanted) * bool(pid), bool(pid))
            made = ctypes.PyDLL(None).syscall(435, arguments, ctypes.c_size_t(ctypes.sizeof(arguments)))
            if made == 0:
                rename("twice"); spin(ms); os._exit(0)
            return os.waitpid(made, 0)[0]
        print(child(200, child(100)))
    """)
    record(daemon, cgroup, interval="1h")
    stolen = stolen_ns()
    [pid] = parent.step()
    stolen = stolen_ns() - stolen
    daemon.run("stop")
    rows = daemon.rows("--by", "process", "-e", "task-clock", "--step", "all")
    times = sorted(int(row["value"]) for row in rows if row["target"] == f"{cgroup.path}:twice:{pid:.0f}")
    assert len(times) == 2
    for ns, ms in zip(times, (100, 200)):
        assert 0.97 * ms * MS <= ns <= (ms + 20) * MS + stolen


def test_a_process_in_a_pid_namespace_has_the_machines_number(daemon, cgroup, script):
    worker = script(cgroup, 'rename("inside"); spin(50); print(os.getpid())', prefix=["unshare", "--pid", "--fork"])
    record(daemon, cgroup)
    assert worker.step() == [1]
    [outer] = set((cgroup.directory / "cgroup.procs").read_text().split()) - {str(worker.pid)}
    daemon.run("stop")
    assert sums(daemon, "process", "task-clock")[f"{cgroup.path}:inside:{outer}"] >= 47 * MS


@pytest.mark.parametrize("backend", ["bpf", "perf"])
def test_the_runaway_among_thirty_workers_is_named(daemon, cgroup, start_workload, backend):
    workers = [start_workload(cgroup) for _ in range(30)]
    record(daemon, cgroup, "--backend", backend)
    workers[17].begin("spin", 400)
    for worker in workers[:17] + workers[18:]:
        worker.do("spin", 10)
    workers[17].wait()
    daemon.wait_ticks("session-1", 2)
    workers[17].end()
    daemon.run("stop")
    [row] = daemon.json("query", "--by", "process", "-e", "task-clock", "--step", "all", "--top", 1)
    assert row["target"] == f"{cgroup.path}:workload:{workers[17].pid}"
    assert row["value"] >= 380 * MS


@pytest.mark.parametrize("backend", ["bpf", "perf"])
def test_a_leak_is_one_processes_rising_memory(daemon, cgroup, script, backend):
    leaker = script(cgroup, """
        rename("leaker")
        kept = []
        for _ in range(3):
            kept.append(b"x" * (40 << 20))
            pause()
    """)
    record(daemon, cgroup, "--backend", backend)
    for _ in range(3):
        leaker.step()
        daemon.wait_ticks("session-1", 2)
    resident = int(open(f"/proc/{leaker.pid}/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
    daemon.run("stop")
    for by, target in [("process", f"{cgroup.path}:leaker:{leaker.pid}"), ("command", f"{cgroup.path}:leaker")]:
        levels = [int(row["value"]) for row in daemon.rows("--by", by, "-e", "memory.rss") if row["target"] == target]
        assert levels == sorted(levels) and levels[-1] - levels[0] >= 79 << 20
        assert levels[-1] == approx(resident, rel=0.01)


@pytest.mark.parametrize("backend", ["bpf", "perf"])
def test_a_child_keeps_its_own_io(daemon, build, cgroup, script, cleanup, backend):
    # In the build folder, since /tmp may be in memory.
    file = build / f"written-{os.getpid()}"
    cleanup.callback(file.unlink, missing_ok=True)
    parent = script(cgroup, """
        rename("parent")
        if os.fork() == 0:
            rename("writer")
            with open(sys.argv[1], "wb") as file: file.write(bytes(8 << 20))
            print([line.split()[1] for line in open("/proc/self/io") if line.startswith("write_bytes")][0])
            pause()
            os._exit(0)
        os.wait()
    """, file)
    record(daemon, cgroup, "--backend", backend)
    [written] = parent.step()
    daemon.wait_ticks("session-1", 2)
    parent.step()
    daemon.run("stop")
    assert +sums(daemon, "command", "io.write") == +Counter({f"{cgroup.path}:writer": written})


def test_without_bpf_what_was_missed_is_the_others(daemon, cgroup, script, named):
    spawner = script(cgroup, """
        for _ in range(40): os.waitpid(os.posix_spawn(sys.argv[1], [sys.argv[1], "spin", "5"], {}), 0)
    """, named("brief"))
    record(daemon, cgroup, "--backend", "perf", interval="1h")
    spawner.step()
    daemon.run("stop")
    times = sums(daemon, "command", "task-clock")
    assert times[f"{cgroup.path}:(other)"] >= 200 * MS
    assert times.total() == approx(sums(daemon, "cgroup", "cpu.own")[cgroup.path], rel=0.001)


def test_a_flood_of_names_is_bounded_and_costs_other_cgroups_nothing(daemon, cgroup, script):
    flooded, quiet = cgroup.child("flooded"), cgroup.child("quiet")
    flood = script(flooded, 'for i in range(30000): rename(f"n{i}")')
    bystander = script(quiet, 'for i in range(20): rename(f"quiet{i}"); time.sleep(0.01)')
    daemon.run("start", "--cgroup", f"{cgroup.path}/*", "--processes", "-I", "50ms")
    print(file=flood.process.stdin, flush=True)
    bystander.step()
    flood.process.stdout.readline()
    daemon.run("stop")
    times = sums(daemon, "command", "cpu.own")
    assert {f"{quiet.path}:quiet{i}" for i in range(20)} <= times.keys()
    in_flood = {target: ns for target, ns in times.items() if target.startswith(flooded.path)}
    assert f"{flooded.path}:(other)" in in_flood and len(in_flood) < 600
    assert sum(in_flood.values()) == sums(daemon, "cgroup", "cpu.own")[flooded.path]
    assert {row["quality"] for row in daemon.rows("--by", "cgroup", "-e", "cpu.own")} == {"exact"}


def test_a_name_is_only_text_and_cannot_pass_for_the_others(daemon, cgroup, script):
    worker = script(cgroup, r"""
        for name in ["(other)", "a,\"b\"\n", "\x1b[31mred", b"\xff\xfe", ""]: rename(name); spin(1)
    """)
    record(daemon, cgroup)
    worker.step()
    daemon.run("stop")
    targets = {row["target"].removeprefix(f"{cgroup.path}:") for row in daemon.json("query", "--by", "command")}
    assert targets >= {r"\x28other)", 'a,"b"\n', "\x1b[31mred", r"\xff\xfe", ""} and "(other)" not in targets
    assert "\x1b" not in daemon.run("query", "--by", "command").stdout


def test_kernel_threads_are_commands_of_the_root(daemon):
    daemon.start("--processes", "-I", "100ms")

    def threads():
        return [row for row in daemon.rows("--by", "command", "--cgroup", "/", "-e", "task-clock")
                if row["target"].startswith(("/:kworker/", "/:rcu_", "/:ksoftirqd/"))]

    wait_for(threads, "a kernel thread to run")


def test_a_process_that_a_signal_ends_keeps_its_last_counts(daemon, cgroup, start_workload):
    record(daemon, cgroup, interval="1h")
    victim = start_workload(cgroup)
    victim.do("spin", 30)
    os.kill(victim.pid, signal.SIGTERM)
    victim.process.wait()
    daemon.run("stop")
    assert sums(daemon, "process", "task-clock")[f"{cgroup.path}:workload:{victim.pid}"] >= 28 * MS


def test_the_list_says_who_ran_what_and_how_it_ended(daemon, cgroup, script, named):
    parent = script(cgroup, """
        for program, ending in ((sys.argv[1], 0), (sys.argv[1], 15), (None, 7)):
            pid = os.fork()
            if pid == 0 and program: os.execv(program, [program, "spin", "60000" if ending else "30"])
            if pid == 0: os.setuid(1); rename("a:b"); spin(30); os._exit(ending)
            if ending == 15:
                while int(open(f"/proc/{pid}/schedstat").read().split()[0]) < 30e6: time.sleep(0.01)
                os.kill(pid, ending)
            print(os.waitpid(pid, 0)[0])
    """, program := named("job"))
    record(daemon, cgroup, interval="1h")
    began = time.time_ns()
    done, killed, failed = map(int, parent.step())
    daemon.run("stop")
    listed = {(process["command"], process["pid"]): process
              for process in daemon.json("processes", "--cgroup", cgroup.path)}
    expected = {"target": f"{cgroup.path}:job:{done}", "cgroup": cgroup.path, "parent": parent.pid, "uid": 0,
                "exit_status": 0}
    assert listed["job", done].items() >= expected.items() and "command_line" not in listed["job", done]
    assert listed["job", done].get("executable", str(program)) == str(program)
    assert began - 20 * MS <= listed["job", done]["started_ns"] <= listed["job", done]["ended_ns"] - 25 * MS
    assert listed["job", killed]["signal"] == signal.SIGTERM
    assert listed["a:b", failed].items() >= {"cgroup": cgroup.path, "uid": 1, "exit_status": 7}.items()
    assert re.search(rf"SIGTERM +{killed} +{parent.pid} +root +job", daemon.run("processes", "--pid", killed).stdout)


def test_an_oom_kill_is_on_the_timeline(daemon, cgroup, twin, script):
    limited = twin("memory")
    for limit in ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"):
        if (limited / limit).exists():
            (limited / limit).write_text("32M")
    (limited / "memory.swappiness").write_text("0")
    parent = script(cgroup, """
        if (pid := os.fork()) == 0:
            join(sys.argv[1]); rename("leaker")
            kept = [b"x" * (1 << 20) for _ in range(256)]
            os._exit(0)
        print(pid)
        print(os.waitpid(pid, 0)[1])
    """, limited)
    record(daemon, cgroup)
    victim, status = map(int, parent.step())
    assert status == signal.SIGKILL
    daemon.run("stop")
    [entry] = daemon.call("Timeline")["parameters"]["entries"]
    assert (entry["kind"], entry["details"]) == ("oom_kill",
                                                 {"cgroup": cgroup.path, "command": "leaker", "pid": victim, "uid": 0})
    assert entry["text"] in daemon.run("show").stdout and daemon.json("show")["marks"] == []
    killed = {process["command"]: process["pid"] for process in daemon.json("processes") if process.get("oom_killed")}
    assert set(killed.values()) == {killed["leaker"]} == {victim}
    assert sums(daemon, "cgroup", "oom.kills") == {cgroup.path: 1}


def test_live_by_process_counts_afresh_and_finds_what_is_below_a_cgroup(daemon, cgroup, start_workload):
    busy = start_workload(cgroup.child("below"))
    busy.begin("spin", 60000)
    lines = daemon.run("live", "--cgroup", cgroup.path, "--by", "process", "-I", "200ms", "--count", 3).stdout
    os.kill(busy.pid, signal.SIGKILL)
    assert f"{cgroup.path}/below:workload:{busy.pid}" in lines
