"""Real incidents of known cause, each of which gives blame's verdict on one run."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.cgroups import Cgroup, Workload
from support.daemon import Daemon

Json = dict[str, Any]
Cause = tuple[str, str | None]

INTERVAL_S = 0.25
BEFORE_S, INCIDENT_S = 0.75, 1.5
V1_CPU = Path("/sys/fs/cgroup/cpu")


class CannotStage(Exception):
    """This machine lacks something that an incident needs. The message says what."""


@dataclass
class Verdict:
    """`error` is the largest gap between a share and the truth, in points. The truth is that nothing else took the
    victim's CPU, and `outside` is the share that blame gives to other programs and the kernel."""

    first_is_right: bool
    error: float = 0
    innocents: list[str] = field(default_factory=list)
    said: str = ""
    outside: float = 0

    def __bool__(self) -> bool:
        return self.first_is_right and self.error <= 5 and not self.innocents


def shares(victim: Json) -> dict[Cause, float]:
    """In percent, by kind and target, the largest first. No incident can control the hypervisor, so its part is left
    out."""
    parts = [part for part in victim["behind"] if part["kind"] != "steal"]
    sums: dict[Cause, float] = {}
    for part in parts:
        cause = part["kind"], part["target"]
        sums[cause] = sums.get(cause, 0) + 100 * part["seconds"] / sum(each["seconds"] for each in parts)
    return dict(sorted(sums.items(), key=lambda item: -item[1]))


def schedstat(pid: int) -> tuple[int, int]:
    """The nanoseconds for which all its threads have run, and waited."""
    threads = [path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(fields[0]) for fields in threads), sum(int(fields[1]) for fields in threads)


class Stage:
    """Cgroups and processes for one run. They have the highest CPU weight, so that other programs take little of their
    CPU, and compete as equals among themselves."""

    def __init__(self, build: Path, daemon: Daemon, top: Cgroup, cleanup: contextlib.ExitStack) -> None:
        self.build, self.daemon, self.top, self.cleanup = build, daemon, top, cleanup
        self.cpu, *others = sorted(os.sched_getaffinity(0))
        if not others:
            raise CannotStage("an innocent hog needs a second CPU")
        self.other_cpu = others[0]
        os.sched_setaffinity(0, others)  # Staging takes CPU time too.
        cleanup.callback(os.sched_setaffinity, 0, {self.cpu, *others})
        self.innocents: set[str] = set()
        self.session = ""
        self.controls = self.cpu_controls(top)
        if self.controls == top.directory:
            (self.controls / "cpu.weight").write_text("10000")
        else:
            (self.controls / "cpu.shares").write_text("262144")

    def cpu_controls(self, cgroup: Cgroup) -> Path:
        if (cgroup.directory / "cpu.weight").exists():
            return cgroup.directory
        if not (V1_CPU / "tasks").exists():
            raise CannotStage("there is no cpu controller")
        folder = V1_CPU / cgroup.path.lstrip("/")
        folder.mkdir()
        self.cleanup.callback(os.rmdir, folder)
        return folder

    def start(self, cgroup: Cgroup | None, cpu: int, name: str = "workload", nice: int = 0) -> Workload:
        """An idle process of this name. With no cgroup it is in the root."""
        program = self.daemon.db.with_name(name)
        if not program.exists():
            shutil.copy(self.build / "tests/tools/workload", program)
        workload = Workload(program)
        self.cleanup.callback(workload.end)
        self.adopt(workload.pid, cgroup, cpu)
        os.setpriority(os.PRIO_PROCESS, workload.pid, nice)
        return workload

    def adopt(self, pid: int, cgroup: Cgroup | None, cpu: int) -> None:
        os.sched_setaffinity(pid, {cpu})
        ((cgroup.directory if cgroup else self.top.mount) / "cgroup.procs").write_text(str(pid))
        if self.controls != self.top.directory:
            (self.controls / "cgroup.procs").write_text(str(pid))

    def busy(self, name: str, cpu: int, permille: int) -> tuple[str, Workload]:
        cgroup = self.top.child(name)
        workload = self.start(cgroup, cpu, name.replace("/", "-"))
        workload.begin("duty", permille)
        if cpu != self.cpu:
            self.innocents.add(cgroup.path)
        return cgroup.path, workload

    def begin(self, *options: str) -> None:
        self.session = self.daemon.start(*(options or ("--system", "--processes")), "-I", f"{INTERVAL_S}s")
        self.cleanup.callback(self.daemon.run, "delete", self.session)
        self.cleanup.callback(self.daemon.run, "stop", self.session, status=None)
        self.record(BEFORE_S)

    def record(self, seconds: float) -> None:
        self.daemon.wait_ticks(self.session, round(seconds / INTERVAL_S), timeout=30 + seconds)

    def hog(self, hogs: Sequence[Workload], seconds: float = INCIDENT_S) -> None:
        for hog in hogs:
            hog.begin("duty", 1000)
        self.record(seconds)
        for hog in hogs:
            hog.begin("spin", 0)
        for hog in hogs:
            hog.wait()
            hog.wait()

    def victims(self, *options: str) -> list[Json]:
        """Those among this stage's cgroups, in blame's order."""
        if self.daemon.session(self.session)["state"] == "running":
            self.daemon.run("stop", self.session)
        found = self.daemon.json("blame", self.session, *options)["victims"]
        return [each for each in found if each["resource"] == "cpu" and each["target"].startswith(self.top.path)]

    def judge(self, victim: Json | None, path: str, truth: Mapping[Cause, float]) -> Verdict:
        """`truth` has the shares in percent, the largest first."""
        said = self.daemon.run("blame", self.session).stdout
        if not victim or victim["target"] != path or victim["method"] != "measured":
            return Verdict(False, said=said)
        assert abs(sum(part["seconds"] for part in victim["behind"]) - victim["waited_seconds"]) < 1e-4
        found = shares(victim)
        first = victim["behind"][0]
        return Verdict((first["kind"], first["target"]) == next(iter(truth)),
                       max(abs(found.get(cause, 0) - share) for cause, share in truth.items()),
                       [target for _, target in found if target and any(map(target.startswith, self.innocents))], said,
                       sum(share for (kind, target), share in found.items() if (kind, target) not in truth and
                           kind != "unattributed" and not (target or "").startswith(self.top.path)))

    def judge_first(self, path: str, truth: Mapping[Cause, float], *options: str) -> Verdict:
        return self.judge(next(iter(self.victims(*options)), None), path, truth)


def by_cpu_time(workloads: Mapping[Cause, Sequence[Workload]], run: Callable[[], None]) -> dict[Cause, float]:
    """A victim that always wants the CPU waits behind others for just as long as they run."""
    def times() -> dict[Cause, int]:
        return {cause: sum(schedstat(each.pid)[0] for each in group) for cause, group in workloads.items()}

    before = times()
    run()
    used = {cause: ns - before[cause] for cause, ns in times().items()}
    return {cause: 100 * ns / sum(used.values()) for cause, ns in used.items()}


def workers_in_the_root(stage: Stage) -> Verdict:
    """Ten busy workers in the root cgroup, and a bystander on another CPU that starts with them."""
    if stage.controls == stage.top.directory:
        (stage.controls / "cpu.weight").write_text("100")
    victim, _ = stage.busy("web", stage.cpu, 400)
    workers = [stage.start(None, stage.cpu, "worker") for _ in range(10)]
    bystander = stage.top.child("bystander")
    stage.innocents.add(bystander.path)
    starter = stage.start(bystander, stage.other_cpu)
    stage.begin()
    starter.begin("duty", 110)
    stage.hog(workers)
    return stage.judge_first(victim, {("cgroup", "/"): 100})


def four_incidents(stage: Stage, gap_s: float = 3) -> Verdict:
    """Each is an episode with its own job, and --at the last names only that one."""
    victim, _ = stage.busy("web", stage.cpu, 400)
    jobs = [stage.top.child(f"job{number}") for number in range(4)]
    hogs = [stage.start(job, stage.cpu) for job in jobs]
    stage.begin()
    for number, hog in enumerate(hogs):
        stage.record(gap_s if number else INTERVAL_S)
        last = time.time()
        stage.hog([hog], 1.25)
    # What other programs cost it between the incidents may add up to an episode of a few percent.
    episodes = [each for each in stage.victims("--window", "5m") if each["target"] == victim and each["during"] > 10]
    episodes.sort(key=lambda each: each["since_ns"])
    verdicts = [stage.judge(episode, victim, {("cgroup", job.path): 100}) for episode, job in zip(episodes, jobs)]
    verdicts.append(stage.judge_first(victim, {("cgroup", jobs[-1].path): 100},
                                      "--at", f"@{last + 1}", "--window", "3s"))
    return Verdict(len(episodes) == 4 and all(each.first_is_right for each in verdicts),
                   max(each.error for each in verdicts), [path for each in verdicts for path in each.innocents],
                   verdicts[0].said, max(each.outside for each in verdicts))


def a_hog_that_was_always_there(stage: Stage) -> Verdict:
    victim, _ = stage.busy("web", stage.cpu, 300)
    hog, _ = stage.busy("hog", stage.cpu, 1000)
    stage.begin()
    stage.record(INCIDENT_S)
    return stage.judge_first(victim, {("cgroup", hog): 100})


def a_stream_of_brief_jobs(stage: Stage) -> Verdict:
    """Each takes 0.1 s, in a new cgroup under one parent."""
    victim, _ = stage.busy("web", stage.cpu, 500)
    parent = stage.top.child("ci")
    workloads = [stage.start(parent, stage.cpu) for _ in range(16)]
    stage.begin()
    for number, workload in enumerate(workloads):
        job = parent.child(f"job{number}")
        job.add(workload.pid)
        workload.do("spin", 60)
        workload.end()
        job.remove()
    return stage.judge_first(victim, {("cgroup", parent.path): 100})


def a_service_under_its_own_load(stage: Stage) -> Verdict:
    """A neighbour on another CPU gets busy at the same time, as its client would."""
    service = stage.top.child("service")
    workers = [stage.start(service, stage.cpu, "server") for _ in range(4)]
    client = stage.top.child("client")
    stage.innocents.add(client.path)
    caller = stage.start(client, stage.other_cpu)
    stage.begin()
    caller.begin("duty", 300)
    stage.hog(workers)
    found = [victim for victim in stage.victims() if victim["target"] != client.path]
    verdict = stage.judge(next(iter(found), None), service.path, {("self", service.path): 100})
    verdict.first_is_right &= bool(found) and found[0]["cause"] == "self" and client.path not in found[0]["headline"]
    return verdict


def two_hogs_of_known_shares(stage: Stage) -> Verdict:
    victim, _ = stage.busy("web", stage.cpu, 1000)
    hogs: dict[Cause, Sequence[Workload]] = {}
    for name, nice in (("large", 0), ("small", 5)):
        cgroup = stage.top.child(name)
        hogs["cgroup", cgroup.path] = [stage.start(cgroup, stage.cpu, name, nice)]
    stage.begin()
    return stage.judge_first(victim, by_cpu_time(hogs, lambda: stage.hog([group[0] for group in hogs.values()])))


def a_guilty_and_an_innocent_hog(stage: Stage) -> Verdict:
    """Both start at once, and only the smaller shares the victim's CPU."""
    victim, _ = stage.busy("web", stage.cpu, 400)
    guilty, innocent = stage.top.child("guilty"), stage.top.child("innocent")
    stage.innocents.add(innocent.path)
    hogs = [stage.start(guilty, stage.cpu), stage.start(innocent, stage.other_cpu)]
    stage.begin()
    stage.hog(hogs)
    found = [each for each in stage.victims() if each["target"] != innocent.path]
    return stage.judge(next(iter(found), None), victim, {("cgroup", guilty.path): 100})


def a_quota_on_the_parent(stage: Stage) -> Verdict:
    """A neighbour has the CPU while the victim is throttled, and gives it up at once."""
    pod = stage.top.child("pod")
    if stage.controls == stage.top.directory:
        (stage.top.directory / "cgroup.subtree_control").write_text("+cpu")
    controls = stage.cpu_controls(pod)
    victim, workload = stage.busy("pod/app", stage.cpu, 1000)
    if controls != pod.directory:
        (controls / "cgroup.procs").write_text(str(workload.pid))
    neighbour = stage.start(stage.top.child("neighbour"), stage.cpu)
    os.sched_setscheduler(neighbour.pid, os.SCHED_IDLE, os.sched_param(0))
    if controls == pod.directory:
        (stage.top.directory / "neighbour/cpu.idle").write_text("1")
    neighbour.begin("duty", 1000)
    stage.begin()
    (controls / ("cpu.max" if controls == pod.directory else "cpu.cfs_quota_us")).write_text("20000")
    stage.record(INCIDENT_S)
    found = [each for each in stage.victims() if each["target"] == victim]
    return stage.judge(next(iter(found), None), victim, {("quota", pod.path): 100})


def a_quiet_machine(stage: Stage) -> Verdict:
    """One service has its CPU to itself, beside a few that hardly run."""
    stage.busy("web", stage.cpu, 400)
    for number in range(5):
        stage.busy(f"daemon{number}", stage.cpu, 1)
    stage.begin()
    stage.record(INCIDENT_S)
    return Verdict(not stage.victims(), said=stage.daemon.run("blame", stage.session).stdout)


INCIDENTS: list[Callable[[Stage], Verdict]] = [
    workers_in_the_root, four_incidents, a_hog_that_was_always_there, a_stream_of_brief_jobs,
    a_service_under_its_own_load, two_hogs_of_known_shares, a_guilty_and_an_innocent_hog, a_quota_on_the_parent,
    a_quiet_machine]


def unattributed_in_a_crowd(stage: Stage, tasks: int = 32) -> float:
    """The highest share, in percent, of so many busy cgroups on each of two CPUs, between which they may move."""
    hogs = [stage.start(stage.top.child(f"hog{number}"), stage.cpu) for number in range(2 * tasks)]
    for hog in hogs:
        os.sched_setaffinity(hog.pid, {stage.cpu, stage.other_cpu})
    if stage.controls != stage.top.directory:
        (stage.controls / "cpu.shares").write_text("4096")  # pmud needs a CPU too.
    stage.begin()
    stage.hog(hogs, 2)
    victims = stage.victims()
    assert len({victim["target"] for victim in victims}) == len(hogs)
    return max(shares(victim).get(("unattributed", None), 0) for victim in victims)


@contextlib.contextmanager
def staged(build: Path, daemon: Daemon, mount: Path, innocents: Sequence[str] = ()) -> Iterator[Stage]:
    with contextlib.ExitStack() as cleanup:
        top = Cgroup(mount)
        cleanup.callback(top.remove)
        stage = Stage(build, daemon, top, cleanup)
        stage.innocents.update(innocents)
        yield stage


@contextlib.contextmanager
def unrelated_load(mount: Path) -> Iterator[str]:
    """Three hogs and a stream of processes, in a cgroup that keeps off the victims' CPU. Yields its path."""
    cgroup = Cgroup(mount)
    loops = ["while :; do :; done"] * 3 + ["while :; do sleep 0.002; done"]
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[1:]))
    join = f"echo 0 >{cgroup.directory}/cgroup.procs"
    processes = [subprocess.Popen(["taskset", "-c", cpus, "sh", "-c", f"{join}; {loop}"]) for loop in loops]
    try:
        yield cgroup.path
    finally:
        for process in processes:
            process.kill()
            process.wait()
        cgroup.remove()
