#include "profile/filter.h"

#include "host/cgroup_names.h"
#include "lib/ancestor.h"
#include "lib/nearest.h"
#include "lib/text.h"

typedef struct {
    TimeRange range;
    uint32_t pid; /* Of a phase that was narrowed to one process, else 0. */
} PhaseSpan;

struct ProfileFilter {
    TimeRange range;
    ARRAY(PhaseSpan) spans; /* By their start. */
    bool overlapping;
    Nearest phase;

    const Strings *patterns;
    bool *matched; /* One for each pattern. */
    Strings tried; /* The paths that they were tried on. */
    Strings paths;
    Map verdicts; /* From each of `paths` to one of the two below. */
};

static char wanted, unwanted;

static void add_span(ProfileFilter *filter, PhaseSpan span)
{
    span.range =
        (TimeRange){MAX(span.range.since_ns, filter->range.since_ns), MIN(span.range.until_ns, filter->range.until_ns)};
    if (span.range.since_ns >= span.range.until_ns)
        return;
    filter->overlapping |= span.pid != 0;
    PhaseSpan *last =
        filter->spans.count > 0 ? &filter->spans.items[filter->spans.count - 1] : &(PhaseSpan){.pid = ~span.pid};
    /* A frame's length is monotonic and its end is wall time, so neighbours do not meet exactly. */
    if (last->pid == span.pid && llabs(span.range.since_ns - last->range.until_ns) < 10 * NS_PER_US)
        last->range.until_ns = span.range.until_ns;
    else
        ARRAY_PUSH(filter->spans, span);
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
                 .wants_column = wants_no_column,
                 .visit = visit_frame,
                 .context = filter};
    int r = store_scan(store, &scan, error);
    if (r < 0)
        return r;
    if (filter->spans.count > 0)
        qsort(filter->spans.items, filter->spans.count, sizeof(PhaseSpan), compare_spans);
    else if (!text_equal(filter->phase.choice, phase) && !text_equal(phase, "-"))
        return nearest_error(&filter->phase, "phase", error);
    return 0;
}

static bool patterns_match(ProfileFilter *filter, const char *path, const char *label, const Strings *aliases)
{
    bool any = false;
    for (size_t i = 0; i < filter->patterns->count; i++)
        if (cgroup_matches(filter->patterns->items[i], path, label, aliases))
            any = filter->matched[i] = true;
    strings_add(&filter->tried, path);
    return any;
}

static bool remember(ProfileFilter *filter, const char *path, bool verdict)
{
    strings_add(&filter->paths, path);
    map_put_named(&filter->verdicts, filter->paths.items[filter->paths.count - 1], verdict ? &wanted : &unwanted);
    return verdict;
}

/* The store knows the names of containers that have gone. */
static int visit_target(void *context, Target *target)
{
    if (target->kind == TARGET_CGROUP && patterns_match(context, target->name, target->label, &target->aliases))
        remember(context, target->name, true);
    return 0;
}

static bool wants_cgroup(ProfileFilter *filter, const char *path)
{
    const char *verdict = map_get_named(&filter->verdicts, path);
    if (verdict)
        return verdict == &wanted;
    SCOPED(free) char *parent = xstrdup(path);
    bool inherited = false;
    if (path_go_up(parent))
        inherited = wants_cgroup(filter, parent);
    SCOPED(cgroup_names_done) CgroupNames names = cgroup_names_read(path);
    return remember(filter, path, patterns_match(filter, path, names.label, &names.aliases) || inherited);
}

int profile_filter_new(Store *store, int64_t session, const Selection *selection, const char *phase,
                       ProfileFilter **ret, Error *error)
{
    SCOPED(profile_filter_free) ProfileFilter *filter = xcalloc(1, sizeof(*filter));
    filter->patterns = &selection->cgroups;
    filter->matched = xcalloc(selection->cgroups.count + 1, sizeof(bool));
    int r = time_range_resolve(selection, store, session, &filter->range, error);
    if (r == 0 && phase)
        r = find_phase(filter, store, session, phase, error);
    if (r == 0 && !phase)
        add_span(filter, (PhaseSpan){.range = filter->range});
    TargetSearch search = targets_of_session(session, visit_target, filter);
    if (r == 0 && selection->cgroups.count > 0)
        r = store_visit_targets(store, &search, error);
    if (r == 0)
        *ret = STEAL(filter);
    return r;
}

void profile_filter_free(ProfileFilter *filter)
{
    if (!filter)
        return;
    free(filter->spans.items);
    free(filter->matched);
    strings_done(&filter->tried);
    map_done(&filter->verdicts);
    strings_done(&filter->paths);
    free(filter);
}

TimeRange profile_filter_range(const ProfileFilter *filter)
{
    return filter->range;
}

bool profile_filter_wants_thread(ProfileFilter *filter, const StoredProfileThread *thread)
{
    return filter->patterns->count == 0 || (thread->cgroup && wants_cgroup(filter, thread->cgroup));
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
        if (span->range.until_ns > stretch->since_ns && (span->pid == 0 || span->pid == pid)) {
            *stretch =
                (TimeRange){MAX(stretch->since_ns, span->range.since_ns), MIN(stretch->until_ns, span->range.until_ns)};
            return stretch->since_ns < stretch->until_ns;
        }
    }
    return false;
}

int profile_filter_check(const ProfileFilter *filter, Error *error)
{
    for (size_t i = 0; filter->tried.count > 0 && i < filter->patterns->count; i++) {
        if (filter->matched[i] || cgroup_pattern_is_glob(filter->patterns->items[i]))
            continue;
        Nearest nearest = {.typed = filter->patterns->items[i]};
        ARRAY_FOREACH (path, filter->tried)
            nearest_offer(&nearest, *path);
        return nearest_error(&nearest, "cgroup", error);
    }
    return 0;
}
