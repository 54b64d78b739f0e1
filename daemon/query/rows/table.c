#include "query/rows/table.h"

#include <assert.h>

void row_add_span(const Rows *rows, Row *row, const char *span)
{
    row->sums = xcalloc(1, sums_size(rows));
    row->sums->span = xstrdup(span);
    ARRAY_PUSH(row->spans, row->sums);
}

void row_drop_spans(Row *row)
{
    ARRAY_FOREACH (sums, row->spans) {
        free((*sums)->span);
        free(*sums);
    }
    row->spans.count = 0;
    row->sums = NULL;
}

/* A query may make millions, so a row shares one allocation with its sums and its name. */
static Row *new_row(const Rows *rows, const RowKey *key)
{
    const char *name = row_key_name(key);
    size_t sums_offset = roundup(sizeof(Row) + rows->inputs * sizeof(ColumnPresence), _Alignof(Sums));
    size_t name_offset = sums_offset + sums_size(rows), name_size = strlen(name) + 1;
    Row *row = xcalloc(1, name_offset + name_size);
    row->scope = key->scope;
    row->number = key->number;
    row->instance = key->instance;
    row->name = memcpy((char *)row + name_offset, name, name_size);
    if (!grouping_by_span(rows->grouping))
        row->sums = (Sums *)((char *)row + sums_offset);
    return row;
}

Row *rows_find_or_add(Rows *rows, const RowKey *key)
{
    Row *first = map_get_named(&rows->by_name, row_key_name(key));
    for (Row *row = first; row; row = row->namesake)
        if (row->instance == key->instance)
            return row;
    Row *row = new_row(rows, key);
    row->namesake = first;
    ARRAY_PUSH(rows->all, row);
    map_put_named(&rows->by_name, row->name, row);
    rows->departed++;
    rows->name_bytes += strlen(row->name);
    rows->unsorted = true;
    return row;
}

static void unlist_name(Rows *rows, const Row *row)
{
    Row *first = map_remove_named(&rows->by_name, row->name), **link = &first;
    while (*link != row)
        link = &(*link)->namesake;
    *link = row->namesake;
    if (first)
        map_put_named(&rows->by_name, first->name, first);
}

void rows_free_row(Rows *rows, Row *row)
{
    assert(row->members == 0);
    rows->departed--;
    rows->name_bytes -= strlen(row->name);
    unlist_name(rows, row);
    row_drop_spans(row);
    free(row->spans.items);
    free(row->label);
    free(row->first_cgroup);
    free(row);
}
