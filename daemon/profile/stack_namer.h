/* Turns the addresses of raw samples into one segment's stacks. For one thread. */
#pragma once

#include "profile/late_names.h"
#include "profile/raw_sample.h"

/* It borrows all but its places. */
typedef struct {
    Symbols *symbols;
    SegmentEncoder *encoder;
    LateNames *late;
    Map files; /* From a binary's id to the places in it that have been named. */
    size_t places;
    int64_t sample_ns; /* Of the sample that is being named. */
} StackNamer;

/* The stack's number in the segment. */
uint32_t stack_namer_find(StackNamer *namer, const RawSample *raw_sample);
void stack_namer_done(StackNamer *namer);
