/* What a range holds, without decoding its frames. */
#include "store/scan.h"
#include "store/scan_plan.h"

/* Visits those that `previous` does not have. Returns the callback's failure. */
static int visit_new_names(const TargetSearch *search, const NameTable *names, const NameTable *previous)
{
    ARRAY_FOREACH (entry, names->entries) {
        if (!kind_is_wanted(search->kinds, entry->kind) || names_have(previous, names, entry))
            continue;
        SCOPED(target_unref) Target *target = names_target(names, entry);
        if (!target)
            continue;
        int r = search->visit(search->context, target);
        if (r < 0)
            return r;
    }
    return 0;
}

typedef enum {
    NAMES_LOADED,
    NAMES_EXPIRED,
    NAMES_LOST,
} NamesOutcome;

static NamesOutcome load_chunk(NameReader *reader, const TargetSearch *search, const Part *planned)
{
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(reader->db);
    Part chunk = scan_plan_reread(reader->db, planned);
    if (chunk.layout == 0)
        return chunk.position == 0 ? NAMES_EXPIRED : NAMES_LOST;
    int r = name_reader_load_chunk(reader, &chunk, /* in_full */ kinds_left_out_of_rollups(search->kinds) != 0);
    return r == 0 ? NAMES_LOADED : NAMES_LOST;
}

static void report_lost(const TargetSearch *search, const Part *part)
{
    if (search->lost)
        search->lost(search->context, MAX(part->first_ns, search->since_ns), MIN(part->last_ns + 1, search->until_ns));
}

int scan_targets(Db *db, const TargetSearch *search, int *ret_callback, Error *error)
{
    SCOPED(scan_plan_done) ScanPlan plan = {0};
    int r =
        scan_plan_make(db, search->session, search->since_ns, search->until_ns, /* with_names */ true, &plan, error);
    if (r < 0)
        return r;
    SCOPED(name_reader_done) NameReader reader = {.db = db};
    SCOPED(memory_charge_done) MemoryCharge charge = {0};
    db->has_called_back = true;
    const NameTable none = {0};
    int64_t batch_layout = 0;
    *ret_callback = 0;
    for (size_t i = 0; i < plan.parts.count && *ret_callback == 0 && !db_failed(db); i++) {
        const Part *part = &plan.parts.items[i];
        if (part->layout == 0) {
            report_lost(search, part);
            continue;
        }
        if (!part->unconverted && search->kinds != 0 && (part->kinds & search->kinds) == 0)
            continue;
        if (part->is_batch && part->layout != batch_layout) {
            batch_layout = part->layout;
            *ret_callback = visit_new_names(search, map_get(&plan.batch_names, batch_layout),
                                            batch_layout == reader.layout ? &reader.names : &none);
        } else if (!part->is_batch) {
            NamesOutcome outcome = load_chunk(&reader, search, part);
            if (outcome == NAMES_LOST)
                report_lost(search, part);
            if (outcome != NAMES_LOADED)
                continue;
            r = memory_charge_set(&charge, name_reader_bytes(&reader), error);
            if (r < 0)
                return r;
            *ret_callback = visit_new_names(search, &reader.names, &reader.previous);
        }
    }
    return db_check(db, error);
}

/* The frames of one layout. */
typedef struct {
    int64_t layout; /* First, for compare_layouts(). */
    int64_t since_ns, until_ns;
    KindSet kinds;
    bool unconverted;
} LayoutSpan;

typedef ARRAY(LayoutSpan) LayoutSpans;

static int compare_layouts(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Format 1 knows only the kinds that a layout ever had. */
static KindSet kinds_in_rows(Db *db, int64_t layout)
{
    return db_run(db, "SELECT sum(DISTINCT 1 << kind) FROM targets WHERE layout = ?", DB_INT(layout));
}

static int find_spans(Db *db, int64_t session, int64_t since_ns, int64_t until_ns, LayoutSpans *ret, Error *error)
{
    SCOPED(scan_plan_done) ScanPlan plan = {0};
    int r = scan_plan_make(db, session, since_ns, until_ns, /* with_names */ false, &plan, error);
    if (r < 0)
        return r;
    ARRAY_FOREACH (part, plan.parts) {
        if (part->layout == 0)
            continue;
        LayoutSpan *span = NULL;
        for (size_t i = ret->count; i > 0 && !span; i--)
            if (ret->items[i - 1].layout == part->layout)
                span = &ret->items[i - 1];
        if (!span)
            span = ARRAY_PUSH(*ret, (LayoutSpan){part->layout, part->first_ns, part->end_ns, 0, false});
        span->since_ns = MIN(span->since_ns, part->first_ns);
        span->until_ns = MAX(span->until_ns, part->end_ns);
        span->kinds |= part->kinds;
        span->unconverted |= part->unconverted;
    }
    SCOPED(sqlite3_reset) sqlite3_stmt *snapshot = db_hold_snapshot(db);
    ARRAY_FOREACH (span, *ret)
        if (span->unconverted && db->converting)
            span->kinds |= kinds_in_rows(db, span->layout);
    if (ret->count > 0)
        qsort(ret->items, ret->count, sizeof(LayoutSpan), compare_layouts);
    return db_check(db, error);
}

int scan_stretches(Db *db, const Scan *scan, KindSet kinds, Stretches *ret, Error *error)
{
    LayoutSpans spans = {0};
    int r = find_spans(db, scan->session, scan->since_ns, scan->until_ns, &spans, error);
    for (size_t i = 0; r == 0 && i < spans.count; i++)
        ARRAY_PUSH(*ret, (Stretch){spans.items[i].since_ns, spans.items[i].until_ns, spans.items[i].kinds & kinds});
    free(spans.items);
    return r;
}

int scan_kinds(Db *db, int64_t session, int64_t since_ns, int64_t until_ns, KindSet *ret, Error *error)
{
    LayoutSpans spans = {0};
    int r = find_spans(db, session, since_ns, until_ns, &spans, error);
    *ret = 0;
    ARRAY_FOREACH (span, spans)
        *ret |= span->kinds & (KindSet)((UINT64_C(1) << TARGET_KIND_COUNT) - 1);
    free(spans.items);
    return r;
}
