#include "client/display/column_facts.h"
#include "client/measure/measurements.h"
#include "client/measure/run_options.h"
#include "client/measure/summary.h"
#include "client/output.h"
#include "client/overwrite.h"
#include "lib/log.h"
#include "lib/text.h"
#include "proto/spec.h"

static const Option run_options[] = {
    {"name", 0, OPTION_TEXT, "NAME", "Call the session this (default session-N)"},
    {"repeat", 'r', OPTION_NUMBER, "N", "Run it N times, and give the mean, its interval, the median and the least"},
    {"warmup", 0, OPTION_TEXT, "N", "First run it N times unmeasured"},
    {"prepare", 0, OPTION_TEXT, "COMMAND", "Have the shell run this before each run, uncounted"},
    {"exact", 0, OPTION_FLAG, NULL, "Run it in as many passes as it takes to count every event unscaled"},
    {"interval", 'I', OPTION_DURATION, "D", "Also record a time series, with readings this far apart"},
    {"phase-dir", 0, OPTION_TEXT, "DIR", "A phase lasts while a file of its name exists here"},
    {"output", 'o', OPTION_TEXT, "FILE", "Write the summary here, not to standard error"},
    {"measurements", 0, OPTION_TEXT, "FILE", "Write JSON Lines for a benchmark tracker"},
    {"topic", 0, OPTION_TEXTS, "T", "The topic of those lines; may be repeated"},
    {"append", 0, OPTION_FLAG, NULL, "Add them to the file"},
    {0},
};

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
        r = run_request_read(invocation->options, /* default_warmups */ 0, &request, error);
    if (r == 0)
        r = check_output(invocation, "measurements", error);
    if (r == 0)
        r = check_output(invocation, "output", error);
    SCOPED(json_decref) json_t *spec = request.spec;
    if (r < 0)
        return r;
    SCOPED(strings_done) Strings named = {0};
    request.argv = invocation->arguments;
    request.repeats = json_get_integer(invocation->options, "repeat") ?: 1;
    request.prepare = json_get_string(invocation->options, "prepare");
    run_request_choose_events(&request, measurements.path, &named);

    SCOPED(run_result_done) RunResult result = {0};
    r = runner_run(invocation->client, &request, &result, error);
    if (r < 0)
        return r;
    if (result.runs == 0)
        return result.status;
    SCOPED(sample_set_done) SampleSet set = {0};
    r = samples_of_repeats(&(SampleQuery){.client = invocation->client, .session = result.session}, &set, error);
    if (r == 0)
        r = print_summary(invocation, &result, &set, error);
    if (r < 0)
        return r;
    if (!measurements.path)
        return result.status;

    if (!result.complete || result.failed) {
        log_warning("the runs %s, so nothing is written to %s", result.failed ? "failed" : "were cut short",
                    measurements.path);
        return result.status ?: EXIT_OWN_FAILURE;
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
                "pmuctl run -r 10 --prepare 'rm -rf out' --input big.tar -- ./unpack\n"
                "pmuctl run --pid 1234 -- ./send-requests\n"
                "pmuctl run --exact -M topdown,cache -- ./bench\n"
                "pmuctl run --measurements results.jsonl --topic parser --append -- ./bench",
    .min_arguments = 1,
    .max_arguments = INT_MAX,
    .options = {run_options, repeat_options, spec_options},
    .wraps_command = true,
    .private_use = PRIVATE_RECORDS,
    .run = run_run,
};
REGISTER_COMMAND(command_run);
