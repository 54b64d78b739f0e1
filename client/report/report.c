#include "client/report/report.h"

#include "client/display/column_facts.h"
#include "client/display/session_text.h"
#include "client/select.h"
#include "client/session.h"
#include "lib/duration.h"
#include "lib/text.h"

#define MAX_ROWS 2000
#define MAX_TABLE_VALUES 100000
#define MAX_MARKS 500

static void report_done(Report *report)
{
    note_list_done(&report->source.notes);
    json_decref(report->shown);
    json_decref(report->asked);
    json_decref(report->data);
}

DEFINE_SCOPED_VALUE(Report, report_done)

json_t *report_select(const Report *report, const char *by)
{
    json_t *select = json_copy(report->asked);
    json_object_del(select, "sort");
    json_object_del(select, "top");
    json_object_update_new(select, json_pack("{ss ss sb}", "by", by, "step", "all", "own_use", true));
    return select;
}

int report_add_sheet(Report *report, const char *key, json_t *select, SheetLimits limits, Error *error)
{
    json_t *sheet = NULL;
    int r = sheet_query(&report->source, select, limits, &sheet, error);
    return r < 0 ? r : json_object_set_new(report->data, key, sheet);
}

bool report_names_series(const Report *report)
{
    return select_names_series(report->asked);
}

static int read_step(Report *report, Error *error)
{
    const char *step = json_get_string(report->asked, "step");
    return step && !text_equal(step, "all") ? duration_parse(step, &report->step_ns, error) : 0;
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

static int take_range(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    Report *report = context;
    report->since_ns = batch->since_ns;
    report->until_ns = MAX(batch->until_ns, batch->since_ns);
    if (batch->record_count > 0)
        json_object_set_new(report->data, "whole_machine", json_boolean(batch->records[0].scope == SCOPE_SYSTEM));
    return 0;
}

/* The daemon resolves marks and the session's ends. No part may see what a running session adds meanwhile. */
static int read_range(Report *report, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(report, "system");
    json_object_del(select, "by");
    json_object_del(select, "events");
    json_object_del(select, "metrics");
    int r = rows_query_noting(report->source.client, report->source.session, select, &report->source.notes, take_range,
                              report, error);
    if (r < 0)
        return r;
    report->source.origin_ns = report->since_ns;
    SCOPED(free) char *until = select_time_text(report->until_ns);
    if (!json_get_integer(json_object_get(report->shown, "session"), "ended_ns"))
        json_object_set_new(report->asked, "until", json_string(until));
    return json_object_update_new(report->data, json_pack("{sI sI}", "since_ns", (json_int_t)report->since_ns,
                                                          "until_ns", (json_int_t)report->until_ns));
}

static int add_table(Report *report, const char *by, Error *error)
{
    SCOPED(json_decref) json_t *select = report_select(report, by);
    json_object_set(select, "sort", json_object_get(report->asked, "sort"));
    json_object_set(select, "top", json_object_get(report->asked, "top"));
    if (!json_object_get(select, "sort") && (text_equal(by, "cgroup") || text_equal(by, "pid"))) {
        /* Ancestors must not take the few places that --top leaves. */
        bool own = text_equal(by, "cgroup") && json_object_get(select, "top") && !json_object_get(select, "cgroups");
        const char *work =
            report_names_series(report) ? NULL : layout_work_column(session_latest_layout(report->shown), own);
        /* Any `top` ranks by the first name. */
        json_object_update_missing_new(select,
                                       work ? json_pack("{ss}", "sort", work) : json_pack("{si}", "top", INT32_MAX));
    }
    return report_add_sheet(report, "table", select, (SheetLimits){MAX_ROWS, MAX_TABLE_VALUES, .truncates = true},
                            error);
}

static int gather_totals(Report *report, Error *error)
{
    const char *by = json_get_string(report->asked, "by");
    SCOPED(json_decref) json_t *select = report_select(report, "system");
    int total = report_add_sheet(report, "total", select, (SheetLimits){1, SIZE_MAX, .truncates = true}, error);
    if (unless_absent(total) < 0 || text_equal(by, "system"))
        return total;
    if (by)
        return add_table(report, by, error);

    Error other;
    int r = add_table(report, "cgroup", &other);
    if (r == ERROR_USAGE)
        r = add_table(report, "pid", &other);
    if (r == ERROR_USAGE && (json_object_get(report->asked, "sort") || json_object_get(report->asked, "top")))
        r = add_table(report, "cpu", &other);
    if (unless_absent(r) < 0)
        *error = other;
    return r == ERROR_USAGE ? total : r;
}

static int gather_marks(Report *report, Error *error)
{
    (void)error;
    json_t *marks = json_array(), *mark;
    size_t i, count = 0;
    json_array_foreach (json_object_get(report->shown, "marks"), i, mark) {
        int64_t time_ns = json_get_integer(mark, "time_ns");
        if (time_ns >= report->since_ns && time_ns <= report->until_ns && count++ < MAX_MARKS)
            json_array_append(marks, mark);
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
        read_step,    read_session,    read_range,    gather_totals, gather_timeline, gather_findings,
        gather_lines, gather_heat_map, gather_phases, gather_marks,  gather_notes,    gather_flame_graph,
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
