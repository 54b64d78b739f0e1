/* Follows a session's roster from frame to frame, and says when a target starts and stops counting towards a query. It
 * knows nothing of sums: rows.c does the arithmetic. */
#pragma once

#include "model/frame.h"
#include "query/grouping.h"

typedef struct Row Row;
typedef struct GaugeReadings GaugeReadings;

/* A target of the present roster. */
typedef struct {
    const Target *target;
    uint32_t id;  /* The target's. */
    bool wanted;  /* The query selects it. */
    bool counted; /* It is wanted, and not already a part of another member that is. */

    /* These belong to the listener, and stay with the member while it is counted. */
    Row *row;
    int64_t joined_ns;
    GaugeReadings *readings;
} Member;

typedef struct {
    /* Called before a roster's members join, with how many may. If it fails, none does. */
    int (*reserve)(void *context, size_t joining, Error *error);
    void (*join)(void *context, Member *member);
    void (*leave)(void *context, Member *member);
    /* A counted member has a new Target, which may have another label. */
    void (*update)(void *context, Member *member);
    void *context;
} MemberListener;

typedef struct {
    const Grouping *grouping;
    MemberListener listener;
    bool overlapping;  /* The present layout is. */
    ColumnSet columns; /* Those of the present layout that the query reads. */

    Roster *roster;
    Member *items; /* One for each target of the roster, in its order. */
    size_t count;
} Members;

/* Ids mean nothing across layouts, so call members_clear() before the first roster of another one. */
int members_use_roster(Members *members, Roster *roster, Error *error);
/* Lets all leave. */
void members_clear(Members *members);

/* The first member from `from` on whose id is at least this, or the end. */
Member *members_seek(const Members *members, Member *from, uint32_t id);
