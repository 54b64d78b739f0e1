/* The views that say what a store holds: sessions, events and marks, and by way of targets.c, targets. */
#include "lib/nearest.h"
#include "lib/text.h"
#include "views/views.h"

/* Each adds one session's rows. They are kept by a key, so that what several layouts have is listed once. */
typedef int Lister(Store *store, const SessionRecord *session, json_t *rows, Error *error);

json_t *views_json_text(const json_t *value)
{
    SCOPED(free) char *text = value ? json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    return json_text(text);
}

static int list_session(Store *store, const SessionRecord *session, json_t *rows, Error *error)
{
    SCOPED(layouts_done) Layouts layouts = {0};
    int r = store_list_layouts(store, session->id, &layouts, error);
    if (r < 0)
        return r;
    const Layout *newest = layouts.count > 0 ? layouts.items[layouts.count - 1] : NULL;
    const json_t *machine = newest ? newest->machine : NULL;
    json_t *row = json_pack("{ss so sI sb sI so}", "state", session_state_names[session->state], "reason",
                            json_text(session->reason), "owner", (json_int_t)session->owner, "standing",
                            session->standing, "started_ns", (json_int_t)session->started_ns, "ended_ns",
                            session->ended_ns ? json_integer(session->ended_ns) : json_null());
    if (newest)
        json_object_set_new(row, "interval", json_real((double)newest->interval_ns / NS_PER_S));
    json_object_set_new(row, "hostname", json_text(json_get_string(machine, "hostname")));
    json_object_set_new(row, "kernel", json_text(json_get_string(machine, "kernel")));
    json_object_set_new(row, "model", json_text(json_get_string(machine, "model")));
    SCOPED(session_record_done) SessionRecord whole = {0};
    store_get_session(store, session->id, &whole);
    json_object_set_new(row, "spec", views_json_text(json_object_get(whole.details, "spec")));
    json_object_set_new(row, "notes", views_json_text(json_object_get(whole.details, "notes")));
    return json_object_set_new(rows, "", row);
}

static json_t *add_series(json_t *rows, const char *kind, const char *name, const char *unit, const char *unsupported)
{
    json_t *row = json_pack("{so ss so so}", "name", json_text(name), "kind", kind, "unit", json_text(unit ?: ""),
                            "unsupported", json_text(unsupported));
    SCOPED(free) char *key = xasprintf("%s %s", kind, name);
    json_object_set_new_nocheck(rows, key, row);
    return row;
}

static int list_events(Store *store, const SessionRecord *session, json_t *rows, Error *error)
{
    SCOPED(layouts_done) Layouts layouts = {0};
    int r = store_list_layouts(store, session->id, &layouts, error);
    ARRAY_FOREACH (layout, layouts) {
        ARRAY_FOREACH (column, (*layout)->columns)
            if (!column->hidden)
                add_series(rows, column->gauge ? "gauge" : "count", column->name, column->unit, column->unsupported);
        ARRAY_FOREACH (metric, (*layout)->metrics) {
            if (metric->hidden)
                continue;
            json_t *row = add_series(rows, "metric", metric->name, metric->unit, metric->unsupported);
            json_object_set_new(row, "expression", json_text(metric->expression));
            json_object_set_new(row, "description", json_text(metric->description));
        }
    }
    return r;
}

static int list_marks(Store *store, const SessionRecord *session, json_t *rows, Error *error)
{
    SCOPED(marks_done) Marks marks = {0};
    int r = store_list_marks(store, session->id, &marks, error);
    ARRAY_FOREACH (mark, marks) {
        SCOPED(free) char *key = xasprintf("%td", mark - marks.items);
        json_object_set_new(rows, key,
                            json_pack("{sI so}", "time_ns", (json_int_t)mark->wall_ns, "text", json_text(mark->text)));
    }
    return r;
}

int views_send(const ReplyWriter *reply_writer, json_t *reply, bool continues, Error *error)
{
    SCOPED(free) char *text = json_dumps(reply, JSON_COMPACT);
    json_decref(reply);
    int r = -ENOMEM;
    if (text)
        r = reply_writer->send(reply_writer->context, text, strlen(text), continues);
    if (r < 0)
        return error_set(error, r, "cannot send the rows: %s", strerror(-r));
    return 0;
}

static int send_session(Store *store, const SessionRecord *session, Lister *lister, const ReplyWriter *reply_writer,
                        Error *error)
{
    SCOPED(json_decref) json_t *by_key = json_object();
    int r = lister(store, session, by_key, error);
    if (r < 0)
        return r;
    const char *key;
    json_t *row, *rows = json_array();
    json_object_foreach (by_key, key, row) {
        json_object_set_new(row, "session", json_text(session->name));
        json_array_append(rows, row);
    }
    return views_send(reply_writer, json_pack("{so}", "rows", rows), /* continues */ true, error);
}

int views_catalog(Store *store, json_t *parameters, const ReplyWriter *reply_writer, Error *error)
{
    static const char *const names[] = {"sessions", "targets", "events", "marks", NULL};
    static Lister *const listers[] = {list_session, NULL, list_events, list_marks};

    const char *name = NULL, *wanted = NULL;
    SCOPED(note_list_done) NoteList notes = {0};
    TargetListing listing = {.store = store, .reply_writer = reply_writer, .notes = &notes};
    int r = json_read(parameters, error, "{ss s?s s?s s?s !}", "view", &name, "session", &wanted, "scope",
                      &listing.scope, "target", &listing.target);
    if (r < 0)
        return r;
    int view = nearest_choose(name, names, "view", error);
    if (view < 0)
        return view;
    if (listers[view] && (listing.scope || listing.target))
        return error_set(error, ERROR_USAGE, "'scope' and 'target' are only for the view targets");

    store_sync(store, NULL); /* On a full disk, what is stored is still worth showing. */
    SCOPED(session_records_done) SessionRecords sessions = {0};
    store_list_sessions(store, &sessions);
    ARRAY_FOREACH (session, sessions) {
        if (wanted && !text_equal(session->name, wanted))
            continue;
        if (listers[view])
            r = send_session(store, session, listers[view], reply_writer, error);
        else
            r = views_send_targets(&listing, session, error);
        if (r < 0)
            return r;
    }
    json_t *last = json_pack("{s[]}", "rows");
    if (notes.count > 0)
        note_put_in_reply(&notes, last);
    return views_send(reply_writer, last, /* continues */ false, error);
}
