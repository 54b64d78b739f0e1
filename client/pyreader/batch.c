#include "client/pyreader/batch.h"

#include "proto/varlink.h"

/* Past the first a call takes no new stack, and past the second no row. The rest is room for one large stack. */
#define NEW_STACK_BYTES (VARLINK_MAX_CALL_BYTES / 3)
#define FULL_CALL_BYTES (VARLINK_MAX_CALL_BYTES * 2 / 3)

typedef enum {
    COLUMN_FRAMES,
    COLUMN_STACKS,
    COLUMN_THREADS,
    COLUMN_STACK,
    COLUMN_THREAD,
    COLUMN_WEIGHT,
    COLUMN_TIME,
    COLUMN_CATEGORY,
    CALL_COLUMNS,
} CallColumn;

/* One call of AddProfile, whose indexes count within it. */
typedef struct {
    Buffer columns[CALL_COLUMNS];
    Map frames, stacks, threads; /* From the batch's numbers to the indexes plus 1. */
} CallText;

static uint32_t intern(SampleBatch *batch, BatchNames *names, Buffer *text)
{
    buffer_add_bytes(text, "}", sizeof("}"));
    uintptr_t number = (uintptr_t)map_get_named(&names->numbers, text->items);
    if (number)
        return number;
    const char *kept = *ARRAY_PUSH(names->texts, xstrdup(text->items));
    map_put_named(&names->numbers, kept, (void *)names->texts.count);
    batch->bytes += text->count + 2 * sizeof(MapEntry);
    return names->texts.count;
}

uint32_t batch_frame(SampleBatch *batch, const char *function, const char *file, const char *module, int line)
{
    SCOPED(buffer_done) Buffer text = {0};
    buffer_add(&text, "{\"kind\":\"python\",\"function\":");
    buffer_add_json(&text, function);
    if (file) {
        buffer_add(&text, ",\"file\":");
        buffer_add_json(&text, file);
    }
    if (module) {
        buffer_add(&text, ",\"module\":");
        buffer_add_json(&text, module);
    }
    buffer_add(&text, ",\"line\":");
    buffer_add_integer(&text, line);
    return intern(batch, &batch->frames, &text);
}

uint32_t batch_thread(SampleBatch *batch, pid_t pid, pid_t tid, const char *name)
{
    SCOPED(buffer_done) Buffer text = {0};
    buffer_add(&text, "{\"pid\":");
    buffer_add_integer(&text, pid);
    buffer_add(&text, ",\"tid\":");
    buffer_add_integer(&text, tid);
    buffer_add(&text, ",\"command\":");
    buffer_add_json(&text, name);
    return intern(batch, &batch->threads, &text);
}

static uint32_t intern_call(SampleBatch *batch, uint32_t caller, uint32_t frame)
{
    uint64_t key = (uint64_t)caller << 32 | frame;
    uintptr_t number = (uintptr_t)map_get(&batch->call_numbers, key);
    if (number)
        return number;
    ARRAY_PUSH(batch->calls, (BatchCall){.caller = caller, .frame = frame});
    map_put(&batch->call_numbers, key, (void *)batch->calls.count);
    batch->bytes += sizeof(BatchCall) + 2 * sizeof(MapEntry);
    return batch->calls.count;
}

/* A deep stack mostly repeats the last one, and following that is much cheaper than a lookup for each frame. */
uint32_t batch_call(SampleBatch *batch, uint32_t caller, uint32_t frame)
{
    uint32_t last = caller ? batch->calls.items[caller - 1].last_callee : 0;
    if (last && batch->calls.items[last - 1].frame == frame)
        return last;
    uint32_t call = intern_call(batch, caller, frame);
    if (caller)
        batch->calls.items[caller - 1].last_callee = call;
    return call;
}

static Buffer *next_item(CallText *call, CallColumn column)
{
    Buffer *text = &call->columns[column];
    if (text->count > 0)
        buffer_add_char(text, ',');
    return text;
}

static size_t index_of_name(CallText *call, CallColumn column, Map *indexes, const BatchNames *names, uint32_t number)
{
    if (!map_get(indexes, number)) {
        buffer_add(next_item(call, column), names->texts.items[number - 1]);
        map_put(indexes, number, (void *)(indexes->count + 1));
    }
    return (uintptr_t)map_get(indexes, number) - 1;
}

static size_t index_of_stack(CallText *call, const SampleBatch *batch, uint32_t stack)
{
    if (map_get(&call->stacks, stack))
        return (uintptr_t)map_get(&call->stacks, stack) - 1;
    uint32_t frames[BATCH_MAX_DEPTH];
    size_t depth = 0;
    for (uint32_t rest = stack; rest; rest = batch->calls.items[rest - 1].caller) {
        assert(depth < BATCH_MAX_DEPTH);
        frames[depth++] = batch->calls.items[rest - 1].frame;
    }
    Buffer *text = next_item(call, COLUMN_STACKS);
    buffer_add_char(text, '[');
    while (depth-- > 0) {
        buffer_add_integer(text, index_of_name(call, COLUMN_FRAMES, &call->frames, &batch->frames, frames[depth]));
        buffer_add(text, depth > 0 ? "," : "");
    }
    buffer_add_char(text, ']');
    map_put(&call->stacks, stack, (void *)(call->stacks.count + 1));
    return call->stacks.count - 1;
}

/* Returns the size of the call so far. */
static size_t add_row(CallText *call, const SampleBatch *batch, const BatchRow *row)
{
    size_t stack = index_of_stack(call, batch, row->stack);
    size_t thread = index_of_name(call, COLUMN_THREADS, &call->threads, &batch->threads, row->thread);
    buffer_add_integer(next_item(call, COLUMN_STACK), stack);
    buffer_add_integer(next_item(call, COLUMN_THREAD), thread);
    buffer_add_integer(next_item(call, COLUMN_WEIGHT), row->weight_ns);
    buffer_add_integer(next_item(call, COLUMN_TIME), row->monotonic_ns);
    buffer_add_char(&call->columns[COLUMN_CATEGORY], row->category);
    size_t bytes = 0;
    for (size_t i = 0; i < CALL_COLUMNS; i++)
        bytes += call->columns[i].count;
    return bytes;
}

static void finish_call(CallText *call, SampleBatch *batch, Buffer *out)
{
    static const char *const before[CALL_COLUMNS] = {
        ",\"frames\":[",  "],\"stacks\":[", "],\"threads\":[",      "],\"samples\":{\"stack\":[",
        "],\"thread\":[", "],\"weight\":[", "],\"monotonic_ns\":[", "],\"category\":\"",
    };
    buffer_add(out, "{\"frequency_hz\":");
    buffer_add_integer(out, batch->frequency_hz);
    buffer_add(out, ",\"lost\":");
    buffer_add_integer(out, EXCHANGE(batch->lost, 0));
    for (size_t i = 0; i < CALL_COLUMNS; i++) {
        buffer_add(out, before[i]);
        buffer_add_buffer(out, &call->columns[i]);
        buffer_done(&call->columns[i]);
    }
    buffer_add_bytes(out, "\"}}", sizeof("\"}}"));
    map_done(&call->frames);
    map_done(&call->stacks);
    map_done(&call->threads);
}

static void names_done(BatchNames *names)
{
    strings_done(&names->texts);
    map_done(&names->numbers);
}

/* The rows of a stack stay together, or each call would repeat most of the frames. It leaves the rows that do not fit.
 */
static void write_call(SampleBatch *batch, Buffer *out)
{
    CallText call = {0};
    size_t bytes = 0, left = 0;
    ARRAY_FOREACH (row, batch->rows) {
        if (row->weight_ns <= 0)
            continue;
        if (bytes < (map_get(&call.stacks, row->stack) ? FULL_CALL_BYTES : NEW_STACK_BYTES))
            bytes = add_row(&call, batch, row);
        else
            batch->rows.items[left++] = *row;
    }
    batch->rows.count = left;
    if (bytes > 0 || batch->lost > 0)
        finish_call(&call, batch, out);
}

void batch_flush(SampleBatch *batch, Buffer *out)
{
    while (batch->rows.count > 0 || batch->lost > 0)
        write_call(batch, out);

    names_done(&batch->frames);
    names_done(&batch->threads);
    map_done(&batch->call_numbers);
    free(batch->calls.items);
    free(batch->rows.items);
    *batch = (SampleBatch){.frequency_hz = batch->frequency_hz};
}
