/* What a comparison comes to, in a sentence or two. */
#pragma once

#include "client/measure/comparison.h"

/* Of several sides, the highest counts. */
typedef enum {
    OUTCOME_SAME,
    OUTCOME_UNKNOWN,
    OUTCOME_CHANGED,
} HeadlineOutcome;

/* Adds a headline for each side after the first. */
HeadlineOutcome headlines_make(const Comparison *comparison, Strings *headlines);

/* Such as "-1.2% to +3.4%". Empty if it has none. */
char *change_interval_text(const Change *change, int decimals);
