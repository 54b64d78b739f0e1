/* Lengths of time as people write them: 250ms, 1.5s, 2h, 1h30m, 2 weeks. A month is 30 days, and a year 365. */
#pragma once

#include "lib/clock.h"
#include "lib/error.h"

typedef struct {
    char text[48];
} DurationText;

/* Fails with ERROR_USAGE. The message lists the units and suggests none, since a wrong guess can cost data. */
int duration_parse(const char *text, int64_t *ret_ns, Error *error);
/* The same where months are as likely as minutes, so that 6m is refused. */
int duration_parse_long(const char *text, int64_t *ret_ns, Error *error);
/* In the largest unit that divides it, so that it parses back. */
DurationText duration_format(int64_t ns);
