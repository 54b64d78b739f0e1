#include "profile/symbolizer.h"

#include "lib/text.h"
#include "profile/stack_namer.h"

/* A segment ends at these, so that names take bounded memory, and old samples can expire. */
#define MAX_SEGMENT_BYTES (4 << 20)
#define MAX_SEGMENT_NS NS_PER_HOUR
#define BYTES_A_PLACE 64
#define BLOCK_ROWS 32768
/* Beyond these, the oldest segments stop waiting for names. */
#define MAX_WAITING_SEGMENTS 256
#define MAX_WAITING_FRAMES (1 << 18)

/* A segment to which blocks can still be added. */
typedef struct {
    SegmentEncoder *encoder;
    ProfileBlock *last_block;
    LateNames late;
} OpenSegment;

struct Symbolizer {
    const StoredProfileSource *source;
    const SymbolizerSetup *setup;
    uint64_t lost, lost_stored;
    bool has_stored;

    OpenSegment segment;
    StackNamer namer;
    int64_t began_ns;
    size_t rows, samples;       /* Of the block under way. */
    ARRAY(OpenSegment) waiting; /* Earlier ones that take only late names. Oldest first. */
};

static void open_segment_done(OpenSegment *segment)
{
    segment_encoder_free(segment->encoder);
    profile_block_unref(segment->last_block);
    late_names_done(&segment->late);
}

static void begin_segment(Symbolizer *symbolizer)
{
    symbolizer->segment = (OpenSegment){.encoder = segment_encoder_new(symbolizer->source)};
    symbolizer->namer = (StackNamer){.symbols = symbolizer->setup->symbols,
                                     .encoder = symbolizer->segment.encoder,
                                     .late = &symbolizer->segment.late};
    symbolizer->began_ns = clock_ns(CLOCK_MONOTONIC);
}

Symbolizer *symbolizer_new(const StoredProfileSource *source, const SymbolizerSetup *setup)
{
    Symbolizer *symbolizer = xmemdup(&(Symbolizer){.source = source, .setup = setup}, sizeof(*symbolizer));
    begin_segment(symbolizer);
    return symbolizer;
}

void symbolizer_free(Symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    stack_namer_done(&symbolizer->namer);
    open_segment_done(&symbolizer->segment);
    ARRAY_FOREACH (segment, symbolizer->waiting)
        open_segment_done(segment);
    free(symbolizer->waiting.items);
    free(symbolizer);
}

void symbolizer_add(Symbolizer *symbolizer, const RawSample *raw_sample)
{
    SegmentEncoder *encoder = symbolizer->segment.encoder;
    ProfileRow row = raw_sample->row;
    const char *process = text_equal(raw_sample->process, raw_sample->command) ? NULL : raw_sample->process;
    row.thread =
        segment_encoder_thread(encoder, &(StoredProfileThread){raw_sample->pid, raw_sample->tid, raw_sample->command,
                                                               raw_sample->cgroup, process});
    if (!row_is_state(&row)) {
        row.stack = stack_namer_find(&symbolizer->namer, raw_sample);
        symbolizer->samples++;
    }
    segment_encoder_add(encoder, &row);
    symbolizer->rows++;
    if (symbolizer->rows == BLOCK_ROWS)
        symbolizer_flush(symbolizer);
}

void symbolizer_add_lost(Symbolizer *symbolizer, uint64_t samples)
{
    symbolizer->lost += samples;
}

static bool store_block(const SymbolizerSetup *setup, OpenSegment *segment, uint64_t lost)
{
    if (segment->last_block && segment->last_block->refused)
        return false;
    profile_block_unref(segment->last_block);
    segment->last_block = segment_encoder_flush(segment->encoder, lost);
    if (!setup->standing && store_users_full(setup->store)) {
        strings_add_unique(setup->notes, "samples were dropped, since users' sessions fill their half of the store");
        return false;
    }
    return store_add_profile(setup->store, setup->session, segment->last_block);
}

static void name_earlier_segments(Symbolizer *symbolizer)
{
    size_t frames = 0;
    for (size_t i = symbolizer->waiting.count, newer = 0; i-- > 0;) {
        OpenSegment *segment = &symbolizer->waiting.items[i];
        bool usable = true;
        if (late_names_update(&segment->late, segment->encoder, symbolizer->setup->symbols))
            usable = store_block(symbolizer->setup, segment, /* lost */ 0);
        frames += segment->late.count;
        if (usable && segment->late.count > 0 && frames <= MAX_WAITING_FRAMES && newer < MAX_WAITING_SEGMENTS) {
            newer++;
            continue;
        }
        open_segment_done(segment);
        ARRAY_REMOVE_AT(symbolizer->waiting, segment);
    }
}

static void replace_segment(Symbolizer *symbolizer, bool is_stored)
{
    stack_namer_done(&symbolizer->namer);
    segment_encoder_close_tables(symbolizer->segment.encoder);
    if (is_stored && symbolizer->segment.late.count > 0)
        ARRAY_PUSH(symbolizer->waiting, symbolizer->segment);
    else
        open_segment_done(&symbolizer->segment);
    begin_segment(symbolizer);
}

static void flush(Symbolizer *symbolizer, bool even_if_empty)
{
    OpenSegment *segment = &symbolizer->segment;
    name_earlier_segments(symbolizer);
    bool renamed = late_names_update(&segment->late, segment->encoder, symbolizer->setup->symbols);
    if (symbolizer->rows == 0 && symbolizer->lost == symbolizer->lost_stored && !renamed && !even_if_empty)
        return;
    bool stored = store_block(symbolizer->setup, segment, symbolizer->lost - symbolizer->lost_stored);
    if (stored)
        symbolizer->lost_stored = symbolizer->lost;
    else
        symbolizer->lost += symbolizer->samples;
    symbolizer->has_stored |= stored;
    symbolizer->rows = symbolizer->samples = 0;
    size_t bytes = segment_encoder_memory(segment->encoder) + BYTES_A_PLACE * symbolizer->namer.places;
    if (!stored || bytes > MAX_SEGMENT_BYTES || clock_ns(CLOCK_MONOTONIC) - symbolizer->began_ns > MAX_SEGMENT_NS)
        replace_segment(symbolizer, stored);
}

void symbolizer_flush(Symbolizer *symbolizer)
{
    flush(symbolizer, /* even_if_empty */ false);
}

void symbolizer_finish(Symbolizer *symbolizer)
{
    flush(symbolizer, /* even_if_empty */ !symbolizer->has_stored);
}

uint64_t symbolizer_lost(const Symbolizer *symbolizer)
{
    return symbolizer->lost;
}
