/* The views with a line for each socket, CPU, cgroup, command, process or device. */
#include <math.h>

#include "client/display/captions.h"
#include "client/display/local_time.h"
#include "client/top/charts.h"
#include "client/top/draw.h"
#include "client/top/own_use.h"
#include "lib/text.h"

#define MIN_COLUMN_WIDTH 9
#define MAX_COLUMN_WIDTH 24
#define MIN_TREND_WIDTH 10
#define MAX_TREND_WIDTH 60
#define MIN_NAME_WIDTH 8
#define PID_WIDTH 8
#define TEXT_WIDTH 9
/* On a narrower screen, commands and processes have only the selected row's trend, and processes no column of cgroups.
 */
#define WIDE_SCREEN 110

typedef struct {
    const ViewContents *contents;
    const Measure *charted; /* NULL if there is no measure at all. */
    Measure own_charted;
    const ProcessDetails *details; /* NULL unless the rows are processes. */
    int pid_width, user_width, end_width, cgroup_width;
    int name_width, trend_width, bar_width;
    int first_column, end_column;
    double ceiling; /* All sparklines have one scale, so that rows can be compared. */
} TableGeometry;

static int column_width(const Measure *measure)
{
    return MIN(MAX(pen_width(measure->heading) + 2, MIN_COLUMN_WIDTH), MAX_COLUMN_WIDTH);
}

static const char *name_suffix(const OutlineEntry *entry)
{
    if (!entry->own)
        return "";
    return *entry->name ? " (own)" : "(own)";
}

/* Sets where the columns end, and returns the room that they leave. */
static int fit_columns(TableGeometry *geometry, int room)
{
    const Measures *measures = &geometry->contents->measures;
    int *end = &geometry->end_column;
    for (*end = geometry->first_column; *end < (int)measures->count; ++*end) {
        if (column_width(&measures->items[*end]) > room && *end > geometry->first_column)
            break;
        room -= column_width(&measures->items[*end]);
    }
    return room;
}

/* Returns the room that the columns of text take. */
static int fit_task_columns(TableGeometry *geometry, const Top *top)
{
    bool processes = top->focus.view == VIEW_PROCESSES;
    if (processes) {
        geometry->details = &top->fetcher->details;
        geometry->pid_width = PID_WIDTH;
        geometry->user_width = COLS >= 60 ? TEXT_WIDTH : 0;
        geometry->end_width = COLS >= 70 && top->origin->session ? TEXT_WIDTH : 0;
    }
    bool elsewhere = false;
    int widest = 0;
    ARRAY_FOREACH (entry, geometry->contents->outline) {
        const TaskNameParts *task = &entry->row->subject->task;
        elsewhere |= !text_equal(task->cgroup, top->opened.command_cgroup ?: top->opened.cgroup);
        widest = MAX(widest, pen_width(task->cgroup_caption));
    }
    if (elsewhere && COLS >= (processes ? WIDE_SCREEN : 60))
        geometry->cgroup_width = MIN(MAX(widest, pen_width("CGROUP")) + 1, COLS / 5);
    return geometry->pid_width + geometry->user_width + geometry->end_width + geometry->cgroup_width;
}

/* The columns scroll sideways to keep the one that is sorted by in sight. */
static TableGeometry fit_table(const Top *top, const ViewContents *contents, int first_column)
{
    TableGeometry geometry = {
        .contents = contents, .name_width = MIN_NAME_WIDTH, .first_column = MIN(first_column, MAX(contents->sort, 0))};
    if (contents->measures.count > 0) {
        geometry.charted = &contents->measures.items[MAX(contents->sort, 0)];
        geometry.own_charted = own_use_measure(contents->moment.track, geometry.charted);
    }
    ARRAY_FOREACH (entry, contents->outline)
        geometry.name_width =
            MAX(geometry.name_width, 2 * entry->depth + pen_width(entry->name) + pen_width(name_suffix(entry)) + 2);
    geometry.name_width = MIN(geometry.name_width, COLS * 3 / 8);
    geometry.bar_width = COLS >= 60 && chart_has_topdown(contents->moment.track) ? MIN(COLS / 7, 26) : 0;

    int trend = MAX(COLS / 7, MIN_TREND_WIDTH), texts = 0;
    if (scope_is_in_cgroup(contents->moment.track->scope)) {
        /* Their names come and go, and the columns should stay where they are. */
        geometry.name_width = MIN(17, COLS * 3 / 8);
        texts = fit_task_columns(&geometry, top);
        trend = COLS >= WIDE_SCREEN ? MIN_TREND_WIDTH : 0;
    }
    int room = COLS - geometry.name_width - texts - geometry.bar_width - trend - (trend > 0 ? 2 : 1);
    int left = fit_columns(&geometry, room);
    for (; contents->sort >= geometry.end_column; left = fit_columns(&geometry, room))
        geometry.first_column++;
    geometry.trend_width = trend > 0 || left > MIN_TREND_WIDTH ? MIN(trend + left, MAX_TREND_WIDTH) : 0;
    return geometry;
}

static void draw_text(Pen *pen, int width, Style style, const char *text)
{
    Pen field = pen_take(pen, width);
    field.x++;
    if (field.x < field.end && text)
        pen_put_name(&field, style, text);
}

static void draw_heading(Pen pen, const TableGeometry *geometry, Scope scope, bool reversed)
{
    const ViewContents *contents = geometry->contents;
    const char *arrow = (contents->sort >= 0) != reversed ? glyph("▼", "v") : glyph("▲", "^");
    pen_fill(&(Pen){pen.y, 0, pen.end}, STYLE_BAR);
    SCOPED(free) char *caption = caption_scope(scope);
    Pen name = pen_take(&pen, geometry->name_width);
    pen_print(&name, contents->sort < 0 ? STYLE_CHOSEN : STYLE_BAR, " %s%s", caption, contents->sort < 0 ? arrow : "");
    Pen pid = pen_take(&pen, geometry->pid_width);
    pen_put_right(&pid, STYLE_BAR, "PID");
    draw_text(&pen, geometry->user_width, STYLE_BAR, "USER");
    draw_text(&pen, geometry->end_width, STYLE_BAR, "ENDED");
    draw_text(&pen, geometry->cgroup_width, STYLE_BAR, "CGROUP");
    for (int i = geometry->first_column; i < geometry->end_column; i++) {
        const Measure *measure = &contents->measures.items[i];
        SCOPED(free) char *text = xasprintf("%s%s", i == contents->sort ? arrow : "", measure->heading);
        Pen field = pen_take(&pen, column_width(measure));
        field.x = MAX(field.x + 1, field.end - pen_width(text));
        pen_put_name(&field, i == contents->sort ? STYLE_CHOSEN : STYLE_BAR, text);
    }
    pen_put(&pen, STYLE_BAR, geometry->end_column < (int)contents->measures.count ? glyph("›", ">") : " ");
    Pen trend = pen_take(&pen, geometry->trend_width), bar = pen_take(&pen, geometry->bar_width);
    pen_put_right(&trend, STYLE_BAR, "TREND");
    pen_put(&bar, STYLE_BAR, "  TOP-DOWN");
}

static void draw_name(Pen pen, const OutlineEntry *entry, bool selected)
{
    Style lines = selected ? STYLE_CHOSEN : STYLE_FAINT;
    pen_put(&pen, lines, " ");
    /* In a deep tree the outer levels are left out, to leave room for the name. */
    for (int depth = MAX(entry->depth - (pen.end - pen.x) / 4, 0) + 1; depth <= entry->depth; depth++) {
        bool continues = entry->continuing >> depth & 1;
        if (depth < entry->depth)
            pen_put(&pen, lines, continues ? glyph("│ ", "| ") : "  ");
        else
            pen_put(&pen, lines, continues ? glyph("├ ", "|-") : glyph("└ ", "`-"));
    }
    if (entry->folded)
        pen_put(&pen, selected ? STYLE_CHOSEN : STYLE_KEY, "+");
    Style style = selected ? STYLE_CHOSEN : entry->has_children ? STYLE_STRONG : STYLE_PLAIN;
    SCOPED(free) char *name = xasprintf("%s%s", entry->name, name_suffix(entry));
    pen_put_name(&pen, style, name);
    pen_fill(&pen, lines);
}

/* One with nothing in it if the row has no details. */
static const ProcessDetail *detail_of(const TableGeometry *geometry, const Subject *subject)
{
    static const ProcessDetail none;
    const ProcessDetail *detail =
        geometry->details ? map_get_named(&geometry->details->by_target, subject->name) : NULL;
    return detail ? detail : &none;
}

/* The details may still be those of a later step. */
static const char *end_of(const TableGeometry *geometry, const ProcessDetail *detail)
{
    const Moment *moment = &geometry->contents->moment;
    return detail->ended_ns <= moment->step->time_ns + moment->step_ns / 10 ? detail->end : NULL;
}

static void draw_task_columns(Pen *pen, const TableGeometry *geometry, const Subject *subject)
{
    const TaskNameParts *task = &subject->task;
    if (!task->pid && geometry->cgroup_width == 0) {
        /* Only their cgroups tell the rows "(other)" apart. */
        draw_text(pen, geometry->pid_width + geometry->user_width + geometry->end_width, STYLE_FAINT,
                  task->cgroup_caption);
        return;
    }
    Pen pid = pen_take(pen, geometry->pid_width);
    if (task->pid)
        pen_print(&pid, STYLE_PLAIN, "%*d", PID_WIDTH, task->pid);
    const ProcessDetail *detail = detail_of(geometry, subject);
    const char *end = end_of(geometry, detail);
    draw_text(pen, geometry->user_width, STYLE_PLAIN, detail->user);
    draw_text(pen, geometry->end_width, text_equal(end, "exit 0") ? STYLE_FAINT : STYLE_ALARM, end);
    draw_text(pen, geometry->cgroup_width, STYLE_FAINT, task->cgroup_caption);
}

static void draw_process(Pen pen, const ProcessDetail *detail)
{
    if (detail->started_ns)
        pen_print(&pen, STYLE_PLAIN, " started %s ", local_time_text(detail->started_ns).text);
    if (detail->parent)
        pen_print(&pen, STYLE_PLAIN, " parent %d ", detail->parent);
    draw_text(&pen, pen.end - pen.x, STYLE_PLAIN, detail->program);
}

static Trend trend_of(const TableGeometry *geometry, const OutlineEntry *entry)
{
    return (Trend){&geometry->contents->moment, entry->row->subject,
                   entry->own ? &geometry->own_charted : geometry->charted};
}

static void draw_line(Pen pen, const TableGeometry *geometry, int index)
{
    const ViewContents *contents = geometry->contents;
    const OutlineEntry *entry = &contents->outline.items[index];
    draw_name(pen_take(&pen, geometry->name_width), entry, index == contents->selected);
    draw_task_columns(&pen, geometry, entry->row->subject);
    for (int i = geometry->first_column; i < geometry->end_column; i++) {
        const Measure *measure = &contents->measures.items[i];
        Measure source = entry->own ? own_use_measure(contents->moment.track, measure) : *measure;
        TrackCell cell = measure_read(&source, contents->moment.step, entry->row);
        Pen field = pen_take(&pen, column_width(measure));
        pen_put_right(&field, measure_style(measure, cell), measure_text(measure, cell).text);
    }
    pen_take(&pen, 1);
    if (geometry->charted)
        chart_sparkline(pen_take(&pen, geometry->trend_width), trend_of(geometry, entry), geometry->ceiling);
    pen_take(&pen, 1);
    if (geometry->bar_width > 0 && !entry->own)
        chart_topdown_bar(pen_take(&pen, geometry->bar_width), &contents->moment, entry->row);
}

/* The selected row's whole name, and its sparkline on a scale of its own. */
static void draw_details(int y, const TableGeometry *geometry, Scope scope)
{
    const ViewContents *contents = geometry->contents;
    const OutlineEntry *entry = &contents->outline.items[contents->selected];
    SCOPED(free) char *place = xasprintf(" %d of %zu ", contents->selected + 1, contents->outline.count);
    Pen pen = pen_at(y);
    pen_fill(&(Pen){y, 0, pen.end}, STYLE_BAR);
    Pen name = pen_take(&pen, COLS - pen_width(place));
    pen_print(&name, STYLE_BAR, " %s ", scope_names[scope]);
    pen_put_name(&name, STYLE_BAR, entry->row->subject->name);
    pen_put(&name, STYLE_BAR, entry->own ? ", without its children" : "");
    pen_put(&pen, STYLE_BAR, place);
    if (geometry->bar_width > 0 && !entry->own)
        chart_topdown_legend(pen_at(y + 2), &contents->moment, entry->row);
    if (!geometry->charted)
        return;

    pen = pen_at(y + 1);
    pen_print(&pen, STYLE_PLAIN, " %s ", geometry->charted->name);
    int width = MIN(pen.end - pen.x - 15, MAX_TREND_WIDTH);
    TrackCell peak = trend_peak(trend_of(geometry, entry), width);
    chart_sparkline(pen_take(&pen, width), trend_of(geometry, entry), peak.number);
    pen_put(&pen, STYLE_FAINT, peak.present ? " peak " : "");
    pen_put(&pen, measure_style(geometry->charted, peak), measure_text(geometry->charted, peak).text);
}

static const char *explain_no_rows(Top *top)
{
    if (*top_pane(top)->filter)
        return "Nothing matches the filter. Esc clears it.";
    if (top->opened.command)
        return "None of its processes has a row in this step. Brief ones are in (other).";
    return "Nothing ran here in this step. Press + for longer steps, or Esc to go back.";
}

void draw_table(Top *top, const ViewContents *contents, Area area)
{
    assert(contents->moment.step);
    Pane *pane = top_pane(top);
    Scope scope = view_scopes[top->focus.view];
    TableGeometry geometry = fit_table(top, contents, pane->first_column);
    pane->first_column = geometry.first_column;
    draw_heading(pen_at(area.y), &geometry, scope, pane->reversed);
    if (contents->outline.count == 0) {
        pen_put(&(Pen){area.y + 2, 1, COLS}, STYLE_PLAIN, explain_no_rows(top));
        return;
    }

    bool describes_process = geometry.details && top->origin->session;
    int height = area.height - (geometry.bar_width > 0 ? 4 : 3) - describes_process, count = contents->outline.count;
    int first = MIN(MAX(pane->first_row, contents->selected - height + 1), contents->selected);
    first = scroll_within(first, count, height);
    pane->first_row = first;
    int end = MIN(first + height, count);
    for (int i = first; geometry.charted && i < end; i++)
        geometry.ceiling =
            fmax(geometry.ceiling,
                 trend_peak(trend_of(&geometry, &contents->outline.items[i]), geometry.trend_width).number);
    for (int i = first; i < end; i++)
        draw_line(pen_at(area.y + 1 + i - first), &geometry, i);
    draw_details(area.y + 1 + height, &geometry, scope);
    if (describes_process)
        draw_process(pen_at(area.y + area.height - 1),
                     detail_of(&geometry, view_contents_selected(contents)->row->subject));
}
