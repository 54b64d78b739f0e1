#include "client/top/navigate.h"

#include "client/display/local_time.h"
#include "client/select.h"
#include "lib/duration.h"

static int64_t earliest_ns(const Top *top)
{
    const Track *recent = &top->fetcher->recent[top->focus.view];
    if (top->origin->session)
        return top->origin->first_ns + 1;
    return recent->steps.count > 0 ? recent->steps.items->time_ns : top->fetcher->last_ns;
}

static int64_t position_ns(const Top *top)
{
    return MIN(top->focus.at_ns, top->fetcher->last_ns);
}

static void go(Top *top, int64_t at_ns)
{
    top->focus.at_ns = MIN(MAX(at_ns, earliest_ns(top)), top->fetcher->last_ns);
}

void navigate_to_start(Top *top)
{
    go(top, 0);
}

void navigate_to_end(Top *top)
{
    top->focus.at_ns = top->fetcher->following ? AT_LATEST : top->fetcher->last_ns;
    if (top->fetcher->following)
        top->focus.step_ns = top->origin->step_ns;
}

void navigate_hold(Top *top)
{
    if (top->focus.at_ns == AT_LATEST)
        go(top, AT_LATEST);
    else if (top->fetcher->following)
        navigate_to_end(top);
}

/* Counts the steps that are in memory, which skips gaps. Beyond those it adds the step's length. */
static int64_t destination_ns(const Top *top, int count)
{
    Moment moment = fetcher_moment(top->fetcher, top->focus);
    int64_t by_clock_ns = position_ns(top) + count * top->focus.step_ns;
    if (!moment.track)
        return by_clock_ns;
    const Step *steps = moment.track->steps.items;
    int64_t index =
        moment.step ? moment.step - steps : (int64_t)track_seek(moment.track, position_ns(top)) - (count > 0);
    index += count;
    return index >= 0 && index < (int64_t)moment.track->steps.count ? steps[index].time_ns : by_clock_ns;
}

static const char *explain_start(const Origin *origin)
{
    if (!origin->session)
        return "Nothing older is in memory; a session would keep it.";
    return origin->starts_later ? "This is where the range starts." : "This is where the session starts.";
}

void navigate_steps(Top *top, int count)
{
    int64_t at_ns = destination_ns(top, count);
    if (at_ns < earliest_ns(top))
        error_write(&top->message, ERROR_LIMIT, "%s", explain_start(top->origin));
    if (count > 0 && at_ns >= top->fetcher->last_ns && top->focus.step_ns == top->origin->step_ns)
        navigate_to_end(top);
    else
        go(top, at_ns);
}

void navigate_to_mark(Top *top, int direction)
{
    origin_update_marks(top->origin);
    const json_t *marks = top->origin->marks, *nearest = NULL;
    int64_t least_ns = INT64_MAX;
    for (size_t i = 0; i < json_array_size(marks); i++) {
        int64_t away_ns = (json_get_integer(json_array_get(marks, i), "time_ns") - position_ns(top)) * direction;
        if (away_ns > 0 && away_ns < least_ns) {
            least_ns = away_ns;
            nearest = json_array_get(marks, i);
        }
    }
    if (nearest)
        go(top, json_get_integer(nearest, "time_ns"));
    else
        error_write(&top->message, ERROR_LIMIT, "There is no %s mark.", direction < 0 ? "earlier" : "later");
}

int navigate_to_text(Top *top, const char *text, Error *error)
{
    int64_t at_ns = 0;
    origin_update_marks(top->origin);
    int r = select_find_moment(top->origin->marks, text, &at_ns, error);
    if (r < 0)
        return r;
    go(top, at_ns);
    if (llabs(top->focus.at_ns - at_ns) > top->focus.step_ns)
        error_write(&top->message, ERROR_LIMIT, "Nothing is kept for %s; this is the nearest.",
                    local_time_text(at_ns).text);
    return 0;
}

void navigate_zoom(Top *top, int direction)
{
    const Origin *origin = top->origin;
    const int64_t zoom_steps_ns[] = {origin->interval_ns, origin->step_ns,    NS_PER_S,    10 * NS_PER_S,
                                     NS_PER_MINUTE,       10 * NS_PER_MINUTE, NS_PER_HOUR, NS_PER_DAY};
    int64_t least_ns = INT64_MAX;
    for (size_t i = 0; i < LENGTH_OF(zoom_steps_ns); i++) {
        int64_t away_ns = (zoom_steps_ns[i] - top->focus.step_ns) * direction;
        if (zoom_steps_ns[i] >= origin->interval_ns && away_ns > 0)
            least_ns = MIN(least_ns, away_ns);
    }
    if (!origin->session) {
        error_write(&top->message, ERROR_LIMIT, "Other steps need a stored session; see 'pmuctl start'.");
    } else if (least_ns == INT64_MAX) {
        error_write(&top->message, ERROR_LIMIT, "This is the %s step.", direction > 0 ? "longest" : "shortest");
    } else {
        top->focus.step_ns += least_ns * direction;
        go(top, position_ns(top));
    }
}
