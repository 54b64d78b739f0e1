/* The events and metrics that a query shows, and the columns that it must sum for them. Names carry across layouts. */
#pragma once

#include "query/grouping.h"
#include "store/store.h"

#define OWN_TIME_COLUMN "cpu.own"

/* Both borrow from the newest layout that has the name. */
typedef struct {
    const char *name, *unit;
    const Column *column; /* NULL for a metric. */
    size_t input;         /* Of an event. */
} QuerySeries;

typedef struct {
    ARRAY(QuerySeries) shown;
    ARRAY(const Column *) inputs;
    Map inputs_by_name; /* Gives the index plus one. */
    size_t sort;        /* Which of `shown` ranks the rows. */
} SeriesSet;

/* The layouts must outlive the set. */
int series_choose(const Selection *selection, const Grouping *grouping, const Layouts *layouts, SeriesSet *ret,
                  NoteList *notes, Error *error);
/* A set that shows only what ranks the rows of another. */
SeriesSet series_for_ranking(const SeriesSet *set, const Layouts *layouts);
void series_done(SeriesSet *set);
DEFINE_SCOPED_VALUE(SeriesSet, series_done)

/* Whether it tells how long a target ran, a cgroup's descendants included. */
bool series_is_cpu_time(const QuerySeries *series);

/* The index of a column among the inputs, or -1. */
static inline int series_find_input(const SeriesSet *set, const char *name)
{
    return (int)(intptr_t)map_get_named(&set->inputs_by_name, name) - 1;
}

const Metric *layout_find_metric(const Layout *layout, const char *name);
