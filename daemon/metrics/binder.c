#include "metrics/binder.h"

#include <fnmatch.h>
#include <math.h>

#include "host/pressure.h"
#include "lib/nearest.h"
#include "lib/text.h"
#include "metrics/literals.h"
#include "model/values.h"

struct Binder {
    EventCatalog *events;
    const MetricCatalog *catalog;
    const Host *host;
    const ChoiceRequest *request;
    Planner *planner;
    const Strings *files;
    Map symbols;
    MetricCatalog *vendor;
    Map vendor_symbols;
    Map event_names; /* From an event to the name of its MetricSymbol. */
    Map verdicts;    /* From an event to why it cannot be counted, or "". A formula may name one hundreds of times. */
    Strings judged;  /* The keys of the verdicts. */
};

/* The state of binding one metric. */
typedef struct {
    Binder *binder;
    BindTo to;
    bool sparing; /* It does without ref-cycles, unless the session counts that anyway. */
    Scope scope;
    bool tasks_only;
    KindSet devices;   /* The kinds without events whose values it reads, such as disks. */
    bool reads_others; /* It reads an event, or a value of a kind that has events. */
} MetricBinding;

/* Where a name occurs, which decides how it is looked up. */
typedef struct {
    MetricBinding *binding;
    bool of_vendor;
    const char *pmu;
} FormulaContext;

static int resolve(void *opaque, const ExprInput *input, ExprRewrite *rewrite, Error *error);

Binder *binder_new(EventCatalog *events, const MetricCatalog *catalog, const Host *host, const ChoiceRequest *request,
                   Planner *planner, const Strings *files)
{
    Binder binder = {
        .events = events,
        .catalog = catalog,
        .host = host,
        .request = request,
        .planner = planner,
        .files = files,
        .symbols = metric_catalog_symbols(catalog, metric_catalog_family(catalog, host->cpuid)),
    };
    return xmemdup(&binder, sizeof(binder));
}

void binder_free(Binder *binder)
{
    if (!binder)
        return;
    map_done(&binder->symbols);
    map_done(&binder->vendor_symbols);
    map_done(&binder->event_names);
    map_done(&binder->verdicts);
    strings_done(&binder->judged);
    metric_catalog_free(binder->vendor);
    free(binder);
}

const MetricCatalog *binder_vendor_metrics(Binder *binder)
{
    if (!binder->vendor) {
        SCOPED(json_decref) json_t *vendors = event_catalog_metrics(binder->events, binder->host);
        SCOPED(json_decref) json_t *entries = json_copy(binder->catalog->table) ?: json_array();
        json_array_extend(entries, vendors);
        binder->vendor = metric_catalog_from_table(entries);
        binder->vendor_symbols = metric_catalog_symbols(binder->vendor, NULL);
    }
    return binder->vendor;
}

char *binder_metric_name(const Binder *binder, const MetricInfo *info)
{
    bool shadowed = text_equal(info->source, SOURCE_VENDOR) && metric_catalog_find(binder->catalog, info->name);
    return xasprintf("%s%s", shadowed ? VENDOR_PREFIX : "", info->name);
}

static void offer_names(Nearest *nearest, const MetricCatalog *catalog)
{
    ARRAY_FOREACH (info, catalog->metrics) {
        nearest_offer(nearest, info->name);
        ARRAY_FOREACH (set, info->sets)
            nearest_offer(nearest, *set);
    }
}

int binder_unknown_metric(Binder *binder, const char *name, bool only_vendor, Error *error)
{
    const MetricCatalog *vendor = binder_vendor_metrics(binder);
    if (vendor->metrics.count == 0 && (only_vendor || text_after(name, "tma_"))) {
        error_write(error, ERROR_UNKNOWN_NAME,
                    "the event tables have no metrics for this CPU (%s); see 'pmuctl doctor'",
                    binder->host->cpuid ?: "unknown");
        return *name ? error_prefix(error, "unknown metric '%.400s': ", name) : ERROR_UNKNOWN_NAME;
    }
    Nearest nearest = {.typed = name, .lister = "pmuctl metrics"};
    if (!only_vendor)
        offer_names(&nearest, binder->catalog);
    offer_names(&nearest, vendor);
    return nearest_error(&nearest, "metric", error);
}

const char *binder_event_name(const Binder *binder, const char *event)
{
    return map_get_named(&binder->event_names, event);
}

static const MetricSymbol *find_vendors(Binder *binder, const char *name, const char *pmu)
{
    binder_vendor_metrics(binder);
    SCOPED(free) char *of_pmu = xasprintf("%s:%s", pmu ?: "", name);
    return metric_symbol_find(&binder->vendor_symbols, of_pmu) ?: metric_symbol_find(&binder->vendor_symbols, name);
}

static const char *why_no_file(const MetricBinding *binding, ValueId value)
{
    const ChoiceRequest *request = binding->binder->request;
    const ValueInfo *info = &value_infos[value];
    bool named = strings_contain(binding->binder->files, info->name);
    if (info->kinds == KIND_BIT(TARGET_CPU) && request->no_cpus)
        return "the kernel keeps it for CPUs only; add --system";
    if (!(info->kinds & kinds_where(kind_has_events)) && request->no_cpus)
        return "it is read only with the whole machine; add --system";
    if (info->on_request && !named && binding->to == BIND_COUNTED)
        return "it is not read";
    if (request->options.tasks_only)
        return "the kernel keeps it for the machine and for cgroups, not for processes";
    if (request->no_files && !named && !info->on_request)
        return "--no-psi turns it off";
    return info->pressure ? pressure_why_absent() : NULL;
}

static const char *why_uncountable(Binder *binder, const char *event)
{
    const char *verdict = map_get_named(&binder->verdicts, event);
    if (!verdict) {
        verdict = planner_why_not(binder->planner, event) ?: "";
        map_put_named(&binder->verdicts, *ARRAY_PUSH(binder->judged, xstrdup(event)), (char *)verdict);
    }
    return *verdict ? verdict : NULL;
}

/* NULL if the event or file value can be had. */
static const char *why_not(const MetricBinding *binding, const char *event)
{
    int value = value_find(event);
    if (value >= 0)
        return why_no_file(binding, value);
    if (binding->to == BIND_COUNTED)
        return planner_find(binding->binder->planner, event) ? NULL : "it is not counted";
    return why_uncountable(binding->binder, event);
}

/* Intel has one counter for ref-cycles. Whoever counts it on a whole CPU keeps it from every task's `perf stat`, and
 * nested cgroups take turns at it. */
static bool has_event(const MetricBinding *binding, const char *event)
{
    if (binding->sparing && text_equal(event, "ref-cycles"))
        return planner_find(binding->binder->planner, event);
    return !why_not(binding, event);
}

/* The event to count for a name that is not a formula. */
static char *event_for(const FormulaContext *context, const char *name)
{
    Binder *binder = context->binding->binder;
    const MetricSymbol *symbol = context->of_vendor ? NULL : metric_symbol_find(&binder->symbols, name);
    if (symbol && symbol->kind == METRIC_SYMBOL_EVENT) {
        map_put_named(&binder->event_names, symbol->text, symbol->name);
        return xstrdup(symbol->text);
    }
    if (text_equal(name, "TSC"))
        return xstrdup("msr/tsc/");
    /* On a hybrid CPU, a name alone would count on the other type of core too. */
    if (context->pmu && !strchr(name, '/') && (strchr(name, '.') || text_after(name, "topdown-")) &&
        !text_after(name, "UNC_")) {
        int length = (int)strcspn(name, ":");
        return xasprintf("%s/%.*s/%s", context->pmu, length, name, name + length + (name[length] == ':'));
    }
    return xstrdup(name);
}

int event_missing(const char *event, const char *reason, Error *error)
{
    /* A reason that concerns the whole machine gets no prefix, so that all metrics with that reason share one note. */
    if (text_after(reason, "this machine ") || text_after(reason, "this PMU") || strstr(reason, "add --system"))
        return error_set(error, ERROR_UNMEASURABLE, "%s", reason);
    return error_set(error, ERROR_UNMEASURABLE, "needs %s: %s", event, reason);
}

/* Records which kinds of target have this input, which limits the scope of the metric. */
static void note_input(MetricBinding *binding, const char *event)
{
    int value = value_find(event);
    if (value >= 0 && !(value_infos[value].kinds & kinds_where(kind_has_events))) {
        binding->devices |= value_infos[value].kinds;
        return;
    }
    binding->reads_others = true;
    if (value >= 0 && !(value_infos[value].kinds & kinds_of_scope(SCOPE_SYSTEM)))
        binding->tasks_only = true;
}

static int put_event(const FormulaContext *context, InputKind kind, const char *name, ExprRewrite *rewrite,
                     Error *error)
{
    MetricBinding *binding = context->binding;
    SCOPED(free) char *event = event_for(context, name);
    note_input(binding, event);
    const char *reason = why_not(binding, event);
    if (reason)
        return event_missing(name, reason, error);
    return expr_put_input(rewrite, kind, event, error);
}

static int put_symbol(MetricBinding *binding, const MetricSymbol *symbol, bool of_vendor, ExprRewrite *rewrite,
                      Error *error)
{
    if (symbol->kind == METRIC_SYMBOL_UNSUPPORTED)
        return error_set(error, ERROR_UNMEASURABLE, "%s", symbol->text);
    FormulaContext context = {binding, of_vendor, symbol->pmu};
    if (symbol->kind == METRIC_SYMBOL_EVENT)
        return put_event(&context, INPUT_NAME, symbol->name, rewrite, error);
    return expr_put_expr(rewrite, symbol->formula, resolve, &context, error);
}

/* EVENT:R or PMU/EVENT/R is the event's retirement latency, which only sampling can measure. As in perf, the mean that
 * its vendor measured stands in. */
static int put_latency(const Binder *binder, const char *name, ExprRewrite *rewrite, Error *error)
{
    const char *slash = strchr(name, '/'), *start = slash ? slash + 1 : name;
    SCOPED(free) char *event = xstrndup(start, strcspn(start, ":/,"));
    const TableEvent *entry = event_table_find(event_catalog_table(binder->events, binder->host->cpuid), event);
    while (entry && isnan(entry->latency))
        entry = entry->next;
    if (entry)
        return expr_put_number(rewrite, entry->latency, error);
    return error_set(error, ERROR_UNMEASURABLE,
                     "needs the latency of %s, which only sampling measures, and the event tables have no mean of it; "
                     "give 'pmud-fetch-event-tables' a newer kernel",
                     event);
}

/* A vendor's formula sees only the vendor's metrics, and a file's sees them only by their prefix. */
static int put_name(const FormulaContext *context, const char *name, ExprRewrite *rewrite, Error *error)
{
    MetricBinding *binding = context->binding;
    Binder *binder = binding->binder;
    const MetricSymbol *symbol =
        context->of_vendor ? find_vendors(binder, name, context->pmu) : metric_symbol_find(&binder->symbols, name);
    if (symbol)
        return put_symbol(binding, symbol, context->of_vendor, rewrite, error);
    const char *vendors_name = text_after(name, VENDOR_PREFIX);
    if (vendors_name && binding->to != BIND_COUNTED)
        symbol = find_vendors(binder, vendors_name, NULL);
    if (symbol)
        return put_symbol(binding, symbol, true, rewrite, error);
    if (binding->to != BIND_COUNTED && fnmatch("*[:/]R", name, 0) == 0)
        return put_latency(binder, name, rewrite, error);
    return put_event(context, INPUT_NAME, name, rewrite, error);
}

static int put_literal(MetricBinding *binding, const char *name, ExprRewrite *rewrite, Error *error)
{
    const Host *host = binding->binder->host;
    int literal = literal_find(name, error);
    if (literal < 0)
        return literal;
    double value;
    int r = literal_value(literal, host, binding->binder->request, &value, error);
    if (r < 0)
        return r;
    /* A formula that uses the machine's size holds only for the whole machine. */
    if (literal <= LITERAL_NUM_PACKAGES && !binding->binder->request->no_cpus)
        binding->scope = SCOPE_SYSTEM;
    if (literal == LITERAL_CORE_WIDE && value && host->topology.smt)
        binding->scope = scope_widest(binding->scope, SCOPE_CORE);
    return expr_put_number(rewrite, value, error);
}

/* In perf source_count() is the boxes of one socket, and in a recorded formula all that were summed. */
static int put_source_count(const FormulaContext *context, const char *name, ExprRewrite *rewrite, Error *error)
{
    int r = put_event(context, INPUT_SOURCE_COUNT, name, rewrite, error);
    if (r < 0 || !context->of_vendor)
        return r;
    context->binding->scope = SCOPE_SYSTEM;
    return expr_put_factor(rewrite, 1.0 / MAX(context->binding->binder->host->topology.sockets, 1), error);
}

static int resolve(void *opaque, const ExprInput *input, ExprRewrite *rewrite, Error *error)
{
    FormulaContext *context = opaque;
    MetricBinding *binding = context->binding;
    switch (input->kind) {
    case INPUT_NAME:
        return put_name(context, input->name, rewrite, error);
    case INPUT_SOURCE_COUNT:
        return put_source_count(context, input->name, rewrite, error);
    case INPUT_LITERAL:
        return put_literal(binding, input->name, rewrite, error);
    case INPUT_HAS_EVENT: {
        SCOPED(free) char *event = event_for(context, input->name);
        return expr_put_number(rewrite, has_event(binding, event), error);
    }
    case INPUT_CPUID:
        return expr_put_number(rewrite, cpuid_is_at_least(binding->binder->host->cpuid, input->name), error);
    default:
        return expr_put_input(rewrite, input->kind, input->name, error);
    }
}

int binder_bind(Binder *binder, const MetricInfo *info, BindTo to, Expr **ret, Scope *ret_scope, Error *error)
{
    *ret_scope = SCOPE_CPU;
    bool of_vendor = text_equal(info->source, SOURCE_VENDOR);
    const MetricSymbol *symbol =
        of_vendor ? find_vendors(binder, info->name, NULL) : metric_symbol_find(&binder->symbols, info->name);
    if (!symbol)
        return error_set(error, ERROR_UNMEASURABLE, "%s has no formula for this CPU (%s)", info->source,
                         binder->host->cpuid ?: "unknown");
    MetricBinding binding = {.binder = binder, .to = to, .scope = SCOPE_CPU, .tasks_only = info->tasks_only};
    binding.sparing = text_equal(info->source, SOURCE_SHIPPED) && (to == BIND_UNASKED || binder->request->has_tasks);
    SCOPED(expr_rewrite_done) ExprRewrite rewrite = expr_rewrite_begin();
    int r = put_symbol(&binding, symbol, of_vendor, &rewrite, error);
    if (r >= 0)
        r = expr_put_factor(&rewrite, info->scale, error);
    if (binding.devices)
        *ret_scope = kind_infos[kinds_first(binding.devices)].scope;
    if (r < 0)
        return r;
    if (binding.devices && (binding.reads_others || __builtin_popcount(binding.devices) > 1))
        return error_set(error, ERROR_UNMEASURABLE, "it mixes values of %s with others that they do not have",
                         scope_infos[*ret_scope].targets);
    if (!binding.devices)
        *ret_scope = binding.tasks_only && binding.scope == SCOPE_CPU ? SCOPE_CGROUP : binding.scope;
    *ret = STEAL(rewrite.result);
    return 0;
}
