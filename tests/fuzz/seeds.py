"""Where the fuzzers start from. Each character is one byte, and each fuzz_NAME.c says what its first byte means."""

import json

from support.recording import SECOND, UNKNOWN, Recording, Sample, column, metric

START_S = 1772323200
PID = 5000000  # Of the made-up machines' one process. No real one is so high.

VENDOR_TABLE = [
    {"EventName": "MADE.UP", "EventCode": "0x2A,0x2B", "UMask": "0x01", "MSRIndex": "0x1a6", "MSRValue": "0x10001"},
    {"EventName": "MADE.NARROW", "EventCode": "0xd1", "UMask": "0x08", "CounterMask": "1", "Invert": "1"},
    {"EventName": "UNC_M_MADE", "EventCode": "0x5", "UMask": "0xcf", "Unit": "iMC", "ScaleUnit": "64Bytes"},
    {"MetricName": "tma_made", "MetricExpr": "MADE.UP / cycles", "MetricGroup": "Made;Up", "ScaleUnit": "100%"}]


def recorded_session() -> Recording:
    recording = Recording(
        [column("a", "core"), column("faults"), column("psi.cpu.some", "pressure", unit="us", scope="system"),
         column("memory.current", "cgroup_file", gauge=True, scope="cgroup")],
        [metric("rate", "a / faults / duration_time", sets=["mine"])], start_ns=START_S * SECOND)
    machine = recording.add("machine", "all", ["psi.cpu.some"])
    first, second = recording.add_cpus(["a", "faults"], cores=1, threads=1)
    web, api = recording.add("cgroup", "/web"), recording.add("cgroup", "/web/api", label="api")
    for tick in range(6):
        recording.tick({machine: {"psi.cpu.some": tick}, first: {"a": Sample(90, "scaled", 0.5), "faults": tick},
                        second: {"a": UNKNOWN}, web: {"a": 7, "memory.current": 4096}, api: {"faults": 2**62}},
                       length_ns=25 * SECOND, phase="load" if tick > 3 else None, ran_on={web: [0]})
    recording.mark("deployed")
    return recording


def call(method: str, more: bool = False, **parameters: object) -> str:
    interface = "" if "." in method else "io.pmud."
    return json.dumps({"method": interface + method, "more": more, "parameters": parameters}) + "\0"


def start(**spec: object) -> str:
    return call("Start", name="mine", spec={"interval_ns": 10**7, "events": ["cycles,page-faults"]} | spec)


def query(**select: object) -> str:
    return call("Query", more=True, session="made-up", select=select)


PROFILE = call(
    "AddProfile", frequency_hz=99, frames=[{"kind": "python", "function": "main", "file": "a.py", "line": 1}],
    stacks=[[0], [0, 0]], threads=[{"pid": PID, "tid": PID, "command": "api", "cgroup": "/web"}],
    samples={"stack": [0, 1], "thread": [0, 0], "category": "iw", "weight": [5, 9], "count": [1, 2],
             "monotonic_ns": [1, 2]})

REQUESTS = [
    call("org.varlink.service.GetInfo") + call("org.varlink.service.GetInterfaceDescription", interface="io.pmud"),
    call("List"), call("Status"), call("Doctor"), call("Show", session="made-up"), call("Delete", session="made-up"),
    call("ListEvents", pattern="cycles"), call("Encode", events="cycles:u,MADE.UP"), call("Metrics", pattern="ipc"),
    *(call("Catalog", more=True, view=view) for view in ("sessions", "targets", "events", "marks")),
    call("Backup", more=True), call("Samples", more=True, scopes=["cgroup"], target="/web", minutes=True),
    call("Samples", more=True, scopes=["cpu", "cgroup"], name="a", first_ns=0, minutes=False),
    call("Waits", session="made-up", select={"cgroups": ["/web"]}),
    call("CpusUsed", more=True, session="made-up", select={"step": "1m", "cgroups": ["/web"]}),
    query(), query(by="phase", step="all", metrics=["mine"]), query(by="cpu", summary=True, step="1m", events=["a"]),
    query(by="cgroup", sort="faults", top=1, cgroups=["*"]), query(since=f"@{START_S + 30}", until="deployed"),
    start(metrics=["topdown"], mux_interval_ns=10**6, nmi_watchdog="off") + call("Stop")
    + call("Delete", session="mine"),
    start(cgroups=["/web"], cpus="0-1") + call("AddMark", text="now") + call("SetPhase", label="load") + call("Query"),
    start(top_cgroups=2) + call("Pause") + call("Resume") + call("Pause", for_ns=10**6),
    start(pids=[PID], duration_ns=10**7) + call("Live", more=True, select={"since": "-1m"}),
    start(profile=True, frequency_hz=99, call_graph="fp"),
    start() + PROFILE + call("ReadProfile", more=True, timeline=True) + call("ReadProfile", more=True, phase="-"),
    start(cgroups=["/web"]) + PROFILE + call("ReadProfile", more=True, cgroups=["/w*"], since="-1m"),
    call("StartCommand", command=["true"], exact=True, spec={"events": ["r1,r2,r3,r4,r5,r6,r7,r8,r9,ra"]}),
    " " + start(all_cgroups=True) + call("Stop", session="made-up"),
    call("Live", more=True, scopes=["cpu", "cgroup"],
         spec={"interval_ns": 10**7, "cpus": "0", "all_cgroups": True, "events": ["task-clock"]}),
    call("StartCommand", command=["true"], repeats=2, exact=True, spec={"events": ["cycles"]})
    + call("BeginRun", pid=PID) + call("BeginSidePhase", label="load", pid=PID) + call("EndSidePhase", label="load")
    + call("EndRun", wall_ns=5, user_ns=1, system_ns=1, maxrss_bytes=9) + call("FinishCommand") + call("Query")]

EVENTS = [
    "\0cycles,instructions:u,{branches,branch-misses}:k", "\0cpu/event=0xd1,umask=0x8,name='a,b'/u,cs",
    "\0{slots,topdown-retiring},L1-dcache-load-misses", "\0uncore_imc/cas_count_read/,msr/tsc/,power/energy-pkg/",
    "\0MADE.UP,UNC_M_MADE,cpu/MADE.NARROW,cmask=2/", "\0sched:*,psi.cpu.some,r1a8", "\x08mem:0x1000/8:rw",
    "\x04spr::INST_RETIRED:ANY_P:c=2:u", "\1cpu_atom/cycles/,instructions,cpu_core/r3c/", "\2amd_l3/event=4/,cycles:G",
    "\3armv8_cortex_a55/event=0x11/,cycles/name=a/", "\xfccylces", "\0cycles,cpu-cycles,r3c",
    "\0topdown-be-bound", "\0r1,r2,r3,r4,r5", "\0cpu/event=6,name=cs/", "\0faults:u", "\0uncore_cha/event=1/"]

METRICS = [
    "0a / (b + 1.5e3) * -c % 7 - duration_time", "1min(a, d_ratio(b, 0)) if #smt_on & x < 2 | y > 3 ^ 1 else NaN",
    r"2cpu@event\=0x3c@ / source_count(a\-b) + #num_cpus * has_event(c) + strcmp_cpuid_str(0x410fd0c0)",
    "F[metric a]\nexpression = b / cycles # Why\n  + #smt_on\nunit = %\nsets = x, y\nscope = tasks\ngroup = no\n"
    "[formulas intel]\nb = ipc * c\n[events]\nc = cpu/event=0xd1/\n",
    "F[family mine]\ncpuid = GenuineIntel-6-8F\nlike = intel\n[unsupported mine]\nb = 'no'\n"
    "[metric a]\nexpression = vendor:tma_made if has_event(cycles) else b\noptional = yes\n",
    "F[metric a]\nexpression = r1 + r2 + r3 + r4 + r5 + #num_cores + #core_wide + #system_tsc_freq\n"
    "[metric b]\nexpression = r1 / cycles + #slots if strcmp_cpuid_str(0x410fd0c0) else r6 * #num_packages\n",
    "T" + json.dumps([{"MetricName": "a", "MetricExpr": "tma_made / source_count(UNC_M_MADE)", "ScaleUnit": "1e2%"}])]

VALUES = [
    "t2026-03-01T03:10:00.5+01:00", "tyesterday 02:30", "t-15m", "t@1772334600.25", "d1h30m 1.5ms", "c0-3,8,4095",
    "s1.5GiB", "bcG11ZA==", "psome avg10=0.00 total=12\nfull avg10=0.00 total=3\n", "ucaf\xc3\xa9 \x1b\xf0\x9f\x90\x8d",
    "C[store]\nkeep-full = 1d ; Why\nmax-size = '2GiB'\n[prometheus]\nlisten = [::1]:9713\n[daemon]\nevent-dir = e\n",
    "C[session a]\nsystem = yes\ncpu = 0-3\npid = 1,2\ncgroup = /a\nevents = cycles\ninterval = 1s\nbackend = perf\n"]

# The mutator of fuzz_chunks.c makes its own.
SEEDS = {"requests": REQUESTS, "events": EVENTS, "metrics": METRICS, "chunks": ["\0"], "values": VALUES}
