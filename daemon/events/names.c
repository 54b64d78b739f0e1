#include "events/names.h"

#include "events/builtin.h"
#include "events/libpfm.h"
#include "events/resolve.h"
#include "events/tracepoints.h"
#include "lib/nearest.h"
#include "lib/text.h"
#include "model/values.h"

typedef struct {
    void (*visit)(void *context, const EventName *name);
    void *context;
} EventNameVisitor;

static void visit_name(const EventNameVisitor *visitor, const char *name, const char *source, const char *description)
{
    visitor->visit(visitor->context, &(EventName){name, NULL, source, description});
}

static void visit_builtins(const EventNameVisitor *visitor)
{
    for (const Builtin *builtin = builtins; builtin->name; builtin++) {
        const char *source = builtin->type == PERF_TYPE_SOFTWARE ? "software" : "hardware";
        visitor->visit(visitor->context, &(EventName){builtin->name, builtin->alias, source, builtin->description});
    }
    SCOPED(strings_done) Strings caches = {0};
    builtin_cache_names(&caches);
    ARRAY_FOREACH (name, caches)
        visit_name(visitor, *name, "cache", "");
    for (int value = 0; value < VALUE_COUNT; value++)
        visit_name(visitor, value_infos[value].name, "file", value_infos[value].description);
}

static void visit_pmu_events(const EventNameVisitor *visitor, const char *pmu, const Strings *events, Strings *seen)
{
    ARRAY_FOREACH (event, *events) {
        SCOPED(free) char *name = xasprintf("%s/%s/", pmu, *event);
        if (strings_contain(seen, name))
            continue;
        const CommonEvents *common = common_event_find(text_after(pmu, "cpu") ? "cpu" : pmu, *event);
        visit_name(visitor, name, "sysfs", common ? common->description : "");
        strings_add(seen, name);
    }
}

static void visit_sysfs(const EventNameVisitor *visitor, const Host *host)
{
    SCOPED(strings_done) Strings seen = {0};
    ARRAY_FOREACH (pmu, host->pmus) {
        SCOPED(free) char *family = pmu->kind == PMU_CORE ? xstrdup(pmu->name) : pmu_family(pmu);
        SCOPED(strings_done) Strings events = {0};
        sysfs_event_names(pmu, &events);
        visit_pmu_events(visitor, family, &events, &seen);
    }
    /* The common events are all x86's. */
    for (const CommonEvents *common = common_events; common->pmu && !cpuid_is_arm(host->cpuid); common++) {
        if (text_equal(common->pmu, "cpu") && pmus_count_cores(&host->pmus) > 1)
            continue;
        SCOPED(strings_done) Strings events = {0};
        strings_split(&events, common->names, " ");
        visit_pmu_events(visitor, common->pmu, &events, &seen);
    }
}

static void visit_table(const EventNameVisitor *visitor, const EventTable *table, Map *seen)
{
    ARRAY_FOREACH (event, table->events)
        if (!map_get_named(seen, event->name)) {
            map_put_named(seen, event->name, event);
            visit_name(visitor, event->name, "table", event->description);
        }
}

static void visit_tables(const EventNameVisitor *visitor, EventCatalog *catalog, const Host *host)
{
    SCOPED(map_done) Map seen = {0};
    visit_table(visitor, event_catalog_table(catalog, host->cpuid), &seen);
    ARRAY_FOREACH (pmu, host->pmus)
        if (pmu->kind == PMU_CORE)
            visit_table(visitor, pmu_table(catalog, host, pmu), &seen);
}

static void visit_libpfm(void *visitor, const char *name, const char *description)
{
    visit_name(visitor, name, "libpfm4", description);
}

void event_names_visit(EventCatalog *catalog, const Host *host, void (*visit)(void *context, const EventName *name),
                       void *context)
{
    EventNameVisitor visitor = {visit, context};
    visit_builtins(&visitor);
    visit_sysfs(&visitor, host);
    visit_tables(&visitor, catalog, host);
    libpfm_visit(host, visit_libpfm, &visitor);
    SCOPED(strings_done) Strings tracepoints = {0};
    tracepoints_match(event_catalog_tracepoints(catalog), "*:*", &tracepoints);
    ARRAY_FOREACH (name, tracepoints)
        visit_name(&visitor, *name, "tracepoint", "");
}

typedef struct {
    Nearest nearest;
    const char *pmu; /* As typed, or NULL if it names no PMU. */
    bool bare;
} NameSearch;

static void offer(void *context, const EventName *event)
{
    NameSearch *search = context;
    nearest_offer(&search->nearest, event->name);
    if (event->alias)
        nearest_offer(&search->nearest, event->alias);

    const char *slash = strchr(event->name, '/');
    if (search->bare && slash) {
        SCOPED(free) char *inner = xstrndup(slash + 1, strlen(slash) - 2);
        if (!text_equal(inner, search->nearest.typed))
            nearest_offer(&search->nearest, inner);
    } else if (search->pmu && (text_equal(event->source, "table") || text_equal(event->source, "hardware"))) {
        SCOPED(free) char *wrapped = xasprintf("%s/%s/", search->pmu, event->name);
        if (!text_equal(wrapped, search->nearest.typed))
            nearest_offer(&search->nearest, wrapped);
    }
}

static int unknown_pmu(const Host *host, const char *typed, Error *error)
{
    Nearest nearest = {.typed = typed};
    ARRAY_FOREACH (pmu, host->pmus) {
        SCOPED(free) char *family = pmu_family(pmu);
        nearest_offer(&nearest, family);
        nearest_offer(&nearest, pmu->name);
    }
    for (const CommonEvents *common = common_events; common->pmu; common++)
        nearest_offer(&nearest, common->pmu);
    return nearest_error(&nearest, "PMU", error);
}

static int unknown_event(EventCatalog *catalog, const Host *host, const EventSpec *spec, Error *error)
{
    bool is_pmu = event_spec_disambiguate(host, spec).pmu;
    const Term *term = spec->terms.count > 0 ? spec->terms.items : NULL;
    if (!is_pmu && term && term->value)
        return unknown_pmu(host, spec->pmu, error);

    NameSearch search = {.nearest.lister = "pmuctl events", .bare = !term, .pmu = is_pmu ? spec->pmu : NULL};
    SCOPED(free) char *typed = term ? xasprintf("%s/%s/", spec->pmu, term->name) : xstrdup(spec->event ?: spec->pmu);
    SCOPED(free) char *before_colon = xstrndup(typed, strcspn(typed, ":"));
    if (!text_equal(before_colon, typed) && builtin_find(before_colon, &(Builtin){0}))
        return error_set(error, ERROR_USAGE, "'%s' in '%s' is not a modifier; use u (user), k (kernel), h, G, H or I",
                         typed + strlen(before_colon) + 1, spec->text);

    search.nearest.typed = typed;
    event_names_visit(catalog, host, offer, &search);
    search.nearest.typed = spec->text;
    Error unknown;
    nearest_error(&search.nearest, "event", &unknown);
    const Strings *problems = &event_catalog_table(catalog, host->cpuid)->problems;
    /* If no name is near, the cause is more likely a missing table than a typo. */
    if (problems->count == 0 || search.nearest.choice[0] || strchr(typed, ':'))
        return error_set(error, ERROR_UNKNOWN_NAME, "%s", unknown.message);
    return error_set(error, ERROR_UNKNOWN_NAME, "%s (%s)", unknown.message, problems->items[0]);
}

int event_resolve_typed(EventCatalog *catalog, const Host *host, const EventSpec *spec, Definition *ret, Error *error)
{
    int r = event_resolve(catalog, host, spec, ret, error);
    return r == -ENOENT ? unknown_event(catalog, host, spec, error) : r;
}
