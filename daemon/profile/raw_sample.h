/* A sample or a thread's state, with all that is needed to name it later, when its process may have changed or gone. */
#pragma once

#include "profile/tasks.h"

typedef struct {
    uint64_t registers[UNWIND_REGISTERS];
    size_t stack_size;
    uint8_t stack[]; /* From the stack pointer up. */
} UserState;

typedef struct {
    ProfileRow row; /* Without its thread and stack. */
    size_t source;  /* The index of its event, or SLEEP_SOURCE. States go with the first event. */
    pid_t pid, tid;
    char command[COMMAND_SIZE], process[COMMAND_SIZE];
    char *cgroup;

    AddressSpace *address_space; /* NULL without a stack. */
    Binary *generated;           /* Set if the address space has generated code. */
    UserState *state;            /* Set if its user stack has yet to be unwound. */
    bool chain_is_cut;           /* At kernel.perf_event_max_stack. */
    size_t depth;
    uint64_t chain[]; /* As the kernel gives it: innermost first, with marks of context. */
} RawSample;

static inline size_t raw_sample_size(const RawSample *raw_sample)
{
    size_t state = raw_sample->state ? sizeof(UserState) + raw_sample->state->stack_size : 0;
    return sizeof(*raw_sample) + raw_sample->depth * sizeof(uint64_t) + state;
}

/* Leaves it without a stack. */
static inline void raw_sample_drop_stack(RawSample *raw_sample)
{
    address_space_unref(STEAL(raw_sample->address_space));
    binary_unref(STEAL(raw_sample->generated));
    free(STEAL(raw_sample->state));
    raw_sample->chain_is_cut = false;
    raw_sample->depth = 0;
}

static inline void raw_sample_free(RawSample *raw_sample)
{
    if (!raw_sample)
        return;
    raw_sample_drop_stack(raw_sample);
    free(raw_sample->cgroup);
    free(raw_sample);
}

typedef ARRAY(RawSample *) RawSamples;
