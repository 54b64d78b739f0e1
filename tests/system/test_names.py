"""Guests' names and renamed containers, wherever a name is shown or matched."""

import contextlib
import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from support.daemon import Pmuctl, all_replies
from support.prometheus import free_port, get, parse
from support.report import data_of
from support.simulation import Simulation
from support.views import scalar
from support.waiting import wait_for

HOST = "/system.slice/nginx.service"
LXC = "/lxc.payload.web1"
GUEST = LXC + HOST
VM = r"/machine.slice/machine-qemu\x2d1\x2ddb.scope"
ID, OTHER_ID = "ab" * 32, "cd" * 32
CONTAINER, OTHER_CONTAINER = (f"/system.slice/docker-{each}.scope" for each in (ID, OTHER_ID))
STANDING = "[session system]\ninterval = 50ms\nall-cgroups = yes\nevents = cycles\n"
PODMAN = "var/lib/containers/storage/overlay-containers/containers.json"


def replace(path, content):
    """As runtimes write their files."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("new").write_text(json.dumps(content))
    path.with_name("new").replace(path)


def name_in_docker(root, name, container=ID):
    replace(root / f"var/lib/docker/containers/{container}/config.v2.json", {"Name": f"/{name}"})


def name_in_podman(root, name):
    replace(root / PODMAN, [{"id": OTHER_ID, "names": ["other"], "flags": {"a": "}"}}, {"id": ID, "names": [name]}])


def name_in_nerdctl(root, name):
    bundle = root / f"run/containerd/io.containerd.runtime.v2.task/default/{ID}/config.json"
    hosts = root / f"var/lib/nerdctl/1935db59/etchosts/default/{ID}"
    if not bundle.exists():
        replace(bundle, {"annotations": {"nerdctl/name": name}})
        hosts.mkdir(parents=True)  # A hook writes meta.json only after the cgroup is made.
    else:
        replace(hosts / "meta.json", {"Name": name})


def labels(daemon, *cgroups, session="system", by="cgroup", **select):
    with daemon.connect() as connection:
        replies = all_replies(connection, "Query", {
            "session": session, "select": {"by": by, "step": "all", "cgroups": cgroups, **select}})
    assert "error" not in replies[-1], replies[-1]
    return {target["name"]: target.get("label")
            for reply in replies for target in reply["parameters"].get("targets", ())}


def wait_for_label(daemon, path, label, session="system"):
    daemon.wait_ticks(session)
    wait_for(lambda: labels(daemon, session=session).get(path) == label, label)


def counted_by(daemon, *patterns):
    name = daemon.start(*(word for pattern in patterns for word in ("--cgroup", pattern)), "-e", "cycles", "-I", "20ms")
    daemon.wait_ticks(name)
    daemon.run("stop", name)
    return set(labels(daemon, session=name))


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path, "icelake")


@pytest.fixture
def guests(root, sim, start_daemon):
    for cpu, path in enumerate((HOST, GUEST, f"{LXC}/system.slice/redis.service", f"{VM}/libvirt/vcpu0")):
        sim.load(path, cpus=[cpu])
    port = free_port()
    daemon = start_daemon("--listen", port, sim=sim, config=STANDING)
    daemon.port = port
    daemon.wait_ticks("system", 2)
    return daemon


def test_a_units_name_means_the_hosts(guests):
    assert labels(guests, "nginx.service") == {HOST: "nginx.service"}
    assert labels(guests, "*/nginx.service") == {HOST: "nginx.service", GUEST: "web1/nginx.service"}
    assert labels(guests, "db/vcpu0") == {f"{VM}/libvirt/vcpu0": "db/vcpu0"}
    for command in (["start"], ["query", "system"]):
        assert "did you mean 'web1/redis.service'?" in guests.run(*command, "--cgroup", "redis", status=2).stderr
    for pattern, path in (("nginx.service", HOST), ("web1/nginx.service", GUEST)):
        victims = wait_for(lambda: guests.json("blame", "--cgroup", pattern)["victims"], "pressure that has lasted")
        assert {victim["target"] for victim in victims} == {path}

    words = guests.run("complete", "--", "query", "--socket", str(guests.socket), "--cgroup", "web1/n")
    assert words.stdout == "web1/nginx.service\n"
    assert guests.json("sql", "SELECT DISTINCT target FROM samples WHERE label = 'nginx.service'") == [{"target": HOST}]
    assert guests.json("sql", "SELECT target FROM targets WHERE label = 'web1'") == [{"target": LXC}]
    series = [own for _, own, _ in parse(get(guests.port)) if "cgroup" in own]
    assert {own["cgroup"] for own in series if own.get("name") == "nginx.service"} == {HOST}
    assert counted_by(guests, "nginx.service") == {HOST}
    assert counted_by(guests, "web1/nginx", "db") == {GUEST, VM}


def test_a_label_is_shown_though_the_path_has_its_letters(guests, top, export_html, browser):
    guests.run("stop", "system")
    top(guests, "system", columns=120, lines=40).shows("^ web1 ", "└ db ", r" web1/nginx\.service ")
    assert f"{LXC} (web1)" in guests.run("query", "system", "--cgroup", "web1", env={"COLUMNS": "200"}).stdout
    page = export_html(guests, "system")
    assert '"web1/nginx.service"' in json.dumps(data_of(page))
    browser.open(page)
    assert "web1" in browser.texts(".target small")


def test_only_containers_and_named_pods_have_their_labels_in_prometheus(root, sim, start_daemon):
    podman_pod = f"/machine.slice/machine-libpod_pod_{OTHER_ID}.slice"
    guests_pod = f"{LXC}/kubepods.slice/kubepods-pod3f1c2a9e_0b7d_4e6f_9a1b_000000000001.slice"
    name_in_podman(sim.machine.root, "cart")
    sim.machine.put("var/lib/containers/storage/db.sql", f'{{"id":"{OTHER_ID}","name":"shop"}}')
    sim.load(f"{podman_pod}/libpod-{ID}.scope", cpus=[0])
    sim.load(guests_pod, cpus=[1])
    port = free_port()
    daemon = start_daemon("--listen", port, sim=sim, config=STANDING)
    wait_for_label(daemon, podman_pod, "shop")
    wait_for_label(daemon, f"{podman_pod}/libpod-{ID}.scope", "cart")

    def shown(label):
        return {own[label] for _, own, _ in parse(get(port)) if "cgroup" in own and own.get(label)}

    wait_for(lambda: {"shop", "cart", "web1/kubepods.slice", "web1/pod3f1c2a9e-0b7d-4e6f-9a1b-000000000001"}
             <= shown("name"), "the names")
    assert (shown("container"), shown("namespace"), shown("pod")) == ({"cart"}, set(), set())
    name_in_podman(sim.machine.root, "till")
    wait_for(lambda: shown("container") == {"till"}, "the new name")


def test_history_of_format_1_gets_todays_names(build, source, start_daemon, new_folder):
    db = shutil.copy(source / "tests/stores/format-1.db", new_folder())
    with contextlib.closing(sqlite3.connect(db)) as connection, connection:
        connection.executemany("UPDATE targets SET name = ?, label = ?, aliases = NULL WHERE name = ?", [
            (HOST, "nginx.service", "/pods/pod-0"), (GUEST, "nginx.service", "/pods/pod-2"),
            (LXC, None, "/pods/pod-3")])

    def check(pmuctl):
        for path, label in ((HOST, "nginx.service"), (GUEST, "web1/nginx.service"), (LXC, "web1")):
            assert {row["target"] for row in pmuctl.rows("system", "--cgroup", label, "--step", "all")} == {path}
            assert scalar(pmuctl, f"SELECT DISTINCT target FROM targets WHERE label = '{label}'") == path

    def is_converted():
        with contextlib.closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as connection:
            return not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'targets'").fetchall()

    check(Pmuctl(build / "pmuctl", "--db", db))
    daemon = start_daemon(db=db, config="[store]\nkeep-full = 100y\nkeep-rollups = 100y\n")
    wait_for(is_converted, "the conversion")
    check(daemon)


@pytest.mark.parametrize("name_it", [name_in_docker, name_in_podman, name_in_nerdctl])
def test_both_names_find_a_renamed_container(root, sim, start_daemon, name_it):
    unit = CONTAINER + HOST
    name_it(sim.machine.root, "old")
    sim.load(unit)
    daemon = start_daemon(sim=sim, config=STANDING)
    by_old = daemon.start("--cgroup", "old", "-e", "cycles", "-I", "20ms")
    wait_for_label(daemon, CONTAINER, "old")
    name_it(sim.machine.root, "new")
    wait_for_label(daemon, CONTAINER, "new", session=by_old)
    wait_for_label(daemon, unit, "new/nginx.service")

    def check(**select):
        for name in ("old", "new"):
            assert labels(daemon, name, **select) == {CONTAINER: "new"}
            assert labels(daemon, f"{name}/nginx", **select) == {unit: "new/nginx.service"}
            assert counted_by(daemon, name) == {CONTAINER}

    check()
    daemon.terminate()
    daemon.launch()
    daemon.run("mark", "--session", "system", "restarted")
    daemon.wait_ticks("system", 2)
    check(since="restarted")


def test_history_keeps_both_names_over_a_reboot(root, sim, start_daemon):
    name_in_docker(sim.machine.root, "old")
    sim.load(CONTAINER)
    daemon = start_daemon(sim=sim, config=STANDING)
    wait_for_label(daemon, CONTAINER, "old")
    daemon.terminate()
    shutil.rmtree(daemon.runtime_dir, ignore_errors=True)
    name_in_docker(sim.machine.root, "new")
    daemon.launch()
    wait_for_label(daemon, CONTAINER, "new")
    daemon.run("stop", "system")
    old, new = (daemon.rows("system", "--cgroup", name) for name in ("old", "new"))
    assert old == new == [row for row in daemon.rows("system", "--by", "cgroup") if row["target"] == CONTAINER]


def test_a_name_that_has_passed_on_starts_its_new_bearer(root, sim, start_daemon):
    name_in_docker(sim.machine.root, "web")
    sim.load(CONTAINER)
    daemon = start_daemon(sim=sim, config=STANDING)
    name_in_docker(sim.machine.root, "web-old")
    wait_for_label(daemon, CONTAINER, "web-old")
    name_in_docker(sim.machine.root, "web", OTHER_ID)
    sim.load(OTHER_CONTAINER, cpus=[1])
    assert counted_by(daemon, "web") == {OTHER_CONTAINER}


def test_a_users_list_that_turns_hostile_costs_no_name(root, sim, start_daemon):
    """A FIFO would block, and a link would lead to a file that the user may not read."""
    container = f"/user.slice/user-1234.slice/user@1234.service/user.slice/libpod-{ID}.scope"
    sim.machine.put("etc/passwd", "ann:x:1234:1234::/home/ann:/bin/sh")
    own = sim.machine.root / "home/ann/.local/share/containers/storage/overlay-containers/containers.json"
    new, secret = own.with_name("new"), sim.machine.root / "secret.json"
    own.parent.mkdir(parents=True)

    def write(path, name):
        path.write_text(json.dumps([{"id": ID, "names": [name]}]))

    def install(make):
        make()
        os.chown(new, 1234, 1234)
        new.replace(own)

    def lookups():
        return daemon.log().count(f"no runtime has named the container in {container} yet")

    install(lambda: write(new, "old"))
    write(secret, "secret")
    sim.load(container)
    daemon = start_daemon("--log-level", "debug", sim=sim, config=STANDING)
    wait_for_label(daemon, container, "old")
    for make in (lambda: os.mkfifo(new), lambda: new.symlink_to(secret)):
        install(make)
        before = lookups()
        wait_for(lambda: lookups() > before, "a lookup")
    assert labels(daemon, "old") == {container: "old"}
    install(lambda: write(new, "a'\x1b[2J\n0 b"))
    wait_for_label(daemon, container, r"a'\x1b[2J\x0a0 b")
    assert "secret" not in str(daemon.json("sql", "SELECT label, aliases FROM targets"))


def test_only_what_has_changed_is_read(root, sim, start_daemon):
    """Of two containers in one list and one with a file of its own, only the renamed one is looked up again."""
    docker_id = "ef" * 32
    name_in_podman(sim.machine.root, "old")
    name_in_docker(sim.machine.root, "quiet", docker_id)
    for cpu, path in enumerate((CONTAINER, OTHER_CONTAINER, f"/docker/{docker_id}")):
        sim.load(path, cpus=[cpu])
    daemon = start_daemon("--log-level", "debug", sim=sim, config=STANDING)
    daemon.wait_ticks("system", 2)
    name_in_podman(sim.machine.root, "new")
    wait_for_label(daemon, CONTAINER, "new")
    daemon.wait_ticks("system", 5)
    assert [daemon.log().count(f"looking up {path}\n") for path in (CONTAINER, OTHER_CONTAINER, f"/docker/{docker_id}")
            ] == [2, 1, 1]

    def watches():
        return sum(path.read_text().count(f"ino:{folder.stat().st_ino:x} ")
                   for path in Path(f"/proc/{daemon.pid}/fdinfo").iterdir()
                   if "inotify" in os.path.realpath(f"/proc/{daemon.pid}/fd/{path.name}"))

    folder = sim.machine.root / f"var/lib/docker/containers/{docker_id}"
    assert watches() == 1
    sim.machine.remove_cgroup(f"/docker/{docker_id}")
    daemon.wait_ticks("system", 2)
    name_in_podman(sim.machine.root, "newer")
    wait_for(lambda: watches() == 0, "its watch to end")


def test_commands_follow_their_containers_name(root, start_daemon, cgroup, start_workload, tmp_path):
    name_in_docker(tmp_path, "old")
    wrapper = ("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/lib && exec "$@"', tmp_path / "var/lib")
    daemon = start_daemon(wrapper=wrapper)
    container = cgroup.child(f"docker-{ID}.scope")
    workload = start_workload(container)
    result = daemon.run("start", "--backend", "bpf", "--cgroup", "old", "--processes", "-I", "20ms", status=None)
    if "cannot count cgroups with BPF" in result.stderr:
        pytest.skip(result.stderr)

    def shows(label):
        workload.do("touch", 10)
        return labels(daemon, by="command", session=result.stdout.strip()) == {f"{container.path}:workload": label}

    wait_for(lambda: shows("old:workload"), "the command")
    name_in_docker(tmp_path, "new")
    wait_for(lambda: shows("new:workload"), "its new label")
