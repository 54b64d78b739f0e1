/* Bounds how many commands and processes get rows of their own. Each cgroup has its own quota, so a flood in one costs
 * the others nothing. A user can make any number of cgroups below user.slice, so those share one. */
#pragma once

#include "watch/tree.h"

#define MAX_COMMAND_ROWS 64 /* In one interval, as is the next. */
#define MAX_PROCESS_ROWS 32
#define NEW_ROWS_PER_S 4 /* Of each kind: rows that the store does not have yet. */
#define NEW_ROWS_AT_ONCE 512
/* A smaller process gets a row only if it is still there at the end of the interval. */
#define MIN_SIZE_OF_ENDED (5 * NS_PER_MS)

/* For one kind of row. All zero is new. */
typedef struct {
    Map accounts;
    int64_t now_ns, tidied_ns;
} RowQuotas;

void row_quotas_begin_interval(RowQuotas *quotas, int64_t now_ns);
/* Asks for a row in this interval. Ask for the largest first. */
bool row_quotas_take(RowQuotas *quotas, const Cgroup *cgroup, size_t max_rows, bool is_new);
/* Whether a row was refused there lately. */
bool row_quotas_refused(const RowQuotas *quotas, const Cgroup *cgroup);
void row_quotas_done(RowQuotas *quotas);
