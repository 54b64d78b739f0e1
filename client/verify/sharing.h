/* Checks the ways in which pmud shares counters out: in turns, and among cgroups.
 *
 * `multiplexing` counts the loop on 24 copies of `instructions`. `backends` and `backends-multiplexed` count pmuctl's
 * own cgroup on both backends at once. `switch-cost` times two processes that take turns, with and without a
 * session. */
#pragma once

#include "client/verify/trial.h"

/* Counts more copies of one event than there are counters. */
int verify_multiplexing(const Verifier *verifier, Error *error);
/* Counts pmuctl's own cgroup with both backends at once. */
int verify_backends(const Verifier *verifier, Error *error);
int measure_switch_cost(const Verifier *verifier, Error *error);
