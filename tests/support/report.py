"""The data in an HTML report, and a made-up session that has most kinds of finding."""

import json
import re

from support.recording import SECOND, Recording, column, metric, midnight


def data_of(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page.read_text())[1])


def names(sheet):
    return [target["name"] for target in sheet["targets"]]


def record_crowding(own_use=True, services=0):
    """Ninety seconds over a midnight in UTC. From 30 s to 60 s /batch/app crowds /shop/app out. Nothing is stored from
    64 s to 69 s and from 73 s to 81 s. /db does most of the work and has a child, and so has /capped, whose quota holds
    back its own tasks. There are `services` further cgroups that do little."""
    of_cgroups = ["cpu-clock", "faults", "psi.cpu.some", "cpu.throttled", *["cpu.own"] * own_use]
    recording = Recording(
        [column("cpu-clock", unit="ns"), column("faults"), column("cpu.busy", unit="ns"),
         column("psi.cpu.some", "pressure", unit="us", scope="system"),
         column("cpu.throttled", "cgroup_file", unit="us", scope="cgroup"),
         *[column("cpu.own", "cgroup_file", unit="ns", scope="cgroup")] * own_use],
        [metric("cpu_utilization", "100 * cpu.busy / 1e9 / duration_time / #num_cpus", unit="%"),
         metric("cpus_busy", r"cpu\-clock / 1e9 / duration_time", unit="CPUs", scope="cgroup"),
         metric("page_fault_rate", "faults / duration_time", unit="/s")], start_ns=midnight(30) - 20 * SECOND)
    machine = recording.add("machine", "all", ["psi.cpu.some"])
    cpus = recording.add_cpus(["cpu-clock", "faults", "cpu.busy"], threads=1)
    own = {"/shop/app": 0.3, "/batch/app": 0, "/db": 0.6, "/db/helper": 0.01, "/capped": 0.05, "/capped/idle": 0}
    own |= {f"/system.slice/service-{number}.service": 0.001 for number in range(services)}
    cgroups = {path: recording.add("cgroup", path, of_cgroups) for path in own}
    for second in range(90):
        if 64 <= second < 69 or 73 <= second < 81:
            recording.wall_ns += SECOND
            recording.monotonic_ns += SECOND
            continue
        crowded = 30 <= second < 60
        own["/batch/app"] = 0.9 * crowded
        values = {cpu: {"cpu-clock": SECOND, "faults": 50, "cpu.busy": SECOND * percent // 100}
                  for cpu, percent in zip(cpus, (95, 10 + 60 * crowded, 10, 5))}
        values[machine] = {"psi.cpu.some": 800_000 if second == 45 else 300_000 if crowded else 1000}
        for number, (path, target) in enumerate(cgroups.items()):
            whole = sum(use for other, use in own.items() if f"{other}/".startswith(f"{path}/"))
            values[target] = {"cpu-clock": round(whole * SECOND), "faults": 10 * number}
            if own_use:
                values[target]["cpu.own"] = round(own[path] * SECOND)
        values[cgroups["/shop/app"]]["psi.cpu.some"] = 400_000 if crowded else 1000
        values[cgroups["/capped"]]["cpu.throttled"] = 70_000
        recording.tick(values)
    return recording
