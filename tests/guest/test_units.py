"""The shipped units under a real systemd."""

import re

import pytest

from guest.service import finish
from support.daemon import total

SOCKET = "/run/pmud/pmud.sock"
PAGES = 10_000


def as_user(name):
    return f"setpriv --reuid {name} --regid {name} --init-groups"


def running_sessions(service):
    return {session["name"] for session in service.report("list") if session["state"] == "running"}


def test_units_are_valid_and_confined(arm):
    """The guest has no man."""
    verdict = arm.guest.attempt("systemd-analyze verify --man=no pmud.service pmud.socket")
    assert (verdict.status, [line for line in verdict.errors.splitlines() if "pmud" in line]) == (0, [])
    exposure = re.search(r"exposure level for pmud.service: ([\d.]+)", arm.guest.run("systemd-analyze security pmud"))
    assert float(exposure[1]) <= 4.0


def test_first_call_after_a_stop_starts_the_daemon(arm):
    arm.guest.run("systemctl stop pmud.service")
    assert (arm.show("ActiveState"), arm.show("Result")) == ("inactive", "success")
    assert arm.guest.run(f"stat -c '%U %G %a' {SOCKET}") == "root pmud 660"
    arm.pmuctl("list")
    assert arm.show("ActiveState") == "active"


def test_sandbox_is_in_force(arm):
    pid = arm.show("MainPID")
    assert arm.guest.run(f"grep -E '^(NoNewPrivs|Seccomp):' /proc/{pid}/status").split()[1::2] == ["1", "2"]
    paths = "/etc /usr/local /var/lib /var/lib/pmud /run/pmud /proc/sys/kernel/watchdog /proc/sys/kernel/nmi_watchdog"
    writable = arm.guest.run(f"for path in {paths}; do if [ -w /proc/{pid}/root$path ]; then echo $path; fi; done")
    assert writable.split() == ["/var/lib/pmud", "/run/pmud", "/proc/sys/kernel/nmi_watchdog"]
    assert arm.guest.run("stat -c %a /var/lib/pmud/pmud.db") == "600"


@pytest.mark.parametrize("machine", ["arm", "exact", "x86"])
def test_counts_a_service_by_unit_name(machine, request):
    service = request.getfixturevalue(machine)
    pid = service.start_stopped_load("web", f"exercise touch {PAGES}", "--uid stranger")
    if machine == "x86":
        # systemd leaves cgroup v1's perf_event controller alone.
        service.guest.run(f"cd /sys/fs/cgroup/perf_event; mkdir -p load.slice/web.service; "
                          f"echo {pid} >load.slice/web.service/cgroup.procs")
    service.record("web", "--cgroup web.service -e page-faults", during=finish(pid))
    faults = total(service.rows("web"), "page-faults", "/load.slice/web.service")
    assert faults == pytest.approx(PAGES, rel=0.01)


def test_counts_another_users_process(arm):
    pid = arm.start_stopped_load("web", f"exercise touch {PAGES}", "--uid stranger")
    arm.record("web", f"--pid {pid} -e page-faults", during=finish(pid))
    assert total(arm.rows("web"), "page-faults", pid) == pytest.approx(PAGES, rel=0.01)


@pytest.mark.parametrize("machine", ["arm", "exact"])
def test_counts_a_tracepoint(machine, request):
    service = request.getfixturevalue(machine)
    pid = service.start_stopped_load("caller", "exercise call 1234")
    service.record("calls", "--cgroup caller.service -e syscalls:sys_enter_getppid", during=finish(pid))
    assert total(service.rows("calls"), "syscalls:sys_enter_getppid") == 1234


def test_logs_reach_the_journal_with_their_priority(arm):
    arm.record("routine", "-e cycles", during="")
    arm.configure("nonsense")
    arm.hang_up()
    assert any("routine" in line for line in arm.journal("-p info..info"))
    serious, = arm.journal("-p warning")
    assert "pmud.conf" in serious


def test_reload_applies_a_good_file_and_refuses_a_bad_one(arm):
    arm.run_as_shipped()
    pid = arm.show("MainPID")
    assert running_sessions(arm) == {"system"}

    arm.configure("[session faults]\nevents = page-faults")
    arm.guest.run("systemctl reload pmud.service")
    arm.guest.wait_for("pmuctl list | grep -q faults")
    assert running_sessions(arm) == {"faults"}

    arm.configure("nonsense")
    assert arm.guest.attempt("systemctl reload pmud.service").status != 0
    assert running_sessions(arm) == {"faults"}
    assert arm.show("MainPID") == pid


def test_systemd_hears_of_a_session_that_cannot_start(arm):
    status_line = "systemctl show --value -p StatusText pmud.service"
    arm.pmuctl("start --name system -e page-faults")
    arm.pmuctl("stop system")
    arm.run_as_shipped()
    arm.guest.wait_for(f"{status_line} | grep -q 'Problem: session .system. cannot start'")
    assert arm.guest.attempt("pmuctl status").status == 1

    arm.pmuctl("delete system")
    arm.guest.wait_for(f"{status_line} | grep -qx Recording")
    assert running_sessions(arm) == {"system"} and arm.report("status")["problems"] == []


def test_standing_session_resumes_after_a_crash(arm):
    arm.run_as_shipped()
    arm.guest.run("systemctl kill -s KILL pmud.service")
    arm.guest.wait_for("[ $(systemctl show --value -p NRestarts pmud.service) = 1 ]")
    assert running_sessions(arm) == {"system"}


def test_daemon_feeds_systemds_watchdog(smp):
    """Becoming ready counts as a feed too. This guest's daemon is never restarted, so there is seldom a wait."""
    ready = int(smp.show("ActiveEnterTimestampMonotonic"))
    smp.guest.wait_for(f"[ $(systemctl show --value -p WatchdogTimestampMonotonic pmud) -gt {ready + 1_000_000} ]")
    assert smp.show("NRestarts") == "0"


def test_member_of_the_group_is_served(arm):
    member = f"{as_user('member')} pmuctl"
    arm.guest.run(f"{member} start --name mine -e cycles; {member} stop mine")
    assert total(arm.rows("mine"), "cycles") > 0
    assert ",cycles," in arm.guest.run(f"{member} export csv mine")


def test_stranger_is_refused_and_told_of_the_group(arm):
    answer = arm.guest.attempt(f"{as_user('stranger')} pmuctl start --name theirs -e cycles")
    assert answer.status == 1 and "group" in answer.errors
    assert arm.report("list") == []


def test_daemon_refuses_a_stranger_even_if_the_socket_does_not(arm):
    arm.guest.run(f"chmod 666 {SOCKET}")
    answer = arm.guest.attempt(f"{as_user('stranger')} pmuctl start --name theirs -e cycles")
    arm.guest.run(f"chmod 660 {SOCKET}")
    assert answer.status == 1 and "group" in answer.errors
    assert arm.report("list") == []


def test_every_kind_of_answer_works_inside_the_sandbox(arm):
    """What the other tests here leave out: the endpoint, the store's copies, and a member's commands and profiles."""
    arm.configure("[prometheus]\nlisten = 9713\n[session system]\nsystem = yes\nall-cgroups = yes\ninterval = 200ms")
    arm.guest.run("systemctl restart pmud.service; pmuctl live system --count 3")
    page = arm.guest.run("exec 3<>/dev/tcp/127.0.0.1/9713; printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3")
    assert 'pmud_cgroup_events_total{session="system",cgroup="/system.slice/pmud.service"' in page

    arm.pmuctl("backup /tmp/copy.db")
    assert [session["name"] for session in arm.report("--db /tmp/copy.db list")] == ["system"]
    assert arm.report("sql 'SELECT count(*) AS n FROM samples'")[0]["n"] > 0
    assert arm.report("blame system").keys() >= {"victims", "suspects"}
    assert arm.report("status")["store"]["problem"] is None

    member = f"{as_user('member')} pmuctl"
    arm.guest.run(f"{member} run --name counted -e cycles -- true; {member} record --name sampled -- sh -c "
                  "'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done'")
    assert total(arm.rows("counted"), "cycles") > 0
    assert "sh;" in arm.guest.run(f"{member} export folded sampled")
    assert arm.journal("-p err") == []
