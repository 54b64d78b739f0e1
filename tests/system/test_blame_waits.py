"""pmuctl blame on made-up accounts of waits, whose every part is known.

It must name who held the CPU in each episode, and the parts of a wait must add up."""

import json
import re
from collections import Counter

import pytest

from support.recording import SECOND, Recording, Sample, column

CAUSES = {"cgroup": "cpu.wait_neighbours", "self": "cpu.wait_self", "quota": "cpu.wait_quota",
          "kernel": "cpu.wait_kernel", "steal": "cpu.wait_steal", "unattributed": "cpu.wait_unattributed"}
WEB, BACKUP = "/system.slice/nginx.service", "/system.slice/backup.service"


def lineage(path):
    parts = path.split("/")
    return {"/".join(parts[:end]) or "/" for end in range(1, len(parts) + 1)}


class Account:
    """Stores waits as the recorder does. Amounts are seconds in each second of a range."""

    def __init__(self, build, folder):
        self.build, self.folder = build, folder
        self.waits, self.values, self.labels = [], [], {WEB: "nginx.service", BACKUP: "backup.service"}

    def wait(self, victim, seconds, when, kind="cgroup", holder="", command="", role="lasting"):
        self.waits.append((victim, seconds, when, kind, victim if kind == "self" else holder, command, role))

    def give(self, path, name, amount, when):
        self.values.append((path, name, amount, when))

    def use(self, path, cpus, when):
        self.give(path, "cpu.own", cpus * 1000, when)

    def second(self, second):
        """The values of that second, by kind and name of target."""
        values = {}
        for victim, seconds, when, kind, holder, command, role in self.waits:
            if second not in when:
                continue
            totals = {"cpu.wait": round(seconds * 1e6), CAUSES[kind]: round(seconds * 1e6)}
            for target in [("wait", f"{victim}\n"), *(("cgroup", path) for path in lineage(victim))]:
                values.setdefault(target, Counter()).update(totals)
            if holder or command:
                values["wait", "\n".join([victim, kind, role, holder, command])] = {"cpu.wait": totals["cpu.wait"]}
        for path, name, amount, when in self.values:
            if second in when:
                values.setdefault(("cgroup", path), Counter())[name] = (
                    amount if isinstance(amount, Sample) else round(amount * 1e6))
        return values

    def write(self, seconds=120, **options):
        names = ["cpu.own", "cpu.throttled_own", "cpu.wait", *CAUSES.values()]
        self.recording = recording = Recording(
            [column("psi.cpu.some", "pressure", unit="us", scope="system"),
             *(column(name, "cgroup_file", scope="cgroup", unit="us") for name in names)], **options)
        paths = {above for path, *_ in self.waits + self.values for above in lineage(path)}
        paths |= {wait[4] for wait in self.waits if wait[4] and wait[6] == "lasting"}
        ids = {("cgroup", path): recording.add("cgroup", path, label=self.labels.get(path)) for path in sorted(paths)}
        cgroups = set(ids.values())
        for second in range(seconds):
            values = self.second(second)
            for kind, name in values.keys() - ids.keys():
                victim, *parts = name.split("\n")
                ids[kind, name] = recording.add(kind, name, label=self.labels.get(parts[2] if parts[0] else victim))
            recording.roster = cgroups | {ids[target] for target in values}
            recording.tick({ids[target]: given for target, given in values.items()})
        self.pmuctl = recording.write(self.build, self.folder / "db")
        return self

    def victims(self, *arguments):
        return self.pmuctl.json("blame", *arguments)["victims"]

    def text(self, *arguments, **environment):
        return self.pmuctl.run("blame", *arguments, env={"TZ": "UTC", **environment}).stdout

    def span(self, victim):
        return tuple((victim[key] - self.recording.start_ns) / SECOND for key in ("since_ns", "until_ns"))


def behind(victim):
    assert sum(part["seconds"] for part in victim["behind"]) == pytest.approx(victim["waited_seconds"])
    return [(part["kind"], part["target"], part["command"], round(part["seconds"], 3)) for part in victim["behind"]]


@pytest.fixture
def account(build, new_folder):
    return Account(build, new_folder())


@pytest.fixture
def crowded(account):
    when = range(80, 100)
    account.wait(WEB, 0.2754, when, holder=BACKUP, command="gzip")
    account.wait(WEB, 0.0408, when, "self", command="nginx")
    account.wait(WEB, 0.01, when, "kernel", command="ksoftirqd")
    account.wait(WEB, 0.008, when, "steal")
    account.wait(WEB, 0.004, when)
    account.wait(WEB, 0.0018, when, "unattributed")
    account.use(WEB, 0.5, range(120))
    account.wait(BACKUP, 0.4, when, holder=WEB, command="nginx")
    account.use(BACKUP, 0.5, when)
    return account


def test_the_answer_comes_first_and_its_parts_add_up(crowded):
    found = crowded.write().pmuctl.json("blame")
    victim, culprit = found["victims"]
    assert behind(victim) == [("cgroup", BACKUP, "gzip", 5.508), ("self", WEB, "nginx", 0.816),
                              ("kernel", None, "ksoftirqd", 0.2), ("steal", None, None, 0.16),
                              ("cgroup", None, None, 0.08), ("unattributed", None, None, 0.036)]
    assert [victim[key] for key in ("target", "method", "resource", "cause", "suspects", "quality", "gone")] == [
        WEB, "measured", "cpu", "crowded", [BACKUP], "exact", False]
    assert [victim[key] for key in ("before", "during", "lost_seconds")] == pytest.approx([0, 34, 6.8])
    assert crowded.span(victim) == (80, 100) and (culprit["target"], culprit["culprit"]) == (BACKUP, True)
    [suspect] = found["suspects"]
    assert (suspect["target"], suspect["command"], suspect["victims"]) == (BACKUP, "gzip", [WEB])
    assert [suspect[key] for key in ("score", "before", "during", "correlation")] == pytest.approx([5.508, 0, 27.54, 1])

    first, sparkline, *rest = crowded.text(LANG="C.UTF-8").splitlines()
    assert first.startswith("nginx.service waited 6.8 s for a CPU between ") and first.endswith(
        "00:01:20 and 00:01:40: 81% behind backup.service (gzip), 12% behind its own threads (nginx).")
    assert sparkline.split() == ["00:01:00", "▁" * 20 + "▇" * 20 + "▁" * 20, "00:02:00"]
    assert "correlation" not in "".join(rest) and crowded.text().isascii()


def test_since_and_until_cut_the_episode(crowded):
    at = crowded.write().recording.at
    for arguments, span in [(["--since", at(90)], (90, 100)), (["--since", at(0), "--until", at(85)], (80, 85)),
                            (["--since", at(82), "--window", "4s"], (82, 86)), (["--until", at(95)], (80, 95))]:
        victim = crowded.victims(*arguments)[0]
        assert crowded.span(victim) == span and victim["waited_seconds"] == pytest.approx(0.34 * (span[1] - span[0]))
    for arguments in (["--since", at(9), "--until", at(5)], ["--at", at(5), "--since", at(1)],
                      ["--since", at(1), "--until", at(5), "--window", "1s"]):
        assert "--since" in crowded.pmuctl.run("blame", *arguments, status=2).stderr


def test_a_cgroup_that_is_asked_for_has_the_whole_range(crowded):
    crowded.wait(WEB, 0.001, range(120), holder="/cron", command="sh")
    crowded.use("/idle", 0.01, range(120))
    [whole] = crowded.write().victims("--cgroup", "nginx.service")
    assert crowded.span(whole) == (60, 120) and whole["waited_seconds"] == pytest.approx(6.86)
    assert ("cgroup", "/cron", "sh", 0.06) in behind(whole)
    assert [crowded.span(episode) for episode in whole["episodes"]] == [(80, 100)]
    [idle] = crowded.victims("--cgroup", "/idle")
    assert (idle["waited_seconds"], idle["behind"]) == (0, []) and "did not wait" in idle["headline"]
    assert "nginx.service" in crowded.pmuctl.run("blame", "--cgroup", "ngnix.service", status=2).stderr

    [parent] = crowded.victims("--cgroup", "/system.slice")
    assert behind(parent)[:2] == [("self", WEB, "nginx", 8.816), ("self", BACKUP, "gzip", 5.508)]


@pytest.mark.parametrize("background", [0, 0.2], ids=["alone", "amid chronic waiting"])
def test_each_episode_has_its_own_causes(account, background):
    starts = [20, 55, 90, 125]
    for start in starts:
        account.wait(WEB, 0.5, range(start, start + 10), holder=f"/job{start}", command="job")
    account.wait(WEB, background, range(160), holder="/steady", command="batch")
    victims = account.write(160).victims("--window", "5m")
    assert sorted((account.span(victim), victim["behind"][0]["target"]) for victim in victims) == [
        *([((0, 160), "/steady")] if background else []), *(((start, start + 10), f"/job{start}") for start in starts)]
    assert sum(victim["waited_seconds"] for victim in victims) == pytest.approx(20 + 160 * background)
    [last] = account.victims("--at", account.recording.at(130), "--window", "10s")
    assert last["suspects"][0] == "/job125" and "/job90" not in json.dumps(last)


def test_a_little_waiting_between_brief_incidents_does_not_join_them(account):
    account.wait(WEB, 0.025, range(70, 100, 2), "kernel", command="kworker")
    for start in (75, 85, 95):
        account.wait(WEB, 0.5, [start], holder=f"/job{start}", command="job")
    found = {account.span(victim): victim["suspects"] for victim in account.write().victims() if victim["suspects"]}
    assert found == {(start, start + 1): [f"/job{start}"] for start in (75, 85, 95)}


def test_chronic_waiting_is_a_finding_and_a_little_is_not(account):
    account.wait(WEB, 0.998, range(120), holder=BACKUP, command="gzip")
    account.wait("/wide", 0.3, range(240), "self", command="make")
    account.use("/wide", 16, range(240))
    [victim] = account.write(240).victims("--until", account.recording.at(120))
    assert victim["chronic"] and victim["suspects"] == [BACKUP]
    assert account.victims() == []
    assert account.text().startswith(
        "Nothing stands out: the most that any cgroup waited for a CPU was about 18.0 s (/wide).")


def test_a_service_that_slowed_itself_down(account):
    account.wait(WEB, 2, range(80, 100), "self", command="nginx")
    account.wait(WEB, 0.05, range(80, 100), holder=BACKUP, command="gzip")
    account.use(WEB, 0.05, range(80))
    account.use(WEB, 0.95, range(80, 100))
    [victim] = account.write().victims()
    assert (victim["cause"], victim["suspects"]) == ("self", []) and "backup" not in victim["headline"]
    assert "slowed itself down" in victim["headline"] and "rose from 0.05 to 0.95 CPUs" in victim["headline"]


@pytest.mark.parametrize("small", ["/", "/ssh.service"])
@pytest.mark.parametrize("cause", [{"holder": BACKUP, "command": "gzip"}, {"kind": "quota", "holder": WEB}])
def test_a_victim_is_no_culprit_because_something_small_waits_behind_it(account, small, cause):
    when = range(80, 100)
    account.use(WEB, 0.4, range(120))
    account.wait(WEB, 0.4, when, **cause)
    account.use(small, 0.02, range(120))
    account.wait(small, 0.04, when, holder=WEB, command="nginx")
    assert [(victim["target"], victim["culprit"]) for victim in account.write().victims()] == [
        (WEB, False), (small, False)]


def test_a_small_newcomer_ranks_last_and_is_still_answered(account):
    when = range(80, 100)
    account.wait(BACKUP, 0.2, when, holder=WEB, command="nginx")
    account.use(BACKUP, 0.8, range(120))
    account.wait(WEB, 0.6, when, holder=BACKUP, command="gzip")
    account.use(WEB, 0.2, when)
    assert [(victim["target"], victim["culprit"]) for victim in account.write().victims()] == [
        (BACKUP, False), (WEB, False)]
    assert "100% behind backup.service (gzip)" in account.text()


def test_many_passing_cgroups_are_their_parent_and_lasting_ones_are_not(account):
    for job in range(20):
        account.wait(WEB, 0.4, range(70 + 2 * job, 72 + 2 * job), holder=f"/ci/pod{job}/build", command="cc1",
                     role="new")
    for number in range(3):
        account.wait(WEB, 0.1, range(70, 110), holder=f"/ci/runner{number}", command="agent", role="new")
    [victim] = account.write().victims()
    assert behind(victim) == [("cgroup", "/ci", "cc1", 16),
                              *(("cgroup", f"/ci/runner{n}", "agent", 4) for n in range(3))]


@pytest.mark.parametrize("owner, words", [("/pod", "the CPU quota of /pod"), ("/pod/app", "its own CPU quota"),
                                          (None, "a CPU quota")])
def test_whose_quota_it_was(account, owner, words):
    account.wait("/pod/app", 0.7, range(80, 100), "quota")
    account.give(owner or "/other", "cpu.throttled_own", 0.7, range(80, 100))
    [victim] = account.write().victims()
    assert behind(victim) == [("quota", owner, None, 14)]
    assert (victim["cause"], victim.get("quota")) == ("throttled", owner)
    assert f"held back by {words}" in victim["headline"]


def test_a_long_wait_is_dated_by_its_pressure_and_shows_before_it_ends(account):
    account.give(WEB, "psi.cpu.some", 1, range(80, 100))
    account.wait(WEB, 20, [99], holder=BACKUP, command="gzip")
    [victim] = account.write().victims()
    assert account.span(victim) == (80, 100) and victim["waited_seconds"] == 20
    for asked in ([], ["--cgroup", WEB]):
        first = account.text("--until", account.recording.at(95), *asked).splitlines()[0]
        assert first.startswith(("nginx.service waited", "nginx.service had been waiting"))


def test_a_long_range_has_the_waits_of_its_first_seconds(account, start_daemon):
    account.wait(WEB, 0.8, range(70, 120), holder=BACKUP, command="gzip")
    at = account.write(240).recording.at
    daemon = start_daemon(db=account.folder / "db", config="[store]\nkeep-full = 1y\n")
    for since in (75, 100):
        [episode] = daemon.call("Waits", select={"since": at(since), "until": at(4 * 3600)})["parameters"]["episodes"]
        assert behind(episode) == [("cgroup", BACKUP, "gzip", pytest.approx(0.8 * (120 - since)))]


def test_short_lived_cgroups_are_no_culprit_of_their_own_wait(account):
    account.wait("/ci/jobs", 0.8, range(80, 100), holder=BACKUP, command="gzip")
    account.wait("/ci/jobs", 0.15, range(80, 100), holder="/ci/jobs", command="cc", role="below")
    [victim] = account.write().victims()
    assert not victim["culprit"] and victim["suspects"][0] == BACKUP
    assert behind(account.victims("--cgroup", "/ci")[0])[1] == ("self", "/ci/jobs", "cc", 3)


def test_one_cgroups_many_episodes_leave_room_for_others(account):
    account.wait("/big", 1.2, range(0, 840, 4), "self", command="db")
    account.use("/big", 30, range(850))
    account.wait(WEB, 0.5, [845], holder=BACKUP, command="gzip")
    assert [victim["target"] for victim in account.write(850).victims("--window", "30m")] == [WEB]


def test_a_stretch_without_the_account_is_correlated(build, new_folder):
    pressure = column("psi.cpu.some", "pressure", unit="us", scope="system")
    recording = Recording([pressure])
    for measured in (True, False, True):
        recording.restart([pressure, *[column("cpu.wait", "cgroup_file", scope="cgroup", unit="us")] * measured])
        _, web = recording.add("cgroup", "/"), recording.add("cgroup", "/web")
        for second in range(60):
            recording.tick({web: {"psi.cpu.some": 700_000}} if not measured and 20 <= second < 50 else {})
    [victim] = recording.write(build, new_folder() / "db").json("blame", "--window", "3m")["victims"]
    assert (victim["method"], victim["lost_seconds"]) == ("correlated", pytest.approx(21))


def test_no_pid_is_named_that_ran_only_at_another_time(build, new_folder):
    recording = Recording([column(name, "cgroup_file", scope="cgroup", unit="us") for name in (
        "cpu.own", "cpu.wait", "cpu.wait_neighbours")] + [column("memory.rss", "value", scope="process", gauge=True)])
    waiting = [recording.add("cgroup", "/web"), recording.add("wait", "/web\n")]
    holder = recording.add("wait", "/web\ncgroup\nlasting\n/backup\ngzip")
    recording.add("cgroup", "/backup")
    guilty, later = (recording.add("process", f"/backup:gzip:{pid}", ["cpu.own"], key=pid) for pid in (4121, 9000))
    recording.tick({guilty: {"cpu.own": SECOND // 2}, holder: {"cpu.wait": 500_000},
                    **dict.fromkeys(waiting, {"cpu.wait": 500_000, "cpu.wait_neighbours": 500_000})})
    recording.tick(length_ns=800 * SECOND)
    recording.tick({later: {"cpu.own": SECOND // 50}})
    pmuctl = recording.write(build, new_folder() / "db")
    [whole] = pmuctl.json("blame", "--cgroup", "/web", "--window", "15m")["victims"]
    assert whole["behind"][0]["pid"] == 4121


def test_rollups_have_the_account(crowded):
    victim = crowded.write(600, only_rollups=True).victims("--window", "10m")[0]
    assert behind(victim)[0] == ("cgroup", BACKUP, "gzip", 5.508) and crowded.span(victim) == (60, 120)


def test_an_interval_that_lost_counts_is_not_called_exact(crowded):
    crowded.give(WEB, "cpu.wait", Sample(340_000, "partial"), [90])
    [victim] = crowded.write().victims("--cgroup", WEB)
    assert victim["quality"] == "partial" and "not measured" in victim["headline"]


def test_names_stay_text_and_two_of_one_label_are_told_apart(account):
    account.labels = {"/shop/app": "app", "/batch/app": "app"}
    command = "\x1b[2J:\n<b>%s"
    account.wait("/shop/app", 0.5, range(80, 100), holder="/batch/app", command=command)
    assert behind(account.write().victims()[0]) == [("cgroup", "/batch/app", command, 10)]
    text = account.text()
    assert text.startswith("/shop/app waited") and "behind /batch/app" in text and text.replace("\n", "").isprintable()


def test_the_account_is_in_no_list_of_targets(crowded):
    listed = crowded.write().pmuctl.run("sql", "SELECT DISTINCT scope FROM targets").stdout.split()
    assert "cgroup" in listed and "wait" not in listed
    assert {row["target"] for row in crowded.pmuctl.rows("--step", "all")} == {"/", "/system.slice", WEB, BACKUP}


def test_the_report_has_no_label_that_another_cgroup_shares(crowded, export_html, browser):
    crowded.labels["/other.slice/backup.service"] = "backup.service"
    crowded.use("/other.slice/backup.service", 0.9, range(120))
    browser.open(export_html(crowded.write().pmuctl))
    summary, = browser.texts(".findings")
    assert f"81% behind {BACKUP} (gzip)" in summary and "/other.slice/backup.service used the most" in summary


def test_the_report_and_top_give_the_same_answer(crowded, export_html, browser, top):
    answer = "81% behind backup.service (gzip), 12% behind its own threads (nginx)."
    browser.open(export_html(crowded.write().pmuctl))
    summary = browser.evaluate("document.body.innerText")
    assert answer in summary and "correlation, not proof" not in summary

    screen = top(crowded.pmuctl, "--at", crowded.recording.at(95), columns=160)
    screen.shows("WAITED")
    screen.press("t", "/", "nginx", "Enter").shows(r"nginx.service .* 34\.0%", without="backup")
    screen.press("w").shows("nginx.service waited 3.4 s", re.escape(answer))
