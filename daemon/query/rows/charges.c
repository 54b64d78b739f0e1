#include "query/rows/charges.h"

#include <assert.h>

/* For the sums of one step. */
#define MAX_BYTES (144 << 20)
/* What a row takes in maps, lists and the allocator, beside its own bytes. */
#define ROW_OVERHEAD_BYTES 256

static_assert(60000 * (sizeof(Row) + sizeof(Sums) + 20 * sizeof(SumCell)) <= MAX_BYTES,
              "the manual promises 60,000 rows with 20 events");

static int charge_rows(Rows *rows, size_t count, Error *error)
{
    size_t row_bytes = sizeof(Row) + sums_size(rows) + rows->inputs * sizeof(ColumnPresence) + ROW_OVERHEAD_BYTES;
    return memory_charge_set(&rows->charge, count * row_bytes + rows->name_bytes + rows->members.count * sizeof(Member),
                             error);
}

int rows_reserve(void *context, size_t joining, Error *error)
{
    Rows *rows = context;
    if (joining == 0 || grouping_is_total(rows->grouping))
        return 0;
    /* Past MAX_BYTES rows_add() refuses the step, with better advice. */
    size_t max_rows = MAX_BYTES / (sizeof(Row) + sums_size(rows));
    return charge_rows(rows, MIN(rows->all.count + joining, max_rows), error);
}

/* Which use of --top would leave fewer than `count` rows. */
static const char *advice_on_top(const Selection *selection, size_t count)
{
    if (selection->top == 0)
        return "--top, ";
    return 2 * selection->top >= count ? "a smaller --top, " : "";
}

int rows_charge_memory(Rows *rows, size_t count, Error *error)
{
    size_t sums_bytes = count * (sizeof(Row) + sums_size(rows));
    if (sums_bytes > MAX_BYTES)
        return error_set(error, ERROR_LIMIT,
                         "one step would take over %d MiB; narrow it with %s--cgroup, -e or a shorter --step",
                         MAX_BYTES >> 20, advice_on_top(rows->grouping->selection, count));
    return charge_rows(rows, count, error);
}
