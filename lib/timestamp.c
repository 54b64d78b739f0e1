#include "lib/timestamp.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "lib/duration.h"
#include "lib/strings.h"

/* The end of 2199, which leaves room in 64 bits of nanoseconds for any step to end. */
#define MAX_EPOCH_S INT64_C(7258118400)

typedef struct {
    struct tm fields;
    int64_t fraction_ns;
    bool zoned;
    int offset_s;
} Civil;

static bool read_word(const char **cursor, const char *word)
{
    if (strncasecmp(*cursor, word, strlen(word)) != 0)
        return false;
    *cursor += strlen(word);
    return true;
}

static bool read_digits(const char **cursor, size_t min_digits, size_t max_digits, int *ret)
{
    size_t count = 0;
    for (*ret = 0; count < max_digits && isdigit((unsigned char)(*cursor)[count]); count++)
        *ret = *ret * 10 + ((*cursor)[count] - '0');
    *cursor += count;
    return count >= min_digits;
}

static int64_t read_fraction(const char **cursor)
{
    int64_t ns = 0, place = NS_PER_S;
    if (((*cursor)[0] == '.' || (*cursor)[0] == ',') && isdigit((unsigned char)(*cursor)[1]))
        for (++*cursor; isdigit((unsigned char)**cursor); ++*cursor)
            ns += (**cursor - '0') * (place /= 10);
    return ns;
}

static bool read_date(const char **cursor, struct tm *fields)
{
    const char *c = *cursor;
    int year, month, day;
    if (!read_digits(&c, 4, 4, &year) || !read_word(&c, "-") || !read_digits(&c, 1, 2, &month) || !read_word(&c, "-") ||
        !read_digits(&c, 1, 2, &day))
        return false;
    fields->tm_year = year - 1900;
    fields->tm_mon = month - 1;
    fields->tm_mday = day;
    *cursor = c;
    return true;
}

static bool read_time_of_day(const char **cursor, Civil *civil)
{
    struct tm *fields = &civil->fields;
    if (!read_digits(cursor, 1, 2, &fields->tm_hour) || !read_word(cursor, ":") ||
        !read_digits(cursor, 2, 2, &fields->tm_min))
        return false;
    if (!read_word(cursor, ":"))
        return true;
    if (!read_digits(cursor, 2, 2, &fields->tm_sec))
        return false;
    civil->fraction_ns = read_fraction(cursor);
    return true;
}

static bool read_zone(const char **cursor, Civil *civil)
{
    civil->zoned = read_word(cursor, "Z") || read_word(cursor, "UTC") || read_word(cursor, "GMT");
    char sign = **cursor;
    if (sign != '+' && sign != '-')
        return true;
    ++*cursor;
    int hours, minutes = 0;
    if (!read_digits(cursor, 1, 2, &hours))
        return false;
    if ((read_word(cursor, ":") || isdigit((unsigned char)**cursor)) && !read_digits(cursor, 2, 2, &minutes))
        return false;
    civil->zoned = true;
    civil->offset_s = (sign == '-' ? -1 : 1) * (hours * 3600 + minutes * 60);
    return hours < 24 && minutes < 60;
}

static void set_recent_day(Civil *civil, int64_t now_ns, int days_back)
{
    time_t now = now_ns / NS_PER_S + civil->offset_s;
    struct tm today;
    (civil->zoned ? gmtime_r : localtime_r)(&now, &today);
    struct tm day = {.tm_year = today.tm_year, .tm_mon = today.tm_mon, .tm_mday = today.tm_mday - days_back};
    timegm(&day);
    civil->fields.tm_year = day.tm_year;
    civil->fields.tm_mon = day.tm_mon;
    civil->fields.tm_mday = day.tm_mday;
}

static bool read_civil(const char *c, int64_t now_ns, Civil *civil)
{
    bool dated = read_date(&c, &civil->fields);
    bool yesterday = !dated && read_word(&c, "yesterday");
    bool has_day = dated || yesterday || read_word(&c, "today");
    bool wants_time = !has_day || (dated && read_word(&c, "T"));
    c += strspn(c, " ");
    if ((wants_time || isdigit((unsigned char)*c)) && !read_time_of_day(&c, civil))
        return false;
    c += strspn(c, " ");
    if (!read_zone(&c, civil))
        return false;
    if (!dated)
        set_recent_day(civil, now_ns, yesterday);
    return *c == '\0';
}

static bool same_minute(const struct tm *a, const struct tm *b)
{
    return a->tm_year == b->tm_year && a->tm_mon == b->tm_mon && a->tm_mday == b->tm_mday && a->tm_hour == b->tm_hour &&
           a->tm_min == b->tm_min;
}

/* For a local time that occurs twice mktime() may pick either. This tries the UTC offsets of the day before, the day
 * and the day after, and so finds the earlier. */
static bool find_local(const struct tm *fields, time_t as_utc, time_t *ret)
{
    for (time_t probe = as_utc - 86400; probe <= as_utc + 86400; probe += 86400) {
        struct tm local;
        *ret = as_utc - localtime_r(&probe, &local)->tm_gmtoff;
        if (same_minute(localtime_r(ret, &local), fields))
            return true;
    }
    /* Where clocks skip midnight, the day begins when they do. */
    time_t before = as_utc - 86400;
    struct tm local;
    *ret = as_utc - localtime_r(&before, &local)->tm_gmtoff;
    return fields->tm_hour == 0 && fields->tm_min == 0;
}

static int join_seconds(const char *text, int64_t seconds, int64_t fraction_ns, int64_t *ret_ns, Error *error)
{
    if (seconds < -86400 || seconds >= MAX_EPOCH_S)
        return error_set(error, ERROR_USAGE, "'%.100s' is not between the years 1970 and 2199", text);
    *ret_ns = seconds * NS_PER_S + fraction_ns;
    return 0;
}

static int parse_epoch(const char *text, int64_t *ret_ns, Error *error)
{
    const char *c = text + 1;
    int64_t seconds = 0;
    for (; isdigit((unsigned char)*c); c++)
        seconds = seconds < MAX_EPOCH_S ? seconds * 10 + (*c - '0') : seconds;
    int64_t fraction_ns = read_fraction(&c);
    if (*c)
        return error_set(error, ERROR_USAGE, "'%.100s' is not a time; after @ come seconds since 1970", text);
    return join_seconds(text, seconds, fraction_ns, ret_ns, error);
}

static int parse_civil(const char *text, int64_t now_ns, int64_t *ret_ns, Error *error)
{
    Civil civil = {0};
    tzset();
    if (!read_civil(text, now_ns, &civil))
        return error_set(error, ERROR_UNKNOWN_NAME,
                         "'%.400s' is not a time; write one like 03:10, 'yesterday 03:10', '2026-03-01 03:10', "
                         "2026-03-01T03:10:00Z, -15m or @1772334600",
                         text);
    int second = civil.fields.tm_sec;
    struct tm normal = civil.fields;
    normal.tm_sec = 0;
    time_t minute = timegm(&normal);
    if (!same_minute(&normal, &civil.fields) || second > 60)
        return error_set(error, ERROR_USAGE, "'%.100s' is not a time: no day or clock has such numbers", text);
    if (civil.zoned)
        minute -= civil.offset_s;
    else if (!find_local(&civil.fields, minute, &minute))
        return error_set(error, ERROR_USAGE, "local clocks skipped '%.100s'; pick another time or name a zone", text);
    return join_seconds(text, minute + second, civil.fraction_ns, ret_ns, error);
}

static int parse_trimmed(const char *text, int64_t now_ns, int64_t *ret_ns, Error *error)
{
    if (text[0] == '@' && isdigit((unsigned char)text[1]))
        return parse_epoch(text, ret_ns, error);
    bool relative = (text[0] == '-' || text[0] == '+') && (isdigit((unsigned char)text[1]) || text[1] == '.');
    if (!relative && strcasecmp(text, "now") != 0)
        return parse_civil(text, now_ns, ret_ns, error);

    int64_t distance_ns = 0;
    int r = relative ? duration_parse(text + 1, &distance_ns, error) : 0;
    if (r < 0)
        return r;
    *ret_ns = text[0] == '-' ? now_ns - distance_ns : now_ns + distance_ns;
    return 0;
}

int timestamp_parse(const char *text, int64_t now_ns, int64_t *ret_ns, Error *error)
{
    SCOPED(strings_done) Strings trimmed = {0};
    strings_split(&trimmed, text, /* separators */ "");
    return parse_trimmed(trimmed.count > 0 ? trimmed.items[0] : "", now_ns, ret_ns, error);
}

TimestampText timestamp_format(int64_t ns)
{
    int64_t fraction_ns = (ns % NS_PER_S + NS_PER_S) % NS_PER_S;
    time_t seconds = (ns - fraction_ns) / NS_PER_S;
    struct tm fields;
    TimestampText formatted;
    size_t length = strftime(formatted.text, sizeof(formatted.text), "%FT%T", gmtime_r(&seconds, &fields));
    snprintf(formatted.text + length, sizeof(formatted.text) - length, ".%03dZ", (int)(fraction_ns / NS_PER_MS));
    return formatted;
}

TimestampText timestamp_format_local(int64_t ns)
{
    time_t seconds = ns / NS_PER_S;
    struct tm fields;
    TimestampText formatted;
    strftime(formatted.text, sizeof(formatted.text), "%F %T", localtime_r(&seconds, &fields));
    return formatted;
}
