/* The metrics of the kernel's pmu-events tables. */
#include <math.h>

#include "events/syntax.h"
#include "lib/text.h"
#include "metrics/catalog.h"

/* ScaleUnit is a multiplier and then a unit: 100%, 1e3per_1k_instr. */
static void read_scale_unit(MetricInfo *info, const char *text)
{
    char *unit;
    double scale = strtod(text, &unit);
    /* strtod() would read the start of a unit such as "nanoseconds" as a number. */
    bool scaled = unit > text && isfinite(scale);
    info->scale = scaled ? scale : 1;
    info->unit = xstrdup(scaled ? unit : text);
}

static void add_entry(MetricCatalog *catalog, const json_t *entry, const char *name, const char *formula)
{
    /* A hybrid CPU has each name once for each type of core. The big cores' keeps the plain name. */
    const char *pmu = json_get_string(entry, "Unit");
    if (pmu && !text_after(pmu, "cpu_"))
        pmu = NULL;
    MetricInfo info = {
        .name = pmu && !text_equal(pmu, "cpu_core") ? xasprintf("%s:%s", pmu, name) : xstrdup(name),
        .description = xstrdup(json_get_string(entry, "BriefDescription") ?: ""),
        .source = xstrdup(SOURCE_VENDOR),
        .apart = text_equal(json_get_string(entry, "MetricConstraint"), "NO_GROUP_EVENTS"),
    };
    read_scale_unit(&info, json_get_string(entry, "ScaleUnit") ?: "");
    strings_split(&info.sets, json_get_string(entry, "MetricGroup") ?: "", ";");
    if (metric_catalog_find(catalog, info.name)) {
        metric_info_done(&info);
        return;
    }
    MetricSymbol symbol = {.kind = METRIC_SYMBOL_FORMULA, .name = lower_case(info.name), .pmu = xstrdup(pmu)};
    Error error;
    if (expr_parse(formula, &symbol.formula, &error) < 0) {
        symbol.kind = METRIC_SYMBOL_UNSUPPORTED;
        symbol.text = xasprintf("the vendor's formula for %s cannot be read: %s", name, error.message);
    }
    ARRAY_PUSH(catalog->metrics, info);
    ARRAY_PUSH(catalog->symbols, symbol);
}

MetricCatalog *metric_catalog_from_table(const json_t *entries)
{
    MetricCatalog *catalog = xcalloc(1, sizeof(*catalog));
    size_t index;
    const json_t *entry;
    json_array_foreach (entries, index, entry) {
        const char *name = json_get_string(entry, "MetricName"), *formula = json_get_string(entry, "MetricExpr");
        if (name && formula)
            add_entry(catalog, entry, name, formula);
    }
    return catalog;
}

static int check_entry(const json_t *entry, size_t index, Error *error)
{
    const char *name = json_get_string(entry, "MetricName"), *formula = json_get_string(entry, "MetricExpr");
    if (!name || !formula)
        return error_set(error, ERROR_USAGE, "entry %zu needs a MetricName and a MetricExpr", index + 1);
    SCOPED(expr_free) Expr *expr = NULL;
    return expr_parse(formula, &expr, error) < 0 ? error_prefix(error, "%s: ", name) : 0;
}

int metric_catalog_read_table(MetricCatalog *catalog, const char *path, Error *error)
{
    SCOPED(json_decref) json_t *entries = NULL;
    int r = json_read_file(path, &entries, error);
    if (r < 0)
        return r;
    if (!json_is_array(entries))
        return error_set(error, ERROR_USAGE, "%s: expected an array of metrics, as in perf's tables", path);
    size_t index;
    const json_t *entry;
    json_array_foreach (entries, index, entry)
        if (check_entry(entry, index, error) < 0)
            return error_prefix(error, "%s: ", path);
    if (!catalog->table)
        catalog->table = json_array();
    json_array_extend(catalog->table, entries);
    return 0;
}
