#include "client/measure/side.h"

#include "client/display/column_facts.h"
#include "client/measure/measurements.h"
#include "client/session.h"
#include "lib/log.h"
#include "lib/text.h"

/* Each takes two queries. */
#define MAX_PHASES 64

static char *describe_failed_runs(const json_t *session)
{
    json_int_t failed = json_get_integer(session, "failed_runs");
    const char *name = json_get_string(session, "name"), *first = json_get_string(session, "failure");
    if (failed <= 0)
        return NULL;
    if (failed == 1 && first)
        return xasprintf("'%s' failed, since %s", name, first);
    return xasprintf("%lld of the runs of '%s' failed%s%s", failed, name, first ? ", and " : "", first ?: "");
}

char *describe_session_failure(const json_t *session)
{
    const char *reason = json_get_string(session, "reason");
    if (!reason && text_equal(json_get_string(session, "state"), "stopped"))
        return describe_failed_runs(session);
    SCOPED(free) char *runs = describe_failed_runs(session);
    return xasprintf("'%s' did not run to its end%s%s%s%s", json_get_string(session, "name"), reason ? ", since " : "",
                     reason ?: "", runs ? "; " : "", runs ?: "");
}

char *describe_outliers(const Samples *samples)
{
    size_t outliers = samples ? observations_order(&samples->values).outliers : 0;
    if (outliers == 0)
        return NULL;
    return xasprintf("%zu of %zu runs %s in %s", outliers, samples->values.count,
                     outliers == 1 ? "is an outlier" : "are outliers", samples->name);
}

static void find_topdown(const json_t *shown, Strings *names)
{
    const json_t *metrics = json_object_get(session_latest_layout(shown), "metrics");
    for (size_t i = 0; i < json_array_size(metrics); i++) {
        SCOPED(strings_done) Strings sets = {0};
        json_to_strings(json_object_get(json_array_get(metrics, i), "sets"), "sets", &sets, NULL);
        if (strings_contain(&sets, "topdown"))
            strings_add(names, json_get_string(json_array_get(metrics, i), "name") ?: "");
    }
}

static int load_samples(const SampleQuery *source, const Side *side, SampleSet *ret, Error *error)
{
    return side->is_runs ? samples_of_repeats(source, ret, error) : samples_of_intervals(source, ret, error);
}

static int take_labels(void *labels, const RecordBatch *batch, Error *error)
{
    (void)error;
    for (size_t i = 0; i < batch->record_count; i++)
        strings_add(labels, batch->records[i].target);
    return 0;
}

static int load_phases(SampleQuery source, Side *side, Error *error)
{
    SCOPED(json_decref) json_t *select = source.select ? json_copy(source.select) : json_object();
    SCOPED(json_decref) json_t *by_phase = json_copy(select);
    json_object_update_new(by_phase, json_pack("{ss ss}", "by", "phase", "step", "all"));
    SCOPED(strings_done) Strings labels = {0};
    SCOPED(note_list_done) NoteList unprinted = {0};
    int r = rows_query_noting(source.client, side->name, by_phase, &unprinted, take_labels, &labels, error);
    if (r < 0 || (labels.count == 1 && text_equal(labels.items[0], "-")))
        return r;
    if (labels.count > MAX_PHASES && !source.quiet)
        log_warning("'%s' has %zu phases, and only the first %d are compared", side->name, labels.count, MAX_PHASES);
    source.select = select;
    source.quiet = true;
    for (size_t i = 0; r == 0 && i < MIN(labels.count, MAX_PHASES); i++) {
        PhaseSamples *phase = ARRAY_PUSH(side->phases, (PhaseSamples){.label = xstrdup(labels.items[i])});
        json_object_set_new(select, "phase", json_text(phase->label));
        r = load_samples(&source, side, &phase->samples, error);
    }
    return r;
}

int side_load_session(Client *client, const char *name, SideRequest request, Side *ret, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL;
    int r = session_show(client, name, &shown, error);
    if (r < 0)
        return r;
    const json_t *session = json_object_get(shown, "session");
    bool is_range = json_object_get(request.select, "since") || json_object_get(request.select, "until");
    *ret = (Side){.name = xstrdup(json_get_string(session, "name")),
                  .is_runs = session_is_command(session) && !is_range,
                  .failed_runs = json_get_integer(session, "failed_runs")};
    ret->failure =
        ret->is_runs && !request.is_under_way ? describe_session_failure(session) : describe_failed_runs(session);
    if (ret->is_runs) {
        SCOPED(strings_done) Strings words = {0};
        json_to_strings(json_object_get(session, "command"), "command", &words, NULL);
        ret->command = strings_join(&words, " ");
        ret->pairing = xstrdup(json_get_string(session, "pairing"));
        ret->at_planned_end = json_get_bool(session, "at_planned_end");
    }
    find_topdown(shown, &ret->topdown);

    SampleQuery source = {client, session, request.select, .quiet = request.is_under_way};
    r = load_samples(&source, ret, &ret->samples, error);
    if (r < 0 || request.without_phases)
        return r;
    return load_phases(source, ret, error);
}

int side_load_file(const char *path, Side *ret, Error *error)
{
    *ret = (Side){.name = xstrdup(path), .is_file = true};
    return measurements_read(path, &ret->samples, error);
}

size_t side_count_samples(const Side *side)
{
    /* What pmud counts beside the command has a value for a failed run too. */
    const Samples *wall_clock = side->is_runs ? samples_with(&side->samples, TRAIT_ELAPSED) : NULL;
    if (wall_clock)
        return wall_clock->values.count;
    size_t count = 0;
    ARRAY_FOREACH (samples, side->samples)
        count = MAX(count, samples->values.count);
    return count;
}

static int exit_status_of(const Side *side)
{
    return side->samples.items[0].exit_status;
}

void sides_check_statuses(Side *sides, size_t count)
{
    for (Side *other = sides + 1; other < sides + count; other++) {
        bool are_sound = !sides->failure && !other->failure && sides->samples.count > 0 && other->samples.count > 0;
        if (!sides->is_runs || !are_sound || exit_status_of(sides) == exit_status_of(other))
            continue;
        Side *failed = exit_status_of(other) != 0 ? other : sides, *sound = failed == other ? sides : other;
        failed->failed_runs = side_count_samples(failed);
        failed->failure =
            xasprintf("%lld of the runs of '%s' failed: they exited with %d, and those of '%s' with %d",
                      failed->failed_runs, failed->name, exit_status_of(failed), sound->name, exit_status_of(sound));
    }
}

void side_done(Side *side)
{
    free(side->name);
    free(side->command);
    free(side->failure);
    free(side->pairing);
    sample_set_done(&side->samples);
    ARRAY_FOREACH (phase, side->phases) {
        free(phase->label);
        sample_set_done(&phase->samples);
    }
    free(side->phases.items);
    strings_done(&side->topdown);
    *side = (Side){0};
}
