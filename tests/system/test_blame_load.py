"""pmuctl blame on the real kernel, with real load among 50 cgroups."""

import os
import random
import time

import pytest

from support.daemon import total

RUNS, RUNS_TO_PASS = 20, 19
TICKS_A_SECOND = 5


class Fleet:
    """Five slices of ten cgroups, each with a process that wants a trickle of CPU time until it is given a role."""

    def __init__(self, daemon, top, start_workload):
        self.daemon, self.top, self.start_workload = daemon, top, start_workload
        self.cpus = sorted(os.sched_getaffinity(0))[:2]
        if len(self.cpus) < 2:
            pytest.skip("a bystander needs a second CPU")
        paths = [top.child(f"slice{number // 10}/unit{number}") for number in range(50)]
        self.workloads = {cgroup.path: start_workload(cgroup) for cgroup in paths}
        self.working = set()

    def work(self, path, cpu, permille):
        self.rest(path)
        self.workloads[path].do("cpu", cpu)
        self.workloads[path].begin("duty", permille)
        self.working.add(path)

    def rest(self, path):
        if path in self.working:
            self.working.remove(path)
            self.workloads[path].do("spin", 0)
            self.workloads[path].wait()

    def run_container(self, cgroup, cpu, name, seconds):
        """A hog that did not exist before, and is gone afterwards."""
        workload = self.start_workload(cgroup)
        workload.do("cpu", cpu)
        workload.begin("duty", 1000)
        self.record(name, seconds)
        workload.end()
        cgroup.remove()

    def cast(self, chance):
        """Chooses a victim, a hog that is still quiet, and a busier bystander on the other CPU."""
        victim, hog, bystander = chance.sample(sorted(self.workloads), 3)
        shared, other = chance.sample(self.cpus, 2)
        for path in self.workloads.keys() - self.working:
            self.work(path, self.cpus[int(path[-1]) % 2], 1)
        self.work(victim, shared, chance.randint(300, 600))
        self.work(bystander, other, 950)
        return victim, hog, bystander, shared

    def start(self):
        """Other programs' cgroups have troubles of their own, so it counts only these."""
        scopes = [argument for below in ("", "/*", "/*/*") for argument in ("--cgroup", self.top.path + below)]
        return self.daemon.start("--system", *scopes, "-I", f"{1000 // TICKS_A_SECOND}ms")

    def record(self, name, seconds):
        time.sleep(seconds - 1 / TICKS_A_SECOND)
        self.daemon.wait_ticks(name)

    def skip_if_disturbed(self, name):
        """Load from outside the fleet makes real victims in it."""
        busy = total(self.daemon.rows(name, "--step", "all", "--by", "cpu", "-M", "cpu_utilization"), "cpu_utilization")
        own = total(self.daemon.rows(name, "--step", "all", "--cgroup", self.top.path, "-M", "cpus_busy"), "cpus_busy")
        if busy / 100 - own > 0.15:
            pytest.skip(f"other programs kept {busy / 100 - own:.2f} CPUs busy, so the load was not steady")


@pytest.fixture
def favoured(cgroup, twin):
    """The folder with the cgroup's CPU controls. Its weight is the highest: on CPUs that other programs fill, one more
    hog would change little. Within it, all processes compete as equals."""
    if (cgroup.directory / "cpu.weight").exists():
        (cgroup.directory / "cpu.weight").write_text("10000")
        return cgroup.directory
    folder = twin("cpu")
    (folder / "cpu.shares").write_text("102400")
    return folder


@pytest.fixture
def start_favoured(cgroup, favoured, start_workload):
    def start(inside):
        workload = start_workload(inside)
        if favoured != cgroup.directory:
            (favoured / "cgroup.procs").write_text(str(workload.pid))
        return workload
    return start


@pytest.fixture
def fleet(daemon, cgroup, start_favoured):
    if not (cgroup.directory / "cpu.pressure").exists():
        pytest.skip("this kernel has no pressure stall information")
    return Fleet(daemon, cgroup, start_favoured)


def first(entries):
    return entries[0]["target"] if entries else None


def run_with_a_hog(fleet, seed):
    """Whether blame ranks the planted pair first."""
    chance = random.Random(seed)
    victim, hog, bystander, shared = fleet.cast(chance)
    name = fleet.start()
    fleet.record(name, chance.uniform(1.0, 1.4))
    if seed % 3 == 0:
        container = fleet.top.child(f"slice{chance.randrange(5)}/job{seed}")
        hog = container.path
        fleet.run_container(container, shared, name, chance.uniform(1.6, 2.0))
        fleet.record(name, 0.4)
    else:
        fleet.work(hog, shared, chance.randint(800, 1000))
        fleet.record(name, chance.uniform(1.6, 2.0))
    fleet.daemon.run("stop", name)
    for path in (victim, hog, bystander):
        fleet.rest(path)
    found = fleet.daemon.json("blame", name)
    right = (first(found["victims"]), first(found["suspects"])) == (victim, hog)
    if not right:
        print(f"seed {seed}: planted {victim} and {hog}, but:", fleet.daemon.run("blame", name).stdout)
    return right


@pytest.mark.slow
def test_planted_victim_and_suspect_rank_first(fleet, capsys):
    score = sum(run_with_a_hog(fleet, seed) for seed in range(RUNS))
    with capsys.disabled():
        print(f"\nblame ranked the planted victim and suspect first in {score} of {RUNS} runs")
    assert score >= RUNS_TO_PASS


@pytest.mark.slow
def test_steady_load_has_no_episodes(fleet):
    _, hog, _, shared = fleet.cast(random.Random(0))
    fleet.work(hog, shared, 800)
    name = fleet.start()
    fleet.record(name, 4)
    fleet.daemon.run("stop", name)
    found = fleet.daemon.json("blame", name)
    episodes = [victim for victim in found["victims"] if not victim.get("chronic")]
    if episodes:
        fleet.skip_if_disturbed(name)
    assert episodes == []


@pytest.mark.slow
def test_own_quota_is_called_throttling(daemon, cgroup, favoured, start_favoured):
    quota = favoured / ("cpu.max" if favoured == cgroup.directory else "cpu.cfs_quota_us")
    workload = start_favoured(cgroup)
    workload.begin("duty", 1000)
    name = daemon.start("--cgroup", cgroup.path, "-I", "200ms")
    daemon.wait_ticks(name, 8)
    quota.write_text("10000")  # A tenth of a CPU
    daemon.wait_ticks(name, 10)
    found = daemon.json("blame", name)
    assert [(victim["target"], victim["cause"], victim["quota"]) for victim in found["victims"]] == [
        (cgroup.path, "throttled", cgroup.path)]
    assert found["suspects"] == []
    assert "Throttled by its own quota" in daemon.run("blame", name).stdout
