#include "client/pyreader/layouts.h"

#include <stddef.h>

/* clang-format off */
static const PythonLayout layouts[] = {
    {.minor = 9, .runtime_interpreters = 32, .interpreter_next = 0, .interpreter_threads = 8, .runtime_gil = 352,
     .gil_holder = 8, .gil_locked = 16, .gil_size = 208, .thread_next = 8, .thread_interpreter = 16,
     .thread_pthread = 176, .thread_frame = 24, .frame_previous = 24, .frame_code = 32, .frame_globals = 48,
     .frame_instruction = 104, .frame_locals = 360, .generator_frame = 16, .frame_state = 116, .frame_stack = 72,
     .code_file = 104, .code_first_line = 40, .code_lines = 120, .code_name = 112, .code_size = 176, .ascii_data = 48,
     .unicode_data = 72},
    {.minor = 10, .runtime_interpreters = 32, .interpreter_next = 0, .interpreter_threads = 8, .runtime_gil = 352,
     .gil_holder = 8, .gil_locked = 16, .gil_size = 208, .thread_next = 8, .thread_interpreter = 16,
     .thread_pthread = 176, .thread_frame = 24, .frame_previous = 24, .frame_code = 32, .frame_globals = 48,
     .frame_instruction = 96, .frame_locals = 352, .generator_frame = 16, .frame_state = 108, .frame_stack = 64,
     .frame_stack_depth = 80, .code_file = 104, .code_first_line = 40, .code_lines = 120, .code_name = 112,
     .code_size = 176, .ascii_data = 48, .unicode_data = 72},
    {.minor = 11, .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 16, .runtime_gil = 360,
     .gil_holder = 8, .gil_locked = 16, .gil_size = 208, .thread_next = 8, .thread_interpreter = 16,
     .thread_pthread = 152, .thread_frame = 56, .cframe_frame = 8, .thread_tid = 160, .frame_previous = 48,
     .frame_globals = 8, .frame_locals = 72, .frame_state = 69, .generator_frame = 80, .generator_state = 75,
     .generator_created = -2, .frame_stack_depth = 64, .frame_code = 32, .frame_instruction = 56, .code_file = 112,
     .code_first_line = 72, .code_lines = 136, .code_name = 128, .code_size = 184, .code_first_traceable = 168,
     .type_shared_keys = 872, .values_items = 0, .ascii_data = 48, .unicode_data = 72},
    {.minor = 12, .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 72, .interpreter_gil = 384,
     .gil_holder = 8, .gil_locked = 16, .gil_size = 208, .thread_next = 8, .thread_interpreter = 16,
     .thread_pthread = 136, .thread_frame = 56, .cframe_frame = 0, .thread_tid = 144, .frame_previous = 8,
     .frame_globals = 24, .frame_locals = 72, .frame_state = 70, .generator_frame = 72, .generator_state = 67,
     .generator_created = -2, .frame_stack_depth = 64, .frame_code = 0, .frame_instruction = 56, .code_file = 112,
     .code_first_line = 68, .code_lines = 136, .code_name = 128, .code_size = 192, .code_first_traceable = 176,
     .type_shared_keys = 880, .values_items = 0, .ascii_data = 40, .unicode_data = 56},
    {.minor = 13, .runtime_interpreters = 632, .interpreter_next = 7264, .interpreter_threads = 7344,
     .interpreter_gil = 16, .gil_holder = 8, .gil_locked = 16, .gil_size = 208, .thread_next = 8,
     .thread_interpreter = 16, .thread_pthread = 152, .thread_frame = 72, .thread_tid = 160, .debug_free_threaded = 16,
     .debug_runtime_interpreters = 40, .debug_interpreter_next = 64, .debug_interpreter_threads = 72,
     .debug_interpreter_gil = 112, .debug_thread_size = 152, .debug_thread_frame = 184, .debug_frame_locals = 256,
     .debug_code_instructions = 344, .frame_previous = 8, .frame_globals = 24, .frame_locals = 72, .frame_state = 70,
     .generator_frame = 72, .generator_state = 67, .generator_created = -3, .frame_stack_depth = 64, .frame_code = 0,
     .frame_instruction = 56, .code_file = 112, .code_first_line = 68, .code_lines = 136, .code_name = 128,
     .code_size = 200, .code_first_traceable = 184, .type_shared_keys = 880, .values_items = 8, .ascii_data = 40,
     .unicode_data = 56},
    {.minor = 14, .runtime_interpreters = 808, .interpreter_next = 7272, .interpreter_threads = 7344,
     .interpreter_gil = 16, .gil_holder = 8, .gil_locked = 16, .gil_size = 208, .thread_next = 8,
     .thread_interpreter = 16, .thread_pthread = 152, .thread_frame = 72, .thread_tid = 160, .thread_size = 832,
     .thread_tasks = 880, .debug_free_threaded = 16, .debug_runtime_interpreters = 40, .debug_interpreter_next = 64,
     .debug_interpreter_threads = 72, .debug_interpreter_gil = 120, .debug_thread_size = 176, .debug_thread_frame = 208,
     .debug_frame_locals = 280, .debug_code_instructions = 384, .frame_previous = 8, .frame_globals = 24,
     .frame_locals = 80, .frame_state = 74, .generator_frame = 72, .generator_state = 67, .generator_created = -3,
     .frame_stack = 64, .frame_code = 0, .frame_instruction = 56, .code_file = 112, .code_first_line = 68,
     .code_lines = 136, .code_name = 128, .code_size = 208, .code_first_traceable = 192, .type_shared_keys = 880,
     .values_items = 8, .ascii_data = 40, .unicode_data = 56},
};
/* clang-format on */

const PythonLayout *python_layout(int minor)
{
    return minor >= MIN_PYTHON_MINOR && minor <= MAX_PYTHON_MINOR ? &layouts[minor - MIN_PYTHON_MINOR] : NULL;
}
