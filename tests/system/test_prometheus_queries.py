"""Every query of the manual, the rules and the dashboard has its true value on a made-up fleet.

pmud's own code writes an hour of pages. A real Prometheus scrapes each of their series once through each job, which
shows the labels that it stores. promtool then runs the rules and the queries on the whole hour, under those labels.
"""

import http.server
import json
import re
import shutil
import subprocess
import threading
from collections import Counter
from contextlib import ExitStack

import pytest
import yaml

from support import kubernetes_jobs
from support.folders import SOURCE
from support.made_fleet import CAUSES, END, SCRAPE, find, made_fleet
from support.prometheus import Prometheus, free_port, get, parse, static_job
from support.replay import expect, run_promtool, samples_by_series, selector
from support.waiting import wait_for

RULES = SOURCE / "etc/prometheus/pmud.rules.yml"
FLEET = made_fleet()
NODE_A, NODE_B, PLAIN, MISCONFIGURED = FLEET
RECORDING = FLEET[:3]
JOBS = kubernetes_jobs.jobs()
SOME = ("psi.cpu.some", "psi.io.some", "psi.memory.some")
WAITS = [f"cpu.wait_{cause}" for cause in CAUSES]


class Truth(dict):
    """The values of a query by the labels `by`."""

    def __init__(self, by, values):
        super().__init__(values)
        self.by = by.split()

    def where(self, test):
        return Truth(" ".join(self.by), {key: value for key, value in self.items() if test(value)})

    def times(self, factor):
        return Truth(" ".join(self.by), {key: value * factor for key, value in self.items()})

    def over(self, other):
        return Truth(" ".join(self.by), {key: self[key] / value for key, value in other.items()})

    def ten(self, lowest=False):
        ranked = sorted(self.where(lambda value: value > 0).items(), key=lambda item: item[1], reverse=not lowest)
        assert len(ranked) <= 10 or ranked[9][1] != pytest.approx(ranked[10][1]), "the fleet has a tie"
        return Truth(" ".join(self.by), ranked[:10])


def rates(by, *events, kind="cgroup", only=lambda thing: True, window=300, hosts=RECORDING):
    sums = Counter()
    for host in hosts:
        for thing, event in ((thing, event) for thing in host.things for event in events):
            labels = {"instance": host.name, "node": host.name if host.is_node else "", kind: thing.name,
                      "name": thing.label or thing.name[-60:], "workload": thing.workload, "event": event,
                      "namespace": thing.in_pod_of, "cause": event.removeprefix("cpu.wait_")}
            if thing.kind == kind and event in thing.own and only(thing):
                sums[tuple(labels[name] for name in by.split())] += host.rate(thing, event, window)
    return Truth(by, sums)


def of_workloads(*events, by="instance workload", **options):
    return rates(by + (" event" if len(events) > 1 else ""), *events, only=lambda thing: thing.workload, **options)


def of_root(by, *events):
    return rates(by, *events, only=lambda thing: thing.name == "/")


def of_hosts(value, hosts=FLEET):
    return Truth("instance", {(host.name,): value(host) for host in hosts})


def machine_ipc():
    return rates("instance", "instructions", kind="cpu").over(rates("instance", "cycles", kind="cpu"))


def lowest_ipc():
    cycles = of_workloads("cycles", hosts=[NODE_A, PLAIN]).where(lambda rate: rate > 1e8)
    cycles.update(of_workloads("cycles", hosts=[NODE_B]).where(lambda rate: rate > 1e7))
    return of_workloads("instructions").over(cycles).ten(lowest=True)


def throttled(by):
    return rates(by, "cpu.throttled", only=lambda thing: not thing.name.endswith(".slice"))


def alert(host, name, event, by="instance workload cgroup", *more):
    thing = find(host, name)
    return Truth(by, {(host.name, name, thing.name, *more): host.rate(thing, event)})


# By the comment that a query of the manual starts with, a rule's name or a panel's title.
TRUTHS = {
    "The ten busiest cgroups": rates("instance cgroup", "cpu.own").ten(),
    "CPUs in use by namespace": rates("namespace", "cpu-clock", only=lambda thing: thing.in_pod_of),
    "The workloads that waited most behind neighbours in the last hour, in seconds, and where":
        of_workloads("cpu.wait_neighbours", by="instance node workload", window=3600).times(3600).ten(),

    "instance:pmud_ipc:ratio_rate5m": machine_ipc(),
    "instance_event:pmud_pressure:ratio_rate5m": rates("instance event", *SOME, "psi.io.full", kind="machine"),
    "cgroup:pmud_own_cpus_busy:rate5m": rates("instance cgroup", "cpu.own"),
    "cgroup:pmud_cpus_busy:rate5m": rates("instance cgroup", "cpu-clock"),
    "cgroup:pmud_ipc:ratio_rate5m": rates("instance cgroup", "instructions").over(
        rates("instance cgroup", "cycles").where(lambda rate: rate > 1e6)),
    "cgroup_event:pmud_stalled:ratio_rate5m": rates("instance cgroup event", *SOME, "cpu.throttled"),
    "cgroup_cause:pmud_cpu_waiting:rate5m": rates("instance cgroup cause", *WAITS),

    "CgroupStalled": alert(NODE_A, "shop/web-0/nginx", "psi.cpu.some", "instance workload cgroup event",
                           "psi.cpu.some"),
    "CgroupCrowdedOut": alert(NODE_A, "shop/web-0/nginx", "cpu.wait_neighbours"),
    "CgroupThrottled": throttled("instance name cgroup").where(lambda share: share > 0.25),
    "PmudNotRecording": of_hosts(lambda host: 1, [MISCONFIGURED]),
    "PmudStoreFailing": Truth("instance", {("misconfigured",): 1, ("plain",): 600}),
    "PmudSeriesDropped": of_hosts(lambda host: sum(len(thing.own) for thing in host.things), [MISCONFIGURED]),
    "PmudTicksLate": Truth("instance session", {("node-b", "system"): 0.02}),
    "PmudCountersShared": Truth("instance event", {("plain", "cycles"): 0.4, ("plain", "instructions"): 0.4}),

    "Busiest cgroups, in CPUs": rates("instance name", "cpu.own").ten(),
    "Waiting behind neighbours, in threads": of_workloads("cpu.wait_neighbours").ten(),
    "Waits for a CPU of over 10 ms": of_workloads("cpu.waits_over_10ms").ten(),
    "Most stalled workloads": of_workloads(*SOME).ten(),
    "Most throttled cgroups": throttled("instance name").ten(),
    "Lowest IPC among busy workloads": lowest_ipc(),
    "Memory in use": of_workloads("memory.current").ten(),
    "OOM kills by workload": Truth("instance workload", {("node-b", "batch/report/main"): 1}),
    "Block I/O": of_workloads("io.read", "io.write").ten(),
    "Busy CPUs": rates("instance", "cpu.own"),
    "Waiting for a CPU by cause, in threads": of_root("instance cause", *WAITS),
    "Pressure": rates("instance event", *SOME, kind="machine"),
    "Steal and interrupts, in CPUs": rates("instance event", "cpu.steal", "cpu.irq", kind="cpu"),
    "Instructions per cycle": machine_ipc(),
    "Context switches": rates("instance", "context-switches", kind="cpu"),
    "Page faults": rates("instance event", "page-faults", "major-faults", kind="cpu"),
    "Available memory and used swap": rates("instance event", "memory.available", "swap.used", kind="machine"),
    "Swapping": rates("instance event", "swap.in", "swap.out", kind="machine"),
    "OOM kills by machine": rates("instance", "oom.kills", kind="machine").times(300),
    "Disk traffic": rates("instance disk event", "disk.read", "disk.write", kind="disk").ten(),
    "Busiest disks": rates("instance disk", "disk.busy", kind="disk").ten(),
    "Disk latency": rates("instance disk", "disk.wait", kind="disk").over(
        rates("instance disk", "disk.ops", kind="disk")).ten(),
    "Network traffic": rates("instance interface event", "net.received", "net.sent", kind="interface").ten(),
    "Dropped packets": rates("instance interface", "net.dropped", kind="interface").ten(),
    "Coverage: below 100% the counts are estimates": of_hosts(lambda host: host.coverage, RECORDING),
    "pmud's own CPU": of_hosts(lambda host: host.own_cpu),
}


def shipped_queries():
    """The name of each, its expression, and the labels that people are shown of it."""
    for page in (SOURCE / "README.md", *sorted((SOURCE / "docs").rglob("*.md"))):
        for block in re.findall(r"```promql\n(.*?)```", page.read_text(), re.DOTALL):
            for query in block.strip().split("\n\n"):
                yield query.splitlines()[0].removeprefix("# "), query, []
    for rule in (rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]):
        if "record" in rule:
            yield rule["record"], rule["record"], []
        else:
            firing = f'({rule["expr"]}) and on (instance) ALERTS{{alertname="{rule["alert"]}", alertstate="firing"}}'
            yield rule["alert"], firing, re.findall(r"\$labels\.(\w+)", " ".join(rule["annotations"].values()))
    dashboard = json.loads((SOURCE / "etc/prometheus/pmud.dashboard.json").read_text())
    defaults = {each["name"]: each.get("allValue", each["query"]) for each in dashboard["templating"]["list"]}
    defaults["__rate_interval"] = "5m"
    for panel in dashboard["panels"]:
        assert "panels" not in panel and ("targets" in panel or panel["type"] == "row")
        for target in panel.get("targets", []):
            query = re.sub(r"\$([a-z_]+)", lambda variable: defaults[variable[1]], target["expr"])
            yield panel["title"], query, re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])


def test_each_query_has_a_true_value_and_shows_its_labels():
    queries = list(shipped_queries())
    assert {name for name, _, _ in queries} == set(TRUTHS)
    for name, _, shown in queries:
        assert TRUTHS[name] and (not shown or set(shown) == set(TRUTHS[name].by)), name


def test_the_made_up_health_series_are_those_of_pmud(start_daemon):
    port = free_port()
    start_daemon("--listen", port)
    assert {name for name, _, _ in parse(PLAIN.health(0))} <= {name for name, _, _ in parse(get(port))}


def serve_page(stack, page):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(page.encode())

        def log_message(self, *_):
            pass

    server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    stack.callback(server.shutdown)
    return server.server_port


@pytest.fixture(scope="module")
def stored(build, tmp_path_factory):
    """For each job, the labels and the samples of each series that Prometheus has of a host."""
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed (Debian: prometheus)")
    samples = {host.name: samples_by_series(host.pages(build)) for host in FLEET}
    with ExitStack() as stack:
        # Each series has its own number as its value, and each job its own label, to know them by afterwards.
        ports = {name: serve_page(stack, "".join(f"{series} {number}\n" for number, series in enumerate(own)))
                 for name, own in samples.items()}
        nodes, other = {host.name: ports[host.name] for host in FLEET if host.is_node}, serve_page(stack, "other 1\n")
        jobs = [kubernetes_jobs.with_static_pods(job, name, nodes, other) for name, job in JOBS.items()]
        jobs.append(static_job("hosts", *(port for name, port in ports.items() if name not in nodes)))
        for job in jobs:
            job["relabel_configs"] = [*job.get("relabel_configs", []),
                                      {"target_label": "test_job", "replacement": job["job_name"]},
                                      {"target_label": "test_address", "source_labels": ["__address__"]}]
        prometheus = Prometheus(tmp_path_factory.mktemp("prometheus"), jobs, interval="2s")
        stack.callback(prometheus.stop)
        expected = {(job, f"127.0.0.1:{ports[host.name]}"): host.name
                    for host in FLEET for job in (JOBS if host.is_node else ["hosts"])}
        wait_for(lambda: len(prometheus.query("max_over_time(up[1h]) == 1")) >= len(expected), "a scrape of each",
                 timeout=120)
        assert len(prometheus.api("targets")["activeTargets"]) == len(expected)
        found = prometheus.api("query", query='last_over_time({__name__=~"pmud_.*|process_.*"}[1h])')["result"]

    result = {job: {name: [] for name in samples} for job, _ in expected}
    in_order = {name: list(own.values()) for name, own in samples.items()}
    for entry in found:
        job, address = entry["metric"].pop("test_job"), entry["metric"].pop("test_address")
        host = expected[job, address]
        result[job][host].append((entry["metric"], in_order[host][int(entry["value"][1])]))
    for (job, _), host in expected.items():
        assert len(result[job][host]) == len(samples[host])
    return result


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_every_query_rule_and_panel_has_the_true_value(stored, job, tmp_path):
    of_host = {host.name: stored[job if host.is_node else "hosts"][host.name] for host in FLEET}
    instances = {name: series[0][0]["instance"] for name, series in of_host.items()}
    if job != "general":
        assert (instances["node-a"], instances["node-b"]) == ("node-a", "node-b")
        assert not [labels for labels, _ in of_host["node-a"] if "cgroup" not in labels and "pod" in labels]

    tests = []
    for name, query, _ in shipped_queries():
        truth = TRUTHS[name]
        tests += expect(query, END, truth.by, {
            tuple(instances[text] if label == "instance" else text for label, text in zip(truth.by, key)): value
            for key, value in truth.items()})
    samples = {selector(labels): values for series in of_host.values() for labels, values in series}
    run_promtool(tmp_path, SCRAPE, samples, tests, [RULES])


def test_prometheus_accepts_the_rules():
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed (Debian: prometheus)")
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
