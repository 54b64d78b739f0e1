"""Runs the parts of the benchmark. Each is a file bench_NAME.py here, with a docstring and a function run(bench)."""

import argparse
import importlib
import sys
import tempfile
import time
from pathlib import Path

from bench.harness import Bench, CannotMeasure
from support.folders import put_servers_on_path


def run_part(name: str, build: Path) -> list[str]:
    """Returns what fell short."""
    part = importlib.import_module(f"bench.bench_{name}")
    print(f"{name}: {(part.__doc__ or '').splitlines()[0]}", flush=True)
    started = time.monotonic()
    # In the build folder, so that a store is on a real disk even where /tmp is in memory.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=build) as scratch:
        bench = Bench(build, Path(scratch))
        try:
            part.run(bench)
        except CannotMeasure as reason:
            bench.missed.append(f"not measured, since {reason}")
    print(f"  ({time.monotonic() - started:.0f} s)\n", flush=True)
    return [f"{name}: {missed}" for missed in bench.missed]


def main() -> int:
    known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path.cwd(), help="the folder that holds pmud and pmuctl")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(known)}; all by default")
    arguments = parser.parse_args()
    for name in arguments.parts:
        if name not in known:
            parser.error(f"unknown part '{name}'; there are {', '.join(known)}")

    put_servers_on_path()
    shortfalls = [line for name in arguments.parts or known for line in run_part(name, arguments.build.resolve())]
    print("\n  ".join(["Short of target:", *shortfalls]) if shortfalls else "Every target is met.")
    return 1 if shortfalls else 0


if __name__ == "__main__":
    sys.exit(main())
