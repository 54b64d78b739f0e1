"""The machine's stolen time, interrupts, memory, swap and OOM kills, mostly on a made-up /proc.

A failed reading must make no spike."""

import json
import os
import re
from pathlib import Path

import pytest

from support import prometheus
from support.simulation import Simulation

PAGE = os.sysconf("SC_PAGE_SIZE")
MEMORY = "memory.available,swap.used,swap.in,swap.out,oom.kills"


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path, "vm-without-pmu")


def put_times(sim, *times):
    """Takes the ticks of hard interrupts, soft interrupts and stolen time of the first CPUs."""
    lines = [f"cpu{cpu} 1 2 3 4 5 {' '.join(map(str, times[cpu] if cpu < len(times) else (0, 0, 0)))} 6 7"
             for cpu in sim.machine.online()]
    sim.machine.put("proc/stat", "\n".join(["cpu  9 9 9 9 9 9 9 9 9 9", *lines, "intr 1"]))


def results(rows, *names):
    return [(row["value"], row["quality"]) for row in rows if row["name"] in names]


def test_stolen_and_interrupt_time_are_each_cpus_and_add_up_to_the_machines(sim, start_daemon):
    put_times(sim, (10, 20, 30), (1, 1, 1))
    daemon = start_daemon(sim=sim)
    name = daemon.start("--system", "-e", "page-faults", "-I", "1h")
    put_times(sim, (11, 22, 70), (1, 6, 3))
    daemon.run("stop")
    by_cpu = {(row["target"], row["name"]): row["value"] for row in daemon.rows(name, "--by", "cpu")}
    assert [by_cpu[cpu, value] for cpu in "01" for value in ("cpu.irq", "cpu.steal")] == \
        ["30000", "400000", "50000", "20000"]
    assert results(daemon.rows(name), "cpu.steal", "cpu.irq") == [("420000", "exact"), ("80000", "exact")]


def test_memory_is_recorded_queried_exported_and_scraped(sim, start_daemon):
    sim.machine.put_memory(available_kib=3000, swap_used_kib=200, swapped_in=5, swapped_out=6, oom_kills=7)
    port = prometheus.free_port()
    daemon = start_daemon(sim=sim, config=f"[prometheus]\nlisten = {port}\n"
                                          "[session system]\nsystem = yes\nevents = page-faults\ninterval = 50ms\n")
    daemon.wait_ticks("system")
    sim.machine.put_memory(available_kib=3000, swap_used_kib=200, swapped_in=6, swapped_out=9, oom_kills=9)
    daemon.wait_ticks("system", 2)
    expected = {"memory.available": 3000 * 1024, "swap.used": 200 * 1024, "swap.in": PAGE, "swap.out": 3 * PAGE,
                "oom.kills": 2}

    rows = [row for row in daemon.rows("system", "--step", "all") if row["name"] in expected]
    assert {row["name"]: float(row["value"]) for row in rows} == expected
    assert {(row["scope"], row["target"], row["quality"]) for row in rows} == {("system", "all", "exact")}
    assert not [row for row in daemon.rows("system", "--by", "cpu") if row["name"] in expected]
    assert {row["name"]: row["value"] for row in daemon.json("query", "system", "-e", MEMORY, "--step", "all")} == \
        expected
    assert daemon.json("sql", "SELECT sum(value) AS kills FROM samples WHERE name = 'oom.kills'") == [{"kills": 2}]
    live = map(json.loads, daemon.run("live", "system", "--count", "1", "--json").stdout.splitlines())
    assert {row["name"]: row["value"] for row in live if row["name"] in expected} == \
        expected | {"swap.in": 0, "swap.out": 0, "oom.kills": 0}
    scraped = prometheus.parse(prometheus.get(port))
    assert prometheus.values(scraped, "pmud_machine_bytes", event="memory.available") == [3000 * 1024]
    assert prometheus.values(scraped, "pmud_machine_bytes_total", event="swap.out") == [3 * PAGE]
    assert prometheus.values(scraped, "pmud_machine_events_total", event="oom.kills") == [2]
    assert prometheus.values(scraped, "pmud_machine_seconds_total", event="psi.io.some") == [0]
    assert prometheus.values(scraped, "pmud_cpu_seconds_total", event="cpu.steal", cpu="0") == [0]


def test_a_failed_reading_is_unknown_and_makes_no_spike(sim, start_daemon):
    daemon = start_daemon(sim=sim)
    name = daemon.start("--system", "-e", "page-faults", "-I", "1h")
    sim.machine.put_all("proc", {"meminfo": "", "vmstat": ""})
    daemon.run("phase", "back")
    sim.machine.put_memory(available_kib=1, oom_kills=50)
    daemon.run("phase", "on")
    sim.machine.put_memory(available_kib=0, oom_kills=51)
    daemon.run("stop")
    rows = daemon.rows(name)
    assert results(rows, "oom.kills") == [("", "unknown"), ("", "unknown"), ("1", "exact")]
    assert results(rows, "memory.available") == [("", "unknown"), ("1024", "exact"), ("0", "exact")]


def test_the_real_kernels_files_give_every_value(daemon):
    name = daemon.start("--system", "-e", "page-faults", "-I", "1h")
    daemon.run("stop")
    rows = {row["name"]: row for row in daemon.rows(name, "-e", f"{MEMORY},cpu.steal,cpu.irq")}
    assert [row["quality"] for row in rows.values()] == 7 * ["exact"]
    kib = {key: int(number) for key, number in re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text())}
    available_kib = float(rows["memory.available"]["value"]) / 1024
    assert available_kib == pytest.approx(kib["MemAvailable"], abs=kib["MemTotal"] / 10)


def test_the_most_events_push_out_only_values_that_nobody_named(daemon, cgroup):
    events = ",".join(f"software/config=2,name=e{number}/" for number in range(480))
    daemon.run("run", "--name", "full", "--system", "--cgroup", cgroup.path, "--processes", "--backend", "perf",
               "-e", f"{events},net.dropped", "--", "true")
    left_out = re.findall(r"(\S+) is left out, since a session has at most 512", daemon.log())
    assert "net.sent" in left_out and "net.dropped" not in left_out
    assert {row["name"] for row in daemon.rows("full", "--by", "interface")} == {"net.dropped"}
