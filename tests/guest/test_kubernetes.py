"""The image, run by crun as the DaemonSet says, on cgroup v2 and Debian's kernel."""

import csv
import platform
import re
import tarfile
from pathlib import Path

import pytest

from guest.conftest import BUILD
from guest.emulator import HERE, Guest, qemu_command
from guest.image import pmud_spec, profile_functions, report, start_app, start_pmud
from guest.kubelet import NODE_NAME, Node
from support.daemon import total

MUX_INTERVAL = "/sys/bus/event_source/devices/uncore/perf_event_mux_interval_ms"


@pytest.fixture(scope="module")
def node(image):
    if platform.machine() != "x86_64":
        pytest.skip("the x86 guest borrows the host's /usr, so it needs an x86-64 host")
    payload, console = BUILD / "node.tar", BUILD / "node.console"
    files = {"image": image.rootfs, "hotspots": image.program, "agent": HERE / "overlay/agent",
             "etc/systemd/system/agent.service": HERE / "overlay/agent.service",
             "etc/passwd": HERE / "overlay/passwd", "etc/group": HERE / "overlay/group"}
    with tarfile.open(payload, "w") as archive:
        for name, path in files.items():
            archive.add(path, name)
    guest = Guest(qemu_command("amd64", "6.1", payload, console, ["systemd.machine_id=" + "1" * 32]), console)
    try:
        guest.receive()
        # Its only interface gets a name that a pod's does not have.
        guest.run("ip link set lo down; ip link set lo name node0; ip link set node0 up")
        yield Node(guest, "crun", "/image", image.config)
    finally:
        guest.power_off()


def set_weight(pod, weight):
    pod.node.machine.run(f"echo {weight} >/sys/fs/cgroup{Path(pod.cgroup).parent}/cpu.weight")


@pytest.fixture(scope="module")
def web(node):
    """It spins, so its low weight leaves the one CPU to pmud."""
    pod = start_app(node, "web-0", "server", "nginx", "/hotspots")
    set_weight(pod, 1)
    return pod


@pytest.fixture
def pmud(node, web):
    """It runs on from test to test, unless one ends it."""
    running = [pod for pod in node.pods if pod.container["name"] == "pmud"]
    pod = running[0] if running else start_pmud(node)
    yield pod
    print(pod.log())


def rows(pmud, arguments):
    return list(csv.DictReader(pmud.run(f"pmuctl export csv --step all {arguments}").splitlines()))


def test_blame_names_the_pod_and_its_process(node, pmud, web):
    pmud.wait_for("readinessProbe")
    batch = start_app(node, "backup-0", "archiver", "gzip", "/hotspots")
    try:
        set_weight(batch, 10)
        words = f"shop/web-0/server waited .* behind shop/backup-0/archiver .gzip, pid {batch.pid}."
        node.machine.wait_for(f"sleep 3; {node.runtime} exec {pmud.id} pmuctl blame | tee blame | xargs -0 | "
                              f"tr -s ' \\n' ' ' | grep -q '{words}'", seconds=120)
    finally:
        print(node.machine.run("cat blame"))
        batch.kill()
    assert report(pmud, "show system")["backend"] == "bpf"
    assert total(rows(pmud, "--by process --cgroup shop/backup-0"), "cpu-clock", f"{batch.cgroup}:gzip:{batch.pid}") > 0


def test_it_records_the_node(node, pmud, web):
    node.machine.run(f"""
        {node.runtime} exec {pmud.id} pmuctl start --name node --system --all-cgroups -I 100ms \
            -e cpu-clock,sched:sched_process_fork,net.sent,disk.read,memory.current
        {node.runtime} exec {pmud.id} pmuctl live node --count 2
        printf %01000d 0 >/dev/udp/127.0.0.1/9
        dd if=/dev/vda of=/dev/null bs=64K count=4 iflag=direct
        {node.runtime} exec {pmud.id} pmuctl stop node""")
    assert total(rows(pmud, "node --by interface"), "net.sent", "node0") >= 1000
    assert total(rows(pmud, "node --by disk"), "disk.read", "vda") == 256 << 10
    cgroups = rows(pmud, "node --by cgroup")
    assert total(cgroups, "sched:sched_process_fork", "/system.slice/agent.service") > 0
    assert total(cgroups, "memory.current", web.cgroup) > 0
    assert re.search(f"^Host +{NODE_NAME},", pmud.run("pmuctl show node"), re.MULTILINE)


def test_a_profile_names_another_containers_functions(pmud):
    assert {"main", "heavy"} <= profile_functions(pmud, "--cgroup shop/web-0/server")


def test_the_next_pod_has_the_history_and_restores_the_tunables(node, pmud):
    """The next pod has the rights that do where perf_event_paranoid is at most 2."""
    def mux_interval():
        return node.machine.run(f"cat {MUX_INTERVAL}")

    def history(pod):
        """The order is that of the newest events, and coverage is rounded again once it is in a rollup."""
        return {(row["target"], row["name"]): (row["time"], row["seconds"], row["value"], row["quality"])
                for row in rows(pod, "system --by cgroup --until before")}

    # This kernel has no watchdog to turn off, but the file must open for writing.
    node.machine.run(f": >>/proc/{pmud.pid}/root/host/proc/sys/kernel/nmi_watchdog")
    original = mux_interval()
    pmud.run("pmuctl start --name tuned -e uncore/clockticks/ --mux-interval 50ms")
    pmud.run("pmuctl mark --session system before")
    before = history(pmud)
    pmud.kill()
    assert mux_interval() == "50" != original

    spec = pmud_spec()
    security = spec["containers"][0]["securityContext"]
    security["capabilities"]["add"].remove("SYS_ADMIN")
    security["capabilities"]["add"] += ["BPF", "PERFMON"]
    del security["seccompProfile"]
    lesser = start_pmud(node, spec)
    assert mux_interval() == original
    assert before and history(lesser) == before

    count = "pmuctl start --backend bpf --cgroup shop/web-0 -e page-faults --strict"
    assert "CAP_SYS_ADMIN on Debian" in lesser.attempt(count).errors
    node.machine.run("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    lesser.run(count)
    lesser.kill()
