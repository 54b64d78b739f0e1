"""What `pmuctl doctor` and `events` find out from a real PMU driver, from inside the sandbox.

Other programs' pinned events must survive `doctor`, and `perf stat` must run full time beside the shipped session."""


def core_counters(report):
    return [(pmu["counters"], pmu["free_counters"]) for pmu in report["pmus"] if pmu["kind"] == "core"]


def test_doctor_finds_the_counters_and_who_holds_them(exact):
    report = exact.report("doctor")
    checks = {check["name"]: check for check in report["checks"]}
    assert core_counters(report) == [(6, 6)]
    assert "7 counters" in checks["counters"]["finding"]
    assert checks["hardware"]["finding"].startswith("cycles, instructions")
    assert {checks[name]["status"] for name in ("rights", "tracepoints", "libpfm4", "mux-interval", "psi")} == {"ok"}

    pid = exact.start_stopped_load("holder", "exercise hold 3")
    report = exact.report("doctor")
    assert core_counters(report) == [(6, 4)]  # One of the three is on the cycle counter.
    assert [(holder["pid"], holder["events"]) for holder in report["holders"]] == [(int(pid), 3)]


def test_events_are_listed_as_the_driver_takes_them(exact):
    counting = {event["name"] for event in exact.report("events") if event["supported"]}
    assert counting >= {"cycles", "instructions", "armv8_pmuv3/inst_retired/", "INST_RETIRED", "sched:sched_switch"}
    assert not counting & {"cache-misses", "L1D_CACHE_REFILL"}


def test_a_tasks_pinned_events_survive_doctor(arm):
    """The holder runs all the time on the CPU that whole CPUs' events are probed on."""
    arm.start_load("pinner", "exercise pin 3", "-p CPUAffinity=0")
    pid = arm.show("MainPID", "pinner")
    arm.guest.wait_for(f"test $(ls -l /proc/{pid}/fd | grep -c perf_event) = 3")
    assert core_counters(arm.report("doctor")) == [(6, 6)]
    assert arm.show("MainPID", "pinner") == pid


def test_a_users_perf_stat_runs_full_time_beside_the_shipped_session(exact):
    exact.run_as_shipped()
    exact.pmuctl("live system --count 1")
    for events in ("cycles,instructions,cycles:u,instructions:u", "{cycles,instructions,cycles:u,instructions:u}"):
        lines = exact.guest.run(f"perf stat -x, -e '{events}' -- sh -c 'i=0; while [ $i -lt 2000 ]; do i=$((i + 1)); "
                                "done' 2>&1").splitlines()
        assert [line.split(",")[4] for line in lines] == 4 * ["100.00"]


def test_verify_finds_cycles_and_instructions_right(exact):
    report = exact.report("doctor --verify --duration 100ms")
    right = {check["name"] for check in report["checks"] if check["verdict"] == "right"}
    assert right >= {"cycles", "instructions", "instructions:u", "ipc", "page-faults", "multiplexing",
                     "backends:instructions:u", "backends:cycles:u", "backends-multiplexed"}
    assert report["wrong"] == 0 and not right & {"l1d_mpki", "branch_mpki", "retiring"}
