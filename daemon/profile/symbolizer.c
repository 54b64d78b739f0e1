#include "profile/symbolizer.h"

#include <linux/perf_event.h>

#include "profile/codec.h"
#include "profile/symbols.h"

/* A segment ends at these, so that names take bounded memory, and old samples can expire. */
#define MAX_SEGMENT_BYTES (4 << 20)
#define MAX_SEGMENT_NS NS_PER_HOUR
#define BLOCK_ROWS 32768
#define MAX_FRAMES_AT_A_PLACE 32
#define UNKNOWN "[unknown]"

/* The frames at one place in a file: the function, and those that are inlined there. Outermost first. */
typedef struct {
    uint32_t count;
    uint32_t frames[];
} InlineChain;

struct Symbolizer {
    const StoredProfileSource *source;
    Store *store;
    int64_t session;
    bool standing;
    Strings *notes;
    Symbols *symbols;
    Binary *kernel;
    uint64_t lost, lost_stored;

    SegmentEncoder *encoder;
    int64_t began_ns;
    Map files;     /* From a binary's id to a map of its places. */
    Map generated; /* The same for generated code, which moves, and so is forgotten with each block. */
    size_t places;
    size_t rows, samples; /* Of the block under way. */
    ProfileBlock *last_block;
};

static void forget_places(Map *files)
{
    MAP_FOREACH (file, files) {
        MAP_FOREACH (place, (Map *)file->value)
            free(place->value);
        map_done(file->value);
        free(file->value);
    }
    map_done(files);
}

static void end_segment(Symbolizer *symbolizer)
{
    segment_encoder_free(STEAL(symbolizer->encoder));
    profile_block_unref(STEAL(symbolizer->last_block));
    forget_places(&symbolizer->files);
    forget_places(&symbolizer->generated);
    symbolizer->places = 0;
}

static void begin_segment(Symbolizer *symbolizer)
{
    end_segment(symbolizer);
    symbolizer->encoder = segment_encoder_new(symbolizer->source);
    symbolizer->began_ns = clock_ns(CLOCK_MONOTONIC);
}

Symbolizer *symbolizer_new(const StoredProfileSource *source, Store *store, int64_t session, bool standing,
                           Strings *notes)
{
    Symbolizer *symbolizer = xcalloc(1, sizeof(*symbolizer));
    *symbolizer = (Symbolizer){.source = source,
                               .store = store,
                               .session = session,
                               .standing = standing,
                               .notes = notes,
                               .symbols = symbols_new(notes),
                               .kernel = binary_for_kernel()};
    begin_segment(symbolizer);
    return symbolizer;
}

void symbolizer_free(Symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    end_segment(symbolizer);
    symbols_free(symbolizer->symbols);
    binary_unref(symbolizer->kernel);
    free(symbolizer);
}

static InlineChain *name_place(Symbolizer *symbolizer, Binary *binary, uint64_t where)
{
    static const FrameKind kinds[] = {
        [FILE_ELF] = FRAME_NATIVE, [FILE_KALLSYMS] = FRAME_KERNEL, [FILE_PERF_MAP] = FRAME_JIT};
    SCOPED(json_decref) json_t *answer = symbols_name(symbolizer->symbols, binary, where);
    const json_t *frames = json_object_get(answer, "frames");
    uint32_t count = MIN(MAX(json_array_size(frames), 1), MAX_FRAMES_AT_A_PLACE);
    InlineChain *place = xcalloc(1, sizeof(*place) + count * sizeof(uint32_t));
    while (place->count < count) {
        const json_t *frame = json_array_get(frames, count - 1 - place->count);
        place->frames[place->count++] = segment_encoder_frame(
            symbolizer->encoder,
            &(StoredProfileFrame){.kind = kinds[binary->kind],
                                  .function = json_string_value(json_array_get(frame, 0)) ?: UNKNOWN,
                                  .file = json_string_value(json_array_get(frame, 1)),
                                  .line = json_integer_value(json_array_get(frame, 2)),
                                  .module = binary->path,
                                  .build_id = json_get_string(answer, "build_id")});
    }
    return place;
}

static const InlineChain *find_place(Symbolizer *symbolizer, Binary *binary, uint64_t where)
{
    Map *files = binary->kind == FILE_PERF_MAP ? &symbolizer->generated : &symbolizer->files;
    Map *places = map_get(files, binary->id);
    if (!places) {
        places = xcalloc(1, sizeof(*places));
        map_put(files, binary->id, places);
    }
    InlineChain *place = map_get(places, where);
    if (!place) {
        place = name_place(symbolizer, binary, where);
        map_put(places, where, place);
        symbolizer->places += files == &symbolizer->files;
    }
    return place;
}

/* Innermost first. */
typedef struct {
    uint32_t frames[PROFILE_MAX_DEPTH];
    size_t depth;
} StackTrace;

static void add_place(StackTrace *trace, const InlineChain *place)
{
    for (size_t i = place->count; i-- > 0 && trace->depth < PROFILE_MAX_DEPTH;)
        trace->frames[trace->depth++] = place->frames[i];
}

/* Returns false if nothing is mapped at the address. The rest of the stack is then unreliable. */
static bool add_user_address(Symbolizer *symbolizer, StackTrace *trace, const AddressSpace *address_space,
                             uint64_t address)
{
    const Mapping *mapping = address_space_find(address_space, address);
    if (!mapping)
        return false;
    uint64_t where = mapping->binary->kind == FILE_ELF ? address - mapping->start + mapping->offset : address;
    add_place(trace, find_place(symbolizer, mapping->binary, where));
    return true;
}

static void add_chain(Symbolizer *symbolizer, StackTrace *trace, const RawSample *raw_sample)
{
    uint64_t context = 0;
    bool returning = false;
    for (const uint64_t *entry = raw_sample->chain; entry < raw_sample->chain + raw_sample->depth; entry++) {
        if (*entry >= (uint64_t)PERF_CONTEXT_MAX) {
            context = *entry;
            returning = false;
            continue;
        }
        /* A return address is past the call, and may be on the next line or in the next function. */
        uint64_t address = returning ? *entry - 1 : *entry;
        returning = true;
        bool mapped = true;
        if (context == (uint64_t)PERF_CONTEXT_KERNEL)
            add_place(trace, find_place(symbolizer, symbolizer->kernel, address));
        else if (context == (uint64_t)PERF_CONTEXT_USER)
            mapped = add_user_address(symbolizer, trace, raw_sample->address_space, address);
        if (!mapped)
            return;
    }
}

static uint32_t find_stack(Symbolizer *symbolizer, const RawSample *raw_sample)
{
    StackTrace trace;
    trace.depth = 0;
    add_chain(symbolizer, &trace, raw_sample);
    uint64_t addresses[UNWIND_MAX_DEPTH];
    size_t count = 0;
    if (raw_sample->state)
        count = symbols_unwind(symbolizer->symbols, raw_sample->address_space, raw_sample->state, addresses);
    bool mapped = true;
    for (size_t i = 0; mapped && i < count; i++)
        mapped = add_user_address(symbolizer, &trace, raw_sample->address_space, addresses[i]);
    if (trace.depth == 0)
        trace.frames[trace.depth++] =
            segment_encoder_frame(symbolizer->encoder, &(StoredProfileFrame){.function = UNKNOWN});

    uint32_t stack = STACK_EMPTY;
    while (trace.depth-- > 0)
        stack = segment_encoder_call(symbolizer->encoder, stack, trace.frames[trace.depth]);
    return stack;
}

void symbolizer_add(Symbolizer *symbolizer, const RawSample *raw_sample)
{
    ProfileRow row = raw_sample->row;
    row.thread =
        segment_encoder_thread(symbolizer->encoder, &(StoredProfileThread){raw_sample->pid, raw_sample->tid,
                                                                           raw_sample->command, raw_sample->cgroup});
    if (!row_is_state(&row)) {
        row.stack = find_stack(symbolizer, raw_sample);
        symbolizer->samples++;
    }
    segment_encoder_add(symbolizer->encoder, &row);
    symbolizer->rows++;
    if (symbolizer->rows == BLOCK_ROWS)
        symbolizer_flush(symbolizer);
}

void symbolizer_add_lost(Symbolizer *symbolizer, uint64_t samples)
{
    symbolizer->lost += samples;
}

static bool store_block(Symbolizer *symbolizer)
{
    if (symbolizer->last_block && symbolizer->last_block->refused)
        return false;
    profile_block_unref(symbolizer->last_block);
    symbolizer->last_block = segment_encoder_flush(symbolizer->encoder, symbolizer->lost - symbolizer->lost_stored);
    if (!symbolizer->standing && store_users_full(symbolizer->store)) {
        strings_add_unique(symbolizer->notes,
                           "samples were dropped, since users' sessions fill their half of the store");
        return false;
    }
    return store_add_profile(symbolizer->store, symbolizer->session, symbolizer->last_block);
}

void symbolizer_flush(Symbolizer *symbolizer)
{
    if (symbolizer->rows == 0 && symbolizer->lost == symbolizer->lost_stored)
        return;
    bool stored = store_block(symbolizer);
    if (stored)
        symbolizer->lost_stored = symbolizer->lost;
    else
        symbolizer->lost += symbolizer->samples;
    symbolizer->rows = symbolizer->samples = 0;
    forget_places(&symbolizer->generated);
    if (!stored || segment_encoder_memory(symbolizer->encoder) + 64 * symbolizer->places > MAX_SEGMENT_BYTES ||
        clock_ns(CLOCK_MONOTONIC) - symbolizer->began_ns > MAX_SEGMENT_NS)
        begin_segment(symbolizer);
}

uint64_t symbolizer_lost(const Symbolizer *symbolizer)
{
    return symbolizer->lost;
}
