/* A sample or a thread's state, with all that is needed to name it later, when its process may have changed or gone. */
#pragma once

#include "profile/tasks.h"

typedef struct {
    ProfileRow row; /* Without its thread and stack. */
    pid_t pid, tid;
    char command[COMMAND_SIZE];
    char *cgroup;

    AddressSpace *address_space; /* NULL for a state. */
    UserState *state;            /* Set if its user stack has yet to be unwound. */
    size_t depth;
    uint64_t chain[]; /* As the kernel gives it: innermost first, with marks of context. */
} RawSample;

static inline size_t raw_sample_size(const RawSample *raw_sample)
{
    return sizeof(*raw_sample) + raw_sample->depth * sizeof(uint64_t) + (raw_sample->state ? sizeof(UserState) : 0);
}

static inline void raw_sample_free(RawSample *raw_sample)
{
    free(raw_sample->cgroup);
    address_space_unref(raw_sample->address_space);
    free(raw_sample->state);
    free(raw_sample);
}

typedef ARRAY(RawSample *) RawSamples;
