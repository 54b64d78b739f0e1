#include "client/verify/counts.h"

#include <math.h>

#include "client/session.h"
#include "client/verify/expectations.h"
#include "lib/clock.h"
#include "lib/text.h"

#define NO_KNOWN_ANSWER "no load has a known answer for it"
/* Of what is counted with the load, so much may be counted without it. */
#define MAX_BACKGROUND 0.15
#define MIN_NS_FOR_KERNEL_TIMES (150 * NS_PER_MS)
#define MIN_SHARE_OF_CPU 0.9
/* Those that start and end a run. */
#define OWN_SWITCHES 4

/* One set of events, counted for one kind of target. Sets are apart so that they are multiplexed as in real use. A CPU
 * has other formulas than a process for its busy time, and on Intel for top-down. */
typedef struct {
    const char *of, *scope;
    const char *events; /* Those that it checks, beside the inputs of its metrics. */
    const char *metrics;
} VerifyPass;

static const VerifyPass passes[] = {
    {"process", "pid", "task-clock,context-switches,cpu-migrations,page-faults,major-faults,msr/tsc/", "os"},
    {"process", "pid", "cycles,instructions,instructions:u,ref-cycles,msr/mperf/", "basic"},
    {"process", "pid", "", "cache"},
    {"process", "pid", "", "topdown"},
    {"cpu", "cpu", "", "cpu_utilization,kernel_share,cpu_frequency"},
    {"core", "core", "", "topdown"},
    {"machine", "system", "", "memory,power"},
};

/* Every pass counts these, for the bounds of the others and to see what else ran. */
static const char *const helper_events[] = {"task-clock", "context-switches", "cycles", "instructions"};

typedef struct {
    const Verifier *verifier;
    const VerifyPass *pass;
    char *target;
    Strings subjects; /* What the pass counts and is to check. */
    LoadTrial idle;
    json_t *reasons; /* By name, why something that is wanted has no finding. It is borrowed. */
} PassState;

static void pass_state_done(PassState *state)
{
    free(state->target);
    strings_done(&state->subjects);
    trial_done(&state->idle);
}
DEFINE_SCOPED_VALUE(PassState, pass_state_done)

static bool is_of_process(const VerifyPass *pass)
{
    return text_equal(pass->scope, "pid");
}

static json_t *make_spec(const PassState *state)
{
    const VerifyPass *pass = state->pass;
    json_t *events = json_array();
    if (*pass->events)
        json_array_append_new(events, json_string(pass->events));
    for (size_t i = 0; i < LENGTH_OF(helper_events); i++)
        json_array_append_new(events, json_string(helper_events[i]));
    json_t *spec = json_pack("{so s[s]}", "events", events, "metrics", pass->metrics);
    if (is_of_process(pass)) {
        json_object_set_new(spec, "pids", json_pack("[i]", state->verifier->worker->pid));
    } else {
        json_object_set_new(spec, "system", json_true());
        /* pmud would choose turns that suit the interval, and are too long for a load. */
        json_object_set_new(spec, "mux_interval_ns", json_integer(NS_PER_MS));
    }
    return spec;
}

/* The worker's CPU or core, as a query names it. NULL where there is only one target. */
static char *name_target(const Verifier *verifier, const VerifyPass *pass)
{
    if (text_equal(pass->scope, "cpu"))
        return xasprintf("%d", verifier->worker->cpu);
    const json_t *cpus = json_object_get(verifier->machine, "cpus");
    for (size_t i = 0; text_equal(pass->scope, "core") && i < json_array_size(cpus); i++) {
        const json_t *cpu = json_array_get(cpus, i);
        if (json_get_integer(cpu, "cpu") == verifier->worker->cpu)
            return xasprintf("%lld-%lld", json_get_integer(cpu, "socket"), json_get_integer(cpu, "core"));
    }
    return NULL;
}

static void add_level_1_sum(LoadTrial *trial)
{
    static const char *const parts[] = {"frontend_bound", "bad_speculation", "backend_bound", "retiring"};
    const TrialValue *contention = trial_find(trial, "smt_contention");
    TrialValue sum = {.value = contention ? contention->value : 0};
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        const TrialValue *part = trial_find(trial, parts[i]);
        if (!part)
            return;
        sum.value += part->value;
        sum.scaled |= part->scaled;
    }
    sum.name = xstrdup(LEVEL_1_SUM);
    sum.unit = xstrdup("%");
    ARRAY_PUSH(trial->values, sum);
}

static int run_trial(const PassState *state, LoadId load, LoadTrial *trial, Error *error)
{
    int r = trial_run(state->verifier, make_spec(state), load, state->pass->scope, state->target, trial, error);
    add_level_1_sum(trial);
    return r;
}

static bool is_only_a_helper(const VerifyPass *pass, const char *name)
{
    SCOPED(strings_done) Strings checked = {0};
    strings_split(&checked, pass->events, ",");
    for (size_t i = 0; i < LENGTH_OF(helper_events); i++) {
        const char *rest = text_after(name, helper_events[i]);
        if (rest && (!*rest || text_equal(rest, ":u")))
            return !strings_contain(&checked, helper_events[i]);
    }
    return false;
}

static void consider(PassState *state, const char *name, const char *unsupported)
{
    if (!name || !verifier_wants(state->verifier, name) || is_only_a_helper(state->pass, name))
        return;
    bool counted = trial_find(&state->idle, name);
    if (counted)
        strings_add_unique(&state->subjects, "%s", name);
    if (counted || (unsupported && !json_object_get(state->reasons, name)))
        json_object_set_new(state->reasons, name, json_text(counted ? NO_KNOWN_ANSWER : unsupported));
}

static int find_subjects(PassState *state, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL;
    int r = session_show(state->verifier->client, trial_session(&state->idle), &shown, error);
    if (r < 0)
        return r;
    size_t i;
    const json_t *entry, *layout = session_latest_layout(shown);
    json_array_foreach (json_object_get(layout, "columns"), i, entry) {
        const char *kind = json_get_string(entry, "kind");
        if (text_equal(kind, "software") || text_equal(kind, "core") || text_equal(kind, "uncore"))
            consider(state, json_get_string(entry, "name"), json_get_string(entry, "unsupported"));
    }
    json_array_foreach (json_object_get(layout, "metrics"), i, entry)
        if (!json_get_bool(entry, "hidden"))
            consider(state, json_get_string(entry, "name"), /* unsupported */ NULL);
    consider(state, LEVEL_1_SUM, /* unsupported */ NULL);
    return 0;
}

/* Whether other programs have a part in what was counted. */
static bool is_disturbed(const PassState *state, const LoadTrial *trial)
{
    if (is_of_process(state->pass))
        return false;
    double traffic = trial_number(trial, "memory_bandwidth_total");
    if (traffic > 0)
        return trial_number(&state->idle, "memory_bandwidth_total") > MAX_BACKGROUND * traffic;
    bool preempted = (double)trial->facts.cpu_ns < MIN_SHARE_OF_CPU * (double)trial->facts.wall_ns &&
                     trial_number(trial, "context-switches") > OWN_SWITCHES;
    return preempted || trial_number(&state->idle, "cycles") / state->idle.seconds >
                            MAX_BACKGROUND * trial_number(trial, "cycles") / trial->seconds;
}

static bool is_too_coarse(const PassState *state, const char *name, const LoadTrial *trial)
{
    bool from_times = text_equal(name, "kernel_share") ? trial_find(trial, "cpu.kernel") != NULL : !strchr(name, ':');
    return from_times && text_equal(state->pass->scope, "cpu") && trial_find(trial, "cpu.busy") &&
           trial->facts.cpu_ns < MIN_NS_FOR_KERNEL_TIMES;
}

static bool was_found_right(const PassState *state, const char *name)
{
    ARRAY_FOREACH (finding, state->verifier->findings->items)
        if (finding->verdict == VERDICT_RIGHT && text_equal(finding->name, name) &&
            text_equal(finding->of, state->pass->of))
            return true;
    return false;
}

static VerifyFinding judge(const PassState *state, const Expectation *expectation, const char *name,
                           const LoadTrial *trial)
{
    const TrialValue *value = trial_find(trial, name);
    VerifyFinding finding = {.name = name,
                             .unit = value ? value->unit : "",
                             .of = state->pass->of,
                             .load = known_loads[expectation->load].name,
                             .measured = value ? value->value : NAN,
                             .scaled = value && value->scaled};
    expectation_bound(expectation, trial, state->verifier->machine, is_of_process(state->pass), &finding);
    finding = finding_judged(finding);
    if (isnan(finding.measured))
        finding.note = "it had no value, as when others hold the counters or a divisor is 0";
    else if (finding.verdict == VERDICT_NOT_CHECKED)
        finding.note = "the load or the count that it is compared with gave nothing";
    else if (is_too_coarse(state, name, trial))
        finding.note = "the kernel's times move in steps of 10 ms, and the load was too short for that";
    else if (is_disturbed(state, trial))
        finding.note = "other programs were busy too; try again on a quiet machine";
    else if (finding.verdict == VERDICT_RIGHT && expectation->flags & EXPECT_ROUGHLY)
        finding.note = "it is plausible, but " NO_KNOWN_ANSWER;
    else if (finding.verdict == VERDICT_RIGHT && expectation->flags & EXPECT_FEW && !was_found_right(state, name))
        finding.note = "it is low, as it should be, but was not found right on a load that raises it";
    if (finding.note)
        finding.verdict = VERDICT_NOT_CHECKED;
    return finding;
}

typedef struct {
    const Expectation *expectation;
    const char *name;
} PlannedCheck;

typedef ARRAY(PlannedCheck) PlannedChecks;

static void planned_checks_done(PlannedChecks *checks)
{
    free(checks->items);
}
DEFINE_SCOPED_VALUE(PlannedChecks, planned_checks_done)

static int check_load(const PassState *state, LoadId load, Error *error)
{
    SCOPED(planned_checks_done) PlannedChecks checks = {0};
    ARRAY_FOREACH (name, state->subjects)
        for (const Expectation *expectation = expectations; expectation->names; expectation++)
            if (expectation->load == load && expectation_is_for(expectation, *name))
                ARRAY_PUSH(checks, (PlannedCheck){expectation, *name});
    LoadWorker *worker = state->verifier->worker;
    int r = checks.count > 0 ? load_worker_prepare(worker, load, error) : 0;
    if (r < 0 || checks.count == 0)
        return r;
    if (worker->loads[load].steps == 0) {
        ARRAY_FOREACH (check, checks)
            json_object_set_new(state->reasons, check->name, json_text(worker->loads[load].why_not));
        return 0;
    }
    bool wrong = true;
    for (int attempt = 0; wrong && attempt < VERIFY_ATTEMPTS; attempt++) {
        SCOPED(trial_done) LoadTrial trial = {0};
        r = run_trial(state, load, &trial, error);
        if (r < 0)
            return r;
        wrong = false;
        ARRAY_FOREACH (check, checks) {
            VerifyFinding finding = judge(state, check->expectation, check->name, &trial);
            wrong |= findings_add(state->verifier->findings, finding) == VERDICT_WRONG;
        }
    }
    return 0;
}

/* The idle load shows what the pass can count, and what the machine does meanwhile. */
static int run_pass(const Verifier *verifier, const VerifyPass *pass, json_t *reasons, Error *error)
{
    SCOPED(pass_state_done)
    PassState state = {.verifier = verifier, .pass = pass, .target = name_target(verifier, pass), .reasons = reasons};
    int r = run_trial(&state, LOAD_IDLE, &state.idle, error);
    if (trial_is_refused(r) && !is_of_process(pass))
        return 0;
    if (r == 0)
        r = find_subjects(&state, error);
    for (LoadId load = LOAD_IDLE + 1; r == 0 && load < LOAD_COUNT; load++)
        r = check_load(&state, load, error);
    return r;
}

static int add_metrics_reasons(const Verifier *verifier, json_t *reasons, Error *error)
{
    SCOPED(json_decref) json_t *reply = NULL;
    int r = client_call(verifier->client, "Metrics", NULL, &reply, error);
    size_t i;
    const json_t *metric;
    json_array_foreach (json_object_get(reply, "metrics"), i, metric) {
        const char *name = json_get_string(metric, "name"), *reason = json_get_string(metric, "reason");
        if (name && text_equal(json_get_string(metric, "source"), "shipped") && verifier_wants(verifier, name) &&
            !json_object_get(reasons, name))
            json_object_set_new(reasons, name, json_text(reason ?: NO_KNOWN_ANSWER));
    }
    return r;
}

int verify_counts(const Verifier *verifier, Error *error)
{
    SCOPED(json_decref) json_t *reasons = json_object();
    int r = load_worker_prepare(verifier->worker, LOAD_IDLE, error);
    for (size_t i = 0; r == 0 && i < LENGTH_OF(passes); i++)
        r = run_pass(verifier, &passes[i], reasons, error);
    if (r == 0)
        r = add_metrics_reasons(verifier, reasons, error);
    const char *name;
    const json_t *reason;
    json_object_foreach (reasons, name, reason)
        findings_add_unchecked(verifier->findings, name, json_string_value(reason));
    return r;
}
