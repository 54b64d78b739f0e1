/* What the frames of one stretch of a session mean. A standing session gets a new layout at each start, since its
 * configuration or its machine may have changed; columns of the same name are one series across layouts. */
#pragma once

#include <stdatomic.h>

#include "lib/json.h"
#include "model/metric.h"
#include "model/values.h"

#define LAYOUT_MAX_COLUMNS 512

typedef enum {
    COLUMN_SOFTWARE,
    COLUMN_CORE,
    COLUMN_UNCORE,
    COLUMN_PRESSURE,    /* Never summed across targets. */
    COLUMN_CGROUP_FILE, /* A value that cgroups have, and the machine does not. */
    COLUMN_VALUE,       /* Any other of value_infos. */
} ColumnKind;

typedef struct {
    char *name;
    char *unit; /* Of a sample's value * scale. */
    double scale;
    ColumnKind kind;
    Scope scope; /* The narrowest scope of the machine that has it; else that of the first kind that does. */
    bool gauge;
    bool hidden;       /* Only a metric reads it. */
    bool budgeted;     /* Cgroups and commands may have it in only some intervals. The store does not keep this. */
    char *unsupported; /* Why nothing here can count it. */
} Column;

/* The column for one of value_infos. The caller owns its strings. */
Column column_for_value(const ValueInfo *value);

static inline bool column_is_event(const Column *column)
{
    return column->kind < COLUMN_PRESSURE;
}

/* The kinds whose rows have the column, be it as unsupported. */
KindSet column_kinds(const Column *column);

/* Shared between threads, and constant once a frame refers to it. */
typedef struct {
    atomic_uint references;
    int64_t interval_ns;
    char *boot_id;
    bool overlapping; /* Of a phase narrowed to one process: its frames overlap others, and stand outside the total. */
    json_t *machine;  /* The varlink type Machine. */
    ARRAY(Column) columns; /* The plan's events in their order, then pmud's own values. */
    MetricList metrics;
} Layout;

Layout *layout_new(void);
Layout *layout_ref(Layout *layout);
void layout_unref(Layout *layout);
DEFINE_SCOPED(Layout, layout_unref)

/* A column's index, or -1. */
int layout_find_column(const Layout *layout, const char *name);

/* Whether it was recorded with --processes. Its frames do not tell, since they leave idle commands out. */
bool layout_has_processes(const Layout *layout);

/* The varlink type Layout, which is also how the store keeps it. */
json_t *layout_to_json(const Layout *layout);
int layout_from_json(json_t *json, Layout **ret, Error *error);
