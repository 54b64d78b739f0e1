"""The machine's stolen time, interrupts, memory, swap and OOM kills, mostly on a made-up /proc."""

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
