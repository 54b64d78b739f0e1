#include "events/listing.h"

#include <fnmatch.h>

#include "events/candidate.h"
#include "events/names.h"
#include "events/resolve.h"
#include "host/pressure.h"
#include "lib/nearest.h"
#include "lib/text.h"
#include "model/values.h"

typedef struct {
    const char *pattern;
    json_t *by_name, *by_description;
} EventMatches;

static bool name_matches(const char *pattern, const char *name)
{
    return name && (strcasestr(name, pattern) || fnmatch(pattern, name, FNM_CASEFOLD) == 0);
}

static void collect_match(void *context, const EventName *event)
{
    EventMatches *matches = context;
    const char *pattern = matches->pattern;
    bool named =
        name_matches(pattern, event->name) || name_matches(pattern, event->alias) || text_equal(pattern, event->source);
    if (named || strcasestr(event->description, pattern))
        json_array_append_new(named ? matches->by_name : matches->by_description,
                              json_pack("{so so ss so}", "name", json_text(event->name), "alias",
                                        json_text(event->alias), "source", event->source, "description",
                                        json_text(event->description)));
}

static void offer_name(void *nearest, const EventName *event)
{
    nearest_offer(nearest, event->name);
}

static void describe_counting(json_t *info, const char *unit, Scope scope, bool user_only, const char *unsupported)
{
    json_object_update_new(info, json_pack("{so ss sb sb so}", "unit", json_text(unit ?: ""), "scope",
                                           scope_names[scope], "supported", !unsupported, "user_only", user_only,
                                           "unsupported", json_text(unsupported)));
}

static void describe_file_value(json_t *info, const ValueInfo *value)
{

    Scope scope = value_scope(value);
    describe_counting(info, value->unit, scope, /* user_only */ false, value->pressure ? pressure_why_absent() : NULL);
}

static void describe_event(const EventChecker *checker, const Host *host, json_t *info)
{
    const char *name = json_get_string(info, "name");
    int value = value_find(name);
    if (value >= 0) {
        describe_file_value(info, &value_infos[value]);
        return;
    }
    SCOPED(candidate_done) Candidate candidate = {0};
    Error error;
    int r = candidate_check_text(checker, name, &candidate, &error);
    const Definition *definition = &candidate.definition;
    describe_counting(info, definition->unit, definition_scope(definition, &host->topology), candidate.user_only,
                      r < 0 ? error.message : definition->absent);
}

/* Keeps one of each run of identical uncore boxes. A server has thousands of events and a hundred boxes, too many to
 * probe every pair. Free-running boxes are all kept, since each has its own events. */
static PmuList first_boxes(const PmuList *pmus)
{
    PmuList firsts = {0};
    ARRAY_FOREACH (pmu, *pmus) {
        Pmu *last = firsts.count > 0 ? &firsts.items[firsts.count - 1] : NULL;
        if (last && pmu->kind == PMU_UNCORE && pmus_same_family(pmu, last) && cpuset_equal(&pmu->cpus, &last->cpus) &&
            !strstr(pmu->name, "free_running"))
            continue;
        ARRAY_PUSH(firsts, *pmu);
    }
    return firsts;
}

int events_list(EventCatalog *catalog, const Host *host, const char *pattern, json_t **ret, Error *error)
{
    if (pattern && strlen(pattern) > EVENT_MAX_LENGTH)
        return error_set(error, ERROR_LIMIT, "a pattern may have at most %d bytes", EVENT_MAX_LENGTH);
    SCOPED(json_decref) json_t *by_name = json_array();
    SCOPED(json_decref) json_t *by_description = json_array();
    event_names_visit(catalog, host, collect_match, &(EventMatches){pattern ?: "", by_name, by_description});
    json_t *events = json_array_size(by_name) > 0 ? by_name : by_description;
    if (json_array_size(events) == 0) {
        Nearest nearest = {.typed = pattern, .lister = "pmuctl events"};
        event_names_visit(catalog, host, offer_name, &nearest);
        return error_set(error, ERROR_UNKNOWN_NAME, "no event matches '%s'%s", pattern, nearest_advice(&nearest).text);
    }

    Host sample = *host;
    sample.pmus = first_boxes(&host->pmus);
    EventChecker checker = event_checker_for_listing(catalog, &sample);
    for (size_t i = 0; i < json_array_size(events); i++)
        describe_event(&checker, host, json_array_get(events, i));
    free(sample.pmus.items);
    *ret = json_incref(events);
    return 0;
}

static json_t *describe_encoding(const Host *host, const EventSpec *spec, const Definition *definition,
                                 const Encoding *encoding)
{
    json_t *cpus = json_array();
    CPUSET_FOREACH (cpu, &encoding->pmu.cpus)
        if (cpuset_has(&host->topology.online, cpu))
            json_array_append_new(cpus, json_integer(cpu));
    const struct perf_event_attr *attr = &encoding->attr;
    return json_pack("{so so sI sI sI sI so sb sb sf so ss}", "event", json_text(spec->label ?: spec->text), "pmu",
                     json_text(encoding->pmu.name), "type", (json_int_t)attr->type, "config", (json_int_t)attr->config,
                     "config1", (json_int_t)attr->config1, "config2", (json_int_t)attr->config2, "cpus", cpus,
                     "exclude_user", (int)attr->exclude_user, "exclude_kernel", (int)attr->exclude_kernel, "scale",
                     definition_scale(definition), "unit", json_text(definition->unit ?: ""), "scope",
                     scope_names[definition_scope(definition, &host->topology)]);
}

int events_encode(EventCatalog *catalog, const Host *host, const char *list, json_t **ret, Error *error)
{
    SCOPED(event_specs_done) EventSpecs specs = {0};
    int r = event_list_expand(catalog, list, &specs, error);
    if (r < 0)
        return r;
    SCOPED(json_decref) json_t *encodings = json_array();
    SCOPED(json_decref) json_t *lacking = json_array();
    ARRAY_FOREACH (spec, specs) {
        if (value_find(spec->text) >= 0)
            return error_set(error, ERROR_USAGE, "'%s' is read from a file, so it has no encoding", spec->text);
        SCOPED(definition_done) Definition definition = {0};
        r = event_resolve_typed(catalog, host, spec, &definition, error);
        if (r < 0)
            return r;
        ARRAY_FOREACH (encoding, definition.encodings)
            json_array_append_new(encodings, describe_encoding(host, spec, &definition, encoding));
        if (definition.absent)
            json_array_append_new(lacking,
                                  json_pack("{so so sb}", "event", json_text(spec->text), "reason",
                                            json_text(definition.absent), "encoded", definition.encodings.count > 0));
    }
    *ret = json_pack("{sO sO}", "encodings", encodings, "unsupported", lacking);
    return 0;
}
