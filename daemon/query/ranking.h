/* Orders the rows of a step for --sort and --top, and frees early those that have departed and rank too low.
 *
 * A row has departed when it has no member. Whenever a batch of rows has departed, the ranking keeps the highest and
 * prunes the rest. It remembers the highest one that it pruned, the cutoff. When the step ends, every top row must beat
 * the cutoff. By a ratio that can fail, since a row that was kept may fall. */
#pragma once

#include "query/rows.h"

/* Asks a ranking to bound its memory. A pruned row's name may come back later in the step, and its row then starts from
 * nothing, so the caller must keep track of such names. */
typedef struct {
    size_t batch; /* How many departed rows may pile up between prunings. */
    /* Gets the name_hash() of each row that was pruned. A result other than 0 ends the aggregation. */
    int (*pruned)(void *context, const uint64_t *hashes, size_t count, Error *error);
    /* Asked about each row that is left when a step ends. One that may have been pruned before is not ranked. */
    bool (*may_have_returned)(void *context, const char *name);
    void *context;
} Pruning;

/* The result when a pruned row may have belonged to the top after all, or too many cannot be pruned. The caller tries
 * again with fewer names. */
#define RANKING_UNSURE 2

typedef struct {
    const QueryRow *row;
    Value key;
} RankedRow;

typedef struct {
    const SeriesSet *series;
    Evaluator *evaluator;
    size_t top;             /* 0 for all. */
    const Pruning *pruning; /* May be NULL. */
    bool root_has_idle;     /* The root cgroup's CPU time may include idle time, and must not rank it. */
    /* If not 0, every row is ranked as if it had this length. Rows that fill their step all get the same one, but it is
     * not known yet when some are pruned. */
    int64_t common_length_ns;

    ARRAY(RankedRow) order;
    Value *values;

    ARRAY(uint64_t) pruned; /* Scratch space for Pruning.pruned. */
    bool has_pruned;        /* In this step. */
    /* The highest of the rows that were pruned in this step, if `cutoff.row` is set. */
    RankedRow cutoff;
    QueryRow cutoff_row;
    char *cutoff_name;
} Ranking;

/* Call it after each frame. It may return RANKING_UNSURE. */
int ranking_prune(Ranking *ranking, Rows *rows, Error *error);
/* Ends a step. Leaves its top rows in `order`, highest first, or returns RANKING_UNSURE. */
int ranking_finish(Ranking *ranking, const QueryRowList *rows);
void ranking_done(Ranking *ranking);
