/* The parts of a report that run over time. Each has a budget of values, which bounds the file's size. */
#include "client/display/column_facts.h"
#include "client/report/report.h"
#include "lib/duration.h"
#include "lib/text.h"

#define TIMELINE_VALUES 60000
#define LINE_VALUES 200000
#define DEVICE_LINE_VALUES 40000
#define HEAT_MAP_VALUES 120000
#define MAX_POINTS 1500
#define MAX_HEAT_MAP_POINTS 700
#define MAX_PHASE_POINTS 20000
/* A user's own step may take this many times the budgets. */
#define OWN_STEP_FACTOR 10

#define MAX_STEP_NS (3650 * NS_PER_DAY)
#define MAX_LINES 8
#define MIN_OWN_CPUS 0.005
#define MAX_HEAT_MAP_COLUMNS 4
#define MAX_PHASES 200
#define MAX_SPANS 1000

/* A round step above this one. */
static int64_t longer_step(int64_t step_ns)
{
    static const int64_t milliseconds[] = {20,      50,      100,     200,      500,      1000,     2000,    5000,
                                           10000,   15000,   30000,   60000,    120000,   300000,   600000,  900000,
                                           1800000, 3600000, 7200000, 10800000, 21600000, 43200000, 86400000};
    for (size_t i = 0; i < LENGTH_OF(milliseconds); i++)
        if (milliseconds[i] * NS_PER_MS > step_ns)
            return milliseconds[i] * NS_PER_MS;
    return 2 * step_ns;
}

/* No shorter step gives this few points. */
static int64_t shortest_step(const Report *report, size_t points)
{
    return (report->until_ns - report->since_ns) / (int64_t)(points - 2);
}

int64_t report_choose_step(const Report *report, size_t points)
{
    int64_t shortest_ns = shortest_step(report, points);
    return report->interval_ns == 0 || report->interval_ns >= shortest_ns ? 0 : longer_step(shortest_ns - 1);
}

void report_set_step(json_t *select, int64_t step_ns)
{
    json_object_del(select, "step");
    if (step_ns > 0)
        json_object_set_new(select, "step", json_string(duration_format(step_ns).text));
}

typedef struct {
    const char *key;
    size_t targets, columns, max_points, max_values;
    const Strings *only;
} SheetPlan;

/* Phases and restarts make more intervals than the session's own length suggests, so a step may prove too short. */
static int add_series(Report *report, json_t *select, SheetPlan plan, Error *error)
{
    if (text_equal(json_get_string(report->asked, "step"), "all") || plan.targets == 0)
        return 0;
    size_t factor = report->step_ns ? OWN_STEP_FACTOR : 1, columns = MAX(plan.columns, 1);
    /* A record's time, length and target weigh about as much as two values. */
    size_t points = MAX(factor * MIN(plan.max_points, plan.max_values / plan.targets / (columns + 2)), 4);
    int64_t fitting_ns = report_choose_step(report, points), step_ns = MAX(fitting_ns, report->step_ns);
    SheetLimits limits = {.max_records = points * plan.targets, .max_values = SIZE_MAX, .only = plan.only};
    int r;
    for (;; step_ns = longer_step(MAX(step_ns, shortest_step(report, points)))) {
        report_set_step(select, step_ns);
        r = report_add_sheet(report, plan.key, select, limits, error);
        if (r != SHEET_FULL || step_ns > MAX_STEP_NS)
            break;
    }
    if (r < 0)
        return r;
    if (report->step_ns && step_ns > report->step_ns)
        note_add(&report->source.notes, NOTE_OTHER, "--step %s gives too many points, so some charts have steps of %s",
                 duration_format(report->step_ns).text, duration_format(step_ns).text);
    return json_object_set_new(json_object_get(report->data, plan.key), "step_ms", json_integer(step_ns / NS_PER_MS));
}

int gather_timeline(Report *report, Error *error)
{
    const json_t *total = json_object_get(report->data, "total");
    SCOPED(json_decref) json_t *select = report_select(report, SCOPE_SYSTEM);
    SheetPlan plan = {"timeline", sheet_target_count(total), sheet_column_count(total),
                      MAX_POINTS, TIMELINE_VALUES,           NULL};
    return add_series(report, select, plan, error);
}

static void add_leader(Strings *leaders, const char *name)
{
    if (leaders->count < MAX_LINES)
        strings_take_unique(leaders, xstrdup(name));
}

static void add_blamed(Strings *leaders, const json_t *entries)
{
    for (size_t i = 0; i < MIN(json_array_size(entries), MAX_LINES / 4); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (!json_object_get(entry, "cgroups")) /* The store has no series for a sum of short-lived ones. */
            add_leader(leaders, json_get_string(entry, "target"));
    }
}

/* A row's CPU time in seconds by the table's "clock" or "own_use", or 0 if it has no such value. */
static double read_cpu_seconds(const json_t *table, size_t row, const char *purpose)
{
    const char *name = json_get_string(table, purpose);
    Value value = sheet_value(table, name, row);
    if (!value_has_number(&value))
        return 0;
    return column_is(name, TRAIT_CPU_TIME) ? value.real / NS_PER_S : value.real * sheet_seconds(table, row);
}

typedef struct {
    size_t row;
    double use;
    bool parent;
} RankedSeriesRow;

static int compare_ranked(const void *left, const void *right)
{
    const RankedSeriesRow *a = left, *b = right;
    if (a->use != b->use)
        return a->use > b->use ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

/* A parent's whole line would repeat its children's, so it is ranked and drawn by its own use. */
static void add_cgroups(const Report *report, const json_t *table, Strings *leaders, Strings *own_lines)
{
    size_t count = sheet_target_count(table);
    bool by_use = !json_object_get(report->asked, "sort") && !report_names_series(report);
    SCOPED(free) bool *is_parent = sheet_find_parents(table);
    SCOPED(free) RankedSeriesRow *ranking = xcalloc(count + 1, sizeof(RankedSeriesRow));
    for (size_t row = 0; row < count; row++) {
        bool parent = is_parent[row] && count > 1;
        double cpu_seconds = read_cpu_seconds(table, row, parent ? "own_use" : "clock");
        ranking[row] = (RankedSeriesRow){row, by_use ? cpu_seconds : 0, parent};
    }
    qsort(ranking, count, sizeof(RankedSeriesRow), compare_ranked);
    for (const RankedSeriesRow *ranked = ranking; ranked < ranking + count; ranked++) {
        const char *path = sheet_target_name(table, ranked->row);
        double own_cpus = read_cpu_seconds(table, ranked->row, "own_use") / sheet_seconds(table, ranked->row);
        bool own = ranked->parent && own_cpus >= MIN_OWN_CPUS;
        if (own)
            strings_add(own_lines, path);
        if (own || !ranked->parent)
            add_leader(leaders, path);
    }
}

/* Those that the findings name, unless the user chose, and then the busiest or the table's first. */
static void choose_leaders(Report *report, const json_t *table, bool cgroups, Strings *leaders)
{
    size_t count = sheet_target_count(table);
    bool named = json_object_get(report->asked, "cgroups");
    bool chosen = named || json_object_get(report->asked, "top");
    if (!cgroups || (chosen && count <= MAX_LINES && (named || json_object_get(report->asked, "sort")))) {
        for (size_t i = 0; i < count; i++)
            add_leader(leaders, sheet_target_name(table, i));
        return;
    }
    const json_t *blame = chosen ? NULL : json_object_get(report->data, "blame");
    add_blamed(leaders, json_object_get(blame, "victims"));
    const json_t *throttled = json_object_get(json_object_get(report->data, "findings"), "throttled");
    if (!chosen && json_array_size(throttled) > 0)
        add_leader(leaders, json_get_string(json_array_get(throttled, 0), "name"));
    size_t victims = leaders->count;
    add_blamed(leaders, json_object_get(blame, "suspects"));
    SCOPED(strings_done) Strings own_lines = {0};
    add_cgroups(report, table, leaders, &own_lines);

    /* A victim keeps its whole line, which has its pressure. */
    json_t *paths = json_array();
    for (size_t i = victims; i < leaders->count; i++)
        if (strings_contain(&own_lines, leaders->items[i]))
            json_array_append_new(paths, json_text(leaders->items[i]));
    json_object_set_new(report->data, "own_lines", paths);
}

/* Whether the daemon would take each path as just that, and not as a glob. */
static bool are_plain(const Strings *paths)
{
    ARRAY_FOREACH (path, *paths)
        if (strpbrk(*path, "*?["))
            return false;
    return true;
}

int gather_lines(Report *report, Error *error)
{
    const json_t *table = json_object_get(report->data, "table");
    Scope by = sheet_scope(table);
    if (by == SCOPE_COUNT || scope_infos[by].role == DIVIDES_TIME)
        return 0;
    SCOPED(strings_done) Strings leaders = {0};
    choose_leaders(report, table, by == SCOPE_CGROUP, &leaders);
    SCOPED(json_decref) json_t *select = report_select(report, by);
    SheetPlan plan = {"lines", leaders.count, sheet_column_count(table), MAX_POINTS, LINE_VALUES, &leaders};
    if (by == SCOPE_CGROUP && are_plain(&leaders)) {
        SCOPED(json_decref) json_t *narrowed = json_copy(select);
        json_object_set_new(narrowed, "cgroups", json_from_strings(&leaders));
        int r = add_series(report, narrowed, plan, error);
        /* A path that is not UTF-8 arrives escaped, and the daemon does not know it in that form. */
        if (r != ERROR_UNKNOWN_NAME)
            return r;
    }
    return add_series(report, select, plan, error);
}

static double device_load(const json_t *sheet, size_t row)
{
    double load = 0;
    size_t i;
    const json_t *column;
    json_array_foreach (json_object_get(sheet, "columns"), i, column)
        if (column_is(json_get_string(column, "name"), TRAIT_DEVICE_LOAD))
            load += sheet_value(sheet, json_get_string(column, "name"), row).real;
    return load;
}

static void choose_devices(const json_t *sheet, Strings *leaders)
{
    size_t count = sheet_target_count(sheet);
    SCOPED(free) RankedSeriesRow *ranking = xcalloc(count + 1, sizeof(RankedSeriesRow));
    for (size_t row = 0; row < count; row++)
        ranking[row] = (RankedSeriesRow){row, device_load(sheet, row), /* parent */ false};
    qsort(ranking, count, sizeof(RankedSeriesRow), compare_ranked);
    for (size_t i = 0; i < count; i++)
        add_leader(leaders, sheet_target_name(sheet, ranking[i].row));
}

int gather_device_lines(Report *report, Error *error)
{
    size_t i;
    const json_t *sheet;
    json_array_foreach (json_object_get(report->data, "devices"), i, sheet) {
        SCOPED(strings_done) Strings leaders = {0};
        choose_devices(sheet, &leaders);
        SCOPED(json_decref) json_t *select = report_select(report, sheet_scope(sheet));
        SCOPED(free) char *key = xasprintf("%s_lines", scope_names[sheet_scope(sheet)]);
        SheetPlan plan = {key, leaders.count, sheet_column_count(sheet), MAX_POINTS, DEVICE_LINE_VALUES, &leaders};
        int r = add_series(report, select, plan, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* The first few columns of the sheet that tell CPUs apart, as a selection. */
static void choose_heat_map_columns(const Report *report, const json_t *sheet, json_t *select)
{
    json_t *metrics = json_array(), *events = json_array(), *column;
    bool named = report_names_series(report);
    for (int pass = 0; pass < 2; pass++) {
        size_t i;
        json_array_foreach (json_object_get(sheet, "columns"), i, column) {
            const char *name = json_get_string(column, "name");
            bool metric = text_equal(json_get_string(column, "kind"), "metric");
            bool wanted = sheet_values(sheet, name) && (named || !column_is(name, TRAIT_CLOCK));
            if (wanted && metric == (pass == 0) &&
                json_array_size(metrics) + json_array_size(events) < MAX_HEAT_MAP_COLUMNS)
                json_array_append_new(metric ? metrics : events, json_string(name));
        }
    }
    json_object_set_new(select, "metrics", metrics);
    json_object_set_new(select, "events", events);
}

int gather_heat_map(Report *report, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(report, SCOPE_CPU), *totals = NULL;
    int r = sheet_query(&report->source, select, (SheetLimits){SIZE_MAX, SIZE_MAX, .truncates = true}, &totals, error);
    if (r < 0)
        return unless_absent(r);
    choose_heat_map_columns(report, totals, select);
    size_t columns =
        json_array_size(json_object_get(select, "metrics")) + json_array_size(json_object_get(select, "events"));
    SheetPlan plan = {
        "cpus", columns > 0 ? sheet_target_count(totals) : 0, columns, MAX_HEAT_MAP_POINTS, HEAT_MAP_VALUES, NULL};
    return add_series(report, select, plan, error);
}

typedef struct {
    json_t *spans;
    int64_t step_ns, step_end_ns, end_ns;
    bool overflowed;
} Spans;

/* The phases of one step are laid end to end, since a step does not tell where in it each lay. */
static void add_span(Spans *spans, const Record *record)
{
    int64_t start_ns = record->time_ns - (spans->step_ns ?: record->length_ns);
    if (spans->step_ns && record->time_ns == spans->step_end_ns)
        start_ns = spans->end_ns;
    spans->step_end_ns = record->time_ns;
    spans->end_ns = start_ns + record->length_ns;
    if (text_equal(record->target, "-"))
        return;

    json_t *last = json_array_get(spans->spans, json_array_size(spans->spans) - 1);
    int64_t slack_ns = MAX(record->length_ns, spans->step_ns) / 20;
    if (text_equal(json_get_string(last, "label"), record->target) &&
        llabs(start_ns - json_get_integer(last, "end_ns")) <= slack_ns)
        json_object_set_new(last, "end_ns", json_integer(spans->end_ns));
    else if (json_array_size(spans->spans) < MAX_SPANS)
        json_array_append_new(spans->spans, json_pack("{ss sI sI}", "label", record->target, "start_ns",
                                                      (json_int_t)start_ns, "end_ns", (json_int_t)spans->end_ns));
    else
        spans->overflowed = true;
}

static int add_spans(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    for (size_t i = 0; i < batch->record_count; i++)
        add_span(context, &batch->records[i]);
    return 0;
}

int gather_phases(Report *report, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(report, SCOPE_PHASE);
    SheetLimits limits = {MAX_PHASES, TIMELINE_VALUES, .truncates = true};
    int r = report_add_sheet(report, "phases", select, limits, error);
    const json_t *phases = json_object_get(report->data, "phases");
    if (r < 0 || (sheet_target_count(phases) == 1 && text_equal(sheet_target_name(phases, 0), "-")))
        return unless_absent(r);

    Spans spans = {.spans = json_array(), .step_ns = report_choose_step(report, MAX_PHASE_POINTS)};
    json_object_set_new(report->data, "phase_spans", spans.spans);
    report_set_step(select, spans.step_ns);
    r = rows_query_noting(report->source.client, report->source.session, select, &report->source.notes, add_spans,
                          &spans, error);
    if (spans.overflowed)
        note_add(&report->source.notes, NOTE_OTHER, "the charts show only the first %d spans of phases", MAX_SPANS);
    return r;
}
