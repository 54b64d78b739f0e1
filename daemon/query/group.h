/* The targets that feed one row: those of one name, one socket and so on.
 *
 * What a row is owed for merely being there is settled only when its targets change or the step ends, so that idle
 * targets cost nothing from frame to frame. */
#pragma once

#include "query/grouping.h"
#include "query/sums.h"

/* How much has been added so far. */
typedef struct {
    int64_t ns;
    uint64_t frames;
} Elapsed;

/* Where the present layout has one of the query's inputs. */
typedef struct {
    int column; /* -1 if this layout or scope lacks it. */
    bool gauge;
    double factor; /* From this layout's scale to the series'. */
} InputBinding;

/* What all groups of one aggregation share. Settle each group before changing anything here but `now`. */
typedef struct {
    const Grouping *grouping;
    size_t inputs;
    Layout *layout;
    InputBinding *bindings;
    Elapsed now;
    int64_t stretch_start_ns;
    uint32_t run; /* Changes with the repeat or pass, where rows are means of those; otherwise 0. */
} SummingState;

/* How many members have one input at present. */
typedef struct {
    uint32_t targets;
    bool by_command; /* It is a measured command's time or size, so no cgroup lacks it. */
    RunCount runs;
} ColumnPresence;

typedef struct {
    Scope scope;
    int64_t number;
    char *name, *label;
    char *first_cgroup;
    bool several_cgroups;
    uint32_t members, cpus, intermittents;
    uint32_t commands; /* Members that are there beside cgroups, only for a command's times and size. */
    Elapsed settled;
    __int128 absent_ns;      /* Summed over its members, while a rollup is being added. */
    Sums *sums;              /* Where frames go at present. */
    ARRAY(Sums *) step_sums; /* One, or one for each phase or repeat. */
    RunCount runs;
    ColumnPresence presences[];
} RowGroup;

RowGroup *row_group_new(const SummingState *summing, const RowKey *key);
void row_group_free(RowGroup *group);

void row_group_join(const SummingState *summing, RowGroup *group, const Target *target);
void row_group_leave(const SummingState *summing, RowGroup *group, const Target *target);
void row_group_take_label(RowGroup *group, const Target *target);

/* Credits it with the frames since it was last settled. */
void row_group_settle(const SummingState *summing, RowGroup *group);
/* Once its members have added their means of gauges to its cells. */
void row_group_end_stretch(const SummingState *summing, RowGroup *group);
/* Sends further frames to the sums of this phase or repeat. */
void row_group_use_span(const SummingState *summing, RowGroup *group, const char *span);
void row_group_end_step(const SummingState *summing, RowGroup *group);
void row_group_clear(const SummingState *summing, RowGroup *group);

static inline bool target_has_input(const SummingState *summing, const Target *target, size_t input)
{
    return summing->bindings[input].column >= 0 && columns_have(&target->columns, summing->bindings[input].column);
}
