/* The code that a process has mapped, at one moment. */
#pragma once

#include "lib/array.h"
#include "profile/binary.h"

typedef struct {
    uint64_t start, end, offset;
    Binary *binary;
} Mapping;

/* Shared between threads, and constant. */
typedef struct {
    atomic_uint references;
    ARRAY(Mapping) mappings; /* By their start, and disjoint. */
    bool has_generated;
} AddressSpace;

AddressSpace *address_space_new(void);
AddressSpace *address_space_ref(AddressSpace *address_space);
void address_space_unref(AddressSpace *address_space);

/* Takes over the reference, and gives one to an address space that has this mapping in place of what was there. */
AddressSpace *address_space_with(AddressSpace *address_space, Mapping mapping);
const Mapping *address_space_find(const AddressSpace *address_space, uint64_t address);
