/* The findings that rank cgroups and commands: who used the most CPU time, and whom a quota held back. */
#include <math.h>

#include "client/display/column_facts.h"
#include "client/report/findings.h"
#include "lib/ancestor.h"
#include "lib/clock.h"
#include "lib/text.h"

#define MAX_NAMED 3
#define MIN_THROTTLED_PERCENT 5
#define MAX_THROTTLED_ROWS 200
/* A descendant with this much of its ancestor's throttling is held back by the same quota. */
#define MIN_SHARED_THROTTLING 0.9

typedef struct {
    size_t row;
    Value value;
} RankedValue;

typedef ARRAY(RankedValue) RankedValues;

static void ranked_values_done(RankedValues *ranking)
{
    free(ranking->items);
}

DEFINE_SCOPED_VALUE(RankedValues, ranked_values_done)

static int compare_values(const void *left, const void *right)
{
    const RankedValue *a = left, *b = right;
    if (a->value.real != b->value.real)
        return a->value.real > b->value.real ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

static void sort_values(RankedValues *ranking)
{
    if (ranking->count > 0)
        qsort(ranking->items, ranking->count, sizeof(RankedValue), compare_values);
}

static json_t *describe_row(const Findings *findings, const json_t *sheet, const RankedValue *ranked, const char *unit)
{
    const char *name = sheet_target_name(sheet, ranked->row), *label = sheet_target_label(sheet, ranked->row);
    json_t *entry = sheet_describe_value(ranked->value, unit);
    SCOPED(free)
    char *title = sheet_scope(sheet) == SCOPE_CGROUP ? cgroup_naming_name(&findings->naming, name, label) : NULL;
    json_object_update_new(entry, json_pack("{so so so sO}", "name", json_text(name), "label", json_text(label),
                                            "title", json_text(title), "scope", json_object_get(sheet, "scope")));
    return entry;
}

/* Each row's CPU time that no other row has. A parent's is its own use; if the session has none, it is what its listed
 * children leave. That cannot be said of the root, whose clock may then include idle time. The caller frees it. */
static Value *exclusive_times(const json_t *table, const bool *is_parent)
{
    size_t count = sheet_target_count(table);
    const char *clock = json_get_string(table, "clock"), *own = json_get_string(table, "own_time");
    Value *times = xcalloc(count + 1, sizeof(Value));
    SCOPED(map_done) Map by_path = {0};
    for (size_t row = 0; row < count; row++) {
        const char *name = sheet_target_name(table, row);
        if (own || !path_is_root(name))
            times[row] = sheet_value(table, own && (is_parent[row] || !clock) ? own : clock, row);
        map_put_named(&by_path, name, &times[row]);
    }
    for (size_t row = 0; !own && row < count; row++) {
        Value *above = ancestor_find(&by_path, sheet_target_name(table, row));
        Value time = sheet_value(table, clock, row);
        if (!above || !value_has_number(&time))
            continue;
        above->real -= time.real;
        above->quality = MAX(above->quality, time.quality);
    }
    return times;
}

/* Where the table is cut, every cgroup that it lacks used less than each of its leaves. */
int find_busiest(Findings *findings, Error *error)
{
    (void)error;
    const json_t *table = json_object_get(findings->plain.data, "table");
    SCOPED(free) bool *is_parent = sheet_find_parents(table);
    SCOPED(free) Value *times = exclusive_times(table, is_parent);
    SCOPED(ranked_values_done) RankedValues ranking = {0};
    for (size_t row = 0; row < sheet_target_count(table); row++)
        if (value_has_number(&times[row]) && times[row].real > 0)
            ARRAY_PUSH(ranking, (RankedValue){row, times[row]});
    sort_values(&ranking);
    json_t *busiest = json_array();
    for (size_t i = 0; i < MIN(ranking.count, MAX_NAMED); i++) {
        json_t *entry = describe_row(findings, table, &ranking.items[i], "ns");
        json_object_set_new(entry, "own", json_boolean(is_parent[ranking.items[i].row]));
        json_array_append_new(busiest, entry);
    }
    return json_object_set_new(findings->facts, "busiest", busiest);
}

static char *name_cgroup(const Findings *findings, const char *path)
{
    const json_t *table = json_object_get(findings->plain.data, "table");
    const char *label = NULL;
    for (size_t row = 0; row < sheet_target_count(table); row++)
        if (text_equal(sheet_target_name(table, row), path))
            label = sheet_target_label(table, row);
    return cgroup_naming_name(&findings->naming, path, label);
}

int find_busiest_commands(Findings *findings, Error *error)
{
    (void)error;
    const json_t *sheet = json_object_get(findings->plain.data, "commands"), *target;
    const char *column = json_get_string(sheet, "own_time") ?: json_get_string(sheet, "clock");
    json_t *busiest = json_array();
    size_t row;
    json_array_foreach (json_object_get(sheet, "targets"), row, target) {
        Value time = sheet_value(sheet, column, row);
        const char *command = json_get_string(target, "command");
        if (json_array_size(busiest) == MAX_NAMED || time.real <= 0 || text_equal(command, OTHER_TARGET))
            continue;
        SCOPED(free) char *cgroup = name_cgroup(findings, json_get_string(target, "cgroup"));
        SCOPED(free) char *title = xasprintf("%s in %s", command, cgroup);
        json_t *entry = sheet_describe_value(time, "ns");
        json_object_set_new(entry, "title", json_text(title));
        json_array_append_new(busiest, entry);
    }
    return json_object_set_new(findings->facts, "commands", busiest);
}

static bool has_finding_on_quota(const Findings *findings, const char *path)
{
    size_t i;
    const json_t *victim;
    json_array_foreach (json_object_get(json_object_get(findings->report->data, "blame"), "victims"), i, victim)
        if (text_equal(json_get_string(victim, "target"), path) &&
            text_equal(json_get_string(victim, "cause"), "throttled"))
            return true;
    return false;
}

static bool descendant_stands_for(const json_t *sheet, const RankedValues *ranking, const RankedValue *ancestor)
{
    const char *path = sheet_target_name(sheet, ancestor->row);
    ARRAY_FOREACH (other, *ranking) {
        const char *rest = text_after(sheet_target_name(sheet, other->row), path);
        if (rest && *rest == '/' && other->value.real >= MIN_SHARED_THROTTLING * ancestor->value.real)
            return true;
    }
    return false;
}

static json_t *describe_throttled(const Findings *findings, const json_t *sheet, const char *column)
{
    SCOPED(ranked_values_done) RankedValues ranking = {0};
    for (size_t row = 0; row < sheet_target_count(sheet); row++) {
        Value share = sheet_value(sheet, column, row);
        if (share.real <= 0)
            continue;
        /* Older recordings have throttling that was summed over CPUs. */
        share.real = fmin(100 * share.real * NS_PER_US / NS_PER_S / sheet_seconds(sheet, row), 100);
        if (share.real >= MIN_THROTTLED_PERCENT)
            ARRAY_PUSH(ranking, (RankedValue){row, share});
    }
    sort_values(&ranking);
    json_t *throttled = json_array();
    ARRAY_FOREACH (ranked, ranking) {
        const char *path = sheet_target_name(sheet, ranked->row);
        if (json_array_size(throttled) < MAX_NAMED && report_concerns(findings->report, path) &&
            !has_finding_on_quota(findings, path) && !descendant_stands_for(sheet, &ranking, ranked))
            json_array_append_new(throttled, describe_row(findings, sheet, ranked, "%"));
    }
    return throttled;
}

/* Blame sees only a rise, and a quota may have held a cgroup back all along. */
int find_throttled(Findings *findings, Error *error)
{
    json_t *table = json_object_get(findings->plain.data, "table");
    const char *column = json_get_string(table, "throttling");
    SCOPED(json_decref) json_t *sheet = json_incref(table);
    /* A tight quota can keep a cgroup out of the busiest. */
    if (column && json_get_integer(table, "left_out") > 0) {
        SCOPED(json_decref) json_t *select = report_select(&findings->plain, SCOPE_CGROUP);
        json_object_update_new(select,
                               json_pack("{s[s] ss si}", "events", column, "sort", column, "top", MAX_THROTTLED_ROWS));
        json_decref(STEAL(sheet));
        SheetLimits limits = {MAX_THROTTLED_ROWS, SIZE_MAX, .truncates = true};
        int r = sheet_query_if_present(&findings->plain.source, select, limits, &sheet, error);
        if (r < 0)
            return r;
    }
    return json_object_set_new(findings->facts, "throttled", describe_throttled(findings, sheet, column));
}
