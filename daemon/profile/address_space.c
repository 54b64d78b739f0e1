#include "profile/address_space.h"

AddressSpace *address_space_new(void)
{
    return xmemdup(&(AddressSpace){.references = 1}, sizeof(AddressSpace));
}

AddressSpace *address_space_ref(AddressSpace *address_space)
{
    address_space->references++;
    return address_space;
}

void address_space_unref(AddressSpace *address_space)
{
    if (!address_space || --address_space->references > 0)
        return;
    ARRAY_FOREACH (mapping, address_space->mappings)
        binary_unref(mapping->binary);
    free(address_space->mappings.items);
    free(address_space);
}

/* Adds what the mapping has between two addresses. */
static void add_part(AddressSpace *address_space, Mapping mapping, uint64_t start, uint64_t end)
{
    start = MAX(start, mapping.start);
    end = MIN(end, mapping.end);
    if (start >= end)
        return;
    address_space->has_generated |= mapping.binary->kind == FILE_PERF_MAP;
    /* A compiler at run time maps thousands of pages, one after another. */
    Mapping *last = address_space->mappings.count > 0
                        ? &address_space->mappings.items[address_space->mappings.count - 1]
                        : &(Mapping){0};
    if (mapping.binary->kind == FILE_PERF_MAP && last->end == start && last->binary == mapping.binary)
        last->end = end;
    else
        ARRAY_PUSH(address_space->mappings,
                   (Mapping){start, end, mapping.offset + (start - mapping.start), binary_ref(mapping.binary)});
}

AddressSpace *address_space_with(AddressSpace *address_space, Mapping mapping)
{
    AddressSpace *changed = address_space_new();
    ARRAY_RESERVE(changed->mappings, address_space->mappings.count + 2);
    ARRAY_FOREACH (old, address_space->mappings)
        add_part(changed, *old, 0, mapping.start);
    add_part(changed, mapping, 0, UINT64_MAX);
    ARRAY_FOREACH (old, address_space->mappings)
        add_part(changed, *old, mapping.end, UINT64_MAX);
    address_space_unref(address_space);
    return changed;
}

static int compare_to_mapping(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const Mapping *mapping = element;
    return (address >= mapping->end) - (address < mapping->start);
}

const Mapping *address_space_find(const AddressSpace *address_space, uint64_t address)
{
    if (address_space->mappings.count == 0)
        return NULL;
    return bsearch(&address, address_space->mappings.items, address_space->mappings.count, sizeof(Mapping),
                   compare_to_mapping);
}
