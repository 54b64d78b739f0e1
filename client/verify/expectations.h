/* What each shipped event and metric must read for a load. */
#pragma once

#include "client/verify/trial.h"

/* The sum of top-down's level 1, which is checked like a metric. */
#define LEVEL_1_SUM "topdown1"

/* What an expectation's bounds are multiples of. */
typedef enum {
    BASIS_ONE,
    BASIS_STEPS,
    BASIS_STEPS_PER_THOUSAND, /* Of the instructions that were counted. */
    BASIS_CYCLES,             /* As they were counted. */
    BASIS_CPU_NS,
    BASIS_TSC_TICKS, /* In the load's CPU time. */
    BASIS_SWITCHES,
    BASIS_FAULTS,
    BASIS_MAJOR_FAULTS,
    BASIS_UTILIZATION, /* In percent of the counted CPUs' time. */
    BASIS_LOOP_CYCLES, /* This and the next three follow from the loop's one addition a cycle. */
    BASIS_LOOP_IPC,
    BASIS_LOOP_CPI,
    BASIS_LOOP_GHZ,
    BASIS_SECONDS,
} ExpectationBasis;

enum {
    EXPECT_PER_SECOND = 1 << 0,
    EXPECT_ROUGHLY = 1 << 1, /* No load has a known answer: outside the bounds is wrong, but inside is not right. */
    EXPECT_FEW = 1 << 2, /* A dead counter is inside the bounds too, so it is right only if an earlier load's was. */
};

typedef struct {
    const char *names; /* Globs, with spaces between. NULL ends the list. */
    LoadId load;
    ExpectationBasis basis;
    double min, max;
    unsigned flags;
} Expectation;

extern const Expectation expectations[];

/* A name matches with or without the :u that it has for a user who may not count the kernel. */
bool expectation_is_for(const Expectation *expectation, const char *name);
/* Sets the finding's min and max, to NaN if the trial lacks what they follow from. */
void expectation_bound(const Expectation *expectation, const LoadTrial *trial, const json_t *machine, bool of_process,
                       VerifyFinding *finding);
