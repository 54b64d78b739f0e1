"""With default options, a profile has the right callers and names, whatever the program is and does."""

import os
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support.daemon import Pmuctl
from support.sampling import FRAME_POINTERS, compile_stacks, read_profile, rows_of
from support.waiting import wait_for

USER = {"user": 64012, "group": 64012, "extra_groups": []}
QUERY = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c WHERE x < 2000000) SELECT sum(x) FROM c"
only_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="its machine code is x86-64")


@pytest.fixture(scope="module")
def built(libdw, tmp_path_factory):
    return compile_stacks(tmp_path_factory.mktemp("stacks") / "stacks")


@pytest.fixture
def program(built, new_folder):
    return Path(shutil.copy(built, new_folder()))


@pytest.fixture
def start_steps(cleanup):
    """Runs the command up to its first `wait`. proceed() goes on to the next, or to its end."""
    def start(*command):
        process = cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        cleanup.callback(Path(f"/tmp/perf-{process.pid}.map").unlink, missing_ok=True)
        assert process.stdout.readline() == b"ready\n"
        return process
    return start


def proceed(process):
    os.write(process.stdin.fileno(), b"\n")
    process.stdout.readline()


def record(daemon, *arguments, name="p"):
    daemon.run("record", "--name", name, *arguments)
    return read_profile(daemon, name)


def with_own_tmp(folder, program):
    shutil.copy(program, folder)
    folder.chmod(0o1777)
    return ["unshare", "--mount", "sh", "-c", f'mount --bind {folder} /tmp && exec /tmp/stacks "$@"', "sh"]


def test_debians_sqlite_has_its_callers(daemon, built):
    """By default, callers are right without frame pointers."""
    if not shutil.which("sqlite3"):
        pytest.skip("sqlite3 is not installed")
    profile = record(daemon, "--", "sqlite3", ":memory:", QUERY)
    assert profile.percent_in("sqlite3_step", "sqlite3VdbeExec") > 97
    assert profile.percent_in("[truncated]") < 2


def test_a_started_profile_has_callers_without_frame_pointers(daemon, program, start_steps):
    process = start_steps(program, "wait", "early=200")
    daemon.start("--name", "p", "--profile", "--pid", process.pid)
    proceed(process)
    daemon.wait_stopped("p")
    assert read_profile(daemon, "p").percent_in("main", "run_steps", "early", "shared") > 90


def test_a_stack_that_is_cut_short_is_marked_and_more_can_be_copied(daemon, program):
    assert "cut short" in daemon.run("record", "--name", "cut", program, "deep=50").stderr
    cut = read_profile(daemon, "cut")
    assert cut.percent(lambda sample: sample.functions[:2] == ["[truncated]", "deep"]) > 90
    whole = record(daemon, "--call-graph", "dwarf,64K", program, "deep=50")
    assert whole.percent_in("main", "run_steps", *["deep"] * 51, "shared") > 90
    assert whole.percent_in("[truncated]") < 5


def test_frame_pointers_go_on_where_the_copy_ends(daemon, built, tmp_path):
    program = compile_stacks(tmp_path / "stacks", FRAME_POINTERS)
    assert record(daemon, program, "deep=100").percent_in("main", "run_steps", *["deep"] * 101, "shared") > 90
    if int(Path("/proc/sys/kernel/perf_event_max_stack").read_text()) < 200:
        assert record(daemon, "--call-graph", "fp", program, "deep=200", name="fp").percent_in("[truncated]") > 90


def test_stripped_code_has_a_row_for_each_function_and_a_hint(daemon, program):
    symbols = dict(line.split()[::-2] for line in subprocess.check_output(["nm", program], text=True).splitlines()
                   if len(line.split()) == 3)
    subprocess.run(["strip", program], check=True)
    summary = daemon.run("record", "--name", "p", program, "early=300", "late=100").stderr
    assert "is in code without names, in stacks; install its debug symbols" in summary
    rows = rows_of(daemon, "p")
    totals = [rows[f"stacks+{int(symbols[name], 16):#x}"]["total_percent"] for name in ("shared", "early", "late")]
    assert totals == pytest.approx([100, 75, 25], abs=3)
    assert f"stacks+{int(symbols['early'], 16):#x};" in daemon.run("export", "folded", "p").stdout


def split_debug(program, debug):
    debug.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program], check=True)


@pytest.mark.parametrize("linked", [False, True])
def test_a_debug_file_in_a_container(daemon, program, new_folder, linked):
    (build_id,) = re.findall(r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", program], text=True))
    inner = new_folder()
    by_id = inner / f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    split_debug(program, inner / "debug/stacks.debug" if linked else by_id)
    if linked:
        by_id.parent.mkdir(parents=True)
        by_id.symlink_to("/usr/lib/debug/.build-id/../stacks.debug")
    script = f"mount -t overlay -o lowerdir={inner}:/usr/lib none /usr/lib && exec {program} early=100"
    assert record(daemon, "unshare", "--mount", "sh", "-c", script).percent_in("main", "run_steps", "early") > 50


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_file_in_a_private_folder_if_it_is_the_right_one(daemon, built, new_folder, build_id):
    home = new_folder()
    program = compile_stacks(home / "stacks", f"-Wl,--build-id={build_id}")
    split_debug(program, home / ".debug/stacks.debug")
    for path in home, home / ".debug", home / ".debug/stacks.debug":
        os.chown(path, USER["user"], USER["group"])
        path.chmod(0o700)
    command = ["setpriv", "--reuid", USER["user"], "--regid", USER["group"], "--clear-groups", program, "early=100"]
    assert record(daemon, *command).percent_in("main", "run_steps", "early") > 50
    compile_stacks(home / ".debug/stacks.debug", "-O1", f"-Wl,--build-id={build_id}").chmod(0o644)
    assert record(daemon, *command, name="stale").percent(lambda s: s.functions[-1].startswith("stacks+0x")) > 50


def test_rusts_names(daemon, program):
    mangled = {"early": "_RNvNtCs1234_7mycrate6parser5parse", "late": "_ZN7mycrate4main17h0123456789abcdefE",
               "shared": "_RINvCs1234_7mycrate4hashjEB2_.llvm.123"}
    subprocess.run(["objcopy", *(f"--redefine-sym={old}={new}" for old, new in mangled.items()), program], check=True)
    profile = record(daemon, program, "early=100", "late=100")
    assert profile.percent_in("mycrate::parser::parse", "mycrate::hash::<usize>") > 30
    assert profile.percent_in("mycrate::main") > 30


def generated(profile):
    return {sample.functions[-1] for sample in profile.samples if sample.frames[-1]["kind"] == "jit"}


@only_x86
@pytest.mark.parametrize("steps", [
    "jit=0 jit=1 map=first,second",
    "map=first jit=0 jit=1 early=100 map=first,second",
    "map=first,a_long_name_that_goes early=50 jit=0 early=300 newmap=first,second jit=1",
    "memfd jit=0 jit=1 map=first,second",
    "jit=0 user=64012 jit=1 early=300 map=first,second",
    "map=first jit=0 fork jit=0 jit=1 early=100 map=first,second"])
def test_generated_code_is_named_whenever_its_map_is_written(daemon, program, new_folder, steps):
    profile = record(daemon, *with_own_tmp(new_folder(), program), *steps.split())
    assert generated(profile) == {"first", "second"}
    assert profile.percent_in("main", "run_steps", "run_generated", "second") > 10
    assert generated(read_profile(daemon, "p", timeline=True)) == {"first", "second"}


@only_x86
def test_an_address_has_the_name_that_it_had_then(daemon, program, start_steps):
    process = start_steps(program, "map=old", "wait", "jit=0", "wait", "map=new", "jit=0", "wait")
    daemon.start("--name", "p", "--profile", "-F", 499, "--pid", process.pid)
    proceed(process)
    wait_for(lambda: generated(read_profile(daemon, "p")), "the first samples")
    daemon.run("mark", "rewritten")
    proceed(process)
    daemon.run("stop", "p")
    assert generated(read_profile(daemon, "p", until="rewritten")) == {"old"}
    assert generated(read_profile(daemon, "p", since="rewritten")) == {"new"}


@only_x86
def test_a_late_map_names_samples_of_earlier_segments(daemon, program, start_steps):
    def segments():
        with sqlite3.connect(f"file:{daemon.db}?mode=ro", uri=True) as db:
            return db.execute("SELECT count(*) FROM profile_segments").fetchone()[0]

    process = start_steps(program, "wait", "jit=0", "maze=700", "wait", "early=50", "wait", "map=late", "wait")
    daemon.start("--name", "p", "--profile", "-F", 3001, "--pid", process.pid)
    proceed(process)
    wait_for(lambda: sum(s.count for s in read_profile(daemon, "p").samples) > 1200, "the samples that fill a segment")
    assert generated(read_profile(daemon, "p")) == {"[unknown]"}
    assert "generated code without names" in daemon.run("profile", "p").stderr
    proceed(process)
    wait_for(lambda: read_profile(daemon, "p") and segments() > 1, "a second segment")
    proceed(process)
    daemon.run("stop", "p")
    assert generated(read_profile(daemon, "p")) == {"late"}


def test_a_process_whose_first_thread_has_exited(daemon, program, start_steps):
    process = start_steps(program, "leave", "wait", "early=150", "wait")
    wait_for(lambda: not Path(f"/proc/{process.pid}/maps").read_text(), "the first thread's exit")
    daemon.start("--name", "p", "--profile", "--pid", process.pid)
    proceed(process)
    daemon.run("stop", "p")
    assert read_profile(daemon, "p").percent_in("run_steps", "early", "shared") > 90


def cpu_share(pmuctl, *arguments, **options):
    return pmuctl.json("profile", *arguments, **options)["sources"][0]["cpu_share"]


def test_a_users_profile_says_how_little_it_covers(root, built, public_build, build, new_folder):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("kernel.perf_event_paranoid is not 2")
    shutil.copy(build / "pmud-symbols", public_build)
    home = new_folder()
    os.chown(home, USER["user"], USER["group"])
    pmuctl = Pmuctl(public_build / "pmuctl", "--db", home / "own.db")
    summary = pmuctl.run("record", "--name", "p", "-e", "cpu-clock,page-faults", "dd", "if=/dev/zero", "of=/dev/null",
                         "bs=1M", "count=10000", **USER).stderr
    assert re.search(r"of cpu-clock:u at 999 Hz, 0 lost, covering \d\.\d% of the CPU time", summary)
    assert "since it leaves out the kernel" in summary
    assert cpu_share(pmuctl, "p", "-e", "cpu-clock", **USER) < 0.1 > cpu_share(pmuctl, "p", "-e", "page-faults", **USER)
    graph = pmuctl.run("export", "flamegraph", "p", "-e", "page-faults", **USER).stdout
    assert re.search(r"covering \d\.\d% of", graph)

    checks = {check["name"]: check for check in pmuctl.json("doctor", **USER)["checks"]}
    assert checks["sampling"]["status"] == "limited" and "perf_event_paranoid" in checks["sampling"]["remedy"]
    without_locking = Pmuctl("prlimit", "--memlock=0", public_build / "pmuctl", "--db", home / "own.db")
    assert re.search(r"sample-buffers +limited", without_locking.run("doctor", **USER).stdout)


def test_the_share_of_a_command_a_process_a_cgroup_and_a_part(daemon, program, start_steps, cgroup):
    daemon.run("record", "--name", "command", program, "early=300")
    process = start_steps(program, "wait", "early=300", "wait", "late=300", "wait")
    cgroup.child("inner").add(process.pid)
    targets = {"pid": ["--pid", process.pid], "cgroup": ["--cgroup", cgroup.path, "--cgroup", f"{cgroup.path}/inner"]}
    for name, target in targets.items():
        daemon.start("--name", name, "--profile", "-F", 499, "-e", "page-faults", "-I", "100ms", *target)
    daemon.start("--name", "kernel", "--profile", "--sample-event", "cpu-clock:k", "--pid", process.pid)
    proceed(process)
    daemon.run("phase", "second", "--session", "pid")
    proceed(process)
    for name in *targets, "kernel":
        daemon.run("stop", name)
    for selection in ["command"], ["pid"], ["cgroup"], ["pid", "--phase", "second"]:
        assert cpu_share(daemon, *selection) > 0.6, selection  # A hypervisor's turns count, and have no samples.
    assert cpu_share(daemon, "kernel") < 0.2


def test_doctor_checks_profiles(daemon, built, start_daemon, public_build):
    def statuses(pmuctl):
        return {check["name"]: check["status"] for check in pmuctl.json("doctor")["checks"]}

    found = statuses(daemon)
    assert [found[name] for name in ("sampling", "sample-buffers", "stack-names")] == ["ok"] * 3
    assert {"sample-rate", "kernel-names"} <= set(found)
    (public_build / "pmud-symbols").write_text("#!/bin/false\n")
    (public_build / "pmud-symbols").chmod(0o755)
    assert statuses(start_daemon(programs=public_build))["stack-names"] == "missing"
