/* What one row has gathered over one step. */
#pragma once

#include "model/frame.h"

/* Counts the runs of a measured command in which something happened. */
typedef struct {
    uint32_t count, last;
} RunCount;

/* A gauge is averaged for each target over each stretch: what one step has of one phase and run. */
typedef struct {
    double level, weight; /* Of the stretches that have ended. */
    double stretch_level; /* Each target's mean, times the time that it was there. */
    double stretch_ns;    /* Those times, summed. */
    uint32_t stretch_targets;
} Gauge;

/* One column of a row. A part is one target in one frame. */
typedef struct {
    union {
        struct {
            unsigned __int128 total;
            uint64_t lowest, highest; /* Of the last rollup. */
            double uncounted_ns;      /* Of sampled_ns: the most that can have had no value. */
        };
        Gauge gauge;
    };
    double sampled_ns, coverage; /* The second is integrated over the first. */
    uint64_t parts, unknown_parts;
    int64_t missing_ns; /* While the row was there but nothing measured this. */
    double part_ns;     /* The lengths of its parts. */
    RunCount runs;
    bool expected; /* It has a row even if nothing measured it. */
    bool scaled, partial;
} SumCell;

typedef struct {
    char *span; /* The phase or repeat, where rows are those. */
    int64_t length_ns;
    double cpu_ns; /* The lengths of the CPUs' parts. */
    RunCount runs;
    bool intermittent; /* It may have done work outside length_ns. */
    SumCell cells[];   /* One for each input. */
} Sums;

/* The lowest and highest values of single intervals in a rollup. NaN where it does not keep them. */
typedef struct {
    double lowest, highest;
} Peaks;
