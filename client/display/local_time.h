/* Points in time as tables and sentences show them, in the local zone. On a terminal they are rounded: a tick comes a
 * moment before or after its second, so cutting the fraction off would repeat one second and skip the next. */
#pragma once

#include <stdbool.h>

#include "lib/timestamp.h"

/* 2026-03-01 04:10:01 */
TimestampText local_time_text(int64_t ns);

/* Writes the times of a table's lines. All zero has neither dates nor milliseconds. */
typedef struct {
    bool dates, milliseconds;
    int64_t previous_ns, previous_shown_ns;
} TimeColumn;

/* Turns the dates on unless this time is today. */
void time_column_include(TimeColumn *column, int64_t ns);
/* Times that are whole seconds apart are shown so, even if each is close to half past a second. */
TimestampText time_column_next(TimeColumn *column, int64_t ns);
