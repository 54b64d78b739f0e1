#include "query/grouping.h"

#include <assert.h>
#include <fnmatch.h>

#include "lib/log.h"
#include "lib/text.h"
#include "model/cgroup_pattern.h"

Grouping grouping_begin(const Selection *selection)
{
    return (Grouping){.selection = selection, .cgroups = cgroup_filter_begin(&selection->cgroups)};
}

void grouping_done(Grouping *grouping)
{
    cgroup_filter_done(&grouping->cgroups);
}

void grouping_inspect_target(Grouping *grouping, const Target *target)
{
    grouping->kinds_seen |= KIND_BIT(target->kind) & ~grouping->kinds_ignored;
    if (target->kind == TARGET_CGROUP)
        cgroup_filter_inspect(&grouping->cgroups, target);
    else if (target->kind == TARGET_COMMAND && grouping_asks_in_cgroups(grouping))
        cgroup_filter_inspect_command(&grouping->cgroups, target);
}

static bool has_seen(const Grouping *grouping, TargetKind kind)
{
    return (grouping->kinds_seen & KIND_BIT(kind)) != 0;
}

static int check_patterns(const Grouping *grouping, NoteList *notes, Error *error)
{
    for (size_t i = 0; i < grouping->cgroups.count; i++) {
        const PatternSearch *search = &grouping->cgroups.searches[i];
        /* The note on the damage explains why there may be no rows. */
        if (search->matched || grouping->cgroups.names_lost)
            continue;
        if (!has_seen(grouping, TARGET_CGROUP) && !grouping_reads_in_cgroups(grouping))
            return error_set(error, ERROR_USAGE,
                             "this session counts no cgroups, so it has no '%.400s'; start one with --cgroup",
                             search->nearest.typed);
        bool in_range = grouping->cgroups.skipped_other_times;
        if (!cgroup_pattern_is_glob(search->nearest.typed)) {
            nearest_error(&search->nearest, "cgroup", error);
            return error_prefix(error, "%s", in_range ? "in that time: " : "");
        }
        note_add_about(notes, NOTE_NO_MATCH, search->nearest.typed, "no cgroup of this session matches '%s'%s",
                       search->nearest.typed, in_range ? " in that time" : "");
    }
    return 0;
}

/* The names of the scopes, other than totals, at which some of these kinds have rows. Each has a comma before it. */
static char *list_scopes(KindSet kinds)
{
    char *list = xstrdup("");
    for (Scope scope = 0; scope < SCOPE_COUNT; scope++) {
        if (scope_is_total(scope) || !(kinds & kinds_of_scope(scope)))
            continue;
        SCOPED(free) char *shorter = list;
        list = xasprintf("%s, %s", shorter, scope_names[scope]);
    }
    return list;
}

static int refuse_cgroups(const Grouping *grouping, Error *error)
{
    const char *by = scope_names[grouping->by];
    SCOPED(free) char *others = list_scopes(kinds_where(kind_is_in_cgroup) & grouping->kinds_seen);
    if (grouping_reads_machine(grouping) || grouping_reads_tasks(grouping))
        return error_set(error, ERROR_USAGE,
                         "a cgroup is stored as one sum, not by %s; with --cgroup use --by cgroup%s, system or phase",
                         by, others);
    return error_set(error, ERROR_USAGE, "%s belong to no cgroup; with --cgroup use --by cgroup%s, system or phase",
                     scope_infos[grouping->by].targets, others);
}

static int check_scope(const Grouping *grouping, Error *error)
{
    bool by_name = grouping->selection->commands.count > 0;
    if (by_name && !grouping_reads_in_cgroups(grouping))
        return error_set(error, ERROR_USAGE, "with --command use --by command, process, system or phase");
    if (grouping_is_total(grouping) && !by_name)
        return 0;
    KindSet filterable = KIND_BIT(TARGET_CGROUP) | kinds_where(kind_is_in_cgroup);
    if (grouping->cgroups.count > 0 && !(grouping->kinds & filterable))
        return refuse_cgroups(grouping, error);
    if (grouping_reads_in_cgroups(grouping) && grouping->has_processes)
        return 0;
    /* A session with any part of the machine may be asked by each of the machine's scopes. */
    KindSet needed = grouping_reads_machine(grouping) ? kinds_of_scope(SCOPE_SYSTEM) : kinds_of_scope(grouping->source);
    if (!grouping->kinds_seen || grouping->kinds_seen & needed)
        return 0;
    if (grouping_reads_in_cgroups(grouping))
        return error_set(error, ERROR_USAGE,
                         "this session records no commands or processes; start one with --processes, or set "
                         "'processes = yes' in its section of pmud.conf");
    SCOPED(free) char *others = list_scopes(grouping->kinds_seen);
    return error_set(error, ERROR_USAGE, "this session stores nothing by %s; use --by system%s or phase",
                     scope_names[grouping->by], others);
}

/* The scope of a query without --by, whose targets also make up a total. */
static Scope default_scope(const Grouping *grouping)
{
    if (grouping->selection->commands.count > 0)
        return SCOPE_COMMAND;
    if (grouping->cgroups.count > 0)
        return SCOPE_CGROUP;
    KindSet tasks = grouping->kinds_seen & kinds_where(kind_runs_tasks);
    if (!tasks || grouping->kinds_seen & kinds_of_scope(SCOPE_SYSTEM))
        return SCOPE_SYSTEM;
    return kind_infos[kinds_first(tasks)].scope;
}

/* The processes of --pid or of a command are shown beside cgroups by default. They may run in those cgroups, so a total
 * takes them only if they have none of the cgroups' columns. */
static void add_pids(Grouping *grouping, NoteList *notes)
{
    if (grouping->source != SCOPE_CGROUP || grouping->cgroups.count > 0 || !has_seen(grouping, TARGET_PID))
        return;
    bool total = grouping_is_total(grouping);
    if (!grouping->selection->has_by || (total && grouping->of_command))
        grouping->kinds |= KIND_BIT(TARGET_PID);
    else if (total)
        note_add(notes, NOTE_LEFT_OUT,
                 "the total leaves out the processes, which may run in these cgroups; see --by pid");
}

int grouping_decide(Grouping *grouping, NoteList *notes, Error *error)
{
    Scope usual = default_scope(grouping);
    grouping->by = grouping->selection->has_by ? grouping->selection->by : usual;
    grouping->source = grouping_is_total(grouping) ? usual : grouping->by;
    grouping->kinds = kinds_of_scope(grouping->source);
    add_pids(grouping, notes);
    log_debug("query: rows by %s, from %s (kinds %#x of the session's %#x)", scope_names[grouping->by],
              scope_infos[grouping->source].targets, grouping->kinds, grouping->kinds_seen);

    int r = check_scope(grouping, error);
    if (r < 0 || !grouping->kinds_seen)
        return r;
    return check_patterns(grouping, notes, error);
}

bool grouping_reads_tasks(const Grouping *grouping)
{
    return grouping->kinds && kind_runs_tasks(kinds_first(grouping->kinds));
}

static RowKey key_of_place(Scope by, const CpuPlace *place)
{
    RowKey key = {.scope = by};
    switch (by) {
    case SCOPE_CORE:
        key.number = place->socket * (INT64_C(1) << 32) + place->core;
        snprintf(key.text, sizeof(key.text), "%d-%d", place->socket, place->core);
        return key;
    case SCOPE_SOCKET:
        key.number = place->socket;
        break;
    case SCOPE_NODE:
        key.number = place->node;
        break;
    default:
        assert(by == SCOPE_CPU);
        key.number = place->cpu;
    }
    snprintf(key.text, sizeof(key.text), "%d", (int)key.number);
    return key;
}

RowKey grouping_key(const Grouping *grouping, const Target *target)
{
    const KindInfo *info = &kind_infos[target->kind];
    if (grouping_is_total(grouping))
        return (RowKey){.scope = grouping->by, .borrowed = "all"};
    if (!info->sums_into_machine)
        return (RowKey){.scope = info->scope,
                        .number = info->numbered ? strtoll(target->name, NULL, 10) : 0,
                        .borrowed = target->name,
                        .instance = info->rows_by_key ? target->key : 0};
    if (target->kind == TARGET_BOX && grouping->selection->boxes)
        return (RowKey){.scope = SCOPE_CPU, .number = target->place.cpu, .borrowed = target->name};
    return key_of_place(grouping->by, &target->place);
}

static bool has_wanted_command(const Strings *patterns, const Target *target)
{
    if (patterns->count == 0)
        return true;
    SCOPED(task_name_done) TaskName name = task_name_of(target);
    ARRAY_FOREACH (pattern, *patterns)
        if (text_equal(*pattern, name.command) || fnmatch(*pattern, name.command, FNM_NOESCAPE) == 0)
            return true;
    return false;
}

static bool set_has_name(void *set, const char *name)
{
    return hash_set_has(set, name_hash(name));
}

RowFilter row_filter_of_names(HashSet *names)
{
    return (RowFilter){set_has_name, names};
}

bool grouping_wants(const Grouping *grouping, const Target *target)
{
    if (!grouping_reads(grouping, target->kind))
        return false;
    if (grouping->only.wants && !grouping_is_total(grouping)) {
        RowKey key = grouping_key(grouping, target);
        if (!grouping->only.wants(grouping->only.context, row_key_name(&key)))
            return false;
    }
    return has_wanted_command(&grouping->selection->commands, target) &&
           cgroup_filter_passes(&grouping->cgroups, target);
}

/* Such a layout is of a phase that was narrowed to one process. */
bool grouping_wants_overlapping(const Grouping *grouping, const Target *target)
{
    return grouping_reads_overlapping(grouping) && target->kind == TARGET_PID && grouping->cgroups.count == 0 &&
           grouping->selection->commands.count == 0;
}

bool grouping_needs(const Grouping *grouping, const Target *target)
{
    return grouping_wants(grouping, target) || grouping_wants_overlapping(grouping, target);
}

KindSet grouping_needed_kinds(const Grouping *grouping)
{
    KindSet kinds = grouping->kinds;
    if (grouping_reads_overlapping(grouping))
        kinds |= KIND_BIT(TARGET_PID);
    return kinds;
}

const char *grouping_sole_target(const Grouping *grouping, int64_t step_ns)
{
    const CgroupFilter *filter = &grouping->cgroups;
    /* A step over the whole range ends with the last frame, be the target there or not. */
    if (grouping->kinds != KIND_BIT(TARGET_CGROUP) || !filter->sole_match || step_ns == STEP_ALL)
        return NULL;
    if (filter->saw_whole_range)
        return filter->first_match;
    /* A plain path matches no other cgroup. That one may have been intermittent later on, which only sums show. */
    bool plain_path = filter->count == 1 && text_equal(filter->searches[0].nearest.typed, filter->first_match) &&
                      !cgroup_pattern_is_glob(filter->first_match);
    return plain_path && step_ns == STEP_EACH_FRAME ? filter->first_match : NULL;
}

/* Whether something that is true at the scope `narrowest` and wider ones is true of the machine's rows. */
static bool true_of_machine(const Grouping *grouping, Scope narrowest)
{
    return scope_divides_machine(narrowest) && (grouping_is_total(grouping) || grouping->by <= narrowest);
}

bool grouping_has_column(const Grouping *grouping, const Column *column)
{
    if (grouping->selection->boxes)
        return column_is_event(column);
    if (!(column_kinds(column) & grouping->kinds))
        return false;
    if (grouping_reads_machine(grouping))
        return true_of_machine(grouping, column->scope);
    /* By system, pressure is the machine's own. */
    return column->kind != COLUMN_PRESSURE || grouping->by != SCOPE_SYSTEM;
}

bool grouping_has_metric(const Grouping *grouping, const Metric *metric)
{
    if (grouping_reads_machine(grouping))
        return true_of_machine(grouping, metric->scope);
    return (metric_kinds(metric) & grouping->kinds) != 0;
}
