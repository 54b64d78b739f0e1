#include "client/overview/rows.h"

#include "client/display/column_facts.h"
#include "client/overview/columns.h"
#include "client/top/outline.h"
#include "client/top/own_use.h"
#include "lib/ancestor.h"

/* One idle row takes no more room than a line about it. */
#define MIN_FOLDED_ROWS 2

typedef struct {
    const TrackRow *row;
    size_t place; /* In the outline. */
    bool own, parent, idle, alarming, shown;
    TrackCell use; /* Over the whole step, so that a brief cgroup does not outrank one that was busy throughout. */
} OverviewCandidate;

typedef ARRAY(OverviewCandidate) OverviewCandidates;

static const Step *last_step(const Track *track)
{
    assert(track->steps.count > 0);
    return &track->steps.items[track->steps.count - 1];
}

static TrackCell read_cell(const Track *track, const Measure *measure, const TrackRow *row, bool own)
{
    Measure source = own ? own_use_measure(track, measure) : *measure;
    return measure_read(&source, last_step(track), row);
}

static char *name_of(const Subject *subject, const char *suffix)
{
    const TaskNameParts *task = &subject->task;
    if (task->pid)
        return xasprintf("%s %d", task->command, task->pid);
    return xasprintf("%s%s", task->command ?: subject->label ?: subject->name, suffix);
}

static void add_row(OverviewStep *step, const Track *track, const TrackRow *row, bool own, const char *suffix)
{
    TrackCell *cells = xcalloc(track->series.count + 1, sizeof(TrackCell));
    for (size_t i = 0; i < track->series.count; i++) {
        Measure measure = measure_for(track, i);
        cells[i] = read_cell(track, &measure, row, own);
    }
    ARRAY_PUSH(step->rows, (OverviewRow){name_of(row->subject, suffix), xstrdup(row->subject->task.cgroup_caption),
                                         row->length_ns, .is_own = own, .cells = cells});
}

OverviewStep overview_step_in_order(const Track *track, const Subjects *subjects)
{
    const Step *source = last_step(track);
    OverviewStep step = {.time_ns = source->time_ns, .length_ns = source->length_ns};
    ARRAY_FOREACH (subject, *subjects)
        add_row(&step, track, step_find_row(source, *subject), /* own */ false, "");
    return step;
}

/* It has counts, and each is an exact 0. */
static bool is_idle(const Track *track, const TrackRow *row)
{
    bool counted = false;
    ARRAY_FOREACH (series, track->series) {
        TrackCell cell = step_cell(last_step(track), row, series - track->series.items);
        if (series->metric || series->gauge || !cell.present || cell.quality == QUALITY_UNSUPPORTED)
            continue;
        if (cell.quality != QUALITY_EXACT || cell.number != 0)
            return false;
        counted = true;
    }
    return counted;
}

static bool is_alarming(const Track *track, const Measures *measures, const TrackRow *row)
{
    ARRAY_FOREACH (measure, *measures) {
        TrackCell cell = measure_read(measure, last_step(track), row);
        if (measure_style(measure, cell) == STYLE_ALARM ||
            (cell.number > 0 && column_is(measure->name, TRAIT_OOM_KILLS)))
            return true;
    }
    return false;
}

static int compare_candidates(const void *left, const void *right)
{
    const OverviewCandidate *a = left, *b = right;
    if (a->idle != b->idle)
        return a->idle - b->idle;
    if (a->parent != b->parent)
        return a->parent - b->parent;
    if (a->use.number != b->use.number)
        return a->use.number > b->use.number ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

/* Sets the value of each cgroup that has children among the rows. */
static void find_parents(const Step *step, Map *parents)
{
    SCOPED(map_done) Map by_path = {0};
    ARRAY_FOREACH (row, step->rows)
        map_put_named(&by_path, row->subject->name, row->subject);
    ARRAY_FOREACH (row, step->rows) {
        Subject *parent = ancestor_find(&by_path, row->subject->name);
        if (parent)
            map_put_named(parents, parent->name, parent);
    }
}

/* As in top's list, a parent that its children and its own use add up to is left out. */
static OverviewCandidates list_candidates(const Track *track, const Measures *measures)
{
    const Step *step = last_step(track);
    const Measure *sort = measures->items;
    Arrangement flat = {sort, .filter = "", .folded = &(Strings){0}, .opened = &(Opened){0}};
    SCOPED(outline_done) Outline outline = outline_make(track, step, &flat);
    SCOPED(map_done) Map parents = {0};
    if (track->scope == SCOPE_CGROUP)
        find_parents(step, &parents);
    OverviewCandidates candidates = {0};
    ARRAY_FOREACH (entry, outline) {
        TrackCell use = sort ? read_cell(track, sort, entry->row, entry->own) : (TrackCell){0};
        use.number *= step->length_ns > 0 ? (double)entry->row->length_ns / step->length_ns : 1;
        if (entry->own && use.quality == QUALITY_EXACT && use.number == 0)
            continue;
        ARRAY_PUSH(candidates, (OverviewCandidate){
                                   entry->row, candidates.count, .own = entry->own,
                                   .parent = !entry->own && map_get_named(&parents, entry->row->subject->name),
                                   .idle = is_idle(track, entry->row),
                                   .alarming = !entry->own && is_alarming(track, measures, entry->row), .use = use});
    }
    if (candidates.count > 0)
        qsort(candidates.items, candidates.count, sizeof(OverviewCandidate), compare_candidates);
    return candidates;
}

/* A cgroup that is held up may use little CPU for that very reason, so half of the rows go to those first. */
static void choose_shown(OverviewCandidates *candidates, bool folds_idle, size_t max_rows)
{
    size_t count = 0;
    ARRAY_FOREACH (candidate, *candidates) {
        candidate->shown = candidate->alarming && count < max_rows / 2;
        count += candidate->shown;
    }
    ARRAY_FOREACH (candidate, *candidates) {
        if (candidate->shown || count == max_rows || (candidate->idle && folds_idle))
            continue;
        candidate->shown = true;
        count++;
    }
}

/* `first` is the column that the rows are in order of, and may be NULL. */
static char *describe_rest(const OverviewCandidates *candidates, const Measure *first, size_t idle, const char *targets)
{
    size_t more = 0;
    bool adds_up = first && own_use_fits(first) && first->per_second == 0;
    TrackCell total = {.present = true};
    ARRAY_FOREACH (candidate, *candidates) {
        if (candidate->shown || candidate->idle)
            continue;
        more++;
        total.number += candidate->use.number;
        adds_up &= !candidate->parent && candidate->use.present && candidate->use.quality == QUALITY_EXACT;
    }
    if (more == 0)
        return idle > 0 ? xasprintf("%zu idle %s", idle, targets) : NULL;
    SCOPED(free) char *use = adds_up ? xasprintf(", with %s CPUs in all", measure_text(first, total).text) : NULL;
    SCOPED(free) char *idle_ones = idle > 0 ? xasprintf(", and %zu idle %s", idle, targets) : NULL;
    return xasprintf("%zu more%s%s%s%s", more, idle > 0 ? "" : " ", idle > 0 ? "" : targets, use ?: "",
                     idle_ones ?: "");
}

OverviewStep overview_step_of_busiest(const Track *track, size_t max_rows)
{
    const Step *source = last_step(track);
    OverviewStep step = {.time_ns = source->time_ns, .length_ns = source->length_ns};
    size_t idle = 0;
    ARRAY_FOREACH (row, source->rows) {
        bool is_root = track->scope == SCOPE_CGROUP && path_is_root(row->subject->name);
        /* Where own use was not recorded, the root's CPU time includes idle time. */
        if (is_root && source->rows.count > 1 && own_use_cpus(track, source, row).present) {
            add_row(&step, track, row, /* own */ false, " (all)");
            step.rows.items->is_total = true;
        }
        idle += !is_root && is_idle(track, row);
    }
    SCOPED(overview_columns_done) OverviewColumns columns = overview_columns_choose(track, /* sort */ NULL);
    OverviewCandidates candidates = list_candidates(track, &columns.measures);
    choose_shown(&candidates, idle >= MIN_FOLDED_ROWS, max_rows);
    ARRAY_FOREACH (candidate, candidates) {
        if (!candidate->shown)
            continue;
        add_row(&step, track, candidate->row, candidate->own, candidate->own ? " (own)" : "");
        idle -= candidate->idle && idle > 0;
    }
    step.rest = describe_rest(&candidates, columns.measures.items, idle, scope_infos[track->scope].targets);
    free(candidates.items);
    return step;
}

void overview_step_done(OverviewStep *step)
{
    ARRAY_FOREACH (row, step->rows) {
        free(row->name);
        free(row->cgroup);
        free(row->cells);
    }
    free(step->rows.items);
    free(step->rest);
}
