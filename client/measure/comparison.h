/* How each event and metric changed from one set of samples to another. */
#pragma once

#include "client/measure/samples.h"

typedef enum {
    VERDICT_SAME, /* No change stands out from the noise. */
    VERDICT_HIGHER,
    VERDICT_LOWER,
    VERDICT_UNKNOWN,
} ChangeVerdict;

extern const char *const verdict_names[];

typedef struct {
    const char *name, *unit;
    const Samples *before, *after; /* One may be NULL. */
    double change, low, high;      /* In percent of `before`; NaN where there is none. */
    ChangeVerdict verdict;
    const char *doubt; /* Why the verdict is unknown. */
} Change;

typedef ARRAY(Change) Changes;

/* The changes borrow from both sets. */
Changes changes_between(const SampleSet *before, const SampleSet *after);
/* One or two sentences. `topdown` names the top-down categories. */
char *changes_verdict(const Changes *changes, const Strings *topdown);

/* Applies NAME=PERCENT to the rise, or with `falls` the fall, of that name. Returns 0, EXIT_UNMEASURABLE if it
 * cannot tell, or EXIT_REGRESSION, and says why on standard error. Without `changes` it only checks the limit. */
int changes_check_limit(const Changes *changes, const char *limit, bool falls, Error *error);
