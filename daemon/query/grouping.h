/* Which of a session's targets a query reads, which row each one goes to, and what is true of such a row. */
#pragma once

#include "lib/map.h"
#include "lib/nearest.h"
#include "model/target.h"
#include "proto/note.h"
#include "query/selection.h"

#define MACHINE_KINDS (1U << TARGET_MACHINE | 1U << TARGET_CPU | 1U << TARGET_BOX)

typedef struct {
    Nearest nearest;
    bool matched;
} PatternSearch;

typedef struct {
    const Selection *selection;
    Scope by;
    bool machine, cgroups, pids; /* The kinds that it reads: the machine, or else either or both of the others. */
    bool of_command;             /* Beside cgroups its process has only times and size, which no cgroup has. */

    unsigned kinds_seen;     /* A bit for each TargetKind. */
    unsigned kinds_ignored;  /* The session has them only at other times. */
    PatternSearch *searches; /* One for each --cgroup. */
    PatternSearch *misspelt; /* The first name that matched nothing, once that is known. */
    char *first_match;       /* A path that --cgroup means, */
    bool sole_match;         /* and whether it is the only one, and is measured whenever it exists. */
    Map renamed;             /* Paths that --cgroup means only by a label, which their first frames may lack. */
    const Map *only;         /* If set, the names of the only rows that are wanted. */
} Grouping;

/* Show it the session's targets with grouping_inspect_target(), for as long as that returns true, and all over again if
 * it asks for that. Then let it decide. */
Grouping grouping_begin(const Selection *selection);
bool grouping_inspect_target(Grouping *grouping, const Target *target);
bool grouping_inspect_again(Grouping *grouping);
int grouping_decide(Grouping *grouping, NoteList *notes, Error *error);
void grouping_done(Grouping *grouping);
DEFINE_SCOPED_VALUE(Grouping, grouping_done)

/* Whether each --cgroup has matched, as far as the session has any target yet. */
bool grouping_matched_all(const Grouping *grouping);
/* The kinds that it reads, with a bit for each. */
unsigned grouping_kinds(const Grouping *grouping);

/* Whether rows are spans of time. */
static inline bool grouping_by_span(const Grouping *grouping)
{
    return grouping->by == SCOPE_PHASE || grouping->by == SCOPE_REPEAT;
}

/* Whether all targets go to one row. */
static inline bool grouping_is_total(const Grouping *grouping)
{
    return grouping->by == SCOPE_SYSTEM || grouping_by_span(grouping);
}

typedef struct {
    Scope scope;
    int64_t number; /* Orders the rows of a scope, before their names do. */
    const char *borrowed;
    char text[24];
} RowKey;

static inline const char *row_key_name(const RowKey *key)
{
    return key->borrowed ? key->borrowed : key->text;
}

bool grouping_wants(const Grouping *grouping, const Target *target);
/* The same, for a target of an overlapping layout. */
bool grouping_wants_overlapping(const Grouping *grouping, const Target *target);
/* The key may borrow the target's name. */
RowKey grouping_key(const Grouping *grouping, const Target *target);

/* Whether a row of this scope has the column at all, be it as unsupported. */
bool grouping_has_column(const Grouping *grouping, Scope row, const Column *column);
/* The same for a metric, apart from its inputs. */
bool grouping_has_metric(const Grouping *grouping, const Metric *metric);
