#include "api/prometheus/totals.h"

#include "api/prometheus/exposition.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/map.h"

/* A target that has gone stays this long, so that a scrape sees its last counts and a restart goes on from them. */
#define LINGER_NS (2 * NS_PER_MINUTE)
/* A session keeps the series of such targets for this many full scrapes. */
#define MAX_SCRAPES_OF_GONE 4

typedef struct {
    uint64_t value;
    uint64_t unknown_in; /* The last frame that had no value for it. */
    bool read;           /* A gauge is absent until then. */
} Total;

/* The targets of one kind and name. */
typedef struct {
    char *key;
    Target *target; /* The latest. */
    Buffer labels;
    uint64_t roster; /* The last one that it was in. */
    int64_t gone_ns; /* Monotonic; 0 while it is there. */
    bool scraped;    /* Since it has gone. */
    Total totals[];
} TotalsRow;

typedef struct {
    MeasureKind measure;
    double factor;
    Buffer label;      /* Up to the value. */
    uint32_t coverage; /* The lowest of the last frame. */
} Heading;

/* Series whose last counts were given up before any scrape had them. */
typedef struct {
    int64_t at_ns;
    size_t series;
} Eviction;

typedef struct {
    const SessionRecord *session;
    bool standing;
    Buffer label;
    Layout *layout;
    Heading *headings;
    Roster *roster;
    uint64_t rosters, frames, late_ticks;
    ARRAY(TotalsRow *) rows;
    Map by_key, by_id;
    ARRAY(Eviction) evictions; /* Of the last LINGER_NS, oldest first. */
} Account;

struct Totals {
    pthread_mutex_t lock;
    size_t max_series;
    ARRAY(Account *) accounts;
    bool cap_reported;
};

static void totals_row_free(TotalsRow *row)
{
    free(row->key);
    target_unref(row->target);
    buffer_done(&row->labels);
    free(row);
}

static Account *account_new(const SessionRecord *session, Layout *layout)
{
    Account *account = xcalloc(1, sizeof(*account));
    account->session = session;
    account->standing = session->standing;
    write_label(&account->label, "session", session->name);
    account->layout = layout_ref(layout);
    account->headings = xcalloc(layout->columns.count, sizeof(Heading));
    for (size_t i = 0; i < layout->columns.count; i++) {
        Heading *heading = &account->headings[i];
        heading->measure = measure_kind_of(&layout->columns.items[i], &heading->factor);
        write_label(&heading->label, "event", layout->columns.items[i].name);
        heading->label.count--;
        buffer_add(&heading->label, "} ");
    }
    return account;
}

static void account_free(Account *account)
{
    ARRAY_FOREACH (row, account->rows)
        totals_row_free(*row);
    for (size_t i = 0; i < account->layout->columns.count; i++)
        buffer_done(&account->headings[i].label);
    free(account->rows.items);
    free(account->evictions.items);
    free(account->headings);
    map_done(&account->by_key);
    map_done(&account->by_id);
    buffer_done(&account->label);
    roster_unref(account->roster);
    layout_unref(account->layout);
    free(account);
}

static TotalsRow *totals_row_for(Account *account, Target *target)
{
    SCOPED(free) char *key = xasprintf("%d%s", target->kind, target->name);
    TotalsRow *row = map_get_named(&account->by_key, key);
    if (!row) {
        row = *ARRAY_PUSH(account->rows,
                          (TotalsRow *)xcalloc(1, sizeof(TotalsRow) + account->layout->columns.count * sizeof(Total)));
        row->key = STEAL(key);
        map_put_named(&account->by_key, row->key, row);
    }
    if (row->target && row->target->id > target->id)
        return row;
    target_unref(EXCHANGE(row->target, target_ref(target)));
    row->labels.count = 0;
    buffer_add_char(&row->labels, '{');
    buffer_add_buffer(&row->labels, &account->label);
    write_target_labels(&row->labels, target);
    return row;
}

static bool has_value(const Account *account, const TotalsRow *row, size_t index)
{
    const Column *column = &account->layout->columns.items[index];
    const Total *total = &row->totals[index];
    return columns_have(&row->target->columns, index) && !column->hidden && total->unknown_in != account->frames &&
           (!column->gauge || (total->read && !row->gone_ns));
}

static size_t count_series(const Account *account, const TotalsRow *row)
{
    size_t series = 0;
    for (size_t i = 0; i < account->layout->columns.count; i++)
        series += has_value(account, row, i);
    return series;
}

/* Marks the rows that the last roster lacked, and returns how many series all such rows have. */
static size_t mark_gone(Account *account, int64_t now_ns)
{
    size_t series = 0;
    ARRAY_FOREACH (entry, account->rows) {
        TotalsRow *row = *entry;
        if (row->roster == account->rosters)
            continue;
        row->gone_ns = row->gone_ns ?: now_ns;
        series += count_series(account, row);
    }
    return series;
}

/* Frees the rows that have lingered long enough, and the oldest of those that have gone until `max_series` are left.
 */
static void forget_gone(Account *account, int64_t now_ns, size_t max_series)
{
    size_t kept = 0, evicted = 0, left = mark_gone(account, now_ns);
    ARRAY_FOREACH (entry, account->rows) {
        TotalsRow *row = *entry;
        bool expired = now_ns - row->gone_ns > LINGER_NS;
        if (!row->gone_ns || (!expired && left <= max_series)) {
            account->rows.items[kept++] = row;
            continue;
        }
        size_t series = count_series(account, row);
        left -= series;
        evicted += expired || row->scraped ? 0 : series;
        map_remove_named(&account->by_key, row->key);
        totals_row_free(row);
    }
    account->rows.count = kept;

    while (account->evictions.count > 0 && now_ns - account->evictions.items[0].at_ns > LINGER_NS)
        ARRAY_REMOVE_AT(account->evictions, account->evictions.items);
    if (evicted > 0)
        ARRAY_PUSH(account->evictions, (Eviction){now_ns, evicted});
}

static void follow_roster(Account *account, const Frame *frame, size_t max_gone_series)
{
    SCOPED(map_done) Map earlier = EXCHANGE(account->by_id, (Map){0});
    account->rosters++;
    for (size_t i = 0; i < frame->roster->count; i++) {
        Target *target = frame->roster->targets[i];
        TotalsRow *row = map_get(&earlier, target->id);
        if (!row || row->target != target)
            row = totals_row_for(account, target);
        row->roster = account->rosters;
        row->gone_ns = 0;
        row->scraped = false;
        map_put(&account->by_id, target->id, row);
    }
    roster_unref(EXCHANGE(account->roster, roster_ref(frame->roster)));
    forget_gone(account, frame->monotonic_ns, max_gone_series);
}

static void add_samples(Account *account, const Frame *frame)
{
    const Layout *layout = account->layout;
    account->frames++;
    for (size_t i = 0; i < layout->columns.count; i++)
        account->headings[i].coverage = COVERAGE_FULL;
    ARRAY_FOREACH (sample, frame->samples) {
        TotalsRow *row = sample->column < layout->columns.count ? map_get(&account->by_id, sample->target) : NULL;
        if (!row)
            continue;
        Total *total = &row->totals[sample->column];
        Heading *heading = &account->headings[sample->column];
        heading->coverage = MIN(heading->coverage, sample->coverage);
        if (sample->quality == QUALITY_UNKNOWN) {
            total->unknown_in = account->frames;
        } else {
            total->value = sample->value + (layout->columns.items[sample->column].gauge ? 0 : total->value);
            total->read = true;
        }
    }
}

static Account **find_account(Totals *totals, const SessionRecord *session)
{
    ARRAY_FOREACH (account, totals->accounts)
        if ((*account)->session == session)
            return account;
    return NULL;
}

static void on_frame(void *context, const SessionRecord *session, const Frame *frame, int64_t late_ticks)
{
    Totals *totals = context;
    LOCK_SCOPE(&totals->lock);
    Account *account =
        *(find_account(totals, session) ?: ARRAY_PUSH(totals->accounts, account_new(session, frame->layout)));
    account->late_ticks = late_ticks;
    if (frame->roster != account->roster)
        follow_roster(account, frame, MAX_SCRAPES_OF_GONE * totals->max_series);
    add_samples(account, frame);
}

static void on_halt(void *context, const SessionRecord *session)
{
    Totals *totals = context;
    LOCK_SCOPE(&totals->lock);
    Account **account = find_account(totals, session);
    if (!account)
        return;
    account_free(*account);
    ARRAY_REMOVE_AT(totals->accounts, account);
}

Totals *totals_new(size_t max_series)
{
    Totals *totals = xcalloc(1, sizeof(*totals));
    pthread_mutex_init(&totals->lock, NULL);
    totals->max_series = max_series;
    return totals;
}

void totals_free(Totals *totals)
{
    if (totals)
        free(totals->accounts.items);
    free(totals);
}

FrameObserver totals_observer(Totals *totals)
{
    return (FrameObserver){.on_frame = on_frame, .on_halt = on_halt, .context = totals};
}

/* The format wants each family's series together. */
typedef struct {
    Buffer families[TARGET_KIND_COUNT][MEASURE_COUNT];
    size_t room, dropped;
    ARRAY(TotalsRow *) written_gone;
} Page;

/* A row is left out whole, so that no ratio of its events is half there. */
static void write_row(Page *page, const Account *account, TotalsRow *row)
{
    size_t series = count_series(account, row);
    if (series > page->room) {
        page->dropped += series;
        return;
    }
    page->room -= series;
    if (row->gone_ns)
        ARRAY_PUSH(page->written_gone, row);
    for (size_t i = 0; i < account->layout->columns.count; i++) {
        if (!has_value(account, row, i))
            continue;
        const Heading *heading = &account->headings[i];
        Buffer *out = &page->families[row->target->kind][heading->measure];
        buffer_add(out, family_name(row->target->kind, heading->measure));
        buffer_add_buffer(out, &row->labels);
        buffer_add_buffer(out, &heading->label);
        if (heading->factor == 1)
            buffer_add_integer(out, row->totals[i].value & INT64_MAX);
        else
            buffer_add_real(out, row->totals[i].value * heading->factor);
        buffer_add_char(out, '\n');
    }
}

/* What the cap leaves out first comes last. */
typedef enum {
    RANK_MACHINE,
    RANK_CGROUP,
    RANK_OF_USER,
    RANK_GONE,
    RANK_GONE_AND_SCRAPED,
    RANK_COUNT
} SeriesRank;

static SeriesRank rank_of(const Account *account, const TotalsRow *row)
{
    if (row->gone_ns)
        return row->scraped ? RANK_GONE_AND_SCRAPED : RANK_GONE;
    if (!account->standing)
        return RANK_OF_USER;
    return row->target->kind == TARGET_CGROUP ? RANK_CGROUP : RANK_MACHINE;
}

static void write_rows(Totals *totals, Page *page)
{
    ARRAY_FOREACH (account, totals->accounts) {
        forget_gone(*account, clock_ns(CLOCK_MONOTONIC), SIZE_MAX);
        ARRAY_FOREACH (eviction, (*account)->evictions)
            page->dropped += eviction->series;
    }
    for (SeriesRank rank = 0; rank < RANK_COUNT; rank++)
        ARRAY_FOREACH (account, totals->accounts)
            ARRAY_FOREACH (row, (*account)->rows)
                if (rank_of(*account, *row) == rank)
                    write_row(page, *account, *row);
    /* Only now, or a row would come again at its new rank. */
    ARRAY_FOREACH (row, page->written_gone)
        (*row)->scraped = true;
    free(page->written_gone.items);
}

static void write_sessions(const Totals *totals, Buffer *out)
{
    write_heading(
        out, "pmud_coverage_ratio", "gauge",
        "The share of the last interval in which an event had a counter, at the target where that was least.");
    ARRAY_FOREACH (entry, totals->accounts) {
        const Account *account = *entry;
        ARRAY_FOREACH (column, account->layout->columns) {
            const Heading *heading = &account->headings[column - account->layout->columns.items];
            if (column->hidden || column->unsupported || column->kind >= COLUMN_PRESSURE)
                continue;
            buffer_add(out, "pmud_coverage_ratio{");
            buffer_add_buffer(out, &account->label);
            buffer_add_buffer(out, &heading->label);
            buffer_add_real(out, (double)heading->coverage / COVERAGE_FULL);
            buffer_add_char(out, '\n');
        }
    }
    for (int late = 0; late <= 1; late++) {
        const char *name = late ? "pmud_late_ticks_total" : "pmud_readings_total";
        write_heading(out, name, "counter",
                      late ? "Ticks of a session that came over half an interval late."
                           : "Readings that a session has taken.");
        ARRAY_FOREACH (account, totals->accounts) {
            buffer_add(out, name);
            buffer_add_char(out, '{');
            buffer_add_bytes(out, (*account)->label.items, (*account)->label.count - 1);
            buffer_add(out, "} ");
            buffer_add_integer(out, late ? (*account)->late_ticks : (*account)->frames);
            buffer_add_char(out, '\n');
        }
    }
}

void totals_write(Totals *totals, Buffer *out)
{
    Page page = {.room = totals->max_series};
    pthread_mutex_lock(&totals->lock);
    write_rows(totals, &page);
    write_sessions(totals, out);
    bool report_cap = page.dropped > 0 && !EXCHANGE(totals->cap_reported, true);
    pthread_mutex_unlock(&totals->lock);

    if (report_cap)
        log_warning("%zu series are left out of /metrics; raise max-series (%zu) in pmud.conf, or count fewer cgroups",
                    page.dropped, totals->max_series);
    for (int kind = 0; kind < TARGET_KIND_COUNT; kind++) {
        for (int measure = 0; measure < MEASURE_COUNT; measure++) {
            SCOPED(buffer_done) Buffer family = page.families[kind][measure];
            if (family.count > 0)
                write_family_heading(out, kind, measure);
            buffer_add_buffer(out, &family);
        }
    }
    write_single(out, "pmud_series", "Series of counts in this scrape.", totals->max_series - page.room);
    write_single(out, "pmud_series_dropped", "Series of counts left out of this scrape by max-series.", page.dropped);
}
