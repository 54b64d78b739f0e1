"""How a series of /metrics begins, changes its labels and ends, and what increase() makes of that."""

import shutil

import pytest

from support.prometheus import values
from support.replay import Replay, expect, run_promtool, samples_by_series, target

FAMILY = "pmud_cgroup_events_total"
ID = "ab" * 32
POD = "/kubepods/burstable/pod1234abcd-0000-0000-0000-123456789abc"


@pytest.fixture
def start_replay(build, cleanup):
    def start(**options):
        started = Replay(build, **options)
        cleanup.callback(started.end)
        return started
    return start


@pytest.fixture
def replay(start_replay):
    return start_replay()


def faults(number, path, count, label=None, **options):
    return target(number, path, {"page-faults": count}, label, **options)


def counts(series, path):
    return values(series, FAMILY, cgroup=path)


def labels_by_cgroup(series, label):
    return {labels["cgroup"]: labels[label] for name, labels, _ in series if name == FAMILY and labels.get(label)}


def test_each_server_gets_a_new_counter_from_zero_and_other_clients_get_the_count(replay):
    replay.frame(faults(0, "/old", 5))
    pair = [{"connection": 1}, {"connection": 2}]  # Of one address.
    assert [counts(replay.scrape(**server), "/old") for server in pair] == [[5], [5]]

    replay.frame(faults(0, "/old", 5), target(1, "/new", {"page-faults": 7, "memory.current": 4096}))
    assert counts(replay.scrape(None), "/new") == [7]
    for server in pair:
        first, second = replay.scrape(**server), replay.scrape(**server)
        assert (counts(first, "/old"), counts(first, "/new"), counts(second, "/new")) == ([10], [0], [7])
        assert values(first, "pmud_cgroup_bytes", cgroup="/new") == [4096]
    assert counts(replay.scrape("a server that may have earlier samples"), "/new") == [7]


def test_a_server_is_known_when_it_reconnects_and_never_gets_zero_after_a_count(replay):
    replay.frame()
    replay.scrape(connection=1)
    replay.seconds += 1
    replay.scrape(connection=2, close=True)
    replay.frame(faults(0, "/new", 7))
    for connection, count in (3, 0), (3, 7):
        replay.seconds += 1
        assert counts(replay.scrape(connection=connection), "/new") == [count]

    replay.frame(faults(0, "/new", 0), faults(1, "/newer", 9))
    replay.scrape("other", connection=4, close=True)
    replay.seconds += 1
    assert counts(replay.scrape(connection=1, close=True), "/newer") == [0]
    replay.seconds += 1
    assert [counts(replay.scrape(connection=3), "/newer") for _ in range(2)] == [[0], [9]]
    # Its new connection comes before the old one is seen to close.
    assert counts(replay.scrape(connection=5), "/newer") == [9]


def test_a_server_that_takes_the_place_of_another_gets_every_count(replay):
    replay.frame()
    for number in range(32):
        replay.scrape(f"server {number}")
    replay.frame(faults(0, "/new", 7))
    assert counts(replay.scrape("one too many"), "/new") == [7]
    replay.seconds += 301
    assert counts(replay.scrape("server 5"), "/new") == [7]


def test_a_counter_that_is_unknown_at_first_still_begins_at_zero(replay):
    replay.frame()
    replay.scrape()
    pages = []
    for count in 3, None, 4, 0:
        replay.frame(faults(0, "/new", count))
        pages += [counts(replay.scrape(), "/new")] if count != 3 else []
    assert pages == [[], [0], [7]]


def test_a_command_begins_at_zero(replay):
    replay.frame()
    replay.scrape()
    replay.frame(faults(0, "/a:make", 7, kind="command"))
    assert [values(replay.scrape(), "pmud_command_events_total", command="make") for _ in range(2)] == [[0], [7]]


def test_what_was_counted_while_left_out_does_not_fall_into_one_scrape(start_replay):
    replay = start_replay(max_series=1)
    replay.frame(faults(0, "/first", 1))
    replay.scrape()
    replay.frame(faults(0, "/first", 1), faults(1, "/second", 1000))
    assert counts(replay.scrape(), "/second") == []
    replay.frame(faults(1, "/second", 1))
    assert counts(replay.scrape(), "/second") == [1001]


def test_a_burst_of_brief_cgroups_reaches_each_server_whole(start_replay):
    replay = start_replay(max_series=2)
    replay.frame()
    servers = {"one": [], "two": []}
    for server in servers:
        replay.scrape(server)
    replay.frame(*(faults(number, f"/{number}", 7) for number in range(6)))
    replay.frame()
    for replay.seconds in range(30, 181, 30):
        for server, pages in servers.items():
            pages.append(replay.scrape(server))
    for pages in servers.values():
        for number in range(6):
            assert [count for page in pages for count in counts(page, f"/{number}")][:2] == [0, 7]


@pytest.mark.parametrize("interval, excess", [(15, 1 / 18), (30, 1 / 18), (60, 1 / 18), (120, 1 / 8)])
def test_increase_has_a_container_that_lived_for_a_second(replay, tmp_path, interval, excess):
    """Once the series has ended, Prometheus extends it by half a scrape interval, which is the excess."""
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed (Debian: prometheus)")
    pages = []
    for replay.seconds in range(1200 + 1):
        replay.frame(*([faults(0, "/job", 4200)] if replay.seconds == 1 else []))
        if replay.seconds % interval == 0:
            pages.append(replay.page())
    assert "/job" not in pages[-1]
    query = f"increase({FAMILY}[1h])"
    run_promtool(tmp_path, interval, samples_by_series(pages), [
        *expect(query, 2 * interval, ["cgroup"], {("/job",): 4200}),
        *expect(query, 1200, ["cgroup"], {("/job",): 4200 * (1 + excess)})])


def test_a_cgroup_that_stays_past_two_minutes_takes_no_room_from_others(start_replay):
    replay = start_replay(max_series=2)
    replay.frame(faults(0, "/job", 7))
    replay.frame()
    for replay.seconds in range(0, 181, 60):
        assert counts(replay.scrape(), "/job") == [7]
    replay.frame(faults(1, "/new", 1), faults(2, "/new:make", 1, kind="command"))
    replay.seconds += 60
    series = replay.scrape()
    assert (counts(series, "/job"), values(series, "pmud_series"), values(series, "pmud_series_dropped")) == (
        [], [2], [0])


def test_a_gone_cgroup_does_not_wait_for_ever_for_a_server(replay):
    replay.frame()
    replay.scrape()
    replay.frame(faults(0, "/job", 7))
    replay.frame()
    replay.seconds = 299
    assert counts(replay.scrape(None), "/job") == [7]
    replay.seconds = 301
    assert counts(replay.scrape(None), "/job") == []


def test_counts_follow_a_new_name_unless_a_server_has_them_under_the_old(replay):
    def by_name():
        return {labels["name"]: value for name, labels, value in replay.scrape() if name == FAMILY}

    def frame(count, label):
        replay.frame(faults(0, f"/docker/{ID}", count, label, container_id=ID))

    replay.frame()
    replay.scrape()
    frame(1, ID[:12])
    replay.scrape(None)
    frame(2, "web")
    assert [by_name(), by_name()] == [{"web": 0}, {"web": 3}]
    frame(4, "web")
    frame(8, "shop")
    assert [by_name(), by_name()] == [{"web": 7, "shop": 0}, {"web": 7, "shop": 8}]
    frame(16, "web")
    assert by_name() == {"web": 23, "shop": 8}


def test_a_cgroup_stops_being_a_workload_for_good_when_it_gets_a_child(replay):
    replay.frame(faults(0, "/", 0), faults(1, "/batch", 1))
    assert labels_by_cgroup(replay.scrape(None), "workload") == {"/batch": "/batch"}
    replay.frame(faults(0, "/", 0), faults(1, "/batch", 2), faults(2, "/batch/deep/job", 2))
    assert labels_by_cgroup(replay.scrape(None), "workload") == {"/batch/deep/job": "/batch/deep/job"}
    replay.frame(faults(0, "/", 0), faults(1, "/batch", 0), faults(3, "/other", 0))
    replay.seconds += 121
    series = replay.scrape(None)
    assert labels_by_cgroup(series, "workload") == {"/other": "/other"} and counts(series, "/batch") == [3]


def test_only_pods_and_their_containers_have_a_pod_and_only_outermost_containers_add_up(replay):
    container, inner = f"{POD}/{ID}", f"{POD}/{ID}/docker/{'cd' * 32}"
    replay.frame(faults(0, POD, 0, "shop/web-0"))
    assert labels_by_cgroup(replay.scrape(None), "workload") == {}
    replay.frame(faults(0, POD, 0, "shop/web-0"), faults(1, container, 0, ID[:12], container_id=ID),
                 faults(2, f"{container}/container", 0, f"{ID[:12]}/container"),
                 faults(3, inner, 0, "inner", container_id="cd" * 32))
    series = replay.scrape(None)
    assert labels_by_cgroup(series, "pod") == {POD: "web-0"}
    assert labels_by_cgroup(series, "container") == labels_by_cgroup(series, "workload") == {container: ID[:12]}


def test_a_guest_is_one_workload_unless_it_has_units_or_others_are_named_in_it(replay):
    labels = {"/vm.scope": "web", "/vm.scope/libvirt/vcpu0": "web/vcpu0",
              "/guest": "guest", "/guest/system.slice/db.service": "guest/db.service",
              "/jobs.scope": "jobs.scope", "/jobs.scope/job_7": "slurm/7"}
    replay.frame(*(faults(number, path, 0, label) for number, (path, label) in enumerate(labels.items())))
    assert set(labels_by_cgroup(replay.scrape(None), "workload").values()) == {"web", "guest/db.service", "slurm/7"}
