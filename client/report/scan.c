/* One pass over the total, for the findings: when nothing is stored, when pressure peaked, and what was not exact. */
#include <math.h>

#include "client/display/column_facts.h"
#include "client/report/findings.h"
#include "lib/clock.h"
#include "lib/text.h"

/* An hour at the usual interval is read interval by interval. Far longer ranges are read from the rollups. */
#define MAX_POINTS 4000
#define MAX_MINUTE_POINTS 20000
#define MAX_STEP_BELOW_MINUTE_NS (5 * NS_PER_S)
#define MIN_GAP_NS (2 * NS_PER_MS)

typedef struct {
    int64_t since_ns, until_ns;
    int64_t missing_ns; /* In steps, only how much of that time is missing is known, and not which part. */
} ScannedGap;

typedef struct {
    char *name;
    char letters[sizeof(QUALITY_LETTERS)];
    bool is_pressure, has_peak;
    Value peak;
    int64_t peak_since_ns, peak_until_ns;
} ScannedColumn;

typedef struct {
    const Report *report;
    int64_t step_ns;
    int64_t end_ns;     /* Of the last record, or 0. */
    int64_t surplus_ns; /* How far its intervals reach past that. */
    int64_t last_length_ns;
    ARRAY(ScannedGap) gaps;
    ARRAY(ScannedColumn) columns;
} TotalScan;

static void total_scan_done(TotalScan *scan)
{
    ARRAY_FOREACH (column, scan->columns)
        free(column->name);
    free(scan->columns.items);
    free(scan->gaps.items);
}

DEFINE_SCOPED_VALUE(TotalScan, total_scan_done)

/* A range need not begin or end with an interval or a rollup, and the last intervals may have yet to be stored. */
static int64_t slack_at_ends(const Report *report)
{
    return MAX(2 * report->interval_ns, MIN((report->until_ns - report->since_ns) / 100, NS_PER_MINUTE));
}

/* An interval belongs to the step of its midpoint, so a step may be an interval short. Otherwise only the clocks
 * jitter. */
static int64_t slack_of(const TotalScan *scan, const Record *record)
{
    const Report *report = scan->report;
    int64_t slack_ns = scan->step_ns ? report->interval_ns * 3 / 2 : record->length_ns / 20;
    if (!scan->step_ns && report->interval_ns)
        slack_ns = MIN(slack_ns, report->interval_ns);
    if (!scan->end_ns && !scan->step_ns)
        slack_ns = record->length_ns / 2;
    if (!scan->end_ns || (scan->step_ns && record->time_ns >= report->until_ns))
        slack_ns = MAX(slack_ns, slack_at_ends(report));
    return MAX(slack_ns, MIN_GAP_NS);
}

/* The gap that ends in the last record's step, or NULL. */
static ScannedGap *open_gap(const TotalScan *scan)
{
    ScannedGap *last = scan->gaps.count > 0 ? &scan->gaps.items[scan->gaps.count - 1] : NULL;
    return last && last->until_ns == scan->end_ns ? last : NULL;
}

static void add_gap(TotalScan *scan, int64_t until_ns, int64_t missing_ns)
{
    ScannedGap *open = open_gap(scan);
    if (open)
        *open = (ScannedGap){open->since_ns, until_ns, open->missing_ns + missing_ns};
    else
        ARRAY_PUSH(scan->gaps, (ScannedGap){scan->end_ns ?: scan->report->since_ns, until_ns, missing_ns});
}

/* A missed tick makes a long interval, which leaves the steps on both sides of its own short. So what a step has too
 * much first fills the gap before it, and the rest is carried to the next step. */
static void follow_time(TotalScan *scan, const Record *record)
{
    int64_t end_ns = scan->step_ns ? MIN(record->time_ns, scan->report->until_ns) : record->time_ns;
    int64_t missing_ns = end_ns - (scan->end_ns ?: scan->report->since_ns) - scan->surplus_ns - record->length_ns;
    int64_t slack_ns = slack_of(scan, record);
    scan->surplus_ns = 0;
    if (missing_ns > slack_ns) {
        add_gap(scan, scan->step_ns ? end_ns : end_ns - record->length_ns, missing_ns);
    } else if (scan->step_ns && missing_ns < -slack_ns && end_ns > scan->end_ns) {
        ScannedGap *open = open_gap(scan);
        int64_t filled_ns = open ? MIN(open->missing_ns, -missing_ns) : 0;
        scan->surplus_ns = -missing_ns - filled_ns;
        if (open)
            open->missing_ns -= filled_ns;
        if (open && open->missing_ns <= slack_ns)
            scan->gaps.count--;
    }
    scan->end_ns = end_ns;
    scan->last_length_ns = record->length_ns;
}

static void follow_column(const TotalScan *scan, ScannedColumn *column, const Record *record, Value value)
{
    const Report *report = scan->report;
    if (value.present && !strchr(column->letters, QUALITY_LETTERS[value.quality]))
        column->letters[strlen(column->letters)] = QUALITY_LETTERS[value.quality];
    if (!column->has_peak || !value_has_number(&value))
        return;
    if (column->is_pressure) {
        /* A phase or a stop can cut an interval very short, and its rate is then mostly noise. */
        if (record->length_ns <= 0 || record->length_ns < report->interval_ns / 2)
            return;
        value.real = fmin(100 * value.real * NS_PER_US / record->length_ns, 100);
    }
    if (value.real <= column->peak.real)
        return;
    column->peak = value;
    column->peak_since_ns = MAX(record->time_ns - (scan->step_ns ?: record->length_ns), report->since_ns);
    column->peak_until_ns = MIN(record->time_ns, report->until_ns);
}

static int take_batch(void *context, const RecordBatch *batch, Error *error)
{
    (void)error;
    TotalScan *scan = context;
    for (size_t i = scan->columns.count; i < batch->column_count; i++) {
        const char *name = batch->columns[i].name;
        bool is_pressure = column_facts_of(name)->resource;
        ARRAY_PUSH(scan->columns, (ScannedColumn){xstrdup(name), .is_pressure = is_pressure,
                                                  .has_peak = is_pressure || column_is(name, TRAIT_OOM_KILLS)});
    }
    for (const Record *record = batch->records; record < batch->records + batch->record_count; record++) {
        follow_time(scan, record);
        for (size_t i = 0; i < batch->column_count; i++)
            follow_column(scan, &scan->columns.items[i], record, record->values[i]);
    }
    return 0;
}

/* NULL if there are none. The times are those of the longest. */
static json_t *describe_gaps(const TotalScan *scan)
{
    const ScannedGap *longest = NULL;
    int64_t missing_ns = 0;
    ARRAY_FOREACH (gap, scan->gaps) {
        missing_ns += gap->missing_ns;
        if (!longest || gap->missing_ns > longest->missing_ns)
            longest = gap;
    }
    if (!longest)
        return NULL;
    return json_pack("{sI sI sI sI sb}", "count", (json_int_t)scan->gaps.count, "missing_ns", (json_int_t)missing_ns,
                     "since_ns", (json_int_t)longest->since_ns, "until_ns", (json_int_t)longest->until_ns, "in_steps",
                     scan->step_ns > 0);
}

static json_t *describe_peaks(const TotalScan *scan)
{
    json_t *peaks = json_object();
    ARRAY_FOREACH (column, scan->columns) {
        if (!column->peak.present)
            continue;
        json_t *peak = sheet_describe_value(column->peak, column->is_pressure ? "%" : "");
        json_object_update_new(peak, json_pack("{sI sI}", "since_ns", (json_int_t)column->peak_since_ns, "until_ns",
                                               (json_int_t)column->peak_until_ns));
        json_object_set_new(peaks, column->name, peak);
    }
    return peaks;
}

int find_gaps_and_peaks(Findings *findings, Error *error)
{
    Report *plain = &findings->plain;
    SCOPED(total_scan_done) TotalScan scan = {plain, .step_ns = report_choose_step(plain, MAX_POINTS)};
    if (scan.step_ns > MAX_STEP_BELOW_MINUTE_NS)
        scan.step_ns = MAX(report_choose_step(plain, MAX_MINUTE_POINTS), NS_PER_MINUTE);
    SCOPED(json_decref) json_t *select = report_select(plain, SCOPE_SYSTEM);
    report_set_step(select, scan.step_ns);
    int r = rows_query_noting(plain->source.client, plain->source.session, select, &plain->source.notes, take_batch,
                              &scan, error);
    if (unless_absent(r) < 0)
        return r;
    int64_t missing_ns = plain->until_ns - scan.end_ns - scan.surplus_ns;
    if (scan.end_ns && missing_ns > MAX(slack_at_ends(plain), scan.last_length_ns / 2))
        add_gap(&scan, plain->until_ns, missing_ns);
    ARRAY_FOREACH (column, scan.columns)
        findings_add_qualities(findings, column->name, column->letters);
    return json_object_update_new(findings->facts,
                                  json_pack("{so* so}", "gaps", describe_gaps(&scan), "peaks", describe_peaks(&scan)));
}
