/* The steps of one scope that top has in memory, in order of time. */
#pragma once

#include "client/display/task_name.h"
#include "client/rows.h"
#include "lib/map.h"

/* A Value in a quarter of its size. A float still has more digits than a screen shows. */
typedef struct {
    float number;
    uint8_t quality;
    bool present;
} TrackCell;

/* A target, shared by its rows in all steps. */
typedef struct {
    char *name;
    char *label; /* NULL unless it adds something to the name. */
    TaskNameParts task;
    /* A cgroup's last reading of its memory from before the track's first step. */
    TrackCell earlier_memory;
    int64_t earlier_memory_ns;
    uint64_t serial;
    size_t rows; /* How many refer to it. It is freed with the last. */
} Subject;

typedef struct {
    Subject *subject;
    int64_t length_ns;
    uint32_t first_cell, cell_count;
} TrackRow;

typedef struct {
    int64_t time_ns, length_ns; /* Its end, and its longest row. */
    ARRAY(TrackRow) rows;       /* By their subjects' serials. */
    ARRAY(TrackCell) cells;
} Step;

typedef struct {
    char *name, *unit;
    bool metric, gauge;
    bool own_time;  /* It is the CPU time of a cgroup without its children. */
    bool supported; /* For some row. */
    double peak;    /* The largest that it has been, for a count per second. */
} TrackSeries;

/* All zero is empty. */
typedef struct {
    Scope scope;
    ARRAY(TrackSeries) series;
    ARRAY(Step) steps;
    Map subjects;
    uint64_t serials;
    size_t row_limit; /* If it is not 0, steps from the store have only this many of their busiest rows. */
} Track;

/* Of two rows for one time and target it keeps the longer. `cgroups` is the track of the same time that tells a
 * command's cgroup from its name. */
void track_add(Track *track, const RecordBatch *batch, const Track *cgroups);
/* Takes a batch whose one column is the cgroups' memory before the first step. */
void track_add_earlier_memory(Track *track, const RecordBatch *batch);
/* For how long a gauge's reading stands in for the steps that have none. */
int64_t gauge_lifetime_ns(size_t rows);
void track_drop_after(Track *track, int64_t time_ns);
/* Drops the oldest steps until it is within its share of memory. */
void track_trim(Track *track);
/* Leaves it empty. */
void track_done(Track *track);
DEFINE_SCOPED_VALUE(Track, track_done)

/* The index of the first step that ends at this time or later, or the number of steps. */
size_t track_seek(const Track *track, int64_t time_ns);
/* An index, or -1. */
int track_find_series(const Track *track, const char *name);

/* NULL if the subject was not measured in this step. */
const TrackRow *step_find_row(const Step *step, const Subject *subject);
TrackCell step_cell(const Step *step, const TrackRow *row, size_t series);

static inline bool step_is_cut(const Track *track, const Step *step)
{
    return track->row_limit > 0 && step->rows.count == track->row_limit;
}

static inline bool track_cell_has_number(TrackCell cell)
{
    return cell.present && cell.quality <= QUALITY_PARTIAL;
}
