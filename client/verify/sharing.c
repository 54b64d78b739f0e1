#include "client/verify/sharing.h"

#include <math.h>
#include <sys/param.h>

#include "lib/file.h"
#include "lib/text.h"

#define MULTIPLEXING "multiplexing"
#define BACKENDS "backends"
#define BACKENDS_MULTIPLEXED "backends-multiplexed"
#define SWITCH_COST "switch-cost"
#define BACKEND_EVENTS "task-clock,page-faults,cycles:u,instructions:u"

/* More than any core has counters. */
#define COPIES 24
#define MAX_DIFFERENCE 0.05
#define MAX_SCALED_DIFFERENCE 0.15
#define SWITCH_RUNS 3
#define PHASE "load"
#define CANNOT_COUNT "it needs events that this machine or this user cannot count"

static json_t *copies_of_instructions(void)
{
    json_t *events = json_array();
    for (int copy = 0; copy < COPIES; copy++)
        json_array_append_new(events, json_sprintf("instructions/name=copy%d/u", copy));
    return events;
}

static double copy_count(const LoadTrial *trial, int copy)
{
    SCOPED(free) char *name = xasprintf("copy%d", copy);
    const TrialValue *value = trial_find(trial, name);
    return value && value->scaled ? value->value : NAN;
}

/* The copy that is furthest from the number. NaN unless each has a count, and was multiplexed. */
static double worst_copy(const LoadTrial *trial, double expected)
{
    double worst = expected;
    for (int copy = 0; copy < COPIES && !isnan(worst); copy++) {
        double count = copy_count(trial, copy);
        if (isnan(count) || fabs(count - expected) > fabs(worst - expected))
            worst = count;
    }
    return worst;
}

static double mean_copy(const LoadTrial *trial)
{
    double sum = 0;
    for (int copy = 0; copy < COPIES; copy++)
        sum += copy_count(trial, copy);
    return sum / COPIES;
}

static Verdict compare(const Verifier *verifier, VerifyFinding finding, double expected)
{
    double difference = finding.scaled ? MAX_SCALED_DIFFERENCE : MAX_DIFFERENCE;
    finding.min = expected > 0 ? expected * (1 - difference) : NAN;
    finding.max = expected * (1 + difference);
    finding = finding_judged(finding);
    if (finding.verdict == VERDICT_NOT_CHECKED)
        finding.note = "a count was missing, or was not multiplexed as intended";
    return findings_add(verifier->findings, finding);
}

/* Returns 0 if the failure only means that the check cannot be made here. The reason must not give the cgroup away. */
static int unless_refused(const Verifier *verifier, const char *name, const char *cgroup, int code, const Error *error)
{
    if (!trial_is_refused(code))
        return code;
    bool private = cgroup && cgroup[1] && strstr(error->message, cgroup + 1);
    bool unsupported = text_after(error->message, "nothing can be measured");
    findings_add_unchecked(verifier->findings, name,
                           private       ? "pmud cannot count pmuctl's own cgroup"
                           : unsupported ? CANNOT_COUNT
                                         : error->message);
    return 0;
}

/* Returns 1 if the check's load can run. */
static int prepare(const Verifier *verifier, const char *name, LoadId load, Error *error)
{
    int r = load_worker_prepare(verifier->worker, load, error);
    if (r < 0)
        return r;
    if (verifier->worker->loads[load].steps > 0)
        return 1;
    findings_add_unchecked(verifier->findings, name, verifier->worker->loads[load].why_not);
    return 0;
}

int verify_multiplexing(const Verifier *verifier, Error *error)
{
    int r = verifier_wants(verifier, MULTIPLEXING) ? prepare(verifier, MULTIPLEXING, LOAD_LOOP, error) : 0;
    Verdict verdict = VERDICT_WRONG;
    for (int attempt = 0; r > 0 && verdict == VERDICT_WRONG && attempt < VERIFY_ATTEMPTS; attempt++) {
        SCOPED(trial_done) LoadTrial trial = {0};
        json_t *spec = json_pack("{s[i] so}", "pids", verifier->worker->pid, "events", copies_of_instructions());
        int failure = trial_run(verifier, spec, LOAD_LOOP, "pid", NULL, &trial, error);
        if (failure < 0)
            return unless_refused(verifier, MULTIPLEXING, NULL, failure, error);
        double expected = (double)trial.facts.steps * LOOP_INSTRUCTIONS;
        VerifyFinding finding = {.name = MULTIPLEXING, .of = "process", .load = known_loads[LOAD_LOOP].name};
        finding.measured = worst_copy(&trial, expected);
        finding.scaled = true;
        verdict = compare(verifier, finding, expected);
    }
    return MIN(r, 0);
}

/* The path in the tree that perf events use: a v1 tree with their controller, or else v2. NULL if there is none. */
static char *own_cgroup(void)
{
    SCOPED(free) char *text = NULL;
    if (file_read(AT_FDCWD, "/proc/self/cgroup", &text) < 0)
        return NULL;
    SCOPED(strings_done) Strings lines = {0};
    strings_split(&lines, text, "\n");
    const char *path = NULL;
    ARRAY_FOREACH (line, lines) {
        const char *slash = strchr(*line, '/'), *controller = strstr(*line, "perf_event");
        if (controller && slash > controller)
            return xstrdup(slash);
        path = text_after(*line, "0::") ?: path;
    }
    return xstrdup(path);
}

static int set_phases(const LoadTrial *trials, const char *label, Error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < 2; i++)
        r = client_call(trials[i].client, "SetPhase",
                        json_pack("{ss? ss?}", "session", trial_session(&trials[i]), "label", label), NULL, error);
    return r;
}

/* The cgroup also holds pmuctl and perhaps much else, so both sessions count the same stretch of time: one phase. */
static int count_with_both(const Verifier *verifier, const char *cgroup, json_t *events, LoadId load, LoadTrial *trials,
                           Error *error)
{
    static const char *const backends[] = {"perf", "bpf"};
    int r = 0;
    for (size_t i = 0; r == 0 && i < 2; i++) {
        json_t *spec = json_pack("{s[o] sO ss sb}", "cgroups", json_text(cgroup), "events", events, "backend",
                                 backends[i], "no_psi", true);
        r = trial_start(verifier, spec, backends[i], &trials[i], error);
    }
    if (r == 0)
        r = set_phases(trials, PHASE, error);
    if (r == 0)
        r = load_worker_run(verifier->worker, load, &trials->facts, error);
    if (r == 0)
        r = set_phases(trials, NULL, error);
    for (size_t i = 0; r == 0 && i < 2; i++)
        r = trial_finish(&trials[i], "phase", PHASE, error);
    return r;
}

/* Returns whether any differs. */
static bool compare_backends(const Verifier *verifier, const LoadTrial *perf, const LoadTrial *bpf, LoadId load)
{
    bool wrong = false;
    ARRAY_FOREACH (expected, perf->values) {
        const TrialValue *value = trial_find(bpf, expected->name);
        if (!value || !(strchr(value->name, '-') || strchr(value->name, ':')))
            continue;
        SCOPED(free) char *name = xasprintf(BACKENDS ":%s", value->name);
        if (!verifier_wants(verifier, BACKENDS) && !verifier_wants(verifier, name))
            continue;
        VerifyFinding finding = {.name = name, .unit = value->unit, .of = "cgroup", .load = known_loads[load].name};
        finding.measured = value->value;
        finding.scaled = value->scaled || expected->scaled;
        wrong |= compare(verifier, finding, expected->value) == VERDICT_WRONG;
    }
    return wrong;
}

/* Takes the events over. */
static int check_backends(const Verifier *verifier, const char *name, json_t *events, LoadId load, Error *error)
{
    SCOPED(json_decref) json_t *own_events = events;
    SCOPED(free) char *cgroup = own_cgroup();
    int r = prepare(verifier, name, load, error);
    if (r > 0 && !cgroup)
        findings_add_unchecked(verifier->findings, name, "pmuctl is in no cgroup");
    bool wrong = r > 0 && cgroup;
    for (int attempt = 0; wrong && attempt < VERIFY_ATTEMPTS; attempt++) {
        LoadTrial trials[2] = {0};
        r = count_with_both(verifier, cgroup, own_events, load, trials, error);
        VerifyFinding copies = {.name = name, .of = "cgroup", .load = known_loads[load].name, .scaled = true};
        copies.measured = mean_copy(&trials[1]);
        if (r < 0)
            wrong = false;
        else if (text_equal(name, BACKENDS))
            wrong = compare_backends(verifier, &trials[0], &trials[1], load);
        else
            wrong = compare(verifier, copies, mean_copy(&trials[0])) == VERDICT_WRONG;
        trial_done(&trials[0]);
        trial_done(&trials[1]);
    }
    return r < 0 ? unless_refused(verifier, name, cgroup, r, error) : 0;
}

/* Each event is a check of its own, `backends:EVENT`. The bare word stands for all of them. */
static bool wants_backends(const Verifier *verifier)
{
    SCOPED(strings_done) Strings events = {0};
    strings_split(&events, BACKEND_EVENTS, ",");
    ARRAY_FOREACH (event, events) {
        SCOPED(free) char *name = xasprintf(BACKENDS ":%s", *event);
        SCOPED(free) char *user_only = xasprintf("%s%s", name, strchr(*event, ':') ? "" : ":u");
        if (verifier_wants(verifier, name) || verifier_wants(verifier, user_only))
            return true;
    }
    return verifier_wants(verifier, BACKENDS);
}

int verify_backends(const Verifier *verifier, Error *error)
{
    int r = 0;
    if (wants_backends(verifier)) {
        size_t before = verifier->findings->items.count;
        r = check_backends(verifier, BACKENDS, json_pack("[s]", BACKEND_EVENTS), LOAD_FAULTS, error);
        if (r == 0 && verifier->findings->items.count == before)
            findings_add_unchecked(verifier->findings, BACKENDS, CANNOT_COUNT);
    }
    if (r < 0 || !verifier_wants(verifier, BACKENDS_MULTIPLEXED))
        return r;
    return check_backends(verifier, BACKENDS_MULTIPLEXED, copies_of_instructions(), LOAD_LOOP, error);
}

/* The least of some runs. Each step has two switches, and the worker pays for one. */
static int time_switches(const Verifier *verifier, double *ret_ns, Error *error)
{
    *ret_ns = INFINITY;
    for (int run = 0; run < SWITCH_RUNS; run++) {
        LoadFacts facts;
        int r = load_worker_run(verifier->worker, LOAD_HANDOVERS, &facts, error);
        if (r < 0)
            return r;
        *ret_ns = MIN(*ret_ns, (double)facts.cpu_ns / (double)facts.steps);
    }
    return 0;
}

int measure_switch_cost(const Verifier *verifier, Error *error)
{
    VerifyFindings *findings = verifier->findings;
    int r = verifier_wants(verifier, SWITCH_COST) ? prepare(verifier, SWITCH_COST, LOAD_HANDOVERS, error) : 0;
    if (r <= 0)
        return r;
    r = time_switches(verifier, &findings->switch_ns, error);
    if (r < 0)
        return r;
    /* The shipped session's events, but with counters of their own: it may be running, and would share the same ones.
     */
    json_t *spec = json_pack("{sb sb s[s]}", "all_cgroups", true, "processes", true, "events",
                             "task-clock,context-switches,cpu-migrations,page-faults,cycles:u,instructions:u");
    SCOPED(trial_done) LoadTrial trial = {0};
    r = trial_start(verifier, spec, "switches", &trial, error);
    if (trial_is_refused(r)) {
        findings_add_unchecked(findings, SWITCH_COST, "pmud cannot count all cgroups here, or not for this user");
        return 0;
    }
    if (r == 0)
        r = time_switches(verifier, &findings->counted_switch_ns, error);
    findings->switch_backend = text_equal(json_get_string(trial.session, "backend"), "bpf") ? "bpf" : "perf";
    return r;
}
