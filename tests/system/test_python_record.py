"""pmuctl record finds Python by itself, and attaches to processes that run."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.daemon import Pmuctl
from support.pythons import NEWEST, OLDEST, SPIN, interpreter, python_source, total_seconds
from support.users import MEMBER, STRANGER
from support.waiting import wait_for

oldest_and_newest = pytest.mark.parametrize("version", [OLDEST, NEWEST])

SERVER = SPIN + "print(flush=True)\nwhile True: first()"


@pytest.fixture
def start_server(lone_python, cleanup):
    def start(text=SERVER, **options):
        process = cleanup.enter_context(lone_python.spawn("-c", text, **options))
        cleanup.callback(process.kill)
        return process
    return start


@oldest_and_newest
def test_it_finds_python_among_the_children(daemon, lone_python):
    script = lone_python.save(SPIN + "first()")
    # The second outlives the shell that starts it.
    result = daemon.run("record", "--", "sh", "-c", '"$0" "$1"; sh -c \'"$0" "$1" &\' "$0" "$1" | cat',
                        lone_python.program, script)
    assert re.search(r"samples of python at 999 Hz.*\n.*INTERPRETER.*\n.*program.py +spin\n", result.stderr)
    assert total_seconds(daemon)["first"] == pytest.approx(0.3, abs=0.05)


def test_other_programs_get_no_table_for_it(daemon):
    assert "python" not in daemon.run("record", "--", "sleep", "0.1").stderr.lower()


@oldest_and_newest
def test_it_attaches_for_a_duration(daemon, start_server):
    server = start_server()
    result = daemon.run("record", "--name", "attached", "--pid", server.pid, "--duration", "500ms")
    sources = daemon.json("profile", "attached")["sources"]
    assert len(sources) == 2 and "spin" in result.stderr and server.poll() is None
    assert sources[0]["weight"] == pytest.approx(sources[1]["weight"], rel=0.2)
    assert total_seconds(daemon)["first"] == pytest.approx(python_source(daemon)["weight"] / 1e9, rel=0.05)
    assert daemon.session("attached")["state"] == "stopped"


@pytest.mark.parametrize("resumes", [True, False])
def test_a_pause_is_left_out(daemon, start_server, resumes):
    server = start_server(SPIN + """
def skipped():
    first()
while True:
    print(flush=True)
    globals()[input()]()
""")

    def call(function):
        print(function, file=server.stdin, flush=True)
        server.stdout.readline()

    with daemon.spawn("record", "--name", "attached", "--pid", server.pid) as record:
        wait_for(lambda: daemon.json("list"), "the session")
        wait_for(lambda: call("first") or daemon.json("profile", "attached")["sources"][1:], "Python's samples")
        daemon.run("pause", "attached")
        call("skipped")
        if resumes:
            daemon.run("resume", "attached")
            call("second")
        daemon.run("stop", "attached")
        record.communicate(timeout=60)
    seconds = total_seconds(daemon)
    assert seconds.get("skipped", 0) < 0.05 < seconds["first"] and (seconds.get("second", 0) > 0.05) == resumes


@pytest.mark.parametrize("end", ["interrupt", "exit", "stop"])
def test_without_a_duration_it_goes_on(daemon, start_server, end):
    server = start_server()
    with daemon.spawn("record", "--name", "attached", "--pid", server.pid) as record:
        wait_for(lambda: daemon.json("list"), "the session")
        used = cpu_seconds(server.pid)
        wait_for(lambda: cpu_seconds(server.pid) > used + 0.2, "some work")
        {"interrupt": lambda: record.send_signal(signal.SIGTERM), "exit": server.kill,
         "stop": lambda: daemon.run("stop", "attached")}[end]()
        assert "spin" in record.communicate(timeout=60)[1] and record.returncode == 0
    assert total_seconds(daemon)["first"] > 0.1 and daemon.session("attached")["state"] == "stopped"


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def test_it_attaches_to_native_code_while_a_command_runs(daemon, cleanup):
    busy = cleanup.enter_context(subprocess.Popen(["sha256sum", "/dev/zero"]))
    cleanup.callback(busy.kill)
    daemon.run("record", "--pid", busy.pid, "--", "sleep", "0.3")
    assert {line.split(";")[0] for line in daemon.run("export", "folded").stdout.splitlines()} == {"sha256sum"}


@pytest.mark.parametrize("arguments, message", [
    ([], "a command, or --pid"), (["--duration", "1s", "--", "true"], "--duration is for"),
    (["--pid", "x"], "not a process id"), (["--pid", "4194303", "--duration", "1s"], "4194303")])
def test_bad_usage(daemon, arguments, message):
    assert message in daemon.run("record", *arguments, status=125).stderr


@pytest.mark.parametrize("version, message", [("3.8", "it is too old"), ("3.14t", "it is a free-threaded build")])
def test_a_python_that_cannot_be_read_gets_a_message_and_no_profile(daemon, lone_python, message):
    result = daemon.run("record", "--", lone_python.program, "-c", SPIN + "first()")
    assert re.search(rf"cannot read the Python of process \d+: {message}", result.stderr)
    assert "python" not in [source["name"] for source in daemon.json("profile")["sources"]]


def test_a_program_that_only_has_the_name_gets_a_message(daemon, tmp_path):
    program = shutil.copy("/bin/sleep", tmp_path / "python3")
    assert "does not export the symbols" in daemon.run("record", "--", program, "0.7").stderr


@oldest_and_newest
def test_a_program_that_links_libpython(daemon, lone_python, version, tmp_path):
    prefix = lone_python.program.parents[1]
    # It uses one of the library's variables, and so gets its own copy of that.
    source = lone_python.save("int Py_BytesMain(int, char **);\nextern long PyCode_Type[];\n"
                              "int main(int c, char **v) { return *PyCode_Type ? Py_BytesMain(c, v) : 1; }", "a.c")
    subprocess.run(["cc", source, "-o", tmp_path / "host", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib",
                    f"-lpython{version}"], check=True)
    daemon.run("record", "--", "env", f"PYTHONHOME={prefix}", tmp_path / "host", "-c", SPIN + "first()")
    assert total_seconds(daemon)["first"] == pytest.approx(0.15, abs=0.04)


@oldest_and_newest
def test_a_container_s_python_whose_file_is_gone(daemon, lone_python, tmp_path):
    script = lone_python.save(SPIN + """
import os, sys, threading
os.unlink(sys.executable)
thread = threading.Thread(target=second)
thread.start()
first()
thread.join()
""")
    (tmp_path / "inner").mkdir()
    daemon.run("record", "--", "unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c",
               'mount -t tmpfs none "$2" && cp "$0" "$2/app" && PYTHONHOME=$3 exec "$2/app" "$1"', lone_python.program,
               script, tmp_path / "inner", lone_python.program.parents[1])
    seconds = total_seconds(daemon)
    assert (seconds["first"], seconds["second"]) == pytest.approx((0.15, 0.15), abs=0.04)


def test_root_leaves_the_parsing_to_a_process_without_rights(daemon, start_server, lone_python):
    lone_python.folder = Path("/")
    server = start_server(**STRANGER)
    with daemon.spawn("record", "--pid", server.pid) as record:
        def reader_status():
            found = subprocess.run(["pgrep", "-P", str(record.pid), "-u", "65534"], capture_output=True, text=True)
            return found.stdout and Path(f"/proc/{found.stdout.strip()}/status").read_text()
        wait_for(lambda: "NoNewPrivs:\t1" in reader_status(), "the reader")
        assert "CapPrm:\t0000000000000000" in reader_status()
        used = cpu_seconds(server.pid)
        wait_for(lambda: cpu_seconds(server.pid) > used + 0.1, "some work")
        record.terminate()
        assert "spin" in record.communicate(timeout=60)[1]


def test_an_ordinary_user_without_the_service(root, build, public_build, new_folder, start_server, lone_python):
    shutil.copy(build / "pmud-symbols", public_build)
    lone_python.folder = home = new_folder()
    os.chown(home, MEMBER["user"], -1)
    own = Pmuctl(public_build / "pmuctl", "--db", home / "own.db")
    for target in ["--pid", start_server(**MEMBER).pid, "--duration", "300ms"], \
            ["--", interpreter("debian"), "-c", SPIN + "first()"]:
        result = own.run("--json", "record", *target, cwd=home, **MEMBER)
        sources = json.loads(result.stderr[result.stderr.index("{"):])["sources"]
        assert [source["rows"][0]["function"] for source in sources if source["name"] == "python"] == ["spin"]

    hidden = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n"  # PR_SET_DUMPABLE
    result = own.run("record", "--", interpreter("debian"), "-c", hidden + "import os\nif os.fork(): os.wait()\n"
                     "else: import time; time.sleep(0.3)", cwd=home, **MEMBER)
    assert "reading its memory takes CAP_SYS_PTRACE" in result.stderr


# A thread that runs C alone, and so never looks at its own state, gets frames that are made up at random.
DAMAGING = SPIN + """
import ctypes, random, struct, sys, threading
ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_size_t
states, libc = [], ctypes.CDLL(None)
lock = ctypes.c_int()
libc.pthread_spin_init(ctypes.byref(lock), 0), libc.pthread_spin_lock(ctypes.byref(lock))
def stuck():
    states.append(ctypes.pythonapi.PyThreadState_Get())
    libc.pthread_spin_lock(ctypes.byref(lock))
thread = threading.Thread(target=stuck)
thread.start()
sys.setswitchinterval(60)
while not states: time.sleep(0.01)
time.sleep(0.05)

top = ctypes.c_size_t.from_address(states[0] + int(sys.argv[1]))
real, fake = top.value, ctypes.create_string_buffer(1 << 16)
base = ctypes.addressof(fake)
code = id(spin.__code__)
choices = [0, 1, 2**63, 2**64 - 8, real, code, code + 220, id(type(spin.__code__)), id(globals()), id("text"), id(str)]
random.seed(1)
rounds = [struct.pack("256Q", *(random.choice([random.choice(choices), base + 8 * random.randrange(200)])
                                for _ in range(256))) for _ in range(300)]
for words in rounds:
    fake.raw = words
    top.value = base
    time.sleep(0.001)
top.value = real
libc.pthread_spin_unlock(ctypes.byref(lock))
thread.join()
first()
"""


@oldest_and_newest
def test_frames_that_make_no_sense_are_lost_and_nothing_else(daemon, lone_python, version, source):
    layouts = (source / "client/pyreader/layouts.c").read_text()
    offset = re.search(rf"(?s)minor = {version[2:]},.*?thread_frame = (\d+)", layouts)[1]
    result = daemon.run("record", "--", lone_python.program, lone_python.save(DAMAGING), offset)
    assert "reader" not in result.stderr and python_source(daemon)["lost"] > 0
    assert total_seconds(daemon)["first"] == pytest.approx(0.15, abs=0.04)
