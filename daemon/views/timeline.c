#include "views/timeline.h"

#include "lib/budget.h"

/* Beside its text, which it has as a Mark, as JSON and in the reply. */
#define BYTES_PER_ENTRY 2048

const char *const timeline_kind_names[MARK_KIND_COUNT + 1] = {[MARK_NOTE] = "mark", [MARK_OOM_KILL] = "oom_kill"};

static int give_entries(const Marks *marks, RowTaker *take, void *context, Error *error)
{
    size_t bytes = 0;
    ARRAY_FOREACH (mark, *marks)
        bytes += BYTES_PER_ENTRY + 3 * strlen(mark->text);
    SCOPED(memory_charge_done) MemoryCharge charge = {0};
    int r = memory_charge_set(&charge, bytes, error);
    if (r < 0)
        return r;
    SCOPED(json_decref) json_t *entries = json_array();
    ARRAY_FOREACH (mark, *marks)
        json_array_append_new(entries,
                              json_pack("{sI sI ss so sO*}", "time_ns", (json_int_t)mark->wall_ns, "monotonic_ns",
                                        (json_int_t)mark->monotonic_ns, "kind", timeline_kind_names[mark->kind], "text",
                                        json_text(mark->text), "details", mark->details));
    return take(context, entries, error);
}

int timeline_list(Store *store, TimelineSearch search, RowTaker *take, void *context, Error *error)
{
    search.first = search.latest > 0 ? 0 : MAX_TIMELINE_ENTRIES;
    for (;;) {
        SCOPED(marks_done) Marks marks = {0};
        int r = store_list_timeline(store, &search, &marks, error);
        if (r == 0)
            r = give_entries(&marks, take, context, error);
        if (r < 0 || search.latest > 0 || marks.count < search.first)
            return r;
        search.after_position = marks.items[marks.count - 1].position;
    }
}
