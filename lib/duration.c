#include "lib/duration.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "lib/array.h"
#include "lib/number.h"
#include "lib/scoped.h"

#define MAX_DURATION_NS (36500 * NS_PER_DAY)

#define UNIT_LIST "ms, s, min, h, d, w, mo or y"

typedef struct {
    int64_t ns;
    const char *spellings[7]; /* The first is the one that pmud writes. */
} DurationUnit;

/* duration_format() starts at days, since 360d is plainer than 12mo. */
#define DAYS 3
static const DurationUnit units[] = {
    {365 * NS_PER_DAY, {"y", "yr", "yrs", "year", "years"}},
    {30 * NS_PER_DAY, {"mo", "mos", "mon", "mth", "mths", "month", "months"}},
    {7 * NS_PER_DAY, {"w", "wk", "wks", "week", "weeks"}},
    [DAYS] = {NS_PER_DAY, {"d", "day", "days"}},
    {NS_PER_HOUR, {"h", "hr", "hrs", "hour", "hours"}},
    {NS_PER_MINUTE, {"m", "min", "mins", "minute", "minutes"}},
    {NS_PER_S, {"s", "sec", "secs", "second", "seconds"}},
    {NS_PER_MS, {"ms", "msec", "msecs", "millisecond", "milliseconds"}},
    {NS_PER_US, {"us", "µs", "usec", "usecs", "microsecond", "microseconds"}},
    {1, {"ns", "nsec", "nsecs", "nanosecond", "nanoseconds"}},
};

static const DurationUnit *find_unit(const char *typed)
{
    for (size_t i = 0; i < LENGTH_OF(units); i++)
        for (size_t k = 0; k < LENGTH_OF(units[i].spellings) && units[i].spellings[k]; k++)
            if (strcasecmp(typed, units[i].spellings[k]) == 0)
                return &units[i];
    return NULL;
}

static int ambiguous_unit(const char *text, const char *number, int length, Error *error)
{
    return error_set(error, ERROR_USAGE, "'%.100s' could mean minutes or months; write '%.*smin' or '%.*smo'", text,
                     length, number, length, number);
}

static int parse(const char *text, bool months_are_likely, int64_t *ret_ns, Error *error)
{
    long double total = 0;
    const char *cursor = text;
    do {
        const char *number = cursor;
        long double amount;
        if (!decimal_read(&cursor, &amount) || *cursor == ',')
            return error_set(error, ERROR_USAGE, "'%.100s' is not a duration; write one like 250ms, 1.5s, 5m or 2h",
                             text);
        int digits = MIN(cursor - number, 100);
        cursor += strspn(cursor, " \t");
        SCOPED(free) char *symbol = xstrndup(cursor, strcspn(cursor, " \t.0123456789"));
        if (!*symbol)
            return error_set(error, ERROR_USAGE, "'%.100s' is not a duration: %.*s needs a unit, one of " UNIT_LIST,
                             text, digits, number);
        const DurationUnit *unit = find_unit(symbol);
        if (!unit)
            return error_set(error, ERROR_USAGE,
                             "'%.100s' is not a duration: the unit '%.100s' is not one of " UNIT_LIST, text, symbol);
        /* M is months to systemd and minutes to others. An m after hours, as in 1h30m, is minutes to all. */
        bool after_hours = fmodl(total, NS_PER_DAY) > 0;
        if (strcmp(symbol, "M") == 0 || (strcmp(symbol, "m") == 0 && months_are_likely && !after_hours))
            return ambiguous_unit(text, number, digits, error);
        total += amount * unit->ns;
        cursor += strlen(symbol);
        cursor += strspn(cursor, " \t");
    } while (*cursor);

    if (total > MAX_DURATION_NS)
        return error_set(error, ERROR_USAGE, "'%.100s' is too long; the limit is %s", text,
                         duration_format(MAX_DURATION_NS).text);
    *ret_ns = llroundl(total);
    return 0;
}

int duration_parse(const char *text, int64_t *ret_ns, Error *error)
{
    return parse(text, /* months_are_likely */ false, ret_ns, error);
}

int duration_parse_long(const char *text, int64_t *ret_ns, Error *error)
{
    return parse(text, /* months_are_likely */ true, ret_ns, error);
}

DurationText duration_format(int64_t ns)
{
    const DurationUnit *unit = ns == 0 ? find_unit("s") : &units[DAYS];
    while (ns % unit->ns != 0)
        unit++;
    DurationText formatted;
    snprintf(formatted.text, sizeof(formatted.text), "%" PRId64 "%s", ns / unit->ns, unit->spellings[0]);
    return formatted;
}
