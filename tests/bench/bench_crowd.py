"""Ticks of 20 ms and a bystander's calls, while one user crowds the socket and the endpoint.

Then 32 callers at once ask for nearly the largest export, of 55,000 cgroups with 20 events, and stop reading. One or
two are answered, and the others are told to try again. The figure is the peak resident memory of the whole process."""

import contextlib
import re
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.bench_store import SESSION
from bench.harness import Bench
from support.daemon import Daemon, all_replies, encode_call, read_reply
from support.prometheus import free_port
from support.users import MEMBER, ROOT, connect_as, member, with_group
from support.wide_store import write_wide_store

STANDING = "[session quick]\nsystem = yes\ninterval = 20ms\n"
SECONDS = 10
BUDGET_MIB = 640


def stall_readers(bench: Bench, db: Path, who: str, users: list[Any]) -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        daemon = Daemon(bench.build, folder, db=db, wrapper=with_group(folder))
        stack.callback(daemon.terminate)
        readers = [stack.enter_context(connect_as(daemon, users[number % len(users)])) for number in range(32)]
        for reader in readers:
            reader.sendall(encode_call("Query", {"session": "made-up"}, more=True))
        answered = sum("error" not in read_reply(reader) for reader in readers)
        peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[0])
        bench.figure(f"peak with 32 stalled readers of {who}, {answered} answered", peak_kib / 1024, "MiB",
                     at_most=BUDGET_MIB)


def run(bench: Bench) -> None:
    crowd(bench)
    db = write_wide_store(bench.build, bench.scratch / "wide.db")
    stall_readers(bench, db, "one user", [MEMBER])
    stall_readers(bench, db, "root and seven users", [ROOT, *map(member, range(7))])


def crowd(bench: Bench) -> None:
    db, port = bench.scratch / "day.db", free_port()
    subprocess.run([bench.tool("history"), db, "6", "software"], check=True, capture_output=True)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        daemon = Daemon(bench.build, folder, "--listen", port, config=STANDING, db=db,
                        wrapper=["setsid", *with_group(folder)])  # A scheduling group of its own, as under systemd.
        stack.callback(daemon.terminate)
        # One way, so that pmud works without this process spending CPU on the answers.
        query = encode_call("Query", {"session": SESSION, "select": {"by": "cgroup", "step": "1s"}}, oneway=True)
        for _ in range(32):
            stack.enter_context(connect_as(daemon, MEMBER)).sendall(query * 20)
        for _ in range(200):
            stack.enter_context(connect_as(daemon, MEMBER)).sendall(encode_call("Status", {}, oneway=True) * 2000)

        before, waits_ms, bystander = daemon.session("quick"), [], stack.enter_context(daemon.connect())
        end = time.monotonic() + SECONDS
        while (began := time.monotonic()) < end:
            all_replies(bystander, "Query", {"session": "quick", "select": {"step": "all"}})
            waits_ms.append(1000 * (time.monotonic() - began))
            with socket.create_connection(("127.0.0.1", port)) as scraper:
                scraper.sendall(b"GET /metrics HTTP/1.1\r\n\r\n" * 100)
                scraper.recv(1)
        after = daemon.session("quick")
        late, ticks = (after[key] - before[key] for key in ("late_ticks", "ticks"))
        bench.figure(f"late ticks, of {ticks}", 100 * late / ticks, "%", at_most=1)
        bench.figure("another user's query", statistics.median(waits_ms), "ms", at_most=250)
        bench.figure("pmud's memory", daemon.call("Status")["parameters"]["resident_bytes"] / 1e6, "MB")
