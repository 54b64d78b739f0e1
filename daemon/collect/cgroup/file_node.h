/* One cgroup's files: opens and reads them, and adds up what they have grown by. files.c decides when. */
#pragma once

#include "collect/cgroup/file_values.h"
#include "collect/cgroup/io_stat.h"
#include "collect/cgroup/throttling.h"
#include "model/layout.h"

/* What the nodes of one session share. */
typedef struct {
    const CgroupMount *mount;
    const Layout *layout;
    bool io_is_measured;
    BlockCache devices;
    size_t kept_open;
    int max_kept_fd;
} FileAccess;

typedef struct FileNode FileNode;

struct FileNode {
    /* The owner sets these. */
    char *path;
    uint64_t id; /* Or 0 for whichever cgroup has the path. */
    FileNode *parent;
    bool gone;
    ValueSet from_zero; /* Counts that, when first found, have all accrued in the present interval. */

    /* The owner takes these. */
    ValueSet present;
    ValueSet uncertain;               /* Some of their growth is unknown. */
    ValueSet sampled;                 /* Gauges that have been read. */
    uint64_t unreported[VALUE_COUNT]; /* The growth of counts, and the level of gauges. */
    uint64_t disks_used;              /* As in COLUMN_DISKS_USED. */
    bool moving;                      /* A count grew. */
    int64_t unexplained_io;           /* The growth of its io.stat less that of its children's. */

    int fds[CGROUP_FILE_COUNT];
    ValueSet absent; /* Their file was looked for in vain. */
    ValueSet stale;  /* The last read failed, so the next one spans more than an interval. */
    uint64_t totals[VALUE_COUNT];
    IoStat io;
    Quota quota;
    QuotasAbove quotas; /* Its own and its ancestors', as of file_node_book_throttling(). */
    bool has_local;     /* cpu.stat.local, from Linux 6.6, has its throttled time under all quotas. */
    uint64_t local_us, spare_wait_us;
};

/* Closes its files and forgets what they showed. It leaves the path and the parent. */
void file_node_reset(FileAccess *access, FileNode *node);
void file_node_init(FileNode *node, const char *path, FileNode *parent);
void file_node_close(FileAccess *access, FileNode *node);

/* Reads these values' files, or looks for them. `keep_open`: they are likely to be read at the next tick too. */
void file_node_read(FileAccess *access, FileNode *node, ValueSet values, bool keep_open);
/* Whether the cgroup has been removed, or is being removed. */
bool file_node_has_gone(const FileAccess *access, const FileNode *node);

/* Adds an interval's throttling to `unreported`. Call it once the node is read, and after the call for its parent.
 * `cpus` is how many it ran on. */
void file_node_book_throttling(FileAccess *access, FileNode *node, uint64_t interval_us, unsigned cpus);
