#include "client/measure/run_options.h"

#include "client/display/column_facts.h"
#include "client/measure/measurements.h"
#include "lib/number.h"
#include "proto/spec.h"

const Option repeat_options[] = {
    {"replace", 0, OPTION_FLAG, NULL, "First delete a command's session that has that name"},
    {"input", 0, OPTION_TEXT, "FILE", "Each run reads this, not standard input"},
    {"timeout", 0, OPTION_DURATION, "D", "Kill a run that takes longer, with its children; it has then failed"},
    {"allow-failure", 0, OPTION_FLAG, NULL, "Its ordinary status is that of its first run, which need not be 0"},
    {"system", 0, OPTION_FLAG, NULL, "Count the whole machine while the command runs"},
    {"pid", 0, OPTION_TEXTS, "LIST", "Count these running processes while the command runs"},
    /* Refused: the command's exit ends the session. */
    {.name = "duration", .type = OPTION_DURATION},
    {0},
};

int run_request_read(const json_t *options, unsigned default_warmups, RunRequest *ret, Error *error)
{
    const char *warmup = json_get_string(options, "warmup");
    int64_t warmups = default_warmups;
    int r = warmup ? number_parse(warmup, 0, INT32_MAX, &warmups, error) : 0;
    if (r < 0)
        return error_prefix(error, "--warmup: ");
    *ret = (RunRequest){
        .name = json_get_string(options, "name"),
        .warmups = warmups,
        .exact = json_get_bool(options, "exact"),
        .allow_status = json_get_bool(options, "allow-failure"),
        .replace = json_get_bool(options, "replace"),
        .phase_dir = json_get_string(options, "phase-dir"),
        .launch = {.input = json_get_string(options, "input"), .timeout_ns = json_get_integer(options, "timeout")},
    };
    if (ret->replace && !ret->name)
        return error_set(error, ERROR_USAGE, "--replace needs --name");
    return spec_from_options(options, &ret->spec, error);
}

/* Splits at the commas that are not within pmu/.../ or a {group}. */
static void split_events(const char *list, Strings *events)
{
    int braces = 0;
    bool in_terms = false;
    for (const char *start = list, *c = list;; c++) {
        braces += (*c == '{') - (*c == '}');
        in_terms ^= *c == '/';
        if (*c && (*c != ',' || braces > 0 || in_terms))
            continue;
        SCOPED(free) char *event = xstrndup(start, c - start);
        strings_split(events, event, "");
        if (!*c)
            return;
        start = c + 1;
    }
}

void run_request_choose_events(RunRequest *request, bool for_measurements, Strings *named)
{
    const json_t *lists = json_object_get(request->spec, "events");
    for (size_t i = 0; i < json_array_size(lists); i++)
        split_events(json_string_value(json_array_get(lists, i)), named);
    if (named->count == 0 && for_measurements)
        split_events(DEFAULT_MEASUREMENTS, named);
    if (named->count == 0)
        return;

    SCOPED(strings_done) Strings counted = {0};
    ARRAY_FOREACH (name, *named)
        if (!(column_facts_of(*name)->traits & TRAIT_OF_RUN))
            strings_add(&counted, for_measurements ? measurement_event(*name) : *name);
    request->lenient = for_measurements || counted.count < named->count;
    if (counted.count == 0)
        strings_add(&counted, column_with(TRAIT_CLOCK)); /* An empty list would mean the default set. */
    json_object_set_new(request->spec, "events", json_from_strings(&counted));
}
