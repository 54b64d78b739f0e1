#include "client/display/column_facts.h"
#include "client/measure/measurements.h"
#include "client/measure/summary.h"
#include "client/output.h"
#include "client/overwrite.h"
#include "lib/log.h"
#include "lib/number.h"
#include "lib/text.h"
#include "proto/spec.h"

static const Option run_options[] = {
    {"name", 0, OPTION_TEXT, "NAME", "Call the session this (default session-N)"},
    {"repeat", 'r', OPTION_NUMBER, "N", "Run it N times, and give the mean, the spread and a confidence interval"},
    {"warmup", 0, OPTION_TEXT, "N", "First run it N times unmeasured"},
    {"exact", 0, OPTION_FLAG, NULL, "Run it in as many passes as it takes to count every event unscaled"},
    {"interval", 'I', OPTION_DURATION, "D", "Also record a time series, with readings this far apart"},
    {"system", 0, OPTION_FLAG, NULL, "Count the whole machine while the command runs"},
    {"phase-dir", 0, OPTION_TEXT, "DIR", "A phase lasts while a file of its name exists here"},
    {"output", 'o', OPTION_TEXT, "FILE", "Write the summary here, not to standard error"},
    {"measurements", 0, OPTION_TEXT, "FILE", "Write JSON Lines for a benchmark tracker"},
    {"topic", 0, OPTION_TEXTS, "T", "The topic of those lines; may be repeated"},
    {"append", 0, OPTION_FLAG, NULL, "Add them to the file"},
    {"allow-failure", 0, OPTION_FLAG, NULL, "Go on, and write them, even if the command fails"},
    {"pid", 0, OPTION_TEXTS, "LIST", "Count these running processes while the command runs"},
    /* Refused: the command's exit ends the session. */
    {.name = "duration", .type = OPTION_DURATION},
    {0},
};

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

/* Leaves in the spec only what pmud counts, and puts into `named` all that -e names. */
static void choose_events(RunRequest *request, bool for_measurements, Strings *named)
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

static int read_measurements_options(const json_t *options, Measurements *ret, Error *error)
{
    ret->path = json_get_string(options, "measurements");
    ret->append = json_get_bool(options, "append");
    ret->strict = json_get_bool(options, "strict");
    json_to_strings(json_object_get(options, "topic"), "topic", &ret->topics, NULL);
    if (!ret->path && (ret->topics.count > 0 || ret->append))
        return error_set(error, ERROR_USAGE, "--topic and --append need --measurements FILE");
    if (ret->path && (ret->topics.count == 0 || strings_contain(&ret->topics, "")))
        return error_set(error, ERROR_USAGE, "--measurements needs a --topic");
    return 0;
}

/* Groups, name= terms and sets of metrics are known by name only once they have been counted. */
static void name_measurements(const Strings *named, const SampleSet *set, const json_t *spec, Strings *names)
{
    bool has_others = json_object_get(spec, "metrics");
    ARRAY_FOREACH (name, *named) {
        if (strchr(*name, '{') || strstr(*name, "name="))
            has_others = true;
        else
            strings_take_unique(names, xstrdup(*name));
    }
    ARRAY_FOREACH (samples, *set) {
        bool known = column_is(samples->name, TRAIT_OF_RUN);
        ARRAY_FOREACH (name, *named)
            known |= column_is_user_mode_of(samples->name, *name);
        if (has_others && !known && samples->overall.present && samples->overall.quality != QUALITY_UNSUPPORTED)
            strings_take_unique(names, xstrdup(samples->name));
    }
}

static int read_request(const Invocation *invocation, RunRequest *request, Error *error)
{
    const json_t *options = invocation->options;
    int64_t warmups = 0;
    int r = number_parse(json_get_string(options, "warmup") ?: "0", 0, INT32_MAX, &warmups, error);
    if (r < 0)
        return error_prefix(error, "--warmup: ");
    *request = (RunRequest){
        .argv = invocation->arguments,
        .name = json_get_string(options, "name"),
        .repeats = json_get_integer(options, "repeat") ?: 1,
        .warmups = warmups,
        .exact = json_get_bool(options, "exact"),
        .past_failures = json_get_bool(options, "allow-failure"),
        .phase_dir = json_get_string(options, "phase-dir"),
    };
    return spec_from_options(options, &request->spec, error);
}

static void measurements_done(Measurements *measurements)
{
    strings_done(&measurements->topics);
    strings_done(&measurements->names);
}

DEFINE_SCOPED_VALUE(Measurements, measurements_done)

static int print_summary(const Invocation *invocation, const RunResult *result, const SampleSet *set, Error *error)
{
    const char *path = json_get_string(invocation->options, "output");
    if (!path)
        return summary_print(invocation->client, result, set, invocation->json, stderr, error);
    SCOPED(output_done) Output output = {0};
    int r = output_open(path, &output, error);
    if (r == 0)
        r = summary_print(invocation->client, result, set, invocation->json, output.stream, error);
    if (r < 0)
        return r;
    return output_finish(&output, error);
}

/* Before the command runs, which may take long. */
static int check_output(const Invocation *invocation, const char *option, Error *error)
{
    const char *path = json_get_string(invocation->options, option);
    if (!path)
        return 0;
    int r = output_check(path, error);
    if (r < 0)
        return r;
    return overwrite_check(invocation->client, path, error);
}

static int run_run(const Invocation *invocation, Error *error)
{
    RunRequest request = {0};
    SCOPED(measurements_done) Measurements measurements = {0};
    int r = read_measurements_options(invocation->options, &measurements, error);
    if (r == 0)
        r = read_request(invocation, &request, error);
    if (r == 0)
        r = check_output(invocation, "measurements", error);
    if (r == 0)
        r = check_output(invocation, "output", error);
    SCOPED(json_decref) json_t *spec = request.spec;
    if (r < 0)
        return r;
    SCOPED(strings_done) Strings named = {0};
    choose_events(&request, measurements.path, &named);

    SCOPED(run_result_done) RunResult result = {0};
    r = runner_run(invocation->client, &request, &result, error);
    if (r < 0)
        return r;
    if (result.runs == 0)
        return result.status;
    SCOPED(sample_set_done) SampleSet set = {0};
    r = samples_of_repeats(invocation->client, json_get_string(result.session, "name"), NULL, &set, error);
    if (r == 0)
        r = print_summary(invocation, &result, &set, error);
    if (r < 0)
        return r;
    if (!measurements.path)
        return result.status;

    if (!result.complete && result.status == 0)
        return error_set(error, -EINTR, "the runs were cut short, so nothing is written to %s", measurements.path);
    if (!result.complete || (result.status != 0 && !request.past_failures)) {
        log_warning("the command failed, so nothing is written to %s", measurements.path);
        return result.status;
    }
    name_measurements(&named, &set, spec, &measurements.names);
    r = measurements_write(&measurements, &set, error);
    if (r < 0)
        return r;
    return result.status;
}

static const Command command_run = {
    .name = "run",
    .usage = "[OPTION]... -- COMMAND [ARGUMENT]...",
    .summary = "Count a command from its start to its exit, children included",
    .examples = "pmuctl run -- make -j8\n"
                "pmuctl run --name before -r 10 --warmup 2 -- ./bench\n"
                "pmuctl run --exact -M topdown,cache -- ./bench\n"
                "pmuctl run --measurements results.jsonl --topic parser --append -- ./bench",
    .min_arguments = 1,
    .max_arguments = INT_MAX,
    .options = {run_options, spec_options},
    .wraps_command = true,
    .private_use = PRIVATE_RECORDS,
    .run = run_run,
};
REGISTER_COMMAND(command_run);
