/* Metrics as files and vendors' tables define them, before they are bound to a machine. */
#pragma once

#include "lib/json.h"
#include "lib/map.h"
#include "metrics/expr.h"

#define SOURCE_SHIPPED "shipped"
#define SOURCE_VENDOR "vendor"
#define NOT_UTF8 "this is not UTF-8 text; save the file as UTF-8"

typedef struct {
    char *name;
    char *description;
    char *unit;
    char *source; /* SOURCE_SHIPPED, SOURCE_VENDOR or the path of the user's file. */
    int line;
    Strings sets;
    double scale; /* From its formula's value to its unit. */
    bool tasks_only;
    bool optional; /* Its sets leave it out where it is unsupported. */
    bool apart;    /* Its inputs need not share a group. */
} MetricInfo;

typedef enum {
    METRIC_SYMBOL_FORMULA,
    METRIC_SYMBOL_EVENT,
    METRIC_SYMBOL_UNSUPPORTED,
} MetricSymbolKind;

/* What a name in a formula stands for. A metric's own name is a symbol for its formula. */
typedef struct {
    MetricSymbolKind kind;
    char *name;       /* In lower case. */
    Expr *formula;    /* METRIC_SYMBOL_FORMULA */
    char *text;       /* The event, or the reason why there is none. */
    Strings families; /* Empty for every CPU. */
    char *pmu;        /* The type of core that a vendor's formula is about, on a hybrid CPU. */
    char *place;      /* FILE:LINE, if it is the user's. */
} MetricSymbol;

typedef struct {
    char *name;
    char *title;
    Strings cpuids; /* Globs. */
    Strings like;
} Family;

typedef struct MetricCatalog {
    ARRAY(MetricInfo) metrics;
    ARRAY(MetricSymbol) symbols;
    ARRAY(Family) families;
    json_t *table; /* The entries of the user's JSON files, which extend the vendor's table. May be NULL. */
} MetricCatalog;

/* The shipped sets and the files in `metric_dir`, which need not exist. A bad file is an error that names its line. */
int metric_catalog_load(const char *metric_dir, MetricCatalog **ret, Error *error);
/* The metrics among the entries of a vendor's table. A formula that does not parse costs only its own metric. */
MetricCatalog *metric_catalog_from_table(const json_t *entries);
void metric_catalog_free(MetricCatalog *catalog);
DEFINE_SCOPED(MetricCatalog, metric_catalog_free)

/* Adds a file's text. `path` is NULL for a shipped one. */
int metric_catalog_read(MetricCatalog *catalog, const char *path, const char *text, Error *error);

/* Adds a file in the format of the vendors' tables. */
int metric_catalog_read_table(MetricCatalog *catalog, const char *path, Error *error);

/* What only all of the files together can tell: unknown families, circles, and formulas that grow too large. */
int metric_catalog_check(const MetricCatalog *catalog, Error *error);

/* NULL if there is none. Case does not matter in a metric's name. */
MetricInfo *metric_catalog_find(const MetricCatalog *catalog, const char *name);
const Family *metric_catalog_family(const MetricCatalog *catalog, const char *cpuid);
/* The MetricSymbol that holds for each name in this family, which may be NULL. */
Map metric_catalog_symbols(const MetricCatalog *catalog, const Family *family);
const MetricSymbol *metric_symbol_find(const Map *symbols, const char *name);

bool metric_info_in_set(const MetricInfo *info, const char *set);
void metric_info_done(MetricInfo *info);
