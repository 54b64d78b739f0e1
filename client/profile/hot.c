#include "client/profile/hot.h"

#include <inttypes.h>

#include "client/display/json.h"
#include "client/display/quantity.h"
#include "client/display/table.h"
#include "client/profile/abbreviate.h"
#include "client/profile/libraries.h"
#include "lib/map.h"
#include "lib/text.h"

#define DEFAULT_ROWS 20
#define WAITING_ROWS 5 /* The longest waits are shown even if they used no CPU. */

typedef struct {
    char *key;
    const ProfileFrame *frame;
    int64_t self, total; /* Weights on a CPU: in it, and in it or what it called. */
    int64_t samples, interpreter_ns, native_ns, waiting_ns, gil_ns;
    const ProfileSample *last; /* The last one added to `total`, so that recursion counts once. */
} HotSpot;

typedef struct {
    ARRAY(HotSpot *) spots;
    int64_t weight;
    bool gil_waits;
} HotSpots;

static void hot_spots_done(HotSpots *ranking)
{
    ARRAY_FOREACH (spot, ranking->spots) {
        free((*spot)->key);
        free(*spot);
    }
    free(ranking->spots.items);
}
DEFINE_SCOPED_VALUE(HotSpots, hot_spots_done)

static HotSpot *hot_spot_for(HotSpots *ranking, Map *by_key, const ProfileFrame *frame, bool lines)
{
    const char *file = lines || text_equal(frame->kind, "python") ? frame->file : NULL;
    SCOPED(free)
    char *key = xasprintf("%s\n%s\n%s\n%d", frame->function, frame->module ?: "", file ?: "", lines ? frame->line : 0);
    HotSpot *spot = map_get_named(by_key, key);
    if (spot)
        return spot;
    spot = xmemdup(&(HotSpot){.key = STEAL(key), .frame = frame}, sizeof(HotSpot));
    map_put_named(by_key, spot->key, spot);
    ARRAY_PUSH(ranking->spots, spot);
    return spot;
}

static void charge_innermost(HotSpot *spot, const ProfileSample *sample)
{
    spot->samples += sample->count;
    spot->waiting_ns += sample->category == CATEGORY_WAITING ? sample->weight : 0;
    spot->gil_ns += sample->category == CATEGORY_GIL ? sample->weight : 0;
    if (category_is_wait(sample->category))
        return;
    spot->self += sample->weight;
    spot->interpreter_ns += sample->category == CATEGORY_INTERPRETER ? sample->weight : 0;
    spot->native_ns += sample->category == CATEGORY_NATIVE ? sample->weight : 0;
}

static int descending(int64_t a, int64_t b)
{
    return (a < b) - (a > b);
}

static int hottest_first(const void *left, const void *right)
{
    const HotSpot *a = *(HotSpot *const *)left, *b = *(HotSpot *const *)right;
    int order = descending(a->self, b->self) ?: descending(a->waiting_ns, b->waiting_ns);
    return order ?: descending(a->total, b->total) ?: strcmp(a->key, b->key);
}

static HotSpots rank(const Profile *profile, size_t source, bool lines)
{
    HotSpots ranking = {0};
    SCOPED(map_done) Map by_key = {0};
    SCOPED(free) HotSpot **by_frame = xcalloc(profile->frames.count + 1, sizeof(HotSpot *));
    ARRAY_FOREACH (sample, profile->samples) {
        if (sample->source != source)
            continue;
        const ProfileStack *stack = &profile->stacks.items[sample->stack];
        int64_t busy = category_is_wait(sample->category) ? 0 : sample->weight;
        ranking.gil_waits |= sample->category == CATEGORY_GIL;
        ranking.weight += busy;
        for (size_t level = 0; level < stack->depth; level++) {
            size_t frame = stack->frames[level];
            if (!by_frame[frame])
                by_frame[frame] = hot_spot_for(&ranking, &by_key, &profile->frames.items[frame], lines);
            HotSpot *spot = by_frame[frame];
            if (spot->last != sample)
                spot->total += busy;
            spot->last = sample;
            if (level == stack->depth - 1)
                charge_innermost(spot, sample);
        }
    }
    if (ranking.spots.count > 0)
        qsort(ranking.spots.items, ranking.spots.count, sizeof(HotSpot *), hottest_first);
    return ranking;
}

static double percent(const HotSpots *ranking, int64_t weight)
{
    return ranking->weight > 0 ? 100.0 * weight / ranking->weight : 0;
}

static bool waits_long(const HotSpots *ranking, const HotSpot *spot)
{
    size_t longer = 0, longer_gil = 0;
    ARRAY_FOREACH (other, ranking->spots) {
        longer += (*other)->waiting_ns > spot->waiting_ns || spot->waiting_ns == 0;
        longer_gil += (*other)->gil_ns > spot->gil_ns || spot->gil_ns == 0;
        if (MIN(longer, longer_gil) >= WAITING_ROWS)
            return false;
    }
    return true;
}

static void add_time(Table *table, int64_t ns)
{
    table_add(table, "%s", ns ? quantity_format_ns(ns).text : "-");
}

static void add_row(Table *table, const HotSpots *ranking, const HotSpot *spot, bool python, bool lines)
{
    const ProfileFrame *frame = spot->frame;
    table_add(table, "%.1f%%", percent(ranking, spot->self));
    table_add(table, "%.1f%%", percent(ranking, spot->total));
    if (python) {
        add_time(table, spot->interpreter_ns);
        add_time(table, spot->native_ns);
        add_time(table, spot->waiting_ns);
        if (ranking->gil_waits)
            add_time(table, spot->gil_ns);
    } else {
        table_add(table, "%" PRId64, spot->samples);
    }
    SCOPED(free) char *place = lines ? frame_place(frame) : NULL;
    table_add(table, "%s", place ?: basename((python ? frame->file : frame->module) ?: "-"));
    table_add(table, "%s", frame->function);
}

static void write_table(const Profile *profile, size_t source, HotView view, FILE *out)
{
    bool python = source_is_python(&profile->sources.items[source]);
    SCOPED(hot_spots_done) HotSpots ranking = rank(profile, source, view.lines);
    if (ranking.spots.count == 0)
        return;

    SCOPED(table_free) Table *table = table_new(ranking.gil_waits ? "rrrrrrll" : python ? "rrrrrll" : "rrrll");
    table_set_abbreviator(table, function_abbreviate);
    if (python)
        table_add_texts(table, "SELF", "TOTAL", "INTERPRETER", "NATIVE", "WAITING", ranking.gil_waits ? "GIL" : NULL);
    else
        table_add_texts(table, "SELF", "TOTAL", "SAMPLES");
    table_add_texts(table, view.lines ? "LINE" : python ? "FILE" : "MODULE", "FUNCTION");
    size_t left_out = 0;
    for (size_t i = 0; i < ranking.spots.count; i++) {
        const HotSpot *spot = ranking.spots.items[i];
        if (i < (view.top ?: DEFAULT_ROWS) || (!view.top && waits_long(&ranking, spot)))
            add_row(table, &ranking, spot, python, view.lines);
        else
            left_out++;
    }
    table_print(table, out);
    if (left_out > 0)
        fprintf(out, "and %zu more: see 'pmuctl profile --top N'\n", left_out);
}

static void write_tables(const Profile *profile, HotView view, FILE *out)
{
    if (profile->sources.count == 0)
        fputs("no samples\n", out);
    for (size_t i = 0; i < profile->sources.count; i++) {
        SCOPED(free) char *description = source_describe(&profile->sources.items[i]);
        fprintf(out, "%s%s\n", i > 0 ? "\n" : "", description);
        write_table(profile, i, view, out);
    }
}

static json_t *hot_spot_to_json(const HotSpots *ranking, const HotSpot *spot, bool python, bool lines)
{
    const ProfileFrame *frame = spot->frame;
    json_t *row =
        json_pack("{s:s, s:s, s:s?, s:s?, s:I, s:I, s:I, s:f, s:f}", "function", frame->function, "kind", frame->kind,
                  "module", frame->module, "file", frame->file, "samples", (json_int_t)spot->samples, "self",
                  (json_int_t)spot->self, "total", (json_int_t)spot->total, "self_percent",
                  percent(ranking, spot->self), "total_percent", percent(ranking, spot->total));
    if (lines)
        json_object_set_new(row, "line", frame->line > 0 ? json_integer(frame->line) : json_null());
    if (python) {
        json_object_set_new(row, "interpreter_ns", json_integer(spot->interpreter_ns));
        json_object_set_new(row, "native_ns", json_integer(spot->native_ns));
        json_object_set_new(row, "waiting_ns", json_integer(spot->waiting_ns));
        json_object_set_new(row, "gil_ns", json_integer(spot->gil_ns));
    }
    return row;
}

static json_t *to_json(const Profile *profile, HotView view)
{
    json_t *sources = json_array();
    for (size_t i = 0; i < profile->sources.count; i++) {
        const ProfileSource *source = &profile->sources.items[i];
        SCOPED(hot_spots_done) HotSpots ranking = rank(profile, i, view.lines);
        json_t *rows = json_array();
        for (size_t row = 0; row < MIN(ranking.spots.count, view.top ?: SIZE_MAX); row++)
            json_array_append_new(
                rows, hot_spot_to_json(&ranking, ranking.spots.items[row], source_is_python(source), view.lines));
        json_array_append_new(
            sources, json_pack("{s:s, s:s, s:o, s:I, s:I, s:I, s:o}", "name", source->name, "unit", source->unit,
                               "frequency_hz", source->frequency_hz ? json_integer(source->frequency_hz) : json_null(),
                               "samples", (json_int_t)source->samples, "lost", (json_int_t)source->lost, "weight",
                               (json_int_t)ranking.weight, "rows", rows));
    }
    return json_pack("{s:s?, s:o}", "session", profile->session, "sources", sources);
}

int hot_print(const ProfileQuery *query, HotView view, FILE *out, Error *error)
{
    SCOPED(profile_done) Profile profile = {0};
    int r = profile_read(query, &profile, error);
    if (r < 0)
        return r;
    SCOPED(own_code_done) OwnCode own = {0};
    if (!view.libraries)
        libraries_fold(&profile, &own);
    SCOPED(json_decref) json_t *json = view.json ? to_json(&profile, view) : NULL;
    if (view.json)
        write_json(json, out);
    else
        write_tables(&profile, view, out);
    return 0;
}
