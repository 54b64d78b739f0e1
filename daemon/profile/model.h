/* What a stored profile is made of. Strings are borrowed, and may be NULL where the varlink types allow that. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PROFILE_MAX_DEPTH 1024

/* The store keeps these numbers: add only at the end. */
typedef enum {
    FRAME_NATIVE,
    FRAME_KERNEL,
    FRAME_JIT,
    FRAME_PYTHON,
} FrameKind;

extern const char *const frame_kind_names[];

typedef struct {
    const char *name, *unit;
    int frequency_hz; /* 0 if it is not known. */
} StoredProfileSource;

typedef struct {
    FrameKind kind;
    const char *function, *file;
    uint32_t line; /* 0 if it is not known. */
    const char *module, *build_id;
} StoredProfileFrame;

typedef struct {
    uint32_t pid, tid;
    const char *command, *cgroup;
    const char *process; /* Its process's name, where that is known and is not its own. */
} StoredProfileThread;

/* The store keeps these numbers too. The letters are those of the varlink types. */
typedef enum {
    ROW_ON_CPU,
    ROW_INTERPRETER,
    ROW_NATIVE,
    ROW_WAITING,
    ROW_RAN, /* These three are a thread's states, not samples. */
    ROW_QUEUED,
    ROW_SLEPT,
    ROW_GIL,
    ROW_ASLEEP, /* A sample of one whole sleep. Its time is the end, and its weight the length. */
    ROW_KINDS,
} RowKind;

#define ROW_LETTERS "cinwrqsgs"

typedef struct {
    RowKind kind;
    uint32_t thread;
    int64_t monotonic_ns; /* A state's start. */
    union {
        struct {
            int64_t weight;
            uint32_t stack, count;
        };
        struct {
            int64_t length_ns;
            uint32_t cpu; /* ROW_RAN only. */
        };
    };
} ProfileRow;

static inline bool row_is_state(const ProfileRow *row)
{
    return row->kind >= ROW_RAN && row->kind <= ROW_SLEPT;
}

static inline bool row_is_on_cpu(const ProfileRow *row)
{
    return row->kind <= ROW_NATIVE;
}

/* Stacks form a tree: each is its caller's stack and one more frame. */
#define STACK_EMPTY 0
