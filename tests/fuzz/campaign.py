"""Runs fuzzers, one after another, from the build folder: python3 -m fuzz.campaign SECONDS NAME...

`make fuzz [FUZZ=name] [FUZZ_SECONDS=600]` calls this. The fuzzers are libFuzzer programs, built with ASan, UBSan and
the leak checker. They work on made-up machines and a scratch store, and need no root. Each requires that a refusal has
a message, and the properties that its fuzz_NAME.c lists.

The corpus grows in fuzz-build/corpus/, starting from seeds.py. An input that fails is saved as
fuzz-build/NAME-crash-HASH. Move it to tests/fuzz/regressions/NAME/ and name it after the fault, and `make check-fuzz`
will replay it."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fuzz.seeds import PID, SEEDS, VENDOR_TABLE, recorded_session
from support.simulation import Simulation

SOURCE = Path(__file__).resolve().parent
SIMULATED = "sapphirerapids"
MACHINES = [SIMULATED, "alderlake", "zen4", "biglittle"]
MAX_INPUT_BYTES = 4096
TIMEOUT_S = 20


def write_machine(folder: Path, name: str) -> None:
    sim = Simulation(folder, name)
    (folder / "cpuid").write_text(sim.machine.cpuid)
    (folder / "scenario.json.log").symlink_to(os.devnull)
    for number, event in enumerate(["sched/sched_switch", "sched/sched_wakeup", "syscalls/sys_enter_read"]):
        sim.machine.put(f"sys/kernel/tracing/events/{event}/id", 300 + number)
    sim.load("/web/api", cpus=[0, 1], share=0.25, pid=PID)
    for task in (f"proc/{PID}", f"proc/{PID}/task/{PID}"):
        sim.machine.put_all(task, {"stat": f"{PID} (api) S" + " 1" * 49, "comm": "api",
                                   "status": f"Name:\tapi\nTgid:\t{PID}\nUid:\t0\t0\t0\t0"})


@contextlib.contextmanager
def workplace(build: Path) -> Iterator[Path]:
    """A fuzzer's working folder: made-up machines, a vendor's table and a store. It opens no other path."""
    # In memory where possible, since the store syncs its file many times a second.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="pmud-fuzz-", dir=memory) as name:
        folder = Path(name)
        for machine in MACHINES:
            write_machine(folder / machine, machine)
        (folder / "tables/x86/made").mkdir(parents=True)
        (folder / "tables/x86/mapfile.csv").write_text("Family-model\nGenuineIntel-6-(8F|97),v1,made,core\n")
        (folder / "tables/x86/made/all.json").write_text(json.dumps(VENDOR_TABLE))
        recorded_session().write(build, folder / "recorded.db")
        yield folder


def write_seeds(name: str, corpus: Path) -> Path:
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        (corpus / f"seed-{number}").write_bytes(seed.encode("latin-1"))
    return corpus


def regressions(name: str) -> list[Path]:
    return sorted(SOURCE.glob(f"regressions/{name}/*"))


def run_fuzzer(build: Path, name: str, folder: Path, *arguments: object) -> int:
    """The arguments are libFuzzer's. An input that fails is kept in fuzz-build/."""
    command = [build / "fuzz-build" / name, f"-max_len={MAX_INPUT_BYTES}", "-len_control=0", f"-timeout={TIMEOUT_S}",
               f"-artifact_prefix={build}/fuzz-build/{name}-", "-print_funcs=0", "-print_final_stats=1",
               *(f"-dict={path}" for path in SOURCE.glob(f"dictionaries/{name}.dict")), *arguments]
    environment = os.environ | {"PMUD_SIM": str(folder / SIMULATED / "scenario.json"), "CMOCKA_TEST_ABORT": "1",
                                "TMPDIR": str(folder), "UBSAN_OPTIONS": "print_stacktrace=1",
                                "ASAN_OPTIONS": "detect_leaks=1:quarantine_size_mb=32"}
    return subprocess.run([str(word) for word in command], cwd=folder, env=environment).returncode


def main(seconds: str, *names: str) -> int:
    build = Path.cwd()
    for name in names:
        if name not in SEEDS:
            sys.exit(f"there is no fuzzer '{name}'; there are {', '.join(SEEDS)}")
        corpus = write_seeds(name, build / "fuzz-build/corpus" / name)
        with workplace(build) as folder:
            status = run_fuzzer(build, name, folder, f"-max_total_time={seconds}", "-entropic_scale_per_exec_time=1",
                                corpus, *{path.parent for path in regressions(name)})
        if status != 0:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
