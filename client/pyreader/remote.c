#include "client/pyreader/remote.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

void remote_refresh(RemoteMemory *memory)
{
    memset(memory->addresses, 0, sizeof(memory->addresses));
}

static const uint8_t *page_at(RemoteMemory *memory, uint64_t address)
{
    if (address == 0 || address > INT64_MAX - REMOTE_PAGE_BYTES)
        return NULL;
    size_t slot = address / REMOTE_PAGE_BYTES % REMOTE_PAGES;
    if (memory->addresses[slot] == address)
        return memory->pages[slot];
    ssize_t size = pread(memory->fd, memory->pages[slot], REMOTE_PAGE_BYTES, address);
    memory->reads++;
    memory->gone |= size == 0;
    memory->addresses[slot] = size == REMOTE_PAGE_BYTES ? address : 0;
    return size == REMOTE_PAGE_BYTES ? memory->pages[slot] : NULL;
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
