#include "metrics/choice.h"

#include "lib/log.h"
#include "lib/text.h"
#include "metrics/binder.h"
#include "model/values.h"

#define DEFAULT_SET "default"
#define MAX_NAMES 1000

/* A metric that the session will record. */
typedef struct {
    const MetricInfo *info;
    bool optional;
    bool hidden;
    Expr *formula;     /* NULL if it is unsupported. */
    char *unsupported; /* NULL if it is not. */
    Scope scope;
    Strings columns; /* For each input of the formula: its column, or NULL. */
} Pick;

typedef struct {
    const MetricCatalog *catalog;
    Planner *planner;
    Binder *binder;
    Strings *files;
    ARRAY(Pick) picks;
    Strings raw_events; /* Those that only a metric file asked for, by their encoding. */
} Chooser;

static void chooser_done(Chooser *chooser)
{
    ARRAY_FOREACH (pick, chooser->picks) {
        expr_free(pick->formula);
        free(pick->unsupported);
        strings_done(&pick->columns);
    }
    free(chooser->picks.items);
    strings_done(&chooser->raw_events);
    binder_free(chooser->binder);
    planner_free(chooser->planner);
}
DEFINE_SCOPED_VALUE(Chooser, chooser_done)

void choice_done(Choice *choice)
{
    if (choice->plan)
        plan_free(STEAL(choice->plan));
    metrics_done(&choice->metrics);
    strings_done(&choice->files);
}

static bool is_default_set(const char *name)
{
    return strcasecmp(name, DEFAULT_SET) == 0;
}

static Pick *find_pick(const Chooser *chooser, const MetricInfo *info)
{
    ARRAY_FOREACH (pick, chooser->picks)
        if (pick->info == info)
            return pick;
    return NULL;
}

static void ask_for(Chooser *chooser, const MetricInfo *info, bool optional)
{
    Pick *pick = find_pick(chooser, info);
    if (pick)
        pick->optional = pick->optional && optional;
    else
        ARRAY_PUSH(chooser->picks, (Pick){.info = info, .optional = optional});
}

/* Asks for the metric of this name, or else for the set. */
static bool ask_catalog(Chooser *chooser, const MetricCatalog *catalog, const char *name)
{
    const MetricInfo *named = metric_catalog_find(catalog, name);
    if (named) {
        ask_for(chooser, named, false);
        return true;
    }
    bool found = false;
    ARRAY_FOREACH (info, catalog->metrics) {
        if (metric_info_in_set(info, name)) {
            ask_for(chooser, info, info->optional || (catalog == chooser->catalog && is_default_set(name)));
            found = true;
        }
    }
    return found;
}

static int ask_by_name(Chooser *chooser, const char *name, Error *error)
{
    const char *unprefixed = text_after(name, VENDOR_PREFIX);
    bool found = false;
    if (!unprefixed)
        found = ask_catalog(chooser, chooser->catalog, name);
    if (!found)
        found = ask_catalog(chooser, binder_vendor_metrics(chooser->binder), unprefixed ?: name);
    if (found)
        return 0;
    return binder_unknown_metric(chooser->binder, unprefixed ?: name, unprefixed != NULL, error);
}

/* Cycles and instructions have counters of their own on Intel, and leave four of six elsewhere. */
static int add_default_events(Chooser *chooser, const ChoiceRequest *request, Error *error)
{
    const char *clock = request->no_cpus ? "task-clock" : "cpu-clock";
    const char *const events[] = {clock,          "context-switches", "cpu-migrations", "page-faults",
                                  "major-faults", "cycles",           "instructions"};
    int r = 0;
    for (size_t i = 0; r >= 0 && i < LENGTH_OF(events); i++) {
        if (planner_find(chooser->planner, events[i]))
            continue;
        const char *reason = planner_why_not(chooser->planner, events[i]);
        if (reason)
            log_debug("the default set leaves out %s: %s", events[i], reason);
        else
            r = planner_add_list(chooser->planner, events[i], chooser->files, error);
    }
    return r;
}

static int add_cpu_time(Chooser *chooser, const ChoiceRequest *request, Error *error)
{
    if (!request->no_cpus) {
        strings_add_unique(chooser->files, "cpu.busy");
        return 0;
    }
    bool has_clock = planner_find(chooser->planner, "task-clock") || planner_find(chooser->planner, "cpu-clock");
    if (has_clock || planner_why_not(chooser->planner, "task-clock"))
        return 0;
    return planner_add_list(chooser->planner, "task-clock", chooser->files, error);
}

static int read_request(Chooser *chooser, const ChoiceRequest *request, Error *error)
{
    SCOPED(strings_done) Strings names = {0};
    size_t event_lists = request->events ? request->events->count : 0;
    for (size_t i = 0; request->metrics && i < request->metrics->count; i++) {
        size_t before = names.count;
        strings_split(&names, request->metrics->items[i], ",");
        if (names.count == before)
            return error_set(error, ERROR_USAGE, "-M needs the name of a metric or a set; see 'pmuctl metrics'");
        if (names.count > MAX_NAMES)
            return error_set(error, ERROR_LIMIT, "-M names more than %d metrics and sets", MAX_NAMES);
    }
    if (event_lists == 0 && names.count == 0)
        strings_add(&names, DEFAULT_SET);

    int r = 0;
    for (size_t i = 0; r >= 0 && i < event_lists; i++)
        r = planner_add_list(chooser->planner, request->events->items[i], chooser->files, error);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        r = ask_by_name(chooser, names.items[i], error);
        if (r >= 0 && is_default_set(names.items[i]))
            r = add_default_events(chooser, request, error);
    }
    return r;
}

static bool reads_event(const ExprInput *input)
{
    return expr_input_is_column(input) && value_find(input->name) < 0;
}

static Strings events_of(const Expr *formula)
{
    Strings events = {0};
    for (size_t i = 0; formula && i < expr_input_count(formula); i++)
        if (reads_event(expr_input(formula, i)))
            strings_take_unique(&events, xstrdup(expr_input(formula, i)->name));
    return events;
}

/* `columns` has the column of each of `events`. */
static void note_columns(Pick *pick, const Strings *events, const Strings *columns)
{
    for (size_t i = 0; i < expr_input_count(pick->formula); i++) {
        const ExprInput *input = expr_input(pick->formula, i);
        char **column = ARRAY_PUSH(pick->columns, NULL);
        for (size_t j = 0; reads_event(input) && j < MIN(events->count, columns->count); j++)
            if (text_equal(input->name, events->items[j]))
                *column = xstrdup(columns->items[j]);
    }
}

static int add_inputs(Chooser *chooser, Pick *pick, Error *error)
{
    SCOPED(strings_done) Strings events = events_of(pick->formula), columns = {0};
    ARRAY_FOREACH (event, events)
        if (binder_event_name(chooser->binder, *event) && !planner_find(chooser->planner, *event))
            strings_add(&chooser->raw_events, *event);
    int r = planner_add_inputs(chooser->planner, &events, !pick->info->apart, &columns, error);
    if (r < 0)
        return r;
    note_columns(pick, &events, &columns);
    for (size_t i = 0; i < expr_input_count(pick->formula); i++) {
        const ExprInput *input = expr_input(pick->formula, i);
        if (expr_input_is_column(input) && !reads_event(input))
            strings_take_unique(chooser->files, xstrdup(input->name));
    }
    return 0;
}

static size_t count_events(const Pick *pick)
{
    SCOPED(strings_done) Strings events = events_of(pick->formula);
    return events.count;
}

static int compare_larger_first(const void *a, const void *b)
{
    const Pick *first = *(Pick *const *)a, *second = *(Pick *const *)b;
    int difference = (int)count_events(second) - (int)count_events(first);
    return difference ?: (first > second) - (first < second);
}

/* The metrics with most events go first, so that the others find theirs already grouped. */
static int add_asked_metrics(Chooser *chooser, Error *error)
{
    SCOPED(free) Pick **order = xcalloc(chooser->picks.count + 1, sizeof(*order));
    size_t count = 0;
    ARRAY_FOREACH (pick, chooser->picks) {
        Error reason;
        BindTo to = pick->optional ? BIND_UNASKED : BIND_COUNTABLE;
        if (binder_bind(chooser->binder, pick->info, to, &pick->formula, &pick->scope, &reason) < 0)
            pick->unsupported = xstrdup(reason.message);
        else
            order[count++] = pick;
    }
    qsort(order, count, sizeof(*order), compare_larger_first);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = add_inputs(chooser, order[i], error);
    return r;
}

static void add_hidden_metrics(Chooser *chooser)
{
    ARRAY_FOREACH (info, chooser->catalog->metrics) {
        Pick pick = {.info = info, .hidden = true};
        if (find_pick(chooser, info) ||
            binder_bind(chooser->binder, info, BIND_COUNTED, &pick.formula, &pick.scope, NULL) < 0)
            continue;
        SCOPED(strings_done) Strings events = events_of(pick.formula), columns = {0};
        ARRAY_FOREACH (event, events)
            strings_add(&columns, planner_find(chooser->planner, *event));
        note_columns(&pick, &events, &columns);
        ARRAY_PUSH(chooser->picks, pick);
    }
}

static Event *find_event(const Plan *plan, const char *name)
{
    ARRAY_FOREACH (event, plan->events)
        if (text_equal(event->name, name))
            return event;
    return NULL;
}

static void rename_column(Chooser *chooser, Event *event, char *name)
{
    ARRAY_FOREACH (pick, chooser->picks)
        ARRAY_FOREACH (column, pick->columns)
            if (text_equal(*column, event->name))
                free(EXCHANGE(*column, xstrdup(name)));
    free(EXCHANGE(event->name, name));
}

/* People would rather read l1d.replacement than its encoding. */
static void name_raw_events(Chooser *chooser, Plan *plan)
{
    ARRAY_FOREACH (event, plan->events) {
        ARRAY_FOREACH (raw, chooser->raw_events) {
            const char *copy_number = text_after(event->name, *raw);
            if (!copy_number || (*copy_number && *copy_number != '#'))
                continue;
            SCOPED(free) char *name = xasprintf("%s%s", binder_event_name(chooser->binder, *raw), copy_number);
            if (!find_event(plan, name) && value_find(name) < 0)
                rename_column(chooser, event, STEAL(name));
            break;
        }
    }
}

/* Marks the metric unsupported if one of its events is, and widens its scope to that of its events. */
static void check_against_plan(Pick *pick, const Plan *plan)
{
    ARRAY_FOREACH (column, pick->columns) {
        const Event *event = *column ? find_event(plan, *column) : NULL;
        if (!event)
            continue;
        if (event->unsupported && !pick->unsupported) {
            Error reason;
            event_missing(event->name, event->unsupported, &reason);
            pick->unsupported = xstrdup(reason.message);
        }
        if (event->scope < SCOPE_CPU)
            pick->scope = scope_widest(pick->scope, event->scope);
    }
}

/* Queries will parse this text, so check that it still parses: long column names can take it past a limit. */
static char *format_formula(Pick *pick)
{
    SCOPED(free) char *text = expr_format(pick->formula, (const char *const *)pick->columns.items);
    SCOPED(expr_free) Expr *parsed = NULL;
    Error reason;
    if (expr_parse(text, &parsed, &reason) == 0)
        return STEAL(text);
    pick->unsupported = xstrdup(reason.message);
    return NULL;
}

static Metric record(const Binder *binder, Pick *pick)
{
    char *expression = pick->unsupported ? NULL : format_formula(pick);
    bool of_devices = !(kinds_of_scope(pick->scope) & kinds_where(kind_has_events));
    Metric metric = {
        .name = binder_metric_name(binder, pick->info),
        .description = xstrdup(pick->info->description),
        .unit = xstrdup(pick->info->unit),
        .expression = expression,
        .scope = pick->unsupported && !of_devices ? SCOPE_CPU : pick->scope,
        .hidden = pick->hidden || (pick->optional && pick->unsupported),
    };
    metric.unsupported = STEAL(pick->unsupported);
    if (metric.unsupported)
        log_debug("metric %s is %s: %s", metric.name, pick->optional ? "left out" : "unsupported", metric.unsupported);
    else if (!metric.hidden)
        log_debug("metric %s = %s", metric.name, metric.expression);
    ARRAY_FOREACH (set, pick->info->sets)
        if (!pick->optional || !metric.unsupported)
            strings_add(&metric.sets, *set);
    return metric;
}

int choice_make(EventCatalog *events, const MetricCatalog *metrics, const Host *host, const ChoiceRequest *request,
                Choice *ret, Strings *notes, Error *error)
{
    SCOPED(choice_done) Choice choice = {0};
    SCOPED(chooser_done) Chooser chooser = {.catalog = metrics, .files = &choice.files};
    chooser.planner = planner_new(events, host, request->options);
    chooser.binder = binder_new(events, metrics, host, request, chooser.planner, &choice.files);

    int r = read_request(&chooser, request, error);
    if (r >= 0)
        r = add_asked_metrics(&chooser, error);
    if (r >= 0 && request->cpu_time)
        r = add_cpu_time(&chooser, request, error);
    if (r < 0)
        return r;
    add_hidden_metrics(&chooser);
    r = planner_finish(chooser.planner, &choice.plan, notes, error);
    if (r < 0)
        return r;

    name_raw_events(&chooser, choice.plan);
    ARRAY_FOREACH (pick, chooser.picks) {
        check_against_plan(pick, choice.plan);
        ARRAY_PUSH(choice.metrics, record(chooser.binder, pick));
    }
    *ret = EXCHANGE(choice, (Choice){0});
    return 0;
}
