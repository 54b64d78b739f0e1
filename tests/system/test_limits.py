"""Hostile and careless clients. Beside each, a standing session must tick on and another user must be served.
How short an interval stays on time is a figure, and so is in the benchmark."""

import contextlib
import json
import os
import re
import resource
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import wide_store
from support.daemon import all_replies, encode_call, read_reply
from support.interface import every_call
from support.prometheus import free_port, get
from support.recording import Recording, column
from support.users import MEMBER, OWNER, ROOT, connect_as, member
from support.waiting import wait_for

MIB = 1 << 20
STANDING = "[session system]\nsystem = yes\nevents = cpu-clock\ninterval = 500ms\n"
EXPORT = {"session": "made-up"}
SOURCE = Path(__file__).parents[2]
QUIET = {"events": ["cpu-clock"], "no_psi": True, "cpus": "0"}


def process_status(daemon, field):
    lines = Path(f"/proc/{daemon.pid}/status").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(f"{field}:")).split()[1])


def holdings(daemon):
    """Threads and descriptors."""
    return process_status(daemon, "Threads"), len(list(Path(f"/proc/{daemon.pid}/fd").iterdir()))


def call_as(daemon, user, method, parameters):
    with connect_as(daemon, user) as connection:
        return all_replies(connection, method, parameters)[-1]


def refusal(reply):
    assert reply.get("error") == "io.pmud.LimitExceeded", str(reply)[:300]
    return reply["parameters"]["message"]


def send_while_open(connection, data):
    """Returns whether it all went."""
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        connection.sendall(data)
        return True
    return False


@pytest.fixture(scope="module")
def long_history(build, tmp_path_factory):
    """A store whose export is far more than a socket holds."""
    recording = Recording([column(f"event{number}") for number in range(8)])
    cgroups = [recording.add("cgroup", f"/slice/service-{number}") for number in range(300)]
    for second in range(600):
        recording.tick({cgroups[second % 300]: {"event0": second + 1}})
    db = tmp_path_factory.mktemp("history") / "pmud.db"
    recording.write(build, db)
    return db


@pytest.fixture
def daemon(start_shared_daemon, long_history, tmp_path, cleanup, sanitized):
    """The checks here run when the test's clients have done their worst, and are still connected."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    port = free_port()
    daemon = start_shared_daemon("--listen", port, config=STANDING, db=Path(shutil.copy(long_history, tmp_path)))
    daemon.port, daemon.max_memory = port, 64 * MIB
    threads, descriptors = holdings(daemon)
    with contextlib.ExitStack() as daemon.clients:
        yield daemon
        daemon.wait_ticks("system")
        assert "error" not in call_as(daemon, OWNER, "Query", {"session": "system"})
        assert "pmud_build_info" in get(port)
        assert daemon.session("system")["late_ticks"] == 0
        assert daemon.call("Status")["parameters"]["store"]["dropped_frames"] == 0
        assert sanitized or process_status(daemon, "VmHWM") * 1024 < daemon.max_memory
    with ThreadPoolExecutor(100) as pool:
        names = [entry["name"] for entry in daemon.call("Status")["parameters"]["sessions"] if not entry["standing"]]
        list(pool.map(lambda name: daemon.call("Stop", session=name), names))
    daemon.call("Status")  # Ended sessions are forgotten at the next look at them.
    # SQLite keeps the descriptors of closed connections for later ones, since closing them would drop its locks.
    wait_for(lambda: holdings(daemon)[0] <= threads and holdings(daemon)[1] - store_descriptors(daemon) <= descriptors,
             "the clients' threads and descriptors to go")


def store_descriptors(daemon):
    with contextlib.suppress(FileNotFoundError):  # One has just closed, and the caller will look again.
        return sum(path.readlink() == daemon.db for path in Path(f"/proc/{daemon.pid}/fd").iterdir())
    return 0


def hold(daemon, user=MEMBER, sending=b""):
    connection = daemon.clients.enter_context(connect_as(daemon, user))
    send_while_open(connection, sending)
    return connection


def test_half_a_message(daemon):
    whole = encode_call("Start", {"name": "whole"})
    waiting = [hold(daemon, sending=whole[:length]) for length in range(len(whole))]
    for connection in waiting[1:-1]:
        connection.shutdown(socket.SHUT_WR)
        assert "within a message" in read_reply(connection)["parameters"]["message"]
    assert [entry["name"] for entry in daemon.call("Status")["parameters"]["sessions"]] == ["system"]
    waiting[-1].sendall(b"\0")
    assert read_reply(waiting[-1])["parameters"]["session"]["name"] == "whole"


def test_100_mb_without_a_terminator(daemon):
    connection = hold(daemon)
    assert sum(send_while_open(connection, b"x" * 10**6) for _ in range(100)) <= 2
    assert "1048576 bytes" in refusal(read_reply(connection))


@pytest.mark.parametrize("message, error", [
    (b"not json", "io.pmud.BadUsage"), (b"", "io.pmud.BadUsage"), (b'{"method":"\xff"}', "io.pmud.BadUsage"),
    (b"[" * 500000, "io.pmud.BadUsage"), (b'{"a":' * 100000, "io.pmud.BadUsage"),
    (b'{"method":"io.pmud.Start","parameters":' + b'{"spec":' * 2000 + b"1" + b"}" * 2001,
     "org.varlink.service.InvalidParameter"),
    (b"{}", "org.varlink.service.InvalidParameter"), (b'{"method":7}', "org.varlink.service.InvalidParameter"),
    (b'{"method":"io.pmud.List","parameters":[]}', "org.varlink.service.InvalidParameter")],
    ids=["text", "nothing", "not-utf8", "deep-arrays", "deep-objects", "deep-spec", "empty", "method", "parameters"])
def test_a_malformed_message(daemon, message, error):
    assert read_reply(hold(daemon, sending=message + b"\0"))["error"] == error


def spoilt(value):
    """Each way to give one part of a valid value another type."""
    yield from (other for other in (True, 1.5, "text", [[]], {"x": {}}) if type(other) is not type(value))
    if isinstance(value, dict):
        yield from (value | {key: wrong} for key in value for wrong in spoilt(value[key]))
    elif isinstance(value, list):
        yield from ([wrong] for wrong in spoilt(value[0]))


def test_every_parameter_of_the_wrong_type(daemon, start_workload):
    connection = hold(daemon, ROOT)
    for method, parameters in every_call(start_workload().pid):
        for wrong in spoilt(parameters):
            reply, = all_replies(connection, method, wrong)
            assert reply.get("error") in ("io.pmud.BadUsage", "org.varlink.service.InvalidParameter"), (method, wrong)
        assert "error" not in all_replies(connection, method, parameters)[-1]


def test_a_thousand_connections(daemon):
    replies = []
    for user in range(3):
        for _ in range(340):
            replies.append(read_reply(hold(daemon, member(user), encode_call("org.varlink.service.GetInfo", {}))))
    assert [index for index, reply in enumerate(replies) if "error" not in reply] == [
        *range(256), *range(340, 596), *range(680, 684)]
    assert "256 connections" in refusal(replies[256]) and "512 connections" in refusal(replies[-1])


@pytest.mark.slow
def test_large_calls_take_turns_and_stalled_ones_cost_only_their_user(daemon):
    padded = encode_call("List", {})[:-2] + b" " * 900000 + b"}\0"
    connections = [hold(daemon) for _ in range(100)]
    with ThreadPoolExecutor(100) as pool:
        list(pool.map(lambda connection: connection.sendall(padded), connections))
    assert all("error" not in read_reply(connection) for connection in connections)

    for connection in connections[:4]:
        connection.sendall(padded[:-2])
    assert "4 calls of over 8 KiB" in refusal(read_reply(hold(daemon, sending=padded)))
    assert "error" not in read_reply(hold(daemon, OWNER, padded))


def test_the_densest_call_is_given_back(daemon, sanitized):
    daemon.max_memory = 128 * MIB
    dense = b'{"method":"io.pmud.Start","parameters":{"spec":{"pids":[' + b"{}," * 349000 + b"{}]}}}\0"
    connection = hold(daemon, sending=dense)
    assert read_reply(connection)["parameters"] == {"parameter": "spec.pids[0]"}
    wait_for(lambda: sanitized or process_status(daemon, "VmRSS") * 1024 < 24 * MIB, "the memory to go back")


@pytest.mark.slow
def test_readers_that_never_read(daemon):
    daemon.max_memory = 128 * MIB
    export = encode_call("Query", EXPORT, more=True)
    stalled = [hold(daemon, member(user), export) for user in [0, 1] * 32 + [2] * 4]
    assert all(connection.recv(1, socket.MSG_PEEK) for connection in stalled)
    late = [hold(daemon, member(user), export) for user in (0, 2)]
    assert "error" not in call_as(daemon, ROOT, "Query", {"session": "system"})
    assert "error" not in call_as(daemon, MEMBER, "List", {})
    assert all("a user may have 32 at once, and all users 64" in refusal(read_reply(connection)) for connection in late)

    records = 0
    while (reply := read_reply(stalled[0])).get("continues"):
        records += len(reply["parameters"]["target"])
    assert records + len(reply["parameters"]["target"]) == 300 * 600


def stated_budget():
    return int(re.search(r"one budget of (\d+) MiB", (SOURCE / "docs/reference/service.md").read_text())[1]) * MIB


def test_the_units_memory_limit_is_the_manuals_and_leaves_room():
    gib = int(re.search(r"^MemoryMax=(\d+)G$", (SOURCE / "units/pmud.service.in").read_text(), re.MULTILINE)[1])
    assert f"`MemoryMax={gib}G`" in (SOURCE / "docs/reference/service.md").read_text()
    assert gib << 30 > stated_budget() + (4 << 30)  # What pmud-symbols may take.


@pytest.mark.slow
def test_stalled_readers_of_the_largest_export_stay_within_the_budget(build, start_shared_daemon, tmp_path, cleanup,
                                                                      sanitized):
    def is_answered(reply):
        assert "error" not in reply or "wait for one to end and try again" in refusal(reply)
        return "error" not in reply

    daemon = start_shared_daemon(config=STANDING, db=wide_store.write_wide_store(build, tmp_path / "wide.db"))
    users = [MEMBER, ROOT, member(5), member(6)]
    export = encode_call("Query", EXPORT, more=True)
    with contextlib.ExitStack() as daemon.clients:
        readers = [hold(daemon, users[number % len(users)], export) for number in range(32)]
        answered = [is_answered(read_reply(reader)) for reader in readers]
        assert 0 < sum(answered) < 32
        assert "error" not in call_as(daemon, OWNER, "Query", {"session": "system"})
        assert "error" not in call_as(daemon, users[0], "Status", {})
        is_answered(read_reply(hold(daemon, users[0], export)))
        assert sanitized or process_status(daemon, "VmHWM") * 1024 < stated_budget()

    replies = all_replies(cleanup.enter_context(connect_as(daemon, users[0])), "Query", EXPORT)
    assert sum(len(reply["parameters"]["target"]) for reply in replies) == wide_store.TICKS * wide_store.CGROUPS
    assert daemon.session("system")["late_ticks"] == 0


@pytest.mark.slow
def test_an_unread_status_holds_only_a_part_of_the_sessions(daemon):
    spec = QUIET | {"interval_ns": 10**12, "cgroups": [f"/absent-{number}-{'x' * 480}*" for number in range(100)]}
    for _ in range(20):
        assert "error" not in call_as(daemon, ROOT, "Start", {"spec": spec})
    stalled = [hold(daemon, sending=encode_call("Status", {})) for _ in range(40)]
    assert all(connection.recv(1, socket.MSG_PEEK) for connection in stalled)
    assert len(read_reply(stalled[0])["parameters"]["sessions"]) == 21


def test_a_live_reader_that_falls_behind_is_told(daemon):
    name = daemon.start("-e", "cpu-clock", "-I", "1h")
    follower = hold(daemon, sending=encode_call("Live", {"session": name}, more=True))
    cutter = hold(daemon, ROOT)
    wait_for(lambda: all_replies(cutter, "SetPhase", {"session": name}) and has_data(follower), "the first reply")
    for _ in range(3000):
        all_replies(cutter, "SetPhase", {"session": name})
    while (reply := read_reply(follower)).get("continues"):
        pass
    assert "fell too far behind" in refusal(reply)


def has_data(connection):
    with contextlib.suppress(BlockingIOError), connection.dup() as peek:
        peek.setblocking(False)
        return peek.recv(1, socket.MSG_PEEK)
    return False


@pytest.mark.parametrize("method, parameters", [
    ("Query", EXPORT), ("Samples", {"scopes": ["cgroup"]}), ("Backup", {}), ("Live", {"spec": {"interval_ns": 10**7}})])
def test_disconnects_in_mid_answer(daemon, method, parameters):
    for read in [0, 1, 5000] * 8:
        with connect_as(daemon, ROOT) as connection:
            connection.sendall(encode_call(method, parameters, more=True))
            assert read == 0 or connection.recv(read).startswith(b"{")


def test_costly_queries_take_turns_and_end_with_their_callers(daemon):
    globs = [f"/*/*{'*e' * 40}*{number}" for number in range(60)]
    costly = encode_call("Query", EXPORT | {"select": {"cgroups": [*globs, "/*/*"]}}, oneway=True)
    for _ in range(30):
        hold(daemon, sending=costly * 20)
    daemon.wait_ticks("system", 2)


def test_calls_sent_far_ahead_do_not_put_off_the_end(root, start_daemon, cleanup):
    """They would take minutes, and terminate() fails unless pmud exits with 0 within one."""
    daemon = start_daemon()
    costly = encode_call("Doctor", {}, oneway=True)
    for _ in range(100):
        cleanup.enter_context(daemon.connect()).sendall(costly * 1000)
    daemon.terminate()


def test_a_hundred_starts_and_stops_at_once(daemon):
    def start_and_stop(number):
        name = {"session": f"s{number % 60}"}
        started = all_replies(connections[number], "Start", {"name": name["session"], "spec": spec})[0]
        all_replies(connections[number], "Stop", name)
        return started.get("error")

    spec = QUIET | {"interval_ns": 10**12}
    connections = [hold(daemon) for _ in range(100)]
    with ThreadPoolExecutor(100) as pool:
        errors = list(pool.map(start_and_stop, range(100)))
    assert (errors.count(None), errors.count("io.pmud.BadUsage")) == (60, 40)
    theirs = [entry for entry in daemon.call("List")["parameters"]["sessions"] if entry["owner"] == MEMBER["user"]]
    assert [entry["state"] for entry in theirs] == ["stopped"] * 60
    assert all(daemon.call("Query", session=entry["name"])["parameters"]["target"] == [0] for entry in theirs)


@pytest.mark.slow
def test_sessions_for_each_user_and_in_all(daemon):
    daemon.max_memory = 128 * MIB
    replies = [all_replies(connection, "Start", {"spec": QUIET})[0]
               for connection in [hold(daemon, member(user)) for user in range(4)] for _ in range(129)]
    assert sum("error" not in reply for reply in replies) == 511
    assert "128 sessions" in refusal(replies[128]) and "512 sessions" in refusal(replies[-1])
    daemon.start(**OWNER)
    assert len(daemon.json("list")) == 514


@pytest.mark.parametrize("method, parameters, limit", [
    ("Start", {"spec": {"events": [",".join(f"software/config=0,name=e{n}/" for n in range(25000))]}}, "480"),
    ("Start", {"spec": {"events": ["x" * 900000]}}, "500"),
    ("Start", {"spec": {"cgroups": ["/"] * 10001}}, "10000"),
    ("Start", {"spec": {"cgroups": ["*a" * 400000]}}, "4096"),
    ("Start", {"spec": {"pids": [1] * 4097}}, "4096"),
    ("Start", {"name": "x" * 101}, "100"),
    ("Encode", {"events": "cs," * 300000 + "cs"}, "480"),
    ("AddMark", {"text": "x" * 1001}, "1000"),
    ("Query", EXPORT | {"select": {"events": ["a," * 1025]}}, "1024"),
    ("Query", EXPORT | {"select": {"cgroups": ["*a" * 400000]}}, "4096"),
    ("Query", EXPORT | {"select": {"sort": "*a" * 400000}}, "4096"),
], ids=["events", "event", "cgroups", "cgroup", "pids", "name", "encode", "mark", "names", "glob", "sort"])
def test_a_refusal_states_the_limit(daemon, method, parameters, limit):
    reply = call_as(daemon, MEMBER, method, parameters)
    assert "error" in reply and limit in reply["parameters"]["message"]


def test_one_reply_holds_only_so_much(daemon):
    assert "262144 values" in refusal(daemon.call("Query", **EXPORT))


def test_marks_for_each_session(daemon):
    connection = hold(daemon)
    all_replies(connection, "Start", {"name": "marked", "spec": QUIET})
    mark = {"session": "marked", "text": "x" * 1000}
    connection.sendall(encode_call("AddMark", mark, oneway=True) * 8388)
    assert "8 MiB" in refusal(all_replies(connection, "AddMark", mark)[0])


@pytest.mark.slow
def test_a_flood_of_phases_crowds_out_no_tick(daemon):
    def flood(number):
        all_replies(connections[number], "Start", {"name": f"s{number}", "spec": {"interval_ns": 10**12}})
        cut = encode_call("SetPhase", {"session": f"s{number}", "label": "x"}, oneway=True)
        connections[number].sendall(cut * 2000)
        return all_replies(connections[number], "Stop", {"session": f"s{number}"})[0]

    connections = [hold(daemon) for _ in range(16)]
    with ThreadPoolExecutor(16) as pool:
        assert all("error" not in reply for reply in pool.map(flood, range(16)))


def test_a_session_that_never_ticks_stops_at_the_users_half_of_the_store(root, start_daemon):
    daemon = start_daemon(config="[store]\nmax-size = 1MiB\nkeep-full = 8s\n")
    daemon.start("--name", "s", "-e", "cpu-clock", "-I", "1d")

    def refused():
        return "error" in daemon.call("AddMark", session="s", text=os.urandom(500).hex())

    for _ in range(600):
        refused()
    wait_for(refused, "a mark to be refused")
    assert all("half of the store" in refusal(daemon.call(method, session="s")) for method in ("SetPhase", "Resume"))
    daemon.run("stop", "s")


def test_with_no_descriptor_left_it_waits_and_then_serves(root, start_daemon, cleanup):
    port = free_port()
    daemon = start_daemon("--listen", port, wrapper=["prlimit", "--nofile=40"])
    with contextlib.ExitStack() as clients:
        for _ in range(40):
            clients.enter_context(daemon.connect())
        wait_for(lambda: "cannot accept" in daemon.log(), "the descriptors to run out")
        clients.enter_context(socket.create_connection(("127.0.0.1", port)))
        wait_for(lambda: daemon.log().count("cannot accept") > 1, "the endpoint to notice")
    assert daemon.answers() and "pmud_build_info" in get(port)
    assert len(daemon.log().splitlines()) < 100


def test_a_long_command_is_kept_shortened(daemon):
    daemon.run("run", "--name", "globbed", "--", "true", *(f"file-{number}" for number in range(30000)))
    command = daemon.session("globbed")["command"]
    assert command[:2] == ["true", "file-0"] and command[-1] == "..." and len(json.dumps(command)) < 8000


def http(daemon, request):
    connection = daemon.clients.enter_context(socket.create_connection(("127.0.0.1", daemon.port), timeout=60))
    send_while_open(connection, request)
    return connection


def test_http_a_thousand_idle_halting_and_unread_connections(daemon):
    descriptors = holdings(daemon)[1]
    for number in range(1000):
        http(daemon, [b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\n\r\n" * 200][number % 3])
    assert "pmud_build_info" in get(daemon.port)
    assert holdings(daemon)[1] <= descriptors + 40


@contextlib.contextmanager
def frozen(daemon):
    """Whatever connects meanwhile is all waiting at once."""
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        wait_for(lambda: "(stopped)" in Path(f"/proc/{daemon.pid}/status").read_text(), "pmud to stand still")
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def test_http_a_scraper_is_answered_before_a_burst_behind_it_is_let_in(start_daemon, cleanup):
    port = free_port()
    with frozen(start_daemon("--listen", port)):
        burst = [cleanup.enter_context(socket.create_connection(("127.0.0.1", port), timeout=60)) for _ in range(100)]
        burst[0].sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
    assert burst[0].recv(100).startswith(b"HTTP/1.1 200")


def test_a_burst_of_connections_does_not_hold_up_a_signal(start_daemon, cleanup):
    """The watchdog and the endpoint wait in the same loop."""
    daemon = start_daemon()
    with frozen(daemon):
        burst = [cleanup.enter_context(daemon.connect()) for _ in range(100)]
        os.kill(daemon.pid, signal.SIGTERM)
    with pytest.raises(ConnectionResetError):  # One that was accepted would be closed in good order.
        burst[-1].recv(1)


@pytest.mark.parametrize("opening", [
    b"GET /", b"GET /metrics HTTP/1.1\r\nX: ", b"GET /metrics HTTP/1.1\r\nContent-Length: 100000000\r\n\r\n",
    b"POST /metrics HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
    b"GET /metrics HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"],
    ids=["line", "header", "body", "post", "chunk"])
def test_http_100_mb_without_an_end(daemon, opening):
    connection = http(daemon, opening)
    assert sum(send_while_open(connection, b"1" * 10**6) for _ in range(100)) < 20


@pytest.mark.parametrize("request_line, status", [
    (b"GET / HTTP/1.1", b"404"), (b"GET /../etc/passwd HTTP/1.1", b"404"), (b"DELETE /metrics HTTP/1.1", b"501"),
    (b"\x16\x03\x01", b"400"), (b"HEAD /metrics HTTP/1.1", b"200")])
def test_http_other_requests(daemon, request_line, status):
    assert http(daemon, request_line + b"\r\n\r\n").recv(100).split()[1] == status


def test_http_disconnects_in_mid_scrape(daemon):
    for _ in range(300):
        http(daemon, b"GET /metrics HTTP/1.1\r\n\r\n" * 20).close()
