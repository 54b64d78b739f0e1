"""Scrape jobs for pmud's DaemonSet. Debian's Prometheus cannot ask Kubernetes, so each job gets its pods as static
targets, with the labels that the discovery gives them. The relabelling is then Prometheus's own."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from support.folders import SOURCE
from support.prometheus import Json

META = "__meta_kubernetes_"
POD_LABELS = [{"source_labels": [META + source], "target_label": label} for source, label in (
    ("namespace", "namespace"), ("pod_container_name", "container"), ("pod_name", "pod"))]


def shipped(name: str) -> Any:
    return yaml.safe_load((SOURCE / "etc/kubernetes/prometheus" / name).read_text())


def keep(label: str, text: str) -> Json:
    return {"source_labels": [META + re.sub(r"\W", "_", label)], "regex": text, "action": "keep"}


def in_snake_case(rule: Json) -> Json:
    return {re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), key): value for key, value in rule.items()}


def job_of_pod_monitor(monitor: Json) -> Json:
    """As the Prometheus Operator writes it: its own labels come first, and the monitor's relabelings after them."""
    [endpoint], namespace = monitor["spec"]["podMetricsEndpoints"], monitor["metadata"]["namespace"]
    assert set(monitor["spec"]) == {"selector", "podMetricsEndpoints"}
    assert set(endpoint) <= {"port", "honorLabels", "relabelings"}
    return {"honor_labels": endpoint.get("honorLabels", False),
            "kubernetes_sd_configs": [{"role": "pod", "namespaces": {"names": [namespace]}}],
            "relabel_configs": [
                {"source_labels": [META + "pod_phase"], "regex": "(Failed|Succeeded)", "action": "drop"},
                *(keep(f"pod_label_{key}", text) for key, text in monitor["spec"]["selector"]["matchLabels"].items()),
                keep("pod_container_port_name", endpoint["port"]), *POD_LABELS,
                {"target_label": "job", "replacement": f"{namespace}/{monitor['metadata']['name']}"},
                {"target_label": "endpoint", "replacement": endpoint["port"]},
                *map(in_snake_case, endpoint.get("relabelings", []))]}


def jobs() -> dict[str, Json]:
    [plain], monitor = shipped("scrape.yml")["scrape_configs"], shipped("podmonitor.yaml")
    operator = job_of_pod_monitor(monitor)
    # A cluster's job for all its pods, which knows nothing of pmud.
    general = operator | {"honor_labels": True, "relabel_configs": [
        *operator["relabel_configs"][:3], *POD_LABELS,
        {"source_labels": [META + "pod_node_name"], "target_label": "node"}]}
    return {"scrape.yml": plain, "podmonitor.yaml": operator, "general": general,
            "podmonitor.yaml under overrideHonorLabels": operator | {"honor_labels": False}}


def with_static_pods(job: Json, name: str, port_of_node: Mapping[str, int], other_port: int) -> Json:
    """Pods that the job must leave alone are on `other_port`."""
    def pod(node: str, port: int, **changes: str) -> Json:
        labels = {"namespace": "pmud", "pod_name": f"pmud-{node}", "pod_container_name": "pmud", "pod_phase": "Running",
                  "pod_container_port_name": "metrics", "pod_label_app_kubernetes_io_name": "pmud",
                  "pod_node_name": node} | changes
        return {"targets": [f"127.0.0.1:{port}"], "labels": {META + key: text for key, text in labels.items()}}

    [discovery] = job["kubernetes_sd_configs"]
    assert discovery["role"] == "pod"
    pods = [pod(node, port) for node, port in port_of_node.items()] + [
        pod("other", other_port, **{label: text}) for label, text in (
            ("namespace", "shop"), ("pod_phase", "Failed"), ("pod_container_port_name", "web"),
            ("pod_label_app_kubernetes_io_name", "web"))]
    found = [each for each in pods if each["labels"][META + "namespace"] in discovery["namespaces"]["names"]]
    return {key: value for key, value in job.items() if key != "kubernetes_sd_configs"} | {
        "job_name": name, "static_configs": found}
