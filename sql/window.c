#include "sql/window.h"

#include "lib/clock.h"

/* Enough to pay for a scan, and few enough to look through for each row. */
#define USUAL_RECORDS 1000
#define MIN_SPAN_NS (10 * NS_PER_MS)

bool scan_window_suits(const json_t *parameters)
{
    int64_t first_ns = json_get_integer(parameters, "first_ns"), last_ns = json_get_integer(parameters, "last_ns");
    return first_ns > 0 && first_ns <= last_ns && last_ns - first_ns < NS_PER_MS;
}

static int fetch(ScanWindow *window, ViewSource *source, Error *error)
{
    int64_t until_ns = window->last_ns + window->span_ns;
    json_t *parameters = json_copy(window->filter);
    json_object_set_new(parameters, "first_ns", json_integer(window->first_ns));
    json_object_set_new(parameters, "last_ns", json_integer(until_ns));
    SCOPED(reply_stream_close) ReplyStream stream = {0};
    int r = reply_stream_open(source, "Samples", parameters, &stream, error);

    size_t records = 0;
    while (r >= 0 && !stream.ended) {
        SCOPED(json_decref) json_t *reply = NULL;
        r = reply_stream_next(&stream, &reply, error);
        const json_t *times = json_object_get(reply, "time_ns");
        size_t count = json_array_size(times);
        if (count == 0)
            continue;
        records += count;
        json_array_append(window->replies, reply);
        /* No further than the millisecond that has been seen, since a running session may add more. */
        int64_t seen_ns = json_integer_value(json_array_get(times, count - 1));
        window->last_ns = MAX(window->last_ns, MIN(seen_ns + NS_PER_MS, until_ns));
    }
    int64_t span_ns = records < USUAL_RECORDS ? 4 * window->span_ns : window->span_ns / 2;
    window->span_ns = MIN(MAX(span_ns, MIN_SPAN_NS), NS_PER_DAY);
    return MIN(r, 0);
}

int scan_window_cover(ScanWindow *window, ViewSource *source, json_t *parameters, Error *error)
{
    int64_t first_ns = json_get_integer(parameters, "first_ns"), last_ns = json_get_integer(parameters, "last_ns");
    bool within = window->filter && first_ns >= window->first_ns && last_ns <= window->last_ns;
    /* Several targets at one time: the join goes through all of them. */
    if (within && !window->all_targets &&
        !json_equal(json_object_get(window->filter, "target"), json_object_get(parameters, "target")))
        window->all_targets = true;

    SCOPED(json_decref) json_t *filter = json_copy(parameters);
    json_object_del(filter, "first_ns");
    json_object_del(filter, "last_ns");
    if (window->all_targets)
        json_object_del(filter, "target");
    bool same = json_equal(filter, window->filter);
    if (within && same)
        return 0;

    scan_window_done(window);
    *window = (ScanWindow){.filter = STEAL(filter),
                           .replies = json_array(),
                           .first_ns = first_ns,
                           .last_ns = last_ns,
                           .span_ns = same ? window->span_ns : MIN_SPAN_NS,
                           .all_targets = window->all_targets};
    return fetch(window, source, error);
}

void scan_window_done(ScanWindow *window)
{
    json_decref(STEAL(window->filter));
    json_decref(STEAL(window->replies));
}
