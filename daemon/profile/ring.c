#include "profile/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/scoped.h"

int ring_map(Ring *ring, int fd, size_t size)
{
    assert(size > 0 && (size & (size - 1)) == 0);
    void *memory = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return errno == EPERM ? -ENOBUFS : -errno;
    *ring = (Ring){.page = memory, .size = size};
    return 0;
}

void ring_unmap(Ring *ring)
{
    if (ring->page)
        munmap(ring->page, getpagesize() + ring->size);
}

void ring_copy(const Ring *ring, size_t offset, void *out, size_t size)
{
    assert(size <= ring->size);
    const char *data = (const char *)ring->page + getpagesize();
    size_t start = (ring->tail + offset) % ring->size, first = MIN(size, ring->size - start);
    memcpy(mempcpy(out, data + start, first), data, size - first);
}

struct perf_event_header ring_peek(const Ring *ring)
{
    struct perf_event_header header = {0};
    if (__atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) != ring->tail)
        ring_copy(ring, 0, &header, sizeof(header));
    return header;
}

void ring_skip(Ring *ring, size_t size)
{
    ring->tail += size;
    __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
}
