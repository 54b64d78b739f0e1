/* Generates a history of one frame a second up to now, as the standing session "generated". It goes through the real
 * writer, on a clock that races. Prints the number of non-zero values.
 *
 * usage: history STORE HOURS software|cycles|processes|waits [CGROUPS_A_DAY]
 *
 * With `software`, busy cgroups count what they do in a real recording. With `cycles`, each has six counts of about a
 * billion that differ from second to second by up to a tenth, all at random. `processes` is `software` with the
 * commands and processes that history_tasks.h describes, and `waits` with the account of history_waits.h.
 *
 * Without CGROUPS_A_DAY, it is the standard fleet: /fleet/0 to /fleet/499, of which the first 20 are busy. With it, it
 * is a host with churn: /fleet/0 to /fleet/49, of which 20 are busy, and that many busy cgroups a day that live for
 * 20 s. Those have Kubernetes' paths of 95 bytes, under /kubepods.slice. The churning week, and ten times its churn:
 *
 *     history churn.db 168 software 40000
 *     history churn10.db 168 software 400000 */
#include <inttypes.h>

#include "collect/builder.h"
#include "lib/log.h"
#include "lib/nearest.h"
#include "lib/number.h"
#include "lib/text.h"
#include "store/health.h"
#include "tests/bench/history_tasks.h"
#include "tests/bench/history_waits.h"
#include "tests/tools/made_time.h"

#define CGROUPS 500
#define CGROUPS_BESIDE_CHURN 50
#define BUSY 20
#define POD_LIFE_S 20
#define SECONDS_A_DAY 86400

typedef struct {
    const char *name, *unit;
    double mean, noise; /* A second's count is within `noise` times the mean of it. */
    bool as_previous;
} Event;

static const Event software[] = {
    {"cpu-clock", "ns", 4e6, 0.3, false},
    {"context-switches", "", 50, 0.04, false},
    {"cpu-migrations", "", 2, 1, false},
    {"page-faults", "", 800, 0.15, false},
    {"minor-faults", "", 0, 0, true},
    {"major-faults", "", 0, 0, false},
    {"psi.cpu.some", "us", 3000, 0.8, false},
    {"psi.cpu.full", "us", 0, 0, true},
    {"psi.memory.some", "us", 0, 0, false},
    {"psi.memory.full", "us", 0, 0, false},
    {"psi.io.some", "us", 0, 0, false},
    {"psi.io.full", "us", 0, 0, false},
    {0},
};

static const Event cycles[] = {
    {"cycles", "", 2.5e9, 0.1, false},
    {"instructions", "", 3e9, 0.1, false},
    {"ref-cycles", "", 2e9, 0.1, false},
    {"branches", "", 6e8, 0.1, false},
    {"stalled-cycles-frontend", "", 5e8, 0.1, false},
    {"stalled-cycles-backend", "", 1e9, 0.1, false},
    {0},
};

static Layout *make_layout(const Event *events)
{
    Layout *layout = layout_new();
    layout->interval_ns = NS_PER_S;
    layout->boot_id = xstrdup("generated");
    for (const Event *event = events; event->name; event++) {
        ColumnKind kind = text_after(event->name, "psi.") ? COLUMN_PRESSURE
                          : events == cycles              ? COLUMN_CORE
                                                          : COLUMN_SOFTWARE;
        ARRAY_PUSH(layout->columns, (Column){.name = xstrdup(event->name),
                                             .unit = xstrdup(event->unit),
                                             .scale = 1,
                                             .kind = kind,
                                             .scope = kind == COLUMN_PRESSURE ? SCOPE_SYSTEM : SCOPE_CPU});
    }
    return layout;
}

typedef struct {
    uint32_t id;
    int64_t last_second;
} Pod;

typedef struct {
    const Event *events;
    bool has_tasks, has_waits;
    MadeTasks *tasks;
    MadeWaits *waits;
    int64_t pods_a_day;
    Layout *layout;
    FrameBuilder *builder;
    uint64_t random, last_key;
    int64_t pods_started, values; /* Only values that are not zero count. */
    ARRAY(Pod) pods;              /* Those that live, oldest first. */
} Host;

static uint32_t add_cgroup(Host *host, const char *path)
{
    Target *target = target_new(TARGET_CGROUP, path);
    target->key = ++host->last_key;
    for (size_t column = 0; host->events[column].name; column++)
        columns_add(&target->columns, column);
    if (host->has_waits)
        made_waits_declare(host->layout, target);
    return builder_add_target(host->builder, target);
}

static void add_work(Host *host, uint32_t cgroup, double scale)
{
    uint64_t value = 0;
    for (const Event *event = host->events; event->name; event++) {
        double deviation = (double)random_next(&host->random) / 0x1p63 - 1;
        if (!event->as_previous)
            value = event->mean * scale * (1 + event->noise * deviation);
        builder_add_exact(host->builder, cgroup, event - host->events, value);
        host->values += value != 0;
    }
    builder_add_cpus_used(host->builder, cgroup, &(uint64_t){1 + random_below(&host->random, 3)}, 1);
}

static void replace_pods(Host *host, int64_t second)
{
    while (host->pods.count > 0 && host->pods.items[0].last_second < second) {
        builder_end_target(host->builder, host->pods.items[0].id);
        ARRAY_REMOVE_AT(host->pods, host->pods.items);
    }
    for (; host->pods_started * SECONDS_A_DAY < second * host->pods_a_day; host->pods_started++) {
        uint64_t high = random_next(&host->random), low = random_next(&host->random);
        SCOPED(free)
        char *path = xasprintf(
            "/kubepods.slice/kubepods-burstable.slice/kubepods-bur-pod%016" PRIx64 "%016" PRIx64 ".slice", high, low);
        ARRAY_PUSH(host->pods, (Pod){add_cgroup(host, path), second + POD_LIFE_S - 1});
    }
}

/* The higher a busy cgroup's number, the more it does. */
static void add_second(Host *host, int64_t second)
{
    replace_pods(host, second);
    for (int cgroup = 0; cgroup < BUSY; cgroup++)
        add_work(host, cgroup, 1 + cgroup / 100.0);
    ARRAY_FOREACH (pod, host->pods)
        add_work(host, pod->id, 1);
    if (host->tasks)
        host->values += made_tasks_add_second(host->tasks, second);
    if (host->waits)
        host->values += made_waits_add_second(host->waits, second);
}

static int generate(const char *path, int64_t seconds, Host *host, Error *error)
{
    int64_t start_ns = (time(NULL) - seconds) * NS_PER_S;
    time_set(start_ns, 0);
    SCOPED(store_close) Store *store = NULL;
    int r = store_open(path, STORE_SERVICE, RETENTION_DEFAULT, &store, error);
    if (r < 0)
        return r;
    SCOPED(session_record_done)
    SessionRecord session = {.name = xstrdup("generated"),
                             .standing = true,
                             .started_ns = start_ns,
                             .details = json_pack("{s{sb} sI s[]}", "spec", "all_cgroups", true, "interval_ns",
                                                  (json_int_t)NS_PER_S, "notes")};
    store_save_session(store, &session);
    SCOPED(layout_unref) Layout *layout = make_layout(host->events);
    if (host->has_tasks)
        made_tasks_add_columns(layout);
    if (host->has_waits)
        made_waits_add_columns(layout);
    host->layout = layout;
    host->builder = builder_new(layout);
    for (int number = 0; number < (host->pods_a_day > 0 ? CGROUPS_BESIDE_CHURN : CGROUPS); number++) {
        SCOPED(free) char *name = xasprintf("/fleet/%d", number);
        add_cgroup(host, name);
    }
    if (host->has_tasks)
        host->tasks = made_tasks_new(host->builder, layout, start_ns, seconds);
    if (host->has_waits)
        host->waits = made_waits_new(host->builder, layout, BUSY);

    for (int64_t second = 1; r == 0 && second <= seconds; second++) {
        add_second(host, second);
        SCOPED(frame_unref) Frame *frame = builder_finish(host->builder);
        frame->monotonic_ns = second * NS_PER_S + random_below(&host->random, 200 * NS_PER_US);
        frame->length_ns = frame->monotonic_ns - clock_ns(CLOCK_MONOTONIC);
        frame->wall_ns = start_ns + frame->monotonic_ns + random_below(&host->random, 100);
        time_pass(frame->length_ns);
        store_add_frame(store, session.id, frame);
        if (second % 120 == 0)
            r = store_sync_whole(store, session.id, /* dropped_before */ 0, error);
        store_wait_for_room(store);
    }
    made_tasks_free(host->tasks);
    made_waits_free(host->waits);
    builder_free(host->builder);
    free(host->pods.items);
    session.state = SESSION_STOPPED;
    session.ended_ns = clock_ns(CLOCK_REALTIME);
    store_save_session(store, &session);
    printf("%" PRId64 "\n", host->values);
    return r ?: store_settle(store, error);
}

static int run(int argc, char **argv, Error *error)
{
    static const char *const kinds[] = {"software", "cycles", "processes", "waits", NULL};
    if (argc < 4 || argc > 5 || nearest_choose(argv[3], kinds, "history", error) < 0)
        return error_set(error, ERROR_USAGE,
                         "usage: history STORE HOURS software|cycles|processes|waits [CGROUPS_A_DAY]");
    Host host = {.events = text_equal(argv[3], "cycles") ? cycles : software, .random = 1, .last_key = 999};
    host.has_tasks = text_equal(argv[3], "processes");
    host.has_waits = text_equal(argv[3], "waits");
    int64_t hours;
    int r = number_parse(argv[2], 1, 24 * 400, &hours, error);
    if (r == 0 && argc == 5)
        r = number_parse(argv[4], 1, 10000000, &host.pods_a_day, error);
    return r < 0 ? r : generate(argv[1], hours * 3600, &host, error);
}

int main(int argc, char **argv)
{
    Error error;
    if (run(argc, argv, &error) == 0)
        return 0;
    log_error("%s", error.message);
    return 1;
}
