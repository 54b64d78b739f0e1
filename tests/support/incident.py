"""A made-up session with commands, processes, devices and the machine's vitals."""

from support.recording import SECOND, Recording, column, metric

MIB = 1 << 20
HOSTILE = "<b>\x1b[2J:a/%s"
OF_TASKS = ["cpu-clock", "cpu.own", "memory.rss", "io.write"]


def value(name, unit, scope, **details):
    return column(name, "value", unit=unit, scope=scope, **details)


def record_incident():
    """Twenty seconds. A worker of /shop/web leaks until it is killed in the tenth, and /shop/db:1 has a colon."""
    recording = Recording(
        [column("cpu-clock", unit="ns"), value("cpu.own", "ns", "cgroup"),
         value("memory.rss", "B", "process", gauge=True), value("io.write", "B", "cgroup"),
         value("process.execs", "", "cgroup"), value("cpu.steal", "us", "cpu"), value("cpu.irq", "us", "cpu"),
         value("memory.available", "B", "system", gauge=True), value("swap.used", "B", "system", gauge=True),
         value("oom.kills", "", "system"), value("disk.busy", "us", "disk"),
         value("net.received", "B", "interface"), value("net.sent", "B", "interface")],
        [metric("cpus_busy", r"cpu\-clock / 1e9 / duration_time")])
    machine = recording.add("machine", "all", ["memory.available", "swap.used", "oom.kills"])
    cpus = recording.add_cpus(["cpu-clock", "cpu.steal", "cpu.irq"], sockets=1, threads=1)
    idle_disk, busy_disk = (recording.add("disk", name, ["disk.busy"]) for name in ("nvme0n1", "nvme10n1"))
    lo, card = (recording.add("interface", name, ["net.received", "net.sent"]) for name in ("lo", "enx00e04c680001"))
    keys = {"/shop": 1, "/shop/web": 2, "/shop/db": 3, "/shop/db:1": 4, "/shopping": 5}
    cgroups = {path: recording.add("cgroup", path, ["cpu-clock", "cpu.own"], key=key) for path, key in keys.items()}

    def task(path, name, pid=None, **details):
        if pid is None:
            return recording.add("command", f"{path}:{name}", [*OF_TASKS, "process.execs"], parent=keys[path])
        return recording.add("process", f"{path}:{name}:{pid}", OF_TASKS, parent=keys[path], key=pid,
                             details={"uid": 0, "parent": 1, "executable": f"/bin/{name}"} | details)

    def used(share, **more):
        return dict.fromkeys(["cpu-clock", "cpu.own"], int(share * SECOND)) | more

    worker, steady = task("/shop/web", "worker"), task("/shop/web", "worker", 41, uid=54321)
    leak = task("/shop/web", "worker", 42, signal=9, oom_killed=True, ended_ns=recording.start_ns + 19 * SECOND // 2)
    others = [("/shop/db", "postgres", 0.3), ("/shop/db:1", "replica", 0.2), ("/shop/web", HOSTILE, 0.05),
              ("/shopping", "cart", 0.01)]
    constant = {task(path, name, pid): used(share) for number, (path, name, share) in enumerate(others)
                for pid in (None, 50 + number)}
    for second in range(1, 21):
        leaking = second <= 10
        if second == 11:
            recording.roster.remove(leak)
        web = 0.65 if leaking else 0.15
        recording.tick(constant | {
            machine: {"memory.available": 12800 * MIB, "swap.used": 1536 * MIB, "oom.kills": int(second == 10)},
            **{cpu: {"cpu-clock": SECOND, "cpu.steal": 120_000, "cpu.irq": 110_000} for cpu in cpus},
            idle_disk: {"disk.busy": 1000}, busy_disk: {"disk.busy": 980_000},
            lo: {"net.received": 100 * MIB}, card: {"net.received": 60 * MIB, "net.sent": 60 * MIB},
            cgroups["/shop"]: {"cpu-clock": int((web + 0.5) * SECOND)}, cgroups["/shop/web"]: used(web),
            cgroups["/shop/db"]: used(0.3), cgroups["/shop/db:1"]: used(0.2), cgroups["/shopping"]: used(0.01),
            worker: used(web - 0.05, **{"process.execs": 3}), steady: used(0.1, **{"memory.rss": 5 * MIB}),
            **({leak: used(0.5, **{"memory.rss": 100 * second * MIB})} if leaking else {})})
        if second == 10:
            recording.oom_kill("/shop/web", "worker", 42)
    return recording
