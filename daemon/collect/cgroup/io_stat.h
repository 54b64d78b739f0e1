/* A cgroup's I/O, with each byte counted once however many stacked devices it passes. */
#pragma once

#include "host/block.h"
#include "lib/json.h"
#include "lib/map.h"

typedef enum {
    IO_READ,
    IO_WRITE,
    IO_DIRECTIONS,
} IoDirection;

/* Remembers each device that was looked up, until it is cleared. All zero is empty. */
typedef struct {
    Map by_number;
} BlockCache;

void block_cache_clear(BlockCache *cache);

/* One cgroup's baselines. All zero is a cgroup that has done no I/O. */
typedef struct {
    ARRAY(struct IoLine) lines;
    int64_t read_ns;
} IoStat;

typedef struct {
    uint64_t bytes[IO_DIRECTIONS];
    uint64_t all_lines; /* The plain sum, in which a parent's growth includes its children's. */
    bool uncertain;     /* A device's total fell, so its growth is unknown. */
} IoGrowth;

/* Takes the text of io.stat, or of v1's blkio.throttle.io_service_bytes_recursive. */
IoGrowth io_stat_update(IoStat *stat, const char *text, BlockCache *cache, int64_t now_ns);
/* The disks that the last update saw bytes go to, as in COLUMN_DISKS_USED. `names` is Machine.disks. */
uint64_t io_stat_disks_used(const IoStat *stat, BlockCache *cache, const json_t *names);
/* The same as io_stat_update() where what went before is not to be counted. */
void io_stat_take_baseline(IoStat *stat, const char *text, BlockCache *cache, int64_t now_ns);
/* Leaves it all zero. */
void io_stat_done(IoStat *stat);

/* Some kernels' v1 controller counts only under a throttling rule. Returns whether it counts on every disk that is in
 * use. `root` is the top of the blkio tree. */
bool io_v1_is_measured(int root);
