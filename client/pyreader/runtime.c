#include "client/pyreader/runtime.h"

#include "client/pyreader/exports.h"
#include "client/pyreader/objects.h"

#define MAX_INTERPRETERS 1024
#define MAX_THREAD_STATES 65536
#define RELEASE_CANDIDATE 0xc
#define KNOWN_VERSIONS "pmuctl reads CPython 3.%d to 3.%d"

/* Where the C library keeps a thread's id in what pthread_self() points to. */
#ifdef __aarch64__
enum {
    GLIBC_TID = 0xd0,
    MUSL_TID = 0x20
};
#else
enum {
    GLIBC_TID = 0x2d0,
    MUSL_TID = 0x30
};
#endif

typedef struct {
    RemoteMemory *memory;
    ExportTable tables[MAX_OFFERED_IMAGES];
    size_t count;
} LoadedImages;

/* In the loader's order, since a program may have its own copy of a library's variable. */
static uint64_t find(const LoadedImages *images, const char *name)
{
    uint64_t address = 0;
    for (size_t i = 0; !address && i < images->count; i++)
        address = exports_find(images->memory, &images->tables[i], name);
    return address;
}

/* As PY_VERSION_HEX, and 0 before 3.9. Only from 3.11 is it exported; before, the functions that each added tell. */
static uint64_t read_version(const LoadedImages *images)
{
    uint64_t address = find(images, "Py_Version");
    if (address)
        return remote_word(images->memory, address);
    return find(images, "Py_NewRef") ? 0x030a00f0 : find(images, "PyCMethod_New") ? 0x030900f0 : 0;
}

static bool debug_offsets_agree(PythonRuntime *runtime)
{
    const PythonLayout *layout = &runtime->layout;
    const int pairs[][2] = {
        {layout->debug_runtime_interpreters, layout->runtime_interpreters},
        {layout->debug_interpreter_next, layout->interpreter_next},
        {layout->debug_interpreter_threads, layout->interpreter_threads},
        {layout->debug_interpreter_gil, layout->interpreter_gil},
        {layout->debug_thread_frame, layout->thread_frame},
        {layout->debug_frame_locals, layout->frame_locals},
        {layout->debug_code_instructions, layout->code_size},
    };
    for (size_t i = 0; i < LENGTH_OF(pairs); i++)
        if (remote_word(&runtime->memory, runtime->address + pairs[i][0]) != (uint64_t)pairs[i][1])
            return false;
    return true;
}

static int check_build(PythonRuntime *runtime, Error *error)
{
    PythonLayout *layout = &runtime->layout;
    RemoteMemory *memory = &runtime->memory;
    bool has_table = layout->minor >= 13;
    if (has_table && remote_word(memory, runtime->address + layout->debug_free_threaded))
        return error_set(error, ERROR_UNMEASURABLE, "it is a free-threaded build, and pmuctl reads those with the GIL");
    bool usual = remote_word(memory, runtime->code_type + TYPE_BASIC_SIZE) == (uint64_t)layout->code_size;
    if (!usual || (has_table && !debug_offsets_agree(runtime)))
        return error_set(error, ERROR_UNMEASURABLE, "its structures are not those of a standard build of CPython 3.%d",
                         layout->minor);
    /* The list lies behind the public part of a thread's state, which may grow within a version. */
    if (layout->thread_tasks)
        layout->thread_tasks +=
            (uint16_t)remote_int(memory, runtime->address + layout->debug_thread_size) - layout->thread_size;
    return 1;
}

int runtime_identify(PythonRuntime *runtime, const uint64_t images[MAX_OFFERED_IMAGES], Error *error)
{
    LoadedImages loaded = {.memory = &runtime->memory};
    for (size_t i = 0; i < MAX_OFFERED_IMAGES && images[i]; i++)
        loaded.count += exports_open(loaded.memory, images[i], &loaded.tables[loaded.count]);
    if (!find(&loaded, "Py_GetVersion"))
        return 0;
    runtime->address = find(&loaded, "_PyRuntime");
    runtime->code_type = find(&loaded, "PyCode_Type");
    runtime->coroutine_type = find(&loaded, "PyCoro_Type");
    runtime->generator_type = find(&loaded, "PyGen_Type");
    /* The loader may not have filled in the program's copies yet. Any build has a count of references here. */
    if (!remote_word(loaded.memory, runtime->code_type) &&
        !remote_word(loaded.memory, runtime->code_type + OBJECT_TYPE))
        return 0;

    uint64_t version = read_version(&loaded);
    int major = version >> 24 & 0xff, minor = version >> 16 & 0xff, level = version >> 4 & 0xf;
    const PythonLayout *layout = major == 3 ? python_layout(minor) : NULL;
    if (version == 0)
        return error_set(error, ERROR_UNMEASURABLE, "it is too old; " KNOWN_VERSIONS, MIN_PYTHON_MINOR,
                         MAX_PYTHON_MINOR);
    if (!layout || level < RELEASE_CANDIDATE)
        return error_set(error, ERROR_UNMEASURABLE, "it is %s %d.%d; " KNOWN_VERSIONS,
                         layout ? "an alpha or beta of" : "version", major, minor, MIN_PYTHON_MINOR, MAX_PYTHON_MINOR);
    runtime->layout = *layout;
    return check_build(runtime, error);
}

size_t runtime_thread_states(PythonRuntime *runtime, PythonThreadStates *ret)
{
    const PythonLayout *layout = &runtime->layout;
    RemoteMemory *memory = &runtime->memory;
    size_t count = 0;
    uint64_t interpreter = remote_word(memory, runtime->address + layout->runtime_interpreters);
    for (; interpreter && count < MAX_INTERPRETERS; count++) {
        uint64_t state = remote_word(memory, interpreter + layout->interpreter_threads);
        while (ret->count < MAX_THREAD_STATES &&
               remote_word(memory, state + layout->thread_interpreter) == interpreter) {
            ARRAY_PUSH(*ret,
                       (PythonThreadState){state, interpreter, remote_word(memory, state + layout->thread_pthread)});
            state = remote_word(memory, state + layout->thread_next);
        }
        interpreter = remote_word(memory, interpreter + layout->interpreter_next);
    }
    return count;
}

/* The C library's comes first, since some versions of Python leave their own as it was before a fork. */
void runtime_guess_thread_id(PythonRuntime *runtime, const PythonThreadState *state, pid_t ret[THREAD_ID_GUESSES])
{
    RemoteMemory *memory = &runtime->memory;
    int own = runtime->layout.thread_tid;
    ret[0] = remote_int(memory, state->pthread + GLIBC_TID);
    ret[1] = own ? remote_int(memory, state->address + own) : 0;
    ret[2] = remote_int(memory, state->pthread + MUSL_TID);
}

uint64_t runtime_top_frame(PythonRuntime *runtime, const PythonThreadState *state)
{
    const PythonLayout *layout = &runtime->layout;
    RemoteMemory *memory = &runtime->memory;
    if (!state->address || remote_word(memory, state->address + layout->thread_interpreter) != state->interpreter ||
        remote_word(memory, state->address + layout->thread_pthread) != state->pthread)
        return 0;
    uint64_t frame = remote_word(memory, state->address + layout->thread_frame);
    return layout->minor == 11 || layout->minor == 12 ? remote_word(memory, frame + layout->cframe_frame) : frame;
}

static uint64_t gil_of(PythonRuntime *runtime, const PythonThreadState *state)
{
    const PythonLayout *layout = &runtime->layout;
    if (layout->runtime_gil)
        return runtime->address + layout->runtime_gil;
    return remote_word(&runtime->memory, state->interpreter + layout->interpreter_gil);
}

uint64_t runtime_gil_holder(PythonRuntime *runtime, const PythonThreadState *state)
{
    uint64_t gil = gil_of(runtime, state);
    bool locked = remote_int(&runtime->memory, gil + runtime->layout.gil_locked) == 1;
    return locked ? remote_word(&runtime->memory, gil + runtime->layout.gil_holder) : 0;
}

bool runtime_is_in_gil(PythonRuntime *runtime, const PythonThreadState *state, uint64_t address)
{
    return address && address - gil_of(runtime, state) < (uint64_t)runtime->layout.gil_size;
}
