"""A Prometheus scrape of the shipped session: its CPU on the standard fleet, beside node_exporter's, and its size on a
Kubernetes node."""

import gzip
import random
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from bench.fleet import CGROUPS, Watcher, running_fleet, until_input_closes
from bench.harness import Bench, CannotMeasure, median_of
from support.cgroups import Cgroup, cgroup2_mount
from support.daemon import Daemon
from support.prometheus import AS_PROMETHEUS, answers, fetch, free_port, get, parse
from support.waiting import wait_for

SCRAPES = 50
CONTAINERS = ("server", "istio-proxy", "log-shipper")
GZIP = ("Accept-Encoding", "gzip")
SHIPPED = Path(__file__).resolve().parents[2] / "etc/pmud.conf"


def cpu_ms_a_scrape(pid: int, scrape: Callable[[], object]) -> float:
    """Whatever else the process does meanwhile is counted against it."""
    def measure() -> float:
        before = Watcher(pid).cpu_ms()
        for _ in range(SCRAPES):
            scrape()
        return (Watcher(pid).cpu_ms() - before) / SCRAPES
    return median_of(measure)


def microseconds_a_series(bench: Bench, name: str, pid: int, port: int) -> float:
    page = get(port)
    series, cost_ms = len(parse(page)), cpu_ms_a_scrape(pid, lambda: get(port))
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


def make_pods(parent: Cgroup, logs: Path) -> list[Path]:
    """Cgroups as systemd's driver makes them, with `parent` for kubepods.slice, and the kubelet's logs that name them.
    Returns the containers' folders."""
    chance, containers = random.Random(1), []
    (logs / "containers").mkdir(parents=True)
    for number in range(CGROUPS // (1 + len(CONTAINERS))):
        uid = str(uuid.UUID(bytes=chance.randbytes(16)))
        namespace, name = f"team-{number % 10}", f"checkout-{chance.randbytes(5).hex()}-{chance.randbytes(3).hex()[:5]}"
        (logs / f"pods/{namespace}_{name}_{uid}").mkdir(parents=True)
        pod = parent.child(f"kubepods-burstable.slice/kubepods-burstable-pod{uid.replace('-', '_')}.slice")
        for container in CONTAINERS:
            container_id = chance.randbytes(32).hex()
            (logs / f"containers/{name}_{namespace}_{container}-{container_id}.log").touch()
            containers.append(pod.child(f"cri-containerd-{container_id}.scope").directory)
    return containers


def measure_node(bench: Bench, daemon: Daemon, port: int) -> None:
    plain, packed = fetch(port, AS_PROMETHEUS)[1], fetch(port, AS_PROMETHEUS, GZIP)[1]
    series = parse(gzip.decompress(packed).decode())
    if len({labels["cgroup"] for _, labels, _ in series if labels.get("pod")}) != CGROUPS:
        raise CannotMeasure("pmud did not name every pod and container")
    bench.figure(f"{CGROUPS} Kubernetes cgroups: series", len(series))
    for name, page, headers in ("plain", plain, [AS_PROMETHEUS]), ("gzipped", packed, [AS_PROMETHEUS, GZIP]):
        bench.figure(f"  {name}: size of a scrape", len(page) / 1000, "kB")
        bench.figure(f"  {name}: size of a series", len(page) / len(series), "B")
        bench.figure(f"  {name}: CPU a scrape", cpu_ms_a_scrape(daemon.pid, lambda: fetch(port, *headers)), "ms")

    quick = daemon.start("-I", "20ms")
    cpu_ms_a_scrape(daemon.pid, lambda: fetch(port, AS_PROMETHEUS, GZIP))
    session = daemon.session(quick)
    bench.figure(f"  late ticks, of {session['ticks']} of 20 ms, during gzipped scrapes without a pause",
                 100 * session["late_ticks"] / session["ticks"], "%", at_most=1)


def kubernetes_node(bench: Bench, parent: Cgroup, folder: Path) -> None:
    containers, port = make_pods(parent, folder / "var-log"), free_port()
    own_logs = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/log && exec "$@"', str(folder / "var-log")]
    daemon = Daemon(bench.build, folder, "--listen", port, config=SHIPPED.read_text(), wrapper=own_logs)
    try:
        # Every container works for a while, since zeros would compress too well.
        with until_input_closes(bench.tool("fleet"), len(containers), *containers):
            daemon.wait_ticks("system", 5)
        daemon.wait_ticks("system", 2)
        measure_node(bench, daemon, port)
    finally:
        daemon.terminate()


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

    mount = cgroup2_mount()
    assert mount, "the fleet has had it"
    parent = Cgroup(mount)
    try:
        with tempfile.TemporaryDirectory() as folder:
            kubernetes_node(bench, parent, Path(folder))
    finally:
        parent.remove()
