"""A machine whose work is in the root cgroup, a parent and leaves: made up, or real."""

from support.cgroups import Cgroup, Workload
from support.recording import SECOND, Recording, column, metric

# CPUs that each cgroup's own tasks keep busy.
OWN = {"/": 0.6, "/shop": 0.4, "/shop/web": 0.7, "/shop/db": 0.1, "/pool": 0, "/pool/job": 0.2}
WHOLE = {path: sum(cpus for other, cpus in OWN.items() if f"{other}/".startswith(f"{path.rstrip('/')}/"))
         for path in OWN}


def record_own_use(seconds: int = 5, old: bool = False) -> Recording:
    """An `old` recording has no own use, and its root has all the time of the four CPUs."""
    columns = [column("cpu-clock", unit="ns"), column("faults")]
    metrics = [metric("cpus_busy", r"cpu\-clock / 1e9 / duration_time", unit="CPUs", scope="cgroup")]
    if not old:
        columns.append(column("cpu.own", "cgroup_file", unit="ns", scope="cgroup"))
        metrics.append(metric("own_cpus_busy", "cpu.own / 1e9 / duration_time", unit="CPUs", scope="cgroup",
                              hidden=True))
    recording = Recording(columns, metrics)
    values = {}
    for path, cpus in (WHOLE | {"/": 4} if old else WHOLE).items():
        own = {} if old else {"cpu.own": round(OWN[path] * SECOND)}
        values[recording.add("cgroup", path)] = {"cpu-clock": round(cpus * SECOND), "faults": 7} | own
    for _ in range(seconds):
        recording.tick(values)
    return recording


def move_to_root(workload: Workload, any_cgroup: Cgroup) -> Workload:
    (any_cgroup.mount / "cgroup.procs").write_text(str(workload.pid))
    return workload
