"""What a kubelet and containerd make of a pod's spec, for an OCI runtime to run. It refuses what it does not know, so
that a manifest cannot rely on a setting that no test has."""

import copy
import json
import re
import shlex
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guest.emulator import Answer, Guest
from support.outside_data import seccomp_profile

Spec = dict[str, Any]

NODE_NAME = "node-1"
MASKED_PATHS = ["/proc/acpi", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
                "/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/firmware",
                "/sys/devices/virtual/powercap"]
READ_ONLY_PATHS = ["/proc/asound", "/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]
KERNEL_MOUNTS = [("/proc", "proc", []), ("/dev", "tmpfs", ["mode=755"]), ("/dev/pts", "devpts", ["ptmxmode=0666"]),
                 ("/sys", "sysfs", ["ro"]), ("/sys/fs/cgroup", "cgroup", ["ro"])]
# The least that a runtime inherits from its unit.
LOCKED_MEMORY_BYTES = 64 << 10


def expect(settings: Spec, *known: str) -> None:
    assert set(settings) <= set(known), f"no test covers {set(settings) - set(known)}"


def seccomp_filter(capabilities: list[str]) -> Spec:
    """The profile's rules depend on the container's capabilities."""
    def applies(rule: Spec) -> bool:
        includes, excludes = rule.get("includes") or {}, rule.get("excludes") or {}
        return ("amd64" in includes.get("arches", ["amd64"]) and set(includes.get("caps", [])) <= set(capabilities)
                and not set(excludes.get("caps", [])) & set(capabilities))

    profile = json.loads(seccomp_profile().read_text())
    rules = [{key: rule[key] for key in ("names", "action", "args", "errnoRet") if rule.get(key)}
             for rule in profile["syscalls"] if applies(rule)]
    return {"defaultAction": profile["defaultAction"], "defaultErrnoRet": profile["defaultErrnoRet"], "syscalls": rules}


def process_of(container: Spec, image: Spec) -> Spec:
    security = container["securityContext"]
    assert not security.get("privileged") and security["capabilities"]["drop"] == ["ALL"]
    fields = {"spec.nodeName": NODE_NAME}
    variables = {each["name"]: fields[each["valueFrom"]["fieldRef"]["fieldPath"]] for each in container.get("env", [])}
    arguments = container.get("command", image["Entrypoint"]) + container["args"]
    capabilities = [f"CAP_{name}" for name in security["capabilities"].get("add", [])]
    return {"args": [re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], each) for each in arguments],
            "env": image["Env"] + [f"{name}={value}" for name, value in variables.items()],
            "cwd": "/", "user": {"uid": security["runAsUser"], "gid": 0},
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
            "noNewPrivileges": not security.get("allowPrivilegeEscalation", True),
            "rlimits": [{"type": "RLIMIT_MEMLOCK", "soft": LOCKED_MEMORY_BYTES, "hard": LOCKED_MEMORY_BYTES}]}


def bind(source: str, destination: str, *options: str) -> Spec:
    return {"type": "bind", "source": source, "destination": destination, "options": ["rbind", *options]}


@dataclass
class Pod:
    node: "Node"
    container: Spec
    id: str
    cgroup: str  # The container's.
    pid: int

    def attempt(self, command: str) -> Answer:
        """As kubectl exec."""
        return self.node.machine.attempt(f"{self.node.runtime} exec {self.id} {command}")

    def run(self, command: str) -> str:
        return self.node.machine.run(f"{self.node.runtime} exec {self.id} {command}")

    def log(self) -> str:
        return self.node.machine.run(f"cat {self.node.root}/bundles/{self.id}/log")

    def probe(self, name: str) -> str:
        """A shell command that succeeds if the probe does."""
        request = self.container[name]["httpGet"]
        [port] = [each["containerPort"] for each in self.container["ports"] if each["name"] == request["port"]]
        script = (f"exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET {request['path']} HTTP/1.0\\r\\n\\r\\n' >&3 && "
                  "read -r _ status _ <&3 && ((status == 200))")
        return f"nsenter --net --target {self.pid} bash -c {shlex.quote(script)} 2>/dev/null"

    def wait_for(self, probe: str) -> None:
        self.node.machine.wait_for(f"{self.probe(probe)} || ! kill -0 {self.pid}", seconds=240)
        assert self.node.machine.attempt(self.probe(probe)).status == 0, self.log()

    def kill(self) -> None:
        self.node.machine.run(f"{self.node.runtime} delete --force {self.id}")
        self.node.pods.remove(self)


class Node:
    """Its files are in the folder `root` of a machine, and its cgroups below `top_cgroup`. `rootfs` is the unpacked
    image, and `image` that image's configuration."""

    def __init__(self, machine: Guest, runtime: str, rootfs: str, image: Spec, root: str = "",
                 top_cgroup: str = "") -> None:
        self.machine, self.rootfs, self.image, self.root, self.top_cgroup = machine, rootfs, image, root, top_cgroup
        self.runtime = f"{runtime} --root {root}/run/runtime"
        self.pods: list[Pod] = []

    def write(self, path: str, text: str) -> None:
        self.machine.run(f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(text)} >{path}")

    def make_volume(self, volume: Spec, bundle: str, config_maps: Spec) -> str:
        expect(volume, "name", "hostPath", "configMap", "emptyDir")
        if "hostPath" in volume:
            folder = self.root + volume["hostPath"]["path"]
            if volume["hostPath"]["type"] == "DirectoryOrCreate":
                self.machine.run(f"mkdir -p {folder}")
            return folder
        folder = f"{bundle}/{volume['name']}"
        self.machine.run(f"mkdir -p -m 777 {folder}")
        if "configMap" in volume:
            for name, text in config_maps[volume["configMap"]["name"]].items():
                self.write(f"{folder}/{name}", text)
        return folder

    def mounts_of(self, spec: Spec, bundle: str, config_maps: Spec) -> list[Spec]:
        mounts = [{"destination": point, "type": kind, "source": kind, "options": ["nosuid", *options]}
                  for point, kind, options in KERNEL_MOUNTS]
        folders = {volume["name"]: self.make_volume(volume, bundle, config_maps) for volume in spec["volumes"]}
        for mount in spec["containers"][0]["volumeMounts"]:
            expect(mount, "name", "mountPath", "readOnly", "mountPropagation")
            propagation = {"None": "rprivate", "HostToContainer": "rslave"}[mount.get("mountPropagation", "None")]
            source, point = folders[mount["name"]], mount["mountPath"]
            mounts.append(bind(source, point, propagation, "ro" if mount.get("readOnly") else "rw"))
            # A folder that stands for a node gets the real /proc and /sys, whose tunables are not a test's to write.
            if self.root and source == f"{self.root}/":
                mounts += [bind(tree, point + tree, "rprivate", "ro") for tree in ("/proc", "/sys")]
        return mounts

    def linux_of(self, spec: Spec, capabilities: list[str], cgroup: str) -> Spec:
        [container] = spec["containers"]
        shared = {"pid": spec.get("hostPID")}
        linux = {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount", "cgroup")
                                if not shared.get(kind)],
                 "cgroupsPath": cgroup, "rootfsPropagation": "rslave",
                 "maskedPaths": MASKED_PATHS, "readonlyPaths": READ_ONLY_PATHS}
        if limits := container.get("resources", {}).get("limits"):
            expect(limits, "memory")
            linux["resources"] = {"memory": {"limit": int(limits["memory"].removesuffix("Gi")) << 30}}
        if seccomp := container["securityContext"].get("seccompProfile"):
            assert seccomp == {"type": "RuntimeDefault"}
            linux["seccomp"] = seccomp_filter(capabilities)
        return linux

    def start(self, namespace: str, name: str, spec: Spec, config_maps: Spec | None = None) -> Pod:
        expect(spec, "containers", "volumes", "hostPID", "nodeSelector", "tolerations", "automountServiceAccountToken",
               "enableServiceLinks")
        [container] = spec["containers"]
        expect(container, "name", "image", "command", "args", "env", "ports", "securityContext", "resources",
               "startupProbe", "livenessProbe", "readinessProbe", "volumeMounts")
        security = container["securityContext"]
        expect(security, "privileged", "allowPrivilegeEscalation", "readOnlyRootFilesystem", "runAsUser",
               "capabilities", "seccompProfile", "appArmorProfile", "seLinuxOptions")
        assert security.get("appArmorProfile", {"type": "Unconfined"}) == {"type": "Unconfined"}

        uid, container_id = str(uuid.uuid4()), uuid.uuid4().hex * 2
        bundle = f"{self.root}/bundles/{container_id}"
        cgroup = (f"{self.top_cgroup}/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice"
                  f"/cri-containerd-{container_id}.scope")
        process = process_of(container, self.image)
        self.write(f"{bundle}/config.json", json.dumps({
            "ociVersion": "1.0.2", "hostname": name, "process": process,
            "root": {"path": self.rootfs, "readonly": security.get("readOnlyRootFilesystem", False)},
            "mounts": self.mounts_of(spec, bundle, config_maps or {}),
            "linux": self.linux_of(spec, process["capabilities"]["bounding"], cgroup)}))
        logs = f"{self.root}/var/log"
        pid = self.machine.run(f"""
            mkdir -p {logs}/containers {logs}/pods/{namespace}_{name}_{uid}
            ln -s {bundle}/log {logs}/containers/{name}_{namespace}_{container['name']}-{container_id}.log
            cd {bundle}
            {self.runtime} run --detach --pid-file pid {container_id} &>log || {{ cat log; false; }}
            cat pid""")
        self.pods.append(Pod(self, copy.deepcopy(container), container_id, cgroup, int(pid)))
        return self.pods[-1]

    def drain(self) -> None:
        while self.pods:
            self.pods[-1].kill()
