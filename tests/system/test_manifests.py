"""etc/kubernetes, before a real kube-apiserver on loopback."""

import configparser
import json
import os
import subprocess

import pytest

from support.folders import CACHE
from support.manifests import FOLDER, manifest, manifests
from support.prometheus import free_port
from support.waiting import wait_for

PROGRAMS = CACHE / "pmud-kubernetes/bin"
STRICTLY = ("--validate=strict", "--warnings-as-errors")


@pytest.fixture
def kubectl(tmp_path, cleanup):
    def serve(program, *arguments):
        log = cleanup.enter_context((tmp_path / f"{program}.log").open("w"))
        server = cleanup.enter_context(subprocess.Popen([PROGRAMS / program, *arguments], stderr=log, cwd=tmp_path))
        cleanup.callback(server.kill)
        return server

    def run(*arguments, document=None):
        cluster = ["--kubeconfig", os.devnull, "--server", f"https://127.0.0.1:{port}", "--token", "secret",
                   "--certificate-authority", tmp_path / "apiserver.crt"]
        return subprocess.run([PROGRAMS / "kubectl", *cluster, *arguments], input=json.dumps(document),
                              capture_output=True, text=True, env={"HOME": str(tmp_path)})

    def is_ready():
        assert all(server.poll() is None for server in servers), [log.read_text() for log in tmp_path.glob("*.log")]
        return (tmp_path / "apiserver.key").exists() and run("get", "--raw", "/readyz").returncode == 0

    if not (PROGRAMS / "kube-apiserver").exists():
        pytest.skip("kube-apiserver is not installed; scripts/install-peers fetches it")
    subprocess.run("openssl ecparam -name prime256v1 -genkey -noout -out accounts.key".split(), cwd=tmp_path,
                   check=True)
    (tmp_path / "tokens").write_text("secret,admin,1,system:masters\n")
    port = free_port()
    servers = [
        serve("etcd", "--unsafe-no-fsync", "--listen-client-urls=unix://clients:0",
              "--advertise-client-urls=unix://clients:0", "--listen-peer-urls=unix://peers:0"),
        serve("kube-apiserver", "--etcd-servers=unix://clients:0", "--bind-address=127.0.0.1", f"--secure-port={port}",
              "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--cert-dir=.",
              "--token-auth-file=tokens", "--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=test",
              "--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key")]
    wait_for(is_ready, "kube-apiserver", timeout=240)
    return run


@pytest.mark.slow
def test_the_apiserver_accepts_them_and_their_pod(kubectl):
    """It has no --allow-privileged. No controller runs, so the test makes the pod and its account."""
    applied = kubectl("apply", *STRICTLY, "-f", FOLDER)
    assert (applied.returncode, applied.stderr, applied.stdout.count(" created\n")) == (0, "", len(manifests()))
    assert kubectl("create", "serviceaccount", "-n", "pmud", "default").returncode == 0

    def refusal(pod):
        return kubectl("create", *STRICTLY, "--dry-run=server", "-n", "pmud", "-f", "-", document=pod).stderr

    pod = manifest("DaemonSet")["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"]["name"] = "pmud-1"
    assert refusal(pod) == ""
    assert 'unknown field "spec.hostPid"' in refusal(pod | {"spec": pod["spec"] | {"hostPid": True}})
    kubectl("label", "--overwrite", "namespace", "pmud", "pod-security.kubernetes.io/enforce=baseline")
    wait_for(lambda: "violates PodSecurity" in refusal(pod), "the namespace's level to count")


def test_they_have_this_version_and_the_shipped_session(build, source):
    def settings(text):
        parser = configparser.ConfigParser()
        parser.read_string(text)
        return {name: dict(section) for name, section in parser.items() if section}

    [container] = manifest("DaemonSet")["spec"]["template"]["spec"]["containers"]
    version = subprocess.check_output([build / "pmud", "--version"], text=True).split()[1]
    assert container["image"] == f"localhost/pmud:{version}"
    assert settings(manifest("ConfigMap")["data"]["pmud.conf"]) == settings((source / "etc/pmud.conf").read_text())
