/* Gives made-up frames to the totals of /metrics, on a made-up clock: replay_scrapes SESSION MAX_SERIES whole|partial
 * Each line of input is a frame or a scrape, in JSON, as tests/support/replay.py writes it. Each page ends in a NUL. */
#include "api/prometheus/totals.h"
#include "lib/text.h"
#include "tests/tools/made_time.h"

typedef struct {
    SessionRecord record;
    Layout *layout;
    Totals *totals;
    Scrapers scrapers;
    Map targets; /* By id. */
} Replay;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "replay_scrapes: bad %s\n", what);
        exit(1);
    }
}

static Layout *make_layout(bool partial)
{
    static const char *const events[] = {"cycles",           "instructions", "cpu-clock",   "task-clock",
                                         "context-switches", "page-faults",  "major-faults"};
    Layout *layout = layout_new();
    for (size_t i = 0; i < LENGTH_OF(events); i++) {
        bool is_hardware = i < 2;
        ARRAY_PUSH(layout->columns, (Column){.name = xstrdup(events[i]),
                                             .unit = xstrdup(strstr(events[i], "-clock") ? "ns" : ""),
                                             .scale = 1,
                                             .kind = is_hardware ? COLUMN_CORE : COLUMN_SOFTWARE,
                                             .budgeted = is_hardware && partial});
    }
    for (size_t i = 0; i < VALUE_COUNT; i++)
        ARRAY_PUSH(layout->columns, column_for_value(&value_infos[i]));
    return layout;
}

/* As in the daemon, a target stays the same object until its label changes. */
static Target *read_target(Replay *replay, const json_t *json)
{
    uint32_t id = json_get_integer(json, "id");
    Target *known = map_get(&replay->targets, id);
    if (known && text_equal(known->label, json_get_string(json, "label")))
        return known;
    target_unref(known);

    TargetKind kind = 0;
    while (kind < TARGET_KIND_COUNT && !text_equal(kind_infos[kind].name, json_get_string(json, "kind")))
        kind++;
    require(kind < TARGET_KIND_COUNT, "kind");
    Target *target = target_new(kind, json_get_string(json, "name"));
    target->id = id;
    target->label = xstrdup(json_get_string(json, "label"));
    require(json_to_strings(json_object_get(json, "aliases"), "aliases", &target->aliases, NULL) >= 0, "aliases");
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(json, "values"), name, value) {
        int column = layout_find_column(replay->layout, name);
        require(column >= 0 && (column_kinds(&replay->layout->columns.items[column]) & KIND_BIT(kind)), name);
        columns_add(&target->columns, column);
    }
    map_put(&replay->targets, id, target);
    return target;
}

static void add_frame(Replay *replay, const json_t *json)
{
    const json_t *described = json_object_get(json, "targets");
    size_t count = json_array_size(described);
    SCOPED(free) Target **targets = xcalloc(count + 1, sizeof(*targets));
    for (size_t i = 0; i < count; i++)
        targets[i] = read_target(replay, json_array_get(described, i));
    SCOPED(roster_unref) Roster *roster = roster_new(targets, count);
    SCOPED(frame_unref) Frame *frame = frame_new(replay->layout, roster);
    frame->monotonic_ns = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < count; i++) {
        const char *name;
        json_t *value;
        json_object_foreach (json_object_get(json_array_get(described, i), "values"), name, value) {
            int column = layout_find_column(replay->layout, name);
            bool is_hardware = replay->layout->columns.items[column].kind == COLUMN_CORE;
            ARRAY_PUSH(frame->samples,
                       (Sample){.target = targets[i]->id,
                                .column = column,
                                .quality = json_is_null(value) ? QUALITY_UNKNOWN : QUALITY_EXACT,
                                .coverage = is_hardware ? json_get_integer(json, "coverage") : COVERAGE_FULL,
                                .value = json_integer_value(value)});
        }
    }
    FrameObserver observer = totals_observer(replay->totals);
    observer.on_frame(observer.context, &replay->record, frame, json_get_integer(json, "late_ticks"));
}

static void scrape(Replay *replay, const json_t *json)
{
    static const char connections[256];
    const void *connection = &connections[(uint8_t)json_get_integer(json, "connection")];
    PageReader reader =
        scrapers_identify(&replay->scrapers, connection, json_get_string(json, "origin"), clock_ns(CLOCK_MONOTONIC));
    SCOPED(buffer_done) Buffer page = {0};
    totals_write(replay->totals, reader, &page);
    buffer_add_char(&page, '\0');
    fwrite(page.items, 1, page.count, stdout);
    fflush(stdout);
    if (json_get_bool(json, "close"))
        scrapers_disconnect(&replay->scrapers, connection);
}

int main(int argc, char **argv)
{
    require(argc == 4, "arguments");
    Replay replay = {.record = {.name = argv[1], .standing = true},
                     .layout = make_layout(text_equal(argv[3], "partial")),
                     .totals = totals_new(strtoul(argv[2], NULL, 10), /* with_commands */ true)};
    SCOPED(free) char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        SCOPED(json_decref) json_t *json = json_loads(line, 0, NULL);
        require(json, "JSON");
        time_set(0, (1 + json_get_integer(json, "seconds")) * NS_PER_S);
        if (json_object_get(json, "targets"))
            add_frame(&replay, json);
        else
            scrape(&replay, json);
    }

    FrameObserver observer = totals_observer(replay.totals);
    observer.on_halt(observer.context, &replay.record);
    totals_free(replay.totals);
    MAP_FOREACH (entry, &replay.targets)
        target_unref(entry->value);
    map_done(&replay.targets);
    scrapers_done(&replay.scrapers);
    layout_unref(replay.layout);
    return 0;
}
