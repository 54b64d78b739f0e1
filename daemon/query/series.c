#include "query/series.h"

#include <fnmatch.h>

#include "lib/text.h"
#include "metrics/expr.h"

/* An event or a metric that some layout has. */
typedef struct {
    QuerySeries series;
    const Metric *metric;
    bool hidden;  /* In every layout. */
    bool in_rows; /* Rows of this scope have it, in some layout. */
    bool named, chosen;
} SeriesCandidate;

typedef ARRAY(SeriesCandidate) SeriesCandidates;

typedef enum {
    MATCH_EXACTLY,
    MATCH_ANY_CASE,
    MATCH_LOOSELY,
} Strictness;

const Metric *layout_find_metric(const Layout *layout, const char *name)
{
    ARRAY_FOREACH (metric, layout->metrics)
        if (text_equal(metric->name, name))
            return metric;
    return NULL;
}

/* Adds the names of the columns that a metric reads. */
static void list_columns(const Metric *metric, Strings *names)
{
    SCOPED(expr_free) Expr *expr = NULL;
    if (!metric || !metric->expression)
        return;
    int r = expr_parse(metric->expression, &expr, NULL);
    for (size_t i = 0; r >= 0 && i < expr_input_count(expr); i++) {
        const ExprInput *input = expr_input(expr, i);
        if (input->kind == INPUT_NAME || input->kind == INPUT_SOURCE_COUNT)
            strings_add(names, input->name);
    }
}

/* A total is of the outermost cgroups, whose own use says nothing about the whole. */
static bool column_in_rows(const Grouping *grouping, const Column *column)
{
    if (grouping_is_total(grouping) && text_equal(column->name, OWN_TIME_COLUMN))
        return false;
    return grouping_has_column(grouping, column);
}

static bool metric_in_rows(const Grouping *grouping, const Layout *layout, const Metric *metric)
{
    SCOPED(strings_done) Strings names = {0};
    list_columns(metric, &names);
    ARRAY_FOREACH (name, names) {
        int column = layout_find_column(layout, *name);
        if (column >= 0 && !column_in_rows(grouping, &layout->columns.items[column]))
            return false;
    }
    return grouping_has_metric(grouping, metric);
}

static SeriesCandidate *find_or_add(SeriesCandidates *candidates, SeriesCandidate added)
{
    ARRAY_FOREACH (candidate, *candidates)
        if (!candidate->metric == !added.metric && text_equal(candidate->series.name, added.series.name)) {
            candidate->hidden &= added.hidden;
            return candidate;
        }
    return ARRAY_PUSH(*candidates, added);
}

/* Events, and then metrics, each in the order of the newest layout. */
static void list_candidates(const Grouping *grouping, const Layouts *layouts, SeriesCandidates *candidates)
{
    for (size_t i = layouts->count; i-- > 0;)
        ARRAY_FOREACH (column, layouts->items[i]->columns) {
            SeriesCandidate added = {.series = {column->name, column->unit, column}, .hidden = column->hidden};
            find_or_add(candidates, added)->in_rows |= column_in_rows(grouping, column);
        }
    for (size_t i = layouts->count; i-- > 0;)
        ARRAY_FOREACH (metric, layouts->items[i]->metrics) {
            SeriesCandidate added = {
                .series = {metric->name, metric->unit}, .metric = metric, .hidden = metric->hidden};
            SeriesCandidate *candidate = find_or_add(candidates, added);
            candidate->in_rows = candidate->in_rows || metric_in_rows(grouping, layouts->items[i], metric);
        }
}

/* Of a cgroup or process they count the same, and which one a session has depends on its other targets. */
static bool is_clock(const char *name)
{
    return text_equal(name, "cpu-clock") || text_equal(name, "task-clock");
}

/* What shows CPU time, the most readable first, and its counterpart for a cgroup's own use. */
static const struct {
    const char *whole, *own;
} cpu_times[] = {
    {"cpus_busy", "own_cpus_busy"},
    {"cpu-clock", OWN_TIME_COLUMN},
    {"task-clock", OWN_TIME_COLUMN},
    {"cpu_utilization", "own_cpus_busy"},
};

bool series_is_cpu_time(const QuerySeries *series)
{
    for (size_t i = 0; i < LENGTH_OF(cpu_times); i++)
        if (text_equal(series->name, cpu_times[i].whole))
            return true;
    return false;
}

/* cycles finds cycles:u and cpu_core/cycles/, and cpu/event=1,name=x/ finds x. */
static bool event_resembles(const char *typed, const char *name)
{
    if (is_clock(typed) && is_clock(name))
        return true;
    const char *modifiers = *typed ? text_after(name, typed) : NULL, *terms = strchr(name, '/');
    if (modifiers && (*modifiers == ':' || modifiers[-1] == '/') && !modifiers[strspn(modifiers, ":ukhIGHpPSDWe")])
        return true;
    const char *after_terms = terms ? text_after(terms + 1, typed) : NULL;
    const char *given_name = strstr(typed, "name=");
    if (given_name) {
        given_name += strlen("name=");
        given_name = text_after(given_name + strspn(given_name, "'\""), name);
    }
    return (after_terms && *after_terms == '/') || (given_name && strchr(",/'\"", *given_name));
}

static bool in_set(const char *typed, const Metric *metric)
{
    ARRAY_FOREACH (set, metric->sets)
        if (strcasecmp(*set, typed) == 0)
            return true;
    return false;
}

static bool matches(const char *typed, const SeriesCandidate *candidate, Strictness strictness)
{
    const char *name = candidate->series.name;
    if (strictness != MATCH_LOOSELY)
        return (strictness == MATCH_EXACTLY ? strcmp : strcasecmp)(typed, name) == 0;
    return fnmatch(typed, name, 0) == 0 ||
           (candidate->metric ? in_set(typed, candidate->metric) : event_resembles(typed, name));
}

typedef enum {
    WANT_EVENT = 1,
    WANT_METRIC = 2,
} Wanted;

typedef ARRAY(SeriesCandidate *) SeriesMatches;

static Wanted kind_of(const SeriesCandidate *candidate)
{
    return candidate->metric ? WANT_METRIC : WANT_EVENT;
}

static void explain_unrecorded(const Selection *selection, const SeriesCandidates *candidates, const char *typed,
                               unsigned wanted, Error *error)
{
    Nearest nearest = {.typed = typed, .lister = "pmuctl show"};
    ARRAY_FOREACH (candidate, *candidates) {
        if (kind_of(candidate) & wanted) {
            nearest_offer(&nearest, candidate->series.name);
            for (size_t i = 0; wanted == WANT_METRIC && i < candidate->metric->sets.count; i++)
                nearest_offer(&nearest, candidate->metric->sets.items[i]);
        } else if (matches(typed, candidate, MATCH_ANY_CASE)) {
            error_write(error, ERROR_UNKNOWN_NAME, "'%s' is %s; select it with %s", typed,
                        candidate->metric ? "a metric" : "an event", candidate->metric ? "-M" : "-e");
            return;
        }
    }
    for (Wanted kind = WANT_EVENT; selection->name_exists && kind <= WANT_METRIC; kind++) {
        bool metric = kind == WANT_METRIC;
        if (!selection->name_exists(selection->name_context, typed, metric))
            continue;
        error_write(error, ERROR_UNKNOWN_NAME, "this session did not record '%s'; 'pmuctl start %s %s' records it",
                    typed, metric ? "-M" : "-e", typed);
        return;
    }
    static const char *const nouns[] = {
        [WANT_EVENT] = "event", [WANT_METRIC] = "metric", [WANT_EVENT | WANT_METRIC] = "event or metric"};
    error_write(error, ERROR_UNKNOWN_NAME, "this session has no %s '%.400s'%s", nouns[wanted], typed,
                nearest_advice(&nearest).text);
}

/* Adds the strictest matches that there are, and fails if there is none. */
static int find_matches(const Selection *selection, const SeriesCandidates *candidates, const char *typed,
                        unsigned wanted, SeriesMatches *found, Error *error)
{
    size_t before = found->count;
    for (Strictness strictness = MATCH_EXACTLY; strictness <= MATCH_LOOSELY && found->count == before; strictness++)
        ARRAY_FOREACH (candidate, *candidates)
            if (kind_of(candidate) & wanted && matches(typed, candidate, strictness)) {
                candidate->named |= strictness != MATCH_LOOSELY;
                ARRAY_PUSH(*found, candidate);
            }
    if (found->count > before)
        return 0;
    explain_unrecorded(selection, candidates, typed, wanted, error);
    return ERROR_UNKNOWN_NAME;
}

static int find_all(const Selection *selection, const SeriesCandidates *candidates, const Strings *names, Wanted wanted,
                    SeriesMatches *found, Error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < names->count; i++)
        r = find_matches(selection, candidates, names->items[i], wanted, found, error);
    return r;
}

static char *explain_absence(const SeriesCandidate *candidate, const Grouping *grouping)
{
    const Column *column = candidate->series.column;
    Scope scope = column ? column->scope : candidate->metric->scope;
    const char *name = candidate->series.name, *by = scope_names[grouping->by];
    bool of_other_targets = scope_infos[scope].role == LISTS_TARGETS && !(kinds_of_scope(scope) & grouping->kinds);
    if (of_other_targets && (scope != SCOPE_CGROUP || !grouping_reads_tasks(grouping)))
        return xasprintf("'%s' has no value by %s; it is measured for %s", name, by, scope_infos[scope].targets);
    if (column && column->kind == COLUMN_PRESSURE)
        return xasprintf("'%s' has no value by %s; pressure is the machine's or one cgroup's own", name, by);
    if (grouping_reads_machine(grouping) && scope < grouping->by)
        return xasprintf("'%s' has no value by %s; it is stored by %s at the finest", name, by, scope_names[scope]);
    return xasprintf("'%s' has no value by %s", name, by);
}

static size_t add_input(SeriesSet *set, const Layouts *layouts, const char *name)
{
    for (size_t i = layouts->count; series_find_input(set, name) < 0 && i-- > 0;) {
        int index = layout_find_column(layouts->items[i], name);
        if (index < 0)
            continue;
        const Column *column = *ARRAY_PUSH(set->inputs, &layouts->items[i]->columns.items[index]);
        map_put_named(&set->inputs_by_name, column->name, (void *)set->inputs.count);
    }
    return series_find_input(set, name);
}

static void show(SeriesSet *set, const Layouts *layouts, QuerySeries series)
{
    if (series.column)
        series.input = add_input(set, layouts, series.name);
    ARRAY_PUSH(set->shown, series);
    for (size_t i = 0; !series.column && i < layouts->count; i++) {
        SCOPED(strings_done) Strings names = {0};
        list_columns(layout_find_metric(layouts->items[i], series.name), &names);
        ARRAY_FOREACH (name, names)
            add_input(set, layouts, *name);
    }
}

static int refuse_absent(const SeriesCandidate *candidate, const Grouping *grouping, Error *error)
{
    SCOPED(free) char *reason = explain_absence(candidate, grouping);
    return error_set(error, ERROR_USAGE, "%s", reason);
}

static int find_selected(const Selection *selection, const SeriesCandidates *candidates, SeriesMatches *found,
                         Error *error)
{
    int r = find_all(selection, candidates, &selection->events, WANT_EVENT, found, error);
    if (r == 0)
        r = find_all(selection, candidates, &selection->metrics, WANT_METRIC, found, error);
    if (r < 0 || found->count > 0)
        return r;
    ARRAY_FOREACH (candidate, *candidates)
        if (!candidate->hidden && candidate->in_rows)
            ARRAY_PUSH(*found, candidate);
    return 0;
}

static int index_of(const SeriesMatches *found, const char *name)
{
    ARRAY_FOREACH (match, *found)
        if (text_equal((*match)->series.name, name))
            return match - found->items;
    return -1;
}

/* Puts own use right after the CPU time, if the session has it and it does not come earlier. */
static void add_own_use(const SeriesCandidates *candidates, SeriesMatches *found)
{
    for (size_t i = 0; i < LENGTH_OF(cpu_times); i++) {
        int whole = index_of(found, cpu_times[i].whole);
        ARRAY_FOREACH (own, *candidates)
            if (whole >= 0 && text_equal(own->series.name, cpu_times[i].own)) {
                *ARRAY_OPEN_GAP(*found, whole + 1) = own;
                return;
            }
    }
}

static int choose(const Selection *selection, const Grouping *grouping, const Layouts *layouts,
                  SeriesCandidates *candidates, SeriesMatches *found, SeriesSet *set, NoteList *notes, Error *error)
{
    int r = find_selected(selection, candidates, found, error);
    if (r < 0)
        return r;
    size_t selected = found->count;
    if (selection->sort)
        r = find_matches(selection, candidates, selection->sort, WANT_EVENT | WANT_METRIC, found, error);
    if (r < 0)
        return r;
    const SeriesCandidate *sort = selection->sort ? found->items[selected] : NULL;
    if (sort && !sort->in_rows)
        return refuse_absent(sort, grouping, error);

    found->count = selected + !!sort;
    if (selection->own_use && grouping->by == SCOPE_CGROUP)
        add_own_use(candidates, found);
    for (size_t i = 0; i < found->count; i++) {
        SeriesCandidate *candidate = found->items[i];
        if (!candidate->in_rows && candidate->named) {
            SCOPED(free) char *reason = explain_absence(candidate, grouping);
            note_add_about(notes, NOTE_NO_VALUE, candidate->series.name, "%s", reason);
        }
        if (!candidate->in_rows || candidate->chosen)
            continue;
        candidate->chosen = true;
        if (candidate == sort)
            set->sort = set->shown.count;
        show(set, layouts, candidate->series);
    }
    if (set->shown.count > 0)
        return 0;
    if (selected > 0)
        return refuse_absent(found->items[0], grouping, error);
    return error_set(error, ERROR_USAGE, "this session stores nothing by %s; try a wider scope",
                     scope_names[grouping->by]);
}

int series_choose(const Selection *selection, const Grouping *grouping, const Layouts *layouts, SeriesSet *ret,
                  NoteList *notes, Error *error)
{
    SeriesCandidates candidates = {0};
    SeriesMatches found = {0};
    SCOPED(series_done) SeriesSet set = {0};
    list_candidates(grouping, layouts, &candidates);
    int r = choose(selection, grouping, layouts, &candidates, &found, &set, notes, error);
    free(candidates.items);
    free(found.items);
    if (r < 0)
        return r;
    *ret = EXCHANGE(set, (SeriesSet){0});
    return 0;
}

SeriesSet series_for_ranking(const SeriesSet *set, const Layouts *layouts)
{
    SeriesSet ranking = {0};
    show(&ranking, layouts, set->shown.items[set->sort]);
    return ranking;
}

void series_done(SeriesSet *set)
{
    free(set->shown.items);
    free(set->inputs.items);
    map_done(&set->inputs_by_name);
}
