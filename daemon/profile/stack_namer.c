#include "profile/stack_namer.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include "proto/profile_terms.h"

#define MAX_FRAMES_AT_A_PLACE 32

/* The frames at one place in a file: the function, and those that are inlined there. Outermost first. */
typedef struct {
    uint32_t count;
    uint32_t frames[];
} InlineChain;

typedef struct {
    uint64_t version; /* Of a perf map. */
    Map chains;       /* By place. */
} NamedPlaces;

/* Innermost first, with room left for the mark of a stack that is cut short. */
typedef struct {
    uint32_t frames[PROFILE_MAX_DEPTH - 1];
    size_t depth;
    bool cut;
} StackTrace;

static void forget_places(StackNamer *namer, NamedPlaces *places)
{
    namer->places -= places->chains.count;
    MAP_FOREACH (entry, &places->chains)
        free(entry->value);
    map_done(&places->chains);
    places->chains = (Map){0};
}

void stack_namer_done(StackNamer *namer)
{
    MAP_FOREACH (entry, &namer->files) {
        forget_places(namer, entry->value);
        free(entry->value);
    }
    map_done(&namer->files);
}

/* Such as libz.so.1+0x2f40, with the start of the function where that is known. */
static char *name_by_offset(const Binary *binary, const json_t *answer, uint64_t where)
{
    if (binary->kind != FILE_ELF)
        return xstrdup(FUNCTION_UNKNOWN);
    const json_t *address = json_object_get(answer, "address");
    return xasprintf("%s" OFFSET_SIGN "%" PRIx64, basename(binary->path),
                     address ? (uint64_t)json_integer_value(address) : where);
}

static InlineChain *name_place(StackNamer *namer, Binary *binary, uint64_t where)
{
    SCOPED(json_decref) json_t *answer = symbols_name(namer->symbols, binary, where);
    SCOPED(free) char *unnamed = name_by_offset(binary, answer, where);
    const json_t *frames = json_object_get(answer, "frames");
    uint32_t count = MIN(MAX(json_array_size(frames), 1), MAX_FRAMES_AT_A_PLACE);
    InlineChain *chain = xcalloc(1, sizeof(*chain) + count * sizeof(uint32_t));
    while (chain->count < count) {
        const json_t *frame = json_array_get(frames, count - 1 - chain->count);
        chain->frames[chain->count++] = segment_encoder_frame(
            namer->encoder, &(StoredProfileFrame){.kind = binary->kind == FILE_ELF ? FRAME_NATIVE : FRAME_KERNEL,
                                                  .function = json_string_value(json_array_get(frame, 0)) ?: unnamed,
                                                  .file = json_string_value(json_array_get(frame, 1)),
                                                  .line = json_integer_value(json_array_get(frame, 2)),
                                                  .module = binary->path,
                                                  .build_id = json_get_string(answer, "build_id")});
    }
    return chain;
}

/* A child that has not executed a program runs code that only its parent's map may name. */
static InlineChain *name_generated(StackNamer *namer, Binary *own, Binary *mapper, uint64_t version, uint64_t address)
{
    SCOPED(free) char *name = symbols_name_generated(namer->symbols, own, version, address);
    if (!name && mapper && mapper != own)
        name = symbols_name_generated(namer->symbols, mapper, perf_map_version_at(mapper->perf_map, namer->sample_ns),
                                      address);
    InlineChain *chain = xcalloc(1, sizeof(*chain) + sizeof(uint32_t));
    chain->count = 1;
    StoredProfileFrame frame = {.kind = FRAME_JIT, .function = name, .module = own->path};
    chain->frames[0] = name ? segment_encoder_frame(namer->encoder, &frame)
                            : late_names_frame(namer->late, namer->encoder, own, version, address);
    return chain;
}

/* For generated code, `binary` is the process's own, and `mapper` that of the process that mapped the code. */
static const InlineChain *find_place(StackNamer *namer, Binary *binary, Binary *mapper, uint64_t where)
{
    NamedPlaces *places = map_get(&namer->files, binary->id);
    if (!places) {
        places = xcalloc(1, sizeof(*places));
        map_put(&namer->files, binary->id, places);
    }
    uint64_t version = binary->perf_map ? perf_map_version_at(binary->perf_map, namer->sample_ns) : 0;
    if (places->version != version)
        forget_places(namer, places);
    places->version = version;
    InlineChain *chain = map_get(&places->chains, where);
    if (!chain) {
        chain =
            binary->perf_map ? name_generated(namer, binary, mapper, version, where) : name_place(namer, binary, where);
        map_put(&places->chains, where, chain);
        namer->places++;
    }
    return chain;
}

static void add_place(StackTrace *trace, const InlineChain *chain)
{
    for (size_t i = chain->count; i-- > 0;) {
        if (trace->depth < LENGTH_OF(trace->frames))
            trace->frames[trace->depth++] = chain->frames[i];
        else
            trace->cut = true;
    }
}

/* A return address is past the call, and may be on the next line or in the next function. */
static uint64_t address_in(CallChain chain, size_t index)
{
    return chain.addresses[index] - (index > 0);
}

/* The addresses that follow this mark of context. */
static CallChain find_context(const RawSample *raw_sample, uint64_t context)
{
    const uint64_t *start = raw_sample->chain, *end = start + raw_sample->depth;
    while (start < end && *start != context)
        start++;
    CallChain chain = {.addresses = start + (start < end), .cut = raw_sample->chain_is_cut};
    while (chain.addresses + chain.length < end && chain.addresses[chain.length] < (uint64_t)PERF_CONTEXT_MAX)
        chain.length++;
    return chain;
}

static void follow_frame_pointers(CallChain chain, UnwoundStack *ret)
{
    for (ret->depth = 0; ret->depth < MIN(chain.length, UNWIND_MAX_DEPTH); ret->depth++)
        ret->addresses[ret->depth] = address_in(chain, ret->depth);
    ret->whole = !chain.cut && chain.length <= UNWIND_MAX_DEPTH;
}

static void add_user_frames(StackNamer *namer, StackTrace *trace, const RawSample *raw_sample)
{
    CallChain chain = find_context(raw_sample, PERF_CONTEXT_USER);
    UnwoundStack stack;
    stack.depth = 0;
    if (raw_sample->state)
        symbols_unwind(namer->symbols, raw_sample->address_space, raw_sample->state, chain, &stack);
    bool unwound = stack.depth > 0;
    if (!unwound)
        follow_frame_pointers(chain, &stack);

    size_t depth = 0;
    for (; depth < stack.depth; depth++) {
        uint64_t address = stack.addresses[depth];
        const Mapping *mapping = address_space_find(raw_sample->address_space, address);
        if (!mapping)
            break;
        if (mapping->binary->perf_map)
            add_place(trace, find_place(namer, raw_sample->generated, mapping->binary, address));
        else
            add_place(trace, find_place(namer, mapping->binary, NULL, address - mapping->start + mapping->offset));
    }
    /* Frame pointers do not tell where a stack ends, but every function with code of its own has a caller. */
    trace->cut |= !stack.whole || (!unwound && depth == 1);
}

uint32_t stack_namer_find(StackNamer *namer, const RawSample *raw_sample)
{
    namer->sample_ns = raw_sample->row.monotonic_ns;
    StackTrace trace;
    trace.depth = 0;
    trace.cut = false;
    CallChain kernel = find_context(raw_sample, PERF_CONTEXT_KERNEL);
    for (size_t i = 0; i < kernel.length; i++)
        add_place(&trace, find_place(namer, symbols_kernel(namer->symbols), NULL, address_in(kernel, i)));
    add_user_frames(namer, &trace, raw_sample);

    uint32_t stack = STACK_EMPTY;
    if (trace.depth == 0 || trace.cut) {
        StoredProfileFrame mark = {.function = trace.depth == 0 ? FUNCTION_UNKNOWN : FUNCTION_TRUNCATED};
        stack = segment_encoder_call(namer->encoder, stack, segment_encoder_frame(namer->encoder, &mark));
    }
    while (trace.depth-- > 0)
        stack = segment_encoder_call(namer->encoder, stack, trace.frames[trace.depth]);
    return stack;
}
