/* Writes a session that is described in JSON on standard input to a store: write_session FILE
 * tests/support/recording.py makes the description. */
#include "lib/text.h"
#include "store/store.h"

#define FRAMES_BETWEEN_SYNCS 64

static void check(int result, const Error *error)
{
    if (result < 0) {
        fprintf(stderr, "write_session: %s\n", error->message);
        exit(1);
    }
}

static TargetKind read_kind(const char *name)
{
    for (TargetKind kind = 0; kind < TARGET_KIND_COUNT; kind++)
        if (text_equal(kind_infos[kind].name, name))
            return kind;
    check(-1, &(Error){.message = "unknown kind of target"});
    abort();
}

static Target *read_target(const json_t *json, uint32_t id)
{
    Target *target = target_new(read_kind(json_get_string(json, "kind")), json_get_string(json, "name"));
    target->id = id;
    target->key = json_get_integer(json, "key");
    target->parent = json_get_integer(json, "parent");
    target->label = xstrdup(json_get_string(json, "label"));
    target->details = json_dumps(json_object_get(json, "details"), JSON_COMPACT);
    target->intermittent = json_get_bool(json, "intermittent");
    target->place = (CpuPlace){.cpu = json_get_integer(json, "cpu"),
                               .core = json_get_integer(json, "core"),
                               .socket = json_get_integer(json, "socket"),
                               .node = json_get_integer(json, "node")};
    const json_t *columns = json_object_get(json, "columns");
    for (size_t i = 0; i < json_array_size(columns); i++)
        columns_add(&target->columns, json_integer_value(json_array_get(columns, i)));
    return target;
}

static Roster *read_roster(const json_t *ids, Target *const *targets)
{
    SCOPED(free) Target **present = xcalloc(json_array_size(ids) + 1, sizeof(*present));
    for (size_t i = 0; i < json_array_size(ids); i++)
        present[i] = targets[json_integer_value(json_array_get(ids, i))];
    return roster_new(present, json_array_size(ids));
}

static Frame *read_frame(const json_t *json, Layout *layout, Roster *roster)
{
    Frame *frame = frame_new(layout, roster);
    frame->wall_ns = json_get_integer(json, "wall_ns");
    frame->monotonic_ns = json_get_integer(json, "monotonic_ns");
    frame->length_ns = json_get_integer(json, "length_ns");
    frame->phase = xstrdup(json_get_string(json, "phase"));
    frame->repeat = json_get_integer(json, "repeat");
    const json_t *samples = json_object_get(json, "samples");
    for (size_t i = 0; i < json_array_size(samples); i++) {
        int target, column, quality, coverage;
        json_int_t count, value;
        Error error;
        check(json_read(json_array_get(samples, i), &error, "[iiiiII]", &target, &column, &quality, &coverage, &count,
                        &value),
              &error);
        ARRAY_PUSH(frame->samples, (Sample){target, column, quality, coverage, count, value});
    }
    return frame;
}

/* One layout, with its targets and frames. */
static void write_stretch(Store *store, int64_t session, const json_t *json)
{
    Error error;
    SCOPED(layout_unref) Layout *layout = NULL;
    check(layout_from_json(json_object_get(json, "layout"), &layout, &error), &error);
    store_add_layout(store, session, layout);

    const json_t *described = json_object_get(json, "targets"), *frames = json_object_get(json, "frames");
    SCOPED(free) Target **targets = xcalloc(json_array_size(described) + 1, sizeof(*targets));
    for (size_t id = 0; id < json_array_size(described); id++)
        targets[id] = read_target(json_array_get(described, id), id);

    SCOPED(roster_unref) Roster *roster = NULL;
    const json_t *last_ids = NULL;
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *ids = json_object_get(json_array_get(frames, i), "roster");
        if (!json_equal(ids, EXCHANGE(last_ids, ids)))
            roster_unref(EXCHANGE(roster, read_roster(ids, targets)));
        SCOPED(frame_unref) Frame *frame = read_frame(json_array_get(frames, i), layout, roster);
        store_add_frame(store, session, frame);
        store_wait_for_room(store);
        if (i % FRAMES_BETWEEN_SYNCS == 0)
            check(store_sync(store, &error), &error);
    }
    for (size_t id = 0; id < json_array_size(described); id++)
        target_unref(targets[id]);
}

int main(int argc, char **argv)
{
    Error error = {.message = "usage: write_session FILE < JSON"};
    SCOPED(json_decref) json_t *json = json_loadf(stdin, 0, NULL);
    SCOPED(store_close) Store *store = NULL;
    check(json && argc == 2 ? store_open(argv[1], STORE_SERVICE, RETENTION_DEFAULT, &store, &error) : -1, &error);

    SCOPED(session_record_done)
    SessionRecord record = {.name = xstrdup(json_get_string(json, "name")),
                            .owner = geteuid(),
                            .standing = json_get_bool(json, "standing"),
                            .started_ns = json_get_integer(json, "started_ns"),
                            .details = json_pack("{sO*}", "spec", json_object_get(json, "spec"))};
    if (json_get_integer(json, "interval_ns") > 0)
        json_object_set(record.details, "interval_ns", json_object_get(json, "interval_ns"));
    store_save_session(store, &record);
    const json_t *stretches = json_object_get(json, "stretches"), *marks = json_object_get(json, "marks");
    for (size_t i = 0; i < json_array_size(stretches); i++)
        write_stretch(store, record.id, json_array_get(stretches, i));
    for (size_t i = 0; i < json_array_size(marks); i++) {
        const json_t *mark = json_array_get(marks, i);
        json_t *kill = json_object_get(mark, "oom_kill");
        store_add_timeline_entry(store, record.id,
                                 &(Mark){.wall_ns = json_get_integer(mark, "wall_ns"),
                                         .text = (char *)json_get_string(mark, "text"),
                                         .kind = kill ? MARK_OOM_KILL : MARK_NOTE,
                                         .details = kill});
        store_wait_for_room(store);
    }
    if (json_get_bool(json, "interrupted")) {
        check(store_settle(store, &error), &error);
        return 0;
    }
    record.state = SESSION_STOPPED;
    record.ended_ns = json_get_integer(json, "ended_ns");
    store_save_session(store, &record);
    check(store_settle(store, &error), &error);

    /* A standing session keeps only its rollups. */
    Retention retention = RETENTION_DEFAULT;
    retention.full_ns = 1;
    store_set_retention(store, retention);
    check(store_settle(store, &error), &error);
    return 0;
}
