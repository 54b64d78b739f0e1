/* Generates the history of the standard fleet, one frame a second up to now, as the standing session "generated".
 * It goes through the real writer, on a clock that races. Prints the number of non-zero values.
 *
 * usage: history STORE HOURS software|cycles
 *
 * With `software`, the 20 busy cgroups count what they do in a real recording. With `cycles`, each has six counts
 * of about a billion that differ from second to second by up to a tenth, all at random. */
#include <inttypes.h>

#include "collect/builder.h"
#include "lib/log.h"
#include "lib/number.h"
#include "lib/text.h"
#include "store/store.h"
#include "tests/tools/made_time.h"

#define CGROUPS 500
#define BUSY 20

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

static void add_cgroups(FrameBuilder *builder, const Layout *layout)
{
    for (int number = 0; number < CGROUPS; number++) {
        SCOPED(free) char *name = xasprintf("/fleet/%d", number);
        Target *target = target_new(TARGET_CGROUP, name);
        target->key = 1000 + number;
        for (size_t column = 0; column < layout->columns.count; column++)
            columns_add(&target->columns, column);
        builder_add_target(builder, target);
    }
}

/* The higher a busy cgroup's number, the more it does. Returns how many values are not zero. */
static int add_second(FrameBuilder *builder, const Event *events, uint64_t *random)
{
    int values = 0;
    for (int cgroup = 0; cgroup < BUSY; cgroup++) {
        uint64_t value = 0;
        for (const Event *event = events; event->name; event++) {
            double deviation = (double)random_next(random) / 0x1p63 - 1;
            if (!event->as_previous)
                value = event->mean * (1 + cgroup / 100.0) * (1 + event->noise * deviation);
            builder_add_exact(builder, cgroup, event - events, value);
            values += value != 0;
        }
        builder_add_cpus_used(builder, cgroup, &(uint64_t){1 + random_below(random, 3)}, 1);
    }
    return values;
}

static int generate(const char *path, int64_t seconds, const Event *events, Error *error)
{
    int64_t start_ns = (time(NULL) - seconds) * NS_PER_S, values = 0;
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
    SCOPED(layout_unref) Layout *layout = make_layout(events);
    FrameBuilder *builder = builder_new(layout);
    add_cgroups(builder, layout);

    uint64_t random = 1;
    for (int64_t second = 1; r == 0 && second <= seconds; second++) {
        values += add_second(builder, events, &random);
        SCOPED(frame_unref) Frame *frame = builder_finish(builder);
        frame->monotonic_ns = second * NS_PER_S + random_below(&random, 200 * NS_PER_US);
        frame->length_ns = frame->monotonic_ns - clock_ns(CLOCK_MONOTONIC);
        frame->wall_ns = start_ns + frame->monotonic_ns + random_below(&random, 100);
        time_pass(frame->length_ns);
        store_add_frame(store, session.id, frame);
        if (second % 300 == 0)
            r = store_sync(store, error);
    }
    builder_free(builder);
    session.state = SESSION_STOPPED;
    session.ended_ns = clock_ns(CLOCK_REALTIME);
    store_save_session(store, &session);
    printf("%" PRId64 "\n", values);
    return r ?: store_settle(store, error);
}

int main(int argc, char **argv)
{
    Error error = {.message = "usage: history STORE HOURS software|cycles"};
    int64_t hours;
    const Event *events = argc != 4                         ? NULL
                          : text_equal(argv[3], "software") ? software
                          : text_equal(argv[3], "cycles")   ? cycles
                                                            : NULL;
    if (events && number_parse(argv[2], 1, 24 * 400, &hours, &error) == 0 &&
        generate(argv[1], hours * 3600, events, &error) == 0)
        return 0;
    log_error("%s", error.message);
    return 1;
}
