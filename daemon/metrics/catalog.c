#include "metrics/catalog.h"

#include <fnmatch.h>
#include <limits.h>

#include "events/syntax.h"
#include "lib/embed.h"
#include "lib/file.h"
#include "lib/text.h"

EMBED_FILE(shipped_families, SRCDIR "/etc/metrics/families.conf");
EMBED_FILE(shipped_basic, SRCDIR "/etc/metrics/basic.conf");
EMBED_FILE(shipped_cache, SRCDIR "/etc/metrics/cache.conf");
EMBED_FILE(shipped_topdown, SRCDIR "/etc/metrics/topdown.conf");
EMBED_FILE(shipped_memory, SRCDIR "/etc/metrics/memory.conf");
EMBED_FILE(shipped_power, SRCDIR "/etc/metrics/power.conf");
EMBED_FILE(shipped_os, SRCDIR "/etc/metrics/os.conf");

bool metric_info_in_set(const MetricInfo *info, const char *set)
{
    ARRAY_FOREACH (name, info->sets)
        if (strcasecmp(*name, set) == 0)
            return true;
    return false;
}

void metric_info_done(MetricInfo *info)
{
    free(info->name);
    free(info->description);
    free(info->unit);
    free(info->source);
    strings_done(&info->sets);
}

void metric_catalog_free(MetricCatalog *catalog)
{
    if (!catalog)
        return;
    ARRAY_FOREACH (info, catalog->metrics)
        metric_info_done(info);
    ARRAY_FOREACH (symbol, catalog->symbols) {
        free(symbol->name);
        expr_free(symbol->formula);
        free(symbol->text);
        strings_done(&symbol->families);
        free(symbol->pmu);
        free(symbol->place);
    }
    ARRAY_FOREACH (family, catalog->families) {
        free(family->name);
        free(family->title);
        strings_done(&family->cpuids);
        strings_done(&family->like);
    }
    free(catalog->metrics.items);
    free(catalog->symbols.items);
    free(catalog->families.items);
    json_decref(catalog->table);
    free(catalog);
}

MetricInfo *metric_catalog_find(const MetricCatalog *catalog, const char *name)
{
    ARRAY_FOREACH (info, catalog->metrics)
        if (strcasecmp(info->name, name) == 0)
            return info;
    return NULL;
}

/* An x86 key is VENDOR-FAMILY-MODEL-STEPPING, and a pattern may leave the stepping out. */
static bool cpuid_matches(const char *pattern, const char *cpuid)
{
    char without_stepping[128];
    snprintf(without_stepping, sizeof(without_stepping), "%s", cpuid);
    int dashes = 0;
    for (char *at = without_stepping; *at; at++) {
        dashes += *at == '-';
        if (dashes == 3)
            *at = '\0';
    }
    return fnmatch(pattern, cpuid, FNM_CASEFOLD) == 0 || fnmatch(pattern, without_stepping, FNM_CASEFOLD) == 0;
}

const Family *metric_catalog_family(const MetricCatalog *catalog, const char *cpuid)
{
    const Family *found = NULL;
    ARRAY_FOREACH (family, catalog->families)
        ARRAY_FOREACH (pattern, family->cpuids)
            if (cpuid && cpuid_matches(*pattern, cpuid))
                found = family;
    return found;
}

#define RANK_OTHER_CPU INT_MAX
#define RANK_ANY_CPU (INT_MAX / 4)

/* Lower is better: the user's before the shipped, then the more particular before the more general. */
static int rank(const MetricSymbol *symbol, const Family *family)
{
    int base = symbol->place ? 0 : RANK_ANY_CPU + 1;
    if (symbol->families.count == 0)
        return base + RANK_ANY_CPU;
    if (!family)
        return RANK_OTHER_CPU;
    if (strings_contain(&symbol->families, family->name))
        return base;
    for (size_t i = 0; i < family->like.count; i++)
        if (strings_contain(&symbol->families, family->like.items[i]))
            return base + 1 + (int)i;
    return RANK_OTHER_CPU;
}

Map metric_catalog_symbols(const MetricCatalog *catalog, const Family *family)
{
    Map symbols = {0};
    ARRAY_FOREACH (symbol, catalog->symbols) {
        int own_rank = rank(symbol, family);
        if (own_rank == RANK_OTHER_CPU)
            continue;
        const MetricSymbol *rival = map_get_named(&symbols, symbol->name);
        if (!rival || own_rank <= rank(rival, family))
            map_put_named(&symbols, symbol->name, symbol);
    }
    return symbols;
}

const MetricSymbol *metric_symbol_find(const Map *symbols, const char *name)
{
    SCOPED(free) char *lower = lower_case(name);
    return map_get_named(symbols, lower);
}

static int read_users_file(MetricCatalog *catalog, const char *path, Error *error)
{
    SCOPED(fclose) FILE *file = fopen(path, "re");
    SCOPED(free) char *text = NULL;
    size_t capacity = 0;
    ssize_t length = file ? getdelim(&text, &capacity, '\0', file) : -1;
    if (length < 0)
        return file && feof(file) ? 0 : error_set(error, -errno, "cannot read the metric file %s: %m", path);
    if (text[length - 1] == '\0')
        return error_set(error, ERROR_USAGE, "%s: " NOT_UTF8, path);
    return metric_catalog_read(catalog, path, text, error);
}

static int read_users_files(MetricCatalog *catalog, const char *directory, Error *error)
{
    SCOPED(strings_done) Strings names = {0};
    int r = directory_list(directory, &names);
    if (r == -ENOENT || (r == 0 && names.count == 0))
        return 0;
    if (r < 0)
        return error_set(error, r, "cannot read the metric folder %s: %m", directory);
    ARRAY_FOREACH (name, names) {
        SCOPED(free) char *path = xasprintf("%s/%s", directory, *name);
        if (fnmatch("*.conf", *name, FNM_CASEFOLD) == 0)
            r = read_users_file(catalog, path, error);
        else if (fnmatch("*.json", *name, FNM_CASEFOLD) == 0)
            r = metric_catalog_read_table(catalog, path, error);
        if (r < 0)
            return r;
    }
    return metric_catalog_check(catalog, error);
}

int metric_catalog_load(const char *metric_dir, MetricCatalog **ret, Error *error)
{
    const char *const shipped[] = {shipped_families, shipped_basic, shipped_cache, shipped_topdown,
                                   shipped_memory,   shipped_power, shipped_os};
    SCOPED(metric_catalog_free) MetricCatalog *catalog = xcalloc(1, sizeof(*catalog));
    int r = 0;
    for (size_t i = 0; r >= 0 && i < LENGTH_OF(shipped); i++)
        r = metric_catalog_read(catalog, NULL, shipped[i], error);
    if (r >= 0 && metric_dir)
        r = read_users_files(catalog, metric_dir, error);
    if (r < 0)
        return r;
    *ret = STEAL(catalog);
    return 0;
}
