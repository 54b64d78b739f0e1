#include "query/grouping.h"

#include "lib/text.h"
#include "model/cgroup_pattern.h"

Grouping grouping_begin(const Selection *selection)
{
    Grouping grouping = {.selection = selection,
                         .searches = xcalloc(selection->cgroups.count + 1, sizeof(PatternSearch))};
    for (size_t i = 0; i < selection->cgroups.count; i++)
        grouping.searches[i].nearest.typed = selection->cgroups.items[i];
    return grouping;
}

static void offer_names(Nearest *nearest, const Target *target)
{
    nearest_offer(nearest, target->name + (nearest->typed[0] != '/' && target->name[1]));
    if (target->label)
        nearest_offer(nearest, target->label);
}

static void inspect_cgroup(Grouping *grouping, const Target *target)
{
    for (size_t i = 0; i < grouping->selection->cgroups.count; i++) {
        PatternSearch *search = &grouping->searches[i];
        const char *pattern = search->nearest.typed;
        if (!cgroup_matches(pattern, target->name, target->label, &target->aliases)) {
            if (search == grouping->misspelt)
                offer_names(&search->nearest, target);
            continue;
        }
        search->matched = true;
        if (!grouping->first_match) {
            grouping->first_match = xstrdup(target->name);
            grouping->sole_match = true;
        }
        grouping->sole_match &= text_equal(grouping->first_match, target->name) && !target->intermittent;
        if (!cgroup_matches(pattern, target->name, NULL, &(Strings){0}) &&
            !map_get_named(&grouping->renamed, target->name)) {
            char *path = xstrdup(target->name);
            map_put_named(&grouping->renamed, path, path);
        }
    }
}

static unsigned kinds_for(Scope by)
{
    return by == SCOPE_CGROUP ? 1U << TARGET_CGROUP : by == SCOPE_PID ? 1U << TARGET_PID : MACHINE_KINDS;
}

bool grouping_inspect_target(Grouping *grouping, const Target *target)
{
    const Selection *selection = grouping->selection;
    grouping->kinds_seen |= 1U << target->kind & ~grouping->kinds_ignored;
    if (target->kind == TARGET_CGROUP)
        inspect_cgroup(grouping, target);
    return selection->cgroups.count > 0 || !(grouping->kinds_seen & kinds_for(selection->by));
}

/* Finding the nearest name is slow where cgroups have come and gone for months, so it waits until one is needed. */
bool grouping_inspect_again(Grouping *grouping)
{
    for (size_t i = 0; i < grouping->selection->cgroups.count; i++) {
        PatternSearch *search = &grouping->searches[i];
        if (!search->matched && !cgroup_pattern_is_glob(search->nearest.typed))
            return !EXCHANGE(grouping->misspelt, search);
    }
    return false;
}

static int check_patterns(const Grouping *grouping, NoteList *notes, Error *error)
{
    for (size_t i = 0; i < grouping->selection->cgroups.count; i++) {
        const PatternSearch *search = &grouping->searches[i];
        if (search->matched)
            continue;
        if (!(grouping->kinds_seen & 1U << TARGET_CGROUP))
            return error_set(error, ERROR_USAGE,
                             "this session counts no cgroups, so it has no '%.400s'; start one with --cgroup",
                             search->nearest.typed);
        if (!cgroup_pattern_is_glob(search->nearest.typed))
            return nearest_error(&search->nearest, "cgroup", error);
        note_add_about(notes, NOTE_NO_MATCH, search->nearest.typed, "no cgroup of this session matches '%s'",
                       search->nearest.typed);
    }
    return 0;
}

static int check_scope(const Grouping *grouping, Error *error)
{
    const char *by = scope_names[grouping->by];
    if (grouping_is_total(grouping))
        return 0;
    if (grouping->selection->cgroups.count > 0 && grouping->by != SCOPE_CGROUP)
        return error_set(error, ERROR_USAGE,
                         "a cgroup is stored as one sum, not by %s; with --cgroup use --by cgroup, system or phase",
                         by);
    if (!grouping->kinds_seen || grouping->kinds_seen & kinds_for(grouping->by))
        return 0;
    return error_set(error, ERROR_USAGE, "this session stores nothing by %s; use --by system%s%s%s or phase", by,
                     grouping->kinds_seen & MACHINE_KINDS ? ", socket, node, core, cpu" : "",
                     grouping->kinds_seen & 1U << TARGET_CGROUP ? ", cgroup" : "",
                     grouping->kinds_seen & 1U << TARGET_PID ? ", pid" : "");
}

int grouping_decide(Grouping *grouping, NoteList *notes, Error *error)
{
    const Selection *selection = grouping->selection;
    bool filtered = selection->cgroups.count > 0;
    bool has_machine = !filtered && (!grouping->kinds_seen || grouping->kinds_seen & MACHINE_KINDS);
    bool has_cgroups = filtered || grouping->kinds_seen & 1U << TARGET_CGROUP;
    bool has_pids = !filtered && grouping->kinds_seen & 1U << TARGET_PID;

    Scope natural = has_machine ? SCOPE_SYSTEM : has_cgroups ? SCOPE_CGROUP : SCOPE_PID;
    grouping->by = selection->has_by ? selection->by : natural;
    Scope read = grouping_is_total(grouping) ? natural : grouping->by;
    grouping->machine = read <= SCOPE_CPU;
    grouping->cgroups = read == SCOPE_CGROUP;
    bool joins_pids = !selection->has_by || (grouping->of_command && grouping_is_total(grouping));
    grouping->pids = read == SCOPE_PID || (grouping->cgroups && has_pids && joins_pids);
    if (grouping_is_total(grouping) && grouping->cgroups && has_pids && !grouping->pids)
        note_add(notes, NOTE_LEFT_OUT,
                 "the total leaves out the processes, which may run in these cgroups; see --by pid");

    int r = check_scope(grouping, error);
    return r < 0 || !grouping->kinds_seen ? r : check_patterns(grouping, notes, error);
}

bool grouping_matched_all(const Grouping *grouping)
{
    for (size_t i = 0; grouping->kinds_seen && i < grouping->selection->cgroups.count; i++)
        if (!grouping->searches[i].matched)
            return false;
    return true;
}

unsigned grouping_kinds(const Grouping *grouping)
{
    if (grouping->machine)
        return MACHINE_KINDS;
    return (grouping->cgroups ? 1U << TARGET_CGROUP : 0) | (grouping->pids ? 1U << TARGET_PID : 0);
}

void grouping_done(Grouping *grouping)
{
    MAP_FOREACH (entry, &grouping->renamed)
        free(entry->value);
    map_done(&grouping->renamed);
    free(grouping->searches);
    free(grouping->first_match);
}

static bool passes_filter(const Grouping *grouping, const Target *target)
{
    ARRAY_FOREACH (pattern, grouping->selection->cgroups)
        if (cgroup_matches(*pattern, target->name, target->label, &target->aliases))
            return true;
    return grouping->selection->cgroups.count == 0 || map_get_named(&grouping->renamed, target->name);
}

static bool reads_kind(const Grouping *grouping, TargetKind kind)
{
    if (kind == TARGET_CGROUP || kind == TARGET_PID)
        return kind == TARGET_CGROUP ? grouping->cgroups : grouping->pids;
    return grouping->machine && (kind != TARGET_MACHINE || grouping_is_total(grouping));
}

bool grouping_wants(const Grouping *grouping, const Target *target)
{
    if (!reads_kind(grouping, target->kind))
        return false;
    if (grouping->only && !grouping_is_total(grouping)) {
        RowKey key = grouping_key(grouping, target);
        if (!map_get_named(grouping->only, row_key_name(&key)))
            return false;
    }
    return passes_filter(grouping, target);
}

bool grouping_wants_overlapping(const Grouping *grouping, const Target *target)
{
    return grouping->by == SCOPE_PHASE && target->kind == TARGET_PID && grouping->selection->cgroups.count == 0;
}

RowKey grouping_key(const Grouping *grouping, const Target *target)
{
    if (grouping_is_total(grouping))
        return (RowKey){.scope = grouping->by, .borrowed = "all"};
    if (target->kind == TARGET_CGROUP)
        return (RowKey){.scope = SCOPE_CGROUP, .borrowed = target->name};
    if (target->kind == TARGET_PID)
        return (RowKey){.scope = SCOPE_PID, .number = strtoll(target->name, NULL, 10), .borrowed = target->name};

    const CpuPlace *place = &target->place;
    if (target->kind == TARGET_BOX && grouping->selection->boxes)
        return (RowKey){.scope = SCOPE_CPU, .number = place->cpu, .borrowed = target->name};
    RowKey key = {.scope = grouping->by};
    if (grouping->by == SCOPE_CORE) {
        key.number = place->socket * (INT64_C(1) << 32) + place->core;
        snprintf(key.text, sizeof(key.text), "%d-%d", place->socket, place->core);
    } else {
        key.number = grouping->by == SCOPE_SOCKET ? place->socket
                     : grouping->by == SCOPE_NODE ? place->node
                                                  : place->cpu;
        snprintf(key.text, sizeof(key.text), "%d", (int)key.number);
    }
    return key;
}

/* Whether something that is true at `narrowest` and wider is true of the machine's rows. */
static bool true_of_machine(const Grouping *grouping, Scope narrowest)
{
    return narrowest <= SCOPE_CPU && (grouping_is_total(grouping) || grouping->by <= narrowest);
}

bool grouping_has_column(const Grouping *grouping, Scope row, const Column *column)
{
    if (grouping->selection->boxes)
        return column->kind != COLUMN_CGROUP_FILE && column->kind != COLUMN_PRESSURE;
    if (grouping->machine)
        return column->kind != COLUMN_CGROUP_FILE && true_of_machine(grouping, column->scope) &&
               (column->kind != COLUMN_PRESSURE || grouping_is_total(grouping));
    if (column->kind != COLUMN_PRESSURE && column->kind != COLUMN_CGROUP_FILE)
        return true;
    /* By system, pressure is the machine's own. */
    return grouping->cgroups && row != SCOPE_PID && (column->kind != COLUMN_PRESSURE || row != SCOPE_SYSTEM);
}

bool grouping_has_metric(const Grouping *grouping, const Metric *metric)
{
    return !grouping->machine || true_of_machine(grouping, metric->scope);
}
