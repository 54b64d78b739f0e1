"""Taking profiles on the real kernel: record, start --profile, and what ReadProfile then gives."""

import json
import os
import re
import shutil
import signal
import sqlite3
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.daemon import Pmuctl, total
from support.sampling import FRAME_POINTERS, HOTSPOTS, compile_hotspots, perf_percentages, read_profile
from support.waiting import wait_for

MS = 1_000_000
GROUP = 64001
OWNER = {"user": 64010, "group": 64010, "extra_groups": [GROUP]}
MEMBER = {"user": 64011, "group": GROUP, "extra_groups": []}
# With 3,000 samples, three points are nearly four standard deviations.
FINE = ("-F", 3001)

pytestmark = pytest.mark.usefixtures("libdw")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hotspots")
    return {"fp": compile_hotspots(folder / "fp", FRAME_POINTERS), "dwarf": compile_hotspots(folder / "dwarf")}


@pytest.fixture
def program(programs, new_folder):
    """A copy with frame pointers that any user can run, and that a test may spoil."""
    return Path(shutil.copy(programs["fp"], new_folder() / "hotspots"))


@pytest.fixture
def public_build(public_build, build):
    shutil.copy(build / "pmud-symbols", public_build)
    return public_build


class Waiter:
    """hotspots, spinning whenever it is told to."""

    def __init__(self, command):
        self.process = subprocess.Popen([*command, "wait", "150"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == b"ready\n"

    def spin(self):
        os.write(self.process.stdin.fileno(), b"\n")
        assert self.process.stdout.readline() == b"ready\n"


@pytest.fixture
def start_waiter(cleanup):
    def start(*command):
        waiter = Waiter(command)
        cleanup.enter_context(waiter.process)
        return waiter
    return start


def record(daemon, *arguments, name="p", **selection):
    daemon.run("record", "--name", name, *arguments)
    return read_profile(daemon, name, **selection)


def profile_of(daemon, waiter, *arguments, name="p"):
    daemon.start("--name", name, "--profile", "-F", 999, *arguments)
    waiter.spin()
    daemon.run("stop", name)
    return read_profile(daemon, name)


@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
def test_three_quarters_and_one_quarter_as_perf_reports_them(daemon, programs, call_graph, tmp_path):
    profile = record(daemon, *FINE, "--call-graph", call_graph, "--", programs[call_graph], "spin", 1000)
    shares = {name: profile.percent_in("main", "spin", "one_round", name) for name in ("heavy", "light")}
    assert shares == {"heavy": pytest.approx(75, abs=3), "light": pytest.approx(25, abs=3)}

    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    subprocess.run(["perf", "record", "-q", "-N", "-F", "3001", "-e", "cpu-clock:u", "-o", tmp_path / "perf.data",
                    programs[call_graph], "spin", "1000"], check=True)
    theirs = perf_percentages(tmp_path / "perf.data")
    assert shares == {name: pytest.approx(theirs[name], abs=3) for name in shares}


def test_lines_inlined_functions_and_build_ids(daemon, program):
    profile = record(daemon, "--", program, "spin", 200)
    lines = [line.strip() for line in HOTSPOTS.read_text().splitlines()]
    hottest = max(profile.samples, key=lambda sample: sample.weight)
    *_, call, caller, leaf = hottest.frames
    assert hottest.functions[-3:] == ["one_round", "heavy", "churn"]
    assert [lines[frame["line"] - 1] for frame in (call, caller)] == ["heavy(steps);", "keep(churn(sink, 3 * steps));"]
    assert lines[leaf["line"] - 1].startswith(("for (", "value ="))
    assert (leaf["file"], leaf["module"], leaf["kind"]) == (str(HOTSPOTS), str(program), "native")
    assert leaf["build_id"] in subprocess.check_output(["readelf", "-n", program], text=True)
    assert hottest.thread["command"] == "hotspots"
    assert profile.sources[0]["name"] in ("cycles", "cpu-clock")
    assert total(daemon.rows("p"), "task-clock") >= 200 * MS


def test_cxx_names_and_clangs_debug_information(daemon, tmp_path):
    if not shutil.which("clang"):
        pytest.skip("clang is not installed")
    program = compile_hotspots(tmp_path / "cxx", FRAME_POINTERS, "-xc++", compiler="clang")
    profile = record(daemon, "--", program, "spin", 200)
    assert profile.percent_in("one_round()", "heavy(long)", "churn(unsigned long, long)") > 50


def test_kernel_frames_stand_on_the_users(daemon):
    profile = record(daemon, "--call-graph", "dwarf", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=5000")
    assert profile.percent_in("vfs_read") > 50
    assert profile.percent(lambda s: s.frames[0]["kind"] == "native" and s.frames[-1]["kind"] == "kernel") > 50


def test_record_leaves_the_command_its_output_and_status(daemon, program):
    result = daemon.run("record", "--", "sh", "-c", '"$0" spin 100; echo done; exit 7', program, status=7)
    assert result.stdout == "done\n" and "heavy" in result.stderr
    assert json.loads(daemon.run("--json", "record", program, "spin", 10).stderr)


def test_another_event(daemon):
    daemon.run("record", "--name", "p", "-e", "page-faults", "--", "ls", "/")
    profile = read_profile(daemon, "p")
    assert [(source["name"], source["unit"]) for source in profile.sources] == [("page-faults", "")]
    assert profile.samples


def test_short_lived_children_have_names(daemon, program):
    profile = record(daemon, "--", "sh", "-c", 'for i in 1 2 3 4 5 6 7 8 9 10; do "$0" spin 15; done', program)
    assert len({sample.thread["pid"] for sample in profile.samples if "heavy" in sample.functions}) == 10


def strip(path):
    subprocess.run(["strip", path], check=True)


def wreck_sections(path):
    """The kernel runs it by its program headers alone."""
    data = bytearray(path.read_bytes())
    (table,) = struct.unpack_from("<Q", data, 0x28)
    data[table:] = bytes((37 * i + 11) % 256 for i in range(len(data) - table))
    path.write_bytes(data)


def wreck_header(path):
    data = bytearray(path.read_bytes())
    data[4:7] = b"\x07\x07\x07"
    path.write_bytes(data)


@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
@pytest.mark.parametrize("spoil", [strip, wreck_sections, wreck_header])
def test_a_stripped_or_malformed_binary_costs_only_its_own_names(daemon, programs, program, spoil, call_graph):
    spoil(program)
    profile = record(daemon, "--call-graph", call_graph, "--", "sh", "-c", '"$0" spin 100; "$1" spin 100', program,
                     programs["fp"])
    own = {frame["function"] for s in profile.samples for frame in s.frames if frame["module"] == str(program)}
    assert all(re.fullmatch(r"hotspots\+0x[0-9a-f]+", function) for function in own)
    assert profile.percent(lambda sample: sample.frames[-1]["module"] == str(program)) > 25
    assert profile.percent_in("main", "spin", "one_round") > 25


def test_a_deleted_or_replaced_binary_keeps_its_names(daemon, program, start_waiter):
    waiter = start_waiter(program)
    program.unlink()
    shutil.copy("/bin/true", program)
    assert profile_of(daemon, waiter, "--pid", waiter.pid).percent_in("one_round", "heavy") > 50


def test_a_binary_in_another_mount_namespace(daemon, program, start_waiter, new_folder):
    hidden = new_folder()
    script = f'mount -t tmpfs none {hidden} && cp {program} {hidden}/inner && exec {hidden}/inner "$@"'
    waiter = start_waiter("unshare", "--mount", "sh", "-c", script, "sh")
    profile = profile_of(daemon, waiter, "--pid", waiter.pid)
    assert not list(hidden.iterdir())
    assert profile.percent(lambda s: "heavy" in s.functions and s.frames[-1]["module"] == f"{hidden}/inner") > 50


def test_generated_code_is_named_by_its_perf_map(daemon, new_folder):
    if os.uname().machine != "x86_64":
        pytest.skip("its machine code is x86-64")
    script = """if True:
        import ctypes, mmap, os
        code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        code.write(bytes.fromhex("48ffcf75fbc3"))  # dec rdi; jnz back; ret
        address = ctypes.addressof(ctypes.c_char.from_buffer(code))
        with open(f"/tmp/perf-{os.getpid()}.map", "w") as names:
            print(f"{address:x} 6 stale\\n{address:x} 6 Loop::count down", file=names)
        ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(500_000_000)
    """
    own_tmp = f'mount --bind {new_folder()} /tmp && exec "$0" -I -S -c "$1"'
    profile = record(daemon, "--", "unshare", "--mount", "--pid", "--fork", "sh", "-c", own_tmp, sys.executable, script)
    assert profile.percent(lambda s: (s.functions[-1], s.frames[-1]["kind"]) == ("Loop::count down", "jit")) > 25


def children(pid):
    return [int(child) for child in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()]


def test_binaries_are_read_without_rights_by_a_process_that_may_die(daemon, programs, start_waiter):
    first, second = start_waiter(programs["fp"]), start_waiter(programs["dwarf"])
    daemon.start("--name", "p", "--profile", "--call-graph", "dwarf", "--pid", f"{first.pid},{second.pid}")
    first.spin()
    wait_for(lambda: read_profile(daemon, "p").samples, "the first samples")
    (reader,) = children(daemon.pid)
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{reader}/status").read_text().splitlines())
    assert (set(status["Uid"].split()), status["Groups"].strip(), int(status["CapPrm"], 16)) == ({"65534"}, "", 0)
    assert int(Path(f"/proc/{reader}/oom_score_adj").read_text()) == 1000
    assert "libdw" not in Path(f"/proc/{daemon.pid}/maps").read_text()

    os.kill(reader, signal.SIGKILL)
    second.spin()
    daemon.run("stop", "p")
    named = {s.thread["pid"] for s in read_profile(daemon, "p").samples if "heavy" in s.functions}
    assert named == {first.pid, second.pid}
    assert (daemon.session("p")["notes"], children(daemon.pid)) == ([], [])


@pytest.mark.parametrize("call_graph, fault, cause", [
    ("fp", "abort", "reading it crashed pmud-symbols"), ("dwarf", "abort", "reading it crashed pmud-symbols"),
    pytest.param("fp", "pause", "it takes too long to read", marks=pytest.mark.slow)])
def test_a_binary_that_stops_its_reader_costs_only_its_own_names(root, start_daemon, public_build, programs, program,
                                                                 call_graph, fault, cause):
    """The real reader, with a libdw that fails on one file."""
    library, reader, real = (public_build / name for name in ("fault.so", "pmud-symbols", "real-symbols"))
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-o", library, "-"], check=True, text=True, input=f"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        void *dwfl_report_elf(void *dwfl, const char *name, const char *path, int fd, long base, _Bool add) {{
            if (strcmp(path, "{program}") == 0) {fault}();
            return ((__typeof__(&dwfl_report_elf))dlsym(RTLD_NEXT, __func__))(dwfl, name, path, fd, base, add);
        }}""")
    reader.rename(real)
    reader.write_text(f"#!/bin/sh\nLD_PRELOAD={library} ASAN_OPTIONS=verify_asan_link_order=0 exec {real}\n")
    reader.chmod(0o755)
    daemon = start_daemon(programs=public_build)
    profile = record(daemon, "--call-graph", call_graph, "--", "sh", "-c", '"$0" spin 100; "$1" spin 100', program,
                     programs["fp"])
    assert profile.percent_in("main", "spin", "one_round") > 25
    assert profile.percent(lambda sample: sample.frames[-1]["module"] == str(program)) > 25
    assert f"the frames of {program} have no names: {cause}" in daemon.session("p")["notes"]


def test_cgroups_are_profiled_with_their_descendants_and_selected(daemon, cgroup, program, start_waiter):
    web, outside, late = start_waiter(program), start_waiter(program), start_waiter(program)
    cgroup.child("web.service").add(web.pid)
    daemon.start("--name", "p", "--profile", "-F", 499, "--cgroup", cgroup.path)
    cgroup.child("late/inner").add(late.pid)
    for waiter in (web, outside, late):
        waiter.spin()
    daemon.run("stop", "p")

    def threads(**selection):
        return {(s.thread["pid"], s.thread["cgroup"]) for s in read_profile(daemon, "p", **selection).samples}

    in_web, in_late = (web.pid, f"{cgroup.path}/web.service"), (late.pid, f"{cgroup.path}/late/inner")
    assert threads() == threads(cgroups=[cgroup.path]) == {in_web, in_late}
    assert threads(cgroups=[f"{cgroup.path[1:]}/web"]) == {in_web}
    assert threads(cgroups=[f"{cgroup.path}/late"]) == {in_late}
    assert read_profile(daemon, "p").percent_in("one_round", "heavy") > 50
    with pytest.raises(LookupError, match=f"did you mean '{cgroup.path[1:]}/web.service'"):
        threads(cgroups=["web.service"])  # That would be the host's.
    with pytest.raises(LookupError, match=f"did you mean '{cgroup.path}/late'"):
        threads(cgroups=[f"{cgroup.path}/lat"])


def test_the_machine_and_one_cpu(daemon, program, start_waiter):
    cpus = sorted(os.sched_getaffinity(0))
    waiter = start_waiter("taskset", "-c", str(cpus[0]), program)

    def seen(name, *target):
        return any(s.thread["pid"] == waiter.pid and "heavy" in s.functions
                   for s in profile_of(daemon, waiter, *target, name=name).samples)

    assert seen("machine") and seen("own", "--cpu", cpus[0])
    assert len(cpus) == 1 or not seen("other", "--cpu", cpus[1])


def test_selection_by_phase_and_time_and_nothing_while_paused(daemon, program, start_waiter):
    a, b, c, paused = (start_waiter(program) for _ in range(4))
    daemon.start("--name", "p", "--profile", "--pid", f"{a.pid},{b.pid},{c.pid},{paused.pid}")
    began = time.monotonic_ns()
    a.spin()
    daemon.run("phase", "load")
    b.spin()
    daemon.run("phase", "--end")
    daemon.run("pause")
    paused.spin()
    daemon.run("resume")
    daemon.run("mark", "last")
    c.spin()
    daemon.run("stop")

    def pids(**selection):
        return {s.thread["pid"] for s in read_profile(daemon, "p", **selection).samples if "spin" in s.functions}

    assert (pids(), pids(phase="load"), pids(phase="-")) == ({a.pid, b.pid, c.pid}, {b.pid}, {a.pid, c.pid})
    assert (pids(since="last"), pids(until="last"), pids(until="-1h")) == ({c.pid}, {a.pid, b.pid}, set())
    timeline = read_profile(daemon, "p", timeline=True).samples
    assert all(began < s.monotonic_ns < time.monotonic_ns() for s in timeline if "spin" in s.functions)
    assert len(timeline) == sum(sample.count for sample in read_profile(daemon, "p").samples)
    with pytest.raises(LookupError, match="did you mean 'load'"):
        pids(phase="laod")


def test_threads_run_wait_and_sleep(daemon, program):
    cpu = min(os.sched_getaffinity(0))
    profile = record(daemon, "-e", "sched:sched_switch", "--", "taskset", "-c", cpu, "sh", "-c",
                     '"$0" nap 200 & "$0" nap 200; wait', program, timeline=True)
    profile.states = [state for state in profile.states if state.thread["command"] == "hotspots"]
    totals = profile.time_by_state()
    assert totals["r"] >= 780 * MS and totals["s"] >= 390 * MS and totals["q"] >= 200 * MS
    assert {state.cpu for state in profile.states if state.letter == "r"} == {cpu}
    for tid in {state.thread["tid"] for state in profile.states}:
        states = sorted((state for state in profile.states if state.thread["tid"] == tid), key=lambda s: s.monotonic_ns)
        assert all(a.monotonic_ns + a.length_ns == b.monotonic_ns for a, b in zip(states, states[1:]))
        nap = max(range(len(states)), key=lambda i: states[i].length_ns * (states[i].letter == "s"))
        assert [state.letter for state in states[nap - 1:nap + 3]] == list("rsqr")
    assert profile.percent_in("heavy") > 50


def test_a_process_that_ends_at_once_keeps_its_name(daemon, start_workload):
    workload = start_workload()
    name = daemon.start("--pid", workload.pid, "--profile", *FINE)
    workload.do("spin", 3)
    workload.end()
    daemon.run("stop", name, status=None)
    assert {sample.thread["command"] for sample in read_profile(daemon, name).samples} == {"workload"}


def test_lost_samples_are_counted_and_shown(daemon, program, start_waiter):
    """On one CPU, since the rings of several together could hold all."""
    waiter = start_waiter("taskset", "-c", str(min(os.sched_getaffinity(0))), program)
    daemon.start("--name", "p", "--profile", "--sample-event", "cpu-clock", "--call-graph", "dwarf", "-F", 999,
                 "--pid", waiter.pid)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(3):
            waiter.spin()
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    waiter.spin()
    daemon.run("stop", "p")
    profile = read_profile(daemon, "p")
    (source,) = profile.sources
    assert source["lost"] > 0 and source["samples"] + source["lost"] == pytest.approx(4 * 150, rel=0.2)
    assert f"{source['lost']} samples" in profile.notes[0]
    assert f"{source['lost']} samples" in daemon.run("show", "p").stdout


def test_throttling_is_noted(daemon, program):
    """This tracepoint counts nanoseconds, so that its first hits each ask for more samples than a tick may have."""
    if "error" in daemon.call("Encode", events="sched:sched_stat_runtime"):
        pytest.skip("this kernel has no tracepoint sched_stat_runtime")
    record(daemon, "-e", "sched:sched_stat_runtime", "--", program, "spin", 100, name="throttled")
    assert "the kernel throttled" in daemon.run("show", "throttled").stdout
    record(daemon, "-e", "cpu-clock", "-F", 99, "--", program, "spin", 100, name="calm")
    assert "the kernel throttled" not in daemon.run("show", "calm").stdout


def test_a_backup_has_the_profile_and_deleting_removes_it(daemon, program, start_daemon, new_folder):
    profile = record(daemon, "--", program, "spin", 100)
    copy = new_folder() / "copy.db"
    daemon.run("backup", copy)
    assert read_profile(start_daemon(db=copy), "p") == profile
    daemon.run("delete", "p")
    with sqlite3.connect(f"file:{daemon.db}?mode=ro", uri=True) as db:
        assert [db.execute(f"SELECT * FROM profile_{table}").fetchall() for table in ("segments", "blocks")] == [[], []]


def test_a_standing_session_takes_a_profile(root, start_daemon, program, start_waiter):
    waiter = start_waiter(program)
    daemon = start_daemon(config=f"[session always]\nprofile = yes\npid = {waiter.pid}\n")
    waiter.spin()
    wait_for(lambda: any("heavy" in s.functions for s in read_profile(daemon, "always").samples), "its samples")


@pytest.mark.parametrize("arguments, status, message", [
    (["start", "-F", 99], 2, "need --profile"),
    (["start", "--profile", "-F", 10**6], 2, "samples a second"),
    (["start", "--profile", "--call-graph", "dwraf"], 2, "did you mean 'dwarf'"),
    (["start", "--profile", "--sample-event", "cpu-clok"], 2, "did you mean 'cpu-clock'"),
    (["start", "--profile", "--sample-event", "psi.cpu.some"], 2, "one perf event"),
    (["live", "--profile", "--count", 1], 2, "takes no --profile"),
    (["record", "-e", "cpu-clock,psi.cpu.some", "true"], 125, "one perf event"),
    (["start", "--profile", "--call-graph", "dwarf,1M"], 2, "1 KiB to 64 KiB"),
    (["start", "--profile", "--call-graph", "dwarf,"], 2, "size"),
    (["start", "--profile", "--call-graph", "fp,16K"], 2, "only --call-graph dwarf"),
    (["record", "no-such-program"], 127, "cannot run"),
])
def test_a_bad_request_leaves_no_session(daemon, arguments, status, message):
    assert message in daemon.run(*arguments, status=status).stderr
    assert daemon.json("list") == []


def test_rights(root, start_daemon, public_build, program, cgroup, tmp_path):
    groups = tmp_path / "group"
    groups.write_text(f"root:x:0:\npmud:x:{GROUP}:\n")
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/group && exec "$@"', groups]
    daemon = start_daemon(programs=public_build, wrapper=wrapper)
    for target in ([], ["--cpu", 0], ["--cgroup", cgroup.path], ["--all-cgroups"]):
        assert "only root may profile" in daemon.run("start", "--profile", *target, status=1, **OWNER).stderr
    assert "only root may profile" in daemon.run("record", "--system", "true", status=125, **OWNER).stderr
    assert "not yours" in daemon.run("start", "--profile", "--pid", os.getpid(), status=1, **OWNER).stderr

    daemon.run("record", "--name", "p", program, "spin", 100, **OWNER)
    assert read_profile(daemon, "p").percent_in("heavy") > 50
    assert "heavy" in daemon.run("export", "folded", "p", **OWNER).stdout
    assert "only its owner or root" in daemon.run("export", "folded", "p", status=1, **MEMBER).stderr


@pytest.mark.parametrize("options", [[], ["--call-graph", "dwarf", "-e", "sched:sched_switch"]])
def test_a_user_needs_no_service(root, public_build, program, new_folder, start_daemon, options):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("kernel.perf_event_paranoid lets no user sample")
    home = new_folder()
    os.chown(home, MEMBER["user"], MEMBER["group"])
    Pmuctl("prlimit", "--memlock=0", public_build / "pmuctl", "--db", home / "own.db").run(
        "record", "--name", "p", "-F", 299, *options, program, "spin", 300, **MEMBER)
    copy = shutil.copy(home / "own.db", new_folder())
    profile = read_profile(start_daemon(db=Path(copy)), "p", timeline=True)
    assert profile.percent_in("main", "spin", "one_round", "heavy") > 50
    assert bool(profile.states) == bool(options)
    sees_kernel = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2
    assert sees_kernel or profile.sources[0]["name"].endswith(":u")


GOOD = {"frames": [{"kind": "python", "function": "f", "file": "a.py", "line": 3}], "stacks": [[0, 0]],
        "threads": [{"pid": 1, "tid": 1, "command": "main"}],
        "samples": {"stack": [0], "thread": [0], "category": "w", "weight": [5], "monotonic_ns": [1]}}


def test_added_samples_are_checked_and_stored(daemon):
    daemon.start("--name", "p")
    for change in ({"stacks": [[1]]}, {"stacks": [[0] * 1025]}, {"threads": []},
                   *({"samples": GOOD["samples"] | column} for column in (
                       {"category": "r"}, {"weight": [-1]}, {"stack": [0, 0]}, {"monotonic_ns": [2**62]}))):
        assert daemon.call("AddProfile", session="p", **GOOD | change)["error"] == "io.pmud.BadUsage"
    with pytest.raises(LookupError, match="has no profile"):
        read_profile(daemon, "p")
    assert daemon.call("AddProfile", session="p", **GOOD) == {"parameters": {}}
    assert [(sample.functions, sample.weight) for sample in read_profile(daemon, "p").samples] == [(["f", "f"], 5)]
