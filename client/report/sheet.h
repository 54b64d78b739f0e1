/* The records of one query, as the page's script reads them: an array for each column. */
#pragma once

#include "client/rows.h"

#define SHEET_FULL (-ENOBUFS)

typedef struct {
    Client *client;
    const char *session;
    int64_t origin_ns; /* What the sheets' times count from. */
    NoteList notes;    /* The daemon's, and the report's own. */
} SheetSource;

typedef struct {
    size_t max_records, max_values;
    bool truncates;      /* Records past those are counted in `left_out`. Otherwise the query fails with SHEET_FULL. */
    const Strings *only; /* If set, the only targets, in the sheet's order. */
} SheetLimits;

/* `select` stays the caller's. A column has the members of column_describe(), and no `values` if it has no number at
 * all. The members `clock`, `own_time`, `own_use`, `throttling` and `utilization` name the sheet's column of that sort,
 * and `sort` is the selection's. */
int sheet_query(SheetSource *source, json_t *select, SheetLimits limits, json_t **ret, Error *error);
/* The same, but if the session has no such rows it leaves `ret` NULL, succeeds and adds no note. */
int sheet_query_if_present(SheetSource *source, json_t *select, SheetLimits limits, json_t **ret, Error *error);

/* Each takes NULL as an empty sheet, whose scope is SCOPE_COUNT. */
Scope sheet_scope(const json_t *sheet);
size_t sheet_target_count(const json_t *sheet);
const char *sheet_target_name(const json_t *sheet, size_t target);
const char *sheet_target_label(const json_t *sheet, size_t target);
/* NULL unless the column has a number somewhere. */
const json_t *sheet_values(const json_t *sheet, const char *column);
size_t sheet_column_count(const json_t *sheet);
/* Only `real` holds the number. It is not present if `column` is NULL or unknown. */
Value sheet_value(const json_t *sheet, const char *column, size_t record);
/* {number, quality, unit}, as the page's script has a value. It must have a number. */
json_t *sheet_describe_value(Value value, const char *unit);
double sheet_seconds(const json_t *sheet, size_t record);
/* For each cgroup, whether the sheet has one below it. The root always counts as a parent. The caller frees it. */
bool *sheet_find_parents(const json_t *sheet);
