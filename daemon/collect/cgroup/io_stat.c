/* The file has a line for each device that the cgroup used, so a byte that goes through a logical volume is on that
 * volume's line and again on its disk's. Adding up the disks alone will not do: a mirror would count double, and the
 * kernel leaves the disks below a multipath device out. So a byte is counted on the first device that it meets. A
 * device further down adds only what those above it cannot have passed on, such as I/O to another of its partitions.
 * There is no telling which of its lower devices a volume chose, so these are taken together, as a pool. */
#include "collect/cgroup/io_stat.h"

#include "host/sysroot.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/text.h"
#include "model/frame.h"

/* For how long a byte may be on one layer's line and not yet on the next one's. */
#define MAX_IN_FLIGHT_NS (2 * NS_PER_S)

typedef struct IoLine {
    dev_t number;
    uint64_t instance;
    bool is_disk;
    bool listed, was_listed; /* In this reading, and in the one before. */
    uint64_t shown[IO_DIRECTIONS], baseline[IO_DIRECTIONS], growth[IO_DIRECTIONS];
    int64_t grew_ns;

    size_t pool; /* The index of the line that stands for its pool. The rest is for such lines. */
    bool is_below;
    int64_t pool_growth, passed_on;
    int64_t lead[IO_DIRECTIONS]; /* By how much the pool has been ahead of the devices above it, or behind. */
} IoLine;

static const BlockDevice *look_up(BlockCache *cache, dev_t number)
{
    BlockDevice *device = map_get(&cache->by_number, number);
    if (!device) {
        device = xcalloc(1, sizeof(*device));
        *device = block_device_read(number);
        map_put(&cache->by_number, number, device);
    }
    return device;
}

void block_cache_clear(BlockCache *cache)
{
    MAP_FOREACH (entry, &cache->by_number) {
        block_device_done(entry->value);
        free(entry->value);
    }
    map_done(&cache->by_number);
    *cache = (BlockCache){0};
}

/* A line is never dropped, so that a device that is left out of a reading keeps its baseline. */
static size_t find_or_add_line(IoStat *stat, dev_t number)
{
    for (size_t i = 0; i < stat->lines.count; i++)
        if (stat->lines.items[i].number == number)
            return i;
    size_t index = stat->lines.count;
    ARRAY_PUSH(stat->lines, (IoLine){.number = number, .is_disk = true, .pool = index});
    return index;
}

/* It goes by words, since some kernels leave out the newline after a device that has no counts. */
static void parse(IoStat *stat, const char *text)
{
    static const char *const keys[IO_DIRECTIONS][2] = {{"rbytes=", "Read "}, {"wbytes=", "Write "}};
    ARRAY_FOREACH (line, stat->lines) {
        line->was_listed = EXCHANGE(line->listed, false);
        memset(line->shown, 0, sizeof(line->shown));
    }
    IoLine *line = NULL;
    for (const char *word = text; *word; word += strspn(word, " \n")) {
        dev_t number = BLOCK_HIDDEN_PATHS;
        if (block_number_parse(word, &number) || text_after(word, "(unknown)")) {
            size_t index = find_or_add_line(stat, number);
            line = &stat->lines.items[index];
            line->listed = true;
        }
        for (IoDirection direction = 0; line && direction < IO_DIRECTIONS; direction++) {
            const char *digits = text_after(word, keys[direction][0]) ?: text_after(word, keys[direction][1]);
            if (digits)
                line->shown[direction] += strtoull(digits, NULL, 10);
        }
        word += strcspn(word, " \n");
    }
}

static void measure_line(IoLine *line, BlockCache *cache, int64_t now_ns, IoGrowth *growth)
{
    memset(line->growth, 0, sizeof(line->growth));
    if (!line->listed || (line->was_listed && memcmp(line->shown, line->baseline, sizeof(line->shown)) == 0))
        return;
    const BlockDevice *device = look_up(cache, line->number);
    bool fell = line->shown[IO_READ] < line->baseline[IO_READ] || line->shown[IO_WRITE] < line->baseline[IO_WRITE];
    bool replaced = device->instance && line->instance && device->instance != line->instance;
    if (replaced || (fell && !line->was_listed))
        memset(line->baseline, 0, sizeof(line->baseline));
    if (device->instance) {
        line->instance = device->instance;
        line->is_disk = device->kind == BLOCK_DISK;
    }
    /* If a volume has just been removed, nothing says what was below it, and the bytes are counted there. */
    bool counts = device->instance ? device->kind != BLOCK_VIRTUAL : device->kind == BLOCK_DISK && line->is_disk;

    for (IoDirection direction = 0; direction < IO_DIRECTIONS; direction++) {
        uint64_t total = line->shown[direction], previous = EXCHANGE(line->baseline[direction], total);
        growth->uncertain |= counts && total < previous;
        if (total <= previous)
            continue;
        growth->all_lines += total - previous;
        if (counts) {
            line->growth[direction] = total - previous;
            line->grew_ns = now_ns;
        }
    }
}

static void join_pools(IoStat *stat, size_t one, size_t other)
{
    size_t kept = stat->lines.items[one].pool, dissolved = stat->lines.items[other].pool;
    ARRAY_FOREACH (line, stat->lines)
        if (line->pool == dissolved)
            line->pool = kept;
}

/* A device that is in use, and the line of one of those below it. */
typedef struct {
    size_t line, lower;
    size_t write_copies;
} Upper;

typedef ARRAY(Upper) Uppers;

static Uppers form_pools(IoStat *stat, BlockCache *cache, int64_t in_use_since_ns)
{
    Uppers uppers = {0};
    for (size_t i = 0; i < stat->lines.count; i++) {
        stat->lines.items[i].pool = i;
        stat->lines.items[i].is_below = false;
    }
    for (size_t i = 0; i < stat->lines.count; i++) {
        if (stat->lines.items[i].grew_ns == 0 || stat->lines.items[i].grew_ns < in_use_since_ns)
            continue;
        const BlockDevice *device = look_up(cache, stat->lines.items[i].number);
        if (device->lowers.count == 0)
            continue;
        size_t first = find_or_add_line(stat, device->lowers.items[0]);
        ARRAY_FOREACH (lower, device->lowers)
            join_pools(stat, first, find_or_add_line(stat, *lower));
        ARRAY_PUSH(uppers, (Upper){i, first, device->mirrors ? device->lowers.count : 1});
    }
    ARRAY_FOREACH (upper, uppers)
        stat->lines.items[stat->lines.items[upper->lower].pool].is_below = true;
    return uppers;
}

static uint64_t count_once(IoStat *stat, const Uppers *uppers, IoDirection direction)
{
    IoLine *lines = stat->lines.items;
    ARRAY_FOREACH (line, stat->lines)
        line->pool_growth = line->passed_on = 0;
    ARRAY_FOREACH (line, stat->lines) {
        int64_t lead = EXCHANGE(line->lead[direction], 0);
        lines[line->pool].lead[direction] += lead;
        lines[line->pool].pool_growth += (int64_t)line->growth[direction];
    }
    ARRAY_FOREACH (upper, *uppers) {
        size_t copies = direction == IO_WRITE ? upper->write_copies : 1;
        lines[lines[upper->lower].pool].passed_on += (int64_t)(lines[upper->line].growth[direction] * copies);
    }

    /* A pool's lead is counted as it arises, and taken back when the devices above catch up. */
    int64_t total = 0;
    ARRAY_FOREACH (pool, stat->lines) {
        int64_t before = pool->is_below ? pool->lead[direction] : 0;
        int64_t after = before + pool->pool_growth - pool->passed_on;
        total += MAX(after, 0) - MAX(before, 0);
        pool->lead[direction] = MIN(after, pool->pool_growth);
    }
    return MAX(total, 0);
}

IoGrowth io_stat_update(IoStat *stat, const char *text, BlockCache *cache, int64_t now_ns)
{
    IoGrowth growth = {0};
    int64_t previous_ns = EXCHANGE(stat->read_ns, now_ns);
    parse(stat, text);
    ARRAY_FOREACH (line, stat->lines)
        measure_line(line, cache, now_ns, &growth);
    Uppers uppers = form_pools(stat, cache, MIN(previous_ns, now_ns - MAX_IN_FLIGHT_NS));
    for (IoDirection direction = 0; direction < IO_DIRECTIONS; direction++)
        growth.bytes[direction] = count_once(stat, &uppers, direction);
    free(uppers.items);
    return growth;
}

/* It follows a volume down, since the kernel may leave out the disks below it. */
static uint64_t disks_below(dev_t number, BlockCache *cache, const json_t *names)
{
    const BlockDevice *device = look_up(cache, number);
    uint64_t disks = 0;
    if (device->kind == BLOCK_STACKED) {
        ARRAY_FOREACH (lower, device->lowers)
            disks |= disks_below(*lower, cache, names);
        return disks;
    }
    for (size_t i = 0; i < MIN(json_array_size(names), MAX_NAMED_DISKS); i++)
        if (text_equal(json_string_value(json_array_get(names, i)), device->name))
            return UINT64_C(1) << i;
    return UINT64_C(1) << MAX_NAMED_DISKS;
}

uint64_t io_stat_disks_used(const IoStat *stat, BlockCache *cache, const json_t *names)
{
    uint64_t disks = 0;
    ARRAY_FOREACH (line, stat->lines)
        if ((line->growth[IO_READ] > 0 || line->growth[IO_WRITE] > 0) && line->number != BLOCK_HIDDEN_PATHS)
            disks |= disks_below(line->number, cache, names);
    return disks;
}

void io_stat_take_baseline(IoStat *stat, const char *text, BlockCache *cache, int64_t now_ns)
{
    io_stat_update(stat, text, cache, now_ns);
    ARRAY_FOREACH (line, stat->lines) {
        line->grew_ns = 0;
        memset(line->lead, 0, sizeof(line->lead));
    }
}

void io_stat_done(IoStat *stat)
{
    free(stat->lines.items);
    *stat = (IoStat){0};
}

static bool is_disk_in_use(const char *name, dev_t *ret_number)
{
    SCOPED(free) char *number = sysroot_read("/sys/block/%s/dev", name);
    if (!number || !block_number_parse(number, ret_number))
        return false;
    SCOPED(free) char *counts = sysroot_read("/sys/block/%s/stat", name);
    SCOPED(block_device_done) BlockDevice device = block_device_read(*ret_number);
    return device.kind == BLOCK_DISK && counts && strpbrk(counts, "123456789");
}

/* It goes by the root's own bytes. Linux 6.1 lists disks that it does not count, and counts only cgroups that have a
 * throttling rule or are below one. */
bool io_v1_is_measured(int root)
{
    SCOPED(free) char *text = NULL;
    if (file_read(root, "blkio.throttle.io_service_bytes", &text) < 0)
        return false;
    IoStat stat = {0};
    parse(&stat, text);

    SCOPED(strings_done) Strings names = {0};
    sysroot_list(&names, "/sys/block");
    bool measured = stat.lines.count > 0;
    ARRAY_FOREACH (name, names) {
        dev_t number;
        if (!measured || !is_disk_in_use(*name, &number))
            continue;
        size_t index = find_or_add_line(&stat, number);
        measured = stat.lines.items[index].shown[IO_READ] > 0 || stat.lines.items[index].shown[IO_WRITE] > 0;
    }
    io_stat_done(&stat);
    return measured;
}
