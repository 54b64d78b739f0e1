"""Queries of a session whose cgroups come and go, in greater numbers than a ranking keeps.

--top must be exact, also for names that come back."""

import collections
import random

import pytest

from support.recording import SECOND, Recording, column, metric
from support.views import scalar, through_python

LENGTH_S, AT_ONCE = 30, 100


class Churn:
    """Each cgroup lives for one interval."""

    def __init__(self, extra_columns=0):
        self.recording = Recording([column("work"), column("tries"), *(column(f"e{n}") for n in range(extra_columns))],
                                   [metric("yield", "work / tries")])
        self.intervals = []

    def live(self, cgroups):
        """Takes (path, work, tries) for each."""
        for first in range(0, len(cgroups), AT_ONCE):
            self.intervals.append(cgroups[first:first + AT_ONCE])
            self.recording.roster.clear()
            self.recording.tick({self.recording.add("cgroup", path, ["work", "tries"]): {"work": work, "tries": tries}
                                 for path, work, tries in self.intervals[-1]}, length_ns=LENGTH_S * SECOND)

    def top(self, count, key=lambda work, tries: work, intervals=slice(None)):
        """(path, work) for each of the highest."""
        work, tries = collections.Counter(), collections.Counter()
        for cgroups in self.intervals[intervals]:
            for path, more_work, more_tries in cgroups:
                work[path] += more_work
                tries[path] += more_tries
        ranked = sorted(work, key=lambda path: (-key(work[path], tries[path]), path))
        return [(path, work[path]) for path in ranked[:count]]


def work_of(rows):
    return [(row["target"], int(row["value"])) for row in rows if row["name"] == "work"]


def pods(numbers, work, tries=lambda number: 1):
    return [(f"/pods/{number}", work(number), tries(number)) for number in numbers]


@pytest.fixture(scope="module")
def returning(build, tmp_path_factory):
    """/cron never ranks high in one life, but does over all three. Some 3,000 other names come back too."""
    chance, churn = random.Random(1), Churn()
    for numbers in (range(12000), range(9000, 21000), [*range(3000), *range(21000, 24000)]):
        churn.live([("/cron", 850, 1), *pods(numbers, lambda number: chance.randrange(1, 1000))][:-1])
    return churn, churn.recording.write(build, tmp_path_factory.mktemp("returning") / "pmud.db")


@pytest.mark.parametrize("names", ["work", "tries,work"])
@pytest.mark.parametrize("top", [1, 10, 3000])
def test_a_name_that_comes_back_ranks_by_its_whole_sum(returning, names, top):
    churn, pmuctl = returning
    assert churn.top(1) == [("/cron", 2550)]
    assert work_of(pmuctl.rows("-e", names, "--sort", "work", "--top", top)) == churn.top(top)


def test_the_top_of_each_step_and_of_a_range(returning):
    churn, pmuctl = returning
    per_step = 100 * 60 // LENGTH_S
    first = -(churn.recording.start_ns // SECOND) % (100 * 60) // LENGTH_S
    edges = sorted({0, *range(first, len(churn.intervals), per_step), len(churn.intervals)})
    expected = [row for since, until in zip(edges, edges[1:]) for row in churn.top(5, intervals=slice(since, until))]
    assert work_of(pmuctl.rows("--step", "100m", "--top", 5)) == expected
    assert work_of(pmuctl.rows("--top", 5, "--until", churn.recording.at(110 * LENGTH_S))) == churn.top(
        5, intervals=slice(110))
    summary = pmuctl.json("query", "--summary", "-e", "work", "--top", 5)
    assert [row["target"] for row in summary] == [path for path, _ in churn.top(5)]


def test_a_ratio_is_ranked_right_when_all_that_led_fall_back(build, tmp_path):
    churn = Churn()
    churn.live(pods(range(10000), lambda number: 100000 - number))
    churn.live(pods(range(2000), lambda number: 1, tries=lambda number: 1000))
    rows = churn.recording.write(build, tmp_path / "pmud.db").rows("-e", "work", "--sort", "yield", "--top", 3)
    assert work_of(rows) == churn.top(3, key=lambda work, tries: work / tries)
    assert rows[0]["target"] == "/pods/2000"


def test_a_formula_that_changes_ranks_the_whole_range_by_its_last_form(build, tmp_path):
    churn = Churn()
    churn.live(pods(range(10000), lambda number: 100000 - number))
    churn.recording.restart([column("work"), column("tries")], [metric("yield", "tries / work")])
    churn.live([("/late", 10**6, 1)])
    rows = churn.recording.write(build, tmp_path / "pmud.db").rows("-e", "work", "--sort", "yield", "--top", 3)
    assert work_of(rows) == churn.top(3, key=lambda work, tries: tries / work)
    assert rows[0]["target"] == "/pods/9999"


def test_top_answers_what_is_too_large_without_it(build, tmp_path):
    churn = Churn(extra_columns=300)
    churn.live(pods(range(6000), lambda number: 1 + number * 7919 % 6000))
    pmuctl = churn.recording.write(build, tmp_path / "pmud.db")
    assert "narrow it with --top" in pmuctl.run("query", "--step", "all", status=None).stderr
    assert work_of(pmuctl.rows("--top", 10)) == churn.top(10)
    assert "narrow it with a smaller --top" in pmuctl.run("query", "--top", 6000, status=None).stderr


def test_a_cgroup_of_another_time_is_no_mistake(returning):
    churn, pmuctl = returning
    early = ("--until", churn.recording.at(10 * LENGTH_S))
    assert work_of(pmuctl.rows("--cgroup", "/pods/5", *early)) == [churn.intervals[0][6][:2]]
    assert pmuctl.rows("--cgroup", "/pods/23000", *early) == []
    assert "did you mean '/cron'" in pmuctl.run("query", "--cgroup", "/corn", *early, status=2).stderr


def test_the_view_of_targets_has_each_name_once_and_joins(returning, build):
    churn, pmuctl = returning
    lives = [cgroup for cgroups in churn.intervals for cgroup in cgroups]
    assert scalar(pmuctl, "SELECT count(*) FROM targets") == len({path for path, _, _ in lives})
    assert scalar(pmuctl, "SELECT count(*) FROM targets WHERE target = '/cron'") == 1
    join = "SELECT sum(value) AS work FROM samples CROSS JOIN targets USING (session, target) WHERE name = 'work'"
    assert scalar(pmuctl, join) == sum(work for _, work, _ in lives)
    assert through_python(build, pmuctl.command[-1], join) == pmuctl.json("sql", join)


@pytest.mark.parametrize("early_leader", [False, True])
def test_the_top_of_a_long_range_whoever_leads_at_its_end(build, tmp_path, start_daemon, early_leader):
    churn = Churn()
    for interval in range(256):
        early = [("/early", 10**6, 7)] if early_leader and interval == 3 else []
        churn.live([*early, *pods(range(30), lambda number: 10 + number, tries=lambda number: 100 - number)])
    churn.recording.write(build, tmp_path / "pmud.db")
    daemon = start_daemon("--log-level", "debug", db=tmp_path / "pmud.db")
    rows = daemon.rows("made-up", "--sort", "work", "--top", 3)
    assert ("the guess had every leader" in daemon.log()) != early_leader
    assert work_of(rows) == churn.top(3)
    leaders = [path for path, _ in churn.top(3)]
    everything = daemon.rows("made-up", "--step", "all", "--sort", "work")
    assert rows == [row for row in everything if row["target"] in leaders]
