#include "client/measure/change_limits.h"

#include "client/display/column_facts.h"
#include "client/measure/measurements.h"
#include "lib/nearest.h"
#include "lib/number.h"
#include "lib/text.h"

static int add_limit(const char *text, bool falls, ChangeLimits *limits, Error *error)
{
    const char *equals = strrchr(text, '='), *rest = equals ? equals + 1 : "";
    long double percent;
    bool has_number = decimal_read(&rest, &percent);
    if (!has_number || !text_equal(rest, "%"))
        return error_set(error, ERROR_USAGE, "write the limit '%s' as NAME=PERCENT, such as instructions=2%%", text);
    ARRAY_PUSH(*limits, (ChangeLimit){xstrndup(text, equals - text), percent, falls});
    return 0;
}

int change_limits_read(const json_t *options, ChangeLimits *ret, Error *error)
{
    int r = 0;
    for (int falls = 0; falls <= 1; falls++) {
        const json_t *texts = json_object_get(options, falls ? "fail-below" : "fail-above");
        for (size_t i = 0; r == 0 && i < json_array_size(texts); i++)
            r = add_limit(json_string_value(json_array_get(texts, i)), falls, ret, error);
    }
    return r;
}

void change_limits_done(ChangeLimits *limits)
{
    ARRAY_FOREACH (limit, *limits)
        free(limit->name);
    free(limits->items);
}

const char *name_without_topic(const char *name)
{
    const char *separator = strstr(name, TOPIC_SEPARATOR);
    return separator ? separator + strlen(TOPIC_SEPARATOR) : name;
}

static bool is_named(const char *name, const char *typed)
{
    return text_equal(name, typed) || column_is_user_mode_of(name, typed);
}

bool change_limit_covers(const ChangeLimit *limit, const char *phase, const char *name)
{
    if (!phase)
        return is_named(name, limit->name) || is_named(name_without_topic(name), limit->name);
    SCOPED(free) char *in_phase = xasprintf("%s" TOPIC_SEPARATOR "%s", phase, name);
    return is_named(in_phase, limit->name);
}

int change_limits_check_names(const ChangeLimits *limits, const Strings *names, Error *error)
{
    ARRAY_FOREACH (limit, *limits) {
        Nearest nearest = {.typed = limit->name};
        bool found = name_without_topic(limit->name) != limit->name;
        ARRAY_FOREACH (name, *names) {
            found |= is_named(*name, limit->name);
            nearest_offer(&nearest, *name);
        }
        if (!found)
            return error_set(error, ERROR_USAGE, "there is a limit on '%.100s', which is not counted%s", limit->name,
                             nearest_advice(&nearest).text);
    }
    return 0;
}
