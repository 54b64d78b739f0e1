/* Steps of one row each are the lines of one table. Otherwise each step is a table of its own, under its time. */
#include "client/overview/overview.h"

#include <math.h>

#include "client/display/captions.h"
#include "client/display/column_facts.h"
#include "client/display/local_time.h"
#include "client/display/terminal.h"
#include "client/output.h"
#include "client/overview/columns.h"
#include "client/overview/rows.h"
#include "client/select.h"
#include "lib/text.h"

#define GAP 2
/* Room for most values, so that a live table seldom has to widen. */
#define LIVE_WIDTH 6
#define LINES_PER_PAGE 10000
#define MIN_BUSY_ROWS 8
#define MAX_BUSY_ROWS 25
#define LINES_BESIDE_ROWS 12
#define MIN_NAME_WIDTH 16

struct Overview {
    bool live;
    bool keeps_rows; /* The user named or ranked them. */
    char *sort;      /* As overview_columns_choose() takes it. */
    Track track;
    Track shown; /* It borrows the track's series, but says what they had in the rows that were shown. */
    bool mixed_scopes;
    Subjects pending; /* Of the track's last step, while more of its rows may come. */
    ARRAY(OverviewStep) steps;
    size_t lines_held;

    bool has_tables; /* A step has had several rows. */
    TimeColumn times;
    int64_t previous_length_ns;
    bool printed;
    char *last_heading;
    size_t lines_since_heading;
    unsigned qualities_shown, qualities_explained;
};

bool overview_is_wanted(const Invocation *invocation)
{
    const json_t *options = invocation->options;
    Scope by = scope_from_name(json_get_string(options, "by"));
    return terminal_has_reader() && !select_names_series(options) && !json_get_bool(options, "full") &&
           !json_get_bool(options, "summary") && (by == SCOPE_COUNT || scope_infos[by].role != DIVIDES_TIME);
}

Overview *overview_new(const json_t *select, bool live)
{
    Overview *overview = xcalloc(1, sizeof(*overview));
    bool ranked = select_ranks(select);
    overview->live = live;
    overview->keeps_rows = ranked || select_names_each_row(select);
    overview->sort = ranked ? xstrdup(json_get_string(select, "sort") ?: "") : NULL;
    return overview;
}

static void drop_steps(Overview *overview)
{
    ARRAY_FOREACH (step, overview->steps)
        overview_step_done(step);
    overview->steps.count = 0;
    overview->lines_held = 0;
}

void overview_free(Overview *overview)
{
    if (!overview)
        return;
    drop_steps(overview);
    track_done(&overview->track);
    free(overview->shown.series.items);
    free(overview->steps.items);
    free(overview->pending.items);
    free(overview->last_heading);
    free(overview->sort);
    free(overview);
}

/* A column that only the machine's row or a row that is left out has would be empty on the screen. */
static void note_columns(Overview *overview, const OverviewStep *step)
{
    const Track *track = &overview->track;
    Track *shown = &overview->shown;
    shown->scope = track->scope;
    bool has_parts = false;
    ARRAY_FOREACH (row, step->rows)
        has_parts |= !row->is_total && !row->is_own;
    for (size_t i = 0; i < track->series.count; i++) {
        if (i == shown->series.count) {
            TrackSeries *added = ARRAY_PUSH(shown->series, track->series.items[i]);
            added->supported = false;
            added->peak = 0;
        }
        TrackSeries *series = &shown->series.items[i];
        double factor = measure_for(track, i).per_second ?: 1;
        ARRAY_FOREACH (row, step->rows) {
            if (row->is_total && has_parts)
                continue;
            series->supported |= row->cells[i].present && row->cells[i].quality != QUALITY_UNSUPPORTED;
            series->peak = fmax(series->peak, fabsf(row->cells[i].number) / factor);
        }
    }
}

static void end_step(Overview *overview)
{
    if (overview->pending.count == 0)
        return;
    Track *track = &overview->track;
    size_t lines = terminal_size(stdout).lines;
    size_t max_rows = MIN(MAX(lines, LINES_BESIDE_ROWS + MIN_BUSY_ROWS) - LINES_BESIDE_ROWS, MAX_BUSY_ROWS);
    bool in_order =
        overview->keeps_rows || overview->pending.count == 1 || scope_infos[track->scope].role != LISTS_TARGETS;
    OverviewStep step =
        in_order ? overview_step_in_order(track, &overview->pending) : overview_step_of_busiest(track, max_rows);
    ARRAY_PUSH(overview->steps, step);
    note_columns(overview, &step);
    overview->lines_held += step.rows.count + 1;
    overview->has_tables |= overview->pending.count > 1;
    /* Times get milliseconds after two short steps in a row, since a first or last one may just be cut short. */
    int64_t before_ns = overview->previous_length_ns ?: overview->live ? step.length_ns : NS_PER_S;
    overview->times.milliseconds |= MAX(step.length_ns, before_ns) < 900 * NS_PER_MS;
    overview->previous_length_ns = step.length_ns;
    overview->pending.count = 0;
    track_trim(track);
}

/* A column of text: its heading, its unit, and then a cell for each row of the steps that are printed together. */
typedef struct {
    Strings cells;
    size_t width;
    bool left;
    unsigned qualities;
} TextColumn;

typedef ARRAY(TextColumn) TextColumns;

enum {
    LINE_HEADING,
    LINE_UNIT,
    LINE_FIRST_ROW,
};

static void text_columns_done(TextColumns *columns)
{
    ARRAY_FOREACH (column, *columns)
        strings_done(&column->cells);
    free(columns->items);
}

DEFINE_SCOPED_VALUE(TextColumns, text_columns_done)

static void add_cell(TextColumn *column, const char *text)
{
    char *cell = *ARRAY_PUSH(column->cells, text_printable(text));
    column->width = MAX(column->width, terminal_width(cell));
}

static TextColumn *add_column(TextColumns *columns, const char *heading, const char *unit, bool left)
{
    TextColumn *column = ARRAY_PUSH(*columns, (TextColumn){.left = left});
    add_cell(column, heading);
    add_cell(column, unit);
    return column;
}

/* The end of a path says most, so it loses whole names from its start first. */
static void add_name(TextColumn *column, const char *name, size_t room)
{
    SCOPED(free) char *printable = text_printable(name);
    const char *rest = printable;
    while (*rest && terminal_width(rest) + (rest > printable ? strlen(ELLIPSIS) : 0) > room && strchr(rest + 1, '/'))
        rest = strchr(rest + 1, '/');
    SCOPED(free) char *cut = xasprintf("%s%s", rest > printable ? ELLIPSIS : "", rest);
    SCOPED(free) char *shortened = terminal_shorten(cut, room);
    add_cell(column, shortened);
}

typedef struct {
    const OverviewStep *items;
    size_t count;
} OverviewSpan;

static bool lengths_differ(OverviewSpan span)
{
    int64_t shortest_ns = INT64_MAX, longest_ns = 0;
    ARRAY_FOREACH (step, span)
        ARRAY_FOREACH (row, step->rows) {
            shortest_ns = MIN(shortest_ns, row->length_ns);
            longest_ns = MAX(longest_ns, MAX(row->length_ns, step->length_ns));
        }
    return shortest_ns < longest_ns - longest_ns / 10;
}

/* The columns that say what each row is. */
static void add_keys(Overview *overview, OverviewSpan span, TextColumns *columns)
{
    Scope scope = overview->track.scope;
    size_t room = MAX(terminal_size(stdout).columns / 3, MIN_NAME_WIDTH);
    if (!overview->has_tables) {
        TextColumn *times = add_column(columns, "TIME", "", /* left */ true);
        ARRAY_FOREACH (step, span)
            add_cell(times, time_column_next(&overview->times, step->time_ns).text);
    }
    if (scope != SCOPE_SYSTEM) {
        SCOPED(free) char *caption = overview->mixed_scopes ? xstrdup("TARGET") : caption_scope(scope);
        TextColumn *names = add_column(columns, caption, "", /* left */ true);
        ARRAY_FOREACH (step, span)
            ARRAY_FOREACH (row, step->rows)
                add_name(names, row->name, room);
    }
    if (scope_is_in_cgroup(scope)) {
        TextColumn *cgroups = add_column(columns, "CGROUP", "", /* left */ true);
        ARRAY_FOREACH (step, span)
            ARRAY_FOREACH (row, step->rows)
                add_name(cgroups, row->cgroup ?: "", room * 2 / 3);
    }
    if (lengths_differ(span)) {
        TextColumn *lengths = add_column(columns, "OVER", "", /* left */ false);
        ARRAY_FOREACH (step, span)
            ARRAY_FOREACH (row, step->rows)
                add_cell(lengths, quantity_format_ns(row->length_ns).text);
    }
}

static void add_values(const Overview *overview, OverviewSpan span, const Measure *measure, TextColumns *columns)
{
    /* A short heading implies its unit, and that of a count ends with /s. */
    bool needs_unit = !column_facts_of(measure->name)->heading && !text_equal(measure->unit, "/s");
    TextColumn *column = add_column(columns, measure->heading, needs_unit ? measure->unit : "", /* left */ false);
    column->width = MAX(column->width, overview->live ? LIVE_WIDTH : 0);
    ARRAY_FOREACH (step, span)
        ARRAY_FOREACH (row, step->rows) {
            TrackCell cell = row->cells[measure->series];
            add_cell(column, measure_text(measure, cell).text);
            column->qualities |= (unsigned)cell.present << cell.quality;
        }
}

/* `line` counts from LINE_HEADING. The result is empty, or ends with a newline. */
static char *format_line(const TextColumns *keys, const TextColumns *values, size_t line)
{
    Buffer text = {0};
    for (size_t i = 0; i < keys->count + values->count; i++) {
        const TextColumn *column = i < keys->count ? &keys->items[i] : &values->items[i - keys->count];
        const char *cell = column->cells.items[line];
        int padding = column->width - terminal_width(cell);
        SCOPED(free)
        char *field = xasprintf("%*s%s%*s", (i > 0 ? GAP : 0) + (column->left ? 0 : padding), "", cell,
                                column->left ? padding : 0, "");
        buffer_add(&text, field);
    }
    while (text.count > 0 && text.items[text.count - 1] == ' ')
        text.count--;
    buffer_add(&text, text.count > 0 ? "\n" : "");
    buffer_add_char(&text, '\0');
    return text.items;
}

static void print_heading(Overview *overview, const TextColumns *keys, const TextColumns *values)
{
    SCOPED(free) char *names = format_line(keys, values, LINE_HEADING), *units = format_line(keys, values, LINE_UNIT);
    SCOPED(free) char *heading = xasprintf("%s%s", names, units);
    bool scrolled_away = overview->lines_since_heading + LINE_FIRST_ROW + 2 > terminal_size(stdout).lines;
    bool continues = overview->live && !overview->has_tables;
    if (continues && !scrolled_away && text_equal(heading, overview->last_heading))
        return;
    printf("%s%s", continues && overview->printed ? "\n" : "", heading);
    heading = EXCHANGE(overview->last_heading, heading);
    overview->lines_since_heading = 0;
}

/* Prints as many of the measures as fit, but at least one, and returns their number. */
static size_t print_fitting(Overview *overview, OverviewSpan span, const TextColumns *keys, const Measure *measures,
                            size_t count)
{
    size_t used = 0, room = terminal_size(stdout).columns + GAP;
    ARRAY_FOREACH (key, *keys)
        used += key->width + GAP;
    SCOPED(text_columns_done) TextColumns values = {0};
    for (size_t i = 0; i < count; i++) {
        add_values(overview, span, &measures[i], &values);
        used += values.items[i].width + GAP;
        if (used > room && i > 0) {
            strings_done(&values.items[i].cells);
            values.count--;
            break;
        }
        overview->qualities_shown |= values.items[i].qualities;
    }
    print_heading(overview, keys, &values);
    for (size_t line = LINE_FIRST_ROW; line < keys->items->cells.count; line++) {
        SCOPED(free) char *text = format_line(keys, &values, line);
        fputs(text, stdout);
        overview->lines_since_heading++;
    }
    return values.count;
}

static void print_table(Overview *overview, OverviewSpan span, const OverviewColumns *columns)
{
    if (overview->printed && (overview->has_tables || !overview->live))
        putchar('\n');
    if (overview->has_tables)
        printf("%s up to %s\n", quantity_format_ns(span.items->length_ns).text,
               time_column_next(&overview->times, span.items->time_ns).text);
    SCOPED(text_columns_done) TextColumns keys = {0};
    add_keys(overview, span, &keys);
    const Measures *measures = &columns->measures;
    size_t done = 0, required = overview->live ? 0 : columns->required;
    if (span.items->rows.count > 0)
        done = print_fitting(overview, span, &keys, measures->items, measures->count);
    while (done > 0 && done < required) {
        putchar('\n');
        done += print_fitting(overview, span, &keys, measures->items + done, measures->count - done);
    }
    if (span.items->rest)
        terminal_print_paragraph(0, span.items->rest);
    overview->printed = true;
}

static void print_steps(Overview *overview)
{
    if (overview->steps.count == 0)
        return;
    time_column_include(&overview->times, overview->steps.items[0].time_ns);
    time_column_include(&overview->times, overview->steps.items[overview->steps.count - 1].time_ns);
    SCOPED(overview_columns_done) OverviewColumns columns = overview_columns_choose(&overview->shown, overview->sort);
    size_t together = overview->has_tables ? 1 : overview->steps.count;
    for (size_t i = 0; i < overview->steps.count; i += together)
        print_table(overview, (OverviewSpan){overview->steps.items + i, together}, &columns);
    drop_steps(overview);
}

bool overview_finish(Overview *overview)
{
    end_step(overview);
    print_steps(overview);
    print_legend(overview->qualities_shown & ~overview->qualities_explained);
    overview->qualities_explained = overview->qualities_shown;
    return overview->printed;
}

/* The records are of one step. */
static void add_records(Overview *overview, const RecordBatch *batch)
{
    Track *track = &overview->track;
    int64_t time_ns = batch->records->time_ns;
    if (overview->pending.count > 0 && track->steps.items[track->steps.count - 1].time_ns != time_ns)
        end_step(overview);
    /* After the clock was set back, the new step must still be the last. */
    if (overview->pending.count == 0)
        track_drop_after(track, time_ns - 1);
    track_add(track, batch, &(Track){0});
    for (size_t i = 0; i < batch->record_count; i++) {
        ARRAY_PUSH(overview->pending, map_get_named(&track->subjects, batch->records[i].target));
        overview->mixed_scopes |= batch->records[i].scope != track->scope;
    }
}

int overview_add(void *context, const RecordBatch *batch, Error *error)
{
    Overview *overview = context;
    RecordBatch part = *batch;
    for (size_t first = 0, end = 0; first < batch->record_count; first = end) {
        while (end < batch->record_count && batch->records[end].time_ns == batch->records[first].time_ns)
            end++;
        part.records = batch->records + first;
        part.record_count = end - first;
        add_records(overview, &part);
    }
    if (overview->live)
        overview_finish(overview);
    else if (overview->lines_held >= LINES_PER_PAGE)
        print_steps(overview);
    return output_finish(&(Output){.stream = stdout}, error);
}

void overview_print_hint(const char *before)
{
    SCOPED(free)
    char *hint = xasprintf("%s%sThis is an overview: --full shows everything, and --by, -e and -M choose.",
                           before ?: "", before ? " " : "");
    terminal_print_paragraph(0, hint);
}
