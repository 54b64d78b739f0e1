#include "profile/filter.h"

#include "host/runtime_names.h"
#include "lib/ancestor.h"
#include "lib/budget.h"
#include "lib/nearest.h"
#include "lib/text.h"
#include "query/inspection.h"

typedef struct {
    TimeRange range;
    uint32_t pid; /* Of a phase that was narrowed to one process, else 0. */
} PhaseSpan;

typedef ARRAY(PhaseSpan) PhaseSpans;

struct ProfileFilter {
    TimeRange range;
    PhaseSpans spans; /* By their start. */
    bool overlapping;
    Nearest phase;
    LostTimes lost; /* Where it is not known which phase ran. */

    CgroupFilter cgroups;
    HashSet named; /* The paths whose present names `cgroups` has inspected. */
    MemoryCharge charge;
};

/* A frame's length is monotonic and its end is wall time, so neighbours do not meet exactly. */
static bool span_continues(const PhaseSpan *last, const PhaseSpan *next)
{
    return last->pid == next->pid && llabs(next->range.since_ns - last->range.until_ns) < 10 * NS_PER_US;
}

static void add_span(ProfileFilter *filter, PhaseSpan span)
{
    span.range =
        (TimeRange){MAX(span.range.since_ns, filter->range.since_ns), MIN(span.range.until_ns, filter->range.until_ns)};
    if (span.range.since_ns >= span.range.until_ns)
        return;
    filter->overlapping |= span.pid != 0;
    PhaseSpans *spans = &filter->spans;
    if (spans->count > 0 && span_continues(&spans->items[spans->count - 1], &span))
        spans->items[spans->count - 1].range.until_ns = span.range.until_ns;
    else
        ARRAY_PUSH(*spans, span);
}

static int visit_frame(void *context, const Frame *frame)
{
    ProfileFilter *filter = context;
    const char *label = frame->phase ?: "-";
    if (!text_equal(label, filter->phase.choice))
        nearest_offer(&filter->phase, label);
    if (!text_equal(label, filter->phase.typed))
        return 0;
    bool narrowed = frame->layout->overlapping && frame->roster->count > 0;
    add_span(filter, (PhaseSpan){{frame->wall_ns - frame->length_ns, frame->wall_ns},
                                 narrowed ? strtoul(frame->roster->targets[0]->name, NULL, 10) : 0});
    return 0;
}

static int visit_lost(void *context, int64_t since_ns, int64_t until_ns)
{
    ProfileFilter *filter = context;
    TimeRange range = {MAX(since_ns, filter->range.since_ns), MIN(until_ns, filter->range.until_ns)};
    if (range.since_ns < range.until_ns)
        lost_times_add(&filter->lost, range, /* continues */ false);
    return 0;
}

static bool wants_no_column(void *context, const Column *column)
{
    (void)context;
    (void)column;
    return false;
}

static int compare_spans(const void *left, const void *right)
{
    const PhaseSpan *a = left, *b = right;
    return (a->range.since_ns > b->range.since_ns) - (a->range.since_ns < b->range.since_ns);
}

/* Phases are those of the session's counters, so that both are cut at the same moments. */
static int find_phase(ProfileFilter *filter, Store *store, int64_t session, const char *phase, Error *error)
{
    filter->phase = (Nearest){.typed = phase};
    Scan scan = {.session = session,
                 .since_ns = TIME_RANGE_ALL.since_ns,
                 .until_ns = TIME_RANGE_ALL.until_ns,
                 .kinds = KIND_BIT(TARGET_PID),
                 .wants_column = wants_no_column,
                 .visit = visit_frame,
                 .lost = visit_lost,
                 .context = filter};
    int r = store_scan(store, &scan, error);
    if (r < 0)
        return r;
    if (filter->spans.count > 0)
        qsort(filter->spans.items, filter->spans.count, sizeof(PhaseSpan), compare_spans);
    else if (filter->lost.count == 0 && !text_equal(filter->phase.choice, phase) && !text_equal(phase, "-"))
        return nearest_error(&filter->phase, "phase", error);
    return 0;
}

/* A profile may have cgroups that its session does not count, so their labels are looked up on the machine. */
static void inspect_present_names(ProfileFilter *filter, const char *path)
{
    uint64_t hash = name_hash(path);
    if (hash_set_has(&filter->named, hash))
        return;
    hash_set_add(&filter->named, hash);
    SCOPED(cgroup_names_done) CgroupNames names = cgroup_names_read(path);
    cgroup_names_merge_former(&names);
    Target cgroup = {.kind = TARGET_CGROUP, .name = (char *)path, .label = names.label, .aliases = names.aliases};
    cgroup_filter_inspect(&filter->cgroups, &cgroup);
}

/* A cgroup includes its descendants. It inspects every ancestor, so that each pattern that matches is known to. */
static bool wants_cgroup(ProfileFilter *filter, const char *path)
{
    SCOPED(free) char *parent = xstrdup(path);
    bool has_parent = path_go_up(parent), inherited = false;
    if (has_parent)
        inherited = wants_cgroup(filter, parent);
    inspect_present_names(filter, path);
    Target cgroup = {.kind = TARGET_CGROUP, .name = (char *)path};
    return inherited || cgroup_filter_passes(&filter->cgroups, &cgroup);
}

int profile_filter_new(Store *store, int64_t session, const Selection *selection, const char *phase,
                       const ReplyWriter *reply_writer, ProfileFilter **ret, Error *error)
{
    SCOPED(profile_filter_free) ProfileFilter *filter = xcalloc(1, sizeof(*filter));
    filter->cgroups = cgroup_filter_begin(&selection->cgroups);
    int r = time_range_resolve(selection, store, session, &filter->range, error);
    if (r == 0 && phase)
        r = find_phase(filter, store, session, phase, error);
    if (r == 0 && !phase)
        add_span(filter, (PhaseSpan){.range = filter->range});
    /* The store knows the names of containers that have gone. */
    History history = {.store = store, .session = session, .asked = filter->range, .reply_writer = reply_writer};
    if (r == 0 && selection->cgroups.count > 0)
        r = inspect_cgroups(&history, &filter->cgroups, INSPECT_TO_ANSWER, error);
    if (r == 0)
        *ret = STEAL(filter);
    return r;
}

void profile_filter_free(ProfileFilter *filter)
{
    if (!filter)
        return;
    free(filter->spans.items);
    cgroup_filter_done(&filter->cgroups);
    hash_set_done(&filter->named);
    memory_charge_done(&filter->charge);
    free(filter);
}

TimeRange profile_filter_range(const ProfileFilter *filter)
{
    return filter->range;
}

int profile_filter_wants_thread(ProfileFilter *filter, const StoredProfileThread *thread, Error *error)
{
    if (filter->cgroups.count == 0)
        return 1;
    if (!thread->cgroup)
        return 0;
    bool wanted = wants_cgroup(filter, thread->cgroup);
    int r = memory_charge_set(&filter->charge, hash_set_bytes(&filter->named), error);
    if (r == 0)
        r = cgroup_filter_charge(&filter->cgroups, error);
    return r < 0 ? r : wanted;
}

bool profile_filter_clip(const ProfileFilter *filter, uint32_t pid, TimeRange *stretch)
{
    size_t low = 0, high = filter->overlapping ? 0 : filter->spans.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (filter->spans.items[middle].range.until_ns <= stretch->since_ns)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < filter->spans.count && filter->spans.items[low].range.since_ns < stretch->until_ns; low++) {
        const PhaseSpan *span = &filter->spans.items[low];
        if (span->range.until_ns > stretch->since_ns && (span->pid == 0 || span->pid == pid || pid == ANY_PROCESS)) {
            *stretch =
                (TimeRange){MAX(stretch->since_ns, span->range.since_ns), MIN(stretch->until_ns, span->range.until_ns)};
            return stretch->since_ns < stretch->until_ns;
        }
    }
    return false;
}

int profile_filter_finish(const ProfileFilter *filter, NoteList *notes, Error *error)
{
    lost_times_note(&filter->lost, "intervals", "the phase lacks any samples that it had then", notes);
    const PatternSearch *unmatched = cgroup_filter_unmatched(&filter->cgroups, /* globs */ false);
    if (unmatched && filter->cgroups.saw_any)
        return nearest_error(&unmatched->nearest, "cgroup", error);
    return 0;
}
