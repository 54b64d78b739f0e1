/* Which rows of a step the overview shows, and what it says about the others. */
#pragma once

#include "client/top/measures.h"

typedef struct {
    char *name;
    char *cgroup; /* Of a command or process; otherwise NULL. */
    int64_t length_ns;
    bool is_total;    /* The rows after it are its parts. */
    bool is_own;      /* It has only CPU time. */
    TrackCell *cells; /* For each of the track's series, as measure_read() gives it. */
} OverviewRow;

typedef struct {
    int64_t time_ns, length_ns;
    ARRAY(OverviewRow) rows;
    char *rest; /* A line about the rows that are left out, or NULL. */
} OverviewStep;

typedef ARRAY(const Subject *) Subjects;

/* Both are of the track's last step. This one has a row for each subject, in their order. */
OverviewStep overview_step_in_order(const Track *track, const Subjects *subjects);
/* The whole machine if the step has it, then up to `max_rows` others: the busiest first, and leaves before parents. */
OverviewStep overview_step_of_busiest(const Track *track, size_t max_rows);
void overview_step_done(OverviewStep *step);
