"""Disks, on a made-up machine whose /proc/diskstats the tests write. The guests test a real one.

A failed reading or a device that goes must make no spike."""

import json
import os

import pytest

from support import prometheus
from support.daemon import total
from support.simulation import Simulation

NAMES = ("disk.read", "disk.write", "disk.ops", "disk.busy", "disk.wait")


class Disks:
    def __init__(self, root):
        self.root, self.lines = root, {}
        (root / "sys/dev/block").mkdir(parents=True)

    def add(self, name, number, *, below=None, partition_of=None):
        folder = self.root / "sys/devices/block" / (partition_of or "") / name
        (folder / "slaves").mkdir(parents=True)
        (folder / "dev").write_text(number)
        if partition_of:
            (folder / "partition").write_text("1")
        if below:
            (folder / "slaves" / below).symlink_to(folder.parent / below)
        (self.root / "sys/dev/block" / number).symlink_to(folder)
        self.lines[name] = [*number.split(":"), name, *11 * [0]]

    def work(self, *names, reads=0, writes=0, busy_ms=0, wait_ms=0):
        """Each request is of 4 KiB."""
        for name in names:
            for field, amount in enumerate([reads, 0, 8 * reads, wait_ms // 2, writes, 0, 8 * writes, wait_ms // 2,
                                            0, busy_ms]):
                self.lines[name][3 + field] += amount
                self.lines[name][3 + field] %= 2 ** (32 if field in (3, 7, 9) else 64)
        self.save()

    def save(self):
        (self.root / "proc/next").write_text("".join(" ".join(map(str, line)) + "\n" for line in self.lines.values()))
        os.replace(self.root / "proc/next", self.root / "proc/diskstats")


@pytest.fixture
def machine(tmp_path):
    sim = Simulation(tmp_path)
    disks = Disks(sim.machine.root)
    disks.add("sda", "8:0")
    disks.add("sda1", "8:1", partition_of="sda")
    disks.add("sdb", "8:16")
    disks.add("dm-0", "253:0", below="sdb")
    disks.add("loop0", "7:0")
    disks.add("nbd0", "43:0")
    disks.work("sda", "sda1", "sdb", "dm-0", "loop0", reads=7, busy_ms=2 ** 32 - 5, wait_ms=2 ** 33 - 10)
    return sim, disks


def test_each_disk_is_recorded_queried_exported_and_scraped(machine, start_daemon):
    sim, disks = machine
    port = prometheus.free_port()
    daemon = start_daemon(sim=sim, config=f"[prometheus]\nlisten = {port}\n"
                                          "[session system]\nsystem = yes\nevents = page-faults\ninterval = 50ms\n")
    daemon.wait_ticks("system")
    disks.work("sda", "sda1", reads=100, writes=300, busy_ms=20, wait_ms=800)
    disks.work("sdb", "dm-0", "loop0", writes=10, busy_ms=10, wait_ms=100)
    daemon.wait_ticks("system", 2)
    expected = {"sda": [409600, 1228800, 400, 20_000, 800_000], "sdb": [0, 40960, 10, 10_000, 100_000]}

    rows = daemon.rows("system", "--by", "disk", "--step", "all")
    assert {(row["scope"], row["quality"]) for row in rows} == {("disk", "exact")}
    assert {(row["target"], row["name"]): int(row["value"]) for row in rows} == \
        {(disk, name): value for disk, values in expected.items() for name, value in zip(NAMES, values)}
    slowest, = daemon.json("query", "system", "--by", "disk", "-M", "disk_latency", "--top", "1")
    assert (slowest["target"], slowest["value"], slowest["unit"]) == ("sdb", 10, "ms")
    assert daemon.json("sql", "SELECT sum(value) AS bytes FROM samples WHERE scope = 'disk' AND name = 'disk.write'") \
        == [{"bytes": 1228800 + 40960}]
    live = map(json.loads, daemon.run("live", "--by", "disk", "--count", "1", "--json").stdout.splitlines())
    assert {row["target"] for row in live} == set(expected)
    scraped = prometheus.parse(prometheus.get(port))
    assert prometheus.values(scraped, "pmud_disk_bytes_total", disk="sda", event="disk.write") == [1228800]
    assert prometheus.values(scraped, "pmud_disk_seconds_total", disk="sda", event="disk.wait") == [0.8]

    for scope in ("system", "cpu"):
        assert not [row for row in daemon.rows("system", "--by", scope) if row["name"].startswith("disk")]


def test_a_disk_that_goes_or_comes_makes_no_spike(machine, start_daemon):
    sim, disks = machine
    daemon = start_daemon(sim=sim)
    name = daemon.start("--system", "-e", "page-faults", "-I", "1h")
    disks.work("sdb", writes=5)
    daemon.run("phase", "gone")
    del disks.lines["sdb"]
    disks.work("nbd0", writes=2)
    daemon.run("phase", "back")
    disks.lines["sdb"] = [8, 16, "sdb", *11 * [0]]
    disks.work("sdb", writes=3)
    daemon.run("stop")
    rows = daemon.rows(name, "--by", "disk", "-e", "disk.ops")
    assert [(row["value"], row["quality"]) for row in rows if row["target"] == "sdb"] == \
        [("5", "exact"), ("", "unknown"), ("3", "exact")]
    assert total(rows, "disk.ops", "nbd0") == 2


def test_a_session_without_the_machine_has_no_disks(machine, start_daemon):
    daemon = start_daemon(sim=machine[0])
    name = daemon.start("--cpu", "0", "-e", "page-faults,disk.busy", "-I", "1h")
    daemon.run("stop")
    assert "only disks have it; add --system" in daemon.run("show", name).stdout
    assert "stores nothing by disk" in daemon.run("query", name, "--by", "disk", status=2).stderr
