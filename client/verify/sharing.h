/* Checks the ways in which pmud shares counters out: in turns, and among cgroups. */
#pragma once

#include "client/verify/trial.h"

/* Counts more copies of one event than there are counters. */
int verify_multiplexing(const Verifier *verifier, Error *error);
/* Counts pmuctl's own cgroup with both backends at once. */
int verify_backends(const Verifier *verifier, Error *error);
int measure_switch_cost(const Verifier *verifier, Error *error);
