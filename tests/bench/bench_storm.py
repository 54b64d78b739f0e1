"""The shipped session while 1,000 processes start each second, for ten minutes."""

import subprocess
import time

from bench.bench_atop import pack, shipped_daemon, stored_bytes
from bench.fleet import Watcher, running_fleet
from bench.harness import Bench
from support.daemon import total

RATE = 1000
LENGTH_S = 600
# By then the quota of new rows is used up, and the store has packed its first chunk.
WARM_S = 180


def run(bench: Bench) -> None:
    with running_fleet(bench) as fleet, shipped_daemon(fleet) as daemon:
        pmud, cgroup = Watcher(daemon.pid), fleet.parent.child("storm")
        size = stored_bytes(daemon)
        with subprocess.Popen([bench.tool("storm"), cgroup.directory, str(RATE)], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as storm:
            time.sleep(WARM_S)
            cpu_ms, memory_mb = pmud.cpu_ms(), pmud.resident_mb()
            time.sleep(LENGTH_S - WARM_S)
            cpu_ms, last_memory_mb = pmud.cpu_ms() - cpu_ms, pmud.resident_mb()
            started = int(storm.communicate()[0].split()[-1])
        daemon.wait_ticks("system", 2)
        late_ticks = daemon.session("system")["late_ticks"]
        pack(daemon)
        size = stored_bytes(daemon) - size
        execs = total(daemon.rows("system", "--by", "command", "--step", "all", "-e", "process.execs"),
                      "process.execs", f"{cgroup.path}:true")
    bench.figure("processes a second", started / LENGTH_S, at_least=0.99 * RATE)
    bench.figure("execs that the command's row lacks", abs(started - execs), at_most=0)
    bench.figure("late ticks", late_ticks, at_most=0)
    bench.figure("CPU a tick", cpu_ms / (LENGTH_S - WARM_S), "ms")
    bench.figure("memory at the end", last_memory_mb, "MB")
    bench.figure(f"  over that after {WARM_S} s", last_memory_mb / memory_mb, "x", at_most=1.1)
    bench.figure("stored an hour, the fleet included", size / 1e6 * 3600 / LENGTH_S, "MB")
