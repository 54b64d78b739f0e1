"""The image, run by runc on this machine's kernel: the DaemonSet's rights are enough, and each of them is needed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from guest.emulator import Answer, Guest
from guest.image import pmud_spec, profile_functions, report, start_app, start_pmud
from guest.kubelet import Node

CAPABILITIES = pmud_spec()["containers"][0]["securityContext"]["capabilities"]["add"]


class ThisMachine(Guest):
    def __init__(self) -> None:
        pass

    def attempt(self, script: str) -> Answer:
        done = subprocess.run(["bash", "-ec", script], stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              env=os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"})
        return Answer(done.returncode, done.stdout.strip(), done.stderr.strip())


@pytest.fixture
def node(image, cgroup, new_folder, cleanup):
    def remove_v1_twins():
        for folder in Path("/sys/fs/cgroup").glob(f"*{cgroup.path}"):
            if folder != cgroup.directory:
                subprocess.run(["find", folder, "-depth", "-type", "d", "-delete"], check=True)

    root = new_folder()
    for folder in ("proc", "sys"):
        (root / folder).mkdir()
    shutil.copy("/usr/bin/dash", root)
    node = Node(ThisMachine(), "runc", str(image.rootfs), image.config, str(root), cgroup.path)
    cleanup.callback(remove_v1_twins)
    cleanup.callback(node.drain)
    return node


def checks_of(doctor, part):
    """Without the tunables, which are read-only here, and other tests' counters."""
    return {check["name"]: check[part] for check in doctor["checks"]
            if check["name"] not in ("holders", "nmi-watchdog", "mux-interval")}


def check_is(name, words=""):
    def has(pmud, image):
        doctor = report(pmud, "doctor")
        return checks_of(doctor, "status")[name] == "ok" and words in checks_of(doctor, "finding")[name]
    return has


def names_another_pods_functions(pmud, image):
    start_app(pmud.node, "web-0", "server", "nginx", image.program)
    return "heavy" in profile_functions(pmud, "--cgroup shop/web-0/server")


def may_kill_pmud_symbols(pmud, image):
    start_app(pmud.node, "web-1", "server", "nginx", image.program)
    pmud.run("pmuctl start --profile --cgroup shop/web-1/server")
    find = f"pgrep --parent {pmud.pid} --uid 65534"
    pmud.node.machine.wait_for(find)
    return pmud.attempt(f"/host/dash -c \"kill -0 $({find})\"").status == 0


NEEDED_FOR = {
    "SYS_ADMIN": check_is("bpf"),
    "SYS_PTRACE": names_another_pods_functions,
    "DAC_READ_SEARCH": names_another_pods_functions,
    "SYSLOG": check_is("kernel-names"),
    "IPC_LOCK": check_is("sample-buffers", "4096 KiB"),
    "SETUID": check_is("stack-names"),
    "SETGID": check_is("stack-names"),
    "KILL": may_kill_pmud_symbols,
}


def test_it_can_do_what_it_can_on_the_host(node, image, start_daemon, new_folder):
    pmud = start_pmud(node)
    pmud.wait_for("readinessProbe")
    for has, capability in {has: capability for capability, has in NEEDED_FOR.items()}.items():
        assert has(pmud, image), capability

    files = f"find {node.root}/var/lib/pmud {node.root}/run/pmud ! -type d"
    assert node.machine.run(f"{files} -printf '%m\\n' | uniq") == "600"

    programs = new_folder()
    for program in ("sbin/pmud", "bin/pmuctl"):
        (programs / Path(program).name).symlink_to(image.rootfs / "usr" / program)
    on_host = start_daemon(programs=programs).json("doctor")
    assert checks_of(report(pmud, "doctor"), "status") == checks_of(on_host, "status")


@pytest.mark.parametrize("capability", CAPABILITIES)
def test_each_capability_is_needed(node, image, capability):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2 and capability in ("SYSLOG", "IPC_LOCK"):
        pytest.skip("a low kernel.perf_event_paranoid grants that to everyone")
    spec = pmud_spec()
    spec["containers"][0]["securityContext"]["capabilities"]["add"].remove(capability)
    assert not NEEDED_FOR[capability](start_pmud(node, spec), image)
