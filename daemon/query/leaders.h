/* Finds the rows that --top can keep, exactly and in bounded memory, however many targets came and went.
 *
 * With steps of up to a minute, a query just sums and sorts its rows. Over a longer step millions of cgroups may come
 * and go, so it first finds the leaders: a small set of names that holds each step's top rows. That search reads only
 * the series that ranks. A second pass then reads all series, for the leaders alone, unless guess.h can save it. */
#pragma once

#include "lib/budget.h"
#include "query/guess.h"

/* Holds the top rows of every step, and perhaps a few thousand others. All zero is empty. */
typedef struct {
    HashSet names;
    MemoryCharge charge;
    bool answered; /* The search has given the answer itself. */
} Leaders;

typedef struct {
    History *history;
    Grouping *grouping;      /* Its `only` is changed. */
    const SeriesSet *series; /* With just the one that ranks. */
    int64_t step_ns;
    size_t top;
    /* Optional, with STEP_ALL. If the first pass turns out to be exact, its records go here. */
    const Sink *answer;
    Guess *guess; /* Optional, without `answer`. If it turns out to be right, it gives the answer. */
} LeaderSearch;

/* Leaves the grouping narrowed to the leaders, which must outlive its use. */
int leaders_find(const LeaderSearch *search, Leaders *leaders, Error *error);
void leaders_done(Leaders *leaders);
DEFINE_SCOPED_VALUE(Leaders, leaders_done)
