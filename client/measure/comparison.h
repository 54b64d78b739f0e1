/* How each event and metric changed from the first side to each of the others. */
#pragma once

#include "client/measure/change_limits.h"
#include "client/measure/inference.h"
#include "client/measure/side.h"

/* Two things are the same if the whole interval of their change is within this. */
#define SAME_WITHIN_PERCENT 2

static inline bool contrast_is_narrow(const Contrast *contrast)
{
    return contrast->low >= -SAME_WITHIN_PERCENT && contrast->high <= SAME_WITHIN_PERCENT;
}

typedef enum {
    VERDICT_SAME,
    VERDICT_HIGHER,
    VERDICT_LOWER,
    VERDICT_UNKNOWN,
} ChangeVerdict;

/* The order in which the headline names them. */
typedef enum {
    CONCERN_LIMITED, /* It has a limit. */
    CONCERN_TIME,    /* Elapsed time and CPU time. */
    CONCERN_TIME_IN_PHASE,
    CONCERN_WORK, /* Instructions, cycles and memory. */
    CONCERN_OTHER,
    CONCERN_RATE,
} Concern;

typedef struct {
    size_t side;       /* From 1. */
    const char *phase; /* NULL for the whole. */
    const char *name, *unit;
    const Samples *before, *after; /* One may be NULL. */
    Contrast contrast;
    const char *doubt; /* What keeps it from being judged, other than noise, or NULL. */
    Concern concern;
    bool is_main;          /* The sides are the same if all such rows are. */
    ChangeVerdict verdict; /* It allows for the other rows, but in a file only for those of its topic. */
    bool stands_out;       /* It has changed, allowing for all other rows. */
} Change;

typedef struct {
    const Side *sides;
    size_t side_count;
    const ChangeLimits *limits;
    ARRAY(Change) changes; /* By side, and then by phase. */
} Comparison;

/* It borrows its arguments. */
Comparison comparison_make(const Side *sides, size_t count, const ChangeLimits *limits);
void comparison_done(Comparison *comparison);
DEFINE_SCOPED_VALUE(Comparison, comparison_done)

bool sides_are_paired(const Side *a, const Side *b);

static inline char side_letter(size_t side)
{
    return (char)('A' + side);
}

/* Its name for a sentence, such as "task-clock in phase load". */
char *change_title(const Change *change);
