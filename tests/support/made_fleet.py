"""Made-up machines whose true values are known: two Kubernetes nodes with the same cgroup paths, a plain host, and one
that records nothing of use. All work at a steady rate, apart from a job that lives for a third of a scrape interval."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.prometheus import Json
from support.replay import Replay, target

TICK, SCRAPE, END = 10, 30, 3900
JOB_AT = END - 80  # The end of its only interval.
CAUSES = ("neighbours", "self", "quota", "kernel", "steal", "unattributed")
GAUGES = ("memory.current", "memory.available", "swap.used")

# For each unit of weight: so much a second, in base units.
OF_CGROUPS = {
    "cpu-clock": 0.01, "cycles": 2.1e7, "psi.cpu.some": 1009e-6, "psi.io.some": 613e-6, "psi.memory.some": 211e-6,
    "psi.cpu.full": 401e-6, "cpu.throttled": 3e-4, "memory.current": 4096e3, "io.read": 1013, "io.write": 709,
    "oom.kills": 0, "cpu.waits_over_10ms": 3, "cpu.waits_over_100ms": 1, "cpu.wait": 21e-4,
    **{f"cpu.wait_{cause}": (6 - number) * 1e-4 for number, cause in enumerate(CAUSES)}}
OF_DEVICES = {
    "machine": {"psi.cpu.some": 0.01, "psi.io.some": 0.002, "psi.io.full": 0.001, "memory.available": 1e8,
                "swap.used": 8192, "swap.in": 4096, "swap.out": 12288, "oom.kills": 0},
    "cpu": {"cycles": 1e8, "cpu-clock": 0.1, "context-switches": 700, "page-faults": 90, "major-faults": 2,
            "cpu.steal": 0.003, "cpu.irq": 0.002, "cpu.wait": 0.05},
    "disk": {"disk.read": 10007, "disk.write": 7001, "disk.ops": 30, "disk.busy": 0.02},
    "interface": {"net.received": 20011, "net.sent": 3001, "net.dropped": 2}}
DEVICES = [("machine", "all"), ("cpu", "0"), ("cpu", "1"), ("disk", "sda"), ("disk", "sdb"), ("interface", "eth0")]


@dataclass
class Thing:
    """A cgroup or a device. `own` is what it does in a second by itself."""

    name: str
    own: dict[str, float]
    kind: str = "cgroup"
    label: str | None = None
    workload: str = ""
    container_id: str | None = None
    in_pod_of: str = ""  # The namespace, if it is a pod's container.
    brief: bool = False

    def holds(self, other: "Thing") -> bool:
        return other is self or (other.kind == self.kind == "cgroup" and other.name.startswith(
            self.name.rstrip("/") + "/"))


@dataclass
class Host:
    name: str
    things: list[Thing] = field(default_factory=list)
    is_node: bool = False
    session: str = "system"
    max_series: int = 50000
    partial: bool = False
    coverage: float = 1
    late_share: float = 0
    own_cpu: float = 0.01
    store_failing: int = 0
    dropped_a_second: int = 0

    def parts(self, thing: Thing, event: str) -> list[Thing]:
        if event == "cpu.throttled":  # A quota holds back what is below it, and does not show above.
            return [other for other in self.things if other.holds(thing) and other.name != "/"]
        return [thing] if event == "cpu.own" else [other for other in self.things if thing.holds(other)]

    def rate(self, thing: Thing, event: str, window: int = 300) -> float:
        """The true mean of the last seconds, descendants included. For a gauge, its last value."""
        brief_share = 0 if event in GAUGES else TICK / window
        return sum(part.own[event] * (brief_share if part.brief else 1) for part in self.parts(thing, event))

    def targets(self, with_job: bool) -> list[Json]:
        def amount(thing: Thing, event: str) -> int:
            each = sum(part.own[event] for part in self.parts(thing, event) if with_job or not part.brief)
            return round(each * (1 if event in GAUGES else TICK) * units_in_base_unit(event))

        return [target(number, thing.name, {event: amount(thing, event) for event in thing.own}, thing.label,
                       kind=thing.kind, container_id=thing.container_id)
                for number, thing in enumerate(self.things) if with_job or not thing.brief]

    def health(self, seconds: int) -> str:
        """The series that the endpoint adds to the totals."""
        return (f'pmud_build_info{{version="1"}} 1\npmud_store_failing {self.store_failing}\n'
                f"pmud_store_dropped_intervals_total {self.dropped_a_second * seconds}\n"
                f"process_cpu_seconds_total {self.own_cpu * seconds}\n")

    def pages(self, build: Path) -> list[str]:
        """What a server gets in each scrape from 0 to END."""
        replay, pages = Replay(build, self.session, self.max_series, self.partial), []
        steady, with_job = self.targets(False), self.targets(True)
        for replay.seconds in range(0, END + 1, TICK):
            replay.frame(*(with_job if replay.seconds == JOB_AT else steady), coverage=self.coverage,
                         late_ticks=int(self.late_share * replay.seconds / TICK))
            if replay.seconds % SCRAPE == 0:
                pages.append(replay.page() + self.health(replay.seconds))
        replay.end()
        return pages


def units_in_base_unit(event: str) -> float:
    if event in ("cpu-clock", "task-clock", "cpu.own"):
        return 1e9
    is_time = event.startswith(("psi.", "cpu.", "disk.busy", "disk.wait")) and not event.startswith("cpu.waits_")
    return 1e6 if is_time else 1


def cgroup(path: str, weight: int, label: str | None = None, *, workload: bool = False, **details: Any) -> Thing:
    own = {event: each * weight for event, each in OF_CGROUPS.items()}
    own |= {"cpu.own": own["cpu-clock"], "task-clock": own["cpu-clock"],
            "instructions": own["cycles"] * (0.5 + weight / 50)}
    return Thing(path, own, label=label, workload=(label or path) if workload else "", **details)


def devices(first_weight: int) -> list[Thing]:
    things = []
    for weight, (kind, name) in enumerate(DEVICES, first_weight):
        own = {event: each * weight for event, each in OF_DEVICES[kind].items()}
        own |= {"cpu": {"instructions": 1e7 * weight**2}, "disk": {"disk.wait": 1e-3 * weight**2}}.get(kind, {})
        things.append(Thing(name, own, kind))
    return things


def id_of(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


def pod(name: str, weights: dict[str, int], brief: bool = False) -> list[Thing]:
    path = f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{id_of(name)[:32]}.slice"
    return [cgroup(path, 0, name, brief=brief)] + [
        cgroup(f"{path}/cri-containerd-{id_of(name + each)}.scope", weight, f"{name}/{each}", workload=True,
               container_id=id_of(name + each), in_pod_of=name.split("/")[0], brief=brief)
        for each, weight in weights.items()]


def find(host: Host, name: str) -> Thing:
    return next(thing for thing in host.things if name in (thing.label, thing.name))


def node(name: str, more: int, **details: Any) -> Host:
    host = Host(name, devices(1 + more * 7), is_node=True, **details)
    host.things += [
        cgroup("/", 34 + more), cgroup("/system.slice", 0, "system.slice"),
        cgroup("/system.slice/kubelet.service", 10 + more, "kubelet.service", workload=True),
        cgroup("/kubepods.slice", 0, "kubepods.slice"),
        cgroup("/kubepods.slice/kubepods-burstable.slice", 0, "kubepods-burstable.slice"),
        *pod("shop/web-0", {"POD": 0, "nginx": 40 + more, "envoy": 0}), *pod("ci/build", {"docker": 4 + more}),
        *pod(f"pmud/pmud-{name}", {"pmud": 1 + more}), *pod("batch/report", {"main": 3001 + 500 * more}, brief=True)]
    # crun keeps a container's processes in a child, and a build runs containers of its own.
    host.things += [
        cgroup(find(host, "shop/web-0/envoy").name + "/container", 28 + more, "shop/web-0/envoy/container"),
        cgroup(f"{find(host, 'ci/build/docker').name}/docker/{id_of('inner')}", 19 + more, id_of("inner")[:12],
               container_id=id_of("inner"))]
    return host


def plain_host() -> Host:
    user = "/user.slice/user-1000.slice/user@1000.service"
    machine = r"/machine.slice/machine-qemu\x2d1\x2dweb.scope"
    return Host("plain", devices(15) + [
        cgroup("/", 3), cgroup("/system.slice", 0, "system.slice"), cgroup("/empty.slice", 0, "empty.slice"),
        cgroup("/system.slice/nginx.service", 36, "nginx.service", workload=True),
        cgroup(f"/system.slice/docker-{id_of('db')}.scope", 21, "db", workload=True, container_id=id_of("db")),
        cgroup(machine, 0, "web", workload=True), cgroup(f"{machine}/libvirt/emulator", 45, "web/emulator"),
        cgroup("/batch", 32), cgroup("/batch/one", 27, workload=True),
        cgroup(user, 0, "user@1000.service"),
        cgroup(f"{user}/app.slice/sync.service", 15, "user@1000.service/sync.service", workload=True)],
        coverage=0.4, own_cpu=0.03, dropped_a_second=1)


def made_fleet() -> list[Host]:
    first, second = node("node-a", 0), node("node-b", 1, partial=True, late_share=0.2, own_cpu=0.02)
    plain = plain_host()
    find(first, "shop/web-0/nginx").own |= {"psi.cpu.some": 0.4, "cpu.wait_neighbours": 0.6}
    find(second, "shop/web-0/envoy/container").own |= {"cpu.throttled": 0.3, "cpu.wait_self": 0.7}
    find(first, "ci/build").own["cpu.throttled"] = 0.35
    # It waits as much as the first, but that is little beside the 16 CPUs that it uses.
    find(plain, "db").own |= {"cpu.wait_neighbours": 0.5} | dict.fromkeys(("cpu-clock", "task-clock", "cpu.own"), 16)
    find(second, "batch/report/main").own["oom.kills"] = 1 / TICK
    find(plain, "all").own["oom.kills"] = 2 / TICK
    return [first, second, plain, Host("misconfigured", devices(1), session="other", max_series=0, store_failing=1)]
