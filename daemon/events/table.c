#include "events/table.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <malloc.h>
#include <math.h>

#include "lib/file.h"
#include "lib/text.h"

static const char *const field_terms[][2] = {
    {"UMask", "umask"},           {"CounterMask", "cmask"},
    {"EdgeDetect", "edge"},       {"Invert", "inv"},
    {"AnyThread", "any"},         {"PortMask", "ch_mask"},
    {"FCMask", "fc_mask"},        {"NodeType", "type"},
    {"RdWrMask", "rdwrmask"},     {"SliceId", "sliceid"},
    {"EnAllCores", "enallcores"}, {"EnAllSlices", "enallslices"},
    {"ThreadMask", "threadmask"},
};

/* The tables give fixed counters made-up codes, where the kernel wants those of the general events. */
static const char *const fixed_events[][2] = {
    {"inst_retired.any", "event=0xc0"},
    {"inst_retired.any_p", "event=0xc0"},
    {"cpu_clk_unhalted.thread", "event=0x3c"},
    {"cpu_clk_unhalted.core", "event=0x3c"},
    {"cpu_clk_unhalted.thread_any", "event=0x3c,any=1"},
    {"cpu_clk_unhalted.ref", "event=0,umask=3"},
};

/* Other units are "uncore_" and their own name. */
static const char *const unit_pmus[][2] = {
    {"cbo", "uncore_cbox"},   {"sbo", "uncore_sbox"}, {"qpi ll", "uncore_qpi"}, {"upi ll", "uncore_upi"},
    {"imph-u", "uncore_arb"}, {"l3pmc", "amd_l3"},    {"dfpmc", "amd_df"},      {"umcpmc", "amd_umc"},
};

#define LOOK_UP(pairs, key) look_up(pairs, LENGTH_OF(pairs), key)

static const char *look_up(const char *const pairs[][2], size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(pairs[i][0], key))
            return pairs[i][1];
    return NULL;
}

/* The first of a list, and 0 where the field is absent. */
static uint64_t field_number(const json_t *entry, const char *field)
{
    const char *text = json_get_string(entry, field);
    if (!text)
        return json_get_integer(entry, field);
    return strtoull(text, NULL, strcasestr(text, "0x") ? 16 : 10);
}

/* A malformed number would be read as 0, and another event counted under this name. */
static bool is_malformed_number(const json_t *entry, const char *field)
{
    const json_t *value = json_object_get(entry, field);
    const char *text = json_string_value(value);
    if (!text)
        return value && !json_is_null(value) && !json_is_integer(value);
    char *end;
    strtoull(text, &end, strcasestr(text, "0x") ? 16 : 10);
    end += strspn(end, " ");
    return *end && *end != ',' && !text_equal(text, "null");
}

/* NULL if all are sound. */
static const char *find_malformed_field(const json_t *entry)
{
    static const char *const codes[] = {"ConfigCode", "EventidCode", "EventCode", "ExtSel", "MSRIndex", "MSRValue"};
    for (size_t i = 0; i < LENGTH_OF(codes); i++)
        if (is_malformed_number(entry, codes[i]))
            return codes[i];
    for (size_t i = 0; i < LENGTH_OF(field_terms); i++)
        if (is_malformed_number(entry, field_terms[i][0]))
            return field_terms[i][0];
    return NULL;
}

static const char *register_term(uint64_t index)
{
    switch (index) {
    case 0x1a6:
    case 0x1a7:
        return "offcore_rsp";
    case 0x3f6:
        return "ldlat";
    case 0x3f7:
        return "frontend";
    default:
        return NULL;
    }
}

static void add_term(Strings *terms, const char *name, uint64_t value)
{
    ARRAY_PUSH(*terms, xasprintf("%s=%#" PRIx64, name, value));
}

static char *entry_terms(const json_t *entry, const char *name)
{
    const char *fixed = LOOK_UP(fixed_events, name);
    if (fixed)
        return xstrdup(fixed);

    SCOPED(strings_done) Strings terms = {0};
    if (json_object_get(entry, "ConfigCode"))
        add_term(&terms, "config", field_number(entry, "ConfigCode"));
    else if (json_object_get(entry, "EventidCode"))
        add_term(&terms, "eventid", field_number(entry, "EventidCode"));
    else
        add_term(&terms, "event", field_number(entry, "EventCode") | field_number(entry, "ExtSel") << 8);
    for (size_t i = 0; i < LENGTH_OF(field_terms); i++) {
        uint64_t value = field_number(entry, field_terms[i][0]);
        /* A zero is left out, since the PMU may lack the term. */
        if (value)
            add_term(&terms, field_terms[i][1], value);
    }
    strings_split(&terms, json_get_string(entry, "Filter") ?: "", ",");

    uint64_t index = field_number(entry, "MSRIndex");
    if (index && !register_term(index))
        return NULL;
    if (index)
        add_term(&terms, register_term(index), field_number(entry, "MSRValue"));
    return strings_join(&terms, ",");
}

static char *unit_pmu(const char *unit)
{
    if (!unit || text_equal(unit, "cpu"))
        return NULL;
    SCOPED(free) char *lower = lower_case(unit);
    const char *renamed = LOOK_UP(unit_pmus, lower);
    if (renamed)
        return xstrdup(renamed);
    return fnmatch("@(cpu|arm|ali)_*", lower, FNM_EXTMATCH) == 0 ? STEAL(lower) : xasprintf("uncore_%s", lower);
}

static double retirement_latency(const json_t *entry)
{
    const json_t *mean = json_object_get(entry, "RetirementLatencyMean");
    if (json_is_number(mean))
        return json_number_value(mean);
    const char *text = json_string_value(mean) ?: "";
    char *end;
    double number = strtod(text, &end);
    return end > text && !*end ? number : NAN;
}

static void add_event(void *context, json_t *entry)
{
    EventTable *table = context;
    const char *name = json_get_string(entry, "EventName"), *scale = json_get_string(entry, "ScaleUnit");
    if (!name)
        return;
    const char *malformed = find_malformed_field(entry);
    if (malformed) {
        strings_add_unique(&table->problems, "the event tables' '%s' is left out, as its %s is not a number", name,
                           malformed);
        return;
    }
    TableEvent added = {
        .name = lower_case(name),
        .pmu = unit_pmu(json_get_string(entry, "Unit")),
        .description = xstrdup(json_get_string(entry, "BriefDescription") ?: ""),
        .latency = retirement_latency(entry),
    };
    added.event.terms = entry_terms(entry, added.name);
    if (scale) {
        char *unit;
        added.event.scale = strtod(scale, &unit);
        added.event.unit = xstrdup(unit + strspn(unit, " "));
    }
    ARRAY_PUSH(table->events, added);
}

/* A walk over a CPU's entries, each with what it inherits from its architecture's standard ones. */
typedef struct {
    void (*visit)(void *context, json_t *entry);
    void *context;
    Strings *problems;
    json_t *standard;
} TableWalk;

static void note_standard(const TableWalk *walk, json_t *entry)
{
    const char *name = json_get_string(entry, "EventName") ?: json_get_string(entry, "MetricName");
    if (!name)
        return;
    SCOPED(free) char *lower = lower_case(name);
    json_object_set(walk->standard, lower, entry);
}

static void visit_with_standard(const TableWalk *walk, json_t *entry)
{
    SCOPED(free) char *inherited = lower_case(json_get_string(entry, "ArchStdEvent") ?: "");
    json_object_update_missing(entry, json_object_get(walk->standard, inherited));
    walk->visit(walk->context, entry);
}

static bool is_entry(const json_t *entry)
{
    return json_get_string(entry, "EventName") || json_get_string(entry, "ArchStdEvent") ||
           json_get_string(entry, "MetricName");
}

typedef void EntryVisitor(const TableWalk *walk, json_t *entry);

static void walk_file(const TableWalk *walk, const char *path, EntryVisitor *take)
{
    Error error;
    SCOPED(json_decref) json_t *file = NULL;
    if (json_read_file(path, &file, &error) < 0) {
        strings_add_unique(walk->problems, "a table is left out: %s; run 'pmud-fetch-event-tables' again",
                           error.message);
        return;
    }
    /* Intel publishes the same entries under a header. */
    const json_t *entries = json_object_get(file, "Events") ?: file;
    size_t found = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        found += is_entry(json_array_get(entries, i));
        take(walk, json_array_get(entries, i));
    }
    if (found == 0 && (!json_is_array(entries) || json_array_size(entries) > 0))
        strings_add_unique(walk->problems,
                           "a table is left out: %s is not an array of entries with an EventName or a MetricName",
                           path);
}

/* Whether the name is like core.json.txt or core.json.gz, with no core.json beside it. */
static bool is_misnamed(const char *name, const Strings *names)
{
    const char *extension = strcasestr(name, ".json.");
    if (!extension)
        return false;
    SCOPED(free) char *proper = xstrndup(name, extension - name + strlen(".json"));
    return !strings_contain(names, proper);
}

static void walk_folder(const TableWalk *walk, const char *folder, EntryVisitor *take)
{
    SCOPED(strings_done) Strings names = {0};
    if (directory_list(folder, &names) < 0)
        strings_add_unique(walk->problems, "cannot read the event table %s: %m", folder);
    ARRAY_FOREACH (name, names) {
        /* These describe groups of metrics and the PMUs' counters. */
        if (fnmatch("?(extra-)@(metricgroups|counter).json", *name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
            continue;
        SCOPED(free) char *path = xasprintf("%s/%s", folder, *name);
        if (fnmatch("*.json", *name, FNM_CASEFOLD) == 0)
            walk_file(walk, path, take);
        else if (is_misnamed(*name, &names))
            strings_add_unique(walk->problems, "a table is left out: %s needs a name that ends in .json", path);
    }
}

/* Returns the folder, or NULL if there is none for this CPU. */
static char *walk_table(TableWalk walk, const char *event_dir, const char *cpuid)
{
    Error error;
    char *folder = mapfile_find_folder(event_dir, cpuid, &error);
    if (!folder) {
        strings_add(walk.problems, error.message);
        return NULL;
    }
    SCOPED(free) char *mapfile = mapfile_path(event_dir, cpuid);
    walk.standard = json_object();
    walk_folder(&walk, dirname(mapfile), note_standard);
    walk_folder(&walk, folder, visit_with_standard);
    json_decref(walk.standard);
    return folder;
}

static void add_metric(void *metrics, json_t *entry)
{
    if (json_get_string(entry, "MetricName") && json_get_string(entry, "MetricExpr"))
        json_array_append(metrics, entry);
}

json_t *event_table_metrics(const char *event_dir, const char *cpuid)
{
    json_t *metrics = json_array();
    SCOPED(strings_done) Strings problems = {0};
    TableWalk walk = {.visit = add_metric, .context = metrics, .problems = &problems};
    free(walk_table(walk, event_dir, cpuid));
    return metrics;
}

EventTable *event_table_load(const char *event_dir, const char *cpuid)
{
    EventTable *table = xcalloc(1, sizeof(*table));
    TableWalk walk = {.visit = add_event, .context = table, .problems = &table->problems};
    table->folder = walk_table(walk, event_dir, cpuid);
    for (size_t i = table->events.count; i-- > 0;) {
        TableEvent *event = &table->events.items[i];
        event->next = map_get_named(&table->by_name, event->name);
        map_put_named(&table->by_name, event->name, event);
    }
    /* The parsed JSON was many times the size of what is kept. */
    malloc_trim(0);
    return table;
}

void event_table_free(EventTable *table)
{
    ARRAY_FOREACH (event, table->events) {
        free(event->name);
        free(event->pmu);
        free(event->description);
        named_event_done(&event->event);
    }
    free(table->events.items);
    map_done(&table->by_name);
    strings_done(&table->problems);
    free(table->folder);
    free(table);
}

const TableEvent *event_table_find(const EventTable *table, const char *name)
{
    SCOPED(free) char *lower = lower_case(name);
    return map_get_named(&table->by_name, lower);
}
