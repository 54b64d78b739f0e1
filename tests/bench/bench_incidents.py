"""How often blame is right about real incidents on an idle machine."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.harness import Bench, CannotMeasure
from support.cgroups import cgroup2_mount
from support.daemon import Daemon
from support.staged import INCIDENTS, CannotStage, four_incidents, staged, unattributed_in_a_crowd

RUNS = 20


@contextmanager
def daemon_for_incidents(bench: Bench) -> Iterator[tuple[Daemon, Path]]:
    """Yields the cgroup tree's mount too."""
    mount = cgroup2_mount()
    if os.geteuid() != 0 or not mount:
        raise CannotMeasure("the incidents need root and cgroup v2")
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(bench.build, Path(folder))
        try:
            yield daemon, mount
        except CannotStage as reason:
            raise CannotMeasure(str(reason)) from reason
        finally:
            daemon.terminate()


def run_incidents(bench: Bench, daemon: Daemon, mount: Path, innocents: Sequence[str] = ()) -> None:
    """A run is right if its first cause is, and each share is within 5 points."""
    verdicts = []
    for incident in INCIDENTS:
        for _ in range(RUNS):
            with staged(bench.build, daemon, mount, innocents) as stage:
                verdicts.append(incident(stage))
            if not verdicts[-1]:
                print(verdicts[-1].said, flush=True)
        bench.figure(f"{incident.__name__.replace('_', ' ')}: right, of {RUNS}",
                     sum(map(bool, verdicts[-RUNS:])), at_least=RUNS - 1)
    bench.figure("the worst error in a share", max(verdict.error for verdict in verdicts), "points")
    bench.figure("runs that name a cgroup of another CPU", sum(bool(verdict.innocents) for verdict in verdicts),
                 at_most=0)


def run(bench: Bench) -> None:
    with daemon_for_incidents(bench) as (daemon, mount):
        run_incidents(bench, daemon, mount)
        with staged(bench.build, daemon, mount) as stage:
            bench.figure("four incidents 35 s apart: right, of 1", bool(four_incidents(stage, gap_s=35)), at_least=1)
        with staged(bench.build, daemon, mount) as stage:
            bench.figure("the most unattributed with 32 tasks a CPU", unattributed_in_a_crowd(stage), "%", at_most=5)
