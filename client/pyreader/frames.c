#include "client/pyreader/frames.h"

#include "client/pyreader/objects.h"

#define MAX_HEADER_BYTES 128
#define POSITION_WORDS 24
/* Code that is made and freed all the time, as by eval(), runs near the top. */
#define THOROUGH_FRAMES 4

/* From 3.11 a frame's state is its owner. Those after the last are the interpreter's own. */
enum {
    OWNER_GENERATOR = 1,
    OWNER_LAST = 2
};

static uint64_t word_at(const uint8_t *header, int offset)
{
    uint64_t word;
    memcpy(&word, header + offset, sizeof(word));
    return word;
}

bool frames_read_one(PythonRuntime *runtime, RawStack *stack)
{
    const PythonLayout *layout = &runtime->layout;
    uint8_t header[MAX_HEADER_BYTES];
    uint64_t address = stack->next;
    if (address % sizeof(uint64_t) ||
        !remote_read(&runtime->memory, address, header, MIN(layout->frame_locals, MAX_HEADER_BYTES)))
        return false;
    stack->next = word_at(header, layout->frame_previous);
    int owner = layout->minor >= 11 ? header[layout->frame_state] : 0;
    if (owner > OWNER_LAST)
        return owner <= OWNER_LAST + 2;
    uint64_t instruction = word_at(header, layout->frame_instruction);
    assert(stack->depth < LENGTH_OF(stack->frames));
    stack->frames[stack->depth++] = (RawFrame){.address = address,
                                               .code = word_at(header, layout->frame_code) & ~UINT64_C(3),
                                               .globals = word_at(header, layout->frame_globals),
                                               .instruction = layout->minor >= 11 ? instruction : (uint32_t)instruction,
                                               .of_generator = owner == OWNER_GENERATOR};
    return true;
}

/* Before 3.11 frames are objects, which are kept for reuse with their old contents. */
static bool has_returned(PythonRuntime *runtime, uint64_t frame)
{
    int minor = runtime->layout.minor;
    return minor < 11 && remote_byte(&runtime->memory, frame + runtime->layout.frame_state) != (minor == 9 ? 1 : 0);
}

bool frames_read(PythonRuntime *runtime, RawStack *stack, unsigned max_reads, bool moving)
{
    unsigned first_read = runtime->memory.reads;
    uint64_t earlier = 0; /* A frame met before, and moved on at each power of two, to notice a cycle. */
    for (size_t steps = 1; stack->next && stack->depth < LENGTH_OF(stack->frames); steps++) {
        if (runtime->memory.reads - first_read >= max_reads)
            return true;
        if (stack->next == earlier || steps > 4 * BATCH_MAX_DEPTH || (moving && has_returned(runtime, stack->next)))
            return false;
        if (powerof2(steps))
            earlier = stack->next;
        if (!frames_read_one(runtime, stack))
            return false;
    }
    return true;
}

uint64_t frames_position(PythonRuntime *runtime, uint64_t top_frame)
{
    uint64_t words[POSITION_WORDS] = {top_frame,
                                      remote_word(&runtime->memory, top_frame + runtime->layout.frame_instruction)};
    uint64_t locals = top_frame + runtime->layout.frame_locals;
    remote_read(&runtime->memory, locals, words + 2,
                MIN(sizeof(words) - 2 * sizeof(*words), REMOTE_PAGE_BYTES - locals % REMOTE_PAGE_BYTES));
    uint64_t hash = 0;
    for (size_t i = 0; i < POSITION_WORDS; i++)
        hash = (hash ^ hash >> 32 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return hash;
}

/* In 3.9 a frame counts bytes, in 3.10 instructions, and later it points to one. */
static int64_t instruction_index(const PythonLayout *layout, const RawFrame *frame)
{
    if (layout->minor >= 11)
        return (int64_t)(frame->instruction - frame->code - layout->code_size) / 2;
    int32_t last = frame->instruction;
    return layout->minor == 9 && last > 0 ? last / 2 : last;
}

static void note_role(PythonRuntime *runtime, const PythonCode *code, const RawFrame *frame, NamedStack *named)
{
    named->selecting = code->role == ROLE_SELECTOR;
    if (code->role == ROLE_THREAD_START)
        named->thread = object_in_slot(runtime, frame->address + runtime->layout.frame_locals);
    if (code->role == ROLE_EVENT_LOOP) {
        named->loop = object_in_slot(runtime, frame->address + runtime->layout.frame_locals);
        named->loop_globals = frame->globals;
    }
}

bool frames_name(PythonRuntime *runtime, CodeCache *codes, SampleBatch *batch, const RawStack *raw, NamedStack *ret)
{
    const PythonLayout *layout = &runtime->layout;
    *ret = (NamedStack){0};
    if (raw->next)
        ret->stack = batch_call(batch, 0, batch_frame(batch, "[truncated]", NULL, NULL, 0));
    for (size_t level = raw->depth; level-- > 0;) {
        const RawFrame *frame = &raw->frames[level];
        PythonCode *code = code_get(codes, runtime, batch, frame->code, frame->globals, level < THOROUGH_FRAMES);
        int64_t index = instruction_index(layout, frame);
        if (!code || index < -1 || index > INT32_MAX || (layout->minor >= 11 && index >= (int64_t)code->header.length))
            return false;
        /* As in a traceback, a call that is still being set up is its caller's. */
        if (index < code->header.first_traceable && !frame->of_generator)
            continue;
        ret->stack = batch_call(batch, ret->stack, code_frame(code, layout->minor, index, batch));
        note_role(runtime, code, frame, ret);
    }
    return true;
}
