#include "sql/extension/file_store.h"

#include "lib/thread.h"
#include "store/file_lock.h"
#include "store/format.h"
#include "store/read_tables.h"
#include "store/scan.h"

struct Store {
    const char *path;
    Db db;
    SessionRecords sessions;
};

typedef struct {
    const char *path;
    bool locked;
} LockCheck;

/* Record locks belong to a table of descriptors. With a table of its own, this thread can close the file safely. */
static void *check_lock(void *context)
{
    LockCheck *check = context;
    if (close_range(0, ~0U, CLOSE_RANGE_UNSHARE) < 0)
        return NULL;
    SCOPED(close) int fd = file_watch(check->path, NULL);
    check->locked = fd < 0 || file_is_locked(fd);
    return NULL;
}

/* True where it cannot be known, so that sessions keep the state that is stored. */
static bool has_writer(const char *path)
{
    LockCheck check = {.path = path, .locked = true};
    pthread_t thread;
    int r = thread_start(&thread, "pmud-lock", check_lock, &check);
    if (r == 0)
        pthread_join(thread, NULL);
    return check.locked;
}

int file_store_open(const char *path, Store **ret, Error *error)
{
    SCOPED(store_close) Store *store = xcalloc(1, sizeof(*store));
    store->path = path;
    int r = format_open(path, &store->db, error);
    if (r == 0)
        r = error_set(error, -EINVAL, "it is empty");
    if (r > 0)
        r = read_sessions(&store->db, has_writer(path), &store->sessions, error);
    /* SQL has no way to say that sessions are left out. */
    if (r == 0 && store->db.damage.code < 0)
        r = error_set(error, -EBADMSG, "%s; 'pmuctl --db FILE backup COPY' salvages the rest",
                      store->db.damage.message);
    if (r < 0) {
        error_prefix(error, "cannot read %s as a store of pmud: ", path);
        return r;
    }
    *ret = STEAL(store);
    return 0;
}

void store_close(Store *store)
{
    if (!store)
        return;
    session_records_done(&store->sessions);
    db_close(&store->db);
    free(store);
}

/* Nothing waits to be written here. */
int store_sync(Store *store, Error *error)
{
    (void)store, (void)error;
    return 0;
}

void store_list_sessions(Store *store, SessionRecords *ret)
{
    *ret = (SessionRecords){0};
    ARRAY_FOREACH (session, store->sessions)
        ARRAY_PUSH(*ret, session_record_copy(session));
}

bool store_get_session(Store *store, int64_t id, SessionRecord *ret)
{
    ARRAY_FOREACH (session, store->sessions) {
        if (session->id == id) {
            *ret = session_record_copy(session);
            return true;
        }
    }
    return false;
}

int store_list_timeline(Store *store, const TimelineSearch *search, Marks *ret, Error *error)
{
    return format_confirm(store->path, &store->db, read_timeline(&store->db, search, ret, error), error);
}

int store_list_marks(Store *store, int64_t session, Marks *ret, Error *error)
{
    TimelineSearch search = notes_of_session(session);
    return store_list_timeline(store, &search, ret, error);
}

int store_list_layouts(Store *store, int64_t session, Layouts *ret, Error *error)
{
    return format_confirm(store->path, &store->db, read_layouts(&store->db, session, ret, error), error);
}

int store_visit_targets(Store *store, const TargetSearch *search, Error *error)
{
    int callback_result = 0;
    int r = scan_targets(&store->db, search, &callback_result, error);
    return format_confirm(store->path, &store->db, r ?: callback_result, error);
}

int store_find_kinds(Store *store, int64_t session, int64_t since_ns, int64_t until_ns, KindSet *ret, Error *error)
{
    int r = scan_kinds(&store->db, session, since_ns, until_ns, ret, error);
    return format_confirm(store->path, &store->db, r, error);
}

int store_scan(Store *store, const Scan *scan, Error *error)
{
    int callback_result = 0;
    int r = scan_frames_of(&store->db, scan, &callback_result, error);
    return format_confirm(store->path, &store->db, r ?: callback_result, error);
}
