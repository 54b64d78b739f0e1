#include "query/waits/reader.h"

#include "lib/text.h"

#define CACHED_TARGETS 4096
#define NOT_READ (-1)

typedef struct {
    WaitTarget known;
    bool wanted;
} CachedTarget;

typedef struct {
    const WaitReader *reader;
    History *history;
    CachedTarget *cache; /* By id, modulo its size. */
    Layout *layout;
    int values[LAYOUT_MAX_COLUMNS]; /* For each of its columns, a ValueId or NOT_READ. */
    bool has_account, after_lost;
    size_t work;
    int result;
    Error *error;
} WaitScan;

static void forget(CachedTarget *entry)
{
    target_unref(entry->known.target);
    wait_name_done(&entry->known.name);
    *entry = (CachedTarget){0};
}

static bool ask(const WaitReader *reader, WaitTarget *known)
{
    const Target *target = known->target;
    if (!(reader->kinds & KIND_BIT(target->kind)))
        return false;
    bool understood = true;
    if (target->kind == TARGET_WAIT)
        understood = wait_name_parse(target->name, &known->name);
    else
        known->name.victim = target->name;
    return understood && reader->wants(reader->context, known);
}

/* NULL unless it is wanted. */
static const WaitTarget *look_up(WaitScan *scan, Target *target)
{
    CachedTarget *entry = &scan->cache[target->id % CACHED_TARGETS];
    if (entry->known.target != target) {
        forget(entry);
        entry->known.target = target_ref(target);
        entry->wanted = ask(scan->reader, &entry->known);
    }
    return entry->wanted ? &entry->known : NULL;
}

static bool wants_target(void *context, const Target *target)
{
    WaitScan *scan = context;
    WaitTarget known = {.target = (Target *)target};
    if (scan->result == 0)
        scan->result = reply_writer_poll(scan->history->reply_writer, &scan->work, 1, scan->error);
    bool wanted = scan->result == 0 && ask(scan->reader, &known);
    wait_name_done(&known.name);
    return wanted;
}

static int value_read_from(const WaitReader *reader, const Column *column)
{
    for (size_t i = 0; !column->unsupported && i < reader->value_count; i++)
        if (text_equal(column->name, value_infos[reader->values[i]].name))
            return reader->values[i];
    return NOT_READ;
}

static bool wants_column(void *context, const Column *column)
{
    return value_read_from(((const WaitScan *)context)->reader, column) != NOT_READ;
}

static void use_layout(WaitScan *scan, Layout *layout)
{
    layout_unref(EXCHANGE(scan->layout, layout_ref(layout)));
    scan->has_account = false;
    for (size_t i = 0; i < layout->columns.count; i++) {
        scan->values[i] = value_read_from(scan->reader, &layout->columns.items[i]);
        scan->has_account |= scan->values[i] == VALUE_CPU_WAIT && !layout->overlapping;
    }
}

static void pass_samples(WaitScan *scan, const Frame *frame)
{
    /* Samples and the roster are both in the order of the targets' ids. */
    Target *const *target = frame->roster->targets, *const *end = target + frame->roster->count;
    ARRAY_FOREACH (sample, frame->samples) {
        while (target < end && (*target)->id < sample->target)
            target++;
        if (target == end || (*target)->id != sample->target)
            continue;
        int value = sample->column >= COLUMN_CPUS_USED ? CPUS_USED : NOT_READ;
        if (sample->column < frame->layout->columns.count)
            value = scan->values[sample->column];
        const WaitTarget *known = value == NOT_READ ? NULL : look_up(scan, *target);
        if (known)
            scan->reader->sample(scan->reader->context, known, value, sample);
    }
}

static int visit(void *context, const Frame *frame)
{
    WaitScan *scan = context;
    scan->after_lost = false;
    if (frame->layout != scan->layout)
        use_layout(scan, frame->layout);
    if (scan->result == 0)
        scan->result =
            reply_writer_poll(scan->history->reply_writer, &scan->work, frame->samples.count + 1, scan->error);
    if (scan->result == 0 && scan->has_account)
        scan->result = scan->reader->frame(scan->reader->context, frame, scan->error);
    if (scan->result == 0 && scan->has_account)
        pass_samples(scan, frame);
    if (!scan->has_account && !frame->layout->overlapping && scan->reader->skip)
        scan->reader->skip(scan->reader->context);
    return scan->result == 0 ? 0 : -ECANCELED;
}

static int visit_lost(void *context, int64_t since_ns, int64_t until_ns)
{
    WaitScan *scan = context;
    lost_times_add(&scan->history->lost, (TimeRange){since_ns, until_ns}, scan->after_lost);
    scan->after_lost = true;
    return 0;
}

int wait_reader_run(const WaitReader *reader, History *history, Error *error)
{
    SCOPED(free) CachedTarget *cache = xcalloc(CACHED_TARGETS, sizeof(*cache));
    Error own;
    WaitScan scan = {.reader = reader, .history = history, .cache = cache, .error = &own};
    Scan request = {.session = history->session,
                    .since_ns = reader->range.since_ns,
                    .until_ns = reader->range.until_ns,
                    .rollups = reader->rollups,
                    .kinds = reader->kinds,
                    .wants_target = wants_target,
                    .wants_column = wants_column,
                    .visit = visit,
                    .lost = visit_lost,
                    .context = &scan};
    int r = store_scan(history->store, &request, error);
    for (size_t i = 0; i < CACHED_TARGETS; i++)
        forget(&cache[i]);
    layout_unref(scan.layout);
    if (scan.result < 0)
        *error = own;
    return scan.result ?: r;
}
