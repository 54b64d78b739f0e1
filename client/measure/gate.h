/* Holds a comparison against its limits. */
#pragma once

#include "client/measure/comparison.h"

/* Returns 0, EXIT_UNMEASURABLE if it cannot tell, or EXIT_REGRESSION, and adds a sentence for each of the latter. */
int gate_judge(const Comparison *comparison, Strings *findings);
/* For a limit that was kept: the most that any of its rows may have moved towards it. */
char *gate_describe_pass(const Comparison *comparison, const ChangeLimit *limit);

/* For runs that go on: whether more of them would add little. With limits, that is once the gate is sure. Without, it
 * is once each main row is the same, or has changed by a known amount. */
bool comparison_is_settled(const Comparison *comparison);
