"""CPU of a Prometheus scrape of the shipped session on the standard fleet, beside node_exporter's."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from bench.fleet import Watcher, running_fleet
from bench.harness import Bench, CannotMeasure, median_of
from support.daemon import Daemon
from support.prometheus import answers, free_port, get, parse
from support.waiting import wait_for

SCRAPES = 50
SHIPPED = Path(__file__).resolve().parents[2] / "etc/pmud.conf"


def microseconds_a_series(bench: Bench, name: str, pid: int, port: int) -> float:
    """Whatever else the process does meanwhile is counted against it."""
    def scrape_ms() -> float:
        before = Watcher(pid).cpu_ms()
        for _ in range(SCRAPES):
            get(port)
        return (Watcher(pid).cpu_ms() - before) / SCRAPES

    page = get(port)
    series, cost_ms = len(parse(page)), median_of(scrape_ms)
    bench.figure(f"{name}: series", series)
    bench.figure(f"{name}: size of a scrape", len(page) / 1000, "kB")
    bench.figure(f"{name}: CPU a scrape", cost_ms, "ms")
    bench.figure(f"{name}: CPU a series", cost_ms * 1000 / series, "us")
    return cost_ms * 1000 / series


def node_exporter(bench: Bench) -> float:
    program, port = shutil.which("prometheus-node-exporter"), free_port()
    if not program:
        raise CannotMeasure("node_exporter is not installed (scripts/install-packages bench)")
    with subprocess.Popen([program, f"--web.listen-address=127.0.0.1:{port}"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: answers(port, "/metrics"), "node_exporter to start")
            return microseconds_a_series(bench, "node_exporter", process.pid, port)
        finally:
            process.terminate()


def run(bench: Bench) -> None:
    with running_fleet(bench), tempfile.TemporaryDirectory() as folder:
        theirs, port = node_exporter(bench), free_port()
        daemon = Daemon(bench.build, Path(folder), "--listen", port, config=SHIPPED.read_text())
        try:
            time.sleep(2)
            ours = microseconds_a_series(bench, "pmud", daemon.pid, port)
        finally:
            daemon.terminate()
    bench.figure("pmud's CPU a series over node_exporter's", ours / theirs, "x", at_most=0.2)
