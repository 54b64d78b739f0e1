"""blame, the report, top and exports on a host where thousands of cgroups live for seconds. `make bench` has the
memory that they take for a week of that.

A brief culprit must be found among them, and a report or top must say what it leaves out."""

import json
import re

import pytest
from pytest import approx

from support.recording import SECOND, Recording, column, metric
from support.report import data_of, names

SECONDS, JOBS_A_SECOND, JOB_SECONDS = 300, 10, 2
JOBS = SECONDS * JOBS_A_SECOND
INCIDENT = range(270, 282)
COLUMNS = [column("cpu-clock", unit="ns"), column("psi.cpu.some", "pressure", unit="us", scope="system"),
           column("cpu.own", "cgroup_file", unit="ns", scope="cgroup")]
METRICS = [metric("cpus_busy", r"cpu\-clock / 1e9 / duration_time")]


def during(before, raised):
    return lambda second: raised if second in INCIDENT else before


def at(value, second):
    return value(second) if callable(value) else value


class Host:
    """Jobs start under /ci every second. A cgroup's use is in CPUs, and its stall a share of the time."""

    def __init__(self, job_use=0.01, job_cpu=0, parents=True):
        self.cgroups = {}
        self.parents = parents
        for job in range(JOBS):
            born = job // JOBS_A_SECOND
            self.add(f"/ci/job{job}", range(born, born + JOB_SECONDS), use=job_use, cpu=job_cpu)

    def add(self, path, life=range(SECONDS), use=0, stall=0, cpu=0):
        self.cgroups[path] = (life, use, stall, cpu)

    def write(self, build, db):
        self.recording = recording = Recording(COLUMNS, METRICS)
        parents = [recording.add("cgroup", path) for path in ("/", "/ci") if self.parents]
        by_second = [[] for _ in range(SECONDS + JOB_SECONDS)]
        for path, (life, *rest) in self.cgroups.items():
            target = recording.add("cgroup", path)
            for second in life:
                by_second[second].append((target, path, *rest))
        self.cpu_ns = 0
        for second in range(SECONDS):
            values, ran_on, in_ci = {}, {}, 0
            for target, path, use, stall, cpu in by_second[second]:
                used = round(at(use, second) * SECOND)
                values[target] = {"cpu-clock": used, "cpu.own": used, "psi.cpu.some": round(at(stall, second) * 1e6)}
                ran_on[target] = [cpu]
                in_ci += used * path.startswith("/ci/")
            in_all = sum(value["cpu-clock"] for value in values.values())
            self.cpu_ns += in_all
            values |= {parent: {"cpu-clock": used} for parent, used in zip(parents, (in_all, in_ci))}
            recording.roster = set(values)
            recording.tick(values, ran_on=ran_on)
        return recording.write(build, db)


@pytest.fixture
def blame(build, tmp_path):
    def run(host):
        result = host.write(build, tmp_path / "db").run("blame", "--json")
        found = json.loads(result.stdout)
        return *([entry["target"] for entry in found[key]] for key in ("victims", "suspects")), found, result.stderr
    return run


def with_culprit(**options):
    host = Host(**options)
    host.add("/web", use=0.3, stall=during(0.01, 0.4))
    host.add("/ci/culprit", INCIDENT, use=0.6)
    return host


@pytest.mark.parametrize("parents", [True, False])
def test_a_brief_culprit_is_found_among_small_jobs(blame, parents):
    victims, suspects, found, notes = blame(with_culprit(parents=parents))
    assert (victims, suspects) == (["/web"], ["/ci/culprit"])
    assert [found["suspects"][0][key] for key in ("before", "during", "gone")] == [0, approx(0.6), True]
    assert "lesser" not in notes


def test_a_brief_culprit_is_found_among_larger_jobs_on_another_cpu(blame):
    host = with_culprit(job_use=1, job_cpu=2)
    for number in range(600):
        host.add(f"/ci/burst{number}", INCIDENT, use=1, cpu=2)
    victims, suspects, _, notes = blame(host)
    assert (victims, suspects) == (["/web"], ["/ci/culprit"]) and "lesser" not in notes


@pytest.mark.parametrize("parents, name", [(True, "/ci"), (False, "(other)")])
def test_many_small_jobs_are_a_suspect_together(blame, parents, name):
    host = Host(job_use=during(0.002, 0.03), parents=parents)
    host.add("/web", use=0.3, stall=during(0.01, 0.4))
    victims, suspects, found, _ = blame(host)
    assert (victims, suspects) == (["/web"], [name])
    assert [found["suspects"][0][key] for key in ("cgroups", "before", "during")] == approx([JOBS, 0.04, 0.6], rel=0.01)


def test_small_jobs_on_another_cpu_are_no_suspect_together(blame):
    host = Host(job_use=during(0.002, 0.03), job_cpu=2)
    host.add("/ci/stray", INCIDENT, use=0.01)
    host.add("/web", use=0.3, stall=during(0.01, 0.4))
    assert blame(host)[:2] == (["/web"], [])


@pytest.mark.parametrize("life", [range(262, 285), [10, 20, 30, 269, 270, 271]], ids=["brief", "recurring"])
def test_a_short_lived_victim_is_found(blame, life):
    host = Host()
    host.add("/ci/victim", life, use=0.01, stall=during(0.01, 0.4))
    host.add("/hog", use=lambda second: 0.7 * (second in INCIDENT and second in life))
    victims, suspects, found, _ = blame(host)
    assert (victims, suspects) == (["/ci/victim"], ["/hog"]) and found["victims"][0]["before"] == approx(1)


def test_a_note_says_when_there_are_more_suspects_than_room(blame):
    host = with_culprit()
    for number in range(600):
        host.add(f"/ci/burst{number}", INCIDENT, use=0.06)
    victims, suspects, _, notes = blame(host)
    assert (victims, suspects) == (["/web"], ["/ci"]) and "101 lesser suspects" in notes


@pytest.fixture(scope="module", params=[True, False], ids=["with parents", "without"])
def busy(request, build, tmp_path_factory):
    """Each job keeps more CPUs busy than /web, which uses far more CPU time."""
    host = with_culprit(job_use=0.5, job_cpu=2, parents=request.param)
    return host, host.write(build, tmp_path_factory.mktemp("churn") / "db")


@pytest.mark.parametrize("selection, rows", [((), 2000), (("--top", 3), 3), (("--cgroup", "/ci/*", "--top", 3), 3)])
def test_the_reports_table_and_its_row_for_the_rest_add_up(export_html, busy, selection, rows):
    host, pmuctl = busy
    data = data_of(export_html(pmuctl, *selection))
    table = data["table"]
    own, = (entry["values"] for entry in table["columns"] if entry["name"] == "cpu.own")
    whole_ns = host.cpu_ns - 0.3 * SECONDS * SECOND * ("--cgroup" in selection)
    assert len(own) == rows and sum(own) + table["other"]["cpu-clock"]["number"] == approx(whole_ns, rel=1e-3)
    assert [entry["target"] for entry in data["blame"]["suspects"]] == ["/ci/culprit"]


def test_the_page_shows_the_rest_and_gives_lines_by_cpu_time(browser, export_html, build, tmp_path):
    host = Host(job_use=0.5, parents=False)
    host.add("/steady", use=0.1)
    page = export_html(host.write(build, tmp_path / "db"))
    assert names(data_of(page)["lines"])[0] == "/steady"
    browser.open(page)
    assert "The first 2000; the rest is the row (other)." in browser.texts("#table h2")[0]
    # The ten last jobs have one second each, and 991 others two.
    assert browser.texts("#table tfoot tr > *")[:3] == ["(other)", "16m36s", f"{(5 + 991) / SECONDS:.2f}"]


def test_top_keeps_the_busiest_of_each_step_and_says_so(top, build, tmp_path):
    recording = Recording(COLUMNS, METRICS)
    for second in range(60):
        recording.roster = set()
        jobs = [recording.add("cgroup", f"/job{second}-{number}") for number in range(600)]
        recording.tick({job: {"cpu-clock": (number + 1) * 10**6} for number, job in enumerate(jobs)})
    screen = top(recording.write(build, tmp_path / "db"))
    screen.shows("only the 500 busiest", r"/job59-599 +0\.600", "1 of 500")
    screen.press("Left").shows(r"/job58-599 +0\.600", "1 of 500")
    screen.press(*"+++++").shows("step 1d", "only the 5000 busiest", r"/job0-599 +0\.600")


def test_a_trace_has_one_process_for_each_cgroup(build, tmp_path):
    recording = Recording([column("faults")])
    web = recording.add("cgroup", "/web")
    for second in range(4):
        recording.roster = {web}
        for number in range(34_000):
            recording.add("cgroup", f"/{second}-{number}")
        recording.tick()
    trace = recording.write(build, tmp_path / "db").run("export", "trace").stdout
    processes = re.findall(r'"pid":(\d+),.*"pmud: cgroup (\S+)"', trace)
    assert len(processes) == len(dict(processes)) == len({name for _, name in processes}) == 4 * 34_000 + 1
