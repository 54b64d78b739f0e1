"""A profile on an emulated PMU, taken from within the unit's sandbox."""

from guest.service import finish


def test_profiles_another_users_service_on_cycles(arm):
    pid = arm.start_stopped_load("web", "exercise loop 500000000", "--uid stranger -p PrivateTmp=yes")
    arm.record("web", "--profile --cgroup web.service -e task-clock", during=finish(pid))
    assert " samples of cycles " in arm.pmuctl("profile web")
    stacks = [line.rsplit(" ", 1) for line in arm.pmuctl("export folded web").splitlines()]
    in_loop = sum(int(count) for stack, count in stacks if ";main;loop" in stack)
    assert in_loop > 0.8 * sum(int(count) for _, count in stacks)
    assert [note for note in arm.report("show web")["notes"] if "names" in note or "lost" in note] == []
