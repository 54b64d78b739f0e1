/* What a query asks for: the varlink type Selection. */
#pragma once

#include "lib/clock.h"
#include "lib/json.h"
#include "proto/terms.h"

#define STEP_EACH_FRAME 0
#define STEP_ALL INT64_MAX

typedef struct {
    char *since, *until; /* A time or a mark's text. NULL leaves that end open. */
    int64_t step_ns;
    bool has_by;
    Scope by;
    Strings cgroups, commands;
    Strings events, metrics; /* One name each. */
    char *sort;
    char *phase; /* NULL for all the time, and "-" for that outside any phase. */
    size_t top;  /* 0 for all targets. */
    bool summary, monotonic, boxes, own_use;
    /* Optional: whether another session could record this metric or event, so that the name is no typo. */
    bool (*name_exists)(const void *context, const char *name, bool metric);
    const void *name_context;
} Selection;

/* NULL selects everything. */
int selection_from_json(json_t *json, Selection *ret, Error *error);
void selection_done(Selection *selection);
DEFINE_SCOPED_VALUE(Selection, selection_done)

/* Reads an array of names of scopes, which may be NULL. */
int scopes_from_json(const json_t *array, ScopeSet *ret, Error *error);

static inline bool step_takes_rollups(int64_t step_ns)
{
    return step_ns == STEP_ALL || (step_ns != STEP_EACH_FRAME && step_ns % NS_PER_MINUTE == 0);
}

/* The end of the step that holds a time. Steps align to the epoch. */
static inline int64_t step_end(int64_t time_ns, int64_t step_ns)
{
    return time_ns - (time_ns % step_ns + step_ns) % step_ns + step_ns;
}

static inline bool selection_ranks(const Selection *selection)
{
    return selection->sort || selection->top > 0;
}
