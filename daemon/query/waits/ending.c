#include "query/waits/ending.h"

#include "query/waits/reader.h"

#define ENDING_NS (10 * NS_PER_S)
#define MIN_UNBOOKED_SECONDS 1.5
#define MAX_STILL_WAITING 100

typedef struct {
    double unbooked; /* Seconds of pressure that no wait has followed. */
    char path[];
} StalledCgroup;

typedef struct {
    WaitEnding *ending;
    Map stalled;
} EndingPass;

static bool wants(void *context, WaitTarget *target)
{
    (void)context, (void)target;
    return true;
}

static int take_frame(void *context, const Frame *frame, Error *error)
{
    (void)error;
    EndingPass *pass = context;
    roster_unref(EXCHANGE(pass->ending->roster, roster_ref(frame->roster)));
    int column = layout_find_column(frame->layout, value_infos[VALUE_CPU_WAIT].name);
    pass->ending->measured = true;
    for (size_t i = 0; i < frame->roster->count; i++)
        if (frame->roster->targets[i]->kind == TARGET_CGROUP)
            pass->ending->measured = columns_have(&frame->roster->targets[i]->columns, column);
    return 0;
}

/* Pressure is a mean over CPUs, and so never more than the waits that make it. Its column comes before theirs. */
static void take_sample(void *context, const WaitTarget *target, ValueId value, const Sample *sample)
{
    EndingPass *pass = context;
    const char *path = target->name.victim;
    StalledCgroup *cgroup = map_get_named(&pass->stalled, path);
    if (!cgroup && value == VALUE_PSI_CPU_SOME) {
        cgroup = xcalloc(1, sizeof(*cgroup) + strlen(path) + 1);
        map_put_named(&pass->stalled, strcpy(cgroup->path, path), cgroup);
    }
    if (value == VALUE_PSI_CPU_SOME)
        cgroup->unbooked += sample_seconds(sample, value);
    else if (cgroup && value == VALUE_CPU_WAIT) /* Twice, since the two are not measured alike. */
        cgroup->unbooked = MAX(cgroup->unbooked - 2 * sample_seconds(sample, value), 0);
}

int wait_ending_read(History *history, TimeRange measured, int64_t interval_ns, WaitEnding *ret, Error *error)
{
    static const ValueId values[] = {VALUE_CPU_WAIT, VALUE_PSI_CPU_SOME};
    *ret = (WaitEnding){0};
    EndingPass pass = {.ending = ret};
    int64_t since_ns = measured.until_ns - MAX(ENDING_NS, MIN(interval_ns, NS_PER_DAY));
    WaitReader reader = {.kinds = KIND_BIT(TARGET_CGROUP),
                         .values = values,
                         .value_count = LENGTH_OF(values),
                         .wants = wants,
                         .frame = take_frame,
                         .sample = take_sample,
                         .context = &pass};
    reader.range = (TimeRange){MAX(since_ns, history->range.since_ns), MIN(measured.until_ns, history->range.until_ns)};
    int r = wait_reader_run(&reader, history, error);
    if (r == 0 && !ret->roster) {
        /* Only rollups are left. */
        reader.range.since_ns = measured.until_ns - NS_PER_MINUTE;
        r = wait_reader_run(&reader, history, error);
    }
    MAP_FOREACH (entry, &pass.stalled) {
        SCOPED(free) StalledCgroup *cgroup = entry->value;
        if (cgroup->unbooked >= MIN_UNBOOKED_SECONDS && ret->still_waiting.count < MAX_STILL_WAITING)
            strings_add(&ret->still_waiting, cgroup->path);
    }
    map_done(&pass.stalled);
    for (size_t i = 0; ret->roster && i < ret->roster->count; i++)
        map_put_named(&ret->present, ret->roster->targets[i]->name, ret->roster->targets[i]);
    ret->measured |= !ret->roster;
    return r;
}

void wait_ending_done(WaitEnding *ending)
{
    map_done(&ending->present);
    roster_unref(ending->roster);
    strings_done(&ending->still_waiting);
}
