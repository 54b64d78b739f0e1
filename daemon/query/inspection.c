#include "query/inspection.h"

#include "lib/log.h"

/* These bound what a pattern that matches nothing can cost: about a tenth of a second each. */
#define MAX_CGROUPS_OUTSIDE_RANGE 100000
#define MAX_CGROUPS_FOR_NEAREST 10000

/* Whether the default scope and the checks would be the same, whatever else the session has at other times. */
static bool kinds_suffice(const Grouping *grouping)
{
    const Selection *selection = grouping->selection;
    KindSet machine = kinds_of_scope(SCOPE_SYSTEM), seen = grouping->kinds_seen;
    if (!scope_is_total(selection->by))
        return seen & kinds_of_scope(selection->by) &&
               (selection->cgroups.count == 0 || seen & KIND_BIT(TARGET_CGROUP));
    if (selection->cgroups.count > 0 || grouping->kinds_ignored)
        return seen & KIND_BIT(TARGET_CGROUP);
    return seen & machine;
}

static int find_kinds(const History *history, TimeRange range, Grouping *grouping, Error *error)
{
    KindSet kinds = 0;
    int r = store_find_kinds(history->store, history->session, range.since_ns, range.until_ns, &kinds, error);
    grouping->kinds_seen |= kinds & ~grouping->kinds_ignored;
    return r;
}

typedef struct {
    const History *history;
    CgroupFilter *filter;
    TargetKind kind;    /* Cgroups, or commands for the cgroups in their names. */
    bool until_matched; /* It may end once every pattern has matched. */
    size_t max_cgroups;

    size_t cgroups, comparisons;
    Error *error;
} CgroupSearch;

static int inspect_cgroup(void *context, Target *cgroup)
{
    CgroupSearch *search = context;
    CgroupFilter *filter = search->filter;
    int r = reply_writer_poll(search->history->reply_writer, &search->comparisons, filter->count, search->error);
    if (r == 0)
        r = cgroup_filter_charge(filter, search->error);
    if (r < 0)
        return r;
    if (search->kind == TARGET_COMMAND)
        cgroup_filter_inspect_command(filter, cgroup);
    else
        cgroup_filter_inspect(filter, cgroup);
    search->cgroups++;
    if (search->until_matched && !cgroup_filter_unmatched(filter, /* globs */ true))
        return -ECANCELED;
    return search->cgroups < search->max_cgroups ? 0 : -ECANCELED;
}

static void inspect_lost(void *context, int64_t since_ns, int64_t until_ns)
{
    CgroupSearch *search = context;
    TimeRange asked = search->history->asked;
    search->filter->names_lost |= since_ns < asked.until_ns && until_ns > asked.since_ns;
}

/* Returns 1 if it saw all the cgroups of the range, and 0 if it ended early. */
static int search_range(CgroupSearch search, TimeRange range)
{
    TargetSearch targets = {.session = search.history->session,
                            .since_ns = range.since_ns,
                            .until_ns = range.until_ns,
                            .kinds = KIND_BIT(search.kind),
                            .visit = inspect_cgroup,
                            .lost = inspect_lost,
                            .context = &search};
    int r = store_visit_targets(search.history->store, &targets, search.error);
    log_debug("query: compared %zu cgroups with --cgroup", search.cgroups);
    if (r == -ECANCELED)
        return 0;
    return r < 0 ? r : 1;
}

/* An answer may be widened to the rollups that its range touches, and a container may get its name late. */
static TimeRange range_to_inspect(const History *history)
{
    return time_range_widen(history->asked, NS_PER_MINUTE);
}

int inspect_cgroups(const History *history, CgroupFilter *filter, InspectionPurpose purpose, Error *error)
{
    TimeRange range = range_to_inspect(history);
    CgroupSearch search = {.history = history,
                           .filter = filter,
                           .kind = TARGET_CGROUP,
                           .until_matched = purpose == INSPECT_TO_MATCH || cgroup_filter_has_only_paths(filter),
                           .max_cgroups = SIZE_MAX,
                           .error = error};
    int r = search_range(search, range);
    filter->saw_whole_range = r > 0;
    if (r < 0 || !cgroup_filter_unmatched(filter, /* globs */ true))
        return MIN(r, 0);

    /* A cgroup that lived at another time gives an empty answer, where a mistyped name gives an error. */
    search.until_matched = true;
    search.max_cgroups = MAX_CGROUPS_OUTSIDE_RANGE;
    if (range.since_ns > TIME_RANGE_ALL.since_ns || range.until_ns < TIME_RANGE_ALL.until_ns)
        r = search_range(search, TIME_RANGE_ALL);
    filter->skipped_other_times = r == 0;
    if (r < 0 || purpose == INSPECT_TO_MATCH)
        return MIN(r, 0);

    bool misspelt = cgroup_filter_seek_nearest(filter);
    search.max_cgroups = MAX_CGROUPS_FOR_NEAREST;
    if (misspelt)
        r = search_range(search, filter->skipped_other_times ? range : TIME_RANGE_ALL);
    return MIN(r, 0);
}

static int find_processes(const History *history, Grouping *grouping, Error *error)
{
    SCOPED(layouts_done) Layouts layouts = {0};
    int r = store_list_layouts(history->store, history->session, &layouts, error);
    ARRAY_FOREACH (layout, layouts)
        grouping->has_processes |= layout_has_processes(*layout);
    return r;
}

/* A session has the commands of all that lies below its cgroups, so a path may be in their names alone. */
static int inspect_commands(const History *history, CgroupFilter *filter, Error *error)
{
    if (!cgroup_filter_unmatched(filter, /* globs */ true))
        return 0;
    CgroupSearch search = {.history = history,
                           .filter = filter,
                           .kind = TARGET_COMMAND,
                           .until_matched = true,
                           .max_cgroups = MAX_CGROUPS_OUTSIDE_RANGE,
                           .error = error};
    int r = search_range(search, range_to_inspect(history));
    return MIN(r, 0);
}

int inspect_session(const History *history, Grouping *grouping, InspectionPurpose purpose, Error *error)
{
    int r = find_kinds(history, range_to_inspect(history), grouping, error);
    if (r == 0 && !kinds_suffice(grouping))
        r = find_kinds(history, TIME_RANGE_ALL, grouping, error);
    if (r == 0 && grouping_asks_in_cgroups(grouping))
        r = find_processes(history, grouping, error);
    if (r == 0 && grouping->cgroups.count > 0 && grouping->kinds_seen & KIND_BIT(TARGET_CGROUP))
        r = inspect_cgroups(history, &grouping->cgroups, purpose, error);
    if (r < 0 || !grouping_asks_in_cgroups(grouping))
        return r;
    return inspect_commands(history, &grouping->cgroups, error);
}
