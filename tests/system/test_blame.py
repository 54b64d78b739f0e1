"""pmuctl blame's correlated method on made-up sessions: who is a victim, and who a suspect."""

import json
import random

import pytest

from support.recording import UNKNOWN, Recording, Sample, column, metric
from support.scene import MIB, Scene, named, step


@pytest.fixture
def scene(build, new_folder):
    made = Scene(build, new_folder())
    made.add("/bystander", cpus=[3], use=0.95, stall=0.01)
    return made


def test_victim_and_hog_with_evidence(scene):
    scene.crowd()
    assert scene.blame() == (["/web"], ["/hog"])
    (victim,), (suspect,) = scene.found.values()
    assert [victim[key] for key in ("cause", "resource", "cpus", "suspects")] == ["crowded", "cpu", "0", ["/hog"]]
    assert [victim[key] for key in ("before", "during", "lost_seconds")] == pytest.approx([1, 35, 6.8], rel=0.05)
    assert [(victim[key] - scene.recording.start_ns) / 1e9 for key in ("since_ns", "until_ns")] == [80, 100]
    assert [suspect[key] for key in ("before", "during", "correlation")] == pytest.approx([0.02, 0.65, 1], rel=0.05)
    text = scene.pmuctl.run("blame").stdout
    assert "CPU pressure rose from" in text and "CPU use on CPU 0 rose from" in text
    assert "correlation, not proof" in text and "hrottled" not in text
    assert "cache, memory and I/O were not judged" in text and text.count("Note:") == 1


@pytest.mark.parametrize("seconds, first, end", [(6, 3, 6), (9, 2, 5), (120, 62, 66), (120, 117, 120), (200, 100, 200)])
def test_rise_anywhere_in_the_window_of_a_young_or_old_session(scene, seconds, first, end):
    scene.names["use"] = "task-clock"
    scene.crowd(first=first, end=end)
    assert scene.blame(seconds=seconds) == (["/web"], ["/hog"])


def test_at_and_window_choose_the_incident(scene):
    scene.crowd()
    scene.crowd("/db", "/backup", first=200, end=210)
    assert scene.blame(seconds=300) == ([], [])
    for arguments, expected in [(["--at", "complaint"], (["/web"], ["/hog"])),
                                (["--at", scene.recording.at(205), "--window", "4s"], (["/db"], ["/backup"])),
                                (["--at", scene.recording.at(150), "--window", "20s"], ([], [])),
                                (["--window", "1h"], (["/web", "/db"], ["/hog", "/backup"]))]:
        assert named(scene.pmuctl.json("blame", *arguments)) == expected


def test_second_incident_of_one_victim(scene):
    def twice(before, during):
        return lambda second: during if 5 <= second < 10 or 20 <= second < 25 else before

    scene.add("/web", use=0.3, stall=twice(0.01, 0.35))
    scene.add("/first", use=step(0, 0.7, 5, 10))
    scene.add("/second", use=step(0, 0.7, 20, 25))
    assert scene.blame("--window", "10s", seconds=26) == (["/web"], ["/second"])


def test_rollups_are_enough(scene):
    scene.crowd(first=360, end=480)
    assert scene.blame("--window", "5m", seconds=600, only_rollups=True) == (["/web"], ["/hog"])


@pytest.mark.parametrize("seed", range(3))
def test_steady_load_names_nobody(scene, seed):
    noise = random.Random(seed)
    for number in range(10):
        scene.add(f"/erratic{number}", use=lambda _: noise.uniform(0, 0.2), stall=lambda _: noise.uniform(0, 0.12))
    scene.add("/contended", use=0.5, stall=0.08)
    scene.add("/periodic", use=lambda second: 0.8 * (second % 10 < 2), stall=lambda second: 0.3 * (second % 10 < 2))
    scene.add("/one-hiccup", use=0.1, stall=step(0, 0.5, 90, 91))
    assert scene.blame(seed=seed) == ([], [])
    assert "Nothing stands out" in scene.pmuctl.run("blame").stdout


def test_rises_on_other_cpus_or_at_other_times_are_no_suspects(scene):
    scene.crowd()
    scene.add("/elsewhere", cpus=[1, 2], use=step(0, 1.9))
    scene.add("/earlier", use=step(0, 0.4, 20, 70))
    scene.add("/later", use=step(0, 0.4, 102, 120))
    assert scene.blame() == (["/web"], ["/hog"])


def test_steady_load_that_moves_onto_the_victims_cpu(scene):
    scene.add("/web", use=0.3, stall=step(0, 0.3))
    scene.add("/mover", cpus=step([2], [0]), use=0.7)
    assert scene.blame() == (["/web"], ["/mover"])


def test_containers_that_came_and_went(scene):
    scene.add("/web", life=(0, 105), use=step(0.5, 0.35), stall=step(0, 0.35))
    scene.add("/job", life=(80, 101), label="nightly", use=step(0, 0.6), stall=step(UNKNOWN, 0.4))
    assert scene.blame() == (["/web"], ["/job"])
    assert [entry["gone"] for entries in scene.found.values() for entry in entries] == [True, True]
    assert "/job (nightly)" in scene.pmuctl.run("blame").stdout


def test_parents_are_not_named_for_their_children(scene):
    scene.crowd("/shop/pod/web", "/batch/pod/hog")
    scene.add("/", cpus=range(4), use=4, stall=step(0, 0.3))
    scene.add("/batch", use=0.1)
    for parent in ("/shop", "/shop/pod", "/batch/pod"):
        scene.add(parent, cpus=[])
    assert scene.blame() == (["/shop/pod/web"], ["/batch/pod/hog"])


def test_a_parent_answers_for_its_own_processes(scene):
    scene.crowd(hog="/batch")
    scene.add("/batch/quiet", use=0.1)
    assert scene.blame() == (["/web"], ["/batch"])


def test_work_in_the_root_is_a_suspect_and_a_neighbour_that_hardly_rose_is_not(scene):
    scene.busy = step(0.55, 1)
    scene.add("/web", use=step(0.5, 0.35), stall=step(0.01, 0.35))
    scene.add("/small", use=step(0.02, 0.09))
    scene.add("/", cpus=range(4), use=step(1.5, 2), own_use=step(0.02, 0.6), stall=step(0, 0.3))
    assert scene.blame() == (["/web"], ["/"])
    assert scene.found["suspects"][0]["during"] == pytest.approx(0.55, abs=0.05)


def test_work_in_the_root_on_another_cpu_is_no_suspect(scene):
    scene.busy = step(0.52, 1)
    scene.crowd()
    scene.add("/", cpus=range(4), use=step(1.5, 3), own_use=step(0, 1))
    assert scene.blame() == (["/web"], ["/hog"])


def test_the_root_of_an_old_recording_is_no_suspect(scene):
    scene.add("/web", use=step(0.5, 0.35), stall=step(0.01, 0.35))
    scene.add("/", cpus=range(4), use=step(3, 4))
    assert scene.blame() == (["/web"], [])


def test_a_parent_is_named_for_its_own_work_beside_a_child_that_rose_too(scene):
    scene.add("/web", use=step(0.5, 0.3), stall=step(0.01, 0.35))
    scene.add("/batch", use=step(0, 0.55), own_use=step(0, 0.55))
    scene.add("/batch/small", use=step(0.02, 0.09), own_use=step(0.02, 0.09))
    assert scene.blame() == (["/web"], ["/batch"])


def test_stall_that_is_booked_late(scene):
    scene.add("/sleeper", use=lambda second: 0.01 * (second % 5 == 4), stall=step(0, 4.8, 84, 85))
    scene.add("/hog", use=step(0, 1, 80, 85))
    assert scene.blame() == (["/sleeper"], ["/hog"])
    assert scene.found["victims"][0]["during"] <= 100


@pytest.mark.parametrize("pressure", [True, False])
def test_own_quota_is_not_blamed_on_a_neighbour(scene, pressure):
    scene.cgroups.clear()
    scene.add("/capped", use=step(0.1, 0.3), throttled=step(0, 0.6), **{"stall": step(0, 0.6)} if pressure else {})
    scene.add("/coincidence", use=step(0, 0.3))
    assert scene.blame() == (["/capped"], [])
    assert [scene.found["victims"][0][key] for key in ("cause", "quota")] == ["throttled", "/capped"]
    assert "Throttled by its own quota" in scene.pmuctl.run("blame").stdout


def test_steady_throttling_does_not_hide_a_neighbour(scene):
    scene.add("/capped", use=0.3, throttled=0.2, stall=step(0.2, 0.6))
    scene.add("/hog", use=step(0, 0.7))
    assert scene.blame() == (["/capped", "/capped"], ["/hog"])
    assert [(victim["cause"], "chronic" in victim) for victim in scene.found["victims"]] == [
        ("throttled", True), ("crowded", False)]


def test_slight_throttling_is_a_note(scene):
    scene.add("/capped", use=0.3, throttled=0.07, stall=0.07)
    assert scene.blame() == ([], [])
    assert "/capped ran into a CPU quota" in scene.pmuctl.run("blame").stdout


def test_quota_of_a_pod_that_a_sidecar_uses_up(scene):
    scene.add("/pod", cpus=[], throttled=step(0, 0.5))
    scene.add("/pod/app", use=step(0.5, 0.25), stall=step(0, 0.3))
    scene.add("/pod/sidecar", cpus=[2], use=step(0, 0.5), stall=step(0, 0.5))
    scene.add("/coincidence", use=step(0, 0.3))
    victims, suspects = scene.blame()
    assert (victims[0], suspects) == ("/pod/app", ["/pod/sidecar"])
    assert [scene.found["victims"][0][key] for key in ("cause", "quota")] == ["throttled", "/pod"]


@pytest.mark.parametrize("quota", ["/pod", None], ids=["counted", "not counted"])
def test_an_ancestors_quota_is_not_taken_for_the_victims_own(scene, quota):
    if quota:
        scene.add(quota, cpus=[], throttled=step(0, 0.5), own=step(0, 0.5))
    scene.add("/pod/app", use=step(0.5, 0.25), stall=step(0, 0.5), throttled=step(0, 0.5), own=0)
    scene.add("/coincidence", use=step(0, 0.3))
    assert scene.blame() == (["/pod/app"], [])
    victim, = scene.found["victims"]
    assert (victim["cause"], victim.get("quota")) == ("throttled", quota)
    assert f"Throttled by the quota of {quota or 'an ancestor'}" in victim["summary"]


def test_a_pods_quota_is_not_blamed_for_a_container_that_it_did_not_hold_back(scene):
    scene.add("/pod", cpus=[], throttled=step(0, 0.5), own=step(0, 0.5))
    scene.add("/pod/app", use=step(0.5, 0.35), stall=step(0, 0.35), throttled=0, own=0)
    scene.add("/hog", use=step(0, 0.65))
    assert scene.blame() == (["/pod/app"], ["/hog"])
    assert scene.found["victims"][0]["cause"] == "crowded"


def test_throttling_that_was_summed_over_cpus_is_at_most_all_the_time(scene):
    scene.add("/capped", use=step(2, 0.4), stall=step(0, 0.9), throttled=step(0, 3.6))
    assert scene.blame() == (["/capped"], [])
    assert "throttled time rose from 0% to 100%" in scene.found["victims"][0]["summary"]


@pytest.mark.parametrize("busy, cause", [(step(0.9, 0.25), "throttled"), (step(0.9, 1), "unexplained"),
                                         (None, "unexplained")], ids=["idle", "busy", "unknown"])
def test_without_throttled_time_idle_cpus_give_a_quota_away(scene, busy, cause):
    scene.busy = busy
    scene.add("/capped", use=step(0.9, 0.2), stall=step(0, 0.7), full=step(0, 0.7))
    assert scene.blame() == (["/capped"], [])
    assert scene.found["victims"][0]["cause"] == cause and "quota" in scene.found["victims"][0]["summary"]


@pytest.mark.parametrize("misses, signal", [
    ("cache-misses", "cache misses"), ("cpu_core/LLC-load-misses/", "cache misses"), ("l3_miss", "cache misses"),
    ("unrelated", "cycles")])
def test_cache_is_shared_by_a_socket(scene, misses, signal):
    scene.names["misses"] = misses
    scene.add("/web", use=1, cycles=3e9, instructions=step(Sample(4 * 10**9, "scaled", 0.5), 2e9),
              misses=step(1e6, 9e6))
    scene.add("/stream", cpus=[1], use=step(0.1, 1), cycles=step(3e8, 3e9), instructions=step(4e8, 1e9),
              misses=step(1e4, 6e7))
    scene.add("/far", cpus=[2], use=step(0, 1), cycles=step(0, 3e9), instructions=step(0, 1e9), misses=step(0, 9e7))
    metrics = [metric("llc_mpki", "1000 * l3_miss / instructions")] if misses == "l3_miss" else []
    assert scene.blame(metrics=metrics) == (["/web"], ["/stream"])
    (victim,), (suspect,) = scene.found.values()
    assert (victim["resource"], victim["quality"]) == ("cache", "scaled")
    assert (suspect["signal"], suspect["cpus"]) == (signal, "0-1")
    assert "CPI rose from ~0.7" in victim["summary"]


def test_fellow_victims_are_no_suspects(scene):
    for path, misses in (("/web", 2e7), ("/db", 3e7)):
        scene.add(path, use=0.5, cycles=1e9, instructions=step(2e9, 1e9), misses=step(1e6, misses))
    scene.add("/stream", cpus=[1], use=1, cycles=3e9, instructions=step(4e9, 1e9), misses=step(1e4, 6e7))
    victims, suspects = scene.blame()
    assert (sorted(victims), suspects) == (["/db", "/web"], ["/stream"])


@pytest.mark.parametrize("gauge, signal", [(True, "memory use"), (False, "page faults")])
def test_memory(scene, gauge, signal):
    def held(amount):
        return {"memory": amount} if gauge else {}

    scene.add("/web", use=0.3, memory_stall=step(0, 0.3), faults=step(100, 9000), major=step(0, 8900),
              **held(step(900 * MIB, 500 * MIB)))
    scene.add("/leak", cpus=[2], use=0.3, memory_stall=step(0, 0.4), faults=step(100, 80000),
              **held(step(100 * MIB, 3000 * MIB)))
    scene.add("/big", use=0.1, faults=200000, **held(9000 * MIB))
    assert scene.blame() == (["/web"], ["/leak"])
    assert [scene.found["suspects"][0][key] for key in ("resource", "signal")] == ["memory", signal]


@pytest.mark.parametrize("late", [0, 4])
def test_io(scene, late):
    scene.add("/db", use=0.2, io_stall=step(0.05, 0.5, 80, 84), read=step(20 * MIB, 8 * MIB, 80, 84))
    scene.add("/backup", cpus=[2], use=0.1, io_stall=step(0, 0.8, 80, 84),
              write=step(0, 200 * MIB, 80 + late, 84 + late))
    scene.add("/logs", use=0.1, write=300 * MIB)
    scene.add("/cpu-only", use=step(0, 0.5, 80, 84))
    assert scene.blame() == (["/db"], ["/backup"])
    assert scene.found["suspects"][0]["resource"] == "io"


def test_names_stay_text(scene):
    victim, hog = "/\x1b[2J<b>%s%n\u009b", "/=cmd()\n\x07"
    scene.crowd(victim, hog)
    scene.add("/\x1b]0;own", cpus=[2], label="\x1b[1m", use=step(0.2, 1), stall=step(0, 0.8))
    assert scene.blame() == (["/\x1b]0;own", victim], [hog])
    for options in ([], ["--json"]):
        result = scene.pmuctl.run("blame", *options)
        assert "<b>%s%n" in result.stdout and (result.stdout + result.stderr).replace("\n", "").isprintable()


def test_too_little_to_judge_is_not_called_quiet(scene):
    pmuctl = scene.write(seconds=2)
    for arguments in ([], ["--at", "2001-01-01"], ["--at", "+1h"]):
        text = pmuctl.run("blame", *arguments).stdout
        assert "too little is stored" in text and "Nothing stands out" not in text
    assert json.loads(pmuctl.run("blame", "--json").stdout) == {"victims": [], "suspects": []}


def test_refusals(scene, new_folder, build):
    scene.cgroups.clear()
    scene.add("/web", use=0.5)
    pmuctl = scene.write()
    assert "--no-psi" in pmuctl.run("blame", status=3).stderr
    assert "complaint" in pmuctl.run("blame", "--at", "complant", status=2).stderr
    assert "window" in pmuctl.run("blame", "--window", "0s", status=2).stderr
    assert "made-up" in pmuctl.run("blame", "madeup", status=2).stderr
    assert "--cgroup" in pmuctl.run("blame", "web", status=2).stderr

    machine = Recording([column("cpu-clock")])
    machine.add_cpus(["cpu-clock"])
    machine.tick()
    assert "--all-cgroups" in machine.write(build, new_folder() / "db").run("blame", status=3).stderr
