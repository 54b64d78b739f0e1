#include "sql/times.h"

#include <stdbool.h>
#include <string.h>

#include "lib/array.h"

#define SHOWN_LENGTH ((int)sizeof("2026-03-01T03:10:01.000Z") - 1)

int times_parse(const char *text, int64_t *ret_ns, Error *error)
{
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    SCOPED(free) char *in_utc = xasprintf("%sZ", text);
    bool dated = strspn(text, "0123456789") == 4;
    int r = ERROR_USAGE;
    if (dated)
        r = timestamp_parse(in_utc, now_ns, ret_ns, NULL);
    if (r == 0)
        return 0;
    return timestamp_parse(text, now_ns, ret_ns, error);
}

static bool is_as_shown(const char *text, int length)
{
    return length == SHOWN_LENGTH && text[10] == 'T' && text[19] == '.' && text[23] == 'Z';
}

/* Whatever is not a time comes after all that are. A statement compares each row with the same few texts, and the rows
 * of an interval have one time, so the latest answers are kept. Some depend on the clock, so only for a second. */
static int64_t place_of(const char *text, int length)
{
    static _Thread_local struct {
        char text[48];
        int length;
        int64_t ns, expires_ns;
    } known[16];
    static _Thread_local size_t added;

    int64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE), ns;
    for (size_t i = 0; i < LENGTH_OF(known); i++)
        if (known[i].length == length && now_ns < known[i].expires_ns && memcmp(known[i].text, text, length) == 0)
            return known[i].ns;

    SCOPED(free) char *whole = xstrndup(text, length);
    int r = times_parse(whole, &ns, NULL);
    if (r < 0)
        ns = INT64_MAX;
    if (length <= (int)sizeof(known[0].text)) {
        __typeof__(&known[0]) slot = &known[added++ % LENGTH_OF(known)];
        memcpy(slot->text, text, length);
        slot->length = length;
        slot->ns = ns;
        slot->expires_ns = now_ns + NS_PER_S;
    }
    return ns;
}

static int compare_times(void *unused, int left_length, const void *left, int right_length, const void *right)
{
    (void)unused;
    if (left_length == 0 || right_length == 0)
        return left_length - right_length; /* Empty text comes first, and may have no address. */
    int by_text = memcmp(left, right, MIN(left_length, right_length)) ?: left_length - right_length;
    if (by_text == 0 || (is_as_shown(left, left_length) && is_as_shown(right, right_length)))
        return by_text;
    int64_t a = place_of(left, left_length), b = place_of(right, right_length);
    return a == INT64_MAX && b == INT64_MAX ? by_text : (a > b) - (a < b);
}

static void moment(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    const char *text = (const char *)sqlite3_value_text(arguments[0]);
    int64_t ns;
    Error error;
    if (!text)
        return;
    int r = timestamp_parse(text, clock_ns(CLOCK_REALTIME), &ns, &error);
    if (r < 0)
        sqlite3_result_error(context, error.message, -1);
    else
        sqlite3_result_text(context, timestamp_format(ns).text, -1, SQLITE_TRANSIENT);
}

int times_install(sqlite3 *sql)
{
    /* Deterministic, so that a statement reads the clock once and not for each row. */
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY;
    int result = sqlite3_create_collation(sql, TIME_COLLATION, SQLITE_UTF8, NULL, compare_times);
    if (result != SQLITE_OK)
        return result;
    return sqlite3_create_function(sql, "moment", 1, flags, NULL, moment, NULL, NULL);
}
