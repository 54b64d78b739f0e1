/* The views, defined once for pmuctl sql, the extension and export sqlite. See docs/reference/sql.md. */
#pragma once

#include <sqlite3.h>

#include "proto/terms.h"
#include "sql/source.h"

/* A column of this type is a time as RFC 3339 text, made from the one that has _ns after its name. */
#define TYPE_TIME "TIME"

typedef struct {
    const char *name;
    const char *type;
} ViewColumn;

typedef struct {
    const char *name;
    const ViewColumn *columns; /* A NULL name ends them. */
    const char *key;           /* The columns that tell one row from another. */

    /* A view of values has these. */
    bool of_values;
    Scope part; /* How it divides the machine. The undivided machine comes with all other kinds of target. */
    bool minutes;

    /* Any other has these. */
    const char *lookup; /* The column by which a join finds a row. */
    int usual_rows;
} SqlView;

/* A NULL name ends them. */
extern const SqlView views[];

/* The columns of each view of values. */
typedef enum {
    SAMPLE_SESSION,
    SAMPLE_TIME,
    SAMPLE_SECONDS,
    SAMPLE_SCOPE,
    SAMPLE_TARGET,
    SAMPLE_NAME,
    SAMPLE_VALUE,
    SAMPLE_UNIT,
    SAMPLE_COVERAGE,
    SAMPLE_QUALITY,
    SAMPLE_KIND,
    SAMPLE_LABEL,
    SAMPLE_PHASE,
    SAMPLE_TIME_NS,
    SAMPLE_COLUMN_COUNT,
} SampleColumn;

const SqlView *sql_view_find(const char *name);
/* The scopes that a view of values has rows of. */
ScopeSet sql_view_scopes(const SqlView *view);
/* The columns as CREATE TABLE takes them. Plain ones need nothing that pmud adds to SQLite. */
char *sql_view_declare_columns(const SqlView *view, bool plain);

/* Adds the views to the connection's temp schema, where they hide a store's own tables of the same names. `release`
 * may be NULL; it is called with the source when the connection closes, or this fails. Returns an SQLite code. */
int views_install(sqlite3 *sql, ViewSource *source, void (*release)(void *source));
