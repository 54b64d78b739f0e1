"""What the machine's vitals add to a tick, with two network interfaces and with thousands.

Four pmuds run side by side for 60 s, each with one `--system --no-psi` session at 1 s."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench.fleet import Watcher
from bench.harness import Bench, CannotMeasure
from support.daemon import Daemon

WINDOW_S = 60  # It holds one search for new interfaces.
VITALS = "cpu.steal,cpu.irq,memory.available,swap.used,swap.in,swap.out,oom.kills"
NETWORK = "net.received,net.sent,net.dropped"
IN_NAMESPACE = ["unshare", "--net", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "-"]
SEND = """import socket
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as out:
    for _, name in socket.if_nameindex():
        if name.startswith("near"):
            out.sendto(bytes(100), (name, 0))
"""


def add_veths(daemon: Daemon, count: int) -> None:
    """Each has carried a frame, and is then silent."""
    inside = ["nsenter", f"--net=/proc/{daemon.pid}/ns/net"]
    commands = []
    for pair in range(count // 2):
        commands.append(f"link add near{pair} type veth peer name far{pair}")
        for end in f"near{pair}", f"far{pair}":
            commands += [f"link set {end} addrgenmode none", f"link set {end} up"]
    subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
    subprocess.run([*inside, sys.executable, "-c", SEND], check=True)


def start(bench: Bench, stack: ExitStack, events: str, veths: int) -> Daemon:
    folder, store = (Path(stack.enter_context(tempfile.TemporaryDirectory(dir=at))) for at in (None, bench.scratch))
    daemon = Daemon(bench.build, folder, db=store / "pmud.db", wrapper=IN_NAMESPACE)
    stack.callback(daemon.terminate)
    add_veths(daemon, veths)
    daemon.start("--system", "--no-psi", "-I", "1s", "-e", events)
    return daemon


def run(bench: Bench) -> None:
    if os.geteuid() != 0 or not shutil.which("ip"):
        raise CannotMeasure("it needs root, and ip from iproute2")
    sessions = {"one event": ("page-faults", 0),
                "with CPU time and memory": (f"page-faults,{VITALS}", 0),
                "and 2 interfaces": (f"page-faults,{VITALS},{NETWORK}", 2),
                "and 2,000 interfaces": (f"page-faults,{VITALS},{NETWORK}", 2000)}
    with ExitStack() as stack:
        daemons = {name: start(bench, stack, *session) for name, session in sessions.items()}
        before = {name: Watcher(daemon.pid).cpu_ms() for name, daemon in daemons.items()}
        time.sleep(WINDOW_S)
        for name, daemon in daemons.items():
            bench.figure(f"{name}: CPU a tick", (Watcher(daemon.pid).cpu_ms() - before[name]) / WINDOW_S, "ms")
        rows = daemons["and 2,000 interfaces"].rows("--by", "interface", "-e", "net.sent", "--step", "all")
        if [row["quality"] for row in rows] != 16 * ["exact"]:
            raise CannotMeasure("pmud did not record 16 of the interfaces")
