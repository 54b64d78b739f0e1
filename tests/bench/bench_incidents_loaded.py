"""How often blame is right about real incidents beside unrelated load."""

from bench.bench_incidents import daemon_for_incidents, run_incidents
from bench.harness import Bench
from support.staged import unrelated_load


def run(bench: Bench) -> None:
    with daemon_for_incidents(bench) as (daemon, mount), unrelated_load(mount) as path:
        run_incidents(bench, daemon, mount, [path])
