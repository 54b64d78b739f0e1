#include "client/pyreader/remote.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define GROUP_BYTES ((uint64_t)REMOTE_PAGES * REMOTE_PAGE_BYTES)

static size_t slot_of(uint64_t address)
{
    return address / REMOTE_PAGE_BYTES % REMOTE_PAGES;
}

void remote_refresh(RemoteMemory *memory)
{
    memset(memory->addresses, 0, sizeof(memory->addresses));
}

/* The pages must have neighbouring slots. */
static bool read_pages(RemoteMemory *memory, uint64_t start, uint64_t end)
{
    ssize_t size = pread(memory->fd, (uint8_t *)memory->pages + start % sizeof(memory->pages), end - start, start);
    memory->reads++;
    memory->gone |= size == 0;
    memory->last_start = start;
    memory->last_end = end;
    bool whole = size == (ssize_t)(end - start);
    for (uint64_t page = start; page < end; page += REMOTE_PAGE_BYTES)
        memory->addresses[slot_of(page)] = whole ? page : 0;
    return whole;
}

/* Reads on to the end of the page's aligned group, in the direction from which the walk came. */
static bool read_ahead(RemoteMemory *memory, uint64_t address)
{
    uint64_t group = address - address % GROUP_BYTES;
    if (address == memory->last_end)
        return read_pages(memory, address, group + GROUP_BYTES);
    if (address + REMOTE_PAGE_BYTES == memory->last_start && group > 0)
        return read_pages(memory, group, memory->last_start);
    return false;
}

static const uint8_t *page_at(RemoteMemory *memory, uint64_t address)
{
    if (address == 0 || address > INT64_MAX - GROUP_BYTES)
        return NULL;
    size_t slot = slot_of(address);
    bool kept = memory->addresses[slot] == address;
    if (!kept && memory->read_ahead)
        kept = read_ahead(memory, address);
    if (!kept)
        kept = read_pages(memory, address, address + REMOTE_PAGE_BYTES);
    return kept ? memory->pages[slot] : NULL;
}

bool remote_read(RemoteMemory *memory, uint64_t address, void *ret, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % REMOTE_PAGE_BYTES, part = MIN(size - done, REMOTE_PAGE_BYTES - offset);
        const uint8_t *page = page_at(memory, address + done - offset);
        if (!page)
            return false;
        memcpy((uint8_t *)ret + done, page + offset, part);
        done += part;
    }
    return true;
}

uint64_t remote_word(RemoteMemory *memory, uint64_t address)
{
    uint64_t value;
    return remote_read(memory, address, &value, sizeof(value)) ? value : 0;
}

int32_t remote_int(RemoteMemory *memory, uint64_t address)
{
    int32_t value;
    return remote_read(memory, address, &value, sizeof(value)) ? value : 0;
}

int8_t remote_byte(RemoteMemory *memory, uint64_t address)
{
    int8_t value;
    return remote_read(memory, address, &value, sizeof(value)) ? value : 0;
}
