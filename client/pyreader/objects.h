/* Python objects in another process. Each function takes any address, and gives 0 or NULL if no such object is there.
 */
#pragma once

#include "client/pyreader/runtime.h"

/* Offsets that all versions share. tests/tools/python_layout.c checks them. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_SIZE = 16,
    TYPE_BASIC_SIZE = 32,
    BYTES_DATA = 32,
    WEAKREF_OBJECT = 16,
};

typedef ARRAY(uint64_t) RemoteAddresses;

uint64_t object_type(PythonRuntime *runtime, uint64_t object);
/* A str in UTF-8, cut to 1000 characters. */
char *object_text(PythonRuntime *runtime, uint64_t object);
/* A dict's value for a key that is a str. */
uint64_t object_item(PythonRuntime *runtime, uint64_t dict, const char *key);
/* What an instance or a module has in its own __dict__. */
uint64_t object_attribute(PythonRuntime *runtime, uint64_t object, const char *name);
/* Appends a set's members until there are `most`. */
void object_members(PythonRuntime *runtime, uint64_t set, size_t most, RemoteAddresses *members);
/* What a frame's slot refers to. From 3.14 its lowest bits are flags. */
uint64_t object_in_slot(PythonRuntime *runtime, uint64_t slot);
