"""pmud in namespaces of its own, with the host's root for its sysroot. tests/guest/test_kubernetes.py has the image."""

import subprocess

import pytest


@pytest.fixture
def contained(start_daemon, cgroup):
    """Its cgroup namespace is two levels below `cgroup`, and it runs one level below that."""
    own = cgroup.child("pod/pmud/leaf").directory
    script = 'echo 0 >"$0/../cgroup.procs" && exec unshare --cgroup sh -c "$1" "$0" "${@:2}"'
    inner = 'echo 0 >"$0/cgroup.procs" && exec "$@"'
    return start_daemon("--sysroot", "/", wrapper=["bash", "-c", script, own, inner])


@pytest.mark.parametrize("backend", ["bpf", "perf"])
def test_processes_are_in_their_own_cgroups(cgroup, contained, start_workload, backend):
    for path in ("pod/sidecar", "other/app", "pod/pmud/sibling"):
        cgroup.child(path)
    workloads = {}
    for folder in [cgroup.directory, *cgroup.directory.glob("*/**/")]:
        workloads[f"/{folder.relative_to(cgroup.mount)}"] = workload = start_workload()
        (folder / "cgroup.procs").write_text(str(workload.pid))
    started = contained.run("start", "--cgroup", cgroup.path, "--processes", "--backend", backend, "-I", "100ms",
                            status=None)
    if "cannot count cgroups with BPF" in started.stderr and "--sysroot" not in started.stderr:
        pytest.skip(started.stderr)
    name = started.stdout.strip()
    contained.wait_ticks(name, 2)
    for workload in workloads.values():
        workload.do("spin", 100)
    contained.wait_ticks(name, 2)
    contained.run("stop", name)
    rows = contained.rows(name, "--by", "process", "--step", "all")
    expected = {f"{path}:workload:{workload.pid}" for path, workload in workloads.items()}
    assert len(expected) == 8 and expected <= {row["target"] for row in rows}


def test_a_host_of_another_pid_namespace_is_refused(root, build):
    refused = subprocess.run(["unshare", "--pid", "--fork", build / "pmud", "--sysroot", "/", "--check-config",
                              "--config", "/dev/null"], capture_output=True, text=True)
    assert refused.returncode == 3 and "hostPID: true" in refused.stderr
