#include "client/formats/profile_export.h"

#include "client/profile/hints.h"
#include "lib/log.h"

static int check_selection(const json_t *select, Strings *events, Error *error)
{
    static const char *const for_counters[] = {"step", "by", "metrics", "sort", "top"};
    for (size_t i = 0; i < LENGTH_OF(for_counters); i++)
        if (json_object_get(select, for_counters[i]))
            return error_set(error, ERROR_USAGE,
                             "--%s is for counters; select stacks with --since, --until, --phase, --cgroup or -e",
                             for_counters[i]);
    int r = json_to_strings(json_object_get(select, "events"), "events", events, error);
    if (r == 0 && events->count > 1)
        return error_set(error, ERROR_USAGE, "the stacks of different events cannot be added; give -e once");
    return r;
}

static void choose_source(ExportedProfile *exported, const Strings *events)
{
    ARRAY_FOREACH (source, exported->profile.sources)
        if (!exported->source && source_is_chosen(source, events) && source->samples > 0)
            exported->source = source;
    if (exported->source)
        hints_print(&exported->profile, exported->source);
    else
        log_warning("there are no samples in this selection");
    ARRAY_FOREACH (source, exported->profile.sources) {
        SCOPED(free) char *description = source_describe(source);
        if (events->count == 0 && source != exported->source && source->samples > 0)
            log_warning("left out, unless -e names them: %s", description);
    }
}

int exported_profile_read(const Export *export, ExportedProfile *ret, Error *error)
{
    const json_t *options = export->invocation->options;
    ProfileQuery query = {export->invocation->client, export->session, export->select,
                          json_get_string(options, "phase"), /* timeline */ false};
    SCOPED(strings_done) Strings events = {0};
    int r = check_selection(export->select, &events, error);
    if (r == 0)
        r = profile_read(&query, &ret->profile, error);
    if (r == 0)
        r = profile_check_events(&ret->profile, &events, error);
    if (r < 0)
        return r;
    choose_source(ret, &events);
    const char *against = json_get_string(options, "against");
    if (!against)
        return 0;
    if (!ret->source)
        return error_set(error, ERROR_USAGE, "session '%s' has no samples to compare", ret->profile.session);
    r = baseline_read(&query, &ret->profile, against, &ret->baseline, error);
    if (r < 0)
        return r;
    return baseline_find_source(&ret->baseline, ret->source, &ret->baseline_source, error);
}

void exported_profile_done(ExportedProfile *exported)
{
    profile_done(&exported->profile);
    baseline_done(&exported->baseline);
}
