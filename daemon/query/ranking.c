#include "query/ranking.h"

#include <assert.h>

#include "lib/ancestor.h"
#include "lib/name_hash.h"

/* Pruning keeps more rows than --top needs, since one that returns can fall in the ranking if that is by a ratio. */
#define MIN_SPARE_ROWS 256
/* Rows cannot be pruned within a run of a measured command. Beyond this many, the caller must split the names. */
#define MAX_DEPARTED_IN_RUN 100000

/* Highest first, and then those without a number. */
static int compare_keys(const Value *a, const Value *b)
{
    if (value_has_number(a) != value_has_number(b))
        return value_has_number(a) ? -1 : 1;
    if (a->real != b->real)
        return a->real > b->real ? -1 : 1;
    if (a->integer != b->integer)
        return a->integer > b->integer ? -1 : 1;
    return 0;
}

/* Ties keep the order that they have without --sort. For phases and repeats, that is their order in the list. */
static int compare_ranked(const void *left, const void *right)
{
    const RankedRow *a = left, *b = right;
    int order = compare_keys(&a->key, &b->key);
    if (order != 0)
        return order;
    if (scope_is_total(a->row->scope))
        return (a->row > b->row) - (a->row < b->row);
    return query_row_compare(a->row, b->row);
}

static bool is_root(const QueryRow *row)
{
    return row->scope == SCOPE_CGROUP && path_is_root(row->name);
}

/* False if the row has no value at all, and so is not shown. */
static bool rank_row(Ranking *ranking, const QueryRow *row, RankedRow *ret)
{
    if (!ranking->values)
        ranking->values = xcalloc(ranking->series->shown.count + 1, sizeof(Value));
    RowSums sums = row->sums;
    sums.length_ns = ranking->common_length_ns ?: sums.length_ns;
    bool shown = evaluator_run(ranking->evaluator, &sums, ranking->values);
    *ret = (RankedRow){row, ranking->values[ranking->series->sort]};
    if (ranking->root_has_idle && is_root(row))
        ret->key = (Value){0};
    return shown;
}

static void sort_order(Ranking *ranking)
{
    if (ranking->order.count > 1)
        qsort(ranking->order.items, ranking->order.count, sizeof(RankedRow), compare_ranked);
}

static bool beats_cutoff(const Ranking *ranking, const RankedRow *ranked)
{
    return !ranking->cutoff.row || compare_ranked(ranked, &ranking->cutoff) < 0;
}

/* The row is about to be freed, so the cutoff keeps a copy of what orders it. */
static void raise_cutoff(Ranking *ranking, const RankedRow *ranked)
{
    assert(beats_cutoff(ranking, ranked));
    free(ranking->cutoff_name);
    ranking->cutoff_name = xstrdup(ranked->row->name);
    ranking->cutoff_row = (QueryRow){.scope = ranked->row->scope,
                                     .number = ranked->row->number,
                                     .instance = ranked->row->instance,
                                     .name = ranking->cutoff_name};
    ranking->cutoff = (RankedRow){&ranking->cutoff_row, ranked->key};
}

static void prune_row(Ranking *ranking, const QueryRow *row)
{
    ranking->has_pruned = true;
    ARRAY_PUSH(ranking->pruned, name_hash(row->name));
    rows_discard(row);
}

int ranking_prune(Ranking *ranking, Rows *rows, Error *error)
{
    size_t kept = 2 * ranking->top + MIN_SPARE_ROWS;
    if (!ranking->pruning || rows_count_departed(rows) < kept + ranking->pruning->batch)
        return 0;
    if (rows_in_run(rows))
        return rows_count_departed(rows) < kept + MAX_DEPARTED_IN_RUN ? 0 : RANKING_UNSURE;

    ranking->order.count = 0;
    ranking->pruned.count = 0;
    const QueryRowList *departed = rows_list_departed(rows);
    ARRAY_FOREACH (row, *departed) {
        if (is_root(row)) /* Its key depends on the step's last layout. */
            continue;
        RankedRow ranked;
        bool shown = row->sums.sums->length_ns > 0 && rank_row(ranking, row, &ranked);
        if (shown && beats_cutoff(ranking, &ranked))
            ARRAY_PUSH(ranking->order, ranked);
        else
            prune_row(ranking, row);
    }
    sort_order(ranking);
    if (ranking->order.count > kept)
        raise_cutoff(ranking, &ranking->order.items[kept]);
    for (size_t i = kept; i < ranking->order.count; i++)
        prune_row(ranking, ranking->order.items[i].row);
    rows_sweep(rows);
    return ranking->pruning->pruned(ranking->pruning->context, ranking->pruned.items, ranking->pruned.count, error);
}

int ranking_finish(Ranking *ranking, const QueryRowList *rows)
{
    ranking->order.count = 0;
    ARRAY_FOREACH (row, *rows) {
        bool returned = false;
        if (ranking->has_pruned)
            returned = ranking->pruning->may_have_returned(ranking->pruning->context, row->name);
        RankedRow ranked;
        bool shown = rank_row(ranking, row, &ranked);
        if (shown && !returned)
            ARRAY_PUSH(ranking->order, ranked);
    }
    sort_order(ranking);
    if (ranking->top > 0)
        ranking->order.count = MIN(ranking->order.count, ranking->top);

    bool sure = !ranking->cutoff.row || (ranking->order.count == ranking->top &&
                                         beats_cutoff(ranking, &ranking->order.items[ranking->top - 1]));
    ranking->cutoff = (RankedRow){0};
    ranking->has_pruned = false;
    return sure ? 0 : RANKING_UNSURE;
}

void ranking_done(Ranking *ranking)
{
    free(ranking->order.items);
    free(ranking->pruned.items);
    free(ranking->values);
    free(ranking->cutoff_name);
}
