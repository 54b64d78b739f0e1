#include "client/pyreader/asyncio.h"

#include "client/pyreader/objects.h"

#define MAX_TASKS 100000
#define MAX_TASK_BYTES 256
#define TASK_TAIL_BYTES 64
#define TASK_LOOP 16 /* The first member of a task that is written in C. */
#define WORD ((int64_t)sizeof(uint64_t))

uint64_t asyncio_find_tasks(PythonRuntime *runtime, uint64_t loop_globals)
{
    uint64_t module = object_item(runtime, loop_globals, "tasks");
    uint64_t weak_set =
        object_attribute(runtime, module, runtime->layout.minor < 12 ? "_all_tasks" : "_scheduled_tasks");
    return object_attribute(runtime, weak_set, "data");
}

static bool is_coroutine(PythonRuntime *runtime, uint64_t object)
{
    return object && object_type(runtime, object) == runtime->coroutine_type;
}

/* No header has the members of a task. So this looks for the last that is a coroutine, from one offset down to
 * another, and remembers its place. */
static uint64_t task_coroutine(PythonRuntime *runtime, uint64_t base, int64_t highest, int64_t lowest)
{
    for (int64_t offset = highest; !runtime->task_coroutine && offset >= lowest; offset -= WORD)
        if (is_coroutine(runtime, remote_word(&runtime->memory, base + offset)))
            runtime->task_coroutine = offset;
    return runtime->task_coroutine ? remote_word(&runtime->memory, base + runtime->task_coroutine) : 0;
}

static uint64_t coroutine_of(PythonRuntime *runtime, uint64_t task, uint64_t loop)
{
    if (runtime->layout.minor < 14 && remote_word(&runtime->memory, task + TASK_LOOP) == loop) {
        int64_t size = MIN(remote_word(&runtime->memory, object_type(runtime, task) + TYPE_BASIC_SIZE), MAX_TASK_BYTES);
        return task_coroutine(runtime, task, size - WORD, TASK_LOOP);
    }
    bool ours = object_attribute(runtime, task, "_loop") == loop;
    return ours ? object_attribute(runtime, task, "_coro") : 0;
}

/* 0 unless it is a coroutine or generator that has begun and is suspended. */
static uint64_t suspended_frame(PythonRuntime *runtime, uint64_t generator)
{
    const PythonLayout *layout = &runtime->layout;
    RemoteMemory *memory = &runtime->memory;
    uint64_t type = object_type(runtime, generator);
    if (!type || (type != runtime->coroutine_type && type != runtime->generator_type))
        return 0;
    if (layout->minor >= 11) {
        int8_t state = remote_byte(memory, generator + layout->generator_state);
        return state > layout->generator_created && state < 0 ? generator + layout->generator_frame : 0;
    }
    uint64_t frame = remote_word(memory, generator + layout->generator_frame);
    if (layout->minor == 10)
        return remote_byte(memory, frame + layout->frame_state) == -1 ? frame : 0;
    bool begun = remote_int(memory, frame + layout->frame_instruction) >= 0;
    return begun && remote_word(memory, frame + layout->frame_stack) ? frame : 0;
}

/* What a suspended frame awaits is on top of its stack of values. */
static uint64_t awaited_by(PythonRuntime *runtime, uint64_t frame)
{
    const PythonLayout *layout = &runtime->layout;
    RemoteMemory *memory = &runtime->memory;
    uint64_t end =
        layout->frame_stack ? remote_word(memory, frame + layout->frame_stack) : frame + layout->frame_locals;
    if (layout->frame_stack_depth)
        end += WORD * remote_int(memory, frame + layout->frame_stack_depth);
    return object_in_slot(runtime, end - WORD);
}

/* The batch's stack, or 0. */
static uint32_t stack_of(const TaskReader *reader, uint64_t coroutine)
{
    RawStack *raw = reader->scratch;
    raw->depth = 0;
    uint64_t frame = suspended_frame(reader->runtime, coroutine);
    for (size_t i = 0; frame && i < LENGTH_OF(raw->frames); i++) {
        raw->next = frame;
        if (!frames_read_one(reader->runtime, raw))
            return 0;
        frame = suspended_frame(reader->runtime, awaited_by(reader->runtime, frame));
    }
    raw->next = 0;
    for (size_t i = 0; i < raw->depth / 2; i++)
        raw->frames[i] = EXCHANGE(raw->frames[raw->depth - 1 - i], raw->frames[i]);
    NamedStack named;
    return frames_name(reader->runtime, reader->codes, reader->batch, raw, &named) ? named.stack : 0;
}

static void count_wait(TaskWaits *waits, Map *places, uint32_t stack)
{
    if (!stack)
        return;
    if (!map_get(places, stack)) {
        ARRAY_PUSH(*waits, (TaskWait){stack, 0});
        map_put(places, stack, (void *)waits->count);
    }
    waits->items[(uintptr_t)map_get(places, stack) - 1].tasks++;
}

/* From 3.14 each thread has a ring of the tasks that are written in C. A node is the last member of its task. */
static void read_ring(const TaskReader *reader, uint64_t head, TaskWaits *waits, Map *places)
{
    RemoteMemory *memory = &reader->runtime->memory;
    uint64_t previous = head, node = remote_word(memory, head);
    for (size_t i = 0; i < MAX_TASKS && node != head && remote_word(memory, node + WORD) == previous; i++) {
        count_wait(waits, places, stack_of(reader, task_coroutine(reader->runtime, node, -WORD, -TASK_TAIL_BYTES)));
        previous = EXCHANGE(node, remote_word(memory, node));
    }
}

void asyncio_read_waits(const TaskReader *reader, uint64_t task_set, uint64_t loop, uint64_t thread_state,
                        TaskWaits *waits)
{
    PythonRuntime *runtime = reader->runtime;
    SCOPED(map_done) Map places = {0};
    waits->count = 0;
    if (runtime->layout.thread_tasks)
        read_ring(reader, thread_state + runtime->layout.thread_tasks, waits, &places);
    RemoteAddresses references = {0};
    object_members(runtime, task_set, MAX_TASKS, &references);
    ARRAY_FOREACH (reference, references) {
        uint64_t task = remote_word(&runtime->memory, *reference + WEAKREF_OBJECT);
        count_wait(waits, &places, stack_of(reader, coroutine_of(runtime, task, loop)));
    }
    free(references.items);
}
