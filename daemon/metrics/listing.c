#include "metrics/listing.h"

#include <fnmatch.h>

#include "lib/text.h"
#include "metrics/binder.h"

/* A planner and a binder, to find out what a session could measure without starting one. */
typedef struct {
    ChoiceRequest request;
    Strings files;
    Planner *planner;
    Binder *binder;
} Trial;

static void trial_begin(Trial *trial, EventCatalog *events, const MetricCatalog *catalog, const Host *host)
{
    trial->planner = planner_new(events, host, trial->request.options);
    trial->binder = binder_new(events, catalog, host, &trial->request, trial->planner, &trial->files);
}

static void trial_done(Trial *trial)
{
    binder_free(trial->binder);
    planner_free(trial->planner);
}
DEFINE_SCOPED_VALUE(Trial, trial_done)

/* Adds the formula with the events' readable names, and what each of those stands for. */
static void describe_formula(json_t *entry, const Binder *binder, const Expr *formula)
{
    SCOPED(free) const char **names = xcalloc(expr_input_count(formula) + 1, sizeof(*names));
    json_t *events = json_object();
    for (size_t i = 0; i < expr_input_count(formula); i++) {
        const ExprInput *input = expr_input(formula, i);
        if (!expr_input_is_column(input))
            continue;
        names[i] = binder_event_name(binder, input->name);
        json_object_set_new(events, names[i] ?: input->name, json_text(input->name));
    }
    SCOPED(free) char *text = expr_format(formula, names);
    json_object_set_new(entry, "expression", json_text(text));
    json_object_set_new(entry, "events", events);
}

static json_t *describe(Trial *machine, Trial *tasks, const MetricInfo *info, const char *name)
{
    SCOPED(expr_free) Expr *of_machine = NULL, *of_tasks = NULL;
    Scope scope = SCOPE_CPU, task_scope = SCOPE_CPU;
    Error reason = {0};
    binder_bind(tasks->binder, info, BIND_COUNTABLE, &of_tasks, &task_scope, NULL);
    binder_bind(machine->binder, info, BIND_COUNTABLE, &of_machine, &scope, &reason);
    /* A device's metric counts as the machine's, since --system is what measures it. */
    bool for_machine = of_machine && scope != SCOPE_CGROUP;
    bool for_tasks = of_tasks && (task_scope == SCOPE_CPU || task_scope == SCOPE_CGROUP);

    json_t *entry = json_pack("{s:o, s:o, s:o, s:o, s:o, s:b, s:b, s:b}", "name", json_text(name), "description",
                              json_text(info->description), "unit", json_text(info->unit), "sets",
                              json_from_strings(&info->sets), "source", json_text(info->source), "supported",
                              for_machine || for_tasks, "for_machine", for_machine, "for_cgroups", for_tasks);
    if (of_machine || of_tasks)
        describe_formula(entry, (of_machine ? machine : tasks)->binder, of_machine ?: of_tasks);
    if (!of_machine)
        json_object_set_new(entry, "reason", json_text(reason.message));
    return entry;
}

static bool matches(const MetricCatalog *catalog, const MetricInfo *info, const char *pattern)
{
    if (!pattern)
        return true;
    const MetricInfo *named = metric_catalog_find(catalog, pattern);
    if (named)
        return info == named;
    ARRAY_FOREACH (other, catalog->metrics)
        if (metric_info_in_set(other, pattern))
            return metric_info_in_set(info, pattern);
    return strcasestr(info->name, pattern) || fnmatch(pattern, info->name, FNM_CASEFOLD) == 0;
}

int list_metrics(EventCatalog *events, const MetricCatalog *catalog, const Host *host, const MetricListRequest *request,
                 json_t **ret, Error *error)
{
    SCOPED(trial_done) Trial machine = {.request.options = request->options};
    SCOPED(trial_done) Trial tasks = {.request = {.options = request->options, .no_cpus = true}};
    machine.request.options.machine = true;
    tasks.request.options.machine = false;
    trial_begin(&machine, events, catalog, host);
    trial_begin(&tasks, events, catalog, host);

    const char *unprefixed = request->pattern ? text_after(request->pattern, VENDOR_PREFIX) : NULL;
    const char *pattern = unprefixed ?: request->pattern;
    bool only_vendor = request->vendor || unprefixed;
    SCOPED(json_decref) json_t *metrics = json_array();
    ARRAY_FOREACH (info, catalog->metrics)
        if (!only_vendor && matches(catalog, info, pattern))
            json_array_append_new(metrics, describe(&machine, &tasks, info, info->name));
    if (json_array_size(metrics) == 0) {
        const MetricCatalog *vendor = binder_vendor_metrics(machine.binder);
        ARRAY_FOREACH (info, vendor->metrics) {
            SCOPED(free) char *name = binder_metric_name(machine.binder, info);
            if (matches(vendor, info, pattern))
                json_array_append_new(metrics, describe(&machine, &tasks, info, name));
        }
    }
    if (json_array_size(metrics) == 0)
        return binder_unknown_metric(machine.binder, pattern ?: "", only_vendor, error);

    const Family *family = metric_catalog_family(catalog, host->cpuid);
    *ret = json_pack("{s:o, s:o, s:O}", "cpuid", json_text(host->cpuid), "family",
                     json_text(family ? family->title : NULL), "metrics", metrics);
    return 0;
}
