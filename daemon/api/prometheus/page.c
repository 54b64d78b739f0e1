/* rate() and increase() count only what a series gains between two samples. Whatever a container did before its first
 * scrape would be lost, and that is all that it did if it was brief. So a server's first sample of a counter that is
 * new to it is 0, and the count follows in its next scrape. A server that is itself new gets every count at once, since
 * it may have earlier samples. */
#include "api/prometheus/page.h"

/* The format wants each family's series together. */
typedef struct {
    PageReader reader;
    Buffer families[TARGET_KIND_COUNT][MEASURE_COUNT];
    size_t room, dropped;
    ARRAY(TotalsRow *) settled; /* They have gone, and their last counts are in this page. */
} Page;

/* Returns whether it had the true value. */
static bool write_series(Page *page, const SessionTotals *session, TotalsRow *row, size_t column)
{
    const ColumnTotals *info = &session->columns[column];
    Total *total = &row->totals[column];
    bool is_first = (page->reader.self & ~total->begun) && !session->layout->columns.items[column].gauge;
    uint64_t value = is_first ? 0 : total->value;
    total->begun |= page->reader.self;

    MeasureKind measure = totals_row_measure(session, row, column);
    Buffer *out = &page->families[row->target->kind][measure];
    buffer_add(out, family_name(row->target->kind, measure));
    buffer_add(out, row->labels);
    if (page->reader.self && session->has_pods)
        buffer_add(out, row->blank_labels);
    buffer_add_buffer(out, &info->label);
    if (info->factor == 1)
        buffer_add_integer(out, value & INT64_MAX);
    else
        buffer_add_real(out, value * info->factor);
    buffer_add_char(out, '\n');
    return value == total->value;
}

/* A row is left out whole, so that no ratio of its events is half there. */
static void write_row(Page *page, const SessionTotals *session, TotalsRow *row)
{
    size_t series = totals_row_count_series(session, row);
    bool fits = series <= page->room;
    /* A row that lives may be left out for days, and all that it counts meanwhile must not fall into one scrape. */
    if (page->reader.is_new || (!fits && !row->gone_ns))
        for (size_t i = 0; i < session->layout->columns.count; i++)
            row->totals[i].begun |= page->reader.self;
    if (!fits) {
        page->dropped += row->optional ? 0 : series;
        return;
    }
    page->room -= series;
    row->stored |= page->reader.self != 0;
    bool all_true = true;
    for (size_t i = 0; i < session->layout->columns.count; i++)
        if (totals_row_has_value(session, row, i))
            all_true &= write_series(page, session, row, i);
    if (row->gone_ns && all_true)
        ARRAY_PUSH(page->settled, row);
}

/* Rows are written in this order, so max-series cuts from the end. */
typedef enum {
    RANK_MACHINE,
    RANK_CGROUP,
    RANK_OF_USER,
    RANK_GONE,
    RANK_GONE_AND_SCRAPED,
    RANK_COMMAND,
    RANK_OPTIONAL,
    RANK_COUNT
} SeriesRank;

static SeriesRank rank_of(const Page *page, const SessionTotals *session, const TotalsRow *row)
{
    bool scraped = page->reader.self ? !(row->awaited & page->reader.self) : row->scraped;
    if (row->optional)
        return RANK_OPTIONAL;
    if (row->gone_ns)
        return scraped ? RANK_GONE_AND_SCRAPED : RANK_GONE;
    if (!session->standing)
        return RANK_OF_USER;
    return row->target->kind == TARGET_CGROUP ? RANK_CGROUP : RANK_MACHINE;
}

static void write_rank(Page *page, const SessionTotals *session, SeriesRank rank)
{
    if (rank == RANK_COMMAND)
        ARRAY_FOREACH (row, session->commands)
            write_row(page, session, *row);
    ARRAY_FOREACH (row, session->rows)
        if (rank_of(page, session, *row) == rank)
            write_row(page, session, *row);
}

static void write_rows(const SessionTotalsList *sessions, Page *page)
{
    ARRAY_FOREACH (session, *sessions)
        ARRAY_FOREACH (eviction, (*session)->evictions)
            page->dropped += eviction->series;
    for (SeriesRank rank = 0; rank < RANK_COUNT; rank++)
        ARRAY_FOREACH (session, *sessions)
            write_rank(page, *session, rank);
    /* Marking a row changes its rank, so doing it in the loop would write the row twice. */
    ARRAY_FOREACH (row, page->settled) {
        (*row)->scraped = true;
        (*row)->awaited &= ~page->reader.self;
    }
    free(page->settled.items);
}

static void write_sessions(const SessionTotalsList *sessions, Buffer *out)
{
    write_heading(
        out, "pmud_coverage_ratio", "gauge",
        "The share of the last interval in which an event had a counter, at the target where that was least.");
    ARRAY_FOREACH (entry, *sessions) {
        const SessionTotals *session = *entry;
        ARRAY_FOREACH (column, session->layout->columns) {
            const ColumnTotals *info = &session->columns[column - session->layout->columns.items];
            if (column->hidden || column->unsupported || column->kind >= COLUMN_PRESSURE)
                continue;
            buffer_add(out, "pmud_coverage_ratio{");
            buffer_add_buffer(out, &session->label);
            buffer_add_buffer(out, &info->label);
            buffer_add_real(out, (double)info->coverage / COVERAGE_FULL);
            buffer_add_char(out, '\n');
        }
    }
    for (int late = 0; late <= 1; late++) {
        const char *name = late ? "pmud_late_ticks_total" : "pmud_readings_total";
        write_heading(out, name, "counter",
                      late ? "Ticks of a session that came over half an interval late."
                           : "Readings that a session has taken.");
        ARRAY_FOREACH (session, *sessions) {
            buffer_add(out, name);
            buffer_add_char(out, '{');
            buffer_add_bytes(out, (*session)->label.items, (*session)->label.count - 1);
            buffer_add(out, "} ");
            buffer_add_integer(out, late ? (*session)->late_ticks : (*session)->frames);
            buffer_add_char(out, '\n');
        }
    }
}

size_t page_write(const SessionTotalsList *sessions, PageReader reader, size_t max_series, Buffer *out)
{
    Page page = {.reader = reader, .room = max_series};
    write_rows(sessions, &page);
    write_sessions(sessions, out);
    for (int kind = 0; kind < TARGET_KIND_COUNT; kind++) {
        for (int measure = 0; measure < MEASURE_COUNT; measure++) {
            SCOPED(buffer_done) Buffer family = page.families[kind][measure];
            if (family.count > 0)
                write_family_heading(out, kind, measure);
            buffer_add_buffer(out, &family);
        }
    }
    write_single(out, "pmud_series", "Series of counts in this scrape.", max_series - page.room);
    write_single(out, "pmud_series_dropped", "Series of counts left out of this scrape by max-series.", page.dropped);
    return page.dropped;
}
