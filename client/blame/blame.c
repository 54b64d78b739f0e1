#include "client/blame/blame.h"

#include "client/blame/correlated.h"
#include "client/blame/measured.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/text.h"

static void correlation_request_done(CorrelationRequest *request)
{
    strings_done(&request->cgroups);
}

DEFINE_SCOPED_VALUE(CorrelationRequest, correlation_request_done)

static int take_paths(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++)
        strings_add(context, record->target);
    return 0;
}

/* The paths that the patterns mean. The account has them, if there is one. */
static int find_paths(const BlameRequest *request, const MeasuredWaits *measured, Strings *paths, Error *error)
{
    size_t i;
    const json_t *victim;
    json_array_foreach (measured->victims, i, victim)
        strings_add(paths, json_get_string(victim, "target"));
    if (paths->count > 0)
        return 0;
    SCOPED(free) char *since = select_time_text(request->since_ns), *until = select_time_text(request->until_ns);
    SCOPED(json_decref)
    json_t *select =
        json_pack("{ss ss ss sO}", "since", since, "until", until, "step", "all", "cgroups", request->cgroups);
    select_set_scope(select, SCOPE_CGROUP);
    return rows_query_noting(request->client, request->session, select, request->daemon_notes, take_paths, paths,
                             error);
}

static json_t *no_findings(void)
{
    return json_pack("{s[] s[] s[] s[] sb}", "victims", "suspects", "notes", "checked", "judged", false);
}

static int correlate(const BlameRequest *request, const json_t *shown, const MeasuredWaits *measured, json_t **ret,
                     Error *error)
{
    SCOPED(correlation_request_done)
    CorrelationRequest asked = {request->client,
                                shown,
                                request->since_ns,
                                request->until_ns,
                                .measured_since_ns = measured->since_ns,
                                .measured_until_ns = measured->until_ns,
                                .still_waiting = measured->still_waiting,
                                .daemon_notes = request->daemon_notes};
    int r = request->cgroups ? find_paths(request, measured, &asked.cgroups, error) : 0;
    if (r < 0)
        return r;
    bool has_account = measured->until_ns > measured->since_ns;
    if (request->cgroups && asked.cgroups.count == 0) {
        *ret = no_findings();
        json_array_append_new(json_object_get(*ret, "notes"), json_string("no such cgroup is stored for that time"));
        return 0;
    }
    if (!request->cpu_only || !has_account || asked.still_waiting.count > 0)
        r = correlated_analyze(&asked, ret, error);
    if (!*ret && has_account && (r == 0 || r == ERROR_UNMEASURABLE)) {
        *ret = no_findings();
        return 0;
    }
    return r;
}

/* Each list keeps its own order. A cgroup that was asked for comes first, and a culprit last. */
static bool ranks_higher(const json_t *measured, const json_t *correlated)
{
    if (json_object_get(measured, "episodes") || victim_is_culprit(measured))
        return !victim_is_culprit(measured);
    return json_number_value(json_object_get(measured, "lost_seconds")) >=
           json_number_value(json_object_get(correlated, "lost_seconds"));
}

static bool scores_higher(const json_t *measured, const json_t *correlated)
{
    return json_number_value(json_object_get(measured, "score")) >=
           json_number_value(json_object_get(correlated, "score"));
}

static void merge_into(json_t *list, const json_t *measured, bool (*goes_before)(const json_t *, const json_t *))
{
    size_t i, place = 0;
    json_t *entry;
    json_array_foreach (measured, i, entry) {
        while (place < json_array_size(list) && !goes_before(entry, json_array_get(list, place)))
            place++;
        json_array_insert(list, place++, entry);
    }
}

static char *calm_text(const BlameRequest *request, const MeasuredWaits *measured, const json_t *findings, bool damaged)
{
    if (json_get_integer(measured->reply, "omitted") > 0)
        return xstrdup(
            "The longest waits for a CPU were small beside their cgroups' CPU time; the rest were not read.");
    if (json_get_bool(findings, "own_io"))
        return xstrdup("No cgroup was slowed down by another, but see the note on I/O.");
    SCOPED(strings_done) Strings clauses = {0}, all = {0}, checked = {0};
    bool has_account = measured->until_ns > measured->since_ns;
    if (has_account)
        strings_take_unique(&clauses, measured_calm_text(measured, request->naming));
    json_to_strings(json_object_get(findings, "checked"), "checked", &all, NULL);
    ARRAY_FOREACH (title, all)
        if (!has_account || !text_equal(*title, "CPU"))
            strings_add(&checked, *title);
    SCOPED(free) char *resources = strings_join(&checked, " or ");
    if (checked.count > 0)
        strings_add_unique(&clauses, "no cgroup was clearly short of %s", resources);
    SCOPED(free) char *text = strings_join(&clauses, ", and ");
    return xasprintf("Nothing stands out%s%s%s.", damaged ? " in the time that is not lost" : "", *text ? ": " : "",
                     text);
}

static bool has_damage(const NoteList *notes)
{
    ARRAY_FOREACH (note, *notes)
        if (note->code == NOTE_DAMAGED)
            return true;
    return false;
}

int blame_analyze(const BlameRequest *asked, json_t **ret, Error *error)
{
    SCOPED(json_decref) json_t *shown = NULL, *findings = NULL;
    int r = session_show(asked->client, asked->session, &shown, error);
    if (r < 0)
        return r;
    BlameRequest request = *asked;
    request.session = json_get_string(json_object_get(shown, "session"), "name");
    SCOPED(measured_waits_done) MeasuredWaits measured = {0};
    r = measured_waits_read(&request, shown, &measured, error);
    if (r == 0)
        r = correlate(&request, shown, &measured, &findings, error);
    if (r < 0)
        return r;

    merge_into(json_object_get(findings, "victims"), measured.victims, ranks_higher);
    merge_into(json_object_get(findings, "suspects"), measured.suspects, scores_higher);
    ARRAY_FOREACH (note, measured.notes)
        json_array_append_new(json_object_get(findings, "notes"), json_text(*note));
    if (measured.until_ns > measured.since_ns)
        json_object_set_new(findings, "judged", json_true());
    bool is_calm = json_array_size(json_object_get(findings, "victims")) == 0 && measured.still_waiting.count == 0;
    if (is_calm && json_get_bool(findings, "judged")) {
        SCOPED(free) char *calm = calm_text(&request, &measured, findings, has_damage(request.daemon_notes));
        json_object_set_new(findings, "calm", json_text(calm));
    }
    json_object_del(findings, "checked");
    json_object_del(findings, "own_io");
    *ret = STEAL(findings);
    return 0;
}
