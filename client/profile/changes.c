#include "client/profile/changes.h"

#include <math.h>

#include "client/display/json.h"
#include "client/profile/hints.h"
#include "client/profile/spot_columns.h"
#include "lib/log.h"

typedef struct {
    int64_t self, total;
    double self_percent, total_percent;
} SpotWeights;

typedef struct {
    const HotSpot *spot; /* Of either side. */
    SpotWeights before, after;
} SpotChange;

typedef struct {
    const ProfileSource *source, *baseline_source;
    RankRequest request;
    HotSpots before, after;
    int64_t weight_before;
    ARRAY(SpotChange) rows;
} SourceChanges;

static void source_changes_done(SourceChanges *changes)
{
    hot_spots_done(&changes->before);
    hot_spots_done(&changes->after);
    free(changes->rows.items);
}
DEFINE_SCOPED_VALUE(SourceChanges, source_changes_done)

static SpotWeights weights_of(const HotSpots *ranking, const char *key, double scale)
{
    const HotSpot *spot = map_get_named(&ranking->by_key, key);
    if (!spot)
        return (SpotWeights){0};
    return (SpotWeights){llround(spot->self * scale), llround(spot->total * scale),
                         ranking_percent(ranking, spot->self), ranking_percent(ranking, spot->total)};
}

static int largest_change_first(const void *left, const void *right)
{
    const SpotChange *a = left, *b = right;
    int64_t self = llabs(b->after.self - b->before.self) - llabs(a->after.self - a->before.self);
    int64_t total = llabs(b->after.total - b->before.total) - llabs(a->after.total - a->before.total);
    int64_t order = self ?: total;
    return order ? (order > 0) - (order < 0) : strcmp(a->spot->key, b->spot->key);
}

static void add_change(SourceChanges *changes, const HotSpot *spot, double scale)
{
    ARRAY_PUSH(changes->rows, (SpotChange){spot, weights_of(&changes->before, spot->key, scale),
                                           weights_of(&changes->after, spot->key, 1)});
}

static void find_changes(SourceChanges *changes, const Profile *profile, const Baseline *baseline)
{
    changes->before = ranking_make(&baseline->profile, changes->baseline_source, changes->request);
    changes->after = ranking_make(profile, changes->source, changes->request);
    changes->weight_before = llround(changes->before.weight * baseline->scale);
    ARRAY_FOREACH (spot, changes->after.spots)
        add_change(changes, *spot, baseline->scale);
    ARRAY_FOREACH (spot, changes->before.spots)
        if (!map_get_named(&changes->after.by_key, (*spot)->key))
            add_change(changes, *spot, baseline->scale);
    if (changes->rows.count > 0)
        qsort(changes->rows.items, changes->rows.count, sizeof(SpotChange), largest_change_first);
}

static void add_weights(Table *table, const ProfileSource *source, int64_t before, int64_t after)
{
    table_add_texts(table, before ? source_format_weight(source, before).text : "-",
                    after ? source_format_weight(source, after).text : "-",
                    source_format_change(source, after - before).text);
}

static void write_table(const SourceChanges *changes, const Profile *profile, const Baseline *baseline, size_t top,
                        FILE *out)
{
    const ProfileSource *source = changes->source;
    SCOPED(free) char *before = baseline_describe(baseline, changes->baseline_source), *after = source_describe(source);
    fprintf(out, "%s\nafter:  %s, %s\n", before, profile->session, after);
    fprintf(out, "in all: %s before, %s after", source_format_weight(source, changes->weight_before).text,
            source_format_weight(source, changes->after.weight).text);
    if (changes->weight_before > 0)
        fprintf(out, ", %+.1f%%", 100.0 * (changes->after.weight - changes->weight_before) / changes->weight_before);
    fputc('\n', out);

    bool only_total =
        changes->request.callers_of || changes->request.callees_of || changes->request.by >= RANK_BY_PROCESS;
    SCOPED(table_free) Table *table = spot_table_new(only_total ? 3 : 4, changes->request);
    table_add_texts(table, "BEFORE", "AFTER", "CHANGE", only_total ? NULL : "WITH CALLEES");
    spot_add_headings(table, changes->request, source_is_python(source));
    size_t shown = MIN(changes->rows.count, top ?: HOT_DEFAULT_ROWS);
    for (size_t i = 0; i < shown; i++) {
        const SpotChange *row = &changes->rows.items[i];
        if (only_total) {
            add_weights(table, source, row->before.total, row->after.total);
        } else {
            add_weights(table, source, row->before.self, row->after.self);
            table_add_texts(table, source_format_change(source, row->after.total - row->before.total).text);
        }
        spot_add_cells(table, row->spot, changes->request);
    }
    table_print(table, out);
    spot_print_left_out(changes->rows.count - shown, out);
    fflush(out);
    hints_print(profile, source);
    hints_print(&baseline->profile, changes->baseline_source);
}

static json_t *weights_to_json(SpotWeights weights)
{
    return json_pack("{s:I, s:I, s:f, s:f}", "self", (json_int_t)weights.self, "total", (json_int_t)weights.total,
                     "self_percent", weights.self_percent, "total_percent", weights.total_percent);
}

static json_t *to_json(const SourceChanges *changes, size_t top)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < MIN(changes->rows.count, top ?: SIZE_MAX); i++) {
        const SpotChange *change = &changes->rows.items[i];
        json_t *row = spot_to_json(change->spot, changes->request);
        json_object_set_new(row, "before", weights_to_json(change->before));
        json_object_set_new(row, "after", weights_to_json(change->after));
        json_object_set_new(row, "self_change", json_integer(change->after.self - change->before.self));
        json_object_set_new(row, "total_change", json_integer(change->after.total - change->before.total));
        json_array_append_new(rows, row);
    }
    return json_pack("{s:s, s:s, s:o, s:o, s:o}", "name", changes->source->name, "unit", changes->source->unit,
                     "before", source_to_json(changes->baseline_source, changes->weight_before), "after",
                     source_to_json(changes->source, changes->after.weight), "rows", rows);
}

int changes_print(const Profile *profile, const Baseline *baseline, HotView view, FILE *out, Error *error)
{
    SCOPED(json_decref) json_t *sources = json_array();
    SCOPED(strings_done) Strings unmatched = {0};
    size_t compared = 0;
    int r = error_set(error, ERROR_USAGE, "session '%s' has no samples to compare", profile->session);
    ARRAY_FOREACH (source, profile->sources) {
        SCOPED(source_changes_done) SourceChanges changes = {.source = source, .request = hot_rank_request(view)};
        changes.request.comparable = true;
        if (!source_is_chosen(source, view.events))
            continue;
        r = baseline_find_source(baseline, source, &changes.baseline_source, error);
        if (r < 0) {
            strings_add(&unmatched, source->name);
            continue;
        }
        find_changes(&changes, profile, baseline);
        if (compared > 0 && !view.json)
            fputc('\n', out);
        compared++;
        if (view.json)
            json_array_append_new(sources, to_json(&changes, view.top));
        else
            write_table(&changes, profile, baseline, view.top, out);
    }
    if (compared == 0)
        return r;
    ARRAY_FOREACH (name, unmatched)
        log_warning("%s is left out, since '%s' has no samples of it", *name, baseline->operand);
    SCOPED(json_decref)
    json_t *json = json_pack("{s:s, s:s, s:f, s:O}", "session", profile->session, "against", baseline->profile.session,
                             "scale", baseline->scale, "sources", sources);
    if (view.json)
        write_json(json, out);
    return 0;
}
