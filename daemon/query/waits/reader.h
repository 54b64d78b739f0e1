/* Reads the stored account of waits, sample by sample, with each target's name taken apart. */
#pragma once

#include "model/wait_name.h"
#include "query/history.h"

/* Stands for the columns that say on which CPUs a cgroup ran. */
#define CPUS_USED VALUE_COUNT

typedef struct {
    Target *target;
    WaitName name;        /* For a cgroup it has only `victim`, which is its path. */
    void *victim, *below; /* For the caller. */
} WaitTarget;

typedef struct {
    TimeRange range;
    bool rollups;
    KindSet kinds;
    const ValueId *values;
    size_t value_count;
    /* Whether the target is wanted. It may be asked more than once. */
    bool (*wants)(void *context, WaitTarget *target);
    /* Called before the samples of each frame that has the account. */
    int (*frame)(void *context, const Frame *frame, Error *error);
    /* Optional. Called for each frame that lacks it. */
    void (*skip)(void *context);
    void (*sample)(void *context, const WaitTarget *target, ValueId value, const Sample *sample);
    void *context;
} WaitReader;

/* Adds what is lost to damage to the history's list. */
int wait_reader_run(const WaitReader *reader, History *history, Error *error);

static inline double sample_seconds(const Sample *sample, ValueId value)
{
    return (double)sample->value / (value == VALUE_CPU_OWN ? 1e9 : 1e6);
}
