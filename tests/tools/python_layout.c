/* Prints a row of client/pyreader/layouts.c. The tests compile it against each version's own headers. */
#define Py_BUILD_CORE
#include <Python.h>

#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

#define VALUE(name, value) printf(".%s = %ld,\n", #name, (long)(value))
#define OFFSET(name, type, member) VALUE(name, offsetof(type, member))

/* What pyreader/objects.h takes to be the same in all versions. */
_Static_assert(offsetof(PyObject, ob_type) == 8 && offsetof(PyVarObject, ob_size) == 16, "OBJECT_TYPE, OBJECT_SIZE");
_Static_assert(offsetof(PyTypeObject, tp_basicsize) == 32, "TYPE_BASIC_SIZE");
_Static_assert(offsetof(PyTypeObject, tp_flags) == 168, "TYPE_FLAGS");
_Static_assert(offsetof(PyTypeObject, tp_dictoffset) == 288, "TYPE_DICT_OFFSET");
_Static_assert(offsetof(PyBytesObject, ob_sval) == 32, "BYTES_DATA");
_Static_assert(offsetof(PyASCIIObject, length) == 16 && offsetof(PyASCIIObject, state) == 32, "STRING_LENGTH, _STATE");
_Static_assert(offsetof(PyDictObject, ma_keys) == 32 && offsetof(PyDictObject, ma_values) == 40, "DICT_KEYS, _VALUES");
_Static_assert(offsetof(PySetObject, mask) == 32 && offsetof(PySetObject, table) == 40, "SET_MASK, SET_TABLE");
_Static_assert(sizeof(setentry) == 16 && offsetof(setentry, key) == 0, "SET_ENTRY_BYTES");
_Static_assert(offsetof(PyWeakReference, wr_object) == 16, "WEAKREF_OBJECT");
_Static_assert(Py_TPFLAGS_UNICODE_SUBCLASS == 1 << 28 && Py_TPFLAGS_DICT_SUBCLASS == 1 << 29, "TYPE_IS_STRING, _DICT");

static void print_threads(void)
{
    OFFSET(runtime_interpreters, _PyRuntimeState, interpreters.head);
    OFFSET(interpreter_next, PyInterpreterState, next);
#if PY_MINOR_VERSION < 11
    OFFSET(interpreter_threads, PyInterpreterState, tstate_head);
#else
    OFFSET(interpreter_threads, PyInterpreterState, threads.head);
#endif
#if PY_MINOR_VERSION < 12
    OFFSET(runtime_gil, _PyRuntimeState, ceval.gil);
#else
    OFFSET(interpreter_gil, PyInterpreterState, ceval.gil);
#endif
    OFFSET(gil_holder, struct _gil_runtime_state, last_holder);
    OFFSET(gil_locked, struct _gil_runtime_state, locked);
    VALUE(gil_size, sizeof(struct _gil_runtime_state));
    OFFSET(thread_next, PyThreadState, next);
    OFFSET(thread_interpreter, PyThreadState, interp);
    OFFSET(thread_pthread, PyThreadState, thread_id);
#if PY_MINOR_VERSION < 11
    OFFSET(thread_frame, PyThreadState, frame);
#elif PY_MINOR_VERSION < 13
    OFFSET(thread_frame, PyThreadState, cframe);
    OFFSET(cframe_frame, _PyCFrame, current_frame);
#else
    OFFSET(thread_frame, PyThreadState, current_frame);
#endif
#if PY_MINOR_VERSION >= 11
    OFFSET(thread_tid, PyThreadState, native_thread_id);
#endif
#if PY_MINOR_VERSION >= 14
    VALUE(thread_size, sizeof(PyThreadState));
    OFFSET(thread_tasks, _PyThreadStateImpl, asyncio_tasks_head);
#endif
}

static void print_debug_offsets(void)
{
#if PY_MINOR_VERSION >= 13
    OFFSET(debug_free_threaded, _Py_DebugOffsets, free_threaded);
    OFFSET(debug_runtime_interpreters, _Py_DebugOffsets, runtime_state.interpreters_head);
    OFFSET(debug_interpreter_next, _Py_DebugOffsets, interpreter_state.next);
    OFFSET(debug_interpreter_threads, _Py_DebugOffsets, interpreter_state.threads_head);
    OFFSET(debug_interpreter_gil, _Py_DebugOffsets, interpreter_state.ceval_gil);
    OFFSET(debug_thread_size, _Py_DebugOffsets, thread_state.size);
    OFFSET(debug_thread_frame, _Py_DebugOffsets, thread_state.current_frame);
    OFFSET(debug_frame_locals, _Py_DebugOffsets, interpreter_frame.localsplus);
    OFFSET(debug_code_instructions, _Py_DebugOffsets, code_object.co_code_adaptive);
#endif
}

static void print_frames(void)
{
#if PY_MINOR_VERSION < 11
    OFFSET(frame_previous, PyFrameObject, f_back);
    OFFSET(frame_code, PyFrameObject, f_code);
    OFFSET(frame_globals, PyFrameObject, f_globals);
    OFFSET(frame_instruction, PyFrameObject, f_lasti);
    OFFSET(frame_locals, PyFrameObject, f_localsplus);
    OFFSET(generator_frame, PyGenObject, gi_frame);
#else
    OFFSET(frame_previous, _PyInterpreterFrame, previous);
    OFFSET(frame_globals, _PyInterpreterFrame, f_globals);
    OFFSET(frame_locals, _PyInterpreterFrame, localsplus);
    OFFSET(frame_state, _PyInterpreterFrame, owner);
    OFFSET(generator_frame, PyGenObject, gi_iframe);
    OFFSET(generator_state, PyGenObject, gi_frame_state);
    VALUE(generator_created, FRAME_CREATED);
    _Static_assert(FRAME_OWNED_BY_GENERATOR == 1 && FRAME_OWNED_BY_FRAME_OBJECT == 2, "OWNER_GENERATOR, OWNER_LAST");
#endif
#if PY_MINOR_VERSION == 9
    OFFSET(frame_state, PyFrameObject, f_executing);
    OFFSET(frame_stack, PyFrameObject, f_stacktop);
#elif PY_MINOR_VERSION == 10
    OFFSET(frame_state, PyFrameObject, f_state);
    OFFSET(frame_stack, PyFrameObject, f_valuestack);
    OFFSET(frame_stack_depth, PyFrameObject, f_stackdepth);
#elif PY_MINOR_VERSION < 14
    OFFSET(frame_stack_depth, _PyInterpreterFrame, stacktop);
#else
    OFFSET(frame_stack, _PyInterpreterFrame, stackpointer);
#endif
#if PY_MINOR_VERSION >= 13
    OFFSET(frame_code, _PyInterpreterFrame, f_executable);
    OFFSET(frame_instruction, _PyInterpreterFrame, instr_ptr);
#elif PY_MINOR_VERSION >= 11
    OFFSET(frame_code, _PyInterpreterFrame, f_code);
    OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
}

static void print_objects(void)
{
    OFFSET(code_file, PyCodeObject, co_filename);
    OFFSET(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION == 9
    OFFSET(code_lines, PyCodeObject, co_lnotab);
#else
    OFFSET(code_lines, PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION < 11
    OFFSET(code_name, PyCodeObject, co_name);
    VALUE(code_size, sizeof(PyCodeObject));
#else
    OFFSET(code_name, PyCodeObject, co_qualname);
    OFFSET(code_size, PyCodeObject, co_code_adaptive);
    OFFSET(code_first_traceable, PyCodeObject, _co_firsttraceable);
    OFFSET(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
    OFFSET(values_items, PyDictValues, values);
    _Static_assert(offsetof(PyDictKeysObject, dk_log2_index_bytes) == 9 && offsetof(PyDictKeysObject, dk_kind) == 10 &&
                       offsetof(PyDictKeysObject, dk_nentries) == 24 && offsetof(PyDictKeysObject, dk_indices) == 32,
                   "read_keys()");
    _Static_assert(Py_TPFLAGS_MANAGED_DICT == 1 << 4, "TYPE_HAS_MANAGED_DICT");
#endif
#if PY_MINOR_VERSION >= 13
    _Static_assert(Py_TPFLAGS_INLINE_VALUES == 1 << 2, "TYPE_HAS_INLINE_VALUES");
#endif
    VALUE(ascii_data, sizeof(PyASCIIObject));
    VALUE(unicode_data, sizeof(PyCompactUnicodeObject));
}

int main(void)
{
    VALUE(minor, PY_MINOR_VERSION);
    print_threads();
    print_debug_offsets();
    print_frames();
    print_objects();
    return 0;
}
