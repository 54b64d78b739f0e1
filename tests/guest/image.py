"""The container image, and the pods that tests run it in."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from guest.kubelet import Node, Pod, Spec
from support.folders import SOURCE
from support.manifests import manifest
from support.sampling import compile_hotspots

APP_USER = 1000


@dataclass
class Image:
    rootfs: Path
    config: Spec
    program: Path  # For other pods to run.


def build_and_unpack(package: str, folder: Path) -> Image:
    """umoci checks the archive's digests, and finds the image by the name that the DaemonSet has."""
    archive = subprocess.check_output([SOURCE / "scripts/build-image", folder, package], text=True).strip()
    layout = folder / "layout"
    layout.mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", layout], check=True)
    name = pmud_spec()["containers"][0]["image"]
    subprocess.run(["umoci", "raw", "unpack", "--rootless", "--image", f"{layout}:{name}", folder / "rootfs"],
                   check=True)
    config = layout / json.loads((layout / "manifest.json").read_text())[0]["Config"]
    return Image(folder / "rootfs", json.loads(config.read_text())["config"], compile_hotspots(folder / "hotspots"))


def pmud_spec() -> Spec:
    return manifest("DaemonSet")["spec"]["template"]["spec"]


def start_pmud(node: Node, spec: Spec | None = None) -> Pod:
    pod = node.start("pmud", "pmud-x7k2q", spec or pmud_spec(), {"pmud": manifest("ConfigMap")["data"]})
    pod.wait_for("startupProbe")
    return pod


def start_app(node: Node, name: str, container: str, command: str, program: Path | str) -> Pod:
    """It spins in the namespace `shop`, as a user whose program no one else may read, at a path that only it has."""
    folder = f"/srv/{name}"
    node.machine.run(f"install -D -o {APP_USER} -m 700 {program} {node.root}{folder}/{command}")
    return node.start("shop", name, {
        "containers": [{"name": container, "command": [f"/tmp/{command}"], "args": ["spin", "3600000"],
                        "securityContext": {"runAsUser": APP_USER, "capabilities": {"drop": ["ALL"]}},
                        "volumeMounts": [{"name": "program", "mountPath": "/tmp"}]}],
        "volumes": [{"name": "program", "hostPath": {"path": folder, "type": "Directory"}}]})


def report(pod: Pod, arguments: str) -> Spec:
    return json.loads(pod.run(f"pmuctl {arguments} --json"))


def profile_functions(pmud: Pod, target: str) -> set[str]:
    """The functions of a profile that has some samples."""
    name = pmud.run(f"pmuctl start --profile -F 499 -e cpu-clock -I 100ms {target}")
    read = f"pmuctl profile {name} --json"
    pmud.node.machine.wait_for(f"{pmud.node.runtime} exec {pmud.id} {read} | grep -q '\"function\"'", seconds=240)
    pmud.run(f"pmuctl stop {name}")
    return {row["function"] for source in json.loads(pmud.run(read))["sources"] for row in source["rows"]}
