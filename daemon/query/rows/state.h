/* The state that rows.c shares with the files of this folder. Nothing else includes it. */
#pragma once

#include "lib/budget.h"
#include "query/rows.h"

typedef struct {
    int64_t ns;
    uint64_t frames;
} Elapsed;

/* Where the present layout has one of the query's inputs. */
typedef struct {
    int column; /* -1 if this layout or scope lacks it. */
    bool gauge;
    double factor;        /* From this layout's scale to the series'. */
    ScopeSet expected_in; /* Rows of these scopes show it as unsupported if none of their members has it. */
} InputBinding;

/* Which of a row's members have one input. */
typedef struct {
    uint32_t targets;
    bool by_command; /* It is a measured command's time or size, which no cgroup or other process should have. */
    RunCount runs;
} ColumnPresence;

/* All targets of one name, of one socket and so on. */
struct Row {
    Scope scope;
    int64_t number;
    uint64_t instance;
    Row *namesake; /* The next row of this name, which is another instance. */
    char *name, *label;
    char *first_cgroup; /* Of a total. */
    bool several_cgroups;
    bool discarded;

    /* How many members it has at present: in all, and of some sorts. */
    uint32_t members, cpus, intermittents, commands;
    Elapsed settled;    /* Rows.now, when row_settle() last ran. */
    __int128 absent_ns; /* Scratch space for rows_discount_absences(). */

    Sums *sums;          /* Where frames go at present. */
    ARRAY(Sums *) spans; /* One for each phase or repeat, where rows are those. Otherwise there is only `sums`. */
    RunCount runs;
    ColumnPresence presences[]; /* One for each input. */
};

/* Settle every row before changing the layout, the bindings or the run. */
struct Rows {
    const SeriesSet *series;
    const Grouping *grouping;
    size_t inputs;

    Layout *layout;
    bool has_processes; /* That layout. */
    uint64_t reboots;
    InputBinding *bindings;               /* One for each input. */
    int16_t input_of[LAYOUT_MAX_COLUMNS]; /* For each column of the layout; -1 if it is not read. */
    Members members;

    ARRAY(Row *) all;
    Map by_name;     /* To the first of each name. */
    size_t departed; /* How many have no member. */
    size_t name_bytes;
    MemoryCharge charge;
    bool unsorted;
    QueryRowList finished;

    Elapsed now; /* The sum of all frames so far. */
    int64_t step_start_ns, stretch_start_ns;
    Sums *idle;        /* Of this step, if rows fill steps. Otherwise NULL. */
    bool has_readings; /* Some member has read a gauge in this stretch. */

    bool per_run;
    uint32_t run; /* Numbers each repeat and pass from 1, if `per_run`. Otherwise, and outside any, it is 0. */
    uint32_t runs_begun;
    Layout *run_layout; /* Each pass has its own. */
    uint32_t run_repeat;
};

static inline size_t sums_size(const Rows *rows)
{
    return sizeof(Sums) + rows->inputs * sizeof(SumCell);
}

static inline bool has_input(const Rows *rows, const Target *target, size_t input)
{
    return rows->bindings[input].column >= 0 && columns_have(&target->columns, rows->bindings[input].column);
}
