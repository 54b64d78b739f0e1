/* What surrounds every view: the time, the machine's load, the tabs and the keys. */
#include "client/top/draw.h"

#include "client/display/column_facts.h"
#include "client/display/local_time.h"
#include "client/top/charts.h"
#include "client/top/tabs.h"
#include "lib/duration.h"

#define MIN_COLUMNS 40
#define MIN_LINES 10
/* Below this height the vitals would leave too few rows. */
#define MIN_LINES_WITH_VITALS 14

static const char *state_word(const Top *top)
{
    const Fetcher *fetcher = top->fetcher;
    if (top->focus.at_ns != AT_LATEST)
        return "HISTORY";
    if (!fetcher->following)
        return "ENDED";
    bool silent = clock_ns(CLOCK_MONOTONIC) - fetcher->received_ns > 2 * top->focus.step_ns + 2 * NS_PER_S;
    return silent ? "WAITING" : "LIVE";
}

static void draw_time(Pen *pen, const Top *top, const Moment *moment)
{
    const Step *step = moment->step;
    int64_t step_ns = top->focus.step_ns, time_ns = MIN(step ? step->time_ns : top->focus.at_ns, top->fetcher->last_ns);
    if (time_ns == 0)
        return;
    TimeColumn times = {.dates = true, .milliseconds = step_ns < NS_PER_S};
    /* Every step is rounded the way that the track's first one is. */
    if (step)
        time_column_next(&times, moment->track->steps.items->time_ns);
    pen_print(pen, STYLE_STRONG, " %s", time_column_next(&times, time_ns).text);
    pen_print(pen, STYLE_PLAIN, "  step %s", duration_format(step_ns).text);
    if (step && llabs(step->length_ns - step_ns) > step_ns / 10)
        pen_print(pen, STYLE_PLAIN, " (%s measured)", quantity_format_ns(step->length_ns).text);
}

static void draw_title(const Top *top, const Moment *moment)
{
    Pen pen = pen_at(0);
    const char *state = state_word(top), *session = top->origin->session;
    pen_print(&pen, strcmp(state, "LIVE") == 0 ? STYLE_LIVE : STYLE_PAST, " %s ", state);
    draw_time(&pen, top, moment);
    SCOPED(free) char *origin = session ? xasprintf("session %s", session) : xstrdup("not stored");
    pen.end--;
    pen.x = MAX(pen.x + 2, pen.end - pen_width(origin));
    pen_put_name(&pen, STYLE_PLAIN, origin);
}

static void draw_load(const Top *top)
{
    Moment moment = fetcher_moment(top->fetcher, (Focus){VIEW_MACHINE, top->focus.step_ns, top->focus.at_ns});
    if (!moment.step)
        return;
    SCOPED(measures_done) Measures measures = measures_list(moment.track);
    const TrackRow *row = moment.step->rows.items;
    Pen pen = pen_at(1);
    for (const SummaryColumn *column = summary_columns; column->name; column++) {
        const Measure *measure = measures_find(&measures, column->name);
        if (!measure)
            continue;
        TrackCell cell = measure_read(measure, moment.step, row);
        pen_print(&pen, STYLE_FAINT, "%s ", column->label);
        Pen value = pen_take(&pen, column_is(column->name, TRAIT_PRESSURE) ? 8 : 7);
        pen_put(&value, measure_style(measure, cell), measure_text(measure, cell).text);
        if (column_is(column->name, TRAIT_UTILIZATION)) {
            chart_sparkline(pen_take(&pen, MIN(COLS - 70, 60)), (Trend){&moment, row->subject, measure}, 100);
            pen_take(&pen, 1);
        }
    }
}

/* The last mark within the step. */
static const char *find_mark(const Top *top, const Step *step)
{
    for (size_t i = json_array_size(top->origin->marks); step && i-- > 0;) {
        const json_t *mark = json_array_get(top->origin->marks, i);
        int64_t before_ns = step->time_ns - json_get_integer(mark, "time_ns");
        if (before_ns >= 0 && before_ns < MAX(step->length_ns, top->focus.step_ns))
            return json_get_string(mark, "text");
    }
    return NULL;
}

static void draw_hint(Pen *pen, const char *keys, const char *action)
{
    if (pen->x + pen_width(keys) + pen_width(action) + 2 > pen->end)
        return;
    pen_print(pen, STYLE_KEY, " %s", keys);
    pen_print(pen, STYLE_PLAIN, " %s ", action);
}

static void draw_hints(Pen *pen, Top *top, const OutlineEntry *selected)
{
    size_t notes = top->notes->sentences.count;
    draw_hint(pen, "?", "help");
    draw_hint(pen, "q", "quit");
    draw_hint(pen, glyph("←→", "Left/Right"), "time");
    if (top->focus.at_ns != AT_LATEST && top->fetcher->following)
        draw_hint(pen, "l", "live");
    bool folds = top_can_fold(top, selected), has_commands = top->origin->has_view[VIEW_COMMANDS];
    if (top->focus.view == VIEW_CGROUPS && has_commands && selected)
        draw_hint(pen, folds ? "c" : "Enter", "commands");
    if (top->focus.view == VIEW_COMMANDS && selected)
        draw_hint(pen, "Enter", "processes");
    if (top->opened.cgroup || top->opened.command)
        draw_hint(pen, "Esc", "back");
    if (top->focus.view == VIEW_CGROUPS && top->origin->session && selected)
        draw_hint(pen, "w", "waits");
    if (top->focus.view != VIEW_MACHINE)
        draw_hint(pen, "<>", "sort");
    draw_hint(pen, "/", "filter");
    if (notes > 0)
        draw_hint(pen, "n", notes == 1 ? "note" : "notes");
    if (top->origin->session)
        draw_hint(pen, "+-", "step");
    if (top->focus.view == VIEW_CGROUPS)
        draw_hint(pen, "t", top->flat ? "tree" : "list");
    if (folds)
        draw_hint(pen, "Enter", "fold");
    draw_hint(pen, "g", "go to");
}

static void draw_foot(Top *top, const ViewContents *contents)
{
    Pen pen = pen_at(LINES - 1);
    const char *mark = find_mark(top, contents->moment.step);
    if (top->mode == MODE_FILTER || top->mode == MODE_GO_TO) {
        bool filtering = top->mode == MODE_FILTER;
        pen_put(&pen, STYLE_KEY, filtering ? " Filter: " : " Go to (03:10, -15m or a mark): ");
        pen_put_name(&pen, STYLE_PLAIN, filtering ? top_pane(top)->filter : top->typed_time);
        pen_put(&pen, STYLE_BAR, " ");
    } else if (top->mode != MODE_VALUES) {
        draw_hint(&pen, glyph("↑↓", "Up/Down"), "scroll");
        draw_hint(&pen, "Esc", "back");
    } else if (top->message.code != 0) {
        pen_print(&pen, STYLE_PAST, " %s ", top->message.message);
    } else if (mark) {
        pen_print(&pen, STYLE_PAST, " Mark: %s ", mark);
    } else {
        draw_hints(&pen, top, view_contents_selected(contents));
    }
}

static char *explain_emptiness(const Top *top, const Moment *moment)
{
    if (!top->origin->has_view[top->focus.view])
        return tabs_explain_lack(top->focus.view);
    if (!moment->track || moment->problem)
        return xstrdup(moment->problem ?: "Reading the store...");
    Focus cgroups = {VIEW_CGROUPS, top->focus.step_ns, top->focus.at_ns};
    bool damaged = moment->damage && moment->damage->count > 0;
    if (scope_is_in_cgroup(view_scopes[top->focus.view]) && !damaged && fetcher_moment(top->fetcher, cgroups).step)
        return xstrdup("No process was recorded in this step. Press + for longer steps.");
    if (top->focus.at_ns == AT_LATEST && top->fetcher->following)
        return xstrdup("Waiting for an interval to end...");
    if (damaged)
        return xstrdup(
            "There are no values for this time, and the store is damaged around it. Press g to go elsewhere.");
    return xstrdup("Nothing was recorded at this time. Press + for longer steps, or g to go elsewhere.");
}

static void draw_body(Top *top, const ViewContents *contents, Area area)
{
    SCOPED(strings_done) Strings text = {0};
    if (top->mode == MODE_HELP) {
        draw_help(top, area);
    } else if (top->mode == MODE_NOTES) {
        strings_add(&text,
                    "There are no notes. 'pmuctl doctor' says what this machine can count, and why not the rest.");
        draw_paragraphs(top->notes->sentences.count > 0 ? &top->notes->sentences : &text, &top->page_line, area);
    } else if (top->mode == MODE_WAITS) {
        strings_add(&text, "Reading the store...");
        draw_lines(top->fetcher->waits.read ? &top->fetcher->waits.lines : &text, &top->page_line, area);
    } else if (!contents->moment.step) {
        strings_take_unique(&text, explain_emptiness(top, &contents->moment));
        for (size_t i = 0; contents->moment.damage && i < contents->moment.damage->count; i++)
            strings_add(&text, contents->moment.damage->items[i]);
        draw_paragraphs(&text, &(int){0}, area);
    } else if (top->focus.view == VIEW_MACHINE) {
        draw_machine(top, contents, area);
    } else {
        draw_table(top, contents, area);
    }
}

/* Returns its height. */
static int draw_head(Top *top, const Moment *moment)
{
    int y = 2;
    draw_title(top, moment);
    draw_load(top);
    if (LINES >= MIN_LINES_WITH_VITALS) {
        top->has_vitals |= draw_vitals(top, pen_at(y));
        y += top->has_vitals;
    }
    tabs_draw(top, moment, pen_at(y));
    return y + 1;
}

void draw_screen(Top *top)
{
    ASSERT_LOCKED(&top->fetcher->lock);
    erase();
    if (COLS < MIN_COLUMNS || LINES < MIN_LINES) {
        pen_print(&(Pen){.end = COLS}, STYLE_PLAIN, "top needs %dx%d", MIN_COLUMNS, MIN_LINES);
        return;
    }
    SCOPED(view_contents_done) ViewContents contents = view_contents_make(top);
    int head = top->mode == MODE_HELP ? 0 : draw_head(top, &contents.moment);
    draw_body(top, &contents, (Area){head, LINES - head - 1});
    draw_foot(top, &contents);
}
