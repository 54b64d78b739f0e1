"""What the shipped session costs redis under its own benchmark, beside the standard fleet.

The slowdown is the median of 80 pairs of runs of 1 s, with and without the session."""

import csv
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.fleet import SHIPPED_CONFIG, Fleet, running_fleet, scratch_daemon
from bench.harness import Bench, CannotMeasure
from support.cgroups import Cgroup
from support.waiting import wait_for

PAIRS = 80
# Long enough for a run to hold a tick.
RUN_S = 1


def inside(cgroup: Cgroup, *command: str | Path) -> list[str | Path]:
    return ["sh", "-c", f'echo 0 >{cgroup.directory}/cgroup.procs; exec "$@"', "sh", *command]


@contextmanager
def redis(fleet: Fleet) -> Iterator[Path]:
    if not shutil.which("redis-server"):
        raise CannotMeasure("redis is not installed")
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "redis.sock")
        command = inside(fleet.cgroups[-1], "redis-server", "--port", "0", "--unixsocket", socket, "--save", "")
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                wait_for(socket.exists, "redis to listen")
                yield socket
            finally:
                server.terminate()


def throughput(fleet: Fleet, socket: Path, requests: int) -> float:
    """The harmonic mean of SET and GET, with redis-benchmark's 50 clients."""
    command = "redis-benchmark", "-s", str(socket), "--csv", "-t", "set,get", "-n", str(requests // 2)
    output = subprocess.check_output(inside(fleet.cgroups[-2], *command), text=True)
    return 2 / sum(1 / float(row["rps"]) for row in csv.DictReader(output.splitlines()))


def run(bench: Bench) -> None:
    with running_fleet(bench) as fleet, redis(fleet) as socket, scratch_daemon(fleet) as daemon:
        requests = round(throughput(fleet, socket, 200_000) * RUN_S)

        def measure(watched: bool) -> float:
            if not watched:
                return throughput(fleet, socket, requests)
            daemon.reload(SHIPPED_CONFIG.read_text())
            if [session["backend"] for session in daemon.json("status")["sessions"]] != ["bpf"]:
                raise CannotMeasure("the shipped session is not on the BPF backend")
            result = throughput(fleet, socket, requests)
            daemon.reload("")
            daemon.wait_stopped("system")
            return result

        pairs = [{watched: measure(watched) for watched in (pair % 2 == 0, pair % 2 != 0)} for pair in range(PAIRS)]
    bench.figure("redis, unwatched", sum(pair[False] for pair in pairs) / PAIRS, "/s")
    bench.slowdown("redis", [pair[False] / pair[True] for pair in pairs], at_most=1)
