#include "client/overview/plan.h"

#include "client/range.h"
#include "client/select.h"
#include "lib/duration.h"

#define STANDING_WINDOW_NS NS_PER_HOUR
#define MAX_STEPS 15

bool overview_lists_cgroups(const json_t *spec)
{
    return json_get_bool(spec, "all_cgroups") || json_get_integer(spec, "top_cgroups") > 0;
}

/* Whether each step would have a row for each of many cgroups, commands or processes. */
static bool has_many_rows(const json_t *spec, const json_t *select)
{
    Scope by = scope_from_name(json_get_string(select, "by"));
    if (select_names_each_row(select))
        return false;
    if (by != SCOPE_COUNT)
        return by == SCOPE_CGROUP || by == SCOPE_COMMAND || by == SCOPE_PROCESS;
    return json_object_get(select, "cgroups") || json_object_get(select, "commands") ||
           (overview_lists_cgroups(spec) && !spec_named(spec).cpus);
}

/* 0 if the intervals themselves are few enough. */
static int64_t choose_step(int64_t length_ns, int64_t interval_ns)
{
    static const int64_t seconds[] = {1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 86400};
    if (length_ns / MAX_STEPS <= interval_ns)
        return 0;
    size_t i = 0;
    while (i + 1 < LENGTH_OF(seconds) && seconds[i] * NS_PER_S < length_ns / MAX_STEPS)
        i++;
    return seconds[i] * NS_PER_S > interval_ns ? seconds[i] * NS_PER_S : 0;
}

char *overview_plan_query(const json_t *shown, json_t *select)
{
    const json_t *session = json_object_get(shown, "session");
    /* A ranking is of the whole range already. */
    if (json_object_get(select, "step") || select_ranks(select))
        return NULL;
    bool sums = has_many_rows(json_object_get(session, "spec"), select);
    if (sums)
        json_object_set_new(select, "step", json_string("all"));
    if (range_option_given(select))
        return sums ? xstrdup("--step divides the time.") : NULL;

    int64_t end_ns = json_get_integer(session, "ended_ns") ?: clock_ns(CLOCK_REALTIME);
    int64_t length_ns = MAX(end_ns, 0) - MAX(json_get_integer(session, "started_ns"), 0);
    bool cuts = json_get_bool(session, "standing") && length_ns > STANDING_WINDOW_NS;
    if (cuts) {
        length_ns = STANDING_WINDOW_NS;
        SCOPED(free) char *since = select_time_text(end_ns - length_ns);
        json_object_set_new(select, "since", json_string(since));
    }
    int64_t step_ns = sums ? 0 : choose_step(length_ns, json_get_integer(session, "interval_ns") ?: NS_PER_S);
    if (step_ns > 0)
        json_object_set_new(select, "step", json_string(duration_format(step_ns).text));
    if (!sums && !cuts && step_ns == 0)
        return NULL;
    return xasprintf("%s of session %s%s%s; change that with --since and --step.", cuts ? "The last hour" : "All",
                     json_get_string(session, "name"), step_ns > 0 ? ", in steps of " : "",
                     step_ns > 0 ? duration_format(step_ns).text : "");
}

json_t *overview_plan_cgroups(const json_t *shown, const json_t *select)
{
    const json_t *spec = json_object_get(json_object_get(shown, "session"), "spec");
    bool narrowed = json_object_get(select, "by") || json_object_get(select, "cgroups") ||
                    json_object_get(select, "commands") || select_ranks(select);
    if (narrowed || !spec_named(spec).cpus || !spec_named(spec).cgroups)
        return NULL;
    json_t *of_cgroups = json_deep_copy(select);
    json_object_set_new(of_cgroups, "step", json_string("all"));
    select_set_scope(of_cgroups, SCOPE_CGROUP);
    return of_cgroups;
}
