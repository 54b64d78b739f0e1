/* The method that says what this machine can measure, and why not. */

#include "api/call.h"
#include "collect/cgroup/io_stat.h"
#include "events/doctor_checks.h"
#include "events/holders.h"
#include "host/cgroup.h"
#include "host/pressure.h"
#include "host/sysroot.h"
#include "lib/file.h"
#include "model/values.h"
#include "profile/doctor_checks.h"
#include "watch/hook.h"

static void check_holders(json_t *checks, const json_t *holders, bool complete)
{
    SCOPED(strings_done) Strings names = {0};
    size_t i;
    const json_t *holder;
    json_array_foreach (holders, i, holder)
        strings_add_unique(&names, "%s (pid %lld, %lld events)", json_get_string(holder, "command"),
                           json_get_integer(holder, "pid"), json_get_integer(holder, "events"));
    SCOPED(free) char *list = strings_join(&names, ", ");
    const char *among = complete ? "" : ", of the processes that could be seen";
    if (names.count == 0)
        check_add(checks, "holders", CHECK_OK, "no other program has perf events open%s", among);
    else
        check_add(checks, "holders", CHECK_LIMITED,
                  "perf events are open in %.1500s%s; stop them if hardware counts come out scaled or unknown", list,
                  among);
}

static void check_cgroup_files(json_t *checks, const CgroupMount *mount)
{
    static const char *const controllers[][2] = {[CONTROLLER_CPU] = {"cpu", "cpu.throttled"},
                                                 [CONTROLLER_MEMORY] = {"memory", "memory.current"},
                                                 [CONTROLLER_IO] = {"io", "io.read, io.write"}};
    SCOPED(free) char *text = NULL;
    SCOPED(strings_done) Strings enabled = {0};
    SCOPED(strings_done) Strings lacking = {0};
    if (file_read(mount->v2_root, "cgroup.controllers", &text) == 0)
        strings_split(&enabled, text, " ");
    for (Controller i = CONTROLLER_CPU; i < CONTROLLER_COUNT; i++)
        if (mount->v2_root < 0 || (mount->v1_roots[i] < 0 && !strings_contain(&enabled, controllers[i][0])))
            strings_add(&lacking, controllers[i][1]);
    SCOPED(free) char *list = strings_join(&lacking, ", ");
    bool io_is_unmeasured = mount->v1_roots[CONTROLLER_IO] >= 0 && !io_v1_is_measured(mount->v1_roots[CONTROLLER_IO]);
    if (mount->v2_root >= 0 && io_is_unmeasured)
        check_add(checks, "cgroup-files", CHECK_LIMITED,
                  "cgroups have no %s%sio.read, io.write: the v1 blkio controller counts only on disks that have a "
                  "throttling rule; boot with systemd.unified_cgroup_hierarchy=1",
                  list, lacking.count > 0 ? ", " : "");
    else if (lacking.count == 0)
        check_add(checks, "cgroup-files", CHECK_OK, "throttling, memory and I/O of cgroups");
    else
        check_add(checks, "cgroup-files",
                  lacking.count == CONTROLLER_COUNT - CONTROLLER_CPU ? CHECK_MISSING : CHECK_LIMITED,
                  "cgroup v2 lacks the controllers for %s; boot with systemd.unified_cgroup_hierarchy=1", list);
}

static void check_cgroups(json_t *checks)
{
    SCOPED(cgroup_mount_done) CgroupMount mount = CGROUP_MOUNT_NONE;
    Error error;
    if (cgroup_mount_open(&mount, &error) < 0) {
        check_add(checks, "cgroups", CHECK_MISSING, "%s", error.message);
        return;
    }
    check_add(checks, "cgroups", CHECK_OK, "%s at %s", mount.unified ? "v2" : "the v1 perf_event controller",
              mount.point);
    check_cgroup_files(checks, &mount);
}

static void check_pressure(json_t *checks)
{
    const char *why = pressure_why_absent();
    if (why)
        check_add(checks, "psi", CHECK_MISSING, "%s", why);
    else
        check_add(checks, "psi", CHECK_OK, "pressure on CPU, memory and I/O");
}

static void check_bpf(json_t *checks)
{
    Error error;
    if (hook_probe(&error) < 0)
        check_add(checks, "bpf", CHECK_MISSING,
                  "cgroups each have their own perf events, which costs more: %s; for hundreds of cgroups, run pmud as "
                  "root on a kernel with BTF and cgroup v2",
                  error.message);
    else
        check_add(checks, "bpf", CHECK_OK, "cgroups share one set of counters");
}

/* Opening for writing changes nothing, and shows what mode bits do not: a read-only mount. */
static void check_tunable(json_t *checks, const char *name, const char *path, const char *state, const char *cost)
{
    SCOPED(free) char *real = sysroot_path("%s", path);
    SCOPED(close) int fd = open(real, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        check_add(checks, name, CHECK_OK, "%s", state);
    else
        check_add(checks, name, CHECK_LIMITED,
                  "%s, and pmud cannot change it (%m), so %s; run pmud as root with %s writable", state, cost, path);
}

static void check_tunables(json_t *checks, const PmuList *pmus)
{
    static const char watchdog[] = "/proc/sys/kernel/nmi_watchdog";
    int64_t on = sysroot_read_number(-1, watchdog);
    if (on > 0)
        check_tunable(checks, "nmi-watchdog", watchdog, "on", "it keeps any counter that it holds");
    else
        check_add(checks, "nmi-watchdog", CHECK_OK, "%s", on == 0 ? "off" : "this kernel has none");
    ARRAY_FOREACH (pmu, *pmus) {
        if (pmu->kind != PMU_CORE)
            continue;
        SCOPED(free) char *path = xasprintf(PMU_DIRECTORY "/%s/perf_event_mux_interval_ms", pmu->name);
        int64_t interval = sysroot_read_number(0, "%s", path);
        SCOPED(free) char *state = xasprintf("%lld ms on %s", (long long)interval, pmu->name);
        if (interval > 0)
            check_tunable(checks, "mux-interval", path, state, "multiplexing keeps that pace");
    }
}

static int doctor(Call *call, Error *error)
{
    SCOPED(host_free) Host *host = NULL;
    int r = host_read(call->daemon->cpuid, &host, error);
    if (r < 0)
        return r;

    bool complete;
    json_t *checks = json_array(), *pmus = json_array(), *holders = holders_find(call->caller.uid, &complete);
    doctor_check_events(call->daemon->events, host, checks, pmus);
    check_holders(checks, holders, complete);
    check_tunables(checks, &host->pmus);
    check_pressure(checks);
    check_cgroups(checks);
    check_bpf(checks);
    doctor_check_profiles(call->daemon->events, host, checks);
    return call_reply(call, json_pack("{so so so so}", "machine", host_describe(host), "checks", checks, "pmus", pmus,
                                      "holders", holders));
}

static const Method method_doctor = {.name = "io.pmud.Doctor", .effort = EFFORT_REPORT, .run = doctor};
REGISTER_METHOD(method_doctor);
