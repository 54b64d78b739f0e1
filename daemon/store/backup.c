/* The copy is made in a file of its own first. Its transaction then lasts only as long as the disk needs, however
 * slowly the caller takes the bytes. */
#include <fcntl.h>
#include <poll.h>

#include "lib/log.h"
#include "lib/text.h"
#include "store/read_tables.h"
#include "store/salvage.h"
#include "store/shared.h"

#define BACKUP_SUFFIX "-unfinished-copy-"

/* A writer's goes beside the store, where there is room for one that size. */
static int create_scratch(const Store *store, char **ret, Error *error)
{
    SCOPED(free)
    char *path = store->writer ? xasprintf("%s" BACKUP_SUFFIX "XXXXXX", store->path)
                               : xasprintf("%s/pmud" BACKUP_SUFFIX "XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return error_set(error, -errno, "cannot create %s for the copy: %m", path);
    *ret = STEAL(path);
    return fd;
}

static int salvage_into(Db *from, const char *path, Error *error)
{
    if (truncate(path, 0) < 0)
        return error_set(error, -errno, "%m");
    WriterDb writer_db = {.fd = -1, .retention = RETENTION_DEFAULT};
    int r = writer_db_open(&writer_db, path, error);
    if (r < 0)
        return r;
    SCOPED(sqlite3_reset) sqlite3_stmt *transaction = db_query(from, "SELECT 1 FROM sqlite_schema");
    db_next(from, transaction);
    UpkeepCursor blocks = {0}, conversion = {0};
    r = salvage_rows(&writer_db, &(SalvageSource){.from = from, .name = ""}, error) ?: 1;
    while (r > 0)
        r = salvage_step(&writer_db, from, &blocks, error) ?: convert_step(&writer_db, &conversion, error);
    db_script(&writer_db.db, "PRAGMA incremental_vacuum; PRAGMA journal_mode = DELETE");
    r = r ?: db_check(&writer_db.db, error);
    writer_db_close(&writer_db, /* merge_wal */ true);
    return r;
}

/* A store that is damaged, or has blocks in a file that was set aside, is salvaged into the copy. */
static int copy_store(Db *db, void *path, Error *error)
{
    SCOPED(session_records_done) SessionRecords sessions = {0};
    Error cause;
    int r = read_sessions(db, /* writer_alive */ true, &sessions, &cause);
    bool is_whole = db->damage.code == 0 && state_read(db).to_salvage == 0;
    if (r == 0 && is_whole) {
        db_script(db, "PRAGMA synchronous = OFF");
        db_run(db, "VACUUM INTO ?", DB_TEXT(path));
        r = db_check(db, &cause);
    }
    if (r == -EBADMSG)
        db->damage = cause;
    if (db->damage.code < 0)
        log_warning("the store is corrupt (%s); the copy has what is sound in it, and its status says what is lost",
                    db->damage.message);
    if (r == -EBADMSG || (r == 0 && !is_whole))
        r = salvage_into(db, path, &cause);
    return r < 0 ? error_set(error, r, "cannot copy the store to %s: %s", (const char *)path, cause.message) : 0;
}

static int write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t written = write(fd, data, size);
        if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (written < 0 && errno != EINTR)
            return -errno;
        data += MAX(written, 0);
        size -= MAX(written, 0);
    }
    return 0;
}

int store_backup(Store *store, int fd, Error *error)
{
    SCOPED(free) char *path = NULL;
    SCOPED(close) int copy = create_scratch(store, &path, error);
    if (copy < 0)
        return copy;
    int r = store_read(store, copy_store, path, error);
    unlink(path);
    if (r < 0)
        return r;

    char buffer[64 << 10];
    for (;;) {
        ssize_t size = read(copy, buffer, sizeof(buffer));
        if (size == 0)
            return 0;
        r = size < 0 ? -errno : write_all(fd, buffer, size);
        if (r < 0)
            return error_set(error, r, "cannot write the copy: %s", strerror(-r));
    }
}

void backup_remove_leftovers(const char *store_path)
{
    SCOPED(free) char *folder = xstrdup(store_path);
    char *slash = strrchr(folder, '/');
    SCOPED(free) char *prefix = xasprintf("%s" BACKUP_SUFFIX, slash + 1);
    slash[1] = '\0';
    SCOPED(closedir) DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (text_after(entry->d_name, prefix))
            unlinkat(dirfd(listing), entry->d_name, 0);
}
