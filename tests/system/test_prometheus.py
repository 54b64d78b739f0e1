"""/metrics of a running pmud, and a real Prometheus that scrapes it."""

import contextlib
import http.client
import json
import shutil
import string
import subprocess
import time
from pathlib import Path

import pytest

from support.daemon import total
from support.own_use import move_to_root
from support.prometheus import AS_PROMETHEUS, Prometheus, free_port, get, parse, static_job, values
from support.simulation import Simulation
from support.waiting import wait_for

STANDING = "[session system]\nsystem = yes\nall-cgroups = yes\ninterval = 50ms\n"


@pytest.fixture
def serve(root, start_daemon):
    def start(config=STANDING, **options):
        port = free_port()
        daemon = start_daemon("--listen", port, config=config, **options)
        daemon.port = port
        return daemon
    return start


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path, "icelake")


@pytest.fixture
def promtool():
    return shutil.which("promtool") or pytest.skip("promtool is not installed (Debian: prometheus)")


def scrape(daemon, session="system"):
    daemon.wait_ticks(session, 2)
    return parse(get(daemon.port))


def listening_addresses(pid):
    own = set()
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # A connection that has just closed.
            own.add(path.readlink().name)
    rows = [line.split() for table in ("tcp", "tcp6") for line in Path("/proc/net", table).read_text().splitlines()[1:]]
    return [row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def test_it_is_off_by_default_and_a_bare_port_is_loopback(daemon, start_daemon):
    assert listening_addresses(daemon.pid) == []
    assert listening_addresses(start_daemon(config=f"[prometheus]\nlisten = {free_port()}\n").pid) == ["0100007F"]


def test_counters_are_in_base_units_and_add_up_across_a_restart(serve, cgroup, start_workload, promtool):
    daemon = serve()
    for _ in range(2):
        unit = cgroup.child('web "1"\\.service')
        workload = start_workload(unit)
        workload.do("touch", 5000)
        workload.do("spin", 50)
        daemon.wait_ticks("system")
        workload.end()
        unit.remove()
    series, rows = scrape(daemon), daemon.rows("--by", "cgroup")
    assert values(series, "pmud_cgroup_events_total", cgroup=unit.path, event="page-faults") == [
        total(rows, "page-faults", unit.path)]
    assert values(series, "pmud_cgroup_seconds_total", cgroup=unit.path, event="cpu-clock") == [
        pytest.approx(total(rows, "cpu-clock", unit.path) / 1e9)]
    subprocess.run([promtool, "check", "metrics"], input=get(daemon.port), text=True, check=True)


def test_only_running_sessions_are_there(serve):
    daemon = serve(config="")
    name = daemon.start("-I", "20ms")
    assert values(scrape(daemon, name), "pmud_cpu_seconds_total", session=name, cpu="0")
    daemon.run("stop")
    series = parse(get(daemon.port))
    assert not [labels for _, labels, _ in series if "session" in labels]
    assert values(series, "pmud_store_failing") == [0]


def test_hardware_has_its_coverage_and_what_is_unknown_is_absent(serve, sim, promtool):
    daemon = serve(sim=sim, config="[session system]\nevents = cycles,branches,uncore_imc/cas_count_read/,"
                                   "power/energy-pkg/,amd_df/event=1/\ninterval = 50ms\n")
    series = scrape(daemon)
    assert len(values(series, "pmud_cpu_events_total", event="branches")) == len(sim.machine.cpus)
    assert values(series, "pmud_uncore_bytes_total", socket="1") and values(series, "pmud_uncore_joules_total")
    assert values(series, "pmud_coverage_ratio", event="branches") == [1]
    assert "amd_df" not in get(daemon.port)
    subprocess.run([promtool, "check", "metrics"], input=get(daemon.port), text=True, check=True)

    sim.hold_counters(8)
    series = scrape(daemon)
    assert values(series, "pmud_cpu_events_total", event="branches") == []
    assert values(series, "pmud_coverage_ratio", event="branches") == [0]


def test_containers_have_labels(serve, sim):
    container = "ab" * 32
    log = sim.machine.root / f"var/log/containers/web-0_shop_nginx-{container}.log"
    log.parent.mkdir(parents=True)
    log.touch()
    bundle = sim.machine.root / f"run/containerd/io.containerd.runtime.v2.task/k8s.io/{container}"
    bundle.mkdir(parents=True)
    (bundle / "config.json").write_text(json.dumps({"annotations": {
        "io.kubernetes.cri.sandbox-namespace": "shop", "io.kubernetes.cri.sandbox-name": "web-0",
        "io.kubernetes.cri.container-name": "nginx"}}))
    sim.load(f"/kubepods/burstable/pod1234abcd-0000-0000-0000-123456789abc/{container}")
    assert values(scrape(serve(sim=sim)), "pmud_cgroup_events_total", event="cycles", namespace="shop", pod="web-0",
                  container="nginx", name="shop/web-0/nginx", workload="shop/web-0/nginx")


def test_the_cap_says_when_it_bites_and_spares_the_machine(serve, cgroup):
    for number in range(100):
        cgroup.child(str(number))
    whole = scrape(serve())
    cap = int(values(whole, "pmud_series")[0]) - 500
    daemon = serve(config=f"[prometheus]\nmax-series = {cap}\n" + STANDING)
    capped = scrape(daemon)
    assert values(whole, "pmud_series_dropped") == [0] and values(capped, "pmud_series_dropped")[0] > 0
    assert len([name for name, labels, _ in capped if "event" in labels and name != "pmud_coverage_ratio"]) <= cap
    assert len(values(capped, "pmud_cpu_events_total")) == len(values(whole, "pmud_cpu_events_total"))
    assert "max-series" in daemon.log()


@pytest.mark.parametrize("scrapes_worth", [1, 1.8, 6])
def test_brief_cgroups_reach_a_scrape_or_count_as_dropped(serve, cgroup, scrapes_worth):
    brief, each = 120, 2
    cap = int((brief + 1) * each / scrapes_worth)
    _, *children = [cgroup.child(str(number)) for number in range(brief + 1)]
    daemon = serve(config=f"[prometheus]\nmax-series = {cap}\n[session system]\ncgroup = {cgroup.path}/*\n"
                          "no-psi = yes\nevents = page-faults,context-switches\ninterval = 50ms\n")
    wait_for(lambda: len({row["target"] for row in daemon.rows("--step", "all")}) == brief + 1, "every cgroup")
    for child in children:
        child.remove()
    wait_for(lambda: len({row["target"] for row in daemon.rows("--since", "-200ms")}) == 1, "them to go")
    pages = [scrape(daemon) for _ in range(5)]
    for page in pages:
        assert values(page, "pmud_series")[0] + values(page, "pmud_series_dropped")[0] == (brief + 1) * each
    seen = {labels["cgroup"] for page in pages for _, labels, _ in page if "cgroup" in labels}
    assert len(seen) == 1 + min(brief, 4 * cap // each)


@pytest.mark.slow
def test_a_real_prometheus_agrees_and_runs_the_rules_and_the_dashboard(serve, sim, cgroup, start_workload, source,
                                                                       promtool, cleanup, tmp_path):
    rules = source / "etc/prometheus/pmud.rules.yml"
    sim.load("/web")
    real, simulated = serve(), serve(sim=sim)
    busy = cgroup.child("busy")
    start_workload(busy).begin("spin", 10**6)
    move_to_root(start_workload(), cgroup).begin("duty", 100)
    prometheus = Prometheus(tmp_path, [static_job("pmud", real.port, simulated.port)], [rules])
    cleanup.callback(prometheus.stop)
    wait_for(lambda: [count >= 45 for count in prometheus.query("count_over_time(pmud_build_info[1m])")] == [True] * 2,
             "45 scrapes of each", timeout=90)

    end = time.time() - 1
    for daemon, path, event, family, per_unit in ((real, cgroup.path, "cpu-clock", "seconds", 1e9),
                                                  (simulated, "/web", "instructions", "events", 1)):
        rate, = prometheus.query(f'rate(pmud_cgroup_{family}_total{{cgroup="{path}", event="{event}"}}[20s])', time=end)
        row, = daemon.rows("--cgroup", path, "-e", event, "--step", "all",
                           "--since", f"@{end - 20}", "--until", f"@{end}")
        print(f"{event}: rate() is {rate * per_unit * float(row['seconds']) / float(row['value']):.4f} of pmuctl's")
        assert rate == pytest.approx(float(row["value"]) / float(row["seconds"]) / per_unit, rel=0.02)

    for rule in (rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]):
        assert rule["health"] == "ok"
        assert rule["type"] == "alerting" or prometheus.query(rule["name"]), rule["name"]
    dashboard = json.loads((source / "etc/prometheus/pmud.dashboard.json").read_text())
    [panel] = (panel for panel in dashboard["panels"] if panel["title"] == "Busiest cgroups, in CPUs")

    def by_cgroup(query, label="cgroup", **parameters):
        found = prometheus.api("query", query=query, **parameters)["result"]
        return {entry["metric"][label]: float(entry["value"][1]) for entry in found}

    instance = f"127.0.0.1:{real.port}"
    query = string.Template(panel["targets"][0]["expr"]).safe_substitute(
        instance=instance, name=".*", cgroup=".*", __rate_interval="20s")
    busiest = by_cgroup(query, "name", time=end)
    for path in "/", busy.path:
        row, = real.rows("--cgroup", path, "-M", "own_cpus_busy", "--step", "all",
                         "--since", f"@{end - 20}", "--until", f"@{end}")
        assert busiest[path] == pytest.approx(float(row["value"]), rel=0.05)
    own, whole = (by_cgroup(f'cgroup:pmud_{name}:rate5m{{instance="{instance}"}}')
                  for name in ("own_cpus_busy", "cpus_busy"))
    assert own[cgroup.path] < 0.01 * whole[cgroup.path] and busiest.get(cgroup.path, 0) < 0.01
    assert own[busy.path] == pytest.approx(whole[cgroup.path], rel=0.05)


@pytest.mark.slow
def test_a_brief_cgroup_reaches_both_servers_of_a_pair_from_zero(serve, cgroup, start_workload, promtool, cleanup,
                                                                 tmp_path):
    daemon = serve(f"[session system]\ncgroup = {cgroup.path}/*\ninterval = 50ms\n")
    prometheus = Prometheus(tmp_path, [static_job(name, daemon.port) for name in ("one", "two")], interval="1s")
    cleanup.callback(prometheus.stop)

    def is_counted_whole(name):
        """None if a scrape timed out meanwhile, which may have been the one with the 0."""
        wait_for(lambda: prometheus.query("up") == [1, 1], "a scrape by each", timeout=60)
        began, job = time.time(), cgroup.child(name)
        workload = start_workload(job)
        workload.do("touch", 5000)
        workload.end()
        job.remove()
        daemon.wait_ticks("system", 2)
        count = total(daemon.rows("--by", "cgroup"), "page-faults", job.path)
        series = f'pmud_cgroup_events_total{{cgroup="{job.path}", event="page-faults"}}'
        wait_for(lambda: prometheus.query(series) == [count] * 2, "the count to reach both", timeout=60)
        if prometheus.query(f"min_over_time(up[{time.time() - began + 2:.0f}s])") != [1, 1]:
            return None
        return [seen >= count * 0.999 > 0 for seen in prometheus.query(f"increase({series}[5m])")] == [True] * 2

    assert next(result for result in map(is_counted_whole, "abcdefghij") if result is not None)


def test_a_head_request_does_not_use_up_a_first_sample(serve, cgroup, start_workload):
    daemon = serve()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=30)) as connection:
        def faults(method):
            connection.request(method, "/metrics", headers=dict([AS_PROMETHEUS]))
            series = parse(connection.getresponse().read().decode())
            return values(series, "pmud_cgroup_events_total", cgroup=f"{cgroup.path}/new", event="page-faults")

        assert faults("GET") == []
        start_workload(cgroup.child("new")).do("touch", 100)
        wait_for(lambda: any(values(scrape(daemon), "pmud_cgroup_events_total", cgroup=f"{cgroup.path}/new",
                                    event="page-faults")), "the faults to be counted")
        assert (faults("HEAD"), faults("GET")) == ([], [0]) and faults("GET")[0] > 0


def test_slow_counters_leave_no_cgroup_a_series_that_passes_for_whole(serve, sim):
    sim.machine.core_pmus()[0].read_ns = 100_000
    sim.save()
    sim.load("/web")
    (sim.machine.root / "sys/fs/cgroup/idle").mkdir()
    series = scrape(serve(sim=sim))
    assert values(series, "pmud_cpu_events_total", event="cycles")
    assert values(series, "pmud_cgroup_events_total", event="page-faults")
    assert values(series, "pmud_cgroup_events_total", event="cycles") == []


def test_commands_are_served_on_request_and_in_the_room_that_is_left(serve, cgroup, start_workload):
    session = f"[session system]\ncgroup = {cgroup.path}/*\nprocesses = yes\ninterval = 50ms\n"
    first = cgroup.child("first")
    workload = start_workload(first)
    plain, asked = serve(session), serve(session + "[prometheus]\ncommands = yes\n")
    [for_one_cgroup] = values(scrape(plain), "pmud_series")
    tight = serve(session + f"[prometheus]\ncommands = yes\nmax-series = {2 * for_one_cgroup + 1:.0f}\n")
    workload.do("spin", 50)
    cgroup.child("second")
    wait_for(lambda: values(scrape(tight), "pmud_cgroup_seconds_total", cgroup=f"{cgroup.path}/second"),
             "the new cgroup")

    assert not [name for name, _, _ in scrape(plain) + scrape(tight) if name.startswith("pmud_command_")]
    assert values(scrape(tight), "pmud_series_dropped")[0] > 0
    series = scrape(asked)  # By now the command is idle.
    assert not [name for name, labels, _ in series if "pid" in labels]
    [own] = values(series, "pmud_cgroup_seconds_total", cgroup=first.path, event="cpu.own")
    assert values(series, "pmud_command_seconds_total", cgroup=first.path, command="workload", event="cpu.own") == [
        pytest.approx(own, rel=0.1)]
