#include "client/profile/baseline.h"

#include "client/display/quantity.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/text.h"

int profile_operand_read(const char *operand, json_t *select, char **ret_name, Error *error)
{
    const char *at = operand ? strchr(operand, '@') : NULL, *dots = at ? strstr(at, "..") : NULL;
    if (!at) {
        *ret_name = xstrdup(operand);
        return 0;
    }
    if (!dots)
        return error_set(error, ERROR_USAGE, "write the range '%s' as NAME@FROM..TO", operand);
    if (json_object_get(select, "since") || json_object_get(select, "until"))
        return error_set(error, ERROR_USAGE, "'%s' has a range already, so it takes no --since or --until", operand);
    SCOPED(free) char *since = xstrndup(at + 1, dots - at - 1);
    SCOPED(json_decref)
    json_t *options = json_pack("{s:o*, s:o*}", "since", *since ? json_text(since) : NULL, "until",
                                dots[2] ? json_text(dots + 2) : NULL);
    SCOPED(json_decref) json_t *times = NULL;
    int r = select_from_options(options, &times, error);
    if (r < 0)
        return r;
    json_object_update(select, times);
    *ret_name = at > operand ? xstrndup(operand, at - operand) : NULL;
    return 0;
}

/* A command, or a Python program that profiled itself, from its start to its end. */
static int is_whole_run(const ProfileQuery *query, const Profile *profile, Error *error)
{
    if (json_object_get(query->select, "since") || json_object_get(query->select, "until"))
        return false;
    SCOPED(json_decref) json_t *shown = NULL;
    int r = session_show(query->client, profile->session, &shown, error);
    if (r < 0)
        return r;
    const json_t *session = json_object_get(shown, "session");
    return session_is_command(session) || !json_get_bool(json_object_get(session, "spec"), "profile");
}

int baseline_read(const ProfileQuery *query, const Profile *profile, const char *operand, Baseline *ret, Error *error)
{
    if (!*operand)
        return error_set(error, ERROR_USAGE, "--against needs a session, or a range written as NAME@FROM..TO");
    SCOPED(json_decref) json_t *select = json_pack("{s:O*}", "cgroups", json_object_get(query->select, "cgroups"));
    SCOPED(free) char *name = NULL;
    int r = profile_operand_read(operand, select, &name, error);
    if (r < 0)
        return r;
    ProfileQuery other = {query->client, name ?: profile->session, select, query->phase, /* timeline */ false};
    *ret = (Baseline){.operand = operand, .scale = 1};
    r = profile_read(&other, &ret->profile, error);
    if (r == 0)
        r = is_whole_run(query, profile, error);
    if (r > 0)
        r = is_whole_run(&other, &ret->profile, error);
    if (r != 0)
        return MIN(r, 0);
    if (profile->length_ns <= 0 || ret->profile.length_ns <= 0)
        return error_set(error, ERROR_USAGE,
                         "session '%s' recorded nothing in that range, so there is nothing to compare",
                         profile->length_ns <= 0 ? profile->session : ret->profile.session);
    ret->as_rates = true;
    ret->scale = (double)profile->length_ns / ret->profile.length_ns;
    return 0;
}

void baseline_done(Baseline *baseline)
{
    profile_done(&baseline->profile);
}

int baseline_find_source(const Baseline *baseline, const ProfileSource *source, const ProfileSource **ret, Error *error)
{
    ARRAY_FOREACH (other, baseline->profile.sources) {
        if (text_equal(other->name, source->name)) {
            *ret = other;
            return 0;
        }
    }
    if (baseline->profile.sources.count == 0)
        return error_set(error, ERROR_USAGE, "'%s' has no samples to compare with", baseline->operand);
    return error_set(error, ERROR_USAGE, "'%s' has samples of %s, which cannot be compared with those of %s",
                     baseline->operand, baseline->profile.sources.items[0].name, source->name);
}

char *baseline_describe(const Baseline *baseline, const ProfileSource *own_source)
{
    SCOPED(free) char *operand = text_printable(baseline->operand), *samples = source_describe(own_source);
    if (!baseline->as_rates)
        return xasprintf("before: %s, %s", operand, samples);
    int64_t length_ns = baseline->profile.length_ns;
    return xasprintf("before: %s, %s, scaled from %s to %s", operand, samples, quantity_format_ns(length_ns).text,
                     quantity_format_ns((int64_t)(length_ns * baseline->scale)).text);
}
