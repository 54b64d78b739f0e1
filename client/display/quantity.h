/* Values as people read them: rounded, in a fitting unit, and marked unless they are exact. */
#pragma once

#include "proto/value.h"

typedef struct {
    char text[40];
} QuantityText;

/* A unit, looked up once for many values. */
typedef struct {
    const struct UnitStep *unit_steps; /* The units to use as numbers grow. */
    double size;                       /* In the smallest of them. */
    const char *symbol; /* NULL unless the text of a quantity names it, as for times, sizes and percent. */
} QuantityUnit;

QuantityUnit quantity_unit(const char *unit);

static inline bool quantity_shows_unit(const char *unit)
{
    return quantity_unit(unit).symbol;
}

/* Such as 1204, 3.41M, ~12.3ms, 1.50GiB or ?. Empty if the value is not present. */
QuantityText quantity_format(const Value *value, const char *unit);
QuantityText quantity_format_in(const Value *value, QuantityUnit unit);
/* The same, but a count keeps all its digits: 3,412,077. */
QuantityText quantity_format_in_full(const Value *value, const char *unit);
/* Such as 12.3ms or 1.00s. A long time is 3m05s on a terminal, and 3.08m elsewhere. */
QuantityText quantity_format_ns(int64_t ns);
/* In two units, as for how long something has run: 1.2s, and 12m05s on a terminal or 12m 5s elsewhere. */
QuantityText quantity_format_age(int64_t ns);

/* Explains the marks of some qualities, with a bit for each. NULL if they have none. */
char *quantity_legend(unsigned qualities);
