#include <inttypes.h>

#include "lib/buffer.h"
#include "lib/map.h"
#include "profile/codec.h"
#include "store/encoder.h"

/* What a map and the allocator add to each name. */
#define ENTRY_BYTES 64

const char *const frame_kind_names[] = {"native", "kernel", "jit", "python", NULL};

typedef struct {
    Map numbers; /* From the text of an entry, which it owns, to its number plus 1. */
    uintptr_t count;
} EntryTable;

struct SegmentEncoder {
    int64_t segment, part;
    EntryTable strings, frames, threads;
    Map stacks; /* From a caller and a frame to a number. */
    size_t memory;
    int64_t last_wall_ns; /* Of the last block. */

    /* The block under way. */
    Buffer names;
    BitWriter rows;
    RowPredictors predictors;
    uint64_t row_count;
    int64_t first_ns, last_ns; /* Monotonic. */
};

static void add_entry(SegmentEncoder *encoder, const char *text)
{
    buffer_add_char(&encoder->names, encoder->names.count == 0 ? '[' : ',');
    buffer_add(&encoder->names, text);
}

/* Takes the text over. */
static uint32_t intern(SegmentEncoder *encoder, EntryTable *table, char *text)
{
    uintptr_t known = (uintptr_t)map_get_named(&table->numbers, text);
    if (known) {
        free(text);
        return known - 1;
    }
    add_entry(encoder, text);
    encoder->memory += ENTRY_BYTES + strlen(text);
    table->count++;
    map_put_named(&table->numbers, text, (void *)table->count); /* NOLINT(performance-no-int-to-ptr) */
    return table->count - 1;
}

/* From 1, and 0 for NULL. */
static uint32_t intern_string(SegmentEncoder *encoder, const char *text)
{
    if (!text)
        return 0;
    Buffer json = {0};
    buffer_add_json(&json, text);
    buffer_add_char(&json, '\0');
    return intern(encoder, &encoder->strings, json.items) + 1;
}

/* The wall time, so that segments sort by their start, but never the same number twice. */
static int64_t new_segment_id(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static int64_t last;
    LOCK_SCOPE(&mutex);
    last = MAX(last + 1, clock_ns(CLOCK_REALTIME) / NS_PER_US);
    return last;
}

SegmentEncoder *segment_encoder_new(const StoredProfileSource *source)
{
    SegmentEncoder *encoder = xcalloc(1, sizeof(*encoder));
    encoder->segment = new_segment_id();
    uint32_t name = intern_string(encoder, source->name), unit = intern_string(encoder, source->unit);
    SCOPED(free) char *text = xasprintf("[%u,%u,%d]", name, unit, source->frequency_hz);
    add_entry(encoder, text);
    return encoder;
}

static void free_entries(EntryTable *table)
{
    MAP_FOREACH (entry, &table->numbers)
        free((char *)entry->name);
    map_done(&table->numbers);
    table->numbers = (Map){0};
}

void segment_encoder_close_tables(SegmentEncoder *encoder)
{
    free_entries(&encoder->strings);
    free_entries(&encoder->frames);
    free_entries(&encoder->threads);
    map_done(&encoder->stacks);
    encoder->stacks = (Map){0};
}

void segment_encoder_free(SegmentEncoder *encoder)
{
    if (!encoder)
        return;
    segment_encoder_close_tables(encoder);
    buffer_done(&encoder->names);
    bytes_done(&encoder->rows.bytes);
    free(encoder);
}

static char *frame_entry(SegmentEncoder *encoder, const StoredProfileFrame *frame)
{
    uint32_t function = intern_string(encoder, frame->function), file = intern_string(encoder, frame->file);
    uint32_t module = intern_string(encoder, frame->module), build_id = intern_string(encoder, frame->build_id);
    return xasprintf("[%u,%u,%u,%u,%u,%u]", frame->kind, function, file, frame->line, module, build_id);
}

uint32_t segment_encoder_frame(SegmentEncoder *encoder, const StoredProfileFrame *frame)
{
    return intern(encoder, &encoder->frames, frame_entry(encoder, frame));
}

uint32_t segment_encoder_new_frame(SegmentEncoder *encoder, const StoredProfileFrame *frame)
{
    SCOPED(free) char *text = frame_entry(encoder, frame);
    add_entry(encoder, text);
    encoder->memory += ENTRY_BYTES;
    return encoder->frames.count++;
}

void segment_encoder_rename(SegmentEncoder *encoder, uint32_t frame, const char *function)
{
    SCOPED(free) char *start = xasprintf("{\"frame\":%u,\"function\":", frame);
    add_entry(encoder, start);
    buffer_add_json(&encoder->names, function);
    buffer_add_char(&encoder->names, '}');
}

uint32_t segment_encoder_thread(SegmentEncoder *encoder, const StoredProfileThread *thread)
{
    uint32_t command = intern_string(encoder, thread->command), cgroup = intern_string(encoder, thread->cgroup);
    SCOPED(free) char *process = thread->process ? xasprintf(",%u", intern_string(encoder, thread->process)) : NULL;
    return intern(encoder, &encoder->threads,
                  xasprintf("[%u,%u,%u,%u%s]", thread->pid, thread->tid, command, cgroup, process ?: ""));
}

uint32_t segment_encoder_call(SegmentEncoder *encoder, uint32_t caller_stack, uint32_t frame)
{
    uint64_t key = (uint64_t)caller_stack << 32 | frame;
    uintptr_t stack = (uintptr_t)map_get(&encoder->stacks, key);
    if (stack)
        return stack;
    stack = encoder->stacks.count + 1;
    map_put(&encoder->stacks, key, (void *)stack); /* NOLINT(performance-no-int-to-ptr) */
    char text[48];
    snprintf(text, sizeof(text), "[%" PRIuPTR ",%u]", stack - caller_stack, frame);
    add_entry(encoder, text);
    encoder->memory += ENTRY_BYTES;
    return stack;
}

void segment_encoder_add(SegmentEncoder *encoder, const ProfileRow *row)
{
    BitWriter *bits = &encoder->rows;
    RowPredictors *predictors = &encoder->predictors;
    predicted_put(bits, &predictors->kind, row->kind);
    predicted_put(bits, &predictors->thread, row->thread);
    uint64_t step = row->monotonic_ns - EXCHANGE(predictors->monotonic_ns, row->monotonic_ns);
    if (encoder->row_count == 0)
        number_put(bits, step);
    else
        predicted_put(bits, &predictors->step, zigzag(step));
    if (row_is_state(row)) {
        number_put(bits, row->length_ns);
        number_put(bits, row->cpu);
    } else {
        number_put(bits, row->stack);
        predicted_put(bits, &predictors->weight, row->weight);
        predicted_put(bits, &predictors->count, row->count);
    }

    int64_t end_ns = row->monotonic_ns + (row_is_state(row) ? row->length_ns : 0);
    int64_t start_ns = row->monotonic_ns - (row->kind == ROW_ASLEEP ? MIN(row->weight, row->monotonic_ns) : 0);
    bool first = encoder->row_count == 0;
    encoder->row_count++;
    encoder->first_ns = first ? start_ns : MIN(encoder->first_ns, start_ns);
    encoder->last_ns = first ? end_ns : MAX(encoder->last_ns, end_ns);
}

static Bytes compress(ZSTD_CCtx *compressor, const void *data, size_t size)
{
    Bytes packed = {0};
    ARRAY_RESERVE(packed, ZSTD_compressBound(size));
    size_t length = ZSTD_compress2(compressor, packed.items, packed.capacity, data, size);
    if (ZSTD_isError(length))
        abort(); /* With room for the bound, only memory can run out. */
    packed.count = length;
    return packed;
}

ProfileBlock *segment_encoder_flush(SegmentEncoder *encoder, uint64_t lost)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), offset_ns = clock_ns(CLOCK_REALTIME) - now_ns;
    /* A block that only renames does not make the segment longer. */
    int64_t empty_ns = lost == 0 && encoder->part > 0 ? encoder->last_wall_ns : offset_ns + now_ns;
    ProfileBlock block = {
        .references = 1,
        .segment = encoder->segment,
        .part = encoder->part++,
        .first_ns = encoder->row_count > 0 ? offset_ns + encoder->first_ns : empty_ns,
        .last_ns = encoder->row_count > 0 ? offset_ns + encoder->last_ns : empty_ns,
    };
    encoder->last_wall_ns = block.last_ns;
    SCOPED(ZSTD_freeCCtx) ZSTD_CCtx *compressor = compressor_new();
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, 3); /* Names are text. */
    if (encoder->names.count > 0) {
        buffer_add_char(&encoder->names, ']');
        block.names = compress(compressor, encoder->names.items, encoder->names.count);
    }

    BitWriter head = {0};
    number_put(&head, zigzag(offset_ns));
    number_put(&head, lost);
    number_put(&head, encoder->row_count);
    SCOPED(bytes_done) Bytes plain = {0};
    bits_copy(&head, &plain);
    bits_copy(&encoder->rows, &plain);
    block.samples = compress(compressor, plain.items, plain.count);

    bytes_done(&head.bytes);
    bytes_done(&encoder->rows.bytes);
    buffer_done(&encoder->names);
    encoder->names = (Buffer){0};
    encoder->rows = (BitWriter){0};
    encoder->predictors = (RowPredictors){0};
    encoder->row_count = 0;
    return xmemdup(&block, sizeof(block));
}

size_t segment_encoder_memory(const SegmentEncoder *encoder)
{
    return encoder->memory;
}
