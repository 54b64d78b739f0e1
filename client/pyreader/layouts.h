/* Where each version of CPython keeps what the reader needs, on 64-bit Linux. */
#pragma once

#define MIN_PYTHON_MINOR 9
#define MAX_PYTHON_MINOR 14

/* Offsets in bytes, named STRUCTURE_MEMBER. One that a version lacks is 0. tests/tools/python_layout.c says which
 * member each one is, and prints them from a version's headers. */
typedef struct {
    int minor;
    int runtime_interpreters, runtime_gil;
    int interpreter_next, interpreter_threads, interpreter_gil;
    int gil_holder, gil_locked, gil_size;
    int thread_next, thread_interpreter, thread_pthread, thread_tid, thread_frame, thread_size, thread_tasks;
    int cframe_frame;
    int frame_previous, frame_code, frame_globals, frame_instruction, frame_state, frame_locals;
    int frame_stack, frame_stack_depth;
    int generator_frame, generator_state;
    int generator_created; /* A value of the state. Those between it and 0 mean suspended. */
    int code_file, code_name, code_first_line, code_lines, code_first_traceable;
    int code_size; /* From 3.11 the instructions follow. */
    int type_shared_keys, values_items;
    int ascii_data, unicode_data;
    /* From 3.13 the runtime starts with a table of its own offsets. These are places in that table. */
    int debug_free_threaded, debug_runtime_interpreters, debug_interpreter_next, debug_interpreter_threads;
    int debug_interpreter_gil, debug_thread_size, debug_thread_frame, debug_frame_locals, debug_code_instructions;
} PythonLayout;

/* NULL for a version that is not known. */
const PythonLayout *python_layout(int minor);
