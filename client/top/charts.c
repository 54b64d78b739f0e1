#include "client/top/charts.h"

#include <math.h>

static const struct TopdownPart {
    const char *metric, *title, *unicode, *ascii;
    Style style;
} parts[] = {
    {"retiring", "retiring", "█", "R", STYLE_RETIRING},
    {"bad_speculation", "bad spec", "▚", "S", STYLE_SPECULATION},
    {"frontend_bound", "frontend", "▒", "F", STYLE_FRONTEND},
    {"backend_bound", "backend", "▓", "B", STYLE_BACKEND},
    {"smt_contention", "SMT", "░", "T", STYLE_PLAIN},
};

/* Oldest first. */
static TrackCell *trend_cells(Trend trend, int width)
{
    TrackCell *cells = xcalloc(MAX(width, 1), sizeof(TrackCell));
    const Step *step = trend.moment->step;
    for (int64_t column = width - 1; column >= 0; step--) {
        cells[column] = measure_read(trend.measure, step, step_find_row(step, trend.subject));
        if (step == trend.moment->track->steps.items)
            break;
        double span_ns = MAX(trend.moment->step_ns, step->length_ns);
        column -= MAX(llround((step->time_ns - step[-1].time_ns) / span_ns), 1);
    }
    return cells;
}

TrackCell trend_peak(Trend trend, int width)
{
    SCOPED(free) TrackCell *cells = trend_cells(trend, width);
    TrackCell peak = {0};
    for (int i = 0; i < width; i++)
        if (track_cell_has_number(cells[i]) && (!peak.present || cells[i].number > peak.number))
            peak = cells[i];
    return peak;
}

void chart_sparkline(Pen pen, Trend trend, double ceiling)
{
    int width = pen.end - pen.x;
    SCOPED(free) TrackCell *cells = trend_cells(trend, width);
    for (const TrackCell *cell = cells; cell < cells + width; cell++) {
        if (!track_cell_has_number(*cell)) {
            pen_put(&pen, STYLE_UNKNOWN, cell->quality == QUALITY_UNKNOWN ? "?" : " ");
            continue;
        }
        Style style = cell->quality != QUALITY_EXACT ? STYLE_ESTIMATE : cell->number == 0 ? STYLE_FAINT : STYLE_CHART;
        pen_put(&pen, style, glyph_for_level(ceiling > 0 ? cell->number / ceiling : 0));
    }
}

/* -1 where the machine lacks it. */
static int find_part(const Track *track, const struct TopdownPart *part)
{
    int series = track_find_series(track, part->metric);
    return series >= 0 && track->series.items[series].supported ? series : -1;
}

/* The last part exists only on some CPUs. */
bool chart_has_topdown(const Track *track)
{
    for (size_t i = 0; i + 1 < LENGTH_OF(parts); i++)
        if (find_part(track, &parts[i]) < 0)
            return false;
    return true;
}

void chart_topdown_bar(Pen pen, const Moment *moment, const TrackRow *row)
{
    static const char *const marks[] = {" ", "~", "*", " ?", " n/a"};
    double ends[LENGTH_OF(parts)], total = 0;
    Quality worst = QUALITY_EXACT;
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        int series = find_part(moment->track, &parts[i]);
        TrackCell cell = series < 0 ? (TrackCell){.present = true} : step_cell(moment->step, row, series);
        worst = MAX(worst, cell.present ? cell.quality : QUALITY_UNKNOWN);
        total += fmax(cell.number, 0);
        ends[i] = total;
    }
    pen_put(&pen,
            worst == QUALITY_EXACT    ? STYLE_PLAIN
            : worst < QUALITY_UNKNOWN ? STYLE_ESTIMATE
                                      : STYLE_UNKNOWN,
            marks[worst]);
    int start = pen.x, width = pen.end - pen.x;
    for (size_t i = 0; worst < QUALITY_UNKNOWN && i < LENGTH_OF(parts); i++)
        for (long left = start + lround(width * ends[i] / fmax(total, 100)) - pen.x; left > 0; left--)
            pen_put(&pen, parts[i].style, glyph(parts[i].unicode, parts[i].ascii));
}

void chart_topdown_legend(Pen pen, const Moment *moment, const TrackRow *row)
{
    for (const struct TopdownPart *part = parts; part < parts + LENGTH_OF(parts); part++) {
        int series = find_part(moment->track, part);
        if (series < 0)
            continue;
        Measure measure = measure_for(moment->track, series);
        TrackCell cell = measure_read(&measure, moment->step, row);
        pen_print(&pen, part->style, " %s", glyph(part->unicode, part->ascii));
        pen_print(&pen, STYLE_PLAIN, " %s ", part->title);
        pen_put(&pen, measure_style(&measure, cell), measure_text(&measure, cell).text);
    }
}
