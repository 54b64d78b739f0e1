/* What each process did on one CPU between two of a session's ticks. The hook's tables are emptied into these, perhaps
 * many times in one interval. */
#pragma once

#include "watch/hook_shared.h"
#include "watch/tree.h"

typedef struct {
    Cgroup *cgroup; /* It holds a reference. */
    /* Its counters are in ProcessRows.words instead. A row with a pid of 0 is of several processes: all of the name, if
     * it is `named`, or else any in the cgroup. */
    HookSlot slot;
    bool named;
} ProcessRow;

/* All zero is empty. */
typedef struct {
    ARRAY(ProcessRow) rows;
    ARRAY(uint64_t) words; /* For each row, as many as a cgroup's row has. */
    Map by_owner;          /* From a hash to the row's number plus 1. */
    Map counts;            /* From a cgroup's id to how many rows it has. */
} ProcessRows;

/* Adds the slot to its row, and returns that row's words, to which the caller adds the counts. Past `max_rows`, or a
 * quarter of that in one cgroup, processes share rows. */
uint64_t *process_rows_add(ProcessRows *rows, Cgroup *cgroup, const HookSlot *slot, size_t row_words, size_t max_rows);
void process_rows_done(ProcessRows *rows);
