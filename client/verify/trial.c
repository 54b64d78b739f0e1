#include "client/verify/trial.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>

#include "client/rows.h"
#include "lib/clock.h"
#include "lib/text.h"

/* So that a session ends even if pmuctl is killed. */
#define MAX_TRIAL_NS (2 * NS_PER_MINUTE)

static volatile sig_atomic_t caught;

static void note_signal(int number)
{
    caught = number;
}

void trials_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_RESETHAND}, before;
    for (size_t i = 0; i < LENGTH_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
}

void trials_pass_signal_on(void)
{
    if (caught)
        raise(caught);
}

bool verifier_wants(const Verifier *verifier, const char *name)
{
    return !verifier->pattern || fnmatch(verifier->pattern, name, FNM_CASEFOLD) == 0;
}

bool trial_is_refused(int code)
{
    return code == ERROR_UNMEASURABLE || code == ERROR_DENIED || code == ERROR_LIMIT || code == ERROR_UNKNOWN_NAME;
}

const char *trial_session(const LoadTrial *trial)
{
    return json_get_string(trial->session, "name");
}

int trial_start(const Verifier *verifier, json_t *spec, const char *label, LoadTrial *trial, Error *error)
{
    SCOPED(json_decref) json_t *own_spec = spec, *reply = NULL;
    if (caught)
        return error_set(error, -EINTR, "interrupted");
    json_object_set_new(spec, "interval_ns", json_integer(NS_PER_HOUR));
    json_object_set_new(spec, "duration_ns", json_integer(MAX_TRIAL_NS));
    json_object_set_new(spec, "nmi_watchdog", json_string("keep"));
    json_t *parameters = json_pack("{so sO}", "name", json_sprintf("verify-%d-%s", getpid(), label), "spec", own_spec);
    int r = client_call(verifier->client, "Start", parameters, &reply, error);
    if (r == 0)
        *trial = (LoadTrial){.client = verifier->client, .session = json_incref(json_object_get(reply, "session"))};
    return r;
}

static int call_for_trial(const LoadTrial *trial, const char *method, Error *error)
{
    return client_call(trial->client, method, json_pack("{ss?}", "session", trial_session(trial)), NULL, error);
}

typedef struct {
    LoadTrial *trial;
    const char *target;
} TrialReader;

static int take_values(void *context, const RecordBatch *batch, Error *error __attribute__((unused)))
{
    const TrialReader *reader = context;
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        if (reader->target && !text_equal(record->target, reader->target))
            continue;
        reader->trial->seconds = (double)record->length_ns / NS_PER_S;
        for (size_t i = 0; i < batch->column_count; i++) {
            const Value *value = &record->values[i];
            if (!value->present || value->quality == QUALITY_UNSUPPORTED)
                continue;
            double number = value->whole ? (double)value->integer : value->real;
            ARRAY_PUSH(reader->trial->values, (TrialValue){.name = xstrdup(batch->columns[i].name),
                                                           .unit = xstrdup(batch->columns[i].unit),
                                                           .value = value->quality <= QUALITY_SCALED ? number : NAN,
                                                           .scaled = value->quality == QUALITY_SCALED});
        }
    }
    return 0;
}

int trial_finish(LoadTrial *trial, const char *scope, const char *target, Error *error)
{
    trial->stopped = true;
    int r = call_for_trial(trial, "Stop", error);
    if (r < 0)
        return r;
    SCOPED(json_decref) json_t *select = json_pack("{ss ss}", "step", "all", "by", scope);
    SCOPED(note_list_done) NoteList notes = {0};
    return rows_query_noting(trial->client, trial_session(trial), select, &notes, take_values,
                             &(TrialReader){trial, target}, error);
}

int trial_run(const Verifier *verifier, json_t *spec, LoadId load, const char *scope, const char *target,
              LoadTrial *trial, Error *error)
{
    SCOPED(free) char *label = xasprintf("%s-%" PRIu64, known_loads[load].name, verifier->worker->loads[load].steps);
    int r = trial_start(verifier, spec, label, trial, error);
    if (r == 0)
        r = load_worker_run(verifier->worker, load, &trial->facts, error);
    return r < 0 ? r : trial_finish(trial, scope, target, error);
}

void trial_done(LoadTrial *trial)
{
    Error ignored;
    if (trial->session && !trial->stopped)
        call_for_trial(trial, "Stop", &ignored);
    if (trial->session)
        call_for_trial(trial, "Delete", &ignored);
    json_decref(trial->session);
    ARRAY_FOREACH (value, trial->values) {
        free(value->name);
        free(value->unit);
    }
    free(trial->values.items);
    *trial = (LoadTrial){0};
}

const TrialValue *trial_find(const LoadTrial *trial, const char *name)
{
    const TrialValue *user_only = NULL;
    ARRAY_FOREACH (value, trial->values) {
        if (text_equal(value->name, name))
            return value;
        if (text_equal(text_after(value->name, name), ":u"))
            user_only = value;
    }
    return user_only;
}

double trial_number(const LoadTrial *trial, const char *name)
{
    const TrialValue *value = trial_find(trial, name);
    return value ? value->value : NAN;
}
