"""What blame's correlated method says of harder incidents, on made-up sessions.

It must list each episode apart, find chronic pressure and OOM kills, and blame no cgroup that used too little or that
used only another disk."""

import time

import pytest
from pytest import approx

from support.recording import UNKNOWN, Recording, Sample, column
from support.scene import MIB, Scene, describe, named, step
from support.simulation import Simulation

INCIDENTS = [100, 135, 170, 205]
# For each resource: its symptom, its use, and a hog's level of that.
RESOURCES = {"cpu": ("stall", "use", 0.9), "io": ("io_stall", "write", 200 * MIB),
             "memory": ("memory_stall", "memory", 3000 * MIB)}


@pytest.fixture
def scene(build, new_folder):
    made = Scene(build, new_folder())
    made.add("/bystander", cpus=[3], use=0.95, stall=0.01)
    return made


def clock(scene, second, form="%F %T"):
    return time.strftime(form, time.localtime(scene.recording.start_ns // 10**9 + second))


def seconds_of(scene, entry):
    return [(entry[key] - scene.recording.start_ns) // 10**9 for key in ("since_ns", "until_ns")]


def test_a_victim_has_a_headline_and_levels(scene):
    scene.add("/system.slice/web.service", label="web.service", life=(0, 110), use=0.3, stall=step(0.01, 0.35))
    scene.add("/a/job", label="job", use=step(0, 0.6))
    scene.add("/b/job", label="job", use=0)
    scene.blame()
    victim, = scene.found["victims"]
    assert victim["method"] == "correlated"
    assert victim["headline"] == (f"web.service waited 6.8 s for a CPU between {clock(scene, 80)} and "
                                  f"{clock(scene, 100, '%T')}, probably behind /a/job.")
    assert victim["levels"][:50] == approx([1] * 20 + [35] * 20 + [1] * 10, rel=0.06)
    assert victim["levels"][50:] == [None] * 10
    victim, = scene.pmuctl.json("blame", "--window", "2m")["victims"]
    assert victim["levels"][39:41] == approx([1, 35], rel=0.06) and len(victim["levels"]) == 60


@pytest.mark.parametrize("own_use", [True, False])
@pytest.mark.parametrize("small_stall", [0.15, 0.9])
def test_a_small_bystander_is_not_blamed_for_workers_in_the_root(scene, own_use, small_stall):
    scene.add("/web", use=step(0.5, 0.08), stall=step(0.01, 0.9))
    scene.add("/small", use=step(0, 0.11), stall=step(0, small_stall))
    scene.add("/", cpus=range(4), use=step(1.5, 2), **{"own_use": step(0, 0.8)} if own_use else {})
    victims, suspects = scene.blame()
    assert (sorted(victims), suspects) == (["/small", "/web"], ["/"] if own_use else [])
    for victim in scene.found["victims"]:
        assert ("behind the root cgroup" if own_use else "cannot tell") in victim["headline"]
        assert victim["cause"] == ("crowded" if own_use else "unexplained")


@pytest.mark.parametrize("resource", RESOURCES)
def test_each_incident_has_its_own_suspect(scene, resource):
    symptom, use, level = RESOURCES[resource]
    scene.add("/web", use=0.1, **{symptom: lambda second: 0.01 + sum(
        step(0, 0.2 * (1 + number), first, first + 10)(second) for number, first in enumerate(INCIDENTS))})
    for number, first in enumerate(INCIDENTS):
        scene.add(f"/job{number}", life=(first, first + 10), **{use: level})
    scene.write(seconds=260)

    def episodes(*arguments):
        victims = scene.pmuctl.json("blame", *arguments)["victims"]
        assert [victim["before"] for victim in victims] == approx([1] * len(victims), rel=0.06)
        return sorted((*seconds_of(scene, victim), victim["resource"], *victim["suspects"]) for victim in victims)

    expected = [(first, first + 10, resource, f"/job{number}") for number, first in enumerate(INCIDENTS)]
    assert episodes("--window", "5m") == expected
    assert episodes("--window", "130s") == expected[1:]
    assert episodes("--at", scene.recording.at(210)) == expected[3:]


def test_a_job_that_comes_back_is_one_suspect_of_two_episodes(scene):
    def twice(before, during):
        return lambda second: during if second in range(70, 80) or second in range(90, 110) else before

    scene.add("/web", use=0.3, stall=twice(0.01, 0.35))
    scene.add("/job", use=twice(0, 0.7))
    assert scene.blame() == (["/web", "/web"], ["/job"])
    suspect, = scene.found["suspects"]
    assert (suspect["victims"], suspect["before"], seconds_of(scene, suspect)) == (["/web"], 0, [90, 110])


@pytest.mark.parametrize("resource", RESOURCES)
def test_a_hog_that_was_always_there(scene, resource):
    symptom, use, level = RESOURCES[resource]
    scene.add("/web", **{symptom: 0.9, use: level / 10})
    scene.add("/hog", **{symptom: 0.9, use: level})
    assert scene.blame() == (["/web"], ["/hog"])
    (victim,), (suspect,) = scene.found.values()
    assert [victim[key] for key in ("resource", "chronic", "cause", "before")] == [resource, True, "crowded", None]
    assert victim["lost_seconds"] == approx(54, rel=0.02) and suspect["correlation"] is None
    assert "(90% of the time)" in victim["headline"] and "behind /hog" in victim["headline"]


def test_steady_equals_are_each_others_victims(scene):
    for path in ("/a", "/b"):
        scene.add(path, use=0.5, stall=0.5, full=0.5)
    scene.add("/threads", cpus=[1], use=1, stall=0.9, full=0)
    scene.blame()
    assert {victim["target"]: (victim["cause"], victim["suspects"]) for victim in scene.found["victims"]} == {
        "/a": ("crowded", ["/b"]), "/b": ("crowded", ["/a"]), "/threads": ("self", [])}


def test_trouble_at_the_start_of_a_session_is_found(scene):
    scene.add("/web", use=0.1, stall=step(0, 0.4, 0, 12))
    scene.add("/hog", use=step(0, 0.9, 0, 12))
    assert scene.blame(seconds=60) == (["/web"], ["/hog"])
    assert seconds_of(scene, scene.found["victims"][0]) == [0, 12]


def test_a_large_neighbour_is_no_suspect_while_memory_is_plentiful(scene):
    scene.add("/limited", memory_stall=0.5, memory=200 * MIB)
    scene.add("/large", memory=3000 * MIB)
    scene.add_other("machine", "all", {"memory.available": 8000 * MIB})
    assert scene.blame() == (["/limited"], [])
    assert "its own memory limit" in scene.found["victims"][0]["evidence"]


@pytest.mark.parametrize("counted", [True, False], ids=["counted", "gone too soon"])
@pytest.mark.parametrize("victim", ["/web", "/ci/web"])
def test_the_parent_of_a_stream_of_jobs_is_the_suspect(scene, victim, counted):
    scene.add(victim, use=0.1, stall=step(0.001, 0.68))
    scene.add("/ci", cpus=[], use=0 if counted else step(0, 0.9))
    for job in range(200):
        scene.add(f"/ci/job{job}", life=(80 + job // 10, 81 + job // 10), use=0.09 if counted else UNKNOWN, stall=0.03)
    scene.run("/ci/job7", "cc1", use=step(0, 0.9))
    assert scene.blame() == ([victim], ["/ci"])
    assert [scene.found["suspects"][0][key] for key in ("cgroups", "during")] == approx([200, 0.9], rel=0.03)
    assert "behind short-lived cgroups in /ci (cc1)" in scene.found["victims"][0]["headline"]


def test_a_service_that_slowed_itself_down(scene):
    scene.add("/redis.service", label="redis.service", use=step(Sample(5 * 10**7), Sample(43 * 10**7)),
              stall=step(0.01, 0.4))
    scene.add("/neighbour", use=step(0.3, 0.5))
    assert scene.blame() == (["/redis.service"], [])
    victim, = scene.found["victims"]
    assert victim["cause"] == "self" and "neighbour" not in victim["summary"] + victim["headline"]
    assert victim["headline"].startswith(
        "redis.service slowed itself down: its own CPU use rose from 0.05 to 0.43 CPUs.")


def test_hogs_that_wait_for_each_other_stay_suspects(scene):
    scene.add("/web", use=step(0.3, 0.1), stall=step(0, 0.8))
    for number in range(3):
        scene.add(f"/hog{number}", use=step(0, 0.3), stall=step(0, 0.9))
    victims, suspects = scene.blame()
    assert (victims, sorted(suspects)) == (["/web"], ["/hog0", "/hog1", "/hog2"])


@pytest.mark.parametrize("pids, task", [([4121], "tar, pid 4121"), ([1, 2, 3], "tar")])
def test_io_names_the_command_and_the_shared_disk(scene, pids, task):
    scene.add("/db", disks=["vda"], use=0.2, io_stall=step(0.01, 0.5), read=step(20 * MIB, 8 * MIB))
    scene.add("/backup", disks=["vda"], io_stall=step(0, 0.8), write=step(300 * MIB, 500 * MIB))
    scene.add("/elsewhere", disks=["vdb"], write=step(0, 900 * MIB))
    scene.run("/backup", "steady", 7, write=300 * MIB)
    scene.run("/backup", "tar", *pids, write=step(0, 200 * MIB))
    scene.add_other("disk", "vda", {"disk.busy": step(0.4, Sample(980_000))})
    scene.add_other("disk", "vdb", {"disk.busy": Sample(10**6)})
    assert scene.blame() == (["/db"], ["/backup"])
    (victim,), (suspect,) = scene.found.values()
    assert [suspect.get(key) for key in ("command", "pid", "disk")] == ["tar", 4121 if len(pids) == 1 else None, "vda"]
    assert " s on I/O between " in victim["headline"] and victim["headline"].endswith(f"/backup ({task}) on vda.")
    assert "vda was saturated: busy for 98%" in victim["evidence"]


def test_a_cgroup_is_no_victim_of_its_own_io(scene):
    scene.add("/backup", io_stall=step(0, 0.8), write=step(0, 200 * MIB))
    assert scene.blame() == ([], [])
    text = scene.pmuctl.run("blame").stdout
    assert "/backup stalled on self-made I/O" in text and "Nothing stands out" not in text


@pytest.mark.parametrize("path", ["/backup", "/"])
def test_processes_stand_in_for_io_stat(scene, path):
    scene.add("/db", use=0.2, io_stall=step(0.01, 0.5))
    scene.add(path, use=0.1, io_stall=step(0, 0.8))
    scene.run(path, "dd", 99, write=step(0, 200 * MIB))
    scene.run("/db", "postgres", 5, write=MIB)
    scene.add_other("disk", "vda", {"disk.busy": 0.5})
    scene.add_other("disk", "vdb", {"disk.busy": 0})
    assert scene.blame() == (["/db"], [path])
    assert [scene.found["suspects"][0][key] for key in ("command", "pid", "disk")] == ["dd", 99, "vda"]


def test_memory_names_the_process_the_kill_and_the_swapping(scene):
    scene.add("/web", memory_stall=step(0, 0.3), memory=500 * MIB)
    scene.add("/leak", memory_stall=step(0, 0.4), memory=step(100 * MIB, 3000 * MIB))
    scene.run("/leak", "java", 42, rss=step(100 * MIB, 3000 * MIB))
    scene.add_other("machine", "all", {"swap.out": step(0, Sample(40 * MIB))})
    scene.kills[99] = ("/leak", "java", 42)
    assert scene.blame() == (["/leak", "/web"], ["/leak"])
    leak, web = scene.found["victims"]
    assert (leak["cause"], leak["oom_kills"]) == ("self", 1)
    assert leak["headline"].startswith(f"/leak had a process (java, pid 42) killed for lack of memory at "
                                       f"{clock(scene, 100)}.")
    assert "behind /leak (java, pid 42)" in web["headline"]
    assert "(java, pid 42) in /leak was killed" in web["evidence"] and "40.0MiB/s out" in web["evidence"]


@pytest.mark.parametrize("source, target", [("entries", "/job"), ("cgroup", "/job"), ("machine", "/")])
def test_an_oom_kill_is_a_finding_by_itself(scene, source, target):
    def kills(second):
        return Sample(int(second in (10, 70, 90)))

    scene.add("/", use=1)
    scene.add("/job", use=0.1, **{} if source == "machine" else {"kills": kills})
    scene.add_other("machine", "all", {"kills": kills})
    if source == "entries":
        scene.kills = {second: ("/job/below", "make", second) for second in (10, 70, 90)}
    assert scene.blame() == ([target], [])
    victim, = scene.found["victims"]
    assert [victim[key] for key in ("resource", "cause", "oom_kills")] == ["memory", "oom_kill", 2]
    task = " (make, pid 70)" if source == "entries" else ""
    assert victim["headline"].endswith(f"2 processes killed for lack of memory, the first{task} at {clock(scene, 71)}.")


@pytest.mark.parametrize("caches, suspects", [([0, 0, 2, 2], ["/stream"]), ([0, 1, 2, 3], [])])
def test_a_socket_may_have_several_caches(scene, caches, suspects):
    scene.caches = caches
    scene.add("/web", use=1, cycles=3e9, instructions=step(4e9, 2e9), misses=step(1e6, 9e6))
    scene.add("/stream", cpus=[1], use=1, cycles=3e9, instructions=1e9, misses=step(1e4, 6e7))
    scene.run("/stream", "stream", 8, misses=step(1e4, 6e7))
    assert named(scene.write().json("blame")) == (["/web"], suspects)
    assert ("(stream, pid 8)" in scene.pmuctl.json("blame")["victims"][0]["headline"]) == bool(suspects)


def test_a_cgroup_that_is_asked_about_is_always_a_victim(scene):
    scene.crowd("/shop/web")
    scene.add("/shop", cpus=[])
    scene.add("/shop/db", cpus=[1], io_stall=step(0, 0.5))
    scene.add("/shopping", cpus=[1], io_stall=step(0, 0.5))
    scene.add("/", cpus=range(4), stall=0.02)
    scene.write()

    def ask(path):
        found = scene.pmuctl.json("blame", "--cgroup", path)
        return {victim["target"]: victim for victim in found["victims"]}, named(found)[1]

    victims, suspects = ask("/shop/web")
    assert (list(victims), suspects, seconds_of(scene, victims["/shop/web"])) == (["/shop/web"], ["/hog"], [80, 100])
    victims, suspects = ask("/shop")
    assert (victims.keys(), suspects) == ({"/shop", "/shop/web", "/shop/db"}, ["/hog"])
    assert victims["/shop"]["lost_seconds"] == approx(7.4, rel=0.03)
    victims, suspects = ask("/bystander")
    assert (list(victims), suspects, seconds_of(scene, victims["/bystander"])) == (["/bystander"], [], [60, 120])
    assert victims["/bystander"]["lost_seconds"] == approx(0.6, rel=0.03)
    assert victims["/bystander"]["headline"].endswith("which is little.")
    assert ask("/hog")[0]["/hog"]["cause"] == "self"
    assert ask("/")[0]["/"]["lost_seconds"] == approx(1.2, rel=0.03)


def test_only_the_time_without_an_account_of_waits_is_correlated_for_the_cpu(build, tmp_path):
    """pmud is upgraded after a minute. /web is crowded out before that and after it, and then stalls on I/O."""
    columns = [*map(describe, ["cpu-clock", "psi.cpu.some", "psi.io.some"])]
    recording = Recording(columns)
    for second in range(120):
        if second == 60:
            recording.restart([*columns, column("cpu.wait", "cgroup_file", scope="cgroup", unit="us")])
        if second % 60 == 0:
            web, hog = recording.add("cgroup", "/web"), recording.add("cgroup", "/hog")
        crowded = second % 60 in range(20, 30)
        recording.tick({web: {"psi.cpu.some": 400_000 * crowded, "psi.io.some": 400_000 * (second >= 110)},
                        hog: {"cpu-clock": 9 * 10**8 * crowded}})
    pmuctl = recording.write(build, tmp_path / "db")

    def correlated(window):
        return sorted((victim["resource"], (victim["since_ns"] - recording.start_ns) // 10**9)
                      for victim in pmuctl.json("blame", "--window", window)["victims"]
                      if victim["method"] == "correlated")

    assert correlated("2m") == [("cpu", 20), ("io", 110)]
    assert correlated("1m") == [("io", 110)]
    assert "cache and memory were not judged" in pmuctl.run("blame").stdout


def test_a_wait_that_has_yet_to_end_is_correlated(build, tmp_path):
    recording = Recording([*map(describe, ["cpu-clock", "psi.cpu.some"]),
                           column("cpu.wait", "cgroup_file", scope="cgroup", unit="us")])
    starved, hog = recording.add("cgroup", "/starved"), recording.add("cgroup", "/hog")
    for second in range(60):
        recording.tick({starved: {"psi.cpu.some": 10**6}, hog: {"cpu-clock": 10**9}} if second >= 50 else {})
    victim, = recording.write(build, tmp_path / "db").json("blame")["victims"]
    assert [victim[key] for key in ("target", "suspects", "lost_seconds")] == ["/starved", ["/hog"], approx(10)]


def test_a_session_records_the_last_level_caches(tmp_path, start_daemon):
    daemon = start_daemon(sim=Simulation(tmp_path, "zen3"))
    name = daemon.start("--system")
    assert [cpu["llc"] for cpu in daemon.json("show", name)["machine"]["cpus"]] == [0, 1, 2, 3] * 2
