#include "client/formats/format.h"

#include "client/session.h"
#include "lib/clock.h"
#include "lib/log.h"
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
    const NoteList *notes;
    size_t notes_printed;
    int64_t first_ns; /* Old data may have expired, so the range may begin before the rows do. */
    uint64_t values;
} ExportStream;

static void print_new_notes(ExportStream *stream)
{
    for (; stream->notes_printed < stream->notes->count; stream->notes_printed++)
        log_warning("%s", stream->notes->items[stream->notes_printed].text);
}

static int pass_batch_on(void *context, const RecordBatch *batch, Error *error)
{
    ExportStream *stream = context;
    print_new_notes(stream);
    if (batch->record_count > 0) {
        if (stream->values == 0)
            stream->first_ns = batch->records[0].time_ns;
        stream->values += batch->record_count * batch->column_count;
        double done_ns = batch->records[batch->record_count - 1].time_ns - stream->first_ns;
        progress_show(stream->progress, done_ns / MAX(batch->until_ns - stream->first_ns, 1), stream->values);
    }
    return stream->handler(stream->context, batch, error);
}

int export_rows(const Export *export, BatchHandler *handler, void *context, Error *error)
{
    SCOPED(progress_done) Progress progress = progress_begin(export->output);
    ExportStream stream = {.handler = handler,
                           .context = context,
                           .progress = &progress,
                           .notes = export->notes,
                           .notes_printed = export->notes->count};
    return rows_query_noting(export->invocation->client, export->session, export->select, export->notes, pass_batch_on,
                             &stream, error);
}
