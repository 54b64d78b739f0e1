#include "profile/cpu_share.h"

#include <math.h>

#include "events/syntax.h"
#include "lib/ancestor.h"
#include "lib/text.h"
#include "proto/profile_terms.h"

/* Samples reach the store this much later than a running session's intervals, at most. */
#define SAMPLE_DELAY_NS (2 * NS_PER_S)
/* A frame's length is monotonic and its end is wall time, so neighbours do not meet exactly. */
#define SLACK_NS (100 * NS_PER_US)

typedef struct {
    CountedTime *counted;
    const ProfileFilter *filter;
    int64_t settled_ns; /* The samples up to this time are stored. */
    Roster *roster;
    ARRAY(bool) adds; /* For each of its targets: whether it is a part of the total. */
    TargetKind kind;  /* Of those. */
} TimeScan;

static bool is_clock(const Column *column)
{
    return text_after(column->name, "task-clock") || text_after(column->name, "cpu-clock");
}

static bool wants_column(void *context, const Column *column)
{
    (void)context;
    return is_clock(column) || text_equal(column->name, "cpu.busy") || text_equal(column->name, "user-time") ||
           text_equal(column->name, "system-time");
}

static bool has_ancestor_in(const Map *paths, const char *path)
{
    SCOPED(free) char *ancestor = xstrdup(path);
    while (path_go_up(ancestor))
        if (map_get_named(paths, ancestor))
            return true;
    return false;
}

/* CPUs include cgroups, and those include processes, so only the widest kind adds up. */
static void choose_targets(TimeScan *scan, Roster *roster)
{
    roster_unref(EXCHANGE(scan->roster, roster_ref(roster)));
    SCOPED(map_done) Map paths = {0};
    KindSet kinds = 0;
    for (size_t i = 0; i < roster->count; i++) {
        kinds |= KIND_BIT(roster->targets[i]->kind);
        if (roster->targets[i]->kind == TARGET_CGROUP)
            map_put_named(&paths, roster->targets[i]->name, roster->targets[i]);
    }
    scan->kind = kinds & KIND_BIT(TARGET_CPU) ? TARGET_CPU : paths.count > 0 ? TARGET_CGROUP : TARGET_PID;
    scan->adds.count = 0;
    for (size_t i = 0; i < roster->count; i++) {
        const Target *target = roster->targets[i];
        ARRAY_PUSH(scan->adds, target->kind == scan->kind &&
                                   !(target->kind == TARGET_CGROUP && has_ancestor_in(&paths, target->name)));
    }
}

static int find_cpu_time_column(const Layout *layout, TargetKind kind)
{
    if (kind == TARGET_CPU)
        return layout_find_column(layout, "cpu.busy");
    ARRAY_FOREACH (column, layout->columns)
        if (is_clock(column) && !column->unsupported)
            return column - layout->columns.items;
    return -1;
}

static double sum_column(const Frame *frame, int column, const bool *adds)
{
    double sum = 0;
    ARRAY_FOREACH (sample, frame->samples)
        if (sample->column == column && (!adds || adds[sample->target]))
            sum += sample->value;
    return sum;
}

static int64_t selected_length(const ProfileFilter *filter, TimeRange whole)
{
    int64_t length_ns = 0;
    for (TimeRange piece = whole; profile_filter_clip(filter, ANY_PROCESS, &piece);
         piece = (TimeRange){piece.until_ns, whole.until_ns})
        length_ns += piece.until_ns - piece.since_ns;
    return length_ns;
}

static void add_time(CountedTime *counted, TimeRange time)
{
    if (counted->times.count > 0) {
        TimeRange *last = &counted->times.items[counted->times.count - 1];
        if (time.since_ns - last->until_ns < SLACK_NS) {
            last->until_ns = MAX(last->until_ns, time.until_ns);
            return;
        }
    }
    ARRAY_PUSH(counted->times, time);
}

static int visit_frame(void *context, const Frame *frame)
{
    TimeScan *scan = context;
    CountedTime *counted = scan->counted;
    if (frame->layout->overlapping)
        return 0;
    counted->user_ns += sum_column(frame, layout_find_column(frame->layout, "user-time"), NULL);
    counted->system_ns += sum_column(frame, layout_find_column(frame->layout, "system-time"), NULL);
    TimeRange time = {frame->wall_ns - frame->length_ns, frame->wall_ns};
    int64_t selected_ns = selected_length(scan->filter, time);
    counted->selected_ns += selected_ns;
    if (selected_ns <= MIN(SLACK_NS, frame->length_ns / 2) || time.until_ns > scan->settled_ns)
        return 0;

    if (frame->roster != scan->roster)
        choose_targets(scan, frame->roster);
    int column = find_cpu_time_column(frame->layout, scan->kind);
    if (column < 0)
        return 0;
    counted->cpu_ns += sum_column(frame, column, scan->adds.items) * (scan->kind == TARGET_CPU ? NS_PER_US : 1);
    add_time(counted, time);
    return 0;
}

/* The share is then that of the other intervals. */
static int skip_lost(void *context, int64_t since_ns, int64_t until_ns)
{
    (void)context;
    (void)since_ns;
    (void)until_ns;
    return 0;
}

/* The store finds a frame by its midpoint, which may lie outside the selection. A command's frames have any length. */
static TimeRange range_to_scan(const SessionRecord *session, TimeRange selected)
{
    if (json_object_get(session->details, "command"))
        return TIME_RANGE_ALL;
    int64_t reach_ns = json_get_integer(json_object_get(session->details, "spec"), "interval_ns") + NS_PER_S;
    return (TimeRange){MAX(selected.since_ns, TIME_RANGE_ALL.since_ns + reach_ns) - reach_ns,
                       MIN(selected.until_ns, TIME_RANGE_ALL.until_ns - reach_ns) + reach_ns};
}

int counted_time_read(Store *store, const SessionRecord *session, const ProfileFilter *filter, CountedTime *ret,
                      Error *error)
{
    bool running = session->state == SESSION_RUNNING;
    TimeScan state = {.counted = ret,
                      .filter = filter,
                      .settled_ns = running ? clock_ns(CLOCK_REALTIME) - SAMPLE_DELAY_NS : INT64_MAX};
    TimeRange range = range_to_scan(session, profile_filter_range(filter));
    Scan scan = {.session = session->id,
                 .since_ns = range.since_ns,
                 .until_ns = range.until_ns,
                 .rollups = session->standing,
                 .kinds = KIND_BIT(TARGET_CPU) | KIND_BIT(TARGET_CGROUP) | KIND_BIT(TARGET_PID),
                 .wants_column = wants_column,
                 .visit = visit_frame,
                 .lost = skip_lost,
                 .context = &state};
    int r = store_scan(store, &scan, error);
    roster_unref(state.roster);
    free(state.adds.items);
    return r;
}

void counted_time_done(CountedTime *counted)
{
    free(counted->times.items);
}

static int compare_to_time(const void *key, const void *element)
{
    const TimeRange *time = element;
    return (*(const int64_t *)key > time->until_ns) - (*(const int64_t *)key < time->since_ns);
}

bool counted_time_has(const CountedTime *counted, int64_t wall_ns)
{
    return counted->times.count > 0 &&
           bsearch(&wall_ns, counted->times.items, counted->times.count, sizeof(TimeRange), compare_to_time);
}

/* Of the CPU time, the share that was spent in the modes that the event samples. */
static double share_of_modes(const CountedTime *counted, const char *event)
{
    SCOPED(event_spec_done) EventSpec spec = {0};
    if (event_spec_parse(event, &spec, NULL) < 0)
        return NAN;
    bool user = strchr(spec.modifiers, 'u'), kernel = strchr(spec.modifiers, 'k');
    double whole_ns = counted->user_ns + counted->system_ns;
    if (user == kernel)
        return 1;
    return whole_ns > 0 ? (user ? counted->user_ns : counted->system_ns) / whole_ns : NAN;
}

double cpu_share(const CountedTime *counted, const StoredProfileSource *source, const SampledTime *sampled)
{
    if (text_equal(source->name, SOURCE_SLEEP))
        return NAN;
    if (text_equal(source->unit, "ns"))
        return counted->cpu_ns > 0 ? MIN(sampled->cpu_weight / counted->cpu_ns, 1) : NAN;
    /* The samples of other events say nothing of time. They cover all of it, but for other modes and for losses. */
    double kept = sampled->lost > 0 ? (double)sampled->samples / (sampled->samples + sampled->lost) : 1;
    return kept * share_of_modes(counted, source->name);
}
