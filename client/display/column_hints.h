/* What pmuctl knows of the usual events and metrics, as to choose among them where a screen has no room for all. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    const char *heading;  /* Short. NULL if the name will do. */
    const char *shown_by; /* Another that makes it redundant. */
} ColumnHint;

/* The most telling first. One entry has no name: the metrics that are not listed rank there, and minor events after. */
extern const ColumnHint column_hints[];
extern const size_t column_hint_count;

/* NULL if it is not listed. */
const ColumnHint *column_hint_find(const char *name);
bool column_is_minor(const char *name);

/* What pmuctl itself measures of a command, and the part of that which it learns only at the exit. */
bool column_is_of_run(const char *name);
bool column_is_of_exit(const char *name);
