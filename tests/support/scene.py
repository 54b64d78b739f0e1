"""Made-up sessions for blame, whose culprits are known. The machine has CPUs 0-1 and 2-3 on two sockets."""

import random

from support.recording import Recording, Sample, column, metric

MIB = 1 << 20
# How each column is given here, and what one of those units stores for a second.
UNITS = {"cpu-clock": 1e9, "task-clock": 1e9, "psi.cpu.some": 1e6, "psi.cpu.full": 1e6, "psi.memory.some": 1e6,
         "psi.io.some": 1e6, "cpu.throttled": 1e6, "cpu.throttled_own": 1e6, "cpu.busy": 1e6, "cpu.own": 1e9,
         "disk.busy": 1e6}
SHORT = {"use": "cpu-clock", "stall": "psi.cpu.some", "full": "psi.cpu.full", "throttled": "cpu.throttled",
         "memory_stall": "psi.memory.some", "io_stall": "psi.io.some", "memory": "memory.current", "read": "io.read",
         "write": "io.write", "faults": "page-faults", "major": "major-faults", "misses": "cache-misses",
         "own": "cpu.throttled_own", "own_use": "cpu.own", "rss": "memory.rss", "kills": "oom.kills"}
VITALS = {"memory.available": "system", "swap.in": "system", "swap.out": "system", "disk.busy": "disk",
          "memory.rss": "process", "oom.kills": "system"}
DISKS = ["vda", "vdb"]
UTILIZATION = metric("cpu_utilization", "100 * cpu.busy / 1e6 / (duration_time * #num_cpus)", unit="%")


def step(before, during, first=80, end=100):
    return lambda second: during if first <= second < end else before


def describe(name):
    if name.startswith("psi."):
        return column(name, "pressure", unit="us", scope="system")
    if name in ("cpu.own", "cpu.throttled", "cpu.throttled_own", "memory.current", "io.read", "io.write"):
        return column(name, "cgroup_file", scope="cgroup", gauge=name == "memory.current")
    if name in VITALS:
        return column(name, "value", scope=VITALS[name], gauge=name.startswith("memory."))
    return column(name)


class Scene:
    """Each value of a cgroup is a number, or a function of the second. All get some noise."""

    def __init__(self, build, folder):
        self.build, self.folder = build, folder
        self.cgroups, self.busy = {}, None
        self.names = SHORT.copy()
        self.disks, self.others, self.kills, self.caches = {}, [], {}, None

    def add(self, path, cpus=(0,), life=(0, 10**9), label=None, disks=(), **values):
        self.cgroups[path] = (cpus, range(*life), label, values)
        self.disks[path] = [DISKS.index(disk) for disk in disks]

    def add_other(self, kind, name, values, **details):
        self.others.append((kind, name, {self.names.get(key, key): value for key, value in values.items()}, details))

    def run(self, path, command, *pids, **values):
        """A command, whose processes have equal shares of it."""
        self.add_other("command", f"{path}:{command}", values)
        shares = {key: lambda second, whole=whole: (whole(second) if callable(whole) else whole) / len(pids)
                  for key, whole in values.items()}
        for pid in pids:
            self.add_other("process", f"{path}:{command}:{pid}", shares, key=pid)

    def crowd(self, victim="/web", hog="/hog", **when):
        self.add(victim, use=step(0.5, 0.35, **when), stall=step(0.01, 0.35, **when))
        self.add(hog, use=step(0.02, 0.65, **when), stall=step(0, 0.4, **when))

    def sample(self, name, given, second, noise):
        value = given(second) if callable(given) else given
        return value if isinstance(value, Sample) else round(value * UNITS.get(name, 1) * noise.uniform(0.95, 1.05))

    def write(self, seconds=120, metrics=(), seed=0, **options):
        noise = random.Random(seed)
        names = sorted({self.names.get(key, key) for *_, values in self.cgroups.values() for key in values})
        columns = {*names, *(name for _, _, given, _ in self.others for name in given), "cpu.busy"}
        if any(kind == "command" for kind, *_ in self.others):
            columns.add("memory.rss")
        self.recording = recording = Recording([*map(describe, sorted(columns))], [*metrics, UTILIZATION], **options)
        machine = recording.stretches[0]["layout"]["machine"]
        machine["disks"] = DISKS
        for place, cache in zip(machine["cpus"], self.caches or []):
            place["llc"] = cache
        others = {recording.add(kind, name, given, **details): given for kind, name, given, details in self.others}
        cpus = recording.add_cpus(["cpu.busy"], threads=1) if self.busy else []
        ids = {path: recording.add("cgroup", path, names, label=label)
               for path, (_, _, label, _) in self.cgroups.items()}
        for second in range(seconds):
            values = {cpu: {"cpu.busy": self.sample("cpu.busy", self.busy, second, noise)} for cpu in cpus}
            for target, given in others.items():
                values[target] = {name: self.sample(name, value, second, noise) for name, value in given.items()}
            ran_on = {}
            for path, (where, life, _, given) in self.cgroups.items():
                if second in life:
                    ran_on[ids[path]] = where(second) if callable(where) else where
                    named = {self.names.get(key, key): value for key, value in given.items()}
                    values[ids[path]] = {name: self.sample(name, value, second, noise) for name, value in named.items()
                                         if name != "memory.current" or second % 10 == 7}
            self.add_to_parents(ids, values, ran_on)
            recording.roster = set(values)
            if second == 90:
                recording.mark("complaint")
            recording.tick(values, ran_on=ran_on, disks={target: self.disks[path] for path, target in ids.items()
                                                         if target in values and self.disks[path]})
            if second in self.kills:
                recording.oom_kill(*self.kills[second])
        self.pmuctl = recording.write(self.build, self.folder / f"{seed}.db")
        return self.pmuctl

    def add_to_parents(self, ids, values, ran_on):
        for path in sorted(ids, reverse=True):
            child, parent = ids[path], ids.get(path.rpartition("/")[0])
            if parent in values and child in values:
                ran_on[parent] = {*ran_on[parent], *ran_on[child]}
                for name, value in values[child].items():
                    if not name.startswith(("cpu.throttled", "cpu.own")) and not isinstance(value, Sample):
                        values[parent][name] = values[parent].get(name, 0) + value

    def blame(self, *arguments, **options):
        self.found = self.write(**options).json("blame", *arguments)
        return named(self.found)


def named(found):
    assert found.keys() == {"victims", "suspects"}
    return [entry["target"] for entry in found["victims"]], [entry["target"] for entry in found["suspects"]]
