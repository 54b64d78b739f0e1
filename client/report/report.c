#include "client/report/report.h"

#include "client/display/column_facts.h"
#include "client/display/session_text.h"
#include "client/session.h"
#include "lib/ancestor.h"
#include "lib/duration.h"
#include "lib/text.h"

#define MAX_MARKS 500
#define MAX_CHOSEN_CGROUPS 20000

void report_done(Report *report)
{
    note_list_done(&report->source.notes);
    json_decref(report->shown);
    json_decref(report->asked);
    json_decref(report->chosen);
    json_decref(report->data);
}

DEFINE_SCOPED_VALUE(Report, report_done)

Report report_of_range(const Report *report)
{
    return (Report){
        .export = report->export,
        .source = {report->source.client, report->source.session, report->source.origin_ns, .notes = {0}},
        .shown = json_incref(report->shown),
        .asked = json_pack("{sO* sO*}", "since", json_object_get(report->asked, "since"), "until",
                           json_object_get(report->asked, "until")),
        .since_ns = report->since_ns,
        .until_ns = report->until_ns,
        .interval_ns = report->interval_ns,
        .data = json_object(),
    };
}

json_t *report_select(const Report *report, Scope by)
{
    json_t *select = json_copy(report->asked);
    json_object_del(select, "sort");
    json_object_del(select, "top");
    select_set_scope(select, by);
    json_object_update_new(select, json_pack("{ss sb}", "step", "all", "own_use", true));
    return select;
}

int report_add_sheet(Report *report, const char *key, json_t *select, SheetLimits limits, Error *error)
{
    json_t *sheet = NULL;
    int r = sheet_query(&report->source, select, limits, &sheet, error);
    if (r < 0)
        return r;
    return json_object_set_new(report->data, key, sheet);
}

bool report_names_series(const Report *report)
{
    return select_names_series(report->asked);
}

bool report_concerns(const Report *report, const char *path)
{
    if (!report->chosen || json_object_get(report->chosen, "/"))
        return true;
    SCOPED(free) char *above = xstrdup(path);
    bool found = json_object_get(report->chosen, above);
    while (!found && path_go_up(above))
        found = json_object_get(report->chosen, above);
    return found;
}

static int read_step(Report *report, Error *error)
{
    const char *step = json_get_string(report->asked, "step");
    if (!step || text_equal(step, "all"))
        return 0;
    return duration_parse(step, &report->step_ns, error);
}

static int read_session(Report *report, Error *error)
{
    int r = export_show(report->export, &report->shown, error);
    if (r < 0)
        return r;
    json_t *session = json_object_get(report->shown, "session");
    report->source.session = json_get_string(session, "name");
    report->interval_ns = json_get_integer(session_latest_layout(report->shown), "interval_ns");
    json_object_set_new(report->data, "interval_ns", json_integer(report->interval_ns));
    SCOPED(free) char *targets = session_targets_text(session);
    json_object_update_new(report->data, json_pack("{sO sO* so sb}", "session", session, "layout",
                                                   session_latest_layout(report->shown), "targets", json_text(targets),
                                                   "named", report_names_series(report)));
    return 0;
}

/* Every reply has the range, so this ends the query at its first record. */
static int take_range(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    Report *report = context;
    report->since_ns = batch->since_ns;
    report->until_ns = MAX(batch->until_ns, batch->since_ns);
    if (batch->record_count == 0)
        return 0;
    json_object_set_new(report->data, "whole_machine", json_boolean(batch->records[0].scope == SCOPE_SOCKET));
    return 1;
}

static int query_range(Report *report, Scope by, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(report, by);
    json_object_del(select, "step");
    json_object_del(select, "events");
    json_object_del(select, "metrics");
    SCOPED(note_list_done) NoteList notes = {0}; /* The parts get their own, for the scopes that they show. */
    return rows_query_noting(report->source.client, report->source.session, select, &notes, take_range, report, error);
}

/* The daemon resolves marks and the session's ends. Rows by socket show that a total is the whole machine's. The range
 * is then fixed, so that no part sees what a running session adds meanwhile. */
static int read_range(Report *report, Error *error)
{
    int r = ERROR_USAGE;
    if (!json_object_get(report->asked, "cgroups"))
        r = query_range(report, SCOPE_SOCKET, error);
    if (r == ERROR_USAGE)
        r = query_range(report, SCOPE_SYSTEM, error);
    if (r < 0)
        return r;
    report->source.origin_ns = report->since_ns;
    SCOPED(free) char *until = select_time_text(report->until_ns);
    if (!json_get_integer(json_object_get(report->shown, "session"), "ended_ns"))
        json_object_set_new(report->asked, "until", json_string(until));
    return json_object_update_new(report->data, json_pack("{sI sI}", "since_ns", (json_int_t)report->since_ns,
                                                          "until_ns", (json_int_t)report->until_ns));
}

static int take_chosen(void *chosen, const RecordBatch *batch, Error *error)
{
    (void)error;
    for (size_t i = 0; i < batch->record_count; i++)
        json_object_set_new(chosen, batch->records[i].target, json_true());
    return 0;
}

/* Only the daemon knows what the patterns mean. The table will not do, since other options cut it. */
static int read_chosen(Report *report, Error *error)
{
    if (!json_object_get(report->asked, "cgroups"))
        return 0;
    report->chosen = json_object();
    SCOPED(json_decref) json_t *select = report_select(report, SCOPE_CGROUP);
    json_object_del(select, "events");
    json_object_del(select, "metrics");
    json_object_set_new(select, "top", json_integer(MAX_CHOSEN_CGROUPS));
    const char *work = layout_work_column(session_latest_layout(report->shown), /* own */ false);
    if (work)
        json_object_set_new(select, "events", json_pack("[s]", work));
    SCOPED(note_list_done) NoteList notes = {0};
    int r = rows_query_noting(report->source.client, report->source.session, select, &notes, take_chosen,
                              report->chosen, error);
    if (json_object_size(report->chosen) == MAX_CHOSEN_CGROUPS)
        note_add(&report->source.notes, NOTE_OTHER, "the findings are of the busiest %d cgroups that --cgroup matches",
                 MAX_CHOSEN_CGROUPS);
    return unless_absent(r);
}

static int gather_marks(Report *report, Error *error)
{
    (void)error;
    json_t *marks = json_array(), *mark;
    size_t i, count = 0;
    json_array_foreach (json_object_get(report->shown, "marks"), i, mark) {
        int64_t time_ns = json_get_integer(mark, "time_ns");
        if (time_ns < report->since_ns || time_ns > report->until_ns)
            continue;
        if (count < MAX_MARKS)
            json_array_append(marks, mark);
        count++;
    }
    if (count > MAX_MARKS)
        note_add(&report->source.notes, NOTE_OTHER, "the report shows the first %d of %zu marks", MAX_MARKS, count);
    return json_object_set_new(report->data, "marks", marks);
}

/* A column that one scope lacks needs no note if the page shows it at another scope. */
static bool is_about_shown_column(const Report *report, const Note *note)
{
    return note->code == NOTE_NO_VALUE && (sheet_values(json_object_get(report->data, "total"), note->subject) ||
                                           sheet_values(json_object_get(report->data, "table"), note->subject));
}

static int gather_notes(Report *report, Error *error)
{
    (void)error;
    json_t *notes = json_array();
    ARRAY_FOREACH (note, report->source.notes)
        if (!is_about_shown_column(report, note))
            json_array_append_new(notes, json_text(note->text));
    return json_object_set_new(report->data, "notes", notes);
}

int report_gather(const Export *export, json_t **ret, Error *error)
{
    static int (*const parts[])(Report *, Error *) = {
        read_step,        read_session,        read_range,      gather_totals,      gather_other_row,
        gather_devices,   gather_device_lines, gather_commands, gather_processes,   read_chosen,
        gather_oom_kills, gather_timeline,     gather_findings, gather_lines,       gather_heat_map,
        gather_phases,    gather_marks,        gather_notes,    gather_flame_graph,
    };
    SCOPED(report_done)
    Report report = {
        .export = export,
        .source = {.client = export->invocation->client},
        .asked = json_copy(export->select),
        .data = json_pack("{ss sO s[]}", "version", PACKAGE_VERSION, "selection", export->select, "figures"),
    };
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        int r = parts[i](&report, error);
        if (r < 0)
            return r;
    }
    *ret = STEAL(report.data);
    return 0;
}
