#include "client/profile/hot.h"

#include <inttypes.h>

#include "client/display/json.h"
#include "client/profile/changes.h"
#include "client/profile/hints.h"
#include "client/profile/libraries.h"
#include "client/profile/spot_columns.h"
#include "lib/text.h"

#define WAITING_ROWS 5 /* The longest waits are shown even if they used no CPU. */

static const char *neighbours_of(RankRequest request)
{
    return request.callers_of ?: request.callees_of;
}

static double percent_of_function(const HotSpots *ranking, const HotSpot *spot)
{
    return ranking->function_weight > 0 ? 100.0 * spot->total / ranking->function_weight : 0;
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

/* Of the columns of numbers. */
static Strings list_headings(const HotSpots *ranking, const ProfileSource *source, RankRequest request)
{
    Strings headings = {0};
    strings_split(&headings,
                  neighbours_of(request)          ? "TOTAL SHARE"
                  : request.by >= RANK_BY_PROCESS ? "TOTAL"
                                                  : "SELF TOTAL",
                  " ");
    if (source_is_sleep(source))
        strings_add(&headings, "ASLEEP");
    else if (!neighbours_of(request))
        strings_split(&headings, source_is_python(source) ? "INTERPRETER NATIVE WAITING" : "SAMPLES", " ");
    if (ranking->gil_waits && !neighbours_of(request))
        strings_add(&headings, "GIL");
    return headings;
}

static void add_numbers(Table *table, const HotSpots *ranking, const HotSpot *spot, const ProfileSource *source,
                        RankRequest request)
{
    if (!neighbours_of(request) && request.by < RANK_BY_PROCESS)
        table_add(table, "%.1f%%", ranking_percent(ranking, spot->self));
    table_add(table, "%.1f%%", ranking_percent(ranking, spot->total));
    if (neighbours_of(request))
        table_add(table, "%.1f%%", percent_of_function(ranking, spot));
    if (source_is_sleep(source))
        add_time(table, neighbours_of(request) ? spot->total : spot->self);
    if (source_is_sleep(source) || neighbours_of(request))
        return;
    if (!source_is_python(source)) {
        table_add(table, "%" PRId64, spot->samples);
        return;
    }
    add_time(table, spot->interpreter_ns);
    add_time(table, spot->native_ns);
    add_time(table, spot->waiting_ns);
    if (ranking->gil_waits)
        add_time(table, spot->gil_ns);
}

static void write_table(const Profile *profile, const ProfileSource *source, HotView view, FILE *out)
{
    RankRequest request = hot_rank_request(view);
    SCOPED(hot_spots_done) HotSpots ranking = ranking_make(profile, source, request);
    if (neighbours_of(request)) {
        SCOPED(free) char *name = text_printable(neighbours_of(request));
        fprintf(out, "%s has a TOTAL of %.1f%%\n", name, ranking_percent(&ranking, ranking.function_weight));
    }
    if (ranking.spots.count == 0)
        return;

    SCOPED(strings_done) Strings headings = list_headings(&ranking, source, request);
    SCOPED(table_free) Table *table = spot_table_new(headings.count, request);
    ARRAY_FOREACH (heading, headings)
        table_add_texts(table, *heading);
    spot_add_headings(table, request, source_is_python(source));
    size_t left_out = 0;
    for (size_t i = 0; i < ranking.spots.count; i++) {
        const HotSpot *spot = ranking.spots.items[i];
        if (i < (view.top ?: HOT_DEFAULT_ROWS) || (!view.top && waits_long(&ranking, spot))) {
            add_numbers(table, &ranking, spot, source, request);
            spot_add_cells(table, spot, request);
        } else {
            left_out++;
        }
    }
    table_print(table, out);
    spot_print_left_out(left_out, out);
}

static void write_tables(const Profile *profile, HotView view, FILE *out)
{
    size_t written = 0;
    bool has_sleeps = false;
    ARRAY_FOREACH (source, profile->sources) {
        if (!source_is_chosen(source, view.events)) {
            has_sleeps |= source_is_sleep(source) && source->samples > 0;
            continue;
        }
        SCOPED(free) char *description = source_describe(source);
        fprintf(out, "%s%s\n", written > 0 ? "\n" : "", description);
        written++;
        write_table(profile, source, view, out);
        fflush(out);
        hints_print(profile, source);
    }
    if (written == 0)
        fputs("no samples\n", out);
    if (has_sleeps && (!view.events || view.events->count == 0))
        fprintf(out, "for where threads slept, see 'pmuctl profile %s -e sleep'\n", profile->session);
}

static json_t *hot_spot_to_json(const HotSpots *ranking, const HotSpot *spot, bool python, RankRequest request)
{
    json_t *row = spot_to_json(spot, request);
    json_object_set_new(row, "total", json_integer(spot->total));
    json_object_set_new(row, "total_percent", json_real(ranking_percent(ranking, spot->total)));
    if (neighbours_of(request)) {
        json_object_set_new(row, "share_percent", json_real(percent_of_function(ranking, spot)));
        return row;
    }
    json_object_set_new(row, "self", json_integer(spot->self));
    json_object_set_new(row, "self_percent", json_real(ranking_percent(ranking, spot->self)));
    json_object_set_new(row, "samples", json_integer(spot->samples));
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
    RankRequest request = hot_rank_request(view);
    json_t *sources = json_array();
    ARRAY_FOREACH (source, profile->sources) {
        if (!source_is_chosen(source, view.events))
            continue;
        SCOPED(hot_spots_done) HotSpots ranking = ranking_make(profile, source, request);
        json_t *rows = json_array(), *entry = source_to_json(source, ranking.weight);
        for (size_t row = 0; row < MIN(ranking.spots.count, view.top ?: SIZE_MAX); row++)
            json_array_append_new(
                rows, hot_spot_to_json(&ranking, ranking.spots.items[row], source_is_python(source), request));
        SCOPED(strings_done) Strings hints = {0};
        hints_find(profile, source, &hints);
        json_object_set_new(entry, "hints", json_from_strings(&hints));
        json_object_set_new(entry, "rows", rows);
        json_array_append_new(sources, entry);
    }
    return json_pack("{s:s?, s:o}", "session", profile->session, "sources", sources);
}

/* Every sleep ends in the kernel's scheduler, so a row is the code that went into the kernel. A kernel thread has none.
 */
static void fold_kernel_of_sleeps(Profile *profile)
{
    ARRAY_FOREACH (sample, profile->samples) {
        ProfileStack *stack = &profile->stacks.items[sample->stack];
        size_t depth = source_is_sleep(&profile->sources.items[sample->source]) ? stack->depth : 0;
        while (depth > 0 && text_equal(profile->frames.items[stack->frames[depth - 1]].kind, "kernel"))
            depth--;
        stack->depth = depth ?: stack->depth;
    }
}

static void fold(Profile *profile, HotView view)
{
    SCOPED(own_code_done) OwnCode own = {0};
    if (view.libraries)
        return;
    if (view.rows.by != RANK_BY_MODULE)
        libraries_fold(profile, &own);
    fold_kernel_of_sleeps(profile);
}

int hot_print(const ProfileQuery *query, HotView view, FILE *out, Error *error)
{
    SCOPED(profile_done) Profile profile = {0};
    SCOPED(baseline_done) Baseline baseline = {0};
    int r = profile_read(query, &profile, error);
    if (r == 0)
        r = profile_check_events(&profile, view.events, error);
    if (r == 0 && view.against)
        r = baseline_read(query, &profile, view.against, &baseline, error);
    if (r == 0 && neighbours_of(view.rows))
        r = ranking_check_function(&profile, neighbours_of(view.rows), error);
    if (r < 0)
        return r;
    /* The function that was asked for may be a library's. */
    view.libraries |= neighbours_of(view.rows) != NULL;
    fold(&profile, view);
    fold(&baseline.profile, view);
    if (view.against)
        return changes_print(&profile, &baseline, view, out, error);
    SCOPED(json_decref) json_t *json = view.json ? to_json(&profile, view) : NULL;
    if (view.json)
        write_json(json, out);
    else
        write_tables(&profile, view, out);
    return 0;
}
