/* The views that say what a store holds: sessions, events and marks, and by way of other files, the long ones. */
#include "lib/nearest.h"
#include "lib/text.h"
#include "views/processes.h"
#include "views/timeline.h"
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

typedef enum {
    VIEW_SESSIONS,
    VIEW_TARGETS,
    VIEW_EVENTS,
    VIEW_MARKS,
    VIEW_PROCESSES,
    VIEW_TIMELINE,
} CatalogView;

typedef struct {
    const ReplyWriter *reply_writer;
    const SessionRecord *session;
} RowSender;

/* Nested objects become text, as SQL has them. */
static int send_rows(void *context, json_t *rows, Error *error)
{
    const RowSender *sender = context;
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        json_object_set_new(row, "session", json_text(sender->session->name));
        if (json_is_object(json_object_get(row, "details")))
            json_object_set_new(row, "details", views_json_text(json_object_get(row, "details")));
    }
    return views_send(sender->reply_writer, json_pack("{sO}", "rows", rows), /* continues */ true, error);
}

static int send_processes(const TargetListing *listing, RowSender *sender, Error *error)
{
    int64_t session = sender->session->id;
    KindSet kinds = 0;
    int r = store_find_kinds(listing->store, session, INT64_MIN, INT64_MAX, &kinds, error);
    if (r < 0 || !(kinds & KIND_BIT(TARGET_PROCESS)) || (listing->scope && !text_equal(listing->scope, "process")))
        return r;
    const Selection selection = {.has_by = true, .by = SCOPE_PROCESS};
    SCOPED(grouping_done) Grouping grouping = grouping_begin(&selection);
    History history = {.store = listing->store,
                       .session = session,
                       .range = TIME_RANGE_ALL,
                       .asked = TIME_RANGE_ALL,
                       .reply_writer = listing->reply_writer};
    ProcessSearch search = {
        .history = &history, .grouping = &grouping, .target = listing->target, .take = send_rows, .context = sender};
    r = grouping_decide(&grouping, listing->notes, error);
    if (r == 0)
        r = processes_list(&search, error);
    history_note_damage(&history, listing->notes);
    return r;
}

static int send_view(CatalogView view, const TargetListing *listing, const SessionRecord *session, Error *error)
{
    static Lister *const listers[] = {
        [VIEW_SESSIONS] = list_session, [VIEW_EVENTS] = list_events, [VIEW_MARKS] = list_marks};
    RowSender sender = {listing->reply_writer, session};
    switch (view) {
    case VIEW_TARGETS:
        return views_send_targets(listing, session, error);
    case VIEW_PROCESSES:
        return send_processes(listing, &sender, error);
    case VIEW_TIMELINE:
        return timeline_list(listing->store, (TimelineSearch){session->id, INT64_MIN, .until_ns = INT64_MAX}, send_rows,
                             &sender, error);
    default:
        return send_session(listing->store, session, listers[view], listing->reply_writer, error);
    }
}

int views_catalog(Store *store, json_t *parameters, const ReplyWriter *reply_writer, Error *error)
{
    static const char *const names[] = {"sessions", "targets", "events", "marks", "processes", "timeline", NULL};

    const char *name = json_get_string(parameters, "view"), *wanted = json_get_string(parameters, "session");
    SCOPED(note_list_done) NoteList notes = {0};
    TargetListing listing = {.store = store,
                             .reply_writer = reply_writer,
                             .notes = &notes,
                             .scope = json_get_string(parameters, "scope"),
                             .target = json_get_string(parameters, "target")};
    int view = nearest_choose(name, names, "view", error);
    if (view < 0)
        return view;
    if (view != VIEW_TARGETS && view != VIEW_PROCESSES && (listing.scope || listing.target))
        return error_set(error, ERROR_USAGE, "'scope' and 'target' are only for the views targets and processes");

    store_sync(store, NULL); /* On a full disk, what is stored is still worth showing. */
    SCOPED(session_records_done) SessionRecords sessions = {0};
    store_list_sessions(store, &sessions);
    ARRAY_FOREACH (session, sessions) {
        if (wanted && !text_equal(session->name, wanted))
            continue;
        int r = send_view(view, &listing, session, error);
        if (r < 0)
            return r;
    }
    json_t *last = json_pack("{s[]}", "rows");
    if (notes.count > 0)
        note_put_in_reply(&notes, last);
    return views_send(reply_writer, last, /* continues */ false, error);
}
