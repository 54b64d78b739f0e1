/* One value of a query, as the daemon writes it and the client reads it. */
#pragma once

#include <stdbool.h>

#include "lib/buffer.h"
#include "proto/terms.h"

/* In a reply, a column's qualities are one string, with the letter at a Quality's place for each record. */
#define QUALITY_LETTERS "espun"
#define NO_VALUE_LETTER '-'

#define COVERAGE_DECIMALS 6

/* All zero is no row at all. */
typedef struct {
    bool present;
    bool whole; /* `integer` holds it exactly. */
    Quality quality;
    uint32_t coverage; /* In millionths; 0 where there is no number. */
    int64_t integer;
    double real;
} Value;

/* What a summary has beside the mean. */
typedef enum {
    STATISTIC_MIN,
    STATISTIC_MAX,
    STATISTIC_P95,
    STATISTIC_COUNT,
} Statistic;

static inline const char *statistic_name(Statistic statistic)
{
    return statistic == STATISTIC_MIN ? "min" : statistic == STATISTIC_MAX ? "max" : "p95";
}

/* One target over one step. */
typedef struct {
    int64_t time_ns, length_ns;
    int64_t monotonic_ns; /* When its last interval ended; 0 unless the selection asks for it. */
    Scope scope;
    const char *target;
    uint64_t instance;                        /* Only in pmud: tells two processes of one name and pid apart. */
    const char *label;                        /* May be NULL. */
    const Value *values;                      /* One for each event and metric; in a summary, the means. */
    const Value *statistics[STATISTIC_COUNT]; /* Likewise, but NULL outside a summary. */
} Record;

static inline bool value_has_number(const Value *value)
{
    return value->present && value->quality <= QUALITY_PARTIAL;
}

/* Writes the number, or `otherwise` if there is none. */
static inline void buffer_add_value(Buffer *buffer, const Value *value, const char *otherwise)
{
    if (!value_has_number(value))
        buffer_add(buffer, otherwise);
    else if (value->whole)
        buffer_add_integer(buffer, value->integer);
    else
        buffer_add_real(buffer, value->real);
}
