/* The store leaves a part of its volume free for others. If those others then take it, the store stops growing and
 * reuses its own pages. It does not shrink for them: a runaway log would otherwise erase the history of its own
 * incident. So the cap is lowered once when the volume becomes short, once more when it is full, and then stays. */
#include "store/volume.h"

#include <sys/statvfs.h>

#include "lib/log.h"
#include "lib/number.h"
#include "store/file_lock.h"

/* What the store may take of `room`, which is its own bytes and those that are free. */
static int64_t share_of(int64_t room, int64_t volume)
{
    return MAX(room - MIN(MIN(volume / 10, INT64_C(1) << 30), room / 2), RETENTION_MIN_BYTES);
}

/* The smallest cap under which a file of this size stays as it is. */
static int64_t cap_for(int64_t file_bytes)
{
    int64_t low = RETENTION_MIN_BYTES, high = MAX(2 * file_bytes, low);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (cap_file_bytes(middle) >= file_bytes)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void fit(WriterDb *writer_db, const char *path, int64_t max_size)
{
    int64_t *cap = &writer_db->retention.max_bytes;
    *cap = MIN(*cap, max_size);
    struct statvfs status;
    if (fstatvfs(writer_db->fd, &status) < 0 || status.f_blocks == 0) {
        *cap = max_size;
        return;
    }
    int64_t volume = status.f_blocks * status.f_frsize, free_bytes = status.f_bavail * status.f_frsize;
    int64_t alone = MIN(max_size, share_of(volume, volume));
    int64_t fair = MIN(alone, share_of(file_disk_bytes(path) + free_bytes, volume));
    int64_t used = writer_db_used_bytes(writer_db), headroom = 2 * writer_db_chunk_bytes(writer_db);
    VolumeState was = writer_db->volume;
    VolumeState now = free_bytes < headroom ? VOLUME_FULL : VOLUME_SHORT;
    if (was == VOLUME_ROOMY)
        *cap = alone;

    if (now != VOLUME_FULL && fair >= (was == VOLUME_ROOMY ? MIN(alone, cap_for(used)) : *cap)) {
        writer_db->volume = VOLUME_ROOMY;
        *cap = fair;
    } else if (writer_db->db.converting) {
        /* An upgrade deletes nothing to make room for itself. */
        writer_db->volume = VOLUME_SHORT;
    } else if (now > was || *cap > cap_for(used) + 4 * headroom) {
        writer_db->volume = now;
        *cap = MIN(*cap, cap_for(now == VOLUME_FULL ? used - headroom : used));
        log_info("the store's volume has only %s free, so the store stays at about %s and its oldest data makes room",
                 size_format(free_bytes).text, size_format(*cap).text);
    }
}

void volume_fit(WriterDb *writer_db, const char *path, int64_t max_size)
{
    fit(writer_db, path, max_size);
    writer_db->is_capped_by_volume = writer_db->retention.max_bytes < max_size;
}
