#include "query/range.h"

#include "lib/nearest.h"
#include "lib/text.h"
#include "lib/timestamp.h"

/* Of several marks with one text, this is the first one after `after_ns`, or else the latest. */
static const Mark *find_mark(const Marks *marks, const char *text, int64_t after_ns)
{
    const Mark *found = NULL;
    ARRAY_FOREACH (mark, *marks)
        if (text_equal(mark->text, text) && (!found || found->wall_ns <= after_ns))
            found = mark;
    return found;
}

static int resolve(const char *text, Store *store, int64_t session, int64_t after_ns, int64_t *ret_ns, Error *error)
{
    Error not_a_time;
    int parsed = timestamp_parse(text, clock_ns(CLOCK_REALTIME), ret_ns, &not_a_time);
    if (parsed == 0)
        return 0;
    SCOPED(marks_done) Marks marks = {0};
    int r = 0;
    if (store)
        r = store_list_marks(store, session, &marks, error);
    if (r < 0)
        return r;
    const Mark *mark = find_mark(&marks, text, after_ns);
    if (mark) {
        *ret_ns = mark->wall_ns;
        return 0;
    }

    Nearest nearest = {.typed = text};
    ARRAY_FOREACH (other, marks)
        nearest_offer(&nearest, other->text);
    if (marks.count == 0)
        return error_set(error, ERROR_USAGE, "%s", not_a_time.message);
    if (nearest.choice[0])
        return nearest_error(&nearest, "time or mark", error);
    return error_set(error, ERROR_USAGE, "%s, or a mark's text such as '%.200s'", not_a_time.message,
                     marks.items[marks.count - 1].text);
}

int time_range_resolve(const Selection *selection, Store *store, int64_t session, TimeRange *ret, Error *error)
{
    TimeRange range = TIME_RANGE_ALL;
    int r = 0;
    if (selection->since)
        r = resolve(selection->since, store, session, INT64_MAX, &range.since_ns, error);
    if (r == 0 && selection->until)
        r = resolve(selection->until, store, session, selection->since ? range.since_ns : INT64_MAX, &range.until_ns,
                    error);
    if (r < 0)
        return r;
    if (range.until_ns < range.since_ns)
        return error_set(error, ERROR_USAGE, "--until (%s) is before --since (%s)",
                         timestamp_format(range.until_ns).text, timestamp_format(range.since_ns).text);
    *ret = range;
    return 0;
}
