/* The machine's view: a line for each event and metric. */
#include "client/top/charts.h"
#include "client/top/draw.h"

#define VALUE_WIDTH 9
#define MIN_NAME_WIDTH 21

typedef struct {
    int name, unit, trend;
} Widths;

static Widths find_widths(const Measures *measures)
{
    Widths widths = {.name = MIN(MIN_NAME_WIDTH, COLS / 3)};
    ARRAY_FOREACH (measure, *measures) {
        widths.name = MIN(MAX(widths.name, pen_width(measure->name)), COLS / 3);
        widths.unit = MAX(widths.unit, pen_width(measure->unit));
    }
    widths.trend = MAX(COLS - widths.name - widths.unit - 2 * VALUE_WIDTH - 4, 0);
    return widths;
}

static void draw_heading(Pen pen, Widths widths, int below)
{
    SCOPED(free) char *name = below > 0 ? xasprintf("NAME (%d more below)", below) : xstrdup("NAME");
    pen_print(&pen, STYLE_BAR, " %-*.*s%*s %*s %*.*s%*s", widths.name, widths.name, name, VALUE_WIDTH, "VALUE",
              widths.unit, "", widths.trend, widths.trend, "TREND", VALUE_WIDTH, "PEAK");
    pen_fill(&pen, STYLE_BAR);
}

static void draw_line(Pen pen, Widths widths, Trend trend, const TrackRow *row)
{
    const Measure *measure = trend.measure;
    TrackCell cell = measure_read(measure, trend.moment->step, row), peak = trend_peak(trend, widths.trend);
    pen.x++;
    Pen name = pen_take(&pen, widths.name), value = pen_take(&pen, VALUE_WIDTH), unit = pen_take(&pen, widths.unit + 2);
    pen_put_name(&name, STYLE_PLAIN, measure->name);
    pen_put_right(&value, measure_style(measure, cell), measure_text(measure, cell).text);
    pen_print(&unit, STYLE_FAINT, " %s", measure->unit);
    chart_sparkline(pen_take(&pen, widths.trend), trend, peak.number);
    pen.end--;
    pen_put_right(&pen, measure_style(measure, peak), measure_text(measure, peak).text);
}

static bool draw_unsupported(Pen pen, const Track *track)
{
    SCOPED(strings_done) Strings names = {0};
    ARRAY_FOREACH (series, track->series)
        if (!series->supported)
            strings_add(&names, series->name);
    if (names.count == 0)
        return false;
    SCOPED(free) char *list = strings_join(&names, ", ");
    pen_put(&pen, STYLE_FAINT, " unsupported here: ");
    pen_put_name(&pen, STYLE_FAINT, list);
    return true;
}

void draw_machine(Top *top, const ViewContents *contents, Area area)
{
    const Moment *moment = &contents->moment;
    assert(moment->step && moment->step->rows.count > 0);
    const TrackRow *row = moment->step->rows.items;
    Pane *pane = top_pane(top);
    area.height -= draw_unsupported(pen_at(area.y + area.height - 1), moment->track);
    if (chart_has_topdown(moment->track)) {
        area.height -= 2;
        chart_topdown_bar((Pen){area.y + area.height, 0, COLS - 1}, moment, row);
        chart_topdown_legend(pen_at(area.y + area.height + 1), moment, row);
    }

    SCOPED(measures_done) Measures shown = {0};
    ARRAY_FOREACH (measure, contents->measures)
        if (strcasestr(measure->name, pane->filter))
            ARRAY_PUSH(shown, *measure);
    Widths widths = find_widths(&contents->measures);
    pane->first_row = scroll_within(pane->first_row, shown.count, area.height - 1);
    draw_heading(pen_at(area.y), widths, (int)shown.count - pane->first_row - (area.height - 1));
    for (int i = 0; i < area.height - 1 && pane->first_row + i < (int)shown.count; i++)
        draw_line(pen_at(area.y + 1 + i), widths, (Trend){moment, row->subject, &shown.items[pane->first_row + i]},
                  row);
}
