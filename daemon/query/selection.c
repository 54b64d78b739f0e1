#include "query/selection.h"

#include "lib/duration.h"
#include "lib/nearest.h"
#include "lib/text.h"

#define MIN_STEP_NS NS_PER_MS
#define MAX_STEP_NS (3650 * NS_PER_DAY)
#define MAX_NAMES 1024

static int parse_step(const char *text, int64_t *ret_ns, Error *error)
{
    if (text_equal(text, "all")) {
        *ret_ns = STEP_ALL;
        return 0;
    }
    if (!strpbrk(text, "0123456789"))
        return error_set(error, ERROR_USAGE, "'%.400s' is not a step; give a duration like 10s or 5m, or 'all'", text);
    int r = duration_parse(text, ret_ns, error);
    if (r < 0)
        return r;
    if (*ret_ns < MIN_STEP_NS || *ret_ns > MAX_STEP_NS)
        return error_set(error, ERROR_USAGE, "a step of %.400s is not between %s and %s", text,
                         duration_format(MIN_STEP_NS).text, duration_format(MAX_STEP_NS).text);
    return 0;
}

/* Commas between the slashes of pmu/term=1,term=2/ belong to the event, and a group is just its members. */
static void split_names(const char *list, Strings *names)
{
    SCOPED(free) char *lines = xstrdup(list);
    const char *last_slash = strrchr(lines, '/');
    bool in_terms = false, after_group = false;
    for (char *c = lines; *c; c++) {
        in_terms ^= *c == '/' && (in_terms || c != last_slash);
        after_group = !in_terms && (*c == '}' || (after_group && *c != ','));
        if (after_group || (!in_terms && (*c == ',' || *c == '{')))
            *c = '\n';
    }
    strings_split(names, lines, "\n");
}

static int read_names(const json_t *json, const char *member, bool lists, Strings *names, Error *error)
{
    SCOPED(strings_done) Strings given = {0};
    int r = json_to_strings(json_object_get(json, member), member, &given, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (text, given) {
        size_t before = names->count;
        if (!lists && **text)
            strings_add(names, *text);
        else
            split_names(*text, names);
        if (names->count == before)
            return error_set(error, ERROR_USAGE, "'%.400s' names no %s", *text, member);
        if (names->count > MAX_NAMES)
            return error_set(error, ERROR_LIMIT, "a query may name at most %d %s; use a glob", MAX_NAMES, member);
    }
    ARRAY_FOREACH (name, *names)
        if (strlen(*name) > MAX_CGROUP_OR_NAME_BYTES)
            return error_set(error, ERROR_LIMIT, "a name or glob among the %s has over %d bytes", member,
                             MAX_CGROUP_OR_NAME_BYTES);
    return 0;
}

static int read_scalars(json_t *json, Selection *selection, Error *error)
{
    const char *step = json_get_string(json, "step"), *by = json_get_string(json, "by");
    const char *sort = json_get_string(json, "sort");
    json_int_t top = json_get_integer(json, "top");
    bool boxes = json_get_bool(json, "boxes");
    if (sort && strlen(sort) > MAX_CGROUP_OR_NAME_BYTES)
        return error_set(error, ERROR_LIMIT, "the name to sort by has over %d bytes", MAX_CGROUP_OR_NAME_BYTES);
    if (top < 1 && json_object_get(json, "top"))
        return error_set(error, ERROR_USAGE, "'top' must be at least 1");
    int scope = nearest_choose(by ?: scope_names[SCOPE_SYSTEM], scope_names, "scope", error);
    if (scope < 0)
        return scope;
    if (boxes && scope != SCOPE_CPU)
        return error_set(error, ERROR_USAGE, "'boxes' needs 'by' to be cpu");
    *selection = (Selection){.since = xstrdup(json_get_string(json, "since")),
                             .until = xstrdup(json_get_string(json, "until")),
                             .has_by = by,
                             .by = scope,
                             .sort = xstrdup(sort),
                             .phase = xstrdup(json_get_string(json, "phase")),
                             .top = top,
                             .summary = json_get_bool(json, "summary"),
                             .monotonic = json_get_bool(json, "monotonic"),
                             .boxes = boxes,
                             .own_use = json_get_bool(json, "own_use")};
    if (!step)
        return 0;
    return parse_step(step, &selection->step_ns, error);
}

int selection_from_json(json_t *json, Selection *ret, Error *error)
{
    SCOPED(selection_done) Selection selection = {0};
    int r = read_scalars(json, &selection, error);
    if (r == 0)
        r = read_names(json, "cgroups", /* lists */ false, &selection.cgroups, error);
    if (r == 0)
        r = read_names(json, "commands", /* lists */ false, &selection.commands, error);
    if (r == 0)
        r = read_names(json, "events", /* lists */ true, &selection.events, error);
    if (r == 0)
        r = read_names(json, "metrics", /* lists */ true, &selection.metrics, error);
    if (r < 0)
        return r;
    *ret = EXCHANGE(selection, (Selection){0});
    return 0;
}

int scopes_from_json(const json_t *array, ScopeSet *ret, Error *error)
{
    SCOPED(strings_done) Strings names = {0};
    int r = json_to_strings(array, "scopes", &names, error);
    if (r < 0)
        return r;
    *ret = 0;
    ARRAY_FOREACH (name, names) {
        int scope = nearest_choose(*name, scope_names, "scope", error);
        if (scope < 0)
            return scope;
        *ret |= SCOPE_BIT(scope);
    }
    return 0;
}

void selection_done(Selection *selection)
{
    free(selection->since);
    free(selection->until);
    free(selection->sort);
    free(selection->phase);
    strings_done(&selection->cgroups);
    strings_done(&selection->commands);
    strings_done(&selection->events);
    strings_done(&selection->metrics);
}
