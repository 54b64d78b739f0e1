#include "client/formats/format.h"

#include "client/session.h"
#include "lib/clock.h"
#include "lib/nearest.h"
#include "lib/text.h"

#define QUIET_NS (500 * NS_PER_MS)
#define REDRAW_NS (200 * NS_PER_MS)

int format_find(const char *name, const Format **ret, Error *error)
{
    Nearest nearest = {.typed = name};
    REGISTRY_FOREACH (format, pmuctl_formats) {
        if (text_equal((*format)->name, name)) {
            *ret = *format;
            return 0;
        }
        nearest_offer(&nearest, (*format)->name);
    }
    return nearest_error(&nearest, "format", error);
}

int export_show(const Export *export, json_t **ret, Error *error)
{
    return session_show(export->invocation->client, export->session, ret, error);
}

Progress progress_begin(const Output *output)
{
    bool seen = isatty(STDERR_FILENO) && !isatty(fileno(output->stream));
    return (Progress){.next_draw_ns = seen ? clock_ns(CLOCK_MONOTONIC) + QUIET_NS : INT64_MAX};
}

void progress_show(Progress *progress, double share, uint64_t values)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns < progress->next_draw_ns)
        return;
    /* The cursor goes back, so that a note is written over this line and not after it. */
    fprintf(stderr, "exporting: %3.0f%%, %.1f M values\r", 100 * MAX(MIN(share, 1), 0), values / 1e6);
    progress->next_draw_ns = now_ns + REDRAW_NS;
    progress->drawn = true;
}

void progress_done(Progress *progress)
{
    if (progress->drawn)
        fprintf(stderr, "%40s\r", "");
}

typedef struct {
    BatchHandler *handler;
    void *context;
    Progress *progress;
    int64_t first_ns; /* Old data may have expired, so the range may begin before the rows do. */
    uint64_t values;
} ExportProgress;

static int watch_batch(void *context, const RecordBatch *batch, Error *error)
{
    ExportProgress *watcher = context;
    if (batch->record_count > 0) {
        if (watcher->values == 0)
            watcher->first_ns = batch->records[0].time_ns;
        watcher->values += batch->record_count * batch->column_count;
        double done_ns = batch->records[batch->record_count - 1].time_ns - watcher->first_ns;
        progress_show(watcher->progress, done_ns / MAX(batch->until_ns - watcher->first_ns, 1), watcher->values);
    }
    return watcher->handler(watcher->context, batch, error);
}

int export_rows(const Export *export, BatchHandler *handler, void *context, Error *error)
{
    SCOPED(progress_done) Progress progress = progress_begin(export->output);
    ExportProgress watcher = {.handler = handler, .context = context, .progress = &progress};
    return rows_query(export->invocation->client, export->session, export->select, watch_batch, &watcher, error);
}
