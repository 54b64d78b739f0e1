"""Network interfaces, on a made-up machine and in a network namespace of the test's own.

A renamed or recreated interface must make no spike, and a session records a bounded number."""

import json
import os
import subprocess
import sys

import pytest

from support import prometheus
from support.daemon import total
from support.simulation import Simulation

NAMES = ("net.received", "net.sent", "net.dropped")
FILES = ("rx_bytes", "tx_bytes", "rx_dropped", "rx_missed_errors", "tx_dropped")
IN_NAMESPACE = ["unshare", "--net", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "-"]
UNKNOWN = ("", "unknown")


class Interfaces:
    def __init__(self, machine):
        self.machine, self.folders, self.counts = machine, {}, {}
        self.links = machine.root / "sys/class/net"
        self.links.mkdir(parents=True)

    def add(self, name, *, virtual=False, **counts):
        self.folders[name] = f"devices/{'virtual' if virtual else 'pci0000:00'}/net/{len(self.folders)}"
        self.counts[name] = dict.fromkeys(FILES, 0)
        (self.links / name).symlink_to(f"../../{self.folders[name]}")
        self.work(name, **counts)

    def work(self, name, **growth):
        for file in FILES:
            self.counts[name][file] += growth.get(file, 0)
            self.machine.put(f"sys/{self.folders[name]}/statistics/{file}", self.counts[name][file])
        self.save()

    def rename(self, name, new_name):
        (self.links / name).rename(self.links / new_name)
        self.folders[new_name], self.counts[new_name] = self.folders[name], self.counts.pop(name)
        self.save()

    def save(self):
        lines = [f"{name:>6}: {counts['rx_bytes']:7}{' 0' * 7} {counts['tx_bytes']:8}{' 0' * 7}"
                 for name, counts in self.counts.items()]
        self.machine.put("proc/net/dev", "\n".join(["Inter-|   Receive |  Transmit", " face |bytes |bytes", *lines]))


@pytest.fixture
def machine(tmp_path):
    sim = Simulation(tmp_path)
    interfaces = Interfaces(sim.machine)
    interfaces.add("lo", virtual=True, rx_bytes=1000, tx_bytes=1000)
    interfaces.add("eth0", rx_bytes=10 ** 12, tx_bytes=1000)
    interfaces.add("eth1")
    return sim, interfaces


def history(daemon, name, interface):
    rows = daemon.rows(name, "--by", "interface", "-e", "net.sent")
    return [(row["value"], row["quality"]) for row in rows if row["target"] == interface]


def test_each_interface_is_recorded_queried_exported_and_scraped(machine, start_daemon):
    sim, interfaces = machine
    port = prometheus.free_port()
    daemon = start_daemon(sim=sim, config=f"[prometheus]\nlisten = {port}\n"
                                          "[session system]\nsystem = yes\nevents = page-faults\ninterval = 50ms\n")
    daemon.wait_ticks("system")
    interfaces.work("eth0", rx_bytes=3000, tx_bytes=500, rx_dropped=1, rx_missed_errors=2, tx_dropped=4)
    interfaces.work("lo", rx_bytes=70, tx_bytes=70)
    daemon.wait_ticks("system", 2)
    expected = {"eth0": [3000, 500, 7], "lo": [70, 70, 0]}

    rows = daemon.rows("system", "--by", "interface", "--step", "all")
    assert {(row["scope"], row["quality"]) for row in rows} == {("interface", "exact")}
    assert {(row["target"], row["name"]): int(row["value"]) for row in rows} == \
        {(interface, name): value for interface, values in expected.items() for name, value in zip(NAMES, values)}
    busiest, = daemon.json("query", "system", "--by", "interface", "-e", "net.received", "--top", "1")
    assert (busiest["target"], busiest["value"], busiest["unit"]) == ("eth0", 3000, "B")
    assert daemon.json("sql", "SELECT sum(value) AS n FROM samples WHERE scope = 'interface' AND name = 'net.sent'") \
        == [{"n": 570}]
    live = daemon.run("live", "--by", "interface", "--count", "1", "--json").stdout.splitlines()
    assert {json.loads(line)["target"] for line in live} == set(expected)
    scraped = prometheus.parse(prometheus.get(port))
    assert prometheus.values(scraped, "pmud_interface_bytes_total", interface="eth0", event="net.sent") == [500]
    assert prometheus.values(scraped, "pmud_interface_events_total", interface="eth0", event="net.dropped") == [7]
    assert not [row for row in daemon.rows("system") if row["name"] in NAMES]


def test_interfaces_that_swap_names_or_are_reset_make_no_spike(machine, start_daemon):
    sim, interfaces = machine
    interfaces.work("eth1", tx_bytes=10 ** 9)
    daemon = start_daemon(sim=sim)
    name = daemon.start("--system", "-e", "page-faults", "-I", "1h")
    interfaces.work("eth0", tx_bytes=5)
    daemon.run("phase", "swapped")
    for old, new in ("eth0", "spare"), ("eth1", "eth0"), ("spare", "eth1"):
        interfaces.rename(old, new)
    daemon.run("phase", "working")
    interfaces.work("eth0", tx_bytes=3)
    daemon.run("phase", "reset")
    interfaces.work("eth0", tx_bytes=-10 ** 9)
    daemon.run("stop")
    assert history(daemon, name, "eth0") == [("5", "exact"), UNKNOWN, ("3", "exact"), UNKNOWN]


def test_a_crowd_of_veths_is_bounded_and_leaves_room_for_hardware(machine, start_daemon):
    sim, interfaces = machine
    for number in range(100):
        interfaces.add(f"veth{number}", virtual=True, tx_bytes=1)
    daemon = start_daemon(sim=sim)
    name = daemon.start("--system", "-e", "page-faults", "-I", "1h")
    interfaces.work("eth1", tx_bytes=1)
    sim.stall(60)
    daemon.run("phase", "found")
    interfaces.work("eth1", tx_bytes=9)
    daemon.run("stop")
    virtual = ["lo", *(name for name in interfaces.counts if name.startswith("veth"))]
    oldest = sorted(virtual, key=lambda name: os.lstat(interfaces.links / name).st_ino)[:16]
    assert {row["target"] for row in daemon.rows(name, "--by", "interface")} == {"eth0", "eth1", *oldest}
    assert history(daemon, name, "eth1") == [UNKNOWN, ("9", "exact")]
    assert "only the 16 oldest virtual network interfaces are recorded" in daemon.run("show", name).stdout


def test_a_real_interface_is_counted_across_renaming_and_recreation(root, start_daemon):
    daemon = start_daemon(wrapper=IN_NAMESPACE)

    def inside(*command):
        subprocess.run(["nsenter", f"--net=/proc/{daemon.pid}/ns/net", *command], check=True)

    def make_pair():
        inside("sh", "-ec", "ip link add near type veth peer name far; "
                            "for end in near far; do ip link set $end addrgenmode none; ip link set $end up; done")

    def send(interface, frames):
        inside(sys.executable, "-c", "import socket; s = socket.socket(socket.AF_PACKET, socket.SOCK_RAW); "
                                     f"s.bind(('{interface}', 0)); [s.send(bytes(1000)) for _ in range({frames})]")

    make_pair()
    send("near", 1)
    name = daemon.start("--system", "-e", "page-faults", "-I", "1h")
    send("near", 5)
    daemon.run("phase", "recreated")
    inside("ip", "link", "delete", "near")
    make_pair()
    send("near", 50)
    daemon.run("phase", "working")
    send("near", 3)
    daemon.run("phase", "renamed")
    inside("sh", "-ec", "ip link set near down; ip link set near name other; ip link set other up")
    daemon.run("phase", "working again")
    send("other", 2)
    daemon.run("stop")
    assert history(daemon, name, "near") == [("5000", "exact"), UNKNOWN, ("3000", "exact"), UNKNOWN]
    assert history(daemon, name, "other") == [UNKNOWN, ("2000", "exact")]
    assert total(daemon.rows(name, "--by", "interface", "--step", "all"), "net.received", "far") == 10000
