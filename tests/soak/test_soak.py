"""One pmud at 10 ms intervals, used in every way, round after round, for $SOAK_MINUTES.

It takes about a fifth of a CPU, and records on both backends. Each round makes and removes cgroups, runs a short
session, follows `live`, scrapes, queries and reads a profile. The store expires by age and by a 1 MiB cap in turn.
The test fails unless:

- Each cgroup's page faults equal the kernel's count, in every round for as long as the store holds them.
- Packing and both kinds of expiry were seen, the cap held, and nothing was dropped. That takes about five minutes.
- Memory, mappings, descriptors and threads grow by no more than footprint.py allows.

The standing profile is of one process tree. A standing profile of cgroups or of the kernel meets new programs and
stacks for much longer, and this does not show that it levels off."""

import itertools
import os
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from soak.footprint import ALLOWED_GROWTH, footprint, growing, quarters
from soak.upkeep import CAP, Upkeep, ask
from support.cgroups import Cgroup
from support.daemon import total
from support.prometheus import free_port, get, parse, values
from support.waiting import wait_for

BACKENDS = ("bpf", "perf")
TICKS_A_ROUND = 150
CGROUPS_A_ROUND = 4
EVENTS = "page-faults,context-switches,cpu-clock"


def standing_sessions(parent, launcher):
    """A profile of cgroups holds every program that runs on the machine, so only the short sessions take one. The
    standing one samples often enough to meet each library while it warms up, and leaves out the kernel, whose
    many stacks would go on filling the 4 MiB that a profile's names may take."""
    machine = f"[session system]\nsystem = yes\nevents = {EVENTS},task-clock,cpu-migrations\ninterval = 10ms\n"
    profile = f"[session profile]\npid = {launcher.pid}\nprofile = yes\nfrequency = 4999\nsample-event = cpu-clock:u\n"
    return machine + profile + "".join(
        f"[session {backend}]\ncgroup = {parent.path}/*\nbackend = {backend}\nevents = {EVENTS}\ninterval = 10ms\n"
        for backend in BACKENDS)


@dataclass
class Job:
    cgroup: Cgroup
    born_ns: int
    faults: int = 0


class Soak:
    def __init__(self, daemon, port, parent, worker):
        self.daemon, self.port, self.parent, self.worker = daemon, port, parent, worker
        self.names = itertools.count()
        self.waiting, self.done = [], []
        self.checked = Counter()

    def kernel_faults(self):
        return int(Path(f"/proc/{self.worker.pid}/stat").read_text().rpartition(")")[2].split()[7])

    def work(self, cgroup, pages):
        """Returns the faults in the cgroup, as the kernel counted them for the process."""
        cgroup.add(self.worker.pid)
        before = self.kernel_faults()
        self.worker.do("touch", pages)
        self.worker.do("spin", 5)
        faults = self.kernel_faults() - before
        self.parent.add(self.worker.pid)
        return faults

    def totals(self, session, *selection):
        rows = self.daemon.rows(session, "-e", "page-faults", "--step", "all", "--by", "cgroup", *selection)
        return {row["target"]: float(row["value"]) for row in rows}

    def wait_stored(self, session):
        now_ns = time.time_ns()
        self.daemon.wait_ticks(session, 2)
        wait_for(lambda: self.stored(session, "max(last_ns)") > now_ns, f"{session} to be stored")

    def stored(self, session, what, tables=("chunks", "batches")):
        rows = " UNION ALL ".join(f"SELECT session, first_ns, last_ns FROM {table}" for table in tables)
        return ask(self.daemon, f"SELECT {what} FROM ({rows}) JOIN sessions ON id = session WHERE name = ?",
                   session) or 0

    def churn(self):
        """A cgroup is made in one round, and used and removed in the next."""
        for job in self.waiting:
            job.faults += self.work(job.cgroup, 100 + len(self.done) % 97)
            job.cgroup.remove()
            self.done.append(job)
        born_ns = time.time_ns()
        self.waiting = [Job(self.parent.child(f"job-{next(self.names)}"), born_ns) for _ in range(CGROUPS_A_ROUND)]

    def check_totals(self, session):
        """Of every cgroup whose life is still held, be it in batches, in chunks or only in rollups."""
        def with_the_newest():
            totals = self.totals(session)
            return all(job.cgroup.path in totals for job in self.waiting) and totals

        self.wait_stored(session)
        packed_ns = self.stored(session, "max(last_ns)", ["chunks"])
        totals = wait_for(with_the_newest, f"{session} to count the new cgroups")
        oldest_ns = self.stored(session, "min(first_ns)")
        for job in self.done:
            if job.born_ns > oldest_ns:
                assert totals.get(job.cgroup.path) == job.faults, (session, job.cgroup.path)
                self.checked["packed" if job.born_ns < packed_ns - 10e9 else "recent"] += 1

    def run_a_session(self, number):
        job = self.waiting[0]
        options = [("--cgroup", job.cgroup.path, "--backend", backend) for backend in BACKENDS]
        options += [("--pid", self.worker.pid), ("--cgroup", job.cgroup.path, "--profile")]
        name = self.daemon.start(*options[number % len(options)], "-e", EVENTS, "-I", "10ms")
        self.daemon.run("phase", f"phase-{number}")
        faults = self.work(job.cgroup, 500)
        job.faults += faults
        for command in ("pause", "resume", "stop"):
            self.daemon.run(command, name)
        assert total(self.daemon.rows(name), "page-faults") == faults
        self.daemon.run("delete", name)

    def read(self, number):
        daemon, backend = self.daemon, BACKENDS[number % 2]
        with daemon.spawn("live", backend) as impatient:
            assert daemon.run("live", "system", "--count", 10).stdout.count("\n") >= 10
            assert impatient.stdout.readline()
            impatient.kill()
        assert values(parse(get(self.port)), "pmud_readings_total", session=backend)
        daemon.run("mark", "--session", "system", f"round {number}")
        commands = [("sql", "SELECT count(*) FROM samples WHERE session = 'system' AND time > '-2s'"),
                    ("profile", "profile"), ("export", "csv", backend, "--since", "-2s"),
                    ("query", "system", "--step", "1s", "--by", "cpu", "--since", "-20s"), ("show", "system"),
                    ("export", "folded", "profile"), ("backup", daemon.db.with_name("copy"))]
        daemon.run(*commands[number % len(commands)])


def cpu_seconds(daemon):
    return daemon.json("status")["cpu_ns"] / 1e9


def test_soak(start_daemon, cgroup, start_workload, build, cleanup):
    minutes, port = float(os.environ.get("SOAK_MINUTES", 20)), free_port()
    worker = start_workload(cgroup)
    cgroup.child("idle")
    launcher = cleanup.enter_context(subprocess.Popen(["xargs", "-rL1", build / "tests/tools/workload"], bufsize=0,
                                                      stdin=subprocess.PIPE))
    sessions = standing_sessions(cgroup, launcher)
    daemon = start_daemon("--listen", port, config=sessions)
    soak, upkeep = Soak(daemon, port, cgroup, worker), Upkeep(daemon, sessions)
    began, samples = time.monotonic(), []
    while time.monotonic() - began < 60 * minutes:
        number, ticks = len(samples), daemon.session("system")["ticks"]
        launcher.stdin.write(b"spin 5\n")
        soak.churn()
        for backend in BACKENDS:
            soak.check_totals(backend)
        soak.run_a_session(number)
        soak.read(number)
        upkeep.watch()
        daemon.wait_ticks("system", max(ticks + TICKS_A_ROUND - daemon.session("system")["ticks"], 20))
        samples.append(footprint(daemon.pid))
        if number % 20 == 0:
            print(f"\n{time.monotonic() - began:5.0f} s: {dict(samples[-1])}", end="", flush=True)

    print(f"\n{len(samples)} rounds and {len(soak.done)} cgroups, with pmud using "
          f"{cpu_seconds(daemon) / (time.monotonic() - began):.1%} of a CPU\ntotals checked: {dict(soak.checked)}\n"
          f"turns of expiry: {dict(upkeep.turns)}, and at most {upkeep.largest} of {CAP} bytes")
    for name, allowed in ALLOWED_GROWTH.items():
        print(f"{name}, by quarter: {quarters(samples, name)}; the last may be {allowed} above the second")
    assert soak.checked["packed"] and upkeep.turns["age"] and upkeep.turns["size"], "the run was too short"
    assert [daemon.session(backend)["backend"] for backend in BACKENDS] == list(BACKENDS)
    assert daemon.run("export", "folded", "profile").stdout.count("spin") > 0
    assert growing(samples) == []
