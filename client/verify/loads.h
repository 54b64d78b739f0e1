/* Loads whose counts are known. Each repeats one step, and runs in the worker's process.
 *
 *   A loop of 32 instructions, in 30 cycles     Checks instructions, cycles, clocks, the set basic, and retiring.
 *   Random branches                             Mispredictions and bad_speculation.
 *   Jumps through 2 MiB of code                 frontend_bound.
 *   A pointer chase through 3 times the caches  Cache misses and backend_bound.
 *   Reads within 4 KiB, and within 128 KiB      That a hit in level 1 or 2 is not a miss of that level or a later one.
 *   Reads, writes and calls on 32,768 pages     Page walks.
 *   The same on 256 pages                       That a hit in the level 2 TLB is not a walk.
 *   A stream of known bytes                     Memory bandwidth.
 *   Microcode and rewritten code, on x86        The rest of top-down level 2.
 *   Faults, sleeps and moves                    Software events, against getrusage(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A step of LOAD_LOOP. Each addition waits for the one before it, and so takes a cycle. */
#define LOOP_ADDITIONS 30
#define LOOP_INSTRUCTIONS (LOOP_ADDITIONS + 2)
#define LINE_BYTES 64

typedef enum {
    LOAD_IDLE,       /* Sleeps for a millisecond. */
    LOAD_LOOP,       /* Runs LOOP_INSTRUCTIONS instructions, of which one is a branch. */
    LOAD_BRANCHES,   /* Takes a branch or not, at random. */
    LOAD_JUMPS,      /* Jumps to the next line of code, of which there is more than the front end holds. */
    LOAD_MICROCODE,  /* Runs one instruction from microcode. */
    LOAD_REWRITES,   /* Writes to code and runs it, which clears the pipeline. */
    LOAD_CHASE,      /* Reads a line that is in no cache, at an address that depends on the last read. */
    LOAD_READS,      /* Reads the next line of more memory than the caches hold. */
    LOAD_WRITES,     /* Writes to it. */
    LOAD_READ_WALKS, /* Reads a page that is in no TLB. */
    LOAD_WRITE_WALKS,
    LOAD_CODE_WALKS,
    LOAD_L1_HITS,       /* Reads a line that is in the level 1 cache. */
    LOAD_L2_HITS,       /* Reads one that is in level 2, and at least half of the time not in level 1. */
    LOAD_READ_TLB_HITS, /* Reads a page that is in the level 2 TLB, and mostly not in level 1. */
    LOAD_WRITE_TLB_HITS,
    LOAD_CODE_TLB_HITS,
    LOAD_KERNEL,       /* Has the kernel clear a buffer. */
    LOAD_FAULTS,       /* Touches a new page. */
    LOAD_MAJOR_FAULTS, /* Touches a page of a file that is not in memory. */
    LOAD_SLEEPS,       /* Sleeps for an instant. */
    LOAD_MOVES,        /* Moves to another CPU. */
    LOAD_HANDOVERS,    /* Hands the CPU to another process, and gets it back. */
    LOAD_COUNT,
} LoadId;

typedef struct {
    const char *name;
    /* Optional, and called at most once. Returns why the load cannot run here, or NULL. */
    const char *(*prepare)(void);
    void (*run)(uint64_t steps);
    uint64_t granule; /* The steps must be a multiple of this. */
    bool sleeps;      /* Its length is in wall time, not CPU time. */
} KnownLoad;

extern const KnownLoad known_loads[LOAD_COUNT];

/* Keeps the process on this CPU, apart from LOAD_MOVES. Call it first. */
void loads_settle_on(int cpu);
